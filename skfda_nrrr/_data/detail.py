"""The detail of some curves that a smooth space leaves out, and that is not noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from skfda import FDataBasis
from skfda.representation.basis import Basis, BSplineBasis, CustomBasis

from .._core.memory import random_subset
from .._core.scaling import reciprocal
from .._core.typing import Floats
from .curves import GridCurves, SampledCurves
from .projection import Projection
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


def with_detail(
    space: CurveSpace,
    columns: Sequence[SampledCurves],
    weights: Floats,
    limits: Limits,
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
        later, known = (
            rows[:, k] - rows[:, k].mean(axis=0),
            np.linalg.qr(centred[:, k]).Q,
        )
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
