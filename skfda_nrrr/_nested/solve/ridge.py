"""The plain ridge, and its leading directions, from which reduced fits start."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cho_solve, cholesky
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dtrtri

from ..._core.typing import Floats
from .kernels import Objective
from .problem import Problem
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
        x, y, lower = objective.x, objective.y * objective.damping, objective.factor.T
        if len(objective.gram):
            a = cho_solve((lower, True), y, check_finite=False)
            return cls(x.T / objective.penalty, a, y, y - a)
        cross = x @ y if objective.as_rows else y
        root = dtrtri(lower, lower=True)[0]
        a = dtrmm(1.0, root, cross.T, 1, lower=True, trans_a=True, overwrite_b=True).T
        return cls(root, a, a, a)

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


def factored(problem: Problem, penalty: Floats) -> tuple[Floats, Floats]:
    """Return the samples' products over the penalty, if the samples are fewer than the
    columns; and the upper Cholesky factor of the smaller normal equations.
    """
    x, gram, shift = problem.x, np.empty((0, 0)), penalty
    if problem.as_rows and len(x) > len(problem.y):
        if np.ptp(penalty):
            scaled = x / np.sqrt(penalty)[:, None]
            gram = scaled.T @ scaled
        else:
            gram = problem.gram / penalty[0]
        matrix, shift = gram.copy(), np.ones(1)
    else:
        matrix = x @ x.T if problem.as_rows else x.copy()
    matrix.flat[:: len(matrix) + 1] += shift
    return gram, cholesky(matrix.T, True, overwrite_a=True, check_finite=False).T
