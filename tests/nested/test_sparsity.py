"""Dropping predictors, against the truth and against fits that were told it."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skfda import FDataGrid

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import NestedReducedRankTensorRegression as Tensor
from skfda_nrrr import bootstrap_surfaces, plotting
from skfda_nrrr._nested import base
from skfda_nrrr.datasets import make_nested_regression

from ..simulated import distance, few_of_many, grid

FIXED = {"rank": 6, "x_rank": 1, "y_rank": 1, "alpha": 0.1}


@pytest.fixture(scope="module")
def chosen():
    x, y, signal = few_of_many(0, 20)
    return Nested().fit(grid(x[:100]), grid(y[:100])), x, y, signal


def test_the_default_finds_four_of_twenty(chosen):
    model, x, y, signal = chosen
    assert_array_equal(np.flatnonzero(model.x_support_), range(4))
    assert model.x_sparsity_ == pytest.approx(0.8)
    errors = [
        distance(fit.predict(grid(x[100:, :, :p])), signal[100:]) ** 2
        for fit, p in [
            (model, 20),
            (Nested().fit(grid(x[:100, :, :4]), grid(y[:100])), 4),
            (Nested(x_sparsity=0).fit(grid(x[:100]), grid(y[:100])), 20),
        ]
    ]
    assert errors[0] < 1.2 * errors[1]
    assert errors[0] < 0.6 * errors[2]


def test_dropped_predictors_have_no_effect_and_are_shown(chosen):
    model, x, y, _ = chosen
    assert not model.x_loadings_[4:].any()
    assert not model.surface(0, 7).coefficients.any()
    assert model.predict(grid(x * (np.arange(20) < 4))).equals(model.predict(grid(x)))
    assert "4: x0, x1, x2, x3" in repr(model.summary())
    assert "4 of 20" in plotting.plot_loadings(model).axes[0].get_title()
    assert plotting.plot_surfaces(model).get_suptitle() == "4 of 20 predictors kept"
    labels = [ax.get_xlabel() for ax in plotting.plot_selection(model).axes]
    assert "x_sparsity" in labels

    result = bootstrap_surfaces(model, grid(x[:100]), grid(y[:100]), n_resamples=20)
    shares = result.x_support_frequency
    assert shares.sum() == pytest.approx(4)
    assert shares[["x0", "x1", "x2", "x3"]].min() > 0.8
    assert "kept it" in plotting.plot_bootstrap(result).axes[4].get_title()


def test_the_default_keeps_predictors_that_all_matter():
    X, y, _ = make_nested_regression(n_predictors=14, n_points=None, random_state=0)
    assert Nested().fit(X, y).x_support_.all()


@pytest.mark.parametrize("as_rows", [False, True])
@given(seed=st.integers(0, 10**6))
def test_the_support_is_the_best_subset(as_rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(50, 3, 6))
    y = (x[..., rng.permutation(6)[:2]] @ [1, 0.4])[..., None] + rng.normal(
        size=(50, 3, 2)
    ) / 2
    settings = FIXED | {"rank": 3, "cv": 2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(base, "use_rows", lambda *_: as_rows)
        model = Tensor(x_sparsity=2 / 3, **settings).fit(x, y)
    fits = {
        pair: Tensor(**settings).fit(x[..., pair], y)
        for pair in itertools.combinations(range(6), 2)
    }
    best = min(fits, key=lambda pair: fits[pair].sse_)
    assert tuple(np.flatnonzero(model.x_support_)) == best
    assert_allclose(model.predict(x), fits[best].predict(x[..., best]), atol=1e-4)


def test_each_fold_chooses_from_its_own_samples():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 1, 200)), rng.normal(size=(40, 1, 1))
    table = (
        Tensor(rank=1, x_sparsity=[0.97, 0.99], alpha=0.01).fit(x, y).selection_results_
    )
    assert table["score"].min() > 1  # A choice from all samples would score about 0.5.


@pytest.mark.parametrize(
    "settings", [{"criterion": "bic"}, {"one_standard_error": True}]
)
def test_other_rules_of_selection(settings):
    x, _, signal = few_of_many(1, 8)
    y = signal + np.random.default_rng(0).normal(0, 6, signal.shape)
    model = Nested(x_sparsity="auto", **settings).fit(grid(x[:200]), grid(y[:200]))
    assert_array_equal(np.flatnonzero(model.x_support_), range(4))


def test_a_whole_domain_can_be_dropped():
    x, y, _ = few_of_many(2, 7)
    X = pd.DataFrame(
        {"noise": FDataGrid(x[:, :30, 4:], range(30)), "useful": grid(x[..., :4])}
    )
    for model in Nested(x_sparsity="auto"), Nested(x_rank={"noise": 0}):
        model.fit(X[:200], grid(y[:200]))
        assert_array_equal(model.x_support_, np.arange(7) >= 3)
        assert model.x_ranks_ == {"noise": 0, "useful": 1}
        assert list(model.transform(X)) == ["useful"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"x_sparsity": 3}, "share of the predictors"),
        ({"x_sparsity": 0.75, "x_rank": 3}, "that x_sparsity keeps"),
    ],
)
def test_impossible_settings(settings, message):
    x, y, _ = few_of_many(0, 8)
    with pytest.raises(ValueError, match=message):
        Nested(**settings).fit(grid(x[:30]), grid(y[:30]))
