"""Equal rows, the order of rows and the names of levels change only what they may."""

from importlib import metadata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.utils.validation import has_fit_parameter

import skfda_nrrr
from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import ScalarOnFunctionRegression as Scalar

from .simulated import grid, waves
from .test_rules import Case, N, X, Y, cases, weighted

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
seeds = st.integers(0, 2**31)
few = settings(max_examples=2)


@cases()
@few
@given(seed=seeds)
def test_equal_rows_are_separate_samples(case, seed):
    """A fit to rows that tie is the limit of fits to rows that nearly do."""
    rng = np.random.default_rng(seed)
    case = Case(clone(case.model).set_params(guesses={"near_copies": False}))
    rows = np.where(rng.random(N) < 0.4, 0, np.arange(N))
    x, y = X[rows], case.y(Y[rows])
    fit = case.fit(case.x(x), y)
    assert fit.guesses_["unit"].nunique() == N
    apart = case.x(x + 1e-9 * rng.normal(size=x.shape))
    ours, expected = (case.predictions(k, y, case.x()) for k in (case.x(x), apart))
    assert_allclose(ours, expected, atol=0.02 * np.std(expected))


@given(seeds, st.sampled_from(["rain", "ratings", "events"]))
def test_subjects_with_equal_curves_give_welchs_error(seed, kind):
    rng, arm = np.random.default_rng(seed), np.arange(200) % 2
    draws = rng.normal(size=(200, 1)) + 0.3 * arm[:, None]
    y = {
        "rain": (draws > 1) * np.exp(rng.normal(size=(200, 6)) / 3),
        "ratings": np.round(3 + draws / 2 + rng.normal(size=(200, 6)) / 3),
        "events": 1.0 * (np.linspace(-1, 1, 10) > draws),
    }[kind]
    model = General(formula="arm").fit(pd.DataFrame({"arm": arm == 1}), grid(y))
    error = model.contrast({"arm": True}, {"arm": False}).standard_error
    welch = np.sqrt((y[::2].var(axis=0, ddof=1) + y[1::2].var(axis=0, ddof=1)) / 100)
    assert_allclose(error.data_matrix.ravel(), welch)


def test_a_weight_gives_a_copys_estimate_but_not_its_error():
    X = pd.DataFrame({"x": grid(waves(np.random.default_rng(0), N)), "z": Y[:, 0, 0]})
    rows, y = np.tile(np.arange(N), 2), Y[:, 1, 0]
    copied = Scalar(alpha=1e-3).fit(X.iloc[rows], y[rows])
    doubled = Scalar(alpha=1e-3).fit(X, y, np.full(N, 2))
    assert_allclose(copied.predict(X), doubled.predict(X), atol=1e-3)
    assert copied.covariate_se_["z"] < 0.75 * doubled.covariate_se_["z"]


@weighted
@few
@given(seed=seeds)
def test_the_order_of_rows_matters_only_through_the_folds(case, seed):
    order = np.random.default_rng(seed).permutation(N)
    moved = Case(clone(case.model))
    if "cv" in case.model.get_params():
        splits, places = list(KFold(3).split(X)), np.argsort(order)
        moved.model.set_params(cv=[(places[a], places[b]) for a, b in splits])
    ours = moved.predictions(case.x(X[order]), case.y(Y[order]), case.x())
    # Random filters take their thresholds from a random subset of the curves.
    slack = 0.2 if "MultiKernel" in type(case.model).__name__ else 1e-3
    assert np.std(ours - case.predictions()) < slack * np.std(ours)


@settings(max_examples=3)
@given(seeds, st.sampled_from(["x + a * z", "x + a + (1 + z | g)"]), st.booleans())
def test_with_a_formula_nothing_depends_on_the_order_of_rows(seed, formula, nonlinear):
    rng = np.random.default_rng(seed)
    x, z, g = waves(rng, 150, n_points=12), rng.normal(size=150), np.arange(150) // 5
    table = pd.DataFrame({"x": grid(x), "z": z, "a": (g % 3).astype(str), "g": g})
    y = grid(np.abs(x) + waves(rng, 30, n_points=12)[g] + rng.normal(size=x.shape))
    results = []
    for order in np.arange(150), rng.permutation(150):
        model = General(formula=formula, nonlinear=nonlinear)
        model.fit(table.iloc[order].reset_index(drop=True), y[order])
        curves = *model.effect_band("a=1"), *model.predict_band(table)
        results.append([model.terms()["p_value"], *(k.data_matrix for k in curves)])
    for ours, expected in zip(*results, strict=True):
        assert_allclose(ours, expected)


