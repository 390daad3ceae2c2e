"""Rows of nines, such as -9999, which stand for "missing" (Pearson, 2006)."""

import numpy as np

from .._core.messages import warn
from .._core.typing import Bools, Floats
from .checks import Locator

_WRITTEN = [f"{'9' * a}.{'9' * b}" for a in range(2, 10) for b in range(10 - a)]
# float32 holds seven digits.
_NINES = np.array(
    [*map(float, _WRITTEN), *(np.float32(text) for text in _WRITTEN if len(text) <= 8)]
)


def ordinary_range(values: Floats) -> Floats:
    """Return the least and largest of (..., variables) values, rows of nines aside."""
    if _are_nines(ends := value_range(values)).any():
        return value_range(np.where(_are_nines(values), np.nan, values))
    return ends


def ends_in_nines(values: Floats) -> bool:
    """Tell quickly whether any variable could hold a code."""
    return bool(_are_nines(value_range(values)).any())


def are_codes(values: Floats, known: Floats) -> Bools:
    """Tell which values are rows of nines that lie half a range beyond these values and
    the `known` range, or that alone are negative.
    """
    low, high = value_range(np.vstack([known, ordinary_range(values)]))
    margin = np.where(high > low, (high - low) / 2, np.inf)
    least = np.where(low >= 0, np.maximum(low - margin, 0), low - margin)
    return _are_nines(values) & ((values < least) | (values > high + margin))


def report_codes(
    locator: Locator, code: float, found: Bools, is_gap: Bools, is_fitted: Bools
) -> None:
    """Warn of the (samples, variables) that hold codes. Where a sample can have no gap,
    refuse it if it is to be fitted.
    """
    fault = f"has the value {code:.7g}"
    cause = "Such a row of nines, far beyond all other values, means 'missing'"
    keep = "If it is a real value, fit with guesses={'wild': False}."
    cure = f"{cause}. Fill it in, or leave that sample out. {keep}"
    locator.refuse(found & (is_fitted & ~is_gap)[:, None], fault, cure)
    sample, variable = np.argwhere(found)[0]
    place = locator.describe(sample, variable, fault, found.any(axis=1).sum() - 1)
    effect = "it is read as a gap" if is_gap.any() else "its prediction means nothing"
    warn(f"{place}. {cause}, so {effect}. {keep}")


def value_range(values: Floats) -> Floats:
    """Return the (2, variables) least and largest values, without NaN."""
    ends = [
        np.fmin.reduce(values, initial=np.inf),
        np.fmax.reduce(values, initial=-np.inf),
    ]
    low, high = (end.reshape(-1, values.shape[-1]) for end in ends)
    return np.array([low.min(axis=0), high.max(axis=0)])


def _are_nines(values: Floats) -> Bools:
    return np.isin(np.abs(values), _NINES)
