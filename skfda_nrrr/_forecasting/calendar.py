"""The place of each curve in time, and the series' season."""

import datetime
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .._core.scaling import reciprocal
from .._core.typing import Floats, Ints
from .._data.times import as_counts, as_dates

# The length of each unit in days, and the units in its cycle.
_UNITS = {
    "months": (365.25 / 12, 12),
    "workdays": (365.25 / 261, 5),
    "days": (1.0, 7),
    "seconds": (1 / 86400, 86400),
    "numbers": (0.0, 1),
}
_LEAST_CYCLES = 3
_LONGEST_SEASON = 366  # A year of days.


@dataclass(frozen=True, eq=False)
class Calendar:
    """Even steps from the first curve on. Without a `unit`, rows follow each other."""

    unit: str | None = None
    step: int = 1
    first: Any = None  # The first curve's time,
    like: Any = None  # and its label as it was given.
    is_month_end: bool = False

    @classmethod
    def of(cls, labels: pd.Index | None) -> Self:
        if labels is None or (times := _times(labels)) is None:
            return cls()
        unit, is_month_end = "numbers", False
        if isinstance(times, pd.DatetimeIndex):
            days = np.diff(_counts(times, "days"))
            unit = "days" if days.all() else "seconds"
            if days.min() >= 28 and (days % 7).any():
                unit, is_month_end = "months", bool(times.is_month_end.all())
            elif days.min() == 1 and times.day_of_week.max() < 5:
                unit = "workdays"
        gaps = np.diff(_counts(times, unit))
        if unit == "numbers" and gaps.min() <= 0:
            return cls()  # They are names.
        step = int(np.gcd.reduce(gaps))
        if not gaps.all() or np.median(gaps) > step:
            raise ValueError(
                "The curves' times repeat, or are uneven. Give one curve for each "
                "step; or, to take them in their order, remove their sample_names."
            )
        return cls(unit, step, times[:1], labels[0], is_month_end)

    def places(self, labels: pd.Index | None, count: int, n_known: int) -> Ints:
        """Return the steps since the first curve. Without times, they follow on."""
        times = None if labels is None or not self.unit else _times(labels)
        is_dated = isinstance(times, pd.DatetimeIndex)
        if times is None or not self.unit or is_dated == (self.unit == "numbers"):
            return n_known + np.arange(count)
        if is_dated and times.tz and self.first.tz:
            times = times.tz_convert(self.first.tz)
        counts = _counts(times, self.unit) - self._origin
        if (counts % self.step).any() or not np.diff(counts).all():
            raise ValueError(
                f"The new rows are not on the series' steps of {self.step} "
                f"{self.unit}. Give one row for each step."
            )
        return np.asarray(counts // self.step)

    def labels(self, places: Ints) -> pd.Index | None:
        if not self.unit:
            return None
        if self.unit == "numbers":
            counts = self._origin + self.step * places
            return pd.Index(
                counts.astype(str) if isinstance(self.like, str) else counts
            )
        first = self.first[0]
        if self.unit == "seconds":
            dates = first + pd.to_timedelta(self.step * places, "s")
        else:
            clock = first.tz_localize(None)
            if self.unit == "months":
                shift = pd.offsets.MonthEnd if self.is_month_end else _months
                days = [clock + shift(int(k)) for k in self.step * places]
            else:
                start, offsets = clock.to_datetime64(), self.step * places
                if self.unit == "workdays":
                    day = start.astype("M8[D]")
                    offsets = np.busday_offset(day, offsets) - day
                days = start + offsets.astype("m8[D]")
            dates = pd.DatetimeIndex(days)
            if first.tz:
                is_summer = np.ones(len(places), bool)  # Where an hour comes twice.
                dates = dates.tz_localize(first.tz, is_summer, "shift_forward")
        if form := _digit_form(self.like):
            return dates.strftime(form).astype(type(self.like))
        if isinstance(self.like, pd.Period):
            return dates.to_period(self.like.freq)
        return pd.Index(dates.date) if type(self.like) is datetime.date else dates

    @cached_property
    def _origin(self) -> int:
        return int(_counts(self.first, self.unit or "")[0])

    @property
    def year(self) -> float:
        """The steps in a year, or infinity."""
        days = self.step * _UNITS[self.unit or "numbers"][0]
        return 365.25 / days if days else np.inf

    def season(self, y: Floats) -> int:
        """Return the calendar's cycle, or else the one that BIC finds in (times,
        variables, points) values, or in their changes. It is 1 if there is none.
        """
        cycle = _UNITS[self.unit or "numbers"][1] / self.step
        if cycle > 1 and cycle.is_integer() and _LEAST_CYCLES * cycle <= len(y):
            return int(cycle)
        levels = np.ma.masked_invalid(y)
        changes = (levels[1:] - levels[:-1]).anom(axis=0).filled(0)
        gains = reciprocal(np.sqrt(np.mean(changes**2, axis=(0, 2), keepdims=True)))
        periods = range(1, min(len(changes) // _LEAST_CYCLES, _LONGEST_SEASON) + 1)
        scores = [
            [_bic((values * gains).reshape(len(changes), -1), k) for k in periods]
            for values in (changes, levels[1:].anom(axis=0).filled(0))
        ]
        return int(np.min(scores, axis=0).argmin()) + 1


def _bic(rows: Floats, period: int) -> float:
    """Return that of a mean for each phase, as if the columns were one."""
    n, total = len(rows), np.vdot(rows, rows)
    cycles = np.pad(rows, [(0, -n % period), (0, 0)]).reshape(-1, period, rows.shape[1])
    explained = np.sum(cycles.sum(axis=0) ** 2, 1) @ (
        1 / np.bincount(np.arange(n) % period)
    )
    rest = max(total - explained, 1e-12 * total, 1e-300)
    return float(n * np.log(rest) + period * np.log(n))


def _months(count: int) -> pd.DateOffset:
    return pd.DateOffset(months=count)


def _digit_form(label: Any) -> str | None:
    """Return the format of a date such as 20200430, or of a month such as 202004."""
    text = str(label) if isinstance(label, str | int | np.integer) else ""
    return {6: "%Y%m", 8: "%Y%m%d"}.get(len(text)) if text.isdigit() else None


def _times(labels: pd.Index) -> pd.Index | None:
    if (dates := as_dates(labels)) is not None:
        return dates
    if form := _digit_form(labels[0]):
        dates = pd.to_datetime(labels.astype(str), "coerce", format=form)
        if not dates.hasnans:
            return dates
    counts = as_counts(labels)
    is_plain = counts is not None and counts.astype(str).equals(labels.astype(str))
    return counts if is_plain and not np.any(np.asarray(counts) % 1) else None


def _counts(times: pd.Index, unit: str) -> Ints:
    """Days and longer steps follow the local clock."""
    if unit == "numbers":
        return times.to_numpy(np.int64)
    if unit == "seconds":
        return np.asarray(times.as_unit("s").asi8)
    days = (times.tz_localize(None) if times.tz else times).to_numpy().astype("M8[D]")
    if unit == "workdays":
        return np.asarray(np.busday_count("1970-01-01", days))
    return np.asarray(days.astype("M8[M]" if unit == "months" else "M8[D]").astype(int))
