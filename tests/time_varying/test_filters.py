"""The split filters at given parameters, against R and against the dense twin."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from sklearn.exceptions import ConvergenceWarning

from skfda_nrrr import TimeVaryingReducedRankRegression
from skfda_nrrr.datasets import make_time_varying_regression

from . import naive, references

KINDS = {"predicted": "one_step", "filtered": "filtered", "smoothed": "smoothed"}


def at(init, model, **options):
    rank = init["constant_factor"].shape[1]
    return TimeVaryingReducedRankRegression(
        rank,
        model,
        init=init,
        fit_intercept=False,
        scale=False,
        noise_covariance="full",
        **{"max_iter": 0} | options,
    )


def r_parameters(reference):
    """Return R's fixed parameters, and where our states lie in its state vector."""
    fixed, is_a = reference["fixed"], reference["model"] == "A"
    given, places = fixed["parameters"], np.arange(len(fixed["state0"]))
    order = places.reshape(2, -1).T if is_a else places.reshape(-1, 2)
    init = {
        "constant_factor": given["beta" if is_a else "alpha"],
        "drift_covariance": given["Sigma"],
        "noise_covariance": given["Omega"],
        "initial_state": fixed["state0"][order],
        "initial_covariance": fixed["P0"][np.ix_(order[0], order[0])],
    }
    if given["Gamma"] is not None:
        init["exog_coef"] = given["Gamma"]
    return init, order


@pytest.mark.parametrize("name", references.NAMES)
def test_likelihood_and_states_match_r(name):
    reference = references.load(name)
    fixed, (init, order) = reference["fixed"], r_parameters(reference)
    fit = at(init, reference["model"]).fit(*references.rows(reference))

    assert fit.log_likelihood_ == pytest.approx(fixed["loglik"], abs=1e-8)
    for kind, key in KINDS.items():
        assert_allclose(fit.states(kind), fixed[key][-100:, order], rtol=0, atol=1e-8)
    for kind in "filtered", "smoothed":
        expected = fixed[f"{kind}_cov"][:, order][..., order]
        covariances = fit.state_covariances(kind)[fixed["cov_times"] - 1]
        assert_allclose(covariances, expected, rtol=0, atol=1e-8)
    for key in init.keys() - {"initial_state"}:
        assert_allclose(getattr(fit, f"{key}_"), init[key], atol=1e-10)


@pytest.mark.parametrize("name", ["B", "B_u"])
def test_one_iteration_of_model_b_matches_r(name):
    reference = references.load(name)
    fit = at(r_parameters(reference)[0], "B", max_iter=1)
    with pytest.warns(ConvergenceWarning):
        fit.fit(*references.rows(reference))

    expected = reference["fixed"]["m_step"]
    assert subspace_angles(fit.constant_factor_, expected["alpha"]).max() < 1e-8
    assert_allclose(fit.noise_covariance_, expected["Omega"], atol=1e-8)
    if expected["Gamma"] is not None:
        assert_allclose(fit.exog_coef_, expected["Gamma"], atol=1e-8)


def random_covariance(random, size):
    root = random.normal(size=(size, size + 2))
    return root @ root.T / size


def random_model(random, model, p, q, rank):
    n_varying, n_constant = (p, q) if model == "A" else (q, p)
    drift = random_covariance(random, rank) / 20
    prior = random_covariance(random, rank) if model == "A" else 30 * drift
    return {
        "constant_factor": random.normal(size=(n_constant, rank)),
        "initial_state": random.normal(size=(n_varying, rank)),
        "drift_covariance": drift,
        "initial_covariance": prior,
        "noise_covariance": random_covariance(random, p),
        "exog_coef": random.normal(size=(p, 2)),
    }


