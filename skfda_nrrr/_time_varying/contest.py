"""The choice among models A, B and full, by their one-step errors."""

from collections.abc import Iterable, Sized
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .._core.scaling import reciprocal
from .._core.typing import Bools, Floats, Ints
from .full.forecaster import burn_in
from .inputs import TimeRows
from .low_rank import LowRank
from .selection import Run

# On fewer rows, the full model forecasts simulations of A and B as well as those do.
LEAST_ROWS = 100
_MOST_ROWS = 750  # This bounds the work.


class Standing(NamedTuple):
    ratio: float = np.inf
    error: float = 0.0

    @property
    def wins(self) -> bool:
        """The full model adapts to more kinds of change, so it takes a near tie."""
        return self.ratio + self.error < 1

    @property
    def loses(self) -> bool:
        return self.ratio - 2 * self.error > 1


@dataclass(frozen=True, eq=False)
class Contest:
    """Models A and B are estimated with some rows hidden, and then forecast those from
    all earlier ones. A score is the responses' mean ratio of squared errors to the full
    model's, whose filters have no estimated parameter but a ridge.
    """

    rows: TimeRows
    is_hidden: Bools
    gains: Floats  # Of each column's squared errors.
    losses: Floats  # The full model's, in each hidden row.

    @classmethod
    def against(
        cls, forecasts: Floats, data: TimeRows, variables: Ints, forward: bool
    ) -> Self:
        """`forward` hides the last third, which shows whether a model extrapolates."""
        seen = np.flatnonzero(data.is_observed)[-_MOST_ROWS:]
        later, is_hidden = seen[burn_in(len(seen)) :], np.zeros(len(data.y), dtype=bool)
        # One of each pair, at random, so that no season is hidden as a whole.
        pairs = np.arange(0, len(later) - 1, 2)
        is_hidden[
            later[pairs + np.random.default_rng(0).integers(2, size=len(pairs))]
        ] = True
        if forward:
            is_hidden = np.isin(np.arange(len(data.y)), later[len(later) // 2 :])
        squares = np.nan_to_num(data.y - forecasts)[is_hidden] ** 2
        totals, own = np.bincount(variables, squares.sum(axis=0)), slice(seen[0], None)
        gains = reciprocal(totals) / (np.count_nonzero(totals) or 1)
        rows = TimeRows(data.x[own], data.y[own], data.exog[own], None)
        return cls(rows, is_hidden[own], gains[variables], squares @ gains[variables])

    @property
    def shown(self) -> TimeRows:
        return self.rows.blank_but(~self.is_hidden)

    def score(self, run: Run) -> Standing:
        start = LowRank.at_start(run.ascent.parameters, run.conditioning, self.shown)
        errors = self.rows.y - start.after(self.rows)[1].forecasts
        losses = np.nansum(errors[self.is_hidden] ** 2 * self.gains, axis=1)
        error = np.sqrt(len(losses)) * np.std(losses - self.losses)
        return Standing(float(losses.sum()), float(error))

    def best_score(self, runs: Iterable[Run], ranks: Sized) -> Standing:
        """Return the best of fits at rising ranks.

        It gives up when a rank gains nothing, or so little that as much again for each
        of twice as many further ranks would not beat the full model.
        """
        best = Standing()
        for k, run in enumerate(runs):
            score, hope = self.score(run), min(2 * (k + 1), len(ranks) - k - 1)
            gain, best = best.ratio - score.ratio, min(best, score)
            if not (hope and gain > 0 and best.ratio - hope * gain < 1):
                break
        return best
