"""Degrees of freedom, and the information criteria built on them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..solve.solver import Candidate, Fit, Solver

CRITERIA = ("bic", "bicp", "aic", "gcv")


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
        share = df / n_values
        return {
            "bic": math.log(sse) + share * math.log(n_values),
            "bicp": math.log(sse) + 2 * share * math.log(layout.n_x * layout.n_y),
            "aic": math.log(sse) + 2 * share,
            "gcv": sse / (n_values * (1 - share) ** 2),
        }

    def degrees_of_freedom(self, candidate: Candidate, fit: Fit) -> float:
        """Count the parameters as published, each penalised side by its hat's trace."""
        layout = self.solver.problem.layout
        rank, x_rank, y_rank = candidate[:3]
        in_v: float
        if not rank:
            x_size = in_v = 0.0
        elif candidate.alpha or candidate.x_smoothing:
            x_size = self._x_hat_trace(candidate, fit)
            in_v = x_rank * (layout.n_predictors - x_rank)
        else:
            x_size = layout.n_latent_x(x_rank)
            n_independent = layout.n_predictors * self._x_matrix_rank / layout.n_x
            in_v = max(0, x_rank * (n_independent - x_rank))
        y_size = y_rank * float(fit.damping @ fit.damping)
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
        gram = problem.x.T @ problem.x if problem.as_rows else problem.x
        return int((np.linalg.eigvalsh(gram) > self.solver.floor).sum())

    def _x_hat_trace(self, candidate: Candidate, fit: Fit) -> float:
        problem, v = self.solver.problem, fit.point.v
        penalty = self.solver.objective(candidate).penalty
        roots = np.resize(penalty, problem.layout.n_latent_x(len(v))) ** -0.5

        def whitened(matrix: np.ndarray) -> np.ndarray:
            if len(v) < v.shape[1]:
                matrix = (v @ matrix.reshape(v.shape[1], -1)).reshape(len(roots), -1)
            return roots[:, None] * matrix

        x = whitened(problem.x)
        if problem.as_rows:
            gram = x @ x.T if len(x) < x.shape[1] else x.T @ x
        else:
            gram = whitened(x.T)
        sizes = np.maximum(np.linalg.eigvalsh(gram), 0)
        return float((sizes / (1 + sizes)).sum())
