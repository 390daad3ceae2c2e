"""The working covariance of the samples, by restricted maximum likelihood.

At each point the columns have fixed effects, and the noise a variance of its own. The
points share the variance ratios of the random effects, and the ridge of the surfaces,
whose effects count as random too. The points' deviances are added up.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._core.ridge import restricted_deviance
from .._core.spectrum import ROUNDED_EIGENVALUE
from .._core.typing import Floats
from .random_effects import RandomEffects
from .sections import PointDesign, Sections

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
    return np.array(
        [
            np.sum(
                [_of_sections(sections, ridges) for sections in design.sections(k)],
                axis=0,
            )
            for k in responses or range(len(design.observed.values))
        ]
    )


def _of_sections(sections: Sections, ridges: Floats) -> Floats:
    (products, overlap), nuisance = sections.products(), sections.nuisance
    diagonal = np.arange(products.shape[1])
    sizes = products[:, diagonal, diagonal] + np.vecdot(overlap, overlap)
    sizes[:, :-1] = sizes[:, :-1].sum(axis=1, keepdims=True)
    products[:, diagonal, diagonal] += ROUNDED_EIGENVALUE * sizes + 1e-300
    spare, deviances = sections.n_rows - sections.columns.shape[1], []
    # A point that the columns fit to rounding, such as a baseline, has no likelihood.
    unexplained = np.linalg.cholesky(products + overlap @ overlap.mT)[:, -1, -1] ** 2
    has_noise = unexplained > 2 * (ROUNDED_EIGENVALUE * sizes[:, -1] + 1e-300)
    for ridge in ridges:
        shrinkage = nuisance.shrinkage(ridge)
        factor = np.linalg.cholesky(
            products + overlap * shrinkage[:, None] @ overlap.mT
        )
        pivots = factor[:, diagonal, diagonal] ** 2
        logs = np.log(pivots[:, :-1]).sum(axis=1) - np.log(shrinkage).sum(axis=1)
        by_section = restricted_deviance(
            pivots[:, -1], logs + sections.log_determinants, spare
        )
        deviances.append(by_section[(spare > 0) & has_noise].sum())
    return np.array(deviances)
