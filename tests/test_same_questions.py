"""Each linear estimator is asked the same questions, and held against the textbook."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, signal, special, stats

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import MultiKernelRegression, permutation_test
from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import PrincipalComponentRegression as Components
from skfda_nrrr import PrincipalCoordinateRidge as Coordinates
from skfda_nrrr import ScalarOnFunctionClassifier as Classifier
from skfda_nrrr import ScalarOnFunctionRegression as Scalar

from . import textbook
from .simulated import grid, waves

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N = 240
SUBJECT = np.arange(N) // 6


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def level_curves(y):
    return grid(np.outer(y, np.ones(8)))


def answer(model, X, y, **options):
    """Return the effect of z, and the width of its 95% interval."""
    if model in (General, Nested):
        fit = model().fit(X, level_curves(y), **options)
        band = fit.effect_band("z") if model is General else fit.covariate_band()
        return fit.covariate_coef_(0.5).item(), (band[1] - band[0])(0.5).item()
    row = model().fit(X, y, **options).summary().sections["Scalar terms"].loc["z"]
    return row["estimate"], row["upper 95%"] - row["lower 95%"]


def mixed_model(design, y, weights, *groupings):
    """Return the last coefficient and its width, by dense generalised least squares
    at REML's variance ratios.
    """
    blocks = [1.0 * (labels[:, None] == labels) for labels in groupings]

    def fit(logs):
        covariance = np.diag(1 / weights) + np.tensordot(np.exp(logs), blocks, 1)
        solved = np.linalg.solve(covariance, np.column_stack([design, y]))
        information = design.T @ solved[:, :-1]
        coef = np.linalg.solve(information, design.T @ solved[:, -1])
        spare = len(y) - len(coef)
        variance = y @ (solved[:, -1] - solved[:, :-1] @ coef) / spare
        volume = sum(np.linalg.slogdet(k)[1] for k in (covariance, information))
        error = np.sqrt(variance * np.linalg.inv(information)[-1, -1])
        return spare * np.log(variance) + volume, coef[-1], 2 * 1.97 * error

    logs = np.zeros(len(blocks))
    if blocks:
        logs = optimize.minimize(lambda at: fit(at)[0], logs, tol=1e-3).x
    return fit(logs)[1:]


@pytest.mark.parametrize("model", [General, Nested, Scalar, Components, Coordinates])
@pytest.mark.parametrize("design", ["plain", "weights", "within", "between"])
def test_the_effect_of_a_number_beside_a_curve(rng, model, design):
    x, z, weights, groupings = waves(rng, N), rng.normal(size=N), np.ones(N), []
    noise, options = rng.normal(size=N), {}
    if design == "weights":
        weights = options["sample_weight"] = rng.uniform(0.2, 3, N)
    elif design != "plain":
        noise += 3 * rng.normal(size=40)[SUBJECT]
        options["groups"], groupings = SUBJECT, [SUBJECT]
        z = z if design == "within" else np.sign(z[SUBJECT])
    level = x.mean(axis=(1, 2))
    y = level + 0.5 * z + noise / np.sqrt(weights)
    columns = np.column_stack([np.ones(N), level, z])
    expected, width = mixed_model(columns, y, weights, *groupings)
    found = answer(model, pd.DataFrame({"x": grid(x), "z": z}), y, **options)
    assert found[0] == pytest.approx(expected, abs=0.15 * width)
    assert found[1] == pytest.approx(width, rel=0.25)


def test_crossed_groups_all_weight_the_samples(rng):
    table = pd.DataFrame({"a": SUBJECT, "b": rng.integers(8, size=N)})
    table["z"] = rng.normal(size=N) + rng.normal(size=8)[table["b"]]
    table["x"] = grid(waves(rng, N))
    y = 2 * rng.normal(size=40)[SUBJECT] + 3 * rng.normal(size=8)[table["b"]]
    y += rng.normal(size=N)
    columns = np.column_stack([np.ones(N), table["z"]])
    expected, width = mixed_model(columns, y, np.ones(N), SUBJECT, table["b"].values)
    formula = "z + (1 | a) + (1 | b)"
    general = General(formula=formula).fit(table, level_curves(y))
    scalar = Scalar(formula=formula).fit(table, y)
    lower, upper = general.effect_band("z")
    found = general.effect("z")(0.5).item(), scalar.covariate_coef_["z"]
    assert_allclose(found, expected, atol=0.05 * width)
    widths = (upper - lower)(0.5).item(), 2 * 1.97 * scalar.covariate_se_["z"]
    assert_allclose(widths, width, rtol=0.25)


def test_counts_with_an_offset_get_the_textbooks_rate_ratio(rng):
    days, arm = rng.choice([1.0, 30.0], N), np.arange(N) % 2
    table = pd.DataFrame({"z": arm, "log_days": np.log(days)})
    counts = 1.0 * rng.poisson(days * (1 + arm))
    totals = np.bincount(arm, counts)
    expected = np.diff(np.log(totals / np.bincount(arm, days))).item()
    options = {"formula": "z + offset(log_days)", "family": "poisson"}
    scalar = Scalar(**options).fit(table, counts)
    general = General(**options).fit(table, level_curves(counts))
    rates = General(formula="z", family="poisson")
    rates.fit(table, level_curves(counts / days), days)
    found = [k.effect("z")(0.5).item() for k in (general, rates)]
    assert_allclose([scalar.covariate_coef_["z"], *found], expected, atol=2e-3)
    error = np.sqrt(np.sum(1 / totals))
    assert scalar.covariate_se_["z"] == pytest.approx(error, rel=0.2)
    assert_allclose(
        general.predict(table)(0.5).ravel(), scalar.predict(table), rtol=3e-3
    )


@pytest.mark.parametrize("varies", [False, True])
def test_weights_are_trials(rng, varies):
    arm = np.arange(60)[:, None] % 2
    trials = rng.integers(50, 400, (60, 12 if varies else 1)) + np.zeros((60, 12), int)
    events = rng.binomial(trials, 0.01 + 0.03 * arm)
    model = General(formula="z", family="binomial")
    table, weights = pd.DataFrame({"z": arm[:, 0]}), trials if varies else trials[:, 0]
    contrast = model.fit(table, grid(events / trials), weights).contrast(
        {"z": 1}, {"z": 0}
    )
    cells = np.array([[k[j::2].sum(axis=0) for k in (events, trials)] for j in (0, 1)])
    expected = np.diff(special.logit(cells[:, 0] / cells[:, 1]), axis=0).mean()
    assert contrast.estimate.data_matrix.mean() == pytest.approx(expected, abs=0.06)
    woolf = np.sqrt(np.sum(1 / cells[:, 0], axis=0)).mean()
    assert contrast.standard_error.data_matrix.mean() == pytest.approx(woolf, rel=0.15)


def test_a_doubled_rate_of_events_is_found(rng):
    table, found = pd.DataFrame({"z": np.arange(40) % 2}), 0
    for _ in range(10):
        events = grid(1.0 * (rng.random((40, 100)) < 0.2 + 0.2 * table.to_numpy()))
        found += (
            General(family="binomial").fit(table, events).term_test("z").p_value < 0.05
        )
    assert found >= 5


@pytest.mark.parametrize("n", [4, 5, 10])
def test_a_mean_count_from_few_samples_has_a_moderate_band(rng, n):
    counts = grid(1.0 * rng.poisson(1, (n, 20)))
    model = General(family="poisson").fit(grid(waves(rng, n)), counts)
    lower, upper = model.mean_curve().band()
    assert 0 <= lower.data_matrix.min() < 1 < upper.data_matrix.max() < 1e5


@pytest.mark.parametrize("model", [Scalar, Classifier])
def test_a_curve_has_its_test_beside_the_covariates(rng, model):
    x, idle = waves(rng, N), grid(waves(rng, N))
    table = pd.DataFrame({"x": grid(x), "idle": idle, "z": rng.normal(size=N)})
    table["site"], table["id"] = rng.choice(list("abc"), N), SUBJECT
    y = stats.zscore(x.mean(axis=(1, 2))) + table["z"] + rng.normal(size=N)
    y += rng.normal(size=40)[SUBJECT]
    fit = model(formula="x + idle + z * site + (1 | id)")
    fit.fit(table, y if model is Scalar else y > 0)
    p_values = fit.terms()["p_value"].droplevel("kind")
    assert p_values[["x", "z"]].max() < 0.01 < p_values[["idle", "z:site"]].min()


def test_a_known_subject_gets_their_level_in_both_models(rng):
    levels = 3 * rng.normal(size=40)[SUBJECT]
    table = pd.DataFrame({"z": rng.normal(size=N), "id": SUBJECT})
    y, formula = levels + rng.normal(size=N), "z + (1 | id)"
    scalar = Scalar(formula=formula).fit(table, y).predict(table)
    general = General(formula=formula).fit(table, level_curves(y)).predict(table)
    assert_allclose(scalar, general(0.5).ravel(), atol=0.03)
    assert np.std(scalar - levels) < 0.5


def test_a_covariate_does_not_take_over_what_a_ridge_leaves(rng):
    """z nearly equals a minor feature of x, and has no effect of its own."""
    held, t = [], np.linspace(0, 1, 40)
    for _ in range(15):
        x = rng.normal(size=(150, 40))
        ripple = stats.zscore(x @ np.cos(9 * t))
        X = pd.DataFrame({"x": grid(x), "z": ripple + 0.5 * rng.normal(size=150)})
        y = ripple + rng.normal(size=150)
        lower, upper = General("surface").fit(X, level_curves(y)).effect_band("z")
        held.append([lower(0.5).item() < 0 < upper(0.5).item()])
        held[-1].append(Scalar().fit(X, y).terms().loc["z", "p_value"].item() > 0.05)
    assert np.sum(held, axis=0).min() >= 12


@pytest.mark.parametrize("model", [General, Scalar])
def test_errors_of_measurement_within_groups_flatten_no_effect(rng, model):
    specimens, group = waves(rng, 80), np.arange(320) // 4
    y = specimens.mean(axis=(1, 2))[group] + 0.02 * rng.normal(size=320)
    X = grid(specimens[group] + 0.3 * waves(rng, 320))
    y, rows = (y if model is Scalar else level_curves(y)), slice(240)
    fit = model().fit(X[rows], y[rows], groups=group[rows])
    assert fit.score(X[240:], y[240:]) > 0.8


def test_kernel_intervals_hold_for_new_groups(rng):
    group, held = np.arange(400) // 8, []
    for _ in range(8):
        x = waves(rng, 50)[group] + 0.3 * waves(rng, 400)
        y = x.mean(axis=(1, 2)) + 0.5 * rng.normal(size=50)[group]
        y += 0.1 * rng.normal(size=400)
        model = MultiKernelRegression().fit(grid(x[:80]), y[:80], groups=group[:80])
        lower, upper = model.predict_interval(grid(x[80:]), 0.9)
        held.append(np.mean((lower < y[80:]) & (y[80:] < upper)))
    assert np.mean(held) > 0.8


def test_sites_on_the_same_dates_count_once(rng):
    days, alarms = pd.date_range("2020", periods=150), 0
    index = pd.MultiIndex.from_product([["north", "south"], days])
    for _ in range(20):
        z, y = signal.lfilter([1], [1, -0.8], rng.normal(size=(2, 150)))
        table = pd.DataFrame({"z": np.tile(z, 2)}, index)
        y = level_curves(np.tile(y, 2) + 0.3 * rng.normal(size=300))
        alarms += General(formula="z").fit(table, y).term_test("z").p_value < 0.05
    assert alarms <= 3


def test_prediction_bands_do_not_depend_on_the_reference_level(rng):
    level, x = rng.integers(3, size=N), grid(waves(rng, N))
    y = grid(waves(rng, N) * (1 + level[:, None, None]))
    tables = (
        pd.DataFrame({"x": x, "site": np.array(list(names))[level]})
        for names in ("abc", "cab")
    )
    first, second = (General().fit(k, y).predict_band(k)[1].data_matrix for k in tables)
    assert_allclose(first, second, atol=1e-4)


def test_the_second_fit_of_the_ridge_keeps_a_confounded_band_right():
    """With one fit, it holds two thirds of the points."""
    figures = textbook.curve_figures(textbook.beside_a_ripple, 60, "white", range(8))
    assert figures["pointwise"] > 0.8


def test_a_factors_test_is_at_the_mean_curve(rng):
    x, sex = waves(rng, N), np.arange(N) % 2
    y, model = sex + rng.normal(size=N), Scalar(formula="x * factor(sex)")
    tables = (pd.DataFrame({"x": grid(x + zero), "sex": sex}) for zero in (0, 50))
    first, second = (model.fit(table, y).terms() for table in tables)
    assert_allclose(first, second, rtol=1e-4)
    assert first.xs("scalar", level="kind")["p_value"].item() < 1e-6


def test_permutations_take_out_the_formulas_bends(rng):
    z = rng.normal(size=N)
    table = pd.DataFrame({"x": grid(waves(rng, N) + z[:, None, None] ** 2), "z": z})
    y = z**2 + rng.normal(size=N)
    assert permutation_test(Scalar(formula="x + s(z)"), table, y).p_value > 0.01


def test_permutations_warn_where_sizes_tell_the_class(rng):
    groups = np.repeat(np.arange(40), [1, 3] * 20)
    with pytest.warns(UserWarning, match="little power"):
        permutation_test(Classifier(), grid(waves(rng, 80)), groups % 2, groups=groups)


@pytest.mark.parametrize("model", [General, Scalar])
def test_a_forgotten_slope_in_crossed_groups_raises_few_alarms(rng, model):
    table, alarms = pd.DataFrame({"a": np.arange(N) // 24, "b": np.arange(N) % 24}), 0
    for _ in range(30):
        table["z"], (level, slope) = rng.normal(size=N), rng.normal(size=(2, 10))
        y = level[table["a"]] + slope[table["a"]] * table["z"] + rng.normal(size=N)
        fit = model(formula="z + (1 | a) + (1 | b)")
        fit.fit(table, y if model is Scalar else level_curves(y))
        alarms += fit.terms()["p_value"].item() < 0.05
    assert alarms <= 5


def test_a_known_group_gets_its_rate_in_both_models(rng):
    table = pd.DataFrame({"id": SUBJECT, "log_days": rng.normal(size=N)})
    means = np.exp(2 + table["log_days"] + rng.normal(size=40)[SUBJECT])
    counts = 1.0 * rng.poisson(means)
    options = {"formula": "offset(log_days) + (1 | id)", "family": "poisson"}
    scalar = Scalar(**options).fit(table, counts).predict(table)
    general = General(**options).fit(table, level_curves(counts)).predict(table)
    for predicted in scalar, general(0.5).ravel():
        assert np.mean((predicted - means) ** 2 / means) < 0.4


def test_no_known_group_gets_a_chance_of_0_or_1(rng):
    table = pd.DataFrame({"id": SUBJECT, "z": rng.normal(size=N)})
    chances = special.expit(table["z"] + rng.normal(0, 3, 40)[SUBJECT]).to_numpy()
    events = grid(1.0 * (rng.random((N, 8)) < chances[:, None]))
    model = General(formula="z + (1 | id)", family="binomial").fit(table, events)
    assert np.isfinite(special.logit(model.predict(table).data_matrix)).all()


def test_a_formula_of_the_mean_alone_has_a_summary(rng):
    model = Scalar(formula="1 + (1 | id)")
    model.fit(pd.DataFrame({"id": SUBJECT}), rng.normal(size=N))
    assert "intercept" in repr(model.summary())


def test_smoothing_keeps_a_peak_where_there_is_little_noise(rng):
    """Without the garrote, the largest error is 6.5 standard errors."""
    t, z, errors = np.linspace(0, 1, 50), 1.0 * (np.arange(41) > 14), []
    spread = 0.01 + t**2
    truth = 2 * spread * np.exp(-(((t - 0.2) / 0.03) ** 2) / 2)
    for _ in range(10):
        y = grid(spread * rng.normal(size=(41, 50)) + np.outer(z, truth))
        effect = General().fit(z[:, None], y).effect(0)(t).ravel()
        errors.append(
            np.abs((effect - truth) / spread).max() / np.sqrt(1 / 15 + 1 / 26)
        )
    assert np.mean(errors) < 5


@pytest.mark.parametrize("kind", ["surface", "historical"])
def test_a_surfaces_band_borrows_from_its_smoothness(rng, kind):
    """From each point alone, it would be two or three times as wide."""
    t = np.linspace(0, 1, 25)
    x = rng.normal(size=(200, 25))
    truth = 5 * np.exp(3 * (t[:, None] - t)) * (t[:, None] <= t)
    truth = np.outer(4 * np.cos(3 * t), np.sin(3 * t)) if kind == "surface" else truth
    y = np.trapezoid(x[..., None] * truth, t, axis=1) + rng.normal(0, 0.3, x.shape)
    lower, upper = General(kind).fit(grid(x), grid(y)).effect_band(0)
    widths = (upper - lower).data_matrix[0, ..., 0]
    assert np.median(widths[t[:, None] < t]) < 1.2
