"""Kernels on the rows of a view, as values at landmarks or as explicit features."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.memory import random_subset
from .._core.spectrum import principal_axes
from .._core.typing import Floats

# A line; a rough function, over the typical distance; and a smooth one, over three
# times that, which is nearly a polynomial of low degree.
KERNELS = "linear", "Matérn", "Gaussian"
_GAUSSIAN_RANGE = 3.0


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Rows that others are compared with."""

    rows: Floats
    typical: float  # Their median squared distance.
    n_scalars: int  # The last columns. Every kernel is also linear in them.

    @classmethod
    def of(cls, rows: Floats, n_scalars: int = 0) -> Self:
        few = random_subset(rows, 256)
        squares = squared_distances(few, few, few @ few.T)
        apart = squares[squares > 1e-12 * squares.max()]
        return cls(rows, float(np.median(apart)) if apart.size else 1.0, n_scalars)

    def kernels(self, rows: Floats, names: Sequence[str]) -> Iterator[Floats]:
        """Yield the (rows, landmarks) values of each kernel."""
        products, first = rows @ self.rows.T, rows.shape[1] - self.n_scalars
        if set(names) - {"linear"}:
            squares = squared_distances(rows, self.rows, products) / self.typical
        for name in names:
            if name == "linear":
                yield products.copy()
                continue
            if name == "Matérn":
                values = matern(squares)
            else:
                values = np.exp(squares / (-2 * _GAUSSIAN_RANGE**2))
            if self.n_scalars:
                values += rows[:, first:] @ self.rows[:, first:].T
            yield values


def squared_distances(first: Floats, second: Floats, products: Floats) -> Floats:
    squares = np.einsum("ij,ij->i", first, first)[:, None] - 2 * products
    squares += np.einsum("ij,ij->i", second, second)
    return np.maximum(squares, 0, out=squares)


def matern(squares: Floats) -> Floats:
    """That of order 3/2, whose functions have one derivative."""
    distances = np.sqrt(3 * squares)
    values = np.exp(-distances)
    distances += 1
    values *= distances
    return values


# Directions below this share of the largest would lose all digits in sums of products.
_LEAST_EIGENVALUE = 1e-8


@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """Features whose inner products are some kernels, as far as the landmarks span
    them, the leading one first (Williams and Seeger, 2001).
    """

    landmarks: Landmarks
    maps: dict[str, Floats]  # From each kernel's values: (features, landmarks).

    @classmethod
    def of(cls, landmarks: Landmarks, ranks: Mapping[str, int | None]) -> Self:
        """`ranks` has the most features for each kernel."""
        maps, among = {}, landmarks.kernels(landmarks.rows, list(ranks))
        for (name, rank), values in zip(ranks.items(), among, strict=True):
            sizes, axes = principal_axes(values)
            kept = sizes > _LEAST_EIGENVALUE * sizes[:1].sum()
            maps[name] = (axes[kept] / np.sqrt(sizes[kept, None]))[:rank]
        return cls(landmarks, maps)

    def __call__(self, rows: Floats) -> Floats:
        kernels = self.landmarks.kernels(rows, list(self.maps))
        pairs = zip(kernels, self.maps.values(), strict=True)
        return np.hstack([values @ to_features.T for values, to_features in pairs])
