"""The independent units of a sample: rows, groups, near-copies or blocks in time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .._core.jit import inner_kernel, kernel
from .._core.linear_kernels import (
    empty,
    gram_of,
    inner,
    leading_eigenvectors,
    product,
    product_transposed,
)
from .._core.typing import Floats, Ints
from .._core.weights import Weights
from .._guesses.serial import SerialDependence

SINGULAR = 1e-8  # A leverage this close to 1 is 1.
_ROUNDED = 1e-20  # This share of some weights' squares is none.


@dataclass(frozen=True, eq=False)
class Units:
    """Errors may be correlated in any way within a unit, and not between units."""

    labels: Ints  # Each row's unit, from 0.
    block_length: int | None = None  # If the units are blocks of consecutive samples.
    crossing: Floats | None = None  # (groups, rows): the indicators of crossed groups.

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
            serial = SerialDependence.of(residuals, weights.steps)
            if serial.block_length > 1:
                return cls(serial.blocks(weights.steps), serial.block_length)
        return cls(np.arange(len(residuals)))

    @classmethod
    def prewhitened(
        cls, weights: Weights, serial: SerialDependence, residuals: Floats
    ) -> Self:
        """Return those of a series whose dependence was taken out. Rows of one date
        stay in their blocks, as they may share a shock.
        """
        assert weights.steps is not None
        if pd.Index(weights.steps).is_unique:
            return cls.of(weights, residuals)
        return cls(serial.blocks(weights.steps), serial.block_length)

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(pd.factorize(self.labels[rows])[0], self.block_length)

    def with_added(
        self, n_rows: int, crossed: Floats | None = None, n_shapes: int = 1
    ) -> Self:
        """Append the pseudo-observations of effects with these (sections, effects,
        rows) columns: a unit for each effect.
        """
        if not n_rows:
            return self
        n_effects, crossing = n_rows // n_shapes, self.crossing
        if crossed is not None:
            is_in: Any = crossed.reshape(-1, n_effects, crossed.shape[2]).any(axis=0)
            crossing = (
                1.0 * is_in[~pd.Series(map(bytes, is_in)).duplicated().to_numpy()]
            )
        labels = np.append(self.labels, self.count + np.arange(n_rows) % n_effects)
        crossing = None if crossing is None else np.pad(crossing, [(0, 0), (0, n_rows)])
        return type(self)(labels, self.block_length, crossing)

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
        sum_in_units(*given, self.labels, sums)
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
            is_regular = sizes > SINGULAR
            sizes = np.where(is_regular, sizes, 1)
            logs = np.where(is_regular.all(axis=1), np.log(sizes).sum(axis=1), -np.inf)
            return values * (is_regular * sizes**power)[:, None], logs
        shape = max(len(roots), len(values)), *values.shape[1:]
        result, logs = np.broadcast_to(values, shape).copy(), np.zeros(len(roots))
        if result.size and roots.size:
            power_in_units(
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
            _variance_of_squares(*given, *self.members, totals)
        return totals


def _for_kernel(values: Floats) -> Floats:
    return np.require(values, np.float64, ["C", "W"])


@inner_kernel
def gathered(matrix: Floats, rows: Ints) -> Floats:
    result = empty(len(matrix), len(rows))
    for j in range(len(matrix)):
        for i in range(len(rows)):
            result[j, i] = matrix[j, rows[i]]
    return result


@inner_kernel
def rank_one_power(
    root: Floats, rows: Ints, sign: float, power: float, values: Floats
) -> float:
    """Do as `power_in_units` for one unit, whose root is a single row."""
    square = 0.0
    for row in rows:
        square += root[row] ** 2
    change, log = -1.0, -np.inf
    if 1 + sign * square > SINGULAR:
        log = np.log1p(sign * square)
        change = np.expm1(power * log)
    for j in range(len(values) if square > 0 else 0):
        overlap = 0.0
        for row in rows:
            overlap += values[j, row] * root[row]
        overlap *= change / square
        for row in rows:
            values[j, row] += overlap * root[row]
    return log


@kernel
def power_in_units(
    roots: Floats,
    order: Ints,
    starts: Ints,
    sign: float,
    power: float,
    values: Floats,
    log_determinants: Floats,
) -> None:
    """Multiply (sections, any, rows) values by (I + sign R'R)^power, where R holds a
    unit's columns of the section's root. Singular directions go to zero, and make the
    section's log determinant -inf.
    """
    for section in range(len(roots)):
        for unit in range(len(starts) - 1):
            rows = order[starts[unit] : starts[unit + 1]]
            if roots.shape[1] == 1:
                log_determinants[section] += rank_one_power(
                    roots[section, 0], rows, sign, power, values[section]
                )
                continue
            root = gathered(roots[section], rows)
            is_short = len(root) <= len(rows)
            gram = gram_of(root, is_short)
            axes = leading_eigenvectors(gram, len(gram))
            images = product(axes, root) if is_short else product_transposed(axes, root)
            directions = images if is_short else axes
            turned = product_transposed(gathered(values[section], rows), directions)
            for k in range(len(axes)):
                square = inner(images[k], images[k])
                eigenvalue, change = 1 + sign * square, -1.0
                if eigenvalue > SINGULAR:
                    change = np.expm1(power * np.log1p(sign * square))
                    log_determinants[section] += np.log1p(sign * square)
                else:
                    log_determinants[section] = -np.inf
                if is_short and square > 0:
                    change /= square
                for j in range(len(turned)):
                    turned[j, k] *= change
            changes = product(turned, directions)
            for j in range(len(changes)):
                for i in range(len(rows)):
                    values[section, j, rows[i]] += changes[j, i]


@kernel
def sum_in_units(
    weights: Floats, residuals: Floats, labels: Ints, sums: Floats
) -> None:
    """Add each row's weights times its residual to its unit's (sections, any, units)
    sums. The weights may be shared by the sections.
    """
    for section in range(len(residuals)):
        shared = section % len(weights)
        for j in range(weights.shape[1]):
            for row in range(len(labels)):
                score = weights[shared, j, row] * residuals[section, row]
                sums[section, j, labels[row]] += score


@kernel
def _variance_of_squares(
    weights: Floats, basis: Floats, order: Ints, starts: Ints, totals: Floats
) -> None:
    """Set half the variance of the summed squares of some unit scores, under noise of
    variance 1. `weights` is (sections, sets, estimates, rows), and `basis` holds the
    adjusted orthonormal columns through which the fit ties units to each other.
    """
    n_estimates, n_units = weights.shape[2], len(starts) - 1
    for section in range(len(weights)):
        columns = basis[section % len(basis)]
        for k in range(weights.shape[1]):
            total, n_ties, own = 0.0, 0, weights[section, k]
            rounding = _ROUNDED * inner(own, own)
            ties = empty(n_units * n_estimates, len(columns))
            for unit in range(n_units):
                rows = order[starts[unit] : starts[unit + 1]]
                square = 0.0
                for j in range(n_estimates):
                    for row in rows:
                        square += own[j, row] ** 2
                if square <= rounding:  # A contrast of two levels rests on few units.
                    continue
                if len(rows) == 1:
                    leverage = 0.0
                    for c in range(len(columns)):
                        leverage += columns[c, rows[0]] ** 2
                        ties[n_ties, c] = np.sqrt(square) * columns[c, rows[0]]
                    total, n_ties = total + square**2 * (1 - leverage**2), n_ties + 1
                    continue
                of_unit = gathered(own, rows)
                tie = product_transposed(of_unit, gathered(columns, rows))
                squares, tied = gram_of(of_unit, True), gram_of(tie, True)
                total += inner(squares, squares) - inner(tied, tied)
                for j in range(n_estimates):
                    for c in range(len(columns)):
                        ties[n_ties + j, c] = tie[j, c]
                n_ties += n_estimates
            if n_ties:
                gram = gram_of(ties[:n_ties], n_ties < len(columns))
                totals[section, k] = total + inner(gram, gram)
