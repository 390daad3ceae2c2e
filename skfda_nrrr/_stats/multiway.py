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
from .whitening import Whitening


@dataclass(frozen=True, eq=False, kw_only=True)
class MultiwaySandwich(Sandwich):
    """Whitening mixes the rows within `units`, so the other groupings undo it."""

    whitening: Whitening

    def scores(self, weights: Floats) -> tuple[Floats, Floats]:
        scores, unseen = self._each(weights)
        parts = np.array([np.sum(own**2, axis=2) for own in scores])
        factors = np.sqrt(_combined(parts) * reciprocal(parts[:-1].sum(axis=0)))
        return np.dstack(scores[:-1]) * factors[..., None], unseen

    def degrees_of_freedom(self, weights: Floats, jointly: bool = False) -> Floats:
        axes = (1, 2) if jointly else 2
        parts = np.array([np.sum(own**2, axis=axes) for own in self._each(weights)[0]])
        parts = parts.reshape(len(self._ways), len(self.y), -1)
        each = [way.degrees_of_freedom(weights, jointly) for way in self._ways]
        df = np.array([np.broadcast_to(own, parts.shape[1:]) for own in each])
        spread = np.sum(parts**2 * reciprocal(df), axis=0)
        return np.maximum(_combined(parts) ** 2 * reciprocal(spread), df.min(axis=0))

    def _each(self, weights: Floats) -> tuple[list[Floats], Floats]:
        """Return the scores of each way, and the variances that they cannot show.

        Plain residuals hold the first grouping's effects, and left-out ones those of a
        row's neighbours in its group. Both can only add, so the lesser result is taken.
        """
        (scores, unseen), raw = (
            self._ways[0].scores(weights),
            self.whitening.on_groups(weights),
        )
        options, sizes = [], []
        for residuals in self._residuals:
            pairs = zip(self._ways[1:], residuals, strict=True)
            options.append([way.units.sums(raw, own) for way, own in pairs])
            *crossed, cells = (np.sum(own**2, axis=2) for own in options[-1])
            sizes.append(sum(crossed) - len(crossed) * cells)
        is_plain = (sizes[0] < sizes[1])[..., None]
        others = [np.where(is_plain, *own) for own in zip(*options, strict=True)]
        return [scores, *others], unseen

    @cached_property
    def _residuals(self) -> tuple[list[Floats], list[Floats]]:
        """The plain and the left-out ones, of each way but the first. The cells' plain
        ones stay whitened, or they would take away what a complete design never added.
        """
        white = [way.corrected_residuals[:, None] for way in self._ways[1:]]
        plain = [*map(self.whitening.without_groups, white[:-1]), white[-1]]
        left_out = map(self.whitening.left_out, white)
        return [own[:, 0] for own in plain], [own[:, 0] for own in left_out]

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
