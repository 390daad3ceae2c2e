"""Counts, events and quantiles, by iteratively reweighted least squares.

Each step is the Gaussian fit of working responses. Penalties are chosen on those, and
held while the steps converge (Gu, 1992).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from .._core.memory import random_subset
from .._core.messages import warn
from .._core.scaling import reciprocal
from .._core.spectrum import Spectrum
from .._core.threads import RunAll
from .._core.typing import Floats
from .._data.folds import Split
from .families import (
    LINK_REACH,
    Exponential,
    Iterated,
    Linearisation,
    Outcomes,
    Poisson,
    tie_variances,
)
from .fit import Coefficients, CurveFit
from .observed import Observed, OnGrid, Working
from .pointwise import NormalEquations
from .random_effects import RandomEffects
from .sections import PointDesign
from .summarised import Summarised, SummarisedDesign, summarise_groups, triangular_roots
from .training import Training, WorkingModel

_MOST_STEPS, _MOST_CHOICES = 200, 5
_FEW_ROWS = 10_000  # They show the step between the values of counts.
# Squared changes, in standard errors: of a last step, and of a last choice.
_CONVERGED, _SETTLED = 1e-3, 0.1


class WorkingStep(NamedTuple):
    """The working regression about a linear predictor."""

    observed: Observed
    precision: Floats  # As in `Linearisation`.
    reach: Floats | float


def reweighting(
    family: Iterated, training: Training, random: RandomEffects | None
) -> "Reweighting":
    """Summarise the groups, wherever that is exact and leaves fewer rows."""
    n_scalars = training.features.width("scalars")
    _, curves, surfaces, offsets = training.regressors
    if (
        isinstance(family, Exponential)
        and isinstance(training.observed, OnGrid)
        and not (random is None or random.is_crossed or random.inner)
        and not (curves.size or surfaces.size or offsets.size)
        and training.observed.weights is None
        and training.n_unpenalised == n_scalars
        and random.clusters.count * (len(random.design) + n_scalars + 1)
        < len(training.weights)
    ):
        return GroupReweighting(family, training, random)
    return Reweighting(family, training, random)


@dataclass(frozen=True, eq=False)
class Reweighting:
    """A linear predictor is held as its (responses, sections, rows) values, less
    offsets.
    """

    family: Iterated
    training: Training  # With the responses as they were observed.
    random: RandomEffects | None

    def fit(self, splits: Sequence[Split], run_all: RunAll) -> CurveFit:
        step, linear = self._start(), None
        is_last = isinstance(self.family, Exponential) or self._observed.is_sparse
        # Else these fits are but the start of another, and need only lie in the noise.
        n_choices, tolerance = (_MOST_CHOICES, _CONVERGED) if is_last else (2, _SETTLED)
        for _ in range(n_choices):
            training = replace(self.training, observed=step.observed)
            fit = CurveFit.of(WorkingModel.of(training, self.random), splits, run_all)
            chosen, y = self._predictor(fit.coefficients), self._outcomes(fit.df)
            if linear is not None:
                change = chosen - linear
                if self._sizes(step, change).sum() < _SETTLED * fit.df.sum():
                    break
                chosen = linear + change / np.maximum(self._longest(step, change), 1)
            solve = partial(self._smoothed, fit)
            step, linear = self._converged(y, step, chosen, solve, tolerance)
        else:
            fit = replace(fit, coefficients=_given(fit, step).refitted())
        if is_last:
            return _given(fit, step)
        # A quantile's steps are bounded, so they hide how far its own point lies away.
        return CurveFit.of(self.unsmoothed(fit), splits, run_all)

    def unsmoothed(self, fit: CurveFit) -> WorkingModel:
        """Return the working model of each point on its own, which bands and tests rest
        on. The penalised terms stay as they were fitted.

        For counts and events it is one Newton step from the smoothed fit, which is
        linear in y. The Wald statistic of a point's converged fit would fall as an
        effect grows (Hauck and Donner, 1977). One step is efficient only from a start
        within the noise (Le Cam, 1956), and only as far as the start's weights hold.
        Points beyond that are fitted to the end.
        """
        if self._observed.is_sparse:
            return fit.working
        linear = self._predictor(fit.coefficients)
        solve, y = partial(self._unpenalised, linear), self._unsmoothed
        if not isinstance(self.family, Exponential):
            return _given(fit, self._converged(y, None, linear, solve)[0]).working
        if isinstance(self.family, Poisson):
            step = self._step(self._outcomes(fit.df), linear, None)
            y = y._replace(one=self.family.clump(y, self._dispersions(step, linear)))
        step, linear = self._converged(y, None, linear, partial(self._smoothed, fit))
        sizes = self._sizes(step, change := solve(step) - linear)
        df = self._n_free * self._observed.n_splines
        limit = special.chdtri(df, 0.05 / sizes.shape[1])  # Bonferroni's, at 5%.
        is_far = sizes > limit * self._dispersions(step, linear)
        if (is_far := is_far | (self._longest(step, change) > 1)).any():
            converged = self._converged(y, None, linear, solve)[1]
            step = self._step(y, np.where(is_far, converged, linear), None)
        return _given(fit, step).working

    def about(self, fit: CurveFit) -> CurveFit:
        """Return a fit with the working regression at its own coefficients."""
        linear = self._predictor(fit.coefficients)
        return _given(fit, self._step(self._outcomes(fit.df), linear, None))

    def _converged(
        self,
        y: Outcomes,
        last: WorkingStep | None,
        linear: Floats,
        solve: Callable[[WorkingStep], Floats],
        tolerance: float = _CONVERGED,
    ) -> tuple[WorkingStep, Floats]:
        """A section's steps are halved while they turn back."""
        damping, before = np.ones(1), None
        for count in range(_MOST_STEPS):
            y = y._replace(holds_scale=count > _MOST_STEPS // 4)
            step = last = self._step(y, linear, last)
            change = solve(step) - linear
            sizes = self._sizes(step, change)
            if sizes.max() < tolerance * self._n_free * self._observed.n_splines:
                return step, linear
            if before is not None:
                goes_on = self._products(step, change, before) > 0
                damping = np.minimum(damping * np.where(goes_on, 1.25, 0.5), 1)
            longest = np.maximum(self._longest(step, change), 1)
            linear, before = linear + change * (damping / longest), change
        worst, grid = sizes.max(axis=0).argmax(), self._observed.grid
        where = f" at t = {grid[worst]:.6g}" * (sizes.shape[1] == len(grid))
        warn(
            f"The fit of {self.family.describe()} did not converge{where}. Use fewer "
            "terms, or more samples.",
            ConvergenceWarning,
        )
        return step, linear

    def _start(self) -> WorkingStep:
        return self._as_step(self.family.start(self._unsmoothed))

    def _step(
        self, y: Outcomes, linear: Floats, last: WorkingStep | None
    ) -> WorkingStep:
        reach = np.inf if last is None else last.reach
        return self._as_step(self.family.linearised(y, linear + self._offsets, reach))

    def _as_step(self, linearised: Linearisation) -> WorkingStep:
        values = (
            linearised.values - self._offsets
            if len(self.training.regressors.offsets)
            else linearised.values
        )
        observed = replace(self._observed, values=values, working=linearised.working)
        return WorkingStep(observed, linearised.precision, linearised.reach)

    def _sizes(self, step: WorkingStep, change: Floats) -> Floats:
        """Return each section's squared change, in standard errors."""
        return self._products(step, change, change)

    def _products(self, step: WorkingStep, first: Floats, second: Floats) -> Floats:
        assert step.observed.working is not None
        weights = self._weights, step.observed.working.weights
        sums = np.einsum("ksn,ksn,ksn,ksn->ks", *weights, first, second)
        return sums[..., None] * step.precision

    def _dispersions(self, step: WorkingStep, linear: Floats) -> Floats:
        squares = self._sizes(step, np.nan_to_num(step.observed.values - linear))
        return squares * reciprocal(self._counts)[..., None]

    def _longest(self, step: WorkingStep, change: Floats) -> Floats:
        """Return each section's largest change, over what a step may reach."""
        return np.max(np.abs(change) / step.reach, axis=2, keepdims=True)

    def _smoothed(self, fit: CurveFit, step: WorkingStep) -> Floats:
        return self._predictor(_given(fit, step).refitted())

    def _unpenalised(self, offset: Floats, step: WorkingStep) -> Floats:
        return offset + self._least_squares(
            step.observed.values - offset, step.observed.working
        )

    def _predictor(self, coefficients: Coefficients) -> Floats:
        training = self.training
        values = (
            coefficients.at_observations(training.regressors, self._observed)
            - self._offsets
        )
        return (values - training.level[:, None, None]) / training.scale[:, None, None]

    def _least_squares(self, values: Floats, working: Working | None = None) -> Floats:
        observed = replace(self._observed, values=values, working=working)
        scalars, curves, surfaces, _ = self.training.regressors
        design = PointDesign(
            observed, self.training.weights, scalars, curves, surfaces[:0], None
        ).leading(self._n_free)
        return np.array(list(map(design.fitted, _solved(design))))

    def _outcomes(self, df: Floats) -> Outcomes:
        leverage = (np.maximum(df, 1) / self._counts.sum(axis=1))[:, None, None]
        given = self._observed.values, self._weights, leverage, self._one
        lazy = (lambda: self._row_leverages), (lambda: self._jitter)
        return Outcomes(*given, *lazy, self._least_squares)

    @property
    def _unsmoothed(self) -> Outcomes:
        observed = self._observed
        df = self._n_free * observed.n_sections * observed.n_splines
        return self._outcomes(np.full(len(observed.values), df))

    @cached_property
    def _weights(self) -> Floats:
        weights = self._observed.by_row(self.training.weights)
        values = self._observed.values
        if self._observed.weights is not None:
            weights = weights * self._observed.weights
        if self._observed.has_gaps:
            return np.where(np.isnan(values), 0, weights)
        return np.broadcast_to(weights, values.shape)

    @cached_property
    def _row_leverages(self) -> Floats:
        scalars = self.training.regressors.scalars[: self._n_free]
        vectors = Spectrum.of(scalars * np.sqrt(self.training.weights)).vectors
        share = len(self.training.weights) / self.training.rows_per_curve
        return self._observed.by_row(share * np.sum(vectors**2, axis=0))

    @cached_property
    def _jitter(self) -> Floats:
        return tie_variances(self._observed.values)

    @cached_property
    def _counts(self) -> Floats:
        return 1.0 * np.count_nonzero(~np.isnan(self._observed.values), axis=2)

    @cached_property
    def _one(self) -> Floats:
        """One over the mean trials or exposure, or the least that any value shows."""
        values = random_subset(self._observed.values.T, _FEW_ROWS).T
        if self.family.bounds[1] == 1:
            values = np.minimum(values, 1 - values) + (values == 1)
        least = np.min(
            values, axis=(1, 2), keepdims=True, where=values > 0, initial=np.inf
        )
        weights = self.training.given.values
        return np.minimum(np.minimum(least, 1 / weights.mean()), self.family.bounds[1])

    @cached_property
    def _offsets(self) -> Floats:
        return self._observed.by_row(self.training.regressors.offsets.sum(axis=0))

    @property
    def _n_free(self) -> int:
        return max(self.training.n_unpenalised, 1)

    @property
    def _observed(self) -> Observed:
        return self.training.observed


@dataclass(frozen=True, eq=False)
class GroupReweighting(Reweighting):
    """The same steps for scalars in large groups, with no array of the data's size.

    A linear predictor is held as its (responses, sections, columns) coefficients.
    """

    family: Exponential
    random: RandomEffects

    def _start(self) -> WorkingStep:
        y, scalars = self._unsmoothed, self.training.regressors.scalars
        shift, gain, _ = self.family.padding(y)
        sums = np.einsum(
            "ksn,ksn->ks",
            y.weights,
            np.nan_to_num(y.values) if self._observed.has_gaps else y.values,
        )
        means = (sums * reciprocal(y.weights.sum(axis=2)))[..., None]
        constant = np.linalg.lstsq(scalars.T, np.ones(scalars.shape[1]))[0]
        return self._step(
            y, self.family.linear((means + shift) * gain) * constant, None
        )

    def _step(
        self, y: Outcomes, linear: Floats, last: WorkingStep | None
    ) -> WorkingStep:
        (order, starts), size = self.random.clusters.members, len(self._columns) + 1
        roots = np.zeros((*y.values.shape[:2], len(starts) - 1, size, size))
        shift, gain, variance = self.family.padding(y)
        precision = np.empty(len(roots))
        given = order, starts, self._columns, self.training.weights[order]
        for k, coef in enumerate(np.ascontiguousarray(linear)):
            shifts = shift[k, :, 0] + np.zeros(len(coef))
            family = self.family.link == "logit", shifts, gain[k].item(0)
            values = np.require(y.values[k], requirements=["C", "W"])
            precision[k] = (
                summarise_groups(values, *given, coef, *family, roots[k]) / values.size
            )
            roots[k] /= np.sqrt(precision[k])
        values = roots[..., -1] + _times(roots[..., :-1], linear)
        observed = Summarised(
            values.reshape(*values.shape[:2], -1),
            order[starts[:-1]].repeat(size),
            self._observed.grid,
            roots[..., :-1],
            self._counts,
            self._plain,
            variance[..., 0] / precision[:, None] ** 2 + 0 * self._counts,
        )
        return WorkingStep(observed, precision[:, None, None], LINK_REACH)

    def _products(self, step: WorkingStep, first: Floats, second: Floats) -> Floats:
        assert isinstance(step.observed, Summarised)
        roots = step.observed.roots
        sums = np.sum(_times(roots, first) * _times(roots, second), axis=(2, 3))
        return sums[..., None] * step.precision

    def _dispersions(self, step: WorkingStep, linear: Floats) -> Floats:
        assert isinstance(step.observed, Summarised)
        values = step.observed.values
        rest = values - _times(step.observed.roots, linear).reshape(values.shape)
        return (np.sum(rest**2, axis=2) * reciprocal(self._counts))[
            ..., None
        ] * step.precision

    def _longest(self, step: WorkingStep, change: Floats) -> Floats:
        largest = np.abs(self.training.regressors.scalars).max(axis=1, keepdims=True)
        return np.abs(change) @ largest / step.reach

    def _unpenalised(self, offset: Floats, step: WorkingStep) -> Floats:
        scalars, curves, surfaces, _ = self.training.regressors
        independent = replace(self.random, ratios=0 * self.random.ratios)
        given = self.training.weights, scalars, curves, surfaces, independent
        return np.array(_solved(SummarisedDesign(step.observed, *given)))

    def _predictor(self, coefficients: Coefficients) -> Floats:
        return coefficients.pointwise

    @cached_property
    def _columns(self) -> Floats:
        both = np.vstack([self.random.design, self.training.regressors.scalars])
        return both.take(self.random.clusters.members[0], axis=1)

    @cached_property
    def _plain(self) -> Floats:
        order, starts = self.random.clusters.members
        groups = np.split(
            self._columns * self.training.weights[order], starts[1:-1], axis=1
        )
        roots = np.triu([group @ group.T for group in groups])
        triangular_roots(roots)
        return roots


def _times(roots: Floats, coef: Floats) -> Floats:
    """Multiply the groups' last columns by their section's coefficients."""
    return np.einsum("ksgij,ksj->ksgi", roots[..., -coef.shape[2] :], coef)


def _solved(design: PointDesign) -> list[Floats]:
    no_penalty = np.zeros((3, design.n_columns))
    responses = range(len(design.observed.values))
    return [NormalEquations.of(design, k, 1.0).solve(no_penalty) for k in responses]


def _given(fit: CurveFit, step: WorkingStep) -> CurveFit:
    training = replace(fit.training, observed=step.observed)
    return replace(fit, working=replace(fit.working, training=training))
