"""BLAS's threads, and our own for rounds of short jobs."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import call
from typing import Any

import scipy.linalg  # noqa: F401  Its BLAS must be loaded before the pools are listed.
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

RunAll = Callable[[Sequence[Callable[[], Any]]], list[Any]]

_pools = functools.cache(ThreadpoolController)
_limit_owner = threading.Lock()


@contextlib.contextmanager
def single_blas_thread() -> Iterator[None]:
    """Hold NumPy's and SciPy's BLAS to one thread, which is fastest on small products.

    The limit is process-wide, and only the thread that set it can lift it. So one
    caller at a time owns it, and the others run under it for as long as it lasts.
    Under OpenMP, each thread has a limit of its own.
    """
    with contextlib.ExitStack() as stack:
        if _limit_owner.acquire(blocking=False):
            stack.callback(_limit_owner.release)
            stack.enter_context(_pools().limit(limits=1, user_api="blas"))
        else:
            stack.enter_context(
                _pools().select(threading_layer="openmp").limit(limits=1)
            )
        yield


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
        yield lambda jobs: list(pool.map(single_blas_thread()(call), jobs))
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
