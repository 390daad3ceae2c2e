"""The map from whole curves' values on a grid to their coordinates."""

import numpy as np

from .._core.typing import Floats
from .quadrature import cell_weights
from .space import CurveSpace

# Least squares may amplify noise up to 1 / this. Weaker directions are hidden.
_LEAST_SINGULAR_VALUE = 0.1
# A basis nearly as large as the grid hides a function or two between the points at each
# end. More mean a stretch without points, which is a gap.
_MOST_HIDDEN = 4


def grid_solver(space: CurveSpace, points: Floats) -> Floats | None:
    """Return `stable_solver`, unless the points leave much of the space open."""
    solver, n_hidden = _solver(space, points)
    return solver if len(points) >= space.dim and n_hidden <= _MOST_HIDDEN else None


def stable_solver(space: CurveSpace, points: Floats) -> Floats:
    """Return the (points, dim) map of least squares. Along the directions that the
    points hide, it takes the smoothest curve.
    """
    return _solver(space, points)[0]


def _solver(space: CurveSpace, points: Floats) -> tuple[Floats, int]:
    roots = np.sqrt(cell_weights(points, space.domain))[:, None]
    design = roots * space.evaluate(points)
    left, sizes, right = np.linalg.svd(design, len(points) < space.dim)
    seen = np.count_nonzero(sizes >= _LEAST_SINGULAR_VALUE)
    solver = (roots * left[:, :seen] / sizes[:seen]) @ right[:seen]
    hidden = right[seen:]
    if len(hidden):
        penalty = space.roughness + (1e-12 * space.roughness.max() or 1.0)
        weighted = hidden * penalty
        solver -= solver @ np.linalg.solve(weighted @ hidden.T, weighted).T @ hidden
    return solver, len(hidden)
