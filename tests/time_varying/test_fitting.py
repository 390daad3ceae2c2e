"""EM, the choice of rank and origin, and what a fit recovers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from skfda_nrrr import TimeVaryingReducedRankRegression
from skfda_nrrr._time_varying.em import take_step, with_best_exog
from skfda_nrrr._time_varying.fitting import LOW_RANK as MODELS
from skfda_nrrr._time_varying.start import Starts
from skfda_nrrr._time_varying.state_space import Noise, Timeline
from skfda_nrrr.datasets import make_time_varying_regression

from . import references


def series_with_gaps(model, seed):
    X, y, _ = make_time_varying_regression(
        80, n_predictors=4, n_responses=3, model=model, random_state=seed
    )
    observed = np.arange(80) % 9 > 0
    exog = np.column_stack([np.ones(80), X[:, 0] + np.cos(np.arange(80))])
    exog[observed] = np.linalg.qr(exog[observed]).Q * np.sqrt(observed.sum())
    return Timeline(X, (y + exog[:, :1]) * observed[:, None], exog, observed)


@settings(max_examples=20)
@given(st.sampled_from("AB"), st.booleans(), st.integers(1, 3), st.integers(0, 999))
def test_unguarded_em_never_lowers_the_likelihood(model, diagonal, rank, seed):
    series = series_with_gaps(model, seed)
    step = take_step(Starts(series, MODELS[model], diagonal).static(rank), series)
    for _ in range(15):
        previous, step = step, take_step(step.plain_update(), series)
        assert step.log_likelihood > previous.log_likelihood


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.slow
def test_em_ends_at_a_maximum_in_every_parameter(model, diagonal):
    series = series_with_gaps(model, seed=1)
    step = take_step(Starts(series, MODELS[model], diagonal).static(2), series)
    for _ in range(400):
        step = take_step(with_best_exog(step.bold_update(), series), series)
    best = step.parameters

    for size in 1e-3, -1e-3:
        root = best.noise.root()
        root = root * (1 + size * np.arange(1, 4))
        nudges = {
            "factor": best.factor + size * np.cos(best.factor * 9),
            "exog_coef": best.exog_coef + size,
            "drift": best.drift * (1 + size),
            "prior": best.prior * (1 + size),
            "noise": Noise.nearest(root**2 if diagonal else root @ root.T),
        }
        for name, value in nudges.items():
            moved = take_step(replace(best, **{name: value}), series)
            assert moved.log_likelihood < step.log_likelihood, name


@pytest.mark.parametrize("name", references.NAMES)
@pytest.mark.slow
def test_the_published_origin_forecasts_as_well_as_r(name):
    reference = references.load(name)
    fit = TimeVaryingReducedRankRegression(model=reference["model"], origin="zero")
    fit.fit(*references.rows(reference))
    X, y, exog = references.rows(reference, held_out=True)

    assert fit.rank_ == 2
    error = np.mean((fit.predict_one_step(X, y, exog) - y) ** 2)
    assert error < 1.05 * reference["forecast_mse"]
    assert (np.diff(fit.log_likelihood_path_) >= 0).all()
    assert fit.bic_ == fit.selection_results_["bic"].min()


@pytest.mark.parametrize(("model", "n_series"), [("A", 50), ("B", 20)])
@pytest.mark.slow
def test_bic_finds_the_rank_of_most_breaks(model, n_series):
    n_right = 0
    for seed in range(n_series):
        X, y, _ = make_time_varying_regression(
            model=model, autoregressive=True, random_state=seed
        )
        n_right += TimeVaryingReducedRankRegression(model=model).fit(X, y).rank_ == 2
    assert n_right >= 0.8 * n_series


def test_a_coefficient_that_changes_sign_is_found(model):
    X, _, truth = make_time_varying_regression(
        200, n_predictors=8, rank=1, drift="constant", random_state=0
    )
    signal = truth.signal * np.repeat([1, -1], 100)[:, None]
    y = signal + np.random.default_rng(0).normal(0, 0.3, signal.shape)
    fit = TimeVaryingReducedRankRegression(model=model).fit(X, y)

    assert fit.rank_ == 1
    assert np.mean((fit.fitted_values() - signal) ** 2) < 0.15 * np.mean(signal**2)


@pytest.mark.parametrize("missing", [0, 0.25])
@pytest.mark.slow
def test_extra_regressors_noise_and_drift_are_recovered(model, missing):
    noise = 0.2 * 0.6 ** np.abs(np.subtract.outer(range(5), range(5)))
    X, y, truth = make_time_varying_regression(
        3000, model=model, drift="random_walk", noise=noise, random_state=0
    )
    random = np.random.default_rng(0)
    exog, effects = random.normal(size=(3000, 3)) + X[:, :3], random.normal(size=(5, 3))
    y[random.random(y.shape) < missing] = np.nan
    fit = TimeVaryingReducedRankRegression(2, model).fit(
        X, y + exog @ effects.T + 7, exog
    )

    assert_allclose(fit.exog_coef_, effects, atol=0.03)
    assert_allclose(fit.intercept_, 7, atol=0.05)
    assert_allclose(fit.noise_covariance_, noise, atol=0.02)
    sizes = np.sum(fit.drift_scale_**2) * np.sum(
        fit.constant_factor_ @ fit.drift_covariance_ * fit.constant_factor_
    )
    true_steps = np.square(np.diff(truth.coefficients, axis=0)).sum(axis=(1, 2))
    assert sizes == pytest.approx(true_steps.mean(), rel=0.3)


@pytest.mark.parametrize(
    ("centre", "offset", "origin"), [(3, 0, "free"), (0, 50, "mean"), (3, 50, "free")]
)
@pytest.mark.slow
def test_the_origin_of_x_is_found(model, centre, offset, origin):
    X = np.random.default_rng(0).normal(centre, size=(400, 3))
    X = X if centre else X - X.mean(axis=0)
    _, y, truth = make_time_varying_regression(
        X=X, model=model, drift="smooth", noise=0.3, random_state=0
    )
    fit = TimeVaryingReducedRankRegression(model=model).fit(X + offset, y)

    assert (fit.origin_, fit.rank_) == (origin, 2)
    assert np.mean((fit.fitted_values() - truth.signal) ** 2) < 0.02


@pytest.mark.slow
def test_bands_and_intervals_hold_their_level(model):
    in_band, in_interval = [], []
    for seed in range(12):
        X, y, truth = make_time_varying_regression(
            300, model=model, drift="random_walk", noise=0.5, random_state=seed
        )
        fit = TimeVaryingReducedRankRegression(2, model).fit(X[:200], y[:200])
        lower, upper = fit.coefficient_band()
        in_band.append(
            (lower < truth.coefficients[:200]) & (truth.coefficients[:200] < upper)
        )
        _, lower, upper = fit.predict_one_step(
            X[200:], y[200:], return_interval=True, level=0.8
        )
        in_interval.append((lower < y[200:]) & (y[200:] < upper))
    assert np.mean(in_band) == pytest.approx(0.9, abs=0.04)
    assert np.mean(in_interval) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(("p", "q"), [(1, 1), (1, 4), (2, 9), (6, 1), (90, 3)])
@pytest.mark.slow
def test_any_shape_is_followed(model, p, q):
    X, y, truth = make_time_varying_regression(
        80,
        n_responses=p,
        n_predictors=q,
        rank=1,
        model=model,
        drift="smooth",
        noise=0.1,
        random_state=0,
    )
    fit = TimeVaryingReducedRankRegression(model=model).fit(X, y)

    assert fit.rank_ == 1
    assert np.mean((fit.fitted_values() - truth.signal) ** 2) < 0.1 * truth.signal.var()
    assert np.linalg.eigvalsh(fit.noise_covariance_)[0] > 1e-3


def test_data_without_noise_are_fitted_exactly(model):
    X, y, truth = make_time_varying_regression(
        drift="constant", noise=0, random_state=0
    )
    fit = TimeVaryingReducedRankRegression(model=model).fit(X, y)
    assert_allclose(fit.coef_, truth.coefficients[0], atol=1e-4)


def test_diagonal_noise_is_diagonal(model):
    X, y, _ = make_time_varying_regression(model=model, random_state=0)
    fit = TimeVaryingReducedRankRegression(2, model, noise_covariance="diagonal")
    assert np.count_nonzero(fit.fit(X, y).noise_covariance_) == 5


def test_a_chosen_rank_reaches_the_fit_of_a_fixed_one(model):
    X, y, _ = make_time_varying_regression(model=model, noise=0.5, random_state=0)
    chosen = TimeVaryingReducedRankRegression([5, 1, 2, 9], model).fit(X, y)
    fixed = TimeVaryingReducedRankRegression(2, model).fit(X, y)

    assert list(chosen.selection_results_.index) == [1, 2, 5]
    assert_allclose(chosen.coef_, fixed.coef_, atol=1e-3)


def test_a_fit_restarts_from_its_own_parameters(model):
    X, y, _ = make_time_varying_regression(model=model, random_state=0)
    X, y = X * [1, 10, 100, 1, 1], y * [5, 1, 1, 0.01, 1]
    fit = TimeVaryingReducedRankRegression(2, model, fit_intercept=False).fit(X, y)
    keys = "constant_factor drift_covariance initial_covariance noise_covariance"
    init = {key: getattr(fit, f"{key}_") for key in keys.split()}
    best = fit.log_likelihood_

    fit.set_params(init=init).fit(X, y)
    assert fit.log_likelihood_path_[0] == pytest.approx(best, abs=1e-6)
    for key in init:
        fit.set_params(init={key: init[key]}).fit(X, y)
        assert fit.log_likelihood_ == pytest.approx(best, abs=0.05)


def test_too_few_iterations_warn_and_keep_the_best_fit():
    X, y, _ = make_time_varying_regression(random_state=0)
    with pytest.warns(ConvergenceWarning, match="3 iterations"):
        fit = TimeVaryingReducedRankRegression(2, max_iter=3).fit(X, y)

    assert (fit.n_iter_, fit.converged_) == (3, False)
    assert fit.log_likelihood_ > fit.log_likelihood_path_[0]
    assert "did not converge in 3" in repr(fit.summary())


@pytest.mark.parametrize("with_lags", [False, True])
@pytest.mark.slow
def test_stock_indices_in_error_correction_form(data_folder, model, with_lags):
    levels = pd.read_csv(data_folder / "log2020.csv", index_col=0, parse_dates=True)
    y, X = levels.diff()[2:], levels.shift()[2:]
    parts = [X, y, levels.diff().shift()[2:]][: 2 + with_lags]
    fit = TimeVaryingReducedRankRegression(model=model)
    fit.fit(*(part[:360] for part in parts))
    errors = fit.predict_one_step(*(part[360:] for part in parts)) - y[360:]

    assert fit.converged_
    # Returns are close to unpredictable, so this bounds the cost of fitting noise.
    assert (errors**2).mean(axis=None) < 1.22 * (y[360:] ** 2).mean(axis=None)


def test_a_copy_of_a_response_fills_its_holes(model):
    X, y, _ = make_time_varying_regression(model=model, random_state=0)
    expected = TimeVaryingReducedRankRegression(2, model).fit(X, y).fitted_values()
    holed = np.column_stack([y, 10 * y[:, 0]])
    holed[::4, 0] = holed[1::4, 5] = np.nan
    fitted = TimeVaryingReducedRankRegression(2, model).fit(X, holed).fitted_values()
    assert_allclose(fitted[:, :5], expected, atol=2e-3)


def test_the_first_forecast_is_the_mean_wherever_the_origin_lies():
    rng = np.random.default_rng(0)
    x = 3000 + 10 * rng.normal(size=(100, 1)).cumsum(axis=0)
    y = (1.2 + 0.001 * rng.normal(size=100).cumsum()) * x[:, 0] + rng.normal(size=100)
    fit = TimeVaryingReducedRankRegression(origin="zero").fit(x, y)
    assert fit.fitted_values("predicted")[0] == pytest.approx(y.mean())
    assert fit.intercepts("predicted")[0] == pytest.approx(y.mean())
