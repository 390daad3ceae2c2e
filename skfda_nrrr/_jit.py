"""How kernels are compiled: once, to disk, without the GIL, and not in silence."""

import contextlib
import ctypes
import functools
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
from filelock import FileLock
from numba.core import event, types
from numba.extending import get_cython_function_address

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def inner_kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    # Its callers carry it to disk, and only a change to their own file renews them.
    # Leaving out the wrappers shortens compilation.
    compiler = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(Function, compiler(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk.

    Pass writable C-contiguous arrays: each other kind compiles the function again.
    """
    dispatcher = numba.njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    if numba.config.DISABLE_JIT:
        return function

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if not dispatcher.overloads:
            # Workers that start together wait for the first, then load its result.
            lock = FileLock(Path(dispatcher.stats.cache_path) / "compile.lock")
            with lock, event.install_listener("numba:compile", _NOTICE):
                dispatcher.compile(tuple(numba.typeof(arg) for arg in args))
        with _interrupt_held():
            return dispatcher(*args)

    return cast(Function, call)


@contextlib.contextmanager
def _interrupt_held() -> Iterator[None]:
    """Delay Ctrl-C, which crashes Numba if it lands while a tuple is being returned."""
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and callable(signal.getsignal(signal.SIGINT))):
        yield
        return
    pending: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: pending.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pending:
            signal.raise_signal(signal.SIGINT)


def lapack_routine(name: str, n_arguments: int) -> Callable[..., None]:
    """Return a routine of SciPy's LAPACK, which takes each argument's `.ctypes`."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    if numba.config.DISABLE_JIT:
        return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)
    # A kernel that holds an address cannot be cached, but one that names a symbol can.
    symbol = f"skfda_nrrr_{name}"
    llvmlite.binding.add_symbol(symbol, address)
    return types.ExternalFunction(symbol, types.void(*[types.voidptr] * n_arguments))


class _CompileNotice(event.Listener):
    """Explains the pause. Numba sends no event when it loads from its cache."""

    shown = False

    def on_start(self, _: event.Event) -> None:
        if not self.shown:
            self.shown = True
            print(
                "skfda-nrrr is compiling its kernels. This takes some seconds, "
                "once per installation.",
                file=sys.stderr,
                flush=True,
            )

    def on_end(self, _: event.Event) -> None:
        pass


_NOTICE = _CompileNotice()
