"""The machine's threads, memory and screen."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator

import psutil
import scipy.linalg  # noqa: F401  Its BLAS must be loaded before the pools are listed.
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

_PROGRESS_DELAY_SECONDS = 3.0

_pools = functools.cache(ThreadpoolController)
_lock = threading.Lock()
_limit = contextlib.ExitStack()
_n_holders = 0


@contextlib.contextmanager
def single_blas_thread() -> Iterator[None]:
    """Hold NumPy's and SciPy's BLAS to one thread, which is fastest on small products.

    The limit is process-wide, so the last of several concurrent fits lifts it.
    """
    global _n_holders
    with _lock:
        if _n_holders == 0:
            _limit.enter_context(_pools().limit(limits=1, user_api="blas"))
        _n_holders += 1
    try:
        yield
    finally:
        with _lock:
            _n_holders -= 1
            if _n_holders == 0:
                _limit.close()


def require_memory(n_floats: float, job: str, cure: str) -> None:
    """Refuse a job that would hold more float64 values than the machine can."""
    needed, total = 8 * n_floats / 2**30, psutil.virtual_memory().total / 2**30
    if needed > total:
        raise MemoryError(
            f"{job} needs about {needed:,.1f} GB of memory, and this machine has "
            f"{total:,.1f} GB. {cure}"
        )


def progress_bar(
    verbose: bool | int | None, description: str, unit: str, total: int | None = None
) -> tqdm:
    """Return a bar that shows always (true), never (false), or on a long job in a
    terminal or notebook (None).
    """
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=description,
        unit=f" {unit}",
        total=total,
        leave=bool(verbose),
        delay=0 if verbose else _PROGRESS_DELAY_SECONDS,
        disable=not (watched if verbose is None else verbose),
    )
