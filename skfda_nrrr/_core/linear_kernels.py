"""Small dense linear algebra for the kernels. Vectors are rows.

Even copies go through BLAS: Numba would compile a loop again in each of its callers.
"""

import numpy as np

from .fortran import at, entry, routine
from .jit import inner_kernel
from .typing import Floats

Span = tuple[int, int]  # A start and a stop.

# A row is dependent if this share of its squared length is left after Gram-Schmidt.
_DEPENDENT = 1e-11
_FEW_ROWS = 4  # For so few, a matrix product spends its time on packing.

# To these, our rows are columns.
_gemm, _syrk = routine("blas", "dgemm", 13), routine("blas", "dsyrk", 10)
_potrf, _potrs = routine("lapack", "dpotrf", 5), routine("lapack", "dpotrs", 8)
_gemv, _axpy = routine("blas", "dgemv", 11), routine("blas", "daxpy", 6)
_copy, _scal = routine("blas", "dcopy", 5), routine("blas", "dscal", 4)
_dot = routine("blas", "ddot", 5, returns=True)
_lacpy, _laset = routine("lapack", "dlacpy", 7), routine("lapack", "dlaset", 7)
_syevr = routine("lapack", "dsyevr", 21)
_LOWER, _PLAIN, _TRANSPOSED, _VECTORS, _BY_INDEX, _ALL = map(ord, "LNTVIA")


@inner_kernel
def empty(n_rows: int, n_columns: int) -> Floats:
    return np.empty((n_rows, n_columns))


@inner_kernel
def zeros(n_rows: int, n_columns: int) -> Floats:
    result = empty(n_rows, n_columns)
    size = at(n_columns)
    _laset(at(_ALL), size, at(n_rows), at(0.0), at(0.0), entry(result, 0), size)
    return result


@inner_kernel
def product(left: Floats, right: Floats) -> Floats:
    result = empty(len(left), right.shape[1])
    product_into(left, right, result)
    return result


@inner_kernel
def product_into(left: Floats, right: Floats, result: Floats) -> None:
    """The other two may have any shape that holds their numbers in order."""
    m, k = left.shape
    n = right.size // k
    if m <= _FEW_ROWS:
        for i in range(m):
            _gemv(
                at(_PLAIN), at(n), at(k), at(1.0), entry(right, 0), at(n),
                entry(left, i * k), at(1), at(0.0), entry(result, i * n), at(1),
            )  # fmt: skip
        return
    _gemm(
        at(_PLAIN), at(_PLAIN), at(n), at(m), at(k), at(1.0), entry(right, 0), at(n),
        entry(left, 0), at(k), at(0.0), entry(result, 0), at(n),
    )  # fmt: skip


@inner_kernel
def product_transposed(left: Floats, right: Floats) -> Floats:
    """Return left @ right.T."""
    (m, k), n = left.shape, len(right)
    result = empty(m, n)
    if m <= _FEW_ROWS:
        for i in range(m):
            _gemv(
                at(_TRANSPOSED), at(k), at(n), at(1.0), entry(right, 0), at(k),
                entry(left, i * k), at(1), at(0.0), entry(result, i * n), at(1),
            )  # fmt: skip
        return result
    _gemm(
        at(_TRANSPOSED), at(_PLAIN), at(n), at(m), at(k), at(1.0), entry(right, 0),
        at(k), entry(left, 0), at(k), at(0.0), entry(result, 0), at(n),
    )  # fmt: skip
    return result


@inner_kernel
def gram_of(matrix: Floats, of_rows: bool) -> Floats:
    """Return the products of the rows, or of the columns, with each other."""
    height, width = matrix.shape
    n, k = (height, width) if of_rows else (width, height)
    result = empty(n, n)
    _syrk(
        at(_LOWER), at(_TRANSPOSED if of_rows else _PLAIN), at(n), at(k), at(1.0),
        entry(matrix, 0), at(width), at(0.0), entry(result, 0), at(n),
    )  # fmt: skip
    for i in range(1, n):
        _copy(at(i), entry(result, i), at(n), entry(result, i * n), at(1))
    return result


@inner_kernel
def transposed(matrix: Floats) -> Floats:
    height, width = matrix.shape
    result = empty(width, height)
    for j in range(width):
        _copy(at(height), entry(matrix, j), at(width), entry(result, j * height), at(1))
    return result


