"""Results work with scikit-fda's own methods, and its transformers feed the models."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from skfda import FDataGrid
from skfda.preprocessing.dim_reduction import FPCA
from skfda.preprocessing.registration import LeastSquaresShiftRegistration
from skfda.preprocessing.smoothing import BasisSmoother
from skfda.representation import FData
from skfda.representation.basis import (
    BSplineBasis,
    FourierBasis,
    TensorBasis,
    VectorValuedBasis,
)
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skfda_nrrr as nrrr
from skfda_nrrr import ForEachVariable, plotting
from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import NestedReducedRankRegression as Nested

from .simulated import grid, waves
from .test_rules import N, cases

CALLS = {
    "predict": lambda model, X: model.predict(X[:3]),
    "predict_band": lambda model, X: model.predict_band(X[:3]),
    "transform": lambda model, X: model.transform(X[:3]),
    "surface": lambda model, X: model.surface(0, 0),
    "coef_band": lambda model, X: model.coef_band(),
    "covariate_band": lambda model, X: model.covariate_band(),
    "effect_band": lambda model, X: model.effect_band(0, kind="surface"),
    "partial_effect": lambda model, X: model.partial_effect(0),
    "response_to": lambda model, X: model.response_to(1),
}


def returned(model, X):
    """Yield each FData among a model's attributes and results."""
    names = [n for n in dir(model) if n.endswith("_") and not n.startswith("_")]
    results = [getattr(model, name, None) for name in names]
    results += [call(model, X) for name, call in CALLS.items() if hasattr(model, name)]
    for result in results:
        result = list(result.values()) if isinstance(result, dict) else result
        parts = result if isinstance(result, tuple | list) else [result]
        yield from (own for own in parts if isinstance(own, FData))


def check_calculus(fdata, n_points=201):
    axes = [np.linspace(*ends, n_points) for ends in fdata.domain_range]
    values, last = fdata(axes, grid=True), fdata[-1]
    size = np.abs(values).max()
    assert_allclose(
        (last + last - last)(axes, grid=True), values[-1:], atol=1e-9 * size
    )
    assert pickle.loads(pickle.dumps(last)).equals(last)
    integrals, slopes = values, np.gradient(values, axes[0], axis=1)
    for axis in axes:
        integrals = np.trapezoid(integrals, axis, axis=1)
    assert_allclose(
        fdata.integrate(),
        integrals,
        atol=size * (0.1 if isinstance(fdata, FDataGrid) else 0.01),
    )
    order = (1,) + (0,) * (fdata.dim_domain - 1) if fdata.dim_domain > 1 else 1
    found = fdata.derivative(order=order)(axes, grid=True)
    if not isinstance(fdata, FDataGrid):
        assert (
            np.median(np.abs(found - slopes))
            <= 0.02 * np.abs(slopes).mean() + 1e-9 * size
        )
    if fdata.dim_domain <= 2:
        plt.close(last.plot())


@cases(lambda case: not case.takes_arrays)
def test_every_result_takes_scikit_fdas_methods(case):
    X = pd.DataFrame({"x": case.x(), "z": np.sin(np.arange(N))})
    model = case.fit(X)
    results = list(returned(model, X))
    assert results or hasattr(model, "distances") or hasattr(model, "view_weights_")
    for own in results:
        check_calculus(own)


@pytest.mark.parametrize("effects", ["historical", ["surface", "historical"]])
def test_historical_surfaces_do_too(effects):
    x = waves(rng := np.random.default_rng(0), 60, 2, n_points=20)
    y = x.cumsum(axis=1) / 20 + 0.1 * waves(rng, 60, 2, n_points=20)
    model = General(effects, max_lag=0.6).fit(grid(x), grid(y))
    check_calculus(model.coef_)
    first, second = model.surface(0, 0), model.surface(1, 1)
    assert_allclose(
        (first - second).integrate(), first.integrate() - second.integrate()
    )
    points, step = np.array([[0.31, 0.52]]), np.array([0, 1e-6])
    slope = (first(points + step) - first(points - step)) / 2e-6
    assert_allclose(first.derivative(order=(0, 1))(points), slope, rtol=1e-5)
    halves = [first.integrate(domain=[own, (0, 1)]) for own in [(0, 0.3), (0.3, 1)]]
    assert_allclose(sum(halves), first.integrate())


def test_results_on_images_do_too():
    values = np.random.default_rng(0).normal(size=(40, 8, 9, 2))
    images = FDataGrid(values, [np.linspace(0, 1, 8), np.linspace(0, 1, 9)])
    basis = TensorBasis([BSplineBasis(n_basis=4), FourierBasis(n_basis=3)])
    model = Nested(y_basis=basis, rank=2, cv=3).fit(grid(values[:, 0]), images)
    check_calculus(model.intercept_, 61)
    check_calculus(model.surface(0, 1), 41)


