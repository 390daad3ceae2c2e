"""From rows to a fitted model: the one that was asked for, or the best."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from .conditioning import Conditioning, Preparation
from .contest import LEAST_ROWS, Contest, Standing
from .em import Ascent
from .follower import Follower, OneStep
from .full.model import FullRank
from .inputs import RowReader, TimeRows
from .low_rank import LowRank
from .model_a import ModelA
from .model_b import ModelB
from .parameters import Parameters
from .selection import RankSearch, Run, in_standard_form

LOW_RANK: dict[str, type[Parameters]] = {"A": ModelA, "B": ModelB}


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

        A high enough rank lets model A mimic B, so BIC decides between the two.
        """
        names = list(LOW_RANK)
        scores: dict[str, float] = {}
        if not self.ranks:
            full = self.one("full")
            if self.data.n_observed < LEAST_ROWS:
                return full, scores
            given = full.made.forecasts, self.data, self.reader.y.variables
            among, ahead = (Contest.against(*given, own) for own in (False, True))
            found = {name: self._score(name, among) for name in names}
            scores = {name: own.ratio for name, own in found.items()} | {"full": 1.0}
            winners = (name for name, own in found.items() if own.wins)
            if all(self._score(name, ahead).loses for name in winners):
                return full, scores
            lowest = min(found.values()).ratio
            names = [
                n for n, own in found.items() if own.ratio - 2 * own.error <= lowest
            ]
        return min(map(self.one, names), key=lambda own: own.table["bic"].min()), scores

    def _score(self, name: str, contest: Contest) -> Standing:
        try:
            own = self._conditioning(name, contest.shown)
            ranks = _feasible_ranks(self.ranks, own)
        except ValueError:  # The rows that are shown are too few, or constant.
            return Standing()
        # A rank that cuts nothing is the full model's job.
        size = own.model.sides(own.x.size, own.y.size)[0]
        ranks = [rank for rank in ranks if rank < size]
        runs = self._search(own, contest.shown).scout(ranks, self.max_iter)
        return contest.best_score(runs, ranks)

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
