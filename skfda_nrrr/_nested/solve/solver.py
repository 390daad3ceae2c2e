"""Fits of one training set: which predictors they get, and when they stop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from ..._core.deferred import Forgetful
from ..._core.threads import RunAll, run_in_turn
from ..._core.typing import Floats, Ints
from ..._data.moments import Data
from . import kernels
from .fit import Candidate, Fit, Support
from .layout import Latents, Layout
from .problem import Problem, Standardiser
from .starts import PlainRidge, Start, factored, given_start, orthonormal, starts_from
from .support import exchanged, forward_order

# The least ridge, as a share of |X|². It picks the smallest of equally good fits, and
# stays above the rounding errors of a Cholesky factor, which rows amplify more.
_FLOOR = {False: 1e-12, True: 1e-11}
# The kernel returns this often, to refresh its preconditioner and to heed Ctrl-C.
_STEPS_PER_CALL = 25
_START_TOL = 1e-6  # Enough to rank starts.
_LOOSE_MAX_ITER = 100  # Only candidates that fit noise take longer.
# With more latent predictors, a row of V costs as much as a predictor's own surfaces.
_MOST_EXCHANGED_RANK = 10
_MOST_EXCHANGES = 5


@dataclass(frozen=True, eq=False)
class Solver(Forgetful):
    """A training set, ready for any candidate."""

    standardiser: Standardiser
    problem: Problem
    floor: float
    most_kept: int  # The most predictors of any candidate that drops some.

    @classmethod
    def of(cls, data: Data, layout: Layout, most_kept: int = 0) -> Self:
        standardiser = Standardiser.fit(data, layout)
        problem = standardiser.apply(data)
        floor = _FLOOR[problem.as_rows] * standardiser.x_bulk or 1.0
        return cls(standardiser, problem, floor, most_kept)

    @cached_property
    def order(self) -> Ints:
        """That of the predictors, the most telling first."""
        if not self.most_kept:
            return np.arange(self.problem.layout.n_predictors)
        return forward_order(self.problem, self.most_kept)

    @cached_property
    def block(self) -> Floats:
        """Each domain's mean diagonal block of X'X, along a diagonal."""
        means = [
            block.sum(axis=0) / max(len(block), 1) for block in self.problem.blocks
        ]
        return means[0] if len(means) == 1 else block_diag(*means)

    @cached_property
    def _last_factored(self) -> dict[tuple[float, float], tuple[Floats, Floats]]:
        """Most candidates have the penalties of the one before."""
        return {}

    @cached_property
    def _last_directions(self) -> dict[Candidate, Floats]:
        return {}

    def restricted(self, support: Support | None) -> Self:
        """Return the solver of the kept predictors."""
        if support is None:
            return self
        problem = self.problem.restricted(support.variables, support.columns)
        return replace(self, problem=problem)

    def penalty(self, candidate: Candidate) -> Floats:
        """Return that of each function."""
        roughness = candidate.x_smoothing * self.problem.layout.x_roughness
        return np.maximum(candidate.alpha + roughness, self.floor)

    def objective(self, candidate: Candidate, latents: Latents) -> kernels.Objective:
        problem, gram, factor = self.problem, np.empty((0, 0)), np.empty((0, 0))
        penalty = self.penalty(candidate)[latents.functions]
        if latents.x_ranks == problem.layout.full_ranks:
            key = candidate.alpha, candidate.x_smoothing
            if (known := self._last_factored.get(key)) is None:
                self._last_factored.clear()
                known = self._last_factored[key] = factored(problem, penalty)
            gram, factor = known
        n_samples = len(problem.y) - problem.layout.fit_intercept
        return kernels.Objective(
            problem.as_rows,
            problem.x,
            problem.y,
            problem.total,
            gram,
            factor,
            n_samples if problem.as_rows else len(problem.x),
            latents.bounds,
            self.block,
            penalty,
            (1 + candidate.y_smoothing * problem.layout.y_roughness) ** -0.5,
            problem.layout.n_responses,
            candidate.y_rank,
        )

    def directions(self, candidate: Candidate, exactly: bool = False) -> Floats:
        """Return the leading rows of A for plain reduced-rank regression."""
        objective = self.objective(candidate, self.problem.layout.latents())
        return PlainRidge.of(objective).directions(candidate.rank, exactly)

    def fit(
        self,
        candidate: Candidate,
        directions: Floats,
        max_iter: int,
        near: Fit | None = None,
        tol: float = kernels.LOOSE_TOL,
    ) -> Fit:
        """Fit closely enough for selection, from a nearby fit if there is one."""
        layout = self.problem.layout
        if not candidate.rank:
            return self._no_effect()
        if self._drops(candidate):
            return self._fit_some(candidate, directions, max_iter, near, tol)
        if layout.is_unreduced(*candidate[:3]):
            return self._unreduced(candidate)
        latents = layout.latents(candidate.x_ranks)
        a = directions[: candidate.rank].copy()
        if len(a) < min(candidate.rank, *self.problem.x.shape):
            if near and near.is_ordered and len(near.point.a) >= candidate.rank:
                a = np.vstack([a, near.point.a[len(a) : candidate.rank]])
            else:
                # Rounded up, they serve the next ranks of a climb too.
                key = candidate._replace(
                    rank=4 ** (candidate.rank.bit_length() + 1 >> 1)
                )
                if (more := self._last_directions.get(key)) is None:
                    self._last_directions.clear()
                    more = self._last_directions[key] = self.directions(key)
                a = more[: candidate.rank].copy()
        if near is not None and near.is_ordered:
            warm = near.point.a[: len(a)]
            np.copyto(a[: len(warm)], warm, where=warm.any(axis=1, keepdims=True))
        if near and not near.support and near.latents.x_ranks == candidate.x_ranks:
            v = near.point.v
        else:
            v = self._starts(candidate, a, 1, near)[0]
        objective = self.objective(candidate, latents)
        max_iter = min(max_iter, _LOOSE_MAX_ITER)
        return _run(objective, latents, v, a, tol, max_iter)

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
        is_full = candidate.x_ranks == self.problem.layout.full_ranks
        directions = self.directions(candidate, exactly=is_full)
        if self._drops(candidate):
            support = self._fit_some(candidate, directions, max_iter, None).support
            assert support is not None
            solver, at = self.restricted(support), support.variables
            given = [(v if v is None else v[at], u) for v, u in extra_starts]
            fit = solver.best_fit(
                solver._within(candidate), tol, max_iter, given, run_all
            )
            return replace(fit, support=support)

        latents = self.problem.layout.latents(candidate.x_ranks)
        run = partial(_run, self.objective(candidate, latents), latents)
        a = directions[: candidate.rank].copy()
        starts = [(v, a) for v in self._starts(candidate, a, 3)]
        for v_start, u_start in extra_starts:
            v, a = starts[0]
            if v_start is not None:
                v = given_start(v_start, v, latents)
            if u_start is not None:
                u = orthonormal(u_start[:, : candidate.y_rank])
                a = (u.T @ u @ a.reshape(len(a), u.shape[1], -1)).reshape(a.shape)
            starts.append((v, a))
        loose = max(tol, _START_TOL)
        fits = run_all([partial(run, *start, loose, max_iter) for start in starts])
        best = max(fits, key=lambda fit: fit.point.explained)
        if best.n_iter == max_iter:
            return best
        return run(best.point.v, best.point.a, tol, max_iter, best.n_iter)

    def _drops(self, candidate: Candidate) -> bool:
        layout = self.problem.layout
        return candidate.n_kept < layout.n_predictors or any(
            p and not rank
            for p, rank in zip(layout.full_ranks, candidate.x_ranks, strict=True)
        )

    def _within(self, candidate: Candidate) -> Candidate:
        """Return a candidate with its ranks lowered to what these predictors allow."""
        layout = self.problem.layout
        x_ranks = tuple(map(min, candidate.x_ranks, layout.full_ranks))
        rank = min(candidate.rank, layout.max_rank(x_ranks, candidate.y_rank))
        return candidate._replace(
            rank=rank, x_ranks=x_ranks, n_kept=layout.n_predictors
        )

    def _fit_some(
        self,
        candidate: Candidate,
        directions: Floats,
        max_iter: int,
        near: Fit | None,
        tol: float = kernels.LOOSE_TOL,
    ) -> Fit:
        """Fit with all but `n_kept` rows of V at zero."""
        layout = self.problem.layout

        def fit_on(kept: Ints, near: Fit | None) -> Fit:
            columns = np.flatnonzero(np.isin(layout.x_variables, kept, kind="table"))
            solver = self.restricted(support := Support(kept, columns, layout.n_x))
            if near is not None:
                is_same = near.support and np.array_equal(near.support.variables, kept)
                near = replace(near, support=None if is_same else support)
            fit = solver.fit(solver._within(candidate), directions, max_iter, near, tol)
            return replace(fit, support=support)

        is_eligible = np.array(candidate.x_ranks)[layout.x_domains] > 0
        kept = np.sort(self.order[is_eligible[self.order]][: candidate.n_kept])
        if near and near.support and len(near.support.variables) == len(kept):
            known = near.support.variables
            kept = known if is_eligible[known].all() else kept
        fit, penalty = fit_on(kept, near), self.penalty(candidate)
        for _ in range(_MOST_EXCHANGES * (len(fit.point.v) <= _MOST_EXCHANGED_RANK)):
            other = exchanged(self.problem, penalty, fit, is_eligible)
            trial = fit if other is None else fit_on(other, fit)
            if trial.point.explained <= fit.point.explained:
                break
            fit = trial
        return fit

    def _no_effect(self) -> Fit:
        layout = self.problem.layout
        widths = layout.n_predictors, layout.n_x, layout.n_responses, layout.n_y
        v, b, u, a = (np.empty((0, width)) for width in widths)
        latents = layout.latents((0,) * len(layout.x))
        point = kernels.Point(0.0, 0.0, v, b, u, a, v)
        return Fit(point, latents, np.ones(layout.n_y), 0, True)

    def _unreduced(self, candidate: Candidate) -> Fit:
        """Return the plain ridge, whose factors are in no order of importance."""
        layout = self.problem.layout
        objective = self.objective(candidate, layout.latents())
        ridge = PlainRidge.of(objective)
        v = np.eye(layout.n_predictors)
        u = np.empty((0, 0))
        point = kernels.Point(ridge.explained, 0.0, v, ridge.b, u, ridge.a, v)
        return Fit(
            point, layout.latents(), objective.damping, 1, True, is_ordered=False
        )

    def _starts(
        self, candidate: Candidate, a: Floats, count: int, near: Fit | None = None
    ) -> list[Floats]:
        layout = self.problem.layout
        v = np.eye(layout.n_predictors)
        if candidate.x_ranks == layout.full_ranks:
            return [v]
        objective = self.objective(candidate, layout.latents())
        if (
            near
            and near.is_ordered
            and not near.support
            and len(near.point.v) == len(v)
        ):
            point = near.point
        else:
            point = kernels.descend(objective, v, a, 1e-3, 1)[0]
        return starts_from(objective, point, layout.latents(candidate.x_ranks), count)


def _run(
    objective: kernels.Objective,
    latents: Latents,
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
            return Fit(point, latents, objective.damping, n_iter, converged)
