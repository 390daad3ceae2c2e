"""The fits of counts or classes along a penalty, by Newton's method.

Where groups weight the samples there is no likelihood, and it solves generalised
estimating equations (Liang and Zeger, 1986).
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dlauum, dtrtri
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from ..._core.deferred import Forgetful
from ..._core.memory import require_memory
from ..._core.messages import warn
from ..._core.ridge import NO_SLACK, left_out_residuals
from ..._core.scaling import reciprocal
from ..._core.typing import Floats, Ints
from ..._glm.families import Likelihood, Poisson
from ..._stats.units import Units
from ..tuning import last_best
from .fit import PenalisedDesign, WorkingCovariance, WorkingRegression
from .paths import VERY_STRONG_DEVIANCE, GaussianPath, PenalisedPath

_MAX_STEPS, _MAX_HALVINGS = 100, 30
_CONVERGED = 1e-12  # The share of the null deviance that a step may still gain.
_FORCING = 1e-2  # The share of the slope that an inexact step may leave.
_MOST_GRADIENTS = 16  # They cost about a third of a new factor.
_MANY_PREDICTORS = 3  # From so many on, a factor of the whole information is dear.
_LEAST_INFORMATION = 1e-10  # As a share of the mean's.
# Unpenalised terms separate the responses if a standard column's effect has an error
# above 10. They then get a normal prior with the scale of Gelman and others (2008).
_SEPARATED, _WEAK_PENALTY = 10.0**-2, 2.5**-2
_STEP = 10**0.5
_ABOVE, _BELOW = 1e3, 1e-2  # How far the search reaches beyond the eigenvalues.
_SATURATED = 1e-3  # A fit that leaves less of the deviance has nothing more to find.


@dataclass(frozen=True, eq=False)
class Optimum:
    """The fit at one penalty."""

    coef: Floats  # (m, directions)
    penalty: Floats  # Of each direction.
    deviance: float
    objective: float  # With the penalty, and with the groups' correlation taken out.
    log_determinant: float  # Of the penalised information.


class Newton(Forgetful):
    """Minimises Σ w deviance + alpha |b|² over m linear predictors, with b as in a
    design.

    It works on the used samples, with weights that sum to the sample size, and on
    uncorrelated columns of variance 1.
    """

    def __init__(
        self,
        design: PenalisedDesign,
        covariance: WorkingCovariance,
        rows: Floats,
        y: Floats,
        family: Likelihood,
        offset: Floats,
    ) -> None:
        self.design, self.covariance, self.family = design, covariance, family
        self.rows, self.all_y, used = rows, y, covariance.weights.used
        self.y, self.offset, self.size = y[used], offset[used, None], covariance.size
        self.scale = self.size / covariance.total_weight
        self.weights = self.scale * covariance.roots**2
        unit_length = design.directions / np.sqrt(design.spectrum.eigenvalues)
        self.directions = np.hstack([design.free_directions, unit_length])
        self.directions *= np.sqrt(covariance.total_weight)
        columns, n_free = covariance.columns(rows), design.n_free
        if covariance.has_intercept:  # It comes first, as it never gets a weak prior.
            constant = design.free_vectors @ design.columns[:, :1]
            self.directions[:, :n_free] @= np.linalg.qr(constant, "complete").Q
        self.columns = columns @ self.directions

        exposures = np.exp(self.offset - self.offset.max())
        level = family.linear(self.weights @ self.y / (self.weights @ exposures))
        level = level - self.offset.max()
        size = len(level) * self.columns.shape[1]
        require_memory(
            4.0 * size * (size + len(used)) + 6.0 * len(used) * len(level) ** 2,
            f"A fit of {size:,} coefficients",
            "Use fewer classes or a smaller basis, or MultiKernelClassifier.",
        )
        null = level + self.offset
        self.null_deviance = float(self.weights @ family.deviances(self.y, null))
        self.information = float(family.derivatives(self.y, null)[1].mean(0).max())
        # Rates in any unit are no counts of events, so their variance has no floor.
        self.usual_dispersion = 1.0 if (self.y % 1 == 0).all() else float(self.y.mean())
        self._df_of: dict[Optimum, float] = {}
        self._left_out: dict[Optimum, Floats] = {}
        constant = np.linalg.lstsq(self.columns[:, :n_free], np.ones(len(used)))[0]
        start = np.outer(level, constant)
        self._fits = {np.inf: self._finite(np.zeros(design.n_free), start)}

    def at(self, alpha: float) -> Optimum:
        if alpha not in self._fits:
            logs = np.log(np.maximum([alpha, *self._fits], 1e-300))
            near = list(self._fits.values())[np.abs(logs[1:] - logs[0]).argmin()]
            penalty = np.append(self._fits[np.inf].penalty, self._penalties(alpha))
            solve = self._solve if alpha else self._finite
            self._fits[alpha] = solve(penalty, near.coef)
        return self._fits[alpha]

    def linear(self, coef: Floats) -> Floats:
        return self.offset + self.columns[:, : coef.shape[1]] @ coef.T

    def root(self, fit: Optimum) -> Floats:
        """Return R such that R R' is the inverse of the penalised information. It runs
        through each linear predictor in turn.
        """
        if fit not in self._last_root:
            factor = self._factor(self.linear(fit.coef), fit.penalty)
            self._last_root.clear()
            self._last_root[fit] = dtrtri(factor, lower=True)[0].T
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
            groups = self.covariance.together
            moves = (
                self._moves_of_samples(fit)
                if groups is None
                else self._moves_of_groups(fit, groups)
            )
            self._left_out[fit] = self.linear(fit.coef) - moves
        return self._left_out[fit]

    def _moves_of_samples(self, fit: Optimum) -> Floats:
        (m, width), columns = fit.coef.shape, self.columns[:, : fit.coef.shape[1]]
        scores, information = self._derivatives(self.linear(fit.coef))
        covariance = dlauum(self.root(fit).T, lower=True)[0].T  # Its upper triangle.
        variances = np.empty((len(columns), m, m))
        for a in range(m):
            rows = covariance[a * width : (a + 1) * width, a * width :].copy()
            rows[:, :width] += np.triu(rows[:, :width], 1).T
            forms = (columns @ rows).reshape(-1, m - a, width) @ columns[..., None]
            variances[:, a, a:] = variances[:, a:, a] = forms[..., 0]
        slack = (1 + NO_SLACK) * np.eye(m) - variances @ information
        return np.asarray(np.linalg.solve(slack, variances @ scores[..., None]))[..., 0]

    def _moves_of_groups(self, fit: Optimum, groups: Ints) -> Floats:
        (m, width), linear = fit.coef.shape, self.linear(fit.coef)
        roots, residuals = self.pearson(linear)
        vectors = self.whitened_columns(roots, self.columns[:, :width]) @ self.root(fit)
        given, units = self.whiten(residuals.T), np.tile(groups, m)
        left_out = left_out_residuals(
            given.reshape(1, 1, -1), vectors, np.ones((1, m * width)), units
        )
        left_out = left_out.reshape(given.shape)
        moves = self.covariance.restore(
            np.where(np.isfinite(left_out), left_out - given, 0)
        )
        return np.linalg.solve(roots, moves.T[..., None])[..., 0] / np.sqrt(self.scale)

    def pearson(self, linear: Floats) -> tuple[Floats, Floats]:
        """Return the symmetric roots of the samples' information, and their (samples,
        m) Pearson residuals. Neither has the weights.
        """
        scores, information = self.family.derivatives(self.y, linear)
        sizes, axes = np.linalg.eigh(information)
        sizes = np.sqrt(np.abs(sizes) + _LEAST_INFORMATION * self.information)[:, None]
        residuals = (axes / sizes) @ (axes.mT @ scores[..., None])
        return axes * sizes @ axes.mT, residuals[..., 0]

    def whiten(self, values: Floats) -> Floats:
        return np.sqrt(self.scale) * self.covariance.whiten(values)

    def whitened_columns(self, roots: Floats, columns: Floats) -> Floats:
        """Return those of the working regression, by linear predictor on both axes."""
        products = self.whiten(np.einsum("nab,nj->bjan", roots, columns))
        return products.reshape(roots.shape[1] * columns.shape[1], -1).T

    def _penalties(self, alpha: float) -> Floats:
        return alpha * self.size / self.design.spectrum.eigenvalues

    def _derivatives(self, linear: Floats) -> tuple[Floats, Floats]:
        """Return each sample's weighted score and information."""
        scores, information = self.family.derivatives(self.y, linear)
        floor = _LEAST_INFORMATION * self.information * np.eye(linear.shape[1])
        weights = self.weights[:, None]
        return weights * scores, weights[..., None] * (information + floor)

    def _finite(self, penalty: Floats, start: Floats) -> Optimum:
        fit, is_converged = self._iterate(penalty, start)
        unit = self.usual_dispersion
        if is_converged and np.linalg.norm(self.root(fit), 2) ** -2 > _SEPARATED * unit:
            return fit
        weak = (
            _WEAK_PENALTY
            * unit
            * (np.arange(len(penalty)) >= self.covariance.has_intercept)
        )
        return self._solve(np.maximum(penalty, weak), start)

    def _solve(self, penalty: Floats, start: Floats) -> Optimum:
        fit, is_converged = self._iterate(penalty, start)
        if not is_converged:
            self.unconverged.add(fit)
        return fit

    @cached_property
    def unconverged(self) -> set[Optimum]:
        return set()

    def _iterate(self, penalty: Floats, start: Floats) -> tuple[Optimum, bool]:
        """A step is halved while it raises the objective or, with none, while it turns
        the slope back by more than that was.
        """
        coef = np.pad(start, [(0, 0), (0, len(penalty) - start.shape[1])])
        objective, is_done = self._objective(coef, penalty), False
        for _ in range(_MAX_STEPS):
            slope = self._slope(coef, penalty)
            step = self._step(self.linear(coef), penalty, slope)
            is_done = bool(np.vdot(step, slope) <= _CONVERGED * self.null_deviance)
            for _ in range(_MAX_HALVINGS):
                after = self._objective(coef + step, penalty)
                if is_done or (
                    np.vdot(step, slope + self._slope(coef + step, penalty)) > 0
                    if self.covariance.is_whitened
                    else after <= objective
                ):
                    coef, objective = coef + step, after
                    break
                step /= 2
            else:
                break
            if is_done:
                break
        linear = self.linear(coef)
        deviance = float(self.weights @ self.family.deviances(self.y, linear))
        logs = 2 * float(np.log(self._factor(linear, penalty).diagonal()).sum())
        return Optimum(coef, penalty, deviance, objective, logs), is_done

    def _objective(self, coef: Floats, penalty: Floats) -> float:
        deviances = self.family.deviances(self.y, linear := self.linear(coef))
        misfit: Any = self.weights @ deviances
        if self.covariance.is_whitened:  # That of the deviance residuals.
            residuals = self.pearson(linear)[1].T
            sizes = np.sqrt(np.abs(deviances)) * reciprocal(
                np.linalg.norm(residuals, axis=0)
            )
            misfit = np.sum(self.whiten(residuals * sizes) ** 2)
        return float(misfit + np.sum(penalty * coef**2))

    def _slope(self, coef: Floats, penalty: Floats) -> Floats:
        linear, columns = self.linear(coef), self.columns[:, : len(penalty)]
        if not self.covariance.is_whitened:
            return (
                self.weights * self.family.scores(self.y, linear).T
            ) @ columns - penalty * coef
        roots, residuals = self.pearson(linear)
        slope = self.whiten(residuals.T).ravel() @ self.whitened_columns(roots, columns)
        return slope.reshape(coef.shape) - penalty * coef

    def _step(self, linear: Floats, penalty: Floats, slope: Floats) -> Floats:
        """Return Newton's. For many classes, conjugate gradients with the last factor
        as their preconditioner often save a new one.
        """
        last = self._last_factor.get(slope.size)
        if (
            len(slope) >= _MANY_PREDICTORS
            and last is not None
            and not self.covariance.is_whitened
        ):
            columns = self.columns[:, : len(penalty)]
            information = self._derivatives(linear)[1]

            def times(flat: Floats) -> Floats:
                move = flat.reshape(slope.shape)
                change = (information @ (columns @ move.T)[..., None])[..., 0]
                return (change.T @ columns + penalty * move).ravel()

            operator, inverse = (
                LinearOperator(last.shape, apply, dtype=np.float64)
                for apply in (times, partial(_solved, last))
            )
            options = {"rtol": _FORCING, "maxiter": _MOST_GRADIENTS, "M": inverse}
            step, n_failed = cg(operator, slope.ravel(), **options)
            if not n_failed:
                return np.reshape(step, slope.shape)
        return _solved(self._factor(linear, penalty), slope.ravel()).reshape(
            slope.shape
        )

    @cached_property
    def _last_factor(self) -> dict[int, Floats]:
        return {}

    def _factor(self, linear: Floats, penalty: Floats) -> Floats:
        """Return the lower Cholesky factor of the penalised information."""
        m = linear.shape[1]
        width = len(penalty)
        columns = self.columns[:, : len(penalty)]
        if self.covariance.is_whitened:
            columns = self.whitened_columns(self.pearson(linear)[0], columns)
            hessian = columns.T @ columns
        else:
            information = self._derivatives(linear)[1]
            hessian = np.zeros((m * width, m * width))
            for a in range(m):
                weighted = information[:, a, a:, None] * columns[:, None]
                rows = slice(a * width, (a + 1) * width)
                hessian[rows, a * width :] = columns.T @ weighted.reshape(
                    len(columns), -1
                )
        hessian.flat[:: len(hessian) + 1] += np.tile(penalty, m)
        factor = cholesky(hessian.T, lower=True, overwrite_a=True, check_finite=False)
        self._last_factor[len(factor)] = factor
        return factor


