"""Rank 0, and ranks that are cut only on evidence."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import NestedReducedRankTensorRegression as Tensor
from skfda_nrrr import bootstrap_surfaces, plotting

from ..simulated import grid, waves


@pytest.mark.slow
@pytest.mark.parametrize(("slope", "least", "most"), [(0, 16, 20), (0.4, 0, 0)])
def test_only_noise_gets_rank_zero(slope, least, most):
    rng, n_empty = np.random.default_rng(0), 0
    for _ in range(20):
        x = waves(rng, 60, 2, n_points=20)
        y = slope * x + waves(rng, 60, 2, n_points=20)
        n_empty += Nested().fit(grid(x), grid(y)).rank_ == 0
    assert least <= n_empty <= most


def test_rank_zero_is_the_mean_curve_and_the_covariates():
    rng = np.random.default_rng(0)
    X, dose = grid(waves(rng, 40, 2)), np.arange(40) % 2
    y = waves(rng, 40, n_waves=3) + dose[:, None, None]
    table = pd.DataFrame({"x": X, "dose": dose})
    model = Nested(rank=0, y_smoothing=0).fit(table, grid(y))

    means = np.array([y[dose == k].mean(axis=0) for k in (0, 1)])
    assert_allclose(model.predict(table).data_matrix, means[dose], atol=1e-3)
    assert (model.rank_, model.x_rank_, model.x_loadings_.shape) == (0, 0, (2, 0))
    assert not model.coef_.coefficients.any()
    assert "did not help" in repr(model.summary())
    lower, upper = bootstrap_surfaces(model, table, grid(y), n_resamples=20).pointwise
    assert (lower.data_matrix <= 0).all()
    assert (upper.data_matrix >= 0).all()
    assert plotting.plot_prediction(model, table).axes
    assert plotting.plot_surfaces(model).axes
    for call in lambda: model.transform(table), lambda: plotting.plot_loadings(model):
        with pytest.raises(ValueError, match="rank 0"):
            call()


def test_a_list_of_ranks_may_hold_zero():
    x, y = np.random.default_rng(0).normal(size=(2, 40, 3, 2))
    assert Tensor(rank=[0, 1, 2], alpha=0).fit(x, y).rank_ == 0
    assert Tensor(rank=[0, 1, 2], alpha=0).fit(x, x).rank_ == 2
