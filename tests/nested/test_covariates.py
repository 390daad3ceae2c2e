"""DataFrames of curves and scalars, and nonlinear effects."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import simpson
from skfda import FDataGrid
from skfda.representation.basis import BSplineBasis, FourierBasis
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skfda_nrrr import AdditiveExpansion, bootstrap_surfaces, compare_bases
from skfda_nrrr import NestedReducedRankRegression as Nested

from ..simulated import distance, smooth_problem, thinned, with_values


@pytest.fixture(scope="module")
def mixed():
    """Curves on three grids, an age that is confounded with them, and a site."""
    X, y, _ = smooth_problem(150, n_points=41, noise=0.1)
    rng, t, x = np.random.default_rng(1), X.grid_points[0], X.data_matrix
    table = pd.DataFrame(
        {
            "a": FDataGrid(x[..., 0], t),
            "age": 40 + 5 * x[:, 0, 0] + rng.normal(size=150),
            "b": FDataGrid(x[:, ::2, 1], t[::2]),
            "site": rng.choice(["north", "south", "west"], 150),
            "c": FDataGrid(x[..., 2], t).to_basis(BSplineBasis(n_basis=14)),
        }
    )
    effects = np.outer(table["age"], 0.1 * t) + np.outer(table["site"] == "west", t**2)
    return table, with_values(y, y.data_matrix + effects[..., None])


@pytest.mark.slow
def test_covariates_get_their_coefficient_curves(mixed):
    model, t = Nested().fit(*mixed), np.linspace(0, 1, 21)
    assert model.x_names_ == ["a", "b", "c"]
    assert model.x_rank_ == 1
    assert model.covariate_coef_.sample_names == ("age", "site=south", "site=west")
    errors = model.covariate_coef_(t) - np.array([0.1 * t, 0 * t, t**2])[..., None]
    assert (np.abs(errors).mean(axis=(1, 2)) < [0.005, 0.03, 0.03]).all()


def test_covariates_are_not_penalised(mixed):
    table, y = mixed
    basis = BSplineBasis(n_basis=8)
    model = Nested(y_basis=basis, alpha=1e12, y_smoothing=1).fit(table[["a", "age"]], y)
    t, design = y.grid_points[0], np.column_stack([np.ones(150), table["age"]])
    projected = y.coordinates[0].to_basis(basis)(t)[..., 0]
    expected = np.linalg.lstsq(design, projected)[0]
    assert distance(model.intercept_(t)[0, :, 0], expected[0]) < 1e-6
    assert distance(model.covariate_coef_(t)[0, :, 0], expected[1]) < 1e-6


@pytest.mark.slow
def test_order_units_and_repeats_of_columns_do_not_matter(mixed):
    table, y = mixed
    model = Nested().fit(table, y)
    expected, backwards = model.predict(table), table[table.columns[::-1]]
    assert distance(model.predict(backwards), expected) == 0
    other = backwards.assign(age=1e8 + table["age"], again=1e-6 * table["age"], one=1)
    other["site"] = pd.Categorical(table["site"], ["unused", "west", "south", "north"])
    assert distance(Nested().fit(other, y).predict(other), expected) < 1e-5


@pytest.mark.slow
def test_cross_validation_and_chunks_of_a_table(mixed):
    table, y = mixed
    assert cross_val_score(Nested(), table, y, cv=3, error_score="raise").min() > 0.98
    chunks = [(table[k : k + 50], y[k : k + 50]) for k in (0, 50, 100)]
    expected = Nested().fit(table, y).predict(table)
    assert distance(Nested().fit_chunks(chunks).predict(table), expected) < 1e-5


@pytest.mark.slow
def test_cross_validation_of_an_irregular_column(problem):
    X, y = problem
    sparse, model = (
        thinned(X, np.random.default_rng(0), 6, 9),
        Nested(rank=2, alpha=0.1, cv=2),
    )
    table = pd.DataFrame({"x": np.array(sparse)})
    assert cross_val_score(model, table, y, cv=2, error_score="raise").min() > 0.8
    bases = {"splines": BSplineBasis(n_basis=8)}
    errors = [
        compare_bases(model, t, y, bases, cv=2)["error"].item()
        for t in (table, pd.DataFrame({"x": sparse}))
    ]
    assert errors[0] == pytest.approx(errors[1])


@pytest.mark.slow
def test_columns_on_different_domains():
    X, y, signal = smooth_problem(120)
    x, t = X.data_matrix, np.linspace(0, 1, 401)

    def table(length):
        own = FDataGrid(x[..., 2], np.linspace(0, length, 40))
        return pd.DataFrame({"pair": X.coordinates[:2], "own": own})

    model = Nested(x_basis={"own": FourierBasis(n_basis=9)}).fit(table(24), y)
    assert model.score(table(24), signal) > 0.99
    assert model.x_names_ == ["pair[a]", "pair[b]", "own"]
    assert model.x_ranks_ == {"pair": 1, "own": 1}
    assert model.coef_["own"][1] == model.surface("v", "own")
    assert (
        len(bootstrap_surfaces(model, table(24), y, n_resamples=5).estimate["pair"])
        == 4
    )

    total = model.intercept_(t)[0, :, 0]
    for k, (name, length) in enumerate(zip(model.x_names_, (1, 1, 24), strict=True)):
        surface = model.surface(0, name)((length * t, t), grid=True)[0, ..., 0]
        total += simpson(X(t)[0, :, k, None] * surface, x=length * t, axis=0)
    assert distance(model.predict(table(24)[:1], t).data_matrix[0, :, 0], total) < 0.02

    in_seconds = Nested(x_basis={"own": FourierBasis(n_basis=9)}).fit(table(86400), y)
    assert distance(in_seconds.predict(table(86400)), model.predict(table(24))) < 1e-5


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.drop(columns="age"), "Pass the same kind"),
        (lambda table: table.assign(site="east"), "value east in column 'site'"),
        (lambda table: table.assign(age=np.nan), "Sample 0 .* 'age'"),
        (lambda table: table["a"].array, "is one FData"),
    ],
)
@pytest.mark.slow
def test_bad_tables(mixed, spoil, message):
    model = Nested(rank=1, alpha=1).fit(*mixed)
    with pytest.raises(ValueError, match=message):
        model.predict(spoil(mixed[0]))


@pytest.fixture(scope="module")
def curved():
    """The effect of the value x at any s on the response at t is x² t."""
    X = smooth_problem(200)[0].coordinates[:2]
    t = X.grid_points[0]
    y = np.trapezoid(X.data_matrix[..., 0] ** 2, t)[:, None] * t
    return X, FDataGrid(y + 0.02 * np.random.default_rng(0).normal(size=y.shape), t)


@pytest.mark.parametrize("as_table", [False, True])
@pytest.mark.slow
def test_the_expansion_finds_a_nonlinear_effect(curved, as_table):
    X, y = curved
    name = "a"
    if as_table:
        X, name = pd.DataFrame({"z": np.arange(200), "w": X}), "w[a]"
    pipeline = make_pipeline(AdditiveExpansion(), Nested()).fit(X[:150], y[:150])
    assert pipeline.score(X[150:], y[150:]) > 0.98
    assert Nested().fit(X[:150], y[:150]).score(X[150:], y[150:]) < 0.1
    values = np.array([-1.5, 0, 1.5])
    effect = pipeline[0].effect(pipeline[1], 0, name, [0.3, 0.6], values, t=[0.5, 1])
    change = effect.data_matrix[..., 0] - effect.data_matrix[:, 1:2, :, 0]
    np.testing.assert_allclose(change, [np.outer(values**2, [0.5, 1])] * 2, atol=0.25)


def test_the_expansion_keeps_gaps_and_ignores_units(curved):
    X = curved[0]
    values = X.data_matrix.copy()
    values[0, :5, 0] = np.nan
    expanded = AdditiveExpansion().fit_transform(with_values(X, values)).data_matrix
    np.testing.assert_array_equal(
        np.isnan(expanded), np.isnan(values).repeat(4, axis=2)
    )
    scaled = AdditiveExpansion().fit_transform(with_values(X, 1e-6 * values + 5))
    np.testing.assert_allclose(scaled.data_matrix, expanded, atol=1e-6)
    sparse = thinned(X, np.random.default_rng(0), 3, 8)
    expanded = AdditiveExpansion().fit_transform(sparse)
    np.testing.assert_array_equal(expanded.points, sparse.points)
    constant = AdditiveExpansion().fit_transform(
        with_values(X, np.full_like(values, 3))
    )
    assert np.ptp(constant.data_matrix, axis=(0, 1)).max() == 0
