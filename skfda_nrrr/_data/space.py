"""The span of a basis, in coordinates that make integrals and penalties sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from skfda import FDataBasis
from skfda.misc.operators import LinearDifferentialOperator
from skfda.representation.basis import (
    Basis,
    BSplineBasis,
    FiniteElementBasis,
    MonomialBasis,
    VectorValuedBasis,
)

from .._core.typing import Floats
from .quadrature import (
    LEAST_POINTS,
    Domain,
    basis_values,
    cell_weights,
    contains,
    describe,
    domain_of,
    even_grid,
    gauss_rule,
)
from .surfaces import fdata_in

# An operator, as the weight of each derivative: a number or a function.
Operator = Sequence[Any]
SECOND_DERIVATIVE = (0, 0, 1)

# An operator removes a function if it leaves less than this share of its terms' size.
_REMOVED = 1e-12
# Least squares may amplify noise up to 1 / this. Weaker directions are hidden.
_LEAST_SINGULAR_VALUE = 0.1
# A basis nearly as large as the grid hides a function or two between the points at each
# end. More mean a stretch without points, which is a gap.
_MOST_HIDDEN = 4
# Combinations of functions that are this much smaller than the largest are zero.
_DEPENDENT = 1e-7


def read_operator(operator: Any) -> Operator:
    if isinstance(operator, Integral) and int(operator) >= 0:
        operator = LinearDifferentialOperator(operator)
    if not isinstance(operator, LinearDifferentialOperator):
        raise ValueError(
            f"operator is {operator!r}. Give a LinearDifferentialOperator, or the "
            "order of a derivative."
        )
    used = [
        k for k, weight in enumerate(operator.weights) if callable(weight) or weight
    ]
    return operator.weights[: max(used, default=0) + 1]


def highest_derivative(basis: Basis) -> float:
    """Return the last derivative without spikes, which quadrature would miss."""
    if isinstance(basis, BSplineBasis) and basis.n_basis > basis.order:
        return basis.order - 1
    return 1 if isinstance(basis, FiniteElementBasis) else np.inf


def diagonalise(
    basis: Basis, functions: Floats, operator: Operator
) -> tuple[Floats, Floats]:
    """Rotate orthonormal functions so that their images under L are orthogonal too.

    Returns the images' norms, smallest first, and the rotation. `functions` has their
    coefficients in the basis as its columns.
    """
    domain = domain_of(basis)
    nodes, node_weights = gauss_rule([basis], domain)
    terms = [
        (np.sqrt(node_weights) * _weight_values(weight, domain, nodes))[:, None]
        * basis_values(basis, nodes, derivative)
        @ functions
        for derivative, weight in enumerate(operator)
        if callable(weight) or weight or derivative == len(operator) - 1
    ]
    # Decomposing the root, not the penalty matrix, keeps the smallest values accurate.
    _, sizes, rotation = np.linalg.svd(np.sum(terms, axis=0), full_matrices=False)
    sizes[sizes <= _REMOVED * sum(np.linalg.norm(term) for term in terms)] = 0
    return sizes[::-1], rotation[::-1].T


def _weight_values(weight: Any, fitted: Domain, nodes: Floats) -> Floats:
    domain = getattr(weight, "domain_range", [fitted])[0]
    if not contains(domain, fitted):
        raise ValueError(
            f"A weight of the operator is on the domain {describe(domain)}, but the "
            f"curves are on {describe(fitted)}. Define it on theirs."
        )
    values = np.ravel(weight(nodes) if callable(weight) else weight).astype(np.float64)
    if len(values) not in (1, len(nodes)) or not np.isfinite(values).all():
        raise ValueError(
            "Each weight of the operator must be a finite number, or one function "
            "that is finite on the domain."
        )
    return values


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


def grid_solver(space: CurveSpace, points: Floats) -> Floats | None:
    """Return `stable_solver`, unless the points leave much of the space open."""
    solver, n_hidden = _solver(space, points)
    return solver if len(points) >= space.dim and n_hidden <= _MOST_HIDDEN else None


def stable_solver(space: CurveSpace, points: Floats) -> Floats:
    """Return the (points, dim) map of least squares. Along the directions that the
    points hide, it takes the smoothest curve.
    """
    return _solver(space, points)[0]


def _solver(space: CurveSpace, points: Floats) -> tuple[Floats, int]:
    roots = np.sqrt(cell_weights(points, space.domain))[:, None]
    design = roots * space.evaluate(points)
    left, sizes, right = np.linalg.svd(design, len(points) < space.dim)
    seen = np.count_nonzero(sizes >= _LEAST_SINGULAR_VALUE)
    solver = (roots * left[:, :seen] / sizes[:seen]) @ right[:seen]
    hidden = right[seen:]
    if len(hidden):
        penalty = space.roughness + (1e-12 * space.roughness.max() or 1.0)
        weighted = hidden * penalty
        solver -= solver @ np.linalg.solve(weighted @ hidden.T, weighted).T @ hidden
    return solver, len(hidden)


def in_basis(basis: Basis, coefficients: Floats, **names: object) -> FDataBasis:
    """Return the curves that have (samples, variables, functions) coefficients."""
    n_samples, n_variables, _ = coefficients.shape
    if n_variables > 1:
        basis = VectorValuedBasis([basis] * n_variables)
    return fdata_in(basis, coefficients.reshape(n_samples, -1), **names)
