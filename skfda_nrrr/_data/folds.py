"""Which samples each fold trains on and holds out, and the data of those folds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn import model_selection
from sklearn.utils import check_scalar

from .._core.typing import Ints, Split
from .._core.weights import Weights
from .design import Designs
from .inputs import Input
from .moments import Data, Moments, Rows
from .samples import Samples

FoldData = Callable[[], tuple[Data, Data]]  # Gives a training set and a held-out one.
_UNUSED, _TRAIN, _TEST = 0, 1, 2
_STRATIFIED = (
    model_selection.StratifiedKFold,
    model_selection.StratifiedGroupKFold,
    model_selection.StratifiedShuffleSplit,
    model_selection.RepeatedStratifiedKFold,
)


def make_splits(
    cv: Any, weights: Weights, groups: np.ndarray | None, x: Input | None = None
) -> list[Split]:
    """Return the (train, test) samples of each fold, without those of zero weight."""
    if isinstance(cv, Integral):
        factors = [] if x is None else [x.scalars[c].cat.codes for c in x.categorical]
        n_folds = check_scalar(cv, "cv", Integral, min_val=2)
        return _default_splits(n_folds, weights, groups, factors)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            "cv must be a number of folds, a scikit-learn splitter or an iterable of "
            f"(train, test) splits, not {cv!r}."
        )
    if isinstance(cv, _STRATIFIED):
        raise ValueError(
            f"{type(cv).__name__} stratifies by the classes of y, and y has none. To "
            "stratify by your own labels, pass cv=list(splitter.split(labels, labels))."
        )
    if hasattr(cv, "split"):
        cv = cv.split(np.zeros((len(weights), 1)), None, groups)
    splits = [(_indices(train), _indices(test)) for train, test in cv]
    if not splits:
        raise ValueError(
            "cv gave no splits. A generator is used up by one fit: pass a list."
        )
    if max(part.max() for split in splits for part in split) >= len(weights):
        raise ValueError(
            f"cv names a sample beyond the {len(weights)} that were given. Make the "
            "splits for these samples."
        )
    used = weights.values > 0
    splits = [(train[used[train]], test[used[test]]) for train, test in splits]
    return [(train, test) for train, test in splits if train.size and test.size]


def splits_along(cv: Any, samples: Samples, order: Ints) -> list[Split]:
    """Return folds as places in an order of the used samples. A count follows it."""
    if isinstance(cv, Integral):
        groups = None if samples.groups is None else samples.groups[order]
        x = replace(samples.x, curves={}).take(order)
        return make_splits(cv, samples.weights.take(order), groups, x)
    places = np.empty(len(samples), dtype=np.intp)
    places[order] = np.arange(len(order))
    splits = make_splits(cv, samples.weights, samples.groups)
    return [(np.sort(places[train]), np.sort(places[test])) for train, test in splits]


def _indices(part: ArrayLike) -> Ints:
    indices = np.asarray(part)
    indices = np.flatnonzero(indices) if indices.dtype == bool else indices
    if not indices.size or indices.min() < 0:
        raise ValueError(
            "Each split of cv needs training and test samples, numbered from 0."
        )
    return indices.astype(np.intp, copy=False)


def _default_splits(
    n_folds: int, weights: Weights, groups: np.ndarray | None, factors: Sequence[Any]
) -> list[Split]:
    """Make consecutive folds that keep groups, or copies and near-copies, together."""
    used = np.flatnonzero(weights.values)
    labels = weights.fold_units if groups is None else groups
    units, distinct = pd.factorize(labels[used])
    n_folds = min(n_folds, len(distinct))
    if n_folds < 2:
        return []
    if groups is not None:
        splits = model_selection.GroupKFold(n_folds).split(used, groups=units)
        return [(used[train], used[test]) for train, test in splits]
    folds = np.empty(len(distinct), dtype=np.intp)
    for fold, (_, test) in enumerate(model_selection.KFold(n_folds).split(distinct)):
        folds[test] = fold
    first = used[np.unique(units, return_index=True)[1]]
    folds = _sharing_levels(folds, [np.asarray(factor)[first] for factor in factors])[
        units
    ]
    return [(used[folds != fold], used[folds == fold]) for fold in np.unique(folds)]


def _sharing_levels(folds: Ints, factors: Sequence[Ints]) -> Ints:
    """A fold that holds all of a level could not predict it. Then each fold takes a
    consecutive part of every level.
    """
    by_level = [pd.Series(folds).groupby(factor) for factor in factors]
    lost = [
        factor
        for factor, level_folds in zip(factors, by_level, strict=True)
        if ((level_folds.nunique() == 1) & (level_folds.size() > 1)).any()
    ]
    if not lost:
        return folds
    cells = pd.Series(folds).groupby(lost)
    offsets = (cells.ngroup() + 0.5) / cells.ngroups
    shares = (cells.cumcount() + offsets) / cells.transform("size")
    return (shares.to_numpy() * (folds.max() + 1)).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Cells:
    """Sets of samples that have the same role in every fold.

    The moments of the cells, which take one pass, pool to those of every fold.
    """

    labels: Ints  # Each sample's cell.
    roles: NDArray[np.int8]  # (cells, folds)

    @classmethod
    def of(cls, splits: Sequence[Split], n_samples: int) -> Self:
        roles = np.full((len(splits), n_samples), _UNUSED, dtype=np.int8)
        labels = np.zeros(n_samples, dtype=np.intp)
        for role, (train, test) in zip(roles, splits, strict=True):
            role[train], role[test] = _TRAIN, _TEST
            if np.count_nonzero(role) != len(train) + len(test):
                raise ValueError(
                    "A split of cv names a sample twice. Use each at most once."
                )
            labels = pd.factorize(3 * labels + role)[0]
        first = np.unique(labels, return_index=True)[1]
        return cls(labels, roles[:, first].T)

    def folds(self, moments: dict[int, Moments]) -> list[FoldData]:
        """Return each fold's data, given the moments of the cells that have samples."""
        folds: list[FoldData] = []
        for roles in self.roles.T:
            train, test = (
                [moments[cell] for cell in sorted(moments) if roles[cell] == role]
                for role in (_TRAIN, _TEST)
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


def training_sets(
    designs: Designs,
    samples: Samples,
    rows: Rows,
    splits: Sequence[Split],
    as_rows: bool,
) -> tuple[Data, list[FoldData]]:
    """Return all samples, and each fold's, as rows or as moments."""
    folds: list[FoldData]
    if designs.borrows(samples):
        folds = [partial(_refilled, designs, samples, s, as_rows) for s in splits]
    # Pooling a cell costs about as much as multiplying 20 rows.
    elif (
        not as_rows
        and 0 < 20 * len(splits) < len(samples)
        and _is_partition(splits, rows)
    ):
        cells = Cells.of(splits, len(samples))
        moments = cell_moments(rows, cells.labels)
        folds = cells.folds(moments)
        if max(len(test) for _, test in splits) < rows.x.shape[1] / 2:
            folds = [
                partial(_with_rows, fold, rows, test)
                for fold, (_, test) in zip(folds, splits, strict=True)
            ]
        return Moments.pool(list(moments.values())), folds
    else:
        folds = [partial(_split_rows, rows, split, as_rows) for split in splits]
    return compact(rows, as_rows), folds


def _with_rows(fold: FoldData, rows: Rows, test: Ints) -> tuple[Data, Data]:
    """Return a fold whose few held-out samples are rows, which are scored sooner."""
    return fold()[0], rows.take(test)


def _refilled(
    designs: Designs, samples: Samples, split: Split, as_rows: bool
) -> tuple[Data, Data]:
    """Return a fold whose gaps are filled from its own training samples."""
    rows = designs.relearn(samples.take(split[0])).rows(samples)
    return _split_rows(rows, split, as_rows)


def _split_rows(rows: Rows, split: Split, as_rows: bool) -> tuple[Data, Data]:
    train, test = split
    few = len(test) < rows.x.shape[1]
    return compact(rows.take(train), as_rows), compact(rows.take(test), as_rows or few)


def _is_partition(splits: Sequence[Split], rows: Rows) -> bool:
    tested = np.sort(np.concatenate([test for _, test in splits]))
    return np.array_equal(tested, np.flatnonzero(rows.weights)) and all(
        np.array_equal(np.sort(np.concatenate(split), kind="stable"), tested)
        for split in splits
    )
