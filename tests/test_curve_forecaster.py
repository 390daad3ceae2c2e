"""Forecasts of several steps, against known laws and against their own slow loop."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skfda import FDataGrid
from skfda.representation.basis import BSplineBasis, VectorValuedBasis

from skfda_nrrr import CurveForecaster, plotting
from skfda_nrrr._time_varying.full.family import FilterFamily

T = np.linspace(0, 1, 8)
DAYS = pd.date_range("2023-01-02", periods=400)


def curves(values, names=None):
    return FDataGrid(values, T, sample_names=None if names is None else list(names))


def load(n, seed=0):
    """Return two variables with a weekend, a wandering level and an effect of heat."""
    rng = np.random.default_rng(seed)
    heat = rng.normal(size=(n, 1)) + rng.normal(size=(n, 1)) * T
    level = 20 - 4 * (np.arange(n) % 7 > 4) + 0.2 * rng.normal(size=n).cumsum()
    y = (level[:, None] + 2 * heat)[..., None] * [1, 30]
    return y + rng.normal(size=y.shape) * [0.2, 6], heat


def everything(model, horizon, X=None):
    parts = model.forecast(horizon, X), *model.forecast_band(horizon, X)
    return np.array([part.data_matrix for part in parts])


def test_a_back_test_is_the_loop_of_forecasts_and_updates():
    y, heat = load(120)
    y[95:99, :, 1], y[104, 2:5] = np.nan, np.nan
    series, X = curves(y, DAYS[:120]), curves(heat)
    result = CurveForecaster().backtest(series, X, start=DAYS[90], horizon=10)
    model, made = CurveForecaster().fit(series[:90], X[:90]), []
    for now in range(90, 111):
        made.append(everything(model, 10, X[now : now + 10]))
        model = pickle.loads(pickle.dumps(model.update(series[now], X[now])))
    (forecast, lower, upper), origins = np.swapaxes(made, 0, 1), np.arange(90, 111)
    for step, own in result.forecasts.items():
        assert_allclose(own.data_matrix, forecast[:, step - 1], rtol=1e-6)
        assert own.sample_names[0] == DAYS[89 + step]
    truth = y[origins[:, None] + np.arange(10)]
    held = ((lower <= truth) & (truth <= upper)).sum((0, 2, 3))
    assert_allclose(result.errors["coverage"], held / np.isfinite(truth).sum((0, 2, 3)))
    assert_allclose(result.errors["mae"], np.nanmean(abs(truth - forecast), (0, 2, 3)))
    assert len(result.plot().axes) == 2


def test_no_forecast_depends_on_a_later_row():
    y, heat = load(130)
    other = np.concatenate([y[:110], -5 * y[110:]])
    first, second = (
        CurveForecaster().backtest(curves(one), heat[:, 0], start=100, horizon=12)
        for one in (y, other)
    )
    for step in range(1, 13):
        a, b = first.forecasts[step].data_matrix, second.forecasts[step].data_matrix
        assert_array_equal(a[:11], b[:11])
        assert not np.allclose(a[11], b[11])


def test_a_filter_forecasts_rows_ahead_from_its_state_before_each_row():
    rng = np.random.default_rng(0)
    design, y = rng.normal(size=(1, 30, 3)), rng.normal(size=(30, 2, 4))
    family = FilterFamily.fit(design, np.ones((30, 1)), y, [0, 0.1], True)
    features = family.features(design, np.ones((30, 1)))
    made = family.run(features[:, :25], y[:25], ahead=features[:, 5:])[1].forecasts
    slow = family.run(features[:, :20], y[:20])[0].predict(features[:, [25]], 2)
    assert_allclose(made[:, 20, 0], slow[:, 0])


def test_earlier_calls_and_units_change_nothing():
    y = load(120)[0]
    early, late = (CurveForecaster().fit(curves(v[:80])) for v in (y, y * [1e6, 1e-6]))
    early.forecast(20)
    early.update(curves(y[80:]))
    late.update(curves(y[80:100] * [1e6, 1e-6])).update(curves(y[100:] * [1e6, 1e-6]))
    assert_allclose(
        everything(late, 20) / [1e6, 1e-6], everything(early, 20), rtol=1e-4
    )


def test_what_is_known_in_advance_helps_at_every_step():
    y, heat = load(300)
    told, blind = (
        CurveForecaster().backtest(curves(y), X, start=200, horizon=7).errors["rmse"]
        for X in (curves(heat), None)
    )
    assert (told < 0.4 * blind).all()


def test_errors_and_bands_are_those_of_an_autoregression():
    noise, y = np.random.default_rng(0).normal(size=(2500, 8)), np.zeros((2500, 8))
    for t in range(1, 2500):
        y[t] = 0.8 * y[t - 1] + noise[t]
    errors = CurveForecaster().backtest(curves(y), start=1000, horizon=6).errors
    best = np.sqrt(np.cumsum(0.64 ** np.arange(6)))
    assert_allclose(errors["rmse"], best, rtol=0.05)
    assert_allclose(errors["coverage"], 0.9, atol=0.025)


def test_an_absent_day_is_a_day_of_gaps_and_widens_the_band():
    y, kept = load(100)[0], np.setdiff1d(np.arange(100), [20, 21, 60, 97])
    gappy = np.where(np.isin(np.arange(100), kept)[:, None, None], y, np.nan)
    model = CurveForecaster().fit(curves(y[kept], DAYS[kept]))
    padded = CurveForecaster().fit(curves(gappy, DAYS[:100]))
    assert_allclose(everything(model, 7), everything(padded, 7), rtol=1e-3)
    before = everything(model, 7)
    after = everything(model.update(curves(y[:1] * np.nan, DAYS[[106]])), 7)
    assert model.forecast(1).sample_names == (DAYS[107],)
    assert np.mean(after[2] - after[1]) > np.mean(before[2] - before[1])


def test_a_spike_moves_little_and_a_jump_is_followed():
    y = load(140)[0]
    spiked, shifted = y.copy(), y + 200 * (np.arange(140) >= 100)[:, None, None]
    spiked[105, 3, 0] = 5000
    clean, moved, jumped = (
        CurveForecaster().fit(curves(y[:100])).update(curves(v[100:end])).forecast(7)
        for v, end in [(y, 106), (spiked, 106), (shifted, 140)]
    )
    assert np.abs((moved - clean).data_matrix[..., 0]).max() < np.ptp(y[..., 0])
    assert jumped.data_matrix[..., 0].mean() == pytest.approx(220, abs=10)


def test_a_trend_goes_on_while_a_sensor_is_dead():
    y = np.arange(50.0)[:, None] + np.random.default_rng(0).normal(0, 0.3, (50, 8))
    y[42:] = np.nan
    assert_allclose(
        CurveForecaster().fit(curves(y)).forecast(1).data_matrix, 50, atol=1
    )


def test_white_noise_seldom_has_a_season():
    draws = np.random.default_rng(0).normal(size=(20, 60, 2)) @ [1 + 0 * T, T / 3]
    assert sum(CurveForecaster().fit(curves(y)).season_ > 1 for y in draws) <= 4


def test_a_series_that_was_never_negative_stays_so():
    rain = np.maximum(np.random.default_rng(0).normal(-1, 1, size=(80, 8)), 0)
    assert everything(CurveForecaster().fit(curves(rain)), 5).min() == 0
    assert everything(CurveForecaster().fit(curves(rain - 1e-3)), 5).min() < -0.01


@pytest.mark.parametrize(
    ("names", "season"),
    [
        (DAYS, 7),
        (DAYS.date, 7),
        (pd.bdate_range("2023-01-04", periods=99), 5),
        (pd.date_range("2023-01-01", periods=99, tz="Europe/Berlin"), 7),
        (pd.date_range("2023-03-23", periods=99, freq="h", tz="Europe/Berlin"), 24),
        (pd.date_range("2000-01-31", periods=99, freq="ME"), 12),
        (pd.date_range("2000-01-01", periods=99, freq="QS"), 4),
        (pd.date_range("2000-01-02", periods=99, freq="4W"), 1),
        (pd.period_range("2000-01", periods=99, freq="M"), 12),
        (DAYS.strftime("%Y%m%d").astype(int), 7),
        (range(1900, 2395, 5), 1),
        ([str(year) for year in range(1900, 1999)], 1),
    ],
)
def test_forecasts_are_named_for_their_times(names, season):
    y, names = np.random.default_rng(0).normal(size=(82, 8)), list(names)
    model = CurveForecaster().fit(curves(y[:80], names[:80]))
    model.update(curves(y[80:], names[80:82]))
    assert list(model.forecast(5).sample_names) == names[82:87]
    assert model.season_ == season


def test_curves_in_a_basis_and_the_plot():
    y = curves(load(60)[0], DAYS[:60])
    basis = VectorValuedBasis([BSplineBasis((0, 1), 5)] * 2)
    model = CurveForecaster().fit(y.to_basis(basis))
    axes = plotting.plot_forecast(model, 3).axes
    drawn = axes[1].lines[1].get_ydata()
    assert_allclose(
        drawn[~np.isnan(drawn)], model.forecast(3).data_matrix[..., 1].ravel()
    )
    assert "7 steps" in repr(model.summary())


Y, HEAT = curves(load(40)[0], DAYS[:40]), load(45)[1][:, 0]
NEXT = curves(load(1)[0], DAYS[40:41])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit(Y[:5]), "too short"),
        (lambda m: m.fit(Y).forecast(21), "at most 20"),
        (lambda m: m.fit(Y[::-1]), "not in time order"),
        (lambda m: m.fit(Y[[0, *range(40)]]), "repeat"),
        (lambda m: m.fit(Y).update(Y[-1]), "do not follow"),
        (lambda m: m.fit(Y * 0), "never changes"),
        (lambda m: m.fit(Y, HEAT[:40]).forecast(3), "fitted with X"),
        (lambda m: m.fit(Y).forecast(3, HEAT[:3]), "without X"),
        (lambda m: m.fit(Y, HEAT[:40]).forecast(3, HEAT[:2, None]), "does not cover"),
        (lambda m: m.fit(Y, HEAT[:40]).forecast(3, HEAT[:, None]), "no dates"),
        (lambda m: m.fit(Y, pd.DataFrame(HEAT[:40], DAYS[5:45])), "its own date"),
        (lambda m: m.fit(Y, HEAT[:40]).update(NEXT, np.array([-9999.0])), "9999"),
        (lambda m: m.backtest(Y, start=38, horizon=5), "Start earlier"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(CurveForecaster())
