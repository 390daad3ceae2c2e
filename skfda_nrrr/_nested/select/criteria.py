"""Degrees of freedom, and the information criteria built on them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..solve.fit import Candidate, Fit
from ..solve.solver import Solver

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
