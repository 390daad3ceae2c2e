"""The place of each curve in time, and the series' season."""

import datetime
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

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
            dates = pd.DatetimeIndex(days).tz_localize(
                first.tz, np.ones(len(places), bool), "shift_forward"
            )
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
        """Return the calendar's cycle, or else the one that BIC finds in the changes of
        (times, variables, points) values. It is 1 if there is none.
        """
        cycle = _UNITS[self.unit or "numbers"][1] / self.step
        if cycle > 1 and cycle.is_integer() and _LEAST_CYCLES * cycle <= len(y):
            return int(cycle)
        changes = np.diff(y, axis=0)
        changes = np.ma.masked_invalid(changes).anom(axis=0).filled(0)
        sizes = np.sqrt(np.mean(changes**2, axis=(0, 2), keepdims=True))
        rows = (changes / np.where(sizes > 0, sizes, 1)).reshape(len(changes), -1)
        n, total, scores = len(rows), np.sum(rows**2), []
        for period in range(1, min(n // _LEAST_CYCLES, _LONGEST_SEASON) + 1):
            cycles = np.pad(rows, [(0, -n % period), (0, 0)])
            sums = cycles.reshape(-1, period, rows.shape[1]).sum(axis=0)
            explained = np.sum(sums**2, axis=1) @ (
                1 / np.bincount(np.arange(n) % period)
            )
            rest = max(total - explained, 1e-12 * total, 1e-300)
            scores.append(n * np.log(rest) + period * np.log(n))
        return int(np.argmin(scores)) + 1


def _months(count: int) -> pd.DateOffset:
    return pd.DateOffset(months=count)


def _times(labels: pd.Index) -> pd.Index | None:
    if (dates := as_dates(labels)) is not None:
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
    days = times.tz_localize(None).to_numpy().astype("M8[D]")
    if unit == "workdays":
        return np.asarray(np.busday_count("1970-01-01", days))
    return np.asarray(days.astype("M8[M]" if unit == "months" else "M8[D]").astype(int))
