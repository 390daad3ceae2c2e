"""A metric on one column of curves, with the training curves that it measures from."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from skfda import FDataGrid
from skfda.misc.metrics import LpDistance, PairwiseMetric
from skfda.representation import FData
from sklearn.base import clone
from sklearn.metrics import euclidean_distances

from ..._core.scaling import Scaler, relative_sizes
from ..._core.typing import Floats
from ..._data.curves import BasisCurves, Curves
from ..._data.filling import CommonGrid
from ..._data.quadrature import trapezoid_weights
from .dtw import DTWDistance, Sequences

# scikit-fda copies both curves of every pair unless the metric has a fast path.
_BLOCK_FLOATS = 2**22


class ColumnMetric(ABC):
    grid: CommonGrid | None = None

    @abstractmethod
    def within(self) -> Floats:
        """Return the distances among the training curves."""

    @abstractmethod
    def to_training(self, curves: Curves) -> Floats:
        """Return the distances of new curves from the training curves."""


def fit_column_metric(metric: Any, curves: Curves, weights: Floats) -> ColumnMetric:
    """Return the user's metric, bound to training curves and their relative weights."""
    if metric is None:
        return _ScaledL2(curves, weights)
    if isinstance(metric, DTWDistance):
        return _Warping(clone(metric), curves)
    if isinstance(metric, PairwiseMetric):
        return fit_column_metric(metric.metric, curves, weights)
    if not callable(metric) or isinstance(metric, type):
        raise ValueError(
            f"metric is {metric!r}. Give a scikit-fda metric, such as l2_distance or "
            "DTWDistance(), or 'precomputed'."
        )
    return _AnyMetric(clone(metric, safe=False), curves, weights)


class _ScaledL2(ColumnMetric):
    """The L2 distance, with each variable divided by its relative spread."""

    grid: CommonGrid

    def __init__(self, curves: Curves, weights: Floats) -> None:
        self.grid = CommonGrid(curves, weights)
        flat = self._flat(curves)
        n_points = len(self.grid.points)
        scaler = Scaler.fit(flat, np.arange(flat.shape[1]) // n_points, weights)
        sizes = np.repeat(relative_sizes(scaler.sizes[::n_points]), n_points)
        # Centring keeps a large offset from costing digits in the products.
        self.scaler = Scaler(scaler.means, sizes)
        self.rows = self.scaler(flat)

    def _flat(self, curves: Curves) -> Floats:
        roots = np.sqrt(trapezoid_weights(self.grid.points, self.grid.domain))
        values = self.grid.values(curves).transpose(0, 2, 1) * roots
        return values.reshape(curves.n_samples, -1)

    def within(self) -> Floats:
        return euclidean_distances(self.rows)

    def to_training(self, curves: Curves) -> Floats:
        return euclidean_distances(self.scaler(self._flat(curves)), self.rows)


class _Warping(ColumnMetric):
    """Dynamic time warping, which takes curves of any length as they are."""

    def __init__(self, metric: DTWDistance, curves: Curves) -> None:
        self.metric, self.names = metric, curves.names
        self.series = Sequences.join([Sequences.of(curves)])

    def within(self) -> Floats:
        return self.metric._all_pairs(self.series, None)

    def to_training(self, curves: Curves) -> Floats:
        curves.check_variables(self.names)
        return self.metric._all_pairs(Sequences.of(curves), self.series)


class _AnyMetric(ColumnMetric):
    """A scikit-fda metric, which gets whole curves on one grid or in one basis."""

    grid: CommonGrid

    def __init__(self, metric: Any, curves: Curves, weights: Floats) -> None:
        self.metric, self.grid = metric, CommonGrid(curves, weights)
        # An Lp distance ignores a shift, and scikit-fda's loses digits to a large one.
        # It also needs a grid unless p is 2.
        is_lp = isinstance(metric, LpDistance)
        self.in_basis = isinstance(curves, BasisCurves) and not is_lp
        self.origin = self.grid.values(curves).mean(axis=0) if is_lp else 0.0
        self.training = self._whole(curves)
        if hasattr(metric, "fit"):
            metric.fit(self.training[np.flatnonzero(weights)])

    def _whole(self, curves: Curves) -> FData:
        grid, projection = self.grid, self.grid.projection
        if self.in_basis:
            return projection.to_fdata(projection.coordinates(curves))
        return FDataGrid(
            grid.values(curves) - self.origin,
            grid.points,
            domain_range=grid.domain,
            coordinate_names=projection.like.names,
        )

    def within(self) -> Floats:
        return self._blocks(self.training)

    def to_training(self, curves: Curves) -> Floats:
        return self._blocks(self._whole(curves))

    def _blocks(self, fdata: FData) -> Floats:
        pairwise, training = PairwiseMetric(self.metric), self.training
        step = (
            int((_BLOCK_FLOATS / len(self.grid.points) / fdata.dim_codomain) ** 0.5) + 1
        )
        distances = np.zeros((len(fdata), len(training)))
        for i in range(0, len(fdata), step):
            for j in range(i if fdata is training else 0, len(training), step):
                rows, columns = slice(i, i + step), slice(j, j + step)
                is_square = fdata is training and i == j
                other = None if is_square else training[columns]
                distances[rows, columns] = self._block(pairwise, fdata[rows], other)
        if fdata is training:
            distances = np.triu(distances, 1)
            distances = distances + distances.T
        if not (distances.min() >= 0 and np.isfinite(distances.max())):
            i, j = np.argwhere(~np.isfinite(distances) | (distances < 0))[0]
            raise ValueError(
                f"The metric gives {distances[i, j]} between sample {i} and training "
                f"sample {j}. Use a metric that is finite and not negative for them."
            )
        return distances

    @staticmethod
    def _block(pairwise: PairwiseMetric, rows: FData, columns: FData | None) -> Floats:
        if len(rows) == 1 and (columns is None or len(columns) == 1):
            # scikit-fda's norms give a scalar for one pair, which it cannot reshape.
            return pairwise.metric(rows, rows if columns is None else columns)
        return pairwise(rows, columns)
