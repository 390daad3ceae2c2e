"""The search for ranks and penalties: one at a time, coarse to fine."""

import bisect
import math
from collections.abc import Callable, Iterable, Set

import pandas as pd
from scipy.special import ndtri

from ..._guesses.wild import LEVEL as GUESS_LEVEL
from ..solve.fit import NO_EFFECT, Candidate
from .grid import KEPT, PENALTIES, Grid
from .scoring import LEVEL, CrossValidation, Score, Scorer

COARSE_STRIDE = 3
_LEAST_CLIMB = 4
_SMALL_RANK = 10
_CLEAR_LOSS = 0.01
# Of candidates that score the same but for rounding, the smallest ranks win, and
# then the first.
_TIE = 1e-6
_MOST_COMBINATIONS = 200  # Users' own lists are crossed in full up to this size.
_MAX_ROUNDS = 8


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


class Search(Walk):
    """The order of the moves, and the rules that guard against lucky scores."""

    _set_aside: Set[Candidate] = frozenset()  # Scored, but not to be chosen.

    def run(self, n_samples: int, one_standard_error: bool, may_be_empty: bool) -> None:
        # Only a search of our own may cut corners, and that rule needs every score.
        grid = self.grid
        self._race = bool(grid.automatic) and not one_standard_error
        self._explore()
        is_open = grid.automatic >= set(grid.ranks)
        lowest = self._scores[self.best]
        if is_open and may_be_empty and self._tells_nothing(n_samples):
            self._choose(NO_EFFECT)
        elif one_standard_error:
            self._simplify()
        elif is_open and lowest.errors is not None:
            self._cut_only_on_evidence()
        # A fit of rank r uses at most r J latent variables; others would be arbitrary.
        used, shapes = self.best, (*grid.layout.x, grid.layout.y)
        for name, shape in zip(grid.ranks[1:], shapes, strict=True):
            most = used.rank * shape.dim
            if name in grid.automatic and grid.get(used, name) > most:
                used = grid.moved(used, name, most) or used
        if used != self.best:
            self._scores[used], self.best = self._scores.pop(self.best), used

    def _tells_nothing(self, n_samples: int) -> bool:
        """Tell whether the best gains no more over the mean than a search finds in
        noise: Akaike's 2 / n in all, and no significant correlation in any response.
        """
        none = self._scores[NO_EFFECT] = self._scorer([NO_EFFECT], None)[0]
        if not isinstance(self._scorer, CrossValidation) or self.leader is None:
            return none.merit <= self._scores[self.best].merit
        each = self._scorer.correlations(self.leader)
        if each.max() > -ndtri(GUESS_LEVEL / len(each)) / math.sqrt(n_samples):
            return False
        return none.merit <= self._scores[self.best].merit + 2 / n_samples

    def _cut_only_on_evidence(self) -> None:
        """Charge each candidate the standard error of its gain over a plain ridge.

        The lowest of many noisy scores is low by luck, and a cut that is wrong loses
        signal for good. A cut that changes next to nothing pays next to nothing.
        """
        grid, cut, cut_score = self.grid, self.best, self.leader
        _, x_ranks, y_rank, *_, n_kept = grid.first()
        rank = grid.layout.max_rank(x_ranks, y_rank)
        others, self._scores = self._scores, {}
        self.best = cut._replace(
            rank=rank, x_ranks=x_ranks, y_rank=y_rank, n_kept=n_kept
        )
        self.leader, self._losses = None, {}
        self._try([self.best])
        self._improve("alpha", widely=False)
        ridge, self._scores = self._scores[self.best], others | self._scores

        def bound(candidate: Candidate) -> float:
            score = self._scores[candidate]
            doubt = score.error_of_excess_over(ridge) / math.exp(score.merit)
            return self._key(candidate) + math.log1p(doubt) * (not score.is_exact)

        chosen = min(
            (c for c, s in self._open() if c.rank and s.errors is not None), key=bound
        )
        if bound(cut) < bound(chosen) + LEVEL:
            chosen = cut
        if chosen != self.best:
            self.best, self.leader = cut, cut_score
            self._choose(chosen)

    def _explore(self) -> None:
        grid = self.grid
        self._try([self.best])
        if not grid.automatic & {*grid.ranks, KEPT} and (
            grid.n_combinations <= _MOST_COMBINATIONS
        ):
            for candidate in grid.combinations():
                self._try([candidate])
            return
        self._go_round(*{KEPT} - grid.automatic)
        if KEPT in grid.automatic:
            self._drop_predictors()

    def _go_round(self, *first: str) -> None:
        """Improve some fields first, then the others, until nothing changes."""
        global_ranks = "y_rank", *self.grid.x_ranks  # V makes every later try dearer.
        for name in *first, "alpha", "rank", *PENALTIES[1:], *global_ranks:
            self._improve(name, widely=True)
        swept = self.best
        self._leap()
        for round_ in range(1, _MAX_ROUNDS):
            before = self._key(self.best)
            for name in *first, "rank", *PENALTIES, *global_ranks:
                self._improve(name, widely=False)
                # Penalties that suited the full model may not suit the reduced one.
                if round_ == 1 and name in PENALTIES and self._may_gain(name, swept):
                    self._improve(name, widely=True)
            self._trade_penalties()
            if self._key(self.best) > before - LEVEL:
                return

    def _may_gain(self, name: str, swept: Candidate) -> bool:
        """Tell whether a penalty may lie on level ground, with better beyond."""
        if not self.grid.get(self.best, name) and self.best.alpha == swept.alpha:
            return False  # Lower ranks alone do not call for more smoothing.
        around = (self._neighbour(self.best, name, step) for step in (-1, 1))
        limit = self._key(self.best) + 10 * LEVEL
        return any(c in self._scores and self._key(c) < limit for c in around if c)

    def _leap(self) -> None:
        """Try smaller global ranks with lighter penalties, as heavy ones hide them."""
        grid, leap, best = self.grid, self.best, self.best
        alike = [c for c in self._scores if c.rank and c.n_kept == best.n_kept]
        for name in filter(grid.automatic.__contains__, grid.ranks[1:]):
            half = grid.get(best, name) / 2
            if smaller := [c for c in alike if grid.get(c, name) <= half]:
                rank = grid.get(min(smaller, key=self._key), name)
                leap = grid.moved(leap, name, rank) or leap
        if leap[1:3] == grid.first()[1:3] or "alpha" not in grid.automatic:
            return
        for name in filter(grid.automatic.__contains__, PENALTIES):
            leap = self._neighbour(leap, name, -COARSE_STRIDE) or leap
        rough = leap  # Heavy smoothing and a low local rank also keep each other.
        if grid.automatic >= {"rank", *PENALTIES} and best.x_smoothing:
            rough = leap._replace(x_smoothing=0.0, y_smoothing=0.0)
            rough = self._neighbour(rough, "rank", rough.rank + 2) or rough
        self._try([leap, rough])

    def _drop_predictors(self) -> None:
        """Search again with fewer predictors, if some few already beat them all."""
        dense, leader, known = self.best, self.leader, set(self._scores)
        assert leader is not None
        # Among many useless predictors, the best settings may hide the useful ones.
        self._climb(KEPT, self.grid.first())
        self._climb(KEPT, self.best)
        if not self.grid.drops_on_evidence:
            self._improve(KEPT, widely=False)
        if self.best == dense:
            return
        self._go_round(KEPT)
        self._keep_only_on_evidence()
        if (
            self.grid.drops_on_evidence
            and self._scores[self.best].value >= leader.value
        ):
            self.best, self.leader = dense, leader
            self._set_aside = self._scores.keys() - known

    def _keep_only_on_evidence(self) -> None:
        """Drop the last predictors if they gain no more than the luckiest useless one
        would. The folds share its luck, so it often does lower the score.
        """
        n_dropped = self.grid.layout.n_predictors - self.best.n_kept
        # The largest of so many z scores; a gain is half as many standard errors.
        chance, fewest = math.sqrt(2 * math.log(2 + 2 * n_dropped)) / 2, self.best
        best, lowest = self.best, self._scores[self.best]
        for count in range(1, best.n_kept):
            if fewer := self._neighbour(best, KEPT, -count):
                score = self._scorer([fewer], self.leader)[0]
                self._scores[fewer] = score._replace(fits=())
                luck = chance * math.sqrt(count) * score.error_of_excess_over(lowest)
                fewest = fewer if score.value - lowest.value <= luck else fewest
        self._choose(fewest)
        self._set_aside = {c for c in self._scores if fewest.n_kept < c.n_kept}

    def _simplify(self) -> None:
        """Choose the smallest model within one standard error of the best."""
        bound = self._scores[self.best]
        limit = bound.value + (0 if math.isnan(bound.spread) else bound.spread)
        while True:
            near = (c for c, score in self._open() if score.value <= limit)
            smallest = min(near, key=lambda c: (self._size(c), self._key(c)))
            names = self.grid.ranks + (KEPT,) * (not self.grid.drops_on_evidence)
            smaller = [self._neighbour(smallest, name, -1) for name in names]
            if not self._try(smaller):
                break
            if self._scores[self.best].value < bound.value:
                return self._simplify()
        self._choose(smallest)

    def _open(self) -> list[tuple[Candidate, Score]]:
        return [(c, s) for c, s in self._scores.items() if c not in self._set_aside]

    @property
    def values(self) -> dict[Candidate, float]:
        return {candidate: score.value for candidate, score in self._open()}

    def results(self) -> pd.DataFrame:
        table = pd.DataFrame(map(self.grid.parameters, self._scores))
        return table.assign(
            score=[score.value for score in self._scores.values()],
            spread=[score.spread for score in self._scores.values()],
            selected=[candidate == self.best for candidate in self._scores],
        )

    def _trade_penalties(self) -> None:
        """Swap ridge for smoothing, along a valley that single moves miss."""
        if self.grid.automatic >= {"alpha", "x_smoothing"} and self.best.x_smoothing:
            traded = []
            for sign in (-1, 1):
                if moved := self._neighbour(self.best, "alpha", sign):
                    traded.append(self._neighbour(moved, "x_smoothing", -sign))
            self._try(traded)

    def _size(self, candidate: Candidate) -> int:
        layout, (rank, x_ranks, y_rank) = self.grid.layout, candidate[:3]
        sizes = zip(x_ranks, layout.full_ranks, strict=False)
        return (
            sum(x_rank * (min(p, candidate.n_kept) - x_rank) for x_rank, p in sizes)
            + y_rank * (layout.n_responses - y_rank)
            + (layout.n_latent_x(x_ranks) + layout.y.dim * y_rank - rank) * rank
        )
