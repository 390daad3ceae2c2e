"""Curves' values at given points, for models that need no basis. Observed ones stay."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from .._core.typing import Floats
from .bases import PREDICTOR, default_projection
from .curves import BasisCurves, Curves, GridCurves, SampledCurves
from .inputs import Input
from .projection import Projection
from .quadrature import ROUNDING, length

_LEAST_BASIS_POINTS = 501
_DRAWS = 20


def values_at(projection: Projection, curves: Curves, points: Floats) -> Floats:
    """Return (samples, points, variables) values: the smooth curves that the observed
    values suggest, bent to meet them.
    """
    projection.check(curves)
    if isinstance(curves, BasisCurves) and not projection.borrows(curves):
        return curves.on_grid(points).values
    if _is_whole_at(curves, points):
        return curves.sampled().values
    space, coordinates = projection.space, projection.coordinates(curves)
    values = space.values(coordinates, points)
    if isinstance(curves, SampledCurves):
        residuals = curves.less(space.evaluate(curves.points), coordinates)
        if not projection.borrows(curves):
            return values + interpolate(curves.points, residuals, points, axis=1)
        for sample, variable, seen, residual in _observed(curves, residuals):
            values[sample, :, variable] += np.interp(points, seen, residual)
    return values


def past_values_at(projection: Projection, curves: Curves, points: Floats) -> Floats:
    """Return values that depend on no later one. A gap gets the mean curve, plus the
    last deviation from it.
    """
    if isinstance(curves, BasisCurves) or _is_whole_at(curves, points):
        return values_at(projection, curves, points)
    projection.check(curves)
    assert isinstance(curves, SampledCurves)
    space, mean = projection.space, np.array([m.mean for m in projection.gap_models])
    means = np.broadcast_to(mean, (curves.n_samples, *mean.shape))
    values = space.values(means, points)
    deviations = curves.less(space.evaluate(curves.points), means)
    reach = points + ROUNDING**2 * length(space.domain)
    for sample, variable, seen, deviation in _observed(curves, deviations):
        last = np.searchsorted(seen, reach, side="right")
        values[sample, :, variable] += np.append(0, deviation)[last]
    return values


def interpolate(known: Any, values: Floats, points: Any, axis: int = 0) -> Floats:
    """Join values by straight lines, and hold them level beyond the ends.

    For pixels, the points are a pair of axes.
    """
    if isinstance(known, tuple):
        before, after = values.shape[:axis], values.shape[axis + 1 :]
        values = values.reshape(*before, *map(len, known), *after)
        for k in 0, 1:
            values = interpolate(known[k], values, points[k], axis + k)
        return values.reshape(*before, -1, *after)
    if np.array_equal(known, points):
        return values
    line = make_interp_spline(known, values, min(1, len(known) - 1), axis=axis)
    return line(np.clip(points, known[0], known[-1]))


def spline_through(points: Floats, values: Floats, axis: int = 0) -> BSpline:
    """Return the cubic spline through values, or a lower one through few."""
    return make_interp_spline(
        points, values, min(3, len(points) - 1), axis=axis, check_finite=False
    )


def _is_whole_at(curves: Curves, points: Floats) -> bool:
    return (
        isinstance(curves, GridCurves)
        and np.array_equal(curves.points, points)
        and not curves.has_gaps
    )


def _observed(
    curves: SampledCurves, values: Floats
) -> Iterator[tuple[int, int, Floats, Floats]]:
    """Yield each curve's sample, variable, observed points, and values there."""
    samples, index, _ = curves.flat()
    values, points = values.reshape(len(index), -1), curves.points[index]
    bounds = np.searchsorted(samples, np.arange(curves.n_samples + 1)).tolist()
    for sample, variable in np.ndindex(curves.n_samples, curves.n_variables):
        rows = slice(bounds[sample], bounds[sample + 1])
        if (seen := ~np.isnan(values[rows, variable])).any():
            yield sample, variable, points[rows][seen], values[rows, variable][seen]


class CommonGrid:
    """Puts curves on the training grid. Values that were observed there are kept."""

    def __init__(self, curves: Curves, weights: Floats) -> None:
        self.projection = default_projection(curves, weights, PREDICTOR)
        space = self.projection.space
        self.domain, self.points = space.domain, space.grid(_LEAST_BASIS_POINTS)
        if isinstance(curves, GridCurves):
            self.points = curves.points

    def values(self, curves: Curves) -> Floats:
        """Return the (samples, points, variables) values, with no gap."""
        return values_at(self.projection, curves, self.points)

    def completions(self, curves: Curves) -> list[Curves]:
        """Return draws of whole curves, or none if the curves need no filling."""
        if not self.projection.borrows(curves):
            return []
        projection, points = self.projection, self.points
        errors = projection.errors(curves, _DRAWS, np.random.default_rng(0))
        values, design = self.values(curves), projection.space.evaluate(points)
        common = curves.common()
        common["domain"] = projection.domain
        return [
            GridCurves(**common, points=points, values=values + design @ error.mT)
            for error in errors
            if error.any()
        ]


def completions(grids: Mapping[Hashable, CommonGrid], x: Input) -> Iterator[Input]:
    """Yield the samples with their gaps, if any, filled by random draws."""
    draws = {
        c: drawn
        for c, grid in grids.items()
        if (drawn := grid.completions(x.curves[c]))
    }
    for curves in zip(*draws.values(), strict=True):
        yield replace(x, curves=x.curves | dict(zip(draws, curves, strict=True)))
