"""What the data do not determine gets an infinite band, and no p-value."""

import numpy as np
import pandas as pd
import pytest

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import PrincipalComponentRegression as Components
from skfda_nrrr import ScalarOnFunctionClassifier as Classifier
from skfda_nrrr import ScalarOnFunctionRegression as Scalar

from .simulated import grid


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    z, free = rng.normal(size=(2, 60))
    return pd.DataFrame({"z": z, "twice": 2 * z, "constant": 2.0, "free": free})


@pytest.mark.parametrize("model", [Scalar, Components, Classifier])
def test_aliased_covariates_of_a_scalar_model(table, model):
    rng = np.random.default_rng(1)
    y = table["z"] + rng.normal(size=60)
    X = pd.DataFrame(dict(table, x=grid(rng.normal(size=(60, 20)))))
    fitted = model().fit(X, y > 0 if model is Classifier else y)
    terms = fitted.summary().sections["Scalar terms"].loc[table.columns]
    assert np.isinf(terms["std. error"]).tolist() == [True, True, True, False]
    assert terms["p-value"].isna().tolist() == [True, True, True, False]


def test_aliased_covariates_of_curves(table):
    model = General().fit(table, grid(np.random.default_rng(1).normal(size=(60, 20))))
    assert model.terms()["p_value"].isna().tolist() == [True, True, True, False]
    assert np.isinf(model.effect_band("constant")[1].data_matrix).all()


def test_points_with_no_residual(table):
    y = np.random.default_rng(1).normal(size=(60, 20))
    y[3:, 15:] = np.nan
    upper = General().fit(table[["z", "free"]], grid(y)).effect_band("z")[1]
    assert np.isinf(upper.data_matrix.ravel()).tolist() == [False] * 15 + [True] * 5


def test_the_test_of_a_whole_model_keeps_residuals(table):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"z": table["z"][:6], "x": grid(rng.normal(size=(6, 20)))})
    assert Scalar().fit(X, 100 * X["z"] + rng.normal(size=6)).p_value_ < 0.05
