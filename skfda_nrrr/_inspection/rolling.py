"""Back-testing: forecasts of a series' later rows, each from earlier rows alone."""

import re
from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from skfda import FDataBasis, FDataGrid
from skfda.representation import FData
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import check_scalar

from .._core.estimators import last_input, last_step
from .._data.frames import as_pandas
from .._data.inputs import take_samples
from .._data.reading import holds_curves, row_labels
from .._data.times import check_time_order, first_row, panel_dates
from .._time_varying.estimator import TimeVaryingReducedRankRegression


def rolling_forecast(
    model: Any,
    X: Any,
    y: Any,
    start: Hashable,
    *,
    horizon: int | None = None,
    refit_every: int | None = None,
    window: int | None = None,
) -> Any:
    """Forecast the rows from `start` on, each from what was known ahead of it.

    Between fits, a time-varying model goes on learning from each row once it is known.

    Parameters
    ----------
    model : estimator
        Any estimator or Pipeline. It is cloned, and stays as it is. One of
        scikit-learn's own gets an FDataGrid or FDataBasis as a row of numbers.
    X, y
        The whole series, oldest row first. A row of X holds only what is known before
        its row of y, as those of :func:`~skfda_nrrr.tables.lag` do.
    start : int or label
        The first row to forecast: its position, its label, or a date.
    horizon : int, optional
        A row's forecast uses no response from less than so many steps before it. By
        default it is the least lag that :func:`~skfda_nrrr.tables.lag` put in X, or 1.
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
    counts = {"horizon": horizon, "refit_every": refit_every, "window": window}
    for name, value in counts.items():
        if value is not None:
            check_scalar(value, name, Integral, min_val=1)
    for name, data in ("X", X), ("y", y):
        check_time_order(row_labels(data), name)
    labels = row_labels(X if panel_dates(row_labels(y))[0] is None else y)
    dates = panel_dates(labels)[0]
    check_time_order(dates, "y")
    # Rows of one date are one step.
    steps = np.arange(len(y)) if dates is None else pd.factorize(dates)[0]
    n_known = np.searchsorted(steps, steps - (horizon or _least_lag(X)), side="right")
    takes_numbers, gives_numbers = _uses_numbers(model)
    X, responses = _as_numbers(X, carry=True) if takes_numbers else X, y
    is_whole = np.ones(len(y), dtype=bool)
    if gives_numbers and isinstance(y, FData):
        y = _as_numbers(y, carry=False)
        is_whole = ~np.isnan(y).any(axis=1)

    parts, step = [], refit_every or len(y)
    for first in range(first_row(start, labels, n_known), len(y), step):
        train = np.flatnonzero(is_whole[: n_known[first]])[-(window or len(y)) :]
        test = np.arange(first, min(first + step, len(y)))
        fitted = clone(model).fit(take_samples(X, train), take_samples(y, train))
        last = last_step(fitted, object, fitted=False)
        if isinstance(last, TimeVaryingReducedRankRegression):
            rows = np.arange(n_known[first], test[-1] + 1)
            new = last_input(fitted, take_samples(X, rows)), take_samples(y, rows)
            parts.append(last._predict_ahead(*new, n_known[test] - n_known[first]))
        else:
            parts.append(fitted.predict(take_samples(X, test)))
    forecasts = _joined(parts)
    if y is responses:
        return forecasts
    like = responses[len(y) - len(forecasts) :]
    name = "data_matrix" if isinstance(like, FDataGrid) else "coefficients"
    return like.copy(**{name: forecasts.reshape(getattr(like, name).shape)})


def _least_lag(X: Any) -> int:
    """Read it from the names that `tables.lag` gives."""
    columns = [X[k].array for k in X] if isinstance(X, pd.DataFrame) else [X]
    names = [name for k in columns for name in getattr(k, "coordinate_names", ())]
    found = (re.fullmatch(r".* lag ([1-9]\d*)", str(name)) for name in names)
    return min((int(match[1]) for match in found if match), default=1)


def _uses_numbers(model: Any) -> tuple[bool, bool]:
    """Tell whether a model is scikit-learn's own in all its parts; and in those that
    predict. A FunctionTransformer may take anything.
    """
    parts = [k for k in (model, *model.get_params().values()) if hasattr(k, "fit")]
    others = [
        part
        for part in parts
        if not type(part).__module__.startswith("sklearn.")
        or isinstance(part, FunctionTransformer)
    ]
    return not others, not any(hasattr(part, "predict") for part in others)


def _as_numbers(data: Any, carry: bool) -> Any:
    """Return each curve as its values or coefficients, in columns of their own. `carry`
    lets a curve with no value repeat the last one.
    """
    if isinstance(data, FDataBasis):
        return data.coefficients
    if isinstance(data, FDataGrid) and data.dim_domain == 1:
        # A gap is bridged from its own curve alone, so that nothing leaks.
        values = data.data_matrix.swapaxes(0, 1)
        table = pd.DataFrame(values.reshape(len(values), -1), data.grid_points[0])
        filled = table.interpolate("index", limit_direction="both").to_numpy()
        rows = filled.reshape(values.shape).swapaxes(0, 1).reshape(len(data), -1)
        return pd.DataFrame(rows).ffill().to_numpy() if carry else rows
    if isinstance(data, FData):
        raise TypeError(
            "scikit-learn's estimators need curves on a grid. Use to_grid()."
        )
    if not isinstance(data, pd.DataFrame):
        return data
    columns = [
        pd.DataFrame(_as_numbers(column.array, carry), data.index).add_prefix(
            f"{name} "
        )
        if holds_curves(column)
        else column
        for name, column in data.items()
    ]
    return pd.concat(columns, axis=1)


def _joined(parts: Sequence[Any]) -> Any:
    if isinstance(first := parts[0], FData):
        bases = [getattr(part, "basis", None) for part in parts]
        if any(basis != bases[0] for basis in bases):  # Each fit chose its own.
            start, stop = first.domain_range[0]
            points = np.linspace(start, stop, 4 * max(part.n_basis for part in parts))
            parts = [part.to_grid(points) for part in parts]
        return parts[0].concatenate(*parts[1:])
    if isinstance(first, pd.DataFrame):
        index = first.index.append([part.index for part in parts[1:]])
        columns = {
            name: _joined([part[name].array for part in parts])
            if holds_curves(first[name])
            else np.concatenate([part[name] for part in parts])
            for name in first
        }
        return pd.DataFrame(columns, index)
    return pd.concat(parts) if isinstance(first, pd.Series) else np.concatenate(parts)
