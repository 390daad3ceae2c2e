"""Near-copies, series and "no effect" are found only where a model leaves room."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import ScalarOnFunctionClassifier as Classifier
from skfda_nrrr import ScalarOnFunctionRegression as Scalar
from skfda_nrrr import permutation_test, predictor_importance
from skfda_nrrr._guesses.profiles import summarise

from .simulated import grid, waves


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("kind", ["level", "number", "cells", "class"])
def test_replicates_of_a_design_are_no_near_copies(rng, kind):
    cell = rng.permutation(96) % 16
    means = (
        3 * waves(rng, 16) if kind != "number" else np.sqrt(range(16))[:, None, None]
    )
    curves = grid(means[cell] + 0.05 * waves(rng, 96))
    tables = {
        "level": {"a": cell.astype(str)},
        "number": {"dose": cell},
        "cells": {"a": (cell % 4).astype(str), "b": (cell // 4).astype(str)},
    }
    if kind == "class":
        model = Classifier().fit(curves, cell)
    else:
        model = General().fit(pd.DataFrame(tables[kind]), curves)
    assert model.guesses_["unit"].is_unique


@pytest.mark.parametrize("n", [20, 2000])
def test_scans_within_classes_are_found_at_any_size(rng, n):
    specimen = rng.permutation(3 * n) % n
    x = waves(rng, n) + 5 * (np.arange(n) % 2)[:, None, None]
    X = grid(x[specimen] + 0.01 * waves(rng, 3 * n))
    units = Classifier().fit(X, specimen % 2).guesses_["unit"]
    assert (units.groupby(specimen).nunique() == 1).all()
    assert units.nunique() > 0.95 * n
    off = Classifier(guesses={"near_copies": False}).fit(X, specimen % 2)
    assert off.guesses_["unit"].is_unique


def test_scans_do_not_flatten_a_concurrent_effect(rng):
    x, scan = waves(rng, 230, n_waves=40, decay=0.3), np.arange(90) % 30
    y = x + 0.5 * waves(rng, 230)
    X, Y = (grid(own[scan] + 0.01 * rng.normal(size=(90, 50, 1))) for own in (x, y))
    new = grid(x[30:]), grid(y[30:])
    once = General().fit(grid(x[:30]), grid(y[:30])).score(*new)
    assert General().fit(X, Y).score(*new) > once - 0.03


@pytest.mark.parametrize(
    "key",
    [np.mean, np.max, lambda y, axis: -y[:, 20]],
)
def test_rows_sorted_by_a_response_are_no_series(rng, key):
    x = waves(rng, 100)
    y = 0.5 * x + waves(rng, 100)
    order = np.argsort(key(y[..., 0], axis=1))
    X, Y = grid(x[order]), grid(y[order])
    model = General().fit(X, Y)
    assert "sorted by the response" in repr(model.summary())
    assert permutation_test(model, X, Y).p_value < 0.01


def test_rows_sorted_by_a_predictor_are_no_series(rng):
    x = waves(rng, 100)
    x = x[np.argsort(x[:, 9, 0])]
    model = Scalar().fit(grid(x), y := x[:, 9, 0] + 0.3 * rng.normal(size=100))
    assert "none found" in repr(model.summary())
    assert model.p_value_ < 1e-6
    assert permutation_test(model, grid(x), y).p_value < 0.01  # It exchanges blocks.


def test_a_series_that_trends_changes_the_errors_alone(rng):
    noise, z = (lfilter([1], [1, -0.8], waves(rng, 200), axis=0) for _ in range(2))
    X = pd.DataFrame({"z": z[:, 0, 0]})
    y = grid(noise + np.arange(200)[:, None, None] / 2)
    on, off = (General(guesses={"serial": own}).fit(X, y) for own in (True, False))
    assert "block length" in repr(on.summary())
    assert_allclose(on.predict(X).data_matrix, off.predict(X).data_matrix)
    with pytest.warns(UserWarning, match="band is widened"):
        bands = [model.effect_band("z") for model in (on, off)]
    widths = [upper.data_matrix - lower.data_matrix for lower, upper in bands]
    assert widths[0].mean() / widths[1].mean() > 1.5


def test_an_effect_on_one_of_many_responses_is_kept(rng):
    x, y = waves(rng, 50, n_points=12), waves(rng, 50, 40, n_points=12)
    y[..., :1] += 1.5 * x
    assert Nested(cv=5).fit(grid(x), grid(y)).y_loadings_[:, 0].argmax() == 0


def test_no_effect_can_be_overruled(rng):
    X, y = grid(waves(rng, 40)), grid(waves(rng, 40))
    assert Nested().fit(X, y).rank_ == 0
    assert Nested(guesses={"no_effect": False}).fit(X, y).rank_ > 0


def test_importance_takes_rows_sorted_by_a_level(rng):
    x, site = waves(rng, 100), np.arange(100) // 20
    X = pd.DataFrame({"x": grid(x), "site": site.astype(str)})
    y = x[:, 9, 0] + site % 2 + 0.1 * rng.normal(size=100)
    assert (predictor_importance(Scalar(), X, y)["p_value"] < 0.01).all()


def test_with_a_formula_only_dated_rows_are_a_series(rng):
    noise, z = (lfilter([1], [1, -0.8], waves(rng, 200), axis=0) for _ in range(2))
    X, y = pd.DataFrame({"z": z[:, 0, 0]}), grid(noise)
    dated, order = X.set_axis(pd.date_range("2024", periods=200)), rng.permutation(200)

    def width(X, y, **options):
        lower, upper = General(formula="z", **options).fit(X, y).effect_band("z")
        return np.mean(upper.data_matrix - lower.data_matrix)

    with pytest.warns(UserWarning, match=r"dates.*\(1 \| subject\)"):
        undated = width(X, y)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert undated == pytest.approx(width(X, y, guesses=False))
        assert width(dated, y) > 1.5 * undated
        assert width(dated.iloc[order], y[order]) == pytest.approx(width(dated, y))


@pytest.mark.parametrize("n_rows_of_bins", [1, 6])
def test_a_profile_is_each_bins_mean_deviation(rng, n_rows_of_bins):
    values, centres = rng.normal(size=(6, 12, 2)), rng.normal(size=(2, 12, 2))
    values[rng.random(values.shape) < 0.4], values[:, 5] = np.nan, 0
    bins = np.sort(rng.integers(7, size=(n_rows_of_bins, 12)))
    means, largest = np.zeros((6, 2, 7)), np.zeros((6, 2))
    summarise(values, centres, bins, means, largest)
    distances = np.where(values == 0, 0, np.abs(values - centres[1]))
    assert_allclose(largest, np.nanmax(distances, axis=1))
    for i, places in enumerate(np.broadcast_to(bins, (6, 12))):
        seen = pd.DataFrame(values[i] - centres[0]).groupby(places).mean()
        seen = seen.reindex(range(7))
        assert_allclose(means[i].T, (seen.ffill().bfill() + seen.bfill().ffill()) / 2)
