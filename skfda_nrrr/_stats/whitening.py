"""Weights and groups, taken out of a regression's rows."""

from dataclasses import dataclass

import numpy as np

from .._core.scaling import reciprocal
from .._core.typing import Floats
from .units import Units


@dataclass(frozen=True, eq=False)
class Whitening:
    """Makes (sections, any, rows) values independent under the working covariance."""

    roots: Floats  # Of the weights: (sections or 1, 1, rows).
    clusters: Units | None = None
    random: Floats | None = None  # The random effects' weighted root.

    def __call__(self, values: Floats) -> Floats:
        return self.with_determinants(values)[0]

    def with_determinants(self, values: Floats) -> tuple[Floats, Floats]:
        """Also return the log determinants of the covariance, without the weights."""
        if self.clusters is None or self.random is None:
            return values * self.roots, np.zeros(1)
        return self.clusters.power(self.random, 1, -0.5, values * self.roots)

    def on_groups(self, values: Floats) -> Floats:
        """Whiten for the groups alone."""
        if self.clusters is None or self.random is None:
            return values
        return self.clusters.power(self.random, 1, -0.5, values)[0]

    def without_groups(self, values: Floats) -> Floats:
        """Return whitened values as the weights alone would have made them."""
        if self.clusters is None or self.random is None:
            return values
        return self.clusters.power(self.random, 1, 0.5, values)[0]

    def left_out(self, values: Floats) -> Floats:
        """Return whitened values as the errors of predicting each row from the others
        of its group.
        """
        if self.clusters is None or self.random is None:
            return values
        solved = self.clusters.power(self.random, 1, -1, self.random)[0]
        precisions = 1 - np.sum(self.random * solved, axis=1, keepdims=True)
        return self.on_groups(values) * reciprocal(np.maximum(precisions, 0))
