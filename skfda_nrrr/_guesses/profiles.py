"""Any input as a few numbers for each sample, before a basis has been chosen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core.jit import kernel
from .._core.memory import random_subset
from .._core.typing import Bools, Floats, Ints
from .._data.checks import Locator
from .._data.inputs import Input

# These bound the work: the bins of all variables together, and a median's samples.
_BINS, _BIN_VALUES, _LEAST_BINS_EACH, _CENTRE_SAMPLES = (64, 256), 2**21, 4, 101


class Table(NamedTuple):
    """A column of curves, or all numbers."""

    locator: Locator
    points: Floats | None  # Those of all samples, or of each. None if not of curves.
    values: Floats  # (samples, places, variables)


@dataclass(frozen=True, eq=False)
class Profile:
    data: Input
    used: Ints  # The samples of positive weight.
    is_distance: bool = False

    @cached_property
    def tables(self) -> list[Table]:
        values, locator = self.data.located_numbers()
        values = values.mT if self.is_distance else values
        tables = [Table(locator, None, values)] if values.size else []
        for curves in self.data.curves.values():
            sampled = curves.sampled(0)
            points, values = sampled.padded(sampled.values)
            is_curve = len(curves.arguments) == 1
            tables.append(Table(curves.locator, points if is_curve else None, values))
        return tables

    @cached_property
    def bins(self) -> Floats:
        """The mean deviations from the median curves, in stretches of the domain."""
        parts = (means.reshape(len(means), -1) for means, _ in self._summaries)
        return np.hstack([np.empty((len(self.data), 0)), *parts])

    @property
    def variables(self) -> Ints:
        """That of each of `bins`."""
        widths = [len(bins) for means, _ in self._summaries for bins in means[0]]
        return np.repeat(np.arange(len(widths)), widths)

    def largest_deviations(self) -> tuple[Floats, Bools]:
        """Return the (samples, variables) largest distances from the median curves, and
        which variables are single numbers. An exact zero is never far.
        """
        sizes = [np.empty((len(self.data), 0)), *(k for _, k in self._summaries)]
        shapes = np.reshape([table.values.shape for table in self.tables], (-1, 3))
        return np.hstack(sizes), np.repeat(shapes[:, 1] == 1, shapes[:, 2].astype(int))

    def has_zeros(self) -> Bools:
        """Tell which (samples, variables) are exactly zero where others are not."""
        zeros = (table.values == 0 for table in self.tables)
        return np.hstack(
            [(k & ~k.all(0)).any(1) if k.any() else k[:, 0] for k in zeros]
        )

    @cached_property
    def factors(self) -> list[Ints]:
        """The codes of each column of levels or flags."""
        data = self.data
        names = [*data.categorical, *data.flags]
        return [
            pd.factorize(column, use_na_sentinel=False)[0]
            for name, column in data.scalars.items()
            if name in names
        ]

    @property
    def n_numbers(self) -> int:
        """Count the first `bins` that are plain numbers."""
        is_plain = self.data.positions == 1 and not self.is_distance
        return self.data.numbers.shape[1] * is_plain

    def describe(self, sample: int, variable: int, places: Ints | None) -> str:
        """Say where a sample strays furthest in a variable."""
        for table in self.tables:
            if variable < table.values.shape[2]:
                break
            variable -= table.values.shape[2]
        values = table.values[sample, :, variable]
        sizes = np.abs(values - self._centres(table)[1, :, variable]) * (values != 0)
        fault = f"has the value {values[(place := np.nanargmax(sizes))]:.6g}"
        if table.points is not None:
            points = np.broadcast_to(table.points, table.values.shape[:2])
            fault += f" at the point {points[sample, place]:.6g}"
        return replace(table.locator, places=places).describe(
            sample, variable, fault, 0
        )

    def _centres(self, table: Table) -> Floats:
        """Return the (2, places, variables) medians: with exact zeros, and without."""
        usual = table.values[random_subset(self.used, _CENTRE_SAMPLES)]
        if table.points is not None and table.points.ndim == 2:
            usual = usual.reshape(-1, 1, usual.shape[2])
        medians = [_median(usual)] * 2
        if not usual.all():
            medians[1] = _median(np.where(usual == 0, np.nan, usual))
        return np.nan_to_num(medians) + np.zeros(table.values.shape[1:])

    @cached_property
    def _summaries(self) -> list[tuple[Floats, Floats]]:
        """Each table's (samples, variables, bins) means, and largest deviations."""
        n_variables = sum(table.values.shape[2] for table in self.tables)
        most = np.clip(_BIN_VALUES // len(self.data), *_BINS) // max(n_variables, 1)
        summaries = []
        for table in self.tables:
            (n, n_places, width), points = table.values.shape, table.points
            count = min(max(most, _LEAST_BINS_EACH), n_places)
            bins = np.arange(n_places)[None] * count // n_places
            if points is not None and points.ndim == 2:
                seen = points[~np.isnan(table.values).all(axis=2)]
                bins = np.quantile(seen, np.arange(1, count) / count).searchsorted(
                    points
                )
            means, largest = np.zeros((n, width, count)), np.zeros((n, width))
            values = np.require(table.values, requirements=["C", "W"])
            summarise(values, self._centres(table), bins, means, largest)
            summaries.append((means, largest))
        return summaries


@kernel
def summarise(
    values: Floats, centres: Floats, bins: Ints, means: Floats, largest: Floats
) -> None:
    """Add the mean deviations from the first centre in each of (samples or 1, places)
    bins, and the largest from the second. An empty bin gets its neighbours' mean.
    """
    n_bins = means.shape[2]
    counts = np.empty(n_bins)
    for i in range(len(values)):
        places = bins[i % len(bins)]
        for k in range(values.shape[2]):
            sums, size = means[i, k], 0.0
            for b in range(n_bins):
                counts[b] = 0.0
            for j in range(len(places)):
                value = values[i, j, k]
                if not np.isnan(value):
                    sums[places[j]] += value - centres[0, j, k]
                    counts[places[j]] += 1
                    size = max(size, abs(value - centres[1, j, k]) * (value != 0))
            largest[i, k], last = size, -1
            for b in range(n_bins):
                if counts[b]:
                    sums[b] /= counts[b]
                    before = sums[last] if last >= 0 else sums[b]
                    for empty in range(last + 1, b):
                        sums[empty] = (before + sums[b]) / 2
                    last = b
            for empty in range(last + 1, n_bins):
                sums[empty] = sums[last]


def _median(values: Floats) -> Floats:
    """Return the lower median over the first axis, or NaN where there is no value."""
    middle = (np.count_nonzero(~np.isnan(values), axis=0, keepdims=True) - 1) // 2
    return np.take_along_axis(np.sort(values, axis=0), middle, axis=0)[0]
