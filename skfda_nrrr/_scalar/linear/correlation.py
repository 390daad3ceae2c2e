"""The correlation of a scalar response's errors, in groups or between neighbours."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import matmul_toeplitz
from scipy.sparse import csr_array

from ..._core.typing import Floats, Ints
from ..._core.weights import Weights
from ..._stats.dependence import SerialDependence, group_variances
from .ridge import ResponsePath, RidgePath


@dataclass(frozen=True, eq=False)
class Correlation:
    """Among distinct samples: `value` within a unit or, without units, at lag 1."""

    value: float
    units: Ints | None
    size: int

    @classmethod
    def of(cls, residuals: Floats, weights: Weights) -> Self:
        used = weights.distinct
        own, pooled = residuals[used], weights.pooled[used]
        if weights.labels is None:
            return cls(
                SerialDependence.of(own * np.sqrt(pooled)).correlation, None, len(used)
            )
        units = pd.factorize(weights.units[used])[0]
        between, within = group_variances(own[:, None], pooled, units)
        return cls(between / max(between + within, 1e-300), units, len(used))

    @property
    def effective_size(self) -> int:
        """How many independent samples would give as precise a mean, of groups."""
        assert self.units is not None
        sizes = np.bincount(self.units)
        return round(np.sum(sizes / (1 + (sizes - 1) * self.value)))

    def times(self, columns: Floats) -> Floats:
        """Return the correlation matrix times some columns."""
        if self.units is None:
            return matmul_toeplitz(self.value ** np.arange(self.size), columns)
        members = csr_array((np.ones(self.size), (self.units, np.arange(self.size))))
        return (1 - self.value) * columns + self.value * (members @ columns)[self.units]

    @property
    def sum_of_squares(self) -> float:
        """That of the correlation matrix's entries."""
        if self.units is None:
            lags = np.arange(1, self.size)
            return float(
                self.size + 2 * (self.size - lags) @ self.value ** (2.0 * lags)
            )
        sizes = np.bincount(self.units)
        return float(self.size + self.value**2 * (sizes @ (sizes - 1)))


def with_effective_size(path: RidgePath, responses: Floats) -> Weights:
    """Count a path's units for what the likeness of their held-out errors allows."""
    sizes = []
    for y in responses.T:
        response = ResponsePath(path, y)
        alpha = response.best("loo", response.candidates("reml")[::-4][::-1])
        errors = Correlation.of(response.held_out(alpha), path.weights)
        sizes.append(errors.effective_size)
    return replace(path.weights, effective=max(min(sizes), path.n_free + 2))


def serial_inflation(
    errors: Floats, rows: Floats, weights: Weights
) -> tuple[float, float]:
    """Return the factor on standard errors that neighbours' alike errors and predictors
    cost, and the errors' correlation if it matters. `errors` are of distinct samples.
    """
    if weights.labels is not None:
        return 1.0, 0.0
    own, shared = (
        SerialDependence.of(values).correlation
        for values in (errors, rows[weights.distinct])
    )
    return float(np.sqrt((1 + own * shared) / (1 - own * shared))), own * (shared > 0)
