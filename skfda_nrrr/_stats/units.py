"""The independent units of a sample: rows, groups, near-copies or blocks in time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from .._core.typing import Floats, Ints
from .._core.weights import Weights
from .._guesses.serial import SerialDependence
from . import unit_kernels


@dataclass(frozen=True, eq=False)
class Units:
    """Errors may be correlated in any way within a unit, and not between units."""

    labels: Ints  # Each row's unit, from 0.
    block_length: int | None = None  # If the units are blocks of consecutive samples.

    @classmethod
    def labelled(cls, labels: np.ndarray) -> Self:
        return cls(pd.factorize(labels)[0])

    @classmethod
    def blocks(cls, n_samples: int, length: int) -> Self:
        return cls(np.arange(n_samples) // length, length)

    @classmethod
    def of(cls, weights: Weights, residuals: Floats) -> Self:
        """Return groups or near-copies, if any are labelled; else blocks in time, if
        the (samples, ...) residuals are serially dependent; else the samples.
        """
        if weights.labels is not None:
            return cls.labelled(weights.labels)
        if weights.steps is not None:
            length = SerialDependence.of(residuals, weights.steps).block_length
            if length > 1:
                return cls(
                    np.unique(weights.steps, return_inverse=True)[1] // length, length
                )
        return cls(np.arange(len(residuals)))

    def take(self, rows: Ints) -> Self:
        return type(self)(pd.factorize(self.labels[rows])[0], self.block_length)

    def with_added(self, n_rows: int, n_splines: int = 1) -> Self:
        """Append the pseudo-observations of crossed effects: a unit for each effect."""
        if not n_rows:
            return self
        added = self.count + np.arange(n_rows) % (n_rows // n_splines)
        return type(self)(np.append(self.labels, added), self.block_length)

    def pooled(self, most: int) -> Self:
        """Join neighbouring units until there are at most so many."""
        if self.count <= most:
            return self
        return type(self)(self.labels * most // self.count, self.block_length)

    @cached_property
    def count(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def are_rows(self) -> bool:
        return self.count == len(self.labels)

    @cached_property
    def members(self) -> tuple[Ints, Ints]:
        """The rows in the order of their units, and where each unit starts."""
        starts = np.append(0, np.bincount(self.labels).cumsum())
        return np.argsort(self.labels, kind="stable"), starts

    def sums(self, weights: Floats, residuals: Floats) -> Floats:
        """Return the (sections, any, units) sums of (sections or 1, any, rows) weights
        times (sections, rows) residuals.
        """
        sums = np.zeros((len(residuals), weights.shape[1], self.count))
        given = _for_kernel(weights), _for_kernel(residuals)
        unit_kernels.sum_in_units(*given, self.labels, sums)
        return sums

    def power(
        self, roots: Floats, sign: float, power: float, values: Floats
    ) -> tuple[Floats, Floats]:
        """Return (sections, any, rows) values times (I + sign R'R)^power within each
        unit, and the log determinants of I + sign R'R, which are -inf if it is
        singular. Either array may have one section for all.
        """
        if self.are_rows:
            sizes = 1 + sign * np.einsum("scn,scn->sn", roots, roots)
            is_regular = sizes > unit_kernels.SINGULAR
            sizes = np.where(is_regular, sizes, 1)
            logs = np.where(is_regular.all(axis=1), np.log(sizes).sum(axis=1), -np.inf)
            return values * (is_regular * sizes**power)[:, None], logs
        shape = max(len(roots), len(values)), *values.shape[1:]
        result, logs = np.broadcast_to(values, shape).copy(), np.zeros(len(roots))
        if result.size and roots.size:
            unit_kernels.power_in_units(
                _for_kernel(roots),
                *self.members,
                float(sign),
                float(power),
                result.reshape(len(roots), -1, shape[2]),
                logs,
            )
        return result, logs

    def variance_of_squares(self, weights: Floats, basis: Floats) -> Floats:
        """Return the kernel's result for each of the weights' (sections, sets)."""
        totals = np.zeros(weights.shape[:2])
        if weights.size and basis.size:
            given = _for_kernel(weights), _for_kernel(basis)
            unit_kernels.variance_of_squares(*given, *self.members, totals)
        return totals


def _for_kernel(values: Floats) -> Floats:
    return np.require(values, np.float64, ["C", "W"])
