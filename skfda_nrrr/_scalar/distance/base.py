"""Distances from samples to the training samples, by a metric or as given."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from skfda.misc.metrics import PRECOMPUTED
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from ..._core.memory import require_memory
from ..._core.parameters import is_word
from ..._core.scaling import Scaler
from ..._core.typing import Floats
from ..._data.checks import check_same_order
from ..._data.covariates import Covariates
from ..._data.filling import completions
from ..._data.inputs import Input, read_input, read_predictors
from ..._data.samples import Samples
from ..base import SmootherRegressor
from .column_metrics import ColumnMetric, fit_column_metric

# Distances that differ by less than this share of the largest differ by rounding.
ROUNDING = 1e-6
_N_SQUARE_MATRICES = 4  # Held at once during a fit.
_BATCH_FLOATS = 2**24

Parts = Iterator[tuple[Hashable, Floats]]  # One column's distances at a time.


def is_precomputed(metric: Any) -> bool:
    return metric is PRECOMPUTED or is_word(metric, "precomputed")


@dataclass(frozen=True, eq=False)
class Geometry:
    """Measures samples against the training samples.

    Several columns are joined as the root of their summed squared distances, each
    divided by its mean in the training sample, so that their units do not matter.
    """

    metrics: dict[Hashable, ColumnMetric]
    spreads: dict[Hashable, float]
    covariates: Covariates
    scalars: tuple[Scaler, Floats] | None  # The covariates that join the distance.

    @classmethod
    def fit(cls, metric: Any, samples: Samples, join: bool) -> tuple[Self, Floats]:
        """Return the geometry and the training distances. `join` adds covariates."""
        weights = samples.weights
        # In a distance, each level needs an indicator, or the first would matter.
        covariates = Covariates.fit(samples.x, weights.values, None if join else True)
        scalars = None
        if join and covariates.names:
            values = covariates.encode(samples.x, weights.values)
            scaler = Scaler.fit(values, covariates.factors, weights.values)
            scalars = scaler, scaler(values)
        metrics = {
            name: fit_column_metric(metric, curves, weights.relative)
            for name, curves in samples.x.curves.items()
        }
        geometry = cls(metrics, {}, covariates, scalars)

        def parts() -> Parts:
            for name, metric in metrics.items():
                distances = metric.within()
                if geometry.is_joint:
                    spread = weights.mean(weights.mean(distances**2))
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

    def measure(self, x: Input) -> tuple[Floats, Floats]:
        """Return new samples' distances to the training samples, and covariates."""
        x = x.like(self.covariates.outline)
        values = self.covariates.encode(x)
        parts = (
            (c, metric.to_training(x.curves[c])) for c, metric in self.metrics.items()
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


class DistanceRegressor(SmootherRegressor):
    """A regression that sees curves through their distances alone."""

    metric: Any

    def _read_predictors(self, X: Any) -> Input:
        return _read_matrix(X) if is_precomputed(self.metric) else read_predictors(X)

    def _fit_distances(self, samples: Samples, join: bool) -> tuple[Floats, Floats]:
        """Return the training samples' distances, and their covariates."""
        x, weights = samples.x, samples.weights.values
        require_memory(
            _N_SQUARE_MATRICES * len(x) ** 2,
            f"A fit on the distances among {len(x):,} samples",
            "Fit on a part of them, or use ScalarOnFunctionRegression.",
        )
        self._geometry: Geometry | None = None
        if is_precomputed(self.metric):
            self.n_features_in_, self._labels = len(x), x.labels
            distances, covariates = _symmetric(x.numbers), np.empty((len(x), 0))
        else:
            self._geometry, distances = Geometry.fit(self.metric, samples, join)
            covariates = self._geometry.covariates.encode(x, weights)
        return distances, covariates

    def _completions(self, x: Input) -> Iterator[Input]:
        metrics = self._geometry.metrics if self._geometry else {}
        return completions({c: m.grid for c, m in metrics.items() if m.grid}, x)

    def _measure(self, x: Input) -> tuple[Floats, Floats]:
        if self._geometry is not None:
            return self._geometry.measure(x)
        if (width := x.scalars.shape[1]) != self.n_features_in_:
            raise ValueError(
                f"X has {width} features, but it is expecting {self.n_features_in_} "
                "features as input: precomputed distances have a row for each sample "
                "and a column for each training sample."
            )
        columns = x.scalars.columns if x.form == "frame" else None
        check_same_order([("The columns of X", columns), ("the fit", self._labels)])
        return x.numbers, np.empty((len(x), 0))

    def _in_batches(self, x: Input, function: Callable[..., Floats]) -> Floats:
        """Apply a function of distances and covariates, holding few rows at a time."""
        step = _BATCH_FLOATS // len(self._responses.values) + 1
        if len(x) <= step:
            return function(*self._measure(x))
        parts = np.array_split(np.arange(len(x)), -(-len(x) // step))
        return np.vstack([function(*self._measure(x.take(part))) for part in parts])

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
            return self._measure(self._read_predictors(X))[0]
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
        inputs, is_matrix = tags.input_tags, is_precomputed(self.metric)
        inputs.pairwise = inputs.two_d_array = inputs.positive_only = is_matrix
        inputs.allow_nan = not is_matrix
        tags.target_tags.multi_output = True
        return tags


def _read_matrix(X: Any) -> Input:
    x = read_input(X, "X")
    if x.curves or len(x.categorical):
        raise ValueError(
            "metric is 'precomputed', so X must be a matrix of distances, not curves. "
            "Pass PairwiseMetric(metric)(curves, training_curves), or give the metric."
        )
    matrix = x.numbers if x.form in ("array", "frame") else x.numbers[:, 0]
    check_array(matrix, ensure_non_negative=True, input_name="X")
    return x


def _symmetric(matrix: Floats) -> Floats:
    """Check the distances among the training samples, and remove rounding errors."""
    if matrix.shape[1] != len(matrix):
        raise ValueError(
            f"X has the shape {matrix.shape}, but precomputed distances at fit are "
            "square: they have a row and a column for each sample."
        )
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
