"""Checked curves in plain float64 arrays, in the three forms that users hold them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from skfda.representation.basis import Basis

from .._typing import Floats, Ints
from .quadrature import Domain, basis_values

Hashes = NDArray[np.uint64]


@dataclass(frozen=True, eq=False, kw_only=True)
class Curves(ABC):
    """A sample of curves with one or more variables. The arrays are never written."""

    label: str  # What error messages call them: "X", "y" or "X['wind']".
    domain: Domain
    names: tuple[str | None, ...]
    argument_name: str | None
    dataset_name: str | None
    sample_names: tuple[str | None, ...]

    @property
    def n_samples(self) -> int:
        return len(self.sample_names)

    @property
    def n_variables(self) -> int:
        return len(self.names)

    def take(self, samples: Ints) -> Self:
        """Return the curves of some samples."""
        names = tuple(self.sample_names[sample] for sample in samples)
        return replace(self._take(samples), sample_names=names)

    @abstractmethod
    def _take(self, samples: Ints) -> Self: ...

    @abstractmethod
    def fingerprints(self) -> Hashes:
        """Return a number for each sample, equal for samples with equal data."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SampledCurves(Curves):
    """Curves known by their values at points. NaN marks a gap."""

    points: Floats  # Sorted and distinct: every point at which some curve was seen.
    values: Floats

    @abstractmethod
    def flat(self) -> tuple[Ints, Ints, Floats]:
        """Return each observation's sample, index in `points`, and values."""

    @abstractmethod
    def counts(self) -> Ints:
        """Return the (samples, variables) numbers of observed values."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GridCurves(SampledCurves):
    """Curves on one grid: `values` has the shape (samples, points, variables)."""

    def _take(self, samples: Ints) -> Self:
        return replace(self, values=self.values[samples])

    def flat(self) -> tuple[Ints, Ints, Floats]:
        samples, index = np.indices(self.values.shape[:2]).reshape(2, -1)
        return samples, index, self.values.reshape(-1, self.n_variables)

    def counts(self) -> Ints:
        gaps = np.isnan(self.values)
        if gaps.any():
            return len(self.points) - gaps.sum(axis=1)
        return np.full((self.n_samples, self.n_variables), len(self.points))

    def fingerprints(self) -> Hashes:
        return hash_rows(self.values.reshape(self.n_samples, -1))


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

    def fingerprints(self) -> Hashes:
        rows = hash_rows(np.column_stack([self.points[self.index], self.values]))
        return np.add.reduceat(_scramble(rows), self.starts[:-1])


@dataclass(frozen=True, eq=False, kw_only=True)
class BasisCurves(Curves):
    """Curves in a scalar basis for each variable."""

    bases: tuple[Basis, ...]
    coefficients: tuple[Floats, ...]  # For each variable, (samples, functions).

    def _take(self, samples: Ints) -> Self:
        return replace(self, coefficients=tuple(c[samples] for c in self.coefficients))

    def fingerprints(self) -> Hashes:
        return hash_rows(np.hstack(self.coefficients))

    def times(self, matrix_of: Callable[[Basis], Floats]) -> Floats:
        """Return the (samples, variables, k) products with each basis's matrix."""
        products, matrix = [], np.empty(0)
        for k, basis in enumerate(self.bases):
            if k == 0 or not (basis is self.bases[k - 1] or basis == self.bases[k - 1]):
                matrix = matrix_of(basis)
            products.append(self.coefficients[k] @ matrix)
        return np.stack(products, axis=1)

    def on_grid(self, points: Floats) -> GridCurves:
        """Return the curves' values at sorted points."""
        values = self.times(lambda basis: basis_values(basis, points).T)
        return GridCurves(
            **description(self), points=points, values=values.swapaxes(1, 2)
        )


def description(curves: Curves) -> dict:
    """Return the fields that every form of curves has."""
    return {name: getattr(curves, name) for name in Curves.__dataclass_fields__}


def hash_rows(rows: Floats) -> Hashes:
    """Return a 64-bit hash of each row's exact values."""
    salts = _scramble(np.arange(1, rows.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    hashes = np.empty(len(rows), dtype=np.uint64)
    step = max(1, 2**16 // max(1, rows.shape[1]))
    for start in range(0, len(rows), step):
        bits = np.ascontiguousarray(rows[start : start + step]).view(np.uint64)
        hashes[start : start + step] = _scramble(bits) @ salts
    return hashes


def _scramble(bits: Hashes) -> Hashes:
    """Spread each bit over the word: round numbers differ in their top bits only."""
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))
