"""Fits of one training set: where they start, and when they stop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dtrtri

from ..._core.scaling import reciprocal
from ..._core.threads import RunAll, run_in_turn
from ..._core.typing import Floats
from ..._data.moments import Data
from . import kernels
from .problem import Layout, Problem, Standardiser

# The least ridge, as a share of |X|². It picks the smallest of equally good fits, and
# stays above the rounding errors of a Cholesky factor, which rows amplify more.
_FLOOR = {False: 1e-12, True: 1e-11}
# The kernel returns this often, to refresh its preconditioner and to heed Ctrl-C.
_STEPS_PER_CALL = 25
# Enough to rank candidates and starts.
_LOOSE_TOL = 1e-5
_LOOSE_MAX_ITER = 100  # Only candidates that fit noise take longer.

Start = tuple[Floats | None, Floats | None]  # V and U, with their vectors in columns.


class Candidate(NamedTuple):
    """The ranks and penalties of one model."""

    rank: int
    x_rank: int
    y_rank: int
    alpha: float
    x_smoothing: float
    y_smoothing: float


NO_EFFECT = Candidate(0, 0, 0, 0.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Fit:
    """A solution in standardised units: the coefficient is x_factor' y_factor."""

    point: kernels.Point
    damping: Floats
    n_iter: int
    converged: bool
    is_ordered: bool = True  # Whether its leading rows can start another fit.

    @property
    def size(self) -> int:
        """The sum of the three ranks."""
        point, n_responses = self.point, self.point.a.shape[1] // len(self.damping)
        return len(point.a) + len(point.v) + (len(point.u) or n_responses)

    @property
    def x_factor(self) -> Floats:
        v, b = self.point.v, self.point.b
        if len(v) == v.shape[1] or not len(v):
            return b
        return (v.T @ b.reshape(len(b), len(v), -1)).reshape(len(b), -1)

    @property
    def y_factor(self) -> Floats:
        a = self.point.a
        return (a.reshape(-1, len(self.damping)) * self.damping).reshape(a.shape)


