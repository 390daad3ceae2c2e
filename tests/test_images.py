"""Images as predictors and as responses, against integrals and known effects."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import simpson
from skfda import FDataGrid
from skfda.representation.basis import BSplineBasis, TensorBasis

import skfda_nrrr as nrrr
from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import ScalarOnFunctionRegression as Scalar
from skfda_nrrr import metrics, plotting

from .simulated import distance, grid, waves

U, V, T = np.linspace(0, 2, 21), np.linspace(1, 4, 17), np.linspace(0, 1, 50)
BASIS = TensorBasis([BSplineBasis(n_basis=7), BSplineBasis(n_basis=6)])
BETA = np.outer(np.sin(np.pi * U / 2), V - 2)
RNG = np.random.default_rng(0)
VALUES = waves(RNG, 200, 5, 3, len(U)) @ waves(RNG, 200, 5, 3, len(V)).mT
X = FDataGrid(VALUES, (U, V), argument_names=["east", "north"])


def integral(values):
    """Integrate over the second and third axes."""
    return simpson(simpson(values, x=U, axis=1), x=V, axis=1)


SCORES = integral(VALUES * BETA)
NUMBERS = SCORES + RNG.normal(0, 0.3, 200)
CURVES = grid(np.outer(SCORES, np.cos(3 * T))[..., None] + 0.3 * waves(RNG, 200))
CAUSES = waves(RNG, 200, 2)
EFFECTS = CAUSES[:, :25, 0].mean(axis=1)[:, None, None] * BETA
Y = FDataGrid(EFFECTS + 0.1 * VALUES, (U, V))


@pytest.fixture(scope="module")
def on_images():
    return Nested(x_basis=BASIS).fit(X[:150], CURVES[:150])


@pytest.fixture(scope="module")
def of_images():
    return Nested(y_basis=BASIS).fit(grid(CAUSES[:150]), Y[:150])


def test_a_number_on_images():
    model = Scalar(BASIS).fit(X, NUMBERS)
    beta = model.coef_((U, V), grid=True)[0, ..., 0]
    assert distance(beta, BETA) < 0.2
    assert model.coef_.argument_names == ("east", "north")
    assert distance(model.intercept_ + integral(VALUES * beta), model.predict(X)) < 2e-3
    lower, upper = (own((U, V), grid=True)[0, ..., 0] for own in model.coef_band())
    assert np.mean((lower < BETA) & (upper > BETA)) > 0.9
    assert plotting.plot_coefficient(model).axes[0].get_ylabel() == "north"
    classifier = nrrr.ScalarOnFunctionClassifier(BASIS).fit(X[:150], NUMBERS[:150] > 0)
    assert classifier.score(X[150:], SCORES[150:] > 0) > 0.9


def test_roughness_is_penalised_along_both_axes():
    basis = TensorBasis([BSplineBasis((0, 2), 5), BSplineBasis((1, 4), 6)])
    curves = X.to_basis(basis)
    (one, rough_one), (other, rough_other) = (
        (side.gram_matrix(), side.to_basis().derivative(order=2)(fine)[..., 0])
        for side, fine in zip(
            basis.basis_list, np.linspace([0, 1], [2, 4], 601).T, strict=True
        )
    )
    bends = [
        simpson(own[:, None] * own, dx=size / 600)
        for own, size in [(rough_one, 2), (rough_other, 3)]
    ]
    penalty = (
        np.kron(bends[0], other) * (2 / 3) ** 2 + np.kron(one, bends[1]) * (3 / 2) ** 2
    )
    rows = curves.coefficients @ np.kron(one, other)
    rows -= rows.mean(axis=0)
    expected = np.linalg.solve(rows.T @ rows + 0.5 * penalty, rows.T @ NUMBERS)
    model = Scalar(basis, alpha=0.5).fit(curves, NUMBERS)
    assert_allclose(model.coef_.coefficients[0], expected, atol=1e-5)


def test_curves_on_images(on_images):
    assert (
        distance(
            on_images.predict(X[150:]).data_matrix[..., 0],
            np.outer(SCORES[150:], np.cos(3 * T)),
        )
        < 0.1
    )
    surface = on_images.surface(0, 0)
    assert surface.argument_names == ("east", "north", "t")
    values = surface((U, V, T[::10]), grid=True)[0, ..., 0]
    total = on_images.intercept_(T[::10])[..., 0] + integral(
        VALUES[:5, ..., None] * values
    )
    assert distance(total, on_images.predict(X[:5], T[::10]).data_matrix[..., 0]) < 2e-3
    assert on_images.transform(X).data_matrix.shape == (200, 21, 17, 1)
    assert "t = " in plotting.plot_surface(on_images).axes[0].get_title()
    assert plotting.plot_latent_curves(on_images, X).axes[0].get_xlabel() == "east"

    result = nrrr.bootstrap_surfaces(
        on_images, X[:150], CURVES[:150], n_resamples=20, n_points=5
    )
    assert result.estimate.data_matrix.shape == (1, 5, 5, 5, 1)
    for change in 1.0, FDataGrid(np.ones((1, 21, 17)), (U, V)):
        estimate = result.response_to(change)[0].data_matrix[0, :, 0]
        assert distance(estimate, integral(BETA[None]) * np.cos(3 * T)) < 0.1


def test_images_on_curves(of_images):
    new = grid(CAUSES[150:])
    predicted = of_images.predict(new)
    assert distance(predicted.data_matrix[..., 0], EFFECTS[150:]) < 0.15
    errors = (Y.data_matrix[150:] - predicted.data_matrix)[..., 0]
    expected = np.trapezoid(np.trapezoid(errors**2, V), U).mean()
    assert metrics.integrated_squared_error(Y[150:], predicted) == pytest.approx(
        expected
    )
    assert of_images.score(new, Y[150:]) == pytest.approx(
        metrics.r2_score(Y[150:], predicted)
    )
    for points, observed in [
        (None, Y.data_matrix),
        ((U[::2], V[::4]), Y.data_matrix[:, ::2, ::4]),
    ]:
        lower, upper = of_images.predict_band(new, 0.9, points, simultaneous=False)
        inside = (lower.data_matrix < observed[150:]) & (
            observed[150:] < upper.data_matrix
        )
        assert inside.mean() == pytest.approx(0.9, abs=0.05)
    assert "×" in repr(pickle.loads(pickle.dumps(of_images)).summary())
    assert (
        "observed"
        in plotting.plot_prediction(of_images, new, Y[150:]).axes[1].get_title()
    )
    assert (
        "RMSE" in plotting.plot_residuals(of_images, new, Y[150:]).axes[0].get_title()
    )
    assert "s = " in plotting.plot_surface(of_images).axes[0].get_title()


def test_images_on_images_in_a_basis():
    basis = TensorBasis([BSplineBasis((0, 2), 6), BSplineBasis((1, 4), 6)])
    x, y = X.to_basis(basis), FDataGrid(VALUES[:, ::-1], (U, V)).to_basis(basis)
    model = Nested(x_basis=basis, y_basis=basis, cv=3).fit(x[:150], y[:150])
    assert_allclose(
        model.predict(x[150:]).coefficients, y[150:].coefficients, atol=1e-3
    )
    assert model.score(x[150:], y[150:]) > 0.9999
    assert model.coef_.dim_domain == 4
    assert model.predict_band(x[:2])[0].dim_domain == 2
    assert "north" in plotting.plot_surface(model).axes[0].get_title()


def test_neither_units_nor_order_nor_resolution_matter():
    expected = Scalar(BASIS).fit(X, NUMBERS).predict(X)
    other = FDataGrid(VALUES.astype(np.float32), (1000 * U, V / 60))
    assert_allclose(
        Scalar(BASIS).fit(other, NUMBERS).predict(other), expected, atol=1e-4
    )
    order = RNG.permutation(len(U))
    shuffled = FDataGrid(VALUES[:, order], (U[order], V), domain_range=X.domain_range)
    model = Scalar(BASIS).fit(shuffled, NUMBERS)
    assert_allclose(model.predict(X), expected, atol=1e-8)
    assert (
        distance(model.predict(FDataGrid(VALUES[:, ::2], (U[::2], V))), expected) < 0.01
    )


def test_beside_curves_and_numbers_and_in_chunks(on_images):
    table = pd.DataFrame({"scan": X, "other": grid(CAUSES), "age": CAUSES[:, 0, 0]})
    model = Nested(x_basis={"scan": BASIS}, cv=3, rank=1)
    assert model.fit(table, CURVES).score(table, CURVES) > 0.9
    ranking = nrrr.predictor_importance(Scalar({"scan": BASIS}), table, NUMBERS, cv=3)
    assert ranking.index[0] == "scan"
    chunks = [(X[k : k + 50], CURVES[k : k + 50]) for k in (0, 50, 100)]
    joined = Nested(x_basis=BASIS).fit_chunks(chunks)
    assert distance(joined.predict(X), on_images.predict(X)) < 1e-6


def test_no_matrix_of_pixels_by_pixels():
    images = FDataGrid(RNG.normal(size=(30, 120, 120)), (range(120), range(120)))
    tracemalloc.start()
    Nested(x_basis=BASIS, y_basis=BASIS, rank=1, cv=2).fit(images, images).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * images.data_matrix.nbytes  # Such a matrix is 480 times as large.


@pytest.mark.parametrize(
    "call",
    [
        lambda: Nested().fit(X, CURVES),
        lambda: Nested().fit(CURVES, X),
        lambda: Scalar(BSplineBasis(n_basis=5)).fit(X, NUMBERS),
        lambda: Scalar().fit(CURVES, NUMBERS).predict(X),
        lambda: Scalar(BASIS).fit(
            X.copy(data_matrix=np.where(VALUES > 9, np.nan, VALUES)), NUMBERS
        ),
        lambda: nrrr.PrincipalComponentRegression(basis=BASIS).fit(X, NUMBERS),
        lambda: nrrr.FunctionOnFunctionRegression().fit(X, CURVES),
        lambda: metrics.r2_score(X, CURVES),
    ],
)
def test_other_uses_name_both_cures(call):
    with pytest.raises(ValueError, match=r"grid_points=points.*TensorBasis"):
        call()


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (CURVES, "fitted on images"),
        (FDataGrid(VALUES[:, :8], (U[:8], V)), "whole images"),
        (FDataGrid(VALUES, (U + 1, V)), "outside the fitted domain"),
        (FDataGrid(VALUES[:, ::10], (U[::10], V)), "too few"),
    ],
)
def test_new_images_must_be_like_the_old(on_images, new, message):
    with pytest.raises(ValueError, match=message):
        on_images.predict(new)
