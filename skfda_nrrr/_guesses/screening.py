"""All guesses about the training samples, in one step that every fit and tool takes."""

import contextlib
import os
import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils.validation import check_is_fitted

from .._core.memory import spread_over
from .._core.names import listing
from .._core.threads import single_blas_thread
from .._core.typing import Bools, Floats, Ints
from .._data.inputs import Codes, Input
from .._data.samples import Samples
from .codes import suspected_codes
from .near_copies import near_copies
from .pilot import MOST_SAMPLES, excess_in_errors
from .serial import SerialDependence, is_sorted
from .tails import LEVEL
from .wild import Trial

GuessSetting = bool | Mapping[str, bool]
# Only plain values can be wild. Counts and events also repeat by chance.
ResponseKind = Literal["values", "quantiles", "counts", "classes"]


@dataclass(frozen=True)
class Guesses:
    """Which are made."""

    wild: bool = True
    near_copies: bool = True
    serial: bool = True
    no_effect: bool = True

    @classmethod
    def read(cls, setting: Any) -> Self:
        names = [field.name for field in fields(cls)]
        given = (
            setting if isinstance(setting, Mapping) else dict.fromkeys(names, setting)
        )
        if not all(k in names and v in (True, False) for k, v in given.items()):
            raise ValueError(
                f"guesses must be True, False, or a dict of those for some of {names}, "
                f"not {setting!r}."
            )
        return cls(**{name: bool(value) for name, value in given.items()})


@dataclass(frozen=True, eq=False)
class Findings:
    """What was guessed, and of which samples."""

    guesses: Guesses
    labels: pd.Index
    n_distinct: int
    wild: Bools
    coded: Bools  # Some of their values were read as gaps.
    codes: tuple[float, ...] = ()
    units: Ints | None = None  # Of groups or near-copies.
    n_groups: int = 0
    is_sorted: bool = False

    def table(self) -> pd.DataFrame:
        units = np.arange(len(self.wild)) if self.units is None else self.units
        columns = {"wild": self.wild, "missing_code": self.coded, "unit": units}
        return pd.DataFrame(columns, self.labels)

    def describe(self, residuals: Floats | None = None) -> dict[str, str]:
        """Return the lines of a summary, given the distinct samples' residuals."""
        lines = {"Samples": f"{len(self.wild):,}"}
        if self.n_distinct < len(self.wild):
            lines["Samples"] += f", of which {self.n_distinct:,} are distinct and used"
        lines["Wild samples"] = "none" if self.guesses.wild else "not looked for"
        if self.wild.any():
            lines["Wild samples"] = f"left out {listing(self.labels[self.wild])}"
        if self.codes:
            codes = ", ".join(f"{own:g}" for own in self.codes)
            lines["Missing codes"] = f"{codes}, in {listing(self.labels[self.coded])}"
        if self.n_groups:
            return lines | {"Groups": f"{self.n_groups:,}"}
        if self.units is not None:
            sizes = np.bincount(self.units)
            first = self.labels[
                self.units == self.units[np.argmax(sizes[self.units] > 1)]
            ]
            found = f"the samples form {len(sizes):,} units, such as {listing(first)}"
            return lines | {"Near-copies": found}
        if residuals is None:
            return lines
        serial = "the rows are sorted by the response" if self.is_sorted else None
        serial = serial if self.guesses.serial else "not looked for"
        found = serial or SerialDependence.of(residuals).describe()
        return lines | {"Serial dependence": found}


class Guessing:
    """An estimator that screens its samples."""

    guesses: GuessSetting
    _findings: Findings

    @property
    def guesses_(self) -> pd.DataFrame:
        """For each training sample: whether it was left out as ``wild``, whether it had
        a ``missing_code``, and its ``unit``, which a group or near-copies share.
        """
        check_is_fitted(self)
        return self._findings.table()


