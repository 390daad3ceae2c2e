import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skfda_nrrr.datasets import make_time_varying_regression


@pytest.mark.parametrize("autoregressive", [False, True])
@pytest.mark.parametrize(
    ("drift", "n_changes"),
    [("constant", 0), ("break", 1), ("smooth", 1999), ("random_walk", 1999)],
)
def test_the_series_follows_its_truth(model, drift, n_changes, autoregressive):
    X, y, truth = make_time_varying_regression(
        2000,
        n_responses=3,
        model=model,
        drift=drift,
        autoregressive=autoregressive,
        signal=2,
        noise=0.5,
        random_state=0,
    )
    path = truth.coefficients
    assert_allclose(truth.signal, np.einsum("tpq,tq->tp", path, X), atol=1e-10)
    assert_allclose(np.cov((y - truth.signal).T), truth.noise_covariance, atol=0.03)
    assert np.diff(path, axis=0).any(axis=(1, 2)).sum() == n_changes
    shared = np.vstack(path) if model == "A" else np.hstack(path)
    assert np.linalg.matrix_rank(shared) == 2
    if autoregressive:
        assert_array_equal(X[1:], y[:-1])
        assert np.abs(y).max() < 50


def test_given_predictors_and_the_time_of_the_break_are_used():
    given = np.arange(60).reshape(20, 3)
    X, _, truth = make_time_varying_regression(X=given, break_at=7, random_state=0)
    assert_array_equal(X, given)
    assert np.diff(truth.states, axis=0).any(axis=(1, 2)).argmax() == 6


@pytest.mark.parametrize(
    "options",
    [
        {"rank": 6},
        {"drift": "jump"},
        {"model": "C"},
        {"noise": -1},
        {"break_at": 100},
        {"X": np.eye(3), "autoregressive": True},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make_time_varying_regression(**options)
