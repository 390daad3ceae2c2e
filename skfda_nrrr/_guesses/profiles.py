"""Any input as a few numbers for each sample, before a basis has been chosen."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core.memory import random_subset
from .._core.typing import Bools, Floats, Ints
from .._data.checks import Locator
from .._data.inputs import Input

# These bound the work: the bins of all variables together, and a median's samples.
_MOST_BINS, _LEAST_BINS_EACH, _CENTRE_SAMPLES = 256, 4, 101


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

    @property
    def bins(self) -> Floats:
        """The mean deviations from the median curves, in stretches of the domain."""
        return self._summaries[0]

    @property
    def variables(self) -> Ints:
        """That of each of `bins`."""
        return self._summaries[1]

    def largest_deviations(self) -> tuple[Floats, Bools]:
        """Return the (samples, variables) largest distances from the median curves, and
        which variables are single numbers. An exact zero is never far.
        """
        sizes, are_single = [np.empty((len(self.data), 0))], []
        for table, deviations in self._deviations(skip_zeros=True):
            sizes.append(np.fmax.reduce(np.abs(deviations.mT, order="C"), 2, initial=0))
            are_single += [table.values.shape[1] == 1] * table.values.shape[2]
        return np.hstack(sizes), np.array(are_single, dtype=bool)

    def has_zeros(self) -> Bools:
        """Tell which (samples, variables) are exactly zero where others are not."""
        zeros = (table.values == 0 for table in self.tables)
        return np.hstack([(k & ~k.all(axis=0)).any(axis=1) for k in zeros])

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
        for table, deviations in self._deviations(skip_zeros=True):
            if variable < deviations.shape[2]:
                place = np.nanargmax(np.abs(deviations[sample, :, variable]))
                fault = f"has the value {table.values[sample, place, variable]:.6g}"
                if table.points is not None:
                    points = np.broadcast_to(table.points, deviations.shape[:2])
                    fault += f" at the point {points[sample, place]:.6g}"
                break
            variable -= deviations.shape[2]
        return replace(table.locator, places=places).describe(
            sample, variable, fault, 0
        )

    def _deviations(self, skip_zeros: bool) -> Iterator[tuple[Table, Floats]]:
        few = random_subset(self.used, _CENTRE_SAMPLES)
        for table in self.tables:
            values = table.values
            if skip_zeros and not values.all():
                values = np.where(values == 0, np.nan, values)
            usual = values[few]
            if table.points is not None and table.points.ndim == 2:
                usual = usual.reshape(-1, 1, values.shape[2])
            yield table, values - np.nan_to_num(_median(usual))

    @cached_property
    def _summaries(self) -> tuple[Floats, Ints]:
        n_variables = sum(table.values.shape[2] for table in self.tables)
        count = max(_MOST_BINS // max(n_variables, 1), _LEAST_BINS_EACH)
        bins, widths = [np.empty((len(self.data), 0))], []
        for table, deviations in self._deviations(skip_zeros=False):
            means = _binned(deviations, table.points, min(count, deviations.shape[1]))
            bins.append(means.mT.reshape(len(means), -1))
            widths += [means.shape[1]] * means.shape[2]
        return np.hstack(bins), np.repeat(np.arange(len(widths)), widths)


def _binned(values: Floats, points: Floats | None, count: int) -> Floats:
    """Return (samples, bins, variables) means. An empty bin gets its neighbours'."""
    is_seen = ~np.isnan(values)
    if points is None or points.ndim == 1:
        places = np.arange(values.shape[1]) * count // values.shape[1]
        members = 1.0 * (places == np.arange(count)[:, None])
        if is_seen.all():
            means = members / members.sum(axis=1, keepdims=True)
            return np.tensordot(values, means, (1, 1)).mT
        sums, counts = members @ np.nan_to_num(values), members @ is_seen
    else:
        edges = np.quantile(points[is_seen.any(axis=2)], np.arange(1, count) / count)
        cells = np.arange(len(values))[:, None], np.searchsorted(edges, points)
        sums, counts = np.zeros((2, len(values), count, values.shape[2]))
        np.add.at(sums, cells, np.nan_to_num(values))
        np.add.at(counts, cells, is_seen)
    means = (sums / np.where(counts > 0, counts, np.nan)).swapaxes(0, 1)
    table = pd.DataFrame(means.reshape(count, -1))
    filled = (table.ffill().bfill() + table.bfill().ffill()).fillna(0) / 2
    return filled.to_numpy().reshape(means.shape).swapaxes(0, 1)


def _median(values: Floats) -> Floats:
    """Return the lower median over the first axis, or NaN where there is no value."""
    middle = (np.count_nonzero(~np.isnan(values), axis=0, keepdims=True) - 1) // 2
    return np.take_along_axis(np.sort(values, axis=0), middle, axis=0)[0]
