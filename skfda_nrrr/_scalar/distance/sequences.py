"""Curves as the plain sequences that dynamic time warping compares."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from skfda import FDataGrid
from skfda.representation import FData

from ..._core.numbers import as_floats
from ..._core.typing import Floats, Ints
from ..._data.curves import Curves, GridCurves
from ..._data.reading import holds_curves, read_curves

_LEAST_BASIS_POINTS = 201


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequences laid end to end: number s is `values[:, bounds[s]:bounds[s + 1]]`."""

    values: Floats  # (variables, times)
    bounds: Ints

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @classmethod
    def of(cls, curves: Curves) -> "Sequences":
        cure = "DTW cannot fill in a whole curve. Do so, or leave that sample out."
        curves.locator.refuse(curves.absent(), "has no observed value", cure)
        sampled = curves.sampled(_LEAST_BASIS_POINTS)
        samples, index, values = sampled.flat()
        if isinstance(sampled, GridCurves) and sampled.is_sampled is not None:
            # The other curves' points must not lengthen a curve.
            is_sampled = sampled.is_sampled.ravel()
            samples, index, values = (
                samples[is_sampled],
                index[is_sampled],
                values[is_sampled],
            )
        bounds = np.searchsorted(samples, np.arange(curves.n_samples + 1))
        return _without_gaps(sampled.points[index], values, bounds)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Return the sequences of all parts, in order."""
        widths = sorted({len(part.values) for part in parts})
        if len(widths) > 1:
            raise ValueError(
                f"Curves with {widths[0]} and with {widths[-1]} variables "
                "(coordinates) cannot be compared. Give all the same variables."
            )
        lengths = np.concatenate([[0], *(np.diff(part.bounds) for part in parts)])
        values = np.hstack([part.values for part in parts])
        return cls(np.ascontiguousarray(values), np.cumsum(lengths, dtype=np.intp))


def read_sequences(data: Any, label: str) -> Sequences:
    """Check an FData, an array or a list of either, and return its sequences."""
    if isinstance(data, pd.Series):
        data = data.array
    is_nested = isinstance(data, list | tuple) and data and np.iterable(data[0])
    if is_nested or (holds_curves(data) and not isinstance(data, FData)):
        items = [c if holds_curves(c) else as_floats(c, label)[None] for c in data]
        return Sequences.join(
            [read_sequences(item, f"{label}[{k}]") for k, item in enumerate(items)]
        )
    if not holds_curves(data):
        data = _as_grid(as_floats(data, label), label)
    return Sequences.of(read_curves(data, label))


def _as_grid(array: Floats, label: str) -> FDataGrid:
    if not 1 <= array.ndim <= 3 or not array.size:
        raise ValueError(
            f"{label} must be an FData, or numbers of shape (times,), (samples, times) "
            "or (samples, times, variables), or a list of sequences."
        )
    array = np.atleast_2d(array)
    n_times = array.shape[1]
    return FDataGrid(array, np.arange(n_times), domain_range=(0, n_times))


def _without_gaps(points: Floats, values: Floats, bounds: Ints) -> Sequences:
    """Drop the empty times that end a sequence, and interpolate the other gaps."""
    gaps = np.isnan(values)
    if not gaps.any():
        return Sequences(values.T, bounds)
    parts = []
    for start, stop in pairwise(bounds):
        times, sequence, seen = (
            points[start:stop],
            values[start:stop],
            ~gaps[start:stop],
        )
        length = np.flatnonzero(seen.any(axis=1))[-1] + 1
        filled = [
            np.where(known, column, np.interp(times, times[known], column[known]))
            for column, known in zip(sequence.T, seen.T, strict=True)
        ]
        parts.append(Sequences(np.array(filled)[:, :length], np.array([0, length])))
    return Sequences.join(parts)
