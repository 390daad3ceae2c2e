"""Which basis some curves get: the user's, put on their domain, or a default."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from skfda.representation.basis import (
    Basis,
    BSplineBasis,
    FourierBasis,
    TensorBasis,
    VectorValuedBasis,
)

from .._core.typing import Floats
from .checks import not_curves
from .curves import BasisCurves, Curves, SampledCurves
from .detail import Limits, with_detail
from .image_space import ImageSpace
from .images import OnPlane
from .projection import Projection
from .quadrature import (
    ROUNDING,
    Domain,
    contains,
    describe,
    domain_of,
    hull,
    length,
    same_basis,
    same_domain,
)
from .space import CurveSpace


class Role(NamedTuple):
    """How fine a default basis is."""

    per_root: int  # It starts with so many B-splines for each root of the points,
    most: int  # up to this many,
    limits: Limits  # and then grows.


# Responses get more functions: they cost less, and what they miss is error. But a
# faint peak in a predictor may be all that matters.
PREDICTOR = Role(3, 40, Limits(1e-2, 1e-7, must_inform=True))
RESPONSE = Role(5, 64, Limits(2e-3, 1e-4, must_inform=False))
# For a number, all that is neither noise nor rounding is cheap to keep. A baseline may
# hold all but a billionth of a spectrum's variance.
PREDICTOR_OF_NUMBER = Role(3, 40, Limits(1e-2, 1e-12, must_inform=True, clear=1))


def choose_space(
    columns: Sequence[Curves],
    weights: Floats,
    basis: Basis | None,
    role: Role,
    parameter: str = "basis",
) -> CurveSpace:
    """Return the space for curves on one domain: of the user's basis, or a default.

    `parameter` is the name under which the user gave the basis.
    """
    columns = sorted(columns, key=lambda curves: curves.label)
    if isinstance(columns[0], OnPlane):
        return _image_space(columns, basis, role, parameter)
    span = hull(curves.span for curves in columns)
    sampled = [curves for curves in columns if isinstance(curves, SampledCurves)]
    if basis is None:
        space = CurveSpace.of(starting_basis(columns, role))
        return with_detail(space, sampled, weights, role.limits) if sampled else space
    basis = _on_domain(basis, columns[0], span, parameter)
    space = CurveSpace.of(_with_period(basis, sampled, span))
    for curves in sampled:
        _check_determined(space, curves, parameter)
    return space


def _image_space(
    columns: Sequence[Curves], basis: Basis | None, role: Role, parameter: str
) -> ImageSpace:
    if not isinstance(basis, TensorBasis) or len(basis.basis_list) != 2:
        raise not_curves(columns[0].label)
    least = 4 * max(side.n_basis for side in basis.basis_list)
    images: list[Any] = [column.take(np.arange(1)).sampled(least) for column in columns]
    return ImageSpace.between(
        [
            choose_space(
                [image.lines(k) for image in images], np.ones(1), side, role, parameter
            )
            for k, side in enumerate(basis.basis_list)
        ]
    )


def default_projection(curves: Curves, weights: Floats, role: Role) -> Projection:
    return Projection.onto(choose_space([curves], weights, None, role), curves, weights)


def starting_basis(columns: Sequence[Curves], role: Role) -> Basis:
    """Return the curves' own basis, or B-splines sized to their points."""
    span = hull(curves.span for curves in columns)
    given_bases = [b for c in columns if isinstance(c, BasisCurves) for b in c.bases]
    if len(given_bases) == sum(c.n_variables for c in columns) and all(
        same_basis(basis, given_bases[0]) for basis in given_bases
    ):
        return _moved(given_bases[0], columns[0].domain)
    n_basis, points = max(
        (_resolution(curves, role) for curves in columns),
        key=lambda option: (option[0], len(option[1])),
    )
    order = min(4, n_basis)
    # Knots follow the points, and keep clear of the ends so that the points still
    # determine as many functions as there are points.
    places = np.linspace(1, len(points) - 2, n_basis - order + 2)[1:-1]
    inner = np.interp(places, np.arange(len(points)), points)
    return BSplineBasis(knots=[span[0], *inner.tolist(), span[1]], order=order)


def _resolution(curves: Curves, role: Role) -> tuple[int, Floats]:
    """Return the size of a default basis, and the points that its knots follow."""
    if isinstance(curves, BasisCurves):
        n_basis = 2 * max(basis.n_basis for basis in curves.bases) + 16
        return n_basis, np.linspace(*curves.domain, 10 * n_basis)
    assert isinstance(curves, SampledCurves)
    # Sparse curves together resolve more than any one of them does.
    n_points = min(len(curves.points), max(12, 1.5 * curves.counts().max()))
    size = round(role.per_root * n_points**0.5)
    return int(min(n_points, size, role.most)), curves.points


def _on_domain(basis: Basis, curves: Curves, span: Domain, parameter: str) -> Basis:
    if not isinstance(basis, Basis) or basis.dim_codomain != 1 or basis.dim_domain != 1:
        raise ValueError(
            f"{parameter} must be a scalar scikit-fda basis of one argument, such as "
            f"BSplineBasis(n_basis=15), not {type(basis).__name__}. It serves every "
            "coordinate. If only some columns hold images, give a dict by column."
        )
    if isinstance(basis, VectorValuedBasis):
        basis = basis.basis_list[0]
    if not basis.is_domain_range_fixed():
        return _moved(basis, span)
    domain = domain_of(basis)
    fits = same_domain(domain, curves.domain) or same_domain(domain, span)
    if not fits and isinstance(curves, SampledCurves):
        # Points 1..48 are on the domain (0, 48): each end may be a step away.
        step = length(span) / max(1, curves.counts().max() - 1)
        reach = span[0] - step, span[1] + step
        fits = contains(domain, span) and contains(reach, domain)
    if not fits:
        raise ValueError(
            f"{parameter} is on the domain {describe(domain)}, but {curves.label} is "
            f"on {describe(curves.domain)}. Leave out the basis's domain_range, and it "
            "takes the data's."
        )
    return _moved(basis, domain)


def _with_period(basis: Basis, columns: Sequence[SampledCurves], span: Domain) -> Basis:
    """Give a Fourier basis that has no period the one that fits the curves better.

    Hours 0 to 24 span their cycle, but hours 0 to 23 are one step short of it.
    """
    if not (columns and isinstance(basis, FourierBasis)):
        return basis
    follows_domain = _moved(basis, (0, 2 * basis.period)).period != basis.period
    if not (follows_domain and same_domain(domain_of(basis), span)):
        return basis

    def misfit(candidate: Basis) -> float:
        space = CurveSpace.of(candidate)
        return sum(
            Projection.onto(space, curves, np.ones(curves.n_samples)).missed_share(
                curves
            )
            for curves in columns
        )

    step = min(float(np.median(np.diff(c.points, append=span[1]))) for c in columns)
    period, declared = length(span) + step, columns[0].domain
    if abs(length(declared) - period) < ROUNDING * period:
        return _moved(basis, declared)  # The domain_range states the cycle.
    longer = FourierBasis(span, basis.n_basis, period)
    # Where both fit but for rounding, the span stays.
    return longer if misfit(longer) < misfit(basis) - 1e-12 else basis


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
