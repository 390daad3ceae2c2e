"""The coefficients at every time, from the linear filters on all values."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.signal import lfilter

from ..._core.typing import Floats
from ..kernels import subtract_forecasts
from .combination import WEIGHT_DECAY, Combination
from .family import FilterFamily, Pass, by_variable
from .forecaster import PLAIN, Forecaster, Steps
from .regressors import SURFACE

_FEW_TIMES = 64  # A smoothed variance is exact at so many, and interpolated between.


@dataclass(frozen=True, eq=False)
class LinearPaths:
    """Each filter's path, mixed by the weights that those filters alone would get.

    Given its noise at each time, a filter is linear in y. So a state is a cumulative
    sum of gains times innovations or, smoothed, of the walk's expected steps.
    """

    family: FilterFamily
    features: Floats  # (times, features)
    made: Pass
    innovations: Floats  # (filters, times, variables, nodes); 0 where y is missing.
    weights: Floats  # (times, variables, filters)
    kind: str

    @classmethod
    def of(cls, forecaster: Forecaster, rows: Steps, kind: str) -> Self:
        maker, scale = forecaster.scales[PLAIN]
        family = forecaster.families[PLAIN, SURFACE]
        features = family.features(maker.without_bends(rows.x)[SURFACE], rows.fixed)
        made = family.at_start().run(features, y := scale(rows.y), keep_gains=True)[1]
        errors = y - by_variable(made.forecasts)
        weights = Combination.even(y.shape[1], len(errors)).run(errors)[1]
        weights = weights[:-1] if kind == "predicted" else weights[1:]
        if kind == "smoothed":  # They look as far ahead as back.
            kept = 1 - WEIGHT_DECAY
            recursion = (
                [WEIGHT_DECAY],
                [1, -kept],
                weights[::-1],
                0,
                kept * weights[-1:],
            )
            weights = lfilter(*recursion)[0][::-1]
        return cls(family, features[0], made, np.nan_to_num(errors), weights, kind)

    def states(self, variable: int, mixture: Floats) -> Floats:
        """Return the (times, features) coefficients of a mixture of nodes."""
        total = np.zeros(self.features.shape)
        for k, weights in self._filters(variable):
            total += weights[:, None] * self._states(k, variable, mixture)
        return total

    def variances(self, variable: int, mixture: Floats, probes: Floats) -> Floats:
        """Return those of `states @ probes.T`, within and between the filters."""
        mean, total = self.states(variable, mixture) @ probes.T, 0.0
        for k, weights in self._filters(variable):
            precisions = self._precisions(k, variable)
            squares = precisions * (self.innovations[k, :, variable] @ mixture) ** 2
            noise = squares.sum() / np.count_nonzero(precisions)
            deviations = self._states(k, variable, mixture) @ probes.T - mean
            within = self._variances(k, variable, probes)
            total = total + weights[:, None] * (noise * within + deviations**2)
        return np.asarray(total)

    def _filters(self, variable: int) -> list[tuple[int, Floats]]:
        return [
            (k, weights)
            for k, weights in enumerate(self.weights[:, variable].T)
            if weights.any()
        ]

    def _precisions(self, k: int, variable: int) -> Floats:
        return 1 / (
            self.made.signals[k, :, 0, variable] + self.made.noises[k, :, 0, variable]
        )

    def _states(self, k: int, variable: int, mixture: Floats) -> Floats:
        gains = self.made.gains[k, :, 0, variable]
        errors = self.innovations[k, :, variable] @ mixture
        if self.kind != "smoothed":
            return self._so_far(gains * errors[:, None])
        # The disturbance smoother is the filter backwards, with gains for the design.
        surprises = (errors * self._precisions(k, variable))[None, None, ::-1].copy()
        subtract_forecasts(
            gains[::-1].copy(), self.features[None, ::-1].copy(), surprises
        )
        scores = np.cumsum(self.features[::-1] * surprises[0].T, axis=0)[::-1]
        steps = self.family.drift[k] * scores.cumsum(axis=0)
        return self.family.prior[k] * scores[0] + steps

    def _variances(self, k: int, variable: int, probes: Floats) -> Floats:
        """Return the prior's, less what each innovation tells."""
        gains = self.made.gains[k, :, 0, variable]
        precisions = self._precisions(k, variable)
        times = np.arange(1, len(gains) + 1)
        priors = self.family.prior[k] + times[:, None] * self.family.drift[k]
        if self.kind != "smoothed":
            told = (gains @ probes.T) ** 2 / np.where(precisions, precisions, 1)[
                :, None
            ]
            return np.maximum(priors @ probes.T**2 - self._so_far(told), 0)
        few, found = times, []
        if len(times) > _FEW_TIMES:  # Variances change most at the ends.
            places = 1 - np.cos(np.linspace(0, np.pi, _FEW_TIMES))
            few = np.unique(1 + (places * (len(times) - 1) / 2).round().astype(np.intp))
        for time in few:
            with_y = probes @ (self.features * priors[np.minimum(times, time) - 1]).T
            subtract_forecasts(self.features, gains[None].copy(), with_y[None])
            found.append(probes**2 @ priors[time - 1] - with_y**2 @ precisions)
        return np.transpose(
            [np.interp(times, few, variances) for variances in np.maximum(found, 0).T]
        )

    def _so_far(self, steps: Floats) -> Floats:
        return steps.cumsum(axis=0) - steps * (self.kind == "predicted")
