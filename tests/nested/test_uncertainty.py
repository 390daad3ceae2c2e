"""Bands, the permutation test and the comparison of bases."""

import numpy as np
import pytest
from skfda import FDataGrid
from skfda.representation.basis import BSplineBasis, FourierBasis

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import bootstrap_surfaces, compare_bases, permutation_test
from skfda_nrrr.datasets import make_nested_regression

from ..simulated import UNPENALISED, smooth_problem, thinned
from . import studies

SMALL = {"n_predictors": 5, "n_responses": 5, "rank": 3, "x_rank": 2, "y_rank": 2}


@pytest.mark.slow
def test_surface_bands_cover_with_true_ranks_and_no_penalty():
    settings = {"rank": 3, "x_rank": 2, "y_rank": 2, **UNPENALISED}
    pointwise, whole = studies.surface_coverage(settings, SMALL, 12, 100)
    assert 0.92 <= pointwise <= 0.98
    assert whole >= 0.85


@pytest.mark.slow
def test_surface_bands_cover_under_the_defaults():
    assert studies.surface_coverage({}, SMALL, 8, 100).min() >= 0.9


@pytest.mark.parametrize(
    "units", [{"groups": np.arange(240) // 4}, {"block_length": 12}, {}]
)
@pytest.mark.slow
def test_dependent_samples_widen_the_errors(units):
    """Four near-copies of each sample hold no more information than one."""
    X, y, _ = smooth_problem(60)
    copies = np.arange(240) // 4
    X, y = X[copies], y[copies] * (1 + 0.01 * np.cos(np.arange(240)))
    model = Nested(rank=2, x_rank=1, y_rank=1).fit(X, y)
    naive, aware = (
        bootstrap_surfaces(
            model, X, y, n_resamples=100, **kw
        ).standard_error.data_matrix
        for kw in ({"block_length": 1}, units)
    )
    assert aware.mean() / naive.mean() == pytest.approx(2, abs=0.4)


def test_only_real_loadings_are_stable(model, problem):
    result = bootstrap_surfaces(
        Nested(x_rank=3, rank=3).fit(*problem), *problem, n_resamples=60, n_jobs=2
    )
    assert result.x_loadings.congruence[0] > 0.999 > result.x_loadings.congruence[2]
    errors = result.x_loadings.standard_error.mean(axis=0)
    assert errors[0] < errors[2] / 5
    assert result.x_loadings.overlap == pytest.approx(1)
    with pytest.raises(ValueError, match="not the data that the model was fitted on"):
        bootstrap_surfaces(model, problem[0][:40], problem[1][:40])


@pytest.mark.parametrize("level", [0.8, 0.9])
@pytest.mark.parametrize("tails", [2.5, np.inf])
@pytest.mark.slow
def test_prediction_bands_hold_whole_curves(level, tails):
    held, width_follows_noise = studies.prediction_coverage(level, tails)
    assert held == pytest.approx(level, abs=0.04)
    assert width_follows_noise > 0.9


@pytest.mark.slow
def test_prediction_bands_for_basis_and_sparse_responses():
    X, y, _ = make_nested_regression(1000, n_points=None, random_state=0, **SMALL)
    band = Nested(criterion="bic").fit(X[:400], y[:400]).predict_band(X[400:])
    inside = studies.holds(band, y[400:](band[0].grid_points[0])).all(axis=(1, 2))
    assert inside.mean() == pytest.approx(0.9, abs=0.04)

    X, y, _ = smooth_problem(1000, n_points=200)
    sparse = thinned(y, np.random.default_rng(0))
    lower, upper = Nested(cv=5).fit(X[:400], sparse[:400]).predict_band(X[400:])
    inside = [
        ((low(new.points)[0] <= new.values) & (new.values <= high(new.points)[0])).all()
        for low, high, new in zip(lower, upper, sparse[400:], strict=True)
    ]
    assert np.mean(inside) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("kind", studies.NULL_KINDS)
@pytest.mark.slow
def test_the_permutation_test_keeps_its_size(kind):
    p_values = studies.null_p_values(kind)
    assert 0.02 <= np.mean(p_values <= 0.05) <= 0.085
    assert p_values.mean() == pytest.approx(0.5, abs=0.06)


def test_the_permutation_test_finds_a_weak_effect():
    X, y, _ = smooth_problem(60, noise=8)
    assert permutation_test(Nested(), X, y).p_value <= 0.01


@pytest.mark.parametrize("winner", ["Fourier", "splines"])
@pytest.mark.slow
def test_the_basis_that_suits_the_truth_wins(winner):
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 60)
    shapes = np.exp(-((np.subtract.outer([0, 0.4, 0.9], t) / 0.1) ** 2))
    if winner == "Fourier":
        shapes = np.sin(2 * np.pi * np.outer([1, 3, 5], t))
    scores = rng.normal(size=(80, 3))
    X = FDataGrid(scores @ shapes, t)
    y = FDataGrid(scores[:, ::-1] @ shapes + 0.2 * rng.normal(size=(80, 60)), t)
    bases = {
        "tiny": (BSplineBasis(n_basis=13), BSplineBasis(n_basis=4)),
        "Fourier": FourierBasis(n_basis=13),
        "splines": BSplineBasis(n_basis=13),
    }
    table = compare_bases(Nested(cv=3), X, y, bases, cv=4)
    assert (table.index[0], table.index[-1]) == (winner, "tiny")
    assert table["error"].iloc[0] == pytest.approx(0.2**2, rel=0.15)
    assert table["difference"].iloc[1] > 3 * table["difference_se"].iloc[1] > 0
    assert table.iloc[0][["difference", "difference_se", "rank"]].tolist() == [0, 0, 3]
