"""The terms of the model, each with its features and the shapes of its prior.

A *free* term's features may each have any response curve as their effect. A *tied* term
has few parameters, which fix how its values act at each t.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .._core.scaling import reciprocal
from .._core.typing import Floats
from .._data.quadrature import length
from .._data.space import CurveSpace


@dataclass(frozen=True, eq=False)
class Term:
    """Its parameters' prior variances are a positive mixture of `profiles`' rows."""

    variable: int | None  # None for all together.
    name: Hashable
    kind: str
    profiles: Floats
    columns: slice  # Among the free features, or among the tied terms' values.
    is_nonlinear: bool = False
    operator: Floats | None = None  # (values, response coordinates, parameters)

    @property
    def size(self) -> int:
        return self.profiles.shape[1]


@dataclass(frozen=True, eq=False)
class Terms:
    """Terms of one sort, with their parameters one after another."""

    terms: Sequence[Term]

    @cached_property
    def places(self) -> dict[Term, slice]:
        stops = np.cumsum([term.size for term in self.terms]).tolist()
        return {t: slice(k - t.size, k) for t, k in zip(self.terms, stops, strict=True)}

    @property
    def size(self) -> int:
        return sum(term.size for term in self.terms)

    @property
    def n_columns(self) -> int:
        return self.terms[-1].columns.stop if self.terms else 0

    @cached_property
    def profiles(self) -> Floats:
        """The (profiles, parameters) shapes of all priors."""
        parts = [np.empty((0, self.size))]
        for term, place in self.places.items():
            parts.append(
                np.pad(term.profiles, [(0, 0), (place.start, self.size - place.stop)])
            )
        return np.concatenate(parts)

    def even_profiles(self, squares: Floats) -> Floats:
        """Return the profiles, scaled so that each term explains one unit.

        `squares` is what each parameter explains at a variance of 1.
        """
        counts = np.array([len(term.profiles) for term in self.terms], dtype=np.intp)
        sizes = np.repeat(counts, counts) * (self.profiles @ squares)
        return self.profiles * reciprocal(sizes)[:, None]

    def leading(self, n_columns: int) -> Self:
        return type(self)([t for t in self.terms if t.columns.stop <= n_columns])

    @property
    def n_pointwise(self) -> int:
        """How many parameters the concurrent and historical terms have."""
        return sum(term.size for term in self.terms[self.n_scalars :])

    def pointwise(self, values: Floats, dim: int) -> Floats:
        """Return those parameters' (rows, dim, parameters) features."""
        parts = [
            np.tensordot(values[:, term.columns], term.operator, 1)
            for term in self.terms
            if term.operator is not None
        ]
        return np.concatenate([np.empty((len(values), dim, 0)), *parts], axis=2)

    @property
    def n_scalars(self) -> int:
        """How many tied terms are scalars. They come first, and have no operator."""
        return sum(term.operator is None for term in self.terms)

    def matrix(self, parameters: Floats, dim: int) -> Floats:
        """Return the (..., values, dim) map that tied terms' parameters stand for."""
        parts = [np.empty((*parameters.shape[:-1], 0, dim))]
        for term, place in self.places.items():
            own = parameters[..., place]
            if term.operator is None:
                parts.append(own[..., None, :])
            else:
                parts.append(np.tensordot(own, term.operator, (-1, 2)))
        return np.concatenate(parts, axis=-2)

    def scores(self, products: Floats) -> Floats:
        """Apply the transpose of `matrix` to (..., values, dim) products."""
        parts = [np.empty((*products.shape[:-2], 0))]
        for term in self.terms:
            own = products[..., term.columns, :]
            if term.operator is None:
                parts.append(own[..., 0, :])
            else:
                parts.append(np.tensordot(own, term.operator, 2))
        return np.concatenate(parts, axis=-1)


def frequencies(space: CurveSpace) -> Floats:
    """Return one more than the number of half waves in each function of a space."""
    waves = length(space.domain) * space.roughness**0.25 / np.pi
    # Where a basis has no second derivative, its functions come in no order.
    return np.maximum(waves, 1 + 0.5 * (np.arange(space.dim) > 0) * waves.any())


def power_laws(frequency: Floats, powers: Sequence[float]) -> Floats:
    return frequency ** np.array(powers, dtype=np.float64)[:, None]
