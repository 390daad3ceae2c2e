"""Samples that come in chunks, from an iterable or from Dask."""

import contextlib
import functools
import pickle
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from .._core.memory import random_subset
from .._core.typing import Floats, Ints
from .._core.weights import Weights, check_total
from .._data.checks import value_range
from .._data.curves import SampledCurves
from .._data.design import Designs
from .._data.folds import Cells, cell_moments
from .._data.inputs import Input
from .._data.moments import Moments
from .._data.samples import Samples, read_groups
from .._guesses.profiles import Profile
from .._guesses.screening import Findings, Guesses, GuessSetting, screen

Read = Callable[[Any, Any], tuple[Input, Input]]
Task = Callable[[Samples, int, Any], Any]  # Takes a chunk, its start and shared data.
Join = Callable[[Sequence[Any]], Any]

# The reservoir holds this many values, but from the least to the most samples.
_RESERVOIR_VALUES, _RESERVOIR_SAMPLES = 2**22, (500, 4000)
_FAN_IN = 8  # Dask pools this many results in a task.


class _Census(NamedTuple):
    """What one chunk adds to the choice of the folds and of the reservoir."""

    weights: Weights
    n_values: int
    landmarks: dict[Hashable, tuple[float, int]]  # The lowest value, and its sample.


class Chunks(ABC):
    """Checked chunks, which wait outside this process's memory.

    `reservoir` holds the samples at `kept`. They are drawn at random, so the size of
    the chunks does not matter. With them come samples that
    show each level, each end of a domain, the densest curve and each variable's
    extremes.
    """

    def __init__(self, censuses: Sequence[_Census], groups: Any) -> None:
        self.weights = Weights.join([census.weights for census in censuses])
        check_total(self.weights.values)
        self.groups = read_groups(groups, len(self.weights))
        self._starts = np.cumsum([0, *(len(c.weights) for c in censuses)]).tolist()
        self.kept = self._choose(censuses)
        parts = self._collect(_take_kept, self.kept)
        samples = Samples.join([part for part in parts if part is not None])
        samples.check_not_tiny()
        self.reservoir = replace(
            samples, groups=self.groups if self.are_all_kept else None
        )

    def screen(self, guesses: GuessSetting) -> Findings:
        """Screen the reservoir, which holds each variable's extremes. Another sample is
        wild if it lies further beyond the tame ones than they are spread.
        """
        if self.are_all_kept:
            self.reservoir, findings = screen(self.reservoir, guesses)
            return findings
        alone = asdict(Guesses.read(guesses)) | {"near_copies": False, "serial": False}
        self.reservoir, findings = screen(self.reservoir, alone, places=self.kept)
        wild, coded = np.zeros((2, len(self.weights)), dtype=bool)
        if findings.wild.any() or findings.coded.any():
            tame = self.reservoir.take(np.flatnonzero(~findings.wild))
            low, high = value_range(np.vstack(_ranges(tame)))
            shared = tame.x.outline, tame.y.outline, (2 * low - high, 2 * high - low)
            wild, coded = np.hstack(list(self._collect(_faults, shared)))
        wild[self.kept] = findings.wild
        labels, size = pd.RangeIndex(len(wild)), self.weights.size
        return replace(findings, labels=labels, n_used=size, wild=wild, coded=coded)

    @property
    def are_all_kept(self) -> bool:
        return len(self.kept) == len(self.weights)

    def moments(self, designs: Designs, cells: Cells) -> dict[int, Moments]:
        """Return the moments of each cell."""
        return self._pool(_cell_moments, (designs, cells), Moments.pool)

    def _choose(self, censuses: Sequence[_Census]) -> Ints:
        n_samples, n_values = len(self.weights), sum(c.n_values for c in censuses)
        count = np.clip(_RESERVOIR_VALUES * n_samples // n_values, *_RESERVOIR_SAMPLES)
        if n_samples <= count:
            return np.arange(n_samples)
        marked: dict[Hashable, tuple[float, int]] = {}
        for census, start in zip(censuses, self._starts, strict=False):
            for key, (value, sample) in census.landmarks.items():
                marked[key] = min(marked.get(key, (np.inf, 0)), (value, start + sample))
        drawn = random_subset(self.weights.used, count)
        return np.union1d(drawn, [s for _, s in marked.values()]).astype(np.intp)

    @abstractmethod
    def _collect(self, task: Task, shared: Any) -> Iterable[Any]: ...

    def _pool(self, task: Task, shared: Any, join: Join) -> dict[Any, Any]:
        """Join the dicts that a task gives, key by key."""
        pool = functools.partial(_pool_by_key, join)
        return functools.reduce(pool, self._collect(task, shared))


class _Spooled(Chunks):
    """Chunks from an iterable, in a temporary file."""

    def __init__(self, chunks: Iterable[Samples], groups: Any, file: IO[bytes]) -> None:
        self._file, censuses = file, []
        for samples in chunks:
            pickle.dump(samples, file, pickle.HIGHEST_PROTOCOL)
            censuses.append(_census(samples))
        super().__init__(censuses, groups)

    def _collect(self, task: Task, shared: Any) -> Iterator[Any]:
        self._file.seek(0)
        for start in self._starts[:-1]:
            yield task(pickle.load(self._file), start, shared)


class _Distributed(Chunks):
    """Chunks on the workers of a Dask cluster, which can compute a lost one again."""

    def __init__(self, chunks: Sequence[Any], groups: Any) -> None:
        import dask  # An optional dependency.

        self._dask, self._chunks = dask, dask.persist(*chunks)
        super().__init__(
            dask.compute(*map(dask.delayed(_census), self._chunks)), groups
        )

    def _tasks(self, task: Task, shared: Any) -> list[Any]:
        shared = self._dask.delayed(shared, traverse=False)
        task = self._dask.delayed(task)
        return [
            task(*pair, shared)
            for pair in zip(self._chunks, self._starts[:-1], strict=True)
        ]

    def _collect(self, task: Task, shared: Any) -> Iterable[Any]:
        return self._dask.compute(*self._tasks(task, shared))

    def _pool(self, task: Task, shared: Any, join: Join) -> dict[Any, Any]:
        parts = self._tasks(task, shared)
        pool = self._dask.delayed(functools.partial(_pool_by_key, join))
        while len(parts) > 1:
            parts = [
                pool(*parts[k : k + _FAN_IN]) for k in range(0, len(parts), _FAN_IN)
            ]
        return parts[0].compute()


@contextlib.contextmanager
def open_chunks(
    chunks: Iterable[Any], read: Read, groups: Any, on_progress: Callable[[int], object]
) -> Iterator[Chunks]:
    """Read each chunk once, and keep them all for as long as the context lasts."""
    chunks = iter(chunks)
    first = next(chunks, None)
    if first is None:
        raise ValueError("chunks is empty. A generator is used up by one fit.")
    parts = first if isinstance(first, tuple | list) else [first]
    is_delayed = any(hasattr(part, "__dask_graph__") for part in parts)
    chunks = _chained(first, chunks)
    del first, parts
    if is_delayed:
        import dask

        tasks = [dask.delayed(_read_chunk)(read, c, k) for k, c in enumerate(chunks)]
        # The scheduler of a cluster is a method of its client.
        if hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "persist"):
            yield _Distributed(tasks, groups)
            return
        checked = (task.compute() for task in tasks)
    else:
        checked = (_read_chunk(read, c, k) for k, c in enumerate(chunks))

    def counted() -> Iterator[Samples]:
        for samples in checked:
            yield samples
            on_progress(len(samples))

    with tempfile.TemporaryFile() as file:
        yield _Spooled(counted(), groups, file)


