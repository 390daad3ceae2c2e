"""The span of a TensorBasis, and the projection of images on it, an axis at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from skfda import FDataGrid
from skfda.representation.basis import Basis, TensorBasis

from .._core.parameters import as_floats
from .._core.scaling import reciprocal
from .._core.typing import Floats, Ints
from .curves import Curves
from .images import (
    LEAST_PIXELS,
    Axes,
    BasisImages,
    Box,
    Images,
    OnPlane,
    along_both,
    area,
    kron,
    plane_rule,
    plane_values,
)
from .projection import Projection, check_inside
from .quadrature import Domain, describe, hull, length
from .space import CurveSpace, Operator, stable_solver
from .surfaces import fdata_on

# New images may leave out this share of a side, as coarser pixels' centres do.
_MOST_UNCOVERED = 0.2


@dataclass(frozen=True, eq=False)
class ImageSpace(CurveSpace):
    """Products of two sides' functions, smoothest first. Its points are `Axes`.

    Roughness adds that along each axis, as if the domain were a square of its area. So
    it depends on the unit of neither.
    """

    sides: tuple[CurveSpace, ...]
    order: Ints  # Each function's place among the products.

    @classmethod
    def between(cls, sides: Sequence[CurveSpace]) -> Self:
        roughness = _added([side.roughness for side in sides], sides, 2)
        order = np.argsort(roughness, kind="stable")
        to_basis = kron(side.to_basis for side in sides)[:, order]
        basis = TensorBasis([side.basis for side in sides])
        return cls(basis, to_basis, roughness[order], tuple(sides), order)

    @property
    def box(self) -> Box:
        return tuple(side.domain for side in self.sides)

    @property
    def domain(self) -> Domain:
        return 0.0, area(self.box)

    @property
    def factors(self) -> list[Basis]:
        return [side.basis for side in self.sides]

    def evaluate(self, points: Any) -> Floats:
        return kron(map(CurveSpace.evaluate, self.sides, points))[:, self.order]

    def values(self, coordinates: Floats, points: Any) -> Floats:
        maps = list(map(CurveSpace.evaluate, self.sides, points))
        values = along_both(maps, coordinates[..., np.argsort(self.order)].mT)
        return values.reshape(len(values), -1, values.shape[-1])

    def grid(self, least: int = LEAST_PIXELS) -> Any:
        return tuple(side.grid(min(least, LEAST_PIXELS)) for side in self.sides)

    def coordinates_of(self, basis: Basis) -> Floats:
        axes, weights = plane_rule([self.basis, basis], self.box)
        values = plane_values(basis, np.eye(basis.n_basis), axes)
        maps = [
            side.evaluate(axis).T for side, axis in zip(self.sides, axes, strict=True)
        ]
        weighted = values.reshape(basis.n_basis, -1) * weights
        return self.flat(along_both(maps, weighted[..., None]))[:, 0]

    def flat(self, products: Floats) -> Floats:
        """Turn (samples, J1, J2, variables) numbers into coordinates."""
        return products.reshape(len(products), self.dim, -1)[:, self.order].mT

    def diagonalise(self, operator: Operator) -> tuple[Floats, Floats]:
        sizes, rotations = zip(
            *(s.diagonalise(operator) for s in self.sides), strict=True
        )
        squares = _added([size**2 for size in sizes], self.sides, len(operator) - 1)
        return np.sqrt(squares), kron(rotations)[self.order]


def _added(
    squares: Sequence[Floats], sides: Sequence[CurveSpace], order: int
) -> Floats:
    stretch = (length(sides[0].domain) / length(sides[1].domain)) ** order
    return np.add.outer(squares[0] * stretch, squares[1] / stretch).ravel()


@dataclass(frozen=True, eq=False)
class ImageProjection(Projection):
    """Images are complete, so their coordinates never depend on the training ones."""

    space: ImageSpace
    like: OnPlane
    spreads: Floats

    @classmethod
    def onto(cls, space: Any, curves: Any, weights: Floats) -> Self:
        grid: Any = curves.axes if isinstance(curves, Images) else None
        image_coordinates = _coordinates(space, curves)
        squares = np.sum(
            (image_coordinates - np.average(image_coordinates, 0, weights)) ** 2, axis=2
        )
        spreads = np.sqrt(np.average(squares, 0, weights) / area(space.box))
        return cls(space, curves.take(np.arange(0)), grid, None, (), spreads)

    @property
    def deviations(self) -> Floats:
        return self.spreads

    @property
    def box(self) -> Box:
        return tuple(map(hull, zip(self.like.box, self.space.box, strict=True)))

    def relearn(self, curves: Curves, weights: Floats) -> Self:
        return self

    def borrows(self, curves: Curves) -> bool:
        return False

    def coordinates(self, curves: Curves) -> Floats:
        self.check(curves)
        return _coordinates(self.space, curves)

    def errors(self, curves: Curves, n_draws: int, random: Any) -> Floats:
        return np.zeros((n_draws, curves.n_samples, curves.n_variables, self.space.dim))

    def missed_share(self, curves: Curves) -> float:
        images: Any = curves.sampled()
        fitted = self.space.values(self.coordinates(curves), images.axes)
        missed = np.mean((images.values - fitted) ** 2, axis=(0, 1))
        return float(np.mean(missed * reciprocal(images.values.var(0).mean(0))))

    def check(self, curves: Curves) -> None:
        if not isinstance(curves, OnPlane):
            raise ValueError(
                f"{curves.label} holds curves, but the model was fitted on images. "
                "Give FData on a two-dimensional domain."
            )
        curves.check_variables(self.like.names)
        for span, allowed, fitted in zip(
            curves.spans, self.box, self.space.box, strict=True
        ):
            if isinstance(curves, Images):
                check_inside(span, allowed, curves.label)
            covered = min(span[1], fitted[1]) - max(span[0], fitted[0])
            if covered < (1 - _MOST_UNCOVERED) * length(fitted):
                raise ValueError(
                    f"One axis of {curves.label} spans {describe(span)}, but the model "
                    f"was fitted on {describe(fitted)}. Give whole images, in the same "
                    "units."
                )

    def on_grid(
        self, values: Floats, points: Any, labels: pd.Index | None, **names: Any
    ) -> FDataGrid:
        spans = [(axis.min(), axis.max()) for axis in points]
        return fdata_on(
            values.reshape(len(values), *map(len, points), -1),
            [axis.copy() for axis in points],
            domain_range=list(map(hull, zip(self.box, spans, strict=True))),
            interpolation=self.like.interpolation,
            **self._keywords(labels) | names,
        )

    def to_curves(self, coordinates: Floats) -> BasisImages:
        common: Any = self.like.common() | {"box": self.box}
        return BasisImages(**common | self._in_own_basis(coordinates))

    def least_squares(self, points: Any = None) -> tuple[Any, Floats]:
        axes = self.points if points is None else points
        solvers = map(stable_solver, self.space.sides, axes)
        return axes, kron(solvers)[:, self.space.order]

    def read_points(self, given: Any, name: str = "grid_points") -> Any:
        axes = tuple(as_floats(a, name) for a in given) if np.iterable(given) else ()
        if len(axes) != 2 or not all(
            a.ndim == 1 and a.size and np.isfinite(a).all() for a in axes
        ):
            raise ValueError(f"For images, {name} must be two sequences of numbers.")
        for axis, allowed in zip(axes, self.box, strict=True):
            check_inside((axis.min(), axis.max()), allowed, name)
        return axes


def _coordinates(space: ImageSpace, images: Curves) -> Floats:
    if isinstance(images, BasisImages):
        return images.times(space.coordinates_of)
    assert isinstance(images, Images)
    axes: Axes = images.axes
    if any(len(axis) < side.dim for axis, side in zip(axes, space.sides, strict=True)):
        raise ValueError(
            f"{images.label} has {len(axes[0])} × {len(axes[1])} pixels, too few for "
            f"a basis of {space.sides[0].dim} × {space.sides[1].dim} functions. Give "
            "finer images."
        )
    solvers = [solver.T for solver in map(stable_solver, space.sides, axes)]
    return space.flat(along_both(solvers, images.values))
