"""Function-on-function regression with an effect for each predictor."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skfda.representation import FData
from skfda.representation.basis import Basis
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.deferred import Forgetful
from .._core.estimators import atomic_fit
from .._core.memory import random_subset
from .._core.messages import progress_bar
from .._core.summary import Summary
from .._core.threads import single_blas_thread, threads
from .._core.typing import Floats, Ints
from .._core.weights import Weights
from .._data.curves import GridCurves
from .._data.design import Bases, Designs
from .._data.differences import Comparison, explained_share
from .._data.folds import Split, splits_along
from .._data.inputs import Input, read_fdata
from .._data.samples import paired_weights, split_weights
from .._glm.predictors import PredictorReader
from .._glm.random_effects import UNWEIGHTED
from .._glm.specification import Specification, check_max_lag, read_effects
from .._guesses.screening import Findings, Guessing, GuessSetting, screen
from .._stats.held_out import error_lines
from .._stats.prediction_band import (
    MOST_SAMPLES,
    BandPredictor,
    PredictionBand,
    learn_band,
)
from .model import Model, ModelSettings
from .report import describe_data, selection_table, term_table
from .studies import StudyResults

_LEAST_SAMPLES = 4


@dataclass(eq=False, repr=False)
class FunctionOnFunctionRegression(
    Forgetful, Guessing, RegressorMixin, BandPredictor, StudyResults
):
    """Predict curves from curves, numbers and categories, with an effect for each.

    The model is y(t) = μ(t) + Σ z γ(t) + Σ ∫ C(s, t) x(s) ds + Σ β(t) x(t) + b(t) +
    ε(t), where b is shared by the samples of a group. Scalars' effects are those of
    least squares at each point, smoothed as far as the noise allows. Curves' terms are
    penalised, and one that does not help fades out.

    ``y`` is any FData, with a coordinate for each response. ``X`` is an FData, an array
    of numbers, or a DataFrame with columns of curves, numbers and categories.

    Parameters
    ----------
    effects : str, list or dict, default="auto"
        How a predictor curve acts on the response at t: by a "surface" over all s, by
        its "concurrent" value x(t), or by a "historical" surface over s ≤ t. A list
        gives several, and a dict gives them by predictor. "auto" is a surface, plus a
        concurrent term if the predictor has the response's domain and there are at most
        64 predictor curves.
    formula : str, default=None
        The right-hand side over the columns of ``X``, as in lme4: such as
        ``"pace * sex + s(age) + (1 + pace | subject)"``. See :doc:`/studies`. None
        takes every column.
    family : {"gaussian", "binomial", "poisson"}, default="gaussian"
        Events and counts get the logit and the log link. Their effects are the
        population's averages, and their errors allow for overdispersion.
    quantile : float, default=None
        Fit this quantile's curve, between 0 and 1, instead of the mean.
    max_lag : float, default=None
        How far back a historical effect reaches, in the domain's units.
    nonlinear : bool, default=False
        Also learn smooth effects of the predictors' values, and their interactions.
        If a test rejects the linear model, they are mixed in as far as they help.
    x_basis, y_basis : Basis, default=None
        As in :class:`NestedReducedRankRegression`.
    fit_intercept : bool, default=True
        Whether to fit μ(t).
    cv : int, splitter or iterable of splits, default=10
        The folds, for the surfaces' shrinkage and for :meth:`predict_band`. An integer
        gives consecutive folds that keep groups together. If one would hold all of a
        level, they are consecutive within each level. With a formula, undated rows are
        taken in a random order that their data determine.
    n_jobs : int, default=None
        How many folds are worked on at once, in threads.
    verbose : bool or None, default=None
        Whether to show progress. None shows it for a long fit in a terminal or
        notebook.
    {guesses}

    Attributes
    ----------
    x_names_, y_names_ : list of str
        The names of the predictor curves, and of the responses.
    nonlinear_share_ : float
        The weight of the nonlinear fit, from 0 to 1. The rest is the linear one's.
    selection_results_ : DataFrame
        For the linear and the ``nonlinear`` fit, the held-out ``score`` as each
        response's best ridge on the surfaces is multiplied by ``shrinkage``, and which
        was ``selected``.

    Examples
    --------
    >>> from skfda import FDataGrid
    >>> rng, t = np.random.default_rng(0), np.linspace(0, 1, 30)
    >>> heat, dose = rng.normal(size=(80, 30)), rng.normal(size=80)
    >>> y = heat * (1 + t) + np.outer(dose, t**2) + rng.normal(0, 0.1, (80, 30))
    >>> table = pd.DataFrame({"heat": FDataGrid(heat, t), "dose": dose})
    >>> model = FunctionOnFunctionRegression().fit(table, FDataGrid(y, t))
    >>> model.effect("heat", kind="concurrent")([0, 1]).ravel().round(1)
    array([1., 2.])
    >>> lower, upper = model.effect_band("dose", simultaneous=True)
    """

    effects: str | Sequence[str] | Mapping[Any, str | Sequence[str]] = "auto"
    _: KW_ONLY
    formula: str | None = None
    family: str = "gaussian"
    quantile: float | None = None
    max_lag: float | None = None
    nonlinear: bool = False
    x_basis: Bases = None
    y_basis: Basis | None = None
    fit_intercept: bool = True
    cv: Any = 10
    n_jobs: int | None = None
    verbose: bool | int | None = None
    guesses: GuessSetting = True

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def _specified(self) -> Specification:
        return Specification.of(
            self.formula, self.family, self.quantile, self.nonlinear
        )

    def _read(self, X: Any, y: Any) -> tuple[Input, Input]:
        return self._specified().read(X), read_fdata(y, "y")

    def _read_predictors(self, X: Any) -> Input:
        check_is_fitted(self)
        return self._specification.read(X)

    @property
    def _bounds(self) -> tuple[float, float]:
        return self._model.family.bounds

    @atomic_fit
    @single_blas_thread()
    def fit(
        self,
        X: Any,
        y: FData,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose each term's penalty, and fit the model.

        Parameters
        ----------
        X, y : see the class
            The predictors and the responses.
        sample_weight : array-like of shape (n_samples,) or (n_samples, n_points)
            Multiplies each squared error, and 0 leaves it out. For shares of successes
            it is their trials, and for rates their exposure.
        groups : array-like of shape (n_samples,), default=None
            Labels of subjects, sites or batches. A group's samples share a random
            curve, as under ``(1 | groups)``.

        Returns
        -------
        self
        """
        specification = self._specification = self._specified()
        x, responses = specification.read(X), read_fdata(y, "y")
        table = specification.random_table(X, len(x), groups)
        responses, sample_weight, by_value = split_weights(responses, sample_weight)
        if by_value is not None and (np.diff(y.grid_points[0]) <= 0).any():
            raise ValueError(
                "A weight for each value needs y's points in rising order."
            )
        samples = specification.samples(x, responses, sample_weight, groups, table)
        formula, bases = specification.formula, (self.x_basis, self.y_basis)
        intercept = specification.has_intercept(bool(self.fit_intercept))
        samples, findings = screen(
            samples, self.guesses, specification.response, has_formula=bool(formula)
        )
        kept = samples.canonical_order(table) if formula else samples.weights.used
        splits = _checked(splits_along(self.cv, samples, kept), len(kept))
        weights = samples.weights
        samples = samples.take(kept) if formula else samples.used()
        designs = Designs.fit(samples, *bases, intercept, fills_y=False)
        kinds = read_effects(self.effects, designs)
        if (plan := specification.plan(designs.x, kinds)) is not None:
            wanted = {
                k: [p.kind for p in plan.curves if p.variable == k]
                for k in range(len(kinds))
            }
            kinds = read_effects(wanted, designs)
        check_max_lag(self.max_lag, kinds)
        reader = PredictorReader(designs, kinds, bool(self.nonlinear))
        settings = ModelSettings(
            reader,
            intercept,
            self.max_lag,
            self.y_basis is not None or reader.response.projection.grid is None,
            plan,
            specification.family,
            specification.grouping(
                table.iloc[kept], samples.weights.values, groups is not None
            ),
            None if by_value is None else by_value[kept],
        )
        with (
            threads(self.n_jobs) as run_all,
            progress_bar(
                self.verbose, "Fitting", "steps", 1 + 2 * reader.nonlinear
            ) as bar,
        ):
            model = Model.fit(settings, samples, splits, run_all, bar.update)

        self._model, self._designs = model, designs
        self._findings = _with_residuals(findings, model, kept, weights)
        self._kept = random_subset(np.arange(len(samples)), MOST_SAMPLES)
        self._few = (
            samples if len(self._kept) == len(samples) else samples.take(self._kept)
        )
        self._lines = (
            describe_data(samples, self._findings, designs, model, self.formula),
            designs.describe_bases(samples),
        )
        self.x_names_, self.y_names_ = designs.x.curve_names, designs.y.curve_names
        self.nonlinear_share_ = model.share
        return self

    @single_blas_thread()
    def predict(
        self,
        X: Any,
        grid_points: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> FData:
        """Predict the response curves: their means, or their ``quantile``.

        A known level of a random term gets its own curve. A new one, or one whose
        column is left out, gets the population's.

        Parameters
        ----------
        X : FData, array or DataFrame
            Predictors like those of the fit, at any points in the fitted domain.
        grid_points : array-like of shape (n_points,), default=None
            Where to evaluate the predictions.
        groups : array-like of shape (n_samples,), default=None
            Labels like those that :meth:`fit` was given.

        Returns
        -------
        y : FDataGrid or FDataBasis
            If ``y`` was an FDataBasis, and no effect is historical, the projection on
            its basis.
        """
        x = self._read_predictors(X)
        table = self._specification.random_table(X, len(x), groups, required=False)
        if self._model.grouping is not None:
            self._model.grouping.warn_if_all_new(table)
        return self._predict(x, grid_points, table)

    def _predict(
        self, x: Input, grid_points: ArrayLike | None, table: pd.DataFrame | None = None
    ) -> FData:
        model = self._fitted
        reader = model.features.reader
        projection = model.features.reader.response.projection
        is_historical = any("historical" in kinds for kinds in reader.kinds)
        if projection.grid is None and not is_historical:
            values = model.means(reader.read(x, projection.points), table)
            coordinates = values.mT @ model.training.coordinates.solver
            return projection.to_fdata(coordinates, x.labels, grid_points)
        points = projection.points
        points = points if grid_points is None else projection.read_points(grid_points)
        return projection.on_grid(
            model.means(reader.read(x, points), table), points, x.labels
        )

    def _gap_errors(self, x: Input, perturbations: Floats, points: Floats) -> Floats:
        model, reader = self._model, self._model.features.reader
        given = reader.read(x, points)
        centre = model.means(given)
        moved = (model.means(reader.moved(given, move)) for move in perturbations)
        squares = ((means - centre) ** 2 for means in moved)
        return sum(squares, np.zeros_like(centre)) / len(perturbations)

    def score(self, X: Any, y: FData, sample_weight: ArrayLike | None = None) -> float:
        """Return R² over all samples, coordinates and the domain together.

        Parameters
        ----------
        X, y, sample_weight
            As in :meth:`fit`. Gaps in y are skipped.

        Returns
        -------
        score : float
            See :func:`skfda_nrrr.metrics.r2_score`.
        """
        projection = self._fitted.features.reader.response.projection
        x, observed = self._read(X, y)
        observed = observed.like(self._designs.y.outline)
        observed, sample_weight, _ = split_weights(observed, sample_weight)
        weights = paired_weights(x, observed, sample_weight=sample_weight)
        curves = observed.curves[None]
        projection.check(curves)
        points = curves.points if isinstance(curves, GridCurves) else None
        table = self._specification.random_table(X, len(x), None, required=False)
        predicted = read_fdata(
            self._predict(x, points, table), "the prediction"
        ).curves[None]
        return explained_share([Comparison.of(curves, predicted)], weights)

    @cached_property
    def _assessment(self) -> tuple[dict[str, str], PredictionBand | None]:
        """The errors on the observed responses, and the band that they give."""
        model, few, kept = self._model, self._few, self._kept
        reader, weights = model.features.reader, few.weights.values
        projection = reader.response.projection
        points = reader.response.projection.points
        predictors = reader.read(few.x, points)
        fitted = model.means(predictors)
        held_out = np.full_like(fitted, np.nan)
        for train, test in model.splits:
            if (tested := np.flatnonzero(np.isin(kept, test))).size:
                held_out[tested] = model.refitted(train).means(predictors.take(tested))
        cases = {}
        for label, values in ("Training error", fitted), ("Held-out error", held_out):
            used = np.flatnonzero(~np.isnan(values[:, 0, 0]))
            predicted = read_fdata(
                projection.on_grid(values[used], points, None), "the fit"
            )
            cases[label] = (
                Comparison.of(few.y.curves[None].take(used), predicted.curves[None]),
                weights[used],
            )
        band = learn_band(
            self._designs.x,
            self._gap_errors,
            few.x.take(used),
            cases["Held-out error"][0],
            few.weights.take(used),
            held_out[used],
            points,
        )
        return error_lines(cases), band

    @property
    def _band(self) -> PredictionBand | None:
        with single_blas_thread():
            return self._assessment[1]

    @property
    def group_share_(self) -> float:
        """The random terms' share of the noise's variance over all t: the ICC. It is
        that of :meth:`variance_components`, with each slope times its number's
        variance. It is NaN if a term has a level for each sample.
        """
        with single_blas_thread():
            return self._fitted.group_share

    @property
    def linearity_p_value_(self) -> float:
        """The p-value of the linear model against the nonlinear terms, or NaN."""
        with single_blas_thread():
            return self._fitted.linearity_p_value(self._fitted.nonlinear_tests)

    @property
    def selection_results_(self) -> pd.DataFrame:
        """The held-out error as the surfaces' shrinkage varies."""
        with single_blas_thread():
            return selection_table(self._fitted)

    @cached_property
    def _term_table(self) -> pd.DataFrame:
        return term_table(self._model)

    @single_blas_thread()
    def terms(self) -> pd.DataFrame:
        """Return the table of the model's terms that :meth:`summary` shows.

        Returns
        -------
        table : DataFrame
            Indexed by ``predictor`` and ``kind``. ``share`` is the variance of the
            term's part of the fit, over the sum of those. ``df`` is its effective
            number of coefficients, over all responses. ``p_value`` tests the term given
            all others, by the F ``statistic`` with ``numerator_df`` and
            ``denominator_df``: for an effect that is a curve, at its strongest point,
            which the p-value allows for. A factor has one row.
        """
        _ = self._fitted
        return self._term_table.copy()

    @single_blas_thread()
    def summary(self) -> Summary:
        """Return a report that prints as text, and shows as HTML in a notebook."""
        model, (data, bases) = self._fitted, self._lines
        fit = dict(self._assessment[0])
        if model.grouping is not None:
            fit["Groups' share"] = f"{model.group_share:.0%} of the noise's variance"
            if np.isnan(model.group_share):
                fit["Groups' share"] = "unknown, as a group has a single curve"
            if model.fits[0].working.random is None and not model.units.are_rows:
                fit |= UNWEIGHTED
        if model.features.reader.nonlinear:
            fit["Nonlinear share"] = f"{model.share:.0%}"
            fit["Linearity"] = f"p = {self.linearity_p_value_:.2g}"
            if model.units.block_length:
                fit["Linearity"] += " in blocks of rows, which did not decide the share"
        sections = {"Data": data, "Bases": bases, "Terms": self.terms(), "Fit": fit}
        return Summary(type(self).__name__, sections)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.target_tags.multi_output = False, True
        return tags


def _checked(splits: list[Split], n_samples: int) -> list[Split]:
    if n_samples < _LEAST_SAMPLES:
        raise ValueError(
            f"There are {n_samples} samples with a positive weight. Give at least "
            f"{_LEAST_SAMPLES}."
        )
    if not splits:
        raise ValueError(
            "The samples are all in one group, so none can be held out. Give two "
            "groups or more, or leave groups out."
        )
    return splits


def _with_residuals(
    findings: Findings, model: Model, rows: Ints, weights: Weights
) -> Findings:
    """The model's samples are those at `rows`, of all that have these weights."""
    if findings.judged is not None:
        findings = findings.with_outliers(model.fits[-1].residual_rows, rows)
    if findings.units is not None:
        return findings
    return findings.with_dependence(
        model.fits[0].residual_rows[np.argsort(rows)], weights
    )
