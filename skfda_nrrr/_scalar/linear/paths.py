"""A response's fits along a penalty, and the choice among them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._core.deferred import Forgetful
from ..._core.memory import in_batches
from ..._core.ridge import NO_SLACK
from ..._core.threads import single_blas_thread
from ..._core.typing import Bools, Floats
from ..._core.weights import Weights, weighted_mean
from ..._data.grouping import Grouping, lies_within
from ..._glm import reml
from ..._glm.observed import OnGrid
from ..._glm.random_effects import RandomEffects, weighting_misleads
from ..._glm.sections import PointDesign
from ..._stats.held_out import effective_size
from ..._stats.units import Units
from ..tuning import last_best, plausible_penalties, search_log_scale
from .fit import LinearFit, Maps, PenalisedDesign, WorkingCovariance, WorkingRegression

CRITERIA = ("reml", "gcv", "loo")
# Logarithms of the Bayes factors that Kass and Raftery (1995) call strong evidence, and
# twice that for very strong evidence. A rougher prior needs the first to replace the
# smooth one, and a held-out error the second to overrule REML.
STRONG_EVIDENCE, VERY_STRONG_DEVIANCE = 3.0, 10.0
# The automatic search reaches this factor beyond the squared singular values.
_MARGIN = 1e6
_ALPHA_TOLERANCE = 1e-7


class PenalisedPath(ABC):
    """The fits to one response at every weight of one penalty."""

    design: PenalisedDesign
    covariance: WorkingCovariance
    rival: str  # The criterion that may overrule REML.

    @abstractmethod
    def candidates(self, criterion: str) -> Floats:
        """Return rising penalties from next to none up to infinity, with the best."""

    @abstractmethod
    def score(self, criterion: str, alphas: Floats) -> Floats:
        """Return "df" or a criterion, of which lower is better and infinite is no
        fit.
        """

    @abstractmethod
    def doubts_reml(self, alphas: Floats) -> bool:
        """Tell whether REML's choice predicts too badly to keep."""

    @abstractmethod
    def coefficients(self, alpha: float) -> tuple[Floats, Floats]:
        """Return the linear predictors', and the mixtures of those that users see."""

    @abstractmethod
    def working(
        self, alpha: float, plausible: Floats, is_robust: bool
    ) -> WorkingRegression: ...

    @abstractmethod
    def deviances(self, alpha: float) -> tuple[float, float]:
        """Return those of the mean and of the fit."""

    @abstractmethod
    def held_out_errors(self, alpha: float) -> Floats:
        """Return the used samples' (samples, any) errors when their unit is left
        out.
        """

    @abstractmethod
    def held_out_error(self, alpha: float) -> float:
        """Return the mean squared error of left-out units."""

    @abstractmethod
    def mean_variance(self, alpha: float) -> float:
        """Return the variance of a usual response about its mean."""

    def table(self, alphas: Floats) -> dict[str, Floats]:
        return {"alpha": alphas} | {k: self.score(k, alphas) for k in ("df", *CRITERIA)}

    def best(self, criterion: str, alphas: Floats) -> float:
        """Return the best of some sorted penalties: the largest, if several tie."""
        return float(alphas[last_best(self.score(criterion, alphas))])

    @property
    def is_predictable(self) -> Bools:
        """The only sample of a category has no prediction once it is left out."""
        leverages = np.sum(self.design.free_vectors**2, axis=0)
        return leverages[: self.covariance.weights.size] < 1 - 10 * NO_SLACK


