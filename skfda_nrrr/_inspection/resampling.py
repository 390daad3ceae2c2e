"""The units that a bootstrap draws and a permutation test exchanges."""

from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from .._core.typing import Floats, Ints
from .._data.samples import Samples
from .._stats.dependence import SerialDependence


class Units:
    """Samples with their copies and near-copies, whole groups, or blocks of consecutive
    samples.
    """

    def __init__(self, samples: Samples, block_length: int | None) -> None:
        if samples.groups is not None and block_length is not None:
            raise ValueError("Give groups or block_length, not both.")
        self.block_length, self._labels = block_length, samples.weights.units
        if block_length is not None:
            limit = len(samples) // 2
            check_scalar(
                block_length, "block_length", Integral, min_val=1, max_val=limit
            )
            self._labels = np.arange(len(samples)) // block_length
        elif samples.groups is not None:
            self._labels = pd.factorize(samples.groups)[0]
        if self._labels.max() == 0:
            raise ValueError("Resampling needs at least two samples, or two groups.")

    @classmethod
    def of(cls, samples: Samples, block_length: int | None, residuals: Floats) -> Self:
        """Without groups, near-copies or a length, blocks follow the residuals."""
        weights = samples.weights
        if block_length is None and samples.groups is None and weights.labels is None:
            found = SerialDependence.of(residuals[weights.distinct]).block_length
            block_length = found * len(weights) // weights.size if found > 1 else None
        return cls(samples, block_length)

    @property
    def count(self) -> int:
        return int(self._labels.max()) + 1

    def draw(self, weights: Floats, random: np.random.RandomState) -> Floats:
        """Return the samples' weights in one Bayesian bootstrap resample.

        Drawing with replacement would drop a third of the samples, which overstates
        the variance of a model with many parameters for its samples.
        """
        labels = self._labels
        if self.block_length is not None:
            labels = np.roll(labels, random.randint(len(labels)))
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
