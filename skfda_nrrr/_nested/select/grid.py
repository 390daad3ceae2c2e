"""The values that each rank and penalty may take."""

import bisect
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._core.parameters import (
    is_word,
    listed,
    read_candidates,
    read_counts,
    read_penalties,
)
from ..._core.typing import Floats
from ..solve.fit import NO_EFFECT, Candidate
from ..solve.layout import Layout

RANKS = ("rank", "x_rank", "y_rank")
PENALTIES = ("alpha", "x_smoothing", "y_smoothing")
KEPT = "n_kept"
_FIRST_RANK = 5  # Where the search starts; it tries others at once.
_MANY_PREDICTORS = 12  # From so many on, the default tries dropping some.


@dataclass(frozen=True)
class Grid:
    """Sorted values for each field of a `Candidate`, with an x_rank for each domain."""

    layout: Layout
    values: dict[str, tuple[Any, ...]]
    automatic: frozenset[str]
    full: frozenset[str]  # The ranks that may be as large as the others allow.
    drops_on_evidence: bool  # The user did not ask for sparsity.

    @classmethod
    def read(cls, given: Mapping[str, Any], layout: Layout) -> Self:
        """Check the user's parameters. Automatic penalties await `scaled_to`."""
        sparsity = given["x_sparsity"]
        if sparsity is None:
            is_open = all(is_word(given[name], "auto") for name in ("x_rank", "alpha"))
            is_open &= given["criterion"] == "cv" and given["x_loadings_init"] is None
            is_open &= layout.n_predictors >= _MANY_PREDICTORS
            sparsity = "auto" if is_open else 0
        by_domain = dict(
            zip(x_rank_names(layout), _by_domain(given["x_rank"], layout), strict=True)
        )
        choices = {
            name: given.get(name, 0.0) for name in ("rank", "y_rank", *PENALTIES)
        }
        choices |= by_domain | {KEPT: sparsity}

        values: dict[str, tuple[Any, ...]] = {KEPT: _read_kept(sparsity, layout)}
        for name in PENALTIES:
            weights = read_penalties(choices[name], name, finite=True)
            values[name] = () if weights is None else tuple(weights.tolist())
        most = values[KEPT][-1]
        for name, p in zip(by_domain, layout.full_ranks, strict=True):
            kind = "predictors" + " that x_sparsity keeps" * (most < p)
            values[name] = _read_rank(
                name, choices[name], min(p, most), f"the number of {kind}"
            )
        values["y_rank"] = _read_rank(
            "y_rank", given["y_rank"], layout.n_responses, "the number of responses"
        )
        x_ranks, y_rank = tuple(values[n][-1] for n in by_domain), values["y_rank"][-1]
        values["rank"] = _read_rank(
            "rank",
            given["rank"],
            layout.n_products(x_ranks, y_rank),
            f"the lesser of Jx·x_rank = {layout.n_latent_x(x_ranks)} and Jy·y_rank = "
            f"{layout.y.dim * y_rank}",
        )
        automatic = {name for name in values if is_word(choices[name], "auto")}
        full = {
            name
            for name in ("rank", *by_domain)
            if any(is_word(value, "full") for value in listed(choices[name]))
        }
        return cls(
            layout,
            values,
            frozenset(automatic),
            frozenset(full),
            given["x_sparsity"] is None,
        )

    @cached_property
    def x_ranks(self) -> tuple[str, ...]:
        return x_rank_names(self.layout)

    @cached_property
    def ranks(self) -> tuple[str, ...]:
        return "rank", *self.x_ranks, "y_rank"

    @property
    def most_kept(self) -> int:
        """The most predictors of any candidate that drops some."""
        p = self.layout.n_predictors
        most = max((count for count in self.values[KEPT] if count < p), default=0)
        return min(most, p // 2) if self.drops_on_evidence else most

    def scaled_to(self, x_size: float) -> Self:
        """Add the automatic penalties, which follow |X|² and the roughness."""
        layout, values = self.layout, dict(self.values)
        size = (x_size or 1.0) / layout.n_predictors
        grids = {
            "alpha": size * 10 ** np.arange(-9, 3.1, 0.5),
            "x_smoothing": size * _smoothing_grid(layout.x_roughness, 1e-4, 10),
            "y_smoothing": _smoothing_grid(layout.y.roughness, 0.1, 100),
        }
        for name in self.automatic & grids.keys():
            values[name] = tuple(grids[name].tolist())
        return replace(self, values=values)

    @property
    def n_combinations(self) -> int:
        """The size of the full grid; an automatic penalty always makes it large."""
        if self.automatic & set(PENALTIES):
            return 2**31
        return math.prod(map(len, self.values.values()))

    def combinations(self) -> Iterator[Candidate]:
        names = *self.ranks, *PENALTIES, KEPT
        for rank, *rest in itertools.product(*(self.values[n] for n in names)):
            x_ranks, rest = tuple(rest[: len(self.x_ranks)]), rest[len(self.x_ranks) :]
            if candidate := self.feasible(Candidate(rank, x_ranks, *rest)):
                yield candidate

    def first(self) -> Candidate:
        """Return the largest global ranks, with a moderate ridge and no smoothing."""
        values = self.values
        if not values["rank"][-1]:
            return NO_EFFECT
        rank = min(filter(None, values["rank"]), key=lambda r: abs(r - _FIRST_RANK))
        return Candidate(
            rank=min(rank, self.layout.max_scores),
            x_ranks=tuple(values[name][-1] for name in self.x_ranks),
            y_rank=values["y_rank"][-1],
            alpha=values["alpha"][len(values["alpha"]) * 2 // 3],
            x_smoothing=values["x_smoothing"][0],
            y_smoothing=values["y_smoothing"][0],
            n_kept=values[KEPT][-1],
        )

    def get(self, candidate: Candidate, name: str) -> Any:
        if name not in self.x_ranks:
            return getattr(candidate, name)
        return candidate.x_ranks[self.x_ranks.index(name)] if candidate.rank else 0

    def parameters(self, candidate: Candidate) -> dict[str, Any]:
        """Return a candidate as the user would give it."""
        chosen = {name: self.get(candidate, name) for name in self.ranks + PENALTIES}
        return chosen | {"x_sparsity": 1 - candidate.n_kept / self.layout.n_predictors}

    def feasible(self, candidate: Candidate) -> Candidate | None:
        """Return the candidate, with its ranks lowered if they must and may be."""
        rank, x_ranks, y_rank = candidate[:3]
        if not (rank and any(x_ranks) and y_rank):
            return NO_EFFECT
        free, n_kept = self.automatic | self.full, candidate.n_kept
        if any(n not in free and self.get(candidate, n) > n_kept for n in self.x_ranks):
            return None
        x_ranks = tuple(min(x_rank, n_kept) for x_rank in x_ranks)
        if rank > self.layout.n_products(x_ranks, y_rank) and "rank" not in free:
            return None
        rank = min(rank, self.layout.max_rank(x_ranks, y_rank))
        return candidate._replace(rank=rank, x_ranks=x_ranks)

    def moved(self, candidate: Candidate, name: str, value: Any) -> Candidate | None:
        """Return a feasible candidate with one field changed. Full ranks stay full."""
        if candidate == NO_EFFECT:
            candidate = self.first()
            if candidate == NO_EFFECT:
                return candidate
        rank, x_ranks, y_rank = candidate[:3]
        is_free = "rank" in self.automatic | self.full
        if is_free and rank == self.layout.max_rank(x_ranks, y_rank):
            rank = self.values["rank"][-1]
        by_domain = dict(zip(self.x_ranks, x_ranks, strict=True))
        for domain in by_domain.keys() & (self.automatic | self.full):
            if by_domain[domain] == candidate.n_kept:
                by_domain[domain] = self.values[domain][-1]
        changes = {"rank": rank}
        (by_domain if name in by_domain else changes)[name] = value
        x_ranks = tuple(by_domain.values())
        return self.feasible(candidate._replace(x_ranks=x_ranks, **changes))

    def neighbour(self, candidate: Candidate, name: str, step: int) -> Candidate:
        """Move a penalty by some of its values, as far as they go."""
        values = self.values[name]
        place = bisect.bisect_left(values, self.get(candidate, name)) + step
        return candidate._replace(**{name: values[min(max(place, 0), len(values) - 1)]})

    def most(self, candidate: Candidate, name: str) -> int:
        """Return the largest value of a rank that the other fields allow."""
        largest = self.moved(candidate, name, self.values[name][-1]) or candidate
        return int(self.get(largest, name))

    def n_parameters(self, candidate: Candidate) -> int:
        layout, (rank, x_ranks, y_rank) = self.layout, candidate[:3]
        sizes = zip(x_ranks, layout.full_ranks, strict=False)
        return (
            sum(x_rank * (min(p, candidate.n_kept) - x_rank) for x_rank, p in sizes)
            + y_rank * (layout.n_responses - y_rank)
            + (layout.n_latent_x(x_ranks) + layout.y.dim * y_rank - rank) * rank
        )


def x_rank_names(layout: Layout) -> tuple[str, ...]:
    """Name each domain's rank, for its first column if there are several domains."""
    if len(layout.x) == 1:
        return ("x_rank",)
    return tuple(f"x_rank[{shape.columns[0]}]" for shape in layout.x)


def _by_domain(given: Any, layout: Layout) -> list[Any]:
    """Return each domain's x_rank. One number serves all, as far as each can go."""
    if not isinstance(given, Mapping):
        if len(layout.x) == 1 or isinstance(given, str):
            return [given] * len(layout.x)
        _read_rank("x_rank", given, layout.n_predictors, "the number of predictors")
        return [
            [rank if isinstance(rank, str) else min(rank, p) for rank in listed(given)]
            for p in layout.full_ranks
        ]
    if odd := given.keys() - {c for shape in layout.x for c in shape.columns}:
        raise ValueError(
            f"x_rank names {sorted(odd, key=str)}, which are not columns of curves in "
            "X. Use the names of such columns."
        )
    ranks = []
    for shape in layout.x:
        asked = [given[column] for column in shape.columns if column in given]
        if any(listed(other) != listed(asked[0]) for other in asked):
            raise ValueError(
                f"The columns {list(shape.columns)} are on one domain and so share V, "
                "but x_rank gives them different ranks. Give one of them a rank."
            )
        ranks.append(asked[0] if asked else "auto")
    return ranks


def _read_kept(sparsity: Any, layout: Layout) -> tuple[int, ...]:
    p, wanted = layout.n_predictors, "the share of the predictors to drop, from 0 to 1"
    shares = read_candidates(
        sparsity, "x_sparsity", wanted, lambda s: (s >= 0) & (s <= 1)
    )
    if shares is None:
        return tuple(range(1, p + 1))
    return tuple(sorted({max(1, round(p * (1 - share))) for share in shares.tolist()}))


def _read_rank(name: str, given: Any, limit: int, reason: str) -> tuple[int, ...]:
    if not is_word(given, "auto"):
        known = [limit if is_word(rank, "full") else rank for rank in listed(given)]
        given = known if len(known) != 1 else known[0]
    ranks = read_counts(given, name, "an integer or 'full'", least=0)
    for rank in ranks or ():
        if rank > limit:
            raise ValueError(
                f"{name}={rank} is impossible: it must be from 0 to {limit}, {reason}."
            )
    return tuple(ranks or range(min(1, limit), limit + 1))


def _smoothing_grid(roughness: Floats, least: float, most: float) -> Floats:
    """Return 0, and weights from `least` on the roughest function to `most` on the
    smoothest one that is penalised.
    """
    rough = roughness[roughness > 0]
    if not rough.size:
        return np.zeros(1)
    span = math.log10(most * rough.max() / (least * rough.min()))
    exponents = -np.arange(0, span + 0.01, 0.5)[::-1]
    return np.append(0, most / rough.min() * 10**exponents)
