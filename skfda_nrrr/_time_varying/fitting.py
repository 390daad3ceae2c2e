"""From rows to a fitted model: the one that was asked for, or the best."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._core.scaling import reciprocal
from .conditioning import Conditioning, Preparation
from .em import Ascent
from .follower import Follower, OneStep
from .full.forecaster import burn_in
from .full.model import FullRank
from .inputs import RowReader, TimeRows
from .low_rank import LowRank
from .model_a import ModelA
from .model_b import ModelB
from .parameters import Parameters
from .selection import RankSearch, Run, in_standard_form

LOW_RANK: dict[str, type[Parameters]] = {"A": ModelA, "B": ModelB}
# On fewer rows, the full model forecasts simulations of A and B as well as those do.
_LEAST_ROWS = 100
# These bound the work of comparing models. More iterations seldom change the choice.
_MOST_ROWS, _MOST_ITERATIONS = 750, 16


class Fitted(NamedTuple):
    model: Follower  # After the rows.
    made: OneStep
    table: pd.DataFrame
    run: Run | None  # Of EM.


@dataclass(frozen=True, eq=False)
class Fitting:
    data: TimeRows
    reader: RowReader
    options: Preparation
    ranks: list[int]  # None are "auto".
    origin: str
    init: Mapping[str, Any] | None
    tol: float
    max_iter: int
    on_iteration: Callable[[], object]

    def one(self, name: str) -> Fitted:
        if name == "full":
            given = self.data, self.reader, self.options.fit_intercept
            return Fitted(*FullRank.fit(*given), None)
        conditioning = self._conditioning(name, self.data)
        ranks = _feasible_ranks(self.ranks, conditioning)
        search = self._search(conditioning, self.data)
        run, table = search.select(ranks, not self.ranks, self.max_iter)
        parameters, conditioning = run.ascent.parameters, run.conditioning
        if not self.init:
            parameters = in_standard_form(parameters, len(self.data.y), conditioning)
        start = LowRank.at_start(parameters, conditioning, self.data)
        return Fitted(*start.after(self.data), table, run)

    def best(self) -> tuple[Fitted, dict[str, float]]:
        """Return the best model, and each one's score if the full one was a rival.

        Models A and B are estimated without the latest rows, and then forecast those.
        A high enough rank lets A mimic B, so BIC decides between the two.
        """
        scores: dict[str, float] = {}
        if not self.ranks:
            full = self.one("full")
            if self.data.n_observed >= _LEAST_ROWS:
                scores = {name: self._score(name, full.made) for name in LOW_RANK}
                scores["full"] = 1.0
            if min(scores.values(), default=1) == 1:
                return full, scores
        return min(map(self.one, LOW_RANK), key=lambda k: k.table["bic"].min()), scores

    def _score(self, name: str, full: OneStep) -> float:
        """Return the responses' mean ratio of a model's squared errors in the latest
        rows to the full model's. The rank rises while that falls.
        """
        seen, best = np.flatnonzero(self.data.is_observed)[-_MOST_ROWS:], np.inf
        rows, first = self.data.take(slice(seen[0], None)), seen[-burn_in(len(seen))]
        shown = self.data.take(slice(seen[0], first))
        squares = np.nansum((self.data.y - full.forecasts)[first:] ** 2, axis=0)
        totals = np.bincount(variables := self.reader.y.variables, squares)
        gains = reciprocal(totals)[variables] / (np.count_nonzero(totals) or 1)
        try:
            conditioning = self._conditioning(name, shown)
        except ValueError:  # The rows that are shown are too few, or constant.
            return best
        sizes = conditioning.x.size, conditioning.y.size
        # A rank that cuts nothing is the full model's job.
        ranks = range(1, min(*sizes, conditioning.model.sides(*sizes)[0] - 1) + 1)
        search = self._search(conditioning, shown)
        for run in search.leaders(ranks, min(self.max_iter, _MOST_ITERATIONS)):
            start = LowRank.at_start(run.ascent.parameters, run.conditioning, shown)
            errors = (rows.y - start.after(rows)[1].forecasts)[len(shown.y) :]
            if not (score := np.nansum(errors**2 * gains)) < best:
                break
            best = float(score)
        return best

    def _conditioning(self, name: str, data: TimeRows) -> Conditioning:
        options = replace(self.options, model=LOW_RANK[name])
        return Conditioning.fit(data, self.reader, options)

    def _search(self, conditioning: Conditioning, data: TimeRows) -> RankSearch:
        ascend = functools.partial(Ascent, tol=self.tol, on_iteration=self.on_iteration)
        return RankSearch(data, conditioning.at_origins(self.origin), self.init, ascend)


def _feasible_ranks(asked: list[int], conditioning: Conditioning) -> list[int]:
    n_predictors, n_responses = conditioning.x.size, conditioning.y.size
    limit = min(n_predictors, n_responses)
    ranks = [rank for rank in asked or range(1, limit + 1) if rank <= limit]
    if not ranks:
        raise ValueError(
            f"rank={asked[0]} is too high: X has {n_predictors} independent columns or "
            f"components and y has {n_responses}. Use a rank of at most {limit}."
        )
    return ranks