def _chained(first: Any, rest: Iterator[Any]) -> Iterator[Any]:
    """Yield all chunks. Unlike itertools.chain, it lets go of the first."""
    yield first
    del first
    yield from rest


def _read_chunk(read: Read, chunk: Any, number: int) -> Samples:
    if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
        raise ValueError(
            f"Chunk {number} is a {type(chunk).__name__}. Each chunk must be (X, y) or "
            "(X, y, sample_weight)."
        )
    try:
        return Samples.part(*read(*chunk[:2]), *chunk[2:])
    except ValueError as error:
        raise ValueError(f"In chunk {number}: {error}") from error


def _census(samples: Samples) -> _Census:
    used, n_values = np.flatnonzero(samples.weights.values), 0
    landmarks: dict[Hashable, tuple[float, int]] = {}
    for data in samples.x, samples.y:
        n_values += data.n_values
        for name in [*data.categorical, *data.flags]:
            firsts = data.scalars[name].iloc[used].drop_duplicates()
            landmarks |= {(data.label, name, v): (0.0, k) for k, v in firsts.items()}
        for curves in data.curves.values() if used.size else ():
            ends = {"start": curves.domain[0], "stop": -curves.domain[1]}
            landmarks |= {(curves.label, end): (v, used[0]) for end, v in ends.items()}
            if isinstance(curves, SampledCurves):
                for key, values in curves.extremes().items():
                    sample = used[values[used].argmin()]
                    landmarks[curves.label, key] = values[sample], sample
    low, high = _ranges(samples)
    for k, values in enumerate(np.hstack([low, -high]).T if used.size else ()):
        sample = used[values[used].argmin()]
        landmarks[k] = values[sample], sample
    return _Census(samples.weights, n_values, landmarks)


def _take_kept(samples: Samples, start: int, kept: Ints) -> Samples | None:
    chosen = kept[slice(*np.searchsorted(kept, [start, start + len(samples)]))]
    return samples.take(chosen - start) if chosen.size else None


def _ranges(samples: Samples) -> tuple[Floats, Floats]:
    """Return the (samples, variables) least and largest values."""
    used = samples.weights.used
    tables = [t for side in (samples.x, samples.y) for t in Profile(side, used).tables]
    low, high = (
        np.hstack([end.reduce(table.values, axis=1) for table in tables])
        for end in (np.fmin, np.fmax)
    )
    return low, high


def _faults(samples: Samples, start: int, shared: Any) -> np.ndarray:
    """Tell which samples are wild, and which have codes."""
    fitted_x, fitted_y, (least, most) = shared
    x, y = samples.x.like(fitted_x), samples.y.like(fitted_y)
    before, (low, high) = _ranges(samples), _ranges(replace(samples, x=x, y=y))
    is_wild = ((low < least) | (high > most)).any(axis=1) & (samples.weights.values > 0)
    has_code = (before[0] != low) | (before[1] != high)
    return np.array([is_wild, has_code.any(axis=1)])


def _cell_moments(
    samples: Samples, start: int, shared: tuple[Designs, Cells]
) -> dict[int, Moments]:
    designs, cells = shared
    return cell_moments(
        designs.rows(samples), cells.labels[start : start + len(samples)]
    )


def _pool_by_key(join: Join, *parts: dict[Any, Any]) -> dict[Any, Any]:
    keys = dict.fromkeys(key for part in parts for key in part)
    return {key: join([part[key] for part in parts if key in part]) for key in keys}
