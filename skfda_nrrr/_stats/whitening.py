"""Weights and groups, taken out of a regression's rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._core.deferred import Forgetful
from .._core.spectrum import stacked_product
from .._core.typing import Floats
from .units import Units


@dataclass(frozen=True, eq=False)
class Whitening(Forgetful):
    """Makes (sections, any, rows) values independent under the working covariance.

    Effects that cross the clusters are fitted and taken out, as in Henderson's (1975)
    equations. Each leaves one more row: its pseudo-observation of zero.
    """

    roots: Floats  # Of the weights: (sections or 1, 1, rows).
    clusters: Units | None = None
    nested: Floats | None = None  # The weighted root of the effects within a cluster.
    crossed: Floats | None = None  # That of the others: (sections or 1, effects, rows).

    def __call__(self, values: Floats) -> Floats:
        return self.with_determinants(values)[0]

    def with_determinants(self, values: Floats) -> tuple[Floats, Floats]:
        """Also return the log determinants of the covariance, without the weights."""
        values, logs = self._within_clusters(values * self.roots, -0.5)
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
        return replace(self, clusters=None, nested=None, crossed=None)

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
        return self._within_clusters(values[..., : self.roots.shape[2]], -0.5)[0]

    def undone(self, values: Floats) -> Floats:
        """Return whitened values as the weights alone would have made them."""
        values, added = np.split(values, [self.roots.shape[2]], axis=2)
        if self.crossed is not None:
            values = values - np.nan_to_num(added) @ self._crossed_design
        return self._within_clusters(values, 0.5)[0]

    @cached_property
    def _crossed_design(self) -> Floats:
        assert self.crossed is not None
        return self._within_clusters(self.crossed, -0.5)[0]

    def _within_clusters(self, values: Floats, power: float) -> tuple[Floats, Floats]:
        if self.clusters is None or self.nested is None:
            return values, np.zeros(1)
        return self.clusters.power(self.nested, 1, power, values)
