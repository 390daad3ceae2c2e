"""All guesses about the training samples. They warn, or shape folds and units."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._core.messages import warn
from .._core.names import listing
from .._core.threads import single_blas_thread
from .._core.typing import Bools, Floats, Ints
from .._core.weights import Weights
from .._data.checks import Locator
from .._data.samples import Samples
from .near_copies import exact_copies, near_copies
from .profiles import Profile
from .serial import SerialDependence, is_sorted
from .wild import beyond_tails

GuessSetting = bool | Mapping[str, bool]
# Only plain values can be wild. Counts and events also repeat by chance.
ResponseKind = Literal["values", "quantiles", "counts", "classes"]
_KEPT = (
    "It is kept, and guesses_ lists it as wild. If it is an error, correct it, or "
    "leave the sample out: by a sample_weight of 0, or in a series by a y of NaN."
)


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
    n_used: int
    wild: Bools
    coded: Bools  # Some of their values were read as gaps.
    units: Ints | None = None  # Of groups, near-copies or blocks.
    n_groups: int = 0
    is_sorted: bool = False
    is_dated: bool = False
    judged: Bools | None = None  # The (samples, responses) whose residuals can be wild.
    serial: SerialDependence | None = None  # None where it was not measured.
    widens: bool = False  # Whether blocks of rows are the independent units.

    def with_outliers(
        self, residuals: Floats, rows: Ints, variables: Any = None
    ) -> Self:
        """Add the samples whose residuals in the finished fit lie beyond the tail.

        Those are weighted, and of the samples at `rows`. `variables` has each column's
        response, if they do not all have equally many.
        """
        if self.judged is None:
            return self
        if variables is None:
            variables = np.sort(np.arange(residuals.shape[1]) % self.judged.shape[1])
        widths = np.bincount(variables)
        squares = np.add.reduceat(residuals**2, widths.cumsum() - widths, axis=1)
        far = beyond_tails(np.sqrt(squares) * self.judged[rows], widths == 1)
        wild = self.wild.copy()
        wild[rows] |= far.any(axis=1)
        if (new := np.flatnonzero(wild & ~self.wild)).size:
            fault = "has a residual far beyond all others"
            locator = Locator("y", self.labels, [None], "")
            warn(f"{locator.describe(new[0], 0, fault, len(new) - 1)}. {_KEPT}")
        return replace(self, wild=wild, judged=None)

    def with_dependence(self, residuals: Floats, weights: Weights) -> Self:
        """Add how alike the residuals of neighbouring rows are, for the used samples in
        their given order.
        """
        if not self.guesses.serial or self.is_sorted or self.units is not None:
            return self
        steps = weights.take(weights.used).steps
        serial = SerialDependence.of(residuals, steps)
        if serial.correlation and steps is None:
            warn(
                "The residuals of neighbouring rows have a correlation of "
                f"{serial.correlation:.2f}, but bands and tests take the rows as "
                "independent. If they are a time series, give X their dates as its "
                "index. If they share a subject or a batch, add a random term such as "
                "(1 | subject)."
            )
        if steps is None or serial.block_length == 1:
            return replace(self, serial=serial)
        units = weights.with_guessed(serial.blocks(steps), None).labels
        return replace(self, serial=serial, units=units, widens=True)

    def warn_if_widened(self) -> None:
        """Say so where a band rests on the order of rows that carry no dates."""
        if self.widens and self.serial is not None and not self.is_dated:
            warn(
                "This band is widened, as the rows look like a time series: "
                f"{self.serial.describe()}. If they are only sorted, pass their groups "
                "to fit, or guesses={'serial': False}."
            )

    def table(self) -> pd.DataFrame:
        units = np.arange(len(self.wild)) if self.units is None else self.units
        columns = {"wild": self.wild, "missing_code": self.coded, "unit": units}
        return pd.DataFrame(columns, self.labels)

    def describe(self) -> dict[str, str]:
        """Return the lines of a summary."""
        lines = {"Samples": f"{len(self.wild):,}"}
        if self.n_used < len(self.wild):
            lines["Samples"] += f", of which {self.n_used:,} have a positive weight"
        lines["Wild samples"] = "none" if self.guesses.wild else "not looked for"
        if self.wild.any():
            lines["Wild samples"] = f"kept {listing(self.labels[self.wild])}"
        if self.coded.any():
            lines["Missing codes"] = f"in {listing(self.labels[self.coded])}"
        if self.n_groups:
            lines["Groups"] = f"{self.n_groups:,}"
        elif self.units is not None and not self.widens:
            sizes = np.bincount(self.units)
            first = self.units == self.units[np.argmax(sizes[self.units] > 1)]
            lines["Near-copies"] = (
                f"folds and bands take the samples as {len(sizes):,} units, such as "
                f"{listing(self.labels[first])}"
            )
        elif self.is_sorted:
            lines["Serial dependence"] = "the rows are sorted by the response"
        elif self.serial is not None:
            effect = "; bands and tests are widened" if self.widens else "; ignored"
            found = self.serial.describe() + effect * bool(self.serial.correlation)
            lines["Serial dependence"] = found
        return lines


class Guessing:
    """An estimator that screens its samples."""

    guesses: GuessSetting
    _findings: Findings

    @property
    def guesses_(self) -> pd.DataFrame:
        """For each training sample: whether it is ``wild``, whether it had a
        ``missing_code``, and its ``unit``, which a group or near-copies share.
        """
        check_is_fitted(self)
        return self._findings.table()


@single_blas_thread()
def screen(
    samples: Samples,
    setting: GuessSetting,
    response: ResponseKind = "values",
    x_is_distance: bool = False,
    has_formula: bool = False,
    places: Ints | None = None,
) -> tuple[Samples, Findings]:
    """Return the samples with codes as gaps, and with near-copies in units. `places`
    numbers them in warnings, if they are a part.
    """
    guesses = Guesses.read(setting)
    weights = samples.weights
    used = samples.weights.used
    wild, coded = np.zeros((2, len(samples)), dtype=bool)
    for side in ("y" if x_is_distance else "xy") if guesses.wild else ():
        data, found = getattr(samples, side).learn_codes(used, places)
        samples, coded = replace(samples, **{side: data}), coded | found
    x, y = Profile(samples.x, used, x_is_distance), Profile(samples.y, used)
    judges_y = guesses.wild and response == "values"
    for profile in [x] * (guesses.wild and not x_is_distance) + [y] * judges_y:
        wild[used] |= _wild_values(profile, places)

    is_free, is_dated = samples.groups is None, (dates := samples.dates) is not None
    if guesses.near_copies and is_free and response != "counts":
        copies = exact_copies(x, y, samples.row_keys())
        units = near_copies(x, y, copies, response == "classes")
        weights = weights.with_guessed(units, copies.repeats)
    weights = weights if is_free else weights.in_units(np.asarray(samples.groups))
    by_response = guesses.serial and is_free and not is_dated and is_sorted(x, y)
    if guesses.serial and not by_response and (is_dated or not has_formula):
        steps = (
            np.arange(len(samples)) if dates is None else dates.factorize(sort=True)[0]
        )
        weights = replace(weights, steps=steps)
    findings = Findings(
        guesses,
        samples.names,
        len(used),
        wild,
        coded,
        weights.labels,
        0 if is_free else len(pd.unique(samples.groups)),
        by_response,
        is_dated,
        ~y.has_zeros() if judges_y else None,
    )
    return replace(samples, weights=weights), findings


def _wild_values(profile: Profile, places: Ints | None) -> Bools:
    sizes, are_signed = profile.largest_deviations()
    far = beyond_tails(sizes[profile.used], are_signed)
    if far.any():
        row, variable = np.argwhere(far)[0]
        count = int(far.any(axis=1).sum())
        warn(
            f"{profile.describe(profile.used[row], variable, places)}, far beyond all "
            f"others{f', and {count - 1} more are like it' * (count > 1)}. {_KEPT}"
        )
    return np.asarray(far.any(axis=1))
