"""Scalar-on-function regression by basis expansion or a roughness penalty."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import block_diag
from skfda.misc.operators import LinearDifferentialOperator
from skfda.representation.basis import BSplineBasis

from .._curves import Design, Predictors, choose_space
from .._curves.design import Bases
from .._fitting import atomic_fit
from .._typing import Floats
from ._functional_linear import FunctionalLinearRegressor
from ._linear import Columns, relative_sizes
from ._ridge import CRITERIA, ResponsePath, RidgePath, require_spare_samples
from ._roughness import (
    is_too_rough,
    order_of,
    penalise_all,
    read_operators,
    split_by_penalty,
)
from ._sample import Sample
from ._search import check_choice, read_alphas
from ._significance import Selection

Operators = dict[Hashable, LinearDifferentialOperator]

# Unpenalised terms for more than this share of the samples would fit mostly noise.
_MOST_FREE_SHARE = 0.5


class ScalarOnFunctionRegression(FunctionalLinearRegressor):
    """Linear regression of a number on curves, with a smooth coefficient function.

    The model is y = a + Σ ∫ β(t) x(t) dt + z'γ + ε, with one β for each functional
    variable x, and scalar covariates z. The fit minimises the sum of squared errors
    plus ``alpha`` ∫ (Lβ)².

    Parameters
    ----------
    basis : Basis, dict or None, default=None
        The scalar basis of β; one with no domain takes the data's. None means the
        basis of an FDataBasis, or else B-splines sized to the grid. A dict maps the
        columns of a DataFrame to bases.
    alpha : float, sequence of float or "auto", default="auto"
        The weight of the penalty, or candidates for it. 0 gives plain basis expansion.
    operator : LinearDifferentialOperator, int, dict or None, default=None
        L, or the order of a derivative. A dict maps the columns of a DataFrame to
        operators. None means the second derivative, which leaves straight lines free;
        with fewer than 4 samples for each variable, they get a light penalty too.
    criterion : {"reml", "gcv", "loo"}, default="reml"
        What chooses ``alpha``: restricted likelihood, generalised cross-validation or
        the leave-one-out error.
    scale : bool, default=True
        With several variables, weigh each one's penalty by its spread relative to the
        others, so that units do not matter. It has no effect on one variable.

    Attributes
    ----------
    coef_ : FDataBasis
        β, with a named sample for each functional variable. If their domains differ,
        a dict from each name to its function.
    coef_se_ : FDataGrid
        The sampling standard error of β, laid out like ``coef_``.
    intercept_ : float
    covariate_coef_, covariate_se_ : Series
        γ and its standard errors. They are not penalised.
    alpha_ : float
        The weight used. It is infinite if the data ask for no more than Lβ = 0.
    df_ : float
        The trace of the hat matrix, which counts the intercept.
    r2_, sse_, noise_variance_ : float
        R², the weighted sum of squared residuals, and the variance of ε.
    f_statistic_, p_value_ : float
        The F test of the whole model against the mean. If the response chose
        ``alpha``, the p-value allows for that choice, by a seeded simulation.
    loo_error_ : float
        The mean squared leave-one-out error at ``alpha_``.
    fitted_values_, residuals_ : ndarray of shape (n_samples,)
    selection_results_ : DataFrame
        ``alpha``, ``df``, ``reml``, ``gcv`` and ``loo`` for each candidate.
    predictor_names_, response_names_ : tuple

    Examples
    --------
    >>> import numpy as np
    >>> from skfda import FDataGrid
    >>> rng = np.random.default_rng(0)
    >>> t = np.linspace(0, 1, 101)
    >>> walks = rng.normal(size=(200, 101)).cumsum(axis=1)
    >>> y = np.trapezoid(walks * np.sin(np.pi * t), t) + rng.normal(0, 0.05, 200)
    >>> model = ScalarOnFunctionRegression().fit(FDataGrid(walks, t), y)
    >>> round(model.coef_(0.5).item(), 1)
    1.0
    """

    def __init__(
        self,
        basis: Bases = None,
        alpha: float | Sequence[float] | str = "auto",
        operator: Any = None,
        *,
        criterion: str = "reml",
        scale: bool = True,
    ) -> None:
        self.basis = basis
        self.alpha = alpha
        self.operator = operator
        self.criterion = criterion
        self.scale = scale

    @atomic_fit
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : FData or DataFrame
            Curves, or a table with columns of curves, numbers and categories.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each squared error. A weight of 2 is the same as a repeat.

        Returns
        -------
        self
        """
        alphas = read_alphas(self.alpha)
        check_choice(self.criterion, "criterion", CRITERIA)
        predictors, sample = self._read(X, y, sample_weight)
        operators = read_operators(self.operator, predictors.columns)
        penalised = alphas is None or bool(alphas.any())
        basis = self._smooth_enough(predictors, operators) if penalised else self.basis
        self._design = Design.fit(predictors, basis, sample.weights)
        columns, rows = self._standard_rows(predictors, sample)

        if penalised:
            maps = self._penalty_maps(operators, columns, rows, sample)
            cure = "Use operator=0, which penalises all of β, or fewer predictors."
        else:
            maps = np.eye(rows.shape[1]), np.empty((rows.shape[1], 0))
            cure = "Use alpha='auto', or a smaller basis."
        path = RidgePath(rows, *maps, sample)
        require_spare_samples(path, cure)
        response = ResponsePath(path, sample.responses[:, 0])
        if alphas is None:
            alphas = response.candidates(self.criterion)
        self.alpha_ = response.best(self.criterion, alphas)
        self.selection_results_ = pd.DataFrame(response.table(alphas))
        loo = float(response.score("loo", np.array([self.alpha_]))[0])
        self._record_functional(sample, columns, rows, response.fit(self.alpha_), loo)
        shrinkage = response.shrinkage(alphas)
        self._record_test(Selection(self.criterion, shrinkage, path.n_free, path.size))
        return self

    def _smooth_enough(self, predictors: Predictors, operators: Operators) -> Bases:
        """Return `basis`, with default splines of an order that the operator suits."""
        if self.basis is not None:
            return self.basis
        order = max(map(order_of, operators.values()))
        spaces = [
            choose_space([curves], None, "predictor", "basis")
            for curves in predictors.columns.values()
        ]
        if not any(is_too_rough(space.basis, order) for space in spaces):
            return None
        n_basis = max(min(space.dim for space in spaces), order + 2)
        return BSplineBasis(n_basis=n_basis, order=order + 2)

    def _penalty_maps(
        self, operators: Operators, columns: Columns, rows: Floats, sample: Sample
    ) -> tuple[Floats, Floats]:
        """Return the free and the penalised directions among the standard columns."""
        splits = []
        for group in self._design.groups:
            for column, projection in group.projections.items():
                split = split_by_penalty(group.space, operators[column])
                splits += [split] * len(projection.names)
        n_free = sum(free.shape[1] for free, _ in splits)
        if self.operator is None and n_free > _MOST_FREE_SHARE * sample.size:
            splits = [penalise_all(*split) for split in splits]
        blocks, spreads = [], []
        for (_, own), (_, penalised) in zip(self._variables(), splits, strict=True):
            size = columns.sizes[own.start]
            blocks.append(penalised * (size if np.isfinite(size) else 0))
            variances = sample.mean((rows[:, own] @ blocks[-1]) ** 2)
            spreads.append(np.sqrt(variances.sum()))
        if self.scale:
            factors = relative_sizes(np.array(spreads))
            blocks = [b / factor for b, factor in zip(blocks, factors, strict=True)]
        covariates = np.eye(len(self._design.covariates.names))
        return (
            block_diag(*(free for free, _ in splits), covariates),
            block_diag(*blocks, covariates[:, :0]),
        )

    def _summary_model(self) -> dict[str, str]:
        chosen = len(self.selection_results_) > 1
        how = f", chosen by {self.criterion.upper()}" if chosen else ""
        return super()._summary_model() | {"alpha": f"{self.alpha_:.4g}{how}"}
