"""Codes for "missing", such as -9999: one exact value, repeated, far out."""

import re

import numpy as np

from .._core.typing import Bools, Floats, Ints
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


def coded_numbers(data: Input, used: Ints) -> Bools:
    """Tell which of the (samples, variables) plain numbers hold a code."""
    values = data.located_numbers()[0]
    found = np.zeros((len(data), values.shape[2]), dtype=bool)
    for k, own in enumerate(np.moveaxis(values, 2, 0)):
        found[:, k] = np.isin(own, _codes(own[used].ravel())).any(axis=1)
    return found


def _codes(values: Floats) -> tuple[float, ...]:
    """Return repeated values that lie beyond the tail or are a row of nines, the usual
    code (Pearson, 2006), if they are a standard deviation from all ordinary values.
    """
    ends = np.fmin.reduce(values), np.fmax.reduce(values)
    repeated = [end for end in ends if np.count_nonzero(values == end) > 1]
    if not repeated:
        return ()
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_code = np.zeros(len(distinct), dtype=bool)
    if len(distinct) > N_SPACINGS:  # Among few values, a tie is no surprise.
        sizes = np.abs(distinct - np.median(distinct))
        is_tame = sizes <= tame_limit(np.sort(sizes)[-2 * N_SPACINGS :])
        is_code = _are_apart(distinct, distinct[is_tame]) & (counts > 1)
    for end in repeated if len(distinct) > 2 else ():
        is_nines = re.fullmatch(r"-?9{2,}(\.9+)?", f"{end:.7g}")
        if is_nines and _are_apart(end, distinct[distinct != end]):
            is_code |= distinct == end
    return tuple(distinct[is_code].tolist())


def _are_apart(values: Floats, ordinary: Floats) -> Bools:
    return np.maximum(ordinary.min() - values, values - ordinary.max()) > ordinary.std()
