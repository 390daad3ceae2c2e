"""Scalar-on-function regression by basis expansion or a roughness penalty."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skfda.representation.basis import BSplineBasis
from sklearn.utils import check_scalar

from ..._core.estimators import atomic_fit
from ..._core.parameters import check_choice, is_word, read_penalties
from ..._core.typing import Floats
from ..._data.bases import PREDICTOR, starting_basis
from ..._data.design import Bases, check_names_columns
from ..._data.inputs import Input
from ..._data.roughness import Operator, highest_derivative, read_operator
from ..tuning import last_best
from .functional import FunctionalLinearRegressor
from .ridge import (
    CRITERIA,
    ResponsePath,
    RidgePath,
    likeliest,
    require_spare_samples,
)
from .significance import Family, Selection
from .smoothing import ORDERS, Penalty

Operators = dict[Hashable, Operator | None]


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
        A basis without a second derivative gets the highest that it has.
    criterion : {"auto", "reml", "gcv", "loo"}, default="auto"
        What chooses ``alpha``: restricted likelihood, generalised cross-validation or
        the leave-one-out error. "auto" is REML, unless GCV finds a far better fit.
    penalty_order : float or "auto", default="auto"
        How much more the default operator penalises rough shapes than smooth ones: as
        the derivative of this order does. 0 is a ridge, which suits spectra. "auto" is
        2, unless ``alpha`` and ``criterion`` are "auto" and 1 or 0 is far likelier.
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
    criterion_ : str
        The criterion that chose it.
    penalty_order_ : float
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
        ``alpha``, ``df``, ``reml``, ``gcv`` and ``loo`` for each candidate; its
        ``score`` by the criterion, and whether it was ``selected``.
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
        criterion: str = "auto",
        penalty_order: float | str = "auto",
        scale: bool = True,
    ) -> None:
        self.basis = basis
        self.alpha = alpha
        self.operator = operator
        self.criterion = criterion
        self.penalty_order = penalty_order
        self.scale = scale

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : FData or DataFrame
            Curves, or a table with columns of curves, numbers and categories.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each squared error. A weight of 2 is the same as a repeat.
        groups : array-like of shape (n_samples,), default=None
            Labels of subjects or batches. A group is left out as a whole, and counts
            for as many samples as the likeness of its errors allows.

        Returns
        -------
        self
        """
        alphas = read_penalties(self.alpha, "alpha")
        check_choice(self.criterion, "criterion", ("auto", *CRITERIA))
        orders = self._orders(alphas)
        samples = self._read_samples(X, y, sample_weight, groups)
        operators = _read_operators(self.operator, samples.x)
        penalised = alphas is None or bool(alphas.any())
        basis = self._smooth_enough(samples.x, operators) if penalised else self.basis
        scaler, rows = self._standard_rows(samples, basis)

        given = {column: own for column, own in operators.items() if own is not None}
        penalty = Penalty(
            self._design, scaler, rows, self._responses.weights, given, bool(self.scale)
        )
        if penalised:
            maps = [penalty.maps(order) for order in orders]
            cure = "Use operator=0, which penalises all of β, or fewer predictors."
        else:
            maps = [(np.eye(rows.shape[1]), np.empty((rows.shape[1], 0)))]
            cure = "Use alpha='auto', or a smaller basis."
        self._learn_effective_size(partial(RidgePath, rows, *maps[-1]))
        paths = [RidgePath(rows, *own, self._responses.weights) for own in maps]
        require_spare_samples(paths[0], cure)
        responses = [ResponsePath(path, self._responses.values[:, 0]) for path in paths]

        criterion = "reml" if self.criterion == "auto" else self.criterion
        tried = [
            r.candidates(criterion) if alphas is None else alphas for r in responses
        ]
        pairs = list(zip(responses, tried, strict=True))
        place = likeliest(responses, tried)
        response, own = pairs[place]
        if self.criterion == "auto" and response.doubts_reml(own):
            criterion = "gcv"
            own = response.candidates(criterion) if alphas is None else alphas
        table = pd.DataFrame(response.table(own))
        best = last_best(table[criterion].to_numpy())
        self.alpha_, self.penalty_order_ = float(own[best]), orders[place]
        self.criterion_, loo = criterion, float(table["loo"][best])
        self._record_selection([table], [criterion], [best])
        self._record_functional(scaler, rows, response.fit(self.alpha_), loo)
        families = [Family(r.path.vectors, r.shrinkage(own)) for r, own in pairs]
        self._record_test(Selection(self.criterion, families, paths[0]))
        return self

    def _orders(self, alphas: Floats | None) -> list[float]:
        """Return the orders of the penalty to try, the preferred one first."""
        if is_word(self.penalty_order, "auto"):
            is_open = alphas is None and self.operator is None
            return list(ORDERS) if is_open and self.criterion == "auto" else [2.0]
        check_scalar(self.penalty_order, "penalty_order", Real, min_val=0, max_val=4)
        if self.operator is not None and self.penalty_order != 2:
            raise ValueError(
                "penalty_order is for the default operator. Give only one."
            )
        return [float(self.penalty_order)]

    def _smooth_enough(self, x: Input, operators: Operators) -> Bases:
        """Return `basis`, with default splines of an order that the operator suits."""
        if self.basis is not None:
            return self.basis
        order = max(2 if own is None else len(own) - 1 for own in operators.values())
        bases = [starting_basis([curves], PREDICTOR) for curves in x.curves.values()]
        if all(highest_derivative(basis) >= order for basis in bases):
            return None
        n_basis = max(min(basis.n_basis for basis in bases), order + 2)
        return BSplineBasis(n_basis=n_basis, order=order + 2)

    def _summary_model(self) -> dict[str, str]:
        chosen = len(self.selection_results_) > 1
        how = f", chosen by {self.criterion_.upper()}" if chosen else ""
        lines = {"alpha": f"{self.alpha_:.4g}{how}"}
        if self.operator is None:
            lines["Order of the penalty"] = f"{self.penalty_order_:g}"
        return super()._summary_model() | lines


def _read_operators(operator: Any, x: Input) -> Operators:
    """Return the operator of each column of curves, or None for the default."""
    check_names_columns(operator, "operator", x)
    given = (
        operator if isinstance(operator, Mapping) else dict.fromkeys(x.curves, operator)
    )
    return {
        c: None if given.get(c) is None else read_operator(given[c]) for c in x.curves
    }
