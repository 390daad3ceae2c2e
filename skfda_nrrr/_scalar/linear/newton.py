"""Penalised likelihood in the directions of a ridge path, by Newton's method."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import block_diag, cho_solve, solve_triangular

from ..._core.typing import Floats
from .left_out import left_out_residuals
from .likelihoods import Likelihood
from .ridge import RidgePath

_MAX_STEPS, _MAX_HALVINGS = 100, 30
_CONVERGED = 1e-12  # The share of the null deviance that a step may still gain.
_LEAST_INFORMATION = 1e-10  # As a share of the mean's.
# Unpenalised terms separate the responses if a standard column's effect has an error
# above 10. They then get a normal prior with the scale of Gelman and others (2008).
_SEPARATED, _WEAK_PENALTY = 10.0**-2, 2.5**-2


@dataclass(frozen=True, eq=False)
class Optimum:
    """The fit at one penalty. `root` runs through each linear predictor in turn."""

    coef: Floats  # (m, directions)
    penalty: Floats  # Of each direction.
    deviance: float
    root: Floats  # The inverse of the penalised information is root @ root.T.

    @property
    def objective(self) -> float:
        return self.deviance + float(np.sum(self.penalty * self.coef**2))

    @property
    def df(self) -> float:
        penalty = np.tile(self.penalty, len(self.coef))
        return float(len(penalty) - penalty @ np.sum(self.root**2, axis=1))


class NewtonPath:
    """Minimises Σ w deviance + alpha |b|², with b as in the ridge path.

    It works on the distinct samples, with weights that sum to the sample size, and on
    uncorrelated columns of variance 1, of which the first is constant.
    """

    def __init__(
        self, path: RidgePath, rows: Floats, y: Floats, likelihood: Likelihood
    ) -> None:
        self.path, self.likelihood, used = path, likelihood, path.weights.distinct
        self.path_y = y  # With copies, and samples of no weight.
        self.y, self.n_free, self.size = y[used], path.n_free, path.size
        self.weights = path.weights.pooled[used] * (path.size / path.total_weight)
        own = path.free_directions, path.directions / np.sqrt(path.eigenvalues)
        self.directions = block_diag(1, np.hstack(own) * np.sqrt(path.total_weight))
        self.columns = np.pad(rows[used], [(0, 0), (1, 0)], constant_values=1)
        self.columns = self.columns @ self.directions

        start = likelihood.link(self.weights @ self.y / self.size)[:, None]
        null = np.broadcast_to(start.T, (len(used), len(start)))
        self.null_deviance = float(self.weights @ likelihood.deviances(self.y, null))
        self.information = float(likelihood.derivatives(self.y, null)[1].mean(0).max())
        self.scores: dict[tuple[str, float], float] = {}
        self._fits = {np.inf: self._finite(np.zeros(self.n_free), start)}

    def at(self, alpha: float) -> Optimum:
        if alpha not in self._fits:
            near = self._fits[min(known for known in self._fits if known > alpha)]
            own = alpha * self.size / self.path.eigenvalues
            penalty = np.append(self._fits[np.inf].penalty, own)
            solve = self._solve if alpha else self._finite
            self._fits[alpha] = solve(penalty, near.coef)
        return self._fits[alpha]

    def linear(self, fit: Optimum) -> Floats:
        return self.columns[:, : len(fit.penalty)] @ fit.coef.T

    def left_out(self, fit: Optimum) -> Floats:
        """Return each sample's linear predictors after one Newton step without its
        unit, which is close to fitting again.
        """
        linear, (m, width) = self.linear(fit), fit.coef.shape
        scores, information = self.derivatives(linear)
        roots = np.linalg.cholesky(information)
        whitened = self.columns[:, :width] @ fit.root.reshape(m, width, -1)
        vectors = (roots.mT @ whitened.swapaxes(0, 1)).reshape(-1, m * width)
        residuals = np.linalg.solve(roots, scores[..., None])
        weights, units = self.path.weights, None
        if m > 1 or weights.labels is not None:
            units = np.repeat(weights.units[weights.distinct], m)
        own = left_out_residuals(
            residuals.reshape(1, -1),
            vectors,
            np.ones((1, m * width)),
            np.ones(len(vectors)),
            units,
        ).reshape(residuals.shape)
        moves = np.where(np.isfinite(own), own - residuals, 0)
        return linear - np.linalg.solve(roots.mT, moves)[..., 0]

    def pearson(self, linear: Floats) -> Floats:
        """Return (samples, m) residuals whose variance is the dispersion."""
        scores, information = self.derivatives(linear)
        return np.linalg.solve(np.linalg.cholesky(information), scores[..., None])[
            ..., 0
        ]

    def derivatives(self, linear: Floats) -> tuple[Floats, Floats]:
        """Return each sample's weighted score and information."""
        scores, information = self.likelihood.derivatives(self.y, linear)
        floor = _LEAST_INFORMATION * self.information * np.eye(linear.shape[1])
        weights = self.weights[:, None]
        return weights * scores, weights[..., None] * (information + floor)

    def _finite(self, penalty: Floats, start: Floats) -> Optimum:
        fit = self._solve(penalty, start)
        unit = self.likelihood.unit
        if np.linalg.norm(fit.root, 2) ** -2 > _SEPARATED * unit:
            return fit
        weak = _WEAK_PENALTY * unit * (np.arange(len(penalty)) > 0)
        return self._solve(np.maximum(penalty, weak), start)

    def _solve(self, penalty: Floats, start: Floats) -> Optimum:
        columns, m = self.columns[:, : len(penalty)], len(start)
        coef = np.pad(start, [(0, 0), (0, len(penalty) - start.shape[1])])

        def measure(coef: Floats) -> tuple[float, float]:
            deviances = self.likelihood.deviances(self.y, columns @ coef.T)
            deviance = float(self.weights @ deviances)
            return deviance + float(np.sum(penalty * coef**2)), deviance

        (objective, deviance), is_done = measure(coef), False
        for _ in range(_MAX_STEPS):
            scores, information = self.derivatives(columns @ coef.T)
            hessian = np.zeros((m, len(penalty), m, len(penalty)))
            for a, b in combinations_with_replacement(range(m), 2):
                hessian[b, :, a] = (columns.T * information[:, a, b]) @ columns
            hessian = hessian.reshape(coef.size, -1) + np.diag(np.tile(penalty, m))
            factor = np.linalg.cholesky(hessian)
            slope = (scores.T @ columns - penalty * coef).ravel()
            step = cho_solve((factor, True), slope, check_finite=False)
            if is_done or step @ slope <= _CONVERGED**2 * self.null_deviance:
                break
            is_done = step @ slope <= _CONVERGED * self.null_deviance
            for _ in range(_MAX_HALVINGS):
                trial = coef + step.reshape(coef.shape)
                if (measured := measure(trial))[0] <= objective or is_done:
                    coef, (objective, deviance) = trial, measured
                    break
                step /= 2
            else:
                break
        root = solve_triangular(factor, np.eye(coef.size), lower=True).T
        return Optimum(coef, penalty, deviance, root)
