"""Formulas' fixed terms, against least squares on a design that is coded by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import predictor_importance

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
        ("a + dose", "'dose' needs the column 'dose'"),
        ("z + twice", "0 of the 1 effects in the term 'twice'"),
        ("z + s(z)", r"term 's\(z\)'"),
        ("a * a_again", "term 'a_again'"),
        ("a * nested", "term 'a:nested'"),
        ("one", "'one' has one level"),
        ("z + (1 | one)", r"\(1 \| one\) has one level"),
        ("z + (1 | gappy)", "no label for sample 3"),
        ("s(a)", "holds levels"),
        ("concurrent(z)", "which is a scalar"),
        ("print(z)", "calls none of"),
        ("s(z + 1)", "the name of one column"),
        ("a +", "cannot be read"),
        ("0", "no fixed term"),
    ],
)
def test_errors_name_the_term(formula, message):
    table, y = study()
    table = table.assign(
        twice=2 * table["z"],
        a_again=table["a"],
        one="same",
        gappy=table["a"].mask(table.index == 3),
        nested=table["b"].where(table["a"] != "0", "u"),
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
