"""Small dense linear algebra for the kernels. Vectors are rows."""

import numpy as np
from numpy.typing import NDArray

from .jit import inner_kernel, lapack_routine
from .typing import Floats

Span = tuple[int, int]  # A start and a stop.

# A row is dependent if this share of its squared length is left after Gram-Schmidt.
_DEPENDENT = 1e-11

# Numba has no triangular solve, and its Cholesky factor makes two copies.
_potrf, _potrs = lapack_routine("dpotrf", 5), lapack_routine("dpotrs", 8)
_LOWER = ord("L")


@inner_kernel
def product(left: Floats, right: Floats) -> Floats:
    return left @ right


@inner_kernel
def product_into(left: Floats, right: Floats, result: Floats) -> None:
    np.dot(left, right, result)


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
def part(matrix: Floats, rows: Span, columns: Span) -> Floats:
    """Return a contiguous copy of a block."""
    result = np.empty((rows[1] - rows[0], columns[1] - columns[0]))
    for i in range(result.shape[0]):
        for j in range(result.shape[1]):
            result[i, j] = matrix[rows[0] + i, columns[0] + j]
    return result


@inner_kernel
def place(matrix: Floats, row: int, column: int, block: Floats) -> None:
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            matrix[row + i, column + j] = block[i, j]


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
    """Add `shifts`, repeated, to the diagonal, and factor the matrix in place."""
    for i in range(len(matrix)):
        matrix[i, i] += shifts[i % len(shifts)]
    size, status = _integer(len(matrix)), _integer(0)
    _potrf(_triangle().ctypes, size.ctypes, matrix.ctypes, size.ctypes, status.ctypes)
    if status[0]:
        raise ValueError(
            "The predictors are too ill-conditioned. Use scale=True, or a larger alpha."
        )
    return matrix


@inner_kernel
def solve(factor: Floats, rows: Floats) -> Floats:
    """Return rows S⁻¹, given the Cholesky factor of S."""
    result, size = copied(rows), _integer(len(factor))
    _potrs(
        _triangle().ctypes,
        size.ctypes,
        _integer(len(rows)).ctypes,
        factor.ctypes,
        size.ctypes,
        result.ctypes,
        size.ctypes,
        _integer(0).ctypes,
    )
    return result


@inner_kernel
def factorise(matrix: Floats, shift: float) -> bool:
    """Overwrite the lower triangle by the Cholesky factor of `matrix + shift I`.

    On tiny matrices it beats LAPACK, and it answers "not positive definite" without
    raising.
    """
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = rest / matrix[j, j]
            elif rest + shift > 0:
                matrix[i, i] = np.sqrt(rest + shift)
            else:
                return False
    return True


@inner_kernel
def inverse_transposed(lower: Floats) -> Floats:
    upper = np.zeros_like(lower)
    for j in range(len(lower)):
        upper[j, j] = 1 / lower[j, j]
        for i in range(j + 1, len(lower)):
            total = 0.0
            for k in range(j, i):
                total += lower[i, k] * upper[j, k]
            upper[j, i] = -total / lower[i, i]
    return upper


@inner_kernel
def _integer(value: int) -> NDArray[np.int32]:
    cell = np.empty(1, np.int32)
    cell[0] = value
    return cell


@inner_kernel
def _triangle() -> NDArray[np.uint8]:
    cell = np.empty(1, np.uint8)
    cell[0] = _LOWER
    return cell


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
