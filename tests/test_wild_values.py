"""One value must not decide a fit, and heavy tails are no fault."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import (
    ScalarOnFunctionRegression,
    bootstrap_surfaces,
    permutation_test,
    predictor_importance,
)
from skfda_nrrr._data.inputs import read_input
from skfda_nrrr._data.samples import Samples
from skfda_nrrr._guesses.screening import screen
from skfda_nrrr._nested import chunks

from .simulated import grid, thinned, waves
from .test_rules import X, Y, cases


@cases()
@pytest.mark.parametrize("side", "xy")
def test_a_wild_value_is_named_and_changes_little(case, side):
    values = (X if side == "x" else Y).copy()
    values[17, 1, 0] = -9999
    given = {side: getattr(case, side)(values)}
    if np.abs(getattr(given[side], "data_matrix", given[side])).max() < 9999:
        return  # A class has no size.
    has_point = not (case.takes_arrays or (side == "y" and case.is_scalar))
    message = "Sample 17 of .* -9999" + " at the point 0.0909" * has_point
    with pytest.warns(UserWarning, match=message) as caught:
        fit = case.fit(**given)
    assert caught[0].filename.endswith("test_rules.py")
    clean = case.fit().score(case.x(), case.y())
    assert fit.score(case.x(), case.y()) > clean - 0.05


@pytest.mark.parametrize("fault", ["several", "whole curve", "irregular", "covariate"])
def test_other_kinds_of_wild_value(fault):
    rng = np.random.default_rng(0)
    x, age = waves(rng, 300, 2), rng.normal(size=300)
    y = x[:, 20, 0] + age + rng.normal(0, 0.1, 300)
    clean = pd.DataFrame({"x": grid(x[200:]), "age": age[200:]})
    x, age = x[:200], age[:200].copy()
    if fault == "several":
        x[[3, 50, 120], [4, 9, 30], 1] = -9999
    elif fault == "covariate":
        age[3] = 999
    else:
        x[3] *= 1000
    curves = thinned(grid(x), rng, 20, 30) if fault == "irregular" else grid(x)
    with pytest.warns(UserWarning, match=r"Sample (3|50|120) of X"):
        model = ScalarOnFunctionRegression().fit(
            pd.DataFrame({"x": curves, "age": age}), y[:200]
        )
    assert model.score(clean, y[200:]) > 0.97


def test_a_wild_value_in_a_chunk(monkeypatch):
    monkeypatch.setattr(chunks, "_RESERVOIR_SAMPLES", (40, 40))
    x = waves(np.random.default_rng(0), 400)
    y, wild, model = x[:, ::-1], x.copy(), Nested(cv=3)
    wild[250, 7] = 1e5
    with pytest.warns(UserWarning, match="Sample 250 of X"):
        model.fit_chunks(
            (grid(wild[k : k + 50]), grid(y[k : k + 50])) for k in range(0, 400, 50)
        )
    assert model.score(grid(x), grid(y)) > 0.99
    assert clone(model).fit(grid(x), grid(y)).score(grid(x), grid(y)) > 0.99


@pytest.mark.parametrize("n", [20, 200])
def test_heavy_tails_and_rare_events_stay_quiet(n):
    rng, n_found = np.random.default_rng(0), 0
    for _ in range(50):
        prices = np.exp(1.5 * waves(rng, n))
        rain = rng.gamma(0.3, 10, prices.shape) * (rng.random(prices.shape) < 0.2)
        x = np.dstack([prices, rain, rng.standard_t(2, prices.shape)])
        y = np.column_stack([rng.lognormal(0, 1.5, n), np.arange(n) == 3])
        with warnings.catch_warnings(action="ignore"):
            samples = Samples.of(read_input(grid(x), "X"), read_input(y, "y"))
            n_found += screen(samples, True)[1].wild.any()
    assert n_found <= 2  # Two tests at 1% each.


def explained_extremes(rng, n=200):
    x, noise, rare = waves(rng, n), rng.normal(0, 0.1, n), np.arange(n) % 25 == 0
    y, dose = x[:, 9, 0] + noise, rng.uniform(0, 0.1, n) + rare * rng.uniform(9, 30, n)
    return grid(x), {
        "rare dose": (dose, y + dose),
        "saturating dose": (dose, y + 20 * np.tanh(dose)),
        "idle dose": (dose, y),
        "one large dose": (one := dose * (~rare | (np.arange(n) == 0)), y + 3 * one),
        "noisy arm": (rare, y + 100 * noise * rare),
        "one flagged sample": (np.arange(n) == 4, y + 50 * (np.arange(n) == 4)),
        "threshold": (noise**2, noise + 30 * (y > np.quantile(y, 0.95))),
    }


@pytest.mark.parametrize("name", explained_extremes(np.random.default_rng(0))[1])
def test_extremes_that_a_model_can_explain_are_data(name):
    curves, examples = explained_extremes(np.random.default_rng(1))
    z, y = examples[name]
    model = ScalarOnFunctionRegression().fit(pd.DataFrame({"x": curves, "z": z}), y)
    assert not model.guesses_["wild"].any()


def test_slips_within_the_range_of_y_are_found_and_the_summary_names_them():
    rng = np.random.default_rng(0)
    x = waves(rng, 120)
    y = 4 + x[:, 9, 0] + rng.normal(0, 0.03, 120)
    y[[5, 60]] = y[[60, 5]] + [2, -2]
    with pytest.warns(UserWarning, match="Sample 5 of .*1 more"):
        model = ScalarOnFunctionRegression().fit(grid(x), y)
    assert "left out 2: 5, 60" in repr(model.summary())
    assert "120, of which 118" in repr(model.summary())


@cases()
def test_the_guesses_can_be_overruled(case):
    values = X.copy()
    values[17, 1, 0] = -9999
    for setting in False, {"wild": False}:
        model = clone(case.model).set_params(guesses=setting)
        assert not model.fit(case.x(values), case.y()).guesses_["wild"].any()
    with pytest.raises(ValueError, match="guesses must be"):
        model.set_params(guesses={"outliers": False}).fit(case.x(), case.y())


@cases(lambda case: not case.takes_arrays)
def test_codes_in_most_samples_are_gaps_at_fit_and_after(case):
    is_code = np.random.default_rng(0).random(X.shape) < 0.04
    coded, gappy = (case.x(np.where(is_code, own, X)) for own in (-999, np.nan))
    with pytest.warns(UserWarning, match="-999.*read as a gap"):
        predicted = case.predictions(coded)
    np.testing.assert_allclose(predicted, case.predictions(gappy), atol=1e-9)


def test_a_record_that_is_equalled_is_no_code():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(200, 50, 1))
    x[[3, 90], 7] = -0.1  # Beyond a sharp edge, and yet close to it.
    y = x.mean(axis=(1, 2)) + rng.normal(0, 0.01, 200)
    model = ScalarOnFunctionRegression().fit(grid(x), y)
    assert not model.guesses_["missing_code"].any()


@pytest.mark.filterwarnings("ignore:Sample")
def test_tools_treat_the_samples_as_the_fit_does():
    rng = np.random.default_rng(0)
    x = waves(rng, 100, 2)
    y = x[..., :1] + 0.3 * waves(rng, 100)
    x[::4, 7, 0], y[9] = -9999, 1000 * y[9]
    X, Y = grid(x), grid(y)
    model = Nested(cv=3).fit(X, Y)
    assert np.flatnonzero(model.guesses_["wild"]).tolist() == [9]
    assert predictor_importance(model, X, Y, cv=3).loc["x0", "importance"] > 0.8
    kept = np.arange(100) != 9
    clean = grid(np.where(x == -9999, np.nan, x)[kept]), grid(y[kept])
    tests = permutation_test(model, X, Y), permutation_test(model, *clean)
    assert tests[0].statistic == pytest.approx(tests[1].statistic)
    errors = bootstrap_surfaces(model, X, Y, n_resamples=10).standard_error
    assert errors.data_matrix.max() < np.abs(model.coef_.coefficients).max()


@pytest.mark.parametrize("kind", ["few values", "code near the range", "light tail"])
def test_faults_in_other_kinds_of_response(kind):
    rng = np.random.default_rng(0)
    x, faulty = waves(rng, 300), np.arange(300) % 25 == 0
    y = {
        "few values": np.where(faulty, -999, np.floor(x[:, 9, 0]).clip(0, 4)),
        "code near the range": np.where(
            faulty, -99, 100 + 20 * x[:, 9, 0] + x[::-1, 0, 0]
        ),
        "light tail": (x[:, 9, 0] + rng.standard_t(1.5, 300) / 5).clip(-4, 4) + 9,
    }[kind]
    y *= 1 + 9 * faulty * (kind == "light tail")
    with pytest.warns(UserWarning, match="Sample 0 of y"):
        model = ScalarOnFunctionRegression().fit(grid(x), y)
    assert (model.guesses_["wild"] == faulty).all()
