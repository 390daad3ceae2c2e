"""Samples that nearly repeat each other, such as several scans of one specimen."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import euclidean_distances

from .._core.scaling import Scaler
from .._core.typing import Floats, Ints
from .._core.weights import Weights

# Among more samples than this, a few copies in a fold change next to nothing.
_MOST_SAMPLES = 3000
_LEAST_UNITS = 10  # Fewer are the levels of a design, not specimens.
_NEIGHBOURS = 24  # Up to half as many samples can be near-copies of each other.
_NEAR, _APART = 0.3, 2.0  # Of the typical distance; and the least ratio to the next.
_FALSE_ALARM = 0.01
_LEAST_SHARE = 0.25  # Of samples with a near-copy. A few close pairs occur in any data.

Side = tuple[Floats, Ints | None]  # Rows and their columns' variables; or distances.


def with_near_copies(
    weights: Weights, x: Side, y: Side, y_weight: float = 1.0
) -> Weights:
    """Join samples into units if, in X and y together, they lie far closer to each
    other than the spacing of the remaining samples could explain.
    """
    used = weights.distinct
    if not 2 * _LEAST_UNITS <= len(used) <= _MOST_SAMPLES:
        return weights
    squares = (_squares(x, used) + y_weight * _squares(y, used)) / 2
    np.fill_diagonal(squares, np.inf)
    count = min(_NEIGHBOURS, len(used) - 1)
    nearest = np.sort(np.partition(squares, count - 1, axis=1)[:, :count], axis=1)
    # In d dimensions, the j-th gap between log distances, times j d, is exponential.
    gaps = np.diff(np.log(nearest + 1e-14), axis=1) / 2
    surprises, half = gaps * np.arange(1, count), count // 2
    usual = max(float(surprises[:, half:].mean()), 1e-9)
    is_edge = (surprises > usual * np.log(len(used) / _FALSE_ALARM)) & (
        gaps > np.log(_APART)
    )
    is_edge &= nearest[:, :-1] < _NEAR**2
    if not is_edge[:, : half - 1].any():
        return weights
    reach = np.where(is_edge, nearest[:, :-1], -1)[:, : half - 1].max(axis=1)
    links = squares <= reach[:, None]
    n_units, labels = connected_components(coo_array(links & links.T), directed=False)
    if (
        n_units < _LEAST_UNITS
        or np.mean(np.bincount(labels)[labels] > 1) < _LEAST_SHARE
    ):
        return weights
    by_observation = np.arange(weights.observations.max() + 1) + n_units
    by_observation[weights.observations[used]] = labels
    return weights.in_units(by_observation[weights.observations])


def _squares(side: Side, used: Ints) -> Floats:
    """Return squared distances, over their mean."""
    rows, variables = side
    if variables is None:
        squares = rows[np.ix_(used, used)] ** 2
    elif not variables.size:
        squares = np.zeros((len(used), len(used)))
    else:
        scaled = Scaler.fit(rows[used], variables, np.ones(len(used)))(rows[used])
        squares = euclidean_distances(scaled, squared=True)
    return squares / (squares.mean() or 1.0)