@pytest.mark.parametrize(
    "case",
    [*cases(lambda case: not case.takes_arrays).args[1], Case(General(nonlinear=True))],
    ids=lambda case: type(case.model).__name__,
)
@few
@given(names=st.permutations(["a", "b", "c"]))
def test_the_names_of_levels_and_groups_change_nothing(case, names):
    site, group = np.minimum(np.arange(N) % 4, 2), np.arange(N) // 3
    shift = (site * np.sign(X[:, 0, 0]))[:, None, None] * (
        not is_classifier(case.model)
    )
    results = []
    for labels, groups in (["b", "c", "a"], group), (names, (-group).astype(str)):
        table = pd.DataFrame({"x": case.x(), "site": np.array(labels)[site]})
        extras = {"groups": groups} if has_fit_parameter(case.model, "groups") else {}
        results.append(case.predictions(table, case.y(Y + 3 * shift), **extras))
    assert_allclose(*results, atol=1e-3)


def test_a_subset_that_stands_for_all_rows_ignores_their_rhythm():
    rng, n = np.random.default_rng(0), 4002
    x = waves(rng, n + 1000, n_points=8)
    y = x + (1 + 2 * (np.arange(len(x)) % 2))[:, None, None] * rng.normal(size=x.shape)
    band = Nested(cv=3).fit(grid(x[:n]), grid(y[:n])).predict_band(grid(x[n:]))
    held = (band[0].data_matrix < y[n:]) & (y[n:] < band[1].data_matrix)
    assert held.all(axis=(1, 2)).mean() == pytest.approx(0.9, abs=0.03)


def test_a_partial_effect_is_the_mean_prediction_for_any_number_of_values():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2500, 2)), columns=["z", "w"])
    y = (table["z"] ** 2 + 5 * table["w"]).to_numpy()[:, None]
    model = General(nonlinear=True).fit(
        table, grid(y + rng.normal(size=(2500, 4)) / 10)
    )
    for count in 2, 7:
        effect = model.partial_effect("z", n_values=count)
        mean = model.predict(table.assign(z=effect.grid_points[0][0])).data_matrix
        assert_allclose(effect.data_matrix[0, 0], mean.mean(axis=0), atol=0.005)


@cases(lambda case: has_fit_parameter(case.model, "groups"))
def test_groups_reach_the_fit_under_a_search(case):
    groups = pd.MultiIndex.from_arrays([np.arange(N) // 8, np.arange(N) // 4 % 2])
    assert case.fit(groups=groups).guesses_["unit"].nunique() == 12
    search = GridSearchCV(case.model, {"guesses": [True]}, cv=GroupKFold(2))
    with config_context(enable_metadata_routing=True):
        search.fit(case.x(), case.y(), groups=np.arange(N) // 4)
    assert search.best_estimator_.guesses_["unit"].nunique() == 12


@pytest.mark.parametrize("formula", ["1 + (1 | g)", "a * flag + z + (1 | g)"])
def test_polars_needs_no_pyarrow(formula, monkeypatch):
    polars = pytest.importorskip("polars")
    columns = {"a": ["v", "u"] * 24, "flag": (np.arange(N) % 3 == 0).tolist()}
    columns |= {"z": X[:, 0, 0], "g": np.arange(N) // 4}
    expected = pd.DataFrame(columns).astype({"a": pd.CategoricalDtype(["v", "u"])})
    table = polars.DataFrame(columns, schema_overrides={"a": polars.Enum(["v", "u"])})
    for kind in polars.DataFrame, polars.Series:
        for method in "to_pandas", "to_arrow":
            monkeypatch.delattr(kind, method)
    ours, other = (General(formula=formula).fit(k, grid(Y)) for k in (table, expected))
    assert_allclose(
        ours.predict(table).data_matrix, other.predict(expected).data_matrix
    )
    assert ours.terms().equals(other.terms())


def test_the_version_is_the_distributions():
    assert skfda_nrrr.__version__ == metadata.version("skfda-nrrr")
