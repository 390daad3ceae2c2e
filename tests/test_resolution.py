"""Default bases keep what is not noise, and summaries say what is lost."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skfda.representation.basis import BSplineBasis

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import (
    PrincipalComponentRegression,
    PrincipalCoordinateRidge,
    ScalarOnFunctionRegression,
    TimeVaryingReducedRankRegression,
)

from .simulated import grid, spectra, thinned, waves


def figure(model, label, pattern):
    line = next(line for line in repr(model.summary()).splitlines() if label in line)
    return float(re.search(pattern, line)[1])


@pytest.mark.parametrize(
    "kind", [ScalarOnFunctionRegression, PrincipalComponentRegression, Nested]
)
def test_a_narrow_peak_in_a_predictor_is_kept(kind):
    x, heights = spectra(np.random.default_rng(0), 300, 600, 60, 2, 0.01)
    y = grid(np.outer(heights[:, 30], [1, 2, 3])) if kind is Nested else heights[:, 30]
    assert kind().fit(grid(x[:200]), y[:200]).score(grid(x[200:]), y[200:]) > 0.97


@pytest.mark.parametrize("form", ["whole", "gaps", "irregular"])
def test_a_faint_peak_is_kept_beside_a_large_baseline(form):
    rng = np.random.default_rng(0)
    y, peak = rng.normal(size=200), np.exp(-(((np.arange(500) - 200) / 2) ** 2))
    x = waves(rng, 200, n_points=500) + (y[:, None] * peak / 5)[..., None]
    x += rng.normal(0, 0.002, x.shape)
    X = grid(np.where(rng.random(x.shape) < 0.05 * (form == "gaps"), np.nan, x))
    X = thinned(X, rng, 350, 450) if form == "irregular" else X
    model = ScalarOnFunctionRegression().fit(X[:120], y[:120])
    assert model.score(X[120:], y[120:]) > 0.9


@pytest.mark.parametrize("model", [Nested(), TimeVaryingReducedRankRegression(2)])
def test_narrow_peaks_in_a_response_are_kept_in_few_functions(model):
    rng = np.random.default_rng(0)
    x, shapes = waves(rng, 60, n_waves=2), spectra(rng, 3, 1500, 80, 2, 0)[0][..., 0]
    y = grid(x[:, [0, -1], 0] @ shapes[:2] + 5 * shapes[2])
    y.data_matrix += rng.normal(0, 0.01, y.data_matrix.shape)
    assert model.fit(grid(x[:40]), y[:40]).score(grid(x[40:]), y[40:]) > 0.99
    assert figure(model, "Basis of y", r"(\d+) combinations") < 70


@pytest.mark.parametrize("noise", [0, 0.01, 1])
def test_smooth_curves_keep_the_small_basis(noise):
    rng = np.random.default_rng(0)
    x = waves(rng, 60, 2, n_points=400)
    X = grid(x + noise * rng.normal(size=x.shape) * [1, 10])
    model = Nested(cv=3, rank=1, x_rank=1, y_rank=1).fit(X, X)
    assert (model.x_basis_.n_basis, model.y_basis_.n_basis) == (40, 64)


def test_a_grown_basis_gives_surfaces_that_reproduce_the_prediction():
    x, heights = spectra(np.random.default_rng(0), 80, 200, 30, 1.5, 0.01)
    X, t = grid(x), np.linspace(0, 1, 200)
    model = Nested(cv=3).fit(X, grid(np.outer(heights[:, 9], [1, 2, 3])))
    surface = model.surface(0, 0)((t, [0.5]), grid=True)[0, :, 0, 0]
    by_hand = np.trapezoid(x[..., 0] * surface, t) + model.intercept_(0.5).item()
    assert_allclose(model.predict(X)(0.5).ravel(), by_hand, atol=0.02)


def test_the_summary_measures_errors_on_the_observed_curves():
    rng = np.random.default_rng(0)
    x = waves(rng, 60, n_waves=3)
    y = grid(1000 * x[:, [0, 20, 40], 0] @ spectra(rng, 3, 300, 30, 2, 0)[0][..., 0])
    model = Nested(y_basis=BSplineBasis(n_basis=10), cv=3).fit(grid(x), y)
    score, errors = model.score(grid(x), y), (model.predict(grid(x)) - y).data_matrix

    assert score < 0.8
    assert figure(model, "Training", r"R² = ([\d.]+)") == pytest.approx(score, abs=1e-3)
    assert figure(model, "Held-out", r"R² = ([\d.]+)") == pytest.approx(score, abs=0.01)
    rmse = figure(model, "Training", r"RMSE ([\d.]+)")
    assert rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.01)
    missed = figure(model, "Basis of y", r"misses ([\d.]+)%")
    assert missed == pytest.approx(100 * (1 - score), abs=2)


@pytest.mark.parametrize("kind", [ScalarOnFunctionRegression, PrincipalCoordinateRidge])
def test_overlapping_peaks_do_not_give_an_empty_model(kind):
    rng, scores = np.random.default_rng(0), []
    for _ in range(5):
        x, heights = spectra(rng, 120, 401, 30, 15, 0.005)
        y = heights[:, 12] + rng.normal(0, 0.01, 120)
        scores.append(kind().fit(grid(x[:60]), y[:60]).score(grid(x[60:]), y[60:]))
    assert np.median(scores) > 0.7


def test_a_smooth_effect_keeps_the_second_derivative_and_reml():
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 101)
    x = rng.normal(size=(150, 101)).cumsum(axis=1)
    y = np.trapezoid(x * np.sin(2 * np.pi * t), t) + rng.normal(0, 0.3, 150)
    model = ScalarOnFunctionRegression().fit(grid(x), y)
    assert (model.penalty_order_, model.criterion_) == (2, "reml")


def test_a_rough_fit_can_be_repeated_from_its_attributes():
    x, heights = spectra(np.random.default_rng(0), 100, 300, 30, 3, 0.01)
    model = ScalarOnFunctionRegression().fit(grid(x), heights[:, 9])
    again = ScalarOnFunctionRegression(
        alpha=model.alpha_, penalty_order=model.penalty_order_
    )
    assert model.penalty_order_ < 2
    assert_allclose(
        again.fit(grid(x), heights[:, 9]).fitted_values_, model.fitted_values_
    )


@pytest.mark.parametrize("n_basis", [95, 99, 101])
def test_a_basis_nearly_as_large_as_the_grid_adds_no_wiggles(n_basis):
    rng, fine = np.random.default_rng(0), np.linspace(0, 1, 1001)
    truth = waves(rng, 30, n_points=1001)
    X = grid(truth[:, ::10] + rng.normal(0, 0.01, (30, 101, 1)))
    model = Nested(
        x_basis=BSplineBasis(n_basis=n_basis), rank=1, scale=False, cv=2
    ).fit(X, X)
    assert np.abs(model.transform(X).data_matrix - X.data_matrix).max() < 0.04
    projection = model._designs.x.projections[None]
    x = model._read(X, X)[0].curves[None]
    assert not projection.borrows(x)  # Or else each fold would fit a model of gaps.
    between = projection.space.values(projection.coordinates(x), fine)
    assert np.abs(between - truth).max() < 0.08
