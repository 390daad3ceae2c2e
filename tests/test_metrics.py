import numpy as np
import pytest
from skfda import FDataBasis, FDataGrid
from skfda.representation.basis import MonomialBasis

from skfda_nrrr import metrics

from .simulated import thinned

# The curves t and 3t on (0, 2), whose mean is 2t; ∫ t² = 8/3.
TRUE = FDataBasis(MonomialBasis(domain_range=(0, 2), n_basis=2), [[0, 1], [0, 3]])
FORMS = {
    "basis": lambda curves: curves,
    "grid": lambda curves: curves.to_grid(np.linspace(0, 2, 401)),
    "uneven": lambda curves: curves.to_grid(2 * np.linspace(0, 1, 500) ** 2),
}


@pytest.mark.parametrize("true_form", FORMS)
@pytest.mark.parametrize("predicted_form", FORMS)
def test_known_integrals(true_form, predicted_form):
    true, predicted = FORMS[true_form](TRUE), FORMS[predicted_form](TRUE * 0.5)
    ise = metrics.integrated_squared_error
    assert ise(true, predicted) == pytest.approx(1.25 * 8 / 3, rel=1e-4)
    assert ise(true, predicted, sample_weight=[3, 1]) == pytest.approx(2, rel=1e-4)
    assert metrics.relative_prediction_error(true, predicted) == pytest.approx(0.25)
    assert metrics.r2_score(true, predicted) == pytest.approx(-0.25)


def test_relative_error_is_the_papers_sums():
    true, predicted = np.random.default_rng(0).normal(size=(2, 5, 9, 3))
    ratios = ((true - predicted) ** 2).sum(axis=(1, 2)) / (true**2).sum(axis=(1, 2))
    curves = (FDataGrid(values, range(9)) for values in (true, predicted))
    assert metrics.relative_prediction_error(*curves) == pytest.approx(ratios.mean())


def test_gaps_neither_add_nor_hide_error():
    rng = np.random.default_rng(0)
    true = FDataGrid(rng.normal(size=(20, 200)), np.linspace(0, 3, 200))
    gappy = true.copy(
        data_matrix=np.where(rng.random((20, 200, 1)) < 0.4, np.nan, true.data_matrix)
    )
    for observed in (gappy, thinned(true, rng)):
        span = 3 if observed is gappy else np.ptp(observed.points)
        error = metrics.integrated_squared_error(observed, true + 2)
        assert error == pytest.approx(4 * span)
        assert metrics.integrated_squared_error(observed, observed) == 0
    with pytest.raises(ValueError, match="y_pred has gaps"):
        metrics.r2_score(true, gappy)


def test_r2_is_finite_where_a_point_has_no_variance():
    true = FDataGrid([[0, 1, 0], [0, 3, 0]], [0, 1, 2])
    assert metrics.r2_score(true, true + 0.5) == pytest.approx(0.5)


def test_mismatches_are_refused():
    true = FORMS["grid"](TRUE)
    with pytest.raises(ValueError, match="2 samples and y_pred has 1"):
        metrics.r2_score(true, true[:1])
    with pytest.raises(ValueError, match="different domains"):
        metrics.r2_score(true, FDataGrid(true.data_matrix, np.linspace(0, 1, 401)))
