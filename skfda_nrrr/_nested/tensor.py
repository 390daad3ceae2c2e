"""Nested reduced-rank regression of arrays on arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from .._curves.curves import hash_rows
from .._fitting import read_weights
from .._summary import Summary
from .._typing import Floats, Ints
from .base import BaseNestedRegression, HeldOut, Penalty, Rank
from .encoding import Batch
from .moments import Rows
from .problem import Layout
from .report import summarise


@dataclass(frozen=True, eq=False)
class _Tensor:
    """A checked array of shape (samples, positions, variables)."""

    values: Floats
    label: str

    @classmethod
    def read(cls, data: Any, label: str) -> Self:
        if np.ndim(data) != 3 or 0 in np.shape(data) or np.iscomplexobj(data):
            raise ValueError(
                f"{label} must be a real array of shape (samples, positions, "
                f"variables), not a {type(data).__name__} of shape {np.shape(data)}. "
                "Give it an axis of length 1 where it lacks one; for curves, use "
                "NestedReducedRankRegression."
            )
        values = np.ma.filled(np.asanyarray(data, dtype=np.float64), np.nan)
        if (bad := np.flatnonzero(~np.isfinite(values).all(axis=(1, 2)))).size:
            raise ValueError(
                f"Sample {bad[0]} of {label} has a NaN or infinite value. Fill it in, "
                "or remove that sample."
            )
        return cls(values, label)

    def take(self, samples: Ints) -> Self:
        return type(self)(self.values[samples], self.label)

    def fingerprints(self) -> NDArray[np.uint64]:
        return hash_rows(self.values.reshape(len(self.values), -1))

    def shaped(self, shape: tuple[int, ...]) -> Floats:
        if self.values.shape[1:] != shape:
            raise ValueError(
                f"A sample of {self.label} has the shape {self.values.shape[1:]}, but "
                f"(positions, variables) = {shape} is expected, as at fit."
            )
        return self.values

    def rows(self, shape: tuple[int, ...]) -> Floats:
        return self.shaped(shape).swapaxes(1, 2).reshape(len(self.values), -1)


def _read_tensors(X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Batch:
    x, response = _Tensor.read(X, "X"), _Tensor.read(y, "y")
    if len(x.values) != len(response.values):
        raise ValueError(
            f"X has {len(x.values)} samples and y has {len(response.values)}. Give one "
            "response for each sample of X, with the samples along the first axis."
        )
    return Batch(x, response, read_weights(sample_weight, len(x.values)))


@dataclass(frozen=True)
class _TensorEncoder:
    x_shape: tuple[int, ...]
    y_shape: tuple[int, ...]

    @classmethod
    def fit(cls, batch: Batch) -> Self:
        return cls(batch.x.values.shape[1:], batch.y.values.shape[1:])

    def layout(self, *, fit_intercept: bool, scale: bool, x_penalised: bool) -> Layout:
        (x_dim, p), (y_dim, d) = self.x_shape, self.y_shape
        return Layout(
            n_predictors=p,
            n_responses=d,
            x_roughness=np.zeros(x_dim),
            y_roughness=np.zeros(y_dim),
            x_variables=np.repeat(np.arange(p), x_dim),
            x_extent=x_dim,
            y_extent=y_dim,
            fit_intercept=fit_intercept,
            scale=scale,
            x_penalised=x_penalised,
        )

    def rows(self, batch: Batch) -> Rows:
        return Rows(
            batch.x.rows(self.x_shape), batch.y.rows(self.y_shape), batch.weights
        )

    def borrows(self, batch: Batch) -> bool:
        return False

    def relearn(self, batch: Batch) -> Self:
        return self


class NestedReducedRankTensorRegression(BaseNestedRegression):
    """Nested reduced-rank regression on arrays, with no bases and no smoothing.

    ``X`` has the shape (n_samples, Jx, p) and ``y`` (n_samples, Jy, d): the axis order
    of ``FDataGrid.data_matrix``. The loadings reduce the last axes, and ``rank``
    limits the whole coefficient. In an autoregression, Jx counts the lags.

    Parameters
    ----------
    rank, x_rank, y_rank : int, sequence, "auto" or "full", default="auto"
        The local rank, and the numbers of latent predictors and responses.
    alpha : float, sequence or "auto", default="auto"
        The weight of the squared coefficients, against the sum of squared errors.
    fit_intercept, scale, criterion, cv, one_standard_error
        As in :class:`NestedReducedRankRegression`.
    x_loadings_init, y_loadings_init, n_random_starts, random_state
        As in :class:`NestedReducedRankRegression`.
    tol, max_iter, n_jobs, verbose
        As in :class:`NestedReducedRankRegression`.

    Attributes
    ----------
    intercept_ : ndarray of shape (Jy, d)
        The prediction for a sample of zeros.
    rank_, x_rank_, y_rank_, alpha_, x_loadings_, y_loadings_, x_scale_, y_scale_
        As in :class:`NestedReducedRankRegression`.
    selection_results_, sse_, df_, criteria_, n_iter_
        As in :class:`NestedReducedRankRegression`.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = X[:, :2, :1] * [1.0, 2.0, 3.0]
    >>> model = NestedReducedRankTensorRegression().fit(X, y)
    >>> model.rank_, model.x_rank_, model.y_rank_
    (2, 1, 1)
    """

    _read = staticmethod(_read_tensors)
    _encoder: _TensorEncoder

    def __init__(
        self,
        *,
        rank: Rank = "auto",
        x_rank: Rank = "auto",
        y_rank: Rank = "auto",
        alpha: Penalty = "auto",
        fit_intercept: bool = True,
        scale: bool = True,
        criterion: str = "cv",
        cv: Any = 10,
        one_standard_error: bool = False,
        x_loadings_init: ArrayLike | None = None,
        y_loadings_init: ArrayLike | None = None,
        n_random_starts: int = 0,
        tol: float = 1e-11,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | int | None = None,
    ) -> None:
        self.rank = rank
        self.x_rank = x_rank
        self.y_rank = y_rank
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.scale = scale
        self.criterion = criterion
        self.cv = cv
        self.one_standard_error = one_standard_error
        self.x_loadings_init = x_loadings_init
        self.y_loadings_init = y_loadings_init
        self.n_random_starts = n_random_starts
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _encoder_maker(self) -> Callable[[Batch], _TensorEncoder]:
        return _TensorEncoder.fit

    def _finish(self, on_batch: Callable[[Callable], Any], held_out: HeldOut) -> None:
        self.intercept_ = self._as_y(self._model.linear_map.intercept[None])[0]

    def _as_y(self, rows: Floats) -> Floats:
        return rows.reshape(len(rows), *self._encoder.y_shape[::-1]).swapaxes(1, 2)

    @property
    def coef_(self) -> Floats:
        """The array (Jx, p, Jy, d) such that ``intercept_ + np.tensordot(X, coef_)``
        is the prediction.
        """
        check_is_fitted(self)
        fit = self._model.linear_map
        x_factor = fit.x_factor.reshape(-1, *self._encoder.x_shape[::-1]).swapaxes(1, 2)
        return np.tensordot(x_factor, self._as_y(fit.y_factor), (0, 0))

    def predict(self, X: ArrayLike) -> Floats:
        """Return (n_samples, Jy, d) predictions for (n_samples, Jx, p) predictors."""
        check_is_fitted(self)
        rows = _Tensor.read(X, "X").rows(self._encoder.x_shape)
        return self._as_y(self._model.linear_map.predict(rows))

    def transform(self, X: ArrayLike) -> Floats:
        """Return the (n_samples, Jx, x_rank) latent predictors, after scaling."""
        check_is_fitted(self)
        values = _Tensor.read(X, "X").shaped(self._encoder.x_shape)
        return values / self.x_scale_ @ self.x_loadings_

    def transform_y(self, y: ArrayLike) -> Floats:
        """Return the (n_samples, Jy, y_rank) latent responses, after scaling."""
        check_is_fitted(self)
        values = _Tensor.read(y, "y").shaped(self._encoder.y_shape)
        return values / self.y_scale_ @ self.y_loadings_

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return R² over all samples and entries together."""
        check_is_fitted(self)
        rows = self._encoder.rows(self._read(X, y, sample_weight))
        predicted = self._model.linear_map.predict(rows.x)
        errors = rows.weights @ (rows.y - predicted) ** 2
        variation = rows.weights @ (rows.y - rows.y_mean) ** 2
        if not variation.any():
            return float(not errors.any())
        return float(1 - errors.sum() / variation.sum())

    def summary(self) -> Summary:
        """Return a report that prints as text, and shows as HTML in a notebook."""
        check_is_fitted(self)
        shapes = {
            "Predictors": self._encoder.x_shape,
            "Responses": self._encoder.y_shape,
        }
        data = {
            k: f"{p} variables at {dim} positions" for k, (dim, p) in shapes.items()
        }
        return summarise(self, data, {})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
