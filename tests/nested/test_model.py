"""What a fitted model means: its objective, surfaces, loadings and predictions."""

import numpy as np
import pytest
from scipy.integrate import simpson
from skfda import FDataBasis, FDataGrid
from skfda.representation.basis import (
    BSplineBasis,
    ConstantBasis,
    CustomBasis,
    FourierBasis,
    MonomialBasis,
    VectorValuedBasis,
)

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import NestedReducedRankTensorRegression as Tensor
from skfda_nrrr.datasets import make_nested_regression

from ..simulated import UNPENALISED, U, V, distance, smooth_problem
from . import studies

FINE = np.linspace(0, 1, 401)
TRUE_RANKS = {"rank": 2, "x_rank": 1, "y_rank": 1}


def in_basis(curves, basis):
    return curves.to_basis(VectorValuedBasis([basis] * curves.dim_codomain))


def on_square(surfaces, s=FINE, t=FINE):
    return surfaces((s, t), grid=True)[..., 0]


@pytest.mark.parametrize(
    "basis",
    [
        BSplineBasis(n_basis=9),
        BSplineBasis(knots=[0, 0.25, 0.5, 0.5, 0.5, 1]),
        FourierBasis(n_basis=7),
        FourierBasis(n_basis=9, period=1.7),
        MonomialBasis(n_basis=5),
        CustomBasis(fdata=FDataGrid(np.cos(np.outer(range(6), np.pi * FINE)), FINE)),
    ],
    ids=lambda basis: type(basis).__name__,
)
@pytest.mark.slow
def test_integrating_the_surfaces_gives_the_prediction(basis):
    X, y, signal = smooth_problem(60, n_points=401)
    model = Nested(x_basis=basis, y_basis=basis).fit(X, y)
    coef = on_square(model.coef_).reshape(2, 3, 401, 401)
    products = np.einsum("nsl,klst->nstk", X.data_matrix[:3], coef)
    expected = model.intercept_(FINE) + simpson(products, x=FINE, axis=1)
    assert distance(model.predict(X[:3]), expected) < 3e-3
    assert model.score(X, signal) > 0.85


def test_penalties_are_the_documented_integrals():
    """Solve the normal equations for the basis coefficients of one surface."""
    basis, alpha, smoothing = BSplineBasis((0, 5), n_basis=7), 0.7, 0.2
    rng, t = np.random.default_rng(0), 5 * np.linspace(0, 1, 2001)
    X, y = (FDataBasis(basis, rng.normal(size=(30, 7))) for _ in range(2))
    values, bends = basis(t)[..., 0], basis.derivative(order=2)(t)[..., 0]
    gram, rough = (simpson(v[:, None] * v, x=t) for v in (values, bends))
    design = X.coefficients @ gram
    normal = design.T @ design + alpha * gram + smoothing * rough
    coef = np.linalg.solve(normal, design.T @ y.coefficients)
    settings = {"rank": "full", "scale": False, "fit_intercept": False}
    model = Nested(alpha=alpha, x_smoothing=smoothing, y_smoothing=0, **settings).fit(
        X, y
    )
    np.testing.assert_allclose(model.coef_.coefficients[0], coef.ravel(), atol=1e-7)
    model.set_params(y_smoothing=0.4).fit(X, y)
    smoothed = coef @ gram @ np.linalg.inv(gram + 0.4 * rough)
    np.testing.assert_allclose(model.coef_.coefficients[0], smoothed.ravel(), atol=1e-7)
    errors = (y(t) - model.predict(X)(t))[..., 0] ** 2
    assert model.sse_ == pytest.approx(simpson(errors, x=t).sum())


def test_grid_and_basis_give_the_same_model(problem):
    basis = BSplineBasis((0, 1), n_basis=10)
    X, y = problem
    on_grid = Nested(x_basis=basis, y_basis=basis).fit(X, y)
    expanded = Nested().fit(in_basis(X, basis), in_basis(y, basis))
    assert distance(expanded.coef_.coefficients, on_grid.coef_.coefficients) < 1e-6
    predicted = expanded.predict(X[:1])
    assert isinstance(predicted, FDataBasis)
    assert predicted.coordinate_names == ("u", "v")
    assert (
        distance(predicted(FINE), on_grid.predict(in_basis(X, basis)[:1], FINE)) < 1e-6
    )


def test_an_uneven_grid_gives_the_even_grids_surfaces():
    X, y, _ = make_nested_regression(
        n_points=None, n_predictors=4, n_responses=4, random_state=0
    )
    basis, uneven = BSplineBasis(n_basis=8), np.linspace(0, 1, 50) ** 2
    fits = [
        Nested(x_basis=basis, y_basis=basis).fit(X.to_grid(t), y.to_grid(t))
        for t in (FINE, uneven)
    ]
    assert distance(*(fit.coef_.coefficients for fit in fits)) < 1e-6


