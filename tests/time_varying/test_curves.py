"""Sequences of curves, on either side or both."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skfda import FDataBasis, FDataGrid, FDataIrregular
from skfda.representation.basis import BSplineBasis, FourierBasis, VectorValuedBasis

from skfda_nrrr import TimeVaryingReducedRankRegression
from skfda_nrrr.datasets import make_time_varying_regression
from skfda_nrrr.metrics import r2_score

S, T = np.linspace(0, 2, 41), np.linspace(0, 1, 31)
S_BASIS, T_BASIS = FourierBasis((0, 2), 3), FourierBasis((0, 1), 3)


def in_basis(coefficients, basis, names):
    return FDataBasis(
        VectorValuedBasis([basis] * 2), coefficients, coordinate_names=names
    )


def simulate(model="A"):
    """Return two predictor and two response curves in orthonormal bases."""
    x, y, truth = make_time_varying_regression(
        200,
        n_predictors=6,
        n_responses=6,
        model=model,
        drift="smooth",
        noise=0.1,
        random_state=0,
    )
    return (
        in_basis(x, S_BASIS, ["rain", "sun"]),
        in_basis(y, T_BASIS, ["hay", "oats"]),
        truth,
    )


def forecasts(X, y, **options):
    fit = TimeVaryingReducedRankRegression(2, **options).fit(X[:170], y[:170])
    return fit.predict_one_step(X[170:], y[170:])


@pytest.mark.slow
def test_the_surface_at_any_time_is_recovered(model):
    X, y, truth = simulate(model)
    fit = TimeVaryingReducedRankRegression(model=model).fit(X, y)

    assert fit.rank_ == 2
    for time in 20, -30:
        block = truth.coefficients[time, 3:, :3]
        expected = S_BASIS(S)[..., 0].T @ block.T @ T_BASIS(T)[..., 0]
        values = fit.surface("oats", "rain", time)([S, T], grid=True)[0, ..., 0]
        assert np.linalg.norm(values - expected) < 0.2 * np.linalg.norm(expected)
    at_point = fit.coefficients(x_point=S[4], y_point=T[9])[-30, 1, 0]
    assert at_point == pytest.approx(values[4, 9])
    assert_allclose(fit.coef_[2].coefficients, fit.surface(1, 0).coefficients)
    assert [len(curves) for curves in fit.states()] == [200, 200]


def test_predictions_are_integrals_of_the_surfaces():
    X, y, _ = simulate()
    exog = np.cos(np.arange(200.0))
    fit = TimeVaryingReducedRankRegression(2).fit(X, y, exog)
    surfaces = fit.coef_([S, T], grid=True).reshape(2, 2, len(S), len(T))
    products = np.einsum("klst,nsl->ntks", surfaces, X(S))
    expected = np.trapezoid(products, S) + fit.intercept_(T)
    expected += exog[:, None, None] * fit.exog_coef_(T)

    prediction = fit.predict(X, exog)
    assert isinstance(prediction, FDataBasis)
    assert prediction.coordinate_names == ("hay", "oats")
    assert_allclose(prediction(T), expected, atol=1e-8)
    assert fit.score(X, y, exog=exog) == pytest.approx(r2_score(y, prediction))


def test_every_form_of_the_curves_gives_the_same_forecasts(model):
    X, y, _ = simulate(model)
    expected = forecasts(X, y, model=model)(T)
    options = {"model": model, "x_basis": S_BASIS, "y_basis": T_BASIS}
    on_grid = X.to_grid(S), y.to_grid(T)
    irregular = [FDataIrregular.from_fdatagrid(curves) for curves in on_grid]
    for curves in on_grid, irregular:
        assert_allclose(forecasts(*curves, **options).data_matrix, expected, atol=1e-6)
    assert_allclose(forecasts(*on_grid, model=model).data_matrix, expected, atol=0.01)


def test_the_unit_of_one_curve_changes_only_units(model):
    X, y, _ = simulate(model)
    X, y, units = X.to_grid(S), y.to_grid(T), np.array([1e-5, 1e6])
    scaled = [part.copy(data_matrix=part.data_matrix * units) for part in (X, y)]
    ours = forecasts(*scaled, model=model).data_matrix / units
    assert_allclose(ours, forecasts(X, y, model=model).data_matrix, atol=1e-5)


def test_missing_curves_are_skipped_and_gaps_are_filled():
    X, y, _ = simulate()
    rows = np.isin(np.arange(200), [0, 50, 180])[:, None]
    holed = y.copy(coefficients=np.where(rows, np.nan, y.coefficients))
    expected = forecasts(X, holed)(T)
    assert_allclose(expected, forecasts(X, y)(T), atol=0.5)

    values = holed(T)
    values[::3, 5:8] = np.nan
    gappy = y.to_grid(T).copy(data_matrix=values)
    assert_allclose(
        forecasts(X, gappy, y_basis=T_BASIS).data_matrix, expected, atol=1e-5
    )
    assert np.isnan(gappy.data_matrix[50]).all()

    values[60::7, :, 1] = np.nan
    partly = forecasts(X, gappy.copy(data_matrix=values), y_basis=T_BASIS).data_matrix
    values[60::7] = np.nan
    skipped = forecasts(X, gappy.copy(data_matrix=values), y_basis=T_BASIS).data_matrix
    assert np.mean((partly - expected) ** 2) < np.mean((skipped - expected) ** 2) / 2


def test_curves_on_one_side_only():
    X, y, truth = simulate()
    from_numbers = TimeVaryingReducedRankRegression(2).fit(X.coefficients, y)
    to_numbers = TimeVaryingReducedRankRegression(2).fit(X, y.coefficients)

    assert_allclose(from_numbers.fitted_values().coefficients, truth.signal, atol=0.4)
    assert_allclose(to_numbers.fitted_values(), truth.signal, atol=0.4)
    effect = from_numbers.surface("oats", 1, time=100).coefficients[0]
    assert_allclose(effect, truth.coefficients[100, 3:, 1], atol=0.1)
    effect = to_numbers.surface(4, "sun", time=100).coefficients[0]
    assert_allclose(effect, truth.coefficients[100, 4, 3:], atol=0.1)


def test_more_response_coefficients_than_times(model):
    random, basis = np.random.default_rng(0), BSplineBasis((0, 1), 90)
    x, y, truth = make_time_varying_regression(
        100,
        n_predictors=3,
        n_responses=3,
        rank=1,
        model=model,
        drift="smooth",
        signal=3,
        noise=0.3,
        random_state=0,
    )
    points = np.linspace(0, 1, 200)
    shapes = T_BASIS(points)[..., 0]
    values = y @ shapes + random.normal(0, 0.3, (100, 90)) @ basis(points)[..., 0]
    curves = FDataGrid(values, points)
    fit = TimeVaryingReducedRankRegression(model=model, y_basis=basis)
    fit.fit(x[:60], curves[:60])
    centre, lower, upper = (
        part.data_matrix[..., 0]
        for part in fit.predict_one_step(x[60:], curves[60:], return_interval=True)
    )

    assert fit.noise_covariance_.shape == (90, 90)
    assert np.linalg.cond(fit.noise_covariance_) < 1e5
    signal = truth.signal[60:] @ shapes
    assert np.mean((centre - signal) ** 2) < 0.2 * signal.var()
    inside = (lower < values[60:]) & (values[60:] < upper)
    assert inside.mean() == pytest.approx(0.9, abs=0.06)


def test_one_new_curve_updates_a_pickled_model():
    X, y, _ = simulate()
    y.sample_names = [f"week {t}" for t in range(200)]
    fit = TimeVaryingReducedRankRegression(2).fit(X[:170], y[:170])
    fit = pickle.loads(pickle.dumps(fit)).update(X[170], y[170])

    assert_allclose(fit.predict(X[171])(T), forecasts(X, y)[1](T))
    assert fit.fitted_values().sample_names[-1] == "week 170"
    assert fit.surface(time="week 170") == fit.surface(time=-1)
    with pytest.raises(ValueError, match="time=171"):
        fit.surface(time=171)
