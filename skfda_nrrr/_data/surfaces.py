"""Functions of several arguments, with the calculus that scikit-fda 0.10
lacks for them.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from skfda import FDataBasis, FDataGrid
from skfda.representation.basis import Basis, TensorBasis, VectorValuedBasis

from .._core.memory import in_batches
from .._core.typing import Floats
from .quadrature import Domain, basis_values, gauss_rule


class SurfaceBasis(Basis):
    """One that is no tensor product, and has its own calculus."""

    @abstractmethod
    def integrals(self, box: Sequence[Domain]) -> Floats: ...

    @abstractmethod
    def partial(self, orders: Sequence[int]) -> "SurfaceBasis":
        """Return the basis of its functions' derivatives."""


class Surfaces(FDataBasis):
    """An FDataBasis of several arguments that integrates, differentiates and adds."""

    def integrate(self, *, domain: Any = None) -> Floats:
        """Return the (samples, coordinates) integrals over a box, by default all."""
        limits = np.reshape(self.domain_range if domain is None else domain, (-1, 2))
        ends = np.transpose(self.domain_range)[..., None]
        box = [(start, stop) for start, stop in np.clip(limits, *ends)]
        return np.column_stack(
            [np.dot(c, _integrals(b, box)) for b, c in self._parts()]
        )

    def derivative(self, *, order: Any = 1) -> "Surfaces":
        """Return the partial derivatives of an order along each argument."""
        if np.shape(order) != (self.dim_domain,) or min(order) < 0:
            raise ValueError(
                f"order must hold {self.dim_domain} counts, one for each argument, as "
                f"in order={(1,) + (0,) * (self.dim_domain - 1)}."
            )
        bases, parts = zip(
            *(_partial(*part, order) for part in self._parts()), strict=True
        )
        basis = VectorValuedBasis(bases) if len(bases) > 1 else bases[0]
        return self.copy(basis=basis, coefficients=np.hstack(parts))

    def copy(self, **changes: Any) -> "Surfaces":
        return as_surfaces(super().copy(**{"basis": self.basis} | changes))

    def __add__(self, other: Any) -> Any:
        total = super().__add__(other)
        if total is not NotImplemented or not _are_addable(self, other):
            return total
        counts = len(self), len(other)
        sums = np.hstack([np.broadcast_to(np.eye(k), (max(counts), k)) for k in counts])
        basis = JoinedBasis([self, as_surfaces(other)])
        return self._copy_op(other, basis=basis, coefficients=sums)

    def __sub__(self, other: Any) -> Any:
        return (
            self + -1 * other if _are_addable(self, other) else super().__sub__(other)
        )

    def _evaluate(self, eval_points: Any, *, aligned: bool = True) -> Floats:
        """One argument at a time, so that no product of the functions is formed."""
        if not aligned or not isinstance(self._parts()[0][0], TensorBasis):
            return super()._evaluate(eval_points, aligned=aligned)
        points = np.asarray(eval_points)
        values = np.empty((len(self), len(points), self.dim_codomain))
        for k, (basis, coefficients) in enumerate(self._parts()):
            first, *others = basis.basis_list
            shaped = coefficients.reshape(len(self), first.n_basis, -1)
            for part in in_batches(len(points), len(self) * shaped.shape[2]):
                arguments = points[part].T
                rest = reduce(_row_products, map(_values, others, arguments[1:]))
                along = _values(first, arguments[0]) @ shaped
                values[:, part, k] = np.einsum("spj,pj->sp", along, rest)
        return values

    def _parts(self) -> list[tuple[Basis, Floats]]:
        if not isinstance(self.basis, VectorValuedBasis):
            return [(self.basis, self.coefficients)]
        stops = np.cumsum([factor.n_basis for factor in self.basis.basis_list])[:-1]
        parts = np.split(self.coefficients, stops, axis=1)
        return list(zip(self.basis.basis_list, parts, strict=True))


