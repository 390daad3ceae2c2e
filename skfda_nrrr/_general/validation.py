"""The ridge of each component, by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from .._core.threads import RunAll
from .._core.typing import Floats, Ints
from .._data.folds import Split

_STEPS = np.arange(-4, 5)  # Along the ridges, which are half a decade apart.


@dataclass(frozen=True, eq=False)
class RidgeFold:
    """One fold's ridge regression, for every penalty."""

    test: Ints
    sizes: Floats
    features: Floats  # The held-out samples', on the training set's principal axes.
    effects: Floats
    level: Floats  # What the training set's mean adds to their predictions.

    @classmethod
    def of(
        cls,
        x: Floats,
        y: Floats,
        ones: Floats,
        whole: tuple[Floats, Floats],
        split: Split,
    ) -> Self:
        train, test = split
        others = np.setdiff1d(np.arange(len(x)), train, assume_unique=True)
        xx, xy = whole[0] - x[others].T @ x[others], whole[1] - x[others].T @ y[others]
        # All samples together are centred, so the others' sums give the training mean.
        weight = max(float(ones[train] @ ones[train]), 1e-300)
        x_mean, y_mean = (
            -ones[others] @ x[others] / weight,
            -ones[others] @ y[others] / weight,
        )
        sizes, axes = np.linalg.eigh(xx - weight * np.outer(x_mean, x_mean))
        return cls(
            test,
            np.maximum(sizes, 0),
            (x[test] - np.outer(ones[test], x_mean)) @ axes,
            axes.T @ (xy - weight * np.outer(x_mean, y_mean)),
            np.outer(ones[test], y_mean),
        )

    def errors(self, y: Floats, ridges: Floats) -> Floats:
        """Return the (ridges, columns) sums of squared errors."""
        rest = y[self.test] - self.level
        features, beyond = self.features, 0.0
        if len(features) > 2 * features.shape[1]:
            basis, features = np.linalg.qr(features)
            beyond, rest = np.sum(rest**2, axis=0), basis.T @ rest
            beyond -= np.sum(rest**2, axis=0)
        errors = (
            rest - (features / (self.sizes + ridge)) @ self.effects for ridge in ridges
        )
        return beyond + np.array([np.einsum("ij,ij->j", e, e) for e in errors])

    def predict(self, ridges: Floats) -> Floats:
        """Return the held-out predictions, given each column's ridge."""
        return self.level + self.features @ (
            self.effects / (self.sizes[:, None] + ridges)
        )


def cross_validate(
    x: Floats,
    y: Floats,
    ones: Floats,
    splits: Sequence[Split],
    ridges: Floats,
    run_all: RunAll,
) -> tuple[Floats, Floats, pd.DataFrame]:
    """Return the (responses, components) ridges; the held-out residuals, which are NaN
    for samples that no fold holds out; and the scores of a common factor on the ridges.
    """
    flat = y.reshape(len(y), -1)
    whole = x.T @ x, x.T @ flat
    folds = run_all(
        [partial(RidgeFold.of, x, flat, ones, whole, split) for split in splits]
    )
    errors = np.sum(
        run_all([partial(fold.errors, flat, ridges) for fold in folds]), axis=0
    )
    errors = errors.reshape(len(ridges), *y.shape[1:]) / sum(
        len(test) for _, test in splits
    )
    steps = _STEPS if len(ridges) > 1 else np.zeros(1, dtype=np.intp)
    places = np.clip(_best_by_band(errors) + steps[:, None, None], 0, len(ridges) - 1)
    scores = np.take_along_axis(errors, places, axis=0).sum(axis=(1, 2))
    best = int(np.argmin(scores * (1 + 1e-9 * np.abs(steps))))
    chosen, is_best = ridges[places[best]], np.arange(len(steps)) == best
    table = pd.DataFrame(
        {"shrinkage": 10 ** (steps / 2), "score": scores, "selected": is_best}
    )
    residuals = np.full_like(flat, np.nan)
    for fold in folds:
        residuals[fold.test] = flat[fold.test] - fold.predict(chosen.ravel())
    return chosen, residuals.reshape(y.shape), table


def _best_by_band(errors: Floats) -> Ints:
    """Choose for bands of 1, 1, 2, 4, ... components, as one alone is too noisy."""
    dim = errors.shape[2]
    bands = np.ceil(np.log2(np.arange(1, dim + 1))).astype(np.intp)
    logs = np.log(errors @ (bands[:, None] == np.unique(bands)) + 1e-200)
    logs += logs.mean(
        axis=1, keepdims=True
    )  # Each leans on the other responses' choice.
    return (len(logs) - 1 - logs[::-1].argmin(axis=0))[:, bands]
