"""The units that a bootstrap draws and a permutation test exchanges."""

from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from .._fitting import are_counts
from .._typing import Floats, Ints


class Units:
    """Single samples, whole groups, or blocks of consecutive samples."""

    def __init__(
        self, n_samples: int, groups: ArrayLike | None, block_length: int | None
    ) -> None:
        if groups is not None and block_length is not None:
            raise ValueError("Give groups or block_length, not both.")
        self._n_samples, self._block_length = n_samples, block_length
        self._grouped = groups is not None
        self._labels = np.arange(n_samples)
        if block_length is not None:
            limit = n_samples // 2
            check_scalar(
                block_length, "block_length", Integral, min_val=1, max_val=limit
            )
            self._labels //= block_length
        elif groups is not None:
            self._labels = pd.factorize(
                read_groups(groups, n_samples), use_na_sentinel=False
            )[0]
        if self._labels.max() == 0:
            raise ValueError("Resampling needs at least two samples, or two groups.")

    def draw(self, weights: Floats, random: np.random.RandomState) -> Floats:
        """Return the samples' weights in one Bayesian bootstrap resample.

        Drawing with replacement would drop a third of the samples, which overstates
        the variance of a model with many parameters for its samples.
        """
        labels = self._labels
        if self._block_length is not None:
            labels = np.roll(labels, random.randint(len(labels)))
        elif not self._grouped and are_counts(weights):
            return random.gamma(weights)  # The sum over that many copies.
        return weights * random.exponential(size=labels.max() + 1)[labels]

    def exchangeable(self) -> list[Ints]:
        """Return, for each size of unit, the (units, size) samples of those units."""
        sizes = np.bincount(self._labels)[self._labels]
        order = np.argsort(self._labels, kind="stable")
        tables = [order[sizes[order] == k].reshape(-1, k) for k in np.unique(sizes)]
        if all(len(table) == 1 for table in tables):
            raise ValueError(
                "Only groups of equal size can be exchanged, and no two are. Take the "
                "same number of samples from each group."
            )
        return tables


def read_groups(groups: ArrayLike, n_samples: int) -> np.ndarray:
    if np.shape(groups) != (n_samples,):
        raise ValueError(
            f"groups has shape {np.shape(groups)}, but there are {n_samples} samples. "
            "Give one label for each."
        )
    return np.asarray(groups)
