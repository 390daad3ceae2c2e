import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from skfda import FDataGrid
from skfda.misc import kernels, metrics
from skfda.misc.metrics import PairwiseMetric
from skfda.representation.basis import BSplineBasis
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict

from skfda_nrrr import (
    DTWDistance,
    KernelRegressionCV,
    PrincipalComponentRegression,
    PrincipalCoordinateRidge,
)
from skfda_nrrr._scalar.distance import base, coordinates
from skfda_nrrr.datasets import make_blips

from .helpers import irregular, linear_sample

BOTH = pytest.mark.parametrize(
    "estimator", [KernelRegressionCV, PrincipalCoordinateRidge]
)
KERNELS = [
    kernels.normal,
    kernels.cosine,
    kernels.epanechnikov,
    kernels.tri_weight,
    kernels.quartic,
    kernels.uniform,
]


@pytest.mark.parametrize("name", ["dtw", "euclidean"])
def test_ridges_match_mgcv(toy, name):
    distances = toy["D_dtw"] if name == "dtw" else cdist(toy["X"], toy["X"])
    assert len(toy[f"fits_{name}"]) == 15
    for fit in toy[f"fits_{name}"]:
        model = PrincipalCoordinateRidge("precomputed", fit["k"]).fit(
            distances, toy["y"]
        )
        assert_allclose(model.df_, fit["edf"], rtol=1e-5)
        assert_allclose(model.gcv_, fit["gcv"], rtol=1e-5)
        assert_allclose(model.noise_variance_, fit["scale"], rtol=1e-5)
        assert_allclose(model.alpha_, fit["lambda_tight"] or np.inf, rtol=1e-5)
        assert_allclose(model.selection_results_["reml"], fit["reml_score_tight"])


@pytest.mark.parametrize("name", ["dtw", "dtw_additive_constant"])
def test_coordinates_and_predictions_match_r(toy, name):
    fit, X, new = toy["k10"][name], FDataGrid(toy["X"]), FDataGrid(toy["X_new"])
    model = PrincipalCoordinateRidge(
        DTWDistance(5), 10, additive_constant=name != "dtw", covariance="model"
    )
    model.fit(X, toy["y"])
    signs = np.sign(np.sum(model.coordinates_ * fit["coordinates"], axis=0))
    assert_allclose(model.additive_constant_, fit["additive_constant"])
    assert_allclose(model.coordinates_ * signs, fit["coordinates"], atol=1e-6)
    assert_allclose(
        model.transform(new) * signs, fit["new_coordinates_gower"], atol=1e-6
    )
    assert_allclose(model.coef_ * signs, fit["coef"], atol=1e-7)
    assert_allclose(model.intercept_, fit["intercept"])
    assert_allclose(model.fitted_values_, fit["fitted"], atol=1e-6)
    assert_allclose(model.predict(X), fit["fitted"], atol=1e-6)
    predictions, errors = model.predict(new, return_std=True)
    assert_allclose(predictions, fit["new_pred_gower"], atol=1e-6)
    if name == "dtw":
        assert_allclose(errors, fit["new_pred_se_poridge"], rtol=1e-5)
        assert_allclose(model.eigenvalues_, toy["eig_dtw"][:10])


def test_an_optimum_at_infinity_predicts_the_mean_as_mgcv_does(toy):
    fit, model = toy["k10"]["euclidean"], PrincipalCoordinateRidge("precomputed", 10)
    model.set_params(covariance="model").fit(cdist(toy["X"], toy["X"]), toy["y"])
    predictions, errors = model.predict(cdist(toy["X_new"], toy["X"]), return_std=True)
    assert_allclose(model.fitted_values_, fit["fitted"], rtol=1e-5)
    assert_allclose(predictions, fit["new_pred_gower"], rtol=1e-5)
    assert_allclose(errors, fit["new_pred_se_poridge"], rtol=1e-5)


@pytest.mark.parametrize("criterion", ["reml", "gcv"])
def test_chooses_the_count_that_mgcv_scores_best(toy, criterion):
    key = {"reml": "reml_score_tight", "gcv": "gcv"}[criterion]
    model = PrincipalCoordinateRidge("precomputed", criterion=criterion)
    best = min(toy["fits_dtw"], key=lambda fit: fit[key])
    assert model.fit(toy["D_dtw"], toy["y"]).n_components_ == best["k"]


def test_only_positive_eigenvalues_give_coordinates(toy):
    with pytest.raises(ValueError, match="only 19 coordinates"):
        PrincipalCoordinateRidge("precomputed", 20).fit(toy["D_dtw"], toy["y"])


