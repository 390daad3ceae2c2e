"""Model B: drifting combinations β'x of the predictors move y in fixed directions α.

With q predictors and rank d, it splits into d filters of q states. For that, the prior
must be a multiple of the drift.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from .._core.typing import Floats
from .parameters import DAMPING, Evidence, Parameters, Thing
from .state_space import Bank, Smoothed, Timeline, matrix_power


class ModelB(Parameters):
    name = "B"
    extra_rows = 0
    needs_state_covariances = False

    @staticmethod
    def sides(of_x: Thing, of_y: Thing) -> tuple[Thing, Thing]:
        return of_y, of_x

    @staticmethod
    def n_floats(rank: int, rows: Timeline) -> float:
        (n, p), q = rows.y.shape, rows.x.shape[1]
        return float(n) * (6 * p + rank * (4 * q + 2 * rows.exog.shape[1]))

    @staticmethod
    def prior_size(factor: Floats, white: Floats, rows: Timeline) -> float:
        return float(
            factor.shape[1] * len(rows.y) / np.sum(rows.x**2) / np.sum(white**2)
        )

    @property
    def n_prior_parameters(self) -> int:
        return 1

    def split(self) -> Bank:
        noise = self.noise
        shape = self.drift + self.prior
        root = matrix_power(shape, 0.5)
        left, strengths, right = np.linalg.svd(
            noise.whitener.T @ (self.factor @ root), full_matrices=False
        )
        # A weaker signal changes no result, and the smoother would lose it in rounding.
        strengths = np.maximum(strengths, 1e-6)
        mixing = root @ right.T
        identity = np.eye(len(self.initial_state))
        unit = np.repeat(identity[None], self.rank, axis=0) / shape.trace()
        return Bank(
            directions=identity,
            readout=noise.whitener @ left / strengths,
            loadings=noise.axes
            @ (np.sqrt(noise.variances)[:, None] * left * strengths),
            mixing=mixing,
            noise=strengths**-2.0,
            drift=unit * self.drift.trace(),
            start=(
                np.linalg.solve(mixing, self.initial_state.T),
                unit * self.prior.trace(),
            ),
            exog_coef=self.exog_coef,
            covariance=self.noise,
        )

    def as_factor(self, bank: Bank, means: Floats) -> Floats:
        return np.tensordot(bank.mixing, means, axes=1).transpose(1, 2, 0)

    def factor_covariances(
        self, bank: Bank, to_user: Floats, covariances: Floats
    ) -> Floats:
        pairs = bank.mixing[:, None] * bank.mixing
        covariances = to_user @ covariances @ to_user.T
        return np.einsum("jki,itab->tajbk", pairs, covariances, optimize=True)

    def factor_regression(self, x: Floats, states: Floats) -> tuple[Floats, Floats]:
        root = self.noise.axes * np.sqrt(self.noise.variances)
        return np.einsum("tq,tqd->td", x, states), root

    def evidence(
        self, bank: Bank, covariance: Floats, scores: Floats, information: Floats
    ) -> Evidence:
        unmix, flat = np.linalg.inv(bank.mixing), scores.reshape(self.rank, -1)
        return Evidence(
            covariance,
            unmix.T @ (flat @ flat.T) @ unmix,
            unmix.T * np.einsum("ijj->i", information) @ unmix,
            flat.shape[1],
        )

    def regressed(self, bank: Bank, rows: Timeline, smoothed: Smoothed) -> Self:
        """Update α, Γ and Ω together."""
        exog, n_observed = rows.exog * rows.observed[:, None], rows.n_observed
        signals = smoothed.signals.T
        variances = smoothed.signal_variances.sum(axis=1)
        partialled = signals - exog @ (exog.T @ signals / n_observed)
        normal = partialled.T @ partialled + np.diag(variances)
        damping = np.diag(DAMPING * normal.diagonal() + 1e-100)
        loadings = np.linalg.solve(
            normal + damping, partialled.T @ rows.y + damping @ bank.loadings.T
        ).T
        residuals = rows.y - signals @ loadings.T
        exog_coef = residuals.T @ exog / n_observed
        residuals -= np.dot(exog, exog_coef.T)
        return replace(
            self,
            factor=loadings @ np.linalg.inv(bank.mixing),
            exog_coef=exog_coef,
            noise=self.noise.updated(residuals, loadings, variances, rows),
        )

    def plain_walk(self, drift: Evidence, prior: Evidence) -> Self:
        ratio = prior.covariance.trace() / drift.covariance.trace()
        share = prior.count / (prior.count + drift.count)
        first = prior.expected_square()
        steps = (1 - share) * drift.expected_square() + share * first / ratio
        first = steps * np.mean(np.diag(matrix_power(steps, -1) @ first))
        return replace(self, drift=steps, prior=first).rounded()

    def bold_walk(self, drift: Evidence, prior: Evidence) -> Self:
        # The two share a shape, so they share the evidence on it.
        ratio = prior.covariance.trace() / drift.covariance.trace()
        both = replace(
            drift,
            scores=drift.scores + ratio * prior.scores,
            information=drift.information + ratio * prior.information,
        )
        shape = both.balanced() / both.growth()
        steps, first = shape * drift.growth(), shape * ratio * prior.growth()
        return replace(self, drift=steps, prior=first).rounded()

    def with_walk(self, drift: Floats | None, prior: Floats | None) -> Self:
        shape = next(given for given in (drift, prior, self.prior) if given is not None)
        shape = shape / shape.trace()
        if prior is not None and not np.allclose(
            shape, prior / prior.trace(), atol=1e-6
        ):
            raise ValueError(
                "In model B, init['initial_covariance'] must be a multiple of "
                "init['drift_covariance']. Give one of them, or scale one to the other."
            )
        return replace(
            self,
            drift=shape * self.drift.trace() if drift is None else drift,
            prior=shape * self.prior.trace() if prior is None else prior,
        )

    def rounded(self) -> Self:
        """Move the shape of the drift and the prior into α.

        Only their product matters, and a shape left free grows ill-conditioned.
        """
        shape = self.drift + self.prior
        root, unit = matrix_power(shape, 0.5), np.eye(self.rank) / shape.trace()
        return replace(
            self,
            factor=self.factor @ root,
            drift=unit * self.drift.trace(),
            prior=unit * self.prior.trace(),
            initial_state=self.initial_state @ matrix_power(shape, -0.5),
        )
