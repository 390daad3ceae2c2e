"""Selection, and life among scikit-learn's tools."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import NestedReducedRankTensorRegression as Tensor
from skfda_nrrr import metrics

from ..simulated import distance, smooth_problem, with_values

FIXED = {"rank": 2, "x_rank": 1, "y_rank": 1, "x_smoothing": 0, "y_smoothing": 0}


@pytest.mark.parametrize(
    "cv",
    [
        KFold(3),
        KFold(12),
        TimeSeriesSplit(3),
        ShuffleSplit(3, random_state=0),
        LeaveOneOut(),
    ],
    ids=lambda cv: type(cv).__name__,
)
@pytest.mark.slow
def test_scores_are_those_of_separate_fits_to_each_fold(cv):
    """Means and scales drift, so a fold that saw held-out data would score better."""
    rng, drift = np.random.default_rng(0), np.linspace(1, 6, 70)[:, None, None]
    X = rng.normal(size=(70, 3, 4)) * drift ** np.arange(4) + drift
    y = X[:, :2, :3] + drift * rng.normal(size=(70, 2, 3)) + 3 * drift
    weights, ranks = (
        rng.uniform(0.5, 2, 70),
        {"rank": "full", "x_rank": "full", "y_rank": "full"},
    )
    model = Tensor(alpha=[1, 30], cv=cv, **ranks).fit(X, y, weights)
    for alpha, score in model.selection_results_[["alpha", "score"]].to_numpy():
        error = total = 0
        for train, test in cv.split(X):
            fit = Tensor(alpha=alpha, **ranks).fit(X[train], y[train], weights[train])
            residuals = (y[test] - fit.predict(X[test])) / fit.y_scale_
            error += weights[test] @ (residuals**2).sum(axis=(1, 2))
            total += weights[test].sum()
        assert score == pytest.approx(error / total, rel=1e-8)


def test_gaps_in_a_fold_are_filled_without_its_held_out_curves():
    """Held-out errors add up only if no held-out curve changes the fold's fit."""
    X, y, _ = smooth_problem(60)
    rng = np.random.default_rng(0)
    X, y = (
        with_values(
            c, np.where(rng.random(c.data_matrix.shape) < 0.6, np.nan, c.data_matrix)
        )
        for c in (X, y)
    )

    def error(test):
        model = Nested(alpha=0.1, cv=[(np.arange(30), test)], **FIXED)
        used = np.isin(np.arange(60), [*range(30), *test])
        return model.fit(X, y, 1.0 * used).selection_results_["score"].item() * len(
            test
        )

    parts = error(np.arange(30, 45)) + error(np.arange(45, 60))
    assert error(np.arange(30, 60)) == pytest.approx(parts, rel=1e-8)


def test_an_integer_cv_is_kfold_or_groupkfold(model, problem):
    explicit = Nested(cv=KFold(10)).fit(*problem)
    assert explicit.selection_results_.equals(model.selection_results_)
    groups = np.arange(80) % 7
    by_count, by_splitter = (
        Nested(cv=cv).fit(*problem, groups=groups) for cv in (4, GroupKFold(4))
    )
    assert by_count.selection_results_.equals(by_splitter.selection_results_)


def test_every_combination_of_short_lists_is_tried(problem):
    settings = FIXED | {"rank": [1, 2, 25], "x_rank": [1, "full"], "alpha": (0, 0.1)}
    results = Nested(**settings).fit(*problem).selection_results_
    assert len(results) == 10  # Rank 25 is impossible with one latent predictor.
    assert results["selected"].idxmax() == results["score"].idxmin()
    assert (results["spread"] > 0).all()


@pytest.mark.parametrize("criterion", ["cv", "bic", "bicp", "aic", "gcv"])
def test_each_criterion_finds_a_good_model(criterion):
    X, y, signal = smooth_problem(200)
    model = Nested(criterion=criterion).fit(X[:100], y[:100])
    assert model.score(X[100:], signal[100:]) > 0.99


def test_effective_degrees_of_freedom_are_the_hat_matrixs_trace():
    X, y = np.random.default_rng(0).normal(size=(2, 30, 6, 1))
    model = Tensor(rank="full", alpha=20, scale=False).fit(X, y[:, :1])
    sizes = np.linalg.svd(X[..., 0] - X[..., 0].mean(axis=0)).S ** 2
    assert model.df_ == pytest.approx(1 + (sizes / (sizes + 20)).sum())


def test_one_standard_error_takes_a_smaller_model_within_the_bound():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2, 5))
    y = X * [3, 0.6, 0, 0, 0] + rng.normal(size=X.shape)
    best = Tensor(scale=False).fit(X, y)
    small = Tensor(scale=False, one_standard_error=True).fit(X, y)
    assert small.x_rank_ + small.y_rank_ < best.x_rank_ + best.y_rank_
    results = small.selection_results_
    bound = results.loc[results["score"].idxmin(), ["score", "spread"]].sum()
    assert results.query("selected")["score"].item() <= bound


def test_no_latent_variable_is_kept_that_the_rank_cannot_use():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1, 6))
    y = X @ np.ones((6, 8)) + rng.normal(size=(200, 1, 8))
    model = Tensor().fit(X, y)
    assert model.rank_ == model.x_rank_ == model.y_rank_


def test_threads_and_refits_give_the_same_model(model, problem):
    for other in (clone(model), clone(model).set_params(n_jobs=2)):
        np.testing.assert_array_equal(
            other.fit(*problem).coef_.coefficients, model.coef_.coefficients
        )


def test_pickle_and_pipeline(model, problem):
    X, y = problem
    assert distance(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X)) == 0
    pipeline = make_pipeline(FunctionTransformer(lambda curves: 2 * curves), Nested())
    assert distance(pipeline.fit(X, y).predict(X), model.predict(X)) < 1e-6


@pytest.mark.slow
def test_grid_search_and_cross_val_score(problem):
    search = GridSearchCV(
        Nested(alpha=0.01, **FIXED),
        {"rank": [1, 2]},
        scoring=metrics.relative_prediction_error_scorer,
        cv=3,
        error_score="raise",
    )
    assert search.fit(*problem).best_params_ == {"rank": 2}
    scores = cross_val_score(Nested(), *problem, cv=3, error_score="raise")
    assert scores.min() > 0.85
    by_scorer = cross_val_score(Nested(), *problem, cv=3, scoring=metrics.r2_scorer)
    np.testing.assert_allclose(by_scorer, scores)


@pytest.mark.parametrize(
    ("verbose", "shown"), [(True, True), (False, False), (None, False)]
)
def test_verbose_controls_the_progress_bar(problem, capsys, verbose, shown):
    Nested(verbose=verbose).fit(*problem)
    assert ("Selecting" in capsys.readouterr().err) == shown
