"""The fits of counts or classes along a penalty's path."""

import numpy as np

from ..._core.memory import require_memory
from ..._core.scaling import reciprocal
from ..._core.spectrum import Spectrum
from ..._core.typing import Floats
from ..._stats.units import Units
from ..tuning import last_best
from .choice import VERY_STRONG_DEVIANCE, PenalisedPath
from .fit import LinearFit, LinearPredictor, Sampling, WorkingRegression, narrow_root
from .newton import MANY_PREDICTORS, NewtonPath, Optimum
from .ridge import ResponsePath

_STEP = 10**0.5
_ABOVE, _BELOW = 1e3, 1e-2  # How far the search reaches beyond the eigenvalues.
_SATURATED = 1e-3  # A fit that leaves less of the deviance has nothing more to find.


class LinkPath(NewtonPath, PenalisedPath):
    rival = "loo"

    def candidates(self, criterion: str) -> Floats:
        if len(self.at(np.inf).coef) < MANY_PREDICTORS:
            alphas = self._whole_path()
        else:
            alphas = self._near_minimum(criterion)
        scores = [self._reml(alpha) for alpha in alphas]
        if 1 < (best := int(np.argmin(scores))) < len(alphas) - 1:
            above, middle, below = scores[best - 1 : best + 2]
            shift = (below - above) / (
                2 * (above - 2 * middle + below)
            )  # To the vertex.
            alphas.append(alphas[best] * _STEP**shift)
        return np.unique(alphas)

    def _whole_path(self) -> list[float]:
        sizes, alphas = self.information * self.path.eigenvalues, [np.inf]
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
        sizes = self.information * self.path.eigenvalues
        if not sizes.size:
            return [np.inf]
        count = round(
            np.log(_ABOVE * sizes.max() / (_BELOW * sizes.min())) / np.log(_STEP)
        )
        grid = _ABOVE * sizes.max() / _STEP ** np.arange(count)
        plain = (ResponsePath(self.path, own) for own in self.path_y.T)
        low = high = int(
            np.argmin(sum(own.score("reml", grid / self.information) for own in plain))
        )
        while True:
            scores = self.score(criterion, grid[low : high + 1])
            if low > 0 and scores.argmin() == 0:
                low -= 1
            elif (
                high < count - 1
                and scores.argmin() == high - low
                and not self._is_saturated(grid[high])
            ):
                high += 1
            else:
                return [np.inf, *grid[low : high + 1]]

    def _is_saturated(self, alpha: float) -> bool:
        is_classes = self.likelihood.least_dispersion is None
        return is_classes and self.at(alpha).deviance < _SATURATED * self.null_deviance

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
        if len(self.at(np.inf).coef) >= MANY_PREDICTORS:
            alphas = np.union1d(alphas, self._near_minimum("loo"))
        losses, own = self.score("loo", alphas), last_best(self.score("reml", alphas))
        limit = VERY_STRONG_DEVIANCE * self.dispersion(alphas[own])
        is_worse = self.size * (losses[own] - losses.min()) > limit
        # Laplace's approximation fails once the classes are separated.
        return bool(is_worse or self._is_saturated(alphas[own]))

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

    def predictors(self, alpha: float) -> list[LinearPredictor]:
        """Return the fits without their errors, which take far longer."""
        coef = self.at(alpha).coef
        rows = self.likelihood.outputs @ coef @ self.directions[:, : coef.shape[1]].T
        return [LinearPredictor(own[0], own[1:]) for own in rows]

    def fits(self, alpha: float, plausible: Floats, is_robust: bool) -> list[LinearFit]:
        fit, deviation = self.at(alpha), np.sqrt(self.dispersion(alpha))
        regression, to_coef = self._last_step(fit)
        units = self.independent_units(alpha)
        units = units.take(np.arange(len(self.y)).repeat(len(fit.coef)))
        residual_df = max(self._residual_df(fit), 1)
        sampling = Sampling(regression, units, deviation, residual_df, is_robust)
        # Directions that the data do not have keep the prior's spread.
        variance = np.mean(reciprocal(plausible)) * self.path.total_weight / self.size
        outputs, (distinct, counts) = (
            self.likelihood.outputs,
            np.unique(plausible, return_counts=True),
        )

        def shown(matrix: Floats) -> Floats:
            """Turn rows for the path's coefficients into each output's, for the level
            and the columns.
            """
            own = np.tensordot(
                outputs, matrix.reshape(len(fit.coef), -1, matrix.shape[1]), 1
            )
            return self.directions[:, : own.shape[1]] @ own

        coefs, biases = shown(fit.coef.reshape(-1, 1)), []
        for own, share in zip(
            map(self.at, distinct), counts / len(plausible), strict=True
        ):
            root, priors = self.root(own), np.sqrt(np.tile(own.penalty, len(own.coef)))
            moves = shown(own.coef.reshape(-1, 1)) - coefs
            bias = np.dstack([moves, shown(root @ root.T) * (deviation * priors)])
            biases.append([narrow_root(np.sqrt(share) * one) for one in bias])
        return [
            LinearFit(
                coef.item(0),
                coef[1:, 0],
                directions,
                sampling,
                narrow_root(np.hstack(bias)),
                self.path.unseen,
                float(deviation * np.linalg.norm(output) * np.sqrt(variance)),
            )
            for output, coef, directions, *bias in zip(
                outputs, coefs, shown(to_coef), *biases, strict=True
            )
        ]

    def _last_step(self, fit: Optimum) -> tuple[WorkingRegression, Floats]:
        """Return the last Newton step's regression, and the map from its coefficients
        to the path's.
        """
        (m, width), linear = fit.coef.shape, self.linear(fit)
        require_memory(
            4.0 * len(linear) * m * m * width,
            f"The standard errors of {m * width:,} coefficients",
            "Use fewer classes or samples, or a smaller basis.",
        )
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
        return self.size - self.df(fit) / len(fit.coef)

    def _df(self, alpha: float) -> float:
        return self.df(self.at(alpha))

    def _reml(self, alpha: float) -> float:
        """Return Laplace's approximation, at the likeliest dispersion (Wood, 2011)."""
        fit, least = self.at(alpha), self.likelihood.least_dispersion
        if not alpha:
            return np.inf
        n_contrasts = self.size - self.n_free
        dispersion = 1.0 if least is None else max(least, fit.objective / n_contrasts)
        volume = fit.log_determinant
        volume -= len(fit.coef) * np.log(fit.penalty[self.n_free :]).sum()
        misfit = fit.objective / dispersion + n_contrasts * np.log(dispersion)
        return float(misfit + volume) / 2

    def _gcv(self, alpha: float) -> float:
        fit = self.at(alpha)
        return self.size * fit.deviance / max(self._residual_df(fit), 1e-9) ** 2

    def _loo(self, alpha: float) -> float:
        self._df(alpha)  # While the root that both need is at hand.
        deviances = self.likelihood.deviances(self.y, self.left_out(self.at(alpha)))
        # The only sample of a category has no prediction once it is left out.
        weights = self.weights * self.path.is_predictable
        return float(np.average(deviances, weights=weights))
