"""Keeping a job within memory: in batches, on a part of it, or by refusing it."""

import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
import psutil

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_TRIFLE = 2**20  # So few values are not worth asking the system about.
_BATCH_VALUES = 2**22


def require_memory(n_floats: float, job: str, cure: str) -> None:
    """Refuse a job that would hold more float64 values than this process may."""
    if n_floats < _TRIFLE:
        return
    available, source = min(_limits())
    if 8 * n_floats > available:
        raise MemoryError(
            f"{job} needs about {8 * n_floats / 2**30:,.1f} GB of memory, and {source} "
            f"{available / 2**30:,.1f} GB. {cure}"
        )


def _limits() -> Iterator[tuple[int, str]]:
    yield psutil.virtual_memory().total, "this machine has"
    if sys.platform != "linux":
        return
    process = psutil.Process()
    usage = process.memory_info()
    for kind, used in (psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield limit - used, "ulimit leaves"
    for file in _group_files():
        if file.exists() and (text := file.read_text().strip()).isdigit():
            yield int(text), "this container has"


def _group_files() -> Iterator[Path]:
    """Yield where this process's control groups, and those above, state a limit."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        innermost = PurePosixPath(path.lstrip("/"))
        for group in innermost, *innermost.parents:
            if not controllers:  # Version 2.
                yield _GROUPS / group / "memory.max"
            elif "memory" in controllers.split(","):
                yield _GROUPS / "memory" / group / "memory.limit_in_bytes"


def in_batches(n_items: int, values_per_item: int) -> Iterator[slice]:
    """Cut a job into batches whose arrays take a few tens of megabytes."""
    step = max(1, _BATCH_VALUES // max(values_per_item, 1))
    return (slice(k, min(k + step, n_items)) for k in range(0, n_items, step))


def random_subset(samples: np.ndarray, most: int) -> np.ndarray:
    """Return at most so many rows to stand for all: a seeded draw of one from each of
    equally long stretches, which follows a trend and cannot fall in step with a cycle.
    """
    if len(samples) <= most:
        return samples
    edges = np.arange(most + 1) * len(samples) // most
    return samples[np.random.default_rng(0).integers(edges[:-1], edges[1:])]
