"""Conformal bands for whole new curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._curves import BasisCurves, GridCurves
from .._curves.differences import residuals
from .._fitting import as_frequencies
from .._typing import Floats, Ints
from .encoding import Batch, CurveEncoder
from .problem import LinearMap

_MOST_SAMPLES = 4000  # Enough to place a quantile within half a point.
_N_POINTS = 201  # Where curves in a basis are checked.
_VALUES_PER_BIN = 100  # For the spread of curves that share no grid.


@dataclass(frozen=True, eq=False)
class PredictionBand:
    """The spread of held-out residuals along t, and how far each curve strays."""

    points: Floats
    spread: Floats  # (points, responses)
    strays: Floats  # Sorted: each curve's largest residual, over the spread.
    cumulative_weights: Floats

    @classmethod
    def calibrate(
        cls,
        encoder: CurveEncoder,
        held_out: Sequence[tuple[LinearMap, Ints]],
        batch: Batch,
    ) -> Self | None:
        """Learn from the batch's samples that some fold held out, if there are two."""
        fold_of = np.full(len(batch.weights), -1)
        for fold, (_, test) in enumerate(held_out):
            fold_of[test[test < len(fold_of)]] = fold
        samples = np.flatnonzero((fold_of >= 0) & (batch.weights > 0))
        if len(samples) < 2:
            return None
        samples = samples[:: -(-len(samples) // _MOST_SAMPLES)]
        batch, fold_of = batch.take(samples), fold_of[samples]

        x = encoder.x_rows(batch.x)
        predicted = np.empty((len(x), len(held_out[0][0].y_centre)))
        for fold, (fit, _) in enumerate(held_out):
            predicted[fold_of == fold] = fit.predict(x[fold_of == fold])
        space, observed = encoder.response.space, batch.y
        if isinstance(observed, BasisCurves):
            observed = observed.on_grid(np.linspace(*space.domain, _N_POINTS))
        design = space.evaluate(observed.points)
        sizes = np.abs(residuals(observed, design, encoder.y_coordinates(predicted)))

        if isinstance(observed, GridCurves):
            points = nodes = observed.points
            sums = largest = np.nan_to_num(sizes)
            counts = 1.0 * ~np.isnan(sizes)
        else:
            assert encoder.response.grid is not None
            points = encoder.response.grid
            sample, index, _ = observed.flat()
            nodes, sums, counts, largest = _binned(
                sample, observed.points[index], sizes
            )
        weights = as_frequencies(batch.weights)
        spread, strays = _spread_and_strays(sums, counts, largest, weights)
        order = np.argsort(strays)
        spread = np.column_stack([np.interp(points, nodes, part) for part in spread.T])
        return cls(points, spread, strays[order], np.cumsum(weights[order]))

    def half_width(self, level: float, points: Floats) -> Floats:
        """Return the (points, responses) distance from a prediction to the band."""
        total = self.cumulative_weights[-1]
        place = np.searchsorted(self.cumulative_weights, level * (total + 1) - 1e-9)
        if place == len(self.strays):
            raise ValueError(
                f"level={level} needs at least {int(np.ceil(level / (1 - level) - 1e-9))} "
                f"held-out samples, and the fit had {total:g}. Lower the level, or "
                "fit on more samples."
            )
        spread = [np.interp(points, self.points, part) for part in self.spread.T]
        return self.strays[place] * np.column_stack(spread)


def _binned(sample: Ints, seen: Floats, sizes: Floats) -> tuple[Floats, ...]:
    """Return bin centres, and each curve's sum, count and largest size in each bin."""
    n_bins = int(np.clip(len(seen) // _VALUES_PER_BIN, 1, 25))
    quantiles = np.quantile(seen, np.linspace(0, 1, 2 * n_bins + 1))
    place = sample, np.searchsorted(quantiles[2:-1:2], seen)
    sums, counts, largest = np.zeros((3, sample[-1] + 1, n_bins, sizes.shape[1]))
    np.add.at(sums, place, np.nan_to_num(sizes))
    np.add.at(counts, place, ~np.isnan(sizes))
    np.fmax.at(largest, place, sizes)
    return quantiles[1::2], sums, counts, largest


def _spread_and_strays(
    sums: Floats, counts: Floats, largest: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    all_sums, all_counts = (
        np.tensordot(weights, sums, 1),
        np.tensordot(weights, counts, 1),
    )
    # One imagined residual of the usual size steadies points that have few real ones.
    all_sums += all_sums.sum(axis=0) / all_counts.sum(axis=0) + 1e-300
    all_counts += 1
    # A new curve will not have shaped the spread, so no held-out one may shape its own.
    own = weights[:, None, None]
    others = np.maximum(all_sums - own * sums, 1e-300) / (all_counts - own * counts)
    return all_sums / all_counts, (largest / others).max(axis=(1, 2))
