"""A fitted linear smoother, and the standard columns that it works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._typing import Floats
from ._sample import Sample

# A spread below this share of the values' size is rounding.
_CONSTANT = 1e-13


@dataclass(frozen=True, eq=False)
class Columns:
    """Centres a design, and gives each block of columns a total variance of 1."""

    means: Floats
    sizes: Floats  # Infinite for a constant block, which turns it to zeros.

    @classmethod
    def fit(cls, design: Floats, widths: Sequence[int], sample: Sample) -> Self:
        means = sample.mean(design)
        blocks = np.repeat(np.arange(len(widths)), widths)
        variances = np.bincount(blocks, sample.mean((design - means) ** 2))
        varies = variances > _CONSTANT**2 * np.bincount(blocks, means**2)
        return cls(means, np.where(varies, np.sqrt(variances), np.inf)[blocks])

    def __call__(self, design: Floats) -> Floats:
        return (design - self.means) / self.sizes


def relative_sizes(sizes: Floats) -> Floats:
    """Divide sizes by their geometric mean. Those that are 0 or infinite become 1."""
    usable = np.isfinite(sizes) & (sizes > 0)
    if not usable.any():
        return np.ones(len(sizes))
    return np.where(usable, sizes / np.exp(np.log(sizes[usable]).mean()), 1.0)


@dataclass(frozen=True, eq=False)
class LinearFit:
    """One response's fit on standard columns.

    The coefficients are `directions` times uncorrelated estimates, each with a
    standard error in units of the noise at weight 1.
    """

    level: float  # The prediction at the columns' means.
    coef: Floats
    directions: Floats  # (columns, estimates)
    sampling_errors: Floats
    posterior_errors: Floats  # These also cover the bias that the penalty causes.
    hat_errors: Floats  # The same, but 0 for directions that the data do not have.
    total_weight: float
    df: float
    residual_df: float
    unit_noise: float  # The standard deviation of an error of weight 1.
    noise: float  # That of an error of average weight.

    def predict(self, rows: Floats) -> Floats:
        return self.level + rows @ self.coef

    def covariance_root(self, bayesian: bool) -> Floats:
        """Return R such that the coefficients' covariance is R R'."""
        errors = self.posterior_errors if bayesian else self.sampling_errors
        return self.directions * (self.unit_noise * errors)

    def standard_errors(self, rows: Floats, bayesian: bool = True) -> Floats:
        """Return the standard errors of the predicted means."""
        spread = np.linalg.norm(rows @ self.covariance_root(bayesian), axis=1)
        return np.hypot(spread, self.unit_noise / np.sqrt(self.total_weight))

    def hat_matrix(self, rows: Floats, weights: Floats) -> Floats:
        """Return the map from the training responses to their fitted values."""
        root = rows @ (self.directions * self.hat_errors)
        hat = root @ root.T
        hat += 1 / self.total_weight
        hat *= weights
        return hat
