"""Coordinates for curves whose own points do not determine them.

Each variable's coordinates are taken as Gaussian, and its values as the curve plus
white noise. A curve with gaps gets the mean of its coordinates given its values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import matmul_toeplitz
from scipy.linalg.lapack import dtrtri

from .._core.jit import inner_kernel, kernel
from .._core.linear_kernels import (
    combined,
    copied,
    empty,
    factorise,
    inner,
    inverse_transposed,
    product,
    product_into,
    product_transposed,
    scale_row,
    transposed,
    zeros,
)
from .._core.memory import random_subset
from .._core.typing import Floats, Ints
from .curves import GridCurves, SampledCurves
from .quadrature import breakpoints, length
from .space import CurveSpace

# The covariance is shrunk towards a smooth one, which counts as this many curves.
_PRIOR_CURVES = 2.0
_PRIOR_RANGE = 0.3  # Its correlation length, as a share of the domain.
_LEAST_NOISE = 1e-9  # As a share of the curves' variance.
_ROUGH_START = 0.01  # The share of white noise in the covariance that EM starts from.
_EM_STEPS = 40
# EM stops below this fall of the deviance for each value. Curves that have more values
# than coordinates depend little on the model, so it may be rougher for them.
_EM_GAIN = {"sparse": 5e-3, "dense": 1e-1}
_MOST_GRID = 400  # Points, for conditioning through their own covariance.
_EM_CURVES = 2000  # More would cost time and change little.
# Least squares is used where it amplifies the variance in no direction beyond 1 / this.
_LEAST_EIGENVALUE = 0.5


@dataclass(frozen=True, eq=False)
class Observations:
    """The observed values of one variable, curve after curve."""

    starts: Ints
    index: Ints
    values: Floats
    table: Floats | None = None  # The same on their grid, if they fill most of it.

    @classmethod
    def of(cls, curves: SampledCurves, variable: int, samples: Ints) -> Self:
        """Collect the observations of some samples, given in increasing order."""
        if isinstance(curves, GridCurves):
            return cls.in_table(curves.values[..., variable], samples)
        sample, index, values = curves.flat()
        return cls.in_list(sample, index, values[:, variable], samples)

    @classmethod
    def in_table(cls, values: Floats, samples: Ints) -> Self:
        seen = ~np.isnan(table := values[samples])
        starts, index = np.append(0, seen.sum(axis=1).cumsum()), seen.nonzero()[1]
        is_dense = table.shape[1] <= _MOST_GRID and 2 * len(index) > table.size
        return cls(starts, index.copy(), table[seen], table if is_dense else None)

    @classmethod
    def in_list(cls, sample: Ints, index: Ints, values: Floats, samples: Ints) -> Self:
        kept = np.isin(sample, samples, kind="table") & ~np.isnan(values)
        starts = np.append(np.searchsorted(sample[kept], samples), kept.sum())
        return cls(starts, index[kept], values[kept])

    def widths(self, points: Floats, total: float) -> Floats:
        """Return `cell_weights` for each curve's own points."""
        seen, sizes = points[self.index], np.diff(self.starts)
        first, last = self.starts[:-1], self.starts[1:] - 1
        before, after = np.diff(seen, prepend=0), np.diff(seen, append=0)
        before[first] = after[first]
        after[last] = before[last]
        widths = np.where(np.repeat(sizes, sizes) > 1, before + after, 1.0)
        return widths * np.repeat(total / np.add.reduceat(widths, first), sizes)


def determined_coordinates(
    seen: Observations, points: Floats, design: Floats, space: CurveSpace
) -> Floats:
    """Return least-squares coordinates, or NaN for curves that they would not suit."""
    widths = seen.widths(points, length(space.domain))
    coordinates = np.full((len(seen.starts) - 1, space.dim), np.nan)
    given = design, seen.starts, seen.index, seen.values, widths
    least_squares(*given, _LEAST_EIGENVALUE, coordinates)
    return coordinates


def smooth_covariance(space: CurveSpace) -> Floats:
    """Return the coordinates' covariance, of trace 1, for a Matérn 3/2 process."""
    n_cells = max(128, 4 * space.dim, 2 * len(breakpoints(space.basis)))
    centres = (np.arange(n_cells) + 0.5) / n_cells
    values = space.evaluate(space.domain[0] + centres * length(space.domain))
    lags = np.arange(n_cells) * (np.sqrt(3) / _PRIOR_RANGE / n_cells)
    covariance = values.T @ matmul_toeplitz((1 + lags) * np.exp(-lags), values)
    return covariance / np.trace(covariance)