@inner_kernel
def reshaped(matrix: Floats, n_rows: int) -> Floats:
    return matrix.reshape((n_rows, matrix.size // n_rows))


@inner_kernel
def part(matrix: Floats, rows: Span, columns: Span) -> Floats:
    """Return a contiguous copy of a block."""
    height, width, step = rows[1] - rows[0], columns[1] - columns[0], matrix.shape[1]
    result, first = empty(height, width), entry(matrix, rows[0] * step + columns[0])
    _lacpy(
        at(_ALL), at(width), at(height), first, at(step), entry(result, 0), at(width),
    )  # fmt: skip
    return result


@inner_kernel
def place(matrix: Floats, corner: Span, block: Floats) -> None:
    (height, width), step = block.shape, matrix.shape[1]
    first = entry(matrix, corner[0] * step + corner[1])
    _lacpy(at(_ALL), at(width), at(height), entry(block, 0), at(width), first, at(step))


@inner_kernel
def inner(left: Floats, right: Floats) -> float:
    return _dot(at(left.size), entry(left, 0), at(1), entry(right, 0), at(1))


@inner_kernel
def combined(left: Floats, factor: float, right: Floats) -> Floats:
    """Return left + factor * right."""
    result = copied(left)
    _axpy(at(left.size), at(factor), entry(right, 0), at(1), entry(result, 0), at(1))
    return result


@inner_kernel
def copied(matrix: Floats) -> Floats:
    result = empty(len(matrix), matrix.shape[1])
    _copy(at(matrix.size), entry(matrix, 0), at(1), entry(result, 0), at(1))
    return result


@inner_kernel
def scale_row(matrix: Floats, row: int, factor: float) -> None:
    width = matrix.shape[1]
    _scal(at(width), at(factor), entry(matrix, row * width), at(1))


@inner_kernel
def shift_diagonal(matrix: Floats, shifts: Floats) -> None:
    size = len(matrix)
    _axpy(at(size), at(1.0), entry(shifts, 0), at(1), entry(matrix, 0), at(size + 1))


@inner_kernel
def trace(matrix: Floats) -> float:
    return _dot(at(len(matrix)), entry(matrix, 0), at(len(matrix) + 1), at(1.0), at(0))


@inner_kernel
def scaled_columns(matrix: Floats, factors: Floats) -> Floats:
    result = empty(len(matrix), len(factors))
    for i in range(len(matrix)):
        for j in range(len(factors)):
            result[i, j] = matrix[i, j] * factors[j]
    return result


@inner_kernel
def cholesky(matrix: Floats, shift: float) -> Floats:
    """Add `shift` to the diagonal, and factor the matrix in place."""
    size, status = len(matrix), np.zeros(1, np.int64)
    _axpy(at(size), at(1.0), at(shift), at(0), entry(matrix, 0), at(size + 1))
    _potrf(at(_LOWER), at(size), entry(matrix, 0), at(size), entry(status, 0))
    if status[0]:
        raise ValueError(
            "The predictors are too ill-conditioned. Use scale=True, or a larger alpha."
        )
    return matrix


@inner_kernel
def solve(factor: Floats, rows: Floats) -> Floats:
    """Return rows S⁻¹, given the Cholesky factor of S."""
    result, size = copied(rows), len(factor)
    _potrs(
        at(_LOWER), at(size), at(len(rows)), entry(factor, 0), at(size),
        entry(result, 0), at(size), at(0),
    )  # fmt: skip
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
    upper = zeros(len(lower), len(lower))
    for j in range(len(lower)):
        upper[j, j] = 1 / lower[j, j]
        for i in range(j + 1, len(lower)):
            total = 0.0
            for k in range(j, i):
                total += lower[i, k] * upper[j, k]
            upper[j, i] = -total / lower[i, i]
    return upper


@inner_kernel
def orthonormalise(rows: Floats, images: Floats) -> int:
    """Make rows orthonormal in a metric S, given their `images` rows S, in place.

    A row that depends on the earlier ones becomes zero. Returns the others' count.
    """
    width, overlaps = at(rows.shape[1]), empty(len(rows), len(rows))
    one, step, count = at(1.0), at(1), 0
    for c in range(len(rows)):
        row, image = entry(rows, c * rows.shape[1]), entry(images, c * rows.shape[1])
        before = after = _dot(width, row, step, image, step)
        for _ in range(2 if c else 0):
            start, earlier = after, at(c)
            _gemv(
                at(_TRANSPOSED), width, earlier, at(-1.0), entry(images, 0), width, row,
                step, at(0.0), entry(overlaps, 0), step,
            )  # fmt: skip
            _gemv(
                at(_PLAIN), width, earlier, one, entry(rows, 0), width,
                entry(overlaps, 0), step, one, row, step,
            )  # fmt: skip
            _gemv(
                at(_PLAIN), width, earlier, one, entry(images, 0), width,
                entry(overlaps, 0), step, one, image, step,
            )  # fmt: skip
            after = _dot(width, row, step, image, step)
            if after > 0.01 * start:  # Little cancelled, so one pass is exact.
                break
        is_new = after > _DEPENDENT * abs(before)
        factor = at(1 / np.sqrt(after) if is_new else 0.0)
        _scal(width, factor, row, step)
        _scal(width, factor, image, step)
        count += is_new
    return count


@inner_kernel
def leading_eigenvectors(matrix: Floats, count: int) -> Floats:
    """Return them in rows, the largest last. The matrix is overwritten."""
    size = len(matrix)
    vectors, work = empty(count, size), empty(45, size)
    # Unlike `entry`, `.ctypes` keeps an array alive that nothing reads afterwards.
    _syevr(
        at(_VECTORS), at(_BY_INDEX), at(_LOWER), at(size), entry(matrix, 0), at(size),
        at(0.0), at(0.0), at(size - count + 1), at(size), at(0.0), at(0),
        work.ctypes, entry(vectors, 0), at(size), entry(work, size),
        entry(work, 3 * size), at(32 * size), entry(work, 35 * size), at(10 * size),
        at(0),
    )  # fmt: skip
    return vectors


@inner_kernel
def unfolded(factor: Floats, n_variables: int) -> Floats:
    """Rearrange (rank, variables × dim) to (variables, rank × dim)."""
    rank, dim = len(factor), factor.shape[1] // n_variables
    result = empty(n_variables, rank * dim)
    for c in range(rank):
        source, target = entry(factor, c * factor.shape[1]), entry(result, c * dim)
        _lacpy(
            at(_ALL), at(dim), at(n_variables), source, at(dim), target, at(rank * dim),
        )  # fmt: skip
    return result
