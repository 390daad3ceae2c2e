"""Integrated squared differences between observed curves and others."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.interpolate import make_interp_spline

from .._typing import Floats
from .curves import BasisCurves, Curves, GridCurves, SampledCurves, ScatteredCurves
from .gaps import Observations
from .projection import Projection, check_variables
from .quadrature import (
    basis_values,
    cell_weights,
    contains,
    describe,
    gauss_rule,
    length,
    trapezoid_weights,
)


def residuals(observed: SampledCurves, design: Floats, coordinates: Floats) -> Floats:
    """Subtract curves from the values; `design` has a row for each of their points."""
    if isinstance(observed, GridCurves):
        return observed.values - design @ coordinates.transpose(0, 2, 1)
    sample, index, values = observed.flat()
    rows = design[index]
    fitted = [
        np.einsum("ij,ij->i", rows, c[sample]) for c in coordinates.swapaxes(0, 1)
    ]
    return values - np.column_stack(fitted)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Observed curves, and their differences from predicted ones at their points."""

    observed: SampledCurves
    errors: Floats
    point_weights: Floats | None  # Of a rule that is exact for curves in a basis.

    @classmethod
    def of(cls, true: Curves, predicted: Curves) -> Self:
        if true.n_samples != predicted.n_samples:
            raise ValueError(
                f"{true.label} has {true.n_samples} samples and {predicted.label} has "
                f"{predicted.n_samples}. Give one prediction for each sample."
            )
        check_variables(true, predicted.names)
        weights = None
        if isinstance(true, BasisCurves):
            if isinstance(predicted, BasisCurves):
                bases = [true.bases[0], predicted.bases[0]]
                bases += [b for b in true.bases + predicted.bases if b not in bases]
                points, weights = gauss_rule(bases, true.domain)
            else:
                assert isinstance(predicted, SampledCurves)
                points = predicted.points
                _check_covers(true, true.domain, points)
            true = true.on_grid(points)
        assert isinstance(true, SampledCurves)
        return cls(true, _errors(true, predicted), weights)

    def integrate(self, values: Floats, equal_ends: bool = False) -> Floats:
        """Return the (samples, variables) integrals of values at the observed points.

        A curve's gaps count as much as its other parts do on average.
        """
        observed = self.observed
        total = length(observed.domain)
        if isinstance(observed, GridCurves):
            rule = cell_weights if equal_ends else trapezoid_weights
            weights = self.point_weights
            weights = (
                rule(observed.points, observed.domain) if weights is None else weights
            )
            seen = ~np.isnan(observed.values)
            return total * (weights @ np.where(seen, values, 0)) / (weights @ seen)
        assert isinstance(observed, ScatteredCurves)
        integrals, samples = [], np.arange(observed.n_samples)
        for variable in range(observed.n_variables):
            own = Observations.of(replace(observed, values=values), variable, samples)
            widths = own.widths(observed.points, total)
            integrals.append(np.add.reduceat(widths * own.values, own.starts[:-1]))
        return np.column_stack(integrals)

    def deviations(self, weights: Floats) -> Floats:
        """Return the observed values less the weighted mean curve."""
        observed = self.observed
        if isinstance(observed, GridCurves):
            seen = ~np.isnan(observed.values)
            # About one of the values, so that equal curves give exactly zero.
            values = observed.values - np.fmax.reduce(observed.values, axis=0)
            counts = np.tensordot(weights, seen, 1)
            sums = np.tensordot(weights, np.where(seen, values, 0), 1)
            return values - sums / np.where(counts > 0, counts, np.inf)
        # Curves that share no points have a mean only through a smooth estimate.
        projection = Projection.fit(observed, role="response", weights=weights)
        mean = np.array([model.mean for model in projection.gap_models])
        means = np.broadcast_to(mean, (observed.n_samples, *mean.shape))
        return residuals(observed, projection.space.evaluate(observed.points), means)


def _errors(true: SampledCurves, predicted: Curves) -> Floats:
    if isinstance(predicted, BasisCurves):
        _check_covers(true, predicted.domain, true.points)
        errors = np.empty_like(true.values)
        for k, basis in enumerate(predicted.bases):
            one = replace(true, values=true.values[..., k : k + 1], names=(None,))
            design = basis_values(basis, true.points)
            coefficients = predicted.coefficients[k][:, None]
            errors[..., k] = residuals(one, design, coefficients)[..., 0]
        return errors
    assert isinstance(predicted, SampledCurves)
    if true.values.shape == predicted.values.shape and all(
        map(np.array_equal, _places(true), _places(predicted))
    ):
        errors = true.values - predicted.values
        if np.array_equal(np.isnan(errors), np.isnan(true.values)):
            return errors
    if not isinstance(predicted, GridCurves) or np.isnan(predicted.values).any():
        raise ValueError(
            f"{predicted.label} has gaps where {true.label} is observed. Predict on a "
            "grid, or at the observed points."
        )
    _check_covers(true, predicted.domain, true.points)
    degree = min(3, len(predicted.points) - 1)
    spline = make_interp_spline(predicted.points, predicted.values, degree, axis=1)
    design = spline.design_matrix(true.points, spline.t, degree, extrapolate=True)
    return residuals(true, design.toarray(), spline.c.transpose(1, 2, 0))


def _places(curves: SampledCurves) -> tuple[np.ndarray, ...]:
    if isinstance(curves, ScatteredCurves):
        return curves.points, curves.starts, curves.index
    return (curves.points,)


def _check_covers(true: Curves, domain: tuple[float, float], points: Floats) -> None:
    if not contains(domain, (points[0], points[-1])):
        raise ValueError(
            f"{true.label} and its prediction are on different domains: points in "
            f"{describe((points[0], points[-1]))} are outside {describe(domain)}. "
            "Compare curves on one domain."
        )
