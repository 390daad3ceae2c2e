"""The span of a basis, in coordinates that make integrals and penalties sums."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from skfda import FDataBasis
from skfda.representation.basis import Basis, MonomialBasis, VectorValuedBasis

from .._core.typing import Floats
from .quadrature import (
    LEAST_POINTS,
    Domain,
    basis_values,
    describe,
    domain_of,
    even_grid,
    gauss_rule,
)
from .roughness import SECOND_DERIVATIVE, Operator, diagonalise
from .surfaces import fdata_in

# Combinations of functions that are this much smaller than the largest are zero.
_DEPENDENT = 1e-7


@dataclass(frozen=True, eq=False)
class CurveSpace:
    """Orthonormal functions that span a basis and whose second derivatives are
    orthogonal, smoothest first.

    A curve with coordinates z has ∫x² = Σ z² and ∫x''² = Σ roughness z².
    """

    basis: Basis
    to_basis: Floats  # (n_basis, dim): the functions' coefficients in the basis.
    roughness: Floats

    @classmethod
    def of(cls, basis: Basis) -> Self:
        nodes, weights = gauss_rule([basis], domain_of(basis))
        values = np.sqrt(weights)[:, None] * basis_values(basis, nodes)
        norms = np.linalg.norm(values, axis=0)
        norms[norms == 0] = np.inf
        _, sizes, directions = np.linalg.svd(values / norms, full_matrices=False)
        kept = sizes > _DEPENDENT * sizes[0]
        if isinstance(basis, MonomialBasis) and not kept.all():
            size = basis.n_basis
            raise ValueError(
                f"The {size} powers of a MonomialBasis cannot be told apart on "
                f"{describe(domain_of(basis))}. BSplineBasis(n_basis={size}, "
                f"order={size}) spans the same polynomials: use that."
            )
        orthonormal = directions[kept].T / sizes[kept] / norms[:, None]
        sizes, rotation = diagonalise(basis, orthonormal, SECOND_DERIVATIVE)
        return cls(basis, orthonormal @ rotation, sizes**2)

    @property
    def domain(self) -> Domain:
        return domain_of(self.basis)

    @property
    def factors(self) -> list[Basis]:
        """The basis along each argument."""
        return [self.basis]

    @property
    def dim(self) -> int:
        return len(self.roughness)

    def evaluate(self, points: Floats) -> Floats:
        """Return the (points, dim) values of the functions."""
        return basis_values(self.basis, points) @ self.to_basis

    def values(self, coordinates: Floats, points: Floats) -> Floats:
        """Turn (samples, variables, dim) coordinates into values at the points."""
        return self.evaluate(points) @ coordinates.mT

    def diagonalise(self, operator: Operator) -> tuple[Floats, Floats]:
        """Return the norms of orthogonal images under L, and their coordinates."""
        return diagonalise(self.basis, self.to_basis, operator)

    def grid(self, least: int = LEAST_POINTS) -> Floats:
        """Return even points that resolve the functions."""
        return even_grid(self.domain, self.basis.n_basis, least)

    @cached_property
    def integrals(self) -> Floats:
        """Those of the functions, which are the coordinates of the constant 1."""
        nodes, weights = self.quadrature()
        return weights @ self.evaluate(nodes)

    def quadrature(self) -> tuple[Floats, Floats]:
        """Return nodes and weights that integrate products of the functions."""
        return gauss_rule([self.basis], self.domain)

    def coordinates_of(self, basis: Basis) -> Floats:
        """Return the (n_basis, dim) projections of another basis's functions."""
        nodes, weights = gauss_rule([self.basis, basis], self.domain)
        return (basis_values(basis, nodes).T * weights) @ self.evaluate(nodes)

    def to_fdata(self, coordinates: Floats, **names: object) -> FDataBasis:
        """Return the curves that have (samples, variables, dim) coordinates."""
        return in_basis(self.basis, coordinates @ self.to_basis.T, **names)


def in_basis(basis: Basis, coefficients: Floats, **names: object) -> FDataBasis:
    """Return the curves that have (samples, variables, functions) coefficients."""
    n_samples, n_variables, _ = coefficients.shape
    if n_variables > 1:
        basis = VectorValuedBasis([basis] * n_variables)
    return fdata_in(basis, coefficients.reshape(n_samples, -1), **names)
