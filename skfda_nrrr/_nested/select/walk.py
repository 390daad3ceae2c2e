"""Moves from the best candidate so far, along one rank or penalty at a time."""

import bisect
import math
from collections.abc import Callable, Iterable

from ..solve.fit import Candidate
from .grid import KEPT, PENALTIES, Grid
from .scoring import LEVEL, Score, Scorer

COARSE_STRIDE = 3
_LEAST_CLIMB = 4
_SMALL_RANK = 10
_CLEAR_LOSS = 0.01
# Of candidates that score the same but for rounding, the smallest ranks win, and
# then the first.
_TIE = 1e-6


class Walk:
    """Keeps every score, and the fits of the best candidate as warm starts."""

    def __init__(
        self, grid: Grid, scorer: Scorer, on_progress: Callable[[int], object]
    ) -> None:
        self.grid, self._scorer, self._on_progress = grid, scorer, on_progress
        self._scores: dict[Candidate, Score] = {}
        self.best = grid.first()
        self.leader: Score | None = None  # The best's score, with its fits.
        self._race = False
        self._losses: dict[tuple[str, float, int], tuple[float, Candidate]] = {}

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
        return min(self._scores[candidate].merit, 1e4) + _TIE * candidate.size

    def _choose(self, candidate: Candidate) -> None:
        if candidate != self.best:
            self.leader = self._scorer([candidate], self.leader)[0]
            self.best = candidate

    def _improve(self, name: str, widely: bool) -> None:
        grid, values = self.grid, self.grid.values[name]
        if name not in grid.automatic:
            self._try([grid.moved(self.best, name, value) for value in values])
            return
        if widely:
            (self._sweep if name in PENALTIES else self._climb)(name, self.best)
        if name not in PENALTIES and grid.get(self.best, name) <= _SMALL_RANK:
            self._settle(name)
        else:
            self._close_in(name)

    def _settle(self, name: str) -> None:
        """Find a small rank exactly: users read it, and each try is cheap."""
        origin = None
        while origin != self.best:
            origin = self.best
            is_full = self.grid.get(origin, name) == self.grid.values[name][-1]
            steps = (-1,) if is_full and name != "rank" else (-2, -1, 1)
            self._try_around(name, steps)

    def _close_in(self, name: str) -> None:
        """Step either way while that helps, ever more finely, until it is level."""
        step = 1 if name in PENALTIES else self.grid.get(self.best, name) // 4
        # Nobody reads a large rank exactly, and each try is dear.
        while step > (0 if name in PENALTIES else self.grid.get(self.best, name) // 10):
            changes = self._try_around(name, (-step, step))
            if max(map(abs, changes), default=0) < LEVEL:
                return
            if min(changes) > -LEVEL:
                step //= 2

    def _try_around(self, name: str, steps: Iterable[int]) -> list[float]:
        """Move the best along one field, and return the changes of its score.

        A move that lost by far is not tried again until the score changes much, or a
        rank rises and gives it more to work with.
        """
        origin, key, moves = self.best, self._key(self.best), {}
        get = self.grid.get
        for step in steps:
            move = name, get(origin, name), step
            loss, then = self._losses.get(move, (0.0, origin))
            has_risen = any(
                get(origin, rank) > get(then, rank) for rank in self.grid.ranks
            )
            if has_risen or loss < _CLEAR_LOSS + 5 * abs(self._key(then) - key):
                moves[move] = self._neighbour(origin, name, step)
        self._try(moves.values())
        changes = {move: self._key(c) - key for move, c in moves.items() if c}
        self._losses |= {move: (change, origin) for move, change in changes.items()}
        return list(changes.values())

    def _climb(self, name: str, origin: Candidate) -> None:
        """Raise a rank from 1, by ever larger steps, until two in a row do not help."""
        lowest, n_idle, rank = math.inf, 0, 1
        ranks = self.grid.values[name]
        least = _LEAST_CLIMB - (name in self.grid.x_ranks)  # Its tries are dear.
        self._try(self.grid.moved(origin, name, r) for r in ranks[:least])
        most = self.grid.most_kept if name == KEPT else ranks[-1]
        while rank <= most and (n_idle < 2 or rank <= least):
            if candidate := self.grid.moved(origin, name, rank):
                self._try([candidate])
                key = self._key(candidate)
                n_idle = 0 if key < lowest - LEVEL else n_idle + 1
                lowest = min(lowest, key)
            rank += max(1, rank // 2)

    def _sweep(self, name: str, origin: Candidate) -> None:
        """Stride along a penalty both ways, across level ground, until it is worse."""
        fronts = dict.fromkeys((-COARSE_STRIDE, COARSE_STRIDE), origin)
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

    def _neighbour(self, origin: Candidate, name: str, step: int) -> Candidate | None:
        values = self.grid.values[name]
        place = bisect.bisect_left(values, self.grid.get(origin, name)) + step
        return self.grid.moved(
            origin, name, values[min(max(place, 0), len(values) - 1)]
        )
