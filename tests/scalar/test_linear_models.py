import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import block_diag
from skfda import FDataBasis, FDataGrid
from skfda.misc import inner_product_matrix
from skfda.misc.operators import LinearDifferentialOperator, gram_matrix
from skfda.representation.basis import BSplineBasis, FourierBasis, MonomialBasis
from sklearn.linear_model import RidgeCV

from skfda_nrrr import (
    PrincipalComponentRegression,
    PrincipalCoordinateRidge,
    ScalarOnFunctionRegression,
)
from skfda_nrrr.plotting import plot_coefficient

from ..simulated import grid, spectra
from .helpers import POINTS, beta, linear_sample

BOTH = pytest.mark.parametrize(
    "estimator", [ScalarOnFunctionRegression, PrincipalComponentRegression]
)


@pytest.fixture
def textbook():
    """Two curves, two covariates and weights, with the matrices of the textbook fit."""
    rng = np.random.default_rng(0)
    basis = BSplineBasis((0, 2), n_basis=7)
    a, b = rng.normal(size=(2, 40, 7))
    age, site = rng.normal(size=40), rng.choice(["north", "south"], 40)
    X = pd.DataFrame(
        {"a": FDataBasis(basis, a), "b": FDataBasis(basis, b), "age": age, "site": site}
    )
    gram = basis.gram_matrix()
    design = np.column_stack([np.ones(40), age, site == "south", a @ gram, b @ gram])
    rough = gram_matrix(LinearDifferentialOperator(2), basis)
    y = design @ np.sin(np.arange(17)) + rng.normal(0, 0.3, 40)
    penalty = block_diag(np.zeros((3, 3)), rough, rough)
    return X, y, rng.uniform(0.5, 2, 40), design, penalty


def test_equals_the_normal_equations(textbook):
    X, y, weights, design, penalty = textbook
    model = ScalarOnFunctionRegression(alpha=0.01, scale=False, covariance="model").fit(
        X, y, weights
    )
    inverse = np.linalg.inv(design.T * weights @ design + 0.01 * penalty)
    solver = inverse @ design.T * weights
    coef, hat = solver @ y, design @ solver
    assert_allclose(model.intercept_, coef[0])
    assert_allclose(model.covariate_coef_[["age", "site=south"]], coef[1:3])
    assert_allclose(model.coef_.coefficients.ravel(), coef[3:], rtol=1e-6)
    assert model.coef_.sample_names == ("a", "b")
    assert_allclose(model.hat_matrix(), hat, atol=1e-9)
    assert_allclose(model.df_, np.trace(hat))

    variance = weights @ (y - hat @ y) ** 2 / (40 - np.trace(hat))
    values = model.coef_.basis([0.3, 1.7])[..., 0].T
    errors = np.linalg.norm(values @ solver[10:] / np.sqrt(weights), axis=1)
    assert_allclose(model.coef_se_([0.3, 1.7])[1, :, 0], errors * variance**0.5, 1e-6)
    assert_allclose(model.covariate_se_, np.sqrt(variance * inverse.diagonal()[1:3]))
    spread = np.sqrt(
        variance * ((design @ inverse * design).sum(1) + 1 / weights.mean())
    )
    margin = stats.t.ppf(0.9, 40 - np.trace(hat)) * spread
    assert_allclose(
        model.predict_interval(X, 0.8), [hat @ y - margin, hat @ y + margin]
    )


def test_criteria_equal_their_definitions(textbook):
    X, y, w, design, penalty = textbook
    alphas = [1e-3, 0.1]
    model = ScalarOnFunctionRegression(alpha=alphas, scale=False).fit(X, y, w)

    def solve(alpha, w):
        matrix = design.T * w @ design + alpha * penalty
        return np.linalg.solve(matrix, design.T @ (w * y)), matrix

    deviances = []
    for alpha, row in zip(alphas, model.selection_results_.itertuples(), strict=True):
        left_out = [
            design[k] @ solve(alpha, w * (1 - np.eye(40)[k]))[0] for k in range(40)
        ]
        assert_allclose(row.loo, np.average((y - left_out) ** 2, weights=w))
        coef, matrix = solve(alpha, w)
        sse = w @ (y - design @ coef) ** 2
        assert_allclose(row.gcv, sse / w.sum() / (1 - row.df / 40) ** 2)
        deviances.append(
            (40 - 7) * np.log(sse + alpha * coef @ penalty @ coef)
            + np.linalg.slogdet(matrix)[1]
            - 10 * np.log(alpha)
        )
    assert_allclose(2 * np.diff(model.selection_results_["reml"]), np.diff(deviances))


