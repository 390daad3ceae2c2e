"""Coordinates for responses with gaps that do not weaken the effects."""

from dataclasses import replace

import numpy as np

from .._core.typing import Floats
from .curves import Curves, SampledCurves
from .gaps import Observations
from .projection import Projection

# Gaps that hide less than this share of the variance shrink no effect noticeably.
_HARMLESS = 0.02
_LEAST_INFORMATION = 0.02  # Caps the noise along shapes that the points barely see.


def hides_much(projection: Projection, curves: Curves) -> bool:
    """Tell whether filling gaps from the mean curve would shrink a regression."""
    if not isinstance(curves, SampledCurves) or not projection.borrows(curves):
        return False
    few = curves.take(np.arange(0, curves.n_samples, -(-curves.n_samples // 200)))
    errors = projection.errors(few, 8, np.random.default_rng(0))
    totals = [np.sum(model.root**2) for model in projection.gap_models]
    return bool(
        np.any(
            np.mean(np.sum(errors**2, axis=3), axis=(0, 1))
            > _HARMLESS * np.array(totals)
        )
    )


def working_coordinates(
    projection: Projection, curves: Curves, weights: Floats, predicted: Floats
) -> Floats:
    """Return (samples, variables, dim) coordinates: the prediction, plus the expected
    residual over the share of a residual that a curve's points show on average.

    Regressing on them is a step of Fisher scoring. Filling in the expected residual
    alone would be one of EM, which crawls, and hides the noise from cross-validation.
    """
    assert isinstance(curves, SampledCurves)
    design = projection.space.evaluate(curves.points)
    residuals = replace(curves, values=curves.less(design, predicted))
    working, samples = predicted.copy(), np.arange(curves.n_samples)
    for variable, model in enumerate(projection.relearn(residuals, weights).gap_models):
        seen = Observations.of(residuals, variable, samples)
        means, unknown = model.condition(seen, design, weights / weights.sum())[:2]
        shares, axes = np.linalg.eigh(np.eye(len(unknown)) - unknown)
        means = means @ (axes / np.maximum(shares, _LEAST_INFORMATION)) @ axes.T
        working[:, variable] += model.mean + means @ model.root.T
    return working
