"""How kernels are compiled: once, to disk, without the GIL, and not in silence."""

import contextlib
import functools
import hashlib
import inspect
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import psutil
from filelock import FileLock
from numba.extending import is_jitted

from . import fortran

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def inner_kernel(function: Function) -> Function:
    """Compile a function that only other kernels call. They carry it to disk."""
    # Leaving out the wrappers shortens compilation.
    compiler = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(Function, compiler(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, at its first call, and cache it on disk.

    Pass writable C-contiguous arrays: each other kind compiles the function again.
    """
    if numba.config.DISABLE_JIT:
        return function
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
    # Numba names its cache for the function, and renews it only when that function's
    # own file changes. With the digest in the name, any change renews it.
    function.__qualname__ = f"{function.__name__}_{_digest(*sorted(_inputs(function)))}"
    compiler = functools.partial(numba.njit, no_cfunc_wrapper=True, **_OPTIONS)
    with contextlib.ExitStack() as stack:
        try:
            dispatcher = compiler(cache=True)(function)
        except RuntimeError:  # No folder is writable.
            dispatcher = compiler()(function)
            _announce("in each process, as no cache is writable. Set NUMBA_CACHE_DIR")
        else:
            # Workers that start together wait for the first, then load its result.
            # Each user has a lock, as nobody else may open it.
            folder, user = (
                Path(dispatcher.stats.cache_path),
                psutil.Process().username(),
            )
            stack.enter_context(FileLock(folder / f"compile-{_digest(user)}.lock"))
            if not any(folder.glob(f"*{function.__qualname__}*")):
                _announce("once per installation")
        dispatcher.compile(tuple(numba.typeof(arg) for arg in args))
    return dispatcher


def _inputs(function: Any) -> set[str]:
    """Return the sources and constants that a kernel is compiled from."""
    found = {inspect.getsource(module) for module in (sys.modules[__name__], fortran)}
    seen, waiting = set(), [function]
    while waiting:
        function = waiting.pop()
        found.add(Path(inspect.getfile(function)).read_text("utf-8"))
        for name in function.__code__.co_names:
            value = function.__globals__.get(name)
            if isinstance(value, int | float | str):
                found.add(f"{name} = {value!r}")
            elif is_jitted(value) and value not in seen:
                seen.add(value)
                waiting.append(inspect.unwrap(value))
    return found


def _digest(*texts: str) -> str:
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:12]


@functools.cache
def _announce(how_often: str) -> None:
    print(
        f"skfda-nrrr is compiling its kernels. This takes some seconds, {how_often}.",
        file=sys.stderr,
        flush=True,
    )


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
