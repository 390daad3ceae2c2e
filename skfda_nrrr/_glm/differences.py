"""The penalty K = D'D on second divided differences along t."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.fft import dct
from scipy.sparse import csr_array, eye_array

from .._core.typing import Floats

# For more positions, cosines stand in for K's eigenvectors. They take the positions as
# even, and a slope at either end for roughness, so they smooth less than they might.
_MOST_EXACT = 1000
_LEAST_STEP = 0.1  # Of the mean one. Closer positions would cost the equations digits.


@dataclass(frozen=True, eq=False)
class Curvature:
    steps: Floats  # Between the positions, in units of their mean.

    @classmethod
    def along(cls, positions: Floats) -> "Curvature":
        steps = np.diff(positions) * (len(positions) - 1) / (np.ptp(positions) or 1.0)
        if len(positions) > _MOST_EXACT:
            steps[:] = 1
        return _shared(tuple(np.maximum(steps, _LEAST_STEP).round(9).tolist()))

    @property
    def size(self) -> int:
        return len(self.steps) + 1

    @cached_property
    def differences(self) -> csr_array:
        identity = eye_array(self.size, format="csr")
        slopes = (
            (identity[1:] - identity[:-1]).multiply(1 / self.steps[:, None]).tocsr()
        )
        widths = (self.steps[1:] + self.steps[:-1]) / 2
        return (slopes[1:] - slopes[:-1]).multiply(widths[:, None] ** -0.5).tocsr()

    @cached_property
    def bands(self) -> Floats:
        """The (3, bands, positions) lower bands of I, K and K²."""
        penalty = self.differences.T @ self.differences
        bands = np.zeros((3, 5, self.size))
        powers = eye_array(self.size), penalty, penalty @ penalty
        for band, power in zip(bands, powers, strict=True):
            for k in range(min(5, self.size)):
                band[k, : self.size - k] = power.diagonal(-k)
        return bands

    @property
    def roughness(self) -> Floats:
        """K's rising eigenvalues."""
        if self.size > _MOST_EXACT:
            return (2 - 2 * np.cos(np.pi * np.arange(self.size) / self.size)) ** 2
        return self._eigenpairs[0]

    def by_frequency(self, values: Floats) -> Floats:
        """Return the coordinates in K's eigenvectors, along the first axis."""
        if self.size > _MOST_EXACT:
            return np.asarray(dct(values, axis=0, norm="ortho"))
        return np.tensordot(self._eigenpairs[1], values, 1)

    def prior_root(self, weights: Floats, n_draws: int) -> Floats:
        """Return a random (positions, columns, draws) root of w₀ I + w₁ K + w₂ K²."""
        random = np.random.default_rng(0)  # The same fit always gets the same band.
        draws = random.standard_normal((3, self.size, weights.shape[1] * n_draws))
        draws[1] = self.differences.T @ draws[1, 2:]
        draws[2] = self.differences.T @ (self.differences @ draws[2])
        draws = draws.reshape(3, self.size, -1, n_draws)
        return np.einsum("wj,wkjd->kjd", np.sqrt(weights / n_draws), draws)

    @cached_property
    def _eigenpairs(self) -> tuple[Floats, Floats]:
        penalty = (self.differences.T @ self.differences).toarray()
        eigenvalues, vectors = np.linalg.eigh(penalty)
        # The constant and the line, which rounding would mix.
        lines = np.vander(np.append(0, self.steps.cumsum()), 2, True)
        eigenvalues[:2], vectors[:, :2] = 0, np.linalg.qr(lines).Q
        return np.abs(eigenvalues), vectors.T.copy()


@lru_cache(maxsize=8)
def _shared(steps: tuple[float, ...]) -> Curvature:
    return Curvature(np.array(steps))