@dataclass(frozen=True, eq=False)
class Solver:
    """A training set, ready for any candidate."""

    standardiser: Standardiser
    problem: Problem
    block: Floats
    floor: float

    @classmethod
    def of(cls, data: Data, layout: Layout) -> Self:
        standardiser = Standardiser.fit(data, layout)
        problem = standardiser.apply(data)
        floor = _FLOOR[problem.as_rows] * standardiser.x_bulk or 1.0
        return cls(standardiser, problem, problem.mean_block(), floor)

    def objective(self, candidate: Candidate) -> kernels.Objective:
        problem, layout = self.problem, self.problem.layout
        penalty = candidate.alpha + candidate.x_smoothing * layout.x_roughness
        penalty = np.maximum(penalty, self.floor)
        return kernels.Objective(
            problem.as_rows,
            problem.x,
            problem.y,
            problem.total,
            self.block + np.diag(penalty[: len(self.block)]),
            penalty,
            (1 + candidate.y_smoothing * layout.y.roughness) ** -0.5,
            candidate.y_rank,
        )

    def directions(self, candidate: Candidate) -> Floats:
        """Return the rows of A for plain reduced-rank regression, of every rank."""
        whitened, layout = (
            self._whitened(self.objective(candidate))[1],
            self.problem.layout,
        )
        if len(whitened) > layout.n_y:
            return _eigenvectors(whitened.T @ whitened)
        return _eigenvectors(whitened @ whitened.T) @ whitened

    def fit(
        self,
        candidate: Candidate,
        directions: Floats,
        max_iter: int,
        near: Fit | None = None,
    ) -> Fit:
        """Fit closely enough for selection, from a nearby fit if there is one."""
        if not candidate.rank:
            return self._no_effect()
        objective, a = self.objective(candidate), directions[: candidate.rank].copy()
        if self.problem.layout.is_unreduced(*candidate[:3]):
            return self._unreduced(objective)
        if near is not None and near.is_ordered:
            warm = near.point.a[: len(a)]
            alive = np.flatnonzero(warm.any(axis=1))
            a[alive] = warm[alive]
        if near is not None and len(near.point.v) == candidate.x_rank:
            v = near.point.v
        else:
            v = self._starts(objective, a, candidate.x_rank, 1)[0]
        return _run(objective, v, a, _LOOSE_TOL, min(max_iter, _LOOSE_MAX_ITER))

    def best_fit(
        self,
        candidate: Candidate,
        tol: float,
        max_iter: int,
        extra_starts: Sequence[Start] = (),
        run_all: RunAll = run_in_turn,
    ) -> Fit:
        """Try several starts, as the problem is not convex, and finish the best."""
        if not candidate.rank:
            return self._no_effect()
        objective, x_rank = self.objective(candidate), candidate.x_rank
        a = self.directions(candidate)[: candidate.rank].copy()
        starts = [(v, a) for v in self._starts(objective, a, x_rank, 3)]
        for v_start, u_start in extra_starts:
            v, a = starts[0]
            if v_start is not None and x_rank < v.shape[1]:
                v = _orthonormal(v_start[:, :x_rank])
            if u_start is not None:
                u = _orthonormal(u_start[:, : candidate.y_rank])
                a = (u.T @ u @ a.reshape(len(a), u.shape[1], -1)).reshape(a.shape)
            starts.append((v, a))
        loose = max(tol, _LOOSE_TOL / 10)
        fits = run_all([partial(_run, objective, *s, loose, max_iter) for s in starts])
        best = max(fits, key=lambda fit: fit.point.explained)
        if best.n_iter == max_iter:
            return best
        return _run(objective, best.point.v, best.point.a, tol, max_iter, best.n_iter)

    def _no_effect(self) -> Fit:
        layout = self.problem.layout
        widths = layout.n_predictors, layout.n_x, layout.n_responses, layout.n_y
        v, b, u, a = (np.empty((0, width)) for width in widths)
        return Fit(
            kernels.Point(0.0, 0.0, v, b, u, a, v), np.ones(layout.y_dim), 0, True
        )

    def _unreduced(self, objective: kernels.Objective) -> Fit:
        """Return the plain ridge, whose factors are in no order of importance."""
        b, a = self._whitened(objective)
        v, u = np.eye(self.problem.layout.n_predictors), np.empty((0, 0))
        point = kernels.Point(float(np.vdot(a, a)), 0.0, v, b(), u, a, v)
        return Fit(point, objective.damping, 1, True, is_ordered=False)

    def _whitened(
        self, objective: kernels.Objective
    ) -> tuple[Callable[[], Floats], Floats]:
        """Return the plain ridge as B' A, with orthonormal penalised scores: a function
        that makes B, and A.
        """
        layout, x = self.problem.layout, objective.x
        penalty = np.resize(objective.penalty, layout.n_x)
        y = objective.y * np.tile(objective.damping, layout.n_responses)
        if objective.as_rows:
            spread = x.T / penalty
            sizes, vectors = np.linalg.eigh(spread @ x)
            sizes = np.maximum(sizes, 0)
            gains = reciprocal(np.sqrt(sizes * (1 + sizes)))
            return lambda: (vectors * gains).T @ spread, (vectors * sizes * gains).T @ y
        root = dtrtri(np.linalg.cholesky(x + np.diag(penalty)).T)[0].T
        return lambda: root, root @ y

    def _starts(
        self, objective: kernels.Objective, a: Floats, x_rank: int, count: int
    ) -> list[Floats]:
        """Return starts for V, the likeliest first, from the fit that has rx = p."""
        p = self.problem.layout.n_predictors
        if x_rank == p:
            return [np.eye(p)]
        point = kernels.descend(objective, np.eye(p), a, 1e-3, 1)[0]
        sizes, rotation = np.linalg.eigh(point.a @ point.a.T)
        curves = (rotation * np.sqrt(np.abs(sizes))).T @ point.b
        curves = curves.reshape(len(a), p, -1).transpose(1, 0, 2)
        flat = curves.reshape(p, -1)
        weighted = (curves @ objective.block).reshape(p, -1) @ flat.T

        # Weigh the coefficient by how much the predictors vary along it.
        root = np.linalg.cholesky(self._between_predictors(objective))
        leading = _eigenvectors(root.T @ weighted @ root)[:x_rank].T
        starts = [_orthonormal(scipy.linalg.solve_triangular(root.T, leading))]
        if count > 1:
            starts += [_eigenvectors(m)[:x_rank] for m in (weighted, flat @ flat.T)]
        return starts

    def _between_predictors(self, objective: kernels.Objective) -> Floats:
        """Return the (p, p) products of the predictors, with the ridge."""
        p, dim = self.problem.layout.n_predictors, len(objective.penalty)
        if objective.as_rows:
            x = objective.x.reshape(p, -1)
            products = x @ x.T
        else:
            products = np.einsum("ljkj->lk", objective.x.reshape(p, dim, p, dim))
        return products + objective.penalty.min() * np.eye(p)


def _run(
    objective: kernels.Objective,
    v: Floats,
    a: Floats,
    tol: float,
    max_iter: int,
    n_iter: int = 0,
) -> Fit:
    while True:
        n_steps = min(_STEPS_PER_CALL, max_iter - n_iter)
        point, n_taken, converged = kernels.descend(objective, v, a, tol, n_steps)
        v, a, n_iter = point.v, point.a, n_iter + n_taken
        if converged or n_iter >= max_iter:
            return Fit(point, objective.damping, n_iter, converged)


def _eigenvectors(matrix: Floats) -> Floats:
    """Return the eigenvectors in rows, largest eigenvalue first."""
    return np.linalg.eigh(matrix).eigenvectors.T[::-1].copy()


def _orthonormal(columns: Floats) -> Floats:
    """Return orthonormal rows with the span of the columns."""
    return np.linalg.qr(columns).Q.T.copy()
