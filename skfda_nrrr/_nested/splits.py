"""Which samples each fold trains on and holds out, and the data of those folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import GroupKFold, KFold

from .._typing import Floats, Ints
from .moments import Data, Moments, Rows
from .resampling import read_groups
from .scoring import FoldData

Split = tuple[Ints, Ints]
UNUSED, TRAIN, TEST = 0, 1, 2


def make_splits(
    cv: Any, fingerprints: NDArray[np.uint64], weights: Floats, groups: ArrayLike | None
) -> list[Split]:
    """Return the (train, test) samples of each fold, without those of zero weight."""
    n_samples = len(weights)
    groups = None if groups is None else read_groups(groups, n_samples)
    if isinstance(cv, Integral):
        return _default_splits(int(cv), fingerprints, weights, groups)
    if hasattr(cv, "split"):
        cv = cv.split(np.zeros((n_samples, 1)), None, groups)
    splits = []
    for train, test in read_splits(cv):
        if max(train.max(), test.max()) >= n_samples:
            raise beyond_samples(n_samples)
        train, test = train[weights[train] > 0], test[weights[test] > 0]
        if train.size and test.size:
            splits.append((train, test))
    return splits


def read_splits(cv: Any) -> list[Split]:
    """Check a user's own splits."""
    splits = [(_indices(train), _indices(test)) for train, test in cv]
    if not splits:
        raise ValueError(
            "cv gave no splits. A generator is used up by one fit: pass a list."
        )
    return splits


def beyond_samples(n_samples: int) -> ValueError:
    return ValueError(
        f"cv names a sample beyond the {n_samples} that were given. Make the splits "
        "for these samples."
    )


def _indices(part: ArrayLike) -> Ints:
    indices = np.asarray(part)
    indices = np.flatnonzero(indices) if indices.dtype == bool else indices
    if not indices.size or indices.min() < 0:
        raise ValueError(
            "Each split of cv needs training and test samples, numbered from 0."
        )
    return indices.astype(np.intp, copy=False)


def _default_splits(
    n_folds: int,
    fingerprints: NDArray[np.uint64],
    weights: Floats,
    groups: np.ndarray | None,
) -> list[Split]:
    """Make consecutive folds that keep groups, or copies of a sample, together."""
    used = np.flatnonzero(weights)
    labels = fingerprints if groups is None else groups
    units, distinct = pd.factorize(labels[used], use_na_sentinel=False)
    n_folds = min(n_folds, len(distinct))
    if n_folds < 2:
        return []
    if groups is not None:
        splits = GroupKFold(n_folds).split(used, groups=groups[used])
        return [(used[train], used[test]) for train, test in splits]
    folds = np.empty(len(distinct), dtype=np.intp)
    for fold, (_, test) in enumerate(KFold(n_folds).split(distinct)):
        folds[test] = fold
    folds = folds[units]
    return [(used[folds != fold], used[folds == fold]) for fold in range(n_folds)]


@dataclass(frozen=True, eq=False)
class Cells:
    """Sets of samples that have the same role in every fold.

    The moments of the cells, which take one pass, pool to those of every fold.
    """

    labels: Ints  # Each sample's cell. The last entry serves all later samples too.
    roles: NDArray[np.int8]  # (cells, folds)

    @classmethod
    def of(cls, splits: Sequence[Split], later_role: int = UNUSED) -> Self:
        n_named = max((max(part.max() for part in s) + 1 for s in splits), default=0)
        roles = np.full((len(splits), n_named + 1), UNUSED, dtype=np.int8)
        roles[:, -1] = later_role
        labels = np.zeros(n_named + 1, dtype=np.intp)
        for role, (train, test) in zip(roles, splits, strict=True):
            role[train], role[test] = TRAIN, TEST
            if np.count_nonzero(role[:-1]) != len(train) + len(test):
                raise ValueError(
                    "A split of cv names a sample twice. Use each at most once."
                )
            labels = pd.factorize(3 * labels + role)[0]
        first = np.unique(labels, return_index=True)[1]
        return cls(labels, roles[:, first].T)

    def labels_from(self, start: int, count: int) -> Ints:
        return self.labels.take(np.arange(start, start + count), mode="clip")

    def folds(self, moments: dict[int, Moments]) -> list[FoldData]:
        """Return each fold's data, given the moments of the cells that have samples."""
        folds: list[FoldData] = []
        for roles in self.roles.T:
            train, test = (
                [moments[cell] for cell in sorted(moments) if roles[cell] == role]
                for role in (TRAIN, TEST)
            )
            if not (train and test):
                raise ValueError(
                    "A split of cv has only samples of zero weight on one side. Leave "
                    "that split out."
                )
            folds.append(partial(_pool_both, train, test))
        return folds


def cell_moments(rows: Rows, labels: Ints) -> dict[int, Moments]:
    """Return the moments of each cell that has samples of positive weight."""
    used = rows.weights > 0
    return {
        cell: rows.take(np.flatnonzero(used & (labels == cell))).moments()
        for cell in np.unique(labels[used]).tolist()
    }


def _pool_both(train: list[Moments], test: list[Moments]) -> tuple[Data, Data]:
    return Moments.pool(train), Moments.pool(test)


def compact(rows: Rows, as_rows: bool) -> Data:
    rows = rows if rows.weights.all() else rows.take(np.flatnonzero(rows.weights))
    return rows if as_rows else rows.moments()


def fold_data(rows: Rows, splits: Sequence[Split], as_rows: bool) -> list[FoldData]:
    """Return each fold's data, by the cheaper of pooling cells and taking rows."""
    # Pooling a cell costs about as much as multiplying this many rows.
    if not as_rows and 20 * len(splits) < len(rows.x) and _is_partition(splits):
        cells = Cells.of(splits)
        return cells.folds(cell_moments(rows, cells.labels_from(0, len(rows.x))))
    return [partial(split_rows, rows, split, as_rows) for split in splits]


def split_rows(rows: Rows, split: Split, as_rows: bool) -> tuple[Data, Data]:
    train, test = split
    few = len(test) < rows.x.shape[1]
    return compact(rows.take(train), as_rows), compact(rows.take(test), as_rows or few)


def _is_partition(splits: Sequence[Split]) -> bool:
    tested = np.sort(np.concatenate([test for _, test in splits]))
    return bool((np.diff(tested) > 0).all()) and all(
        np.array_equal(np.sort(np.concatenate(split), kind="stable"), tested)
        for split in splits
    )
