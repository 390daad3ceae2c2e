"""Where EM starts: reduced-rank regression, on all rows and on stretches of them."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from .._typing import Floats
from .state_space import Noise, Parameters, Series, matrix_power

_MAX_STRETCHES = 32
_WEAK = 0.1


class Starts:
    """Starting parameters for any rank.

    The static fit cannot see a direction whose coefficient averages to zero, as one
    that changes sign does. The local start pools the fits of short stretches.
    """

    def __init__(self, series: Series, model: str, diagonal: bool) -> None:
        self._model, self._diagonal, self._n_steps = model, diagonal, len(series.y)
        rows = series.without_gaps()
        self._rows, n = rows, len(rows.y)
        x, y = (
            part - rows.exog @ (rows.exog.T @ part / n) for part in (rows.x, rows.y)
        )
        self._x_whitener = whitening(x.T @ x / n)
        total = Noise.of_errors(y, n, diagonal)
        self._y_root = total.axes * np.sqrt(total.variances)
        x, y = x @ self._x_whitener, y @ (total.axes / np.sqrt(total.variances))
        self._static = y.T @ x / n

        # Unlike the static fit, a stretch can use what X shares with the intercept.
        local_whitener = whitening(rows.x.T @ rows.x / n)
        n_stretches = int(np.clip(np.sqrt(n) / 2, 2, _MAX_STRETCHES))
        stretches = zip(
            np.array_split(y, n_stretches),
            np.array_split(rows.x @ local_whitener, n_stretches),
            strict=True,
        )
        local = np.array([left.T @ right / len(left) for left, right in stretches])
        self._static_factor = self._leading(self._static[None], self._x_whitener)
        self._local_factor = self._leading(local, local_whitener)

    def static(self, rank: int) -> Parameters:
        return self.around(self._static_factor[:, :rank])

    def local(self, rank: int) -> Parameters:
        return self.around(self._local_factor[:, :rank])

    def grown(self, fitted: Parameters, rank: int) -> Parameters:
        """Return a fit of lower rank, with weak new directions from the local start."""
        local, n_new = self.local(rank), rank - fitted.rank
        span = np.linalg.qr(fitted.factor).Q
        unused = local.factor - span @ (span.T @ local.factor)
        directions, sizes, _ = np.linalg.svd(unused, full_matrices=False)
        drift, prior = local.drift[0, 0], local.prior[0, 0]
        if self._model == "B":
            drift = prior * fitted.drift.trace() / fitted.prior.trace()
        weak = _WEAK * np.eye(n_new)
        return replace(
            fitted,
            factor=np.hstack([fitted.factor, (directions * sizes)[:, :n_new]]),
            drift=block_diag(fitted.drift, drift * weak),
            prior=block_diag(fitted.prior, prior * weak),
            initial_state=local.initial_state,
        )

    def _leading(self, coefficients: Floats, x_whitener: Floats) -> Floats:
        """Return the constant factor that whitened coefficients share, best first."""
        to_factor = x_whitener
        if self._model == "B":
            coefficients, to_factor = coefficients.transpose(0, 2, 1), self._y_root
        stacked = coefficients.reshape(-1, coefficients.shape[2])
        return to_factor @ np.linalg.svd(stacked, full_matrices=False)[2].T

    def around(self, factor: Floats) -> Parameters:
        """Return the start that the static fit with this constant factor gives."""
        rows, rank = self._rows, factor.shape[1]
        n = len(rows.y)
        if self._model == "A":
            span = np.linalg.qr(np.linalg.solve(self._x_whitener, factor)).Q
            static, n_varying = self._static @ span @ span.T, rows.y.shape[1]
            size = np.mean(rows.y**2) / np.sum(np.square(rows.x @ factor)) * n
        else:
            white = np.linalg.solve(self._y_root, factor)
            span = np.linalg.qr(white).Q
            static, n_varying = span @ span.T @ self._static, rows.x.shape[1]
            size = rank * n / np.sum(rows.x**2) / np.sum(white**2)
        coefficient = self._y_root @ static @ self._x_whitener
        residuals = rows.y - rows.x @ coefficient.T
        exog_coef = residuals.T @ rows.exog / n
        residuals -= rows.exog @ exog_coef.T
        prior = np.eye(rank) * size / 2
        return Parameters(
            self._model,
            factor,
            drift=prior / self._n_steps,
            prior=prior,
            initial_state=np.zeros((n_varying, rank)),
            noise=Noise.of_errors(residuals, n, self._diagonal),
            exog_coef=exog_coef,
        )


def whitening(covariance: Floats) -> Floats:
    """Return the whitening matrix, kept moderate along directions without variance."""
    return matrix_power(covariance + 1e-8 * np.eye(len(covariance)), -0.5)
