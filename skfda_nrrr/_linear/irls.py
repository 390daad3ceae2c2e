"""Counts, events and quantiles, by iteratively reweighted least squares.

Each step is the Gaussian fit of working responses. Penalties are chosen on those, and
held while the steps converge (Gu, 1992).
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._core.threads import RunAll
from .._core.typing import Floats
from .._data.folds import Split
from .families import Iterated, Linearisation, Outcomes
from .fit import Coefficients, CurveFit
from .observed import Observed
from .pointwise import NormalEquations
from .sections import PointDesign, RandomEffects
from .training import Training, WorkingModel

_MOST_STEPS, _MOST_CHOICES = 200, 5
# Squared changes, in standard errors: of a last step, and of a last choice of penalties.
_CONVERGED, _SETTLED = 1e-3, 0.1


@dataclass(frozen=True, eq=False)
class Reweighting:
    family: Iterated
    training: Training  # With the responses as they were observed.

    def fit(
        self, random: RandomEffects | None, splits: Sequence[Split], run_all: RunAll
    ) -> CurveFit:
        step, linear = self.family.start(self._unsmoothed), None
        for _ in range(_MOST_CHOICES):
            working = WorkingModel.of(self._linearised(step), random)
            fit = CurveFit.of(working, splits, run_all)
            chosen, y = self._predictor(fit.coefficients), self._outcomes(fit.df)
            if linear is not None and (
                self._sizes(step, chosen - linear).sum() < _SETTLED * fit.df.sum()
            ):
                break
            step, linear = self._converged(
                y, step, chosen, lambda own, fit=fit: self._smoothed(fit, own)
            )
        fit = self._given(fit, step)
        return replace(fit, coefficients=fit.refitted())

    def unsmoothed(self, fit: CurveFit) -> WorkingModel:
        """Return the working model about the estimates at each point on its own, which
        bands and tests rest on. The penalised terms stay as they were fitted.
        """
        linear, y = self._predictor(fit.coefficients), self._unsmoothed
        start = self.family.start(y)

        def solve(step: Linearisation) -> Floats:
            return linear + self._least_squares(step.values - linear, step)

        step = self._converged(y, start, linear, solve)[0]
        return self._given(fit, step).working

    def _converged(
        self,
        y: Outcomes,
        step: Linearisation,
        linear: Floats,
        solve: Callable[..., Floats],
    ) -> tuple[Linearisation, Floats]:
        """A section's steps are halved while they fail to shrink."""
        damping, before = np.ones(1), np.full(1, np.inf)
        for _ in range(_MOST_STEPS):
            step = self.family.linearised(y, linear, step)
            change = solve(step) - linear
            sizes = self._sizes(step, change)
            if sizes.max() < _CONVERGED * self._n_free * self._observed.n_splines:
                return step, linear
            damping = np.minimum(damping * np.where(sizes < before, 1.25, 0.5), 1)
            longest = np.max(np.abs(change) / step.reach, axis=2, keepdims=True)
            linear, before = linear + change * damping / np.maximum(longest, 1), sizes
        warnings.warn(
            f"The fit of {self.family.describe()} did not converge at some points. Use "
            "fewer terms, or more samples.",
            ConvergenceWarning,
            stacklevel=2,
        )
        return step, linear

    def _sizes(self, step: Linearisation, change: Floats) -> Floats:
        """Return each section's squared change, in standard errors."""
        weights = self._unsmoothed.weights, step.working.weights
        sums = np.einsum("ksn,ksn,ksn,ksn->ks", *weights, change, change)
        return sums[..., None] * step.precision

    def _smoothed(self, fit: CurveFit, step: Linearisation) -> Floats:
        return self._predictor(self._given(fit, step).refitted())

    def _given(self, fit: CurveFit, step: Linearisation) -> CurveFit:
        return replace(
            fit, working=replace(fit.working, training=self._linearised(step))
        )

    def _linearised(self, step: Linearisation) -> Training:
        observed = replace(self._observed, values=step.values, working=step.working)
        return replace(self.training, observed=observed)

    def _predictor(self, coefficients: Coefficients) -> Floats:
        training = self.training
        values = coefficients.at_observations(training.regressors, self._observed)
        return (values - training.level[:, None, None]) / training.scale[:, None, None]

    def _least_squares(
        self, values: Floats, step: Linearisation | None = None
    ) -> Floats:
        observed = replace(self._observed, values=values, working=step and step.working)
        scalars, curves, surfaces = self.training.regressors
        design = PointDesign(
            observed, self.training.weights, scalars, curves, surfaces[:0], None
        ).leading(self._n_free)
        no_penalty = np.zeros((3, self._n_free))
        return np.array(
            [
                design.fitted(NormalEquations.of(design, k, 1.0).solve(no_penalty))
                for k in range(len(values))
            ]
        )

    def _outcomes(self, df: Floats) -> Outcomes:
        counts = np.count_nonzero(self._weights, axis=(1, 2))
        leverage = (np.maximum(df, 1) / counts)[:, None, None]
        return Outcomes(
            self._observed.values, self._weights, leverage, self._least_squares
        )

    @cached_property
    def _unsmoothed(self) -> Outcomes:
        observed = self._observed
        df = self._n_free * observed.n_sections * observed.n_splines
        return self._outcomes(np.full(len(observed.values), df))

    @cached_property
    def _weights(self) -> Floats:
        weights = self._observed.by_row(self.training.weights)
        if (gaps := np.isnan(self._observed.values)).any():
            return np.where(gaps, 0, weights)
        return np.broadcast_to(weights, gaps.shape)

    @cached_property
    def _n_free(self) -> int:
        return max(self.training.n_unpenalised, 1)

    @property
    def _observed(self) -> Observed:
        return self.training.observed
