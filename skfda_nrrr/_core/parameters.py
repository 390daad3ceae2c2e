"""Checks of arguments: numbers, choices, levels, and candidates for a search."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .typing import Floats

# Beyond this size, or below its reciprocal, weighted sums of squares leave float64.
LARGEST = 1e100


def as_floats(values: Any, label: str) -> Floats:
    """Return float64 values, with NaN for each NaN, None, `pd.NA` or masked one."""
    # Only np.ma keeps the masks of arrays inside a list.
    array = (np.ma if isinstance(values, list | tuple) else np).asanyarray(values)
    if array.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: {label} has complex values. Give their real "
            "and imaginary parts as two variables."
        )
    if array.dtype.kind in "mM":
        raise ValueError(
            f"{label} holds dates or durations. Convert them to numbers, such as days."
        )
    if array.dtype == object:
        missing = pd.isna(np.asarray(array)) | np.ma.getmaskarray(array)
        array = np.where(missing, np.nan, array)
    try:
        return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))
    except ValueError as error:
        raise ValueError(f"{label} must hold real numbers: {error}.") from None


def is_word(value: object, word: str) -> bool:
    return isinstance(value, str) and value == word


def check_choice(value: object, name: str, choices: Sequence[str | None]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}.")


def check_level(level: object) -> None:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be a probability, such as 0.95, not {level!r}.")


def read_candidates(
    value: Any, name: str, wanted: str, valid: Callable[[Floats], Any]
) -> Floats | None:
    """Return a parameter's sorted candidates, or None for "auto"."""
    if is_word(value, "auto"):
        return None
    given = np.array(listed(value))
    if given.dtype.kind in "iuf" and given.ndim == 1 and given.size:
        candidates = np.unique(given.astype(np.float64))
        if np.all(valid(candidates)):
            return candidates
    raise ValueError(
        f"{name} must be {wanted}, a sequence of candidates or 'auto', not {value!r}."
    )


def read_penalties(value: Any, name: str, finite: bool = False) -> Floats | None:
    """Return the candidates for the weight of a penalty, or None for "auto"."""
    wanted = f"a {'finite ' * finite}number that is not negative"
    return read_candidates(
        value, name, wanted, lambda w: (w >= 0) & (np.isfinite(w) | (not finite))
    )


def read_counts(
    value: Any, name: str, wanted: str = "a positive integer", least: int = 1
) -> list[int] | None:
    """Return the candidates for a rank or another count, or None for "auto"."""
    counts = read_candidates(
        value, name, wanted, lambda c: np.isfinite(c) & (c >= least) & (c == c.round())
    )
    return None if counts is None else [int(count) for count in counts]


def listed(value: Any) -> list[Any]:
    """Return the items of a sequence, or a list of the one value."""
    return list(value) if np.iterable(value) and not isinstance(value, str) else [value]
