"""Checked curves in plain float64 arrays, in the three forms that users hold them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from skfda.representation.basis import Basis

from .._core.deferred import Forgetful
from .._core.typing import Bools, Floats, Ints
from .checks import Locator, peaks, value_range
from .quadrature import (
    LEAST_POINTS,
    Domain,
    basis_values,
    even_grid,
    length,
    same_basis,
    same_domain,
)

# Curves at their own points miss those of this many equal stretches that they skip.
_N_STRETCHES = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class Curves(Forgetful, ABC):
    """A sample of curves with one or more variables. The arrays are never written."""

    label: str  # What error messages call them: "X", "y" or "X['wind']".
    domain: Domain  # Where they may have points. Integrals cover `span`.
    names: tuple[str | None, ...]
    argument_name: str | None
    dataset_name: str | None
    interpolation: Any
    extrapolation: Any
    sample_names: tuple[Any, ...]

    @property
    def n_samples(self) -> int:
        return len(self.sample_names)

    @property
    def n_variables(self) -> int:
        return len(self.names)

    @property
    @abstractmethod
    def n_values(self) -> int:
        """How many numbers they hold."""

    @property
    def span(self) -> Domain:
        """The part of the domain that was observed."""
        return self.domain

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """What others have computed from these curves, and will need again."""
        return {}

    @cached_property
    def labels(self) -> pd.Index | None:
        if all(name is None for name in self.sample_names):
            return None
        return pd.Index(self.sample_names, tupleize_cols=False)

    @property
    def locator(self) -> Locator:
        return Locator(self.label, self.sample_names, self.names, "coordinate")

    @property
    def arguments(self) -> tuple[str | None, ...]:
        return (self.argument_name,)

    def shares_domain(self, other: "Curves") -> bool:
        return len(other.arguments) == 1 and (
            same_domain(self.domain, other.domain) or same_domain(self.span, other.span)
        )

    def common(self) -> dict[str, Any]:
        """Return the fields that every form of curves has."""
        return {field.name: getattr(self, field.name) for field in fields(Curves)}

    def keywords(self) -> dict[str, Any]:
        """Return the arguments that describe any FData like these curves."""
        return {
            "coordinate_names": self.names,
            "argument_names": self.arguments,
            "dataset_name": self.dataset_name,
            "extrapolation": self.extrapolation,
        }

    def check_variables(self, names: tuple[str | None, ...]) -> None:
        """Check the number of variables, and their names where both sides have one."""
        if self.n_variables != len(names):
            raise ValueError(
                f"{self.label} has {self.n_variables} variables (coordinates), but "
                f"{len(names)} are expected. Give the same variables as at fit."
            )
        pairs = zip(self.names, names, strict=True)
        if any(None not in pair and pair[0] != pair[1] for pair in pairs):
            reordered = set(self.names) == set(names)
            cure = "Put them in that order" if reordered else "Use those names"
            raise ValueError(
                f"The coordinates of {self.label} are named {self.names}, but {names} "
                f"are expected. {cure}."
            )

    def take(self, samples: Ints) -> Self:
        """Return the curves of some samples."""
        names = tuple(self.sample_names[sample] for sample in samples)
        return replace(self._take(samples), sample_names=names)

    @abstractmethod
    def _take(self, samples: Ints) -> Self: ...

    @abstractmethod
    def sampled(self, least: int = LEAST_POINTS) -> "SampledCurves":
        """Return the curves at their own points or, having none, on an even grid."""

    @abstractmethod
    def missing_shares(self) -> Floats:
        """Return the (samples, variables) shares of the curves that are gaps."""

    @abstractmethod
    def peaks(self) -> Floats:
        """Return the largest absolute number that each variable holds."""

    def absent(self) -> Bools:
        """Tell which of the (samples, variables) curves have no value at all."""
        return self.missing_shares() == 1


@dataclass(frozen=True, eq=False, kw_only=True)
class SampledCurves(Curves):
    """Curves known by their values at points. NaN marks a gap."""

    points: Floats  # Sorted and distinct: every point at which some curve was seen.
    values: Floats

    @property
    def span(self) -> Domain:
        span = float(self.points[0]), float(self.points[-1])
        return span if length(span) else self.domain

    @property
    def n_values(self) -> int:
        return self.values.size

    def sampled(self, least: int = LEAST_POINTS) -> Self:
        return self

    def extremes(self) -> dict[str, Floats]:
        """Return numbers that are lowest for the first, last and densest curves."""
        first, last = np.zeros((2, self.n_samples))
        return {
            "first": first + self.points[0],
            "last": last - self.points[-1],
            "densest": -1.0 * self.counts().max(axis=1),
        }

    @cached_property
    def ends(self) -> Floats:
        """The (2, variables) least and largest values."""
        return value_range(self.values)

    @cached_property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.values).any())

    def peaks(self) -> Floats:
        return np.maximum(-self.ends[0], self.ends[1]).clip(0)

    def less(self, design: Floats, coordinates: Floats) -> Floats:
        """Subtract curves from the values; `design` has a row for each point."""
        sample, index, values = self.flat()
        rows = design[index]
        fitted = [
            np.einsum("ij,ij->i", rows, c[sample]) for c in coordinates.swapaxes(0, 1)
        ]
        return values - np.column_stack(fitted)

    def padded(self, values: Floats) -> tuple[Floats, Floats]:
        """Return points, and values like these curves' as (samples, places, variables).

        Curves at their own points get (samples, places) of them, and end in NaN.
        """
        return self.points, values

    @abstractmethod
    def flat(self) -> tuple[Ints, Ints, Floats]:
        """Return each observation's sample, index in `points`, and values."""

    @abstractmethod
    def counts(self) -> Ints:
        """Return the (samples, variables) numbers of observed values."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GridCurves(SampledCurves):
    """Curves on one grid: `values` has the shape (samples, points, variables)."""

    is_sampled: Bools | None = (
        None  # Each sample's own points, if they came as irregular.
    )

    def _take(self, samples: Ints) -> Self:
        is_sampled = None if self.is_sampled is None else self.is_sampled[samples]
        return replace(self, values=self.values[samples], is_sampled=is_sampled)

    def flat(self) -> tuple[Ints, Ints, Floats]:
        samples, index = np.indices(self.values.shape[:2]).reshape(2, -1)
        return samples, index, self.values.reshape(-1, self.n_variables)

    def counts(self) -> Ints:
        if self.has_gaps:
            return len(self.points) - np.isnan(self.values).sum(axis=1)
        return np.full((self.n_samples, self.n_variables), len(self.points))

    def missing_shares(self) -> Floats:
        return 1 - self.counts() / len(self.points)

    def less(self, design: Floats, coordinates: Floats) -> Floats:
        return self.values - design @ coordinates.mT


@dataclass(frozen=True, eq=False, kw_only=True)
class ScatteredCurves(SampledCurves):
    """Curves at their own points: `values` has the shape (observations, variables)."""

    starts: Ints  # Sample i has the observations starts[i]:starts[i + 1].
    index: Ints  # Each observation's place in `points`.

    def _take(self, samples: Ints) -> Self:
        sizes = np.diff(self.starts)[samples]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        rows = np.repeat(self.starts[samples] - starts[:-1], sizes)
        rows += np.arange(starts[-1])
        used, index = np.unique(self.index[rows], return_inverse=True)
        return replace(
            self,
            points=self.points[used],
            values=self.values[rows],
            starts=starts,
            index=index,
        )

    def flat(self) -> tuple[Ints, Ints, Floats]:
        samples = np.repeat(np.arange(self.n_samples), np.diff(self.starts))
        return samples, self.index, self.values

    def counts(self) -> Ints:
        counts = np.zeros((self.n_samples, self.n_variables), dtype=np.intp)
        np.add.at(counts, self.flat()[0], ~np.isnan(self.values))
        return counts

    def extremes(self) -> dict[str, Floats]:
        first, last = self.index[self.starts[:-1]], self.index[self.starts[1:] - 1]
        return super().extremes() | {
            "first": self.points[first],
            "last": -self.points[last],
        }

    def missing_shares(self) -> Floats:
        edges = np.linspace(*self.span, _N_STRETCHES + 1)[1:-1]
        place = self.flat()[0], np.searchsorted(edges, self.points)[self.index]
        seen = np.zeros((self.n_samples, _N_STRETCHES, self.n_variables), dtype=bool)
        np.logical_or.at(seen, place, ~np.isnan(self.values))
        return 1 - seen.mean(axis=1)

    def padded(self, values: Floats) -> tuple[Floats, Floats]:
        samples = self.flat()[0]
        place = samples, np.arange(len(samples)) - self.starts[samples]
        shape = self.n_samples, np.diff(self.starts).max()
        points, padded = np.zeros(shape), np.full((*shape, self.n_variables), np.nan)
        points[place], padded[place] = self.points[self.index], values
        return points, padded


@dataclass(frozen=True, eq=False, kw_only=True)
class BasisCurves(Curves):
    """Curves in a scalar basis for each variable."""

    bases: tuple[Basis, ...]
    coefficients: tuple[Floats, ...]  # For each variable, (samples, functions).

    def _take(self, samples: Ints) -> Self:
        return replace(self, coefficients=tuple(c[samples] for c in self.coefficients))

    @property
    def n_values(self) -> int:
        return sum(part.size for part in self.coefficients)

    def sampled(self, least: int = LEAST_POINTS) -> GridCurves:
        n_basis = max(basis.n_basis for basis in self.bases)
        return self.on_grid(even_grid(self.domain, n_basis, least))

    def missing_shares(self) -> Floats:
        return np.column_stack([np.isnan(c).mean(axis=1) for c in self.coefficients])

    def peaks(self) -> Floats:
        return np.array([peaks(c).max() for c in self.coefficients])

    def times(self, matrix_of: Callable[[Basis], Floats]) -> Floats:
        """Return the (samples, variables, k) products with each basis's matrix."""
        products, matrix = [], np.empty(0)
        for k, basis in enumerate(self.bases):
            if k == 0 or not same_basis(basis, self.bases[k - 1]):
                matrix = matrix_of(basis)
            products.append(self.coefficients[k] @ matrix)
        return np.stack(products, axis=1)

    def on_grid(self, points: Floats) -> GridCurves:
        """Return the curves' values at sorted points."""
        values = self.times(lambda basis: basis_values(basis, points).T)
        return GridCurves(**self.common(), points=points, values=values.mT)
