"""Coordinates for responses with gaps that do not weaken the effects.

A curve with few points, filled in from the mean curve, has lost part of what its
predictors did to it. Instead it gets its prediction, plus its expected residual over
the share of a residual that a curve's points show on average. Regressing on that is a
step of Fisher scoring. Adding the expected residual alone would be one of EM, which
crawls, and would hide the noise from cross-validation.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._core.memory import random_subset
from .._core.ridge import RidgePath
from .._core.scaling import Scaler
from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints
from .curves import Curves, SampledCurves
from .gaps import GapModel, Observations
from .projection import Projection

# Gaps that hide less than this share of the variance shrink no effect noticeably.
_HARMLESS = 0.02
_LEAST_SHOWN = 0.02  # Caps the noise along shapes that the points barely see.
_STEPS = 2
_DF_PRICE = 1.4  # GCV's, against undersmoothing (Kim and Gu, 2004).


@dataclass(frozen=True, eq=False)
class ResponseFilling:
    """A pilot regression, and for each variable a model of its residuals."""

    projection: Projection
    scaler: Scaler
    mean: Floats
    coef: tuple[Floats, Floats]  # Its two factors.
    models: tuple[tuple[GapModel, Floats], ...]  # With the inverse of the shown shares.

    @classmethod
    def fit(
        cls,
        projection: Projection,
        curves: Curves,
        x: Floats,
        variables: Ints,
        weights: Floats,
    ) -> Self:
        """Learn from samples whose predictors have the rows `x`."""
        scaler, roots = Scaler.fit(x, variables, weights), np.sqrt(weights)[:, None]
        spectrum = Spectrum.of((roots * scaler(x)).T)
        axes, ridges = spectrum.axes, spectrum.ridges
        mean = np.concatenate([model.mean for model in projection.gap_models])
        filling = cls(
            projection, scaler, mean, (axes.T, np.zeros((len(axes), len(mean)))), ()
        )
        filling = filling._learn_residuals(curves, x, weights)
        for _ in range(_STEPS):
            y = filling.coordinates(curves, x)
            mean = np.average(y, 0, weights)
            path = RidgePath(spectrum, (roots * (y - mean)).T, len(x) - 1)
            ridge = ridges[path.gcv(ridges, _DF_PRICE).argmin()]
            coef = axes.T * spectrum.gains(ridge), path.effects.T
            filling = replace(filling, mean=mean, coef=coef)._learn_residuals(
                curves, x, weights
            )
        return filling

    def coordinates(self, curves: Curves, x: Floats) -> Floats:
        """Return a row for each sample."""
        predicted, residuals, design = self._residuals(curves, x)
        for variable, (model, restore) in enumerate(self.models):
            seen = Observations.of(residuals, variable, np.arange(len(x)))
            means = model.condition(seen, design, np.zeros(len(x)))[0]
            predicted[:, variable] += model.mean + means @ restore @ model.root.T
        return predicted.reshape(len(x), -1)

    def _learn_residuals(self, curves: Curves, x: Floats, weights: Floats) -> Self:
        (_, residuals, design), models = self._residuals(curves, x), []
        for variable, model in enumerate(
            self.projection.relearn(residuals, weights).gap_models
        ):
            seen = Observations.of(residuals, variable, np.arange(len(x)))
            unknown = model.condition(seen, design, weights / weights.sum())[1]
            shown, axes = np.linalg.eigh(np.eye(len(unknown)) - unknown)
            models.append((model, axes / np.maximum(shown, _LEAST_SHOWN) @ axes.T))
        return replace(self, models=tuple(models))

    def _residuals(
        self, curves: Curves, x: Floats
    ) -> tuple[Floats, SampledCurves, Floats]:
        self.projection.check(curves)
        sampled, space = curves.sampled(), self.projection.space
        predicted = self.mean + self.scaler(x) @ self.coef[0] @ self.coef[1]
        predicted = predicted.reshape(len(x), -1, space.dim)
        design = space.evaluate(sampled.points)
        return (
            predicted,
            replace(sampled, values=sampled.less(design, predicted)),
            design,
        )


def hides_much(projection: Projection, curves: Curves) -> bool:
    """Tell whether filling gaps from the mean curve would shrink a regression."""
    if not isinstance(curves, SampledCurves) or not projection.borrows(curves):
        return False
    few = curves.take(random_subset(np.arange(curves.n_samples), 200))
    errors = projection.errors(few, 8, np.random.default_rng(0))
    totals = np.array([np.sum(model.root**2) for model in projection.gap_models])
    return bool(
        np.any(np.mean(np.sum(errors**2, axis=3), axis=(0, 1)) > _HARMLESS * totals)
    )
