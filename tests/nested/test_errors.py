"""Bad input gets an error that names the cause."""

import numpy as np
import pytest
from skfda import FDataGrid, FDataIrregular
from skfda.representation.basis import BSplineBasis, MonomialBasis, VectorValuedBasis
from sklearn.exceptions import NotFittedError

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import NestedReducedRankTensorRegression as Tensor

from ..simulated import distance, with_values


def with_entry(curves, place, value):
    values = curves.data_matrix.copy()
    values[place] = value
    return with_values(curves, values)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X[:70], y), "70 samples and y has 80"),
        (lambda X, y: (X.data_matrix, y), r"X must be an FDataGrid.*grid_points"),
        (lambda X, y: (X, None), "y must be an FDataGrid"),
        (lambda X, y: ([X, X], y), "columns of a DataFrame"),
        (
            lambda X, y: (FDataGrid(X.data_matrix), y),
            "surfaces, not curves.*grid_points",
        ),
        (
            lambda X, y: (with_entry(X, (5, 3, 1), np.inf), y),
            "Sample 5 of X.*infinite.*'b'",
        ),
        (lambda X, y: (X, with_entry(y, 9, np.nan)), "Sample 9 of y has no observed"),
        (
            lambda X, y: (with_entry(X, (..., 2), np.nan), y),
            "observed in 0 samples in coordinate 'c'",
        ),
        (
            lambda X, y: (FDataIrregular.from_fdatagrid(with_entry(X, 6, np.nan)), y),
            "Sample 6 of X has no observed",
        ),
        (lambda X, y: (X[:1], y[:1]), "at least two different samples"),
        (lambda X, y: (X, y, np.ones(3)), "sample_weight has shape"),
        (lambda X, y: (X, y, -np.ones(80)), "not negative"),
        (lambda X, y: (X, y, None, [1, 2]), "groups has shape"),
    ],
)
def test_bad_data(problem, spoil, message):
    with pytest.raises(ValueError, match=message):
        Nested().fit(*spoil(*problem))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"x_rank": 4}, "x_rank=4 is impossible.* 3, the number of predictors"),
        ({"y_rank": [1, 3]}, "y_rank=3 is impossible"),
        ({"rank": -1}, "rank must be"),
        (
            {"rank": 6, "x_rank": 1, "x_basis": BSplineBasis(n_basis=5)},
            "rank=6 is impossible",
        ),
        ({"rank": 1.5}, "rank must be an integer"),
        ({"alpha": -1}, "alpha must be"),
        ({"y_smoothing": "full"}, "y_smoothing must be"),
        ({"criterion": "mse"}, "criterion must be"),
        ({"criterion": "bic", "one_standard_error": True}, "needs criterion='cv'"),
        ({"cv": 1}, "cv"),
        ({"cv": [([0, 1], [99])]}, "beyond the 80"),
        ({"cv": iter([])}, "no splits"),
        (
            {"x_basis": BSplineBasis((0, 24), n_basis=8)},
            r"x_basis is on the domain \(0, 24\)",
        ),
        ({"y_basis": BSplineBasis((0, 0.5), n_basis=8)}, "y_basis is on the domain"),
        (
            {"x_basis": BSplineBasis(n_basis=41)},
            "41 functions.*40 points.*smaller n_basis",
        ),
        ({"x_basis": VectorValuedBasis([BSplineBasis(n_basis=5)] * 3)}, "scalar"),
    ],
)
def test_bad_parameters(problem, settings, message):
    with pytest.raises(ValueError, match=message):
        Nested(**settings).fit(*problem)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda m, X, y: m.predict(X.coordinates[:2]), "2 variables"),
        (
            lambda m, X, y: m.predict(X.copy(coordinate_names="cba")),
            "Put them in that order",
        ),
        (
            lambda m, X, y: m.predict(FDataGrid(X.data_matrix, np.arange(40))),
            "outside the fitted",
        ),
        (
            lambda m, X, y: m.predict(FDataGrid(X.data_matrix, np.arange(40) / 99)),
            "same units",
        ),
        (lambda m, X, y: m.predict(X, [0.5, 1.1]), "grid_points.*outside the fitted"),
        (
            lambda m, X, y: m.score(X, y.copy(coordinate_names="vu")),
            "Put them in that order",
        ),
        (lambda m, X, y: m.score(X[:5], y), "5 samples"),
        (lambda m, X, y: m.surface("w", 0), "'w' is not one of the responses"),
        (lambda m, X, y: m.surface(0, 0, "z"), "latent must be"),
        (lambda m, X, y: m.predict_band(X, 90), "level"),
        (lambda m, X, y: m.predict_band(X, 0.999), "at least 999 held-out"),
    ],
)
def test_bad_use_of_a_fitted_model(model, problem, use, message):
    with pytest.raises(ValueError, match=message):
        use(model, *problem)


def test_monomials_far_from_zero_are_refused(problem):
    X = FDataGrid(problem[0].data_matrix, np.linspace(1997, 2007, 40))
    with pytest.raises(ValueError, match=r"BSplineBasis\(n_basis=5, order=5\)"):
        Nested(x_basis=MonomialBasis(n_basis=5)).fit(X, problem[1])


def test_bad_tensors():
    X = np.random.default_rng(0).normal(size=(20, 3, 2))
    with pytest.raises(ValueError, match="samples, positions, variables"):
        Tensor().fit(X[:, 0], X)
    with pytest.raises(ValueError, match="Sample 0 of y has NaN"):
        Tensor().fit(X, X * np.nan)
    with pytest.raises(ValueError, match=r"shape \(2, 3\)"):
        Tensor().fit(X, X).predict(X.swapaxes(1, 2))


def test_a_problem_too_large_for_memory_is_refused():
    X = np.zeros((3, 1, 200_000))
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB.*Reduce"):
        Tensor().fit_chunks([(X, X)])


def test_a_failed_fit_changes_nothing(problem):
    X, y = problem
    model = Nested(x_rank=3)
    with pytest.raises(ValueError, match="impossible"):
        model.fit(X.coordinates[:2], y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert not hasattr(model, "coef_")
    expected = model.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="impossible"):
        model.fit(X.coordinates[:2], y)
    assert distance(model.predict(X), expected) == 0
