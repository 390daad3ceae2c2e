"""Calls from kernels to SciPy's BLAS and LAPACK, which take every argument's address.

Numba's own wrappers lack some routines, copy their arguments and are slow to compile.
SciPy may be built for integers of 32 or of 64 bits. Ours have 64 and start as zero, so
on a little-endian machine they serve both.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
from numba.core.cgutils import alloca_once_value
from numba.extending import get_cython_function_address, intrinsic


def routine(library: str, name: str, n_arguments: int, returns: bool = False) -> Any:
    """Return a routine that takes arrays through `entry`, and numbers through `at`."""
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    if numba.config.DISABLE_JIT:
        result = ctypes.c_double if returns else None
        return ctypes.CFUNCTYPE(result, *[ctypes.c_void_p] * n_arguments)(address)
    # A kernel that holds an address cannot be cached, but one that names a symbol can.
    symbol = f"skfda_nrrr_{name}"
    llvmlite.binding.add_symbol(symbol, address)
    signature = (numba.float64 if returns else numba.void)(
        *[numba.types.voidptr] * n_arguments
    )
    return numba.types.ExternalFunction(symbol, signature)


def _in_python(number: float) -> Any:
    kind = ctypes.c_double if isinstance(number, float) else ctypes.c_int64
    return ctypes.byref(kind(number))


@intrinsic
def _on_stack(typing_context: Any, number: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cell = alloca_once_value(builder, arguments[0])
        return builder.bitcast(cell, context.get_value_type(numba.types.voidptr))

    is_float = isinstance(number, numba.types.Float)
    return numba.types.voidptr(numba.float64 if is_float else numba.int64), build


# The address of a float, an integer, or a letter's code, which is its first byte.
at: Callable[[float], Any] = _in_python if numba.config.DISABLE_JIT else _on_stack


def _entry_in_python(array: Any, place: int) -> Any:
    return array.ctypes.data + array.itemsize * int(place)


@intrinsic
def _entry(typing_context: Any, array: Any, place: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(array)(context, builder, arguments[0]).data
        pointer = builder.gep(first, [arguments[1]])
        return builder.bitcast(pointer, context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(array, numba.intp), build


# The address of an entry of a contiguous array, counted from its first.
entry: Callable[[Any, int], Any] = (
    _entry_in_python if numba.config.DISABLE_JIT else _entry
)
