"""Cross-validation of a ridge regression, for every penalty at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from .._core.spectrum import principal_axes
from .._core.threads import RunAll
from .._core.typing import Floats, Ints
from .._data.folds import Split


@dataclass(frozen=True, eq=False)
class RidgeFold:
    """One fold's decomposition. Arrays have a column for each sample."""

    test: Ints
    others: Ints  # All that it does not train on.
    eigenvalues: Floats  # Infinite for the unpenalised columns' orthonormal directions.
    axes: Floats  # From all columns to directions, orthonormal in the training set.
    held_out: Floats  # The test samples on those directions.

    @classmethod
    def of(
        cls, rows: Floats, products: Floats, n_unpenalised: int, split: Split
    ) -> Self:
        (train, test), first = split, slice(n_unpenalised)
        others = np.setdiff1d(np.arange(rows.shape[1]), train, assume_unique=True)
        own = products - rows[:, others] @ rows[:, others].T
        sizes, axes = principal_axes(own[first, first], products[first, first].trace())
        fixed = axes / np.sqrt(sizes)[:, None] @ np.eye(n_unpenalised, len(rows))
        overlap = fixed @ own[:, n_unpenalised:]
        rest = own[n_unpenalised:, n_unpenalised:] - overlap.T @ overlap
        eigenvalues, axes = principal_axes(
            rest, products[-1:, -1:].sum() + rest.trace()
        )
        axes /= np.sqrt(eigenvalues)[:, None]
        axes = np.pad(axes, [(0, 0), (n_unpenalised, 0)]) - axes @ overlap.T @ fixed
        axes, eigenvalues = (
            np.vstack([fixed, axes]),
            np.append(sizes * np.inf, eigenvalues),
        )
        return cls(test, others, eigenvalues, axes, axes @ rows[:, test])

    def kept(self, ridges: Floats) -> Floats:
        """Return the (ridges, directions) shares of the effects that are fitted."""
        return 1 / (1 + ridges[:, None] / self.eigenvalues)

    def errors(self, effects: Floats, y: Floats, ridges: Floats) -> Floats:
        """Return the (ridges, columns) sums of squared errors."""
        held_out, y, beyond = self.held_out, y[:, self.test], 0.0
        if held_out.shape[1] > 2 * len(held_out):
            basis, triangle = np.linalg.qr(held_out.T)
            beyond, y, held_out = np.sum(y**2, axis=1), y @ basis, triangle.T
            beyond -= np.sum(y**2, axis=1)
        errors = (y - effects @ (own[:, None] * held_out) for own in self.kept(ridges))
        return beyond + np.array([np.einsum("ij,ij->i", e, e) for e in errors])


class RidgeValidation:
    """The folds of a ridge on (features, samples), beside unpenalised columns."""

    def __init__(
        self,
        unpenalised: Floats,
        features: Floats,
        splits: Sequence[Split],
        run_all: RunAll,
    ) -> None:
        self._rows, self._run_all = np.vstack([unpenalised, features]), run_all
        given = self._rows, self._rows @ self._rows.T, len(unpenalised)
        self._folds = run_all([partial(RidgeFold.of, *given, own) for own in splits])
        self.n_tested = sum(len(test) for _, test in splits)

    def errors(self, y: Floats, ridges: Floats) -> Floats:
        """Return the (ridges, columns) held-out errors of (columns, samples) y."""
        pairs = zip(self._folds, self._effects(y), strict=True)
        jobs = [partial(fold.errors, effects, y, ridges) for fold, effects in pairs]
        return np.sum(self._run_all(jobs), axis=0)

    def predictions(self, y: Floats, ridges: Floats, weights: Floats) -> Floats:
        """Return the held-out predictions of averages over the ridges, which have
        (columns, ridges) weights. Samples that no fold holds out get NaN.
        """
        predicted = np.full_like(y, np.nan)
        for fold, effects in zip(self._folds, self._effects(y), strict=True):
            kept = weights @ fold.kept(ridges)
            predicted[:, fold.test] = (effects * kept) @ fold.held_out
        return predicted

    def _effects(self, y: Floats) -> list[Floats]:
        whole = y @ self._rows.T
        return [
            (whole - y[:, fold.others] @ self._rows[:, fold.others].T) @ fold.axes.T
            for fold in self._folds
        ]
