"""Functions of two arguments. To the models, they are curves along their pixels."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.interpolate import make_interp_spline
from skfda.representation.basis import Basis, BSplineBasis, TensorBasis

from .._core.typing import Floats
from .curves import BasisCurves, Curves, GridCurves
from .quadrature import (
    Domain,
    basis_values,
    even_grid,
    gauss_rule,
    length,
    same_domain,
    trapezoid_weights,
)

Axes = tuple[Floats, ...]  # The points of a grid along each argument.
Box = tuple[Domain, ...]
LEAST_PIXELS = 41  # Along each axis of a grid that we choose.


@dataclass(frozen=True, eq=False, kw_only=True)
class OnPlane(Curves):
    """Their `domain` is from 0 to their area, so that its length is their size."""

    box: Box  # Where they may have points.
    argument_names: tuple[str | None, ...]

    @property
    def spans(self) -> Box:
        return self.box

    @property
    def arguments(self) -> tuple[str | None, ...]:
        return self.argument_names

    def common(self) -> dict[str, Any]:
        return super().common() | {"box": self.box, "argument_names": self.arguments}

    def shares_domain(self, other: Curves) -> bool:
        return isinstance(other, OnPlane) and (
            all(map(same_domain, self.box, other.box))
            or all(map(same_domain, self.spans, other.spans))
        )

    @abstractmethod
    def on_axes(self, axes: Axes) -> "Images":
        """Return the values on a grid."""

    @abstractmethod
    def quadrature(self, other: "OnPlane") -> tuple[Axes, Floats]:
        """Return a grid, and weights that integrate the difference from others."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Images(OnPlane, GridCurves):
    """Complete images: `values` has the shape (samples, pixels, variables)."""

    axes: Axes

    @classmethod
    def of(cls, common: dict[str, Any], axes: Axes, values: Floats) -> Self:
        """Take (samples, rows, columns, variables) values on sorted axes."""
        area = float(np.prod([np.ptp(axis) for axis in axes]))
        values = values.reshape(len(values), n_points(axes), values.shape[-1])
        points = np.linspace(0, area, values.shape[1])
        common = common | {"domain": (0.0, area)}
        return cls(**common, axes=axes, points=points, values=values)

    @property
    def spans(self) -> Box:
        return tuple((float(axis[0]), float(axis[-1])) for axis in self.axes)

    def on_axes(self, axes: Axes) -> "Images":
        if all(map(np.array_equal, self.axes, axes)):
            return self
        maps = [
            make_interp_spline(points, np.eye(len(points)), min(3, len(points) - 1))(
                new
            )
            for points, new in zip(self.axes, axes, strict=True)
        ]
        return Images.of(self.common(), axes, along_both(maps, self.values))

    def quadrature(self, other: OnPlane) -> tuple[Axes, Floats]:
        return self.axes, kron(map(trapezoid_weights, self.axes, self.spans))

    def lines(self, axis: int) -> GridCurves:
        """Return the first image's lines along one axis, as curves."""
        image = self.values[0].reshape(*map(len, self.axes), -1)
        values = image if axis else image.swapaxes(0, 1)
        of_axis: Any = {"domain": self.box[axis], "sample_names": (None,) * len(values)}
        return GridCurves(
            **Curves.common(self) | of_axis, points=self.axes[axis], values=values
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class BasisImages(OnPlane, BasisCurves):
    """Images in a scalar basis of two arguments for each variable."""

    def sampled(self, least: int = LEAST_PIXELS) -> Images:
        sizes = np.max([[f.n_basis for f in _sides(b)] for b in self.bases], axis=0)
        sides = zip(self.box, sizes.tolist(), strict=True)
        return self.on_axes(tuple(even_grid(side, size, least) for side, size in sides))

    def on_axes(self, axes: Axes) -> Images:
        values = [
            plane_values(basis, part, axes)
            for basis, part in zip(self.bases, self.coefficients, strict=True)
        ]
        return Images.of(self.common(), axes, np.stack(values, axis=-1))

    def quadrature(self, other: OnPlane) -> tuple[Axes, Floats]:
        return plane_rule([*self.bases, *getattr(other, "bases", ())], self.box)


def as_axes(points: Floats | Axes) -> Axes:
    return points if isinstance(points, tuple) else (points,)


def n_points(points: Floats | Axes) -> int:
    return math.prod(map(len, as_axes(points)))


def kron(pair: Iterable[Floats]) -> Any:
    return np.kron(*pair)


def along_both(maps: Sequence[Floats], values: Floats) -> Floats:
    """Multiply each axis of (samples, pixels, variables) values by a matrix."""
    first, second = maps
    n_samples, _, n_variables = values.shape
    rows = first @ values.reshape(
        n_samples, first.shape[1], second.shape[1] * n_variables
    )
    rows = rows.reshape(n_samples, len(first), second.shape[1], n_variables)
    return np.tensordot(rows, second, (2, 1)).swapaxes(2, 3)


def plane_values(basis: Basis, coefficients: Floats, axes: Axes) -> Floats:
    """Return the (samples, rows, columns) values of functions in a basis."""
    if isinstance(basis, TensorBasis):
        maps = list(map(basis_values, basis.basis_list, axes))
        return along_both(maps, coefficients[..., None])[..., 0]
    pixels = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    values = coefficients @ basis(pixels.reshape(-1, 2))[..., 0]
    return values.reshape(len(values), *pixels.shape[:2])


def plane_rule(bases: Sequence[Basis], box: Box) -> tuple[Axes, Floats]:
    """Return a grid and weights that integrate products of the bases' functions."""
    sides = zip(*map(_sides, bases), strict=True)
    nodes, weights = zip(*map(gauss_rule, sides, box), strict=True)
    return nodes, kron(weights)


def _sides(basis: Basis) -> Sequence[Basis]:
    """Return a basis along each axis that resolves this one."""
    if isinstance(basis, TensorBasis):
        return basis.basis_list
    size = 4 + round(basis.n_basis**0.5)
    return [BSplineBasis(domain, n_basis=size) for domain in basis.domain_range]


def area(box: Box) -> float:
    return length(box[0]) * length(box[1])


def join_images(parts: Sequence[Curves], common: dict[str, Any]) -> Images:
    """Return the samples of all parts, which must be on one grid."""
    first, *_ = images = [part.sampled() for part in parts]
    if not isinstance(first, Images) or not all(
        isinstance(image, Images) and all(map(np.array_equal, image.axes, first.axes))
        for image in images
    ):
        raise ValueError(
            f"The parts of {first.label} hold images, but not all on one grid. Put "
            "them on one, with to_grid."
        )
    values = np.concatenate([image.values for image in images])
    return replace(first, values=values, sample_names=common["sample_names"])
