"""Back-tests, tomorrow's predictors, and the absolute error."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from skfda import FDataGrid
from skfda.representation.basis import FourierBasis
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skfda_nrrr import (
    FunctionOnFunctionRegression,
    NestedReducedRankRegression,
    TimeVaryingReducedRankRegression,
    rolling_forecast,
)
from skfda_nrrr.metrics import mean_absolute_error
from skfda_nrrr.tables import lag, next_lags

from .simulated import grid, waves

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2024-03-01", periods=60, tz="Europe/Berlin")
TABLE = pd.DataFrame(RNG.normal(size=(60, 3)), DAYS, ["a", "b", "c"])


@pytest.mark.parametrize("in_basis", [False, True])
def test_a_back_test_is_a_loop_of_fits(in_basis):
    X, y = (grid(waves(RNG, 60), sample_names=list(DAYS)) for _ in range(2))
    y = y.to_basis(FourierBasis(n_basis=5)) if in_basis else y
    model = FunctionOnFunctionRegression(cv=3)
    rolled = rolling_forecast(model, X, y, "2024-04-10", refit_every=15, window=30)
    assert rolled.sample_names == y.sample_names[40:]
    assert not hasattr(model, "guesses_")
    last = model.fit(X[25:55], y[25:55]).predict(X[55:])
    assert_allclose(rolled[15:]([0.2, 0.7]), last([0.2, 0.7]))


@pytest.mark.parametrize("model", [Ridge(), TimeVaryingReducedRankRegression()])
def test_no_forecast_sees_its_own_row(model):
    model, y = make_pipeline(StandardScaler(), model), TABLE.sum(axis=1)
    y += RNG.normal(size=60)
    before, after = (
        np.asarray(rolling_forecast(model, TABLE, own, -20, refit_every=8))
        for own in (y, y + 100 * (np.arange(60) >= 48))
    )
    assert_allclose(after[:9], before[:9])
    assert np.abs(after - before)[16:].mean() > 1


@pytest.mark.parametrize(
    "model",
    [Ridge(), FunctionOnFunctionRegression(cv=3), TimeVaryingReducedRankRegression()],
)
@pytest.mark.parametrize(("lags", "horizon", "ahead"), [([4, 5], None, 4), (1, 3, 3)])
def test_no_forecast_sees_a_response_within_its_horizon(model, lags, horizon, ahead):
    X, y = lag(grid(waves(RNG, 60).cumsum(axis=0), sample_names=list(DAYS)), lags)
    changed = y.copy(
        data_matrix=y.data_matrix + (np.arange(len(y)) == 45)[:, None, None]
    )
    step = None if isinstance(model, TimeVaryingReducedRankRegression) else 1
    before, after = (
        rolling_forecast(model, X, k, 45, horizon=horizon, refit_every=step)
        for k in (y, changed)
    )
    assert before.sample_names == y.sample_names[45:]
    moves = np.abs(after.data_matrix - before.data_matrix).max(axis=(1, 2))
    assert np.flatnonzero(moves > 1e-9)[0] == ahead


def test_a_forecast_ahead_is_that_of_the_updated_model():
    X, y = lag(grid(waves(RNG, 59).cumsum(0), sample_names=list(DAYS.delete(20))), [3])
    model = TimeVaryingReducedRankRegression()
    rolled = rolling_forecast(model, X, y, -10)
    expected = model.fit(X[:-12], y[:-12]).update(X[-12:-3], y[-12:-3]).predict(X[-1])
    assert_allclose(rolled[-1].data_matrix, expected.data_matrix)


def test_rows_of_one_date_do_not_see_each_other():
    dates = DAYS.repeat(2)[:60]
    y = pd.Series(np.arange(60.0) // 2, dates)
    rolled = rolling_forecast(
        DummyRegressor(), np.ones((60, 1)), y, 50, refit_every=1, window=1
    )
    assert_allclose(rolled, y[50:] - 1)


@pytest.mark.parametrize(
    "kind",
    [
        FunctionOnFunctionRegression,
        NestedReducedRankRegression,
        TimeVaryingReducedRankRegression,
    ],
)
def test_a_sensor_that_is_down_costs_no_day(kind):
    values = lfilter([1], [1, -0.9], waves(RNG, 150, 3, n_points=12), axis=0)
    gappy = values.copy()
    gappy[[*range(20, 30), -1], :, 1] = np.nan
    forecasts = []
    for days in map(grid, (values, gappy)):
        X, y = lag(days, 1)
        assert len(y) == 149
        forecasts.append(kind().fit(X, y).predict(next_lags(days, 1)).data_matrix)
    assert np.isfinite(forecasts[1]).all()
    assert np.abs(forecasts[0] - forecasts[1])[..., [0, 2]].mean() < 0.2 * values.std()


def test_lag_counts_the_rows_that_it_loses():
    values = waves(RNG, 59)
    values[30] = np.nan
    with pytest.warns(UserWarning, match="5 rows are left out"):
        assert (
            len(lag(grid(values, sample_names=list(DAYS.delete(10))), [1, 7])[1]) == 47
        )


def test_the_next_row_is_the_one_that_its_least_lag_is_for():
    curves = grid(waves(RNG, 60), sample_names=list(DAYS))
    assert next_lags(curves[:-7], [7, 14]).equals(lag(curves, [7, 14])[0][-1])


def test_a_back_test_refuses_a_wrong_order_or_start():
    with pytest.raises(ValueError, match="time order"):
        rolling_forecast(Ridge(), TABLE[::-1], TABLE["a"][::-1], 30)
    with pytest.raises(ValueError, match="inside the series"):
        rolling_forecast(Ridge(), TABLE, TABLE["a"], "2030-01-01")


@pytest.mark.parametrize(
    ("names", "step"),
    [
        (DAYS[:32], None),  # The clocks go forward.
        (DAYS[:32], "D"),
        (DAYS.delete(20) + pd.Timedelta(hours=6), "D"),
        (DAYS.tz_localize(None).delete(20), None),
        (pd.date_range("2024-03-30 20:00", periods=7, freq="h", tz="CET"), None),
        (pd.bdate_range("2024-01-01", periods=11), None),
        (pd.date_range("2023-09-30", periods=7, freq="ME"), None),
        (pd.date_range("2023-09-30", periods=7, freq="ME"), "M"),
        (pd.date_range("2023-01-01", periods=7, freq="QS"), None),
        (pd.date_range("2024-01-03", periods=7, freq="7D"), "W"),
        (pd.period_range("2024-01", periods=7, freq="M"), None),
        ([datetime.date(2024, 1, k) for k in range(1, 8)], None),
        (range(10, 80, 10), None),
        ([None] * 7, None),
    ],
)
def test_the_next_row_is_the_one_that_lag_will_give(names, step):
    curves = grid(waves(RNG, len(names)), sample_names=list(names))
    ours, expected = (
        next_lags(curves[:-1], [1, 3], step),
        lag(curves, [1, 3], step=step),
    )
    assert ours.equals(expected[0][-1])
    assert ours.sample_names == curves.sample_names[-1:]


def test_the_next_row_needs_its_predecessors():
    curves = grid(waves(RNG, 59), sample_names=list(DAYS.delete(53)))
    with pytest.raises(ValueError, match="no predecessor at lag 7"):
        next_lags(curves, [1, 7])


def test_the_absolute_error_is_the_mean_over_the_observed_points():
    values, other = RNG.normal(size=(2, 5, 24, 2))
    error = mean_absolute_error(
        FDataGrid(values, range(24)), FDataGrid(other, range(24))
    )
    assert error == pytest.approx(np.abs(values - other).mean())
    values[0, 3:9] = np.nan
    assert mean_absolute_error(
        grid(values), grid(np.nan_to_num(values) + 2)
    ) == pytest.approx(2)
