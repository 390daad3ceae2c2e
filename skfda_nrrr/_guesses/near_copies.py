"""Samples that are alike beyond what their levels, numbers or class explain, such as
several scans of one specimen.
"""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from sklearn.utils.extmath import randomized_svd

from .._core.memory import in_batches, spread_over
from .._core.scaling import Scaler, reciprocal
from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints
from .pilot import MOST_SAMPLES
from .profiles import Profile
from .tails import GROSS_SHARE, LEAST_GAP, LEVEL

_NEIGHBOURS = 24  # Up to half as many samples can be near-copies of each other.
_INDEXED_AXES, _PROBES = 10, 200  # These bound the work.
# A near-copy has an intraclass correlation above 0.9, "excellent" for Koo and Li
# (2016). That is a squared distance of under a tenth of the usual one.
_NEAR = 0.1
_LEAST_UNITS = 10  # Fewer are the levels of a design, not specimens.


def near_copies(x: Profile, y: Profile, y_is_class: bool) -> Ints | None:
    """Return the unit of each distinct sample, if more than a tenth have a near-copy.

    Those lie far closer to each other than the spacing of the rest could explain.
    """
    if (n := len(x.used)) < 2 * _LEAST_UNITS:
        return None
    factors = x.factors + [y.bins.argmax(axis=1)] * y_is_class
    cells = np.zeros(n, dtype=np.intp)
    for codes in factors:
        cells = pd.factorize(cells * (codes.max() + 1) + codes[x.used])[0]
    rows = _unexplained(x, None if y_is_class else y, cells)
    if not (shared := np.flatnonzero(rows.any(axis=1))).size > _LEAST_UNITS:
        return None
    rows = rows[shared]
    reach = _reach(_nearest_squares(rows, spread_over(rows, _PROBES)), len(rows))
    if np.mean(reach >= 0) < GROSS_SHARE:
        return None
    others, squares = _neighbours(rows)
    # Where samples lie thick there is no gap, but repeats differ by as much.
    usual = np.quantile(reach[reach >= 0], 1 - GROSS_SHARE)
    own, places = np.nonzero(
        squares <= np.maximum(_reach(squares, len(rows)), usual)[:, None]
    )
    first, second = shared[own], shared[others[own, places]]
    is_link = cells[first] == cells[second]
    if x.is_distance:  # A metric may make different curves alike on purpose.
        is_link &= np.all(y.bins[x.used[first]] == y.bins[x.used[second]], axis=1)
    links = coo_array((is_link, (first, second)), (n, n))
    n_units, units = connected_components(links.multiply(links.T) > 0, directed=False)
    if n_units < _LEAST_UNITS or np.mean(np.bincount(units)[units] > 1) < GROSS_SHARE:
        return None
    return np.asarray(units)


def _unexplained(x: Profile, y: Profile | None, cells: Ints) -> Floats:
    """Return x and y with equal weight, less their cells' means, and in units of their
    cells' spread. y is also less a cubic in each number.
    """
    used = x.used
    sides: list[Floats] = []
    ones, counts = np.ones(len(used)), np.bincount(cells)
    to_means = coo_array((1 / counts[cells], (cells, np.arange(len(used))))).tocsr()

    def within(values: Floats) -> Floats:
        return values - (to_means @ values)[cells]

    for own in [x] if y is None else [x, y]:
        rows = within(Scaler.fit(own.bins[used], own.variables, ones)(own.bins[used]))
        if own is y and 0 < 3 * x.n_numbers < len(used) / 2:
            numbers = sides[0][:, : x.n_numbers]
            powers = within(np.hstack([numbers, numbers**2, numbers**3]))
            vectors = Spectrum.of(powers.T).vectors
            rows = rows - vectors.T @ (vectors @ rows)
        rows[:, np.abs(rows).max(axis=0) < 1e-9] = 0
        sides.append(rows / (np.linalg.norm(rows) or 1.0))
    rows = np.hstack(sides)
    spreads = np.bincount(cells, np.sum(rows**2, axis=1)) / np.maximum(counts - 1, 1)
    return rows * reciprocal(np.sqrt(2 * spreads))[cells, None]


def _nearest_squares(rows: Floats, probes: Floats) -> Floats:
    """Return a few rows' least squared distances, to themselves too."""
    count, sizes = min(_NEIGHBOURS + 1, len(rows)), np.einsum("ij,ij->i", rows, rows)
    parts = (
        np.partition(sizes - 2 * probes[part] @ rows.T, count - 1)[:, :count].copy()
        for part in in_batches(len(probes), len(rows))
    )
    return np.maximum(np.vstack([*parts]) + np.sum(probes**2, axis=1)[:, None], 0)


def _neighbours(rows: Floats) -> tuple[Ints, Floats]:
    """Return each row's nearest on the leading axes, with their squared distances."""
    axes = randomized_svd(
        spread_over(rows, MOST_SAMPLES), _INDEXED_AXES, n_iter=1, random_state=0
    )[2]
    tree = KDTree(rows @ axes.T)
    others = tree.query(tree.data, min(_NEIGHBOURS + 1, len(rows)))[1]
    squares = np.empty(others.shape)
    for part in in_batches(len(rows), others.shape[1] * rows.shape[1]):
        steps = rows[others[part]] - rows[part, None]
        squares[part] = np.einsum("ijk,ijk->ij", steps, steps)
    return others, squares


def _reach(squares: Floats, n_samples: int) -> Floats:
    """Return the last squared distance before a gap in each row, or -1."""
    nearest = np.sort(squares, axis=1)[:, 1:]
    # In d dimensions, the j-th gap between log distances, times j d, is exponential.
    gaps, half = np.diff(np.log(nearest + 1e-14), axis=1) / 2, nearest.shape[1] // 2
    surprises = gaps * np.arange(1, nearest.shape[1])
    least = np.median(surprises[:, half:]) / np.log(2) * np.log(n_samples / LEVEL)
    is_edge = (surprises > least) & (gaps > LEAST_GAP) & (nearest[:, :-1] < _NEAR)
    return np.where(is_edge, nearest[:, :-1], -1)[:, : half - 1].max(axis=1)
