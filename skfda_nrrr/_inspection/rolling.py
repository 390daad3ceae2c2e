"""Back-testing: forecasts of a series' later rows, each from earlier rows alone."""

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from skfda.representation import FData
from sklearn.base import clone
from sklearn.utils import check_scalar

from .._core.estimators import last_input, last_step
from .._core.names import find
from .._data.frames import as_pandas
from .._data.inputs import take_samples
from .._data.reading import holds_curves
from .._data.row_labels import row_labels
from .._data.times import as_dates, check_time_order
from .._time_varying.estimator import TimeVaryingReducedRankRegression


def rolling_forecast(
    model: Any,
    X: Any,
    y: Any,
    start: Hashable,
    *,
    refit_every: int | None = None,
    window: int | None = None,
) -> Any:
    """Forecast the rows from `start` on, each from earlier rows alone.

    Between fits, a time-varying model goes on learning from each row that has passed.

    Parameters
    ----------
    model : estimator
        Any estimator or Pipeline. It is cloned, and stays as it is.
    X, y
        The whole series, oldest row first. A row of X holds only what is known before
        its row of y, as those of :func:`~skfda_nrrr.tables.lag` do.
    start : int or label
        The first row to forecast: its position, its label, or a date.
    refit_every : int, optional
        Fit again after so many rows. By default the model is fitted once.
    window : int, optional
        Fit to so many of the latest rows. By default, to all earlier ones.

    Returns
    -------
    forecasts : FData, DataFrame, Series or ndarray
        Of the kind that the model predicts.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> y = np.arange(6.0)
    >>> rolling_forecast(DummyRegressor(), y[:, None], y, 2, refit_every=2, window=2)
    array([0.5, 0.5, 2.5, 2.5])
    """
    X, y = as_pandas(X), as_pandas(y)
    if len(X) != len(y):
        raise ValueError(f"X has {len(X)} rows and y {len(y)}. Give one for each time.")
    for name, value in ("refit_every", refit_every), ("window", window):
        if value is not None:
            check_scalar(value, name, Integral, min_val=1)
    for name, data in ("X", X), ("y", y):
        check_time_order(row_labels(data), name)
    labels = row_labels(X) if as_dates(row_labels(y)) is None else row_labels(y)
    parts, step = [], refit_every or len(y)
    for first in range(_first_row(start, labels, len(y)), len(y), step):
        train = np.arange(max(first - (window or first), 0), first)
        test = np.arange(first, min(first + step, len(y)))
        fitted = clone(model).fit(take_samples(X, train), take_samples(y, train))
        last, new = last_step(fitted, object, fitted=False), take_samples(X, test)
        if isinstance(last, TimeVaryingReducedRankRegression):
            given = last_input(fitted, new), take_samples(y, test)
            parts.append(last.predict_one_step(*given))
        else:
            parts.append(fitted.predict(new))
    return _joined(parts)


def _first_row(start: Hashable, labels: pd.Index | None, n_rows: int) -> int:
    if isinstance(start, Integral):
        first = int(start) + n_rows * (int(start) < 0)
    elif (dates := as_dates(labels)) is not None and not isinstance(start, float):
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
    if not 0 < first < n_rows:
        raise ValueError(
            f"start={start!r} leaves no row to fit, or none to forecast, of {n_rows}. "
            "Give a row inside the series."
        )
    return first


def _joined(parts: Sequence[Any]) -> Any:
    if isinstance(first := parts[0], FData):
        bases = [getattr(own, "basis", None) for own in parts]
        if any(own != bases[0] for own in bases):  # Each fit chose its own.
            start, stop = first.domain_range[0]
            points = np.linspace(start, stop, 4 * max(own.n_basis for own in parts))
            parts = [own.to_grid(points) for own in parts]
        return parts[0].concatenate(*parts[1:])
    if isinstance(first, pd.DataFrame):
        index = first.index.append([own.index for own in parts[1:]])
        columns = {
            name: _joined([own[name].array for own in parts])
            if holds_curves(first[name])
            else np.concatenate([own[name] for own in parts])
            for name in first
        }
        return pd.DataFrame(columns, index)
    return pd.concat(parts) if isinstance(first, pd.Series) else np.concatenate(parts)
