"""A series of curves as predictors and responses."""

import datetime
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries import frequencies
from skfda.representation import FData

from .._core.messages import warn
from .._core.names import with_defaults
from .._core.parameters import listed
from .._core.typing import Ints
from .._data.curves import Curves, SampledCurves
from .._data.joining import as_fdata, side_by_side
from .._data.reading import read_curves
from .._data.times import are_even, as_counts, panel_dates, skipping_step, text_readings


def lag(curves: FData, lags: Any, *, step: Any = None) -> tuple[FData, FData]:
    """Return each curve's predecessors, and the curve, for forecasting.

    A variable may be missing on some days, which the models take as a gap. A day with
    no value at all is left out with those that it precedes, and a warning counts them.

    Parameters
    ----------
    curves : FData
        A series of curves, oldest first.
    lags : int or list of int
        How many steps back each predictor lies. A number p means 1 to p.
    step : str, duration or number, optional
        The time between two curves, such as "D", for a series that skips some. Curves
        are then paired by their ``sample_names``, and those that lack a predecessor are
        left out. Without it they are paired by position, or by date where an
        even series of dates has holes.

    Returns
    -------
    X : FData
        The earlier curves, with a coordinate ``"name lag k"`` by lag and variable.
    y : FData
        The curves that they precede. Both carry these curves' ``sample_names``.

    Examples
    --------
    >>> from skfda import FDataGrid
    >>> days = FDataGrid([[1, 1], [2, 2], [3, 3], [4, 4]], coordinate_names=["load"])
    >>> X, y = lag(days, 2)
    >>> X.coordinate_names
    ('load lag 1', 'load lag 2')
    >>> X.data_matrix[0, 0], y.data_matrix[0, 0]
    (array([2., 1.]), array([3.]))
    """
    series, steps = read_curves(curves, "curves", True), _read_lags(lags)
    times, owners = _times(series.labels)
    sources = _predecessors(times, owners, series.n_samples, steps, step)
    # A sample with no value at all can neither predict nor be predicted.
    present = np.append(~series.absent().all(axis=1), False)
    targets = np.flatnonzero(present[:-1] & present[sources].all(axis=0))
    if not targets.size:
        raise ValueError(
            f"None of the {series.n_samples} curves has predecessors at the lags "
            f"{steps}. Use shorter lags, or a longer series."
        )
    sizes = np.array([series.n_samples]) if owners is None else np.bincount(owners)
    if (n_lost := np.maximum(sizes - steps[-1], 0).sum() - len(targets)) > 0:
        warn(
            f"{n_lost} rows are left out, besides the first {steps[-1]}: they, or "
            f"their predecessors at the lags {steps}, are absent or have no value. To "
            "keep them, fill those curves in."
        )
    targets = (
        targets if times is None else targets[times[targets].argsort(kind="stable")]
    )
    y = series.take(targets)
    X = _predictors(series, sources[:, targets], steps, y.sample_names)
    return X, as_fdata(y) if isinstance(y, SampledCurves) else curves[targets]


def next_lags(curves: FData, lags: Any, step: Any = None) -> FData:
    """Return the row of predictors whose least lag is the last curve.

    With the lags 1 and 7 it is for the next step, and with 7 alone for seven steps on.

    Parameters
    ----------
    curves, lags, step
        As in :func:`lag`.

    Returns
    -------
    X : FData
        The predictors of that curve, under its date or number if curves have those.

    Examples
    --------
    >>> from skfda import FDataGrid
    >>> days = FDataGrid([[1, 1], [2, 2], [3, 3]], sample_names=[2021, 2022, 2023])
    >>> X = next_lags(days, 2)
    >>> X.data_matrix[0, 0], X.sample_names
    (array([3., 2.]), (2024,))
    """
    series, steps = read_curves(curves, "curves", True), _read_lags(lags)
    (times, owners), count = _times(series.labels), series.n_samples
    name: Any = None
    if owners is not None and owners.any():
        raise ValueError("The curves are of several series. Pass those of one.")
    _predecessors(times, None, count, steps, step)  # It refuses what `lag` would.
    if times is not None and (count > 1 or step is not None):
        for _ in range(steps[0]):
            name, times = _following(times, step)
        first = series.sample_names[0]
        name = name.to_period(first.freq) if isinstance(first, pd.Period) else name
        name = name.date() if type(first) is datetime.date else name
    else:
        times = None
    sources = _predecessors(times, None, count + steps[0], steps, step)[:, -1:]
    is_seen = np.append(~series.absent().all(axis=1), False)[sources[:, 0]]
    if sources.min() < 0 or not is_seen.any():
        raise ValueError(
            f"The next curve has no predecessor at lag {steps[sources.argmin()]}. Fill "
            "that curve in, or fit a model without this lag."
        )
    return _predictors(series, sources, steps, (name,))


def _predictors(
    series: Curves, sources: Ints, steps: list[int], samples: tuple[Any, ...]
) -> FData:
    variables = with_defaults(series.names, "y")
    names = tuple(f"{name} lag {k}" for k in steps for name in variables)
    common = series.common() | {"names": names, "sample_names": samples}
    return side_by_side([series.take(source) for source in sources], common)


