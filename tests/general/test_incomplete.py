"""Dropout and sparse curves, against known truths and the closed form of two visits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from skfda import FDataIrregular

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import plotting

from ..simulated import grid, waves


def dropping_out(rng, y, may_leave):
    for k in range(1, y.shape[1]):
        leaves = (
            may_leave & (y[:, k - 1] < -0.3) & (rng.random(len(y)) < 3 / y.shape[1])
        )
        y[leaves, k:] = np.nan
    return y


def test_a_second_visit_gets_andersons_estimate():
    """It is the regression on the first visit, at the mean of all first visits."""
    y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 1.6], [1.6, 4]], 2000)
    stays = y[:, 0] > -0.5
    y[~stays, 1] = np.nan
    mean = (
        General(formula="1").fit(pd.DataFrame(index=range(2000)), grid(y)).mean_curve()
    )
    expected = np.polyval(np.polyfit(*y[stays].T, 1), y[:, 0].mean())
    error = np.sqrt(1.44 / stays.sum() + 2.56 / 2000)
    assert mean.estimate(1).item() == pytest.approx(expected, abs=error)
    assert mean.standard_error(1).item() == pytest.approx(error, rel=0.05)


@pytest.mark.parametrize("n_points", [8, 40])
@pytest.mark.parametrize("others", ["", "+ (1 | g)", "+ concurrent(x)", "+ surface(x)"])
def test_leaving_after_a_bad_visit_biases_nothing(n_points, others):
    rng, n = np.random.default_rng(0), 1200
    table = pd.DataFrame({"z": np.arange(n) // 600, "g": np.arange(n) // 2})
    table["x"] = grid(waves(rng, n, n_points=n_points))
    y = 0.7 * (rng.normal(size=(n, 1)) + rng.normal(size=(n, 1))[table["g"]])
    y = y + 0.5 * rng.normal(size=(n, n_points))
    whole = y[600:].mean(axis=0) - y[:600].mean(axis=0)
    y = dropping_out(rng, y, table["z"].to_numpy() == 1)
    model = General(formula=f"z {others}").fit(table, grid(y))
    assert np.nanmean(y[600:, -1]) > 0.5
    assert model.contrast({"z": 1}, {"z": 0}).estimate(1).item() == pytest.approx(
        whole[-1], abs=0.12
    )
    assert model.effect("z")(1).item() == pytest.approx(whole[-1], abs=0.15)


@pytest.mark.parametrize("n_points", [8, 40])
def test_one_gap_changes_next_to_nothing(n_points):
    rng, table = np.random.default_rng(0), pd.DataFrame({"z": np.arange(200) % 2})
    y = waves(rng, 200, n_points=n_points)[..., 0] + rng.normal(size=(200, n_points))
    whole = General().fit(table, grid(y)).effect_band("z")
    y[3, 4] = np.nan
    for gappy, expected in zip(
        General().fit(table, grid(y)).effect_band("z"), whole, strict=True
    ):
        assert_allclose(gappy.data_matrix, expected.data_matrix, atol=0.02)


@pytest.fixture(scope="module")
def cohort():
    rng, t = np.random.default_rng(0), np.linspace(0.02, 0.98, 20)
    times, effects = np.sort(rng.random((300, 6))), rng.normal(size=(2, 300, 1))

    def subjects(t):
        return np.sin(5 * t) + effects[0] + effects[1] * (2 * t - 1)

    y = subjects(times) + 0.4 * rng.normal(size=times.shape)
    curves = FDataIrregular(6 * np.arange(300), times.ravel(), y.ravel())
    model = General(formula="1 + (1 | id)").fit(
        pd.DataFrame({"id": range(300)}), curves
    )
    return model, t, subjects(t)


def test_a_sparse_mean_is_nearly_as_sure_as_that_of_whole_curves(cohort):
    model, t, truth = cohort
    whole = truth.std(axis=0) / np.sqrt(300)
    ratios = model.mean_curve().standard_error(t).ravel() / whole
    assert 1 < ratios.min() < ratios.max() < 1.4
    assert (
        np.abs(model.mean_curve().estimate(t).ravel() - truth.mean(axis=0)).max() < 0.1
    )


def test_each_subject_gets_a_smooth_curve_and_no_variance(cohort):
    model, t, truth = cohort
    errors = model.group_curves("id")(t)[..., 0] - truth
    assert np.mean(errors**2) < 0.06 * truth.var(axis=0).mean()
    assert np.isnan(model.variance_components().data_matrix).all()
    assert np.isnan(model.group_share_)
    assert "unknown" in str(model.summary())
    assert len(plotting.plot_diagnostics(model).axes) == 4
    sizes = model.mean_curve().effect_size(t).ravel()
    assert_allclose(
        sizes, truth.mean(axis=0) / np.sqrt(truth.var(axis=0) + 0.16), atol=0.1
    )


def test_a_subjects_curve_goes_on_after_it_has_left():
    rng, groups = np.random.default_rng(0), np.arange(120) // 3
    truth = rng.normal(size=(40, 1)) + np.zeros(30)
    y = truth[groups] + 0.3 * rng.normal(size=(120, 30))
    y[:30, 20:] = np.nan
    model = General(formula="1").fit(
        pd.DataFrame(index=range(120)), grid(y), groups=groups
    )
    assert_allclose(
        model.group_curves().data_matrix[:10, 20:, 0], truth[:10, 20:], atol=0.4
    )


def test_a_few_visits_off_schedule_leave_no_spike():
    rng, times = np.random.default_rng(0), np.tile(np.arange(8.0), (30, 1))
    times[:3, 2::2] += [[0.02], [0.04], [0.04]]
    y = 5 * rng.normal(size=(30, 1)) + times + 0.3 * rng.normal(size=times.shape)
    curves = FDataIrregular(8 * np.arange(30), times.ravel(), y.ravel())
    mean = General(formula="1").fit(pd.DataFrame(index=range(30)), curves).mean_curve()
    t = mean.estimate.grid_points[0]
    assert np.ptp(mean.estimate(t).ravel() - t) < 0.2
    assert np.ptp(mean.standard_error.data_matrix) < 0.05


def test_a_random_terms_labels_must_follow_the_curves():
    y = grid(np.random.default_rng(0).normal(size=(6, 9)), sample_names=list("abcdef"))
    with pytest.raises(ValueError, match=r"Column 'id' and .* different orders"):
        General(formula="1 + (1 | id)").fit(pd.DataFrame({"id": list("defabc")}), y)