def _solved(factor: Floats, right: Floats) -> Floats:
    return np.asarray(dtrsv(factor, dtrsv(factor, right, lower=1), lower=1, trans=1))


class LinkPath(Newton, PenalisedPath):
    rival = "loo"

    def candidates(self, criterion: str) -> Floats:
        alphas = self._near_minimum(criterion) if self._has_many else self._whole_path()
        scores = [self._reml(alpha) for alpha in alphas]
        if 1 < (best := int(np.argmin(scores))) < len(alphas) - 1:
            above, middle, below = scores[best - 1 : best + 2]
            to_vertex = (below - above) / (2 * (above - 2 * middle + below))
            alphas.append(alphas[best] * _STEP**to_vertex)
        return np.unique(alphas)

    @property
    def _has_many(self) -> bool:
        return len(self.at(np.inf).coef) >= _MANY_PREDICTORS

    def _whole_path(self) -> list[float]:
        sizes, alphas = self.information * self.design.spectrum.eigenvalues, [np.inf]
        alpha = _ABOVE * sizes.max(initial=0)
        while alpha > _BELOW * sizes.min(initial=np.inf):
            if self._residual_df(self.at(alpha)) < 1:
                break
            alphas.append(alpha)
            if self._is_saturated(alpha):
                break
            alpha /= _STEP
        return alphas

    def _near_minimum(self, criterion: str) -> list[float]:
        """Walk downhill from the best ridge for least squares on the indicators, until
        the criterion has risen on both sides.
        """
        if not (sizes := self.information * self.design.spectrum.eigenvalues).size:
            return [np.inf]
        count = round(
            np.log(_ABOVE * sizes.max() / (_BELOW * sizes.min())) / np.log(_STEP)
        )
        grid = _ABOVE * sizes.max() / _STEP ** np.arange(count)
        plain = (GaussianPath(self.design, self.covariance, y) for y in self.all_y.T)
        low = high = int(
            np.argmin(sum(k.score("reml", grid / self.information) for k in plain))
        )
        while True:
            best = low + self.score(criterion, grid[low : high + 1]).argmin()
            if best == low > 0:
                low -= 1
            elif best == high < count - 1 and not self._is_saturated(grid[high]):
                high += 1
            else:
                return [np.inf, *grid[low : high + 1]]

    def _is_saturated(self, alpha: float) -> bool:
        return (
            not self._is_counts
            and self.at(alpha).deviance < _SATURATED * self.null_deviance
        )

    @cached_property
    def _scores(self) -> dict[tuple[str, float], float]:
        return {}

    def score(self, criterion: str, alphas: Floats) -> Floats:
        # Each fit starts from that at the next larger penalty.
        for alpha in alphas[::-1]:
            if (criterion, alpha) not in self._scores:
                self._scores[criterion, alpha] = getattr(self, f"_{criterion}")(alpha)
        return np.array([self._scores[criterion, alpha] for alpha in alphas])

    def doubts_reml(self, alphas: Floats) -> bool:
        if self._has_many:
            alphas = np.union1d(alphas, self._near_minimum("loo"))
        losses, best = self.score("loo", alphas), last_best(self.score("reml", alphas))
        limit = VERY_STRONG_DEVIANCE * self.dispersion(alphas[best])
        is_worse = (
            self.covariance.effective_size * (losses[best] - losses.min()) > limit
        )
        # Laplace's approximation fails once the classes are separated.
        return bool(is_worse or self._is_saturated(alphas[best]))

    def deviances(self, alpha: float) -> tuple[float, float]:
        return self.null_deviance, self.at(alpha).deviance

    def held_out_linear(self, alpha: float) -> Floats:
        fit = self.at(alpha)
        return np.where(
            self.is_predictable[:, None], self.left_out(fit), self.linear(fit.coef)
        )

    def held_out_errors(self, alpha: float) -> Floats:
        return self.pearson(self.held_out_linear(alpha))[1]

    def held_out_error(self, alpha: float) -> float:
        errors = self.y - self.family.mean(self.held_out_linear(alpha))
        return float(np.average(np.sum(errors**2, axis=1), weights=self.weights))

    def mean_variance(self, alpha: float) -> float:
        means = self.family.mean(self.linear(self.at(alpha).coef))[:, 0]
        return self.dispersion(alpha) * float(np.average(means, weights=self.weights))

    @property
    def least_dispersion(self) -> float:
        return 1.0 if self.usual_dispersion == 1 else 1e-12 * self.usual_dispersion

    def dispersion(self, alpha: float) -> float:
        if not self._is_counts:
            return 1.0
        fit = self.at(alpha)
        squares = self.weights @ self.pearson(self.linear(fit.coef))[1][:, 0] ** 2
        return max(
            self.least_dispersion, float(squares) / max(self._residual_df(fit), 1)
        )

    @property
    def _is_counts(self) -> bool:
        return isinstance(self.family, Poisson)

    def coefficients(self, alpha: float) -> tuple[Floats, Floats]:
        if (fit := self.at(alpha)) in self.unconverged:
            warn(
                f"The fit at alpha={alpha:.3g} did not converge, and is the last of "
                "Newton's steps. Give a larger alpha, or fewer terms.",
                ConvergenceWarning,
            )
        return fit.coef @ self.directions[:, : fit.coef.shape[1]].T, self.family.outputs

    def working(
        self, alpha: float, plausible: Floats, is_robust: bool
    ) -> WorkingRegression:
        fit, columns = self.at(alpha), self.covariance.columns(self.rows)
        m, width = fit.coef.shape
        roots, residuals = self.pearson(self.linear(fit.coef))
        require_memory(
            4.0 * columns.size * m * m,
            f"The standard errors of {m * columns.shape[1]:,} coefficients",
            "Use fewer classes or samples, or a smaller basis.",
        )
        whitened = self.whitened_columns(roots, columns)
        y = whitened @ (fit.coef @ self.directions[:, :width].T).ravel()
        y += self.whiten(residuals.T).ravel()
        units = self.covariance.units(self.held_out_errors(alpha))
        crossing = None if units.crossing is None else np.tile(units.crossing, m)
        units = Units(np.tile(units.labels, m), units.block_length, crossing)
        # A weak prior enters as pseudo-observations of zero.
        weak = fit.penalty[: self.design.n_free if alpha else width]
        coordinates = (
            self.whiten(self.columns[:, : len(weak)].T) @ self.whiten(columns.T).T
        )
        priors = np.kron(np.eye(m), (np.sqrt(weak)[:, None] * coordinates)[weak > 0])
        free, penalised = (
            sparse.kron(sparse.eye_array(m), directions, "csr")
            for directions in (self.design.free, self.design.penalised)
        )
        return WorkingRegression(
            PenalisedDesign(
                np.vstack([whitened, priors / self.size]),
                free,
                penalised,
                m * self.size,
            ),
            np.pad(y, (0, len(priors))),
            alpha * self.scale,
            plausible * self.scale,
            units.with_added(len(priors)),
            float(np.sqrt(self.dispersion(alpha))),
            max(self._residual_df(fit), 1),
            is_robust,
            roots * self.covariance.roots[:, None, None],
        )

    def _residual_df(self, fit: Optimum) -> float:
        return self.size - self.df(fit) / len(fit.coef)

    def _df(self, alpha: float) -> float:
        return self.df(self.at(alpha))

    def _reml(self, alpha: float) -> float:
        """Return Laplace's approximation, at the likeliest dispersion (Wood, 2011)."""
        if not alpha:
            return np.inf
        fit, n_free, dispersion = self.at(alpha), self.design.n_free, 1.0
        if self._is_counts:
            dispersion = max(
                self.least_dispersion, fit.objective / (self.size - n_free)
            )
        volume = (
            fit.log_determinant - len(fit.coef) * np.log(fit.penalty[n_free:]).sum()
        )
        misfit = fit.objective / dispersion + (self.size - n_free) * np.log(dispersion)
        return float(misfit + volume) / 2

    def _gcv(self, alpha: float) -> float:
        fit = self.at(alpha)
        return self.size * fit.deviance / max(self._residual_df(fit), 1e-9) ** 2

    def _loo(self, alpha: float) -> float:
        self._df(alpha)  # While the root that both need is at hand.
        deviances = self.family.deviances(self.y, self.held_out_linear(alpha))
        return float(np.average(deviances, weights=self.weights * self.is_predictable))
