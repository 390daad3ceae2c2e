"""Distances from samples to the training samples, by a metric or as given."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from skfda.misc.metrics import PRECOMPUTED
from sklearn.utils.validation import check_is_fitted

from .._curves import Predictors, read_predictors
from .._curves.covariates import Covariates
from .._curves.curves import hash_rows
from .._curves.reading import holds_curves
from .._resources import require_memory
from .._typing import Floats
from ._base import ScalarRegressor
from ._column_metrics import ColumnMetric, fit_column_metric
from ._linear import Columns
from ._sample import Sample

# Distances that differ by less than this share of the largest differ by rounding.
ROUNDING = 1e-6
_N_SQUARE_MATRICES = 4  # Held at once during a fit.
_BATCH_FLOATS = 2**24

Parts = Iterator[tuple[Hashable, Floats]]  # One column's distances at a time.


def is_precomputed(metric: Any) -> bool:
    return metric is PRECOMPUTED or (
        isinstance(metric, str) and metric == "precomputed"
    )


@dataclass(frozen=True, eq=False)
class Geometry:
    """Measures samples against the training samples.

    Several columns are joined as the root of their summed squared distances, each
    divided by its mean in the training sample, so that their units do not matter.
    """

    metrics: dict[Hashable, ColumnMetric]
    spreads: dict[Hashable, float]
    covariates: Covariates
    scalars: tuple[Columns, Floats] | None  # The covariates that join the distance.

    @classmethod
    def fit(
        cls, metric: Any, X: Any, predictors: Predictors, sample: Sample, join: bool
    ) -> tuple[Self, Floats]:
        """Return the geometry and the training distances. `join` adds covariates."""
        covariates, scalars = Covariates.fit(predictors.scalars), None
        if join and covariates.names:
            values = covariates.encode(predictors.scalars)
            columns = Columns.fit(values, [1] * values.shape[1], sample)
            scalars = columns, columns(values)
        metrics = {
            name: fit_column_metric(metric, _column(X, name), curves, sample)
            for name, curves in predictors.columns.items()
        }
        geometry = cls(metrics, {}, covariates, scalars)

        def parts() -> Parts:
            for name, own in metrics.items():
                distances = own.within()
                if geometry.is_joint:
                    spread = sample.mean(sample.mean(distances**2))
                    geometry.spreads[name] = spread or np.inf
                yield name, distances

        return geometry, geometry._join(parts(), scalars[1] if scalars else None)

    @property
    def is_joint(self) -> bool:
        return len(self.metrics) > 1 or self.scalars is not None

    def within(self) -> Floats:
        """Return the distances among the training samples."""
        parts = ((name, metric.within()) for name, metric in self.metrics.items())
        return self._join(parts, self.scalars[1] if self.scalars else None)

    def measure(self, X: Any) -> tuple[Floats, Floats]:
        """Return new samples' distances to the training samples, and covariates."""
        predictors = read_predictors(X)
        predictors.check_columns(self.metrics, self.covariates.levels)
        values = self.covariates.encode(predictors.scalars)
        parts = (
            (name, metric.to_training(_column(X, name), predictors.columns[name]))
            for name, metric in self.metrics.items()
        )
        rows = self.scalars[0](values) if self.scalars else None
        return self._join(parts, rows), values

    def _join(self, parts: Parts, rows: Floats | None) -> Floats:
        if not self.is_joint:
            return next(parts)[1]
        squares = sum(distances**2 / self.spreads[name] for name, distances in parts)
        if self.scalars is not None:
            # Two values of variance 1 have a mean squared difference of 2.
            squares += cdist(rows, self.scalars[1], "sqeuclidean") / 2
        return np.sqrt(squares)


def _column(X: Any, name: Hashable) -> Any:
    return X[name].array if isinstance(X, pd.DataFrame) else X


