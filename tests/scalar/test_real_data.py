import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from skfda import FDataBasis, FDataGrid
from skfda.misc.operators import LinearDifferentialOperator
from skfda.representation.basis import FourierBasis
from sklearn.model_selection import KFold, cross_val_predict

from skfda_nrrr import (
    KernelRegressionCV,
    PrincipalComponentRegression,
    PrincipalCoordinateRidge,
    ScalarOnFunctionRegression,
    datasets,
)

OMEGA = 2 * np.pi / 365
HARMONIC_ACCELERATION = LinearDifferentialOperator([0, OMEGA**2, 0, 1])
DAYS = np.arange(365) + 0.5


@pytest.fixture(scope="module")
def weather(data_folder):
    temperature, rain = (
        pd.read_csv(data_folder / f"canadian_{name}.csv", index_col=0).to_numpy()
        for name in ("temperature", "precipitation")
    )
    return FDataGrid(temperature, DAYS, domain_range=(0, 365)), np.log10(
        rain.sum(axis=1)
    )


@pytest.fixture(scope="module")
def medfly(data_folder):
    table = pd.read_csv(data_folder / "medfly.csv", index_col=0)
    return FDataGrid(table.iloc[:, 1:].to_numpy(), np.arange(26)), table["lifetime"]


def in_fourier(X, smoothing=0):
    """Smooth in 65 functions, which are orthonormal over the days too."""
    basis = FourierBasis((0, 365), 65)
    frequencies = OMEGA * ((np.arange(65) + 1) // 2)
    roughness = (frequencies**3 - OMEGA**2 * frequencies) ** 2
    coefficients = X.data_matrix[..., 0] @ basis(DAYS)[..., 0].T
    return FDataBasis(basis, coefficients / (1 + smoothing * roughness))


def penalised(**options):
    basis = FourierBasis(n_basis=35)
    return ScalarOnFunctionRegression(basis, operator=HARMONIC_ACCELERATION, **options)


def assert_matches(model, fit, grid):
    names = {
        "df": "df_",
        "RSQ": "r2_",
        "F": "f_statistic_",
        "SSE": "sse_",
        "sigma2": "noise_variance_",
        "fitted": "fitted_values_",
    }
    for key, attribute in names.items():
        assert_allclose(getattr(model, attribute), fit[key], rtol=1e-8)
    size = np.abs(fit["beta"]).max()
    assert_allclose(model.coef_(grid).ravel(), fit["beta"], rtol=0, atol=1e-8 * size)
    assert_allclose(model.coef_se_(grid).ravel(), fit["beta_se"], rtol=1e-6)
    p_value = stats.f.sf(fit["F"], fit["df"] - 1, 35 - fit["df"])
    assert_allclose(model.p_value_, p_value, rtol=1e-6)


@pytest.mark.parametrize("prepare", [in_fourier, lambda X: X], ids=["basis", "grid"])
@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("basis_expansion", ScalarOnFunctionRegression(FourierBasis(n_basis=5), 0)),
        ("roughness_penalty", penalised(alpha=10**12.5)),
    ],
)
def test_linear_fits_match_r(weather, weather_fits, name, model, prepare):
    fit, grid = weather_fits[name], weather_fits["grid"]
    model.set_params(covariance="model").fit(prepare(weather[0]), weather[1])
    assert_matches(model, fit, grid)
    assert_allclose(model.intercept_, fit["intercept"], rtol=1e-8)
    assert_allclose(35 * model.loo_error_, fit["loocv"], rtol=1e-8)
    lower, upper = model.coef_band(0.9)
    margin = stats.t.ppf(0.95, 35 - fit["df"]) * np.array(fit["beta_se_bayes"])
    assert_allclose((upper(grid) - lower(grid)).ravel(), 2 * margin, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "smoothing"), [("fpca_presmoothed", 1e6), ("fpca_plain", 0)]
)
def test_components_match_r(weather, weather_fits, name, smoothing):
    fit = weather_fits[name]
    X = in_fourier(weather[0], smoothing)
    model = PrincipalComponentRegression(4, covariance="model").fit(X, weather[1])
    assert_matches(model, fit, weather_fits["grid"])
    assert_allclose(model.explained_variance_, fit["eigenvalues"], rtol=1e-8)
    assert_allclose(model.explained_variance_ratio_, fit["varprop"], rtol=1e-8)


def test_the_leave_one_out_curve_matches_r(weather, weather_fits):
    curve = weather_fits["cv"]
    model = penalised(alpha=10 ** np.array(curve["log10_lambda"]), criterion="loo")
    model.fit(in_fourier(weather[0]), weather[1])
    assert_allclose(35 * model.selection_results_["loo"], curve["exact"], rtol=1e-8)
    assert model.alpha_ == pytest.approx(10**12.5)


def test_the_search_finds_the_deeper_of_two_minima(weather, weather_fits):
    model = penalised(criterion="loo").fit(*weather)
    assert 12 < np.log10(model.alpha_) < 13
    assert 35 * model.loo_error_ <= min(weather_fits["cv"]["exact"])


@pytest.mark.parametrize(("data", "most"), [("weather", 0.6), ("medfly", 0.3)])
@pytest.mark.parametrize(
    "model",
    [
        ScalarOnFunctionRegression(),
        PrincipalComponentRegression(),
        KernelRegressionCV(),
        PrincipalCoordinateRidge(),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.slow
def test_the_defaults_beat_the_mean(request, model, data, most):
    X, y = request.getfixturevalue(data)
    folds = KFold(10, shuffle=True, random_state=0)
    errors = y - cross_val_predict(model, X, y, cv=folds)
    assert np.mean(errors**2) < most * np.var(y)


def test_an_effect_within_a_few_large_groups_is_kept(data_folder):
    licking = datasets.fetch_licking()
    X, y, mice = licking.target, licking.data["rate"], licking.data["mouse"]
    test = mice.isin(mice.unique()[:2]).to_numpy()
    scores = [
        ScalarOnFunctionRegression()
        .fit(X[~test], y[~test], groups=own)
        .score(X[test], y[test])
        for own in (mice[~test], None)
    ]
    assert scores[0] > scores[1] - 0.1
