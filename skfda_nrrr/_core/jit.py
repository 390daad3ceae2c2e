"""How kernels are compiled: once, to disk, without the GIL, and not in silence."""

import contextlib
import functools
import gc
import hashlib
import inspect
import io
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from filelock import FileLock
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.extending import is_jitted

from . import fortran

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def inner_kernel(function: Function) -> Function:
    """Compile a function that only other kernels call. They carry it to disk."""
    _source(function.__module__)
    # Leaving out the wrappers shortens compilation.
    compiler = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(Function, compiler(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, at its first call, and cache it on disk.

    Pass writable C-contiguous arrays: each other kind compiles the function again.
    """
    if numba.config.DISABLE_JIT:
        return function
    _source(function.__module__)
    compiled: list[Callable[..., Any]] = []
    lock = threading.Lock()

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        with lock:
            if not compiled:
                compiled.append(_compile(function, args))
        if function.__annotations__.get("return", ...) is None:
            return compiled[0](*args)
        with _interrupt_held():
            return compiled[0](*args)

    return cast(Function, call)


def _compile(function: Any, args: tuple[Any, ...]) -> Any:
    # With the digest in the name, any change renews Numba's cache.
    function.__qualname__ = f"{function.__name__}_{_digest(function)}"
    dispatcher = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    dispatcher._cache, folder = _KernelCache(function), _Locator().get_cache_path()
    with contextlib.ExitStack() as stack:
        # Workers that start together wait for the first, then load its result.
        with contextlib.suppress(OSError, NotImplementedError):
            stack.enter_context(FileLock(Path(folder, "compile.lock")))
        if not os.access(folder, os.W_OK | os.X_OK) or not Path(folder).is_dir():
            _announce("in each process, as no cache is writable. Set NUMBA_CACHE_DIR")
        elif not any(Path(folder).glob(f"*{function.__qualname__}*")):
            _announce("once per installation")
        # Collecting the compiler's objects takes a tenth of its time.
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        dispatcher.compile(tuple(numba.typeof(arg) for arg in args))
    return dispatcher


class _Locator:
    """Keeps compiled kernels in the user's cache folder, and out of the package."""

    _py_file = __file__  # Numba names it in its warnings.

    @classmethod
    def from_function(cls, function: Any, path: str) -> "_Locator":
        return cls()

    def get_cache_path(self) -> str:
        root = numba.config.CACHE_DIR or platformdirs.user_cache_dir()
        return str(Path(root, "skfda-nrrr", "kernels"))

    def ensure_cache_path(self) -> None:
        Path(self.get_cache_path()).mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> int:
        return 0

    def get_disambiguator(self) -> str:
        return numba.__version__


class _KernelCache(FunctionCache):
    """A cache that cannot be read or written costs time, and stops no fit."""

    _impl_class = type(
        "_Impl", (CompileResultCacheImpl,), {"_locator_classes": [_Locator]}
    )

    def _guard_against_spurious_io_errors(self) -> Any:
        return contextlib.suppress(OSError, EOFError, pickle.UnpicklingError)


@functools.cache
def _source(module: str) -> str:
    """Read at import, since the file may be replaced before the first call."""
    return inspect.getsource(sys.modules[module])


def _digest(function: Any) -> str:
    """Return that of the sources and constants that a kernel is compiled from."""
    found, seen, waiting = set(_SHARED_SOURCES), set(), [function]
    while waiting:
        function = waiting.pop()
        found.add(function.__module__ + _source(function.__module__))
        for name in function.__code__.co_names:
            value = function.__globals__.get(name)
            if isinstance(value, int | float | str):
                found.add(f"{name} = {value!r}")
            elif is_jitted(value) and value not in seen:
                seen.add(value)
                waiting.append(inspect.unwrap(value))
    return hashlib.sha256("".join(sorted(found)).encode()).hexdigest()[:12]


_SHARED_SOURCES = _source(__name__), _source(fortran.__name__)


@functools.cache
def _announce(how_often: str) -> None:
    message = (
        f"skfda-nrrr is compiling its kernels. This takes some seconds, {how_often}."
    )
    print(message, file=sys.stderr or io.StringIO(), flush=True)


@contextlib.contextmanager
def _interrupt_held() -> Iterator[None]:
    """Delay Ctrl-C, which crashes Numba if it lands while a tuple is being returned."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(
        handler
    ):
        yield
        return
    pending: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: pending.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pending:
            # Raising the signal again would wake an event loop a second time.
            handler(*pending[0])
