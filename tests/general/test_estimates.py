"""Sums, means and joint tests of estimates, against the textbook's tests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.ndimage import gaussian_filter1d
from skfda import FDataGrid

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import plotting

from ..simulated import grid

T = np.linspace(0, 10, 41)
TRIAL = pd.DataFrame(
    {
        "id": np.arange(48) // 2,
        "time": ["pre", "post"] * 24,
        "arm": ["drug"] * 24 + ["none"] * 24,
    }
)


def values(curve):
    return curve.data_matrix[0, :, 0]


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    y = 3 * rng.normal(size=(24, 1, 3))[TRIAL["id"]] + rng.normal(size=(48, 41, 3))
    model = General(formula="arm * time + (1 | id)").fit(TRIAL, FDataGrid(y, T))
    drug, none = (
        model.contrast({"arm": arm, "time": "post"}, {"arm": arm, "time": "pre"})
        for arm in ("drug", "none")
    )
    changes = y[1::2] - y[::2]
    return model, drug, none, changes[:12], changes[12:]


def test_a_difference_in_differences_is_the_t_test_of_changes(trial):
    _, drug, none, first, second = trial
    expected, found = stats.ttest_ind(first, second), drug - none
    assert found.name == "(post − pre, drug) − (post − pre, none)"
    assert_allclose(found.statistic.data_matrix[0], expected.statistic**2, rtol=1e-6)
    assert_allclose(found.df["denominator"], 22, rtol=0.02)
    assert pickle.loads(pickle.dumps(found)).p_value == found.p_value


@settings(max_examples=10, deadline=None, derandomize=True)
@given(factor=st.floats(-5, 5).filter(lambda factor: abs(factor) > 0.01))
def test_arithmetic_follows_its_laws(trial, factor):
    drug, none = trial[1][0], trial[2][0]
    first, second = (
        np.float64(factor) * (drug - none),
        -none * factor + drug / (1 / factor),
    )
    assert_allclose(values(first.estimate), values(second.estimate), atol=1e-9)
    assert_allclose(values(first.standard_error), values(second.standard_error))
    assert first.p_value == pytest.approx((drug - none).p_value)


def test_an_average_is_the_t_test_of_averages(trial):
    drug, changes = trial[1][0], trial[3][..., 0]
    inside = (T >= 2) & (T <= 7)
    expected = stats.ttest_1samp(np.trapezoid(changes[:, inside], T[inside]) / 5, 0)
    found = drug.average(2, 7)
    assert found["estimate"] / found["standard_error"] == pytest.approx(
        expected.statistic
    )
    assert found["p_value"] == pytest.approx(expected.pvalue)
    assert_allclose(found[["lower", "upper"]], expected.confidence_interval())
    assert drug.average(3.1, 3.1)["estimate"] == pytest.approx(
        drug.estimate(3.1).item()
    )
    assert len(trial[1].average()) == 3


def test_a_smoothed_estimate_is_that_of_smoothed_curves(trial):
    smoothed, inner = trial[1][0].smoothed(0.5), slice(9, -9)
    changes = gaussian_filter1d(trial[3][..., 0], 2)[:, inner]
    assert_allclose(values(smoothed.estimate)[inner], changes.mean(axis=0), atol=1e-6)
    assert_allclose(
        values(smoothed.standard_error)[inner], stats.sem(changes), rtol=1e-4
    )


def test_a_smoothed_effect_size_is_that_of_smoothed_curves():
    y, table = np.random.default_rng(0).normal(size=(48, 41)), TRIAL[["arm"]]
    raw, smooth = (
        General().fit(table, FDataGrid(k, T)).contrast({"arm": "drug"}, {"arm": "none"})
        for k in (y, gaussian_filter1d(y, 2))
    )
    sizes = (values(k.effect_size)[9:-9] for k in (raw.smoothed(0.5), smooth))
    assert_allclose(*sizes, atol=1e-4)


def test_a_joint_test_of_repeated_measures_is_the_paired_hotelling(trial):
    changes, joint = trial[3].swapaxes(0, 1), trial[1].joint_test()
    expected = [
        12 * k.mean(0) @ np.linalg.solve(np.cov(k.T), k.mean(0)) for k in changes
    ]
    assert_allclose(values(joint.statistic), expected, rtol=1e-6)
    assert_allclose(joint.df.iloc[0], [3, 9])
    bonferroni = stats.f.isf(0.05 / 41, 3, 9) * 11 * 3 / 9
    assert_allclose(values(joint.threshold()), bonferroni, rtol=0.02)


def test_probabilities_subtract_to_a_difference_of_risks():
    y = 1.0 * (
        np.random.default_rng(0).random((2000, 5)) < np.tile([[0.2], [0.6]], (1000, 1))
    )
    model = General(family="binomial").fit(
        pd.DataFrame({"a": ["x", "y"] * 1000}), grid(y)
    )
    first, second = (model.mean_curve({"a": level}) for level in "xy")
    arms, found = y.reshape(1000, 2, 5), second - first
    assert_allclose(
        values(found.estimate), np.diff(arms.mean(0), axis=0)[0], atol=0.005
    )
    assert_allclose(values(found.standard_error), np.hypot(*stats.sem(arms)), rtol=0.05)
    assert first.average()["estimate"] == pytest.approx(0.2, abs=0.02)
    with pytest.raises(ValueError, match="a mean and a contrast on the link's scale"):
        first + model.contrast({"a": "x"}, {"a": "y"})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a - a.smoothed(1), "smoothed differently"),
        (lambda a: a[0] + a[1], "different responses"),
        (lambda a: a + pickle.loads(pickle.dumps(a)), "different fits"),
        (lambda a: a.smoothed(0), "positive number"),
        (lambda a: a.average(5, 11), "rising order within"),
        (lambda a: a * np.nan, "finite"),
    ],
)
def test_errors_name_their_cause(trial, call, message):
    with pytest.raises(ValueError, match=message):
        call(trial[1])


@pytest.fixture(scope="module")
def unbalanced():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({k: rng.choice(["u", "v"], 200, p=[0.7, 0.3]) for k in "abc"})
    return table, rng.normal(size=(200, 1)) + np.zeros(3)


@pytest.mark.parametrize("term", ["a", "c:a"])
def test_equal_weights_give_the_contrasts_of_cell_means(unbalanced, term):
    table, y = unbalanced
    model = General(formula="a * b * c").fit(table, grid(y))
    cells = table.assign(y=y[:, 0]).groupby(list("abc"))["y"]
    levels = cells.mean().index.to_frame()[term.split(":")]
    signs = np.where(levels == "v", 1, -1).prod(axis=1)
    expected = (signs @ cells.mean()) ** 2 / np.sum(cells.sem() ** 2)
    assert_allclose(values(model.term_test(term, weights="equal").statistic), expected)
    mean = model.mean_curve({"a": "u"}, weights="equal").estimate
    assert_allclose(values(mean), cells.mean()["u"].mean())


def test_an_empty_cell_refuses_only_what_depends_on_it():
    cells = [("x", "u"), ("x", "v"), ("y", "u"), ("y", "v"), ("z", "u")]
    table = pd.DataFrame(cells * 8, columns=["a", "b"])
    y = np.random.default_rng(0).normal(size=(40, 20))
    model, means = (
        General(formula="a * b").fit(table, grid(y)),
        y.reshape(8, 5, 20).mean(0),
    )
    pairs = model.pairwise("a:b")
    assert len(pairs) == 10
    assert_allclose(values(pairs[cells[1], cells[4]].estimate), means[1] - means[4])
    assert model.terms().loc["a:b", "numerator_df"].item() == 1
    assert np.isnan(model.covariate_coef_.coefficients).any(axis=1).tolist() == [
        0,
        1,
        1,
    ]
    assert np.isfinite(model.predict(table).data_matrix).all()
    assert "undetermined" in plotting.plot_effects(model).axes[1].get_title()
    for call in (
        lambda: model.mean_curve({"a": "z"}),
        lambda: model.effect("b"),
        lambda: model.predict(pd.DataFrame({"a": ["z"], "b": ["v"]})),
    ):
        with pytest.raises(ValueError, match="do not determine"):
            call()


def test_a_sum_that_cancels_is_not_significant(trial):
    first, second, _, third, *_ = trial[0].pairwise("arm:time").values()
    assert (first + third - second).p_value == 1
