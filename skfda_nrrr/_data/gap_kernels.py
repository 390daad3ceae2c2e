"""Kernels that fit curves one at a time, each at its own points.

Curve i has the values `values[starts[i]:starts[i + 1]]`, and `index` holds the row of
`design` for each of them.
"""

import numpy as np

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
from .._core.typing import Floats, Ints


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
