"""What holds for every estimator with a scalar response."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skfda import FDataGrid
from skfda.preprocessing.smoothing import BasisSmoother
from skfda.representation.basis import BSplineBasis
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from skfda_nrrr import (
    KernelRegressionCV,
    PrincipalComponentRegression,
    PrincipalCoordinateRidge,
    ScalarOnFunctionRegression,
)

from .helpers import POINTS, irregular, linear_sample

pytestmark = pytest.mark.parametrize(
    "estimator",
    [
        ScalarOnFunctionRegression,
        PrincipalComponentRegression,
        KernelRegressionCV,
        PrincipalCoordinateRidge,
    ],
)


def held_out(estimator, X, y):
    return estimator().fit(X[:40], y[:40]).predict(X[40:])


@pytest.mark.slow
def test_at_home_in_scikit_learn(estimator):
    X, y = linear_sample()
    model = estimator().fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert_array_equal(clone(model).fit(X, y).predict(X), model.predict(X))
    assert_allclose(model.score(X, y), model.r2_)
    pipeline = make_pipeline(BasisSmoother(BSplineBasis(n_basis=12)), estimator())
    assert cross_val_score(pipeline, X, y, cv=3).min() > 0.4
    table = pd.DataFrame({"x": X})
    grid = {name: [value] for name, value in model.get_params().items()}
    assert GridSearchCV(model, grid, cv=3).fit(table, y).best_score_ > 0.4
    with pytest.raises(NotFittedError):
        estimator().predict(X)


def test_the_hat_matrix_gives_the_fit(estimator):
    X, y = linear_sample()
    model = estimator().fit(X, y, np.arange(60) % 4 / 3)
    assert_allclose(model.hat_matrix() @ y, model.fitted_values_, atol=1e-9)
    assert_allclose(np.trace(model.hat_matrix()), model.df_)
    assert_allclose(model.predict(X), y - model.residuals_, atol=1e-7)


@given(st.integers(0, 100))
@pytest.mark.slow
def test_integer_weights_are_repeats_at_fixed_penalties(estimator, seed):
    X, y = linear_sample(seed=seed, n_variables=2)
    counts = np.random.default_rng(seed).integers(0, 4, 60)
    rows, fixed = np.repeat(np.arange(60), counts), {"alpha": 1e-3, "n_components": 4}
    fixed["basis"] = BSplineBasis(n_basis=12)
    fixed = {k: v for k, v in fixed.items() if k in estimator().get_params()}
    model = estimator(**fixed or {"bandwidth": 0.5})
    expected = model.fit(X[rows], y[rows]).predict(X)
    assert_allclose(model.fit(X, y, counts).predict(X), expected, atol=1e-5)


def test_the_size_of_weights_is_no_evidence_and_repeats_do_not_validate(estimator):
    X, y = linear_sample()
    expected, model = estimator().fit(X, y), estimator().fit(X, y, 1e-3)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-5)
    assert_allclose(model.loo_error_, expected.loo_error_, rtol=1e-4)
    rows = np.tile(np.arange(60), 3)
    assert estimator().fit(X[rows], y[rows]).loo_error_ > 0.8 * expected.loo_error_


@given(*[st.integers(-9, 9)] * 4)
@pytest.mark.slow
def test_units_do_not_matter(estimator, first, second, time, response):
    X, y = linear_sample(n_variables=2)
    other = FDataGrid(X.data_matrix * [10.0**first, 10.0**second], POINTS * 10.0**time)
    scaled = held_out(estimator, other, y * 10.0**response) / 10.0**response
    assert_allclose(scaled, held_out(estimator, X, y), atol=1e-4)


def test_offsets_float32_int16_and_unsorted_points(estimator):
    X, y = linear_sample()
    values = np.round(X.data_matrix * 3000)
    expected = held_out(estimator, FDataGrid(values, POINTS), y)
    order = np.random.default_rng(0).permutation(41)
    for other in [
        FDataGrid(values + 1e11, POINTS + 1e6),
        FDataGrid(values.astype(np.float32), POINTS),
        FDataGrid(values.astype(np.int16), POINTS),
        FDataGrid(values[:, order], POINTS[order]),
    ]:
        assert_allclose(held_out(estimator, other, y + 1e8) - 1e8, expected, atol=1e-4)


@pytest.mark.slow
def test_gaps_and_other_forms_of_the_same_curves(estimator):
    X, y = linear_sample()
    expected, values = held_out(estimator, X, y), X.data_matrix[..., 0]
    rng = np.random.default_rng(0)
    gappy = FDataGrid(np.where(rng.random(values.shape) < 0.1, np.nan, values), POINTS)
    before = gappy.data_matrix.copy()
    points = [np.sort([0, *rng.random(40), 1]) for _ in y]
    scattered = irregular([X[k](p).ravel() for k, p in enumerate(points)], points)
    for other in gappy, scattered, X.to_basis(BSplineBasis(n_basis=20)):
        assert_allclose(held_out(estimator, other, y), expected, atol=0.1 * y.std())
        new = estimator().fit(X[:40], y[:40]).predict(other[40:])
        assert_allclose(new, expected, atol=0.1 * y.std())
    assert_array_equal(gappy.data_matrix, before)


def test_the_model_owns_its_data(estimator):
    X, y = linear_sample()
    new, model = linear_sample(5, seed=1)[0], estimator().fit(X, y)
    expected = model.predict(new)
    X.data_matrix[:], y[:] = 0, 0
    assert_array_equal(model.predict(new), expected)
    assert_allclose(model.predict(new[0]), expected[:1])


def test_a_constant_response(estimator):
    X, _ = linear_sample()
    model = estimator().fit(X, np.full(60, 0.1))
    assert_array_equal(model.predict(X), 0.1)
    assert "R²" in str(model.summary())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X, y[1:]), "one of each"),
        (lambda X, y: (X, np.append(y[1:], np.nan)), "Sample 59 of y has NaN"),
        (lambda X, y: (X, ["high"] * 60), "real numbers"),
        (lambda X, y: (X, X), "NestedReducedRankRegression"),
        (lambda X, y: (X[:2], y[:2]), "at least 3"),
        (lambda X, y: (X.data_matrix[..., 0], y), "FDataGrid"),
        (lambda X, y: (X, y, -np.ones(60)), "not negative"),
    ],
)
def test_a_failed_fit_leaves_the_old_model(estimator, spoil, message):
    X, y = linear_sample()
    model = estimator().fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.fit(*spoil(X, y))
    assert_array_equal(model.predict(X), expected)


def test_other_curves_are_refused(estimator):
    X, y = linear_sample()
    model = estimator().fit(X, y)
    with pytest.raises(ValueError, match="2 variables"):
        model.predict(linear_sample(n_variables=2)[0])
    with pytest.raises(ValueError, match="outside the fitted domain"):
        model.predict(FDataGrid(X.data_matrix, 60 * POINTS))


def test_the_summary_keeps_names_as_text(estimator):
    X, y = linear_sample()
    model = estimator().fit(pd.DataFrame({"<i>": X, "<b>": np.arange(60) % 5}), y)
    assert f"{model.r2_:.4g}" in str(model.summary())
    html = model.summary()._repr_html_()
    assert "<i>" not in html
    assert "<b>" not in html
