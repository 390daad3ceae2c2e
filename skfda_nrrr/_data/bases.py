"""Which basis some curves get: the user's, put on their domain, or a default."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from skfda import FDataBasis
from skfda.representation.basis import (
    Basis,
    BSplineBasis,
    CustomBasis,
    FourierBasis,
    TensorBasis,
    VectorValuedBasis,
)

from .._core.memory import random_subset
from .._core.scaling import reciprocal
from .._core.typing import Floats
from .checks import not_curves
from .curves import BasisCurves, Curves, GridCurves, SampledCurves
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

# A first look takes few curves, so that smooth data cost next to nothing.
_FIRST_CURVES, _MOST_CURVES = 128, 2000
# Detail may bring a design up to this many columns, or to this many values.
_MOST_COLUMNS, _MOST_VALUES = 2000, 10**6
_EDGE_ERRORS = 4.0  # How far beyond the edge of white noise an eigenvalue must lie.
_NEARLY_ALL = 0.8  # From this share of the points on, a basis has one function each.


class Limits(NamedTuple):
    """Shares of the variance that a space may leave out."""

    negligible: float  # Of any detail.
    trace: float  # Of clear detail.
    must_inform: bool  # Clear detail counts only if the rest does not determine it.
    clear: float = 20.0  # Detail so many times above the noise is clear.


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


def with_detail(
    space: CurveSpace, columns: Sequence[SampledCurves], weights: Floats, limits: Limits
) -> CurveSpace:
    """Add the principal components of what the space leaves out, until the rest is
    white noise or a negligible share of the variance.
    """
    n_variables = sum(curves.n_variables for curves in columns)
    points = max((_common_points(curves) for curves in columns), key=len)
    n_spare = len(points) - space.dim
    if n_spare < 1:
        return space
    room = max(_MOST_COLUMNS, _MOST_VALUES // len(weights)) // n_variables - space.dim
    for most in _FIRST_CURVES, _MOST_CURVES:
        n_samples = max(most // n_variables, 2 * space.dim)
        parts = [_left_out(space, c, weights, n_samples, points) for c in columns]
        rows, shares, news = map(np.concatenate, zip(*parts, strict=True))
        telling = news if limits.must_inform else shares
        if shares.max() <= limits.negligible and telling.max() <= limits.trace:
            return space
        rows = rows[np.linalg.norm(rows, axis=1) > 0]
        # Equal lengths keep a noisy curve or variable from passing for structure.
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        directions = _components(rows, n_spare, shares.max(), limits)[: max(room, 0)]
        if not len(directions):
            return space
        if n_samples >= len(weights):
            break
    return CurveSpace.of(_joined(space, points, directions))


def _common_points(curves: SampledCurves) -> Floats:
    """Return a grid's points or, for curves with their own, bins of about two each."""
    usual = int(np.median(curves.counts()))
    if isinstance(curves, GridCurves) and 2 * usual >= len(curves.points):
        return curves.points
    return np.quantile(curves.points, np.linspace(0, 1, usual // 2 + 1))


def _left_out(
    space: CurveSpace,
    curves: SampledCurves,
    weights: Floats,
    n_samples: int,
    points: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Return some curves' residuals at the points, with 0 where they have no
    value; the share of each variable's variance that the residuals hold; and the share
    that is left of them after a regression on the coordinates.
    """
    used = np.flatnonzero((weights > 0) & ~curves.absent().any(axis=1))
    if not (used := random_subset(used, n_samples)).size:
        return np.empty((0, len(points))), np.zeros(1), np.zeros(1)
    few, weights = curves.take(used), weights[used] / weights[used].mean()
    coordinates = Projection.coordinates_in(space, few, weights)
    residuals = few.less(space.evaluate(few.points), coordinates)

    if isinstance(few, GridCurves) and np.array_equal(few.points, points):
        rows = np.nan_to_num(residuals).mT
    else:
        samples, index, _ = few.flat()
        residuals = residuals.reshape(len(index), -1)
        place = (
            samples,
            np.searchsorted((points[1:] + points[:-1]) / 2, few.points)[index],
        )
        sums, counts = np.zeros((2, few.n_samples, len(points), few.n_variables))
        np.add.at(sums, place, np.nan_to_num(residuals))
        np.add.at(counts, place, ~np.isnan(residuals))
        rows = (sums / np.maximum(counts, 1)).mT
    lost = weights @ np.mean(rows**2, axis=2)
    centred = coordinates - np.tensordot(weights, coordinates, 1) / len(weights)
    kept = weights @ np.sum(centred**2, axis=2) / np.ptp(points)
    # What is left of a constant, or of curves that the space holds, is rounding.
    level = weights @ np.sum(coordinates**2, axis=2) / np.ptp(points)
    shares = np.where(lost > 1e-12 * level, lost * reciprocal(lost + kept), 0)
    news = shares.copy()
    for k in np.flatnonzero(shares) if len(rows) > space.dim + 8 else ():
        later = rows[:, k] - rows[:, k].mean(axis=0)
        known = np.linalg.qr(centred[:, k]).Q
        news[k] *= np.sum((later - known @ (known.T @ later)) ** 2) / np.sum(
            rows[:, k] ** 2
        )
    return rows[:, shares > 1e-12].reshape(-1, len(points)), shares, news


def _components(rows: Floats, n_spare: int, share: float, limits: Limits) -> Floats:
    """Return the axes worth keeping, of rows that have `n_spare` dimensions and hold
    this share of the variance.
    """
    is_wide = len(rows) < rows.shape[1]
    sizes, axes = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    sizes, axes = sizes[::-1][: min(len(rows), n_spare)], axes.T[::-1]
    rest, taken = np.cumsum(sizes[::-1])[::-1], np.arange(len(sizes))
    # The largest eigenvalue of white noise, by Johnstone's approximation.
    height, width = np.sqrt(len(rows) - taken), np.sqrt(n_spare - taken)
    error = (height + width) * np.cbrt(1 / height + 1 / width)
    edge = ((height + width) ** 2 + _EDGE_ERRORS * error) * rest / (height * width) ** 2
    # Strong components raise the edge for each other, so the last one decides.
    beyond = np.flatnonzero(sizes > np.maximum(edge, 1e-12 * sizes[0]))
    count, left = beyond[-1] + 1 if beyond.size else 0, share * rest / rest[0]
    if len(rows) < n_spare and _are_smooth(rows, axes[:count], is_wide):
        count = len(sizes)
    else:
        is_clear = sizes > limits.clear * edge[min(count, len(edge) - 1)]
        count = np.count_nonzero((is_clear | (left > limits.negligible))[:count])
    count = np.count_nonzero(left[:count] > limits.trace)
    return axes[:count] @ rows if is_wide else axes[:count]


def _are_smooth(rows: Floats, taken: Floats, is_wide: bool) -> bool:
    """Tell whether, without some axes, neighbouring points are still correlated.

    With fewer curves than dimensions, eigenvalues alone cannot show that.
    """
    rest = rows - (taken.T @ (taken @ rows) if is_wide else rows @ taken.T @ taken)
    return bool(np.vdot(rest[:, 1:], rest[:, :-1]) > 0.2 * np.vdot(rest, rest))


def _joined(space: CurveSpace, points: Floats, directions: Floats) -> Basis:
    """Return splines through the space's functions, and through the directions."""
    values = np.linalg.qr(np.hstack([space.evaluate(points), directions.T])).Q
    spline = make_interp_spline(points, values)
    knots = [space.domain[0], *spline.t[4:-4].tolist(), space.domain[1]]
    fine = BSplineBasis(knots=knots)
    if values.shape[1] >= _NEARLY_ALL * len(points):
        return fine
    return CustomBasis(fdata=FDataBasis(fine, spline.c.T))
