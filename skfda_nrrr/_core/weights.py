"""The weights of samples, and how many observations they amount to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .parameters import as_floats
from .typing import Floats, Ints

_HEAVIEST = 1e50


@dataclass(frozen=True, eq=False)
class Weights:
    """Multipliers of the samples' squared errors, and which samples belong together."""

    values: Floats
    labels: Ints | None = None  # The independent units: groups or near-copies.
    repeats: Ints | None = None  # Equal rows, which only folds keep together.
    steps: Ints | None = None  # Each sample's place in time, if they may be a series.

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.values for part in parts]))

    def __len__(self) -> int:
        return len(self.values)

    def take(self, samples: Ints) -> Self:
        given = self.labels, self.repeats, self.steps
        taken = (None if codes is None else codes[samples] for codes in given)
        return type(self)(self.values[samples], *taken)

    def in_units(self, labels: np.ndarray) -> Self:
        return replace(self, labels=pd.factorize(labels)[0])

    def with_guessed(self, labels: Ints | None, repeats: Ints | None) -> Self:
        """Take labels of the used samples. Each other one stands alone."""

        def for_all(codes: Ints | None) -> Ints | None:
            if codes is None:
                return None
            every = np.arange(len(self)) + len(self)
            every[self.used] = codes
            return pd.factorize(every)[0]

        return replace(self, labels=for_all(labels), repeats=for_all(repeats))

    @property
    def together(self) -> Ints | None:
        """Labels of the samples that are left out together, if any are."""
        return self.repeats if self.labels is None else self.labels

    @property
    def fold_units(self) -> Ints:
        """The same, with a number for each sample."""
        return np.arange(len(self)) if self.together is None else self.together

    @property
    def units(self) -> Ints:
        """Each sample's independent unit."""
        return np.arange(len(self)) if self.labels is None else self.labels

    @property
    def n_units(self) -> int:
        return len(np.unique(self.units[self.used]))

    @cached_property
    def used(self) -> Ints:
        """The samples that have a positive weight."""
        return np.flatnonzero(self.values)

    @property
    def size(self) -> int:
        return len(self.used)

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
