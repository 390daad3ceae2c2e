"""Named blocks of a matrix's columns, and the surfaces between two of them."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from skfda import FDataBasis
from skfda.representation.basis import TensorBasis

from .._core.typing import Floats
from .projection import Projection
from .quadrature import length
from .space import CurveSpace
from .surfaces import Surfaces


@dataclass(frozen=True, eq=False)
class Block:
    """Variables that each fill `dim` columns, one after another from `start`.

    They are the curves on one domain, with a projection for each of the user's
    columns; or the scalars, with none.
    """

    names: tuple[Hashable, ...]
    dim: int
    start: int
    projections: dict[Hashable, Projection]

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + len(self.names) * self.dim)

    @property
    def projection(self) -> Projection:
        """The projection whose form results take, whatever the columns' order."""
        return self.projections[min(self.projections, key=str)]

    @property
    def space(self) -> CurveSpace:
        return self.projection.space

    @property
    def extent(self) -> float:
        """A variable's sum of squared coordinates over its mean squared value."""
        return length(self.space.domain) if self.projections else self.dim

    @property
    def roughness(self) -> Floats:
        return self.space.roughness if self.projections else np.zeros(self.dim)

    def arguments(self, letter: str) -> list[str]:
        """Return the names of the arguments, with a letter for those that have none."""
        names = self.projection.like.arguments
        suffixes = ["1", "2"] if len(names) > 1 else [""]
        return [n or letter + end for n, end in zip(names, suffixes, strict=True)]

    def of(self, matrix: Floats) -> Floats:
        """Return this block's (..., variables, dim) part of a matrix."""
        part = matrix[..., self.columns]
        return part.reshape(*matrix.shape[:-1], len(self.names), self.dim)

    def part(self, first: int, count: int = 1) -> Self:
        """Return the block of some consecutive variables."""
        names = self.names[first : first + count]
        return replace(self, names=names, start=self.start + first * self.dim)

    def by_variable(self) -> list[Self]:
        return [self.part(k) for k in range(len(self.names))]

    def by_column(self) -> Iterator[tuple[Hashable, Self]]:
        """Yield the block of each column of curves, or of each scalar."""
        if not self.projections:
            yield from zip(self.names, self.by_variable(), strict=True)
        first = 0
        for column, projection in self.projections.items():
            column_block = self.part(first, len(projection.like.names))
            yield column, replace(column_block, projections={column: projection})
            first += len(column_block.names)


def variable_names(column: Hashable, names: Sequence[str | None]) -> list[str | None]:
    """Name variables for their column, and for their coordinate if it has several."""
    if column is None:
        return list(names)
    if len(names) == 1:
        return [str(column)]
    return [f"{column}[{k if n is None else n}]" for k, n in enumerate(names)]


def surface_names(x: Block, y: Block) -> dict[str, Any]:
    """Return FData's names for the effects of one block on another."""
    arguments = [
        name
        for block, letter in [(x, "s"), (y, "t")]
        if block.projections
        for name in block.arguments(letter)
    ]
    return {
        "sample_names": [f"{k} ~ {j}" for k in y.names for j in x.names],
        "argument_names": arguments,
    }


def surfaces(x: Block, y: Block, coordinates: Floats) -> FDataBasis | Floats:
    """Return the effects with (responses, predictors, x dim, y dim) coordinates.

    They are surfaces on (s, t); or curves, or a matrix, where a side holds scalars.
    """
    spaces = [block.space for block in (x, y) if block.projections]
    if not spaces:
        return coordinates[:, :, 0, 0]
    flat, names = coordinates.reshape(-1, x.dim, y.dim), surface_names(x, y)
    if len(spaces) == 1:
        return spaces[0].to_fdata(flat.reshape(len(flat), 1, -1), **names)
    coefficients = x.space.to_basis @ flat @ y.space.to_basis.T
    basis = TensorBasis([*x.space.factors, *y.space.factors])
    return Surfaces(basis, coefficients.reshape(len(flat), -1), **names)