@settings(max_examples=25)
@given(st.sampled_from("AB"), st.integers(1, 5), st.integers(1, 5), st.integers(0, 999))
def test_split_filters_match_the_dense_one(model, p, q, seed):
    random = np.random.default_rng(seed)
    init = random_model(random, model, p, q, int(random.integers(1, min(p, q) + 1)))
    X, y, exog = (random.normal(1, 3, size=(30, width)) for width in (q, p, 2))
    y[[0, 7, 8, 24, 29]] = np.nan
    assert_matches_dense_filter(model, init, X, y, exog, 1e-8)


@pytest.mark.parametrize(("p", "rank"), [(8, 1), (11, 3)])
def test_many_filters_at_once_match_the_dense_one(p, rank):
    random = np.random.default_rng(p)
    init = random_model(random, "A", p, 3, rank)
    X, y, exog = (random.normal(1, 3, size=(30, width)) for width in (3, p, 2))
    y[[0, 7, 8, 24, 29]] = np.nan
    assert_matches_dense_filter("A", init, X, y, exog, 1e-8)


@pytest.mark.parametrize(("model", "rank"), [("A", 2), ("B", 1)])
def test_holes_are_exact_where_the_filters_stay_independent(model, rank):
    random = np.random.default_rng(0)
    init = random_model(random, model, 4, 3, rank)
    if model == "A":
        init["noise_covariance"] = np.diag([1.0, 2, 3, 4])
    X, y, exog = (random.normal(1, 3, size=(30, width)) for width in (3, 4, 2))
    y[random.random(y.shape) < 0.3] = np.nan
    assert_matches_dense_filter(model, init, X, y, exog, 1e-5)


@pytest.mark.slow
def test_holes_are_nearly_exact_elsewhere(model):
    X, y, _ = make_time_varying_regression(200, model=model, random_state=0)
    fit = TimeVaryingReducedRankRegression(2, model, fit_intercept=False, scale=False)
    keys = "constant_factor drift_covariance initial_covariance noise_covariance"
    init = {key: getattr(fit.fit(X, y), f"{key}_") for key in keys.split()}
    init["initial_state"] = np.zeros((5, 2))
    y[np.random.default_rng(0).random(y.shape) < 0.3] = np.nan
    log_likelihood, forecasts, _ = naive.kalman(
        model, init | {"exog_coef": np.zeros((5, 0))}, X, y, X[:, :0]
    )
    fit = at(init, model).fit(X, y)
    assert fit.log_likelihood_ == pytest.approx(log_likelihood, abs=1)
    assert np.mean((fit.fitted_values("predicted") - forecasts) ** 2) < 0.01


def assert_matches_dense_filter(model, init, X, y, exog, tolerance):
    log_likelihood, forecasts, states = naive.kalman(model, init, X, y, exog)

    fit = at(init, model).fit(X, y, exog)
    assert fit.log_likelihood_ == pytest.approx(log_likelihood, rel=tolerance / 10)
    assert_allclose(fit.fitted_values("predicted"), forecasts, atol=tolerance)
    for kind, (means, covariances) in states.items():
        assert_allclose(fit.states(kind).reshape(means.shape), means, atol=tolerance)
        ours = fit.state_covariances(kind).reshape(covariances.shape)
        assert_allclose(ours, covariances, atol=tolerance)

    early = at(init, model).fit(X[:22], y[:22], exog[:22])
    ahead = early.predict_one_step(X[22:], y[22:], exog[22:])
    assert_allclose(ahead, forecasts[22:], atol=tolerance)


@pytest.mark.slow
def test_covariances_stay_positive_definite_over_100_000_steps(model):
    X, y, truth = make_time_varying_regression(
        100_000,
        n_predictors=2,
        n_responses=3,
        model=model,
        drift="smooth",
        random_state=0,
    )
    fit = TimeVaryingReducedRankRegression(2, model).fit(X, y)

    assert np.abs(fit.coefficients() - truth.coefficients).mean() < 0.02
    for kind in KINDS:
        covariances = fit.state_covariances(kind)
        size = covariances.shape[1] * 2
        roots = np.linalg.cholesky(covariances.reshape(-1, size, size))
        assert np.isfinite(roots).all()
