"""The spectral solver: ridge regression at every penalty from one decomposition.

With features F = A' diag(√d) V, the minimiser of |y - b F|² + ridge |b|² is
b = (y V' √d / (d + ridge)) A. Samples run along the last axis.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .deferred import Forgetful
from .scaling import reciprocal
from .typing import Floats

ROUNDED_EIGENVALUE = 1e-12  # Of a matrix of products, as a share of the largest.
# From next to least squares up to next to no fit, in half decades.
_RIDGE_SHARES = 10 ** np.arange(-10, 3.1, 0.5)


@dataclass(frozen=True, eq=False)
class Spectrum(Forgetful):
    """The singular value decomposition of features, or of a stack of them.

    The largest eigenvalue comes first. In a stack, one that is zero has zero vectors.
    """

    vectors: Floats  # V: (..., rank, samples)
    eigenvalues: Floats  # d: (..., rank)
    axes: Floats  # A: (..., rank, features)

    @classmethod
    def of(cls, features: Floats, size: Any = None) -> Self:
        """Decompose (..., features, samples) through the smaller matrix of products."""
        is_wide = features.shape[-2] > features.shape[-1]
        tall = features.mT if is_wide else features
        eigenvalues, axes = principal_axes(tall @ tall.mT, size)
        vectors = (axes * reciprocal(np.sqrt(eigenvalues))[..., None]) @ tall
        vectors, axes = (axes, vectors) if is_wide else (vectors, axes)
        return cls(vectors, eigenvalues, axes)

    @classmethod
    def exact(cls, features: Floats) -> Self:
        """Decompose one matrix more slowly, but with its smallest eigenvalues right."""
        axes, sizes, vectors = np.linalg.svd(features, full_matrices=False)
        return cls(vectors[sizes > 0], sizes[sizes > 0] ** 2, axes.T[sizes > 0])

    @property
    def stacked(self) -> Self:
        """The same as a stack of one."""
        return type(self)(self.vectors[None], self.eigenvalues[None], self.axes[None])

    @property
    def scores(self) -> Floats:
        """The (..., rank, samples) features on their principal axes."""
        return self.vectors * np.sqrt(self.eigenvalues)[..., None]

    @cached_property
    def squared_vectors(self) -> Floats:
        return self.vectors**2

    @property
    def ridges(self) -> Floats:
        """Candidates that span every fit."""
        return (self.eigenvalues.max(initial=0) or 1.0) * _RIDGE_SHARES

    def shrinkage(self, ridge: Any) -> Floats:
        """Return the share of each direction's effect that a ridge does not fit."""
        with np.errstate(divide="ignore"):
            return np.asarray(1 / (1 + self.eigenvalues / np.asarray(ridge, float)))

    def gains(self, ridge: Any) -> Floats:
        """Return the factors from y V' to the coefficients on the axes."""
        return np.asarray(np.sqrt(self.eigenvalues) / (self.eigenvalues + ridge))


def principal_axes(products: Floats, size: Any = None) -> tuple[Floats, Floats]:
    """Return falling eigenvalues and their axes in rows. Those that are rounding next
    to `size`, by default the largest, are left out, or in a stack set to zero.
    """
    eigenvalues, axes = np.linalg.eigh(products)
    eigenvalues, axes = eigenvalues[..., ::-1], axes.mT[..., ::-1, :]
    size = eigenvalues[..., :1] if size is None else size
    is_real = eigenvalues > ROUNDED_EIGENVALUE * size
    rank = int(is_real.sum(axis=-1).max(initial=0))
    axes = axes * is_real[..., None]
    return (eigenvalues * is_real)[..., :rank], axes[..., :rank, :]


def stacked_product(left: Floats, right: Floats) -> Floats:
    """Return `left @ right` for stacks, as one product where `right` is shared."""
    if len(right) > 1 or len(left) == 1:
        return left @ right
    rows = left.reshape(len(left) * left.shape[1], left.shape[2])
    return (rows @ right[0]).reshape(*left.shape[:2], right.shape[2])
