"""Bands hold their level for each random structure and family, in real residuals."""

import pytest

from . import designed

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("data_folder")]


@pytest.mark.parametrize("study", designed.STUDIES)
def test_bands_hold_their_level(study):
    figures = designed.coverage(study, range(60))
    assert 0.92 < figures["pointwise"] < 0.985
    assert figures["simultaneous"] > 0.85  # 0.92, less two standard errors.
    assert figures["slope"] == pytest.approx(1, abs=0.12)


def test_pairwise_comparisons_hold_their_error_rate():
    assert designed.pairwise_error_rate(range(100)) <= 0.1


@pytest.mark.parametrize("design", designed.SMALL)
def test_small_studies_keep_their_size_and_most_of_the_power(design):
    figures = designed.power(*designed.SMALL[design], range(150))
    assert figures["size"] < 0.1
    assert figures["power"] > 0.55 * figures["classical power"]
