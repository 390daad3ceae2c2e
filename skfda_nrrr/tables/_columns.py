"""A long table's columns as labels, points and values. Errors name the row."""

import datetime
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._core.names import find
from .._core.numbers import as_floats
from .._core.typing import Floats, Ints

_DATES = {"datetime64", "datetime", "date", "period"}
_DURATIONS = {"timedelta64", "timedelta", "time"}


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
        own, labels = pd.factorize(values, sort=True)
        if labels.inferred_type == "string":  # As numbers, "2" comes before "10".
            numbers = pd.to_numeric(labels, errors="coerce")
            order = np.argsort(labels if numbers.hasnans else numbers, kind="stable")
            own, labels = np.argsort(order)[own], labels[order]
        codes.append(own)
        levels.append(labels)
    if len(columns) == 1:
        return codes[0], levels[0].tolist()
    seen, places = np.unique(codes, axis=1, return_inverse=True)
    return places, pd.MultiIndex(levels, seen).tolist()


def read_values(values: pd.Series) -> Floats:
    if values.dtype.kind == "O" or isinstance(values.dtype, pd.StringDtype):
        numbers = pd.to_numeric(values.astype(object), errors="coerce")
        cure = "Correct it, or mark it as missing with NaN."
        refuse(numbers.isna() & ~_is_blank(values), values, "is no number", cure)
        values = numbers
    return as_floats(values.to_numpy(), f"Column {values.name!r}")


def read_points(points: pd.Series, unit: Any, origin: Any) -> Floats:
    """Return points as numbers, less the origin: one for all rows, or one for each."""
    own = _typed(points)
    if origin is not None:
        own = own - _typed(pd.Series(origin, points.index, name="origin"))
    if own.dtype.kind == "M":
        own = own - pd.Timestamp(0, tz=own.dt.tz)
    if own.dtype.kind == "m":
        own = own / pd.to_timedelta(1, unit)
    numbers = read_values(own)
    refuse(np.isinf(numbers), points, "is no point", "Correct it, or drop the row.")
    return numbers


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
    if kind in _DATES | _DURATIONS:
        return (
            pd.to_datetime(points, utc=True)
            if kind in _DATES
            else pd.to_timedelta(points)
        )
    if points.dtype.kind in "iufb":
        return points.astype(np.float64)
    text = points.astype(str).str.strip()
    clock = text.str.fullmatch(r"\d+:\d\d(:\d\d(\.\d+)?)?")
    readings = [
        pd.to_numeric(text, errors="coerce"),
        pd.to_timedelta(
            text.where(clock).str.replace(r"^(\d+:\d+)$", r"\1:00", regex=True)
        ),
        pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True),
    ]
    best = max(readings, key=pd.Series.count)
    refuse(best.isna(), points, "is no number, time or ISO date like the others", cure)
    return best


def _is_blank(values: pd.Series) -> pd.Series:
    blank = (
        [v for v in values.unique() if isinstance(v, str) and not v.strip()]
        if values.dtype.kind == "O"
        else []
    )
    return values.isna() | values.isin(blank)
