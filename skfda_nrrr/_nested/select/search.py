"""The search for ranks and penalties: one at a time, from the plain ridge on.

The lowest of many noisy scores is low by luck. So a wary search takes a candidate for
the best only if it gains beyond doubt, and chooses the smallest ranks that are not
inferior to it. Any other search takes the lowest score.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from ..solve.fit import NO_EFFECT, Candidate
from .grid import KEPT, Grid
from .scoring import LEVEL, CrossValidation, Score, Scorer

# The share of the error that fewer latent curves may cost. With 2%, the weakest of the
# paper's simulated ones is sometimes lost.
MARGIN = 0.015
_EXPLAINED_MARGIN = 0.1  # The same as a share of what the predictors explain.
_SIGNIFICANT = 2.0  # Standard errors.
_COARSE = 3  # Steps of a penalty, each of half a decade.
_SMALL_RANK = 10  # Up to here a rank is found exactly, as users read it.
_TIE = 1e-6
_MOST_COMBINATIONS = 200  # Users' own lists are crossed in full up to this size.


class Scoreboard:
    """Keeps every score, and the fits of the choice as warm starts."""

    def __init__(
        self, grid: Grid, scorer: Scorer, on_progress: Callable[[int], object]
    ) -> None:
        self.grid, self._scorer, self._on_progress = grid, scorer, on_progress
        self.scores: dict[Candidate, Score] = {}
        self._fresh: dict[Candidate, Score] = {}  # Those that still have their fits.
        self.leader: Score | None = None  # The choice's, with its fits.
        self.chosen = self._best = grid.first()
        self._is_wary = self._races = False

    def results(self) -> pd.DataFrame:
        table = pd.DataFrame(map(self.grid.parameters, self.scores))
        return table.assign(
            score=[score.value for score in self.scores.values()],
            spread=[score.spread for score in self.scores.values()],
            selected=[candidate == self.chosen for candidate in self.scores],
        )

    def _try(self, candidate: Candidate | None, n_errors: float) -> None:
        if candidate:
            self._score(candidate, -LEVEL)
            if self._beats(candidate, self.chosen, n_errors):
                self._choose(candidate)

    def _score(self, candidate: Candidate, slack: float) -> None:
        """A race ends once it is clearly behind the choice by more than `slack`."""
        if candidate not in self.scores:
            limit = math.exp(min(slack, 100)) if self._races else None
            self._fresh[candidate] = self._scorer(candidate, self.leader, limit)
            self.scores[candidate] = self._fresh[candidate]._replace(fits=())
            if self._best not in self.scores or self._beats(candidate, self._best):
                self._best = candidate
            self._on_progress(1)

    def _choose(self, candidate: Candidate) -> None:
        if candidate != self.chosen or self.leader is None:
            self._score(candidate, math.inf)
            score = self._fresh.get(candidate)
            if not (score and score.fits):
                score = self._scorer(candidate, self.leader)
            self.chosen, self.leader = candidate, score
        self._fresh = {}

    def _excess(self, candidate: Candidate, other: Candidate) -> tuple[float, float]:
        """Return the log ratio of their scores, and its standard error."""
        first, second = self.scores[candidate], self.scores[other]
        excess = min(first.merit, 1e4) - min(second.merit, 1e4)
        return excess, first.doubt_about(second) if self._is_wary else 0.0

    def _beats(
        self, candidate: Candidate, other: Candidate, n_errors: float = _SIGNIFICANT
    ) -> bool:
        excess, error = self._excess(candidate, other)
        tie = _TIE * (other.size - candidate.size - 0.5)  # Then the smaller one wins.
        return (
            not self.scores[candidate].is_estimate and excess + n_errors * error < tie
        )


class Search(Scoreboard):
    def run(self, is_wary: bool, one_standard_error: bool, may_be_empty: bool) -> None:
        grid, self._by_spread = self.grid, one_standard_error
        is_listed = not grid.automatic & {*grid.ranks, KEPT}
        if is_listed and grid.n_combinations <= _MOST_COMBINATIONS:
            return self._try_all()
        self._races = bool(grid.automatic) and not one_standard_error
        self._none = self._scorer(NO_EFFECT, None)
        start = self.chosen
        if is_wary and "rank" in grid.automatic:
            start = grid.moved(start, "rank", grid.values["rank"][-1]) or start
        self._choose(start)
        self._tune("alpha", _COARSE)
        self._is_wary = is_wary
        for round_ in itertools.count():
            before = self.chosen
            self._go_round(round_)
            if round_ and not self._gained_on(before):
                break
        if may_be_empty and grid.automatic >= set(grid.ranks):
            self.scores[NO_EFFECT] = self._none
            if (
                self._suffices(NO_EFFECT, self._best, self._margin)
                and not self._helps()
            ):
                self._choose(NO_EFFECT)
        self._trim()

    def _helps(self) -> bool:
        """Tell whether the choice clearly helps one response, which many could hide."""
        if not (self.leader and isinstance(self._scorer, CrossValidation)):
            return False
        return self._scorer.best_gain(self.leader.fits, _SIGNIFICANT) > MARGIN

    def _try_all(self) -> None:
        self._choose(self.chosen)
        for candidate in self.grid.combinations():
            self._try(candidate, 0)
        if self._by_spread:
            size, scores = self.grid.n_parameters, self.scores
            near = (c for c in scores if self._suffices(c, self.chosen, self._margin))
            self._choose(min(near, key=lambda c: (size(c), scores[c].merit)))

    def _go_round(self, round_: int) -> None:
        """Smoothing goes first, so that it suits all components. The first round then
        works at a rough local rank, which is quicker. In it the responses go before V,
        which makes every try dearer, and leave it half the margin.
        """
        is_first, margin = not round_, self._margin
        level = margin if self._by_spread else min(margin, 2 * LEVEL)
        stride = _COARSE if is_first or (round_ == 1 and self._unsmooth()) else 1
        self._tune("x_smoothing", stride)
        self._tune("y_smoothing", stride)
        self._size("rank", stride > 1, self.chosen, margin / 2 if is_first else level)
        if is_first and not self._by_spread:
            self._best = self.chosen
        self._size(KEPT, round_ < 2, self.chosen, level)
        self._size("y_rank", is_first, self._best, margin / (1 + is_first))
        for name in self.grid.x_ranks:
            self._size(name, is_first, self._best, margin)
        self._tune("alpha", 1)

    def _unsmooth(self) -> bool:
        """Try a higher rank with no smoothing, and tell whether that gains much. A
        low rank and heavy smoothing each hide the gain from undoing the other.
        """
        grid, before = self.grid, self.chosen
        none: Any = dict.fromkeys(grid.automatic & {"x_smoothing", "y_smoothing"}, 0.0)
        plain = before._replace(**none)
        if "rank" in grid.automatic and plain != before:
            self._try(grid.moved(plain, "rank", 2 * plain.rank + 1), 1)
        return self._gained_on(before)

    def _gained_on(self, before: Candidate) -> bool:
        return self._excess(self.chosen, before)[0] < -MARGIN / 2

    @property
    def _margin(self) -> float:
        if not self._by_spread:
            return math.log1p(MARGIN) * self._is_wary
        best = self.scores[self._best]
        return math.log1p(best.spread / math.exp(best.merit)) if best.spread > 0 else 0

    def _tune(self, name: str, stride: int) -> None:
        """Stride along a penalty, also across level ground, and then take steps. It is
        one choice among few, so a gain of one standard error is enough.
        """
        if name not in self.grid.automatic:
            return self._try_listed(name)
        for step in dict.fromkeys([stride, 1]):
            origin, slack = self.chosen, 10 * LEVEL if step > 1 else -LEVEL
            if step == 1 and not self.grid.get(origin, name):
                return  # The least weights change nothing.
            for sign in 1, -1:
                front = origin
                while (ahead := self.grid.neighbour(front, name, sign * step)) != front:
                    before, front = self.chosen, ahead
                    self._try(ahead, 1)
                    if not self._excess(ahead, before)[0] < slack:
                        break
                if self.chosen != origin:
                    break

    def _size(self, name: str, climbs: bool, best: Candidate, margin: float) -> None:
        """Take the smallest rank that suffices, seen from 1 or from the present one."""
        grid, origin, first_best = self.grid, self.chosen, best
        if name not in grid.automatic:
            return self._try_listed(name)
        present, top = grid.get(origin, name), grid.most(origin, name)

        def suffices(rank: int, slack: float = margin) -> bool:
            nonlocal best
            if not (candidate := grid.moved(origin, name, rank)):
                return False
            self._score(candidate, self._excess(best, origin)[0] + slack)
            # A higher local rank is nearer the ridge, and so needs no evidence.
            is_safe = name == "rank" and rank > best.rank
            if self._beats(candidate, best, 0 if is_safe else _SIGNIFICANT):
                best = candidate
            is_kept = candidate == origin and best == first_best
            return is_kept or self._suffices(candidate, best, margin)

        def above(rank: int) -> int:
            stops = (k for k in (present, grid.get(best, name), top) if k > rank)
            higher = min(rank + max(1, rank // 2), *stops)
            return top if name == KEPT and higher > grid.most_kept else higher

        floor, rank = 0, 1 if climbs else present
        while rank < top:
            if suffices(rank):  # Then see whether the next one raises the standard.
                is_exact = rank < _SMALL_RANK and name != KEPT
                suffices(rank + 1 if is_exact else above(rank), -LEVEL)
                if suffices(rank):
                    break
            floor, rank = rank, above(rank)
        if not suffices(rank):
            floor, rank = 0, grid.get(best, name)
        while (lower := rank - (rank // 4 if rank > _SMALL_RANK else 1)) > floor:
            if (name == KEPT and lower > grid.most_kept) or not suffices(lower):
                break
            rank = lower
        self._choose(grid.moved(origin, name, rank) or origin)

    def _try_listed(self, name: str) -> None:
        for value in self.grid.values[name]:
            self._try(self.grid.moved(self.chosen, name, value), 0)

    def _suffices(self, candidate: Candidate, best: Candidate, margin: float) -> bool:
        """Tell whether it is within the margin even with a standard error added, and
        does not clearly lose much of what is explained. No effect needs no evidence.
        """
        excess, error = self._excess(candidate, best)
        if self.scores[candidate].is_estimate:
            return False
        if self._by_spread:
            return excess <= margin + _TIE
        explained = max(self._none.merit - self.scores[best].merit, 0)
        is_slight = (
            excess - _SIGNIFICANT * error <= _EXPLAINED_MARGIN * explained + _TIE
        )
        return is_slight and excess + error * bool(candidate.rank) <= margin + _TIE

    def _trim(self) -> None:
        """A fit of rank r uses at most r J latent variables; others are arbitrary."""
        grid, used = self.grid, self.chosen
        shapes = *grid.layout.x, grid.layout.y
        for name, shape in zip(grid.ranks[1:], shapes, strict=True):
            most = used.rank * shape.dim
            if name in grid.automatic and grid.get(used, name) > most:
                used = grid.moved(used, name, most) or used
        if used != self.chosen:
            self.scores[used], self.chosen = self.scores.pop(self.chosen), used