class GaussianPath(PenalisedPath):
    """Minimises Σ w (y - fit)² + alpha |b|², for y of all samples."""

    def __init__(
        self, design: PenalisedDesign, covariance: WorkingCovariance, y: Floats
    ) -> None:
        self.design = design
        self.covariance = covariance
        self.rival = rival_of(covariance)
        self._level = float(covariance.weights.mean(y)) * covariance.has_intercept
        self.y = covariance.whiten(y[covariance.weights.used] - self._level)
        self.ridge = design.path(self.y, covariance.size)

    def score(self, criterion: str, alphas: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = getattr(self, f"_{criterion}")(alphas)
        return np.where(np.isnan(scores), np.inf, scores)

    def _df(self, alphas: Floats) -> Floats:
        return self.covariance.size - self.ridge.residual_df(alphas)

    def _gcv(self, alphas: Floats) -> Floats:
        return self.ridge.gcv(alphas) * (
            self.covariance.size**2 / self.covariance.total_weight
        )

    def _reml(self, alphas: Floats) -> Floats:
        """With its constant, for weights that average 1."""
        size, spare = self.covariance.size, self.ridge.n_spare
        scale = 2 * np.pi * np.e * size / (spare * self.covariance.total_weight)
        return (self.ridge.reml(alphas) + spare * np.log(scale) + np.log(size)) / 2

    def _loo(self, alphas: Floats) -> Floats:
        parts = in_batches(len(alphas), len(self.y))
        return np.concatenate(
            [self.mean_square(self._left_out(alphas[k])) for k in parts]
        )

    def _left_out(self, alphas: Floats) -> Floats:
        given = alphas, self.design.free_vectors, self.covariance.together
        return self.ridge.left_out(*given)[:, 0]

    def mean_square(self, left_out: Floats) -> Floats:
        """Take (fits, whitened rows) residuals."""
        weights = self.covariance.roots[kept := self.is_predictable] ** 2
        squares = self.covariance.restore(left_out)[:, kept] ** 2 @ weights
        return (squares + self.ridge.unexplained) / weights.sum()

    def candidates(self, criterion: str) -> Floats:
        if not len(eigenvalues := self.design.spectrum.eigenvalues):
            return np.array([np.inf])
        low, high = eigenvalues.min() / _MARGIN, eigenvalues.max() * _MARGIN
        alphas = search_log_scale(
            partial(self.score, criterion), low, high, _ALPHA_TOLERANCE
        )
        alphas = np.append(alphas, np.inf)
        # Near interpolation every criterion is 0 / 0, and says nothing of new data.
        return alphas[self.ridge.residual_df(alphas) >= 1]

    def doubts_reml(self, alphas: Floats) -> bool:
        by_reml, by_rival = (
            self.table(np.array([self.best(name, alphas)]))
            for name in ("reml", self.rival)
        )
        return rival_overrules(by_reml, by_rival, self.covariance)

    def held_out_errors(self, alpha: float) -> Floats:
        errors = self._left_out(np.array([alpha]))
        return self.covariance.restore(np.where(np.isfinite(errors), errors, 0)).T

    def held_out_error(self, alpha: float) -> float:
        return self.score("loo", np.array([alpha])).item()

    def mean_variance(self, alpha: float) -> float:
        """Return that of an error of average weight."""
        variance = self.deviances(alpha)[1] / self._residual_df(alpha)
        return variance * self.covariance.size / self.covariance.total_weight

    def deviances(self, alpha: float) -> tuple[float, float]:
        ones = self.design.columns[:, 0]
        about_mean = self.y - ones * (ones @ self.y) / (ones @ ones or 1.0)
        return float(about_mean @ about_mean), self.ridge.rss(np.array([alpha])).item()

    def hat_matrix(self, alpha: float, rows: Floats) -> Floats:
        """Return the map from the training responses to their fitted values."""
        covariance, used = self.covariance, self.covariance.weights.used
        smoother = np.zeros((len(self.design.directions), len(rows)))
        smoother[:, used] = (
            self.design.smoother(alpha) @ covariance.whiten(np.eye(len(used))).T
        )
        return smoother[0] + rows @ smoother[1:]

    def coefficients(self, alpha: float) -> tuple[Floats, Floats]:
        coef = self.design.free_directions @ (self.design.free_vectors @ self.y)
        coef += self.design.directions @ self.ridge.coef(alpha)[0]
        coef[0] += self._level
        return coef[None], np.ones((1, 1))

    def working(
        self, alpha: float, plausible: Floats, is_robust: bool
    ) -> WorkingRegression:
        residual_df = self._residual_df(alpha)
        return WorkingRegression(
            self.design,
            self.y,
            alpha,
            plausible,
            self.covariance.units(self.held_out_errors(alpha)),
            float(np.sqrt(self.deviances(alpha)[1] / residual_df)),
            residual_df,
            is_robust,
            self.covariance.roots[:, None, None],
        )

    def _residual_df(self, alpha: float) -> float:
        if (residual_df := self.ridge.residual_df(np.array([alpha])).item()) < 1e-6:
            raise ValueError(
                f"With alpha={alpha:g} the fit passes through all "
                f"{self.covariance.size} samples, and says nothing of new ones. Use "
                "alpha='auto', or fewer basis functions or components."
            )
        return float(residual_df)


@dataclass(frozen=True, eq=False)
class PenaltyChoice(Forgetful):
    path: Any
    place: int  # Of the path.
    criterion: str
    table: pd.DataFrame
    best: int  # Its row.
    plausible: Floats
    is_robust: bool = True

    @classmethod
    def among(
        cls, paths: Sequence[PenalisedPath], alphas: Floats | None, criterion: str
    ) -> Self:
        """Choose a path, of which the first is preferred, and a penalty along it."""
        name = "reml" if criterion == "auto" else criterion
        tried = [path.candidates(name) if alphas is None else alphas for path in paths]
        lowest = [p.score("reml", a).min() for p, a in zip(paths, tried, strict=True)]
        place = int(np.argmin(lowest + STRONG_EVIDENCE * np.sign(range(len(paths)))))
        if criterion == "auto" and paths[place].doubts_reml(tried[place]):
            # Its taste for smoothness is then in doubt too, as where classes separate.
            name, lowest = paths[place].rival, [np.inf] * place
            for k in range(place, len(paths)):
                tried[k] = paths[k].candidates(name) if alphas is None else alphas
                lowest.append(paths[k].score(name, tried[k]).min())
            place = int(np.argmin(lowest))
        table = pd.DataFrame(paths[place].table(tried[place]))
        best = last_best(table[name].to_numpy())
        is_open = alphas is None and name == "reml"
        plausible = plausible_penalties(table) if is_open else tried[place][[best]]
        return cls(paths[place], place, name, table, best, plausible)

    @classmethod
    def at(cls, path: PenalisedPath, alpha: float) -> Self:
        """Take a penalty that was chosen elsewhere."""
        return cls.among([path], np.array([alpha]), "loo")

    @property
    def deviance_explained(self) -> float:
        null, deviance = self.path.deviances(self.alpha)
        return 1 - deviance / null if null else 0.0

    @property
    def alpha(self) -> float:
        return float(self.table["alpha"][self.best])

    @property
    def df(self) -> float:
        return float(self.table["df"][self.best])

    def fits(self, covariance: str) -> list[LinearFit]:
        source = replace(self, is_robust=covariance == "sandwich")
        coef, mixtures = self.path.coefficients(self.alpha)
        return [LinearFit(mixture @ coef, mixture, source) for mixture in mixtures]

    @cached_property
    def working(self) -> WorkingRegression:
        with single_blas_thread():
            return self.path.working(self.alpha, self.plausible, self.is_robust)


def rival_of(covariance: WorkingCovariance) -> str:
    """Return the criterion that may overrule REML. GCV knows no groups."""
    return "gcv" if covariance.weights.together is None else "loo"


def rival_overrules(
    by_reml: Mapping[str, Any],
    by_rival: Mapping[str, Any],
    covariance: WorkingCovariance,
) -> bool:
    """Tell from their criteria whether REML's fit predicts too badly to keep.

    REML is the steadier of the two, but trusts its prior. If the effect lies in the
    faint directions of the curves, as on spectra, it prefers an empty model.
    """
    ratio = np.min([by_reml[k] / by_rival[k] for k in (rival_of(covariance), "loo")])
    size = covariance.weights.size
    chance = np.sqrt(2 / np.maximum(size - by_rival["df"], 1e-9))  # Of a log variance.
    return bool(np.log(max(ratio, 1)) > np.maximum(VERY_STRONG_DEVIANCE / size, chance))


def require_spare_samples(design: PenalisedDesign, cure: str) -> None:
    """Refuse a model whose unpenalised terms alone fit every sample."""
    if design.n_free >= design.most:
        raise ValueError(
            f"The terms that have no penalty pass through all {design.most} samples, "
            f"so the fit would say nothing of new ones. {cure}"
        )


def learn_covariance(
    rows: Floats,
    maps: Maps,
    y: Floats,
    weights: Weights,
    grouping: Grouping | None,
    has_intercept: bool = True,
) -> WorkingCovariance:
    """Learn what units count for, and how groups weight the samples, from least squares
    on (samples, columns) y. A scalar response is a curve of one point.
    """
    plain = WorkingCovariance(weights, has_intercept)
    if weights.labels is None:
        return plain

    def held_out(design: PenalisedDesign, covariance: WorkingCovariance) -> Floats:
        paths = (GaussianPath(design, covariance, column) for column in y.T)
        best = ((k, k.best("loo", k.candidates("reml")[::-4][::-1])) for k in paths)
        return (
            np.hstack([k.held_out_errors(alpha) for k, alpha in best]).T * plain.roots
        )

    design, used = plain.design(rows, maps), weights.used
    errors, units = held_out(design, plain), Units.labelled(weights.labels[used])
    size = max(round(effective_size(errors.T, units.labels)), design.n_free + 2)
    plain = replace(plain, n_effective=min(size, weights.size))
    if grouping is None:
        return plain
    values, relative = y[used], weights.relative[used]
    centred = values - has_intercept * weighted_mean(values, relative)
    point = OnGrid(centred.T[:, None], np.arange(len(used)), np.zeros(1))
    columns = design.free_vectors / plain.roots, np.empty((1, 0, len(used)))
    nuisance = design.spectrum.scores / np.sqrt(relative)
    random = RandomEffects.of(grouping, units)
    random = reml.likeliest_effects(
        PointDesign(point, relative, *columns, nuisance, random), design.spectrum.ridges
    )
    plain = replace(plain, random=random)
    # A response of whole groups, such as a specimen's content, has no contrast within.
    codes = np.unique(values, axis=0, return_inverse=True)[1].ravel()
    if lies_within(units.labels, codes):
        return plain
    whitened = replace(plain, is_whitened=True)
    if random.is_crossed or not nuisance.size:
        return whitened
    weighted = held_out(whitened.design(rows, maps), whitened)
    return plain if weighting_misleads(weighted, errors, units) else whitened