class DistanceRegressor(ScalarRegressor):
    """A regression that sees curves through their distances alone."""

    metric: Any

    def _fit_distances(
        self, X: Any, y: Any, sample_weight: ArrayLike | None, join: bool
    ) -> tuple[Sample, Floats, Floats]:
        """Return the sample, its distances, and its covariates."""
        self._geometry: Geometry | None = None
        if is_precomputed(self.metric):
            distances = _read_matrix(X, None)
            sample = Sample.read(y, sample_weight, hash_rows(distances))
            return sample, distances, distances[:, :0]
        predictors = read_predictors(X)
        sample = Sample.read(y, sample_weight, predictors.fingerprints())
        _require_room(predictors.n_samples)
        self._geometry, distances = Geometry.fit(
            self.metric, X, predictors, sample, join
        )
        return sample, distances, self._geometry.covariates.encode(predictors.scalars)

    def _measure(self, X: Any) -> tuple[Floats, Floats]:
        if self._geometry is not None:
            return self._geometry.measure(X)
        distances = _read_matrix(X, len(self._sample.weights))
        return distances, distances[:, :0]

    def _in_batches(self, X: Any, function: Callable[..., Floats]) -> Floats:
        """Apply a function of distances and covariates, holding few rows at a time."""
        step = max(1, _BATCH_FLOATS // len(self._sample.weights))
        if not hasattr(X, "__len__") or len(X) <= step:
            return function(*self._measure(X))
        rows = getattr(X, "iloc", X)
        parts = (rows[start : start + step] for start in range(0, len(X), step))
        return np.vstack([function(*self._measure(part)) for part in parts])

    def distances(self, X: Any = None) -> Floats:
        """Return the distances that the model sees.

        Parameters
        ----------
        X : FData, DataFrame, array or None, default=None
            Samples of the kind given to `fit`. None means the training samples, of
            which a precomputed matrix is not kept.

        Returns
        -------
        ndarray of shape (n_samples, n_training_samples)
        """
        check_is_fitted(self)
        if X is not None:
            return self._measure(X)[0]
        if self._geometry is None:
            raise ValueError(
                "The model does not keep a precomputed matrix. Pass it again as X."
            )
        return self._geometry.within()

    def _metric_name(self) -> str:
        if self.metric is None:
            return "L2"
        name = getattr(self.metric, "__name__", None)
        return "precomputed" if self._geometry is None else name or repr(self.metric)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.metric)
        tags.input_tags.allow_nan = not tags.input_tags.pairwise
        tags.target_tags.multi_output = True
        return tags


def _require_room(n_samples: int) -> None:
    require_memory(
        _N_SQUARE_MATRICES * n_samples**2,
        f"A fit on the distances among {n_samples:,} samples",
        "Fit on a part of them, or use ScalarOnFunctionRegression.",
    )


def _read_matrix(X: Any, n_training: int | None) -> Floats:
    """Check distances to the training samples or, at fit, among them."""
    columns = (
        [column for _, column in X.items()] if isinstance(X, pd.DataFrame) else [X]
    )
    if any(map(holds_curves, columns)):
        raise ValueError(
            "metric is 'precomputed', so X must be a matrix of distances, not curves. "
            "Pass PairwiseMetric(metric)(curves, training_curves), or give the metric."
        )
    matrix = np.asarray(X, dtype=np.float64)
    if matrix.ndim != 2 or matrix.shape[1] != (n_training or len(matrix)):
        raise ValueError(
            f"X has the shape {matrix.shape}, but precomputed distances have a row for "
            "each sample and a column for each "
            + (f"of the {n_training} training samples." if n_training else "sample.")
        )
    if not matrix.size or not (matrix.min() >= 0 and np.isfinite(matrix.max())):
        raise ValueError(
            "X is empty, or has a distance that is negative, NaN or infinite. Give "
            "finite distances."
        )
    if n_training is not None:
        return matrix
    _require_room(len(matrix))
    slack = ROUNDING * matrix.max()
    # Some metrics leave a rounding error under a square root or an arc cosine.
    if matrix.diagonal().max() > np.sqrt(ROUNDING) * matrix.max():
        raise ValueError(
            "The diagonal of X is not zero, so it does not hold the distances among "
            "the training samples. Convert similarities to distances first."
        )
    symmetric = matrix + matrix.T
    symmetric /= 2
    if (symmetric - matrix).max() > 10 * slack:
        raise ValueError(
            "X is not symmetric, so it does not hold the distances among the training "
            "samples. If the metric has a direction, pass (X + X.T) / 2."
        )
    np.fill_diagonal(symmetric, 0)
    return symmetric
