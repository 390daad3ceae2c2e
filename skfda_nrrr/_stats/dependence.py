"""How much each sample resembles the one before it, measured on residuals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from .._core.typing import Floats, Ints
from .._core.weights import Weights

_SIGNIFICANT = 2.0  # Standard errors.
_MOST_CORRELATED = 0.98
_LEAST_BLOCKS = 8
_LEAST_SAMPLES = 12


@dataclass(frozen=True)
class SerialDependence:
    """The residuals' correlation at lag 1, and the factor by which all lags together
    raise the variance of a mean.
    """

    correlation: float
    inflation: float
    n_samples: int

    @classmethod
    def of(cls, residuals: Floats) -> Self:
        """Measure (samples, ...) residuals. Dependence within chance counts as none."""
        n = len(residuals)
        rows = residuals.reshape(n, -1)
        if n < _LEAST_SAMPLES or not np.ptp(rows, axis=0).any():
            return cls.none(n)
        rows = (rows - rows.mean(axis=0)) / np.abs(rows).max()
        products, total = (
            np.einsum("ij,ij->i", rows[1:], rows[:-1]),
            np.vdot(rows, rows),
        )
        first, error = products.sum() / total + 1 / n, np.linalg.norm(products) / total
        # Samples that were sorted by a response are no time series.
        steps = np.diff(rows, axis=0)
        is_monotone = rows.shape[1] == 1 and (steps.min() >= 0 or steps.max() <= 0)
        if first <= _SIGNIFICANT * error or is_monotone:
            return cls.none(n)
        # A sample's correlation falls short by about this much.
        first = min(first + 3 * first / n, _MOST_CORRELATED)
        inflation = 1.0
        for lag in range(1, n // 4):
            own = np.vdot(rows[lag:], rows[:-lag]) / total
            if own <= error or lag > 200:
                break
            inflation += 2 * own
        return cls(float(first), max(inflation, (1 + first) / (1 - first)), n)

    @classmethod
    def none(cls, n_samples: int) -> Self:
        return cls(0.0, 1.0, n_samples)

    @property
    def effective_size(self) -> float:
        """How many independent samples would give as precise a mean."""
        return self.n_samples / self.inflation

    @property
    def block_length(self) -> int:
        """How many consecutive samples are nearly independent of the next so many."""
        if not self.correlation:
            return 1
        wanted = int(np.ceil(2 * self.inflation))
        return max(1, min(wanted, self.n_samples // _LEAST_BLOCKS))

    def blocks(self) -> Ints:
        """Return each sample's block."""
        return np.arange(self.n_samples) // self.block_length

    def whiten(self, rows: Floats) -> Floats:
        """Take from each row what the one before it predicts."""
        white = rows.copy()
        white[1:] -= self.correlation * rows[:-1]
        white[0] *= np.sqrt(1 - self.correlation**2)
        return white

    def describe(self) -> dict[str, str]:
        if not self.correlation:
            return {"Serial dependence": "none found"}
        return {
            "Serial dependence": f"correlation {self.correlation:.2f} between "
            f"neighbours; block length {self.block_length}, effective sample size "
            f"{self.effective_size:.0f}"
        }


def is_sorted(responses: Floats) -> bool:
    """Tell whether (samples, columns) responses come class by class, or count by count.

    Neighbours' errors are then alike, but the samples are no time series.
    """
    n_runs = 1 + int(np.diff(responses, axis=0).any(axis=1).sum())
    return n_runs <= len(responses) / 2 and n_runs <= 2 * len(
        np.unique(responses, axis=0)
    )


def dependence_of(residuals: Floats, groups: np.ndarray | None) -> SerialDependence:
    """Groups, where given, are the independent units, so their order is ignored."""
    if groups is None:
        return SerialDependence.of(residuals)
    return SerialDependence.none(len(residuals))


def pooled_units(labels: np.ndarray, most: int) -> Ints:
    """Number some units from 0, joining neighbours until there are at most so many."""
    codes = pd.factorize(labels)[0]
    return codes * min(most, codes.max() + 1) // (codes.max() + 1)


def group_variances(
    residuals: Floats, weights: Floats, groups: Ints
) -> tuple[float, float]:
    """Return the variances between and within groups, summed over columns."""
    totals, n = np.bincount(groups, weights), len(groups)
    if not 1 < len(totals) < n:
        return 0.0, float(np.sum(np.var(residuals, axis=0)))
    means = csr_array((weights / totals[groups], (groups, np.arange(n)))) @ residuals
    within = np.sum(weights @ (residuals - means[groups]) ** 2) / (n - len(totals))
    spread = np.sum(totals @ (means - np.average(means, 0, totals)) ** 2)
    reach = totals.sum() - totals @ totals / totals.sum()
    between = max(spread - (len(totals) - 1) * within, 0) / reach
    return float(between), float(within * n / totals.sum())


def describe_units(
    weights: Weights, groups: np.ndarray | None, residuals: Floats
) -> dict[str, str]:
    """Return the line of a summary on how the distinct samples depend on each other."""
    if groups is not None:
        return {"Groups": f"{len(pd.unique(groups)):,}"}
    if weights.labels is not None:
        return {"Near-copies": f"the samples form {weights.n_units:,} units"}
    return SerialDependence.of(residuals).describe()


def describe_samples(
    weights: Weights, groups: np.ndarray | None, residuals: Floats
) -> dict[str, str]:
    """Return the same with the number of distinct samples, and what they count for."""
    lines = {"Samples": f"{len(weights.distinct):,}"}
    lines |= describe_units(weights, groups, residuals)
    if weights.effective:
        lines["Effective sample size"] = f"{weights.effective:,}"
    return lines
