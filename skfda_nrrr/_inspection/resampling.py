"""How a bootstrap draws independent units, and a permutation test exchanges them."""

from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from .._core.typing import Floats, Ints
from .._data.samples import Samples
from .._stats.units import Units


def resampled_units(
    samples: Samples, block_length: int | None, residuals: Floats
) -> Units:
    """Without groups, near-copies or a length, blocks follow the residuals."""
    weights, n_samples = samples.weights, len(samples)
    if samples.groups is not None and block_length is not None:
        raise ValueError("Give groups or block_length, not both.")
    if block_length is None:
        units = Units.of(
            weights,
            residuals * (weights.values > 0).reshape(-1, *[1] * (residuals.ndim - 1)),
        )
    else:
        check_scalar(
            block_length, "block_length", Integral, min_val=1, max_val=n_samples // 2
        )
        units = Units.blocks(n_samples, block_length)
    if units.count == 1:
        raise ValueError("Resampling needs at least two samples, or two groups.")
    return units


def bootstrap_weights(units: Units, random: np.random.RandomState) -> Floats:
    """Return the factors on the samples' weights in one Bayesian bootstrap resample.

    Drawing with replacement would drop a third of the samples, which overstates the
    variance of a model with many parameters for its samples.
    """
    labels = units.labels
    if units.block_length is not None:
        labels = np.roll(labels, random.randint(len(labels)))
    return random.exponential(size=units.count)[labels]


def exchangeable(units: Units) -> list[Ints]:
    """Return, for each size of unit, the (units, size) samples of those units."""
    order, starts = units.members
    sizes = np.diff(starts)[units.labels[order]]
    tables = [order[sizes == k].reshape(-1, k) for k in np.unique(sizes)]
    if all(len(table) == 1 for table in tables):
        raise ValueError(
            "Only groups of equal size can be exchanged, and no two are. Take the "
            "same number of samples from each group."
        )
    return tables
