"""Models of counts and classes: the choice of the penalty, and the chosen fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ..._core.scaling import reciprocal
from ..._core.typing import Floats
from ..._stats.dependence import is_sorted
from ..tuning import last_best, plausible_penalties
from .coefficients import narrow_root
from .correlation import serial_inflation
from .newton import LinkPath, Optimum
from .ridge import OVERRULING_DEVIANCE, Unseen, preferred

_STEP = 10**0.5
_ABOVE, _BELOW = 1e3, 1e-2  # How far the search reaches beyond the eigenvalues.
_SATURATED = 1e-3  # A fit that leaves less of the deviance has nothing more to find.


@dataclass(frozen=True, eq=False)
class LinkEffect:
    """One linear predictor, on standard columns. Roots begin with the level's row."""

    level: float
    coef: Floats
    sampling_root: Floats
    posterior_root: Floats
    unseen: Unseen
    prior_error: float
    residual_df: float

    def predict(self, rows: Floats) -> Floats:
        return self.level + rows @ self.coef

    def error_root(self, rows: Floats, bayesian: bool = True) -> Floats:
        if not bayesian:
            return rows @ self.sampling_root[1:]
        prior = self.prior_error * self.unseen.of(rows)
        return np.hstack([rows @ self.posterior_root[1:], prior])

    def standard_errors(self, rows: Floats) -> Floats:
        root = self.error_root(rows)
        root[:, : self.posterior_root.shape[1]] += self.posterior_root[0]
        return np.linalg.norm(root, axis=1)


@dataclass(frozen=True, eq=False)
class LinkFit:
    effects: list[LinkEffect]
    place: int  # Of the path that was chosen.
    criterion: str
    table: pd.DataFrame
    best: int  # Its row.
    df: float
    dispersion: float
    deviance_explained: float
    held_out: Floats  # The distinct samples' means when their units are left out.
    errors: Floats  # Their standard residuals; 0 if the samples are sorted by response.

    @classmethod
    def choose(
        cls,
        paths: Sequence[LinkPath],
        rows: Floats,
        alphas: Floats | None,
        criterion: str,
    ) -> Self:
        """Choose among paths, of which the first is preferred, and along one."""
        tried = [_candidates(p) if alphas is None else alphas[::-1] for p in paths]
        lowest = [
            min(_reml(path, alpha) for alpha in own)
            for path, own in zip(paths, tried, strict=True)
        ]
        path = paths[place := preferred(lowest)]
        table = pd.DataFrame([_row(path, alpha) for alpha in tried[place][::-1]])
        best = last_best(table["reml" if criterion == "auto" else criterion].to_numpy())
        trusts_prior = criterion == "reml"
        if criterion == "auto":
            likeliest, (best, trusts_prior) = best, _automatic(path, table, best)
            criterion = "reml" if best == likeliest else "loo"
        alpha = float(table["alpha"][best])

        fit, dispersion = path.at(alpha), _dispersion(path, alpha)
        left_out = path.left_out(fit)
        errors = path.pearson(left_out) * (not is_sorted(path.y))
        inflation = serial_inflation(errors, rows, path.path.weights)[0]
        is_open = alphas is None and trusts_prior
        others = plausible_penalties(table) if is_open else np.array([alpha])
        return cls(
            _effects(path, alpha, others, dispersion, inflation),
            place,
            criterion,
            table,
            best,
            fit.df,
            dispersion,
            1 - fit.deviance / path.null_deviance if path.null_deviance else 0.0,
            path.likelihood.means(left_out),
            errors,
        )

    @property
    def alpha(self) -> float:
        return float(self.table["alpha"][self.best])


def _automatic(path: LinkPath, table: pd.DataFrame, likeliest: int) -> tuple[int, bool]:
    """Return the row to choose, and whether the prior still seems right."""
    losses, alphas = table["loo"].to_numpy(), table["alpha"].to_numpy()
    lowest = last_best(losses)
    limit = OVERRULING_DEVIANCE * _dispersion(path, alphas[likeliest])
    if path.size * (losses[likeliest] - losses[lowest]) > limit:
        return lowest, False
    # Groups tell at least what their effective size says, and at most what as many
    # independent samples would. Between those two choices, leaving groups out decides.
    gain = len(path.y) / path.size
    first = last_best(np.array([_reml(path, alpha, gain) for alpha in alphas]))
    first = min(first, likeliest)
    return first + last_best(losses[first : likeliest + 1]), True


