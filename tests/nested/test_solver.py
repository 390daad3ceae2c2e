"""The solver against the R package and against its plain twin."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from skfda_nrrr import NestedReducedRankTensorRegression as Tensor
from skfda_nrrr._nested import base

from . import naive
from .references import load

PLAIN = {"fit_intercept": False, "scale": False}
CASES = [(name, fit) for name in ("tall", "wide") for fit in load(name)["fits"]]


def tensors(name):
    data = load(name)
    X = np.reshape(data["X"], (-1, data["jx"], data["p"]))
    return X, np.reshape(data["Y"], (-1, data["jy"], data["d"]))


def flat(tensor):
    return tensor.reshape(len(tensor), -1)


def ranks(rank, x_rank, y_rank):
    return {"rank": rank, "x_rank": x_rank, "y_rank": y_rank}


def objective(X, y, C, ridge):
    C = np.reshape(C, (X[0].size, -1))
    return ((flat(y) - flat(X) @ C) ** 2).sum() + ridge * (C**2).sum()


@pytest.fixture(params=[False, True], ids=["moments", "rows"])
def _either_form(request, monkeypatch):
    monkeypatch.setattr(base, "use_rows", lambda *_: request.param)


@pytest.mark.usefixtures("_either_form")
@pytest.mark.parametrize(("name", "r"), CASES)
def test_published_estimator_matches_r(name, r):
    X, y = tensors(name)
    model = Tensor(**ranks(r["r"], r["rx"], r["ry"]), alpha=r["ridge"], **PLAIN).fit(
        X, y
    )
    theirs = objective(X, y, r["C"], r["ridge"])
    assert objective(X, y, model.coef_, r["ridge"]) <= theirs * (1 + 1e-9)
    fitted = flat(X) @ r["C"]
    assert np.linalg.norm(flat(model.predict(X)) - fitted) < 1e-5 * np.linalg.norm(
        fitted
    )
    assert model.sse_ == pytest.approx(r["sse"], rel=1e-6)
    if not r["ridge"]:
        assert model.df_ == pytest.approx(r["df"])
        assert model.criteria_ == pytest.approx(
            {k: r[k.upper()] for k in model.criteria_}
        )


@pytest.mark.parametrize("name", ["tall", "wide"])
def test_bic_search_is_at_least_as_good_as_r(name):
    X, y = tensors(name)
    settings = {"alpha": 0, "criterion": "bic", **PLAIN}
    theirs = Tensor(**ranks(*load(name)["bic_ranks"].values()), **settings).fit(X, y)
    ours = Tensor(**settings).fit(X, y)
    assert ours.criteria_["bic"] <= theirs.criteria_["bic"] + 1e-9
    assert (
        ours.selection_results_.query("selected")["score"].item()
        == ours.criteria_["bic"]
    )


@pytest.mark.usefixtures("_either_form")
@given(
    seed=st.integers(0, 1000),
    n=st.sampled_from([7, 40]),
    shape=st.tuples(*[st.integers(1, 4)] * 4),
    ridge=st.sampled_from([0.1, 10.0]),
)
def test_solver_is_at_least_as_good_as_its_twin(seed, n, shape, ridge):
    rng, (jx, p, jy, d) = np.random.default_rng(seed), shape
    rx, ry = int(rng.integers(1, p + 1)), int(rng.integers(1, d + 1))
    r = int(rng.integers(1, min(jx * rx, jy * ry) + 1))
    X = rng.normal(size=(n, jx, p))
    latent = flat(X[..., :rx]) @ rng.normal(size=(jx * rx, jy * ry))
    y = latent.reshape(n, jy, ry) @ rng.normal(size=(ry, d)) + rng.normal(
        size=(n, jy, d)
    )
    model = Tensor(**ranks(r, rx, ry), alpha=ridge, **PLAIN).fit(X, y)
    twin = naive.fit(flat(X), flat(y), p, d, (r, rx, ry), ridge)
    assert objective(X, y, model.coef_, ridge) <= objective(X, y, twin, ridge) * (
        1 + 1e-7
    )
    # A lower objective means nothing unless the constraints hold.
    coef = model.coef_
    unfoldings = coef.reshape(jx * p, -1), flat(coef.swapaxes(0, 1)), flat(coef.T)
    for matrix, limit in zip(unfoldings, (r, rx, ry), strict=True):
        assert np.linalg.matrix_rank(matrix, rtol=1e-9) <= limit


@pytest.mark.usefixtures("_either_form")
def test_full_ranks_give_least_squares_of_least_norm():
    X, y = tensors("wide")
    model = Tensor(**ranks("full", "full", "full"), alpha=0, **PLAIN).fit(X, y)
    expected = np.linalg.pinv(flat(X)) @ flat(y)
    np.testing.assert_allclose(model.coef_.reshape(expected.shape), expected, atol=1e-4)


def test_unpenalised_fit_keeps_a_tiny_predictor():
    X, y = tensors("tall")
    units = np.array([1e6, 1, 1e-6, 1, 1])
    model = Tensor(**ranks(3, 2, 3), alpha=0, **PLAIN)
    expected = model.fit(X, y).predict(X)
    np.testing.assert_allclose(
        model.fit(X * units, y).predict(X * units), expected, atol=1e-3
    )


def test_too_few_iterations_warn_and_give_the_best_fit_so_far():
    X, y = tensors("wide")
    errors = []
    for max_iter in (1, 2, 4):
        with pytest.warns(ConvergenceWarning, match="max_iter"):
            model = Tensor(**ranks(2, 2, 2), alpha=0, max_iter=max_iter, **PLAIN).fit(
                X, y
            )
        assert model.n_iter_ == max_iter
        errors.append(model.sse_)
    assert (y**2).sum() > errors[0] > errors[1] > errors[2]


def test_starting_values_are_used():
    X, y = tensors("wide")
    best = Tensor(**ranks(2, 2, 2), alpha=0, **PLAIN).fit(X, y)
    starts = {"x_loadings_init": best.x_loadings_, "y_loadings_init": best.y_loadings_}
    hasty = Tensor(**ranks(2, 2, 2), alpha=0, max_iter=1, **PLAIN)
    with pytest.warns(ConvergenceWarning):
        assert hasty.fit(X, y).sse_ > 1.001 * best.sse_
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        hasty.set_params(**starts).fit(X, y)
    assert hasty.sse_ == pytest.approx(best.sse_, rel=1e-5)
    with pytest.raises(ValueError, match="x_loadings_init has shape"):
        Tensor(x_rank=3, **starts).fit(X, y)


def test_random_starts_escape_a_local_optimum():
    gains = []
    for seed in range(8):
        X, y = np.random.default_rng(seed).normal(size=(2, 30, 5, 8))
        plain = Tensor(**ranks(1, 1, 1), alpha=0)
        random = Tensor(**ranks(1, 1, 1), alpha=0, n_random_starts=20, random_state=0)
        gains.append(
            plain.fit(X, y).criteria_["aic"] - random.fit(X, y).criteria_["aic"]
        )
    assert min(gains) > -1e-8
    assert max(gains) > 1e-4
