"""Formulas' fixed terms, against least squares on a design that is coded by hand."""

import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import predictor_importance
from skfda_nrrr._data.formula import Formula

from ..simulated import grid

T = np.linspace(0, 1, 15)


def study(seed=0, n=72):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "a": rng.permutation(np.arange(n) % 3).astype(str),
            "b": rng.choice(["u", "v"], n, p=[0.4, 0.6]),
            "z": rng.normal(3, 2, n),
            "w": rng.uniform(size=n),
        }
    )
    effect = (table["a"] == "1") * table["z"] + (table["b"] == "u") * table["w"]
    return table, np.outer(effect, 1 + T) + rng.normal(size=(n, len(T)))


def centre(estimate):
    lower, upper = estimate.band()
    return (lower.data_matrix + upper.data_matrix).ravel() / 2


def dummies(table, *columns):
    return pd.get_dummies(table[list(columns)].sum(axis=1)).to_numpy(float)


DESIGNS = {
    "a + z": lambda d: [dummies(d, "a"), d["z"]],
    "0 + a + z": lambda d: [dummies(d, "a"), d["z"]],
    "a * b": lambda d: [dummies(d, "a", "b")],
    "a:b": lambda d: [dummies(d, "a", "b")],
    "a / b": lambda d: [dummies(d, "a", "b")],
    "a * z": lambda d: [dummies(d, "a"), dummies(d, "a") * d[["z"]].to_numpy()],
    "a:z": lambda d: [np.ones(len(d)), dummies(d, "a") * d[["z"]].to_numpy()],
    "a + z * w": lambda d: [dummies(d, "a"), d["z"], d["w"], d["z"] * d["w"]],
    "0 + b + a:z": lambda d: [dummies(d, "b"), dummies(d, "a") * d[["z"]].to_numpy()],
    "0 + z * w + a:z": lambda d: [
        dummies(d, "a") * d[["z"]].to_numpy(),
        d["w"],
        d["z"] * d["w"],
    ],
    "a:z + a:w + a:z:w": lambda d: [
        np.ones(len(d)),
        *(dummies(d, "a") * k.to_numpy()[:, None] for k in (d.z, d.w, d.z * d.w)),
    ],
    "a * b * z": lambda d: [
        dummies(d, "a", "b"),
        dummies(d, "a", "b") * d[["z"]].to_numpy(),
    ],
}


@pytest.mark.parametrize("formula", DESIGNS)
def test_a_contrast_is_that_of_least_squares(formula):
    table, y = study()
    rows = pd.concat([table, table.assign(a="1"), table.assign(a="2")])
    design, first, second = np.split(np.column_stack(DESIGNS[formula](rows)), 3)
    expected = (first - second).mean(axis=0) @ np.linalg.lstsq(design, y)[0]
    model = General(formula=formula).fit(table, grid(y))
    assert_allclose(centre(model.contrast({"a": "1"}, {"a": "2"})), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("a * b - b:a", "a + b"),
        ("a + b + b:a + a:b", "a + b + a:b"),
        ("(a + b + z)^2 - a:z", "a + b + z + a:b + b:z"),
        ("(a + b) ** 5", "a + b + a:b"),
        ("a + (b + z) %in% a", "a + a:b + a:z"),
        ("(a + b) / z", "a + b + a:b:z"),
        ("a / b / z", "a + a:b + a:b:z"),
        ("a * b:z", "a + b:z + a:b:z"),
        ("-1 + a:a", "0 + a"),
        ("0 + a + 1", "a"),
        ("~ a - 0", "a"),
        ("as.factor(z) + C", "factor(z) + `C`"),
        ("historical(x, max_lag=2e0)", "historical(x, 2)"),
        ("z + (z + 1 | g)", "z + (1 | g) + (0 + z | g)"),
        ("z + (z - 1 || g)", "z + (0 + z | g)"),
        ("(1 | g / h)", "1 + (1 | g) + (1 | g:h)"),
    ],
)
def test_a_formula_expands_by_the_rules_of_r(text, expanded):
    assert Formula.parse(text) == Formula.parse(expanded)


def test_a_flag_is_a_factor():
    table, y = study()
    flagged = table.assign(b=table["b"] == "v")
    ours, expected = (
        General(formula="b / z + (0 + b | a)").fit(X, grid(y)) for X in (flagged, table)
    )
    assert_allclose(
        ours.predict(flagged).data_matrix, expected.predict(table).data_matrix
    )
    assert ours.term_test("z:b").p_value == pytest.approx(
        expected.term_test("b:z").p_value
    )


