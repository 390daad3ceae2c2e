"""The training samples as centred rows with independent errors, and as few rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import scipy.linalg
from scipy.sparse import csr_array

from .._core.typing import Floats, Ints
from .._stats.dependence import SerialDependence, group_variances

_BATCH_VALUES = 2**22
# A group's variance over a sample's own. Beyond this, differences between scans of one
# specimen would decide the fit, and their noise would flatten every effect.
_MOST_SHARED = 10.0


@dataclass(frozen=True, eq=False)
class Table:
    """Free features, tied values and scaled responses, side by side in rows."""

    rows: Floats
    n_free: int
    n_tied: int
    dim: int

    @property
    def free(self) -> Floats:
        return self.rows[:, : self.n_free]

    @property
    def tied(self) -> Floats:
        return self.rows[:, self.n_free : self.n_free + self.n_tied]

    @property
    def y(self) -> Floats:
        """The (rows, responses, dim) coordinates."""
        return self.rows[:, self.n_free + self.n_tied :].reshape(
            len(self.rows), -1, self.dim
        )

    def compressed(self) -> Self:
        """Return few rows with the same products, in which the free features are zero
        below as many rows as there are of them.
        """
        n_rows, width = self.rows.shape
        if n_rows <= self.n_free or (n_rows <= width and not self.n_free):
            return self
        if n_rows <= 2 * width:
            return replace(self, rows=np.asarray(np.linalg.qr(self.rows, mode="r")))
        products = self.rows.T @ self.rows
        products[np.diag_indices(width)] *= 1 + 1e-11
        products[np.diag_indices(width)] += 1e-100
        return replace(self, rows=scipy.linalg.cholesky(products, overwrite_a=True))


@dataclass(frozen=True, eq=False)
class Sampling:
    """The weights and groups of samples. `shared` is the variance of a group's random
    curve over that of a sample's own noise. `serial` is taken out of neighbours.
    """

    weights: Floats
    groups: Ints | None
    fit_intercept: bool
    shared: float = 0.0
    serial: SerialDependence | None = None

    @classmethod
    def of(
        cls, weights: Floats, labels: np.ndarray | None, fit_intercept: bool
    ) -> Self:
        groups = None if labels is None else pd.factorize(labels)[0]
        return cls(weights, groups, fit_intercept)

    def take(self, samples: Ints) -> Self:
        groups = None if self.groups is None else pd.factorize(self.groups[samples])[0]
        return replace(self, weights=self.weights[samples], groups=groups)

    def leading(self, most: int) -> Ints:
        """Return about so many samples at most: in whole groups, or in stretches."""
        n = len(self.weights)
        units = np.arange(n) // (most // 10) if self.groups is None else self.groups
        return np.flatnonzero(units % -(-n // most) == 0)

    @property
    def n_spare(self) -> int:
        return len(self.weights) - self.fit_intercept

    @cached_property
    def totals(self) -> Floats:
        """The weight of each group."""
        assert self.groups is not None
        return np.bincount(self.groups, self.weights).astype(np.float64)

    @cached_property
    def ones(self) -> Floats:
        """A column of ones once whitened, of length 1; or zeros, with no intercept."""
        ones = np.sqrt(self.weights)
        if self.groups is not None:
            ones = ones / np.sqrt(1 + self.shared * self.totals)[self.groups]
        if self.serial is not None:
            ones = self.serial.whiten(ones)
        return self.fit_intercept * ones / np.linalg.norm(ones)

    def group_means(self, rows: Floats) -> Floats:
        assert self.groups is not None
        entries = (
            self.weights / self.totals[self.groups],
            (self.groups, np.arange(len(rows))),
        )
        return csr_array(entries) @ rows

    def whiten(self, rows: Floats) -> Floats:
        """Centre and whiten rows in place, and return their means."""
        means, step = np.zeros(rows.shape[1]), max(1, _BATCH_VALUES // len(rows))
        for start in range(0, rows.shape[1], step):
            part = rows[:, start : start + step]
            means[start : start + step] = self.ones**2 @ part
            part -= means[start : start + step]
            if self.groups is not None:
                taken = 1 - 1 / np.sqrt(1 + self.shared * self.totals)
                part -= (taken[:, None] * self.group_means(part))[self.groups]
            part *= np.sqrt(self.weights)[:, None]
            if self.serial is not None:
                part[:] = self.serial.whiten(part)
                part -= np.outer(self.ones, self.ones @ part)
        return means

    def colour(self, rows: Floats) -> Floats:
        """Return whitened rows of grouped samples as they were once centred."""
        assert self.groups is not None
        rows = rows / np.sqrt(self.weights)[:, None]
        given = np.sqrt(1 + self.shared * self.totals) - 1
        return rows + (given[:, None] * self.group_means(rows))[self.groups]

    def learnt_from(self, residuals: Floats) -> Self:
        """Estimate `shared`, from the moments between and within the groups."""
        assert self.groups is not None
        between, within = group_variances(residuals, self.weights, self.groups)
        return replace(
            self, shared=between / max(within, between / _MOST_SHARED, 1e-300)
        )


def in_batches(n_rows: int, width: int) -> Iterator[slice]:
    step = max(1, _BATCH_VALUES // max(width, 1))
    return (slice(start, start + step) for start in range(0, n_rows, step))
