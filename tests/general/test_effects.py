"""The general model's effects, against known truths and against its own predictions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from skfda import FDataBasis, FDataGrid
from skfda.representation.basis import BSplineBasis

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import plotting

from ..simulated import grid, thinned, waves
from . import studies
from .studies import TRUTHS, T


@pytest.fixture(scope="module")
def mixed():
    """Two responses with every kind of effect, in awkward units."""
    rng = np.random.default_rng(0)
    x = waves(rng, 150, 3, n_waves=14, n_points=len(T), decay=0.5)
    dose, site = rng.normal(size=150), rng.choice(["a", "b"], 150)
    kinds = "surface", "concurrent", "historical"
    y = sum(studies.acting(kind, x[..., k]) for k, kind in enumerate(kinds))
    y = y + studies.acting("scalar", dose[:, None]) + (site == "b")[:, None]
    y = np.dstack([y, 100 - 20 * y]) + rng.normal(0, [0.05, 1], (150, len(T), 2))
    curves = grid(50 + 10 * x, coordinate_names=kinds)
    table = pd.DataFrame({"x": curves, "dose": dose / 100, "site": site})
    effects = {f"x[{kind}]": kind for kind in kinds}
    return General(effects).fit(table, grid(y)), table, grid(y)


@pytest.mark.parametrize("kind", TRUTHS)
def test_each_kind_of_effect_is_recovered(mixed, kind):
    name, unit = ("dose", 0.01) if kind == "scalar" else (f"x[{kind}]", 10)
    effect, truth = mixed[0].effect(name, response=1), TRUTHS[kind]
    values = effect(T) if truth.ndim == 1 else effect((T, T), grid=True)
    assert np.mean((values[0, ..., 0] * unit / -20 - truth) ** 2) < 0.03 * np.mean(
        truth**2
    )


def test_the_coefficients_reproduce_the_prediction(mixed):
    model, table, _ = mixed
    new, s = table.iloc[:5], np.linspace(0, 1, 2901)
    x = new["x"].array
    surfaces = model.coef_((s, T), grid=True).reshape(2, 3, len(s), len(T))
    by_hand = np.trapezoid(np.einsum("nsl,klst->nstk", x(s), surfaces), s, axis=1)
    by_hand += np.einsum(
        "ntl,klt->ntk", x(T), model.concurrent_coef_(T).reshape(2, 3, -1)
    )
    z = np.column_stack([new["dose"], new["site"] == "b"])
    by_hand += np.tensordot(z, model.covariate_coef_(T), 1) + model.intercept_(T)
    predicted = model.predict(new).data_matrix
    assert np.abs(by_hand - predicted).max() < 0.03 * predicted[..., 1].std()


def test_the_posterior_mean_is_that_of_one_dense_regression():
    table, y, _ = studies.draw("concurrent", "independent", 0, n=25)
    model = (
        General(y_basis=BSplineBasis(n_basis=5))
        .fit(table.assign(z=np.arange(25.0)), y)
        ._model
    )
    data, priors = model.training.table()[0], model.estimates[0].priors
    (axes, noise, ridges), tied = priors.components[0], priors.tied
    pointwise = data.tied @ tied.matrix(np.eye(tied.size), 5) @ axes
    design = np.hstack(
        [np.kron(data.free, np.eye(5)), pointwise.reshape(tied.size, -1).T]
    )
    variances = np.append(
        np.kron(priors.free_variances, noise / ridges), priors.tied_variances
    )
    spread = (design * variances) @ design.T + np.diag(np.tile(noise, 25))
    expected = variances * (
        design.T @ np.linalg.solve(spread, (data.y[:, 0] @ axes).ravel())
    )
    for effects in model.effects, Posterior(data.compressed(), priors).effects:
        actual = np.append(effects.free[0] @ axes, effects.tied)
        assert_allclose(actual, expected, atol=1e-7 * np.abs(expected).max())


@pytest.mark.parametrize("nonlinear", [False, True])
@pytest.mark.parametrize("gaps", [0, 0.3])
def test_a_historical_prediction_never_depends_on_later_values(nonlinear, gaps):
    table, y, _ = studies.draw("historical", "independent", 0, n=60)
    x = table["real"].array.data_matrix
    x = np.where(np.random.default_rng(0).random(x.shape) < gaps, np.nan, x)
    model = General("historical", nonlinear=nonlinear, cv=3).fit(grid(x), y)
    points = np.linspace(0, 0.51, 40)  # The next observation is at 0.517.
    before, after = (
        model.predict(grid(x + c * (T > 0.5)[:, None]), points) for c in (0, 9)
    )
    assert_allclose(after.data_matrix, before.data_matrix, atol=1e-9)
    assert model.score(grid(x), y) > 0.4


def test_max_lag_limits_the_reach():
    table, y, _ = studies.draw("historical", "independent", 0)
    model = General("historical", max_lag=0.3).fit(table[["real"]], y)
    values = model.effect(0)([[0.61, 0.9], [0.59, 0.9], [0.91, 0.9]]).ravel()
    assert values[0] > 0.3
    assert not values[1:].any()
    x = table["real"].array
    early = pd.DataFrame(
        {"real": x.copy(data_matrix=x.data_matrix + (T < 0.3)[:, None])}
    )
    before, after = (model.predict(own, [0.65, 1]) for own in (table[["real"]], early))
    assert_allclose(after.data_matrix, before.data_matrix, atol=1e-9)


def test_a_useless_term_fades_and_the_summary_says_so():
    table, y, _ = studies.draw("concurrent", "independent", 0, n=200)
    model = General().fit(table, y)
    terms = model.terms()
    real = terms.loc["real", "concurrent"]
    assert real["share"] > 0.97
    assert real["p_value"] < 0.001
    assert 2 < real["df"] < 14
    assert terms.loc["null", "p_value"].min() > 0.01
    assert "concurrent" in pickle.loads(pickle.dumps(model)).summary()._repr_html_()


def test_the_response_to_a_change_is_the_change_of_the_prediction(mixed):
    model, table, _ = mixed
    bump = grid(np.sin(3 * T)[None, :, None] * [1.0, 2, 3])
    estimate, lower, upper = model.response_to({"x": bump, "dose": 0.01})
    changed = table.iloc[:1].assign(
        x=pd.Series(table["x"].array[:1] + bump), dose=table["dose"][0] + 0.01
    )
    expected = model.predict(changed) - model.predict(table.iloc[:1])
    assert_allclose(estimate.data_matrix, expected.data_matrix, atol=1e-8)
    assert (lower.data_matrix < estimate.data_matrix).all()
    assert (upper - lower).data_matrix[..., 0].mean() < 0.1


def test_nonlinear_effects_are_found_and_cost_nothing_when_absent():
    rng = np.random.default_rng(0)
    x, noise = waves(rng, 300, 2, n_points=20), 0.3 * waves(rng, 300, n_points=20)
    X, new = grid(x[:150]), grid(x[150:])
    bent = np.abs(x[..., :1]) + x[..., 1:].mean(axis=1, keepdims=True)
    model = General(nonlinear=True).fit(X, grid((bent + noise)[:150]))
    assert model.score(new, grid(bent[150:])) > 0.95
    curve = model.partial_effect(0).data_matrix.mean(axis=2).ravel()
    assert min(curve[0], curve[-1]) > curve[12] + 0.5
    assert model.terms().loc[("x0", "nonlinear concurrent"), "p_value"] < 0.01
    assert len(plotting.plot_effects(model).axes) == 8

    y = grid(x[:, ::-1, :1] + noise)
    errors = [
        1 - General(nonlinear=k).fit(X, y[:150]).score(new, y[150:])
        for k in (False, True)
    ]
    assert errors[1] < 1.03 * errors[0]


@pytest.mark.parametrize("form", ["irregular", "basis", "another domain", "array"])
def test_every_form_of_input(form):
    table, y, _ = studies.draw(
        "scalar" if form == "array" else "surface", "independent", 0
    )
    X, rng = table["real"].array, np.random.default_rng(0)
    if form == "irregular":
        X, y = thinned(X, rng, 12, 20), thinned(y, rng, 8, 20)
    elif form == "basis":
        X, y = (own.to_basis(BSplineBasis(n_basis=12)) for own in (X, y))
    elif form == "another domain":
        X = pd.DataFrame(
            {"a": X, "b": FDataGrid(table["null"].array.data_matrix, 5 * T)}
        )
    else:
        X = table.to_numpy()
    model = General().fit(X[:90], y[:90])
    assert model.score(X[90:], y[90:]) > (0 if form == "array" else 0.35)
    assert isinstance(
        model.predict(X[:2]), FDataBasis if form == "basis" else FDataGrid
    )
    lower, upper = model.predict_band(X[:2], simultaneous=False)
    assert (lower.data_matrix < upper.data_matrix).all()


def test_triplicate_scans_in_groups_do_not_hide_the_effect():
    table, y, _ = studies.draw("surface", "independent", 0)
    x, scan = table["real"].array, np.arange(180) // 3
    scans = grid(
        x.data_matrix[scan] + np.random.default_rng(0).normal(0, 0.03, (180, 30, 1))
    )
    single = General().fit(x[:60], y[:60]).score(x[60:], y[60:])
    for groups in scan, None:
        assert (
            General().fit(scans, y[scan], groups=groups).score(x[60:], y[60:])
            > single - 0.04
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effects": "concurrent"}, "concurrent effect.*'b' is on"),
        ({"effects": {"b": "historical"}}, "historical effect.*'b' is on"),
        ({"effects": "lagged"}, "effects must be"),
        ({"effects": {"z": "surface"}}, "'z'.*is a scalar"),
        ({"effects": {"c": "surface"}}, "'c' is not one of the predictors"),
        ({"max_lag": 1}, "max_lag is for historical"),
        ({"effects": {"a": "historical"}, "max_lag": 0}, "positive number"),
    ],
)
def test_an_effect_that_cannot_apply_is_refused(options, message):
    x = waves(np.random.default_rng(0), 20, n_points=30)
    table = pd.DataFrame({"a": grid(x), "b": FDataGrid(x, 2 * T), "z": x[:, 0, 0]})
    with pytest.raises(ValueError, match=message):
        General(**options).fit(table, grid(x))


def test_kind_is_needed_where_a_predictor_has_several():
    x = grid(waves(np.random.default_rng(0), 20))
    with pytest.raises(ValueError, match="'x0' has the effects"):
        General().fit(x, x).effect(0)


@pytest.mark.slow
@pytest.mark.parametrize("sampling", studies.SAMPLINGS)
@pytest.mark.parametrize("kind", TRUTHS)
def test_bands_and_tests_hold_their_level(kind, sampling):
    pointwise, whole, size, power = studies.calibration(kind, sampling, range(20))
    assert 0.91 < pointwise < (1 if sampling == "series" else 0.99)
    assert whole >= 0.75
    assert size <= 0.2
    assert power == 1
