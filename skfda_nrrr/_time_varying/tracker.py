"""A fitted model with the rows it has seen, answering in the user's units."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from .._core.memory import require_memory
from .._core.parameters import check_choice, check_level
from .._core.typing import Floats, Ints
from .conditioning import Conditioning
from .inputs import TimeRows, join_indexes, skipped_steps, usual_steps
from .parameters import Parameters
from .state_space import Bank, Timeline, run_filter, run_smoother
from .uncertainty import EstimationError

KINDS = ("predicted", "filtered", "smoothed")


@dataclass(frozen=True)
class Tracker:
    """Holds the rows and the last state; earlier states are recomputed on demand."""

    parameters: Parameters
    bank: Bank
    conditioning: Conditioning
    error: EstimationError
    chunks: tuple[TimeRows, ...]
    end: tuple[Floats, Floats]
    steps: Floats  # As in `skipped_steps`.

    @classmethod
    def of(
        cls, parameters: Parameters, conditioning: Conditioning, data: TimeRows
    ) -> Self:
        bank, rows = parameters.split(), conditioning.timeline(data)
        states = parameters.as_factor(bank, _means(bank, rows, "smoothed"))
        error = EstimationError.of(parameters, rows, states)
        if data.index is None:
            data = replace(data, index=pd.RangeIndex(len(data.y)))
        return cls(
            parameters,
            bank,
            conditioning,
            error,
            (data,),
            run_filter(bank, rows).end,
            usual_steps(data.index),
        )

    def following(self, data: TimeRows) -> tuple[TimeRows, Ints]:
        """Return new rows with blank ones where their dates jump, and their places."""
        return data.padded(skipped_steps(self.chunks[-1].index, data.index, self.steps))

    def extended(self, data: TimeRows) -> Self:
        """Return the tracker that has seen these rows as well."""
        known: pd.Index = self.chunks[-1].index
        data = self.following(data)[0]
        if (index := data.index) is None:
            first = int(known[-1]) + 1 if known.dtype.kind == "i" else self.n_steps
            index = pd.RangeIndex(first, first + len(data.y))
        if index.nlevels == known.nlevels:
            index = index.set_names(known.names)
        chunks = [*self.chunks, replace(data, index=index)]
        # Joining chunks of like size keeps both their number and the copying small.
        while len(chunks) > 1 and len(chunks[-2].y) <= 2 * len(chunks[-1].y):
            chunks[-2:] = [TimeRows.join(chunks[-2:])]
        end = run_filter(self.bank, self.conditioning.timeline(data), self.end).end
        return replace(self, chunks=tuple(chunks), end=end)

    @property
    def n_steps(self) -> int:
        return sum(len(chunk.y) for chunk in self.chunks)

    @property
    def index(self) -> pd.Index:
        return join_indexes(self.chunks)

    @property
    def timeline(self) -> Timeline:
        return self.conditioning.timeline(TimeRows.join(self.chunks))

    def means(self, kind: str) -> Floats:
        """Return the filters' (m, n, k) states."""
        check_choice(kind, "kind", KINDS)
        return _means(self.bank, self.timeline, kind)

    def covariances(self, kind: str) -> Floats:
        """Return the (m, n, k, k) covariances of those states."""
        require_memory(
            float(self.n_steps) * self.bank.drift.size * 2,
            "The covariance of every state",
            "Fit the latest rows only, or fewer columns.",
        )
        rows = self.timeline
        filtered = run_filter(self.bank, rows, keep_covariances=True)
        check_choice(kind, "kind", KINDS)
        if kind == "predicted":
            return filtered.covariances[:, :-1] + self.bank.drift[:, None]
        if kind == "smoothed":
            return run_smoother(self.bank, rows, filtered).covariances[:, 1:]
        return filtered.covariances[:, 1:]

    def states(self, kind: str) -> Floats:
        """Return the (n, rows, rank) varying factor."""
        factor = self.parameters.as_factor(self.bank, self.means(kind))
        return self.conditioning.factor_maps.varying @ factor

    def state_covariances(self, kind: str) -> Floats:
        """Return the (n, rows, rank, rows, rank) covariances of the varying factor."""
        to_user = self.conditioning.factor_maps.varying
        require_memory(
            2.0 * self.n_steps * (len(to_user) * self.parameters.rank) ** 2,
            "The covariance of every state",
            "Use coefficient_band, which needs far less.",
        )
        return self.parameters.factor_covariances(
            self.bank, to_user, self.covariances(kind)
        )

    def coefficients(self, means: Floats, y_probe: Floats, x_probe: Floats) -> Floats:
        """Return ``y_probe @ C @ x_probe.T`` for each time of (m, n, k) states."""
        require_memory(
            4.0 * means.shape[1] * len(y_probe) * len(x_probe),
            "The coefficient at every time",
            "Use states and constant_factor_, whose product it is.",
        )
        left = y_probe @ self.conditioning.y.backward.T @ self.bank.loadings
        right = x_probe @ self.conditioning.x.forward @ self.bank.directions
        return left @ means.transpose(1, 0, 2) @ right.T

    def coefficient_deviations(
        self, kind: str, y_probe: Floats, x_probe: Floats
    ) -> Floats:
        """Return the standard errors of `coefficients`."""
        left = y_probe @ self.conditioning.y.backward.T
        right = x_probe @ self.conditioning.x.forward
        design = right @ self.bank.directions
        within = np.array(
            [((design @ block) * design).sum(-1) for block in self.covariances(kind)]
        )
        variances = np.square(left @ self.bank.loadings) @ within.transpose(1, 0, 2)
        error = self.error
        factor = self.parameters.as_factor(self.bank, self.means(kind))
        constant, varying = self.parameters.sides(right, left)
        columns = error.column_variances(varying @ factor)
        extra = columns[:, :, None] * error.row_variances(constant)
        variances += self.parameters.sides(extra, extra.mT)[0]
        return np.sqrt(np.maximum(variances, 0))

    def quantile(self, level: float) -> float:
        """Return the number of standard errors in each half of a central interval."""
        check_level(level)
        return float(stdtrit(self.error.n_spare, (1 + level) / 2))

    def fitted_values(self, kind: str) -> Floats:
        rows = self.timeline
        design = rows.x @ self.bank.directions
        signals = np.einsum("itk,tk->ti", self.means(kind), design)
        return self._responses(signals, rows.exog, self._informed(kind))

    def predict(self, data: TimeRows) -> Floats:
        """Return the responses that the last state gives."""
        x, exog = self.conditioning.regressors(data)
        return self._responses(x @ self.bank.directions @ self.end[0].T, exog)

    def forecast(self, data: TimeRows) -> Floats:
        """Return each new row's forecast from the rows before it."""
        rows = self.conditioning.timeline(data)
        filtered = run_filter(self.bank, rows, self.end)
        return self._responses(filtered.forecasts.T, rows.exog)

    def forecast_deviations(self, data: TimeRows, probe: Floats) -> Floats:
        """Return the standard deviations of the errors of ``forecast @ probe.T``."""
        rows, bank, error = self.conditioning.timeline(data), self.bank, self.error
        filtered = run_filter(bank, rows, self.end)
        left = probe @ self.conditioning.y.backward.T
        unknown = (filtered.variances - filtered.noise).T
        variances = unknown @ np.square(left @ bank.loadings).T
        noise = np.square(self._noise_root() @ probe.T).sum(axis=0)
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

    def exog_coef(self) -> Floats:
        conditioning = self.conditioning
        effects = self.bank.exog_coef.T @ conditioning.y.backward
        effects += conditioning.baseline
        return (conditioning.exog @ effects[: conditioning.exog.shape[1]]).T

    def intercepts(self, kind: str | None = None) -> Floats:
        """Return y where all regressors are zero: at each time, or at the last."""
        means = self.end[0][:, None] if kind is None else self.means(kind)
        x, y, exog = (np.zeros((1, len(mean))) for mean in self.conditioning.means)
        x, exog = self.conditioning.regressors(TimeRows(x, y, exog, None))
        signals = (means @ (x[0] @ self.bank.directions)).T
        return self._responses(signals, exog, self._informed(kind))

    def _informed(self, kind: str | None) -> Floats | float:
        """Tell, as 1 or 0, whether any row informs each time's state.

        Until one does, the state is zero. The mean of y then stands in for μ, which is
        y at an origin that may lie far from the data.
        """
        if kind in (None, "smoothed") or self.bank.start[0].any():
            return 1.0
        observed = self.timeline.observed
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
        if self.conditioning.has_intercept:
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
