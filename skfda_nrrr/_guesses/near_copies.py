"""Samples that are alike beyond what their levels, numbers or class explain, such as
several scans of one specimen.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from sklearn.utils.extmath import randomized_svd

from .._core.memory import in_batches, random_subset
from .._core.scaling import Scaler, reciprocal
from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints
from .profiles import Profile
from .wild import GROSS_SHARE, LEAST_GAP, LEVEL

_NEIGHBOURS = 24  # Up to half as many samples can be near-copies of each other.
_INDEXED_AXES, _PROBES, _AXES_SAMPLES = 10, 200, 1000  # These bound the work.
# A near-copy has an intraclass correlation above 0.9, "excellent" for Koo and Li
# (2016). That is a squared distance of under a tenth of the usual one.
_NEAR = 0.1
_LEAST_UNITS = 10  # Fewer are the levels of a design, not specimens.


class Copies(NamedTuple):
    """Sets of equal rows among the used samples."""

    firsts: Ints  # One of each set.
    sets: Ints  # Each one's.
    repeats: Ints | None  # The same, but only for sets that chance does not explain.


def exact_copies(x: Profile, y: Profile, keys: list[Floats]) -> Copies:
    """Ratings, events and dry days are equal by chance. A repeat is a small set of
    equal rows with a value that no other row has.
    """
    n, table = len(x.used), pd.DataFrame(np.transpose(keys)[x.used])
    if table.iloc[:, -1].is_unique:
        return Copies(np.arange(n), np.arange(n), None)
    sets = table.groupby(list(table)).ngroup().to_numpy()
    _, firsts, sizes = np.unique(sets, return_index=True, return_counts=True)
    rows = np.hstack([x.bins, y.bins])[x.used]
    ordered = np.sort(rows[firsts], axis=0)
    is_small, is_repeat = (sizes > 1) & (sizes < _NEIGHBOURS / 2), sizes < 0
    for column, values in zip(ordered.T, rows[firsts[is_small]].T, strict=True):
        counts = column.searchsorted(values, "right") - column.searchsorted(values)
        is_repeat[is_small] |= counts == 1
    repeats = np.where(is_repeat[sets], sets, n + np.arange(n))
    return Copies(firsts, sets, repeats if is_repeat.any() else None)


def near_copies(
    x: Profile, y: Profile, copies: Copies, y_is_class: bool
) -> Ints | None:
    """Return the unit of each used sample, if more than a tenth have a near-copy.

    Those lie far closer to each other than the spacing of the rest could explain.
    """
    used = x.used[copies.firsts]
    if (n := len(used)) < 2 * _LEAST_UNITS:
        return None
    factors = x.factors + [y.bins.argmax(axis=1)] * y_is_class
    cells = np.zeros(n, dtype=np.intp)
    for codes in factors:
        cells = pd.factorize(cells * (codes.max() + 1) + codes[used])[0]
    rows = _unexplained(x, None if y_is_class else y, used, cells)
    if not (shared := np.flatnonzero(rows.any(axis=1))).size > _LEAST_UNITS:
        return None
    rows = rows[shared]
    reach = _reach(_nearest_squares(rows, random_subset(rows, _PROBES)), len(rows))
    if np.mean(reach >= 0) < GROSS_SHARE:
        return None
    others, squares = _neighbours(rows)
    # Where samples lie thick there is no gap, but repeats differ by as much.
    usual = np.quantile(reach[reach >= 0], 1 - GROSS_SHARE)
    centres, places = np.nonzero(
        squares <= np.maximum(_reach(squares, len(rows)), usual)[:, None]
    )
    first, second = shared[centres], shared[others[centres, places]]
    is_link = cells[first] == cells[second]
    if x.is_distance:  # A metric may make different curves alike on purpose.
        is_link &= np.all(y.bins[used[first]] == y.bins[used[second]], axis=1)
    links = coo_array((is_link, (first, second)), (n, n))
    n_units, units = connected_components(links.multiply(links.T) > 0, directed=False)
    if n_units < _LEAST_UNITS or np.mean(np.bincount(units)[units] > 1) < GROSS_SHARE:
        return None
    alone = np.arange(len(x.used)) if copies.repeats is None else copies.repeats
    is_linked = (np.bincount(units)[units] > 1)[copies.sets]
    by_chance = np.bincount(alone)[alone] < np.bincount(copies.sets)[copies.sets]
    return np.where(is_linked & ~by_chance, units[copies.sets], n + alone)


def _unexplained(x: Profile, y: Profile | None, used: Ints, cells: Ints) -> Floats:
    """Return x and y with equal weight, less their cells' means, and in units of their
    cells' spread. y is also less a cubic in each number.
    """
    sides: list[Floats] = []
    ones, counts = np.ones(len(used)), np.bincount(cells)
    to_means = coo_array((1 / counts[cells], (cells, np.arange(len(used))))).tocsr()

    def within(values: Floats) -> Floats:
        return values - (to_means @ values)[cells if len(counts) > 1 else 0]

    for profile in [x] if y is None else [x, y]:
        rows = within(bins := profile.bins[used])
        rows *= Scaler.fit(bins, profile.variables, ones).gains
        if profile is y and 0 < 3 * x.n_numbers < len(used) / 2:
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
        random_subset(rows, _AXES_SAMPLES), _INDEXED_AXES, n_iter=1, random_state=0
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