class JoinedBasis(SurfaceBasis):
    """The samples of some surfaces, as a basis."""

    def __init__(self, parts: Sequence[Surfaces]) -> None:
        self.parts = parts
        count = sum(map(len, parts))
        super().__init__(domain_range=parts[0].domain_range, n_basis=count)

    def _evaluate(self, eval_points: Floats) -> Floats:
        return np.concatenate([part(eval_points) for part in self.parts])

    def integrals(self, box: Sequence[Domain]) -> Floats:
        return np.concatenate([part.integrate(domain=box)[:, 0] for part in self.parts])

    def partial(self, orders: Sequence[int]) -> "JoinedBasis":
        return JoinedBasis([part.derivative(order=orders) for part in self.parts])

    def __eq__(self, other: Any) -> bool:
        return super().__eq__(other) and (
            self is other or all(map(Surfaces.equals, self.parts, other.parts))
        )

    __hash__ = Basis.__hash__


class GridSurfaces(FDataGrid):
    """An FDataGrid of several arguments, which adds also if its axes differ in size."""

    def copy(self, **changes: Any) -> FDataGrid:
        copied = super().copy(**changes)
        copied.__class__ = GridSurfaces
        return copied

    def integrate(self, *, domain: Any = None) -> Floats:
        """Return the (samples, coordinates) integrals, also between grid points."""
        box = np.reshape(self.domain_range if domain is None else domain, (-1, 2))
        axes = []
        for points, ends in zip(self.grid_points, box, strict=True):
            axes.append(
                np.unique(
                    np.clip(np.append(points, ends), *np.clip(ends, *points[[0, -1]]))
                )
            )
        values = self(axes, grid=True)
        for axis in axes:
            values = np.trapezoid(values, axis, axis=1)
        return np.asarray(values)

    def _check_same_dimensions(self, other: FDataGrid) -> None:
        if self.dim_domain != other.dim_domain or not all(
            map(np.array_equal, self.grid_points, other.grid_points)
        ):
            raise ValueError("Grid points for both objects must be equal")


def fdata_on(values: Floats, axes: Sequence[Floats], **names: Any) -> FDataGrid:
    return (GridSurfaces if len(axes) > 1 else FDataGrid)(values, axes, **names)


def fdata_in(basis: Basis, coefficients: Floats, **names: Any) -> FDataBasis:
    kind = Surfaces if basis.dim_domain > 1 else FDataBasis
    return kind(basis, coefficients, **names)


def as_surfaces(fdata: FDataBasis) -> Surfaces:
    names = "dataset_name", "argument_names", "coordinate_names", "sample_names"
    given = {name: getattr(fdata, name) for name in (*names, "extrapolation")}
    return Surfaces(fdata.basis, fdata.coefficients, **given)


def _are_addable(first: FDataBasis, second: Any) -> bool:
    return (
        isinstance(second, FDataBasis)
        and np.array_equal(first.domain_range, second.domain_range)
        and first.dim_codomain == second.dim_codomain == 1
    )


def _values(basis: Basis, points: Floats) -> Floats:
    distinct, places = np.unique(points, return_inverse=True)
    return np.asarray(basis(distinct)[..., 0].T[places])


def _row_products(first: Floats, second: Floats) -> Floats:
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)


def _integrals(basis: Basis, box: Sequence[Domain]) -> Floats:
    if isinstance(basis, SurfaceBasis):
        return basis.integrals(box)
    integrals: Any = np.ones(1)
    for side, domain in zip(basis.basis_list, box, strict=True):
        nodes, weights = gauss_rule([side], domain)
        integrals = np.kron(integrals, weights @ basis_values(side, nodes))
    return integrals


def _partial(
    basis: Basis, coefficients: Floats, orders: Sequence[int]
) -> tuple[Basis, Floats]:
    if isinstance(basis, SurfaceBasis):
        return basis.partial(orders), coefficients
    sides = []
    values = coefficients.reshape(-1, *(factor.n_basis for factor in basis.basis_list))
    for side, order in zip(basis.basis_list, orders, strict=True):
        derivatives = side.derivative(order=int(order))
        sides.append(derivatives.basis)
        values = np.tensordot(values, derivatives.coefficients, (1, 0))
    return TensorBasis(sides), values.reshape(len(values), -1)