@pytest.mark.parametrize("formula", ["1", "1 + (1 | a)"])
def test_the_mean_alone_has_a_summary_and_a_band(formula):
    table, y = study()
    model = General(formula=formula).fit(table, grid(y))
    assert re.search(rf"Formula +{re.escape(formula)}\n", str(model.summary()))
    lower, upper = (k.data_matrix[..., 0] for k in model.predict_band(table))
    assert np.mean(((lower < y) & (y < upper)).all(axis=1)) > 0.8


def test_labels_that_match_none_of_the_fits_are_named():
    table, y = study()
    table["g"] = np.arange(72) // 4
    model = General(formula="z + (1 | g)").fit(table, grid(y))
    with pytest.warns(UserWarning, match="'g', such as '0'"):
        model.predict(table.astype({"g": str}))
    with warnings.catch_warnings(action="error", category=UserWarning):
        model.predict(table.assign(g=table["g"] + 17))
        model.predict(table[["z"]])


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.permutations(["0", "1", "2"]), st.floats(0.01, 100), st.floats(-50, 50))
def test_nothing_depends_on_the_reference_level_or_on_units(order, unit, zero):
    table, y = study()
    other = table.assign(
        a=pd.Categorical(table["a"], order), z=table["z"] * unit + zero
    )
    fits = [
        General(formula="a * z + b:a + s(w)").fit(X, grid(y)) for X in (table, other)
    ]
    assert_allclose(
        fits[0].predict(table).data_matrix,
        fits[1].predict(other).data_matrix,
        atol=1e-5,
    )
    assert_allclose(*(own.terms()["p_value"] for own in fits), rtol=1e-4)


def test_terms_have_the_formulas_names_and_their_reference():
    table, y = study()
    terms = (
        General(formula="b * a + s(z)").fit(table, grid(y)).terms().droplevel("kind")
    )
    assert terms["reference"].to_dict() == {
        "b": "b=u",
        "a": "a=0",
        "s(z)": "",
        "b:a": "b=u, a=0",
    }


def test_marginal_means_use_every_row_of_a_large_periodic_table():
    n = 6000
    table = pd.DataFrame({"b": ["u", "v", "w"] * (n // 3), "z": np.arange(n) % 7})
    y = (table[["b"]] == "u").to_numpy() + np.random.default_rng(0).normal(size=(n, 5))
    mean = General(formula="b * z").fit(table, grid(y)).mean_curve()
    assert_allclose(centre(mean), y.mean(axis=0))


def test_a_smooth_effect_follows_a_bend_and_drops_a_needless_one():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-2, 2, (400, 2)), columns=["z", "w"])
    y = np.outer(np.sin(2 * table["z"]) + table["w"], 1 + T)
    noisy = grid(y + 0.3 * rng.normal(size=y.shape))
    model = General(formula="s(z) + s(w)").fit(table, noisy)
    assert np.sqrt(np.mean((model.predict(table).data_matrix[..., 0] - y) ** 2)) < 0.04
    assert model.terms().loc["s(w)", "df"].item() < 10
    assert_allclose(model.effect("w")(T).ravel(), 1 + T, atol=0.05)


@pytest.mark.parametrize("kind", ["concurrent", "surface", "historical"])
def test_a_factor_modifies_a_curves_effect(kind):
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 25)
    x = rng.normal(size=(300, 8)) @ np.cos(np.pi * np.outer(np.arange(8), t))
    arm = np.array(["drug", "sham"] * 150)
    acted = {
        "concurrent": x,
        "surface": np.trapezoid(x, t)[:, None] + 0 * t,
        "historical": (x.cumsum(axis=1) - (x + x[:, :1]) / 2) * t[1],
    }[kind]
    y = np.where(arm == "drug", 3, 1)[:, None] * acted + 0.05 * rng.normal(size=x.shape)
    X = pd.DataFrame({"x": grid(x), "arm": arm})
    model = General(formula=f"arm * {kind}(x)").fit(X, grid(y))
    point = [[0.6]] if kind == "concurrent" else [[0.3, 0.6]]
    for level, size in ("drug", 3), ("sham", 1):
        effect = model.effect("x", at={"arm": level})
        assert effect(point).item() == pytest.approx(size, abs=0.15)
        lower, upper = model.effect_band("x", at={"arm": level}, simultaneous=True)
        assert lower(point).item() < size < upper(point).item()
    assert model.effect("x")(point).item() == pytest.approx(2, abs=0.15)
    assert model.terms().loc[f"arm:{kind}(x)", "p_value"].item() < 1e-6
    step = model.contrast({"x": 1, "arm": "drug"}, {"x": 0, "arm": "drug"}).estimate(1)
    assert step.item() == pytest.approx(3, abs=0.15)


