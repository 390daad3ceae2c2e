"""Which columns of a regression belong to which variable, domain and latent curve."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..._core.typing import Floats, Ints

Ranks = tuple[int, ...]  # One for each domain of the predictors.


class Shape(NamedTuple):
    """Variables on one domain."""

    n_variables: int
    roughness: Floats  # Of each of a variable's coordinates.
    extent: float  # A variance is the sum over a variable's coordinates, over this.
    columns: tuple[Hashable, ...] = ()  # The user's.
    unit: float = 1.0  # Multiplies the coordinates.

    @property
    def dim(self) -> int:
        return len(self.roughness)


class Part(NamedTuple):
    """Where one domain's things are."""

    variables: slice
    latents: slice
    columns: slice
    latent_columns: slice
    functions: slice  # Among those of all domains' bases.

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The numbers of its variables, latent variables and functions."""
        p, rank, _, _, dim = (part.stop - part.start for part in self)
        return p, rank, dim


@dataclass(frozen=True, eq=False)
class Latents:
    """The latent predictors. V is block-diagonal, with a block for each domain."""

    x_ranks: Ranks
    parts: tuple[Part, ...]
    bounds: Ints  # For the kernels: (domains, 5, 2) starts and stops, if it has a rank.
    functions: Ints  # That of each latent column.

    @classmethod
    def of(cls, shapes: Sequence[Shape], x_ranks: Ranks) -> Self:
        sizes = [
            (s.n_variables, rank, s.n_variables * s.dim, rank * s.dim, s.dim)
            for s, rank in zip(shapes, x_ranks, strict=True)
        ]
        stops = np.cumsum(sizes, axis=0)
        bounds = np.stack([stops - sizes, stops], axis=2)
        parts = tuple(
            Part(*(slice(*ends) for ends in bound)) for bound in bounds.tolist()
        )
        functions = [
            np.tile(np.arange(*bound[-1]), rank)
            for bound, rank in zip(bounds, x_ranks, strict=True)
        ]
        return cls(x_ranks, parts, bounds[np.array(x_ranks) > 0], np.hstack(functions))

    @cached_property
    def used(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.sizes[1])

    def spread(self, v: Floats, rows: Floats) -> Floats:
        """Turn rows of latent columns into rows of the predictors' columns."""
        if len(v) == v.shape[1]:
            return rows
        result = np.zeros((len(rows), self.parts[-1].columns.stop))
        for part in self.used:
            block = v[part.latents, part.variables]
            latent = rows[:, part.latent_columns].reshape(len(rows), len(block), -1)
            result[:, part.columns] = (block.T @ latent).reshape(len(rows), -1)
        return result

    def mix(self, v: Floats, matrix: Floats) -> Floats:
        """Return (V ⊗ I) matrix, without the Kronecker product."""
        if len(v) == v.shape[1]:
            return matrix
        blocks = [
            v[part.latents, part.variables]
            @ matrix[part.columns].reshape(part.sizes[0], -1)
            for part in self.used
        ]
        return np.vstack([block.reshape(-1, matrix.shape[1]) for block in blocks])


@dataclass(frozen=True, eq=False)
class Layout:
    """The shape of a regression, and how its data are standardised."""

    x: tuple[Shape, ...]
    y: Shape
    fit_intercept: bool
    scale: bool
    x_penalised: bool
    max_scores: int = 2**31  # The samples allow no more independent ones.
    _latents: dict[Ranks, Latents] = field(default_factory=dict, init=False)

    @cached_property
    def full_ranks(self) -> Ranks:
        """The number of predictors on each domain."""
        return tuple(shape.n_variables for shape in self.x)

    @cached_property
    def n_predictors(self) -> int:
        return sum(self.full_ranks)

    @property
    def n_responses(self) -> int:
        return self.y.n_variables

    @cached_property
    def x_domains(self) -> Ints:
        """The domain of each predictor."""
        return np.repeat(np.arange(len(self.x)), self.full_ranks)

    @cached_property
    def x_variables(self) -> Ints:
        """The predictor of each column."""
        dims = np.array([shape.dim for shape in self.x])[self.x_domains]
        return np.repeat(np.arange(len(dims)), dims)

    @cached_property
    def x_firsts(self) -> Ints:
        """The first column of each predictor."""
        return np.searchsorted(self.x_variables, np.arange(self.n_predictors))

    @cached_property
    def x_extents(self) -> Floats:
        """The extent of each column's domain."""
        return self._by_column([shape.extent for shape in self.x])

    @cached_property
    def x_units(self) -> Floats:
        return self._by_column([shape.unit for shape in self.x])

    def _by_column(self, by_domain: Sequence[float]) -> Floats:
        return np.array(by_domain, np.float64)[self.x_domains[self.x_variables]]

    @cached_property
    def x_roughness(self) -> Floats:
        """That of each function, domain after domain."""
        return np.concatenate([shape.roughness for shape in self.x])

    @cached_property
    def y_roughness(self) -> Floats:
        """That of each column."""
        return np.tile(self.y.roughness, self.n_responses)

    @property
    def n_x(self) -> int:
        return len(self.x_variables)

    @property
    def n_y(self) -> int:
        return self.n_responses * self.y.dim

    def latents(self, x_ranks: Ranks | None = None) -> Latents:
        """Return the latent predictors of some ranks; by default, the predictors."""
        x_ranks = x_ranks or self.full_ranks
        if x_ranks not in self._latents:
            self._latents[x_ranks] = Latents.of(self.x, x_ranks)
        return self._latents[x_ranks]

    def n_latent_x(self, x_ranks: Ranks) -> int:
        """Return the number of the latent predictors' coordinates."""
        return sum(s.dim * rank for s, rank in zip(self.x, x_ranks, strict=False))

    def n_products(self, x_ranks: Ranks, y_rank: int) -> int:
        """Return the largest local rank that the bases allow."""
        return min(self.n_latent_x(x_ranks), self.y.dim * y_rank)

    def max_rank(self, x_ranks: Ranks, y_rank: int) -> int:
        return min(self.n_products(x_ranks, y_rank), self.max_scores)

    def is_unreduced(self, rank: int, x_ranks: Ranks, y_rank: int) -> bool:
        full = self.full_ranks, self.n_responses
        return (x_ranks, y_rank) == full and rank == self.max_rank(*full)

    def restricted(self, kept: Ints) -> Self:
        """Return the layout of some of the predictors."""
        counts = np.bincount(self.x_domains[kept], minlength=len(self.x)).tolist()
        shapes = zip(self.x, counts, strict=True)
        return replace(self, x=tuple(s._replace(n_variables=n) for s, n in shapes))
