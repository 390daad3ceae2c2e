"""The working covariance of the samples, by restricted maximum likelihood.

At each point the columns have fixed effects, and the noise a variance of its own. The
points share the variance ratios of the random effects, and the ridge of the surfaces,
whose effects count as random too. The points' deviances are added up.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._core.ridge import restricted_deviance
from .._core.spectrum import ROUNDED_EIGENVALUE, stacked_product
from .._core.typing import Floats
from .random_effects import RandomEffects
from .sections import PointDesign, Products

# Where every point needs a decomposition of its own, so many stand for all.
_FEW_POINTS = 16


def likeliest_ridges(
    design: PointDesign, ridges: Floats, responses: Sequence[int] | None = None
) -> tuple[Floats, Floats]:
    """Return the best of some ridges for each response, and its deviance."""
    design = design if design.is_complete else design.thinned(_FEW_POINTS)
    deviances = _deviances(design, ridges, responses)
    largest_best = ridges[::-1][deviances[:, ::-1].argmin(axis=1)]
    return largest_best, deviances.min(axis=1)


def likeliest_effects(design: PointDesign, ridges: Floats) -> RandomEffects:
    """Return the random effects, with their variance ratios."""
    n_responses = len(design.observed.values)
    few = design.thinned(-(-_FEW_POINTS // n_responses))
    n_points = few.observed.n_sections * few.observed.n_splines * n_responses

    def deviance(random: RandomEffects) -> float:
        deviances = _deviances(replace(few, random=random), ridges)
        return float(deviances.min(axis=1).sum() / n_points)

    assert design.random is not None
    return design.random.likeliest(deviance)


def _deviances(
    design: PointDesign, ridges: Floats, responses: Sequence[int] | None = None
) -> Floats:
    """Return the (responses, ridges) deviances."""
    responses = responses or range(len(design.observed.values))
    sets = [responses] if design.is_complete else [[k] for k in responses]
    totals = [sum(_of_sections(k, ridges) for k in design.products(s)) for s in sets]
    return np.vstack(totals)


def _of_sections(products: Products, ridges: Floats) -> Floats:
    xx, _, yy = products.at(np.inf)
    sizes = np.einsum("sii->s", xx)[:, None, None]
    floor = (ROUNDED_EIGENVALUE * sizes + 1e-300) * np.eye(xx.shape[1])
    rounding = ROUNDED_EIGENVALUE * yy + 1e-300
    spare = (products.n_rows - xx.shape[1])[:, None]

    def fit(ridge: float) -> tuple[Floats, Floats]:
        """Return the penalised sums of squares, and the log determinants."""
        xx, yx, yy = products.at(ridge)
        root = np.linalg.inv(np.linalg.cholesky(xx + floor))
        fitted = np.sum(stacked_product(yx, root.mT) ** 2, axis=2)
        logs = -2 * np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)
        logs = logs - np.log(products.nuisance.shrinkage(ridge)).sum(axis=1)
        rss = np.maximum(yy - fitted, 0) + rounding
        return rss, (logs + products.log_determinants)[:, None]

    # A point that the columns fit to rounding, such as a baseline, has no likelihood.
    counts = (spare > 0) & (fit(np.inf)[0] > 2 * rounding)
    deviances = [restricted_deviance(*fit(ridge), spare) for ridge in ridges]
    return np.sum(deviances, axis=1, where=counts).T
