"""The plain ridge, and its leading directions, from which reduced fits start."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cho_solve, cholesky
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dtrtri

from ..._core.typing import Floats
from .kernels import Objective
from .starts import eigenvectors

_LEAST_DIRECTIONS = 20


@dataclass(frozen=True, eq=False)
class PlainRidge:
    """The coefficient is b' a, and the explained sums of products are left' right."""

    b: Floats
    a: Floats
    left: Floats
    right: Floats

    @classmethod
    def of(cls, objective: Objective) -> Self:
        x, y, penalty = objective.x, objective.y * objective.damping, objective.penalty
        if objective.as_rows:
            b = x.T / penalty
            gram = objective.gram if len(objective.gram) else b @ x
            a = cho_solve((_factor(gram, 1.0), False), y, check_finite=False)
            return cls(b, a, y, y - a)
        root = dtrtri(_factor(x, penalty), overwrite_c=True)[0]
        a = dtrmm(1.0, root, y.T, side=1, overwrite_b=True).T
        return cls(root.T, a, a, a)

    @property
    def explained(self) -> float:
        return float(np.vdot(self.left, self.right))

    def directions(self, rank: int, exactly: bool = False) -> Floats:
        """Return at least `rank` leading rows of A, if the data have so many."""
        left, right = self.left, self.right
        count = max(_LEAST_DIRECTIONS, min(right.shape) // 6, rank + 4)
        if not exactly and 5 * count < min(right.shape):
            # Subspace iteration, from the longest rows.
            span = right[np.argsort(np.einsum("ij,ij->i", left, right))[-count:]].T
            for _ in range(2):
                span = np.linalg.qr(left.T @ (right @ span)).Q
        elif len(right) < right.shape[1]:
            span = np.linalg.qr(right.T).Q
        else:
            return eigenvectors(left.T @ right)
        return eigenvectors((left @ span).T @ (right @ span)) @ span.T


def _factor(matrix: Floats, shift: Floats | float) -> Floats:
    """Return the upper Cholesky factor of a matrix with a raised diagonal."""
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] += shift
    return cholesky(shifted.T, overwrite_a=True, check_finite=False)
