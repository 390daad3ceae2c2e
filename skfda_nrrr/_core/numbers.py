"""What counts as a number, and as a missing one."""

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
