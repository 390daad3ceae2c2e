"""Few latent curves, their shares and the components, against planted truths."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from skfda import FDataGrid
from sklearn import metrics as reference
from sklearn.linear_model import LinearRegression

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import NestedReducedRankTensorRegression as Tensor
from skfda_nrrr import bootstrap_surfaces, metrics, plotting
from skfda_nrrr._nested import base

from ..simulated import grid, waves


def planted(sizes, n=600, noise=0.3):
    rng = np.random.default_rng(0)
    x = waves(rng, n, 6)
    v, u = (np.linalg.qr(rng.normal(size=(k, len(sizes)))).Q for k in (6, 5))
    return grid(x), grid((x @ v * sizes) @ u.T + noise * waves(rng, n, 5))


@pytest.fixture(scope="module")
def fitted():
    X, y = planted([3, 2, 1])
    return Nested(scale=False).fit(X, y), X, y


def test_shares_are_those_of_the_planted_latent_curves(fitted):
    model, X, y = fitted
    for shares in model.x_shares_, model.y_shares_:
        assert_allclose(shares, np.array([9, 4, 1]) / 14, atol=0.05)
    share = f"{model.x_shares_[0]:.0%}"
    assert f"{model.x_shares_[0]:.1%}" in repr(model.summary())
    assert share in plotting.plot_latent_curves(model, X, y).axes[0].get_title()
    assert (
        share in plotting.plot_loadings(model).axes[0].get_xticklabels()[0].get_text()
    )


@pytest.mark.parametrize("as_rows", [False, True])
def test_shares_of_correlated_predictors_are_sequential(as_rows, monkeypatch):
    monkeypatch.setattr(base, "use_rows", lambda *_: as_rows)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(90, 4, 1)) + 0.2 * rng.normal(size=(90, 4, 5))
    y = np.tensordot(x, rng.normal(size=(4, 5, 2, 3)))
    model = Tensor(alpha=0, rank=4, x_rank=3, y_rank=3, scale=False).fit(x, y)
    latent, fitted = model.transform(x), model.predict(x).reshape(90, -1)
    explained = [
        LinearRegression().fit(z := latent[..., :k].reshape(90, -1), fitted).predict(z)
        for k in (1, 2, 3)
    ]
    sums = np.var(explained, axis=1).sum(axis=1)
    assert_allclose(model.x_shares_.cumsum(), sums / sums[-1], atol=1e-6)


def test_a_constant_variable_does_not_count_in_what_a_basis_misses():
    x = np.random.default_rng(0).normal(size=(40, 12, 2))
    lines = [
        re.search("misses.*", repr(Nested().fit(grid(values), grid(x)).summary()))[0]
        for values in (x, np.dstack([x, np.full((40, 12), 7.1)]))
    ]
    assert lines[0] == lines[1]


def test_an_effect_on_one_response_of_forty_is_kept():
    rng = np.random.default_rng(0)
    x, y = waves(rng, 100, 1), waves(rng, 100, 40)
    y[..., :1] += x
    assert abs(Nested().fit(grid(x), grid(y)).y_loadings_[0, 0]) > 0.5


def test_a_latent_curve_that_hardly_matters_is_left_out():
    X, y = planted([1, 0.05], n=4000, noise=1)
    few, all_of_them = Nested().fit(X, y), Nested(x_rank=2, y_rank=2).fit(X, y)
    assert (few.x_rank_, few.y_rank_) == (1, 1)
    assert few.sse_ < 1.015 * all_of_them.sse_


def test_components_are_the_principal_components_of_the_fitted_curves(fitted):
    model, X, _ = fitted
    parts, t = model.components(), np.linspace(0, 1, 501)
    values = model.predict(X, t).data_matrix
    centred = (values - values.mean(axis=0)).reshape(len(X), -1)
    variances = np.linalg.svd(centred, compute_uv=False)[: model.rank_] ** 2
    assert_allclose(parts.shares, variances / variances.sum(), atol=2e-3)
    surface = model.surface(2, 4)((t, t), grid=True)[0, ..., 0]
    assert_allclose(parts.x(t)[..., 4].T @ parts.y(t)[..., 2], surface, atol=1e-6)


def test_components_are_drawn_for_each_domain():
    X, y = planted([1], n=80)
    other = FDataGrid(np.random.default_rng(1).normal(size=(80, 9)).cumsum(1), range(9))
    table = pd.DataFrame({"a": X, "b": other, "age": np.arange(80.0)})
    model = Nested(rank=2, x_rank=1, y_rank=1).fit(table, y)
    titles = [ax.get_title() for ax in plotting.plot_components(model).axes]
    assert [title.split()[-1] for title in titles] == ["reads", "reads", "adds"] * 2
    scalars = Nested(rank=1).fit(X.data_matrix[:, 5], y)
    assert len(plotting.plot_components(scalars).axes) == 1


def test_the_error_is_drawn_against_each_rank(fitted):
    model = fitted[0]
    axes = plotting.plot_ranks(model).axes
    assert [ax.get_xlabel() for ax in axes] == ["rank", "x_rank", "y_rank"]
    table = model.selection_results_.query(f"rank == {model.rank_} and y_rank == 3")
    line = next(line for line in axes[1].lines if "as chosen" in line.get_label())
    assert_allclose(line.get_ydata(), table.groupby("x_rank")["score"].min())


@pytest.mark.parametrize(("sizes", "is_stable"), [([3, 1], True), ([1, 1], False)])
def test_the_bootstrap_tells_whether_latent_curves_keep_their_order(sizes, is_stable):
    X, y = planted(sizes, n=150)
    model = Nested(x_rank=2, y_rank=2, scale=False).fit(X, y)
    result = bootstrap_surfaces(model, X, y, n_resamples=60, random_state=0)
    assert (result.y_loadings.same_place.min() == 1) == is_stable


def test_a_rank_is_one_that_the_samples_can_have():
    x = np.random.default_rng(0).normal(size=(12, 30, 4))
    assert Nested(rank="full").fit(grid(x), grid(x)).rank_ <= 11


def test_frames_are_fitted_as_their_flattened_pixels():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 2, 3, 4))
    y = x[:, :, :2, None, :1] * [1.0, -2.0] + rng.normal(size=(80, 2, 2, 1, 2)) / 10
    model, flat = (
        Tensor().fit(x, y),
        Tensor().fit(x.reshape(80, 6, 4), y.reshape(80, 4, 2)),
    )
    predicted = model.predict(x)
    assert_allclose(predicted, flat.predict(x.reshape(80, 6, 4)).reshape(y.shape))
    assert_allclose(model.intercept_ + np.tensordot(x, model.coef_, 3), predicted)
    assert model.transform(x).shape == (80, 2, 3, model.x_rank_)
    assert model.predict_band(x)[0].shape == y.shape
    with pytest.raises(ValueError, match=r"\(3, 2, 4\).*\(2, 3, 4\)"):
        model.predict(x.swapaxes(1, 2))


@pytest.mark.parametrize("multioutput", ["raw_values", "uniform_average", [1, 0, 3]])
def test_each_response_is_scored_as_if_it_were_alone(multioutput):
    rng = np.random.default_rng(0)
    y, guess = waves(rng, 30, 3) * [1, 10, 100], waves(rng, 30, 3)
    weights = rng.random(30)
    for name in (name for name in metrics.__all__ if "scorer" not in name):
        score = getattr(metrics, name)
        alone = [
            score(grid(y[..., [k]]), grid(guess[..., [k]]), sample_weight=weights)
            for k in range(3)
        ]
        # scikit-learn's absolute error of one row shows how it combines outputs.
        expected = reference.mean_absolute_error(
            [np.add(alone, 1e6)], np.zeros((1, 3)), multioutput=multioutput
        )
        found = score(
            grid(y), grid(guess), sample_weight=weights, multioutput=multioutput
        )
        assert_allclose(found, expected - 1e6, atol=1e-8)