@pytest.mark.parametrize("criterion", ["reml", "gcv", "loo"])
def test_recovers_beta_at_the_best_penalty(criterion):
    X, y = linear_sample(300, noise=0.01)
    model = ScalarOnFunctionRegression(criterion=criterion).fit(X, y)
    assert np.abs(model.coef_(POINTS).ravel() - beta(POINTS)).mean() < 0.05
    near = model.alpha_ * np.array([0.99, 1, 1.01])
    again = ScalarOnFunctionRegression(alpha=near, criterion=criterion).fit(X, y)
    assert again.alpha_ == model.alpha_
    assert_allclose(again.fitted_values_, model.fitted_values_)


@BOTH
def test_coef_and_intercept_give_the_prediction(estimator):
    X, y = linear_sample(n_variables=2)
    X = X.copy(data_matrix=X.data_matrix * [1, 50] + 3)
    basis = FourierBasis((0, 1), 7)
    table = pd.DataFrame({k: X.coordinates[k].to_basis(basis) for k in range(2)})
    model = estimator().fit(table, y)
    terms = [
        table[k].array.coefficients @ model.coef_.coefficients[k] for k in range(2)
    ]
    assert_allclose(model.intercept_ + sum(terms), model.predict(table))


def test_an_infinite_penalty_leaves_what_the_operator_removes():
    X, y = linear_sample()
    X = X.to_basis(BSplineBasis(n_basis=9))
    line = ScalarOnFunctionRegression(MonomialBasis(n_basis=2), 0).fit(X, y)
    stiff = ScalarOnFunctionRegression(alpha=np.inf).fit(X, y)
    assert_allclose(stiff.coef_(POINTS), line.coef_(POINTS), atol=1e-9)
    assert stiff.df_ == 3


def test_an_operator_with_a_varying_weight():
    # t β' - 2 β removes t² alone.
    t = FDataBasis(MonomialBasis(domain_range=(0, 1), n_basis=2), [0, 1])
    for weight in t, lambda points: points:
        operator = LinearDifferentialOperator([-2, weight])
        model = ScalarOnFunctionRegression(None, np.inf, operator).fit(*linear_sample())
        coef = model.coef_(POINTS).ravel()
        assert model.df_ == 2
        assert_allclose(coef, coef[-1] * POINTS**2, atol=1e-9)


def test_a_high_derivative_gets_smoother_splines():
    X, y = linear_sample()
    assert ScalarOnFunctionRegression(None, np.inf, 4).fit(X, y).df_ == 5
    with pytest.raises(ValueError, match=r"BSplineBasis\(order=6\)"):
        ScalarOnFunctionRegression(BSplineBasis(n_basis=9), operator=4).fit(X, y)


def test_predictors_on_two_domains_in_any_units():
    (first, y), (second, more) = linear_sample(), linear_sample(seed=1)

    def fit(length):
        other = FDataGrid(second.data_matrix, POINTS * length)
        X = pd.DataFrame({"a": first, "b": other})
        return ScalarOnFunctionRegression(operator={"b": 1}).fit(X, y + more)

    hours, minutes = fit(24), fit(1440)
    assert_allclose(hours.fitted_values_, minutes.fitted_values_, atol=1e-6)
    assert hours.coef_["b"](6).item() == pytest.approx(1 / 24, rel=0.2)
    assert hours.coef_band()[0]["b"].domain_range == ((0, 24),)


@BOTH
def test_idle_columns_change_nothing(estimator):
    X, y = linear_sample()
    age = np.random.default_rng(1).normal(size=60)
    plain = pd.DataFrame({"x": X, "age": age})
    flat = X.copy(data_matrix=np.full_like(X.data_matrix, 0.1))
    padded = plain.assign(flat=pd.Series(flat), constant=0.3, months=12 * age)
    expected, model = estimator().fit(plain, y), estimator().fit(padded, y)
    assert_allclose(model.predict(padded), expected.predict(plain), atol=1e-6)
    assert_allclose(model.df_, expected.df_, rtol=1e-5)


