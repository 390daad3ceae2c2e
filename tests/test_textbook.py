"""Every linear estimator against the textbook, on effects planted in real residuals.

Each design is drawn equally often with each kind of noise. The bounds are the targets
of the manual, widened by three standard errors of the simulation.
"""

import numpy as np
import pytest

from skfda_nrrr import PrincipalComponentRegression as Components

from . import textbook
from .textbook import DESIGNS, NOISES, General, Nested, Scalar, by_noise

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("data_folder"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
# The textbook's band is too narrow in the first, and assumes equal variances where a
# few samples carry the estimate in the others.
WIDER = {
    (textbook.a_small_noisy_arm, 30): 2.6,
    (textbook.a_number, 10): 1.3,
    (textbook.a_concurrent_curve, 30): 1.3,
    (textbook.beside_a_curve, 60): 1.3,
    (textbook.sparse, 200): 1.2,
}
OF_NUMBERS = [own for own in DESIGNS if own[0] not in textbook.ONLY_CURVES]


def slack(n_draws):
    return 3 * np.sqrt(0.05 * 0.95 / (len(NOISES) * n_draws))


def name(value):
    return getattr(value, "__name__", None)


@pytest.mark.parametrize(("design", "n"), DESIGNS, ids=name)
def test_the_general_model(design, n):
    table = by_noise(textbook.curve_figures, design, n, 48, General)
    assert 0.93 < table["pointwise"].mean() < 0.98
    assert table["simultaneous"].mean() > 0.92 - slack(48)
    assert table["size"].mean() < 0.05 + slack(48)
    assert table["width"].drop("white").max() < WIDER.get((design, n), 1.15)
    assert table["error"].max() < (1.5 if design is textbook.beside_a_curve else 1.05)


@pytest.mark.parametrize("size", textbook.SIZES[:3])
def test_white_noise_is_smoothed_away(size):
    seeds = range(textbook.SIZES.index(size), 160, len(textbook.SIZES))
    assert textbook.curve_figures(textbook.two_arms, 40, "white", seeds)["error"] < 0.25


@pytest.mark.parametrize(
    ("design", "n"), [DESIGNS[k] for k in (1, 4, 6, 8, 9)], ids=name
)
def test_the_nested_models_covariates(design, n):
    table = by_noise(textbook.curve_figures, design, n, 12, Nested)
    assert 0.92 < table["pointwise"].mean() < 0.99
    assert table["simultaneous"].mean() > 0.92 - slack(12)


@pytest.mark.parametrize("model", [Scalar, Components])
@pytest.mark.parametrize(("design", "n"), OF_NUMBERS, ids=name)
def test_the_scalar_models(design, n, model):
    table = by_noise(textbook.number_figures, design, n, 40, model)
    assert table["pointwise"].mean() > 0.95 - slack(40)
    assert not table["size"].mean() > 0.05 + slack(40)