def test_the_search_goes_on_while_more_coordinates_help():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 70))
    y = points @ rng.normal(size=70) + rng.normal(0, 0.1, 200)
    model = PrincipalCoordinateRidge("precomputed").fit(cdist(points, points), y)
    assert model.n_components_ == 70


def test_a_large_fit_finds_the_same_leading_eigenvectors(monkeypatch):
    X, y = make_blips(520, n_points=41, random_state=0)
    distances = PairwiseMetric(DTWDistance(2))(X)
    model = PrincipalCoordinateRidge("precomputed", 12, additive_constant=True)
    with monkeypatch.context() as patch:
        patch.setattr(coordinates, "eigh", None)
        iterated = clone(model).fit(distances, y)
    monkeypatch.setattr(coordinates, "_LEAST_LANCZOS_ROWS", 1000)
    model.fit(distances, y)
    assert_allclose(iterated.additive_constant_, model.additive_constant_, rtol=1e-6)
    assert_allclose(iterated.coordinates_, model.coordinates_, atol=1e-4)


def test_euclidean_coordinates_are_principal_components():
    X, y = linear_sample()
    X = pd.DataFrame(
        {"x": X.to_basis(BSplineBasis(n_basis=8)), "age": np.arange(60) % 7}
    )
    ridge = PrincipalCoordinateRidge(metrics.l2_distance, 4, 0, additive_constant=True)
    ridge.fit(X[:40], y[:40])
    components = PrincipalComponentRegression(4).fit(X[:40], y[:40])
    assert ridge.additive_constant_ == 0
    assert_allclose(ridge.predict(X[40:], True), components.predict(X[40:], True), 1e-5)
    assert_allclose(ridge.covariate_coef_, components.covariate_coef_, rtol=1e-5)


def test_warping_beats_components_on_blips():
    X, y = make_blips(240, random_state=0)
    ridge = PrincipalCoordinateRidge(DTWDistance(5)).fit(X[:40], y[:40])
    components = PrincipalComponentRegression().fit(X[:40], y[:40])
    assert 1 - ridge.score(X[40:], y[40:]) < (1 - components.score(X[40:], y[40:])) / 2


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_regression_equals_its_definition(kernel):
    X, y = linear_sample(25)
    weights = np.random.default_rng(0).uniform(1, 2, 25)
    distances = PairwiseMetric(metrics.l1_distance)(X)
    model = KernelRegressionCV(metrics.l1_distance, kernel, 1.5).fit(X, y, weights)
    shares = np.vectorize(kernel, otypes=[float])(distances / 1.5) * weights
    assert_allclose(model.predict(X), shares @ y / shares.sum(axis=1))
    np.fill_diagonal(shares, 0)
    errors = y - shares @ y / shares.sum(axis=1)
    assert_allclose(model.loo_error_, np.average(errors**2, weights=weights))


def test_the_bandwidth_is_the_best():
    X, y = linear_sample()
    dense = KernelRegressionCV(bandwidth=np.geomspace(1e-3, 100, 500)).fit(X, y)
    assert KernelRegressionCV().fit(X, y).loo_error_ <= dense.loo_error_ * (1 + 1e-6)


@pytest.mark.parametrize("kernel", [*KERNELS, lambda u: np.exp(-u)])
def test_a_far_curve_gets_the_nearest_response(kernel):
    X, y = linear_sample()
    far = X[:3] * 1e4
    model = KernelRegressionCV(kernel=kernel).fit(X, y + 100)
    assert_allclose(model.predict(far), y[model.distances(far).argmin(axis=1)] + 100)


def test_scalar_columns_join_the_kernels_distance_in_any_units():
    X, y = linear_sample(150)
    dose = np.random.default_rng(1).uniform(0, 1, 150)
    y = y + 4 * dose
    tables = [pd.DataFrame({"x": X, "dose": dose * unit}) for unit in (1, 1e6)]
    grams, micrograms = (KernelRegressionCV().fit(table, y) for table in tables)
    assert grams.loo_error_ < KernelRegressionCV().fit(X, y).loo_error_ / 4
    assert_allclose(grams.predict(tables[0]), micrograms.predict(tables[1]), rtol=1e-6)
    with pytest.raises(ValueError, match="one FData, but at fit it was a DataFrame"):
        grams.predict(X)


