"""The error in the estimated parameters, which the Kalman filter takes as known."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._typing import Floats
from .start import whitening
from .state_space import Parameters, Series, matrix_power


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
    def of(cls, parameters: Parameters, series: Series, states: Floats) -> Self:
        """`states` (n, rows, rank) is the smoothed varying factor."""
        noise, rank, n = parameters.noise, parameters.rank, series.n_observed
        states, x = states[series.observed], series.x[series.observed]
        whitener = noise.axes / np.sqrt(noise.variances)
        if parameters.model == "A":
            latent = (whitener.T @ states).reshape(-1, rank)
            root = whitening(x.T @ x / n)
            span = np.linalg.qr(np.linalg.solve(root, parameters.factor)).Q
        else:
            latent = np.einsum("tq,tqd->td", x, states)
            span = np.linalg.qr(whitener.T @ parameters.factor).Q
            root = noise.axes * np.sqrt(noise.variances)
        row_root = root - root @ span @ span.T
        n_fitted = series.exog.shape[1] + rank * (len(span) - rank) / len(whitener)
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
