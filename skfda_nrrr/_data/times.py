"""Labels that tell the time, in whichever form people hold them."""

import re
import warnings
from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from .._core.names import find
from .._core.typing import Ints

# Forms that pandas can read, and cannot name: "Jan 2017", "12/2016" and "31-Dec-16".
_MONTHS = r"[A-Za-z]{3,9}[ -]\d{4}|\d\d?/\d{4}|\d\d?-[A-Za-z]{3}-\d\d"


def as_dates(labels: pd.Index | None) -> pd.DatetimeIndex | None:
    """Return dates, periods or text as timestamps, if that is clear."""
    if labels is None or not len(labels) or isinstance(labels, pd.DatetimeIndex):
        return labels if isinstance(labels, pd.DatetimeIndex) else None
    if isinstance(labels, pd.CategoricalIndex):
        return as_dates(labels.astype(labels.categories.dtype))
    if labels.dtype.kind == "M":  # Backed by Arrow.
        return as_dates(pd.Index(labels.tolist(), dtype=object))
    if labels.dtype.kind == "m":
        return pd.Timestamp(0) + pd.TimedeltaIndex(labels.tolist())
    if isinstance(labels, pd.PeriodIndex):
        return labels.to_timestamp()
    if labels.inferred_type in ("date", "datetime"):
        zones = {
            getattr(label, "tzinfo", None) for label in labels if label is not pd.NaT
        }
        if (
            len(zones) > 1 and len({label.time() for label in labels}) == 1
        ):  # Local days.
            return pd.DatetimeIndex([label.replace(tzinfo=None) for label in labels])
        return pd.to_datetime(labels.astype(object), utc=len(zones) > 1)
    readings = text_readings(labels)
    return readings[0] if len(readings) == 1 else None


def text_readings(labels: pd.Index) -> list[pd.DatetimeIndex]:
    """Return each different way to read all of some text as dates."""
    if labels.inferred_type != "string" or labels[0].strip().isdigit():
        return []
    readings: list[pd.DatetimeIndex] = []
    is_year_first = labels[0][:4].isdigit()
    for day_first in [False] + [True] * (not is_year_first):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            form = guess_datetime_format(str(labels[0]), day_first)
        if form is None and re.fullmatch(_MONTHS, labels[0]):
            form = "mixed"
        if form is not None and ("%Y" in form or form == "mixed"):
            dates = pd.to_datetime(labels, "coerce", format=form, utc="%z" in form)
            if "%z" in form and not dates.hasnans:
                dates = as_dates(
                    pd.Index(list(map(pd.Timestamp, labels)), dtype=object)
                )
            if not (dates.hasnans or any(map(dates.equals, readings))):
                readings.append(dates)
    return readings


def as_counts(labels: pd.Index) -> pd.Index | None:
    """Return numbers, or the one that varies in text such as "day 7"."""
    if labels.dtype.kind in "iuf":
        return labels
    if labels.inferred_type != "string":
        return None
    if not (numbers := pd.to_numeric(labels, errors="coerce")).hasnans:
        return numbers
    parts = labels.str.extract(r"^(.*?)(\d+)(\D*)$")
    if parts[1].hasnans or (parts[[0, 2]].nunique() > 1).any():
        return None
    return pd.Index(parts[1].map(int))


def check_time_order(labels: pd.Index | None, name: str) -> None:
    """Refuse rows whose labels are dates, but do not follow each other."""
    if labels is None or (dates := as_dates(labels)) is None:
        return
    if dates.hasnans:
        raise ValueError(f"Row {dates.isna().argmax()} of {name} has no date.")
    if not dates.is_monotonic_increasing:
        row = int((dates[1:] >= dates[:-1]).argmin()) + 1
        raise ValueError(
            f"The rows of {name} are not in time order: row {row} ({labels[row]}) "
            f"follows {labels[row - 1]}. Sort them by date."
        )


def skipping_step(dates: pd.DatetimeIndex) -> Any:
    """Return the step of a series that is even but for a few holes, or None."""
    if len(dates) < 3 or are_even(dates):
        return None
    gaps = np.diff(dates.tz_localize(None).to_numpy())
    step = gaps.min()
    if step <= 0 * step or (gaps % step).any() or np.median(gaps) > step:
        return None
    is_workday = step == np.timedelta64(1, "D") and dates.day_of_week.max() < 5
    return None if is_workday else step


def are_even(times: pd.Index) -> bool:
    """Tell whether the steps are equal: in time, working days, months or days."""
    if not isinstance(times, pd.DatetimeIndex):
        steps = np.diff(times.to_numpy(np.float64))
        return bool(steps.min() > 0 and np.allclose(steps, steps[0], atol=0))
    days = times.tz_localize(None).to_numpy().astype("datetime64[D]")
    counts = times.asi8, np.busday_count(days[0], days), days.astype("datetime64[M]")
    differences = (np.diff(candidate.astype(np.int64)) for candidate in (*counts, days))
    return any(difference.min() == difference.max() > 0 for difference in differences)


def panel_dates(labels: pd.Index | None) -> tuple[pd.DatetimeIndex | None, Ints | None]:
    """Return the labels' dates. For labels such as (site, date), also return which
    series each belongs to.
    """
    if labels is None or not all(isinstance(label, tuple) for label in labels):
        return as_dates(labels), None
    parts = pd.MultiIndex.from_tuples(labels)
    for k in range(parts.nlevels):
        if (dates := as_dates(parts.get_level_values(k))) is not None:
            return dates, pd.factorize(parts.droplevel(k))[
                0
            ] if parts.nlevels > 1 else None
    return None, None


def first_row(start: Hashable, labels: pd.Index | None, n_known: Ints) -> int:
    """Return the place of a position, label or date. Each row knows so many others."""
    n_rows = len(n_known)
    if isinstance(start, Integral):
        first = int(start) + n_rows * (int(start) < 0)
    elif (dates := panel_dates(labels)[0]) is not None and not isinstance(start, float):
        date = (
            start.to_timestamp()
            if isinstance(start, pd.Period)
            else pd.Timestamp(start)
        )
        is_zoned = date.tz is not None and dates.tz is not None
        clock = dates if is_zoned else dates.tz_localize(None)
        first = int(np.sum(clock < (date if is_zoned else date.tz_localize(None))))
    else:
        first = find(start, [] if labels is None else labels, "start")
    if not (0 < first < n_rows and n_known[first]):
        raise ValueError(
            f"start={start!r} leaves no row to fit, or none to forecast, of {n_rows}. "
            "Give a row inside the series."
        )
    return first
