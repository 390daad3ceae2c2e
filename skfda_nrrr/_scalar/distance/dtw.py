"""Dynamic time warping as a scikit-fda metric."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from skfda import FDataGrid
from skfda.misc.metrics import pairwise_metric_optimization
from skfda.representation import FData
from sklearn.base import BaseEstimator

from ..._core.memory import require_memory
from ..._core.parameters import as_floats, check_choice
from ..._core.threads import threads
from ..._core.typing import Floats, Ints
from ..._data.curves import Curves, GridCurves
from ..._data.reading import holds_curves, read_curves
from .dtw_kernels import warp_pairs

_LEAST_BASIS_POINTS = 201
_DIAGONAL_WEIGHTS = {"symmetric2": 2.0, "symmetric1": 1.0}
# Pairs are interleaved until an antidiagonal has up to this many cells: enough to hide
# the loop's set-up, and few enough to stay in the first cache. A power of two of them
# fills whole vectors.
_CELLS_PER_LOOP = 2048
_MOST_LANES = 32
# A task's bounds keep its index arrays small, and an interrupt quick.
_MOST_TASK_PAIRS = 2**16
_MOST_TASK_CELLS = 2**28
_LEAST_TASK_CELLS = 2**22

Measure = Callable[[Ints, Ints], Floats]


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
            samples = samples[is_sampled]
            index = index[is_sampled]
            values = values[is_sampled]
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
        times = points[start:stop]
        sequence = values[start:stop]
        seen = ~gaps[start:stop]
        length = np.flatnonzero(seen.any(axis=1))[-1] + 1
        filled = [
            np.where(known, column, np.interp(times, times[known], column[known]))
            for column, known in zip(sequence.T, seen.T, strict=True)
        ]
        parts.append(Sequences(np.array(filled)[:, :length], np.array([0, length])))
    return Sequences.join(parts)


class DTWDistance(BaseEstimator):
    """Dynamic time warping: the cost of the cheapest matching of two curves' values.

    A matching runs from both first points to both last points and never goes back.
    Its cost is the sum of the norms of the matched values' differences, as in the R
    package dtw. Only the order of the points counts, not their spacing.

    Calling the metric compares curves one to one. ``PairwiseMetric(DTWDistance())``
    compares all with all, in a time proportional to length times window for each pair.

    Parameters
    ----------
    window : int or None, default=None
        The Sakoe-Chiba window: points ``i`` and ``j`` may be matched only if
        ``|i - j| <= window``. 0 allows no warping and None any. For two curves whose
        lengths differ by more, the window is that difference, so that the distance is
        always finite.
    step_pattern : {"symmetric2", "symmetric1"}, default="symmetric2"
        "symmetric2" counts a cost twice if the step to it advances along both curves,
        so that all matchings have the same total weight. "symmetric1" counts it once.
    vector_norm : {2, 1}, default=2
        The norm of a difference of vector values: Euclidean or Manhattan.
    normalize : bool, default=False
        Divide by the sum of the two lengths, which makes long and short curves
        comparable. For "symmetric2" only.
    n_jobs : int or None, default=None
        The number of threads, as in scikit-learn. It does not change the result.

    Notes
    -----
    An FDataIrregular gives each curve its own length. So does NaN at the end of a
    curve; other NaN are interpolated linearly within the curve. An FDataBasis is
    evaluated at 201 even points, or 4 for each function if that is more. Arrays of
    shape (times,), (samples, times) or (samples, times, variables), and lists of
    sequences, are accepted too.

    Examples
    --------
    >>> from skfda import FDataGrid
    >>> from skfda.misc.metrics import PairwiseMetric
    >>> spikes = FDataGrid([[0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 0]])
    >>> DTWDistance()(spikes[0], spikes[2])
    array([0.])
    >>> PairwiseMetric(DTWDistance(window=1))(spikes)
    array([[0., 0., 2.],
           [0., 0., 0.],
           [2., 0., 0.]])
    """

    def __init__(
        self,
        window: int | None = None,
        step_pattern: str = "symmetric2",
        *,
        vector_norm: int = 2,
        normalize: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.window = window
        self.step_pattern = step_pattern
        self.vector_norm = vector_norm
        self.normalize = normalize
        self.n_jobs = n_jobs

    def __call__(self, e1: Any, e2: Any) -> Floats:
        """Return the distance of each curve of `e1` from its partner in `e2`.

        Parameters
        ----------
        e1, e2 : FData or array
            Equally many curves, or one curve to compare with all of the other side.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        left, right = read_sequences(e1, "e1"), read_sequences(e2, "e2")
        if len(left) != len(right) and min(len(left), len(right)) != 1:
            raise ValueError(
                f"e1 has {len(left)} curves and e2 has {len(right)}, so they do not "
                "pair up. Use PairwiseMetric(metric) to compare all with all."
            )
        distances = np.empty(max(len(left), len(right)))

        def fill(measure: Measure, pairs: Ints) -> None:
            second = len(left) + pairs % len(right)
            distances[pairs] = measure(pairs % len(left), second)

        self._run(Sequences.join([left, right]), len(distances), fill)
        return distances

    def _all_pairs(self, left: Sequences, right: Sequences | None) -> Floats:
        """Return the matrix of distances between two samples, or within one."""
        columns = left if right is None else right
        require_memory(
            len(left) * len(columns),
            f"A {len(left):,} by {len(columns):,} matrix of distances",
            "Compare fewer curves at a time.",
        )
        distances = np.zeros((len(left), len(columns)))
        # Curves of like length go together, as a batch costs as much as its longest.
        order = np.argsort(np.diff(columns.bounds), kind="stable")
        tiles = _tiles(len(left), None if right is None else len(right))
        starts = np.append(0, np.cumsum(tiles[:, 1] * tiles[:, 3]))

        def fill(measure: Measure, pairs: Ints) -> None:
            owners = np.searchsorted(starts, pairs, side="right") - 1
            row, column = np.divmod(pairs - starts[owners], tiles[owners, 3])
            i, j = tiles[owners, 0] + row, order[tiles[owners, 2] + column]
            if right is None:
                distances[order[i], j] = distances[j, order[i]] = measure(order[i], j)
            else:
                distances[i, j] = measure(i, len(left) + j)

        series = Sequences.join([left] if right is None else [left, right])
        self._run(series, int(starts[-1]), fill)
        return distances

    def _run(
        self, series: Sequences, n_pairs: int, fill: Callable[[Measure, Ints], None]
    ) -> None:
        """Share the numbered pairs out to threads, which `fill` in their distances."""
        self._check_parameters()
        lengths = np.diff(series.bounds)
        longest = int(lengths.max())
        window = longest if self.window is None else min(int(self.window), longest)
        lanes = min(
            _MOST_LANES, 1 << (_CELLS_PER_LOOP // (2 * window + 2)).bit_length()
        )
        # Scaling by a power of two is exact, and keeps squares from overflowing.
        exponent = np.frexp(np.abs(series.values).max())[1]
        values = np.ldexp(series.values, -exponent)
        settings = window, _DIAGONAL_WEIGHTS[self.step_pattern], self.vector_norm != 1

        def measure(first: Ints, second: Ints) -> Floats:
            totals = warp_pairs(values, series.bounds, first, second, *settings, lanes)
            if self.normalize:
                totals /= lengths[first] + lengths[second]
            return np.ldexp(totals, exponent)

        def task(start: int) -> None:
            fill(measure, np.arange(start, min(start + size, n_pairs)))

        cells = len(values) * longest * min(longest, 2 * window + 1)
        share = n_pairs // (4 * effective_n_jobs(self.n_jobs)) + 1
        size = max(share, _LEAST_TASK_CELLS // cells)
        size = max(1, min(size, _MOST_TASK_PAIRS, _MOST_TASK_CELLS // cells))
        size -= size % lanes * (size > lanes)
        with threads(self.n_jobs if n_pairs > size else 1) as run_all:
            run_all([partial(task, start) for start in range(0, n_pairs, size)])

    def _check_parameters(self) -> None:
        window = self.window
        if window is not None and (not isinstance(window, Integral) or window < 0):
            raise ValueError(
                f"window is {window!r}. Give a whole number of points, 0 or more, or "
                "None for no limit."
            )
        check_choice(self.step_pattern, "step_pattern", list(_DIAGONAL_WEIGHTS))
        if self.vector_norm not in (1, 2):
            raise ValueError(f"vector_norm is {self.vector_norm!r}. Use 2 or 1.")
        if self.normalize and self.step_pattern == "symmetric1":
            raise ValueError(
                "The matchings of step_pattern='symmetric1' differ in total weight, so "
                "there is none to normalize by. Use 'symmetric2'."
            )


def _tiles(n_rows: int, n_columns: int | None) -> Ints:
    """Cover a matrix, or with no columns its lower triangle, by narrow rectangles.

    Each has a first row, a height, a first column and a width.
    """
    step = _MOST_LANES
    if n_columns is not None:
        firsts = range(0, n_columns, step)
        return np.array([(0, n_rows, j, min(step, n_columns - j)) for j in firsts])
    below = [
        (j + step, n_rows - j - step, j, step) for j in range(0, n_rows - step, step)
    ]
    return np.array(below + [(i, 1, i - i % step, i % step) for i in range(n_rows)])


@pairwise_metric_optimization.register
def _pairwise_dtw(metric: DTWDistance, elem1: object, elem2: object) -> Floats:
    within = elem2 is None or elem2 is elem1
    return metric._all_pairs(
        read_sequences(elem1, "elem1"),
        None if within else read_sequences(elem2, "elem2"),
    )
