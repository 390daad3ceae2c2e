"""Domains, the values of bases on them, and integrals."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.interpolate import BSpline
from skfda import FDataBasis, FDataGrid
from skfda.representation.basis import (
    Basis,
    BSplineBasis,
    CustomBasis,
    FiniteElementBasis,
    FourierBasis,
    TensorBasis,
)

from .._core.typing import Floats

Domain = tuple[float, float]

# Points closer than this share of the domain differ by rounding alone.
ROUNDING = 1e-4
_GAUSS = np.polynomial.legendre.leggauss(8)  # The rule on each piece.
LEAST_POINTS = 101


def length(domain: Domain) -> float:
    return domain[1] - domain[0]


def domain_of(basis: Basis) -> Domain:
    start, stop = basis.domain_range[0]
    return float(start), float(stop)


def contains(outer: Domain, inner: Domain) -> bool:
    slack = ROUNDING * length(outer)
    return inner[0] >= outer[0] - slack and inner[1] <= outer[1] + slack


def same_domain(first: Domain, second: Domain) -> bool:
    return contains(first, second) and contains(second, first)


def hull(domains: Iterable[Domain]) -> Domain:
    starts, stops = zip(*domains, strict=True)
    return min(starts), max(stops)


def even_grid(domain: Domain, n_basis: int = 0, least: int = LEAST_POINTS) -> Floats:
    """Return points that resolve curves in a basis of this size."""
    return np.linspace(*domain, max(least, 4 * n_basis + 1))


def same_basis(first: Basis, second: Basis) -> bool:
    """Compare bases. scikit-fda's == ignores vertices, and fails on custom grids."""
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, TensorBasis):
        return all(map(same_basis, first.basis_list, second.basis_list))
    if isinstance(first, CustomBasis):
        fdata, other = first.fdata, second.fdata
        if isinstance(fdata, FDataGrid) or isinstance(other, FDataGrid):
            return bool(fdata.equals(other))
        is_same = np.array_equal(fdata.coefficients, other.coefficients)
        return is_same and same_basis(fdata.basis, other.basis)
    if isinstance(first, FiniteElementBasis):
        return np.array_equal(first.vertices, second.vertices)
    return bool(first == second)


def describe_basis(basis: Basis) -> str:
    if isinstance(basis, TensorBasis):
        return " × ".join(f"[{describe_basis(side)}]" for side in basis.basis_list)
    size, domain = basis.n_basis, describe(domain_of(basis))
    inner = getattr(getattr(basis, "fdata", None), "basis", None)
    if isinstance(inner, BSplineBasis):
        return f"{size} combinations of {inner.n_basis} B-splines on {domain}"
    period = f", period {basis.period:.6g}" if isinstance(basis, FourierBasis) else ""
    return f"{type(basis).__name__}, {size} functions on {domain}{period}"


def describe(domain: Domain) -> str:
    return f"({domain[0]:.12g}, {domain[1]:.12g})"


def trapezoid_weights(points: Floats, domain: Domain) -> Floats:
    """Return the length of the part of the domain that is nearest to each point."""
    middles = (points[1:] + points[:-1]) / 2
    return np.diff(np.concatenate([domain[:1], middles, domain[1:]]))


def cell_weights(points: Floats, domain: Domain) -> Floats:
    """Return quadrature weights that are all equal on an even grid."""
    widths = np.gradient(points) if len(points) > 1 else np.ones(1)
    return widths * (length(domain) / widths.sum())


def gauss_rule(bases: Iterable[Basis], domain: Domain) -> tuple[Floats, Floats]:
    """Return nodes and weights that integrate products of the bases' functions."""
    return gauss_pieces(np.concatenate(list(map(breakpoints, bases))), domain)


def gauss_pieces(breaks: Floats, domain: Domain) -> tuple[Floats, Floats]:
    breaks = np.unique(np.clip(np.append(domain, breaks), *domain))
    nodes, weights = _GAUSS
    halves = np.diff(breaks)[:, None] / 2
    return (breaks[:-1, None] + halves * (nodes + 1)).ravel(), (
        halves * weights
    ).ravel()


def breakpoints(basis: Basis) -> Floats:
    """Return points between which the basis is close to a polynomial of low degree."""
    if isinstance(basis, BSplineBasis):
        return np.array(basis.knots, dtype=np.float64)
    if isinstance(basis, FiniteElementBasis):
        return np.array(basis.vertices[:, 0], dtype=np.float64)
    if isinstance(basis, CustomBasis):
        if isinstance(basis.fdata, FDataGrid):
            return np.array(basis.fdata.grid_points[0], dtype=np.float64)
        return breakpoints(basis.fdata.basis)
    domain = domain_of(basis)
    periods = length(domain) / basis.period if isinstance(basis, FourierBasis) else 1
    return np.linspace(*domain, 2 * basis.n_basis * math.ceil(periods) + 1)


def basis_values(basis: Basis, points: Floats, derivative: int = 0) -> Floats:
    """Return the (points, functions) matrix of a scalar basis or of a derivative."""
    points = np.clip(points, *domain_of(basis))
    if isinstance(basis, BSplineBasis):
        return _spline_values(basis, np.eye(basis.n_basis), points, derivative)
    if isinstance(basis, FiniteElementBasis) and derivative:
        # Nor a finite element, which in one dimension is a linear spline.
        order = np.argsort(basis.vertices[:, 0])
        lines = BSplineBasis(knots=breakpoints(basis)[order].tolist(), order=2)
        return _spline_values(lines, np.eye(basis.n_basis)[order], points, derivative)
    functions = basis.fdata if isinstance(basis, CustomBasis) else basis
    if isinstance(functions, FDataBasis):
        if isinstance(functions.basis, BSplineBasis):
            given = functions.basis, functions.coefficients.T
            return _spline_values(*given, points, derivative)
        inner = basis_values(functions.basis, points, derivative)
        return inner @ functions.coefficients.T
    if derivative:
        functions = functions.derivative(order=derivative)
    return np.array(functions(points)[..., 0].T, dtype=np.float64)


def _spline_values(
    basis: BSplineBasis, coefficients: Floats, points: Floats, derivative: int
) -> Floats:
    """scikit-fda cannot differentiate a spline that has repeated knots."""
    degree = basis.order - 1
    if derivative > degree:  # SciPy before 1.17 would write out of bounds.
        return np.zeros((len(points), coefficients.shape[1]))
    knots = np.pad(np.array(basis.knots, dtype=np.float64), degree, mode="edge")
    return np.asarray(BSpline(knots, coefficients, degree)(points, nu=derivative))
