"""Features for a nonlinear effect of one value."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.memory import random_subset
from .._core.typing import Floats
from .._core.weights import weighted_quantile

_KNOTS = (0.1, 0.5, 0.9)  # Quantiles, as Harrell (2015) advises for three knots.
_SOFTNESS = 0.15  # Of a hinge's corner, in standard deviations.
_KNOT_SAMPLES = 2000
_SUPPORT = 5  # Samples beyond the extent. A bend that fewer show would not carry over.


@dataclass(frozen=True, eq=False)
class Hinges:
    """Functions that bend smoothly at a knot, and are straight far from it."""

    knots: Floats
    spread: float
    extent: Floats  # Beyond it they are level, so that only the linear terms go on.
    lines: Floats  # (2, knots): the straight line that is taken from each.

    @classmethod
    def fit(cls, values: Floats, weights: Floats) -> Self | None:
        """Return None if the (samples, points) values take too few levels to bend."""
        few = random_subset(np.arange(len(values)), _KNOT_SAMPLES)
        values, weights = values[few], weights[few]
        tail = min(_SUPPORT * weights @ weights / weights.sum() ** 2, _KNOTS[0])
        low = weighted_quantile(values.min(axis=1), weights, [tail])
        high = weighted_quantile(values.max(axis=1), weights, [1 - tail])
        extent = np.append(low, high)
        weights, values = weights.repeat(values.shape[1]), values.flatten()
        if len(np.unique(values)) < 3:
            return None
        mean = np.average(values, weights=weights)
        spread = float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
        knots = weighted_quantile(values, weights, _KNOTS)
        plain = cls(knots, spread, extent, np.zeros((2, len(knots))))
        roots = np.sqrt(weights)[:, None]
        line = roots * np.column_stack(
            [np.ones(len(values)), (values - knots[0]) / spread]
        )
        return cls(
            knots,
            spread,
            extent,
            np.linalg.lstsq(line, roots * plain(values[:, None])[..., 0])[0],
        )

    def __len__(self) -> int:
        return len(self.knots)

    def __call__(self, values: Floats) -> Floats:
        """Return the (samples, knots, points) hinges of (samples, points) values."""
        values = np.clip(values, *self.extent)
        offsets = (values[:, None] - self.knots[:, None]) / self.spread
        lines = self.lines[0, :, None] + self.lines[1, :, None] * offsets[:, :1]
        return np.sqrt(offsets**2 + _SOFTNESS**2) - lines
