"""Penalised likelihood in the directions of a ridge path, by Newton's method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, cho_solve, cholesky
from scipy.linalg.lapack import dlauum, dtrtri
from scipy.sparse.linalg import LinearOperator, cg

from ..._core.deferred import Forgetful
from ..._core.memory import require_memory
from ..._core.typing import Floats
from .left_out import left_out_residuals
from .likelihoods import Likelihood
from .ridge import RidgePath

_MAX_STEPS, _MAX_HALVINGS = 100, 30
_CONVERGED = 1e-12  # The share of the null deviance that a step may still gain.
_FORCING = 1e-2  # The share of the slope that an inexact step may leave.
MANY_PREDICTORS = 3  # From so many on, a factor of the whole information is dear.
_NO_SLACK = 1e-11
_LEAST_INFORMATION = 1e-10  # As a share of the mean's.
# Unpenalised terms separate the responses if a standard column's effect has an error
# above 10. They then get a normal prior with the scale of Gelman and others (2008).
_SEPARATED, _WEAK_PENALTY = 10.0**-2, 2.5**-2


@dataclass(frozen=True, eq=False)
class Optimum:
    """The fit at one penalty."""

    coef: Floats  # (m, directions)
    penalty: Floats  # Of each direction.
    deviance: float
    log_determinant: float  # Of the penalised information.

    @property
    def objective(self) -> float:
        return self.deviance + float(np.sum(self.penalty * self.coef**2))


class NewtonPath(Forgetful):
    """Minimises Σ w deviance + alpha |b|², with b as in the ridge path.

    It works on the used samples, with weights that sum to the sample size, and on
    uncorrelated columns of variance 1, of which the first is constant.
    """

    def __init__(
        self, path: RidgePath, rows: Floats, y: Floats, likelihood: Likelihood
    ) -> None:
        self.path, self.likelihood, used = path, likelihood, path.weights.used
        self.path_y = y  # With the samples of no weight.
        self.y, self.n_free, self.size = y[used], path.n_free, path.size
        self.weights = path.weights.values[used] * (path.size / path.total_weight)
        own = path.free_directions, path.directions / np.sqrt(path.eigenvalues)
        self.directions = block_diag(1, np.hstack(own) * np.sqrt(path.total_weight))
        self.columns = np.pad(rows[used], [(0, 0), (1, 0)], constant_values=1)
        self.columns = self.columns @ self.directions

        start = likelihood.link(self.weights @ self.y / self.size)[:, None]
        size = len(start) * self.columns.shape[1]
        require_memory(
            4.0 * size * (size + len(used)) + 6.0 * len(used) * len(start) ** 2,
            f"A fit of {size:,} coefficients",
            "Use fewer classes or a smaller basis, or MultiKernelClassifier.",
        )
        null = np.broadcast_to(start.T, (len(used), len(start)))
        self.null_deviance = float(self.weights @ likelihood.deviances(self.y, null))
        self.information = float(likelihood.derivatives(self.y, null)[1].mean(0).max())
        self.scores: dict[tuple[str, float], float] = {}
        self._df_of: dict[Optimum, float] = {}
        self._left_out: dict[Optimum, Floats] = {}
        self._fits = {np.inf: self._finite(np.zeros(self.n_free), start)}

    def at(self, alpha: float) -> Optimum:
        if alpha not in self._fits:
            near = min(
                self._fits,
                key=lambda own: abs(np.log(own or 1e-300) - np.log(alpha or 1e-300)),
            )
            own = alpha * self.size / self.path.eigenvalues
            penalty = np.append(self._fits[np.inf].penalty, own)
            solve = self._solve if alpha else self._finite
            self._fits[alpha] = solve(penalty, self._fits[near].coef)
        return self._fits[alpha]

    def linear(self, fit: Optimum) -> Floats:
        return self.columns[:, : len(fit.penalty)] @ fit.coef.T

    def root(self, fit: Optimum) -> Floats:
        """Return R such that R R' is the inverse of the penalised information. It runs
        through each linear predictor in turn.
        """
        if fit not in self._last_root:
            factor = self._factor(self.derivatives(self.linear(fit))[1], fit.penalty)
            self._last_root.clear()
            self._last_root[fit] = dtrtri(factor, lower=True, overwrite_c=True)[0].T
        return self._last_root[fit]

    @cached_property
    def _last_root(self) -> dict[Optimum, Floats]:
        return {}

    def df(self, fit: Optimum) -> float:
        if fit not in self._df_of:
            penalty, root = np.tile(fit.penalty, len(fit.coef)), self.root(fit)
            self._df_of[fit] = len(penalty) - penalty @ np.einsum(
                "ij,ij->i", root, root
            )
        return self._df_of[fit]

    def left_out(self, fit: Optimum) -> Floats:
        """Return each sample's linear predictors after one Newton step without its
        unit, which is close to fitting again.
        """
        if fit not in self._left_out:
            is_grouped = self.path.weights.together is not None
            own = self._without_groups if is_grouped else self._without_samples
            self._left_out[fit] = own(fit)
        return self._left_out[fit]

    def _without_samples(self, fit: Optimum) -> Floats:
        linear, (m, width) = self.linear(fit), fit.coef.shape
        (scores, information), columns = (
            self.derivatives(linear),
            self.columns[:, :width],
        )
        covariance = dlauum(self.root(fit).T, lower=True)[0].T  # Its upper triangle.
        variances = np.empty((len(linear), m, m))
        for a in range(m):
            rows = covariance[a * width : (a + 1) * width, a * width :].copy()
            rows[:, :width] += np.triu(rows[:, :width], 1).T
            own = (columns @ rows).reshape(-1, m - a, width) @ columns[..., None]
            variances[:, a, a:] = variances[:, a:, a] = own[..., 0]
        slack = (1 + _NO_SLACK) * np.eye(m) - variances @ information
        moves = np.linalg.solve(slack, variances @ scores[..., None])[..., 0]
        return linear - moves * self.path.is_predictable[:, None]

    def _without_groups(self, fit: Optimum) -> Floats:
        linear, (m, width) = self.linear(fit), fit.coef.shape
        scores, information = self.derivatives(linear)
        roots, weights = np.linalg.cholesky(information), self.path.weights
        whitened = self.columns[:, :width] @ self.root(fit).reshape(m, width, -1)
        vectors = (roots.mT @ whitened.swapaxes(0, 1)).reshape(-1, m * width)
        residuals = np.linalg.solve(roots, scores[..., None])
        own = left_out_residuals(
            residuals.reshape(1, -1),
            vectors,
            np.ones((1, m * width)),
            np.repeat(weights.fold_units[weights.used], m),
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
        if np.linalg.norm(self.root(fit), 2) ** -2 > _SEPARATED * unit:
            return fit
        weak = _WEAK_PENALTY * unit * (np.arange(len(penalty)) > 0)
        return self._solve(np.maximum(penalty, weak), start)

    def _solve(self, penalty: Floats, start: Floats) -> Optimum:
        columns = self.columns[:, : len(penalty)]
        coef = np.pad(start, [(0, 0), (0, len(penalty) - start.shape[1])])

        def measure(coef: Floats) -> tuple[float, float]:
            deviances = self.likelihood.deviances(self.y, columns @ coef.T)
            deviance = float(self.weights @ deviances)
            return deviance + float(np.sum(penalty * coef**2)), deviance

        (objective, deviance), is_done = measure(coef), False
        for _ in range(_MAX_STEPS):
            scores, information = self.derivatives(columns @ coef.T)
            if is_done:
                break
            slope = scores.T @ columns - penalty * coef
            step = self._step(information, penalty, slope)
            is_done = bool(np.vdot(step, slope) <= _CONVERGED * self.null_deviance)
            for _ in range(_MAX_HALVINGS):
                if (measured := measure(coef + step))[0] <= objective or is_done:
                    coef, (objective, deviance) = coef + step, measured
                    break
                step /= 2
            else:
                break
        pivots = self._factor(information, penalty).diagonal()
        return Optimum(coef, penalty, deviance, 2 * float(np.log(pivots).sum()))

    def _step(self, information: Floats, penalty: Floats, slope: Floats) -> Floats:
        """Return Newton's. For many classes it comes from conjugate gradients, with the
        mean information in its eigenvectors as the preconditioner.
        """
        if len(slope) < MANY_PREDICTORS:
            factor = self._factor(information, penalty), True
            return cho_solve(factor, slope.ravel(), check_finite=False).reshape(
                slope.shape
            )
        columns = self.columns[:, : len(penalty)]
        sizes, axes = np.linalg.eigh(information.sum(axis=0))
        roots = (sizes[:, None] + penalty) ** -0.5

        def times(scaled: Floats) -> Floats:
            move = axes @ (roots * scaled.reshape(slope.shape))
            change = (information @ (columns @ move.T)[..., None])[..., 0]
            return (roots * (axes.T @ (change.T @ columns + penalty * move))).ravel()

        operator = LinearOperator((slope.size, slope.size), times, dtype=np.float64)
        scaled = cg(operator, (roots * (axes.T @ slope)).ravel(), rtol=_FORCING)[0]
        return np.asarray(axes @ (roots * scaled.reshape(slope.shape)))

    def _factor(self, information: Floats, penalty: Floats) -> Floats:
        """Return the lower Cholesky factor of the penalised information."""
        columns, m, width = (
            self.columns[:, : len(penalty)],
            information.shape[1],
            len(penalty),
        )
        hessian = np.zeros((m * width, m * width))
        for a in range(m):
            weighted = information[:, a, a:, None] * columns[:, None]
            rows = slice(a * width, (a + 1) * width)
            hessian[rows, a * width :] = columns.T @ weighted.reshape(len(columns), -1)
        hessian.flat[:: len(hessian) + 1] += np.tile(penalty, m)
        return cholesky(hessian.T, lower=True, overwrite_a=True, check_finite=False)
