"""All that a fit needs of the data: its rows, or their moments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.typing import Floats, Ints
from .._core.weights import weighted_mean


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted means, and sums of products about those means."""

    weight: float
    x_mean: Floats
    y_mean: Floats
    xx: Floats
    xy: Floats
    yy: Floats  # Only the diagonal is ever needed.

    @classmethod
    def pool(cls, parts: Sequence[Self]) -> Self:
        """Return the moments of the parts' samples taken together."""
        if len(parts) == 1:
            return parts[0]
        means = Rows(
            np.array([part.x_mean for part in parts]),
            np.array([part.y_mean for part in parts]),
            np.array([part.weight for part in parts]),
        ).moments()
        xx, xy, yy = means.xx, means.xy, means.yy
        for part in parts:
            xx += part.xx
            xy += part.xy
            yy += part.yy
        return cls(means.weight, means.x_mean, means.y_mean, xx, xy, yy)

    def centred(self, x_centre: Floats, y_centre: Floats) -> tuple[Floats, ...]:
        """Return xx, xy and yy about other centres."""
        dx, dy = self.x_mean - x_centre, self.y_mean - y_centre
        if not (dx.any() or dy.any()):
            return self.xx, self.xy, self.yy
        return (
            self.xx + np.outer(self.weight * dx, dx),
            self.xy + np.outer(self.weight * dx, dy),
            self.yy + self.weight * dy**2,
        )


@dataclass(frozen=True, eq=False)
class Rows:
    """Samples in rows. The columns of `x` are the functional coordinates, variable
    after variable, and then the scalar covariates.
    """

    x: Floats
    y: Floats
    weights: Floats

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @property
    def x_mean(self) -> Floats:
        return weighted_mean(self.x, self.weights)

    @property
    def y_mean(self) -> Floats:
        return weighted_mean(self.y, self.weights)

    def take(self, samples: Ints | slice) -> Self:
        return type(self)(self.x[samples], self.y[samples], self.weights[samples])

    def centred(self, x_centre: Floats, y_centre: Floats) -> tuple[Floats, Floats]:
        """Return x and y about the centres, times the roots of the weights."""
        roots = np.sqrt(self.weights)[:, None]
        x, y = self.x - x_centre, self.y - y_centre
        x *= roots
        y *= roots
        return x, y

    def moments(self) -> Moments:
        x_mean, y_mean = self.x_mean, self.y_mean
        x, y = self.centred(x_mean, y_mean)
        yy = np.einsum("ij,ij->j", y, y)
        return Moments(self.weight, x_mean, y_mean, x.T @ x, x.T @ y, yy)


Data = Rows | Moments
