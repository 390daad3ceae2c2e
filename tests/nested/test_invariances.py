"""Data as users hold them give the same answer as clean data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skfda import FDataGrid, FDataIrregular

from skfda_nrrr import NestedReducedRankRegression as Nested

from ..simulated import distance, smooth_problem, with_values

pytestmark = pytest.mark.slow

seeds = st.integers(0, 10_000)


def data(seed, gaps=False):
    X, y, _ = smooth_problem(40, seed, n_points=21)
    if gaps:
        for curves in (X, y):
            curves.data_matrix[::3, 5:11, 0] = np.nan
    return X, y


def fitted(X, y, **fit):
    return Nested(cv=4).fit(X, y, **fit).predict(X).data_matrix


@given(
    seeds,
    st.integers(0, 4),
    st.sampled_from([(1e-6, 0), (1e6, 0), (1, 1e8)]),
    st.booleans(),
)
def test_the_unit_of_a_variable(seed, variable, change, gaps):
    X, y = data(seed, gaps)
    factor, shift = np.ones(5), np.zeros(5)
    factor[variable], shift[variable] = change
    actual = fitted(
        with_values(X, X.data_matrix * factor[:3] + shift[:3]),
        with_values(y, y.data_matrix * factor[3:] + shift[3:]),
    )
    assert distance((actual - shift[3:]) / factor[3:], fitted(X, y)) < 1e-5


domains = st.sampled_from([(1997, 2007), (0, 1e9), (1.7e9, 1.7e9 + 86400), (0, 1e-6)])


@given(seeds, domains, domains, st.booleans())
def test_the_unit_of_the_domain(seed, x_domain, y_domain, gaps):
    X, y = data(seed, gaps)
    moved = (
        FDataGrid(curves.data_matrix, np.linspace(*domain, 21))
        for curves, domain in [(X, x_domain), (y, y_domain)]
    )
    assert distance(fitted(*moved), fitted(X, y)) < 1e-5


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


storage = st.sampled_from(
    [
        lambda values: values.astype(np.int16),
        lambda values: values.astype(np.float32),
        lambda values: np.repeat(values, 2, axis=1)[:, ::2],
        np.asfortranarray,
        read_only,
    ]
)


@given(seeds, storage)
def test_how_the_array_is_stored(seed, store):
    X, y = (with_values(c, np.rint(3000 * c.data_matrix)) for c in data(seed))
    stored = (with_values(c, store(c.data_matrix)) for c in (X, y))
    assert distance(fitted(*stored), fitted(X, y)) < 1e-6


@given(seeds, st.permutations(range(21)), st.booleans())
def test_the_order_of_the_points(seed, order, gaps):
    X, y = data(seed, gaps)
    order = [*order, order[3]]  # With one point repeated.
    shuffled = (
        FDataGrid(c.data_matrix[:, order], c.grid_points[0][order], domain_range=(0, 1))
        for c in (X, y)
    )
    assert distance(fitted(*shuffled), fitted(X, y)) < 1e-6


@given(
    seeds,
    st.sampled_from([np.float32, lambda t: t.round(5), lambda t: t * (1 + 1e-12)]),
)
def test_grids_that_differ_by_rounding(seed, rounded):
    X, y = data(seed)
    t = np.linspace(0, 10 / 3, 21)
    X = FDataGrid(X.data_matrix, t)
    model = Nested(cv=4).fit(X, y)
    assert (
        distance(model.predict(FDataGrid(X.data_matrix, rounded(t))), model.predict(X))
        == 0
    )


@given(seeds, st.permutations(range(3)), st.permutations(range(2)))
def test_the_order_of_the_variables(seed, x_order, y_order):
    X, y = data(seed)
    actual = fitted(
        with_values(X, X.data_matrix[..., x_order]),
        with_values(y, y.data_matrix[..., y_order]),
    )
    assert distance(actual, fitted(X, y)[..., y_order]) < 1e-5


@given(seeds)
def test_integer_weights_are_repeats_at_fixed_penalties(seed):
    X, y = data(seed)
    weights = np.random.default_rng(seed).integers(0, 4, 40)
    repeats = np.repeat(np.arange(40), weights)
    fixed = {"rank": 2, "x_rank": 2, "y_rank": 2, "alpha": 0.1, "tol": 1e-13}
    fixed |= {"x_smoothing": 0, "y_smoothing": 0}
    weighted = Nested(**fixed).fit(X, y, weights)
    repeated = Nested(**fixed).fit(X[repeats], y[repeats])
    assert distance(weighted.predict(X), repeated.predict(X)) < 1e-5


@given(seeds, st.sampled_from(["cv", "bic"]))
def test_the_scale_of_fractional_weights(seed, criterion):
    X, y = data(seed)
    weights = np.random.default_rng(seed).uniform(0.5, 2, 40)
    large, small = (
        Nested(cv=4, criterion=criterion).fit(X, y, w).predict(X)
        for w in (weights, weights / weights.sum())
    )
    assert distance(large, small) < 1e-5


@given(seeds, st.booleans())
def test_a_grid_held_as_irregular_data(seed, gaps):
    X, y = data(seed, gaps)
    assert (
        distance(fitted(*map(FDataIrregular.from_fdatagrid, (X, y))), fitted(X, y))
        < 1e-6
    )


@given(seeds)
def test_masked_values_are_gaps(seed):
    X, y = data(seed, gaps=True)
    masked = np.ma.array(np.nan_to_num(X.data_matrix), mask=np.isnan(X.data_matrix))
    assert distance(fitted(with_values(X, masked), y), fitted(X, y)) == 0


@given(seeds)
def test_a_prediction_ignores_the_other_samples(seed):
    X, y = data(seed, gaps=True)
    model = Nested(cv=4).fit(X, y)
    irregular = FDataIrregular.from_fdatagrid(X)
    one_by_one = np.concatenate(
        [model.predict(irregular[k]).data_matrix for k in range(6)]
    )
    assert distance(one_by_one, model.predict(X).data_matrix[:6]) < 1e-9


@pytest.mark.parametrize("gaps", [False, True])
def test_input_is_never_modified_or_kept(gaps):
    X, y = data(0, gaps)
    before = [curves.data_matrix.copy() for curves in (X, y)]
    model = Nested().fit(X, y)
    expected = model.predict(X)
    model.score(X, y)
    np.testing.assert_array_equal(X.data_matrix, before[0])
    np.testing.assert_array_equal(y.data_matrix, before[1])
    fresh = data(0, gaps)[0]
    for array in (X.data_matrix, y.data_matrix, X.grid_points[0]):
        array *= 2
    assert distance(model.predict(fresh), expected) == 0
