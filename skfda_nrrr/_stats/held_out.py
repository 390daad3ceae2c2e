"""What held-out errors say: their size, their quantiles, and which fit is better.

Samples in a group count for as many as the likeness of their errors allows.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from .._core.parameters import check_level
from .._core.scaling import reciprocal
from .._core.typing import Floats, Ints
from .._core.weights import Weights, weighted_quantile
from .._data.differences import Comparison, explained_share
from .._data.quadrature import length


def effective_size(errors: Floats, units: Ints) -> float:
    return float(independent_shares(errors, units).sum())


def independent_shares(errors: Floats, units: Ints) -> Floats:
    """Return what each sample counts for, 1 / (1 + (m - 1) ρ), given (samples, any)
    errors whose correlation is ρ within units of m samples (Kish, 1965).
    """
    codes, n = pd.factorize(units)[0], len(units)
    if not 1 < len(sizes := np.bincount(codes)) < n:
        return np.ones(n)
    errors = errors.reshape(n, -1) - errors.reshape(n, -1).mean(axis=0)
    means = pd.DataFrame(errors).groupby(codes).mean().to_numpy()
    within = np.sum((errors - means[codes]) ** 2) / (n - len(sizes))
    between = max(np.sum(sizes @ means**2) - (len(sizes) - 1) * within, 0)
    between /= n - sizes @ sizes / n
    correlation = between / max(between + within, 1e-300)
    return 1 / (1 + (sizes[codes] - 1) * correlation)


@dataclass(frozen=True, eq=False)
class Calibration:
    """The sizes of held-out errors, of which a conformal band takes a quantile."""

    sizes: Floats
    weights: Floats
    n_samples: int
    n_effective: float

    @classmethod
    def of(cls, sizes: Floats, weights: Weights, errors: Floats) -> Self:
        """Take each sample's size, and its signed (samples, any) errors."""
        shares = independent_shares(errors, weights.units)
        return cls(sizes, weights.values * shares, len(sizes), float(shares.sum()))

    def quantile(self, level: float) -> float:
        """Return the size that a new sample, of a new group, stays below with this
        probability. Groups widen it as they would a t interval.
        """
        check_level(level)
        place = np.ceil(level * (self.n_samples + 1) - 1e-9)
        if place > self.n_samples:
            needed = int(np.ceil(level / (1 - level) - 1e-9))
            raise ValueError(
                f"level={level} needs at least {needed} held-out samples, and the fit "
                f"had {self.n_samples}. Lower the level, or fit on more samples."
            )
        return self.at_share(place / self.n_samples, level)

    def at_share(self, share: float, level: float) -> float:
        counts = np.maximum([self.n_effective, self.n_samples], 2)
        widths = special.stdtrit(counts - 1, (1 + level) / 2) * np.sqrt(1 + 1 / counts)
        return float(
            weighted_quantile(self.sizes, self.weights, share) * widths[0] / widths[1]
        )


@dataclass(frozen=True, eq=False)
class HeldOutSizes:
    """Intervals for arrays of numbers."""

    errors: Floats  # (samples, values)
    weights: Weights

    def margins(self, level: float, simultaneous: bool = False) -> Floats:
        """Return half-widths that hold each value of a new sample, or all at once."""
        if not simultaneous:
            each = (Calibration.of(np.abs(k), self.weights, k) for k in self.errors.T)
            return np.array([calibration.quantile(level) for calibration in each])
        spread = self.weights.values @ np.abs(self.errors)
        errors = self.errors * reciprocal(spread)
        return spread * Calibration.of(
            np.abs(errors).max(axis=1), self.weights, errors
        ).quantile(level)


def mixture_share(errors: Floats, others: Floats, units: Ints) -> tuple[float, float]:
    """Return the other fit's share in the mixture of least held-out error (Breiman,
    1996), and its standard error. Both fits' errors are weighted, and (..., samples).
    """
    change = errors - others
    improvements, sizes = (
        np.bincount(units, np.nansum((part * change).reshape(-1, len(units)), axis=0))
        for part in (errors, change)
    )
    share = improvements.sum() / (total := sizes.sum() or 1.0)
    return float(share), float(np.linalg.norm(improvements - share * sizes) / total)


def error_lines(
    cases: Mapping[str, tuple[Comparison | tuple[Floats, Floats], Floats]],
) -> dict[str, str]:
    """Describe, under each label, weighted curves or (observed, predicted) rows.

    All have one baseline, the mean curve, as `score` has.
    """
    lines = {}
    for label, (compared, weights) in cases.items():
        if isinstance(compared, Comparison):
            share = 1 - explained_share([compared], weights)
            squares = compared.integrate(compared.errors**2).mean(axis=1)
            square = np.average(squares, weights=weights) / length(
                compared.observed.span
            )
        else:
            values, predicted = compared
            square, total = (
                np.average(np.mean((values - fit) ** 2, axis=1), weights=weights)
                for fit in (predicted, np.average(values, 0, weights))
            )
            share = square / total if total else float(square > 0)
        lines[label] = (
            f"RMSE {np.sqrt(square):.4g}, {share:.1%} of the mean curve's squared "
            f"error (R² = {1 - share:.3f})"
        )
    return lines
