"""Weights and groups, taken out of a regression's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._core.deferred import Forgetful
from .._core.spectrum import stacked_product
from .._core.typing import Floats
from .units import Units

Level = tuple[Units, Floats]  # Groups, and the weighted root of the effects within one.


@dataclass(frozen=True, eq=False)
class Whitening(Forgetful):
    """Makes (sections, any, rows) values independent under the working covariance.

    Effects that cross the clusters are fitted and taken out, as in Henderson's (1975)
    equations. Each leaves one more row: its pseudo-observation of zero.
    """

    roots: Floats  # Of the weights: (sections or 1, 1, rows).
    levels: Sequence[
        Level
    ] = ()  # Each lies within the next. The last are the clusters.
    crossed: Floats | None = None  # The others' root: (sections or 1, effects, rows).

    def __call__(self, values: Floats) -> Floats:
        return self.with_determinants(values)[0]

    def with_determinants(self, values: Floats) -> tuple[Floats, Floats]:
        """Also return the log determinants of the covariance, without the weights."""
        is_weighted = len(self.roots) > 1 or (self.roots != 1).any()
        values = values * self.roots if is_weighted else values
        values, logs = _outwards(self._stages, values)
        if self.absorbed is None:
            return values, logs
        values = np.pad(values, [(0, 0), (0, 0), (0, self.n_added)])
        fitted = stacked_product(
            stacked_product(values, self.absorbed.mT), self.absorbed
        )
        pivots = self.absorbed[..., -self.n_added :].diagonal(axis1=1, axis2=2)
        return values - fitted, logs - 2 * np.log(pivots).sum(axis=1)

    @property
    def n_added(self) -> int:
        return 0 if self.crossed is None else self.crossed.shape[1]

    @property
    def by_weights(self) -> Self:
        """The same without the groups."""
        return replace(self, levels=(), crossed=None)

    @cached_property
    def absorbed(self) -> Floats | None:
        """An orthonormal basis of the crossed effects' columns, if there are any."""
        if self.crossed is None:
            return None
        design, identity = self._crossed_design, np.eye(self.n_added)
        root = np.linalg.inv(np.linalg.cholesky(design @ design.mT + identity))
        return np.dstack([root @ design, root])

    def transposed(self, values: Floats) -> Floats:
        """Turn weights of whitened rows into weights of the weighted ones."""
        return self._inwards(values[..., : self.roots.shape[2]], -0.5)

    def undone(self, values: Floats) -> Floats:
        """Return whitened values as the weights alone would have made them."""
        values, added = np.split(values, [self.roots.shape[2]], axis=2)
        if self.crossed is not None:
            values = values - np.nan_to_num(added) @ self._crossed_design
        return self._inwards(values, 0.5)

    @cached_property
    def _crossed_design(self) -> Floats:
        assert self.crossed is not None
        return _outwards(self._stages, self.crossed)[0]

    @cached_property
    def _stages(self) -> list[Level]:
        """The levels, each whitened by those within it."""
        stages: list[Level] = []
        for units, root in self.levels:
            stages.append((units, _outwards(stages, root)[0]))
        return stages

    def _inwards(self, values: Floats, power: float) -> Floats:
        for units, root in self._stages[::-1]:
            values = units.power(root, 1, power, values)[0]
        return values


def _outwards(stages: Sequence[Level], values: Floats) -> tuple[Floats, Floats]:
    total = np.zeros(1)
    for units, root in stages:
        values, logs = units.power(root, 1, -0.5, values)
        total = total + logs
    return values, total
