"""Curves as the plain sequences that dynamic time warping compares."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from skfda import FDataGrid, FDataIrregular
from skfda.representation import FData

from .._curves import BasisCurves, GridCurves, read_curves
from .._curves.reading import holds_curves
from .._typing import Floats, Ints

_LEAST_BASIS_POINTS = 201


@dataclass(frozen=True, eq=False)
class Series:
    """Sequences laid end to end: number s is `values[:, bounds[s]:bounds[s + 1]]`."""

    values: Floats  # (variables, times)
    bounds: Ints

    def __len__(self) -> int:
        return len(self.bounds) - 1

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


def read_series(data: Any, label: str) -> Series:
    """Check an FData, an array or a list of either, and return its sequences."""
    if isinstance(data, pd.Series):
        data = data.array
    is_nested = isinstance(data, list | tuple) and data and not np.isscalar(data[0])
    if is_nested or (holds_curves(data) and not isinstance(data, FData)):
        items = [c if holds_curves(c) else np.asarray(c)[None] for c in data]
        return Series.join(
            [read_series(item, f"{label}[{k}]") for k, item in enumerate(items)]
        )
    if not holds_curves(data):
        data = _as_grid(np.asarray(data), label)
    curves = read_curves(data, label)
    if isinstance(data, FDataIrregular):
        # Each curve's own points: the others' points must not lengthen it.
        bounds = np.append(data.start_indices, len(data.points))
        values = np.asarray(data.values, dtype=np.float64)
        return _without_gaps(data.points[:, 0], values, bounds)
    if isinstance(curves, BasisCurves):
        n_basis = max(basis.n_basis for basis in curves.bases)
        n_points = max(_LEAST_BASIS_POINTS, 4 * n_basis + 1)
        curves = curves.on_grid(np.linspace(*curves.domain, n_points))
    assert isinstance(curves, GridCurves)
    return _without_gaps(
        np.tile(curves.points, curves.n_samples),
        curves.values.reshape(-1, curves.n_variables),
        len(curves.points) * np.arange(curves.n_samples + 1),
    )


def _as_grid(array: np.ndarray, label: str) -> FDataGrid:
    if not 1 <= array.ndim <= 3 or array.dtype.kind not in "biufc" or not array.size:
        raise ValueError(
            f"{label} must be an FData, or numbers of shape (times,), (samples, times) "
            "or (samples, times, variables), or a list of sequences."
        )
    array = np.atleast_2d(array).astype(np.result_type(array, np.float64))
    n_times = array.shape[1]
    return FDataGrid(array, np.arange(n_times), domain_range=(0, n_times))


def _without_gaps(points: Floats, values: Floats, bounds: Ints) -> Series:
    """Drop the empty times that end a sequence, and interpolate the other gaps."""
    gaps = np.isnan(values)
    if not gaps.any():
        return Series(values.T, bounds)
    parts = []
    for start, stop in pairwise(bounds):
        times, own, seen = points[start:stop], values[start:stop], ~gaps[start:stop]
        length = np.flatnonzero(seen.any(axis=1))[-1] + 1
        filled = [
            np.where(known, column, np.interp(times, times[known], column[known]))
            for column, known in zip(own.T, seen.T, strict=True)
        ]
        parts.append(Series(np.array(filled)[:, :length], np.array([0, length])))
    return Series.join(parts)
