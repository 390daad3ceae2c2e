"""Conformal bands for whole new curves."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.typing import Floats
from .._core.weights import weighted_quantile
from .._data.curves import Curves, GridCurves, SampledCurves
from .._data.space import CurveSpace

MOST_SAMPLES = 4000  # Enough to place a quantile within half a point.
_VALUES_PER_BIN = 100  # For the spread of curves that share no grid.


@dataclass(frozen=True, eq=False)
class PredictionBand:
    """The spread of held-out residuals along t, and how far each curve strays."""

    points: Floats
    spread: Floats  # (points, responses)
    strays: Floats  # Each curve's largest residual, over the spread.
    weights: Floats

    @classmethod
    def calibrate(
        cls, space: CurveSpace, curves: Curves, predicted: Floats, weights: Floats
    ) -> Self:
        """Learn from distinct held-out curves, and their predicted coordinates."""
        observed, weights = curves.sampled(), weights / weights.mean()
        points = observed.points if isinstance(observed, GridCurves) else space.grid()
        errors = observed.less(space.evaluate(observed.points), predicted)
        spreads, strays = [], np.zeros(len(weights))
        for part in np.moveaxis(errors, -1, 0):
            nodes, sums, counts, largest = _sizes(observed, np.abs(part))
            spread, own_strays = _spread_and_strays(sums, counts, largest, weights)
            spreads.append(np.interp(points, nodes, spread))
            strays = np.maximum(strays, own_strays)
        return cls(points, np.column_stack(spreads), strays, weights)

    def half_width(self, level: float, points: Floats) -> Floats:
        """Return the (points, responses) distance from a prediction to the band."""
        total = len(self.strays)
        place = np.ceil(level * (total + 1) - 1e-9)
        if place > total:
            needed = int(np.ceil(level / (1 - level) - 1e-9))
            raise ValueError(
                f"level={level} needs at least {needed} held-out samples, and the fit "
                f"had {total:g}. Lower the level, or fit on more samples."
            )
        spread = [np.interp(points, self.points, part) for part in self.spread.T]
        return weighted_quantile(
            self.strays, self.weights, place / total
        ) * np.column_stack(spread)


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
