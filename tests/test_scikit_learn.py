"""The estimators inside scikit-learn's and joblib's machinery."""

import os
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from skfda.misc.metrics import PairwiseMetric
from skfda.preprocessing.dim_reduction import FPCA
from skfda.representation.basis import BSplineBasis
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    RegressorMixin,
    clone,
    is_classifier,
)
from sklearn.model_selection import StratifiedKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import skfda_nrrr as nrrr
from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import TimeVaryingReducedRankRegression as TimeVarying
from skfda_nrrr.datasets import make_time_varying_regression

from .simulated import smooth_problem
from .test_rules import ESTIMATORS, Case

# scikit-learn 1.6 asks for this at import, where array-api-compat is installed.
with mock.patch.dict(os.environ, SCIPY_ARRAY_API="1"):
    from sklearn.utils import estimator_checks

X, Y, _ = smooth_problem(40, n_points=12)
NUMBERS = Y.data_matrix[:, 1, 0]
SMALL = {"rank": 2, "x_rank": 1, "y_rank": 1, "cv": 3}


class OnArrays(BaseEstimator):
    """Takes each row as a curve, so that scikit-learn's checks reach a model."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        X, y = validate_data(self, X, y, ensure_min_samples=5, ensure_min_features=2)
        case = Case(self.model)
        if is_classifier(self):
            check_classification_targets(y)
        elif not case.is_scalar:
            y = case.x(np.tile(y.astype(float)[:, None, None], (1, 4, 1)), range(4))
        self.model_ = clone(self.model).fit(self._curves(X), y)
        return self

    def _curves(self, X):
        return Case(self.model).x(X[..., None], range(X.shape[1]))

    def _apply(self, method, X):
        check_is_fitted(self)
        X = self._curves(validate_data(self, X, reset=False))
        result = getattr(self.model_, method)(X)
        return getattr(result, "data_matrix", result)


class Regressor(RegressorMixin, OnArrays):
    def predict(self, X):
        result = self._apply("predict", X)
        return result.reshape(len(result), -1)[:, 0]


class Classifier(ClassifierMixin, OnArrays):
    @property
    def classes_(self):
        return self.model_.classes_

    def predict(self, X):
        return self._apply("predict", X)

    def predict_proba(self, X):
        return self._apply("predict_proba", X)


def test_parameters_follow_the_conventions():
    others = [nrrr.AdditiveExpansion(), nrrr.ForEachVariable(FPCA(2))]
    for model in [kind() for kind in ESTIMATORS] + others:
        for check in (
            estimator_checks.check_no_attributes_set_in_init,
            estimator_checks.check_parameters_default_constructible,
            estimator_checks.check_get_params_invariance,
            estimator_checks.check_set_params,
            estimator_checks.check_mixin_order,
        ):
            check(type(model).__name__, model)


@pytest.mark.filterwarnings("ignore::UserWarning")
@estimator_checks.parametrize_with_checks(
    [
        *(
            (Classifier if is_classifier(own()) else Regressor)(own())
            for own in ESTIMATORS
        ),
        TimeVarying(tol=1e-3),
        nrrr.KernelRegressionCV("precomputed"),
        nrrr.PrincipalCoordinateRidge("precomputed"),
    ]
)
@pytest.mark.slow
def test_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("transformer", "y"),
    [
        (nrrr.AdditiveExpansion(), None),
        (Nested(**SMALL), Y),
        (nrrr.PrincipalComponentRegression(), NUMBERS),
        (nrrr.PrincipalCoordinateRidge(), NUMBERS),
    ],
)
def test_set_output_gives_a_table(transformer, y):
    table = transformer.set_output(transform="pandas").fit(X, y).transform(X)
    assert list(table.columns) == list(transformer.get_feature_names_out())
    assert len(table) == len(X)


def test_set_output_changes_no_prediction():
    pipeline = make_pipeline(nrrr.AdditiveExpansion(), Nested(**SMALL))
    expected = pipeline.fit(X, Y).predict(X).data_matrix
    actual = pipeline.set_output(transform="pandas").fit(X, Y).predict(X).data_matrix
    assert_allclose(actual, expected, atol=1e-6)


def test_a_stratified_splitter_is_explained():
    with pytest.raises(ValueError, match="stratify by your own labels"):
        Nested(cv=StratifiedKFold(2)).fit(X, Y)


def test_compare_bases_routes_groups_through_a_pipeline():
    pipeline = make_pipeline(nrrr.AdditiveExpansion(), Nested(**SMALL, alpha=1))
    arguments = pipeline, X, Y, {"few": BSplineBasis(n_basis=4)}, 2
    expected = nrrr.compare_bases(*arguments, groups=np.arange(40) % 8)
    with sklearn.config_context(enable_metadata_routing=True):
        actual = nrrr.compare_bases(*arguments, groups=np.arange(40) % 8)
    assert_array_equal(actual["error"], expected["error"])


def test_exog_reaches_the_score_of_a_cross_validation():
    x, y, _ = make_time_varying_regression(120, drift="constant", random_state=0)
    exog = np.random.default_rng(0).normal(size=(120, 1))
    y, cv = y + 10 * exog, TimeSeriesSplit(2, test_size=20)
    table = pd.DataFrame(np.hstack([x, exog]), columns=list("abcdeu"))
    expected = cross_val_score(TimeVarying(2, exog_columns="u"), table, y, cv=cv)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_val_score(TimeVarying(2), x, y, cv=cv, params={"exog": exog})
    assert expected.min() > 0.9
    assert_allclose(routed, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "config", [{"prefer": "processes"}, {"backend": "multiprocessing"}]
)
def test_results_do_not_depend_on_joblibs_backend(config):
    model, many = Nested(**SMALL).fit(X, Y), smooth_problem(300, n_points=60)[0]

    def results():
        errors = nrrr.bootstrap_surfaces(model, X, Y, n_resamples=30, n_jobs=2)
        distances = PairwiseMetric(nrrr.DTWDistance(n_jobs=2))(many)
        table = nrrr.predictor_importance(model, X, Y, cv=2, n_jobs=2)
        return errors.standard_error.data_matrix, distances, table

    expected = results()
    with joblib.parallel_config(**config):
        for actual, own in zip(results(), expected, strict=True):
            assert_allclose(actual, own)
