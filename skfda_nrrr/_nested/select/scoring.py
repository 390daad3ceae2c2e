"""Scores of candidates: on held-out folds, or by an information criterion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, Self

import numpy as np

from ..._core.threads import RunAll, single_blas_thread
from ..._core.typing import Floats
from ..._data.folds import FoldData
from ..solve.problem import Layout, LinearMap, Problem
from ..solve.solver import Candidate, Fit, Solver
from .criteria import Criteria

# Errors below this share of the mean curve's are all equally good.
_EXACT = 1e-10


class Score(NamedTuple):
    value: float
    spread: float  # The standard error over the folds.
    merit: float  # The value on a log scale, where differences are relative.
    fits: Sequence[Fit]


class Scorer(Protocol):
    def __call__(
        self, candidates: Sequence[Candidate], near: Sequence[Fit] | None
    ) -> list[Score]:
        """Score candidates, starting from the fits of an earlier score."""


@dataclass(frozen=True, eq=False)
class Fold:
    """A training set, and held-out data standardised with its centres and scales."""

    solver: Solver
    directions: Floats
    held_out: Problem

    @classmethod
    def of(cls, data: FoldData, layout: Layout, first: Candidate) -> Self:
        train, test = data()
        solver = Solver.of(train, layout)
        return cls(solver, solver.directions(first), solver.standardiser.apply(test))

    def errors(
        self, candidates: Sequence[Candidate], near: Fit | None, max_iter: int
    ) -> list[tuple[float, Fit]]:
        results = []
        with single_blas_thread():  # This may be a worker's process.
            for candidate in candidates:
                fit = self.solver.fit(candidate, self.directions, max_iter, near)
                error = self.held_out.squared_error(fit.x_factor, fit.y_factor)
                results.append((error, fit))
        return results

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
        self, candidates: Sequence[Candidate], near: Sequence[Fit] | None
    ) -> list[Score]:
        by_fold = self.run_all(
            [
                partial(
                    fold.errors, candidates, near[k] if near else None, self.max_iter
                )
                for k, fold in enumerate(self.folds)
            ]
        )
        return [self._score(results) for results in zip(*by_fold, strict=True)]

    def share_of_baseline(self, fits: Sequence[Fit]) -> float | None:
        """Return the fits' held-out error over the error with no curves at all."""
        pairs = list(zip((fold.held_out for fold in self.folds), fits, strict=True))
        baseline = sum(data.total for data, _ in pairs)
        error = sum(data.squared_error(f.x_factor, f.y_factor) for data, f in pairs)
        return error / baseline if baseline else None

    def _score(self, results: Sequence[tuple[float, Fit]]) -> Score:
        errors, fits = zip(*results, strict=True)
        weights = np.array([fold.held_out.weight for fold in self.folds])
        value, spread = sum(errors) / weights.sum(), math.nan
        if len(errors) > 1:
            variance = np.average((errors / weights - value) ** 2, weights=weights)
            spread = math.sqrt(variance / (len(errors) - 1))
        baseline = sum(fold.held_out.total for fold in self.folds) / weights.sum()
        merit = math.log(max(value, _EXACT * baseline, 1e-300))
        return Score(float(value), spread, merit, fits)


@dataclass(frozen=True, eq=False)
class InformationCriterion:
    """Scores by a criterion of the fit to all samples."""

    name: str
    criteria: Criteria
    directions: Floats
    max_iter: int
    run_all: RunAll

    def __call__(
        self, candidates: Sequence[Candidate], near: Sequence[Fit] | None
    ) -> list[Score]:
        start = near[0] if near else None
        return self.run_all([partial(self._score, c, start) for c in candidates])

    def _score(self, candidate: Candidate, near: Fit | None) -> Score:
        with single_blas_thread():
            fit = self.criteria.solver.fit(
                candidate, self.directions, self.max_iter, near
            )
            value = self.criteria.values(candidate, fit)[self.name]
        merit = math.log(value) if self.name == "gcv" else value
        return Score(value, math.nan, merit, [fit])
