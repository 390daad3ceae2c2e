"""Bands and tests on data that break the textbook's assumptions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline

import skfda_nrrr as nrrr
from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import ScalarOnFunctionRegression as Scalar
from skfda_nrrr import plotting
from skfda_nrrr._guesses.serial import SerialDependence

from . import uncertainty_studies as studies
from .nested.studies import holds
from .simulated import grid, waves
from .test_rules import cases


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "n_draws", "least", "most"),
    [
        (studies.unrelated_series, 40, 0, 0.125),
        (studies.unrelated_walks, 40, 0, 0.2),
        (studies.weakly_related_series, 15, 0.6, 1),
        (studies.weakly_related_independent_samples, 15, 0.8, 1),
        (studies.unrelated_visits, 40, 0, 0.125),
        (studies.triplicate_scans, 4, 0.65, 1.4),
        (studies.plain_noise, 5, 0.86, 0.94),
        (studies.predictor_with_a_gap, 3, 0.8, 0.95),
        (studies.noisiest_fifth, 5, 0.8, 0.95),
        (studies.sparse_response, 6, 0.88, 1.07),
        (studies.coefficient_bands, 10, 0.9, 1),
        # Undersmoothed, so it is wide. Eight draws may well hold every whole surface.
        (studies.papers_simulation, 8, 0.92, [0.995, 1]),
    ],
)
def test_each_study_meets_its_bounds(study, n_draws, least, most):
    results = studies.mean_of(study, range(n_draws))
    assert results.between(least, most).all(), results


@pytest.mark.slow
def test_hot_days_and_permuted_subjects(data_folder):
    assert studies.hot_days().min() > 0.78
    dti = nrrr.datasets.fetch_dti()
    assert (
        studies.mean_of(
            lambda seed: studies.permuted_subjects(seed, dti), range(25)
        ).item()
        <= 0.12
    )


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_serial_dependence_is_measured(correlation):
    noise = np.random.default_rng(0).normal(size=(3000, 3))
    found = SerialDependence.of(lfilter([1], [1, -correlation], noise, axis=0))
    assert found.correlation == pytest.approx(correlation, abs=0.03)
    expected = 3000 * (1 - correlation) / (1 + correlation)
    assert found.effective_size == pytest.approx(expected, rel=0.3)


def test_a_real_effect_in_a_series_is_found_and_the_summary_tells_of_the_series():
    rng = np.random.default_rng(0)
    x, noise = (lfilter([1], [1, -0.9], waves(rng, 300), axis=0) for _ in range(2))
    X, y = grid(x), grid(2 * x + noise)
    models = Nested().fit(X, y), Scalar().fit(X, y.data_matrix[:, 9, 0])
    assert (
        max(nrrr.permutation_test(models[0], X, y).p_value, models[1].p_value_) < 0.01
    )
    assert nrrr.bootstrap_surfaces(models[0], X, y, n_resamples=10).block_length > 10
    for model in models:
        assert "block length" in repr(model.summary())


def test_samples_sorted_by_their_response_are_no_series():
    x = waves(np.random.default_rng(0), 100)
    y = x[:, 9, 0] + 2 * np.random.default_rng(1).normal(size=100)
    order = y.argsort()
    assert Scalar().fit(grid(x[order]), y[order]).p_value_ < 0.01


@pytest.mark.parametrize("size", [3, 30])
def test_the_leave_one_out_error_leaves_whole_groups_out(size):
    rng = np.random.default_rng(0)
    X, y, groups = (
        grid(waves(rng, 90)),
        rng.normal(size=90),
        rng.permutation(90) // size,
    )
    model = Scalar(alpha=1e-3)
    predicted = cross_val_predict(model, X, y, groups=groups, cv=LeaveOneGroupOut())
    assert model.fit(X, y, groups=groups).loo_error_ == pytest.approx(
        np.mean((y - predicted) ** 2), rel=1e-3
    )


def test_unlabelled_visits_are_found_and_distinct_samples_are_not():
    rng = np.random.default_rng(0)
    x, visits = waves(rng, 120, 2), np.arange(120) % 30
    y = x + waves(rng, 120, 2)
    X, Y = (grid(own[visits] + 0.1 * waves(rng, 120, 2)) for own in (x, y))
    assert "as 30 units" in repr(Nested(cv=3).fit(X, Y).summary())
    assert "Near-copies" not in repr(Nested(cv=3).fit(grid(x), grid(y)).summary())


@pytest.mark.slow
@cases()
def test_importance_finds_the_predictor_that_matters(case):
    rng = np.random.default_rng(0)
    x = waves(rng, 120, 3, n_waves=3, n_points=12)
    y = x[..., [1, 1]] + 0.2 * waves(rng, 120, 2, n_points=12)
    if not hasattr(case.model, "predict_proba"):
        table = nrrr.predictor_importance(
            case.model, case.x(x * [1e3, 1e-3, 1]), case.y(y), cv=3
        )
        assert table.index[0] == "x1"
        assert table["importance"].iloc[0] > 0.5
        assert (table["p_value"] < 0.01).tolist() == [True, False, False]
        assert plotting.plot_importance(table).axes


def test_importance_counts_scalars_and_a_lone_predictor():
    rng = np.random.default_rng(0)
    x, site = waves(rng, 90), rng.choice(list("abc"), 90)
    y = x[:, 9, 0] + 6 * (site == "b") + rng.normal(size=90)
    X = pd.DataFrame({"x": grid(x), "site": site, "age": rng.normal(size=90)})
    assert list(nrrr.predictor_importance(Scalar(), X, y).index) == ["site", "x", "age"]
    lone = nrrr.predictor_importance(Scalar(), grid(x), x[:, 9, 0])
    assert lone["importance"].item() == pytest.approx(1, abs=0.01)


def test_a_change_is_determined_where_the_surfaces_are_not():
    rng = np.random.default_rng(0)
    x = waves(rng, 100, n_waves=3) + 0.02 * waves(rng, 100, 3)
    X, y = grid(x), grid(x.mean(axis=(1, 2), keepdims=True) + 0.3 * waves(rng, 100))
    result = nrrr.bootstrap_surfaces(Nested().fit(X, y), X, y, n_resamples=60)
    estimate, lower, upper = result.response_to(2)
    assert holds((lower, upper), 2).mean() > 0.8
    assert (upper - lower).data_matrix.mean() < 0.4
    warmer = grid(np.full((1, 7, 3), 2.0))
    assert_allclose(result.response_to(warmer)[0].data_matrix, estimate.data_matrix)
    assert len(plotting.plot_bootstrap(result, predictor="x1").axes) == 6


def test_covariate_curves_are_smoothed_and_have_honest_errors():
    rng, t, errors, held = (
        np.random.default_rng(0),
        np.linspace(0, 1, 50),
        np.zeros(2),
        [],
    )
    truth = np.sin(3 * t)[:, None]
    for _ in range(6):
        X = pd.DataFrame({"x": grid(waves(rng, 60)), "dose": rng.normal(size=60)})
        y = grid(
            X["dose"].to_numpy()[:, None, None] * truth + rng.normal(size=(60, 50, 1))
        )
        model = Nested(rank=1, alpha=10, x_smoothing=0)
        fits = model.fit(X, y), clone(model).set_params(y_smoothing=0).fit(X, y)
        errors += [np.mean((fit.covariate_coef_(t) - truth) ** 2) for fit in fits]
        held.append([holds(fit.covariate_band(), truth).mean() for fit in fits])
    assert errors[0] < errors[1] / 3
    assert np.min(np.mean(held, axis=0)) > 0.88
    assert fits[1].covariate_se_.data_matrix.mean() == pytest.approx(
        np.sqrt(35 / 50 / 60), rel=0.3
    )


def test_every_tool_takes_a_pipeline():
    x = waves(np.random.default_rng(0), 60, n_points=12)
    X, y = grid(x), grid(x**2 + 0.1 * x[::-1])
    model = make_pipeline(nrrr.AdditiveExpansion(), Nested(cv=3)).fit(X, y)
    assert (
        holds(nrrr.predict_band(model, X, simultaneous=False), y.data_matrix).mean()
        > 0.8
    )
    test = nrrr.permutation_test(model, X, y, n_permutations=99)
    assert 0 < test.statistic <= 1
    assert test.p_value == (1 + np.sum(test.null_distribution >= test.statistic)) / 100
    assert nrrr.bootstrap_surfaces(model, X, y, n_resamples=10).pointwise
    assert nrrr.predictor_importance(model, X, y, cv=2)["p_value"].item() < 0.05
    legend = plotting.plot_prediction(model, X, y).legends[0]
    assert legend.get_texts()[0].get_text() == "90% pointwise band"


def test_surfaces_are_drawn_on_a_scale_without_units():
    x = waves(np.random.default_rng(0), 60, 2, n_points=12)
    model = Nested(cv=3).fit(grid(x * [1000, 0.001]), grid(x[:, ::-1].sum(axis=2)))
    first, second = plotting.plot_surfaces(model).axes[:2]
    sizes = [np.std(panel.images[0].get_array()) for panel in (first, second)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.3)
    assert (first.get_xlabel(), first.get_xlim()) == ("s", (0, 1))
    assert "1 (the only one possible)" in repr(model.summary())