def test_unused_columns_are_not_read_and_a_model_pickles():
    table, y = study()
    table = table.assign(
        date=pd.Timestamp("2020-01-01"), note=None, code=np.arange(72) % 3
    )
    model = General(formula="y ~ factor(code) + (1 || a)").fit(table, grid(y))
    copy = pickle.loads(pickle.dumps(model))
    assert list(copy.pairwise("code")) == [(0, 1), (0, 2), (1, 2)]
    assert copy.score(table, grid(y)) == model.score(table, grid(y))
    assert "(1 | a)" in str(copy.summary())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a + dose", "needs the column 'dose'"),
        ("z + twice", "0 of the 1 effects in the term 'twice'"),
        ("z + s(z)", r"term 's\(z\)'"),
        ("a * a_again", "term 'a_again'"),
        ("s(z, 12)", "only period"),
        ("s(z, period=0)", "positive"),
        ("one", "'one' has one level"),
        ("z + (1 | one)", r"\(1 \| one\) has one level"),
        ("z + (1 | gappy)", "no label for sample 3"),
        ("s(a)", "holds levels"),
        ("concurrent(z)", "which is a scalar"),
        ("print(z)", "is none of"),
        ("s(z + 1)", r"needs '\)' before '\+ 1"),
        ("a +", "cannot be read"),
        ("0", "no fixed term"),
        ("a z", "before 'z'"),
        ("a, (1 | b)", "before ', "),
        ("a) + z", "an operator"),
        ("1 | a", "an operator"),
        ("a; z", "an operator"),
        ("a + .", "the name of a column"),
        ("a + 2", "the name of a column"),
        ("log(y) ~ a", "plain name"),
        ("z ~ a", "is a column of X"),
        ("z + z**2", "crosses terms"),
        ("(a + b)^1.5", "whole number"),
        ("a * b - a:z", "does not have"),
        ("z:(1 | a)", "only columns"),
        ("1:a", "only columns"),
        ("z + (0 | a)", "effects before its bar"),
        ("z + (1 | 1)", "labels after it"),
        ("z + factor(z):b", "with and without factor"),
        ("*".join(f"c{k}" for k in range(20)), "over 1,000 terms"),
        (f"({'+'.join(f'c{k}' for k in range(500))})^9", "over 1,000 terms"),
        ("(" * 2000 + "a" + ")" * 2000, "nested brackets"),
        ("factor(z):a", "more than there are samples"),
    ],
)
def test_errors_name_the_term(formula, message):
    table, y = study()
    table = table.assign(
        twice=2 * table["z"],
        a_again=table["a"],
        one="same",
        gappy=table["a"].mask(table.index == 3),
    )
    with pytest.raises(ValueError, match=message):
        General(formula=formula).fit(table, grid(y))


def test_importance_follows_the_formula():
    table, y = study()
    table = table.assign(subject=np.arange(72) // 4, note=np.nan)
    model = General(formula="a * z + b + (1 + w | subject)")
    found = predictor_importance(model, table, grid(y), cv=3)
    assert list(found.index) == ["a", "z", "b"]
    assert (found["importance"] > 0.1).tolist() == [True, True, False]


def test_a_cyclic_smooth_repeats_and_joins_up_smoothly():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"hour": rng.uniform(-24, 48, 300)})
    y = np.outer(np.cos(table["hour"] * np.pi / 12), 1 + T)
    model = General(formula="s(hour, period=24)")
    model.fit(table, grid(y + 0.1 * rng.normal(size=y.shape)))
    assert_allclose(model.predict(table).data_matrix[..., 0], y, atol=0.08)
    hours = pd.DataFrame({"hour": [-0.01, 0, 0.01, 24, 2400]})
    before, at, after, *later = model.predict(hours).data_matrix
    assert_allclose(at - before, after - at, atol=1e-4)
    assert_allclose(later, [at, at], atol=1e-9)
