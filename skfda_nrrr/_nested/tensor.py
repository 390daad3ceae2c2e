"""Nested reduced-rank regression of arrays on arrays."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._core.typing import Floats
from .._data.inputs import Input, read_tensor
from .._data.samples import paired_weights
from .base import BaseNestedRegression


class NestedReducedRankTensorRegression(
    TransformerMixin,
    BaseNestedRegression,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """Nested reduced-rank regression on arrays, with no bases and no smoothing.

    ``X`` has the shape (n_samples, Jx, p) and ``y`` (n_samples, Jy, d): the axis order
    of ``FDataGrid.data_matrix``. The loadings reduce the last axes, and ``rank``
    limits the whole coefficient. In an autoregression, Jx counts the lags. Several
    axes may stand in place of Jx or Jy, such as the rows and columns of frames.

    Parameters
    ----------
    rank, x_rank, y_rank : int, sequence, "auto" or "full", default="auto"
        The local rank, and the numbers of latent predictors and responses.
    alpha : float, sequence or "auto", default="auto"
        The weight of the squared coefficients, against the sum of squared errors.
    x_sparsity, fit_intercept, scale, criterion, cv, one_standard_error
        As in :class:`NestedReducedRankRegression`.
    x_loadings_init, y_loadings_init, n_random_starts, random_state
        As in :class:`NestedReducedRankRegression`.
    tol, max_iter, n_jobs, verbose
        As in :class:`NestedReducedRankRegression`.
    {guesses}

    Attributes
    ----------
    rank_, x_rank_, y_rank_, alpha_, x_loadings_, y_loadings_, x_scale_, y_scale_
        As in :class:`NestedReducedRankRegression`.
    x_shares_, y_shares_
        As in :class:`NestedReducedRankRegression`.
    x_sparsity_, x_support_, selection_results_, sse_, df_, criteria_, n_iter_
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

    @staticmethod
    def _read(X: Any, y: Any) -> tuple[Input, Input]:
        return read_tensor(X, "X"), read_tensor(y, "y")

    @property
    def intercept_(self) -> Floats:
        """The (Jy, d) prediction for a sample of zeros."""
        check_is_fitted(self)
        return self._designs.y.restore(self._model.linear_map.intercept[None])[0]

    @property
    def coef_(self) -> Floats:
        """The array (Jx, p, Jy, d) such that the prediction is
        ``intercept_ + np.tensordot(X, coef_, X.ndim - 1)``.
        """
        check_is_fitted(self)
        fit, (x, y) = self._model.linear_map, self._designs
        return np.tensordot(x.restore(fit.x_factor), y.restore(fit.y_factor), (0, 0))

    def predict(self, X: ArrayLike) -> Floats:
        """Return (n_samples, Jy, d) predictions for (n_samples, Jx, p) predictors."""
        check_is_fitted(self)
        rows = self._designs.x.matrix(read_tensor(X, "X"))
        return self._designs.y.restore(self._model.linear_map.predict(rows))

    def predict_band(
        self, X: ArrayLike, level: float = 0.9, simultaneous: bool = True
    ) -> tuple[Floats, Floats]:
        """Return conformal limits that hold all of a new response, or each value."""
        centre, sizes = self.predict(X), self._assessment().sizes
        if sizes is None:
            raise ValueError("A band needs held-out samples. Fit on more samples.")
        margins = self._designs.y.restore(sizes.margins(level, simultaneous)[None])
        return centre - margins, centre + margins

    def transform(self, X: ArrayLike) -> Floats:
        """Return the (n_samples, Jx, x_rank) latent predictors, after scaling."""
        check_is_fitted(self)
        values = self._designs.x.restore(self._designs.x.matrix(read_tensor(X, "X")))
        return values / self.x_scale_ @ self.x_loadings_

    def transform_y(self, y: ArrayLike) -> Floats:
        """Return the (n_samples, Jy, y_rank) latent responses, after scaling."""
        check_is_fitted(self)
        values = self._designs.y.restore(self._designs.y.matrix(read_tensor(y, "y")))
        return values / self.y_scale_ @ self.y_loadings_

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return R² over all samples and entries together."""
        check_is_fitted(self)
        x, observed = self._read(X, y)
        return float(
            r2_score(
                self._designs.y.matrix(observed),
                self._model.linear_map.predict(self._designs.x.matrix(x)),
                sample_weight=paired_weights(x, observed, sample_weight=sample_weight),
                multioutput="variance_weighted",
            )
        )

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept any setting. Results have three axes or more, so they stay arrays."""
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