def test_the_only_sample_of_a_category_does_not_spoil_leave_one_out():
    X, y = linear_sample()
    table = pd.DataFrame({"x": X, "site": ["b"] + ["a"] * 59})
    model = ScalarOnFunctionRegression(criterion="loo").fit(table, y)
    without = ScalarOnFunctionRegression(criterion="loo").fit(X[1:], y[1:])
    assert_allclose(model.loo_error_, without.loo_error_, rtol=1e-6)


def test_bands_and_intervals_cover():
    hits = []
    for seed in range(20):
        X, y = linear_sample(200, seed)
        model = ScalarOnFunctionRegression().fit(X[:100], y[:100])
        lower, upper = (end(POINTS).ravel() for end in model.coef_band(0.9))
        least, most = model.predict_interval(X[100:], 0.9)
        truth, new = beta(POINTS), y[100:]
        hits.append([np.mean((lower < truth) & (truth < upper))])
        hits[-1].append(np.mean((least < new) & (new < most)))
    band, interval = np.mean(hits, axis=0)
    assert band > 0.88
    assert interval == pytest.approx(0.9, abs=0.03)


def test_a_simultaneous_band_of_a_circle_is_scheffes():
    # With a sine and a cosine alone, the largest t is the root of twice an F.
    rng = np.random.default_rng(0)
    X = FDataBasis(FourierBasis((0, 1), 3), rng.normal(size=(30, 3)) * [0, 1, 1])
    model = ScalarOnFunctionRegression(alpha=0, covariance="model").fit(
        X, rng.normal(size=30)
    )
    upper = model.coef_band(simultaneous=True)[1]
    widths = (upper(POINTS) - model.coef_(POINTS)) / model.coef_se_(POINTS)
    assert_allclose(widths, np.sqrt(2 * stats.f.ppf(0.95, 2, 27)), rtol=0.02)


@pytest.mark.parametrize(
    "model",
    [ScalarOnFunctionRegression(), PrincipalComponentRegression(criterion="gcv")],
)
@pytest.mark.slow
def test_the_p_value_allows_for_the_selection(model):
    X, _ = linear_sample(30)
    noise = np.random.default_rng(1).normal(size=(150, 30))
    p_values = [model.fit(X, y).p_value_ for y in noise]
    assert stats.kstest(p_values, "uniform").pvalue > 0.05
    assert model.fit(*linear_sample(30)).p_value_ < 1e-10


def test_more_functions_than_samples():
    X, y = linear_sample(112)
    assert ScalarOnFunctionRegression().fit(X[:12], y[:12]).score(X[12:], y[12:]) > 0.9
    with pytest.raises(ValueError, match="alpha='auto', or a smaller basis"):
        ScalarOnFunctionRegression(alpha=0).fit(X[:8], y[:8])


def test_many_variables_for_few_samples_do_not_fit_noise():
    default, lines_free = (ScalarOnFunctionRegression(operator=L) for L in (None, 2))
    scores = []
    for seed in range(5):
        X, y = linear_sample(240, seed, noise=0.25, n_variables=15)
        fits = (model.fit(X[:40], y[:40]) for model in (default, lines_free))
        scores.append([model.score(X[40:], y[40:]) for model in fits])
    shrunk, free = np.mean(scores, axis=0)
    assert free < -0.5 < -0.1 < shrunk
    assert default.fit(X[:25], y[:25]).df_ < 25
    with pytest.raises(ValueError, match="Use operator=0"):
        lines_free.fit(X[:25], y[:25])


def test_components_are_orthonormal_and_give_the_scores():
    X, y = linear_sample()
    X = X.to_basis(BSplineBasis(n_basis=9))
    model = PrincipalComponentRegression(3).fit(X, y)
    assert_allclose(inner_product_matrix(model.components_), np.eye(3), atol=1e-8)
    scores = inner_product_matrix(X - X.mean(), model.components_)
    assert_allclose(model.transform(X), scores, atol=1e-8)


def test_the_nested_search_equals_separate_fits(textbook):
    X, y, weights, _, _ = textbook
    X["first score"] = PrincipalComponentRegression(1).fit(X, y, weights).transform(X)
    table = PrincipalComponentRegression().fit(X, y, weights).selection_results_
    for count in 1, 5:
        model = PrincipalComponentRegression(count).fit(X, y, weights)
        errors = model.residuals_ / (1 - model.hat_matrix().diagonal())
        row = table[table["n_components"] == count].iloc[0]
        assert_allclose(row["loo"], np.average(errors**2, weights=weights))
        assert_allclose(row["df"], model.df_)


