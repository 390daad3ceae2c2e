"""The sandwich for crossed groups (Cameron, Gelbach and Miller, 2011).

The variances under each grouping are added, and that of their cells, which each of them
holds, is counted once. The sum is at least its largest part (MacKinnon, Nielsen and
Webb, 2024), and its degrees of freedom are Satterthwaite's.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from .._core.scaling import reciprocal
from .._core.typing import Floats
from .sandwich import Sandwich
from .units import Units


@dataclass(frozen=True, eq=False)
class MultiwaySandwich(Sandwich):
    def scores(self, weights: Floats) -> tuple[Floats, Floats]:
        scores, unseen = zip(*(way.scores(weights) for way in self._ways), strict=True)
        parts = np.array([np.sum(own**2, axis=2) for own in scores])
        factors = np.sqrt(_combined(parts) * reciprocal(parts[:-1].sum(axis=0)))
        return np.dstack(scores[:-1]) * factors[..., None], np.max(unseen, axis=0)

    def degrees_of_freedom(self, weights: Floats, jointly: bool = False) -> Floats:
        axes = (1, 2) if jointly else 2
        parts = np.array(
            [np.sum(way.scores(weights)[0] ** 2, axis=axes) for way in self._ways]
        ).reshape(len(self._ways), len(self.y), -1)
        each = [way.degrees_of_freedom(weights, jointly) for way in self._ways]
        df = np.array([np.broadcast_to(own, parts.shape[1:]) for own in each])
        spread = np.sum(parts**2 * reciprocal(df), axis=0)
        return np.maximum(_combined(parts) ** 2 * reciprocal(spread), df.min(axis=0))

    @cached_property
    def _ways(self) -> list[Sandwich]:
        """One for each grouping, and last one for their cells."""
        cells = self.units
        for other in self.units.crossed:
            cells = Units.labelled(cells.labels * other.count + other.labels)
        plain = Sandwich(*(getattr(self, own.name) for own in fields(Sandwich)))
        return [
            replace(plain, units=units)
            for units in (self.units, *self.units.crossed, cells)
        ]


def _combined(parts: Floats) -> Floats:
    total = parts[:-1].sum(axis=0) - (len(parts) - 2) * parts[-1]
    return np.maximum(total, parts[:-1].max(axis=0))
