"""Curves as whole rows of values, for models that need no basis."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from .._core.typing import Floats
from .bases import PREDICTOR, default_projection
from .curves import Curves, GridCurves
from .filling import values_at
from .inputs import Input

_LEAST_BASIS_POINTS = 501
_DRAWS = 20


class CommonGrid:
    """Puts curves on the training grid. Values that were observed there are kept."""

    def __init__(self, curves: Curves, weights: Floats) -> None:
        self.projection = default_projection(curves, weights, PREDICTOR)
        space = self.projection.space
        self.domain, self.points = space.domain, space.grid(_LEAST_BASIS_POINTS)
        if isinstance(curves, GridCurves):
            self.points = curves.points

    def values(self, curves: Curves) -> Floats:
        """Return the (samples, points, variables) values, with no gap."""
        return values_at(self.projection, curves, self.points)

    def completions(self, curves: Curves) -> list[Curves]:
        """Return draws of whole curves, or none if the curves need no filling."""
        if not self.projection.borrows(curves):
            return []
        projection, points = self.projection, self.points
        errors = projection.errors(curves, _DRAWS, np.random.default_rng(0))
        values, design = self.values(curves), projection.space.evaluate(points)
        common = curves.common()
        common["domain"] = projection.domain
        return [
            GridCurves(**common, points=points, values=values + design @ error.mT)
            for error in errors
            if error.any()
        ]


def completions(grids: Mapping[Hashable, CommonGrid], x: Input) -> Iterator[Input]:
    """Yield the samples with their gaps, if any, filled by random draws."""
    draws = {
        c: drawn
        for c, grid in grids.items()
        if (drawn := grid.completions(x.curves[c]))
    }
    for curves in zip(*draws.values(), strict=True):
        yield replace(x, curves=x.curves | dict(zip(draws, curves, strict=True)))
