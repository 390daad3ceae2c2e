"""The one route to errors, bands and tests: against R, dense twins and simulation."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import block_diag
from scipy.ndimage import gaussian_filter

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import ScalarOnFunctionRegression as Scalar
from skfda_nrrr._core.spectrum import Spectrum
from skfda_nrrr._stats.bands import Estimate
from skfda_nrrr._stats.joint import JointScores
from skfda_nrrr._stats.sandwich import PartialRidge, Projected, Sandwich
from skfda_nrrr._stats.units import Units

from .simulated import grid, waves

CLUB = json.loads(Path(__file__).with_name("club_sandwich.json").read_text())


def least_squares(columns, y, labels, **options):
    """Return the fit to (sections, rows) y, and the weights of its coefficients."""
    design = PartialRidge(Projected(columns[None], Spectrum.of(columns[None, :0])), 1.0)
    n_rows = np.full(len(y), y.shape[1])
    fit = Sandwich(
        design, np.zeros(len(columns)), y, n_rows, Units.labelled(labels), **options
    )
    return fit, fit.influence(
        np.eye(len(columns))[None], np.empty((1, len(columns), 0))
    ).weights


@pytest.mark.parametrize("kind", ["cr2", "cr3", "hc2"])
def test_errors_and_degrees_of_freedom_match_club_sandwich(kind):
    roots = np.sqrt(CLUB["weights"])
    columns = roots * np.vstack([np.ones(len(roots)), CLUB["z"], CLUB["arm"]])
    labels = np.arange(len(roots)) if kind == "hc2" else np.array(CLUB["groups"])
    fit, weights = least_squares(
        columns, roots[None] * CLUB["y"], labels, jackknife=kind == "cr3"
    )
    vars(fit)["_relative_variances"] = 1.0  # R's working model has equal variances.
    assert_allclose(fit.estimates(weights)[0], CLUB["coef"])
    assert_allclose(np.linalg.norm(fit.covariance_root(weights)[0], axis=1), CLUB[kind])
    if kind != "cr3":
        assert_allclose(fit.degrees_of_freedom(weights)[0], CLUB[f"{kind}_df"])


@given(st.integers(0, 1000), st.sampled_from([1, 2, 7]), st.sampled_from([1, 3]))
def test_powers_within_units_are_those_of_the_dense_matrix(seed, width, n_roots):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, rng.integers(2, 30), 12) if seed % 5 else np.arange(12)
    roots, values = rng.normal(size=(n_roots, width, 12)), rng.normal(size=(3, 2, 12))
    actual, logs = Units.labelled(labels).power(roots, 1, -0.5, values)
    for k in range(3):
        root = roots[k % n_roots]
        sizes, axes = np.linalg.eigh(
            np.eye(12) + root.T @ root * (labels == labels[:, None])
        )
        assert_allclose(
            actual[k], values[k] @ (axes / np.sqrt(sizes)) @ axes.T, atol=1e-10
        )
        assert logs[k % n_roots] == pytest.approx(np.log(sizes).sum())


@given(st.integers(0, 1000))
def test_the_sums_over_units_are_those_of_dense_matrices(seed):
    rng = np.random.default_rng(seed)
    units = Units.labelled(rng.integers(0, 9, 14))
    weights, basis, residuals = (
        rng.normal(size=(*s, 14)) for s in [(2, 3), (4,), (2,)]
    )
    members = units.labels[:, None] == np.arange(units.count)
    assert_allclose(
        units.sums(weights, residuals), weights * residuals[:, None] @ members
    )
    own = (weights[0][:, :, None] * members).transpose(2, 0, 1).reshape(-1, 14)
    same_unit = block_diag(*np.ones((units.count, 3, 3)))
    covariance = np.where(same_unit, own @ own.T, own @ basis.T @ basis @ own.T)
    actual = units.variance_of_squares(weights[None], basis[None])
    assert actual[0, 0] == pytest.approx(np.sum(covariance**2))


def test_a_ridge_beside_the_columns_is_profiled_out_exactly():
    rng = np.random.default_rng(0)
    columns, features, y = (rng.normal(size=(k, 20)) for k in (3, 6, 1))
    design = PartialRidge(Projected(columns[None], Spectrum.of(features[None])), 4.0)
    fit = Sandwich(
        design, np.array([0, 0, 2.0]), y, np.array([20]), Units(np.arange(20))
    )
    both = np.vstack([columns, features])
    solver = np.linalg.solve(both @ both.T + np.diag([0, 0, 2] + [4] * 6), both)
    weights, gained, shortfall = fit.influence(*np.split(np.eye(9)[None], [3], axis=2))
    assert_allclose(weights[0], solver, atol=1e-12)
    assert_allclose(gained[0], solver @ features.T, atol=1e-12)
    assert_allclose(shortfall[0], np.eye(9, 3) - solver @ columns.T, atol=1e-12)
    hat = both.T @ solver
    assert_allclose(
        fit.corrected_residuals, (y - y @ hat) / np.sqrt(1 - hat.diagonal())
    )


@pytest.mark.parametrize(
    ("shape", "blur"), [((100,), 5), ((100,), 0), ((20, 20), 3), ((20, 20), (3, 0))]
)
def test_a_simultaneous_band_holds_the_mean_of_a_gaussian_field(shape, blur):
    rng, held, n = np.random.default_rng(0), [], 12
    for _ in range(500):
        fields = rng.normal(size=(*shape, n))
        fields = gaussian_filter(fields, blur, axes=range(len(shape)))
        mean = fields.mean(axis=-1)
        root = (fields - mean[..., None]) / np.sqrt(n * (n - 1))
        lower, upper = Estimate.of(mean, root, n - 1).band(0.9, True)
        held.append(lower.max() < 0 < upper.min())
    assert 0.87 < np.mean(held) < 0.95


def test_the_joint_test_is_the_analysis_of_variance():
    """With many points of spherical noise, the correction for sphericity vanishes."""
    y = np.random.default_rng(0).normal(size=(2000, 8, 3))
    y -= y.mean(axis=2, keepdims=True)
    columns = np.tile([[1.0, -1, 0], [1, 1, -2]], 8)
    fit, weights = least_squares(columns, y.reshape(-1, 24), np.arange(24) // 3)
    tails = (
        JointScores.of(fit, weights, weights[..., :0], weights[..., :0])
        .at_each_point()
        .tails
    )
    means = y.mean(axis=1, keepdims=True)
    ratios = (
        8 * 7 * np.sum(means**2, axis=(1, 2)) / np.sum((y - means) ** 2, axis=(1, 2))
    )
    assert_allclose(tails, stats.f.sf(ratios, 2, 14), atol=0.01)


def test_unequal_variances_get_welchs_degrees_of_freedom():
    """All points repeat one, so that none can lend another degrees of freedom."""
    rng, z = np.random.default_rng(0), 1.0 * (np.arange(40) < 6)
    y = (stats.zscore(rng.choice([-1, 1], 40)) * (1 + 3 * z))[:, None] + np.zeros(5)
    lower, upper = General().fit(pd.DataFrame({"z": z}), grid(y)).effect_band("z")
    welch = stats.ttest_ind(y[:6], y[6:], equal_var=False).confidence_interval()
    ratios = (upper - lower).data_matrix.ravel() / (welch.high - welch.low)
    assert_allclose(ratios, 1, atol=0.02)


def test_rough_noise_lends_a_small_arm_degrees_of_freedom():
    rng, z = np.random.default_rng(0), 1.0 * (np.arange(40) < 6)
    y = rng.normal(size=(40, 3000)) * (1 + 3 * z[:, None])
    lower, upper = (
        k.data_matrix
        for k in General().fit(pd.DataFrame({"z": z}), grid(y)).effect_band("z")
    )
    welch = stats.ttest_ind(y[:6], y[6:], equal_var=False).confidence_interval()
    assert np.mean(upper - lower) < 0.92 * np.mean(welch.high - welch.low)
    assert 0.94 < np.mean((lower < 0) & (upper > 0)) < 0.98


def test_a_scalar_model_takes_its_errors_from_the_samples():
    rng, z = np.random.default_rng(0), 1.0 * (np.arange(2000) % 10 == 0)
    X, y = (
        pd.DataFrame({"x": grid(waves(rng, 2000)), "z": z}),
        rng.normal(size=2000) * (1 + 4 * z),
    )
    robust, classical = (
        Scalar(covariance=own).fit(X, y) for own in ("sandwich", "model")
    )
    assert robust.covariate_se_["z"] == pytest.approx(
        np.sqrt(25 / 200 + 1 / 1800), rel=0.1
    )
    assert classical.covariate_se_["z"] == pytest.approx(np.sqrt(3.4 / 180), rel=0.1)
