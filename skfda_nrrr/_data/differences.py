"""Integrated squared differences between observed curves and others."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.interpolate import make_interp_spline

from .._core.scaling import reciprocal
from .._core.typing import Floats
from .bases import RESPONSE, default_projection
from .checks import not_curves
from .curves import BasisCurves, Curves, GridCurves, SampledCurves, ScatteredCurves
from .gaps import Observations
from .images import OnPlane
from .inputs import read_input
from .quadrature import (
    basis_values,
    cell_weights,
    contains,
    describe,
    gauss_rule,
    length,
    trapezoid_weights,
)
from .samples import check_paired


@dataclass(frozen=True, eq=False)
class Comparison:
    """Observed curves, and their differences from predicted ones at their points."""

    observed: SampledCurves
    errors: Floats
    # Of a rule that is exact for curves in a basis, or of pixels.
    point_weights: Floats | None

    @classmethod
    def of(cls, true: Curves, predicted: Curves) -> Self:
        true.check_variables(predicted.names)
        if isinstance(true, OnPlane) or isinstance(predicted, OnPlane):
            return cls._of_images(true, predicted)
        weights = None
        if isinstance(true, BasisCurves):
            if isinstance(predicted, BasisCurves):
                bases = {id(b): b for b in true.bases + predicted.bases}.values()
                points, weights = gauss_rule(bases, true.domain)
            else:
                assert isinstance(predicted, SampledCurves)
                points = predicted.points
                _check_covers(true, true.domain, points)
            true = true.on_grid(points)
        assert isinstance(true, SampledCurves)
        return cls(true, _errors(true, predicted), weights)

    @classmethod
    def _of_images(cls, true: Curves, predicted: Curves) -> Self:
        if not (isinstance(true, OnPlane) and isinstance(predicted, OnPlane)):
            raise not_curves((true if isinstance(true, OnPlane) else predicted).label)
        axes, weights = true.quadrature(predicted)
        for domain, axis in zip(predicted.box, axes, strict=True):
            _check_covers(true, domain, axis)
        observed = true.on_axes(axes)
        return cls(observed, observed.values - predicted.on_axes(axes).values, weights)

    def integrate(self, values: Floats, equal_ends: bool = False) -> Floats:
        """Return the (samples, variables) integrals of values at the observed points.

        A curve's gaps count as much as its other parts do on average. A curve with no
        value gives 0.
        """
        observed = self.observed
        if isinstance(observed, GridCurves):
            weights = self.point_weights
            if weights is None:
                rule = cell_weights if equal_ends else trapezoid_weights
                weights = rule(observed.points, observed.span)
            seen = ~np.isnan(observed.values)
            covered = weights @ seen / weights.sum()
            return weights @ np.where(seen, values, 0) / np.where(covered, covered, 1)
        integrals = np.zeros((observed.n_samples, observed.n_variables))
        for variable, present in enumerate(~observed.absent().T):
            samples = np.flatnonzero(present)
            observations = Observations.of(
                replace(observed, values=values), variable, samples
            )
            areas = (
                observations.widths(observed.points, length(observed.span))
                * observations.values
            )
            integrals[samples, variable] = np.add.reduceat(
                areas, observations.starts[:-1]
            )
        return integrals

    def squared_errors(self) -> Floats:
        """Return each sample's integrated squared error, summed over the variables."""
        return self.integrate(self.errors**2).sum(axis=1)

    def sums(self, weights: Floats) -> Floats:
        """Return the (3, variables) squared errors, deviations and values."""
        parts = self.errors, self.deviations(weights), self.observed.values
        return np.array([weights @ self.integrate(values**2) for values in parts])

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
        relative = weights * (np.count_nonzero(weights) / weights.sum())
        projection = default_projection(observed, relative, RESPONSE)
        mean = np.array([model.mean for model in projection.gap_models])
        means = np.broadcast_to(mean, (observed.n_samples, *mean.shape))
        return observed.less(projection.space.evaluate(observed.points), means)


def explained_share(comparisons: Iterable[Comparison], weights: Floats) -> float:
    """Return R² over all samples, variables and the domain together."""
    return float(r_squared(sum(one.sums(weights).sum(axis=1) for one in comparisons)))


def r_squared(sums: Any) -> Floats:
    """Return R² from `Comparison.sums`. Without variation it is 1 or 0."""
    error, variation, size = sums
    varies = variation > (rounding := 1e-26 * size)
    return np.where(varies, 1 - error * reciprocal(variation), error <= rounding)


def squared_errors(y: Any, prediction: Any, label: str) -> Floats:
    """Return each sample's squared error, summed over variables and integrated along
    curves. What is missing from y adds nothing.
    """
    true = read_input(y, "y", allow_missing=True, images=True)
    predicted = read_input(prediction, label, allow_missing=True, images=True)
    check_paired(true, predicted)
    predicted.check_columns(true)
    values, guesses = true.numbers, predicted.scalars_like(true).to_numpy(np.float64)
    errors = np.square(np.where(np.isnan(values), 0, values - guesses)).sum(axis=1)
    for column, curves in true.curves.items():
        errors += Comparison.of(curves, predicted.curves[column]).squared_errors()
    return errors


def _errors(true: SampledCurves, predicted: Curves) -> Floats:
    if isinstance(predicted, BasisCurves):
        _check_covers(true, predicted.domain, true.points)
        errors = np.empty_like(true.values)
        for k, basis in enumerate(predicted.bases):
            one = replace(true, values=true.values[..., k : k + 1], names=(None,))
            design = basis_values(basis, true.points)
            coefficients = predicted.coefficients[k][:, None]
            errors[..., k] = one.less(design, coefficients)[..., 0]
        return errors
    assert isinstance(predicted, SampledCurves)
    if true.values.shape == predicted.values.shape and all(
        map(np.array_equal, _places(true), _places(predicted))
    ):
        errors = true.values - predicted.values
        if np.array_equal(np.isnan(errors), np.isnan(true.values)):
            return errors
    if not isinstance(predicted, GridCurves) or predicted.has_gaps:
        raise ValueError(
            f"{predicted.label} has gaps where {true.label} is observed. Predict on a "
            "grid, or at the observed points."
        )
    _check_covers(true, predicted.domain, true.points)
    degree = min(3, len(predicted.points) - 1)
    spline = make_interp_spline(predicted.points, predicted.values, degree, axis=1)
    design = spline.design_matrix(true.points, spline.t, degree, extrapolate=True)
    return true.less(design.toarray(), spline.c.transpose(1, 2, 0))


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
