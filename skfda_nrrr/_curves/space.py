"""The span of a basis, in coordinates that make integrals and penalties sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from skfda import FDataBasis
from skfda.representation.basis import (
    Basis,
    BSplineBasis,
    MonomialBasis,
    TensorBasis,
    VectorValuedBasis,
)

from .._typing import Floats
from .curves import BasisCurves, Curves, SampledCurves
from .quadrature import (
    Domain,
    basis_values,
    contains,
    describe,
    domain_of,
    gauss_rule,
    length,
    same_domain,
)

Role = Literal["predictor", "response"]

# A default basis has this many functions per square root of the number of points,
# up to a limit. Responses get more: they cost less, and what they miss is error.
_DEFAULT_SIZE = {"predictor": (3, 40), "response": (5, 64)}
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
        roots = np.sqrt(weights)[:, None]
        values = roots * basis_values(basis, nodes)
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
        try:
            bends = roots * basis_values(basis, nodes, derivative=2) @ orthonormal
        except NotImplementedError:  # Finite elements have no derivative to penalise.
            return cls(basis, orthonormal, np.zeros(orthonormal.shape[1]))
        _, sizes, rotation = np.linalg.svd(bends, full_matrices=False)
        sizes[sizes * length(domain_of(basis)) ** 2 < 1e-2] = 0  # Straight lines.
        return cls(basis, orthonormal @ rotation[::-1].T, sizes[::-1] ** 2)

    @property
    def domain(self) -> Domain:
        return domain_of(self.basis)

    @property
    def dim(self) -> int:
        return len(self.roughness)

    def evaluate(self, points: Floats, derivative: int = 0) -> Floats:
        """Return the (points, dim) values of the functions, or of a derivative."""
        return basis_values(self.basis, points, derivative) @ self.to_basis

    def quadrature(self) -> tuple[Floats, Floats]:
        """Return nodes and weights that integrate products of the functions."""
        return gauss_rule([self.basis], self.domain)

    def coordinates_of(self, basis: Basis) -> Floats:
        """Return the (n_basis, dim) projections of another basis's functions."""
        nodes, weights = gauss_rule([self.basis, basis], self.domain)
        return (basis_values(basis, nodes).T * weights) @ self.evaluate(nodes)

    def to_fdata(self, coordinates: Floats, **names: object) -> FDataBasis:
        """Return the curves that have (samples, variables, dim) coordinates."""
        n_samples, n_variables, _ = coordinates.shape
        basis = self.basis
        if n_variables > 1:
            basis = VectorValuedBasis([basis] * n_variables)
        coefficients = (coordinates @ self.to_basis.T).reshape(n_samples, -1)
        return FDataBasis(basis, coefficients, **names)


def surfaces(
    s_space: CurveSpace, t_space: CurveSpace, coordinates: Floats, **names: object
) -> FDataBasis:
    """Return the surfaces on (s, t) that have (samples, s dim, t dim) coordinates."""
    coefficients = s_space.to_basis @ coordinates @ t_space.to_basis.T
    return FDataBasis(
        TensorBasis([s_space.basis, t_space.basis]),
        coefficients.reshape(len(coordinates), -1),
        **names,
    )


def choose_space(
    columns: Sequence[Curves], basis: Basis | None, role: Role, parameter: str
) -> CurveSpace:
    """Return the space for curves on one domain: of the user's basis, or a default.

    `parameter` is the name under which the user gave the basis.
    """
    columns = sorted(columns, key=lambda curves: curves.label)
    if basis is None:
        return CurveSpace.of(_default_basis(columns, role))
    space = CurveSpace.of(_on_domain(basis, columns[0], parameter))
    for curves in columns:
        if isinstance(curves, SampledCurves):
            _check_determined(space, curves, parameter)
    return space


def _default_basis(columns: Sequence[Curves], role: Role) -> Basis:
    own = [b for c in columns if isinstance(c, BasisCurves) for b in c.bases]
    if len(own) == sum(c.n_variables for c in columns) and own.count(own[0]) == len(
        own
    ):
        return _moved(own[0], columns[0].domain)
    domain = columns[0].domain
    n_basis, points = max(
        (_resolution(curves, role) for curves in columns),
        key=lambda option: (option[0], len(option[1])),
    )
    order = min(4, n_basis)
    # Knots follow the points, and keep clear of the ends so that the points still
    # determine as many functions as there are points.
    places = np.linspace(1, len(points) - 2, n_basis - order + 2)[1:-1]
    inner = np.interp(places, np.arange(len(points)), points)
    return BSplineBasis(knots=[domain[0], *inner.tolist(), domain[1]], order=order)


def _resolution(curves: Curves, role: Role) -> tuple[int, Floats]:
    """Return the size of a default basis, and the points that its knots follow."""
    if isinstance(curves, BasisCurves):
        n_basis = 2 * max(basis.n_basis for basis in curves.bases) + 16
        return n_basis, np.linspace(*curves.domain, 10 * n_basis)
    assert isinstance(curves, SampledCurves)
    # Sparse curves together resolve more than any one of them does.
    n_points = min(len(curves.points), max(12, 1.5 * curves.counts().max()))
    per_root, limit = _DEFAULT_SIZE[role]
    return int(min(n_points, round(per_root * n_points**0.5), limit)), curves.points


def _on_domain(basis: Basis, curves: Curves, parameter: str) -> Basis:
    if not isinstance(basis, Basis) or basis.dim_codomain != 1 or basis.dim_domain != 1:
        raise ValueError(
            f"{parameter} must be a scalar scikit-fda basis of one argument, such as "
            f"BSplineBasis(n_basis=15), not {type(basis).__name__}. It serves every "
            "coordinate."
        )
    if isinstance(basis, VectorValuedBasis):
        basis = basis.basis_list[0]
    if not basis.is_domain_range_fixed():
        return _moved(basis, curves.domain)
    domain = domain_of(basis)
    fits = same_domain(domain, curves.domain)
    if not fits and isinstance(curves, SampledCurves):
        # Points 1..48 are on the domain (0, 48): each end may be a step away.
        step = length(curves.domain) / max(1, curves.counts().max() - 1)
        reach = curves.points[0] - step, curves.points[-1] + step
        fits = contains(domain, curves.domain) and contains(reach, domain)
    if not fits:
        raise ValueError(
            f"{parameter} is on the domain {describe(domain)}, but {curves.label} is "
            f"on {describe(curves.domain)}. Leave out the basis's domain_range, and it "
            "takes the data's."
        )
    return _moved(basis, domain)


def _moved(basis: Basis, domain: Domain) -> Basis:
    """Return a copy of a basis on a domain."""
    moved = basis.copy(domain_range=domain)
    vars(moved).pop("_gram_matrix_cached", None)  # It would survive the move.
    return moved


def _check_determined(space: CurveSpace, curves: SampledCurves, parameter: str) -> None:
    n_determined = np.linalg.matrix_rank(space.evaluate(curves.points), rtol=1e-9)
    if n_determined < space.dim:
        raise ValueError(
            f"{parameter} has {space.basis.n_basis} functions, but the "
            f"{len(curves.points)} points of {curves.label} determine only "
            f"{n_determined}. Use a smaller n_basis, or knots with points between them."
        )
