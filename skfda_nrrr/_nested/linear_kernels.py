"""Small dense linear algebra for the solver. Vectors are rows."""

import numpy as np

from .._jit import inner_kernel
from .._typing import Floats

# A row is dependent if this share of its squared length is left after Gram-Schmidt.
_DEPENDENT = 1e-11


@inner_kernel
def product(left: Floats, right: Floats) -> Floats:
    return left @ right


@inner_kernel
def product_transposed(left: Floats, right: Floats) -> Floats:
    return left @ right.T


@inner_kernel
def transposed(matrix: Floats) -> Floats:
    result = np.empty((matrix.shape[1], matrix.shape[0]))
    for first in range(0, matrix.shape[0], 16):
        for j in range(matrix.shape[1]):
            for i in range(first, min(first + 16, matrix.shape[0])):
                result[j, i] = matrix[i, j]
    return result


@inner_kernel
def reshaped(matrix: Floats, n_rows: int) -> Floats:
    return matrix.reshape((n_rows, matrix.size // n_rows))


@inner_kernel
def mix(weights: Floats, matrix: Floats) -> Floats:
    """Return (weights ⊗ I) matrix, without the Kronecker product."""
    n_new, n_old = weights.shape
    mixed = product(weights, reshaped(matrix, n_old))
    return reshaped(mixed, n_new * (len(matrix) // n_old))


@inner_kernel
def inner(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(left.shape[0]):
        total += _row_inner(left, i, right, i)
    return total


@inner_kernel
def combined(left: Floats, factor: float, right: Floats) -> Floats:
    """Return left + factor * right."""
    result = np.empty(left.shape)
    for i in range(left.shape[0]):
        for j in range(left.shape[1]):
            result[i, j] = left[i, j] + factor * right[i, j]
    return result


@inner_kernel
def copied(matrix: Floats) -> Floats:
    return combined(matrix, 0.0, matrix)


@inner_kernel
def scaled_columns(matrix: Floats, factors: Floats) -> Floats:
    """Multiply the columns by `factors`, which repeat along each row."""
    blocks = reshaped(matrix, matrix.size // len(factors))
    result = np.empty(blocks.shape)
    for i in range(len(blocks)):
        for j in range(len(factors)):
            result[i, j] = blocks[i, j] * factors[j]
    return reshaped(result, len(matrix))


@inner_kernel
def cholesky(matrix: Floats, shifts: Floats) -> Floats:
    """Factor the matrix with `shifts`, repeated, added to its diagonal in place."""
    for i in range(len(matrix)):
        matrix[i, i] += shifts[i % len(shifts)]
    return np.ascontiguousarray(np.linalg.cholesky(matrix))


@inner_kernel
def solve(lower: Floats, rows: Floats) -> Floats:
    """Return rows (lower lower')⁻¹."""
    result, size = copied(rows), len(lower)
    for i in range(size):
        for c in range(len(rows)):
            total = 0.0
            for k in range(i):
                total += lower[i, k] * result[c, k]
            result[c, i] = (result[c, i] - total) / lower[i, i]
    for i in range(size - 1, -1, -1):
        for c in range(len(rows)):
            value = result[c, i] / lower[i, i]
            result[c, i] = value
            for k in range(i):
                result[c, k] -= value * lower[i, k]
    return result


@inner_kernel
def orthonormalise(rows: Floats, images: Floats) -> None:
    """Make rows orthonormal in a metric S, given their `images` rows S, in place.

    A row that depends on the earlier ones becomes zero.
    """
    for c in range(len(rows)):
        before = _row_inner(rows, c, images, c)
        for _ in range(2):
            start = _row_inner(rows, c, images, c)
            for earlier in range(c):
                overlap = _row_inner(rows, c, images, earlier)
                for k in range(rows.shape[1]):
                    rows[c, k] -= overlap * rows[earlier, k]
                for k in range(rows.shape[1]):
                    images[c, k] -= overlap * images[earlier, k]
            after = _row_inner(rows, c, images, c)
            if after > 0.01 * start:  # Little cancelled, so one pass is exact.
                break
        factor = 1 / np.sqrt(after) if after > _DEPENDENT * abs(before) else 0.0
        for k in range(rows.shape[1]):
            rows[c, k] *= factor
            images[c, k] *= factor


@inner_kernel
def leading_eigenvectors(matrix: Floats, count: int) -> Floats:
    vectors, size = np.linalg.eigh(matrix)[1], len(matrix)
    leading = np.empty((count, size))
    for c in range(count):
        for k in range(size):
            leading[c, k] = vectors[k, size - 1 - c]
    return leading


@inner_kernel
def unfolded(factor: Floats, n_variables: int) -> Floats:
    """Rearrange (rank, variables × dim) to (variables, rank × dim)."""
    rank, dim = len(factor), factor.shape[1] // n_variables
    result = np.empty((n_variables, rank * dim))
    for c in range(rank):
        for variable in range(n_variables):
            for j in range(dim):
                result[variable, c * dim + j] = factor[c, variable * dim + j]
    return result


@inner_kernel
def _row_inner(left: Floats, i: int, right: Floats, j: int) -> float:
    total = 0.0
    for k in range(left.shape[1]):
        total += left[i, k] * right[j, k]
    return total
