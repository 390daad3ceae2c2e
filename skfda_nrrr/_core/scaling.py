"""The spread of a variable, which may fill several columns; and signs of vectors."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .typing import Floats, Ints
from .weights import weighted_mean

# A spread below this share of the values' size is rounding.
_CONSTANT = 1e-13


def spreads(variances: Floats, levels: Floats, variables: Ints) -> Floats:
    """Return, for each column, the root of its variable's summed variances.

    It is 0 for a variable that is constant next to `levels`, the columns' sizes.
    """
    spread = np.sqrt(np.bincount(variables, variances))
    size = np.sqrt(np.bincount(variables, levels**2))
    return np.where(spread > _CONSTANT * size, spread, 0.0)[variables]


def reciprocal(sizes: Any) -> Floats:
    """Return one over each size, and 0 for 0."""
    return 1 / np.where(sizes > 0, sizes, np.inf)


def relative_sizes(sizes: Floats) -> Floats:
    """Divide sizes by their geometric mean. Those that are 0 become 1."""
    usable = sizes > 0
    if not usable.any():
        return np.ones(len(sizes))
    return np.where(usable, sizes / np.exp(np.log(sizes[usable]).mean()), 1.0)


@dataclass(frozen=True, eq=False)
class Scaler:
    """Centres columns, and gives each variable a total variance of 1, or of 0."""

    means: Floats
    sizes: Floats

    @classmethod
    def fit(cls, rows: Floats, variables: Ints, weights: Floats) -> Self:
        means = weighted_mean(rows, weights)
        squares = rows - means
        variances = weights @ np.square(squares, out=squares) / weights.sum()
        return cls(means, spreads(variances, means, variables))

    @classmethod
    def fit_about_zero(cls, rows: Floats, variables: Ints, weights: Floats) -> Self:
        zeros = np.zeros(rows.shape[1])
        return cls(zeros, spreads(weights @ rows**2 / weights.sum(), zeros, variables))

    @property
    def gains(self) -> Floats:
        return reciprocal(self.sizes)

    def __call__(self, rows: Floats) -> Floats:
        centred = rows - self.means
        centred *= self.gains
        return centred


def leading_signs(columns: Floats) -> Floats:
    """Return the sign of each column's largest entry. Results show it as positive."""
    return np.sign(columns[np.abs(columns).argmax(axis=0), np.arange(columns.shape[1])])
