"""Samples' predictors, as coordinates and as values where their effects need those."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._core.typing import Floats, Ints
from .._data.blocks import Block
from .._data.changes import Change, at_settings
from .._data.design import Designs
from .._data.filling import past_values_at, values_at
from .._data.inputs import Input

Reading = tuple[int, str]  # A variable, and the kind of effect that it is read for.


@dataclass(frozen=True, eq=False)
class Predictors:
    rows: Floats  # (samples, columns of the design)
    values: dict[Reading, Floats]  # (samples, points)
    points: Floats  # The response's points, at which concurrent effects were read.
    memo: dict[Any, Floats] = field(default_factory=dict)  # What the points determine.

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, samples: Ints | slice) -> Self:
        values = {reading: curves[samples] for reading, curves in self.values.items()}
        return replace(self, rows=self.rows[samples], values=values)


@dataclass(frozen=True, eq=False)
class PredictorReader:
    designs: Designs
    kinds: Sequence[tuple[str, ...]]  # Of each predictor curve's effects.
    nonlinear: bool = False

    @cached_property
    def variables(self) -> list[Block]:
        return [
            single for block in self.designs.x.blocks for single in block.by_variable()
        ]

    @property
    def response(self) -> Block:
        return self.designs.y.domains[0]

    def points(self, reading: Reading, at: Floats) -> Floats:
        """Return where a variable is read: `at` the response's points, or its own."""
        variable, kind = reading
        return (
            at if kind == "concurrent" else self.variables[variable].projection.points
        )

    def read(self, x: Input, at: Floats) -> Predictors:
        """Check predictors, and read them for responses at some points."""
        x = x.like(self.designs.x.outline)
        rows, values, first = self.designs.x.matrix(x), {}, 0
        for column, projection in self.designs.x.projections.items():
            found: dict[tuple[bytes, bool], Floats] = {}
            for k in range(first, first + len(projection.like.names)):
                kinds = self.kinds[k]
                is_causal = "historical" in kinds and "surface" not in kinds
                for kind in kinds if self.nonlinear else set(kinds) - {"surface"}:
                    points = self.points((k, kind), at)
                    key = points.tobytes(), is_causal or kind == "historical"
                    if key not in found:
                        fill = past_values_at if key[1] else values_at
                        filled = fill(projection, x.curves[column], points)
                        found[key] = np.ascontiguousarray(filled.transpose(2, 0, 1))
                    values[k, kind] = found[key][k - first]
            first += len(projection.like.names)
        return Predictors(rows, dict(sorted(values.items())), at)

    def changed(
        self, predictors: Predictors, change: Change, sample: int | slice
    ) -> Predictors:
        values = {
            key: curves + change.at(key[0], self.points(key, predictors.points))[sample]
            for key, curves in predictors.values.items()
        }
        rows = predictors.rows + change.rows()[sample]
        return replace(predictors, rows=rows, values=values)

    def held(
        self, predictors: Predictors, x: Input, settings: Mapping[Hashable, Any]
    ) -> Predictors:
        """Give all samples the same values of some predictors. `x` is any input."""
        design = self.designs.x
        one, variables = at_settings(design, x.take(np.arange(1)), settings)
        given = self.read(one, predictors.points)
        values = {
            key: np.broadcast_to(given.values[key], curves.shape)
            if key[0] in variables
            else curves
            for key, curves in predictors.values.items()
        }
        rows = np.where(
            np.isin(design.variables, variables), given.rows, predictors.rows
        )
        return replace(predictors, rows=rows, values=values)

    def moved(self, predictors: Predictors, moves: Floats) -> Predictors:
        """Move samples' coordinates, and their values with them."""
        values = {}
        for reading, curves in predictors.values.items():
            block = self.variables[reading[0]]
            design = block.space.evaluate(self.points(reading, predictors.points))
            values[reading] = curves + moves[..., block.columns] @ design.T
        return replace(predictors, rows=predictors.rows + moves, values=values)
