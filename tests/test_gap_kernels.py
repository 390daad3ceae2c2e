"""The kernels that fit one curve at a time, against their slow twins."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from skfda_nrrr._data import gaps
from skfda_nrrr._data.gaps import grid_posteriors


def draw(seed):
    """Return a design, and six curves at some of its points."""
    rng = np.random.default_rng(seed)
    design, sizes = rng.normal(size=(12, rng.integers(1, 6))), rng.integers(1, 13, 6)
    index = [np.sort(rng.choice(12, size, replace=False)) for size in sizes]
    values = [rng.normal(size=size) for size in sizes]
    flat = np.append(0, sizes.cumsum()), np.concatenate(index), np.concatenate(values)
    return rng, design, zip(index, values, strict=True), flat


@given(st.integers(0, 999))
def test_posteriors_are_gaussian_conditioning(seed):
    rng, design, curves, flat = draw(seed)
    weights, terms = rng.random(6), []
    draws = np.tile(np.eye(design.shape[1]), (6, 1, 1))
    for index, values in curves:
        rows = design[index]
        spread = rows @ rows.T + np.eye(len(rows))
        gain = rows.T @ np.linalg.inv(spread)
        density = multivariate_normal(cov=spread).logpdf(values)
        terms.append(
            (
                gain @ values,
                np.eye(design.shape[1]) - gain @ rows,
                np.sum((values - rows @ gain @ values) ** 2),
                -2 * density - len(rows) * np.log(2 * np.pi),
            )
        )
    means, *others = zip(*terms, strict=True)
    expected = [means, *(np.tensordot(weights, part, 1) for part in others)]
    table = np.full((6, 12), np.nan)
    table[np.repeat(range(6), np.diff(flat[0])), flat[1]] = flat[2]
    for results in (
        gaps.posteriors(design, *flat, weights, draws),
        grid_posteriors(design, table, weights),
    ):
        for actual, own in zip(results, expected, strict=True):
            assert_allclose(actual, own, atol=1e-10)
    assert_allclose(draws.mT @ draws, others[0], atol=1e-10)


@given(st.integers(0, 999))
def test_least_squares_fits_the_curves_that_determine_it(seed):
    rng, design, curves, flat = draw(seed)
    widths = rng.uniform(0.5, 1, len(flat[2]))
    actual = np.full((6, design.shape[1]), np.nan)
    gaps.least_squares(design, *flat, widths, 0.5, actual)
    roots = np.split(np.sqrt(widths), flat[0][1:-1])
    for fitted, (index, values), root in zip(actual, curves, roots, strict=True):
        rows = root[:, None] * design[index]
        expected = np.linalg.lstsq(rows, root * values)[0]
        is_determined = np.linalg.eigvalsh(rows.T @ rows)[0] > 0.5
        assert_allclose(fitted, expected if is_determined else np.nan, atol=1e-10)