@dataclass(frozen=True, eq=False)
class GapModel:
    """What the training curves of one variable say about a curve's unseen parts."""

    mean: Floats
    root: Floats  # The covariance is root @ root.T.
    noise: float  # The standard deviation of a value about its curve.

    @classmethod
    def from_coordinates(
        cls,
        coordinates: Floats,
        weights: Floats,
        noise_variance: float,
        space: CurveSpace,
        prior: Floats,
    ) -> Self:
        """Learn from curves that are known whole."""
        mean = weights @ coordinates / weights.sum()
        centred = coordinates - mean
        scatter = (centred.T * weights) @ centred
        return cls._shrunk(mean, scatter, weights.sum(), noise_variance, space, prior)

    @classmethod
    def from_observations(
        cls,
        observations: Callable[[Ints], Observations],
        weights: Floats,
        design: Floats,
        space: CurveSpace,
        prior: Floats,
        gain: float | None = None,
    ) -> tuple[Self, float]:
        """Learn by EM from curves with gaps, given a way to collect some of them. Also
        return the last deviance.
        """
        samples = random_subset(np.flatnonzero(weights), _EM_CURVES)
        seen, weights = observations(samples), weights[samples]
        value_weights = np.repeat(weights, np.diff(seen.starts))
        total, n_values = weights.sum(), value_weights.sum()

        level = np.average(seen.values, weights=value_weights)
        variance = np.average((seen.values - level) ** 2, weights=value_weights)
        is_dense = n_values > space.dim * total
        # EM could not lift a narrow peak's variance from the smooth prior's next to 0.
        start = prior + is_dense * _ROUGH_START * np.eye(space.dim) / space.dim
        model = cls._shrunk(
            level * space.integrals,
            total * variance * length(space.domain) * start,
            total,
            variance / 100,
            space,
            prior,
        )
        previous = np.inf
        gain = gain or _EM_GAIN["dense" if is_dense else "sparse"]
        for _ in range(_EM_STEPS):
            means, covariance, residual, deviance = model.condition(
                seen, design, weights
            )
            deviance += 2 * n_values * np.log(model.noise)
            if abs(previous - deviance) < gain * n_values:
                break
            previous = deviance
            # All parts move to their fixed points, as EM itself crawls (Wood and
            # Fasiolo, 2017). One more curve, at the present values, steadies the step.
            identity = np.eye(space.dim)
            information = total * identity - covariance
            sizes, axes = np.linalg.eigh(information + identity)
            shift = axes / sizes @ (weights @ means @ axes)
            centred, gains = (
                means - weights @ means / total,
                axes / np.sqrt(sizes) @ axes.T,
            )
            scatter = (
                total * gains @ ((centred.T * weights) @ centred + identity) @ gains
            )
            n_free = max(n_values - np.trace(information), 1e-6 * n_values)
            model = cls._shrunk(
                model.mean + model.root @ shift,
                model.root @ scatter @ model.root.T,
                total,
                model.noise**2 * residual / n_free,
                space,
                prior,
            )
        return model, deviance

    @classmethod
    def _shrunk(
        cls,
        mean: Floats,
        scatter: Floats,
        total: float,
        noise_variance: float,
        space: CurveSpace,
        prior: Floats,
    ) -> Self:
        # Curves that are all the same get the variance of their rounding errors.
        size = max(np.trace(scatter) / total, 1e-28 * (mean @ mean), 1e-280)
        covariance = (scatter + _PRIOR_CURVES * size * prior) / (total + _PRIOR_CURVES)
        root = np.linalg.cholesky(covariance + 1e-12 * size * np.eye(space.dim))
        least = _LEAST_NOISE * size / length(space.domain)
        return cls(mean, root, float(np.sqrt(max(noise_variance, least))))

    def coordinates(self, seen: Observations, design: Floats) -> Floats:
        """Return the expected coordinates of curves, given their values."""
        means = self.condition(seen, design, np.zeros(len(seen.starts) - 1))[0]
        return self.mean + means @ self.root.T

    def errors(self, seen: Observations, design: Floats, normals: Floats) -> Floats:
        """Return (curves, draws, dim) errors of the coordinates, from normal draws."""
        draws = np.repeat(normals[None], len(seen.starts) - 1, axis=0)
        self.condition(seen, design, np.zeros(len(draws)), draws)
        return draws @ self.root.T

    def condition(
        self,
        seen: Observations,
        design: Floats,
        weights: Floats,
        draws: Floats | None = None,
    ) -> tuple[Floats, Floats, float, float]:
        """Return `posteriors` of the coordinates that `root` maps to a curve's."""
        n_gaps = len(design) - len(seen.values) / len(weights)
        if seen.table is not None and draws is None and n_gaps < len(self.mean):
            values = (seen.table - design @ self.mean) / self.noise
            return grid_posteriors(design @ (self.root / self.noise), values, weights)
        return posteriors(
            design @ (self.root / self.noise),
            seen.starts,
            seen.index,
            (seen.values - (design @ self.mean)[seen.index]) / self.noise,
            weights,
            np.empty((0, 0, 0)) if draws is None else draws,
        )


def grid_posteriors(
    design: Floats, values: Floats, weights: Floats
) -> tuple[Floats, Floats, float, float]:
    """Return `posteriors` for rows with NaN, as corrections to those of whole rows."""
    axes = _inverse_root(design.T @ design)
    whitener, whole = _inverse_root(design @ design.T), axes @ axes.T
    precision, gain = whitener @ whitener.T, design @ whole
    scatter, volume = fill_grid(precision, values, weights)
    means = values @ gain
    errors = values - means @ design.T
    residual = weights @ np.einsum("ij,ij->i", errors, errors)
    volume -= 2 * weights.sum() * np.log(np.diag(axes)).sum()
    deviance = residual + weights @ np.einsum("ij,ij->i", means, means) + volume
    return means, weights.sum() * whole + gain.T @ scatter @ gain, residual, deviance


