"""The values that each rank and penalty may take."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._core.parameters import is_word, listed, read_counts, read_penalties
from ..._core.typing import Floats
from ..solve.problem import Layout
from ..solve.solver import NO_EFFECT, Candidate

RANKS = ("rank", "x_rank", "y_rank")
PENALTIES = ("alpha", "x_smoothing", "y_smoothing")
_FIRST_RANK = 5  # Where the search starts; it tries others at once.


@dataclass(frozen=True)
class Grid:
    """Sorted values for each field of a `Candidate`."""

    layout: Layout
    values: dict[str, tuple[Any, ...]]
    automatic: frozenset[str]

    @classmethod
    def read(cls, given: dict[str, Any], layout: Layout) -> Self:
        """Check the user's parameters. Automatic penalties await `scaled_to`."""
        values: dict[str, tuple[Any, ...]] = {}
        for name in PENALTIES:
            weights = read_penalties(given[name], name, finite=True)
            values[name] = () if weights is None else tuple(weights.tolist())
        if not layout.shares_domain:
            if listed(given["x_rank"]) not in (
                ["auto"],
                ["full"],
                [layout.n_predictors],
            ):
                raise ValueError(
                    f"x_rank={given['x_rank']!r} is impossible: predictors on "
                    "different domains cannot be combined. Leave x_rank at 'auto'."
                )
            given = given | {"x_rank": "full"}
        for name, limit, kind in [
            ("x_rank", layout.n_predictors, "predictors"),
            ("y_rank", layout.n_responses, "responses"),
        ]:
            values[name] = _read_rank(name, given[name], limit, f"the number of {kind}")
        x_rank, y_rank = values["x_rank"][-1], values["y_rank"][-1]
        values["rank"] = _read_rank(
            "rank",
            given["rank"],
            layout.max_rank(x_rank, y_rank),
            f"the lesser of Jx·x_rank = {layout.n_latent_x(x_rank)} and Jy·y_rank = "
            f"{layout.y_dim * y_rank}",
        )
        automatic = {name for name in values if is_word(given[name], "auto")}
        # Both of these mean "as far as the global ranks allow".
        if any(is_word(value, "full") for value in listed(given["rank"])):
            automatic.add("full_rank")
        return cls(layout, values, frozenset(automatic))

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
        return type(self)(layout, values, self.automatic)

    @property
    def n_combinations(self) -> int:
        """The size of the full grid; an automatic penalty always makes it large."""
        if self.automatic & set(PENALTIES):
            return 2**31
        return math.prod(map(len, self.values.values()))

    def combinations(self) -> Iterator[Candidate]:
        for values in itertools.product(*(self.values[n] for n in Candidate._fields)):
            if candidate := self.feasible(Candidate(*values)):
                yield candidate

    def first(self) -> Candidate:
        """Return the largest global ranks, with a moderate ridge and no smoothing."""
        values = self.values
        if not all(values[name][-1] for name in RANKS):
            return NO_EFFECT
        return Candidate(
            rank=min(filter(None, values["rank"]), key=lambda r: abs(r - _FIRST_RANK)),
            x_rank=values["x_rank"][-1],
            y_rank=values["y_rank"][-1],
            alpha=values["alpha"][len(values["alpha"]) * 2 // 3],
            x_smoothing=values["x_smoothing"][0],
            y_smoothing=values["y_smoothing"][0],
        )

    def feasible(self, candidate: Candidate) -> Candidate | None:
        """Return the candidate, with its rank lowered if it must and may be."""
        if 0 in candidate[:3]:
            return NO_EFFECT
        limit = self.layout.max_rank(candidate.x_rank, candidate.y_rank)
        if candidate.rank <= limit:
            return candidate
        if self.automatic & {"rank", "full_rank"}:
            return candidate._replace(rank=limit)
        return None

    def moved(self, candidate: Candidate, name: str, value: Any) -> Candidate | None:
        """Return a feasible candidate with one field changed."""
        if candidate == NO_EFFECT:
            candidate = self.first()
        if name != "rank" and "full_rank" in self.automatic:
            limit = self.layout.max_rank(candidate.x_rank, candidate.y_rank)
            if candidate.rank == limit:
                candidate = candidate._replace(rank=self.values["rank"][-1])
        return self.feasible(candidate._replace(**{name: value}))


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
