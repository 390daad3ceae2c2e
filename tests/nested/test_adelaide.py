"""The published analysis, and ours, on the real data."""

import numpy as np
import pandas as pd
import pytest
from skfda.representation.basis import BSplineBasis
from sklearn.pipeline import make_pipeline

from skfda_nrrr import AdditiveExpansion
from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr.datasets import fetch_adelaide
from skfda_nrrr.metrics import relative_prediction_error

from ..simulated import with_values
from .references import PUBLISHED_ADELAIDE, adelaide_splits


def error_of(model, X, y, observed=None):
    model.fit(X[:400], (y if observed is None else observed)[:400])
    return relative_prediction_error(y[400:], model.predict(X[400:]))


def test_published_loadings(adelaide):
    model = Nested(rank=4, x_rank=1, y_rank=5, **PUBLISHED_ADELAIDE).fit(*adelaide)
    published = [0.22, 0.39, 0.46, 0.52, 0.43, 0.28, 0.25]
    np.testing.assert_allclose(model.x_loadings_[:, 0], published, atol=0.02)


def test_published_selection(adelaide):
    model = Nested(cv=adelaide_splits(), **PUBLISHED_ADELAIDE)
    assert error_of(model, *adelaide) == pytest.approx(0.265, abs=0.01)
    assert (model.rank_, model.x_rank_, model.y_rank_) == (4, 1, 3)


def test_defaults_with_and_without_gaps(adelaide):
    X, y = adelaide
    complete = error_of(Nested(), X, y)
    assert complete <= 0.192
    rng = np.random.default_rng(0)

    def scattered():
        return rng.random((508, 48, 7)) < 0.1

    def blocks():
        since = np.arange(48)[:, None] - rng.integers(43, size=(508, 1, 7))
        return (since >= 0) & (since < 6) & (rng.random((508, 1, 7)) < 0.2)

    for gaps in (scattered, blocks):
        a, b = (with_values(c, np.where(gaps(), np.nan, c.data_matrix)) for c in (X, y))
        assert error_of(Nested(), a, y, observed=b) <= 1.05 * complete


def test_nonlinear_effects_and_covariates(adelaide):
    temperature, y = fetch_adelaide(center=False).data, adelaide[1]
    assert error_of(Nested(), temperature, y) <= 0.145
    regression = Nested(x_basis=BSplineBasis(n_basis=10), n_jobs=2)
    pipeline = make_pipeline(AdditiveExpansion(), regression)
    assert error_of(pipeline, temperature, y) <= 0.095
    angle = 2 * np.pi * np.arange(508) * 7 / 365.25
    table = pd.DataFrame(
        {
            "temperature": temperature,
            "trend": angle,
            "sin": np.sin(angle),
            "cos": np.cos(angle),
        }
    )
    assert error_of(pipeline, table, y) <= 0.08
