"""Kernels that fit curves one at a time, each at its own points.

Curve i has the values `values[starts[i]:starts[i + 1]]`, and `index` holds the row of
`design` for each of them.
"""

import numpy as np

from .._core.jit import inner_kernel, kernel
from .._core.linear_kernels import factorise, inverse_transposed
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
    means, covariance = np.empty((n_curves, dim)), np.zeros((dim, dim))
    residual, deviance = 0.0, 0.0
    for i in range(n_curves):
        rows = _rows(design, index[starts[i] : starts[i + 1]])
        seen = values[starts[i] : starts[i + 1]]
        factor = rows.T @ rows
        factorise(factor, 1.0)
        root = inverse_transposed(factor)
        inverse = root @ root.T
        mean = inverse @ (seen @ rows)
        fitted = rows @ mean
        if draws.size:
            errors = draws[i] @ root.T
            for k in range(len(errors)):
                for j in range(dim):
                    draws[i, k, j] = errors[k, j]
        for k in range(len(seen)):
            residual += weights[i] * (seen[k] - fitted[k]) ** 2
            deviance += weights[i] * (seen[k] - fitted[k]) ** 2
        for j in range(dim):
            means[i, j] = mean[j]
            deviance += weights[i] * (mean[j] ** 2 + 2 * np.log(factor[j, j]))
            for k in range(dim):
                covariance[j, k] += weights[i] * inverse[j, k]
    return means, covariance, residual, deviance


@kernel
def least_squares(
    design: Floats,
    starts: Ints,
    index: Ints,
    values: Floats,
    widths: Floats,
    least_eigenvalue: float,
) -> Floats:
    """Fit each curve by least squares, weighted by `widths`.

    A curve whose normal matrix has too small an eigenvalue gets NaN.
    """
    n_curves, dim = len(starts) - 1, design.shape[1]
    coordinates = np.full((n_curves, dim), np.nan)
    for i in range(n_curves):
        first, last = starts[i], starts[i + 1]
        if last - first < dim:
            continue
        rows = _rows(design, index[first:last])
        weighted = np.empty_like(rows)
        for k in range(last - first):
            for j in range(dim):
                weighted[k, j] = rows[k, j] * widths[first + k]
        normal = weighted.T @ rows
        if factorise(normal.copy(), -least_eigenvalue):
            factorise(normal, 0.0)
            root = inverse_transposed(normal)
            solution = root @ (values[first:last] @ weighted @ root)
            for j in range(dim):
                coordinates[i, j] = solution[j]
    return coordinates


@inner_kernel
def _rows(design: Floats, index: Ints) -> Floats:
    rows = np.empty((len(index), design.shape[1]))
    for k in range(len(index)):
        for j in range(design.shape[1]):
            rows[k, j] = design[index[k], j]
    return rows
