"""CurveForecaster: from the user's series to its next curves."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from skfda import FDataGrid
from skfda.representation import FData
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from .._core.estimators import atomic_fit
from .._core.memory import in_batches
from .._core.parameters import check_level
from .._core.summary import Summary
from .._core.threads import single_blas_thread
from .._core.typing import Floats
from .._data.frames import as_pandas
from .._data.inputs import take_samples
from .._data.reading import row_labels
from .._data.times import as_dates, check_time_order, first_row
from .._guesses.screening import Guessing, GuessSetting
from .._time_varying.inputs import RowReader, TimeRows
from .backtest import Backtest, run_backtest
from .calendar import Calendar
from .series import Series

_LEAST_CURVES = 12  # Then some errors are left to size each band.
_N_SHOWN = 14


@dataclass(eq=False, repr=False, kw_only=True)
class CurveForecaster(Guessing, BaseEstimator):
    """Forecasts of a series of curves, any number of steps ahead, with bands.

    It finds its own lags, season and trend. Each step ahead combines simple rules and
    regressions on the past, by their recent errors there. See :doc:`/forecasting`.

    Parameters
    ----------
    verbose : bool or None, default=None
        Show a back-test's progress. None shows it on long work in a terminal or
        notebook.
    {guesses}

    Attributes
    ----------
    season_ : int
        The steps in a cycle, such as 7 for days. It is 1 if there is none.

    Examples
    --------
    >>> import numpy as np
    >>> from skfda import FDataGrid
    >>> noise = np.random.default_rng(0).normal(0, 0.1, size=(60, 5))
    >>> model = CurveForecaster().fit(FDataGrid(np.arange(60)[:, None] % 3 + noise))
    >>> model.season_, model.forecast(4).data_matrix.mean(axis=(1, 2)).round().tolist()
    (3, [0.0, 1.0, 2.0, 0.0])
    """

    verbose: bool | None = None
    guesses: GuessSetting = True

    @atomic_fit
    def fit(self, y: FData, X: Any = None) -> Self:
        """Learn from a series.

        Parameters
        ----------
        y : FData
            The curves, oldest first. Dates or whole numbers as ``sample_names`` give
            each its place in time, so that some may be absent. NaN is a gap.
        X : DataFrame, FData or array-like, optional
            A row for each curve, with what was known of it in advance.

        Returns
        -------
        self : CurveForecaster
        """
        self._has_x, labels = X is not None, _labels(y, X)
        if len(y) < _LEAST_CURVES:
            raise ValueError(
                f"y is too short, with {len(y)} curves. Give {_LEAST_CURVES} or more."
            )
        data = self._given(X, len(y)), y, None
        self._reader, rows = RowReader.fit(data, (None, None), None, True, self.guesses)
        self._calendar = Calendar.of(labels)
        rows = self._placed(rows, labels, 0)
        with single_blas_thread():
            self._series = Series(self._reader, rows, self._calendar)
        self._recent = self._series.values(rows)[1][-_N_SHOWN:].copy()
        self.season_, self._findings = self._series.season, self._reader.findings
        return self

    def update(self, y: FData, X: Any = None) -> Self:
        """Learn from the curves that follow those seen so far.

        Parameters
        ----------
        y, X
            As in `fit`.

        Returns
        -------
        self : CurveForecaster
        """
        check_is_fitted(self)
        series = self._series
        rows = self._read(y, X, series.n_rows)
        for batch in in_batches(len(rows.y), series.stages[-1].width):
            series.after(rows.take(batch))
        self._recent = np.concatenate([self._recent, series.values(rows)[1]])[
            -_N_SHOWN:
        ]
        return self

    def forecast(self, horizon: int, X: Any = None) -> FDataGrid:
        """Return the next curves.

        Parameters
        ----------
        horizon : int
            The number of steps, up to half of those that were fitted.
        X : DataFrame, FData or array-like, optional
            A row for each of them, if the model was fitted with X.

        Returns
        -------
        forecast : FDataGrid
            A curve for each step, named for its time.
        """
        return self._ahead(horizon, X, None)[0]

    def forecast_band(
        self, horizon: int, X: Any = None, level: float = 0.9
    ) -> tuple[FDataGrid, FDataGrid]:
        """Return pointwise limits for the next curves, which follow the recent errors.

        Parameters
        ----------
        horizon, X
            As in `forecast`.
        level : float, default=0.9
            The probability that they hold any one value.

        Returns
        -------
        lower, upper : FDataGrid
        """
        check_level(level)
        lower, upper = self._ahead(horizon, X, level)
        return lower, upper

    def backtest(
        self,
        y: FData,
        X: Any = None,
        *,
        start: Hashable,
        horizon: int,
        level: float = 0.9,
    ) -> Backtest:
        """Fit to the curves before `start`, and then forecast and update in turn.

        The origins are all that have `horizon` steps left. This model stays as it is.

        Parameters
        ----------
        y, X
            The whole series, as in `fit`.
        start : int or label
            The first curve to forecast: its position, its label, or a date.
        horizon, level
            As in `forecast_band`.

        Returns
        -------
        backtest : Backtest
        """
        check_scalar(horizon, "horizon", Integral, min_val=1)
        check_level(level)
        labels, X = _labels(y, X), as_pandas(X)
        if X is not None and len(X) != len(y):
            raise ValueError(f"X has {len(X)} rows and y {len(y)}. Give one for each.")
        early = np.arange(first_row(start, labels, np.arange(len(y))))
        known = None if X is None else take_samples(X, early)
        model = clone(self).fit(y[: len(early)], known)
        series, rows = model._series, model._read(y, X, 0)
        places = np.arange(series.n_rows, len(rows.y) - horizon + 1)
        if not len(places):
            raise ValueError(
                f"start={start!r} leaves fewer than {horizon} steps. Start earlier."
            )
        with single_blas_thread():
            values, errors = run_backtest(series, rows, horizon, level, self.verbose)
        forecasts = {
            k + 1: model._curves(values[:, k], model._calendar.labels(places + k))
            for k in range(horizon)
        }
        return Backtest(forecasts, errors, level)

    def summary(self) -> Summary:
        """Return a report of the data, and of the members' weights at the first
        steps.
        """
        check_is_fitted(self)
        series, calendar, reader = self._series, self._calendar, self._reader
        lines = {"Steps": f"{series.n_rows} ({series.n_fitted} fitted)"}
        if (ends := calendar.labels(np.array([0, series.n_rows - 1]))) is not None:
            lines["Times"] = f"{ends[0]} to {ends[1]}"
        lines["Season"] = f"{self.season_} steps" if self.season_ > 1 else "none"
        lines |= reader.y.describe() | (reader.x.describe() if self._has_x else {})
        lines |= {k: v for k, v in reader.findings.describe().items() if k != "Samples"}
        sections: dict[str, Any] = {"Data": lines | reader.lines}
        sections["Weights, by step ahead"] = series.stages[0].weights().round(2)
        return Summary("CurveForecaster", sections)

    def _ahead(self, horizon: int, X: Any, level: float | None) -> list[FDataGrid]:
        check_is_fitted(self)
        check_scalar(horizon, "horizon", Integral, min_val=1)
        self._series.reach(horizon)
        places, x = self._series.n_rows + np.arange(horizon), self._given(X, horizon)
        if self._has_x:
            read = self._reader.read_regressors(x, None, vector_is_row=True)[0]
            dates = as_dates(read.labels) if self._calendar.year < np.inf else None
            if dates is None and len(read) > horizon:
                raise ValueError(
                    f"X has {len(read)} rows for {horizon} steps, and no dates that "
                    "say which are meant. Give only those of the horizon."
                )
            given = self._calendar.places(dates, len(read), places[0])
            if (rows := pd.Index(given).get_indexer(places)).min() < 0:
                raise ValueError(
                    f"X does not cover the horizon: it has no row for step "
                    f"{rows.argmin() + 1} of {horizon}. Give one for each."
                )
            x = self._reader.x.matrix(read)[rows]
        values, labels = self._series.ahead(x, level), self._calendar.labels(places)
        return [self._curves(part[0], labels) for part in values[bool(level) :]]

    def _curves(self, values: Floats, labels: pd.Index | None) -> FDataGrid:
        return self._reader.y.restore_values(values.reshape(len(values), -1), labels)

    def _given(self, X: Any, count: int) -> Any:
        """Return X, or a constant in its place."""
        if (X is not None) != self._has_x:
            raise ValueError(
                "The model was fitted with X. Give its rows for these steps as well."
                if self._has_x
                else "The model was fitted without X. Leave it out here."
            )
        X = np.zeros((count, 1)) if X is None else as_pandas(X)
        return X[:, None] if isinstance(X, np.ndarray) and X.shape == (count,) else X

    def _read(self, y: FData, X: Any, n_known: int) -> TimeRows:
        reader, labels, given = self._reader, _labels(y, X), self._given(X, len(y))
        if self._has_x:
            rows = reader.rows(*reader.read_inputs(given, y, None))
        else:
            coordinates, values = reader.responses(reader.read_responses(y))
            rows = TimeRows(given, coordinates, given[:, :0], None, values)
        return self._placed(rows, labels, n_known)

    def _placed(self, rows: TimeRows, labels: Any, n_known: int) -> TimeRows:
        """Return the rows with a blank one for each absent step."""
        places = self._calendar.places(labels, len(rows.y), n_known)
        if places[0] < n_known or (np.diff(places) < 0).any():
            raise ValueError(
                f"The new curves, from {labels[0]} on, do not follow those that the "
                "model has seen. Pass only later ones, in order."
            )
        skipped = np.diff(places, prepend=n_known - 1) - 1
        return replace(rows, index=None).padded(skipped if skipped.any() else None)[0]


def _labels(y: FData, X: Any) -> pd.Index | None:
    """Return the curves' names, or else the dates of X."""
    if not isinstance(y, FData) or y.dim_domain != 1:
        raise TypeError(
            f"y must be an FData with a curve for each step, not {type(y).__name__}. "
            "Use tables.from_long, or FDataGrid(array); y comes before X."
        )
    labels = row_labels(y)
    of_y, of_x = as_dates(labels), as_dates(others := row_labels(as_pandas(X)))
    if of_y is None:
        labels = labels if of_x is None else others
    elif of_x is not None and len(of_x) == len(of_y):
        clocks = [dates.tz_localize(None) for dates in (of_y, of_x)]
        differs = of_y != of_x if of_y.tz and of_x.tz else clocks[0] != clocks[1]
        if differs.any():
            raise ValueError(
                f"Row {(row := differs.argmax())} of y is for {of_y[row]}, and that "
                f"of X for {of_x[row]}. Give each curve the row of X with its own date."
            )
    check_time_order(labels, "y")
    return labels
