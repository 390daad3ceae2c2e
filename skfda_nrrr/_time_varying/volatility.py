"""Prediction intervals whose width follows the recent errors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import stdtrit

from .._core.jit import kernel
from .._core.parameters import check_level
from .._core.scaling import reciprocal
from .._core.typing import Floats, Ints
from .._core.weights import weighted_quantile

DECAY = 0.06  # A half-life of 11 rows, as in RiskMetrics (J. P. Morgan, 1996).
_DEGREES = np.geomspace(1, 1000, 61)  # Of the t laws that errors are matched with.


@kernel
def follow_sizes(sizes: Floats, decay: float, levels: Floats) -> None:
    """Fill each later row of `levels` with the discounted mean of the sizes so far."""
    for t in range(len(sizes)):
        for j in range(sizes.shape[1]):
            size, level = sizes[t, j], levels[t, j]
            levels[t + 1, j] = level + decay * (size - level) if size == size else level


@dataclass(frozen=True, eq=False)
class Volatility:
    """An error is a model's deviation, times a scale, times a draw from Student's t.

    The scale is the discounted mean absolute error: half each value's own, and half
    that of its variable. Its t law has the training errors' 50% and 90% quantiles.
    """

    variables: Ints  # That of each value.
    usual: Floats  # Each value's mean absolute error.
    levels: Floats  # Its recent one, over that.
    degrees: Floats
    widths: Floats

    @classmethod
    def fit(
        cls, errors: Floats, variables: Ints, n_spare: float, step: int = 1
    ) -> Self:
        """Take (times, values) errors over the model's deviations, or NaN, of forecasts
        that look `step` rows ahead.
        """
        sizes, counts = np.abs(errors), np.isfinite(errors).sum(axis=0)
        totals = np.nansum(sizes, axis=0)
        pooled = np.bincount(variables, totals) * reciprocal(
            np.bincount(variables, counts)
        )
        # One pseudo-observation at the variable's mean serves values that were seldom
        # seen.
        usual = (totals + pooled[variables]) / (counts + 1)
        ones = np.ones(len(usual))
        followed, scales = cls(variables, usual, ones, ones, ones).after(errors)
        scales = scales[np.maximum(np.arange(len(scales)) - step + 1, 0)]
        scores, quantiles = sizes * reciprocal(scales), []
        for k in range(len(pooled)):
            part = scores[:, variables == k]
            seen = np.isfinite(part)
            # A point counts by its error's size, so one that is always 0 does not.
            weights = np.broadcast_to(usual[variables == k], part.shape)[seen]
            shares = np.minimum(np.array([0.5, 0.9]) * (1 + 1 / max(seen.sum(), 1)), 1)
            quantiles.append(
                weighted_quantile(part[seen], weights, shares)
                if part[seen].any()
                else ones[:1].repeat(2)
            )
        half, most = np.transpose(quantiles)[:, variables]
        ratios = stdtrit(_DEGREES, 0.75) / stdtrit(_DEGREES, 0.95)
        degrees = np.interp(half * reciprocal(most), ratios, _DEGREES).clip(max=n_spare)
        return replace(followed, degrees=degrees, widths=most / stdtrit(degrees, 0.95))

    def after(self, errors: Floats) -> tuple[Self, Floats]:
        """Return the state after some errors, and the scale before each."""
        levels = np.empty((len(errors) + 1, len(self.usual)))
        levels[0], sizes = self.levels, np.abs(errors) * reciprocal(self.usual)
        follow_sizes(np.ascontiguousarray(sizes), DECAY, levels)
        totals = np.bincount(self.variables, self.usual)
        starts = np.searchsorted(self.variables, np.arange(len(totals)))
        pooled = np.add.reduceat(levels[:-1] * self.usual, starts, 1) * reciprocal(
            totals
        )
        scales = (levels[:-1] + pooled[:, self.variables]) * (self.usual / 2)
        return replace(self, levels=levels[-1].copy()), scales

    def quantile(self, level: float) -> Floats:
        check_level(level)
        return np.asarray(self.widths * stdtrit(self.degrees, (1 + level) / 2))
