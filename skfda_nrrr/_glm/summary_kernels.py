"""One pass of reweighted least squares, summed within groups."""

import numpy as np

from .._core.jit import inner_kernel, kernel
from .._core.linear_kernels import empty
from .._core.typing import Floats, Ints

_DEPENDENT = (
    1e-11  # A column with less than this share of its square left repeats others.
)


@inner_kernel
def triangular_root(upper: Floats) -> None:
    """Replace the upper triangle of a semi-definite R'R by R."""
    for j in range(len(upper)):
        size = upper[j, j]
        for i in range(j):
            for k in range(j, len(upper)):
                upper[j, k] -= upper[i, j] * upper[i, k]
        gain = upper[j, j] ** -0.5 if upper[j, j] > _DEPENDENT * size else 0.0
        for k in range(j, len(upper)):
            upper[j, k] *= gain


@kernel
def triangular_roots(matrices: Floats) -> None:
    for k in range(len(matrices)):
        triangular_root(matrices[k])


@kernel
def summarise_groups(
    y: Floats,
    order: Ints,
    starts: Ints,
    columns: Floats,
    weights: Floats,
    coef: Floats,
    is_logit: bool,
    shifts: Floats,
    gain: float,
    roots: Floats,
) -> float:
    """Set the (sections, groups) roots of the weighted products of the columns and the
    working residual, and return the sum of the means' slopes.

    The responses count as (y + shifts) gain. `columns` and `weights` are in `order`,
    and `coef` is for the last columns.
    """
    size, first, total = len(columns) + 1, len(columns) - coef.shape[1], 0.0
    for group in range(len(starts) - 1):
        start, count = starts[group], starts[group + 1] - starts[group]
        rows, scratch = empty(size, count), empty(3, count)
        linear, tails, slopes = scratch[0], scratch[1], scratch[2]
        for j in range(size - 1):
            for i in range(count):
                rows[j, i] = columns[j, start + i]
        for section in range(len(y)):
            for i in range(count):
                linear[i], rows[size - 1, i] = 0.0, y[section, order[start + i]]
            for j in range(coef.shape[1]):
                for i in range(count):
                    linear[i] += coef[section, j] * rows[first + j, i]
            for i in range(count):
                tails[i] = np.exp(-abs(linear[i]) if is_logit else linear[i])
            for i in range(count):
                share = 1 / (1 + tails[i]) if is_logit else 1.0
                mean = share if is_logit and linear[i] > 0 else tails[i] * share
                slope, value = max(tails[i] * share**2, 2.0**-52), rows[size - 1, i]
                is_seen = value == value
                rows[size - 1, i] = (
                    ((value + shifts[section]) * gain - mean) / slope
                    if is_seen
                    else 0.0
                )
                slopes[i] = slope * weights[start + i] * is_seen
                total += slope
            products = roots[section, group]
            for j in range(size):
                for k in range(j, size):
                    product = 0.0
                    for i in range(count):
                        product += slopes[i] * rows[j, i] * rows[k, i]
                    products[j, k] = product
            triangular_root(products)
    return total