def _inverse_root(products: Floats) -> Floats:
    """Return a triangular R such that R R' is the inverse of I + products."""
    products.flat[:: len(products) + 1] += 1
    return dtrtri(np.linalg.cholesky(products).T, overwrite_c=True)[0]


@kernel
def posteriors(
    design: Floats,
    starts: Ints,
    index: Ints,
    values: Floats,
    weights: Floats,
    draws: Floats,
) -> tuple[Floats, Floats, float, float]:
    """Condition standard normal coordinates on values with unit noise.

    Curve i has `values[starts[i]:starts[i + 1]]`, at the rows `index` of the design.
    Returns each curve's mean, and the weighted sums of the covariances, the squared
    residuals and the deviances. Standard normal (curves, draws, dim) `draws`, of which
    there may be none, become draws of the means' errors.
    """
    n_curves, dim = len(starts) - 1, design.shape[1]
    means, covariance = empty(n_curves, dim), zeros(dim, dim)
    residual, deviance = 0.0, 0.0
    for i in range(n_curves):
        if starts[i] == starts[i + 1]:  # With no value, the posterior is the prior.
            for j in range(dim):
                means[i, j] = 0.0
                covariance[j, j] += weights[i]
            continue
        rows = _rows(design, index[starts[i] : starts[i + 1]])
        seen = values[starts[i] : starts[i + 1]].reshape((1, len(rows)))
        factor = product(transposed(rows), rows)
        factorise(factor, 1.0)
        root = inverse_transposed(factor)
        inverse = product_transposed(root, root)
        mean = means[i : i + 1]
        product_into(product(seen, rows), inverse, mean)
        errors = combined(seen, -1.0, product_transposed(mean, rows))
        if draws.size:
            product_into(copied(draws[i]), transposed(root), draws[i])
        covariance = combined(covariance, weights[i], inverse)
        residual += weights[i] * inner(errors, errors)
        deviance += weights[i] * (inner(errors, errors) + inner(mean, mean))
        for j in range(dim):
            deviance += weights[i] * 2 * np.log(factor[j, j])
    return means, covariance, residual, deviance


@kernel
def fill_grid(
    precision: Floats, values: Floats, weights: Floats
) -> tuple[Floats, float]:
    """Replace each NaN in zero-mean Gaussian rows by its expected value.

    Returns the weighted sums of the filled values' covariances, and of the log
    determinants of their inverses. For few gaps, it is far quicker than `posteriors`.
    """
    size = len(precision)
    covariance, volume = zeros(size, size), 0.0
    gaps, store = np.empty(size, np.intp), empty(2, size * size)
    for i in range(len(values)):
        count = 0
        for k in range(size):
            if np.isnan(values[i, k]):
                gaps[count], values[i, k], count = k, 0.0, count + 1
        factor, pulls = store[0, : count * count].reshape((count, count)), store[1]
        for a in range(count):
            pulls[a] = inner(precision[gaps[a] : gaps[a] + 1], values[i : i + 1])
            for b in range(a + 1):
                factor[a, b] = precision[gaps[a], gaps[b]]
        factorise(factor, 0.0)
        root = inverse_transposed(factor)
        for a in range(count):
            volume += 2 * weights[i] * np.log(factor[a, a])
            for b in range(count):
                entry = 0.0
                for k in range(max(a, b), count):
                    entry += root[a, k] * root[b, k]
                values[i, gaps[a]] -= entry * pulls[b]
                covariance[gaps[a], gaps[b]] += weights[i] * entry
    return covariance, volume


@kernel
def least_squares(
    design: Floats,
    starts: Ints,
    index: Ints,
    values: Floats,
    widths: Floats,
    least_eigenvalue: float,
    coordinates: Floats,
) -> None:
    """Fit each curve by least squares, weighted by `widths`.

    A curve whose normal matrix has too small an eigenvalue keeps its coordinates.
    """
    for i in range(len(coordinates)):
        first, last = starts[i], starts[i + 1]
        if last - first < design.shape[1]:
            continue
        rows = _rows(design, index[first:last])
        weighted = copied(rows)
        for k in range(len(rows)):
            scale_row(weighted, k, widths[first + k])
        normal = product(transposed(weighted), rows)
        if factorise(copied(normal), -least_eigenvalue):
            factorise(normal, 0.0)
            root = inverse_transposed(normal)
            pulls = product(values[first:last].reshape((1, len(rows))), weighted)
            product_into(product(pulls, root), transposed(root), coordinates[i : i + 1])


@inner_kernel
def _rows(design: Floats, index: Ints) -> Floats:
    rows = empty(len(index), design.shape[1])
    for k in range(len(index)):
        for j in range(design.shape[1]):
            rows[k, j] = design[index[k], j]
    return rows
