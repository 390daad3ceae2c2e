"""Numbers as users hold them, new rows, refusals, and life in scikit-learn."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skfda_nrrr import TimeVaryingReducedRankRegression
from skfda_nrrr.datasets import make_time_varying_regression

X, Y, _ = make_time_varying_regression(
    120, n_predictors=4, n_responses=3, noise=0.5, random_state=0
)
U = np.random.default_rng(0).normal(size=(120, 2))
DATES = pd.date_range("2020-01-01", periods=120, name="day")


def fitted(*data, model="A", **options):
    estimator = TimeVaryingReducedRankRegression(model=model, **options)
    return estimator.fit(*(part[:100] for part in data))


def forecasts(*data, **options):
    """Return the forecasts of the last rows, with their bounds."""
    new = (part[100:] for part in data)
    return np.array(
        fitted(*data, **options).predict_one_step(*new, return_interval=True)
    )


def frames():
    return (
        pd.DataFrame(X, DATES, list("abcd")),
        pd.DataFrame(Y, DATES, ["<b>", "$p$", "_q"]),
        pd.DataFrame(U, DATES, ["u", "v"]),
    )


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@given(st.sampled_from("AB"), st.lists(st.integers(-9, 9), min_size=9, max_size=9))
@pytest.mark.slow
def test_the_unit_of_any_column_changes_only_units(model, powers):
    x_units, y_units, u_units = np.split((-7.0) ** np.array(powers), [4, 7])
    plain = fitted(X, Y, U, model=model)
    scaled = fitted(X * x_units, Y * y_units, U * u_units, model=model)

    assert scaled.rank_ == plain.rank_
    for ours, expected in [
        (scaled.coefficients(), plain.coefficients()),
        (
            np.ptp(scaled.coefficient_band(), axis=0)
            * np.sign(np.outer(y_units, x_units)),
            np.ptp(plain.coefficient_band(), axis=0),
        ),
    ]:
        assert_allclose(ours * x_units / y_units[:, None], expected, atol=1e-6)
    jacobian = 100 * np.log(np.abs(y_units)).sum()
    assert scaled.log_likelihood_ + jacobian == pytest.approx(plain.log_likelihood_)


def test_common_units_change_nothing_without_scaling(model):
    scaled = forecasts(X * 1e-6, Y * 1e9, model=model, scale=False)
    assert_allclose(scaled / 1e9, forecasts(X, Y, model=model, scale=False), atol=1e-6)


@pytest.mark.parametrize("origin", ["mean", "free"])
@pytest.mark.slow
def test_large_offsets_cost_no_accuracy(model, origin):
    moved = forecasts(X + 1e8, Y - 1e8, U + 1e8, model=model, origin=origin)
    assert_allclose(
        moved + 1e8, forecasts(X, Y, U, model=model, origin=origin), atol=1e-4
    )


def test_constant_and_repeated_columns_change_nothing(model):
    def padded(columns):
        return np.column_stack([columns, np.full(120, 0.1), -3 * columns[:, 0]])

    clean = forecasts(X, Y, U, model=model)
    messy = forecasts(padded(X), padded(Y), padded(U), model=model)
    assert_allclose(messy[..., :3], clean, atol=1e-6)
    assert_allclose(messy[..., 3], 0.1)
    assert_allclose(messy[0, :, 4], -3 * clean[0, :, 0], atol=1e-5)


def test_a_total_column_is_forecast_as_the_total(model):
    ours = forecasts(X, np.column_stack([Y, Y.sum(axis=1)]), model=model)[0]
    assert_allclose(ours[:, 3], ours[:, :3].sum(axis=1), atol=1e-10)
    assert_allclose(ours[:, :3], forecasts(X, Y, model=model)[0], atol=0.25)


@pytest.mark.parametrize("dtype", [np.int16, np.float32, object])
@pytest.mark.slow
def test_number_types_do_not_matter(dtype):
    x, y = np.rint(X * 1000), np.rint(Y * 1000)
    assert_allclose(forecasts(x.astype(dtype), y.astype(dtype)), forecasts(x, y))


@pytest.mark.slow
def test_a_missing_row_hides_its_predictors(model):
    y = changed(Y, [0, 40, 41, 99, 105], np.nan)
    wild = changed(X, [0, 40, 41, 99], 1e3)
    expected = forecasts(X, y, model=model)

    assert_allclose(forecasts(wild, y, model=model), expected, atol=1e-8)
    assert_allclose(forecasts(X, np.ma.masked_invalid(y), model=model), expected)
    nullable = pd.DataFrame(y).convert_dtypes()
    assert_allclose(forecasts(X, nullable, model=model), expected)
    assert np.isfinite(fitted(X, y, model=model).score(X[100:], y[100:]))


def test_a_forecast_sees_neither_its_own_row_nor_later_ones(model):
    fit = fitted(X, Y, model=model)
    before = pickle.dumps(fit)
    plain = fit.predict_one_step(X[100:], Y[100:])
    tampered = fit.predict_one_step(X[100:], changed(Y[100:], 10, 99.0))

    assert_array_equal(tampered[:11], plain[:11])
    assert not np.allclose(tampered[11], plain[11])
    assert pickle.dumps(fit) == before


def test_updates_row_by_row_give_the_one_step_forecasts(model):
    fit, at_once = fitted(X, Y, U, model=model), fitted(X, Y, U, model=model)
    expected = fit.predict_one_step(X[100:], Y[100:], U[100:])
    for t in range(100, 120):
        assert_allclose(fit.predict(X[[t]], U[t])[0], expected[t - 100])
        fit.update(X[t], Y[t], U[t])

    assert_allclose(fit.fitted_values("predicted")[100:], expected)
    assert_allclose(fit.states(), at_once.update(X[100:], Y[100:], U[100:]).states())
    assert fit.index_.equals(pd.RangeIndex(120))


@pytest.mark.parametrize("origin", ["zero", "mean", "free"])
@pytest.mark.slow
def test_the_attributes_rebuild_the_fit(model, origin):
    x = X + 2
    fit = fitted(x, Y, U, model=model, origin=origin)
    extra = U @ fit.exog_coef_.T
    assert_allclose(fit.predict(x, U), fit.intercept_ + x @ fit.coef_.T + extra)
    for kind in "predicted", "filtered", "smoothed":
        path, product = (
            fit.coefficients(kind),
            fit.states(kind) @ fit.constant_factor_.T,
        )
        assert_allclose(path, product if model == "A" else product.mT, atol=1e-12)
        signal = fit.intercepts(kind) + np.einsum("tpq,tq->tp", path, x[:100])
        assert_allclose(fit.fitted_values(kind), signal + extra[:100])


def test_dataframes_keep_names_and_index_in_any_column_order():
    x, y, u = frames()
    fit = fitted(x, y, u)
    new = [part.iloc[100:, ::-1] for part in (x, y, u)]
    expected = pd.DataFrame(forecasts(X, Y, U)[0], DATES[100:], y.columns)

    pd.testing.assert_frame_equal(fit.predict_one_step(*new), expected)
    fit.update(*(part.iloc[0] for part in new))
    paths = fit.coefficients(as_frame=True)
    assert paths.index.equals(DATES[:101])
    assert paths.index.name == "day"
    assert_array_equal(paths["_q", "b"], fit.coefficients()[:, 2, 1])
    assert_array_equal(fit.states(as_frame=True)["_q", 1], fit.states()[:, 2, 1])
    assert list(fit.feature_names_in_) == list("abcd")


def test_unlabelled_rows_continue_a_numbered_index():
    fit = fitted(pd.DataFrame(X)[10:], pd.DataFrame(Y)[10:]).update(X[110:], Y[110:])
    assert list(fit.index_) == list(range(10, 120))


def test_one_response_keeps_its_form():
    x, y, _ = frames()
    assert fitted(X, Y[:, 0]).update(X[100], Y[100, 0]).predict(X).shape == (120,)
    prediction = fitted(x["a"], y["_q"]).predict(x["a"])
    assert (prediction.name, prediction.index.equals(DATES)) == ("_q", True)


def test_the_summary_lists_each_rank():
    fit = fitted(X, changed(Y, 3, np.nan)).update(X[100:], Y[100:])
    text = repr(fit.summary())
    assert "120 (99 fitted, 1 missing)" in text
    assert f"converged in {fit.n_iter_} iterations" in text
    assert all(f"{bic:.5g}" in text for bic in fit.selection_results_["bic"])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((X[:3], Y[:3]), {}, "Too few rows"),
        ((X, Y * np.nan), {}, "y is observed in 0"),
        (
            (X[:8], Y[:8]),
            {"model": "A", "noise_covariance": "full"},
            "Too few rows.*'diagonal'",
        ),
        ((X[1:], Y), {}, "X has 119 samples and y has 120"),
        ((X, Y, U[1:]), {}, "exog has 119"),
        ((changed(X, (5, 2), np.nan), Y), {}, "Sample 5 of X has NaN in column 2"),
        ((X, Y, changed(U, 7, np.nan)), {}, "Sample 7 of exog has NaN"),
        ((X, changed(Y, 9, np.inf)), {}, "Sample 9 of y has an infinite"),
        ((X * 0 + 1, Y), {}, "X is constant"),
        ((X, U, U), {"model": "A"}, "explained by exog"),
        ([part[::-1] for part in frames()], {}, "not in time order"),
        ((pd.DataFrame(X), pd.DataFrame(Y)[::-1]), {}, "in different orders"),
        ((frames()[0].reset_index(), Y), {}, "'day' of X holds datetime"),
        ((X, Y), {"rank": 4}, "at most 3"),
        ((X, Y), {"model": "full", "rank": 2}, "no rank"),
        ((X, Y), {"rank": 0}, "positive integer"),
        ((X, Y), {"rank": []}, "positive integer"),
        ((X, Y), {"model": "C"}, "model must be"),
        ((X, Y), {"origin": "mean", "fit_intercept": False}, "needs fit_intercept"),
        ((X, Y), {"init": {"drift_covariance": 1}}, "one rank"),
        ((X, Y), {"rank": 2, "init": {"Sigma": 1}}, "unknown keys"),
        ((X, Y), {"rank": 2, "init": {"drift_covariance": -1}}, "positive definite"),
        ((X, Y), {"rank": 2, "init": {"constant_factor": np.eye(2)}}, r"\(4, 2\)"),
        (
            (X, Y),
            {
                "rank": 2,
                "model": "B",
                "init": {"drift_covariance": 1, "initial_covariance": np.diag([1, 2])},
            },
            "multiple of",
        ),
    ],
)
def test_a_refused_fit_names_the_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        TimeVaryingReducedRankRegression(**options).fit(*data)


def test_refused_calls_leave_the_model_as_it_was():
    x, y, u = frames()
    fit = fitted(x, y, u)
    expected = fit.fitted_values()
    for message, call in {
        "fitted with exog": lambda: fit.update(x[100:], y[100:]),
        "has seen rows up to": lambda: fit.update(x[99:], y[99:], u[99:]),
        "at fit it was": lambda: fit.predict(x.rename(columns=str.upper), u),
        "expecting 4": lambda: fit.predict(X[:, :3], U),
        "Too few rows": lambda: fit.fit(X[:2], Y[:2]),
        "kind must be": lambda: fit.states("smooth"),
        "level must be": lambda: fit.coefficient_band(level=90),
        "Use coefficients": fit.surface,
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    pd.testing.assert_frame_equal(fit.fitted_values(), expected)
    with pytest.raises(NotFittedError):
        TimeVaryingReducedRankRegression().update(X, Y)


def test_the_model_shares_no_memory_with_its_input(tmp_path):
    x, y = X.copy(), Y.copy()
    fit = fitted(x, y)
    assert_array_equal(np.hstack([x, y]), np.hstack([X, Y]))
    expected = fit.fitted_values()
    x[:], y[:] = 0, 0
    joblib.dump(fit, tmp_path / "model")
    assert_allclose(
        joblib.load(tmp_path / "model", mmap_mode="r").fitted_values(), expected
    )


def test_a_pipeline_is_searched_forward_in_time():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), TimeVaryingReducedRankRegression()),
        {"timevaryingreducedrankregression__rank": [1, 2]},
        cv=TimeSeriesSplit(2, test_size=15),
    )
    assert search.fit(X, Y).best_estimator_[-1].rank_ == 2
