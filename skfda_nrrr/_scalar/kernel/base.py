"""What the regressor and the classifier share: the fit, and how to read it."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from skfda import FDataGrid
from sklearn.utils.validation import check_is_fitted

from ..._core.memory import random_subset
from ..._core.names import find, with_defaults
from ..._core.summary import Section
from ..._core.threads import single_blas_thread, threads
from ..._core.typing import Floats
from ..._data.blocks import variable_names
from ..._data.covariates import Covariates
from ..._data.filling import CommonGrid, completions, interpolate
from ..._data.inputs import Input
from ..._data.samples import Samples
from ..._guesses.screening import Guessing, GuessSetting
from ..._kernels.views import Measured
from .machine import Machine, Targets

_MOST_POINTS, _LEARNT_SAMPLES = 4096, 2000  # These bound the work.
_BUMPS, _PROBED_SAMPLES = 40, 50  # These bound the work of `sensitivity`.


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


@dataclass(eq=False, repr=False, kw_only=True)
class MultiKernel(Guessing):
    n_jobs: int | None = None
    guesses: GuessSetting = True

    def _fit_machine(
        self, samples: Samples, values: Floats, are_classes: bool
    ) -> tuple[Measured, Targets]:
        """Fit (samples, columns) values, and return the samples that were held out."""
        used, weights = samples.weights.used, samples.weights
        x = samples.x if len(used) == len(samples) else samples.x.take(used)
        given = weights.values[used]
        y = Targets(
            values[used], given / given.mean(), weights.fold_units[used], are_classes
        )
        reader = self._reader = EvenReader.fit(x, y.weights)
        measured = reader(x)
        with single_blas_thread(), threads(self.n_jobs) as run_all:
            self._machine = Machine.fit(measured, reader.covariates.factors, y, run_all)
        self._probed = measured.take(random_subset(np.arange(len(x)), _PROBED_SAMPLES))
        self._mean_curves = [np.average(k, 0, y.weights) for k in measured.curves]
        table = self._machine.table
        lowest = table.groupby("response")["score"].idxmin()
        table = table.assign(selected=table.index.isin(lowest))
        is_one = table["response"].max() == 0
        self.selection_results_ = table.drop(columns=["response"] * int(is_one))
        names = with_defaults(reader.names, "x")
        self.variable_weights_ = pd.Series(
            self._machine.relevance, names, name="weight"
        )
        return measured.take(self._machine.held_out), y.take(self._machine.held_out)

    @property
    def view_weights_(self) -> pd.DataFrame:
        """The weight of each view and kernel in the prediction."""
        check_is_fitted(self)
        table, names = self._machine.table, self._output_names
        weights = table.pivot_table(
            "weight", "view", ["response", "kernel"], fill_value=0
        )
        weights = weights.loc[weights.sum(axis=1).sort_values(ascending=False).index]
        if table["response"].max() == 0:
            return weights[0]
        return weights.rename(columns=dict(enumerate(names)), level=0)

    def sensitivity(self, predictor: int | str = 0) -> FDataGrid:
        """Return where along a curve the prediction is sensitive.

        Some training curves get a narrow bump at each of 40 places. It is as high as
        their own bumps there: the standard deviation of a stretch's mean about that of
        its two neighbours. The result is the root mean square change of the
        predictions.

        Parameters
        ----------
        predictor : int or str, default=0
            The variable, by index or name.

        Returns
        -------
        sensitivity : FDataGrid
            With a sample for each response, in its units; or for each class's chance.
        """
        check_is_fitted(self)
        x, (j, column, k) = self._probed, self._place(predictor)
        points, values = self._reader.points(column), x.curves[j][..., k]
        before = self._outputs(x)
        centres = np.linspace(points[0], points[-1], min(_BUMPS, len(points)))
        bumps = np.exp(-(((points - centres[:, None]) / np.diff(centres[:2])) ** 2) / 2)
        means = values @ bumps.T / bumps.sum(axis=1)
        bends = np.diff(means, min(2, len(centres) - 1)).std(axis=0) / 2
        heights, changes = np.pad(bends, 1, "edge")[: len(centres)], []
        for height, bump in zip(heights, bumps, strict=True):
            curves = [column.copy() for column in x.curves]
            curves[j][..., k] += height * bump
            after = self._outputs(replace(x, curves=curves))
            changes.append(np.sqrt(np.mean((after - before) ** 2, axis=0)))
        names = self.variable_weights_.index
        return FDataGrid(
            np.transpose(changes),
            centres,
            sample_names=self._output_names,
            argument_names=self._reader.covariates.outline.curves[column].arguments,
            coordinate_names=[names[find(predictor, names, "predictor")]],
        )

    def _place(self, predictor: int | str) -> tuple[int, Hashable, int]:
        """Return a variable's column, by position and name, and its place there."""
        places = [
            (j, column, k)
            for j, column in enumerate(self._reader.grids)
            for k in range(self._probed.curves[j].shape[2])
        ]
        names = self.variable_weights_.index[: len(places)]
        return places[find(predictor, names, "predictor")]

    def _mean_curve(self, predictor: int | str) -> tuple[Floats, Floats]:
        j, column, k = self._place(predictor)
        return self._reader.points(column), self._mean_curves[j][:, k]

    @property
    def _output_names(self) -> list[str]:
        raise NotImplementedError

    def _outputs(self, x: Measured) -> Floats:
        with single_blas_thread():
            return self._machine.predict(x)

    def _sections(self, lines: dict[str, str], fit: Section) -> dict[str, Section]:
        weights = self.view_weights_
        sections = {
            "Model": self._findings.describe() | lines,
            "Fit": fit,
            "Weights of the views": weights[weights.any(axis=1)].round(2),
        }
        if len(self.variable_weights_) > 1:
            sections["Weights of the variables"] = self.variable_weights_.round(
                2
            ).to_frame()
        return sections
