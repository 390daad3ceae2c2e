"""The weights of samples, and how many observations they amount to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .numbers import as_floats
from .typing import Floats, Hashes, Ints

_HEAVIEST = 1e50


@dataclass(frozen=True, eq=False)
class Weights:
    """Multipliers of the samples' squared errors.

    Samples that repeat both X and y are one observation with their summed weight. So
    a weight of 2 equals a copy, and neither makes a result look more certain.
    """

    values: Floats
    fingerprints: Hashes  # Equal for copies.
    labels: Ints | None = None  # Of groups or of near-copies, where there are any.
    effective: int | None = None  # The sample size, if it is less for their likeness.
    in_order: bool = True  # Whether the samples may be a time series.

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.fingerprints for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.values)

    def take(self, samples: Ints) -> Self:
        labels = None if self.labels is None else self.labels[samples]
        own = self.values[samples], self.fingerprints[samples]
        return type(self)(*own, labels, in_order=self.in_order)

    def in_units(self, labels: np.ndarray) -> Self:
        """Return the same weights, for samples that are left out in these units."""
        return replace(self, labels=pd.factorize(labels)[0])

    @property
    def units(self) -> Ints:
        """A number for each sample, shared by those that are left out together."""
        return self.observations if self.labels is None else self.labels

    @property
    def n_units(self) -> int:
        return len(np.unique(self.units[self.values > 0]))

    def times(self, factors: Floats) -> Self:
        return replace(self, values=self.values * factors)

    @cached_property
    def observations(self) -> Ints:
        """A number for each sample, shared by its copies."""
        return pd.factorize(self.fingerprints)[0]

    @cached_property
    def distinct(self) -> Ints:
        """The first sample of each observation that has a positive weight."""
        used = np.flatnonzero(self.values)
        return np.sort(used[np.unique(self.observations[used], return_index=True)[1]])

    @property
    def size(self) -> int:
        """The sample size: the number of observations with a positive weight."""
        return self.effective or len(self.distinct)

    @property
    def pooled(self) -> Floats:
        """The weight of each sample together with its copies."""
        totals = np.bincount(self.observations, self.values).astype(np.float64)
        return totals[self.observations]

    @property
    def relative(self) -> Floats:
        """The weights, scaled to sum to the sample size."""
        return self.values * (self.size / self.values.sum())

    def mean(self, rows: Floats) -> Any:
        return weighted_mean(rows, self.values)


def read_weights(sample_weight: ArrayLike | None, n_samples: int) -> Floats:
    """Return one finite, non-negative weight for each sample."""
    if sample_weight is None:
        return np.ones(n_samples)
    weights = as_floats(sample_weight, "sample_weight").copy()
    if weights.ndim == 0:
        weights = np.full(n_samples, weights)
    if weights.shape != (n_samples,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but there are {n_samples} "
            "samples. Give one weight for each."
        )
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if bad.size:
        raise ValueError(
            f"sample_weight is {weights[bad[0]]} for sample {bad[0]}. Weights must be "
            "finite and not negative."
        )
    return weights


def check_total(weights: Floats) -> None:
    """Check the weights of all samples together."""
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Give some a positive weight.")
    if not 1 / _HEAVIEST <= weights.max() <= _HEAVIEST:
        raise ValueError(
            f"The largest sample_weight is {weights.max():.3g}, and must be from "
            f"{1 / _HEAVIEST:g} to {_HEAVIEST:g}. Divide the weights by it."
        )


def weighted_mean(rows: Floats, weights: Floats) -> Any:
    """Return the mean of the rows: exactly their value, where they agree."""
    origin = rows[np.argmax(weights)]
    return origin + weights @ (rows - origin) / weights.sum()


def weighted_quantile(values: Floats, weights: Floats, shares: ArrayLike) -> Any:
    """Return the values below which these shares of the weight lie.

    Interpolation makes them continuous in the weights.
    """
    distinct, places = np.unique(values, return_inverse=True)
    reached = np.cumsum(np.bincount(places, weights))
    return np.interp(np.multiply(shares, reached[-1]), reached, distinct)
