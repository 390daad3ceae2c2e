"""The model of full rank, the choice of a model, and intervals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skfda_nrrr import TimeVaryingReducedRankRegression as Drifting
from skfda_nrrr import plotting
from skfda_nrrr._time_varying.full.combination import WEIGHT_DECAY, Combination
from skfda_nrrr._time_varying.full.family import FilterFamily, by_variable
from skfda_nrrr._time_varying.full.paths import LinearPaths
from skfda_nrrr._time_varying.volatility import DECAY, follow_sizes
from skfda_nrrr.datasets import make_time_varying_regression

from ..simulated import grid, waves
from . import naive

SEEDS = given(st.integers(0, 1000))
FEW = settings(max_examples=10, deadline=None, derandomize=True)


def full(**options):
    return Drifting(model="full", **options)


def walking(seed, n=200, step=0.03, p=3, d=3):
    """Return X, y and a coefficient whose every entry is a random walk."""
    rng = np.random.default_rng(seed)
    coef = rng.normal(size=(d, p)) + step * rng.normal(size=(n, d, p)).cumsum(axis=0)
    x = rng.normal(size=(n, p))
    return x, np.einsum("tdp,tp->td", coef, x) + 0.5 * rng.normal(size=(n, d)), coef


def family_of(x, y):
    fixed = np.ones((len(x), 1))
    family = FilterFamily.fit(x[None], fixed, y, [0, 0.01], True)
    return family, family.features(x[None], fixed)


@FEW
@SEEDS
def test_the_filters_match_their_twin(seed):
    x, y, _ = walking(seed, 30)
    y[7], y[12] = np.nan, 20 * y[12]
    family, features = family_of(x, y[..., None])
    made = family.run(features, y[..., None])[1]
    for k, rate in enumerate(family.rates):
        variances = family.prior[k], family.drift[k], family.first_noise / (1 + rate)
        forecasts, noises = naive.robust_filter(features[0], y, *variances, DECAY)
        assert_allclose(by_variable(made.forecasts)[k, ..., 0], forecasts, atol=1e-8)
        assert_allclose(made.noises[k, :, 0, 0], noises)


@FEW
@SEEDS
def test_the_weights_match_their_twin(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(25, 6, 1)) + rng.normal(size=(25, 6, 4)) * [1, 1, 2, 9]
    ours = Combination.even(1, 4).run(errors.transpose(2, 0, 1)[:, :, None])[1][-1, 0]
    assert_allclose(
        ours, naive.stacking_weights(errors, WEIGHT_DECAY, DECAY), atol=1e-4
    )


def test_recent_sizes_are_an_exponential_mean():
    sizes = np.array([[1.0], [3], [np.nan], [2]])
    follow_sizes(sizes[1:], 0.3, levels := np.ones((4, 1)))
    expected = pd.DataFrame(sizes).ewm(alpha=0.3, adjust=False, ignore_na=True).mean()
    assert_allclose(levels, expected)


@pytest.mark.parametrize("kind", ["predicted", "filtered", "smoothed"])
def test_paths_are_the_conditional_law_of_the_walk(kind):
    x, y, _ = walking(0, 20, d=1)
    y[7] = np.nan
    family, features = family_of(x, y[..., None])
    made, z, times = (
        family.run(features, y[..., None], True)[1],
        features[0],
        np.arange(20),
    )
    errors = np.nan_to_num(y[..., None] - by_variable(made.forecasts))
    paths = LinearPaths(family, z, made, errors, np.tile([0.0, 1], (20, 1, 1)), kind)
    means, variances = paths.states(0, np.ones(1)), paths._variances(1, 0, np.eye(4))
    walk = (
        family.prior[1]
        + (np.minimum.outer(times, times) + 1)[..., None] * family.drift[1]
    )
    among = np.einsum("sk,stk,tk->st", z, walk, z) + np.diag(made.noises[1, :, 0, 0])
    for t in 1, 7, 19:
        stop = {"predicted": t, "filtered": t + 1, "smoothed": 20}[kind]
        used = (times < stop) & (times != 7)
        with_y = (walk[t] * z)[used]
        weights = np.linalg.solve(among[np.ix_(used, used)], with_y)
        assert_allclose(means[t], y[used, 0] @ weights, atol=1e-8)
        assert_allclose(
            variances[t], walk[t, t] - np.sum(with_y * weights, 0), atol=1e-8
        )


def test_linear_results_agree_with_each_other():
    x, y, _ = walking(0)
    exog = np.random.default_rng(1).normal(size=(200, 2))
    model = full().fit(5 + x * [1, 1e6, 1e-6], y + exog @ [[1, 2, 3], [0, 0, 9]], exog)
    x = 5 + x * [1, 1e6, 1e-6]
    assert "none, as they gained nothing" in str(model.summary())
    assert_allclose(model.exog_coef_, [[1, 0], [2, 0], [3, 9]], atol=0.15)
    linear = model.intercept_ + x @ model.coef_.T + exog @ model.exog_coef_.T
    assert_allclose(model.predict(x, exog), linear, atol=1e-6)
    assert_allclose(model.coefficients()[-1], model.coef_, rtol=1e-6)
    assert_allclose(model.states(), model.coefficients())
    with pytest.raises(AttributeError, match="no factors"):
        _ = model.constant_factor_


@pytest.mark.parametrize("step", [0, 0.03])
def test_coefficient_bands_cover(step):
    shares = []
    for seed in range(12):
        x, y, coef = walking(seed, step=step)
        lower, upper = full().fit(x, y).coefficient_band()
        shares.append(np.mean((lower < coef) & (coef < upper)))
    assert 0.85 < np.mean(shares) < 0.99


def test_without_drift_it_is_as_good_as_least_squares():
    x, y, _ = walking(0, 600, 0, p=8)
    ours = full().fit(x[:300], y[:300]).predict_one_step(x[300:], y[300:])
    plain = x[300:] @ np.linalg.lstsq(x[:300], y[:300])[0]
    assert np.mean((ours - y[300:]) ** 2) < 1.03 * np.mean((plain - y[300:]) ** 2)


def test_a_spike_moves_the_state_little():
    x, y, _ = walking(0, 300)
    model, spiked = full().fit(x[:200], y[:200]), y[200:].copy()
    spiked[20] += 1000
    errors = [
        (model.predict_one_step(x[200:], own) - y[200:])[21:]
        for own in (y[200:], spiked)
    ]
    assert np.std(errors[1]) < 1.2 * np.std(errors[0])


def test_a_series_in_levels_is_forecast_like_a_random_walk():
    levels = np.random.default_rng(0).normal(0.2, 1, (400, 6)).cumsum(axis=0)
    x, y = levels[:-1], levels[1:]
    forecasts = Drifting().fit(x[:150], y[:150]).predict_one_step(x[150:], y[150:])
    assert np.mean((forecasts - y[150:]) ** 2) < 1.15 * np.mean((x - y)[150:] ** 2)


def test_a_response_that_starts_late_is_learnt():
    x, y, coef = walking(0, 400, 0)
    y[:300, 0] = np.nan
    assert_allclose(full().fit(x, y).coef_[0], coef[-1, 0], atol=0.2)


def curves(seed, n=260):
    rng = np.random.default_rng(seed)
    x, day = waves(rng, n, n_points=12), np.array(["a", "b", "c"])[np.arange(n) % 3]
    y = np.abs(x) + (day == "b")[:, None, None] + 0.2 * waves(rng, n, 2, n_points=12)
    return pd.DataFrame({"x": grid(x), "day": day}), y


def test_bends_are_used_where_they_help():
    X, y = curves(0)
    model = Drifting().fit(X[:200], grid(y[:200]))
    assert model.model_ == "full"
    assert model.score(X[200:], grid(y[200:])) > 0.85
    assert model.surface(0, "x", time=100).dim_domain == 2
    for plot in plotting.plot_selection, plotting.plot_log_likelihood:
        assert len(plot(model).axes[0].lines) == 7
    assert len(plotting.plot_coefficient_paths(model).axes) == 4


def test_the_default_paths_put_levels_after_other_clear_effects():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 6)), columns=list("abcdef"))
    X["day"] = (np.arange(300) % 7).astype(str)
    y = X[list("bcef")].sum(axis=1) + 9 * (X["day"] > "2") + rng.normal(size=300)
    figure = plotting.plot_coefficient_paths(Drifting(model="full").fit(X, y))
    assert [ax.get_title().split()[-1] for ax in figure.axes] == list("bcef")
    y -= X[list("cef")].sum(axis=1)  # Now they beat the predictors that have no effect.
    figure = plotting.plot_coefficient_paths(Drifting(model="full").fit(X, y))
    assert sum("day=" in ax.get_title() for ax in figure.axes) == 3


def test_updates_are_the_back_test_and_see_no_later_row():
    X, y = curves(0, 130)
    y[110, :, 1] = y[115] = np.nan
    model = full().fit(X[:100], grid(y[:100]))
    whole = model.predict_one_step(X[100:], grid(y[100:]), return_interval=True)
    for t in range(100, 130):
        row = X[t : t + 1]
        one = model.predict(row), *model.predict_band(row)
        for ours, expected in zip(one, whole, strict=True):
            assert_allclose(
                ours.data_matrix[0], expected.data_matrix[t - 100], atol=1e-6
            )
        model = pickle.loads(pickle.dumps(model)).update(row, grid(y[t : t + 1]))
    assert_allclose(
        model.fitted_values("predicted").data_matrix[100:],
        whole[0].data_matrix,
        atol=1e-6,
    )


def test_the_total_effect_is_that_of_raising_a_curve():
    rng = np.random.default_rng(0)
    x = waves(rng, 200, n_points=12)
    y = 3 * x + 0.1 * waves(rng, 200, n_points=12)
    total = full().fit(grid(x), grid(y)).coefficients(x_point="total", y_point=0.3)
    assert_allclose(total, 3, atol=0.1)


def test_neither_units_nor_the_reference_level_matter():
    X, y = curves(1, 120)
    other = X.assign(day=X["day"].replace("a", "z"), one=1)
    other["x"] = X["x"].array * 1e5 + 3e5
    first = full().fit(X, grid(y)).predict(X).data_matrix
    second = full().fit(other, grid(y * [1, 1e-4] + 7)).predict(other).data_matrix
    assert_allclose((second - 7) / [1, 1e-4], first, atol=1e-4)


@pytest.mark.parametrize("truth", ["A", "B"])
def test_low_rank_drift_is_left_to_its_model(truth):
    chosen = []
    for seed in range(5):
        X, y, _ = make_time_varying_regression(
            250, n_predictors=8, n_responses=8, model=truth, random_state=seed
        )
        chosen.append(Drifting().fit(X, y).model_)
    assert chosen.count(truth) >= 4


def test_drift_of_full_rank_is_left_to_the_full_model():
    model = Drifting().fit(*walking(0, 300, p=6, d=6)[:2])
    assert model.model_ == model.model_scores_.idxmin() == "full"


@pytest.mark.parametrize("name", ["A", "B", "full"])
def test_intervals_follow_the_noise(name):
    x, y, coef = walking(0, 800, 0.01)
    signal = np.einsum("tdp,tp->td", coef, x)
    y = signal + (y - signal) * np.where(np.arange(800) < 500, 1, 6)[:, None]
    model = Drifting(model=name).fit(x[:300], y[:300])
    _, lower, upper = model.predict_one_step(x[300:], y[300:], return_interval=True)
    held = (lower < y[300:]) & (y[300:] < upper)
    assert_allclose([held[:200].mean(), held[230:].mean()], 0.9, atol=0.04)
    bands = model.predict_band(x[300:301], [0.5, 0.9])
    assert_allclose(bands[0.9][1], upper[:1])
    assert np.all(bands[0.5][1] < upper[:1])


def test_points_that_are_always_zero_do_not_narrow_the_others():
    rng = np.random.default_rng(0)
    x = waves(rng, 500, n_points=20)
    y = (x + waves(rng, 500, n_points=20, decay=0)) * (np.arange(20) > 9)[:, None]
    model = full().fit(grid(x[:300]), grid(y[:300]))
    _, lower, upper = model.predict_one_step(
        grid(x[300:]), grid(y[300:]), return_interval=True
    )
    held = (lower.data_matrix < y[300:]) & (y[300:] < upper.data_matrix)
    assert held[:, 10:].mean() == pytest.approx(0.9, abs=0.025)


def test_a_hole_in_the_training_dates_hides_no_later_one():
    x, y, _ = walking(0, 150, 0.1)
    x, y = (pd.DataFrame(own, pd.date_range("2020", periods=150)) for own in (x, y))
    kept = np.r_[:40, 70:140]
    assert (
        len(full().fit(x.iloc[kept], y.iloc[kept]).update(x[149:], y[149:]).index_)
        == 120
    )


def test_intervals_hold_the_noise_that_the_basis_leaves_out():
    rng = np.random.default_rng(0)
    x = waves(rng, 200, n_points=300)
    y = x + rng.normal(size=x.shape)
    model = full().fit(grid(x[:150]), grid(y[:150]))
    _, lower, upper = model.predict_one_step(
        grid(x[150:]), grid(y[150:]), return_interval=True
    )
    held = (lower.data_matrix < y[150:]) & (y[150:] < upper.data_matrix)
    assert held.mean() == pytest.approx(0.9, abs=0.02)
