import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import KernelCenterer

from skfda_nrrr import (
    MultiKernelClassifier,
    MultiKernelRegression,
    plotting,
    predictor_importance,
)
from skfda_nrrr._core.spectrum import Spectrum
from skfda_nrrr._kernels.filters import pooled_convolutions
from skfda_nrrr._scalar.kernel import machine
from skfda_nrrr._scalar.kernel.ridge import KernelFit, stack

from ..simulated import grid, spectra, waves

T = np.linspace(0, 1, 50)


def bent(seed, n, noise=0.1):
    rng = np.random.default_rng(seed)
    x = waves(rng, n, n_waves=4)
    signal = np.abs(x[:, 10:20, 0].mean(axis=1))
    return grid(x), signal + noise * rng.normal(size=n), signal


def test_convolutions_match_their_twin():
    rng = np.random.default_rng(0)
    values, filters = rng.normal(size=(3, 2, 40)), rng.normal(size=(4, 9))
    variables, levels = np.array([0, 1, 1, 0]), rng.uniform(0.2, 1, (4, 3))
    pooled_convolutions(values, filters, variables, levels, ours := np.empty((3, 4, 5)))
    windows = sliding_window_view(values[:, variables], 17, axis=2)[..., ::2]
    out = np.einsum("nktj,kj->nkt", windows, filters)
    shares = [
        np.clip((out - levels[:, [j]]) * levels[:, [2]], -1, 1).mean(axis=2)
        for j in range(2)
    ]
    assert_allclose(ours, np.dstack([out.max(2), out.min(2), out.std(2), *shares]))


@pytest.mark.parametrize("size", [1, 3])
def test_held_out_residuals_are_those_of_refits(monkeypatch, size):
    monkeypatch.setattr(Spectrum, "ridges", np.array([0.3]))
    rng, units = np.random.default_rng(0), np.arange(18) // size
    x, y = rng.normal(size=(2, 18, 1))
    kernel = np.exp(-np.abs(x - x.T))
    fit = KernelFit.exact(kernel.copy(), y, np.ones(18), units, False)
    for test in units == np.unique(units)[:, None]:
        centre = KernelCenterer().fit(among := kernel[np.ix_(~test, ~test)])
        level = y[~test].mean()
        ridge = KernelRidge(0.3, kernel="precomputed")
        ridge.fit(centre.transform(among), y[~test] - level)
        predicted = level + ridge.predict(centre.transform(kernel[np.ix_(test, ~test)]))
        assert_allclose(fit.residuals[test], y[test] - predicted)


def test_the_stack_weighs_independent_errors_by_their_precision():
    deviations = np.array([1, 2, 50])
    errors = np.random.default_rng(0).normal(size=(3, 5000, 1))
    weights, _ = stack(
        errors * deviations[:, None, None], np.ones(5000), np.arange(5000)
    )
    assert_allclose(weights, [0.8, 0.2, 0], atol=0.025)


def test_scatter_needs_no_preprocessing():
    rng = np.random.default_rng(0)
    x, heights = spectra(rng, 300, 120, 6, 6, 0.003)
    y = heights[:, 2] / heights.sum(axis=1)
    X = grid(x * rng.lognormal(0, 0.4, (300, 1, 1)))
    model = MultiKernelRegression().fit(X[:100], y[:100])
    assert model.score(X[100:], y[100:]) > 0.99
    assert model.view_weights_.index[0].startswith("scatter-corrected")


def test_fits_are_equal_and_samples_do_not_see_their_batch():
    X, y, _ = bent(0, 60)
    first, second = (MultiKernelRegression(n_jobs=k).fit(X, y) for k in (1, 2))
    assert_array_equal(first.predict(X), second.predict(X))
    assert_allclose(first.predict(X[7]), first.predict(X)[7])


def test_intervals_and_the_held_out_error_hold():
    shares, ratios = [], []
    for seed in range(8):
        X, y, _ = bent(seed, 400, 0.3)
        model = MultiKernelRegression().fit(X[:80], y[:80])
        lower, upper = model.predict_interval(X[80:], 0.9)
        shares.append(np.mean((lower < y[80:]) & (y[80:] < upper)))
        ratios.append(np.mean((model.predict(X[80:]) - y[80:]) ** 2) / model.loo_error_)
    assert np.mean(shares) == pytest.approx(0.9, abs=0.04)
    assert np.mean(ratios) == pytest.approx(1, abs=0.25)


def test_pure_noise_gives_the_mean():
    X, y = bent(0, 300)[0], np.random.default_rng(1).normal(size=300)
    assert MultiKernelRegression().fit(X[:100], y[:100]).score(X[100:], y[100:]) > -0.05


@pytest.mark.parametrize("n", [150, 1000])
def test_samples_beyond_the_landmarks_count(monkeypatch, n):
    monkeypatch.setattr(machine, "MOST_LANDMARKS", 60)
    X, y, signal = bent(0, n + 300, 0.5)
    errors = [
        1 - MultiKernelRegression().fit(X[:k], y[:k]).score(X[n:], signal[n:])
        for k in (60, n)
    ]
    assert errors[1] < 0.75 * errors[0]
    model = MultiKernelClassifier().fit(X[:n], signal[:n] > 1)
    assert model.score(X[n:], signal[n:] > 1) > 0.88
    assert "Held-out accuracy" in str(model.summary())


def test_the_tools_find_what_matters():
    rng = np.random.default_rng(0)
    x = waves(rng, 150, 2, n_waves=12, decay=0)
    X = pd.DataFrame({"$a$": grid(x[..., 0]), "b": grid(x[..., 1])})
    y = pd.Series(np.tanh(x[:, 35, 0] / 4), name="fat")
    model = MultiKernelRegression().fit(X, y)
    assert model.variable_weights_.idxmax() == "$a$"
    assert predictor_importance(model, X, y, cv=3).iloc[:, 0].idxmax() == "$a$"
    points, values = plotting.plot_sensitivity(model).axes[0].lines[0].get_data()
    assert points[values.argmax()] == pytest.approx(T[35], abs=0.04)
    bars = plotting.plot_selection(model).axes[1].patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(1)
    assert plotting.plot_fitted(model).axes[0].get_ylabel() == "Held-out fat"


def test_sensitivity_has_the_size_of_the_response():
    """These smooth curves differ far more in level than in the bend that matters."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=150)
    x = waves(rng, 150, 1, n_waves=2)[..., 0]
    x += np.outer(y, np.exp(-(((T - 0.5) / 0.05) ** 2))) / 1000
    largest = MultiKernelRegression().fit(grid(x), y).sensitivity().data_matrix.max()
    assert 0.03 < largest < 3


def test_each_class_has_a_sensitivity():
    X, y, _ = bent(0, 90)
    model = MultiKernelClassifier().fit(X, np.digitize(y, [0.5, 1.2]))
    assert len(plotting.plot_sensitivity(model).axes[0].lines) == 3
    assert len(plotting.plot_fitted(model).axes[0].lines) == 4
