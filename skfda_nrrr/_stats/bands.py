"""Confidence bands from draws of an estimate's error."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from .._core.scaling import reciprocal
from .._core.typing import Floats


@dataclass(frozen=True, eq=False)
class ErrorDraws:
    """The spread of the draws was itself estimated, with `df` degrees of freedom."""

    estimate: Floats
    draws: Floats  # (draws, *estimate.shape)
    df: float

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.mean(self.draws**2, axis=0))

    def band(self, level: float, simultaneous: bool) -> tuple[Floats, Floats]:
        errors, tail = self.errors, (1 - level) / 2
        if simultaneous:
            strays = (np.abs(self.draws) * reciprocal(errors)).reshape(
                len(self.draws), -1
            )
            tail = min(tail, stats.norm.sf(np.quantile(strays.max(axis=1), level)))
        margin = stats.t.isf(tail, self.df) * errors
        return self.estimate - margin, self.estimate + margin
