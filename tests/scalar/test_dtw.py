import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skfda import FDataBasis, FDataGrid
from skfda.misc.metrics import PairwiseMetric
from skfda.ml.classification import KNeighborsClassifier
from skfda.ml.clustering import NearestNeighbors
from skfda.ml.regression import KNeighborsRegressor
from skfda.representation.basis import FourierBasis
from sklearn.model_selection import GridSearchCV

from skfda_nrrr import DTWDistance
from skfda_nrrr.datasets import make_blips

from .helpers import irregular, naive_dtw


def curve(values):
    return FDataGrid(np.array([values]), np.arange(len(values)))


def test_single_pairs_equal_r(toy):
    pairs = [pair for pair in toy["dtw_pairs"] if pair["distance"] is not None]
    assert len(pairs) == 20
    for pair in pairs:
        norm = 1 if pair["local_cost"] == "Manhattan" else 2
        metric = DTWDistance(pair["window"], pair["step_pattern"], vector_norm=norm)
        x, y = curve(pair["x"]), curve(pair["y"])
        assert_allclose(metric(x, y), [pair["distance"]], rtol=1e-12)
        if pair["normalized_distance"] is not None:
            metric.set_params(normalize=True)
            assert_allclose(metric(x, y), [pair["normalized_distance"]], rtol=1e-12)


def test_matrices_equal_r(toy):
    X, new = FDataGrid(toy["X"]), FDataGrid(toy["X_new"])
    pairwise = PairwiseMetric(DTWDistance(window=5))
    assert_allclose(pairwise(X), toy["D_dtw"], rtol=1e-12)
    assert_allclose(pairwise(X, new), toy["D_dtw_new"], rtol=1e-12)


@settings(max_examples=40)
@given(
    lengths=st.lists(st.integers(1, 14), min_size=1, max_size=9),
    same_length=st.booleans(),
    n_variables=st.integers(1, 3),
    window=st.none() | st.integers(0, 15),
    pattern=st.sampled_from(["symmetric1", "symmetric2"]),
    norm=st.sampled_from([1, 2]),
)
def test_equals_its_twin(lengths, same_length, n_variables, window, pattern, norm):
    rng = np.random.default_rng(0)
    lengths = [lengths[0] + 1, *(lengths[0] + 1 if same_length else n for n in lengths)]
    series = [rng.normal(size=(length, n_variables)) for length in lengths]
    expected = np.array(
        [[naive_dtw(x, y, window, pattern, norm) for y in series] for x in series]
    )
    metric = DTWDistance(window, pattern, vector_norm=norm)
    pairwise = PairwiseMetric(metric)
    assert_allclose(pairwise(irregular(series)), expected, rtol=1e-12)
    assert_allclose(pairwise(series[1:], series), expected[1:], rtol=1e-12)
    assert_allclose(metric(series, series[::-1]), expected[:, ::-1].diagonal())
    assert_allclose(metric(series[:1], series), expected[0])


def test_a_window_too_narrow_for_two_lengths_widens_to_their_difference():
    x, y = np.arange(40) == 30, np.arange(25) == 5
    assert DTWDistance(2)(x, y) == DTWDistance(15)(x, y) > DTWDistance()(x, y)


def test_window_0_is_the_sum_of_differences():
    x, y = np.random.default_rng(0).normal(size=(2, 5, 30))
    assert_allclose(DTWDistance(0, "symmetric1")(x, y), np.abs(x - y).sum(axis=1))


def test_int16_does_not_overflow():
    loud = FDataGrid(np.array([[32000] * 3, [-32000] * 3], dtype=np.int16))
    assert DTWDistance()(loud[0], loud[1]) == 5 * 64000


@pytest.mark.parametrize("factor", [1e-200, 1e99])
def test_extreme_units(factor):
    x, y = np.random.default_rng(0).normal(size=(2, 3, 10, 2))
    assert_allclose(DTWDistance()(x * factor, y * factor), DTWDistance()(x, y) * factor)


def test_gaps_are_interpolated_and_a_missing_end_shortens():
    other = curve([3.0, 1, 4, 1, 5, 9])
    gappy = curve([np.nan, 1, np.nan, 3, np.nan, np.nan])
    assert DTWDistance()(gappy, other) == DTWDistance()(curve([1, 1, 2, 3]), other)
    assert np.isnan(gappy.data_matrix).sum() == 4


def test_unsorted_points_are_sorted():
    X, _ = make_blips(4, random_state=0)
    order = np.random.default_rng(0).permutation(101)
    shuffled = FDataGrid(X.data_matrix[:, order], X.grid_points[0][order])
    pairwise = PairwiseMetric(DTWDistance(3))
    assert_array_equal(pairwise(shuffled), pairwise(X))


def test_a_basis_is_evaluated():
    X = FDataBasis(FourierBasis(n_basis=3), np.eye(3))
    pairwise = PairwiseMetric(DTWDistance(3))
    assert_allclose(pairwise(X), pairwise(X.to_grid(np.linspace(0, 1, 201))))


def test_threads_do_not_change_the_result():
    X, _ = make_blips(120, random_state=0)
    one, three = (PairwiseMetric(DTWDistance(n_jobs=n)) for n in (1, 3))
    assert_array_equal(three(X), one(X))
    assert_allclose(three(X[:50], X), one(X)[:50])


def test_long_series_need_only_their_band():
    x = np.arange(300_000.0)
    assert DTWDistance(2, "symmetric1")(x, x + 1) == 2


def test_works_in_the_neighbours_estimators():
    X, y = make_blips(60, random_state=0)
    metric = pickle.loads(pickle.dumps(DTWDistance(5)))
    nearest = PairwiseMetric(metric)(X[40:], X[:40]).argmin(axis=1)
    regressor = KNeighborsRegressor(n_neighbors=1, metric=metric).fit(X[:40], y[:40])
    assert_array_equal(regressor.predict(X[40:]), y[nearest])
    late = y > 0.5
    classifier = KNeighborsClassifier(n_neighbors=1, metric=metric)
    assert_array_equal(classifier.fit(X[:40], late[:40]).predict(X[40:]), late[nearest])
    found = (
        NearestNeighbors(n_neighbors=1, metric=metric).fit(X[:40]).kneighbors(X[40:])
    )
    assert_array_equal(found[1].ravel(), nearest)
    search = GridSearchCV(regressor, {"metric__window": [0, 1]}, cv=3).fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": -1}, "window is -1"),
        ({"window": 0.1}, "whole number of points"),
        ({"step_pattern": "asymmetric"}, "one of.*'symmetric2'"),
        ({"vector_norm": 3}, "vector_norm is 3"),
        ({"normalize": True, "step_pattern": "symmetric1"}, "normalize"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        DTWDistance(**options)([1, 2], [3, 4])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((2, 4)), np.ones((3, 4)), "PairwiseMetric"),
        (np.ones((1, 4, 2)), np.ones((1, 4, 3)), "same variables"),
        ([1, np.inf], [1, 2], "infinite"),
        ([np.nan, np.nan], [1, 2], "no observed value"),
        ([], [1, 2], "must be an FData"),
    ],
)
def test_bad_input(x, y, message):
    with pytest.raises(ValueError, match=message):
        DTWDistance()(x, y)
