"""Where EM starts: reduced-rank regression, on all rows and on stretches of them."""

import numpy as np

from .._typing import Floats
from ._state_space import Noise, Parameters, Series, matrix_power

_MAX_STRETCHES = 32


class Starts:
    """Starting parameters for any rank.

    The static fit cannot see a direction whose coefficient averages to zero, as one
    that changes sign does. The second start pools the fits of short stretches.
    """

    def __init__(self, series: Series, model: str, diagonal: bool) -> None:
        self._model, self._diagonal, self._n_steps = model, diagonal, len(series.y)
        rows = series.without_gaps()
        self._rows, n = rows, len(rows.y)
        x, y = (
            part - rows.exog @ (rows.exog.T @ part / n) for part in (rows.x, rows.y)
        )
        self._x_whitener = _inverse_root(x.T @ x / n)
        total = Noise.of_errors(y, n, diagonal)
        self._y_root = total.axes * np.sqrt(total.variances)
        x, y = x @ self._x_whitener, y @ (total.axes / np.sqrt(total.variances))
        self._static = y.T @ x / n
        n_stretches = int(np.clip(np.sqrt(n) / 2, 2, _MAX_STRETCHES))
        stretches = zip(
            np.array_split(y, n_stretches), np.array_split(x, n_stretches), strict=True
        )
        local = np.array([left.T @ right / len(left) for left, right in stretches])
        self._directions = [self._leading(fits) for fits in (self._static[None], local)]

    def of_rank(self, rank: int) -> list[Parameters]:
        """Return the static start, then the one from stretches."""
        return [self._around(vectors[:, :rank]) for vectors in self._directions]

    def _leading(self, coefficients: Floats) -> Floats:
        """Return the whitened directions that the coefficients share, best first."""
        if self._model == "B":
            coefficients = coefficients.transpose(0, 2, 1)
        stacked = coefficients.reshape(-1, coefficients.shape[2])
        return np.linalg.svd(stacked, full_matrices=False)[2].T

    def _around(self, directions: Floats) -> Parameters:
        rows, rank = self._rows, directions.shape[1]
        n, projector = len(rows.y), directions @ directions.T
        if self._model == "A":
            coefficient = self._y_root @ self._static @ projector @ self._x_whitener
            factor, n_varying = self._x_whitener @ directions, rows.y.shape[1]
            size = np.mean(rows.y**2) / np.mean(np.square(rows.x @ factor))
        else:
            coefficient = self._y_root @ projector @ self._static @ self._x_whitener
            factor, n_varying = self._y_root @ directions, rows.x.shape[1]
            size = rank * n / np.sum(rows.x**2)
        residuals = rows.y - rows.x @ coefficient.T
        exog_coef = residuals.T @ rows.exog / n
        residuals -= rows.exog @ exog_coef.T
        prior = np.eye(rank) * size / (2 * rank)
        return Parameters(
            self._model,
            factor,
            drift=prior / self._n_steps,
            prior=prior,
            initial_state=np.zeros((n_varying, rank)),
            noise=Noise.of_errors(residuals, n, self._diagonal),
            exog_coef=exog_coef,
        )


def _inverse_root(covariance: Floats) -> Floats:
    """Return the whitening matrix, kept moderate along directions without variance."""
    return matrix_power(covariance + 1e-8 * np.eye(len(covariance)), -0.5)
