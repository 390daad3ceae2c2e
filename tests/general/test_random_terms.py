"""Random terms against the analysis of variance, and dense mixed-model equations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr._glm import random_effects

from ..simulated import grid


@pytest.fixture
def crossed():
    """12 speakers say 9 words, and every source has a variance at both points."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"speaker": np.arange(108) // 9, "word": np.arange(108) % 9})
    table["z"] = rng.normal(size=108)
    y = 2 * rng.normal(size=(12, 1, 4)) + 3 * rng.normal(size=(9, 4))
    return table, (y + rng.normal(size=y.shape)).reshape(108, 4)


def test_variance_components_are_those_of_the_analysis_of_variance(crossed):
    table, y = crossed
    cube = y.reshape(12, 9, 4) - y.mean(axis=0)
    rows, columns = cube.mean(axis=1, keepdims=True), cube.mean(axis=0)
    noise = np.sum((cube - rows - columns) ** 2, axis=(0, 1)) / (11 * 8)
    expected = [
        rows[:, 0].var(axis=0, ddof=1) - noise / 9,
        columns.var(axis=0, ddof=1) - noise / 12,
        noise,
    ]
    model = General(formula="(1 | speaker) + (1 | word)").fit(table, grid(y))
    found = model.variance_components()
    assert found.sample_names == ("1 | speaker", "1 | word", "residual")
    assert_allclose(found.data_matrix[..., 0], expected, rtol=1e-6)


def test_predicted_effects_solve_hendersons_equations(crossed):
    table, y = crossed
    y[np.random.default_rng(1).random(y.shape) < 0.2] = np.nan
    model = General(formula="z + (1 + z | speaker) + (1 | word)").fit(table, grid(y))
    speakers, words = np.eye(12)[table["speaker"]], np.eye(9)[table["word"]]
    blocks = speakers, speakers * (table[["z"]] - table["z"].mean()).to_numpy(), words
    population = model.predict(table[["z"]]).data_matrix[..., 0]
    predicted = model.predict(table).data_matrix[..., 0]
    for k, variances in enumerate(model.variance_components().data_matrix[..., 0].T):
        shared = sum(v * own @ own.T for v, own in zip(variances, blocks, strict=False))
        seen = ~np.isnan(y[:, k])
        total = shared[np.ix_(seen, seen)] + variances[-1] * np.eye(seen.sum())
        solved = np.linalg.solve(total, (y - population)[seen, k])
        assert_allclose(predicted[:, k], population[:, k] + shared[:, seen] @ solved)
        own = model.group_curves("word", "1").data_matrix[:, k, 0]
        assert_allclose(own, variances[2] * solved @ words[seen], atol=1e-9)
    means = pd.DataFrame(predicted).groupby(table["word"]).mean()
    assert_allclose(model.group_curves("word").data_matrix[..., 0], means)


def test_groups_are_a_random_intercept(crossed):
    table, y = crossed
    by_formula = General(formula="z + (1 | speaker)").fit(table, grid(y))
    by_groups = General().fit(table[["z"]], grid(y), groups=table["speaker"])
    assert_allclose(
        by_groups.predict(table[["z"]], groups=table["speaker"]).data_matrix,
        by_formula.predict(table).data_matrix,
    )
    assert_allclose(
        by_groups.predict(table[["z"]]).data_matrix,
        by_formula.predict(table.assign(speaker="new")).data_matrix,
    )
    assert_allclose(by_groups.terms()["p_value"], by_formula.terms()["p_value"])


def test_nesting_is_read_from_the_labels(crossed):
    table, y = crossed
    table = table.assign(block=table["word"] % 3)
    table["unique"] = table["speaker"] * 3 + table["block"]
    formulas = "z + (1 | speaker/block)", "z + (1 | unique) + (1 | speaker)"
    fits = [General(formula=own).fit(table, grid(y)) for own in formulas]
    assert [own._model.units.count for own in fits] == [12, 12]
    assert_allclose(*(own.predict(table).data_matrix for own in fits), atol=0.02)


def test_a_contrast_within_subjects_has_the_paired_tests_interval():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"subject": np.arange(64) // 8, "arm": ["a", "b"] * 32})
    y = rng.normal(size=(8, 1, 2, 6)) + rng.normal(size=(8, 4, 2, 6))
    model = General(formula="arm + (1 + arm | subject)").fit(
        table, grid(y.reshape(64, 6))
    )
    band = model.contrast({"arm": "a"}, {"arm": "b"}).band(simultaneous=False)
    expected = stats.ttest_rel(*y.mean(axis=1).swapaxes(0, 1)).confidence_interval()
    assert_allclose([own.data_matrix.ravel() for own in band], expected, atol=1e-6)


def test_crossed_errors_follow_the_factor_that_carries_the_effect(crossed):
    table, y = crossed
    table["stressed"] = table["word"] % 2
    model = General(formula="stressed + (1 | speaker) + (1 | word)").fit(table, grid(y))
    lower, upper = model.effect_band("stressed")
    words = y.reshape(12, 9, 4).mean(axis=0)
    expected = stats.ttest_ind(words[1::2], words[::2], equal_var=False)
    ratios = (upper - lower).data_matrix.ravel() / np.diff(
        expected.confidence_interval(), axis=0
    )
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)  # They are moderated along t.


def test_sparse_curves_get_their_groups_curves():
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 200)
    groups, truth = np.arange(600) // 60, rng.normal(size=(10, 1)) * (1 + t)
    y = truth[groups] + 0.5 * rng.normal(size=(600, 200))
    y[rng.random(y.shape).argsort(axis=1) >= 6] = np.nan
    model = General(formula="1").fit(
        pd.DataFrame(index=range(600)), grid(y), groups=groups
    )
    errors = model.group_curves()(t[5:-5])[..., 0] - truth[:, 5:-5]
    assert np.sqrt(np.mean(errors**2)) < 0.25  # Of a spread of 1.5.
    assert np.median(model.variance_components().data_matrix[1]) == pytest.approx(
        0.25, rel=0.2
    )


def test_many_inner_groups_are_whitened_as_few_are(monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"h": rng.integers(100, size=300), "z": rng.normal(size=300)})
    table["g"] = table["h"] % 5
    y = sum(rng.normal(size=(300, 6))[k] for k in (table["g"], table["h"], table.index))

    def results(n_inner):
        model = General(formula="z + (1 | g) + (1 + z | h)").fit(table, grid(y))
        assert len(model._model.fits[0].working.random.inner) == n_inner
        curves = (
            *model.effect_band("z"),
            model.variance_components(),
            model.group_curves("h"),
        )
        return np.vstack([curve.data_matrix for curve in curves])

    by_level = results(2)
    monkeypatch.setattr(random_effects, "_FEW_LEVELS", 1000)
    assert_allclose(by_level, results(0), atol=0.01)
