"""A fitted model with the rows it has seen, answering in the user's units."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from .._resources import require_memory
from .._typing import Floats
from .inputs import Data, check_follows
from .standardiser import Standardiser
from .state_space import Bank, Parameters, Series, run_filter, run_smoother, split
from .uncertainty import EstimationError
from .units import Units, units_of

KINDS = ("predicted", "filtered", "smoothed")


@dataclass(frozen=True)
class Tracker:
    """Holds the rows and the last state; earlier states are recomputed on demand."""

    parameters: Parameters
    bank: Bank
    standardiser: Standardiser
    error: EstimationError
    chunks: tuple[Series, ...]
    indexes: tuple[pd.Index, ...]
    end: tuple[Floats, Floats]

    @classmethod
    def of(
        cls,
        parameters: Parameters,
        standardiser: Standardiser,
        series: Series,
        index: pd.Index | None,
    ) -> Self:
        bank = split(parameters)
        states = _as_factor(parameters, bank, _means(bank, series, "smoothed"))
        return cls(
            parameters,
            bank,
            standardiser,
            EstimationError.of(parameters, series, states),
            (series,),
            (pd.RangeIndex(len(series.y)) if index is None else index,),
            run_filter(bank, series).end,
        )

    def extended(self, data: Data) -> Self:
        """Return the tracker that has seen these rows as well."""
        check_follows(self.indexes[-1], data.index)
        series, index = self.standardiser.series(data), data.index
        if index is None:
            last = self.indexes[-1]
            first = int(last[-1]) + 1 if last.dtype.kind == "i" else self.n_steps
            index = pd.RangeIndex(first, first + len(series.y))
        if index.nlevels == self.indexes[0].nlevels:
            index = index.set_names(self.indexes[0].names)
        chunks, indexes = [*self.chunks, series], [*self.indexes, index]
        # Joining chunks of like size keeps both their number and the copying small.
        while len(chunks) > 1 and len(indexes[-2]) <= 2 * len(indexes[-1]):
            chunks[-2:] = [Series.join(tuple(chunks[-2:]))]
            indexes[-2:] = [indexes[-2].append(indexes[-1])]
        end = run_filter(self.bank, series, self.end).end
        return replace(self, chunks=tuple(chunks), indexes=tuple(indexes), end=end)

    @property
    def n_steps(self) -> int:
        return sum(map(len, self.indexes))

    @property
    def index(self) -> pd.Index:
        return self.indexes[0].append(list(self.indexes[1:]))

    @property
    def units(self) -> Units:
        return units_of(self.standardiser, self.parameters.model)

    def means(self, kind: str) -> Floats:
        """Return the filters' (m, n, k) states."""
        return _means(self.bank, Series.join(self.chunks), _checked(kind))

    def covariances(self, kind: str) -> Floats:
        """Return the (m, n, k, k) covariances of those states."""
        require_memory(
            float(self.n_steps) * self.bank.drift.size * 2,
            "The covariance of every state",
            "Fit the latest rows only, or fewer columns.",
        )
        series = Series.join(self.chunks)
        filtered = run_filter(self.bank, series, keep_covariances=True)
        if _checked(kind) == "predicted":
            return filtered.covariances[:, :-1] + self.bank.drift[:, None]
        if kind == "smoothed":
            return run_smoother(self.bank, series, filtered).covariances[:, 1:]
        return filtered.covariances[:, 1:]

    def states(self, kind: str) -> Floats:
        """Return the (n, rows, rank) varying factor."""
        factor = _as_factor(self.parameters, self.bank, self.means(kind))
        return self.units.varying @ factor

    def state_covariances(self, kind: str) -> Floats:
        """Return the (n, rows, rank, rows, rank) covariances of the varying factor."""
        to_user, mixing = self.units.varying, self.bank.mixing
        require_memory(
            2.0 * self.n_steps * (len(to_user) * self.parameters.rank) ** 2,
            "The covariance of every state",
            "Use coefficient_band, which needs far less.",
        )
        covariances = self.covariances(kind)
        if self.parameters.model == "A":
            rows = to_user @ mixing
            pairs = rows[:, None] * rows
            return np.einsum("abi,itjk->tajbk", pairs, covariances, optimize=True)
        pairs, covariances = mixing[:, None] * mixing, to_user @ covariances @ to_user.T
        return np.einsum("jki,itab->tajbk", pairs, covariances, optimize=True)

    def coefficients(self, means: Floats, y_probe: Floats, x_probe: Floats) -> Floats:
        """Return ``y_probe @ C @ x_probe.T`` for each time of (m, n, k) states."""
        require_memory(
            4.0 * means.shape[1] * len(y_probe) * len(x_probe),
            "The coefficient at every time",
            "Use states and constant_factor_, whose product it is.",
        )
        left = y_probe @ self.standardiser.y.backward.T @ self.bank.loadings
        right = x_probe @ self.standardiser.x.forward @ self.bank.directions
        return left @ means.transpose(1, 0, 2) @ right.T

    def coefficient_deviations(
        self, kind: str, y_probe: Floats, x_probe: Floats
    ) -> Floats:
        """Return the standard errors of `coefficients`."""
        left = y_probe @ self.standardiser.y.backward.T
        right = x_probe @ self.standardiser.x.forward
        design = right @ self.bank.directions
        within = np.array(
            [((design @ block) * design).sum(-1) for block in self.covariances(kind)]
        )
        variances = np.square(left @ self.bank.loadings) @ within.transpose(1, 0, 2)
        error = self.error
        factor = _as_factor(self.parameters, self.bank, self.means(kind))
        if self.parameters.model == "A":
            columns = error.column_variances(left @ factor)
            variances += columns[:, :, None] * error.row_variances(right)
        else:
            columns = error.column_variances(right @ factor)
            variances += error.row_variances(left)[:, None] * columns[:, None, :]
        return np.sqrt(np.maximum(variances, 0))

    def quantile(self, level: float) -> float:
        """Return the number of standard errors in each half of a central interval."""
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, not {level!r}.")
        return float(stdtrit(self.error.n_spare, (1 + level) / 2))

    def fitted_values(self, kind: str) -> Floats:
        series = Series.join(self.chunks)
        design = series.x @ self.bank.directions
        signals = np.einsum("itk,tk->ti", self.means(kind), design)
        return self._responses(signals, series.exog)

    def predict(self, data: Data) -> Floats:
        """Return the responses that the last state gives."""
        x, exog = self.standardiser.regressors(data)
        return self._responses(x @ self.bank.directions @ self.end[0].T, exog)

    def forecast(self, data: Data) -> Floats:
        """Return each new row's forecast from the rows before it."""
        series = self.standardiser.series(data)
        filtered = run_filter(self.bank, series, self.end)
        return self._responses(filtered.forecasts.T, series.exog)

    def forecast_deviations(self, data: Data, probe: Floats) -> Floats:
        """Return the standard deviations of the errors of ``forecast @ probe.T``."""
        series, bank, error = self.standardiser.series(data), self.bank, self.error
        filtered = run_filter(bank, series, self.end)
        left = probe @ self.standardiser.y.backward.T
        unknown = filtered.variances.T - bank.noise
        variances = unknown @ np.square(left @ bank.loadings).T
        noise = np.square(self._noise_root() @ probe.T).sum(axis=0)
        variances += np.outer(error.noise_inflation(series.exog), noise)
        factor = _as_factor(self.parameters, bank, filtered.means[:, :-1])
        if self.parameters.model == "A":
            rows = error.row_variances(series.x)[:, None]
            variances += rows * error.column_variances(left @ factor)
        else:
            columns = error.column_variances(np.einsum("tq,tqd->td", series.x, factor))
            variances += np.outer(columns, error.row_variances(left))
        return np.sqrt(variances)

    def noise_covariance(self) -> Floats:
        root = self._noise_root()
        return root.T @ root

    def exog_coef(self) -> Floats:
        standardiser = self.standardiser
        effects = self.bank.exog_coef.T @ standardiser.y.backward
        effects += standardiser.baseline
        return (standardiser.exog @ effects[: standardiser.exog.shape[1]]).T

    def intercepts(self, means: Floats) -> Floats:
        """Return y where all regressors are zero, for each time of (m, n, k) states."""
        x, y, exog = (np.zeros((1, len(mean))) for mean in self.standardiser.means)
        x, exog = self.standardiser.regressors(Data(x, y, exog, None))
        return self._responses((means @ (x[0] @ self.bank.directions)).T, exog)

    def _noise_root(self) -> Floats:
        noise, scaling = self.parameters.noise, self.standardiser.y
        root = (noise.axes * np.sqrt(noise.variances)).T @ scaling.backward
        return np.concatenate([root, scaling.rest])

    def _responses(self, signals: Floats, exog: Floats) -> Floats:
        standardised = signals @ self.bank.loadings.T + exog @ self.bank.exog_coef.T
        return self.standardiser.responses(standardised, exog)


def _checked(kind: str) -> str:
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {list(KINDS)}, not {kind!r}.")
    return kind


def _means(bank: Bank, series: Series, kind: str) -> Floats:
    filtered = run_filter(bank, series)
    if kind != "smoothed":
        return filtered.means[:, 1:] if kind == "filtered" else filtered.means[:, :-1]
    # Adding up the smoothed steps needs no covariance of any state but the first.
    scores = run_smoother(bank, series, filtered).scores
    mean, covariance = bank.start
    first = mean[:, None] + scores[:, :1] @ covariance
    return first + np.cumsum(scores[:, :-1] @ bank.drift, axis=1)


def _as_factor(parameters: Parameters, bank: Bank, means: Floats) -> Floats:
    """Return the filters' (m, n, k) states as the (n, rows, rank) varying factor."""
    mixed = np.tensordot(bank.mixing, means, axes=1)
    return mixed.transpose((1, 0, 2) if parameters.model == "A" else (1, 2, 0))
