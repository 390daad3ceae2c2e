"""Regression on the leading functional principal components."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..._core.parameters import check_choice, read_counts
from ..._core.ridge import left_out_residuals
from ..._core.scaling import Scaler, leading_signs, relative_sizes
from ..._core.typing import Floats
from ..._data.blocks import Block
from ..._data.design import Bases
from ..._data.samples import Samples
from ..._guesses.screening import GuessSetting
from ..tuning import first_best
from .coefficients import FunctionalLinearRegressor
from .fit import NEGLIGIBLE, LinearFit
from .paths import GaussianPath, PenaltyChoice, learn_covariance, require_spare_samples
from .smoothing import ORDERS, Penalty

_CRITERIA = ("bic", "gcv", "loo")
# A component with less than this share of the variance is rounding error.
_LEAST_SHARE = 1e-12


@dataclass(eq=False, repr=False)
class PrincipalComponentRegression(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, FunctionalLinearRegressor
):
    """Linear regression of a number on the leading principal components of curves.

    The model is y = a + Σ ∫ β(t) x(t) dt + z'γ + ε, with β a combination of the
    components. Several functional variables have joint components. Scalar covariates z
    are in the regression, but not in the components.

    Parameters
    ----------
    n_components : int, float, sequence of int or "auto", default="auto"
        A count; a share of the variance, between 0 and 1, to reach with the fewest
        components; or counts to choose from. "auto" tries every count up to half the
        number of samples.
    basis : Basis, dict or None, default=None
        The scalar basis of the components; one with no domain takes the data's. None
        means the basis of an FDataBasis, or else B-splines sized to the grid. A dict
        maps the columns of a DataFrame to bases.
    criterion : {"bic", "gcv", "loo"}, default="bic"
        What chooses the count: the Bayesian information criterion, generalised
        cross-validation or the leave-one-out error. They predict about equally well,
        but BIC seldom lets in a tiny component by chance, which would swamp β.
    scale : bool, default=True
        With several variables, divide each by its spread relative to the others, so
        that units do not matter. It has no effect on one variable.
    covariance : {"sandwich", "model"}, default="sandwich"
        As in :class:`ScalarOnFunctionRegression`.
    {guesses}

    Attributes
    ----------
    n_components_ : int
    components_ : FDataBasis
        A sample for each component, whose inner product with a centred curve is its
        score. If the variables' domains differ, a dict from each name to its part.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The scores' variances, with the divisor n, and their shares of the total.
    coef_ : FDataBasis
        β, with a named sample for each functional variable, or a dict as above.
    coef_se_ : FDataGrid
        The standard error of β for these components, laid out like ``coef_``.
    intercept_ : float
    covariate_coef_, covariate_se_ : Series
        γ and its standard errors.
    df_ : float
        The number of fitted terms, which counts the intercept.
    r2_, sse_, noise_variance_ : float
        R², the weighted sum of squared residuals, and the variance of ε.
    p_value_ : float
        That of a test of the whole model against the mean, which the choice of the
        count cannot bias.
    loo_error_ : float
        The mean squared leave-one-out error, with the components held fixed.
    fitted_values_, residuals_ : ndarray of shape (n_samples,)
    selection_results_ : DataFrame
        ``n_components``, ``df``, ``bic``, ``gcv`` and ``loo`` for each candidate; its
        ``score`` by the criterion, and whether it was ``selected``.
    predictor_names_, response_names_ : tuple

    Examples
    --------
    >>> import numpy as np
    >>> from skfda import FDataGrid
    >>> rng = np.random.default_rng(0)
    >>> t = np.linspace(0, 1, 101)
    >>> scores = rng.normal(size=(200, 3)) * [4, 2, 1]
    >>> X = FDataGrid(scores @ np.sin(np.outer([1, 2, 3], np.pi * t)), t)
    >>> y = scores[:, 1] + rng.normal(0, 1, 200)
    >>> PrincipalComponentRegression(0.9).fit(X, y).n_components_
    2
    """

    n_components: float | Sequence[int] | str = "auto"
    _: KW_ONLY
    basis: Bases = None
    criterion: str = "bic"
    scale: bool = True
    covariance: str = "sandwich"
    guesses: GuessSetting = True

    def _fit(self, samples: Samples) -> None:
        check_choice(self.criterion, "criterion", _CRITERIA)
        features = self._fit_terms(samples, self.basis)
        scaler, rows = self._terms.scaler, self._terms(features)
        to_scores, variances, shares = self._decompose(scaler, rows)
        covariates = np.eye(len(self._design.scalars.names))
        maps = (
            block_diag(to_scores[:, :0], covariates),
            block_diag(to_scores, covariates[:, :0]),
        )
        y = self._responses.values
        covariance = learn_covariance(rows, maps, y, samples.weights, self._grouping)

        def regression(count: int) -> GaussianPath:
            free = block_diag(to_scores[:, :count], covariates)
            design = covariance.design(
                rows, (free / np.linalg.norm(free, axis=0), free[:, :0])
            )
            require_spare_samples(design, "Use fewer components or covariates.")
            return GaussianPath(design, covariance, y[:, 0])

        start = regression(0)
        counts = self._counts(shares, covariance.size - start.design.n_free)
        scores = rows[:, : len(to_scores)] @ to_scores[:, : counts[-1]]
        table = _nested_criteria(start, scores / np.sqrt(variances[: counts[-1]]))
        best = first_best(table[self.criterion].to_numpy()[counts])
        self._record_selection([table.iloc[counts].copy()], [self.criterion], [best])
        count = self.n_components_ = self._n_features_out = int(counts[best])

        self._to_scores = to_scores[:, :count]
        self.explained_variance_ = variances[:count]
        self.explained_variance_ratio_ = shares[:count]
        self._record_linear(features, [PenaltyChoice.at(regression(count), 0)])
        self.components_ = self._as_curves(
            self._to_scores * scaler.gains[: len(to_scores), None]
        )

    def transform(self, X: Any) -> Floats:
        """Return the scores of curves on the components.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        check_is_fitted(self)
        rows = self._terms(self._features(self._read_predictors(X)))
        return rows[:, : len(self._to_scores)] @ self._to_scores

    def _fits_for_errors(self, bayesian: bool) -> Sequence[LinearFit]:
        """The Bayesian ones must allow for the components that were left out. They are
        those of a smooth fit in the whole basis, with its distance from this one.
        """
        if not bayesian:
            return self._fits
        covariance, y = self._choices[0].path.covariance, self._responses.values[:, 0]
        penalty = Penalty(self._terms, self._rows, covariance.weights, {}, True)
        designs = (
            covariance.design(self._rows, penalty.maps(order)) for order in ORDERS
        )
        paths = [GaussianPath(design, covariance, y) for design in designs]
        (smooth,) = PenaltyChoice.among(paths, None, "reml").fits(self.covariance)
        return [replace(smooth, further_bias=smooth.coef - self._fits[0].coef)]

    def _estimate_tables(self) -> list[pd.DataFrame]:
        """A covariate takes up the effect of left-out components that it goes with."""
        (errors,) = self._fits_for_errors(
            self.covariance != "model" and bool(self._terms.names)
        )
        return [self._terms.estimate_table(replace(errors, coef=self._fits[0].coef))]

    def _decompose(self, scaler: Scaler, rows: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the map from standard columns to scores, with variances and shares."""
        variables = self._design.variables[: self._design.scalars.start]
        sizes = scaler.sizes[np.unique(variables, return_index=True)[1]]
        sizes = (sizes / relative_sizes(sizes) if self.scale else sizes)[variables]
        weights = self._responses.weights.values
        roots = np.sqrt(weights / weights.sum())[:, None]
        _, spreads, right = np.linalg.svd(roots * rows[:, : len(sizes)] * sizes, False)
        right *= leading_signs(right.T)[:, None]
        variances = spreads**2
        kept = variances > _LEAST_SHARE * variances.sum()
        if not kept.any():
            raise ValueError(
                "The curves of X are all the same, so they have no principal "
                "component. Give curves that vary."
            )
        shares = variances[kept] / variances[kept].sum()
        return sizes[:, None] * right[kept].T, variances[kept], shares

    def _counts(self, shares: Floats, n_spare: int) -> list[int]:
        """Return the numbers of components to choose from."""
        wanted: Any = self.n_components
        if isinstance(wanted, Real) and 0 < float(wanted) < 1:
            wanted = 1 + np.searchsorted(np.cumsum(shares[:-1]), float(wanted))
        elif isinstance(wanted, float) and wanted == 1:
            raise ValueError(
                "n_components is 1.0, which could be a count or a share. Write 1 for "
                "one component, or 0.999 for nearly all of the variance."
            )
        most = min(len(shares), n_spare - 1)
        counts = read_counts(wanted, "n_components", "a count, a share between 0 and 1")
        counts = counts or list(range(1, max(1, min(most, n_spare // 2)) + 1))
        if counts[0] > most:
            raise ValueError(
                f"n_components asks for {counts[0]} components, but the curves "
                f"have {len(shares)} in this basis and the samples leave room for "
                f"{n_spare - 1}. Ask for fewer, or give a larger basis or more samples."
            )
        return [count for count in counts if count <= most]

    def _as_curves(self, coordinates: Floats) -> Any:
        """Return (columns, components) coordinates as curves like those of X."""

        def make(block: Block) -> Any:
            like = block.projection.like
            names = self.predictor_names_ if len(self._design.domains) == 1 else None
            return block.space.to_fdata(
                block.of(coordinates.T),
                coordinate_names=names,
                argument_names=(like.argument_name,),
            )

        return self._design.per_variable(make)

    def _summary_model(self) -> dict[str, str]:
        chosen = len(self.selection_results_) > 1
        how = f", chosen by {self.criterion.upper()}" if chosen else ""
        return super()._summary_model() | {
            "Components": f"{self.n_components_}{how}",
            "Variance explained": f"{self.explained_variance_ratio_.sum():.1%}",
        }


def _nested_criteria(start: GaussianPath, scores: Floats) -> pd.DataFrame:
    """Return the criteria as 0, 1, 2, ... standard scores join the covariates."""
    covariance = start.covariance
    free = start.design.free_vectors.T
    (y,) = start.ridge.y
    block = covariance.whiten(scores[covariance.weights.used].T).T
    block -= free @ (free.T @ block)
    vectors, triangle = np.linalg.qr(block)
    is_new = np.abs(np.diag(triangle)) > NEGLIGIBLE * np.sqrt(covariance.total_weight)
    if not is_new.all():  # A covariate repeats a score, which then adds nothing.
        vectors = np.zeros_like(block)
        vectors[:, is_new] = np.linalg.qr(block[:, is_new])[0]
    vectors = np.pad(vectors, [(0, 0), (1, 0)])
    residuals = y - np.cumsum(vectors * (y @ vectors), axis=1).T
    df, size = free.shape[1] + np.cumsum(np.append(0, is_new)), covariance.size
    mean_squares = (
        np.sum(residuals**2, axis=1) + start.ridge.unexplained
    ) / covariance.total_weight
    kept = np.tri(len(df), free.shape[1] + len(df), free.shape[1])
    left_out = left_out_residuals(
        residuals[:, None], np.hstack([free, vectors]), kept, covariance.together
    )[:, 0]
    return pd.DataFrame(
        {
            "n_components": np.arange(len(df)),
            "df": df,
            "bic": size * np.log(mean_squares) + df * np.log(size),
            "gcv": mean_squares * (size / (size - df)) ** 2,
            "loo": start.mean_square(left_out),
        }
    )
