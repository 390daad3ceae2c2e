"""Features for nonlinear effects: of one value, and of all predictors together."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.metrics import euclidean_distances

from .._core.typing import Floats
from .._core.weights import weighted_quantile

_KNOTS = (0.1, 0.5, 0.9)  # Quantiles, as Harrell (2015) advises for three knots.
_SOFTNESS = 0.15  # Of a hinge's corner, in standard deviations.
_KNOT_SAMPLES = 2000
_LANDMARKS = 400
# Each kernel's range over the typical distance, and the most features that it gets.
_RANGES = {1.0: 250, 3.0: 60}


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
        step = -(-len(values) // _KNOT_SAMPLES)
        weights = weights[::step].repeat(values.shape[1])
        values = values[::step].flatten()
        if len(np.unique(values)) < 3:
            return None
        mean = np.average(values, weights=weights)
        spread = float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
        knots = weighted_quantile(values, weights, _KNOTS)
        extent = weighted_quantile(values, weights, [0, 1])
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


@dataclass(frozen=True, eq=False)
class Similarity:
    """The leading Nyström features of Matérn kernels."""

    landmarks: Floats
    typical: float
    maps: tuple[Floats, ...]

    @classmethod
    def fit(cls, rows: Floats, weights: Floats) -> Self:
        chosen = (
            np.linspace(0, len(rows) - 1, min(len(rows), _LANDMARKS))
            .round()
            .astype(int)
        )
        landmarks, maps = rows[chosen], []
        typical = (
            float(np.sqrt(2 * np.average(np.sum(rows**2, axis=1), weights=weights)))
            or 1.0
        )
        distances = euclidean_distances(landmarks) / typical
        for reach, most in _RANGES.items():
            sizes, axes = np.linalg.eigh(_matern(distances / reach))
            kept = np.flatnonzero(sizes > 1e-8 * sizes[-1])[-most:]
            maps.append(axes[:, kept] / np.sqrt(sizes[kept]))
        return cls(landmarks, typical, tuple(maps))

    @property
    def profiles(self) -> Floats:
        sizes = [own.shape[1] for own in self.maps]
        return np.repeat(np.eye(len(sizes)), sizes, axis=1)

    def __call__(self, rows: Floats) -> Floats:
        distances = euclidean_distances(rows, self.landmarks) / self.typical
        pairs = zip(_RANGES, self.maps, strict=True)
        return np.hstack([_matern(distances / reach) @ own for reach, own in pairs])


def _matern(distances: Floats) -> Floats:
    scaled = np.sqrt(3) * distances
    return (1 + scaled) * np.exp(-scaled)
