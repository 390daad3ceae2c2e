"""Codes for "missing" in curves, such as -9999: one exact value, repeated, far out."""

import numpy as np

from .._core.typing import Floats, Ints
from .._data.curves import SampledCurves
from .._data.inputs import Codes, Input
from .tails import N_SPACINGS, tame_limit


def suspected_codes(data: Input, used: Ints) -> Codes:
    found = {}
    for column, curves in data.curves.items():
        if isinstance(curves, SampledCurves) and len(curves.arguments) == 1:
            values = (curves if len(used) == len(data) else curves.take(used)).values
            by_variable = values.reshape(-1, curves.n_variables).T.copy()
            if any(codes := tuple(map(_codes, by_variable))):
                found[column] = codes
    return found


def _codes(values: Floats) -> tuple[float, ...]:
    ends = np.fmin.reduce(values), np.fmax.reduce(values)
    if all(np.count_nonzero(values == end) < 2 for end in ends):
        return ()
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= N_SPACINGS:  # Among few values, a tie is no surprise.
        return ()
    sizes = np.abs(distinct - np.median(distinct))
    largest = np.sort(sizes)[-2 * N_SPACINGS :]
    is_code = (sizes > tame_limit(largest)) & (counts > 1)
    return tuple(distinct[is_code].tolist())