def test_latent_views_rebuild_the_surfaces(problem):
    X, y = problem
    X = X.copy(data_matrix=X.data_matrix * [1, 10, 100])
    model = Nested(rank=3, x_rank=2, y_rank=2).fit(X, y)
    t = np.linspace(0, 1, 7)

    def view(latent, n_y, n_x):
        surfaces = [model.surface(k, j, latent) for k in range(n_y) for j in range(n_x)]
        return np.reshape([on_square(s, t, t) for s in surfaces], (n_y, n_x, -1))

    v = model.x_loadings_ / model.x_scale_[:, None]
    u = model.y_loadings_ * model.y_scale_[:, None]
    coef = on_square(model.coef_, t, t).reshape(2, 3, -1)
    assert distance(view(None, 2, 3), coef) < 1e-9
    assert distance(v @ view("x", 2, 2), coef) < 1e-9
    assert distance(np.tensordot(u, view("y", 2, 3), 1), coef) < 1e-9
    assert distance(np.tensordot(u, v @ view("both", 2, 2), 1), coef) < 1e-9
    assert model.surface("v", "a") == model.surface(1, 0)
    assert model.coef_.sample_names[3] == "v ~ a"


def test_loadings_and_latent_curves_find_the_truth(problem):
    X, y = problem
    model = Nested(scale=False, **TRUE_RANKS).fit(X, y)
    assert abs(model.x_loadings_[:, 0] @ V) > 0.999
    np.testing.assert_allclose(model.y_loadings_[:, 0], U, atol=0.02)
    assert distance(model.transform(X), X.data_matrix @ model.x_loadings_) < 0.01
    fitted = model.predict(X)
    assert (
        distance(model.transform_y(fitted), fitted.data_matrix @ model.y_loadings_)
        < 1e-9
    )


def test_loadings_are_orthonormal_ordered_and_signed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2, 4))
    y = X[..., [1, 3, 0]] * [-2, 1, 5] + 0.01 * rng.normal(size=(300, 2, 3))
    model = Tensor(rank="full", x_rank=3, y_rank=3, alpha=0, scale=False).fit(X, y)
    np.testing.assert_allclose(model.x_loadings_, np.eye(4)[:, [0, 1, 3]], atol=0.1)
    np.testing.assert_allclose(model.y_loadings_, np.eye(3)[:, [2, 0, 1]], atol=0.1)
    np.testing.assert_allclose(
        model.x_loadings_.T @ model.x_loadings_, np.eye(3), atol=1e-12
    )
    np.testing.assert_allclose(
        model.intercept_ + np.tensordot(X, model.coef_), model.predict(X), atol=1e-10
    )
    assert model.transform(X).shape == model.transform_y(y).shape == (300, 2, 3)
    assert model.score(X, y) > 0.9999


@pytest.mark.parametrize(
    ("name", "limit"), [("Simulation 1", 0.075), ("Simulation 2", 0.045)]
)
@pytest.mark.slow
def test_defaults_recover_the_papers_simulations(name, limit):
    *errors, n_right = studies.recovery(studies.SIMULATIONS[name])
    assert max(errors) <= limit
    assert n_right >= 9


@pytest.mark.slow
def test_smoothing_halves_the_surface_error_of_ridge():
    assert studies.smoothing_gain() < 0.5


def test_one_predictor_one_response_and_own_domains():
    X, y, _ = smooth_problem(60, noise=0.05)
    x = FDataGrid(X.data_matrix @ V, np.linspace(-3, 9, 40))
    response = FDataGrid(y.data_matrix[:, ::2] @ U, np.linspace(100, 101, 20))
    model = Nested().fit(x, response)
    assert model.score(x, response) > 0.99
    assert model.coef_.domain_range == ((-3, 9), (100, 101))
    assert model.predict(x[7]).data_matrix.shape == (1, 20, 1)
    assert Nested(rank=1).fit(x, response).score(x, response) > 0.8
    assert Nested(x_basis=ConstantBasis()).fit(x, response).rank_ == 1


@pytest.mark.slow
def test_wide_data_predict_new_samples():
    X, y, truth = make_nested_regression(
        160,
        n_predictors=40,
        n_responses=4,
        rank=2,
        x_rank=1,
        y_rank=2,
        n_points=None,
        signal_to_noise=3,
        random_state=0,
    )
    model = Nested().fit(X[:100], y[:100])
    assert model.score(X[100:], truth.signal[100:]) > 0.9


def test_noiseless_data_are_fitted_exactly():
    X, y, truth = make_nested_regression(
        n_points=None, signal_to_noise=np.inf, random_state=0
    )
    for settings in ({}, UNPENALISED, {"criterion": "bic"}):
        model = Nested(**settings).fit(X, y)
        assert (model.rank_, model.x_rank_, model.y_rank_) == (5, 3, 3)
        assert distance(model.coef_.coefficients, truth.coef.coefficients) < 1e-3


def test_predictions_keep_names_and_follow_the_given_points(model, problem):
    X = problem[0][:2].copy(sample_names=["first", "second"])
    predicted = model.predict(X, [0.9, 0.0, 1.0])
    assert predicted.sample_names == ("first", "second")
    assert predicted.coordinate_names == ("u", "v")
    np.testing.assert_allclose(
        predicted.data_matrix[:, 1:], model.predict(X).data_matrix[:, [0, -1]]
    )


def test_summary_reads_as_text_and_as_html(problem):
    X, y = problem
    summary = (
        Nested(rank=2).fit(X.copy(coordinate_names=["<b>", "$x$", "c"]), y).summary()
    )
    for part in ("<b>", "BSplineBasis", "2 (fixed)", "(selected)", "R²", "Converged"):
        assert part in str(summary)
    assert "&lt;b&gt;" in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()
