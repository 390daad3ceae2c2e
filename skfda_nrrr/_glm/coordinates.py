"""Residual curves as coordinates in the responses' space, with or without gaps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.spectrum import principal_axes
from .._core.typing import Floats
from .._data.projection import Projection
from .._data.quadrature import length
from .observed import Observed, OnGrid


@dataclass(frozen=True, eq=False)
class ResponseCoordinates:
    """Arrays of coordinates are (responses, dim, samples)."""

    observed: Observed
    projection: Projection
    weights: Floats

    @cached_property
    def is_complete(self) -> bool:
        return isinstance(self.observed, OnGrid) and self.observed.is_complete

    def working(self, residuals: Floats, pilot: Floats | None = None) -> Floats:
        """Return coordinates whose regression on any features is unbiased.

        For whole curves they are those of least squares. For others they are a step of
        Fisher scoring from `pilot`, with the average curve's information. Both are in
        coordinates that make that information the identity.
        """
        if self.is_complete:
            return self.solver.T @ residuals
        parts = []
        for k, values in enumerate(residuals):
            sizes, axes = principal_axes(self.information(k))
            inverse_root = axes.T / np.sqrt(sizes) @ axes
            start = 0.0 if pilot is None else pilot[k]
            if pilot is not None:
                values = values - self.values(inverse_root @ pilot[k])
            parts.append(start + inverse_root @ self.products(k, values))
        return np.array(parts)

    def values(self, coordinates: Floats) -> Floats:
        """Return one response's curves at the observed (sections, rows)."""
        return self.observed.curves_at_rows(coordinates, self._design)

    def products(self, response: int, values: Floats) -> Floats:
        """Return each sample's sums of its observed values times the functions."""
        seen = self._seen(response)
        values = np.where(seen > 0, values, 0) * seen
        return self.observed.sample_sums(values, self._design, len(self.weights))

    def information(self, response: int) -> Floats:
        shares = self.observed.by_row(self.weights / self.weights.sum())
        counts = self.observed.point_sums(self._seen(response) * shares)
        return (self._design.T * counts) @ self._design

    def _seen(self, response: int) -> Floats:
        """Return each observation's share of the domain, and 0 for gaps."""
        seen = self.observed.point_weights(response)
        count = np.sum(seen * self.observed.by_row(self.weights)) / self.weights.sum()
        return seen * (length(self.projection.space.domain) / count)

    @cached_property
    def _design(self) -> Floats:
        return self.projection.space.evaluate(self.observed.points)

    @cached_property
    def solver(self) -> Floats:
        """The (grid, dim) map from values to coordinates."""
        grid, usual = self.observed.grid, self.projection.points
        return self.projection.least_squares(
            usual if np.array_equal(grid, usual) else grid
        )[1]
