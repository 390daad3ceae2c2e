"""The choice of a penalty and of its order, for numbers, counts and classes alike."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._core.typing import Floats
from ..tuning import last_best, plausible_penalties
from .fit import LinearFit

# Logarithms of the Bayes factors that Kass and Raftery (1995) call strong evidence, and
# twice that for very strong evidence. A rougher prior needs the first to replace the
# smooth one, and a held-out error the second to overrule REML.
STRONG_EVIDENCE, VERY_STRONG_DEVIANCE = 3.0, 10.0


class PenalisedPath(ABC):
    """The fits to one response at every weight of one penalty."""

    rival: str  # The criterion that may overrule REML.

    @abstractmethod
    def candidates(self, criterion: str) -> Floats:
        """Return rising penalties from next to none up to infinity, with the best."""

    @abstractmethod
    def score(self, criterion: str, alphas: Floats) -> Floats:
        """Return a criterion at each penalty: lower is better, infinite is no fit."""

    @abstractmethod
    def table(self, alphas: Floats) -> dict[str, Floats]:
        """Return the degrees of freedom and every criterion at each penalty."""

    @abstractmethod
    def doubts_reml(self, alphas: Floats) -> bool:
        """Tell whether REML's choice predicts too badly to keep."""

    @abstractmethod
    def fits(self, alpha: float, plausible: Floats, is_robust: bool) -> list[LinearFit]:
        """Return each linear predictor, with its bias averaged over some penalties."""

    @abstractmethod
    def deviances(self, alpha: float) -> tuple[float, float]:
        """Return those of the mean and of the fit."""

    @abstractmethod
    def held_out_error(self, alpha: float) -> float:
        """Return the mean squared error of left-out units."""

    @abstractmethod
    def mean_variance(self, alpha: float) -> float:
        """Return the variance of a usual response about its mean."""

    def best(self, criterion: str, alphas: Floats) -> float:
        """Return the best of some sorted penalties: the largest, if several tie."""
        return float(alphas[last_best(self.score(criterion, alphas))])


@dataclass(frozen=True, eq=False)
class PenaltyChoice:
    path: Any
    place: int  # Of the path.
    criterion: str
    table: pd.DataFrame
    best: int  # Its row.
    plausible: Floats

    @classmethod
    def among(
        cls, paths: Sequence[PenalisedPath], alphas: Floats | None, criterion: str
    ) -> Self:
        """Choose a path, of which the first is preferred, and a penalty along it."""
        first = "reml" if criterion == "auto" else criterion
        tried = [path.candidates(first) if alphas is None else alphas for path in paths]
        lowest = [
            p.score("reml", own).min() for p, own in zip(paths, tried, strict=True)
        ]
        place = int(np.argmin(lowest + STRONG_EVIDENCE * np.sign(range(len(paths)))))
        if criterion == "auto" and paths[place].doubts_reml(tried[place]):
            # Its taste for smoothness is then in doubt too, as where classes separate.
            first, lowest = paths[place].rival, [np.inf] * place
            for k in range(place, len(paths)):
                tried[k] = paths[k].candidates(first) if alphas is None else alphas
                lowest.append(paths[k].score(first, tried[k]).min())
            place = int(np.argmin(lowest))
        path, own = paths[place], tried[place]
        table = pd.DataFrame(path.table(own))
        best = last_best(table[first].to_numpy())
        is_open = alphas is None and first == "reml"
        plausible = plausible_penalties(table) if is_open else own[[best]]
        return cls(path, place, first, table, best, plausible)

    @classmethod
    def at(cls, path: PenalisedPath, alpha: float) -> Self:
        """Take a penalty that was chosen elsewhere."""
        return cls.among([path], np.array([alpha]), "loo")

    @property
    def deviance_explained(self) -> float:
        null, own = self.path.deviances(self.alpha)
        return 1 - own / null if null else 0.0

    @property
    def alpha(self) -> float:
        return float(self.table["alpha"][self.best])

    @property
    def df(self) -> float:
        return float(self.table["df"][self.best])

    def fits(self, covariance: str) -> list[LinearFit]:
        return self.path.fits(self.alpha, self.plausible, covariance == "sandwich")