@single_blas_thread()
def screen(
    samples: Samples,
    setting: GuessSetting,
    response: ResponseKind = "values",
    x_is_distance: bool = False,
    places: Ints | None = None,
) -> tuple[Samples, Findings]:
    """Return the samples as a fit takes them: wild ones with no weight, codes as gaps,
    and near-copies in units. `places` numbers them in warnings, if they are a part.
    """
    guesses, given = Guesses.read(setting), samples
    trial = Trial.of(samples, response == "values", x_is_distance)
    coded, units = np.zeros(len(samples), dtype=bool), None
    if guesses.wild:
        trial, coded = _with_codes_as_gaps(trial, places)
        # A fault may hide a smaller one.
        while (
            len(trial.x.used) > len(samples.weights.distinct) / 2
            and (found := trial.wild()).any()
        ):
            first, more = int(found.argmax()), found.sum() - 1
            _warn(
                f"{trial.describe(first, places)}. A fit to the other samples cannot "
                f"account for this one{f' and {more} more' * bool(more)}, so guesses_ "
                "lists it as wild and it is left out. Correct it, or write NaN for a "
                "gap in a curve. To keep it, pass guesses={'wild': False}."
            )
            trial = trial.on(_without(trial.samples, found))
    samples = trial.samples
    weights, is_free = samples.weights, samples.groups is None
    if guesses.near_copies and is_free and response != "counts":
        units = near_copies(trial.x, trial.y, response == "classes")
    if units is not None:
        by_observation = np.arange(weights.observations.max() + 1) + len(units)
        by_observation[weights.observations[weights.distinct]] = units
        weights = weights.in_units(by_observation[weights.observations])
    by_response = guesses.serial and is_free and is_sorted(trial.x, trial.y)
    weights = replace(weights, in_order=guesses.serial and not by_response)
    labels = next(
        (own.labels for own in (samples.x, samples.y) if own.labels is not None),
        pd.RangeIndex(len(samples)),
    )
    findings = Findings(
        guesses,
        labels,
        len(weights.distinct),
        weights.values < given.weights.values,
        coded,
        _values(samples.x.codes, samples.y.codes),
        weights.labels if is_free else pd.factorize(samples.groups)[0],
        0 if is_free else len(pd.unique(samples.groups)),
        by_response,
    )
    return replace(samples, weights=weights), findings


def _with_codes_as_gaps(trial: Trial, places: Ints | None) -> tuple[Trial, Bools]:
    """A predictor keeps values that tell of the response. A sample with a curve of
    nothing but codes is left out.
    """
    coded = np.zeros(len(trial.samples), dtype=bool)
    for side in "yx" if trial.judges_y else "x":
        data = getattr(trial.samples, side)
        if codes := suspected_codes(data, trial.x.used):
            own = data.with_codes(codes)
            is_absent = np.hstack([own.curves[column].absent() for column in codes])
            samples = replace(trial.samples, **{side: own})
            masked = trial.on(_without(samples, np.any(is_absent, axis=1)))
            if side == "y" or not _predicts_better(trial, masked):
                trial, coded = masked, coded | _report_codes(data, own, places)
    return trial, coded


def _without(samples: Samples, wild: Any) -> Samples:
    return replace(samples, weights=samples.weights.times(np.where(wild, 0.0, 1.0)))


def _predicts_better(raw: Trial, masked: Trial) -> bool:
    if not (train := spread_over(masked.x.used, MOST_SAMPLES)).size:
        return True
    first, second = (own.pilot(train).squares[train] for own in (masked, raw))
    return excess_in_errors(first, second) > -special.ndtri(LEVEL)


def _report_codes(data: Input, read: Input, places: Ints | None) -> Bools:
    coded = np.zeros(len(data), dtype=bool)
    for column, own in read.codes.items():
        curves, masked = data.curves[column], read.curves[column]
        lost = curves.sampled().counts() > masked.sampled().counts()
        (sample, variable), n_others = np.argwhere(lost)[0], lost.any(axis=1).sum() - 1
        fault = f"has the value {own[variable][0]:.6g}"
        locator = replace(curves.locator, places=places)
        _warn(
            f"{locator.describe(sample, variable, fault, n_others)}. It repeats "
            "exactly, far from all others, so it is read as a gap. To keep it, pass "
            "guesses={'wild': False}."
        )
        coded |= lost.any(axis=1)
    return coded


def _values(*parts: Codes) -> tuple[float, ...]:
    columns = (own for part in parts for own in part.values())
    return tuple(sorted({code for own in columns for codes in own for code in codes}))


def _warn(message: str) -> None:
    """Warn at the first line outside this package."""
    frame, level = sys._getframe(), 1
    inside = str(Path(__file__).parents[1]) + os.sep, contextlib.__file__
    while frame.f_back and frame.f_code.co_filename.startswith(inside):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
