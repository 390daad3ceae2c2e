"""The search for ranks and penalties: one at a time, coarse to fine."""

import bisect
import math
from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from .options import PENALTIES, RANKS, Options
from .scoring import Score, Scorer
from .solver import Candidate, Fit

_MOST_COMBINATIONS = 200  # Users' own lists are crossed in full up to this size.
_FIRST_ROUND = ("alpha", "rank", *PENALTIES[1:], "x_rank", "y_rank", "rank")
_LATER_ROUNDS = (*PENALTIES, "x_rank", "y_rank", "rank")
_MAX_ROUNDS = 6
_PATIENCE = 3  # A rank stops growing after this many steps that do not help.
_COARSE_STRIDE = 3
# Of candidates that score the same but for rounding, the smallest ranks win.
_TIE = 1e-8


class Search:
    """Keeps every score, and the fits of the best candidate as warm starts."""

    def __init__(
        self, options: Options, scorer: Scorer, on_progress: Callable[[int], object]
    ) -> None:
        self._options, self._scorer, self._on_progress = options, scorer, on_progress
        self._scores: dict[Candidate, Score] = {}
        self.best = options.first()
        self.best_fits: Sequence[Fit] | None = None

    def run(self) -> None:
        options = self._options
        self._try([self.best])
        if not options.automatic & set(RANKS) and (
            options.n_combinations <= _MOST_COMBINATIONS
        ):
            for candidate in options.combinations():
                self._try([candidate])
            return
        for name in _FIRST_ROUND:
            self._improve(name, widely=True)
        for round_ in range(1, _MAX_ROUNDS):
            before = self.best
            # Penalties that suited the full model may be far from the reduced one's.
            for name in _LATER_ROUNDS:
                self._improve(name, widely=round_ == 1 and name in PENALTIES)
            if self.best == before:
                self._trade_penalties()
            if self.best == before:
                return

    def simplify(self) -> None:
        """Choose the smallest model within one standard error of the best."""
        bound = self._scores[self.best]
        limit = bound.value + (0 if math.isnan(bound.spread) else bound.spread)
        while True:
            near = (c for c, score in self._scores.items() if score.value <= limit)
            smallest = min(near, key=lambda c: (self._size(c), self._key(c)))
            smaller = [self._neighbour(smallest, name, -1) for name in RANKS]
            if not self._try(smaller):
                break
            if self._scores[self.best].value < bound.value:
                return self.simplify()
        if smallest != self.best:
            self.best_fits = self._scorer([smallest], self.best_fits)[0].fits
            self.best = smallest

    def results(self) -> pd.DataFrame:
        rows = [(*c, score.value, score.spread) for c, score in self._scores.items()]
        table = pd.DataFrame(rows, columns=[*Candidate._fields, "score", "spread"])
        return table.assign(selected=[c == self.best for c in self._scores])

    def _improve(self, name: str, widely: bool) -> None:
        options, values = self._options, self._options.values[name]
        if name not in options.automatic:
            self._try([options.moved(self.best, name, value) for value in values])
            return
        if widely and name in RANKS:
            self._climb(name)
        elif widely:
            coarse = values[::_COARSE_STRIDE]
            self._try([options.moved(self.best, name, value) for value in coarse])
        step = max(2, getattr(self.best, name) // 4) if name in RANKS else 2
        while step:
            before = self.best
            self._try([self._neighbour(before, name, sign * step) for sign in (-1, 1)])
            if self.best == before:
                step //= 2

    def _climb(self, name: str) -> None:
        """Raise a rank from 1, by ever larger steps, while that helps."""
        origin, lowest, n_worse, rank = self.best, math.inf, 0, 1
        while rank <= self._options.values[name][-1] and n_worse < _PATIENCE:
            if candidate := self._options.moved(origin, name, rank):
                self._try([candidate])
                key = self._key(candidate)
                lowest, n_worse = min(lowest, key), 0 if key < lowest else n_worse + 1
            rank += max(1, rank // 3)

    def _trade_penalties(self) -> None:
        """Swap ridge for smoothing, along the valley that single moves cannot follow."""
        if self._options.automatic >= {"alpha", "x_smoothing"}:
            traded = []
            for sign in (-1, 1):
                if moved := self._neighbour(self.best, "alpha", sign):
                    traded.append(self._neighbour(moved, "x_smoothing", -sign))
            self._try(traded)

    def _neighbour(self, origin: Candidate, name: str, step: int) -> Candidate | None:
        values = self._options.values[name]
        place = bisect.bisect_left(values, getattr(origin, name)) + step
        return self._options.moved(
            origin, name, values[min(max(place, 0), len(values) - 1)]
        )

    def _try(self, candidates: Iterable[Candidate | None]) -> int:
        """Score the candidates that are new, and return how many there were."""
        new = [c for c in dict.fromkeys(candidates) if c and c not in self._scores]
        if not new:
            return 0
        for candidate, score in zip(
            new, self._scorer(new, self.best_fits), strict=True
        ):
            self._scores[candidate] = score._replace(fits=())
            if self.best_fits is None or self._key(candidate) < self._key(self.best):
                self.best, self.best_fits = candidate, score.fits
        self._on_progress(len(new))
        return len(new)

    def _key(self, candidate: Candidate) -> float:
        return min(self._scores[candidate].merit, 1e4) + _TIE * sum(candidate[:3])

    def _size(self, candidate: Candidate) -> int:
        layout, (rank, x_rank, y_rank) = self._options.layout, candidate[:3]
        return (
            x_rank * (layout.n_predictors - x_rank)
            + y_rank * (layout.n_responses - y_rank)
            + (layout.x_dim * x_rank + layout.y_dim * y_rank - rank) * rank
        )
