"""Scalar-on-function regression by basis expansion or a roughness penalty."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._core.estimators import atomic_fit
from ..._core.parameters import check_choice
from ..._core.threads import single_blas_thread
from ..._core.typing import Floats
from ..._data.design import Bases
from ..._data.inputs import Input, read_predictors
from ..._data.samples import Samples
from ..._guesses.screening import GuessSetting
from .choice import PenaltyChoice
from .functional import FunctionalLinearRegressor
from .likelihoods import Counts
from .link import LinkPath
from .ridge import CRITERIA, ResponsePath, RidgePath
from .smoothing import Smoothing, describe_penalty


class ScalarOnFunctionRegression(FunctionalLinearRegressor):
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
    guesses : bool or dict, default=True
        What the fit may assume unasked. See :doc:`/guesses`.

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

    def __init__(
        self,
        basis: Bases = None,
        alpha: float | Sequence[float] | str = "auto",
        operator: Any = None,
        *,
        family: str = "gaussian",
        criterion: str = "auto",
        penalty_order: float | str = "auto",
        scale: bool = True,
        covariance: str = "sandwich",
        guesses: GuessSetting = True,
    ) -> None:
        self.basis = basis
        self.alpha = alpha
        self.operator = operator
        self.family = family
        self.criterion = criterion
        self.penalty_order = penalty_order
        self.scale = scale
        self.covariance = covariance
        self.guesses = guesses

    def _read_predictors(self, X: Any) -> Input:
        return read_predictors(X, images=True)

    @atomic_fit
    @single_blas_thread()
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
        y : array-like of shape (n_samples,) or (n_samples, n_responses)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each squared error. A weight of 0 leaves a sample out.
        groups : array-like of shape (n_samples,), default=None
            Labels of subjects or batches. A group is left out as a whole, and counts
            for as many samples as the likeness of its errors allows.

        Returns
        -------
        self
        """
        check_choice(self.criterion, "criterion", ("auto", *CRITERIA))
        if self.family in ("binomial", "multinomial"):
            raise ValueError("To predict classes, use ScalarOnFunctionClassifier.")
        check_choice(self.family, "family", ("gaussian", "poisson"))
        samples = self._read_samples(X, y, sample_weight, groups)
        self._counts = _read_counts(samples) if self.family == "poisson" else []
        smoothing = Smoothing.read(self.get_params(deep=False), samples.x)
        scaler, rows = self._standard_rows(samples, smoothing.basis)
        weights, y = self._responses.weights, self._responses.values
        n_events = [
            y[weights.used, k].sum()
            for k, own in enumerate(self._counts)
            if own.least_dispersion == 1
        ]
        maps = smoothing.maps(
            self._design, scaler, rows, weights, min(n_events, default=np.inf)
        )
        self._learn_design_effects(partial(RidgePath, rows, *maps[-1]))
        ridges, choices = smoothing.paths(rows, maps, self._responses.weights), []
        for k, values in enumerate(y.T):
            paths = [
                LinkPath(path, rows, y[:, [k]], self._counts[k])
                if self._counts
                else ResponsePath(path, values)
                for path in ridges
            ]
            choices.append(PenaltyChoice.among(paths, smoothing.alphas, self.criterion))
        self._record_choices(choices, smoothing.orders)
        self._record_functional(scaler, rows, choices)
        return self

    def _record_choices(
        self, choices: list[PenaltyChoice], orders: list[float]
    ) -> None:
        each, criteria = self._per_response, [own.criterion for own in choices]
        self.alpha_, self.criterion_ = each([c.alpha for c in choices]), each(criteria)
        self.penalty_order_ = each([orders[own.place] for own in choices])
        tables, rows = [c.table.copy() for c in choices], [c.best for c in choices]
        self._record_selection(tables, criteria, rows)
        if self._counts:
            self.dispersion_ = each([c.path.dispersion(c.alpha) for c in choices])
            self.deviance_explained_ = each([c.deviance_explained for c in choices])

    def _from_linear(self, means: Floats, errors: Any) -> tuple[Floats, Any]:
        if not self._counts:
            return means, errors
        means = self._counts[0].means(means)
        return means, means * errors

    def _interval(
        self, means: Floats, errors: Floats, rows: Floats, level: float
    ) -> tuple[Floats, Floats]:
        if not self._counts:
            return super()._interval(means, errors, rows, level)
        weights, limits = self._responses.weights, []
        used = weights.used
        fitted = self.fitted_values_[used].reshape(len(used), -1)
        for k, counts in enumerate(self._counts):
            law = counts.variance_function(
                self._responses.values[used, k],
                fitted[:, k],
                weights.values[used] / weights.values[used].mean(),
                self._choices[k].df,
            )
            limits.append(counts.interval(means[:, [k]], errors[:, [k]], law, level))
        lower, upper = np.concatenate(limits, axis=2)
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
        return super()._summary_model() | family | describe_penalty(self)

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


def _read_counts(samples: Samples) -> list[Counts]:
    values, locator = samples.y.located_numbers()
    cure = "Counts cannot be: correct it, or use family='gaussian'."
    locator.refuse(values[:, 0] < 0, "is negative", cure)
    if not (used := values[samples.weights.values > 0]).any(axis=0).all():
        raise ValueError(
            "Every count in y, or in a column of it, is zero. Give samples with some "
            "events."
        )
    return [Counts(used[..., [k]]) for k in range(used.shape[2])]
