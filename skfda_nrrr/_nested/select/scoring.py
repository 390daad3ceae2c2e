"""Scores of candidates: on held-out folds, or by an information criterion."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ..._core.threads import RunAll, single_blas_thread
from ..._core.typing import Floats
from ..._data.folds import FoldData
from ..solve.fit import Candidate, Fit
from ..solve.problem import LinearMap, Problem
from ..solve.solver import Solver
from .grid import Grid

CRITERIA = ("bic", "bicp", "aic", "gcv")
# Errors below this share of the mean curve's are all equally good.
_EXACT = 1e-10
# Scores that differ by less than this share are level: not worth a closer look.
LEVEL = 5e-4
_LEAST_RACED = 5  # Folds.


@dataclass(eq=False)
class Criteria:
    """Scores fits of one training set without holding data out."""

    solver: Solver
    n_samples: int

    def values(self, candidate: Candidate, fit: Fit) -> dict[str, float]:
        """Return each criterion. A model as large as the data scores infinity."""
        problem, layout = self.solver.problem, self.solver.problem.layout
        df = self.degrees_of_freedom(candidate, fit)
        n_values = self.n_samples * layout.n_y
        if df >= n_values:
            return dict.fromkeys(CRITERIA, math.inf)
        sse = problem.squared_error(fit.x_factor, fit.y_factor)
        sse = max(sse, 1e-12 * problem.total, 1e-300)
        # The choice among subsets of predictors fits noise too, as in the extended BIC.
        n_subsets = math.comb(layout.n_predictors, candidate.n_kept)
        sse, share = sse * math.exp(2 * math.log(n_subsets) / n_values), df / n_values
        return {
            "bic": math.log(sse) + share * math.log(n_values),
            "bicp": math.log(sse) + 2 * share * math.log(layout.n_x * layout.n_y),
            "aic": math.log(sse) + 2 * share,
            "gcv": sse / (n_values * (1 - share) ** 2),
        }

    def degrees_of_freedom(self, candidate: Candidate, fit: Fit) -> float:
        """Count the parameters as published, each penalised side by its hat's trace."""
        layout, (rank, _, y_rank) = self.solver.problem.layout, candidate[:3]
        x_size, share = float(len(fit.latents.functions)), 1.0
        if rank and (candidate.alpha or candidate.x_smoothing):
            x_size = self._x_hat_trace(candidate, fit)
        elif rank:  # Only as many predictors count as X has independent ones.
            n_columns = fit.latents.parts[-1].columns.stop
            share = min(1.0, self._x_matrix_rank / n_columns)
        sizes = [part.sizes for part in fit.latents.used]
        in_v = sum(max(0, x_rank * (share * p - x_rank)) for p, x_rank, _ in sizes)
        y_size = y_rank * float(fit.damping @ fit.damping) / layout.n_responses
        in_u = y_rank * (layout.n_responses - y_rank)
        local_rank = min(rank, x_size, y_size)
        n_unpenalised = layout.fit_intercept + len(
            self.solver.standardiser.x_on_covariates
        )
        in_a_and_b = (x_size + y_size - local_rank) * local_rank
        return float(in_v + in_u + in_a_and_b + n_unpenalised * layout.n_y)

    @cached_property
    def _x_matrix_rank(self) -> int:
        problem = self.solver.problem
        gram = problem.gram if problem.as_rows else problem.x
        return int((np.linalg.eigvalsh(gram) > self.solver.floor).sum())

    def _x_hat_trace(self, candidate: Candidate, fit: Fit) -> float:
        problem, latents = self.solver.restricted(fit.support).problem, fit.latents
        roots = self.solver.penalty(candidate)[latents.functions] ** -0.5

        def whitened(matrix: np.ndarray) -> np.ndarray:
            return roots[:, None] * latents.mix(fit.point.v, matrix)

        x = whitened(problem.x)
        if problem.as_rows:
            gram = x @ x.T if len(x) < x.shape[1] else x.T @ x
        else:
            gram = whitened(x.T)
        sizes = np.maximum(np.linalg.eigvalsh(gram), 0)
        return float((sizes / (1 + sizes)).sum())


class Score(NamedTuple):
    value: float
    spread: float  # The standard error over the folds.
    merit: float  # The value on a log scale, where differences are relative.
    fits: Sequence[Fit]
    errors: Floats | None = None  # Each fold's sum of squares,
    weights: Floats | None = None  # and its weight.
    is_estimate: bool = False  # It lost a race.

    @property
    def is_exact(self) -> bool:
        return math.log(max(self.value, 1e-300)) < self.merit

    def doubt_about(self, other: "Score") -> float:
        """Return the standard error of the scores' log ratio, paired by fold."""
        if self.errors is None or other.errors is None or self.weights is None:
            return 0.0
        spread = _mean_and_error(self.errors - other.errors, self.weights)[1]
        is_sure = math.isnan(spread) or (self.is_exact and other.is_exact)
        return 0.0 if is_sure else spread / math.exp(max(self.merit, other.merit))


class Scorer(Protocol):
    def __call__(
        self, candidate: Candidate, near: Score | None, limit: float | None = None
    ) -> Score:
        """Score a candidate, starting from the fits of an earlier score.

        One that is clearly over `limit` times that score may get an estimate, and no
        fits.
        """


