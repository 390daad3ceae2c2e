"""Logistic and Poisson fits, against mgcv, scikit-learn, refits and known truths."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from skfda import FDataBasis
from skfda.representation.basis import BSplineBasis, FourierBasis
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneGroupOut, StratifiedKFold

import skfda_nrrr as nrrr
from skfda_nrrr import ScalarOnFunctionClassifier as Classifier
from skfda_nrrr import ScalarOnFunctionRegression as Scalar
from skfda_nrrr import plotting

from ..simulated import grid, waves

MGCV = json.loads(Path(__file__).with_name("mgcv_fits.json").read_text())
T = np.linspace(0, 1, 50)
BETA = 3 * np.cos(np.pi * T)


def draw(seed, n=200):
    rng = np.random.default_rng(seed)
    x = waves(rng, n)
    return rng, grid(x), np.trapezoid(x[..., 0] * BETA, T)


def three_classes(seed, n=200):
    rng, X, score = draw(seed, n)
    scores = np.column_stack([score, -score, X.data_matrix.mean(axis=(1, 2))])
    codes = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return X, np.array(["b", "c", "$a$"])[codes], softmax(scores[:, [2, 0, 1]], axis=1)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_fixed_penalty_matches_mgcv(family):
    curves, theirs = FDataBasis(BSplineBasis((0, 1), 7), MGCV["curves"]), MGCV[family]
    X = pd.DataFrame({"x": curves, "z": MGCV["covariate"]})
    model = Classifier() if family == "binomial" else Scalar(family=family)
    model.set_params(alpha=MGCV["alpha"], covariance="model").fit(
        X, theirs["y"], MGCV["weights"]
    )
    coef = [model.intercept_, *model.coef_.coefficients[0], model.covariate_coef_["z"]]
    assert_allclose(coef, theirs["coef"], atol=1e-6)
    assert model.df_ == pytest.approx(theirs["df"], abs=1e-6)
    fitted = model.predict_proba(X)[:, 1] if family == "binomial" else model.predict(X)
    assert_allclose(fitted, theirs["fitted"], atol=1e-7)
    error = model.covariate_se_["z"] / np.sqrt(getattr(model, "dispersion_", 1))
    assert error == pytest.approx(theirs["se"][-1], abs=1e-6)


@given(st.integers(0, 1000), st.integers(3, 5))
def test_several_classes_match_scikit_learn(seed, n_classes):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(80, 5)), np.arange(80) % n_classes
    x[:, 1] += y
    X = FDataBasis(FourierBasis((0, 1), 5), x)
    model = Classifier(alpha=0.5, operator=0).fit(X, y)
    theirs = LogisticRegression(C=1, tol=1e-12, solver="newton-cholesky").fit(x, y)
    assert_allclose(model.predict_proba(X), theirs.predict_proba(x), atol=1e-7)
    assert_allclose(model.coef_.coefficients[0], theirs.coef_.ravel(), atol=1e-6)


def test_three_classes_are_learnt_and_shown():
    X, y, chances = three_classes(0, 900)
    table = pd.DataFrame({"x": X, "site": np.array(["n", "s"])[np.arange(900) % 2]})
    model = Classifier().fit(table[:600], y[:600])
    assert np.abs(model.predict_proba(table[600:]) - chances[600:]).mean() < 0.04
    assert model.coef_.coordinate_names == ("$a$", "b", "c")
    assert (
        list(model.covariate_coef_) == list(model.intercept_.index) == ["$a$", "b", "c"]
    )
    by_hand = np.trapezoid(X.data_matrix * model.coef_(T), T, axis=1)[::2]
    assert_allclose(
        by_hand + model.intercept_.to_numpy(),
        model.decision_function(table[::2]),
        atol=0.01,
    )
    assert "site=s" in repr(model.summary())
    for figure in (
        plotting.plot_coefficient(model),
        plotting.plot_fitted(model, table, y),
    ):
        assert figure.axes[0].get_legend().get_texts()[0].get_text() == r"\$a\$"
    assert "deviance" in plotting.plot_cv_curve(model, "loo").axes[0].get_ylabel()


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: y,
        lambda y: np.where(y, 2.5, -1.5),
        lambda y: ["yes" if one else "no" for one in y],
        lambda y: pd.Series(
            pd.Categorical(np.where(y, "y", "n"), ["unused", "y", "n"])
        ),
        lambda y: pd.DataFrame({"case": pd.array(7 * y, "Int64")}),
    ],
)
def test_any_labels_give_the_same_fit(convert):
    rng, X, score = draw(0, 60)
    y = rng.random(60) < expit(score)
    model, plain = Classifier().fit(X, convert(y)), Classifier().fit(X, 1 * y)
    assert_allclose(model.predict_proba(X), plain.predict_proba(X))
    assert model.score(X, convert(y)) == plain.score(X, 1 * y) > 0.6


@pytest.mark.parametrize("alpha", ["auto", 0, 1.0])
def test_separable_classes_give_finite_coefficients(alpha):
    _, X, score = draw(1, 400)
    table = pd.DataFrame({"x": X, "z": np.sign(score)})
    model = Classifier(BSplineBasis(n_basis=6), alpha).fit(table[:60], score[:60] > 0)
    assert np.abs(model.coef_band()[1].data_matrix).max() < 200
    assert model.score(table[60:], score[60:] > 0) > 0.9
    assert log_loss(score[60:] > 0, model.predict_proba(table[60:])) < 0.2


def test_few_samples_of_many_variables_make_no_false_certainty():
    losses = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, y = grid(waves(rng, 240, 4)), rng.random(240) < 0.5
        model = Classifier().fit(X[:40], y[:40])
        losses.append(log_loss(y[40:], model.predict_proba(X[40:])))
    assert np.mean(losses) < 1.15 * np.log(2)


def test_a_level_without_events_gives_a_finite_rate():
    rng, X, score = draw(2)
    table = pd.DataFrame({"x": X, "shut": np.arange(200) % 9 == 0})
    y = rng.poisson(np.exp(score / 2)) * ~table["shut"]
    assert -12 < Scalar(family="poisson").fit(table, y).covariate_coef_["shut"] < -2


@pytest.mark.parametrize("size", [1, 4])
def test_left_out_losses_are_those_of_refits(size):
    X, y, _ = three_classes(3, 80)
    groups, model = np.arange(80) // size, Classifier(BSplineBasis(n_basis=5), 0.01)
    chances = np.empty((80, 3))
    for train, test in LeaveOneGroupOut().split(y, groups=groups):
        chances[test] = model.fit(X[train], y[train]).predict_proba(X[test])
    assert model.fit(X, y, groups=groups).loo_error_ == pytest.approx(
        log_loss(y, chances), rel=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classes", "visits", "counts", "overdispersed"])
def test_bands_hold_the_truth(kind):
    held = []
    for seed in range(40):
        rng, X, score = draw(seed)
        y, model, groups = rng.random(200) < expit(score), Classifier(), None
        if kind == "visits":
            groups = np.arange(800) // 4
            X, y = grid(X.data_matrix[groups] + 0.1 * waves(rng, 800)), y[groups]
        elif kind != "classes":
            rates = (
                rng.gamma(np.exp(score) / 4, 4) if kind != "counts" else np.exp(score)
            )
            y, model = rng.poisson(rates), Scalar(family="poisson")
        lower, upper = (
            own(T).ravel() for own in model.fit(X, y, groups=groups).coef_band()
        )
        held.append((lower < BETA) & (upper > BETA))
    assert 0.89 < np.mean(held) < 0.995


def test_counts_get_rates_intervals_and_a_test():
    rng, X, score = draw(4, 2400)
    y = rng.poisson(rng.gamma(np.exp(2 + score / 2) / 2, 2))
    model = Scalar(family="poisson").fit(X[:400], y[:400])
    rates, errors = model.predict(X[400:], return_std=True)
    assert np.mean(np.abs(rates - np.exp(2 + score[400:] / 2)) < 2 * errors) > 0.85
    assert model.dispersion_ == pytest.approx(3, rel=0.2)
    lower, upper = model.predict_interval(X[400:], 0.9)
    assert np.mean((lower <= y[400:]) & (y[400:] <= upper)) == pytest.approx(
        0.92, abs=0.03
    )
    assert model.p_value_ < 1e-6
    assert "Dispersion" in repr(model.summary())
    per_hour, per_day = (
        Scalar(family="poisson").fit(X[:400], y[:400] / unit).predict(X) * unit
        for unit in (24_000, 7)
    )
    assert_allclose(per_hour, per_day, rtol=1e-5)


def test_tools_take_classes_that_are_sorted():
    X, y, _ = three_classes(5)
    order = np.argsort(y)
    table = pd.DataFrame(
        {"x": X[order], "noise": np.random.default_rng(0).normal(size=200)}
    )
    assert "sorted by the response" in repr(Classifier().fit(table, y[order]).summary())
    ranking = nrrr.predictor_importance(Classifier(), table, y[order])
    assert_array_equal(ranking["p_value"][["x", "noise"]] < 0.01, [True, False])
    bases = {size: BSplineBasis(n_basis=size, order=1) for size in (1, 6)}
    assert (
        nrrr.compare_bases(
            Classifier(), table, y[order], bases, StratifiedKFold(3)
        ).index[0]
        == 6
    )
    assert (
        nrrr.permutation_test(Classifier(), table, y[order], n_permutations=99).p_value
        == 0.01
    )


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (Scalar(), ["ill", "well"] * 10, "ScalarOnFunctionClassifier"),
        (Scalar(), pd.Categorical([0, 1] * 10), "ScalarOnFunctionClassifier"),
        (nrrr.KernelRegressionCV(), pd.Series(["a", "b"] * 10), "FunctionClassifier"),
        (nrrr.NestedReducedRankRegression(), ["a", "b"] * 10, "FunctionClassifier"),
        (nrrr.FunctionOnFunctionRegression(), ["a", "b"] * 10, "FunctionClassifier"),
        (nrrr.TimeVaryingReducedRankRegression(), ["a", "b"] * 10, "Classifier"),
        (
            nrrr.TimeVaryingReducedRankRegression(),
            pd.Series(["a", "b"] * 10),
            "Classif",
        ),
        (Scalar(family="poisson"), np.arange(20) - 1, "Sample 0 .* negative.*gaussian"),
        (Scalar(family="poisson"), np.zeros(20), "Every count"),
        (Scalar(family="binomial"), np.arange(20) % 2, "ScalarOnFunctionClassifier"),
        (Classifier(), np.linspace(0, 1, 20), "ScalarOnFunctionRegression"),
        (Classifier(), ["a"] * 20, "only one class"),
        (Classifier(), ["a", None] * 10, "Sample 1 of y has no label"),
        (Classifier(), ["a", 1] * 10, "one type"),
    ],
)
def test_a_wrong_response_names_the_cure(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(draw(0, 20)[1], y)


def test_separable_classes_are_not_given_too_smooth_a_penalty():
    x, y = load_digits(return_X_y=True)
    curves = grid(x[..., None])
    model = Classifier().fit(curves[:100], y[:100])
    plain = LogisticRegression().fit(x[:100] / 16, y[:100])
    assert (
        model.score(curves[100:], y[100:]) > plain.score(x[100:] / 16, y[100:]) - 0.04
    )
    assert len(plotting.plot_coefficient(model).axes) == 10
