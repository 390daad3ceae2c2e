"""Ridge regression at every penalty from one decomposition, with each criterion.

Rows are whitened, so that their errors are independent and of one size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from .deferred import Forgetful
from .memory import in_batches
from .spectrum import Spectrum, principal_axes
from .threads import RunAll
from .typing import Floats, Ints, Split

NO_SLACK = 1e-11  # A leverage so close to 1 leaves a row no prediction.


@dataclass(frozen=True, eq=False)
class RidgePath(Forgetful):
    """The minimisers of |y - a U - b F|² + ridge |b|², for unpenalised columns U.

    U's fit is out of both y and F. Leading axes of y are separate responses, and a
    criterion pools the columns of each. Results have the ridges on their first axis.
    """

    spectrum: Spectrum  # Of F.
    y: Floats  # (..., columns, rows)
    n_spare: float  # The sample size, less the number of unpenalised columns.
    unexplained: Any = 0.0  # (...): what each response's squares have beyond `y`.

    @cached_property
    def effects(self) -> Floats:
        return self.y @ self.spectrum.vectors.mT

    def shrinkage(self, ridges: Floats) -> Floats:
        """Return the (ridges, ..., directions) shares of the effects that are not
        fitted.
        """
        return self.spectrum.shrinkage(ridges.reshape(-1, *[1] * (self.y.ndim - 1)))

    def coef(self, ridge: Any) -> Floats:
        """Return b, as (..., columns, features)."""
        return (
            self.effects * self.spectrum.gains(ridge)[..., None, :]
        ) @ self.spectrum.axes

    def residuals(self, ridges: Floats) -> Floats:
        unfitted = self.effects * self.shrinkage(ridges)[..., None, :]
        rows = (
            unfitted.reshape(np.prod(unfitted.shape[:-1]), -1) @ self.spectrum.vectors
        )
        return self._least_residuals + rows.reshape(len(ridges), *self.y.shape)

    def residual_df(self, ridges: Floats) -> Floats:
        unreached = self.n_spare - self.spectrum.eigenvalues.shape[-1]
        return unreached + self.shrinkage(ridges).sum(axis=-1)

    def rss(self, ridges: Floats, penalised: bool = False) -> Floats:
        """Return the residual sum of squares, perhaps with the penalty."""
        shares = self.shrinkage(ridges) ** (1 if penalised else 2)
        return self._least_rss + np.sum(shares * self._squares, axis=-1)

    def gcv(self, ridges: Floats, df_price: float = 1.0) -> Floats:
        """Return generalised cross-validation (Craven and Wahba, 1979), over n."""
        spare = df_price * self.residual_df(ridges) - (df_price - 1) * self.n_spare
        return self.rss(ridges) / np.maximum(spare, 1e-100) ** 2

    def reml(self, ridges: Floats) -> Floats:
        """Return the `restricted_deviance`."""
        log_determinants = -np.log(self.shrinkage(ridges)).sum(axis=-1)
        return restricted_deviance(
            self.rss(ridges, True), log_determinants, self.n_spare
        )

    def left_out(
        self, ridges: Floats, unpenalised: Floats, units: Ints | None
    ) -> Floats:
        """Return one response's (ridges, columns, rows) residuals when each row, or
        each unit, is left out. `unpenalised` is an orthonormal basis of U.
        """
        vectors = np.vstack([unpenalised, self.spectrum.vectors]).T
        kept = 1 - np.pad(self.shrinkage(ridges), [(0, 0), (len(unpenalised), 0)])
        return left_out_residuals(self.residuals(ridges), vectors, kept, units)

    @cached_property
    def _least_residuals(self) -> Floats:
        return self.y - self.effects @ self.spectrum.vectors

    @cached_property
    def _least_rss(self) -> Floats:
        return np.sum(self._least_residuals**2, axis=(-2, -1)) + self.unexplained

    @cached_property
    def _squares(self) -> Floats:
        return np.sum(self.effects**2, axis=-2)


def confounding_ridge(spectrum: Spectrum, covariates: Floats, n_spare: float) -> float:
    """Return the least ridge that REML takes for any covariate on the features.

    What a ridge leaves of the features' effects passes to the covariates that they
    predict. That bias is small only if the ridge suits those regressions too (Belloni,
    Chernozhukov and Hansen, 2014). It leaves half of the samples to the noise.
    """
    ridges = spectrum.ridges[::-1]
    path = RidgePath(spectrum, covariates[:, None], n_spare)
    ridges = ridges[path.residual_df(ridges)[:, 0] >= n_spare / 2]
    deviances = path.reml(ridges)
    return float(ridges[deviances.argmin(axis=0)].min(initial=np.inf))


def restricted_deviance(rss: Any, log_determinant: Any, residual_df: Any) -> Any:
    """Return -2 log REML, up to a constant, with the noise's variance profiled out.

    `rss` includes the penalty, and the determinant is that of the errors' covariance
    times that of the unpenalised terms' information (Harville, 1977).
    """
    return residual_df * np.log(np.maximum(rss, 1e-300)) + log_determinant


def left_out_residuals(
    residuals: Floats, vectors: Floats, kept: Floats, units: Ints | None
) -> Floats:
    """Return (fits, columns, rows) residuals of left-out rows or units, from those of
    the fits to all rows. A fit's hat matrix is ``vectors @ diag(kept[fit]) @
    vectors.T``. A row that no other could predict gets infinity.
    """
    if units is None or len(pd.unique(units)) == len(units):
        slack = 1 - (kept @ (vectors**2).T)[:, None]
        return np.where(
            slack > NO_SLACK, residuals / np.maximum(slack, NO_SLACK), np.inf
        )
    codes = pd.factorize(units)[0]
    sizes, order = np.bincount(codes)[codes], np.argsort(codes, kind="stable")
    result = np.empty_like(residuals)
    for size in np.unique(sizes).tolist():
        members = order[sizes[order] == size].reshape(-1, size)
        basis, triangle = np.linalg.qr(vectors[members])
        identity = (1 + NO_SLACK) * np.eye(triangle.shape[1])
        for fits in in_batches(len(kept), triangle.size):
            given = residuals.mT[fits][:, members]
            turned = basis.mT @ given
            slack = identity - (triangle * kept[fits, None, None]) @ triangle.mT
            result.mT[fits, members] = given + basis @ (
                np.linalg.solve(slack, turned) - turned
            )
    return result


@dataclass(frozen=True, eq=False)
class RidgeFold:
    """One fold's decomposition. Arrays have a column for each sample."""

    test: Ints
    others: Ints  # All that it does not train on.
    eigenvalues: Floats  # Infinite for the unpenalised columns' orthonormal directions.
    axes: Floats  # From all columns to directions, orthonormal in the training set.
    held_out: Floats  # The test samples on those directions, or a root of many.
    to_root: Floats | None  # From their products with all columns to that root's.

    @classmethod
    def of(
        cls, rows: Floats, products: Floats, n_unpenalised: int, split: Split
    ) -> Self:
        (train, test), first = split, slice(n_unpenalised)
        others = np.setdiff1d(np.arange(rows.shape[1]), train, assume_unique=True)
        left_out = rows.take(others, axis=1)
        training = products - (of_others := left_out @ left_out.T)
        sizes, axes = principal_axes(
            training[first, first], products[first, first].trace()
        )
        fixed = axes / np.sqrt(sizes)[:, None] @ np.eye(n_unpenalised, len(rows))
        overlap = fixed @ training[:, n_unpenalised:]
        rest = training[n_unpenalised:, n_unpenalised:] - overlap.T @ overlap
        eigenvalues, axes = principal_axes(
            rest, products[-1:, -1:].sum() + rest.trace()
        )
        axes /= np.sqrt(eigenvalues)[:, None]
        axes = np.pad(axes, [(0, 0), (n_unpenalised, 0)]) - axes @ overlap.T @ fixed
        axes = np.vstack([fixed, axes])
        eigenvalues = np.append(sizes * np.inf, eigenvalues)
        if len(test) <= 2 * len(axes) or not np.array_equal(test, others):
            return cls(test, others, eigenvalues, axes, axes @ rows[:, test], None)
        sizes, turn = principal_axes(axes @ of_others @ axes.T)
        root = turn.T * np.sqrt(sizes)
        return cls(test, others, eigenvalues, axes, root, axes.T @ (root / sizes))

    def kept(self, ridges: Floats) -> Floats:
        """Return the (ridges, directions) shares of the effects that are fitted."""
        return 1 / (1 + ridges[:, None] / self.eigenvalues)

    def errors(self, whole: Floats, cross: Floats, y: Floats, ridges: Floats) -> Floats:
        """Return the (ridges, columns) sums of squared errors, given y's products with
        all columns: over all samples, and over the `others`.
        """
        y, effects, beyond = y[:, self.test], (whole - cross) @ self.axes.T, 0.0
        if self.to_root is not None:
            y, beyond = cross @ self.to_root, np.vecdot(y, y)
            beyond -= np.vecdot(y, y)
        errors = (y - effects @ (k[:, None] * self.held_out) for k in self.kept(ridges))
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
        self._folds = run_all(
            [partial(RidgeFold.of, *given, split) for split in splits]
        )
        self.n_tested = sum(len(test) for _, test in splits)

    def validated(
        self, y: Floats, ridges: Floats, weigh: Callable[[Floats], Floats]
    ) -> tuple[Floats, Floats, Floats]:
        """Return the (columns, ridges) held-out errors of (columns, samples) y, the
        weights that `weigh` makes of them, and the held-out predictions under those.
        Samples that no fold holds out get NaN.
        """
        whole, rows, folds = y @ self._rows.T, self._rows, self._folds
        crosses = [y[:, fold.others] @ rows.take(fold.others, 1).T for fold in folds]
        pairs = list(zip(folds, crosses, strict=True))
        jobs = [partial(fold.errors, whole, cross, y, ridges) for fold, cross in pairs]
        errors = np.sum(self._run_all(jobs), axis=0).T
        weights, predicted = weigh(errors), np.full_like(y, np.nan)
        for fold, cross in pairs:
            effects = (whole - cross) @ fold.axes.T * (weights @ fold.kept(ridges))
            predicted[:, fold.test] = (
                effects @ fold.held_out
                if fold.to_root is None
                else effects @ fold.axes @ rows.take(fold.test, 1)
            )
        return errors, weights, predicted
