"""Outliers are named and kept. Only a far row of nines stands for a missing value."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import ScalarOnFunctionRegression as Scalar
from skfda_nrrr import permutation_test, predictor_importance
from skfda_nrrr._guesses.wild import beyond_tails
from skfda_nrrr._nested import chunks

from .simulated import grid, thinned, waves
from .test_rules import N, X, Y, cases, on_curves, weighted


def spoilt(values, wild):
    values = values.copy()
    values[17, 1, 0] = wild
    return values


@cases()
@pytest.mark.parametrize("side", "xy")
def test_a_wild_value_is_named_and_kept(case, side):
    if side == "y" and is_classifier(case.model):
        return
    given = {side: getattr(case, side)(spoilt(X if side == "x" else Y, -500))}
    has_point = not (case.takes_arrays or (side == "y" and case.is_scalar))
    message = "Sample 17 of .* -500" + " at the point 0.0909" * has_point
    with pytest.warns(UserWarning, match=message) as caught:
        fit = case.fit(**given)
    assert caught[0].filename.endswith("test_rules.py")
    assert fit.guesses_["wild"][17]
    assert "kept" in repr(fit.summary())
    plain = type(case)(clone(case.model).set_params(guesses={"wild": False}))
    assert not plain.fit(**given).guesses_["wild"].any()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        assert_allclose(case.predictions(**given), plain.predictions(**given))


@cases(lambda case: not is_classifier(case.model))
def test_a_wild_residual_is_named(case):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (120, 1, 1)) + 0.01 * waves(rng, 120, n_points=12)
    y = 4 + x + 0.03 * rng.normal(size=x.shape)
    y[70] = 4 - np.sign(x[70].mean()) / 2
    with pytest.warns(UserWarning, match="of y has a residual"):
        assert case.fit(case.x(x), case.y(y)).guesses_["wild"][70]


@weighted
def test_a_weight_of_zero_leaves_a_wild_sample_out(case):
    x, kept = case.x(spoilt(X, 500)), np.arange(N) != 17
    with warnings.catch_warnings(action="error", category=UserWarning):
        ours = case.predictions(x, new=case.x(), sample_weight=1.0 * kept)
    expected = case.predictions(case.x(X[kept]), case.y(Y[kept]), case.x())
    assert_allclose(ours, expected, atol=1e-3)


@pytest.mark.parametrize("n", [20, 200])
@pytest.mark.parametrize("kind", ["heavy tails", "few wet days", "few zeros"])
def test_clean_data_seldom_warn(kind, n):
    rng, n_found = np.random.default_rng(0), 0
    for _ in range(30):
        x, is_rare = waves(rng, n, n_points=12), rng.random(n) < 0.07
        y = x[:, 3, 0] + rng.normal(size=n)
        if kind == "heavy tails":
            x = np.dstack([np.exp(1.5 * x), rng.standard_t(2, x.shape)])
            y = np.exp(y)
        else:
            is_on = is_rare == (kind == "few wet days")
            is_on[:3] = True
            x, y = (50 + x) * is_on[:, None, None], (50 + y) * np.roll(is_on, 1)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            n_found += Scalar().fit(grid(x), y).guesses_["wild"].any()
    assert n_found <= 2  # Three tests at 1% each.


def test_the_guesses_are_checked():
    with pytest.raises(ValueError, match="guesses must be"):
        Scalar(guesses={"outliers": False}).fit(grid(X), Y[:, 0, 0])


@on_curves
@pytest.mark.parametrize(("code", "share"), [(-9999, 0), (np.float32(999.9), 0.04)])
def test_a_code_in_a_curve_is_a_gap_at_fit_and_after(case, code, share):
    is_code = spoilt(np.random.default_rng(0).random(X.shape) < share, True)
    coded, gappy = (case.x(np.where(is_code, k, X)) for k in (code, np.nan))
    with pytest.warns(UserWarning, match="999.*read as a gap"):
        predicted = case.predictions(coded)
    assert_allclose(predicted, case.predictions(gappy), atol=1e-9)
    with pytest.warns(UserWarning, match="999.*read as a gap"):
        predicted = case.predictions(new=coded)
    assert_allclose(predicted, case.predictions(new=gappy), atol=1e-9)


@cases(lambda case: not is_classifier(case.model))
def test_a_code_in_the_response_is_treated_as_nan_is(case):
    try:
        expected = case.predictions(y=case.y(spoilt(Y, np.nan)))
    except ValueError:
        with pytest.raises(ValueError, match=r"Sample 17 .*-9999.*'missing'"):
            case.fit(y=case.y(spoilt(Y, -9999)))
        assert has_fit_parameter(case.model, "sample_weight")
        with pytest.warns(UserWarning, match="-9999"):
            case.fit(y=case.y(spoilt(Y, -9999)), sample_weight=np.arange(N) != 17)
    else:
        with pytest.warns(UserWarning, match="Sample 17 .*read as a gap"):
            assert_allclose(case.predictions(y=case.y(spoilt(Y, -9999))), expected)


def test_codes_in_irregular_curves_and_in_covariates():
    rng = np.random.default_rng(0)
    x, age = waves(rng, 200), rng.uniform(20, 60, 200)
    y, coded = x[:, 20, 0] + age, x.copy()
    coded[3, ::2] = -999
    table = pd.DataFrame({"x": thinned(grid(coded), rng, 20, 30), "age": age})
    with pytest.warns(UserWarning, match=r"Sample 3 of X\['x'\]"):
        model = Scalar().fit(table, y)
    assert np.flatnonzero(model.guesses_["missing_code"]).tolist() == [3]
    table = pd.DataFrame({"age": np.where(np.arange(200) == 8, 999, age), "x": grid(x)})
    with pytest.warns(UserWarning, match="Sample 8 .*'age'.*means nothing"):
        model.predict(table)
    with pytest.raises(ValueError, match=r"Sample 8 .*'age'"):
        Scalar().fit(table, y)


@pytest.mark.filterwarnings("ignore:Sample")
@pytest.mark.parametrize("value", [0, -1, 99, 1000, -1e20])
def test_no_other_value_is_a_code(value):
    rng = np.random.default_rng(0)
    x = rng.uniform(70, 98, (100, 50, 1))
    x[[3, 40, 90], 7] = value
    assert not Scalar().fit(grid(x), x[:, 9, 0]).guesses_["missing_code"].any()


def test_chunks_have_their_codes_read_and_their_wild_samples_named(monkeypatch):
    monkeypatch.setattr(chunks, "_RESERVOIR_SAMPLES", (40, 40))
    x = waves(np.random.default_rng(0), 400)
    y, coded, model = x[:, ::-1], x.copy(), Nested(cv=3)
    coded[[30, 250, 251], 7] = -9999

    def fit(x):
        return model.fit_chunks(
            zip(*(map(grid, np.split(k, 8)) for k in (x, y)), strict=True)
        )

    with pytest.warns(UserWarning, match="read as a gap"):
        assert fit(coded).score(grid(x), grid(y)) > 0.99
    assert np.flatnonzero(model.guesses_["missing_code"]).tolist() == [30, 250, 251]
    coded[[30, 250, 251], 7, 0] = 1e5, 2e5, 3e5
    with pytest.warns(UserWarning, match="far beyond"):
        assert np.flatnonzero(fit(coded).guesses_["wild"]).tolist() == [30, 250, 251]


@pytest.mark.filterwarnings("ignore:Sample")
def test_tools_read_codes_as_the_fit_does():
    rng = np.random.default_rng(0)
    x = waves(rng, 100, 2)
    y = grid(x[..., :1] + 0.3 * waves(rng, 100))
    x[::4, 7, 0], model = -9999, Nested(cv=3)
    table = predictor_importance(model, grid(x), y, cv=3)
    assert table.loc["x0", "importance"] > 0.8
    ours, expected = (
        permutation_test(model, grid(k), y) for k in (x, np.where(x < -99, np.nan, x))
    )
    assert ours.statistic == pytest.approx(expected.statistic)


def test_rounded_values_hide_no_outlier():
    """Wind is reported in whole knots, so a year's strongest gusts are mostly tied."""
    sizes = np.random.default_rng(0).gamma(4, 2.5, (300, 1)).round()
    assert not beyond_tails(sizes.repeat(2, axis=1), np.zeros(2, bool)).any()
    sizes[7] = 20 * sizes.max()
    far = beyond_tails(sizes.repeat(2, axis=1), np.zeros(2, bool))
    assert np.flatnonzero(far[:, 0]).tolist() == [7]
