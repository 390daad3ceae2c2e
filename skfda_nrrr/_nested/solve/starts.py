"""Where the search for V starts."""

import numpy as np

from ..._core.typing import Floats
from .kernels import Objective, Point
from .layout import Latents, Part

Start = tuple[Floats | None, Floats | None]  # V and U, with their vectors in columns.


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