def _following(times: pd.Index, step: Any) -> tuple[Any, pd.Index]:
    """Return the time after the last, and all times with it."""
    if not isinstance(times, pd.DatetimeIndex):
        new = (times.max() + (times[1] - times[0] if step is None else step)).item()
        return new, times.append(pd.Index([new]))
    if step is None and (step := skipping_step(times)) is None:
        days = times.tz_localize(None).normalize()
        months = np.diff(days.year * 12 + days.month)
        step = days[1] - days[0] if days.is_unique else times[1] - times[0]
        if days.is_unique and np.ptp(np.diff(days)) and (days[1] - days[0]).days < 28:
            step = "B"
        elif months.min() == months.max() > 0 and (days[1] - days[0]).days >= 28:
            step = pd.DateOffset(months=int(months[0]))
    calendar, step = _on_calendar(times, step, np.zeros(len(times), dtype=np.intp))
    new, last = calendar.max() + step, times.max()
    if calendar.tz is None:
        is_moved = calendar.max().date() != last.date()  # From the end of its month.
        new += (last.tz_localize(None) - calendar.max()) % pd.Timedelta(days=1)
        new += pd.offsets.MonthEnd() if is_moved else pd.Timedelta(0)
        new = new.tz_localize(times.tz, ambiguous=True, nonexistent="shift_forward")
    return new, times.append(pd.DatetimeIndex([new]))


def _read_lags(lags: Any) -> list[int]:
    given = np.array(listed(lags))
    if (
        given.dtype.kind not in "iu"
        or given.ndim != 1
        or not given.size
        or given.min() < 1
    ):
        raise ValueError(
            f"lags must be a positive integer, or a list of them, not {lags!r}."
        )
    return np.unique(given).tolist() if np.iterable(lags) else [*range(1, lags + 1)]


def _times(labels: pd.Index | None) -> tuple[pd.Index | None, Ints | None]:
    """Return the dates or numbers that name the curves, if any do. For names such as
    (site, date), also return which series each curve belongs to.
    """
    times, owners = panel_dates(labels)
    if labels is None or times is not None:
        return times, owners
    if len(text_readings(labels)) < 2:
        times = as_counts(labels)
    # Other text is in the user's own order, unless that is the alphabet's.
    is_text = labels.inferred_type == "string" and len(labels) > 2
    if times is None and is_text and labels.is_monotonic_increasing:
        raise ValueError(
            f"The curves are in the alphabetical order of names such as {labels[1]!r}, "
            "which are no clear dates or numbers. Convert them with pandas.to_datetime "
            "and a format; or, to pair by position, remove the sample_names."
        )
    return times, None


def _predecessors(
    times: pd.Index | None, owners: Ints | None, count: int, lags: list[int], step: Any
) -> Ints:
    """Return the (lags, samples) positions of earlier curves, or -1."""
    owners = np.zeros(count, dtype=np.intp) if owners is None else owners
    if step is None and isinstance(times, pd.DatetimeIndex) and not owners.any():
        step = skipping_step(times)
    if step is None:
        if times is not None and count > 1 and (owners.any() or not are_even(times)):
            raise ValueError(
                "The dates or numbers of the curves are uneven, out of order or of "
                "several series, so the curve before may not be the step before. Give "
                "step, such as 'D'; or, to pair by position, remove their sample_names."
            )
        return np.maximum(np.arange(count) - np.array(lags)[:, None], -1)
    is_dated = isinstance(times, pd.DatetimeIndex)
    is_number = isinstance(step, Real) and not isinstance(step, np.timedelta64)
    if times is None or is_dated == is_number:
        raise ValueError(
            f"step={step!r} does not suit the curves' sample_names. Give a number for "
            "numbers, and a duration such as 'D' for dates."
        )
    if is_dated:
        times, step = _on_calendar(times, step, owners)
    if not (known := pd.MultiIndex.from_arrays([owners, times])).is_unique:
        raise ValueError("step needs sample_names that are distinct.")
    earlier = (pd.MultiIndex.from_arrays([owners, times - k * step]) for k in lags)
    return np.array(list(map(known.get_indexer, earlier)))


def _on_calendar(
    dates: pd.DatetimeIndex, step: Any, owners: Ints
) -> tuple[pd.DatetimeIndex, Any]:
    """Days and longer steps follow the clock, and start from any date."""
    is_month = isinstance(step, str) and step.lstrip("0123456789") in ("M", "Q", "Y")
    step = pd.Timedelta(step) if isinstance(step, np.timedelta64) else step
    step = frequencies.to_offset(f"{step}S" if is_month else step)
    if isinstance(step, pd.offsets.Tick) and step.nanos % pd.Timedelta(days=1).value:
        return dates, step
    dates = dates.tz_localize(None)
    if pd.MultiIndex.from_arrays([owners, dates.normalize()]).is_unique:
        dates = dates.normalize()  # A day may start late, where the clocks go forward.
    if type(step) is pd.DateOffset and dates.is_month_end.all():
        dates = dates - pd.offsets.MonthBegin()
    if all(map(step.is_on_offset, dates)):
        return dates, step
    lengths = {
        "W": ("weeks", 1),
        "M": ("months", 1),
        "Q": ("months", 3),
        "Y": ("years", 1),
    }
    if (kind := step.rule_code[0]) not in lengths:
        raise ValueError(
            f"Some curves' dates do not fall on the steps of {step.freqstr!r}. Leave "
            "those out, or give another step."
        )
    if kind != "W" and dates.is_month_end.all():
        dates = dates - pd.offsets.MonthBegin()
    unit, size = lengths[kind]
    return dates, pd.DateOffset(**{unit: size * step.n})
