"""The general model's effects, against known truths and against its own predictions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter
from skfda import FDataBasis, FDataGrid, FDataIrregular
from skfda.representation.basis import BSplineBasis

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import plotting
from skfda_nrrr._glm import pointwise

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


@pytest.mark.parametrize("gaps", ["none", "grid", "irregular"])
@pytest.mark.parametrize("size", [0, 1000])
def test_an_effect_and_its_band_are_those_of_least_squares(gaps, size):
    rng, z = np.random.default_rng(0), np.arange(300) % 2.0
    truth, noise = size * np.sin(7 * T), waves(rng, 300, n_points=len(T))[..., 0]
    y = grid(np.outer(z, truth) + noise)
    if gaps == "grid":
        y.data_matrix[rng.random(y.data_matrix.shape) < 0.2] = np.nan
    elif gaps == "irregular":
        t = np.sort(rng.random((300, 12)), axis=1)
        own = [
            np.interp(*pair)
            for pair in zip(t, np.tile(T, (300, 1)), noise, strict=True)
        ]
        values = z[:, None] * size * np.sin(7 * t) + own
        y = FDataIrregular(
            12 * np.arange(300), t.ravel(), values.ravel(), domain_range=(0, 1)
        )
    model, inner = General().fit(pd.DataFrame({"z": z}), y), T[1:-1]
    lower, upper = (own(inner).ravel() for own in model.effect_band("z"))
    test = stats.ttest_ind(noise[1::2, 1:-1], noise[::2, 1:-1]).confidence_interval()
    width = np.mean(test.high - test.low)
    assert np.abs(model.effect("z")(inner).ravel() - truth[1:-1]).mean() < width / 2
    if gaps == "none":
        assert_allclose([lower, upper] - truth[1:-1], test, atol=0.01 * width)
    else:
        assert 0.8 * width < np.median(upper - lower) < 1.3 * width


def test_a_line_on_uneven_points_needs_no_detail():
    rng, z, t = np.random.default_rng(0), np.arange(40) % 2.0, np.geomspace(1, 20, 60)
    y = FDataGrid(np.outer(z, 1000 * t) + rng.normal(size=(40, 60)), t)
    errors = General().fit(pd.DataFrame({"z": z}), y).effect("z")(t).ravel() - 1000 * t
    assert np.mean(errors**2) < 0.15 * 4 / 40


def test_groups_are_weighted_as_a_mixed_model_weights_them():
    """z varies mostly between groups, so least squares would learn little of it."""
    rng, groups = np.random.default_rng(0), np.arange(120) // 4
    z = rng.normal(size=30)[groups] + 0.3 * rng.normal(size=120)
    noise = 30 * waves(rng, 30)[groups, :, 0] + waves(rng, 120)[..., 0]
    model = General().fit(
        pd.DataFrame({"z": z}), grid(noise + z[:, None]), groups=groups
    )
    within = z - np.repeat(z.reshape(30, 4).mean(axis=1), 4)
    lower, upper = (own.data_matrix.ravel() for own in model.effect_band("z"))
    assert_allclose(
        (lower + upper) / 2, 1 + within @ noise / (within @ within), atol=0.15
    )
    assert np.mean(upper - lower) < 2.2
    assert model.group_share_ == pytest.approx(900 / 901, abs=1e-3)


def test_a_factor_has_one_test_and_no_reference_level():
    rng, site = np.random.default_rng(0), np.repeat(list("abcd"), 12)
    y = grid(0.4 * waves(rng, 4).repeat(12, axis=0) + rng.normal(size=(48, 50, 1)))
    order, new = rng.permutation(48), pd.DataFrame({"site": list("abcd")})
    first = General().fit(pd.DataFrame({"site": site}), y)
    other = General().fit(
        pd.DataFrame({"site": pd.Categorical(site[order], list("dbca"))}), y[order]
    )
    assert_allclose(
        first.predict(new).data_matrix, other.predict(new).data_matrix, atol=1e-7
    )
    assert_allclose(first.terms(), other.terms(), rtol=1e-6)
    assert list(first.terms().index) == [("site", "scalar")]


@pytest.mark.parametrize("kind", ["scalar", "concurrent"])
def test_a_p_value_is_the_level_at_which_the_band_touches_zero(kind):
    table, y, groups = studies.draw(kind, "groups", 0)
    model = General("auto" if kind == "scalar" else kind).fit(table, y, groups=groups)
    for name in table:
        if (p_value := model.terms().loc[(name, kind), "p_value"]) > 1e-9:
            band = model.effect_band(name, level=1 - p_value, simultaneous=True)
            nearest = np.minimum(-band[0].data_matrix, band[1].data_matrix).min()
            assert nearest == pytest.approx(0, abs=1e-5)
    assert model.terms().loc[("real", kind), "p_value"] < 1e-4


def test_what_the_data_leave_open_has_an_infinite_band():
    rng, z = np.random.default_rng(0), np.arange(40) % 2.0
    y = np.outer(z, 1 + T) + rng.normal(0, 0.1, (40, len(T)))
    y[z == 1, 9] = np.nan
    model = General().fit(pd.DataFrame({"z": z}), grid(y))
    assert np.flatnonzero(np.isinf(model.effect_band("z")[1].data_matrix)).tolist() == [
        9
    ]
    assert model.effect("z")(T[9]).item() == pytest.approx(1 + T[9], abs=0.1)
    twice = General().fit(pd.DataFrame({"z": z, "again": 2 * z}), grid(y))
    assert twice.terms()["p_value"].isna().all()


def test_a_level_with_one_sample_gets_the_pooled_variance():
    noise = np.random.default_rng(0).normal(size=(30, len(T)))
    lower, upper = General().fit(np.eye(30)[:, :1], grid(noise)).effect_band(0)
    test = stats.ttest_ind(noise[:1], noise[1:]).confidence_interval()
    assert_allclose(
        (upper - lower).data_matrix.ravel(), test.high - test.low, rtol=0.01
    )


@pytest.mark.parametrize("kind", ["concurrent", "historical"])
def test_a_terms_size_follows_the_data(kind):
    """A cycle of 6 points in 120: along t, or along the lag."""
    rng, cycle = np.random.default_rng(0), np.sin(np.pi * np.arange(120) / 3)
    x, t = rng.normal(size=(150, 120)), np.linspace(0, 1, 120)
    y = x * cycle if kind == "concurrent" else lfilter(cycle[:49], 1, x) / 119
    model = General(kind, max_lag=0.4 if kind == "historical" else None)
    model.fit(grid(x), grid(y + rng.normal(0, 0.3 * y.std(), y.shape)))
    if kind == "concurrent":
        found, truth = model.effect(0)(t).ravel(), cycle
    else:
        found, truth = (
            model.effect(0)(np.column_stack([1 - t[:45], np.ones(45)])).ravel(),
            cycle[:45],
        )
    assert found @ truth / (truth @ truth) == pytest.approx(1, abs=0.15)


def test_a_nonlinear_fits_effects_are_what_it_predicts():
    rng = np.random.default_rng(0)
    x, flag = 3 * waves(rng, 300, n_points=20), rng.random(300) < 0.3
    y = np.abs(x + 2) * (1 - 0.6 * flag[:, None, None]) + 0.3 * waves(
        rng, 300, n_points=20
    )
    X = pd.DataFrame({"x": grid(x), "flag": flag})
    model, t = General(nonlinear=True).fit(X, grid(y)), np.linspace(0, 1, 20)

    def change(after, before):
        return (model.predict(after) - model.predict(before)).data_matrix.mean(axis=0)

    assert model.linearity_p_value_ < 1e-6 < model.nonlinear_share_
    assert_allclose(
        model.effect("flag")(t)[0], change(X.assign(flag=True), X.assign(flag=False))
    )
    s = np.linspace(0, 1, 501)
    slope = np.trapezoid(
        model.effect("x", kind="surface")((s, t), grid=True)[0], s, axis=0
    )
    slope += model.effect("x", kind="concurrent")(t)[0]
    step = change(
        X.assign(x=pd.Series(grid(x + 0.01))), X.assign(x=pd.Series(grid(x - 0.01)))
    )
    assert_allclose(slope, step / 0.02, atol=0.01)
    lower, upper = model.partial_effect_band("x", n_values=5)
    levels = (
        lower.grid_points[0][:, None, None]
        + (x - x.mean(axis=1, keepdims=True))[..., 0]
    )
    truth = np.mean(np.abs(levels + 2) * (1 - 0.6 * flag[:, None]), axis=1)[..., None]
    assert np.mean((lower.data_matrix < truth) & (truth < upper.data_matrix)) > 0.8
    assert np.mean(upper.data_matrix - lower.data_matrix) < 0.4 * truth.std()


@pytest.mark.slow
def test_nonlinearity_is_seldom_found_where_there_is_none():
    found = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x, noise = waves(rng, 60, n_points=12), waves(rng, 60, n_points=12)
        model = General(nonlinear=True, cv=5).fit(grid(x), grid(seed % 2 * x + noise))
        found.append([model.nonlinear_share_ > 0, model.linearity_p_value_ < 0.05])
    assert np.mean(found, axis=0).max() <= 0.08


@pytest.mark.slow
@pytest.mark.parametrize("sampling", studies.SAMPLINGS)
@pytest.mark.parametrize("kind", TRUTHS)
def test_bands_and_tests_hold_their_level(kind, sampling):
    n_draws = 20 if kind == "historical" else 100
    pointwise, whole, size, power = studies.calibration(kind, sampling, range(n_draws))
    assert pointwise > 0.92
    assert whole >= 0.9
    # More rejections than these have a chance of 1 in 100, at a true size of 5%.
    assert size <= stats.binom.isf(0.01, n_draws, 0.05) / n_draws
    in_blocks = 0.85 if TRUTHS[kind].ndim == 2 else 0.2  # A series has few units.
    assert power >= (in_blocks if sampling == "series" else 0.95)


@pytest.mark.parametrize("n_constant", [1, 15])
@pytest.mark.parametrize("value", [0, 3])
def test_constant_points_of_the_response_hide_no_effect(n_constant, value):
    rng = np.random.default_rng(0)
    x, useless = waves(rng, 150), waves(rng, 150)
    level = x.mean(axis=1, keepdims=True) / x.mean(axis=1).std()
    y = level + level**2 + rng.normal(size=(150, 30, 1))
    y[:, :n_constant] = value
    X = pd.DataFrame({"x": grid(x), "useless": grid(useless)})
    p_values = General("surface").fit(X, grid(y)).terms()["p_value"]
    assert p_values["x"].item() < 1e-6
    assert 0.01 < p_values["useless"].item() < 0.999
    assert General("surface", nonlinear=True).fit(X, grid(y)).nonlinear_share_ > 0.5


@pytest.mark.parametrize("seed", range(5))
def test_a_quiet_point_is_not_blurred(seed):
    """The level nearly fixes the curve, and its effect has a spike at a quiet point."""
    rng, level = np.random.default_rng(seed), np.arange(60) % 3
    x = level[:, None] + 0.1 * rng.normal(size=(60, 40))
    y = x + 3 * rng.normal(size=x.shape)
    y[:, 20] = 2 * x[:, 20] - 2 * level + 0.001 * rng.normal(size=60)
    X = pd.DataFrame({"x": grid(x[..., None]), "level": level.astype(str)})

    model = General("concurrent", guesses=False).fit(X, grid(y[..., None]))
    restored = np.sum((model.predict(X).data_matrix[..., 0] - y) ** 2, axis=0)
    assert restored[20] < 60 * 0.005**2  # Within five times the noise.


@pytest.mark.parametrize("kind", ["plain", "groups", "gaps", "visits", "median"])
@pytest.mark.parametrize("seed", range(3))
def test_smoothed_curves_stay_in_their_bands(kind, seed):
    """Where the noise is least, the effect has a peak that Cp would overlook."""
    rng, t = (
        np.random.default_rng(seed),
        np.linspace(0, 1, 12 if kind == "visits" else 50),
    )
    table = pd.DataFrame({"a": list("xyz") * 16, "z": rng.normal(size=48)})
    peak = np.outer(table["a"] == "y", 3 * np.exp(-(((t - 0.1) / 0.05) ** 2)))
    y = (0.01 + t**2) * (rng.normal(size=(48, len(t))) + peak)
    if kind in ("gaps", "visits"):
        y[rng.random(y.shape) < 0.2] = np.nan
    model = General(quantile=0.5 if kind == "median" else None)
    model.fit(table, grid(y), groups=np.arange(48) // 4 if kind == "groups" else None)
    pairs = [
        (model.effect(k), model.effect_band(k, simultaneous=True)) for k in ("a=y", "z")
    ]
    for k in range(3):
        band = model.mean_curve(table.iloc[k].to_dict()).band()
        pairs.append((model.predict(table[k : k + 1]), band))
    for curve, (lower, upper) in pairs:
        assert np.all((lower(t) <= curve(t)) & (curve(t) <= upper(t)))


def test_a_band_is_finite_where_the_features_could_fit_every_sample():
    rng = np.random.default_rng(0)
    x = waves(rng, 300, 2, 8, 30)
    y = 2 * x[..., :1] * x[..., 1:].mean(axis=1, keepdims=True)
    model = General(nonlinear=True).fit(grid(x), grid(y + rng.normal(0, 0.1, y.shape)))
    lower, upper = model.partial_effect_band(0)
    assert (upper - lower).data_matrix.max() < np.ptp(y) / 2


def test_a_few_units_give_the_smoothing_of_all(monkeypatch):
    """A rare level must be among them."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"z": rng.normal(size=12_000), "rare": np.arange(12_000) < 30})
    y = np.outer(table["z"] / 20 + table["rare"], np.sin(6 * T))
    y = grid(y + rng.normal(size=y.shape) * (1 + table[["rare"]].to_numpy()))
    few = General().fit(table, y).covariate_coef_(T)
    monkeypatch.setattr(pointwise, "_MOST_UNITS", len(table))
    every = General().fit(table, y).covariate_coef_(T)
    errors = np.array([12_000**-0.5, 2 * 30**-0.5])  # Of least squares at a point.
    assert (np.std(few - every, axis=(1, 2)) < errors / 5).all()


def test_a_flat_curve_is_no_singularity():
    """Rain is zero on most days."""
    rng = np.random.default_rng(0)
    rain = np.maximum(waves(rng, 200, n_points=16), 0) * (rng.random((200, 1, 1)) < 0.3)
    y = np.sqrt(rain.cumsum(axis=1)) + waves(rng, 200, n_points=16) / 5
    model = General(nonlinear=True).fit(grid(rain), grid(y))
    assert model.nonlinear_share_ > 0.5
    before = model.predict(grid(rain))
    rain[:, 8] += 1e-9
    assert np.abs((model.predict(grid(rain)) - before).data_matrix).max() < 1e-6
    assert np.abs(model.effect(0, kind="surface")((T, T), grid=True)).max() < 1e4
