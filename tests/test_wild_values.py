"""One value must not decide a fit, and heavy tails are no fault."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import ScalarOnFunctionRegression
from skfda_nrrr._data.inputs import read_input
from skfda_nrrr._data.samples import Samples
from skfda_nrrr._nested import chunks

from .simulated import grid, thinned, waves
from .test_rules import X, Y, cases


@cases()
@pytest.mark.parametrize("side", "xy")
def test_a_wild_value_is_named_and_changes_little(case, side):
    values = (X if side == "x" else Y).copy()
    values[17, 1, 0] = -9999
    given = {side: getattr(case, side)(values)}
    if np.abs(getattr(given[side], "data_matrix", given[side])).max() < 9999:
        return  # A class has no size.
    has_point = not (case.takes_arrays or (side == "y" and case.is_scalar))
    message = "Sample 17 of .* -9999" + " at the point 0.0909" * has_point
    with pytest.warns(UserWarning, match=message) as caught:
        fit = case.fit(**given)
    assert caught[0].filename.endswith("test_rules.py")
    clean = case.fit().score(case.x(), case.y())
    assert fit.score(case.x(), case.y()) > clean - 0.05


@pytest.mark.parametrize("fault", ["several", "whole curve", "irregular", "covariate"])
def test_other_kinds_of_wild_value(fault):
    rng = np.random.default_rng(0)
    x, age = waves(rng, 300, 2), rng.normal(size=300)
    y = x[:, 20, 0] + age + rng.normal(0, 0.1, 300)
    clean = pd.DataFrame({"x": grid(x[200:]), "age": age[200:]})
    x, age = x[:200], age[:200].copy()
    if fault == "several":
        x[[3, 50, 120], [4, 9, 30], 1] = -9999
    elif fault == "covariate":
        age[3] = 999
    else:
        x[3] *= 1000
    curves = thinned(grid(x), rng, 20, 30) if fault == "irregular" else grid(x)
    with pytest.warns(UserWarning, match=r"Sample (3|50|120) of X"):
        model = ScalarOnFunctionRegression().fit(
            pd.DataFrame({"x": curves, "age": age}), y[:200]
        )
    assert model.score(clean, y[200:]) > 0.97


def test_a_wild_value_in_a_chunk(monkeypatch):
    monkeypatch.setattr(chunks, "_RESERVOIR_SAMPLES", (40, 40))
    x = waves(np.random.default_rng(0), 400)
    y, wild, model = x[:, ::-1], x.copy(), Nested(cv=3)
    wild[250, 7] = 1e5
    with pytest.warns(UserWarning, match="Sample 250 of X"):
        model.fit_chunks(
            (grid(wild[k : k + 50]), grid(y[k : k + 50])) for k in range(0, 400, 50)
        )
    assert model.score(grid(x), grid(y)) > 0.99
    assert clone(model).fit(grid(x), grid(y)).score(grid(x), grid(y)) > 0.99


@pytest.mark.parametrize("n", [20, 200])
def test_heavy_tails_and_rare_events_stay_quiet(n):
    rng, n_warned = np.random.default_rng(0), 0
    for _ in range(50):
        prices = np.exp(1.5 * waves(rng, n))
        rain = rng.gamma(0.3, 10, prices.shape) * (rng.random(prices.shape) < 0.2)
        x = np.dstack([prices, rain, rng.standard_t(2, prices.shape)])
        y = np.column_stack([rng.lognormal(0, 1.5, n), np.arange(n) == 3])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            Samples.of(read_input(grid(x), "X"), read_input(y, "y"))
        n_warned += len(caught)
    assert n_warned <= 1
