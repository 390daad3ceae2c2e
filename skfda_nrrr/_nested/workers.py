"""Runs the many short rounds of jobs that a search asks for."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import call
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

RunAll = Callable[[Sequence[Callable[[], Any]]], list[Any]]


def run_in_turn(jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    return [job() for job in jobs]


@contextlib.contextmanager
def threads(n_jobs: int | None) -> Iterator[RunAll]:
    """Run jobs in this process."""
    n_threads = effective_n_jobs(n_jobs)
    if n_threads == 1:
        yield run_in_turn
        return
    # joblib's own threads poll for results, which would add 5 ms to every round.
    pool = ThreadPoolExecutor(n_threads)
    try:
        yield lambda jobs: list(pool.map(call, jobs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait.


@contextlib.contextmanager
def workers(n_jobs: int | None) -> Iterator[RunAll]:
    """Run jobs in threads, or on the backend that the user chose in joblib."""
    if getattr(get_active_backend(prefer="threads")[0], "uses_threads", False):
        with threads(n_jobs) as run_all:
            yield run_all
        return
    # Without max_nbytes, processes get read-only arrays, and compile again for those.
    with Parallel(n_jobs, max_nbytes=None) as parallel:
        # Jobs carry their own data: Dask cannot recompute arguments that joblib
        # scatters, so a lost worker would lose them.
        yield lambda jobs: parallel(delayed(job)() for job in jobs)
