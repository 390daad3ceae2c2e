"""The error in the estimated parameters, which the Kalman filter takes as known."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.typing import Floats
from .parameters import Parameters
from .state_space import Timeline, matrix_power


@dataclass(frozen=True)
class EstimationError:
    """A first-order account of that error.

    The constant factor's error is ``row_root @ Z @ column_root``, for standard normal
    Z. It counts only what leaves the factor's span: the states absorb the rest.
    """

    row_root: Floats
    column_root: Floats
    n_rows: int
    n_spare: float

    @classmethod
    def of(cls, parameters: Parameters, rows: Timeline, states: Floats) -> Self:
        """`states` (n, rows, rank) is the smoothed varying factor."""
        rank, n, seen = parameters.rank, rows.n_observed, rows.observed
        latent, root = parameters.factor_regression(rows.x[seen], states[seen])
        span = np.linalg.qr(np.linalg.solve(root, parameters.factor)).Q
        row_root = root - root @ span @ span.T
        n_fitted = rows.exog.shape[1] + rank * (len(span) - rank) / rows.y.shape[1]
        column_root = matrix_power(latent.T @ latent, -0.5)
        return cls(row_root, column_root, n, max(n - n_fitted, 1.0))

    def row_variances(self, combinations: Floats) -> Floats:
        """Return the variance's factor for each combination of the factor's rows."""
        return np.square(combinations @ self.row_root).sum(axis=-1)

    def column_variances(self, combinations: Floats) -> Floats:
        """Return the variance's factor for each combination of its columns."""
        return np.square(combinations @ self.column_root).sum(axis=-1)

    def noise_inflation(self, exog: Floats) -> Floats:
        """Return how much more than the estimated Ω the error of each new row is."""
        leverage = np.square(exog).sum(axis=1) / self.n_rows
        return (1 + leverage) * self.n_rows / self.n_spare
