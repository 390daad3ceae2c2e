"""Both solvers, against one dense regression that minimises the same objective."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from skfda.representation.basis import BSplineBasis

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr._core.ridge import RidgeValidation
from skfda_nrrr._core.threads import run_in_turn
from skfda_nrrr._data.space import CurveSpace
from skfda_nrrr._glm.fit import _surface_problem
from skfda_nrrr._glm.lagged import convolved, lag_integrals
from skfda_nrrr._glm.pointwise import NormalEquations
from skfda_nrrr._glm.smoothing import Curvature, PenalisedColumns, PenaltySearch

from ..simulated import grid, waves

N, M = 30, 9


def fitted(gaps, groups):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(N, M, 1)), rng.normal(size=N)
    y = x + x[:, ::-1].cumsum(axis=1) / 3 + z[:, None, None] + waves(rng, N, n_points=M)
    y += waves(rng, N, n_points=M)[np.arange(N) // 3]
    y[rng.random(y.shape) < gaps] = np.nan
    model = General(y_basis=BSplineBasis(n_basis=5), cv=3)
    X, weights = pd.DataFrame({"x": grid(x), "z": z}), rng.uniform(0.5, 2, N)
    return model.fit(
        X, grid(y), weights, np.arange(N) // 3 if groups else None
    )._model.fits[0]


def curvature(size):
    steps = np.diff(np.eye(size), 2, axis=0)
    return steps.T @ steps


@pytest.mark.parametrize("groups", [False, True])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_the_pointwise_terms_are_generalised_least_squares(gaps, groups):
    fit = fitted(gaps, groups)
    working, (own,) = fit.working, fit.pointwise
    design = working.design(working.ridges[0])
    nuisance = working.nuisance_axes(working.ridges[0]) @ working.partialled_features()
    noise, y = np.diag(1 / design.weights), design.observed.values.ravel()
    if groups:
        noise += working.random.ratios * np.kron(np.eye(N // 3), np.ones((3, 3)))
    seen, by_point = (
        ~np.isnan(y),
        (np.vstack([design.scalars, k]) for k in design.curves),
    )
    columns = block_diag(*by_point)[:, seen]
    powers = (np.linalg.matrix_power(curvature(M), k) for k in range(3))
    penalty = sum(
        np.kron(p, np.diag(w)) for p, w in zip(powers, own.choice.weights, strict=True)
    )

    def expected(along_t):
        surfaces = np.kron(along_t, nuisance.T @ nuisance / working.ridges)
        covariance = np.kron(np.eye(M), noise) + surfaces
        weighted = columns @ np.linalg.inv(covariance[np.ix_(seen, seen)])
        return np.linalg.solve(weighted @ columns.T + penalty, weighted @ y[seen])

    equations = NormalEquations.of(design, 0, working.ridges[0])
    free = expected(np.eye(M))
    assert_allclose(equations.solve(own.choice.weights).ravel(), free, atol=1e-4)
    functions = fit.coefficients.space.evaluate(design.observed.grid)
    joint = expected(functions @ np.linalg.pinv(functions))
    # With gaps, the points share their mean information.
    error = np.linalg.norm(own.coef.ravel() - joint) / np.linalg.norm(free - joint)
    assert error < (0.5 if gaps else 1e-3)


@pytest.mark.parametrize(
    ("n_samples", "size", "gaps"),
    [(5000, None, 0), (200, 10, 0), (200, 10, 0.2), (100, 10, 0.8)],
)
def test_a_smooth_curves_concurrent_term_does_not_spoil_its_surface(
    n_samples, size, gaps
):
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 100)
    cosines, scores = (
        np.cos(np.pi * np.outer(range(6), t)),
        rng.normal(size=(n_samples, 6)),
    )
    detail, noise = rng.normal(size=(2, n_samples, len(t)))
    X = grid(scores @ cosines + 0.01 * detail)
    mean = scores[:, ::-1] @ cosines + 0.3 * detail * (t > 0.5) * (size is None)
    y = grid(np.where(rng.random(mean.shape) < gaps, np.nan, mean + noise))
    model = General(y_basis=size and BSplineBasis(n_basis=size))
    both, alone = (
        np.mean(
            (
                model.set_params(effects=k).fit(X, y).predict(X).data_matrix[..., 0]
                - mean
            )
            ** 2
        )
        for k in (["surface", "concurrent"], "surface")
    )
    assert both < alone + 0.1  # A tenth of the noise.


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_the_surfaces_are_a_ridge_on_the_observed_values(gaps):
    fit = fitted(gaps, False)
    working, prior = fit.working, fit.surfaces.prior
    features = working.partialled_features()
    design, coef = working.design(), fit.pointwise[0].coef
    problem = _surface_problem(working, design, [coef])
    spectrum, residuals = (
        prior.spectrum(problem),
        np.ravel(design.observed.values[0] - design.fitted(coef)),
    )
    functions = fit.coefficients.space.evaluate(design.observed.grid) @ prior.axes[0].T
    seen, weights = ~np.isnan(residuals), np.tile(design.weights, M)
    scores = spectrum.axes * np.sqrt(prior.feature_weights) @ features
    columns = np.kron(functions, scores.T)[seen]
    weighted = columns.T * weights[seen] * design.weights.sum() / weights[seen].sum()
    normal = weighted @ columns
    # Whole curves are projected first, so their penalty is in the grid's own norm.
    norm = np.eye(5) if gaps else functions.T @ functions / M
    ridges = spectrum.eigenvalues * (1 / prior.kept(spectrum)[0] - 1)
    penalty = np.kron(norm, np.eye(len(scores))) * ridges.ravel()
    expected = columns @ np.linalg.solve(normal + penalty, weighted @ residuals[seen])
    actual = functions @ prior.axes[0] @ fit.surfaces.coef[0] @ features
    assert_allclose(actual.ravel()[seen], expected, atol=1e-6)


@pytest.mark.parametrize("n_samples", [12, 200])
def test_held_out_errors_are_those_of_refits(n_samples):
    rng, ridges = np.random.default_rng(0), np.array([0.1, 10])
    fixed, features, y = (rng.normal(size=(k, n_samples)) for k in (2, 15, 3))
    samples, rows, expected = np.arange(n_samples), np.vstack([fixed, features]), 0
    splits = [(samples[samples % 3 != k], samples[k::3]) for k in range(3)]
    predicted = np.empty(y.shape)
    for train, test in splits:
        normals = rows[:, train] @ rows[:, train].T + ridges[:, None, None] * np.diag(
            [0, 0] + [1] * 15
        )
        coef = np.linalg.solve(normals, rows[:, train] @ y[:, train].T)
        expected += np.sum((y[:, test] - coef.mT @ rows[:, test]) ** 2, axis=2)
        predicted[:, test] = np.mean(coef.mT @ rows[:, test], axis=0)
    validation = RidgeValidation(fixed, features, splits, run_in_turn)
    errors, _, averaged = validation.validated(y, ridges, lambda e: 0 * e + 0.5)
    assert_allclose(errors.T, expected)
    assert_allclose(averaged, predicted)


def test_no_change_of_the_last_terms_penalty_lowers_the_risk():
    rng, roughness = np.random.default_rng(0), np.linspace(0, 2, 40) ** 4
    information = np.array([[[10.0, 6], [6, 10]]])
    coef = (
        np.array([5, 1]) * rng.normal(size=(40, 2)) / (1 + np.arange(40)[:, None]) ** 2
    )
    right = coef @ information[0] + rng.multivariate_normal([0, 0], information[0], 40)
    search = PenaltySearch(
        information, right, information.repeat(40, axis=0), roughness
    )
    choice = search.run(
        [PenalisedColumns(np.array([k]), np.ones((1, 1))) for k in (0, 1)]
    )

    def risk(weights):
        penalties = roughness[:, None] ** np.arange(3) @ weights
        inverse = np.linalg.inv(information + penalties[:, None] * np.eye(2))
        fit = (inverse @ right[..., None])[..., 0]
        return np.vdot(fit, fit @ information[0] - 2 * right) + 2 * np.sum(
            inverse * information
        )

    others = [risk(choice.weights * [1, 10.0**k]) for k in (-2, -1, -0.5)]
    assert risk(choice.weights) < min(*others, risk(0 * choice.weights) - 40)
    assert choice.optimism == pytest.approx(2 * choice.df.sum())


def test_draws_from_the_prior_have_the_penalty_as_their_covariance():
    root = Curvature.along(np.arange(6.0)).prior_root(
        np.array([[1.0], [2], [0.5]]), 200_000
    )[:, 0]
    expected = np.eye(6) + 2 * curvature(6) + curvature(6) @ curvature(6) / 2
    assert_allclose(root @ root.T, expected, atol=0.01 * expected.max())


@pytest.mark.parametrize("reach", [0.33, 2])
def test_lagged_integrals_by_convolution_are_the_plain_ones(reach):
    points, lags = np.linspace(1, 3, 30), CurveSpace.of(BSplineBasis((0, reach), 6))
    values = np.random.default_rng(0).normal(size=(4, 2, 30))
    plain = np.tensordot(lag_integrals(lags, points, points), values, (1, 2))
    assert_allclose(convolved(lags, points, values), plain, atol=1e-12)
