"""Checks of values and labels, whose errors name the sample."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from .._core.messages import warn
from .._core.parameters import LARGEST
from .._core.typing import Bools, Floats, Ints

# Rows of nines, such as -9999, stand for "missing" (Pearson, 2006).
_WRITTEN = [f"{'9' * a}.{'9' * b}" for a in range(2, 10) for b in range(10 - a)]
# float32 holds seven digits.
_NINES = np.array(
    [*map(float, _WRITTEN), *(np.float32(text) for text in _WRITTEN if len(text) <= 8)]
)


class WrongInputError(ValueError, TypeError):
    """Input of the wrong kind. As in scikit-learn, it is both kinds of error."""


@dataclass(frozen=True)
class Locator:
    """Says where in an input a fault is."""

    label: str
    samples: Sequence[Hashable] | pd.Index | None
    variables: Sequence[Hashable] | pd.Index
    kind: str  # What a variable is called: "coordinate" or "column".
    places: Ints | None = None  # The samples' positions, if they are a part.

    def refuse(self, faulty: Any, fault: str, cure: str) -> None:
        """Raise an error that names the first true one of (samples, variables)."""
        if not faulty.any():
            return
        sample, variable = np.argwhere(faulty)[0].tolist()
        n_others = int(faulty.any(axis=1).sum()) - 1
        raise ValueError(f"{self.describe(sample, variable, fault, n_others)}. {cure}")

    def describe(self, sample: int, variable: int, fault: str, n_others: int) -> str:
        place = f"Sample {sample if self.places is None else self.places[sample]}"
        if self.samples is not None and self.samples[sample] not in (None, sample):
            place += f" ({str(self.samples[sample])!r})"
        others = f", as do {n_others} more" if n_others else ""
        return f"{place} of {self.label} {fault}{self._within(variable)}{others}"

    def refuse_huge(self, values: Floats, samples: Ints | None = None) -> None:
        """Check (rows, ..., variables) values. `samples` has each row's sample."""
        if peaks(values).max(initial=0) <= LARGEST:
            return
        sizes = np.abs(values).reshape(len(values), -1, values.shape[-1])
        samples = np.arange(len(values)) if samples is None else samples
        largest = np.zeros((samples.max() + 1, values.shape[-1]))
        np.fmax.at(largest, samples, np.fmax.reduce(sizes, axis=1))
        cure = "Use NaN to mark a missing value"
        self.refuse(np.isinf(largest), "has an infinite value", f"{cure}.")
        self.refuse(
            largest > LARGEST,
            f"has a value beyond ±{LARGEST:g}",
            f"{cure}, or a larger unit if the value is real.",
        )

    def refuse_tiny(self, sizes: Floats) -> None:
        """Check each variable's largest absolute value."""
        if (tiny := np.flatnonzero((sizes > 0) & (sizes < 1 / LARGEST))).size:
            raise ValueError(
                f"All values of {self.label}{self._within(int(tiny[0]))} are within "
                f"±{1 / LARGEST:g}, where their squares vanish. Use a smaller unit."
            )

    def refuse_unobserved(self, missing: Any) -> None:
        """Check which of the (samples, variables) have no value."""
        if (unseen := np.flatnonzero(missing.all(axis=0))).size:
            raise ValueError(
                f"{self.label} is observed in 0 samples{self._within(int(unseen[0]))}. "
                "Give it values, or leave that variable out."
            )

    def _within(self, variable: int) -> str:
        name = self.variables[variable]
        if name is None:
            return f" in {self.kind} {variable}" * (len(self.variables) > 1)
        return f" in {self.kind} {name!r}"


def peaks(values: Floats) -> Floats:
    """Return the largest absolute value in each place of the last axis, without NaN."""
    low, high = value_range(values)
    return np.maximum(-low, high).clip(0)


def check_same_order(labelled: Iterable[tuple[str, pd.Index | None]]) -> None:
    """Refuse inputs that carry the same sample labels in different orders."""
    given = [(name, labels) for name, labels in labelled if labels is not None]
    for (name, labels), (other_name, others) in combinations(given, 2):
        if labels.equals(others):
            continue
        texts, other = list(map(str, labels)), list(map(str, others))
        if texts != other and sorted(texts) == sorted(other):
            raise ValueError(
                f"{name} and {other_name} have the same sample labels in different "
                "orders. Put them in one order or, to pair them by position, remove "
                "the labels of one."
            )


def not_curves(label: str, n_arguments: int = 2) -> ValueError:
    """Return the error for FData of several arguments where curves are expected."""
    return ValueError(
        f"{label} has a {n_arguments}-dimensional domain, so it holds surfaces, not "
        "curves. scikit-fda reads an array of shape (samples, points, variables) that "
        "way unless it is given the points: write FDataGrid(array, "
        "grid_points=points). If these are images, complete and on a grid or in a "
        "basis, give a TensorBasis as their basis, in NestedReducedRankRegression, "
        "ScalarOnFunctionRegression or ScalarOnFunctionClassifier."
    )


def ordinary_range(values: Floats, ends: Floats) -> Floats:
    """Return the `value_range` of values that have these ends, rows of nines aside."""
    if are_nines(ends).any():
        return value_range(np.where(are_nines(values), np.nan, values))
    return ends


def are_codes(values: Floats, known: Floats) -> Bools:
    """Tell which values are rows of nines that lie half a range beyond these values and
    the `known` range, or that alone are negative.
    """
    new = ordinary_range(
        values, value_range(values)
    )  # It is empty if they are all nines.
    low, high = np.minimum(known[0], new[0]), np.maximum(known[1], new[1])
    margin = np.where(high > low, (high - low) / 2, np.inf)
    least = np.where(low >= 0, np.maximum(low - margin, 0), low - margin)
    return are_nines(values) & ((values < least) | (values > high + margin))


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
    axes = tuple(range(values.ndim - 2))
    return np.array([ends[0].min(axes), ends[1].max(axes)])


def are_nines(values: Floats) -> Bools:
    return np.isin(np.abs(values), _NINES)
