"""Where a fit starts: the plain ridge, its leading directions, and V."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cho_solve, cholesky
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dtrtri

from ..._core.typing import Floats
from .kernels import Objective, Point
from .layout import Latents, Part
from .problem import Problem

Start = tuple[Floats | None, Floats | None]  # V and U, with their vectors in columns.
_LEAST_DIRECTIONS = 20  # Fewer would save no time.


def starts_from(
    objective: Objective, point: Point, latents: Latents, count: int
) -> list[Floats]:
    """Return starts for V, the likeliest first, given the fit that has rx = p."""
    sizes, rotation = np.linalg.eigh(point.a @ point.a.T)
    rows = (rotation * np.sqrt(np.abs(sizes))).T @ point.b
    starts = np.zeros((count, sum(latents.x_ranks), len(point.v)))
    for part in latents.used:
        (p, rank, _), penalty = part.sizes, objective.penalty[part.columns]
        curves = rows[:, part.columns].reshape(len(rows), p, -1).transpose(1, 0, 2)
        flat, block = curves.reshape(p, -1), objective.block[part.functions]
        block = block[:, part.functions] + np.diag(penalty[: len(block)])
        weighted = (curves @ block).reshape(p, -1) @ flat.T

        # Weigh the coefficient by how much the predictors vary along it.
        root = np.linalg.cholesky(_between(objective, part) + penalty.min() * np.eye(p))
        leading = eigenvectors(root.T @ weighted @ root)[:rank].T
        loadings = [orthonormal(np.linalg.solve(root.T, leading).astype(np.float64))]
        if count > 1:
            loadings += [eigenvectors(m)[:rank] for m in (weighted, flat @ flat.T)]
        starts[:, part.latents, part.variables] = loadings
    return list(starts)


def given_start(given: Floats, v: Floats, latents: Latents) -> Floats:
    """Replace each block of V by the first given columns that are on its domain."""
    v = v.copy()
    for part in latents.used if len(v) < v.shape[1] else ():
        start, rank = given[part.variables], part.sizes[1]
        if (start := start[:, start.any(axis=0)]).shape[1] >= rank:
            v[part.latents, part.variables] = orthonormal(start[:, :rank])
    return v


def _between(objective: Objective, part: Part) -> Floats:
    """Return the (p, p) products of one domain's predictors."""
    (p, _, dim), x = part.sizes, objective.x[part.columns]
    if objective.as_rows:
        return x.reshape(p, -1) @ x.reshape(p, -1).T
    return np.einsum("ljkj->lk", x[:, part.columns].reshape(p, dim, p, dim))


def eigenvectors(matrix: Floats) -> Floats:
    """Return the eigenvectors in rows, largest eigenvalue first."""
    return np.linalg.eigh(matrix).eigenvectors.T[::-1].copy()


def orthonormal(columns: Floats) -> Floats:
    """Return orthonormal rows with the span of the columns."""
    return np.linalg.qr(columns).Q.T.copy()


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
        count = max(_LEAST_DIRECTIONS, 2 * rank)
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
