"""Model A: fixed combinations β'x of the predictors have drifting effects α.

With p responses and rank d, it splits into p filters of d states.
"""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.linalg.lapack import dposv

from .._core.typing import Floats
from .parameters import DAMPING, Evidence, Parameters, Thing
from .state_space import Bank, Smoothed, Timeline, whitening


class ModelA(Parameters):
    name = "A"
    extra_rows = 30  # On fewer, the states can absorb all the noise in one direction.
    needs_state_covariances = True

    @staticmethod
    def sides(of_x: Thing, of_y: Thing) -> tuple[Thing, Thing]:
        return of_x, of_y

    @staticmethod
    def n_floats(rank: int, rows: Timeline) -> float:
        (n, p), q = rows.y.shape, rows.x.shape[1]
        per_response = rank**2 + 4 * rank + 12 + 2 * rows.exog.shape[1]
        return float(n) * (4 * q * rank + p * per_response) + 3.0 * (q * rank) ** 2

    @staticmethod
    def prior_size(factor: Floats, white: Floats, rows: Timeline) -> float:
        return float(np.mean(rows.y**2) / np.sum((rows.x @ factor) ** 2) * len(rows.y))

    @property
    def n_prior_parameters(self) -> int:
        return self.rank * (self.rank + 1) // 2

    def split(self) -> Bank:
        axes = self.noise.axes
        return Bank(
            directions=self.factor,
            readout=axes,
            loadings=axes,
            mixing=axes,
            noise=self.noise.variances,
            drift=np.repeat(self.drift[None], len(axes), axis=0),
            start=(
                axes.T @ self.initial_state,
                np.repeat(self.prior[None], len(axes), axis=0),
            ),
            exog_coef=self.exog_coef,
            covariance=self.noise,
        )

    def as_factor(self, bank: Bank, means: Floats) -> Floats:
        return np.tensordot(bank.mixing, means, axes=1).transpose(1, 0, 2)

    def factor_covariances(
        self, bank: Bank, to_user: Floats, covariances: Floats
    ) -> Floats:
        rows = to_user @ bank.mixing
        pairs = rows[:, None] * rows
        return np.einsum("abi,itjk->tajbk", pairs, covariances, optimize=True)

    def factor_regression(self, x: Floats, states: Floats) -> tuple[Floats, Floats]:
        latent = (self.noise.whitener.T @ states).reshape(-1, self.rank)
        return latent, whitening(x.T @ x / len(x))

    def evidence(
        self, bank: Bank, covariance: Floats, scores: Floats, information: Floats
    ) -> Evidence:
        flat = scores.T.reshape(self.rank, -1)
        return Evidence(
            covariance, flat @ flat.T, information.sum(axis=0), flat.shape[1]
        )

    def regressed(self, bank: Bank, rows: Timeline, smoothed: Smoothed) -> Self:
        """Update β and Γ together given Ω, then Ω."""
        x, exog = (part * rows.observed[:, None] for part in (rows.x, rows.exog))
        n_observed, (n, q), rank = rows.n_observed, x.shape, self.rank
        means = np.ascontiguousarray(smoothed.means.T[:, 1:])  # The filter comes last.
        covariances = smoothed.covariances[:, 1:].reshape(len(bank.noise), -1)
        weighted = means / bank.noise
        uncertainty = ((1 / bank.noise) @ covariances).reshape(n, rank, rank).T
        moments = uncertainty + np.vecdot(weighted[:, None], means)

        errors = (bank.observe(rows) - smoothed.signals).T
        errors -= np.dot(exog, exog.T @ errors / n_observed)
        pull = np.vecdot(weighted, errors)
        pull -= (uncertainty * (self.factor.T @ x.T)).sum(axis=1)

        # Only the upper triangle of the normal equations is filled and read.
        normal, lengthwise = np.zeros((rank * q, rank * q)), x.T.copy()
        for j in range(rank):
            weighted_x = moments[j, j:, None] * lengthwise
            normal[j * q : (j + 1) * q, j * q :] = (
                lengthwise @ weighted_x.reshape(-1, n).T
            )
        diagonal = normal.diagonal().copy()
        for column in exog.T:
            cross = ((lengthwise * column) @ means).reshape(rank * q, -1)
            normal -= (cross / (n_observed * bank.noise)) @ cross.T
        normal.flat[:: rank * q + 1] += DAMPING * diagonal.max() + 1e-100
        _, change, failed = dposv(normal.T, (pull @ x).ravel(), lower=True)
        # Without noise, rounding can outweigh the states' variance. EM may skip β.
        factor = self.factor if failed else self.factor + change.reshape(rank, q).T

        design = x @ factor
        signals = (design[:, None] @ means.swapaxes(0, 1))[:, 0]
        residuals = rows.y - signals @ bank.loadings.T
        exog_coef = residuals.T @ exog / n_observed
        residuals -= np.dot(exog, exog_coef.T)
        variances = covariances @ (design[:, None] * design[..., None]).ravel()
        noise = self.noise.updated(residuals, bank.loadings, variances, rows)
        return replace(self, factor=factor, exog_coef=exog_coef, noise=noise)

    def plain_walk(self, drift: Evidence, prior: Evidence) -> Self:
        return replace(
            self, drift=drift.expected_square(), prior=prior.expected_square()
        )

    def bold_walk(self, drift: Evidence, prior: Evidence) -> Self:
        return replace(self, drift=drift.balanced(), prior=prior.balanced())

    def with_walk(self, drift: Floats | None, prior: Floats | None) -> Self:
        return replace(
            self,
            drift=self.drift if drift is None else drift,
            prior=self.prior if prior is None else prior,
        )
