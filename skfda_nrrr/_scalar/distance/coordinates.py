"""Principal coordinates of a matrix of distances (classical scaling)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.blas import dnrm2, dsymv
from scipy.sparse.linalg import LinearOperator, eigsh

from ..._core.scaling import leading_signs
from ..._core.spectrum import ROUNDED_EIGENVALUE
from ..._core.typing import Floats

_EUCLIDEAN = 1e-9  # A negative eigenvalue below this share of the norm counts as zero.
# Lanczos iteration beats the dense solver from this many rows for each eigenvector.
_ROWS_PER_VECTOR = 20
_LEAST_LANCZOS_ROWS = 500
_CONSTANT_STEPS = 50


@dataclass(frozen=True, eq=False)
class PrincipalCoordinates:
    """Gives samples coordinates from their distances to the training samples."""

    eigenvalues: Floats
    to_coordinates: Floats  # (training samples, coordinates)
    mean_squares: Floats  # Of the distances to each training sample.
    constant: float
    zero: float  # Samples nearer than this are the same, and get no constant.

    @classmethod
    def fit(
        cls,
        distances: Floats,
        weights: Floats,
        count: int,
        constant: float,
        zero: float,
    ) -> Self:
        """Find at most `count` coordinates: those with a positive eigenvalue."""
        squares = _shifted_squares(distances, constant, zero)
        mean_squares = weights @ squares / weights.sum()
        values, vectors = leading_eigenpairs(_double_centre(squares, weights), count)
        kept = values > ROUNDED_EIGENVALUE * max(values[0], 0)
        maps = np.sqrt(weights)[:, None] * vectors[:, kept] / np.sqrt(values[kept])
        maps -= np.outer(weights / weights.sum(), maps.sum(axis=0))
        # The largest coordinate is positive, whatever its sample's weight.
        maps *= leading_signs(maps / np.where(weights > 0, weights, np.inf)[:, None])
        return cls(values[kept], maps, mean_squares, constant, zero)

    def leading(self, count: int) -> Self:
        return replace(
            self,
            eigenvalues=self.eigenvalues[:count],
            to_coordinates=self.to_coordinates[:, :count].copy(),
        )

    def __call__(self, distances: Floats) -> Floats:
        """Return coordinates by Gower's formula. It is exact for training samples."""
        squares = _shifted_squares(distances, self.constant, self.zero)
        squares -= self.mean_squares
        return squares @ (self.to_coordinates / -2)


def _shifted_squares(distances: Floats, constant: float, zero: float) -> Floats:
    if not constant:
        return distances**2
    shifted = np.where(distances > zero, distances + constant, 0)
    return np.square(shifted, out=shifted)


def _double_centre(matrix: Floats, weights: Floats) -> Floats:
    """Turn squared distances, in place, into weighted inner products about the mean."""
    shares, roots = weights / weights.sum(), np.sqrt(weights)
    means = shares @ matrix
    matrix -= means
    matrix -= (means - shares @ means)[:, None]
    matrix *= roots / -2
    matrix *= roots[:, None]
    return matrix


def leading_eigenpairs(
    matrix: Floats, count: int, tolerance: float = 1e-12
) -> tuple[Floats, Floats]:
    """Return the largest eigenvalues of a symmetric matrix, and their vectors.

    `tolerance` bounds the residuals, as a share of the matrix's norm.
    """
    size, norm = len(matrix), dnrm2(matrix.ravel())  # NumPy's norm would overflow.
    count = min(count, size)
    if size < max(_LEAST_LANCZOS_ROWS, _ROWS_PER_VECTOR * count) or norm == 0:
        values, vectors = eigh(matrix, subset_by_index=(size - count, size - 1))
        return values[::-1], vectors[:, ::-1]
    # ARPACK's tolerance is relative to each eigenvalue, so one near zero would never
    # converge without the shift.
    columns = np.asfortranarray(matrix.T)
    shifted = LinearOperator(
        matrix.shape, lambda v: dsymv(1 / norm, columns, v) + v, dtype=np.float64
    )
    start = np.random.default_rng(0).standard_normal(size)
    basis_size = max(2 * count + 1, 40)
    values, vectors = eigsh(
        shifted, count, which="LA", v0=start, ncv=basis_size, tol=tolerance
    )
    return (values[::-1] - 1) * norm, vectors[:, ::-1]


def cailliez_constant(distances: Floats, zero: float) -> float:
    """Return the least constant that makes distances Euclidean when added to them.

    The inner products are quadratic in the constant. Each step takes their most
    negative direction, and moves to the constant at which that direction turns
    positive. That never overshoots, and converges like Newton's method.
    """
    weights, apart, constant = np.ones(len(distances)), distances > zero, 0.0
    for _ in range(_CONSTANT_STEPS):
        products = _double_centre(_shifted_squares(distances, constant, zero), weights)
        products *= -1
        values, vectors = leading_eigenpairs(products, 1, tolerance=1e-7)
        if values[0] <= _EUCLIDEAN * dnrm2(products.ravel()):
            break
        v = vectors[:, 0] - vectors[:, 0].mean()
        linear = -np.einsum("i,ij,j", v, distances, v)
        quadratic = -np.einsum("i,ij,j", v, apart, v) / 2
        if quadratic <= 0:
            raise ValueError(
                "No additive constant makes these distances Euclidean, as samples at "
                "distance 0 from each other differ in their distances to the rest. "
                "Use additive_constant=False."
            )
        slope = linear + 2 * constant * quadratic
        constant += (np.sqrt(slope**2 + 4 * quadratic * values[0]) - slope) / (
            2 * quadratic
        )
    return float(constant)
