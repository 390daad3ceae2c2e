"""The time-varying model of the next curve, with the lags that it needs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._core.typing import Floats, Ints
from .._data.blocks import Block
from .._time_varying.full.forecaster import Forecaster, Steps
from .._time_varying.full.regressors import Variables
from .baseline import Nodes

_MOST_PHASES = 24  # A longer season enters by its lag alone.


class NextStep:
    """Regresses on the last three curves and the one a season ago, on X now, a step
    and a season ago, and on the phase: the inputs of Lago and others (2021).
    """

    def __init__(self, nodes: Nodes, season: int) -> None:
        self._nodes, self._season = nodes, season
        self._y_lags, self._x_lags = sorted({1, 2, 3, season}), sorted({0, 1, season})
        self._n_phases = season * (1 < season <= _MOST_PHASES)
        self._predicted: dict[bytes, Floats] = {}

    def fit(
        self,
        x: Floats,
        filled: Floats,
        y: Floats,
        variables: tuple[Sequence[Variables], Sequence[Variables]],
    ) -> Floats:
        """Return the rows' one-step forecasts. `filled` is y with no absent curve, and
        `variables` are those of X and of y.
        """
        first = x[:1], self._coordinates(filled[:1])
        self._past = [part.repeat(self._y_lags[-1], axis=0) for part in first]
        shifted, start = [], 0
        lags = self._x_lags, self._y_lags
        for groups, own, past in zip(variables, lags, self._past, strict=True):
            for _ in own:
                shifted += [
                    replace(v, block=replace(v.block, start=v.block.start + start))
                    for v in groups
                ]
                start += past.shape[1]
        if count := self._n_phases:
            phases = Block(tuple(range(count)), 1, start, {})
            shifted.append(Variables(phases, np.eye(count), np.zeros(count, bool)))
        rows = self._steps(x, filled, y, np.arange(len(x)))
        self._model, made, _ = Forecaster.fit(self._nodes.block, shifted, rows, True)
        return made.values @ self._nodes.to_points

    def after(self, x: Floats, filled: Floats, y: Floats, places: Ints) -> Floats:
        """Learn from further rows, and return their one-step forecasts."""
        self._model, made = self._model.run(self._steps(x, filled, y, places))
        return made.values @ self._nodes.to_points

    def predict(self, x: Floats, places: Ints) -> Floats:
        if (key := x.tobytes()) not in self._predicted:  # A band follows its forecast.
            rows = self._rows([np.vstack([self._past[0], x]), self._past[1]], places)
            values = self._model.predict(rows, np.ones((1, 1)))
            self._predicted = {key: values @ self._nodes.to_points}
        return self._predicted[key]

    def _steps(self, x: Floats, filled: Floats, y: Floats, places: Ints) -> Steps:
        pairs = zip(self._past, (x, self._coordinates(filled)), strict=True)
        series = [np.vstack(pair) for pair in pairs]
        self._past = [part[len(x) :].copy() for part in series]
        self._predicted = {}
        at_nodes = y @ self._nodes.to_nodes
        return Steps(self._rows(series, places), np.ones((len(x), 1)), at_nodes)

    def _rows(self, series: Sequence[Floats], places: Ints) -> Floats:
        now = self._y_lags[-1] + np.arange(len(places))
        lags = zip(series, (self._x_lags, self._y_lags), strict=True)
        phases = places[:, None] % self._season == np.arange(self._n_phases)
        return np.hstack([part[now - k] for part, own in lags for k in own] + [phases])

    def _coordinates(self, values: Floats) -> Floats:
        return (values @ self._nodes.to_coordinates).reshape(len(values), -1)
