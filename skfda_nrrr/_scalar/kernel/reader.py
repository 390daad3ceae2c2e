"""From checked predictors to whole curves on even grids."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.memory import random_subset
from ..._core.typing import Floats
from ..._data.blocks import variable_names
from ..._data.common_grid import CommonGrid, completions
from ..._data.covariates import Covariates
from ..._data.filling import interpolate
from ..._data.inputs import Input
from ..._kernels.views import Measured

_MOST_POINTS, _LEARNT_SAMPLES = 4096, 2000  # These bound the work.


@dataclass(frozen=True, eq=False)
class EvenReader:
    grids: dict[Hashable, CommonGrid]
    covariates: Covariates

    @classmethod
    def fit(cls, x: Input, weights: Floats) -> Self:
        few = random_subset(np.arange(len(x)), _LEARNT_SAMPLES)
        relative = weights[few] / weights[few].mean()
        grids = {
            c: CommonGrid(x.curves[c].take(few), relative)
            for c in sorted(x.curves, key=str)
        }
        return cls(grids, Covariates.fit(x, weights, None))

    @property
    def names(self) -> list[Hashable]:
        """Those of all variables, or None."""
        curves = self.covariates.outline.curves
        names = [
            name for c in self.grids for name in variable_names(c, curves[c].names)
        ]
        return [*names, *(name for name, _ in self.covariates.places)]

    def points(self, column: Hashable) -> Floats:
        """Return the even points of a column's curves."""
        return self._even(self.grids[column].points[:, None], column, 0)[:, 0]

    def __call__(self, x: Input) -> Measured:
        x = x.like(self.covariates.outline)
        curves = [
            self._even(grid.values(x.curves[c]), c, 1) for c, grid in self.grids.items()
        ]
        return Measured(curves, self.covariates.encode(x))

    def completions(self, x: Input) -> Iterator[Measured]:
        return map(self, completions(self.grids, x.like(self.covariates.outline)))

    def _even(self, values: Floats, column: Hashable, axis: int) -> Floats:
        """Uneven points are joined by lines at their usual step. Many are averaged."""
        points = self.grids[column].points
        steps = np.diff(points)
        if steps.size and np.ptp(steps) > steps.mean() / 100:
            count = int(
                np.clip(
                    np.ptp(points) / np.median(steps) + 1, len(points), 4 * len(points)
                )
            )
            values = interpolate(
                points, values, np.linspace(points[0], points[-1], count), axis
            )
        if (size := values.shape[axis]) <= _MOST_POINTS:
            return values
        starts = np.arange(0, size, step := -(-size // _MOST_POINTS))
        sums = np.add.reduceat(values, starts, axis)
        return sums / np.minimum(size - starts, step)[:, None]
