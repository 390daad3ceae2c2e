"""The model of full rank, answering in the user's units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ..._core.memory import require_memory
from ..._core.typing import Floats
from ..conditioning import Baseline
from ..follower import Follower, OneStep
from ..inputs import RowReader, TimeRows
from .forecaster import PLAIN, Forecaster, Forecasts, Steps, burn_in
from .paths import LinearPaths
from .regressors import SURFACE, Variables, basis_at


@dataclass(frozen=True, eq=False)
class FullRank(Follower):
    baseline: Baseline
    forecasters: Sequence[Forecaster]  # For each block of y.
    error_root: Floats  # Of the covariance of the training rows' one-step errors.

    name = "full"

    @classmethod
    def fit(
        cls, data: TimeRows, reader: RowReader, has_level: bool
    ) -> tuple[Self, OneStep, pd.DataFrame]:
        """Return the model after the rows, their forecasts, and a table of filters."""
        baseline = Baseline.fit(data, reader, has_level)
        seen = data.is_observed
        if not (variables := Variables.of(reader.x, data.x[seen], has_level)):
            raise baseline.constant_x()
        fixed, y = baseline.regressors(data.exog), baseline.less_extras(data)
        fitted = [
            Forecaster.fit(
                block,
                variables,
                Steps(data.x, fixed, block.of(y) @ basis_at(block)),
                has_level,
            )
            for block in reader.y.blocks
        ]
        forecasters, forecasts, tables = zip(*fitted, strict=True)
        model = cls(baseline, forecasters, np.empty(0))
        made = model._one_step(data, forecasts)
        errors = (data.y - made.forecasts)[burn_in(len(y)) :]
        root = np.nan_to_num(errors) / np.sqrt(
            np.maximum(np.isfinite(errors).sum(axis=0), 1)
        )
        table = pd.concat(tables, keys=range(len(tables)), names=["block"]).reset_index(
            0
        )
        table["selected"] = table["weight"] > 0
        table = table.drop(columns=["block"] * (len(tables) == 1)).reset_index(
            drop=True
        )
        return replace(model, error_root=np.linalg.qr(root).R), made, table

    def after(self, data: TimeRows) -> tuple[Self, OneStep]:
        results = [forecaster.run(rows) for forecaster, rows in self._steps(data)]
        forecasters, forecasts = zip(*results, strict=True)
        return replace(self, forecasters=forecasters), self._one_step(data, forecasts)

    def predict(self, data: TimeRows) -> Floats:
        fixed = self.baseline.regressors(data.exog)
        return self._responses(
            data, [forecaster.predict(data.x, fixed) for forecaster in self.forecasters]
        )

    def coefficients(
        self,
        seen: TimeRows,
        kind: str,
        probes: Sequence[Floats],
        time: int | None = None,
    ) -> Floats:
        times = slice(None) if time is None else [time]
        x, exog = probes[1], np.zeros((len(probes[1]), seen.exog.shape[1]))
        require_memory(
            2.0 * len(seen.x[times]) * len(probes[0]) * len(x),
            "The coefficient at every time",
            "Use coef_ for the last one.",
        )
        result = np.zeros((len(seen.x[times]), len(probes[0]), len(x)))
        for forecaster, paths in self._paths(seen, kind):
            slopes = self._slopes(forecaster, x, exog)
            for row, variable, mixture in _mixtures(forecaster, probes[0]):
                result[:, row] += paths.states(variable, mixture)[times] @ slopes.T
        return result

    def coefficient_margins(
        self, seen: TimeRows, kind: str, probes: Sequence[Floats], level: float
    ) -> Floats:
        x, exog = probes[1], np.zeros((len(probes[1]), seen.exog.shape[1]))
        result = np.zeros((len(seen.x), len(probes[0]), len(x)))
        for forecaster, paths in self._paths(seen, kind):
            slopes = self._slopes(forecaster, x, exog)
            for row, variable, mixture in _mixtures(forecaster, probes[0]):
                result[:, row] += paths.variances(variable, mixture, slopes)
        return self.quantile(level) * np.sqrt(result)

    def intercepts(self, seen: TimeRows, kind: str) -> Floats:
        zeros = replace(seen, x=np.zeros_like(seen.x), exog=np.zeros_like(seen.exog))
        return self._linear_fit(seen, kind, zeros)

    def fitted_values(self, seen: TimeRows, kind: str) -> Floats:
        if kind != "predicted":
            return self._linear_fit(seen, kind, seen)
        start = [forecaster.at_start() for forecaster in self.forecasters]
        return replace(self, forecasters=start).after(seen)[1].forecasts

    def exog_coef(self, seen: TimeRows) -> Floats:
        units = np.eye(seen.exog.shape[1])
        result = (self.baseline.extras(units) - self.baseline.extras(0 * units)).T
        for forecaster, paths in self._paths(seen, "filtered") if len(units) else ():
            slopes = self._slopes(
                forecaster, np.zeros((len(units), seen.x.shape[1])), units
            )
            for row, variable, mixture in _mixtures(forecaster, np.eye(len(result))):
                result[row] += slopes @ paths.states(variable, mixture)[-1]
        return result

    def noise_covariance(self) -> Floats:
        return self.error_root.T @ self.error_root

    @property
    def n_spare(self) -> float:
        return np.inf

    @property
    def has_bends(self) -> bool:
        return any(len(forecaster.scales) > 1 for forecaster in self.forecasters)

    def _steps(self, data: TimeRows) -> Iterator[tuple[Forecaster, Steps]]:
        fixed, y = self.baseline.regressors(data.exog), self.baseline.less_extras(data)
        for forecaster in self.forecasters:
            yield (
                forecaster,
                Steps(data.x, fixed, forecaster.block.of(y) @ forecaster.basis),
            )

    def _paths(
        self, seen: TimeRows, kind: str
    ) -> Iterator[tuple[Forecaster, LinearPaths]]:
        return (
            (forecaster, LinearPaths.of(forecaster, rows, kind))
            for forecaster, rows in self._steps(seen)
        )

    def _responses(self, data: TimeRows, values: Sequence[Floats]) -> Floats:
        pairs = zip(values, self.forecasters, strict=True)
        parts = [
            (at_nodes @ at.solver).reshape(len(at_nodes), -1) for at_nodes, at in pairs
        ]
        return np.hstack(parts) + self.baseline.extras(data.exog)

    def _one_step(self, data: TimeRows, forecasts: Sequence[Forecasts]) -> OneStep:
        growth = np.hstack([made.growth for made in forecasts])
        return OneStep(
            self._responses(data, [made.values for made in forecasts]),
            lambda probe, _: np.sqrt(growth[:, probe.variables]),
        )

    def _features(self, forecaster: Forecaster, x: Floats, exog: Floats) -> Floats:
        design = forecaster.scales[PLAIN][0].without_bends(x)[SURFACE]
        return forecaster.families[PLAIN, SURFACE].features(
            design, self.baseline.regressors(exog)
        )[0]

    def _slopes(self, forecaster: Forecaster, x: Floats, exog: Floats) -> Floats:
        """Return how the linear features change along some directions."""
        means = self.baseline.means
        at_mean = self._features(forecaster, means[0][None], means[2][None])
        # Steps as large as the data keep their digits, in any unit.
        sizes = (
            np.abs(x) @ self.baseline.sizes[0] + np.abs(exog) @ self.baseline.sizes[1]
        )
        steps = np.where(sizes > 0, sizes, 1)[:, None] / np.sum(
            np.hstack([x, exog]) ** 2, axis=1, keepdims=True
        )
        return (
            self._features(forecaster, means[0] + steps * x, means[2] + steps * exog)
            - at_mean
        ) / steps

    def _linear_fit(self, seen: TimeRows, kind: str, at: TimeRows) -> Floats:
        values = []
        for forecaster, paths in self._paths(seen, kind):
            features = self._features(forecaster, at.x, at.exog)
            scale = forecaster.scales[PLAIN][1]
            fitted = [
                [
                    np.sum(paths.states(k, node) * features, axis=1)
                    for node in np.eye(len(forecaster.solver))
                ]
                for k in range(len(scale.sizes))
            ]
            values.append(scale.inverse(np.transpose(fitted, (2, 0, 1))))
        return self._responses(at, values)


def _mixtures(
    forecaster: Forecaster, probe: Floats
) -> Iterator[tuple[int, int, Floats]]:
    """Yield the rows of a probe, each with a variable and a mixture of its nodes."""
    parts, sizes = forecaster.block.of(probe), forecaster.scales[PLAIN][1].sizes
    for row, variable in np.argwhere(parts.any(axis=2)):
        yield row, variable, forecaster.solver @ parts[row, variable] * sizes[variable]
