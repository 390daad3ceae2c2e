"""The search for ranks and penalties: one at a time, coarse to fine."""

import bisect
import math
from collections.abc import Callable, Iterable

import pandas as pd

from ..solve.solver import NO_EFFECT, Candidate
from .grid import PENALTIES, RANKS, Grid
from .scoring import LEVEL, Score, Scorer

_MOST_COMBINATIONS = 200  # Users' own lists are crossed in full up to this size.
_FIRST_ROUND = ("alpha", "rank", "x_smoothing", "y_smoothing", "x_rank", "y_rank")
_LATER_ROUNDS = ("rank", *PENALTIES, "x_rank", "y_rank")
_MAX_ROUNDS = 8
_COARSE_STRIDE = 3
_LEAST_CLIMB = 4
_SMALL_RANK = 10
# Of candidates that score the same but for rounding, the smallest ranks win, and
# then the first.
_TIE = 1e-6
# On pure noise, the best candidate seldom gains more than this over the sample size.
_CHANCE_GAIN = 2.0


class Search:
    """Keeps every score, and the fits of the best candidate as warm starts."""

    def __init__(
        self, grid: Grid, scorer: Scorer, on_progress: Callable[[int], object]
    ) -> None:
        self._grid, self._scorer, self._on_progress = grid, scorer, on_progress
        self._scores: dict[Candidate, Score] = {}
        self.best = grid.first()
        self.leader: Score | None = None  # The best's score, with its fits.
        self._race = False

    def run(self, n_samples: int, one_standard_error: bool) -> None:
        # Only a search of our own may cut corners, and that rule needs every score.
        self._race = (
            bool(self._grid.automatic - {"full_rank"}) and not one_standard_error
        )
        self._explore()
        is_open = self._grid.automatic >= set(RANKS)
        lowest = self._scores[self.best]
        if is_open and self._tells_nothing(n_samples):
            self._choose(NO_EFFECT)
        elif one_standard_error:
            self._simplify()
        elif is_open and lowest.errors is not None:
            self._cut_only_on_evidence()
        # A fit of rank r uses at most r J latent variables; others would be arbitrary.
        layout, used = self._grid.layout, self.best
        for name, dim in [("x_rank", layout.x_dim), ("y_rank", layout.y_dim)]:
            if name in self._grid.automatic:
                used = used._replace(
                    **{name: min(getattr(used, name), used.rank * dim)}
                )
        if used != self.best:
            self._scores[used], self.best = self._scores.pop(self.best), used

    def _tells_nothing(self, n_samples: int) -> bool:
        """Tell whether the best gains no more over the mean than a search finds in
        noise.
        """
        none = self._scores[NO_EFFECT] = self._scorer([NO_EFFECT], None)[0]
        chance = 0 if none.errors is None else _CHANCE_GAIN / n_samples
        return none.merit <= self._scores[self.best].merit + chance

    def _cut_only_on_evidence(self) -> None:
        """Charge each candidate the standard error of its gain over a plain ridge.

        The lowest of many noisy scores is low by luck, and a cut that is wrong loses
        signal for good. A cut that changes next to nothing pays next to nothing.
        """
        layout, cut = self._grid.layout, self.best
        sizes = layout.n_predictors, layout.n_responses
        others, self._scores = self._scores, {}
        self.best, cut_score = (
            Candidate(layout.max_rank(*sizes), *sizes, *cut[3:]),
            self.leader,
        )
        self.leader = None
        self._try([self.best])
        self._improve("alpha", widely=False)
        ridge, self._scores = self._scores[self.best], others | self._scores

        def bound(candidate: Candidate) -> float:
            score = self._scores[candidate]
            doubt = score.error_of_excess_over(ridge) / math.exp(score.merit)
            return self._key(candidate) + math.log1p(doubt) * (not score.is_exact)

        chosen = min(
            (c for c, s in self._scores.items() if c.rank and s.errors is not None),
            key=bound,
        )
        if bound(cut) < bound(chosen) + LEVEL:
            chosen = cut
        if chosen != self.best:
            self.best, self.leader = cut, cut_score
            self._choose(chosen)

    def _choose(self, candidate: Candidate) -> None:
        if candidate != self.best:
            self.leader = self._scorer([candidate], self.leader)[0]
            self.best = candidate

    def _explore(self) -> None:
        grid = self._grid
        self._try([self.best])
        if not grid.automatic & set(RANKS) and (
            grid.n_combinations <= _MOST_COMBINATIONS
        ):
            for candidate in grid.combinations():
                self._try([candidate])
            return
        for name in _FIRST_ROUND:
            self._improve(name, widely=True)
        for round_ in range(1, _MAX_ROUNDS):
            before = self._key(self.best)
            for name in _LATER_ROUNDS:
                # Penalties that suited the full model may not suit the reduced one.
                self._improve(name, widely=round_ == 1 and name in PENALTIES)
            self._trade_penalties()
            if self._key(self.best) > before - LEVEL:
                return

    def _simplify(self) -> None:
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
                return self._simplify()
        self._choose(smallest)

    def results(self) -> pd.DataFrame:
        rows = [(*c, score.value, score.spread) for c, score in self._scores.items()]
        table = pd.DataFrame(rows, columns=[*Candidate._fields, "score", "spread"])
        return table.assign(selected=[c == self.best for c in self._scores])

    def _improve(self, name: str, widely: bool) -> None:
        grid, values = self._grid, self._grid.values[name]
        if name not in grid.automatic:
            self._try([grid.moved(self.best, name, value) for value in values])
            return
        if widely:
            (self._climb if name in RANKS else self._sweep)(name)
        if name in RANKS and getattr(self.best, name) <= _SMALL_RANK:
            self._settle(name)
        else:
            self._close_in(name)

    def _settle(self, name: str) -> None:
        """Find a small rank exactly: users read it, and each try is cheap."""
        origin = None
        while origin != self.best:
            origin = self.best
            self._try(self._neighbour(origin, name, step) for step in (-2, -1, 1))

    def _close_in(self, name: str) -> None:
        """Step either way while that helps, ever more finely, until it is level."""
        step = getattr(self.best, name) // 4 if name in RANKS else 1
        while step:
            origin = self.best
            around = [self._neighbour(origin, name, sign * step) for sign in (-1, 1)]
            self._try(around)
            changes = [self._key(c) - self._key(origin) for c in around if c]
            if max(map(abs, changes), default=0) < LEVEL:
                return
            if min(changes) > -LEVEL:
                step //= 2

    def _climb(self, name: str) -> None:
        """Raise a rank from 1, by ever larger steps, until two in a row do not help."""
        origin, lowest, n_idle, rank = self.best, math.inf, 0, 1
        ranks = self._grid.values[name]
        self._try(self._grid.moved(origin, name, r) for r in ranks[:_LEAST_CLIMB])
        while rank <= ranks[-1] and (n_idle < 2 or rank <= _LEAST_CLIMB):
            if candidate := self._grid.moved(origin, name, rank):
                self._try([candidate])
                key = self._key(candidate)
                n_idle = 0 if key < lowest - LEVEL else n_idle + 1
                lowest = min(lowest, key)
            rank += max(1, rank // 2)

    def _sweep(self, name: str) -> None:
        """Stride along a penalty both ways, across level ground, until it is worse."""
        fronts = dict.fromkeys((-_COARSE_STRIDE, _COARSE_STRIDE), self.best)
        while fronts:
            ahead = {step: self._neighbour(c, name, step) for step, c in fronts.items()}
            self._try(ahead.values())
            fronts = {
                step: candidate
                for step, candidate in ahead.items()
                if candidate is not None
                and candidate != fronts[step]
                and self._key(candidate) < self._key(self.best) + 10 * LEVEL
            }

    def _trade_penalties(self) -> None:
        """Swap ridge for smoothing, along a valley that single moves miss."""
        if self._grid.automatic >= {"alpha", "x_smoothing"}:
            traded = []
            for sign in (-1, 1):
                if moved := self._neighbour(self.best, "alpha", sign):
                    traded.append(self._neighbour(moved, "x_smoothing", -sign))
            self._try(traded)

    def _neighbour(self, origin: Candidate, name: str, step: int) -> Candidate | None:
        values = self._grid.values[name]
        place = bisect.bisect_left(values, getattr(origin, name)) + step
        return self._grid.moved(
            origin, name, values[min(max(place, 0), len(values) - 1)]
        )

    def _try(self, candidates: Iterable[Candidate | None]) -> int:
        """Score the candidates that are new, and return how many there were."""
        new = [c for c in dict.fromkeys(candidates) if c and c not in self._scores]
        if not new:
            return 0
        for candidate, score in zip(
            new, self._scorer(new, self.leader, self._race), strict=True
        ):
            self._scores[candidate] = score._replace(fits=())
            if score.fits and (
                self.leader is None
                or self._key(candidate) < self._key(self.best) - _TIE / 2
            ):
                self.best, self.leader = candidate, score
        self._on_progress(len(new))
        return len(new)

    def _key(self, candidate: Candidate) -> float:
        return min(self._scores[candidate].merit, 1e4) + _TIE * sum(candidate[:3])

    def _size(self, candidate: Candidate) -> int:
        layout, (rank, x_rank, y_rank) = self._grid.layout, candidate[:3]
        return (
            x_rank * (layout.n_predictors - x_rank)
            + y_rank * (layout.n_responses - y_rank)
            + (layout.n_latent_x(x_rank) + layout.y_dim * y_rank - rank) * rank
        )