def _candidates(path: LinkPath) -> Floats:
    """Return falling penalties from infinity on, with the likeliest one."""
    sizes, alphas = path.information * path.path.eigenvalues, [np.inf]
    alpha = _ABOVE * sizes.max(initial=0)
    while alpha > _BELOW * sizes.min(initial=np.inf):
        fit = path.at(alpha)
        if _residual_df(path, fit) < 1:
            break
        alphas.append(alpha)
        is_classes = path.likelihood.least_dispersion is None
        if is_classes and fit.deviance < _SATURATED * path.null_deviance:
            break
        alpha /= _STEP
    scores = [_reml(path, alpha) for alpha in alphas]
    if 1 < (best := int(np.argmin(scores))) < len(alphas) - 1:
        above, middle, below = scores[best - 1 : best + 2]
        shift = (below - above) / (2 * (above - 2 * middle + below))  # To the vertex.
        alphas.append(alphas[best] * _STEP**shift)
    return np.unique(alphas)[::-1]


def _residual_df(path: LinkPath, fit: Optimum) -> float:
    return path.size - fit.df / len(fit.coef)


def _reml(path: LinkPath, alpha: float, gain: float = 1.0) -> float:
    """Return Laplace's approximation, at the likeliest dispersion, if each sample
    counted `gain` times.
    """
    fit, least = path.at(alpha), path.likelihood.least_dispersion
    if not alpha:
        return np.inf
    n_contrasts = path.size - path.n_free
    dispersion = 1.0 if least is None else max(least, fit.objective / n_contrasts)
    volume = -2 * np.log(np.diag(fit.root)).sum()
    volume -= len(fit.coef) * np.log(fit.penalty[path.n_free :]).sum()
    misfit = fit.objective / dispersion + n_contrasts * np.log(dispersion)
    return float(gain * misfit + volume) / 2


def _row(path: LinkPath, alpha: float) -> dict[str, float]:
    fit, ridge = path.at(alpha), path.path
    # The only sample of a category has no prediction once it is left out.
    places = np.searchsorted(np.flatnonzero(ridge.used), ridge.weights.distinct)
    deviances = path.likelihood.deviances(path.y, path.left_out(fit))
    return {
        "alpha": alpha,
        "df": fit.df,
        "reml": _reml(path, alpha),
        "gcv": path.size * fit.deviance / max(_residual_df(path, fit), 1e-9) ** 2,
        "loo": np.average(
            deviances, weights=path.weights * ridge.is_predictable[places]
        ),
    }


def _dispersion(path: LinkPath, alpha: float) -> float:
    fit, least = path.at(alpha), path.likelihood.least_dispersion
    if least is None:
        return 1.0
    squares = np.sum(path.pearson(path.linear(fit)) ** 2)
    return max(least, float(squares) / max(_residual_df(path, fit), 1))


def _effects(
    path: LinkPath, alpha: float, plausible: Floats, dispersion: float, inflation: float
) -> list[LinkEffect]:
    """Return the fit at one penalty, with the posterior over some plausible ones."""
    fit, ridge, deviation = path.at(alpha), path.path, np.sqrt(dispersion)
    penalty = np.tile(fit.penalty, len(fit.coef))
    shrinkage, axes = np.linalg.eigh((fit.root.T * penalty) @ fit.root)
    sampling = fit.root @ (axes * np.sqrt(np.maximum(1 - shrinkage, 0)))
    # Directions that the data do not have keep the prior's spread.
    variance = np.mean(reciprocal(plausible)) * ridge.total_weight / path.size

    def shown(output: Floats, matrix: Floats) -> Floats:
        """Turn rows for the path's coefficients into the level's and columns'."""
        own = np.tensordot(output, matrix.reshape(len(output), -1, matrix.shape[1]), 1)
        return path.directions[:, : len(own)] @ own

    effects = []
    for output in path.likelihood.outputs:
        coef, parts = shown(output, fit.coef.reshape(-1, 1)), []
        for other in map(path.at, plausible):
            parts.append(deviation * inflation * shown(output, other.root))
            parts.append(shown(output, other.coef.reshape(-1, 1)) - coef)
        posterior = np.hstack(parts) / np.sqrt(len(plausible))
        effects.append(
            LinkEffect(
                coef.item(0),
                coef[1:, 0],
                deviation * shown(output, sampling),
                narrow_root(posterior),
                ridge.unseen,
                float(deviation * np.linalg.norm(output) * np.sqrt(variance)),
                max(_residual_df(path, fit), 1),
            )
        )
    return effects
