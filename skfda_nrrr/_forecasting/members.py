"""The forecasts that are combined: simple rules, and regressions on the recent past."""

import numpy as np

from .._core.memory import require_memory
from .._core.spectrum import Spectrum
from .._core.typing import Bools, Floats, Ints
from .._time_varying.full.family import FilterFamily, by_variable
from .._time_varying.volatility import follow_sizes

_MOST_LAGS, _MOST_COMPONENTS = 14, 64  # These bound the work of a step.
_RATES = (0, 1e-3)  # Of drift, as in the time-varying model.
_SMOOTHING = (0.1, 0.3)  # The usual range of exponential smoothing (Gardner, 1985).
KINDS = (
    *("naive", "seasonal", "drift"),
    *("level", "level and drift", "local trend") * len(_SMOOTHING),
    *(kind for kind in ("surface", "pointwise") for _ in _RATES),
)


class Members:
    """Forecasts some consecutive steps from each origin of a (times, variables, points)
    series. All variables share each regression, which is about their recent level and
    learns from a row only when all of its steps have passed.
    """

    def __init__(self, steps: Ints, season: int, year: float, y: Floats) -> None:
        self.steps, self._season, self._first = steps, season, y[0]
        self._n_lags = min(max(2 * season, 3), _MOST_LAGS)
        self._year = year if 2 < year <= len(y) / 2 else None
        n_kept = max(self._n_lags + steps[-1], season)
        self._past = y[:1].repeat(n_kept, axis=0)
        self._was_seen = np.zeros((n_kept, y.shape[1]), bool)
        self._smoothed = y[:1].reshape(1, 1, -1) * np.ones((len(_SMOOTHING), 2, 1))

        job = "A forecast of so many values"
        require_memory(
            6.0 * y.size * (self._n_lags + len(steps)), job, "Give fewer rows."
        )
        ends = np.arange(len(y) - steps[-1])
        series = np.concatenate([self._past, y])
        whole = self._lags(series, n_kept + ends)[0]
        axes = Spectrum.of((whole - whole.mean(axis=0)).T).axes
        self._axes = np.ascontiguousarray(axes[:_MOST_COMPONENTS].T)
        designs, fixed = self._designs(series, n_kept + ends, ends)
        targets = self._ahead(series, n_kept + ends)
        self._families = [
            FilterFamily.fit(design, fixed, targets - level, _RATES, True)
            for design, level in designs
        ]

    @property
    def width(self) -> int:
        """About the number of values that one origin needs."""
        return self._first.size * (4 * self._n_lags + 16 * len(self.steps))

    def after(self, y: Floats, seen: Bools, places: Ints) -> Floats:
        """Return the (members, origins, steps, variables, points) forecasts that follow
        each new row. y is filled in where it was not `seen`.
        """
        series = np.concatenate([self._past, y])
        was_seen = np.concatenate([self._was_seen, seen])
        self._past, self._was_seen = series[len(y) :].copy(), was_seen[len(y) :]
        ends = len(self._past) + np.arange(len(y))
        rules = self._rules(series, ends, places)
        return np.concatenate(
            [rules, self._regressions(series, was_seen, ends, places)]
        )

    def _rules(self, series: Floats, ends: Ints, places: Ints) -> Floats:
        """No change, the same phase, drift, and exponential smoothing: alone, with that
        drift, and with Brown's local trend.
        """
        steps, last = self.steps[:, None, None], series[ends, None]
        drift = (last - self._first) / np.maximum(places, 1)[:, None, None, None]
        seasonal = series[ends[:, None] - -self.steps % self._season]
        rules = [last, seasonal, last + steps * drift]
        for rate, state in zip(_SMOOTHING, self._smoothed, strict=True):
            levels = np.empty((2, len(ends) + 1, state.shape[1]))
            levels[:, 0] = state
            follow_sizes(last.reshape(len(ends), -1), rate, levels[0])
            follow_sizes(levels[0, 1:], rate, levels[1])
            state[:], lag = levels[:, -1], (1 - rate) / rate
            once, twice = levels[:, 1:].reshape(2, *last.shape)
            for slope in 0, drift, (once - twice) / lag:
                rules.append(once + (steps + lag) * slope)
        return np.array(np.broadcast_arrays(*rules))

    def _regressions(
        self, series: Floats, seen: Bools, ends: Ints, places: Ints
    ) -> Floats:
        delay, n_rows = self.steps[-1], len(ends) * series.shape[1]
        both = np.append(ends - delay, ends)
        designs, fixed = self._designs(series, both, both + places[0] - ends[0])
        targets = self._ahead(series, ends - delay)
        is_known = seen[ends - delay] & seen[ends[:, None] - delay + self.steps].any(1)
        targets[~is_known.ravel()] = np.nan
        forecasts = []
        for k, (design, level) in enumerate(designs):
            features = self._families[k].features(design, fixed)
            self._families[k], made = self._families[k].run(
                features[:, :n_rows],
                targets - level[:n_rows],
                ahead=features[:, n_rows:],
            )
            forecasts.append(by_variable(made.forecasts) + level[n_rows:])
        shape = -1, len(ends), series.shape[1], len(self.steps), series.shape[2]
        return np.concatenate(forecasts).reshape(shape).swapaxes(2, 3)

    def _ahead(self, series: Floats, ends: Ints) -> Floats:
        """Return (rows, steps, points) targets. A row is an origin and a variable."""
        values = series[ends[:, None] + self.steps].swapaxes(1, 2)
        return values.reshape(-1, *values.shape[2:])

    def _lags(self, series: Floats, ends: Ints) -> tuple[Floats, Floats]:
        """Return the recent values about their mean, in one row; and that level."""
        lags = series[ends[:, None] - np.arange(self._n_lags)].swapaxes(1, 2)
        rows = lags.reshape(len(ends) * series.shape[1], -1)
        level = rows.mean(axis=1, keepdims=True)
        return rows - level, level[..., None]

    def _designs(
        self, series: Floats, ends: Ints, places: Ints
    ) -> tuple[list[tuple[Floats, Floats]], Floats]:
        """Return a design for all points and one for each, with the levels that they
        are about; and the unpenalised columns.
        """
        whole, level = self._lags(series, ends)
        lags = whole.reshape(len(whole), self._n_lags, -1)
        own = lags.mean(axis=1, keepdims=True)
        shared = np.hstack([lags.mean(axis=2, keepdims=True), lags[:, :1, -1:]])
        shared = np.broadcast_to(shared, (*shared.shape[:2], lags.shape[2]))
        pointwise = np.hstack([lags - own, own, shared]).transpose(2, 0, 1)
        fixed = [np.ones(len(places))]
        if self._year:
            angles = 2 * np.pi * places / self._year
            fixed = [np.sin(angles), np.cos(angles), *fixed]
        designs = [((whole @ self._axes)[None], level), (pointwise, level + own)]
        return designs, np.transpose(fixed).repeat(series.shape[1], axis=0)
