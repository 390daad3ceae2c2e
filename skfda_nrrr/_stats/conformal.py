"""Prediction intervals for arrays of numbers, from held-out residuals."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.parameters import check_level
from .._core.scaling import reciprocal
from .._core.typing import Floats
from .._core.weights import weighted_quantile


@dataclass(frozen=True, eq=False)
class HeldOutSizes:
    sizes: Floats  # (samples, values): absolute residuals.
    weights: Floats

    @classmethod
    def of(cls, residuals: Floats, weights: Floats) -> Self:
        return cls(np.abs(residuals).reshape(len(residuals), -1), weights)

    def margins(self, level: float, simultaneous: bool = False) -> Floats:
        """Return half-widths that hold each value of a new sample, or all at once."""
        if not simultaneous:
            return np.array(
                [conformal_quantile(own, self.weights, level) for own in self.sizes.T]
            )
        spread = self.weights @ self.sizes
        strays = np.max(self.sizes * reciprocal(spread), axis=1)
        return spread * conformal_quantile(strays, self.weights, level)


def conformal_quantile(scores: Floats, weights: Floats, level: float) -> float:
    """Return the score that a new one stays below with this probability."""
    check_level(level)
    place = np.ceil(level * (len(scores) + 1) - 1e-9)
    if place > len(scores):
        needed = int(np.ceil(level / (1 - level) - 1e-9))
        raise ValueError(
            f"level={level} needs at least {needed} held-out samples, and the fit had "
            f"{len(scores)}. Lower the level, or fit on more samples."
        )
    return float(weighted_quantile(scores, weights, place / len(scores)))