@pytest.mark.parametrize(
    "transformer",
    [
        FPCA(3),
        LeastSquaresShiftRegistration(),
        BasisSmoother(BSplineBasis(n_basis=7)),
        BasisSmoother(FourierBasis(n_basis=7), return_basis=True),
    ],
)
def test_each_variable_is_transformed_on_its_own(transformer):
    x = waves(np.random.default_rng(0), 30, 2) / 5 + np.sin(np.arange(50) / 8)[:, None]
    X = grid(x, coordinate_names=["u", "v"], sample_names=range(30))
    joined = ForEachVariable(transformer).fit(X[:20]).transform(X[20:])
    second = (
        clone(transformer).fit(X[:20].coordinates[1]).transform(X[20:].coordinates[1])
    )
    if isinstance(second, FData):
        assert (joined.coordinate_names, joined.sample_names[0]) == (("u", "v"), 20)
        assert_allclose(joined([0.3, 0.6])[..., 1:], second([0.3, 0.6]))
    else:
        assert_allclose(joined.iloc[:, 3:], second)
    table = pd.DataFrame({"site": list("abc") * 10, "x": X})
    result = ForEachVariable(transformer).fit_transform(table)
    assert result["site"].equals(table["site"])
    assert list(result)[1:3] in (["x"], ["x[u]:0", "x[u]:1"])


def test_on_scalars_the_nested_model_is_reduced_rank_regression():
    rng = np.random.default_rng(0)
    z, basis = rng.normal(size=(80, 5)), FourierBasis(n_basis=7)
    y = grid(
        np.einsum("np,ptk->ntk", z, waves(rng, 5, 2)) + waves(rng, 80, 2)
    ).to_basis(VectorValuedBasis([basis, basis]))
    options = {"x_rank": "full", "y_rank": "full", "alpha": 0, "y_smoothing": 0}
    model = Nested(rank=2, scale=False, **options).fit(z, y)
    mean, centred = y.coefficients.mean(axis=0), z - z.mean(axis=0)
    fitted = centred @ np.linalg.lstsq(centred, y.coefficients)[0]
    axes = np.linalg.svd(fitted)[2][:2]
    assert_allclose(
        model.predict(z).coefficients, mean + fitted @ axes.T @ axes, atol=1e-6
    )
    assert (len(model.coef_), model.coef_.dim_domain) == (10, 1)
    assert model.covariate_coef_ is None


def test_on_scalars_no_level_is_special_and_the_tools_work():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": list("abc") * 20, "z": rng.normal(size=60)})
    y = grid(waves(rng, 3, 2)[np.arange(60) % 3] + waves(rng, 60, 2))
    other = table.assign(site=pd.Categorical(table["site"], list("cab")))
    model = Nested().fit(table, y)
    expected = Nested().fit(other, y).predict(other).data_matrix
    assert_allclose(model.predict(table).data_matrix, expected, atol=1e-4)
    assert model.transform(table).shape == (60, model.x_rank_)
    assert nrrr.permutation_test(model, table, y).p_value < 0.01
    assert nrrr.predictor_importance(model, table, y, cv=2).index[0] == "site"
    assert "site=a" in repr(model.summary())
    for figure in plotting.plot_loadings(model), plotting.plot_prediction(model, table):
        plt.close(figure)


@cases(lambda case: not hasattr(case.model, "predict_proba"))
def test_every_regressor_gives_a_band_in_any_pipeline(case):
    x = waves(rng := np.random.default_rng(0), 400, 3, n_points=12)
    y = x[:, ::-1, :2] + 0.5 * waves(rng, 400, 2, n_points=12)
    last = make_pipeline(FunctionTransformer(), clone(case.model))
    pipeline = Pipeline([("first", "passthrough"), ("rest", last)])
    pipeline.fit(case.x(x[:200]), case.y(y[:200]))
    *limits, observed = (
        getattr(own, "data_matrix", own)
        for own in (*nrrr.predict_band(pipeline, case.x(x[200:])), case.y(y[200:]))
    )
    assert np.mean((limits[0] < observed) & (observed < limits[1])) > 0.83
    assert np.mean(limits[1] - limits[0]) < 5 * observed.std()


@pytest.mark.slow
def test_a_notebook_shows_a_figure_once():
    nbformat, nbclient = map(pytest.importorskip, ["nbformat", "nbclient"])
    code = (
        "%matplotlib inline\nfrom skfda_nrrr import *\n"
        "X, y, _ = datasets.make_nested_regression(random_state=0)\n"
        "model = NestedReducedRankRegression(cv=3).fit(X, y)"
    )
    sources = code, "plotting.plot_loadings(model)", "f = plotting.plot_loadings(model)"
    notebook = nbformat.v4.new_notebook(
        cells=list(map(nbformat.v4.new_code_cell, sources))
    )
    for cell in nbclient.execute(notebook).cells[1:]:
        assert sum("image/png" in own.get("data", ()) for own in cell.outputs) == 1
