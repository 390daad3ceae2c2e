"""Dates and tables as people hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import TimeVaryingReducedRankRegression as TimeVarying
from skfda_nrrr import tables

from .simulated import grid, waves

DAYS = {
    "date": lambda times: times.date,
    "midnight": lambda times: times.normalize(),
    "period": lambda times: times.tz_localize(None).to_period("D"),
    "text": lambda times: times.strftime("%Y-%m-%d"),
}


def read(table):
    return tables.from_long(
        table, sample="day", point="time", value="load", origin="day", unit="h"
    )


def hours(zone="Europe/Berlin"):
    times = pd.date_range("2024-03-29", "2024-10-29 23:00", freq="h", tz=zone)
    return pd.DataFrame(
        {"day": times.date, "time": times, "load": np.arange(len(times))}
    )


@pytest.mark.parametrize("day", DAYS)
@pytest.mark.parametrize("as_text", [False, True])
def test_a_day_has_the_hours_of_its_clock(day, as_text):
    table = hours()
    table["day"] = DAYS[day](times := pd.DatetimeIndex(table["time"]))
    table["time"] = times.map(pd.Timestamp.isoformat) if as_text else times
    expected = table.groupby([times.date, times.hour])["load"].mean().unstack()
    assert expected.isna().sum().sum() == (expected % 1 > 0).sum().sum() == 1
    assert_array_equal(read(table).data_matrix[..., 0], expected)


def test_from_a_first_visit_time_elapses():
    times = pd.DatetimeIndex(
        ["2024-03-30 09:00", "2024-03-30 14:30"], tz="Europe/Berlin"
    )
    later = times + pd.Timedelta(hours=48)
    table = pd.DataFrame({"day": times.append(times), "time": times.append(later)})
    assert_array_equal(read(table.assign(load=1)).grid_points[0], [0, 48])


@pytest.mark.parametrize("kind", ["polars", "arrow", "backed"])
def test_other_kinds_of_table(kind):
    def converted(table):
        arrow = pa.Table.from_pandas(table)
        backed = arrow.to_pandas(types_mapper=pd.ArrowDtype)
        return {"polars": pl.from_arrow(arrow), "arrow": arrow, "backed": backed}[kind]

    assert_array_equal(read(converted(hours())).data_matrix, read(hours()).data_matrix)
    long = pd.DataFrame({"day": pd.Categorical(["a", " a", "b", "b"]), "t": [0, 1] * 2})
    options = {"sample": "day", "point": "t", "value": "t"}
    assert tables.from_long(converted(long), **options).sample_names == ("a", "b")
    with pytest.raises(ValueError, match=r"Row 1 .* is no label"):
        tables.from_long(converted(long.assign(day=["a", " ", "b", "b"])), **options)
    X = pd.DataFrame({"arm": pd.Categorical(list("ab") * 10), "z": np.arange(20.0)})
    y = grid(waves(np.random.default_rng(0), 20))
    for model in General(), General(formula="arm * z"):
        expected = model.fit(X, y).predict(X).data_matrix
        actual = model.fit(converted(X), y).predict(converted(X)).data_matrix
        assert_allclose(actual, expected)


def counted(names, counts):
    table = pd.DataFrame({"name": names, "count": counts}).merge(
        pd.Series([0, 1], name="t"), how="cross"
    )
    return tables.from_long(table, sample="name", point="t", value="count")


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%b %d, %Y", "%Y-%m-%d"])
def test_dates_as_text_are_paired_as_dates(form):
    dates = pd.date_range("2023-12-20", periods=50)
    X, y = tables.lag(counted(dates.strftime(form), range(50)), 1)
    assert_array_equal(y.data_matrix - X.data_matrix, np.ones((49, 2, 1)))
    skipping = counted(dates.strftime(form).delete(5), np.delete(range(50), 5))
    X, y = tables.lag(skipping, 1, step="D")
    assert_array_equal(y.data_matrix - X.data_matrix, np.ones((47, 2, 1)))


@pytest.mark.parametrize(
    "names",
    [
        ["01/02/2024", "02/02/2024", "01/03/2024"],
        ["Monday", "Tuesday", "Friday"],
        ["day 1", "day 2", "day 10"],
        [1, 2, 4],
    ],
)
def test_an_order_that_is_in_doubt_is_refused(names):
    with pytest.raises(ValueError, match="remove the"):
        tables.lag(counted(names, range(3)), 1)


@pytest.mark.parametrize(
    ("dates", "step", "apart"),
    [
        (pd.date_range("2024-01-01", periods=30), "W", 7),
        (pd.date_range("2024-03-25", periods=30, tz="Europe/Berlin"), "D", 1),
        (pd.date_range("2024-03-31", periods=30, freq="h", tz="Europe/Berlin"), "h", 1),
        (pd.date_range("2024-01-31", periods=30, freq="ME"), "M", 1),
        (pd.date_range("2024-01-31", periods=30, freq="ME"), "QE", 3),
        (pd.date_range("2024-01-01", periods=30, freq="MS").shift(14, "D"), "MS", 1),
        (pd.period_range("2024-01", periods=30, freq="M"), "Y", 12),
        (pd.bdate_range("2024-01-01", periods=30), "B", 1),
        (
            pd.date_range("2024-01-31", periods=30, freq="ME"),
            pd.DateOffset(months=1),
            1,
        ),
        (pd.date_range("2024-01", periods=30, freq="MS").strftime("%b %Y"), "M", 1),
        (
            pd.date_range("2024-03-25", periods=30, tz="Europe/London").astype(str),
            "D",
            1,
        ),
        (pd.to_timedelta(range(30), "D"), np.timedelta64(2, "D"), 2),
    ],
)
def test_a_step_follows_the_calendar(dates, step, apart):
    X, y = tables.lag(counted(dates, range(30)), 1, step=step)
    assert_array_equal(
        y.data_matrix - X.data_matrix, np.full((30 - apart, 2, 1), apart)
    )


@pytest.fixture
def series():
    x = np.random.default_rng(0).normal(size=(120, 2))
    dates = pd.bdate_range("2024-01-01", periods=120).date
    y = x[:, :1] * np.linspace(0, 6, 120)[:, None] + 0.1 * np.sin(
        np.arange(120)[:, None]
    )
    return pd.DataFrame(x, dates), pd.DataFrame(y, dates)


def test_a_jump_in_time_is_many_steps(series):
    (X, y), model = series, TimeVarying(1, "A")
    model.fit(X[:100], y[:100])
    blank = y[100:].mask(np.arange(20)[:, None] < 19)
    expected = model.predict_one_step(X[100:], blank, return_interval=True)[2][-1:]
    jumped = model.predict_band(X[-1:])[1]
    assert_allclose(jumped, expected, rtol=0.01)
    assert len(model.update(X[100:110], y[100:110]).index_) == 110  # Weekends are none.
    assert len(model.update(X[-1:], y[-1:]).index_) > 118


@pytest.mark.parametrize("form", [lambda dates: dates, lambda dates: dates.map(str)])
def test_reversed_time_is_refused(series, form):
    X, y = (own.set_axis(form(own.index))[::-1] for own in series)
    with pytest.raises(ValueError, match="not in time order"):
        TimeVarying(1).fit(X, y)


def test_a_column_of_other_dates_is_refused():
    names = list(pd.date_range("2024-01-01", periods=40))
    days = grid(waves(np.random.default_rng(0), 40), sample_names=names)
    with pytest.raises(ValueError, match=r"X\['heat'\] is dated 2024-01-01"):
        General().fit(pd.DataFrame({"heat": days[:-7]}), days[7:])


def test_several_series_are_paired_within_each():
    days = pd.date_range("2017-10-10", periods=9).tz_localize(
        "America/Sao_Paulo", nonexistent="shift_forward"
    )
    names = [(site, day) for site in "ab" for day in days]
    curves = grid(np.arange(18.0)[:, None] * [1, 1], sample_names=pd.Series(names))
    with pytest.raises(ValueError, match="several series"):
        tables.lag(curves, 1)
    X, y = tables.lag(curves, 1, step="D")
    assert_array_equal(y.data_matrix - X.data_matrix, np.ones((16, 2, 1)))
    with pytest.raises(ValueError, match="does not suit"):
        tables.lag(curves, 1, step=1)


def test_the_time_varying_model_matches_the_columns_of_any_table(series):
    X = series[0].set_axis(["a", "b"], axis=1).assign(c=list("uv") * 60)
    model = TimeVarying(1, "A").fit(pl.from_pandas(X), series[1].to_numpy())
    assert_allclose(model.predict(pl.from_pandas(X[["c", "b", "a"]])), model.predict(X))
