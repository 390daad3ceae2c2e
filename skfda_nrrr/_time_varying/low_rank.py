"""Model A or B after some rows, answering in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from .._core.memory import require_memory
from .._core.typing import Floats
from .conditioning import Conditioning
from .follower import Follower, OneStep
from .inputs import TimeRows, ValueProbe
from .parameters import Parameters
from .state_space import (
    Bank,
    Filtered,
    Timeline,
    matrix_power,
    run_filter,
    run_smoother,
)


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


@dataclass(frozen=True)
class LowRank(Follower):
    parameters: Parameters
    bank: Bank
    conditioning: Conditioning
    error: EstimationError
    end: tuple[Floats, Floats]

    @classmethod
    def at_start(
        cls, parameters: Parameters, conditioning: Conditioning, data: TimeRows
    ) -> Self:
        bank, rows = parameters.split(), conditioning.timeline(data)
        states = parameters.as_factor(bank, _means(bank, rows, "smoothed"))
        error = EstimationError.of(parameters, rows, states)
        return cls(parameters, bank, conditioning, error, bank.start)

    @property
    def name(self) -> str:
        return self.parameters.name

    @property
    def n_spare(self) -> float:
        return self.error.n_spare

    def after(self, data: TimeRows) -> tuple[Self, OneStep]:
        rows = self.conditioning.timeline(data)
        filtered = run_filter(self.bank, rows, self.end)
        forecasts = self._responses(filtered.forecasts.T, rows.exog)
        made = OneStep(forecasts, partial(self._deviations, rows, filtered))
        return replace(self, end=filtered.end), made

    def means(self, seen: TimeRows, kind: str) -> Floats:
        """Return the filters' (m, n, k) states."""
        return _means(self.bank, self.conditioning.timeline(seen), kind)

    def covariances(self, seen: TimeRows, kind: str) -> Floats:
        """Return the (m, n, k, k) covariances of those states."""
        require_memory(
            float(len(seen.y)) * self.bank.drift.size * 2,
            "The covariance of every state",
            "Fit the latest rows only, or fewer columns.",
        )
        rows = self.conditioning.timeline(seen)
        filtered = run_filter(self.bank, rows, keep_covariances=True)
        if kind == "predicted":
            return filtered.covariances[:, :-1] + self.bank.drift[:, None]
        if kind == "smoothed":
            return run_smoother(self.bank, rows, filtered).covariances[:, 1:]
        return filtered.covariances[:, 1:]

    def states(self, seen: TimeRows, kind: str) -> Floats:
        """Return the (n, rows, rank) varying factor."""
        factor = self.parameters.as_factor(self.bank, self.means(seen, kind))
        return self.conditioning.factor_maps.varying @ factor

    def state_covariances(self, seen: TimeRows, kind: str) -> Floats:
        """Return the (n, rows, rank, rows, rank) covariances of the varying factor."""
        to_user = self.conditioning.factor_maps.varying
        require_memory(
            2.0 * len(seen.y) * (len(to_user) * self.parameters.rank) ** 2,
            "The covariance of every state",
            "Use coefficient_band, which needs far less.",
        )
        return self.parameters.factor_covariances(
            self.bank, to_user, self.covariances(seen, kind)
        )

    def coefficients(
        self,
        seen: TimeRows,
        kind: str,
        probes: Sequence[Floats],
        time: int | None = None,
    ) -> Floats:
        means = self.means(seen, kind)[:, slice(None) if time is None else [time]]
        y_probe, x_probe = probes
        require_memory(
            4.0 * means.shape[1] * len(y_probe) * len(x_probe),
            "The coefficient at every time",
            "Use states and constant_factor_, whose product it is.",
        )
        left = y_probe @ self.conditioning.y.backward.T @ self.bank.loadings
        right = x_probe @ self.conditioning.x.forward @ self.bank.directions
        return left @ means.transpose(1, 0, 2) @ right.T

    def coefficient_margins(
        self, seen: TimeRows, kind: str, probes: Sequence[Floats], level: float
    ) -> Floats:
        y_probe, x_probe = probes
        left = y_probe @ self.conditioning.y.backward.T
        right = x_probe @ self.conditioning.x.forward
        design = right @ self.bank.directions
        within = np.array(
            [
                ((design @ block) * design).sum(-1)
                for block in self.covariances(seen, kind)
            ]
        )
        variances = np.square(left @ self.bank.loadings) @ within.transpose(1, 0, 2)
        error = self.error
        factor = self.parameters.as_factor(self.bank, self.means(seen, kind))
        constant, varying = self.parameters.sides(right, left)
        columns = error.column_variances(varying @ factor)
        extra = columns[:, :, None] * error.row_variances(constant)
        variances += self.parameters.sides(extra, extra.mT)[0]
        return self.quantile(level) * np.sqrt(np.maximum(variances, 0))

    def fitted_values(self, seen: TimeRows, kind: str) -> Floats:
        rows = self.conditioning.timeline(seen)
        design = rows.x @ self.bank.directions
        signals = np.einsum("itk,tk->ti", self.means(seen, kind), design)
        return self._responses(signals, rows.exog, self._informed(seen, kind))

    def predict(self, data: TimeRows) -> Floats:
        x, exog = self.conditioning.regressors(data)
        return self._responses(x @ self.bank.directions @ self.end[0].T, exog)

    def _deviations(
        self, rows: Timeline, filtered: Filtered, probe: ValueProbe, is_new: bool
    ) -> Floats:
        bank, error = self.bank, self.error
        left = probe(self.conditioning.y.backward).T
        unknown = (filtered.variances - filtered.noise).T
        variances = unknown @ np.square(left @ bank.loadings).T
        noise = np.square(probe(self._noise_root())).sum(axis=0)
        if not is_new:
            return np.sqrt(variances + noise)
        variances += np.outer(error.noise_inflation(rows.exog), noise)
        factor = self.parameters.as_factor(bank, filtered.means[:, :-1])
        constant, varying = self.parameters.sides(rows.x[:, None], left)
        variances += error.row_variances(constant) * error.column_variances(
            varying @ factor
        )
        return np.sqrt(variances)

    def noise_covariance(self) -> Floats:
        root = self._noise_root()
        return root.T @ root

    def exog_coef(self, seen: TimeRows) -> Floats:
        baseline = self.conditioning.baseline
        effects = self.bank.exog_coef.T @ self.conditioning.y.backward + baseline.coef
        return (baseline.to_exog @ effects[: baseline.to_exog.shape[1]]).T

    def intercepts(self, seen: TimeRows, kind: str) -> Floats:
        x, y, exog = (
            np.zeros((1, len(mean))) for mean in self.conditioning.baseline.means
        )
        x, exog = self.conditioning.regressors(TimeRows(x, y, exog, None))
        signals = (self.means(seen, kind) @ (x[0] @ self.bank.directions)).T
        return self._responses(signals, exog, self._informed(seen, kind))

    def _informed(self, seen: TimeRows, kind: str) -> Floats | float:
        """Tell, as 1 or 0, whether any row informs each time's state.

        Until one does, the state is zero. The mean of y then stands in for μ, which is
        y at an origin that may lie far from the data.
        """
        if kind == "smoothed" or self.bank.start[0].any():
            return 1.0
        observed = seen.is_observed
        n_seen: Floats = np.cumsum(observed) - observed * (kind == "predicted")
        return np.minimum(n_seen, 1.0)[:, None]

    def _noise_root(self) -> Floats:
        noise, scaling = self.parameters.noise, self.conditioning.y
        root = (noise.axes * np.sqrt(noise.variances)).T @ scaling.backward
        return np.concatenate([root, scaling.rest])

    def _responses(
        self, signals: Floats, exog: Floats, informed: Floats | float = 1.0
    ) -> Floats:
        standardised = signals @ self.bank.loadings.T + exog @ self.bank.exog_coef.T
        if self.conditioning.baseline.has_intercept:
            standardised -= (1 - informed) * self.bank.exog_coef[:, -1]
        return self.conditioning.responses(standardised, exog)


def _means(bank: Bank, rows: Timeline, kind: str) -> Floats:
    filtered = run_filter(bank, rows)
    if kind != "smoothed":
        return filtered.means[:, 1:] if kind == "filtered" else filtered.means[:, :-1]
    # Adding up the smoothed steps needs no covariance of any state but the first.
    scores = run_smoother(bank, rows, filtered).scores
    mean, covariance = bank.start
    first = mean[:, None] + scores[:, :1] @ covariance
    return first + np.cumsum(scores[:, :-1] @ bank.drift, axis=1)
