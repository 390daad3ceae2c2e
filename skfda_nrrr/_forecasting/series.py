"""A series with all that has been learnt from it, in arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._core.scaling import reciprocal
from .._core.typing import Bools, Floats, Ints
from .._time_varying.full.regressors import Variables
from .._time_varying.inputs import RowReader, TimeRows, ValueProbe
from .baseline import Nodes, UsualCurves
from .calendar import Calendar
from .next_step import NextStep
from .stages import Outlook, Residuals, Stage

_FIRST_STAGE = 8  # Steps. Each later stage doubles them.


class Origins(NamedTuple):
    """The state of the data at each origin, as (origins, variables)."""

    n_absent: Ints  # The steps since the variable was last seen.
    is_positive: Bools  # It has never been negative.


class Series:
    """Takes a row for every step in time. Stages are fitted when first asked for, to
    the training rows, and then follow the later ones. So no result depends on the calls
    before it.
    """

    def __init__(self, reader: RowReader, rows: TimeRows, calendar: Calendar) -> None:
        self.probe, nodes = ValueProbe.of(reader.y), Nodes.of(reader.y.blocks[0])
        self.n_rows, self.n_fitted, self._year = 0, len(rows.y), calendar.year
        self._shape = -1, len(nodes.block.names), len(nodes.to_nodes)
        y, observed = self.values(rows)
        self._range = np.nanquantile(y, [0.01, 0.99], axis=(0, 2))
        y, observed = self._bounded(y, observed)
        self.season = calendar.season(y)
        of_x = Variables.of(reader.x, rows.x, True)
        self.baseline = UsualCurves.fit(rows.x, y, of_x, nodes, self.season)

        rest = y - self.baseline(rows.x, np.arange(len(y)))
        self._last = rest[np.isnan(rest[..., 0]).argmin(axis=0), range(y.shape[1])]
        changes = np.diff(carried(rest, self._last)[0], axis=0)
        sizes = np.sqrt(np.mean(changes**2, axis=(0, 2)))[:, None]
        seen = np.isfinite(y[..., 0])
        spans = len(y) - 1 - seen.argmax(axis=0) - seen[::-1].argmax(axis=0)
        self._drift = (changes.sum(axis=0).mean(axis=1) * reciprocal(spans))[:, None]
        self._sizes = np.where(sizes > 0, sizes, 1)
        blank = np.zeros((1, y.shape[1]), np.intp)
        self.origins = Origins(blank, blank == 0)

        places, base, filled = self._advance(rows.x, y, observed)
        coordinates = (filled @ nodes.to_coordinates).reshape(len(y), -1)
        if not (of_y := Variables.of(reader.y, coordinates, True)):
            raise ValueError("y never changes, so there is nothing to forecast.")
        self._next = NextStep(nodes, self.season)
        regressed = self._next.fit(rows.x, filled, y, (of_x, of_y))
        self._chunks = [self._less(places, base, y, observed, filled, regressed)]
        self.stages: list[Stage] = []
        self.reach(1)

    def values(self, rows: TimeRows) -> tuple[Floats, Floats]:
        """Return y with the gaps in its curves filled in, and as it was observed."""
        assert rows.values is not None
        filled = np.where(np.isnan(rows.values), self.probe(rows.y), rows.values)
        return filled.reshape(self._shape), rows.values.reshape(self._shape)

    def reach(self, horizon: int) -> list[Stage]:
        """Return the stages that so many steps need."""
        if horizon > (most := self.n_fitted // 2):
            raise ValueError(
                f"A series of {self.n_fitted} steps is too short to learn the errors "
                f"{horizon} steps ahead. Fit to more, or ask for at most {most}."
            )
        while (done := self.stages[-1].steps[-1] if self.stages else 0) < horizon:
            steps = np.arange(done, min(max(2 * done, _FIRST_STAGE), most)) + 1
            stage = Stage(steps, self.season, self._year, self._chunks[0])
            for chunk in self._chunks[1:]:
                stage.after(chunk)
            self.stages = [*self.stages, stage]
        return [stage for stage in self.stages if stage.steps[0] <= horizon]

    def after(self, rows: TimeRows) -> tuple[list[Outlook], Floats]:
        """Learn from further rows. Return each stage's outlooks, and the rows' one-step
        forecasts by `NextStep`.
        """
        y, observed = self._bounded(*self.values(rows))
        places, base, filled = self._advance(rows.x, y, observed)
        regressed = self._next.after(rows.x, filled, y, places)
        self._chunks.append(self._less(places, base, y, observed, filled, regressed))
        return [stage.after(self._chunks[-1]) for stage in self.stages], regressed

    def ahead(self, x: Floats, level: float | None) -> list[Floats]:
        """Return the forecast of a step for each row of x, or the limits of its
        band.
        """
        places = self.n_rows + np.arange(len(x))
        outlooks = [stage.latest for stage in self.reach(len(x))]
        regressed = self._next.predict(x[:1], places[:1])
        origin = Origins._make(part[-1:] for part in self.origins)
        base = self.baseline(x, places)[None]
        return self.forecasts(outlooks, origin, base, regressed, level)

    def forecasts(
        self,
        outlooks: Sequence[Outlook],
        origins: Origins,
        base: Floats,
        regressed: Floats,
        level: float | None,
    ) -> list[Floats]:
        """Return (origins, steps, variables, points) forecasts and, for a level, their
        limits. `base` is the baseline at those steps.
        """
        horizon = base.shape[1]
        centres = np.hstack([outlook.centres for outlook in outlooks])[:, :horizon]
        centres = base + centres * self._sizes
        centres[:, 0] += outlooks[0].share[..., None] * (regressed - base[:, 0])
        results = [centres]
        if level is not None:
            scales = np.hstack([outlook.scales for outlook in outlooks])
            blends = [blend for stage in self.stages for blend in stage.blends]
            factors = [blend.quantile(level) for blend in blends[: scales.shape[1]]]
            margins = scales * np.reshape(factors, self._shape) * self._sizes
            squares = np.maximum.accumulate(margins, axis=1) ** 2
            # Each step since a variable was seen adds what a step ahead does.
            n_steps = len(self.stages[0].steps)
            growth = (squares[:, n_steps - 1] - squares[:, 0]) / (n_steps - 1)
            squares += (growth * origins.n_absent[..., None])[:, None]
            results += [
                centres + sign * np.sqrt(squares[:, :horizon]) for sign in (-1, 1)
            ]
        floor = np.where(origins.is_positive, 0, -np.inf)[:, None, :, None]
        return [np.maximum(values, floor) for values in results]

    def _bounded(self, y: Floats, observed: Floats) -> tuple[Floats, Floats]:
        """Let a value count up to one range beyond the range so far, which it then
        extends. So a spike moves little, and a real jump is followed within steps.
        """
        limits = np.empty((2, *y.shape[:2], 1))
        ends = np.stack([np.fmin.reduce(y, axis=2), np.fmax.reduce(y, axis=2)], axis=1)
        for t, (least, most) in enumerate(ends):
            low, high = self._range
            reach = np.where(high > low, high - low, np.inf)
            limits[:, t, :, 0] = floor, ceiling = low - reach, high + reach
            self._range = np.array(
                [
                    np.fmin(low, least.clip(floor)),
                    np.fmax(high, most.clip(None, ceiling)),
                ]
            )
        return y.clip(*limits), observed.clip(*limits)

    def _advance(
        self, x: Floats, y: Floats, observed: Floats
    ) -> tuple[Ints, Floats, Floats]:
        """Return the rows' places, their baseline, and y with no absent curve."""
        places = self.n_rows + np.arange(len(y))
        base = self.baseline(x, places)
        rest, n_absent = carried(y - base, self._last)
        rest += n_absent[..., None] * self._drift
        n_absent += self.origins.n_absent[-1] * (
            n_absent > (places - places[0])[:, None]
        )
        is_positive = np.logical_and.accumulate(~(observed < 0).any(axis=2))
        self.origins = Origins(n_absent, is_positive & self.origins.is_positive[-1])
        self.n_rows, self._last = self.n_rows + len(y), rest[-1]
        return places, base, base + rest

    def _less(self, places: Ints, base: Floats, *parts: Floats) -> Residuals:
        return Residuals(places, *((part - base) / self._sizes for part in parts))


def carried(y: Floats, before: Floats) -> tuple[Floats, Ints]:
    """Return y with the last curve in place of each absent one, and how old that is."""
    rows = np.arange(1, len(y) + 1)[:, None]
    sources = np.maximum.accumulate(rows * ~np.isnan(y[..., 0]))
    return np.concatenate([before[None], y])[sources, range(y.shape[1])], rows - sources
