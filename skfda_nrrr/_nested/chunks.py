"""Moments of data that come in chunks, from an iterable or from Dask."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from .._fitting import are_counts
from .._typing import Floats, Ints
from .encoding import Batch, Encoder
from .moments import Moments, Rows
from .prediction_band import MOST_SAMPLES
from .splits import Cells, cell_moments

Read = Callable[..., Batch]
_FAN_IN = 8  # Dask pools this many results in a task.


class Census(NamedTuple):
    """What the folds depend on, for each sample."""

    fingerprints: NDArray[np.uint64]
    weights: Floats

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Tally:
    """The moments of each cell, and the size of the sample."""

    moments: dict[int, Moments]
    n_rows: int
    n_weighted: int
    whole_weights: bool

    @classmethod
    def of(cls, rows: Rows, labels: Ints) -> Self:
        weights = rows.weights
        whole = are_counts(weights)
        n_weighted = int(np.count_nonzero(weights))
        return cls(cell_moments(rows, labels), len(weights), n_weighted, whole)

    @classmethod
    def pool(cls, parts: Sequence[Self]) -> Self:
        moments = {
            cell: Moments.pool([p.moments[cell] for p in parts if cell in p.moments])
            for cell in set().union(*(part.moments for part in parts))
        }
        return cls(
            moments,
            sum(part.n_rows for part in parts),
            sum(part.n_weighted for part in parts),
            all(part.whole_weights for part in parts),
        )


class Source(Protocol):
    """Chunks, each of which is read once."""

    def on_first(self, function: Callable[[Batch], Any]) -> Any:
        """Apply a function to the first chunk, where that chunk is."""

    def census(self, encoder: Encoder) -> Census:
        """Read every chunk, and keep its rows out of this process's memory."""

    def tally(self, encoder: Encoder, cells: Cells) -> Tally: ...


def open_chunks(
    chunks: Iterable[Any], read: Read, on_progress: Callable[[int], object]
) -> Source:
    chunks = iter(chunks)
    first = next(chunks, None)
    if first is None:
        raise ValueError("chunks is empty. A generator is used up by one fit.")
    if hasattr(first, "__dask_graph__") or (
        isinstance(first, tuple | list) and hasattr(first[0], "__dask_graph__")
    ):
        return _DaskSource([first, *chunks], read)
    return _Stream(first, chunks, read, on_progress)


def _read_chunk(read: Read, chunk: Any, number: int) -> Batch:
    if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
        raise ValueError(
            f"Chunk {number} is a {type(chunk).__name__}. Each chunk must be (X, y) or "
            "(X, y, sample_weight)."
        )
    try:
        return read(*chunk)
    except ValueError as error:
        raise ValueError(f"In chunk {number}: {error}") from error


def _encode(encoder: Encoder, batch: Batch) -> Rows:
    return encoder.rows(batch)


def _count(batch: Batch) -> Census:
    return Census(batch.fingerprints(), batch.weights)


class _Stream:
    """Chunks from an iterable. After a census, their rows wait in a temporary file."""

    def __init__(
        self,
        first: Any,
        rest: Iterator[Any],
        read: Read,
        on_progress: Callable[[int], object],
    ) -> None:
        self._first = _read_chunk(read, first, 0)
        self._later = (_read_chunk(read, chunk, k) for k, chunk in enumerate(rest, 1))
        self._on_progress = on_progress
        self._stored: Iterator[Rows] | None = None

    def on_first(self, function: Callable[[Batch], Any]) -> Any:
        return function(self._first)

    def _read_all(self) -> Iterator[Batch]:
        yield self._first
        self._on_progress(_size(self._first))
        # Keep what a band needs, as a copy: the iterable may refill the same arrays.
        self._first = self._first.take(np.arange(min(_size(self._first), MOST_SAMPLES)))
        for batch in self._later:
            yield batch
            self._on_progress(_size(batch))

    def census(self, encoder: Encoder) -> Census:
        parts: list[Census] = []

        def store_and_replay() -> Iterator[Any]:
            with tempfile.TemporaryFile() as file:
                for batch in self._read_all():
                    pickle.dump(encoder.rows(batch), file, pickle.HIGHEST_PROTOCOL)
                    parts.append(_count(batch))
                yield None
                file.seek(0)
                for _ in parts:
                    yield pickle.load(file)

        self._stored = store_and_replay()
        next(self._stored)
        return Census.join(parts)

    def tally(self, encoder: Encoder, cells: Cells) -> Tally:
        total = Tally({}, 0, 0, True)
        for rows in self._stored or map(encoder.rows, self._read_all()):
            labels = cells.labels_from(total.n_rows, len(rows.weights))
            total = Tally.pool([total, Tally.of(rows, labels)])
        return total


class _DaskSource:
    """Delayed chunks. Their rows stay on the workers, which Dask can recompute."""

    def __init__(self, chunks: Sequence[Any], read: Read) -> None:
        import dask  # An optional dependency.

        self._dask, self._delayed = dask, dask.delayed
        self._batches = [
            dask.delayed(_read_chunk)(read, chunk, k) for k, chunk in enumerate(chunks)
        ]
        self._batches[0] = self._batches[0].persist()
        self._rows: Sequence[Any] = ()
        self._sizes: list[int] = []

    def on_first(self, function: Callable[[Batch], Any]) -> Any:
        return self._delayed(function)(self._batches[0]).compute()

    def _encoded(self, encoder: Encoder) -> list[Any]:
        shared = self._delayed(encoder, traverse=False)
        return [self._delayed(_encode)(shared, batch) for batch in self._batches]

    def census(self, encoder: Encoder) -> Census:
        counts = [self._delayed(_count)(batch) for batch in self._batches]
        self._rows, counts = self._dask.persist(self._encoded(encoder), counts)
        parts = self._dask.compute(*counts)
        self._sizes = [len(part.weights) for part in parts]
        return Census.join(parts)

    def tally(self, encoder: Encoder, cells: Cells) -> Tally:
        delayed = self._delayed
        if not self._rows and len(cells.labels) - 1 > self.on_first(_size):
            self.census(encoder)  # To learn where each chunk starts.
        if self._rows:
            rows, starts = self._rows, np.cumsum([0, *self._sizes[:-1]]).tolist()
        else:
            rows = self._encoded(encoder)
            starts = [0] + [len(cells.labels)] * (len(rows) - 1)
        shared = delayed(cells, traverse=False)
        parts = [
            delayed(_tally_from)(part, shared, start)
            for part, start in zip(rows, starts, strict=True)
        ]
        while len(parts) > 1:
            groups = [parts[k : k + _FAN_IN] for k in range(0, len(parts), _FAN_IN)]
            parts = [delayed(Tally.pool)(group) for group in groups]
        return parts[0].compute()


def _size(batch: Batch) -> int:
    return len(batch.weights)


def _tally_from(rows: Rows, cells: Cells, start: int) -> Tally:
    return Tally.of(rows, cells.labels_from(start, len(rows.weights)))