@pytest.mark.parametrize("criterion", ["gcv", "loo", "bic"])
def test_finds_the_number_of_components(criterion):
    X, _ = linear_sample(200)
    y = PrincipalComponentRegression(3).fit(X, np.arange(200)).transform(X).sum(axis=1)
    assert (
        PrincipalComponentRegression(criterion=criterion).fit(X, y).n_components_ == 3
    )


def test_a_share_takes_the_fewest_components_that_reach_it():
    shares = PrincipalComponentRegression(0.9).fit(*linear_sample())
    shares = shares.explained_variance_ratio_
    assert shares[:-1].sum() < 0.9 <= shares.sum()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ScalarOnFunctionRegression(alpha=-1), "alpha must.*not -1"),
        (ScalarOnFunctionRegression(alpha=np.nan), "alpha must.*not nan"),
        (ScalarOnFunctionRegression(alpha=[]), "sequence of candidates"),
        (ScalarOnFunctionRegression(criterion="aic"), "criterion must.*not 'aic'"),
        (ScalarOnFunctionRegression(operator="D2"), "LinearDifferentialOperator"),
        (ScalarOnFunctionRegression(operator={"wind": 1}), "not columns"),
        (PrincipalComponentRegression(0), "n_components must.*not 0"),
        (PrincipalComponentRegression(2.5), "n_components must.*not 2.5"),
        (PrincipalComponentRegression(1.0), "count or a share"),
        (PrincipalComponentRegression(11), "curves have 10"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*linear_sample())


@BOTH
def test_one_column_is_one_response(estimator):
    X, y = linear_sample()
    assert estimator().fit(X, y[:, None]).predict(X).shape == (60,)


def test_principal_components_take_one_response():
    X, y = linear_sample()
    with pytest.raises(ValueError, match="one response"):
        PrincipalComponentRegression().fit(X, np.column_stack([y, y]))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_several_responses_are_fitted_as_each_alone(family):
    X, y = linear_sample()
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.poisson(9 * np.exp(y / y.std() / 3))})
    table["b"] = 1000 * rng.poisson(5, 60)
    both = ScalarOnFunctionRegression(family=family).fit(X, table)
    assert both.coef_.coordinate_names == ("a", "b")
    assert "b" in str(both.summary())
    for k, name in enumerate(table):
        alone = ScalarOnFunctionRegression(family=family).fit(X, table[name])
        limits = np.array(both.predict_interval(X))[..., k]
        assert_allclose(limits, alone.predict_interval(X))
        assert_allclose(both.coef_(POINTS)[..., k], alone.coef_(POINTS)[..., 0])
        assert_allclose(both.p_value_[k], alone.p_value_)
        assert_allclose(both.alpha_[k], alone.alpha_)
        line = plot_coefficient(both, response=name).axes[0].lines[1]
        assert_allclose(line.get_ydata(), alone.coef_(line.get_xdata()).ravel())


@pytest.mark.parametrize(
    "estimator", [ScalarOnFunctionRegression, PrincipalCoordinateRidge]
)
@pytest.mark.parametrize(
    ("width", "noise", "baseline"), [(2.5, 0.02, 1), (4, 1e-3, 30)]
)
def test_faint_peaks_on_a_baseline_are_fitted_as_by_a_ridge(
    estimator, width, noise, baseline
):
    scores = []
    for rng in map(np.random.default_rng, range(5)):
        x, heights = spectra(rng, 260, 100, 30, width, noise)
        x = (
            x[..., 0]
            + baseline
            * rng.normal(size=(260, 2))
            @ np.vander(np.linspace(0, 1, 100), 2).T
        )
        y = heights[:, 12] + 0.01 * rng.normal(size=260)
        ridge = RidgeCV(np.logspace(-8, 2, 41)).fit(x[:60], y[:60])
        model = estimator().fit(grid(x[:60]), y[:60])
        scores.append(model.score(grid(x[60:]), y[60:]) - ridge.score(x[60:], y[60:]))
    assert np.median(scores) > -0.06
