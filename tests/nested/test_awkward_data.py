"""Gaps, sparse curves and degenerate data give sound fits."""

import numpy as np
import pytest
from skfda import FDataGrid, FDataIrregular
from skfda.representation.basis import BSplineBasis, FourierBasis, VectorValuedBasis

from skfda_nrrr import NestedReducedRankRegression as Nested

from ..simulated import UNPENALISED, distance, smooth_problem, with_values
from . import studies


@pytest.mark.slow
def test_sparse_curves_come_close_to_the_dense_fit():
    dense, sparse, scored_on_sparse = studies.sparse_scores()
    assert sparse > dense - 0.01
    assert scored_on_sparse == pytest.approx(dense, abs=0.02)


def test_a_missing_end_borrows_from_the_other_curves():
    X, y, _ = smooth_problem(150, n_waves=3)
    X = with_values(X, X.data_matrix + 50)
    model = Nested().fit(X[:100], y[:100])
    values = X.data_matrix[100:].copy()
    values[:, 24:] = np.nan
    assert (
        distance(model.predict(with_values(X[100:], values)), model.predict(X[100:]))
        < 0.1
    )


def test_a_curve_of_one_point_stays_near_the_mean(model, problem):
    X, y = problem
    one_point = FDataIrregular(
        [0], [0.5], [X.data_matrix[:, 20].mean(axis=0)], domain_range=(0, 1)
    )
    assert distance(model.predict(one_point), y.mean()) < 0.15


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.to_grid(np.linspace(0, 1, 133)),
        lambda X: X.to_grid(np.linspace(0, 1, 14)),
        lambda X: X.to_grid(np.linspace(0.03, 0.96, 50)),
        lambda X: X.to_basis(VectorValuedBasis([BSplineBasis((0, 1), n_basis=12)] * 3)),
        lambda X: X.to_basis(
            VectorValuedBasis([FourierBasis((0, 1), n, 2) for n in (15, 17, 15)])
        ),
    ],
)
def test_new_grids_and_representations(model, problem, convert):
    X = problem[0]
    assert distance(model.predict(convert(X)), model.predict(X)) < 0.02


@pytest.mark.parametrize("settings", [{}, UNPENALISED, {"scale": False}])
@pytest.mark.slow
def test_constant_duplicated_and_collinear_predictors(settings):
    X, y, signal = smooth_problem(160)
    x = X.data_matrix
    extras = [
        np.full_like(x[..., :1], 7.3),
        x[..., :1],
        np.gradient(x[..., :1], axis=1),
    ]
    X = FDataGrid(np.concatenate([x, *extras], axis=2), X.grid_points)
    model = Nested(**settings).fit(X[:100], y[:100])
    assert model.score(X[100:], signal[100:]) > 0.99
    assert not model.surface(0, 3).coefficients.any()


@pytest.mark.parametrize("constant", [[0], [0, 1]])
@pytest.mark.parametrize("criterion", ["cv", "bic"])
def test_a_constant_response_is_predicted_exactly(problem, constant, criterion):
    X, y = problem
    values = y.data_matrix.copy()
    values[..., constant] = 4.2
    y = with_values(y, values)
    model = Nested(criterion=criterion).fit(X, y)
    np.testing.assert_allclose(model.predict(X).data_matrix[..., constant], 4.2)
    assert model.score(X, y) > 0.9
    assert np.isfinite(model.predict_band(X)[1].data_matrix).all()


def test_constant_predictors_give_the_mean_curve(problem):
    X, y = problem
    model = Nested().fit(with_values(X, np.ones_like(X.data_matrix)), y)
    assert distance(model.predict(X[:1]), y.mean()) < 0.1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_pure_noise_stays_close_to_the_mean_curve(seed):
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, 30)
    X, y = (FDataGrid(rng.normal(size=(160, 30, 3)), t) for _ in range(2))
    predicted = Nested().fit(X[:60], y[:60]).predict(X[60:])
    assert len(predicted) == 100
    assert predicted.data_matrix.var(axis=0).mean() < 0.02


@pytest.mark.parametrize("n", [2, 3, 7])
def test_fewer_samples_than_folds(n):
    X, y, _ = smooth_problem(100)
    assert Nested().fit(X[:n], y[:n]).score(X[n:], y[n:]) > (0.3 if n == 7 else -2)


@pytest.mark.parametrize("n_points", [2, 3, 4, 5, 9, 25, 26])
def test_short_grids_lose_nothing(n_points):
    t = np.linspace(0, 1, n_points)
    X = FDataGrid(np.random.default_rng(0).normal(size=(60, 2)) @ [t**0, t], t)
    y = with_values(X, 2 * X.data_matrix[:, ::-1] + np.sin(7 * t)[:, None])
    assert Nested().fit(X, y).score(X, y) > 0.9999


def test_a_basis_may_reach_a_step_beyond_the_grid(problem):
    X, y = problem
    X = FDataGrid(X.data_matrix, np.arange(1, 41))
    model = Nested(x_basis=BSplineBasis((0, 40), n_basis=12)).fit(X, y)
    assert model.score(X, y) > 0.9
