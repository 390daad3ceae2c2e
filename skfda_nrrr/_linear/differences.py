"""The penalty on second differences along t: as bands, and by frequency."""

from functools import lru_cache

import numpy as np
from scipy.fft import dct
from scipy.sparse import eye_array

from .._core.typing import Floats

# For more positions, cosines stand in for the eigenvectors. They take a slope at either
# end for roughness, and so err on the side of less smoothing.
_MOST_EXACT = 1000


@lru_cache(maxsize=8)
def penalty_bands(size: int) -> Floats:
    """Return the (3, bands, positions) lower bands of I, K and K², for K = D'D."""
    steps = eye_array(size, format="csr")
    for _ in range(2):
        steps = steps[1:] - steps[:-1]
    penalty = steps.T @ steps
    bands = np.zeros((3, 5, size))
    for own, power in zip(
        bands, (eye_array(size), penalty, penalty @ penalty), strict=True
    ):
        for k in range(min(5, size)):
            own[k, : size - k] = power.diagonal(-k)
    return bands


def prior_draws(weights: Floats, size: int, n_draws: int) -> Floats:
    """Return a (positions, columns, draws) root of the penalty, up to sampling error."""
    random = np.random.default_rng(0)  # The same fit always gets the same band.
    draws = random.standard_normal((3, size, weights.shape[1], n_draws))
    draws[2, :-2] = np.diff(draws[2], 2, axis=0)
    draws[1:] = np.diff(
        np.pad(draws[1:, :-2], [(0, 0), (2, 2), (0, 0), (0, 0)]), 2, axis=1
    )[:, :size]
    return np.einsum("wj,wkjd->kjd", np.sqrt(weights / n_draws), draws)


def roughness(size: int) -> Floats:
    """Return K's rising eigenvalues."""
    if size > _MOST_EXACT:
        return (2 - 2 * np.cos(np.pi * np.arange(size) / size)) ** 2
    return _eigenpairs(size)[0]


def by_frequency(values: Floats) -> Floats:
    """Return the coordinates in K's eigenvectors, along the first axis."""
    if len(values) > _MOST_EXACT:
        return np.asarray(dct(values, axis=0, norm="ortho"))
    return np.tensordot(_eigenpairs(len(values))[1], values, 1)


@lru_cache(maxsize=8)
def _eigenpairs(size: int) -> tuple[Floats, Floats]:
    steps = np.diff(np.eye(size), 2, axis=0)
    eigenvalues, vectors = np.linalg.eigh(steps.T @ steps)
    # The constant and the line, which rounding would mix.
    eigenvalues[:2], vectors[:, :2] = (
        0,
        np.linalg.qr(np.vander(np.arange(size), 2, True)).Q,
    )
    return eigenvalues, vectors.T.copy()