@dataclass(frozen=True, eq=False)
class Fold:
    """A training set, and held-out data standardised with its centres and scales."""

    solver: Solver
    directions: Floats
    held_out: Problem

    @classmethod
    def of(cls, data: FoldData, grid: Grid) -> Self:
        train, test = data()
        solver = Solver.of(train, grid.layout, grid.most_kept)
        directions = solver.directions(grid.first())
        return cls(solver, directions, solver.standardiser.apply(test))

    def error(
        self, candidate: Candidate, near: Fit | None, max_iter: int
    ) -> tuple[float, Fit]:
        with single_blas_thread():  # This may be a worker's process.
            fit = self.solver.fit(candidate, self.directions, max_iter, near)
            return self.held_out.squared_error(fit.x_factor, fit.y_factor), fit

    def restore(self, fit: Fit) -> LinearMap:
        return self.solver.standardiser.restore(fit.x_factor, fit.y_factor)


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Scores by the mean held-out squared error of a sample.

    Warm starts stay within a fold, so that no fit has seen its held-out data.
    """

    folds: Sequence[Fold]
    max_iter: int
    run_all: RunAll

    def __call__(
        self, candidate: Candidate, near: Score | None, limit: float | None = None
    ) -> Score:
        n_folds = len(self.folds)
        order = [k for first in range(3) for k in range(first, n_folds, 3)]
        is_race = limit and near is not None and n_folds >= _LEAST_RACED
        stops = [3, (n_folds + 2) // 2, n_folds] if is_race else [n_folds]
        results: dict[int, tuple[float, Fit]] = {}
        for start, stop in pairwise([0, *stops]):
            if start and near and limit and (lost := _lost(results, near, limit)):
                return lost
            jobs = [self._job(k, candidate, near) for k in order[start:stop]]
            results |= zip(order[start:stop], self.run_all(jobs), strict=True)
        errors, fits = zip(*(results[k] for k in range(n_folds)), strict=True)
        weights = np.array([fold.held_out.weight for fold in self.folds])
        value, spread = _mean_and_error(np.array(errors), weights)
        baseline = sum(fold.held_out.total for fold in self.folds) / weights.sum()
        merit = math.log(max(value, _EXACT * baseline, 1e-300))
        return Score(value, spread, merit, fits, np.array(errors), weights)

    def unflattered(
        self, scores: Mapping[Candidate, Score], chosen: Score
    ) -> list[Fit]:
        """Return each fold's fit of the candidate that the other folds prefer, whose
        errors are free of the choice's luck (Tibshirani and Tibshirani, 2009); or the
        chosen fits, if those err more.
        """
        scored = {c: s.errors for c, s in scores.items() if s.errors is not None}
        errors, folds = np.array([*scored.values()]), range(len(self.folds))
        picks = np.argmin(errors.sum(axis=1, keepdims=True) - errors, axis=0)
        assert chosen.errors is not None
        most = chosen.errors.sum() * (1 + LEVEL)
        if len(folds) < 2 or errors[picks, folds].sum() <= most:
            return list(chosen.fits)
        jobs = [self._job(k, [*scored][picks[k]], chosen) for k in folds]
        return [fit for _, fit in self.run_all(jobs)]

    def best_gain(self, fits: Sequence[Fit], n_errors: float) -> float:
        """Return the largest share of any one response that the folds' fits explain,
        less so many standard errors.
        """
        sets = [fold.held_out for fold in self.folds]
        pairs = zip(sets, fits, strict=True)
        gains = np.array([one.gains(fit.x_factor, fit.y_factor) for one, fit in pairs])
        totals = (
            np.array([one.squares for one in sets]).reshape(*gains.shape, -1).sum(2)
        )
        varying = np.flatnonzero(totals.all(axis=0))
        shares = (_mean_and_error(gains[:, k], totals[:, k]) for k in varying)
        return max((mean - n_errors * error for mean, error in shares), default=0.0)

    def _job(
        self, k: int, candidate: Candidate, near: Score | None
    ) -> Callable[[], Any]:
        return partial(
            self.folds[k].error, candidate, near and near.fits[k], self.max_iter
        )


@dataclass(frozen=True, eq=False)
class InformationCriterion:
    """Scores by a criterion of the fit to all samples."""

    name: str
    criteria: Criteria
    directions: Floats
    max_iter: int

    def __call__(
        self, candidate: Candidate, near: Score | None, limit: float | None = None
    ) -> Score:
        start = near.fits[0] if near else None
        fit = self.criteria.solver.fit(candidate, self.directions, self.max_iter, start)
        value = self.criteria.values(candidate, fit)[self.name]
        merit = math.log(value) if self.name == "gcv" else value
        return Score(value, math.nan, merit, [fit])


def _mean_and_error(sums: Floats, weights: Floats) -> tuple[float, float]:
    """Return a sample's mean, given each fold's sum, and its standard error."""
    mean = float(sums.sum() / weights.sum())
    if len(sums) < 2:
        return mean, math.nan
    variance = np.average((sums / weights - mean) ** 2, weights=weights)
    return mean, math.sqrt(variance / (len(sums) - 1))


def _lost(
    results: dict[int, tuple[float, Fit]], best: Score, limit: float
) -> Score | None:
    """Return an estimate of a score, if some folds show that it cannot win."""
    assert best.errors is not None
    used, share = list(results), len(results) / len(best.errors)
    errors = np.array([error for error, _ in results.values()])
    other = best.errors[used]
    if best.is_exact or not other.all():
        return None  # Exact fits tie, and the smallest must win.
    ratio, spread = _mean_and_error(errors, other)
    # Three folds tell their own spread badly.
    doubt = (2.0 if len(used) > 3 else 3.0) * spread * math.sqrt(1 - share)
    if ratio - doubt < limit:
        return None
    ratio = max(ratio, 1 + 1e-12)
    return Score(
        best.value * ratio, math.nan, best.merit + math.log(ratio), (), is_estimate=True
    )
