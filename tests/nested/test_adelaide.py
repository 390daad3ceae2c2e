"""The published analysis, and ours, on the real data."""

import numpy as np
import pytest
from skfda.representation.basis import BSplineBasis
from sklearn.pipeline import make_pipeline

from skfda_nrrr import AdditiveExpansion
from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr.datasets import fetch_adelaide

from .references import PUBLISHED_ADELAIDE, adelaide_splits
from .studies import adelaide_error, adelaide_with_gaps, with_trend_and_season


def test_published_loadings(adelaide):
    model = Nested(rank=4, x_rank=1, y_rank=5, **PUBLISHED_ADELAIDE).fit(*adelaide)
    published = [0.22, 0.39, 0.46, 0.52, 0.43, 0.28, 0.25]
    np.testing.assert_allclose(model.x_loadings_[:, 0], published, atol=0.02)


def test_published_selection(adelaide):
    model = Nested(cv=adelaide_splits(), **PUBLISHED_ADELAIDE)
    assert adelaide_error(model, *adelaide) == pytest.approx(0.265, abs=0.01)
    assert (model.rank_, model.x_rank_, model.y_rank_) == (4, 1, 3)


@pytest.mark.slow
def test_defaults_with_and_without_gaps(adelaide):
    X, y = adelaide
    complete = adelaide_error(Nested(), X, y)
    assert complete <= 0.192
    for kind in ("scattered", "blocks"):
        a, b = adelaide_with_gaps(X, y, kind)
        assert adelaide_error(Nested(), a, y, observed=b) <= 1.05 * complete


@pytest.mark.slow
def test_nonlinear_effects_and_covariates(adelaide):
    temperature, y = fetch_adelaide(center=False).data, adelaide[1]
    assert adelaide_error(Nested(), temperature, y) <= 0.145
    regression = Nested(x_basis=BSplineBasis(n_basis=10), n_jobs=2)
    pipeline = make_pipeline(AdditiveExpansion(), regression)
    assert adelaide_error(pipeline, temperature, y) <= 0.095
    assert adelaide_error(pipeline, with_trend_and_season(temperature), y) <= 0.08
