"""A fitted model with the rows that it has seen, and the sizes of its errors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from .._core.scaling import reciprocal
from .._core.typing import Floats, Ints
from .follower import Follower, OneStep
from .full.forecaster import burn_in
from .inputs import TimeRows, ValueProbe, join_indexes, skipped_steps, usual_steps
from .volatility import Volatility


@dataclass(frozen=True, eq=False)
class Tracker:
    """Holds the rows and the last state; earlier states are recomputed on demand."""

    model: Follower
    probe: ValueProbe
    volatility: Volatility
    chunks: tuple[TimeRows, ...]
    steps: Floats  # As in `skipped_steps`.
    n_fitted: int

    @classmethod
    def of(
        cls, model: Follower, made: OneStep, data: TimeRows, probe: ValueProbe
    ) -> Self:
        """`made` has the forecasts of the training rows, which the model has seen."""
        errors = _errors(data, made, probe, made.deviations(probe, False))
        errors = errors[np.isfinite(errors).any(axis=1)]
        errors = errors[burn_in(len(errors)) :]
        volatility = Volatility.fit(errors, probe.variables, model.n_spare)
        index = pd.RangeIndex(len(data.y)) if data.index is None else data.index
        chunk, n_fitted = replace(data, index=index, values=None), data.n_observed
        return cls(model, probe, volatility, (chunk,), usual_steps(index), n_fitted)

    def forecast(self, data: TimeRows) -> Floats:
        """Return each new row's forecast from the rows before it."""
        padded, places = self._following(data)
        return self.model.after(padded)[1].forecasts[places]

    def forecast_ahead(self, data: TimeRows, n_known: Ints) -> Floats:
        """Return the forecasts of the last rows, each from so many of the first."""
        if np.array_equal(n_known, np.arange(len(data.y))):
            return self.forecast(data)
        padded, places = self._following(data)
        stops, targets = np.append(0, places + 1)[n_known], places[-len(n_known) :]
        model, forecasts, start = self.model, [], 0
        for stop in np.unique(stops):
            if stop > start:
                model, start = model.after(padded.take(slice(start, stop)))[0], stop
            forecasts.append(model.predict(padded.take(targets[stops == stop])))
        return np.concatenate(forecasts)

    def forecast_with_scales(self, data: TimeRows) -> tuple[Floats, Floats]:
        """Also return the scale of each value's error."""
        padded, places = self._following(data)
        _, forecasts, scales = self._after(padded)
        return forecasts[places], scales[places]

    def extended(self, data: TimeRows) -> Self:
        """Return the tracker that has seen these rows as well."""
        known: pd.Index = self.chunks[-1].index
        data = self._following(data)[0]
        if (index := data.index) is None:
            first = int(known[-1]) + 1 if known.dtype.kind == "i" else self.n_steps
            index = pd.RangeIndex(first, first + len(data.y))
        if index.nlevels == known.nlevels and index.names != known.names:
            index = index.set_names(known.names)
        chunks = [*self.chunks, replace(data, index=index, values=None)]
        # Joining chunks of like size keeps both their number and the copying small.
        while len(chunks) > 1 and len(chunks[-2].y) <= 2 * len(chunks[-1].y):
            chunks[-2:] = [TimeRows.join(chunks[-2:])]
        return replace(self._after(data)[0], chunks=tuple(chunks))

    @property
    def n_steps(self) -> int:
        return sum(len(chunk.y) for chunk in self.chunks)

    @property
    def index(self) -> pd.Index:
        return join_indexes(self.chunks)

    @property
    def seen(self) -> TimeRows:
        return TimeRows.join(self.chunks)

    def _following(self, data: TimeRows) -> tuple[TimeRows, Ints]:
        """Return new rows with blank ones where their dates jump, and their places."""
        return data.padded(skipped_steps(self.chunks[-1].index, data.index, self.steps))

    def _after(self, data: TimeRows) -> tuple[Self, Floats, Floats]:
        model, made = self.model.after(data)
        deviations = made.deviations(self.probe, True)
        volatility, scales = self.volatility.after(
            _errors(data, made, self.probe, deviations)
        )
        after = replace(self, model=model, volatility=volatility)
        return after, made.forecasts, scales * deviations


def _errors(
    data: TimeRows, made: OneStep, probe: ValueProbe, deviations: Floats
) -> Floats:
    observed = probe(data.y) if data.values is None else data.values
    return (observed - probe(made.forecasts)) * reciprocal(deviations)
