"""The fits of counts or classes along a penalty's path."""

import numpy as np

from ..._core.scaling import reciprocal
from ..._core.spectrum import Spectrum
from ..._core.typing import Floats
from ..._stats.units import Units
from ..tuning import last_best
from .choice import VERY_STRONG_DEVIANCE, PenalisedPath
from .fit import LinearFit, Sampling, WorkingRegression, narrow_root
from .newton import NewtonPath, Optimum
from .ridge import ResponsePath

_STEP = 10**0.5
_ABOVE, _BELOW = 1e3, 1e-2  # How far the search reaches beyond the eigenvalues.
_SATURATED = 1e-3  # A fit that leaves less of the deviance has nothing more to find.


class LinkPath(NewtonPath, PenalisedPath):
    rival = "loo"

    def candidates(self, criterion: str) -> Floats:
        sizes, alphas = self.information * self.path.eigenvalues, [np.inf]
        alpha = _ABOVE * sizes.max(initial=0)
        while alpha > _BELOW * sizes.min(initial=np.inf):
            fit = self.at(alpha)
            if self._residual_df(fit) < 1:
                break
            alphas.append(alpha)
            is_classes = self.likelihood.least_dispersion is None
            if is_classes and fit.deviance < _SATURATED * self.null_deviance:
                break
            alpha /= _STEP
        scores = [self._reml(alpha) for alpha in alphas]
        if 1 < (best := int(np.argmin(scores))) < len(alphas) - 1:
            above, middle, below = scores[best - 1 : best + 2]
            shift = (below - above) / (
                2 * (above - 2 * middle + below)
            )  # To the vertex.
            alphas.append(alphas[best] * _STEP**shift)
        return np.unique(alphas)

    def score(self, criterion: str, alphas: Floats) -> Floats:
        # Each fit starts from that at the next larger penalty.
        for alpha in alphas[::-1]:
            if (criterion, alpha) not in self.scores:
                self.scores[criterion, alpha] = getattr(self, f"_{criterion}")(alpha)
        return np.array([self.scores[criterion, alpha] for alpha in alphas])

    def table(self, alphas: Floats) -> dict[str, Floats]:
        return {"alpha": alphas} | {
            name: self.score(name, alphas) for name in ("df", "reml", "gcv", "loo")
        }

    def doubts_reml(self, alphas: Floats) -> bool:
        losses, own = self.score("loo", alphas), last_best(self.score("reml", alphas))
        limit = VERY_STRONG_DEVIANCE * self.dispersion(alphas[own])
        return bool(self.size * (losses[own] - losses.min()) > limit)

    def deviances(self, alpha: float) -> tuple[float, float]:
        return self.null_deviance, self.at(alpha).deviance

    def held_out_means(self, alpha: float) -> Floats:
        return self.likelihood.means(self.left_out(self.at(alpha)))

    def held_out_error(self, alpha: float) -> float:
        squares = np.sum((self.y - self.held_out_means(alpha)) ** 2, axis=1)
        return float(np.average(squares, weights=self.weights))

    def mean_variance(self, alpha: float) -> float:
        means = self.likelihood.means(self.linear(self.at(alpha)))
        return self.dispersion(alpha) * float(
            np.average(means[:, 0], weights=self.weights)
        )

    def working(self, alpha: float) -> WorkingRegression:
        """Return the first Newton step's, which is least squares of y itself."""
        return ResponsePath(self.path, self.path_y[:, 0]).working(
            alpha / self.information
        )

    def dispersion(self, alpha: float) -> float:
        fit, least = self.at(alpha), self.likelihood.least_dispersion
        if least is None:
            return 1.0
        squares = np.sum(self.pearson(self.linear(fit)) ** 2)
        return max(least, float(squares) / max(self._residual_df(fit), 1))

    def held_out_errors(self, alpha: float) -> Floats:
        """Return Pearson's residuals of left-out units."""
        return self.pearson(self.left_out(self.at(alpha)))

    def independent_units(self, alpha: float) -> Units:
        return self.path.units(self.held_out_errors(alpha))

    def fits(self, alpha: float, plausible: Floats, is_robust: bool) -> list[LinearFit]:
        fit, deviation = self.at(alpha), np.sqrt(self.dispersion(alpha))
        regression, to_coef = self._last_step(fit)
        units = self.independent_units(alpha)
        units = units.take(np.arange(len(self.y)).repeat(len(fit.coef)))
        residual_df = max(self._residual_df(fit), 1)
        sampling = Sampling(regression, units, deviation, residual_df, is_robust)
        # Directions that the data do not have keep the prior's spread.
        variance = np.mean(reciprocal(plausible)) * self.path.total_weight / self.size
        biases = [
            own.root
            @ (own.root.T * (deviation * np.sqrt(np.tile(own.penalty, len(own.coef)))))
            for own in map(self.at, plausible)
        ]

        def shown(output: Floats, matrix: Floats) -> Floats:
            """Turn rows for the path's coefficients into the level's and columns'."""
            own = np.tensordot(
                output, matrix.reshape(len(output), -1, matrix.shape[1]), 1
            )
            return self.directions[:, : len(own)] @ own

        fits = []
        for output in self.likelihood.outputs:
            coef = shown(output, fit.coef.reshape(-1, 1))
            parts = [
                shown(output, self.at(own).coef.reshape(-1, 1)) - coef
                for own in plausible
            ]
            bias = np.hstack(parts + [shown(output, own) for own in biases])
            fits.append(
                LinearFit(
                    coef.item(0),
                    coef[1:, 0],
                    shown(output, to_coef),
                    sampling,
                    narrow_root(bias / np.sqrt(len(plausible))),
                    self.path.unseen,
                    float(deviation * np.linalg.norm(output) * np.sqrt(variance)),
                )
            )
        return fits

    def _last_step(self, fit: Optimum) -> tuple[WorkingRegression, Floats]:
        """Return the last Newton step's regression, and the map from its coefficients
        to the path's.
        """
        (m, width), linear = fit.coef.shape, self.linear(fit)
        roots = np.linalg.cholesky(self.derivatives(linear)[1])
        columns = np.einsum("nab,nj->ajnb", roots, self.columns[:, :width])
        columns, penalty = columns.reshape(m * width, -1), np.tile(fit.penalty, m)
        y = fit.coef.ravel() @ columns + self.pearson(linear).ravel()
        is_penalised = np.tile(np.arange(width) >= self.n_free, m) & (penalty > 0)
        gains = np.where(is_penalised, reciprocal(np.sqrt(penalty)), 1)
        spectrum = Spectrum.exact((gains[:, None] * columns)[is_penalised])
        regression = WorkingRegression(
            columns[~is_penalised], penalty[~is_penalised], spectrum, 1.0, y
        )
        return regression, np.diag(gains)[:, np.argsort(is_penalised, kind="stable")]

    def _residual_df(self, fit: Optimum) -> float:
        return self.size - fit.df / len(fit.coef)

    def _df(self, alpha: float) -> float:
        return self.at(alpha).df

    def _reml(self, alpha: float) -> float:
        """Return Laplace's approximation, at the likeliest dispersion (Wood, 2011)."""
        fit, least = self.at(alpha), self.likelihood.least_dispersion
        if not alpha:
            return np.inf
        n_contrasts = self.size - self.n_free
        dispersion = 1.0 if least is None else max(least, fit.objective / n_contrasts)
        volume = -2 * np.log(np.diag(fit.root)).sum()
        volume -= len(fit.coef) * np.log(fit.penalty[self.n_free :]).sum()
        misfit = fit.objective / dispersion + n_contrasts * np.log(dispersion)
        return float(misfit + volume) / 2

    def _gcv(self, alpha: float) -> float:
        fit = self.at(alpha)
        return self.size * fit.deviance / max(self._residual_df(fit), 1e-9) ** 2

    def _loo(self, alpha: float) -> float:
        deviances = self.likelihood.deviances(self.y, self.left_out(self.at(alpha)))
        # The only sample of a category has no prediction once it is left out.
        is_predictable = self.path.is_predictable[self.path.distinct]
        return float(np.average(deviances, weights=self.weights * is_predictable))
