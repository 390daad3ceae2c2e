"""What the solver is asked for, and what it returns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._core.typing import Bools, Floats, Ints
from .kernels import Point
from .layout import Latents, Ranks


class Candidate(NamedTuple):
    """The ranks and penalties of one model, and how many predictors it keeps."""

    rank: int
    x_ranks: Ranks
    y_rank: int
    alpha: float
    x_smoothing: float
    y_smoothing: float
    n_kept: int

    @property
    def size(self) -> int:
        return self.rank + sum(self.x_ranks) + self.y_rank + self.n_kept


NO_EFFECT = Candidate(0, (), 0, 0.0, 0.0, 0.0, 0)


class Support(NamedTuple):
    """The predictors that a fit keeps, in their order."""

    variables: Ints
    columns: Ints
    n_columns: int  # Of all predictors.


@dataclass(frozen=True, eq=False)
class Fit:
    """A solution in standardised units: the coefficient is x_factor' y_factor.

    With a support, `point` and `latents` are of the kept predictors alone.
    """

    point: Point
    latents: Latents
    damping: Floats
    n_iter: int
    converged: bool
    is_ordered: bool = True  # Whether its leading rows can start another fit.
    support: Support | None = None

    def kept(self, n_predictors: int) -> Bools:
        """Tell which predictors have an effect."""
        if self.support is None:
            return np.full(n_predictors, len(self.point.b) > 0)
        return np.isin(np.arange(n_predictors), self.support.variables)

    @property
    def x_factor(self) -> Floats:
        kept = self.latents.spread(self.point.v, self.point.b)
        if self.support is None:
            return kept
        factor = np.zeros((len(kept), self.support.n_columns))
        factor[:, self.support.columns] = kept
        return factor

    @property
    def y_factor(self) -> Floats:
        return self.point.a * self.damping
