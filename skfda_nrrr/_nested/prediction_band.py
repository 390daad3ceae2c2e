"""Conformal bands for whole new curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._curves import BasisCurves, GridCurves, SampledCurves
from .._curves.differences import residuals
from .._fitting import as_frequencies
from .._typing import Floats, Ints
from .encoding import Batch, CurveEncoder
from .problem import LinearMap

MOST_SAMPLES = 4000  # Enough to place a quantile within half a point.
_LEAST_POINTS = 101  # The band's grid, for curves that have none.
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
        samples = samples[:: -(-len(samples) // MOST_SAMPLES)]
        batch, fold_of = batch.take(samples), fold_of[samples]

        x = encoder.x_rows(batch.x)
        predicted = np.empty((len(x), len(held_out[0][0].y_centre)))
        for fold, (fit, _) in enumerate(held_out):
            predicted[fold_of == fold] = fit.predict(x[fold_of == fold])
        space, observed = encoder.response.space, batch.y
        if isinstance(observed, BasisCurves):
            n_points = max(_LEAST_POINTS, 4 * space.dim)
            observed = observed.on_grid(np.linspace(*space.domain, n_points))
        points = observed.points
        if not isinstance(observed, GridCurves):
            points = np.linspace(*space.domain, _LEAST_POINTS)
        design, weights = space.evaluate(observed.points), as_frequencies(batch.weights)
        errors = residuals(observed, design, encoder.y_coordinates(predicted))

        spreads, strays = [], np.zeros(len(weights))
        for part in np.moveaxis(errors, -1, 0):
            nodes, sums, counts, largest = _sizes(observed, np.abs(part))
            spread, own_strays = _spread_and_strays(sums, counts, largest, weights)
            spreads.append(np.interp(points, nodes, spread))
            strays = np.maximum(strays, own_strays)
        order = np.argsort(strays)
        spread = np.column_stack(spreads)
        return cls(points, spread, strays[order], np.cumsum(weights[order]))

    def half_width(self, level: float, points: Floats) -> Floats:
        """Return the (points, responses) distance from a prediction to the band."""
        total = self.cumulative_weights[-1]
        place = np.searchsorted(self.cumulative_weights, level * (total + 1) - 1e-9)
        if place == len(self.strays):
            needed = int(np.ceil(level / (1 - level) - 1e-9))
            raise ValueError(
                f"level={level} needs at least {needed} held-out samples, and the fit "
                f"had {total:g}. Lower the level, or fit on more samples."
            )
        spread = [np.interp(points, self.points, part) for part in self.spread.T]
        return self.strays[place] * np.column_stack(spread)


def _sizes(
    observed: SampledCurves, sizes: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return nodes, and each curve's sum, count and largest residual at each node.

    Curves that share no grid are gathered into bins.
    """
    seen = ~np.isnan(sizes)
    sizes = np.where(seen, sizes, 0)
    if isinstance(observed, GridCurves):
        return observed.points, sizes, 1.0 * seen, sizes
    sample, index, _ = observed.flat()
    n_bins = int(np.clip(len(index) // _VALUES_PER_BIN, 1, 25))
    quantiles = np.quantile(observed.points[index], np.linspace(0, 1, 2 * n_bins + 1))
    place = sample, np.searchsorted(quantiles[2:-1:2], observed.points[index])
    sums, counts, largest = np.zeros((3, observed.n_samples, n_bins))
    np.add.at(sums, place, sizes)
    np.add.at(counts, place, seen)
    np.maximum.at(largest, place, sizes)
    return quantiles[1::2], sums, counts, largest


def _spread_and_strays(
    sums: Floats, counts: Floats, largest: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    all_sums, all_counts = weights @ sums, weights @ counts
    # One imagined residual of the usual size steadies points that have few real ones.
    all_sums += all_sums.sum() / all_counts.sum() + 1e-300
    all_counts += 1
    # A new curve will not have shaped the spread, so no held-out one may shape its own.
    own = weights[:, None]
    others = np.maximum(all_sums - own * sums, 1e-300) / (all_counts - own * counts)
    return all_sums / all_counts, (largest / others).max(axis=1)
