"""A long table's columns as labels, points and values. Errors name the row."""

import datetime
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._core.names import find
from .._core.parameters import as_floats
from .._core.typing import Floats, Ints
from .._data.times import as_counts, as_dates

_DATES = {"datetime64", "datetime", "date", "period"}
_DURATIONS = {"timedelta64", "timedelta", "time"}
_OFFSET = r"(?<=\d)(?<!^\d{4})(?<!^\d{4}-\d\d) ?(?:Z|[+-]\d\d:?\d\d)$"


def column(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """Return a column, or a level of the index."""
    if name not in table.columns and name in table.index.names:
        return pd.Series(table.index.get_level_values(name), table.index, name=name)
    if name not in table.columns or not isinstance(table[name], pd.Series):
        find(str(name), table.columns, "column")  # It raises, and lists the names.
    return table[name]


def refuse(faulty: Any, values: pd.Series, fault: str, cure: str) -> None:
    if (rows := np.flatnonzero(faulty)).size:
        (label, value), n_others = next(values.iloc[rows[:1]].items()), len(rows) - 1
        raise ValueError(
            f"Row {label!r} has {value!r} in column {values.name!r}, which {fault}"
            f"{f' (and {n_others} more rows are like it)' * bool(n_others)}. {cure}"
        )


def read_labels(columns: Sequence[pd.Series]) -> tuple[Ints, list[Hashable]]:
    """Return each row's place among the sorted labels, and those."""
    codes, levels = [], []
    for values in columns:
        refuse(_is_blank(values), values, "is no label", "Fill it in, or drop the row.")
        numbered, labels = pd.factorize(values, sort=True)
        if labels.inferred_type == "categorical":
            labels = labels.astype(labels.categories.dtype)
        if labels.inferred_type == "string":
            merged, labels = pd.factorize(labels.str.strip())
            is_ordered = getattr(values.dtype, "ordered", False)
            order = np.arange(len(labels)) if is_ordered else _natural_order(labels)
            numbered, labels = np.argsort(order)[merged[numbered]], labels[order]
        codes.append(numbered)
        levels.append(labels)
    if len(columns) == 1:
        return codes[0], levels[0].tolist()
    seen, places = np.unique(codes, axis=1, return_inverse=True)
    return places.ravel(), pd.MultiIndex(levels, seen).tolist()


def read_values(values: pd.Series) -> Floats:
    if values.dtype.kind == "O" or isinstance(values.dtype, pd.StringDtype):
        numbers = pd.to_numeric(values.astype(object), errors="coerce")
        cure = "Correct it, or mark it as missing with NaN."
        refuse(numbers.isna() & ~_is_blank(values), values, "is no number", cure)
        values = numbers
    return as_floats(values.to_numpy(), f"Column {values.name!r}")


def _natural_order(labels: pd.Index) -> Ints:
    """Sort dates as dates, and "day 2" before "day 10"."""
    keys = (
        typed
        for typed in (as_dates(labels), as_counts(labels), labels)
        if typed is not None
    )
    return np.asarray(np.argsort(next(keys), kind="stable"))


def read_points(points: pd.Series, unit: Any, origin: Any) -> tuple[Floats, Ints]:
    """Return points as numbers, less the origin: one for all rows, or one for each.

    From the start of its own day, a time counts by the clock. So also return a number
    for each row that tells the two passes of a repeated hour apart.
    """
    typed, passes = _typed(points), np.zeros(len(points), dtype=np.intp)
    if origin is not None:
        given = pd.Series(origin, points.index, name="origin")
        start = _typed(given)
        if typed.dtype.kind == start.dtype.kind == "M":
            clock, start_clock = _on_clock(points, typed), _on_clock(given, start)
            if typed.dt.tz is None or _are_days(
                start, start_clock, np.ndim(origin) > 0
            ):
                if typed.dt.tz is not None:
                    if isinstance(given.dtype, pd.DatetimeTZDtype):
                        clock = typed.dt.tz_convert(given.dt.tz).dt.tz_localize(None)
                    passes = pd.factorize(typed.dt.tz_convert(None) - clock)[0]
                typed, start = clock, start_clock
            elif start.dt.tz is None:  # One local date: the time elapsed since then.
                first = typed.argmin()
                offset = clock.iloc[first] - typed.dt.tz_convert(None).iloc[first]
                start = (start - offset).dt.tz_localize("UTC")
        typed = typed - start
    if typed.dtype.kind == "M":
        typed = typed - pd.Timestamp(0, tz=typed.dt.tz and "UTC")
    if typed.dtype.kind == "m":
        typed = typed / pd.to_timedelta(1, unit)
    numbers = read_values(typed)
    refuse(np.isinf(numbers), points, "is no point", "Correct it, or drop the row.")
    return numbers, passes


def _are_days(starts: pd.Series, clock: pd.Series, is_column: bool) -> bool:
    """Tell whether a column of origins holds local dates, or one time of each day."""
    if not is_column or starts.dt.tz is None:
        return is_column
    # Where the clocks go forward at midnight, one day starts an hour late.
    hours = (clock - clock.dt.normalize())[~clock.duplicated()]
    return bool((hours == hours.mode()[0]).mean() > 0.5)


def _on_clock(given: pd.Series, times: pd.Series) -> pd.Series:
    """Return what the local clock showed, also if each row has its own offset."""
    if times.dt.tz is None or isinstance(given.dtype, pd.DatetimeTZDtype):
        return times.dt.tz_localize(None)
    text = given.astype(str).str.strip().str.replace(_OFFSET, "", regex=True)
    return pd.to_datetime(text, format="ISO8601")


def _typed(points: pd.Series) -> pd.Series:
    """Return numbers, dates or durations."""
    cure = "Correct it, or drop the row."
    refuse(_is_blank(points), points, "is no point", cure)
    if isinstance(points.dtype, pd.CategoricalDtype):
        points = points.astype(points.cat.categories.dtype)
    kind = pd.api.types.infer_dtype(points)
    if kind == "period":
        return points.dt.to_timestamp()
    if kind == "time":
        return pd.to_timedelta(points.map(datetime.time.isoformat))
    if kind in _DATES:
        is_zoned = getattr(points.iloc[0], "tzinfo", None) is not None
        return (
            points if points.dtype.kind == "M" else pd.to_datetime(points, utc=is_zoned)
        )
    if kind in _DURATIONS:
        return pd.to_timedelta(points)
    if points.dtype.kind in "iufb":
        return points.astype(np.float64)
    text = points.astype(str).str.strip()
    clock = text.str.fullmatch(r"\d+:\d\d(:\d\d(\.\d+)?)?")
    readings = [
        pd.to_numeric(text, errors="coerce"),
        pd.to_timedelta(
            text.where(clock).str.replace(r"^(\d+:\d+)$", r"\1:00", regex=True)
        ),
        pd.to_datetime(
            text,
            errors="coerce",
            format="ISO8601",
            utc=bool(text.str.contains(_OFFSET).any()),
        ),
    ]
    best = max(readings, key=pd.Series.count)
    refuse(best.isna(), points, "is no number, time or ISO date like the others", cure)
    return best


def _is_blank(values: pd.Series) -> pd.Series:
    blank = (
        [v for v in values.unique() if isinstance(v, str) and not v.strip()]
        if values.dtype.kind in "OU"
        else []
    )
    return values.isna() | values.isin(blank)
