"""Scalar-on-function regression by basis expansion or a roughness penalty."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.optimize import nnls

from ..._core.parameters import check_choice
from ..._core.threads import single_blas_thread
from ..._core.typing import Floats
from ..._data.design import Bases
from ..._data.samples import Samples
from ..._glm.families import Poisson
from ..._guesses.screening import GuessSetting
from .coefficients import FunctionalLinearRegressor
from .paths import CRITERIA, PenaltyChoice
from .penalised_model import PenalisedModel

_MOST_STEPS = 50  # Of the variance's law, which settles in a few.


@dataclass(eq=False, repr=False)
class ScalarOnFunctionRegression(PenalisedModel, FunctionalLinearRegressor):
    """Linear regression of a number on curves, with a smooth coefficient function.

    The model is y = a + Σ ∫ β(t) x(t) dt + z'γ + ε, with one β for each functional
    variable x, and scalar covariates z. The fit minimises the sum of squared errors
    plus ``alpha`` ∫ (Lβ)². For counts, that sum is the logarithm of y's mean, and the
    deviance takes the place of the squared errors.

    Parameters
    ----------
    basis : Basis, dict or None, default=None
        The scalar basis of β; one with no domain takes the data's. None means the
        basis of an FDataBasis, or else B-splines sized to the grid. A dict maps the
        columns of a DataFrame to bases. Images need a TensorBasis.
    alpha : float, sequence of float or "auto", default="auto"
        The weight of the penalty, or candidates for it. 0 gives plain basis expansion.
    operator : LinearDifferentialOperator, int, dict or None, default=None
        L, or the order of a derivative. A dict maps the columns of a DataFrame to
        operators. None means the second derivative, which leaves straight lines free;
        with fewer than 4 samples for each variable, they get a light penalty too.
        A basis without a second derivative gets the highest that it has.
    formula : str, default=None
        The right-hand side over the columns of ``X``, as in lme4: such as
        ``"tract + age * sex + offset(z) + (1 | subject)"``. See :doc:`/studies`. None
        takes every column.
    family : {"gaussian", "poisson"}, default="gaussian"
        "poisson" is for counts. If they vary more than Poisson's law allows, the
        penalty, the bands and the intervals follow that.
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
    covariance : {"sandwich", "model"}, default="sandwich"
        Where standard errors come from. The sandwich takes them from the independent
        samples, groups or blocks, and holds if the noise is unequal. "model" gives the
        classical errors, as R's ``fda`` and ``mgcv`` do.
    {guesses}

    Attributes
    ----------
    coef_ : FDataBasis
        β, with a named sample for each functional variable. If their domains differ,
        a dict from each name to its function.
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
    dispersion_, deviance_explained_ : float
        For counts: their variance over their mean, and R² in terms of the deviance.
    f_statistic_, p_value_ : float
        F for the whole model against the mean, by the deviance for counts; and the
        p-value of a test of that hypothesis which the choice of ``alpha`` cannot bias.
    loo_error_ : float
        The mean squared leave-one-out error at ``alpha_``.
    fitted_values_, residuals_ : ndarray of shape (n_samples,)
    selection_results_ : DataFrame
        ``alpha``, ``df``, ``reml``, ``gcv`` and ``loo`` for each candidate; its
        ``score`` by the criterion, and whether it was ``selected``.
    predictor_names_, response_names_ : tuple

    Notes
    -----
    If y has several columns, each gets its own penalty. The numbers above are then
    arrays with an entry for each response, and ``coef_`` has a coordinate for each.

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

    basis: Bases = None
    alpha: float | Sequence[float] | str = "auto"
    operator: Any = None
    _: KW_ONLY
    formula: str | None = None
    family: str = "gaussian"
    criterion: str = "auto"
    penalty_order: float | str = "auto"
    scale: bool = True
    covariance: str = "sandwich"
    guesses: GuessSetting = True

    def _read_samples(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Samples:
        if self.family in ("binomial", "multinomial"):
            raise ValueError("To predict classes, use ScalarOnFunctionClassifier.")
        check_choice(self.family, "family", ("gaussian", "poisson"))
        return super()._read_samples(X, y, sample_weight, groups)

    @single_blas_thread()
    def _fit(self, samples: Samples) -> None:
        check_choice(self.criterion, "criterion", ("auto", *CRITERIA))
        self._counts = Poisson() if self.family == "poisson" else None
        y = self._responses.values
        n_events = _n_events(samples) if self._counts else np.inf
        features, choices, orders = self._choose(
            samples, [*y.T[..., None]], self._counts, n_events
        )
        self._record_linear(features, choices)
        self._predict_levels(self.fitted_values_.reshape(y.shape), bool(self._counts))
        each, criteria = self._per_response, [choice.criterion for choice in choices]
        self.alpha_, self.criterion_ = each([c.alpha for c in choices]), each(criteria)
        self.penalty_order_ = each(orders)
        tables, rows = [c.table.copy() for c in choices], [c.best for c in choices]
        self._record_selection(tables, criteria, rows)
        if self._counts:
            self.dispersion_ = each([c.path.dispersion(c.alpha) for c in choices])
            self.deviance_explained_ = each([c.deviance_explained for c in choices])

    def _mean(self, linear: Floats) -> Floats:
        return self._counts.mean(linear) if self._counts else linear

    def _slope(self, linear: Floats) -> Floats | float:
        return self._counts.slope(linear) if self._counts else 1.0

    def _interval(
        self, response: int, linear: Floats, errors: Floats, rows: Floats, level: float
    ) -> tuple[Floats, Floats]:
        """For counts, take quantiles of the negative binomial law, or for rates the
        gamma law, that has the variance of a new response.
        """
        if not self._counts:
            return super()._interval(response, linear, errors, rows, level)
        choice, means = self._choices[response], self._counts.mean(linear)
        law = _variance_law(choice)
        ratios = law[0] + means * (law[1] + np.expm1(np.minimum(errors**2, 50)))
        distribution = stats.gamma(means / ratios, scale=ratios)
        if choice.path.least_dispersion == 1:
            excess = np.maximum(ratios - 1, 1e-8)
            distribution = stats.nbinom(means / excess, 1 / (1 + excess))
        lower, upper = distribution.interval(level)
        return lower, upper

    def _hat_matrix(self, response: int) -> Floats:
        if self._counts:
            raise ValueError(
                "Fitted counts are not linear in y, so they have no hat matrix. Fit "
                "with family='gaussian' to see one."
            )
        return super()._hat_matrix(response)

    def _summary_model(self) -> dict[str, str]:
        family = {"Family": "Poisson, with a log link"} if self._counts else {}
        return super()._summary_model() | family

    def _summary_rows(self) -> dict[str, Any]:
        rows = super()._summary_rows()
        if self._counts:
            rows["Deviance explained"] = self.deviance_explained_
            rows["Dispersion"] = self.dispersion_
        return rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _n_events(samples: Samples) -> float:
    """Check counts, and return the least total of a response that is no rate."""
    values, locator = samples.y.located_numbers()
    cure = "Counts cannot be: correct it, or use family='gaussian'."
    locator.refuse(values[:, 0] < 0, "is negative", cure)
    if not (used := values[samples.weights.used, 0]).any(axis=0).all():
        raise ValueError(
            "Every count in y, or in a column of it, is zero. Give samples with some "
            "events."
        )
    return float(used.sum(axis=0)[(used % 1 == 0).all(axis=0)].min(initial=np.inf))


def _variance_law(choice: PenaltyChoice) -> Floats:
    """Return φ and κ in the variance φ μ + κ μ², by a gamma regression of the squared
    Pearson residuals. So large counts may vary as a negative binomial's do.
    """
    path = choice.path
    y = path.y[:, 0]
    weights = path.weights / path.weights.mean()
    least = path.least_dispersion
    means = path.family.mean(path.linear(path.at(choice.alpha).coef))[:, 0]
    squares = weights * (y - means) ** 2 / means * len(y) / max(len(y) - choice.df, 1)
    design = np.column_stack([np.ones(len(y)), weights * means])
    law, before = np.array([max(squares.mean(), least), 0]), np.zeros(2)
    for _ in range(_MOST_STEPS):
        if np.allclose(design @ law, design @ before, rtol=1e-6, atol=0):
            break
        sizes, before = design @ law, law
        law = nnls(design / sizes[:, None], (squares - least) / sizes)[0] + [least, 0]
    return law