@BOTH
@pytest.mark.parametrize(
    "metric",
    [
        DTWDistance(3),
        metrics.l2_distance,
        metrics.linf_distance,
        metrics.angular_distance,
    ],
    ids=["dtw", "l2", "linf", "angular"],
)
@pytest.mark.slow
def test_cross_validation_slices_a_precomputed_matrix(estimator, metric):
    X, y = linear_sample(30)
    distances = np.nan_to_num(PairwiseMetric(metric)(X))
    assert_allclose(
        cross_val_predict(estimator("precomputed"), distances, y, cv=3),
        cross_val_predict(estimator(metric), X, y, cv=3),
        atol=1e-5,
    )


@BOTH
def test_warping_takes_unequal_lengths(estimator):
    rng = np.random.default_rng(0)
    heights = rng.uniform(1, 2, 40)
    X = irregular([h * np.hanning(rng.integers(15, 60)) for h in heights])
    model = estimator(DTWDistance(normalize=True)).fit(X[:30], heights[:30])
    assert_allclose(
        model.distances(X[30:]), PairwiseMetric(model.metric)(X[30:], X[:30])
    )
    assert model.score(X[30:], heights[30:]) > 0.9


@BOTH
def test_a_metric_that_learns_sees_only_a_copy_and_the_training_curves(estimator):
    X, y = linear_sample(30)
    metric = metrics.MahalanobisDistance(3)
    model = estimator(metric).fit(X[:20], y[:20])
    assert not hasattr(metric, "eigenvalues_")
    expected = PairwiseMetric(metric.fit(X[:20]))(X[20:], X[:20])
    assert_allclose(model.distances(X[20:]), expected)


def test_blocks_and_batches_change_nothing(monkeypatch):
    X, y = linear_sample(23)
    model = KernelRegressionCV(metrics.l1_distance, bandwidth=0.5)
    expected = model.fit(X, y).predict(X)
    monkeypatch.setattr(
        "skfda_nrrr._scalar.distance.column_metrics._BLOCK_FLOATS", 41 * 110
    )
    monkeypatch.setattr(
        "skfda_nrrr._scalar.distance.kernel_regression._BLOCK_FLOATS", 100
    )
    monkeypatch.setattr(base, "_BATCH_FLOATS", 23 * 11)
    assert_allclose(model.fit(X, y).predict(X), expected)
    assert_allclose(model.df_, np.trace(model.hat_matrix()))


@BOTH
def test_several_responses_are_separate_fits(estimator):
    X, y = linear_sample()
    table = pd.DataFrame({"a": y, "b": 100 * np.tanh(X.data_matrix[:, 0, 0])})
    model = estimator().fit(X[:40], table[:40])
    for k, name in enumerate(table):
        alone = estimator().fit(X[:40], table[name][:40])
        assert_allclose(model.predict(X[40:])[:, k], alone.predict(X[40:]), rtol=1e-6)
        assert_allclose(model.hat_matrix(name), alone.hat_matrix(), atol=1e-6)
        assert_allclose([model.df_[k], model.r2_[k]], [alone.df_, alone.r2_], atol=1e-6)
    assert "b " in str(model.summary())


@BOTH
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda D: D[:, :-1], "a column for each sample"),
        (lambda D: -D, "Negative"),
        (lambda D: D * np.nan, "NaN"),
        (lambda D: np.exp(-D), "diagonal"),
        (np.triu, "not symmetric"),
        (FDataGrid, "not curves"),
    ],
)
def test_bad_matrices(toy, estimator, spoil, message):
    with pytest.raises(ValueError, match=message):
        estimator("precomputed").fit(spoil(np.array(toy["D_dtw"])), toy["y"])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KernelRegressionCV("dtw"), "Give a scikit-fda metric"),
        (KernelRegressionCV(DTWDistance), "Give a scikit-fda metric"),
        (KernelRegressionCV(lambda a, b: np.full(len(a), np.nan)), "metric gives nan"),
        (KernelRegressionCV(kernel="normal"), "Give a function"),
        (KernelRegressionCV(kernel=np.negative), "not negative"),
        (KernelRegressionCV(bandwidth=0), "bandwidth must.*not 0"),
        (PrincipalCoordinateRidge(n_components=0.9), "n_components must.*not 0.9"),
        (PrincipalCoordinateRidge(additive_constant=3), "True or False"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*linear_sample(20))


@BOTH
def test_too_many_samples_are_refused(estimator):
    values = np.arange(400_000.0)
    with pytest.raises(MemoryError, match="400,000 samples"):
        estimator().fit(FDataGrid(np.column_stack([values, values])), values)
