"""One argument of a fit, checked: X, y or exog, in any form that users hold it."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import filterfalse
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import check_array

from .._core.parameters import as_floats
from .._core.typing import Bools, Floats, Ints
from .checks import (
    Locator,
    WrongInputError,
    are_codes,
    are_nines,
    check_same_order,
    ordinary_range,
    peaks,
    report_codes,
    value_range,
)
from .curves import Curves, SampledCurves
from .frames import as_pandas
from .joining import join_curves
from .reading import holds_curves, read_curves

Form = Literal["fdata", "frame", "series", "array", "vector", "tensor"]
_NUMBERS = ("numbers",)  # Their key, beside the names of the columns of curves.
_NUMERIC = {"floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty"}


@dataclass(frozen=True, eq=False)
class Input:
    """Columns of curves and of scalars. A plain FData is the one column `None`.

    Each column of `scalars` is float64 or categorical. A tensor's variable fills
    the `axes` of its positions.
    """

    label: str
    form: Form
    curves: dict[Hashable, Curves]
    scalars: pd.DataFrame
    index: pd.Index | None = None  # That of a pandas object.
    flags: frozenset[Hashable] = field(default_factory=frozenset)  # Were boolean.
    axes: tuple[int, ...] = ()
    allows_missing: bool = False  # Also numbers and whole samples.
    # Of the training values, if codes for "missing" are read: (2, variables) by column.
    ranges: Mapping[Hashable, Floats] = field(default_factory=dict)
    coded: frozenset[Hashable] = frozenset()  # The columns of curves that had any.

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        first = parts[0]
        for part in parts:
            part.check_columns(first)
        scalars = pd.concat([part.scalars for part in parts], ignore_index=True)
        for name in first.categorical:
            scalars[name] = scalars[name].astype("category")
        return replace(
            first,
            curves={c: join_curves([p.curves[c] for p in parts]) for c in first.curves},
            scalars=scalars,
            index=None,
        )

    def __len__(self) -> int:
        return len(self.scalars)

    def take(self, samples: Ints) -> Self:
        return replace(
            self,
            curves={name: column.take(samples) for name, column in self.curves.items()},
            scalars=self.scalars.iloc[samples].reset_index(drop=True),
            index=None if self.index is None else self.index[samples],
        )

    @property
    def n_values(self) -> int:
        return self.scalars.size + sum(
            column.n_values for column in self.curves.values()
        )

    @property
    def outline(self) -> Self:
        """The same columns, with no samples."""
        return self.take(np.arange(0))

    @cached_property
    def categorical(self) -> pd.Index:
        if not (columns := self.scalars.columns).size:
            return columns
        return columns[np.array([dtype.kind != "f" for dtype in self.scalars.dtypes])]

    @property
    def numbers(self) -> Floats:
        if not len(self.categorical):
            return self.scalars.to_numpy(np.float64)
        columns = [array for array in self.arrays.values() if array.dtype.kind == "f"]
        return np.array(columns, np.float64).reshape(len(columns), len(self)).T

    @cached_property
    def arrays(self) -> dict[Hashable, Any]:
        """The scalars by name. For a few rows, pandas' own methods are far slower."""
        return {name: column.array for name, column in self.scalars.items()}

    @property
    def positions(self) -> int:
        return math.prod(self.axes)

    @property
    def scalar_names(self) -> list[Hashable]:
        """The names of the scalar variables: None where the user gave none."""
        if self.index is None and self.form != "frame":
            return [None] * (self.scalars.shape[1] // self.positions)
        return list(self.scalars.columns)

    @property
    def labels(self) -> pd.Index | None:
        """What the samples are called: by their curves, if the index only counts."""
        if self.index is None or self.index.dtype.kind in "iu":
            named = (column.labels for column in self.curves.values())
            return next((one for one in named if one is not None), self.index)
        return self.index

    def all_labels(self) -> Iterator[tuple[str, pd.Index | None]]:
        yield self.label, self.index
        yield from ((column.label, column.labels) for column in self.curves.values())

    def missing_share(self) -> float:
        """Return the mean share of a curve, or else of the numbers, that is missing."""
        shares = [column.missing_shares() for column in self.curves.values()]
        missing = np.hstack(shares) if shares else np.isnan(self.numbers)
        return float(missing.sum() / max(missing.size, 1))

    def check_not_tiny(self) -> None:
        """Refuse training data whose squares underflow."""
        for column in self.curves.values():
            column.locator.refuse_tiny(column.peaks())
        values, locator = self.located_numbers()
        locator.refuse_tiny(peaks(values))

    def check_observed(self) -> None:
        """Refuse training data in which a variable has no value at all."""
        values, locator = self.located_numbers()
        locator.refuse_unobserved(np.isnan(values).all(axis=1))
        for column in self.curves.values():
            column.locator.refuse_unobserved(column.absent())

    def like(self, fitted: Self, to_learn: bool = False) -> Self:
        """Return new samples, checked and read as the training samples were."""
        self.check_columns(fitted)
        if not fitted.ranges or fitted.ranges is self.ranges:
            return self
        ordered = replace(self, scalars=self.scalars_like(fitted), ranges=fitted.ranges)
        return ordered._without_codes(np.full(len(self), to_learn), None)[0]

    def learn_codes(self, used: Ints, places: Ints | None) -> tuple[Self, Bools]:
        """Return training samples with their codes as gaps, and which had any."""
        seen = self if len(used) == len(self) else self.take(used)
        ranges = {key: ordinary_range(*values) for key, *values in seen._values()}
        is_used = np.isin(np.arange(len(self)), used)
        return replace(self, ranges=ranges)._without_codes(is_used, places)

    def _values(self) -> Iterator[tuple[Hashable, Any, Any]]:
        """Yield the (..., variables) numbers, and each column of curves' values, with
        their ranges.
        """
        if self.scalars.size and (numbers := self.located_numbers()[0]).size:
            yield _NUMBERS, numbers, value_range(numbers)
        for column, curves in self.curves.items():
            if isinstance(curves, SampledCurves):
                yield column, curves.values, curves.ends

    def _without_codes(
        self, is_fitted: Bools, places: Ints | None
    ) -> tuple[Self, Bools]:
        data, coded = self, np.zeros(len(self), dtype=bool)
        for key, values, ends in self._values():
            known = self.ranges.get(key, np.empty((2, 0)))
            if known.shape[1] != values.shape[-1] or not are_nines(ends).any():
                continue
            if not (is_code := are_codes(values, known)).any():
                continue
            is_gap = np.full(len(self), self.allows_missing)
            lost: Any
            if isinstance(curves := self.curves.get(key), SampledCurves):
                masked = replace(curves, values=np.where(is_code, np.nan, values))
                lost, locator = curves.counts() > masked.counts(), curves.locator
                is_gap[~masked.absent().all(axis=1)] |= len(curves.arguments) == 1
                changes: Any = {"curves": data.curves | {key: masked}}
            else:
                lost, locator = is_code.any(axis=1), self.located_numbers()[1]
                changes = (
                    {"scalars": self.scalars.mask(is_code[:, 0])}
                    if is_gap.any()
                    else {}
                )
            locator = replace(locator, places=places)
            report_codes(locator, values[is_code][0], lost, is_gap, is_fitted)
            coded |= lost.any(axis=1)
            if is_gap.any():
                data = replace(data, coded=data.coded | {key}, **changes)
        return data, coded

    def check_columns(self, fitted: Self) -> None:
        """Check that these are the columns of the fit: by name, where both have any."""
        given, other = self.scalars.columns, fitted.scalars.columns
        if self.form == fitted.form == "frame" or self.curves or fitted.curves:
            is_same = given.equals(other) or (
                given.is_unique and set(given) == set(other)
            )
            if not is_same or self.curves.keys() != fitted.curves.keys():
                raise ValueError(
                    f"{self.label} is {self._describe()}, but at fit it was "
                    f"{fitted._describe()}. Pass the same kind, with the columns in "
                    "any order."
                )
        elif (self.axes, len(given)) != (fitted.axes, len(other)):
            raise ValueError(
                f"{self.label} has {self._width()}, but it is expecting "
                f"{fitted._width()} as input. Give the same columns as at fit."
            )

    def scalars_like(self, fitted: Self) -> pd.DataFrame:
        """Return the scalars in the order, and under the names, of the fit's."""
        table, columns = self.scalars, fitted.scalars.columns
        if table.columns.equals(columns):
            return table
        if self.form == fitted.form == "frame":
            return table[columns]
        return table.set_axis(columns, axis=1)

    def _describe(self) -> str:
        if self.form != "frame":
            return "one FData" if self.curves else "an array of numbers"
        curves, scalars = list(self.curves), list(self.scalars.columns)
        return f"a DataFrame with the curves {curves} and the scalars {scalars}"

    def _width(self) -> str:
        width = self.scalars.shape[1] // self.positions
        if self.form == "tensor":
            return f"samples of shape {(*self.axes, width)}"
        return f"{width} features"

    def located_numbers(self) -> tuple[Floats, Locator]:
        """Return the (samples, positions, variables) numbers."""
        names = self.scalar_names
        if len(self.categorical):
            names = [name for name in names if name not in self.categorical]
        values = self.numbers.reshape(len(self), len(names), self.positions).mT
        return values, Locator(self.label, self.labels, names, "column")

    def _checked(self, allow_missing: bool) -> Self:
        check_same_order(self.all_labels())
        values, locator = self.located_numbers()
        locator.refuse_huge(values)
        cure = "Fill it in, or remove that sample from all inputs."
        if not allow_missing:
            locator.refuse(np.isnan(values).any(axis=1), "has NaN", cure)
        if len(names := self.categorical):
            faulty = np.transpose([self.arrays[name].codes < 0 for name in names])
            replace(locator, variables=names).refuse(faulty, "has no level", cure)
        return replace(self, allows_missing=True) if allow_missing else self


def read_input(
    data: Any, label: str, allow_missing: bool = False, images: bool = False
) -> Input:
    """Check curves, numbers or a DataFrame. Only gaps in curves may be missing, unless
    `allow_missing` lets numbers and whole curves be so too. `images` is for the
    models that take those.
    """
    if data is None:
        raise WrongInputError(
            f"This requires {label} to be passed, but the target {label} is None."
        )
    if holds_curves(data):
        return read_fdata(data, label, allow_missing, images)
    data = as_pandas(data)
    if isinstance(data, pd.DataFrame | pd.Series):
        return _read_pandas(data, label, allow_missing, images)._checked(allow_missing)
    values = data if issparse(data) else np.atleast_1d(as_floats(data, label))
    if values.ndim > 2:
        return read_fdata(data, label)  # It says how to make curves of an array.
    values = check_array(
        values, ensure_all_finite=False, ensure_2d=False, input_name=label
    )
    form: Form = "array" if values.ndim == 2 else "vector"
    return Input(label, form, {}, pd.DataFrame(values, copy=False))._checked(
        allow_missing
    )


def read_fdata(
    data: Any, label: str, allow_missing: bool = False, images: bool = False
) -> Input:
    """Check one FData."""
    curves = read_curves(data, label, allow_missing, images)
    no_scalars = pd.DataFrame(index=pd.RangeIndex(curves.n_samples))
    index = data.index if isinstance(data, pd.Series) else None
    return Input(
        label, "fdata", {None: curves}, no_scalars, index, allows_missing=allow_missing
    )


def read_predictors(X: Any, images: bool = False) -> Input:
    """Check an FData, or a DataFrame with at least one column of curves."""
    read = read_input if isinstance(X, pd.DataFrame) else read_fdata
    x = read(X, "X", images=images)
    if not x.curves:
        raise ValueError(
            "X is a DataFrame with no column of curves. Put them in one column, as in "
            "DataFrame({'curve': FDataGrid(array, grid_points=points)})."
        )
    return x


def read_numbers(data: Any, label: str) -> Input:
    """Check one or several columns of numbers."""
    check_not_text(data, label)
    numbers = read_input(data, label)
    if numbers.curves:
        raise WrongInputError(
            f"{label} must hold real numbers, not curves. To predict curves, use "
            "FunctionOnFunctionRegression or NestedReducedRankRegression."
        )
    return numbers


def check_not_text(data: Any, label: str) -> None:
    """Refuse a response of text or categories."""
    if isinstance(data := as_pandas(data), pd.DataFrame):
        columns = [column for _, column in data.items()]
    else:
        columns = [data]
    for column in filterfalse(holds_curves, columns):
        values = (
            column
            if isinstance(column, pd.Series | pd.Categorical)
            else np.asarray(column).ravel()
        )
        if pd.api.types.infer_dtype(values) in ("string", "categorical"):
            raise WrongInputError(
                f"{label} must hold real numbers, not text or categories. To predict "
                "classes, use MultiKernelClassifier or ScalarOnFunctionClassifier. "
                "Convert numbers that are "
                "stored as text with pandas.to_numeric."
            )


def read_tensor(data: Any, label: str) -> Input:
    """Check an array of shape (samples, positions, ..., variables)."""
    if np.ndim(data) < 3 or 0 in np.shape(data):
        raise WrongInputError(
            f"{label} must be a real array of shape (samples, positions, variables), "
            f"with any number of axes of positions, not a {type(data).__name__} of "
            f"shape {np.shape(data)}. Give it an axis of length 1 where it lacks one; "
            "for curves, use NestedReducedRankRegression."
        )
    values = as_floats(data, label)
    rows = np.moveaxis(values, -1, 1).reshape(len(values), -1)
    scalars = pd.DataFrame(rows, copy=False)
    return Input(label, "tensor", {}, scalars, axes=values.shape[1:-1])._checked(False)


def take_samples(data: Any, samples: Ints) -> Any:
    """Return some samples of a user's input. pandas cannot slice irregular columns."""
    if isinstance(data := as_pandas(data), pd.DataFrame):
        columns = {name: column.array[samples] for name, column in data.items()}
        return pd.DataFrame(columns, index=data.index[samples])
    if isinstance(data, pd.Series):
        return pd.Series(data.array[samples], data.index[samples], name=data.name)
    return (
        [data[k] for k in samples] if isinstance(data, list | tuple) else data[samples]
    )


def _read_pandas(data: Any, label: str, allow_missing: bool, images: bool) -> Input:
    form: Form = "frame" if isinstance(data, pd.DataFrame) else "series"
    table = data if form == "frame" else data.to_frame(data.name)
    if 0 in table.shape:
        raise ValueError(f"{label} is empty. Give at least one sample and column.")
    curves, scalars, kept, flags = {}, [], [], set()
    for place, (name, column) in enumerate(table.items()):
        if holds_curves(column):
            curves[name] = read_curves(
                column, f"{label}[{name!r}]", allow_missing, images
            )
            continue
        kind = pd.api.types.infer_dtype(column, skipna=True)
        if kind in ("categorical", "string"):
            scalars.append(pd.Categorical(column))
        elif kind in _NUMERIC or column.isna().all():
            scalars.append(as_floats(column.to_numpy(), label))
        else:
            raise ValueError(
                f"Column {name!r} of {label} holds {kind} values. Convert it to "
                "numbers (for dates, days since the first), strings or a pandas "
                "Categorical, or move it to the index."
            )
        kept.append(place)
        flags |= {name} if kind == "boolean" else set()
    rows = pd.RangeIndex(len(table))
    frame = pd.DataFrame(dict(enumerate(scalars)), rows, copy=False)
    frame.columns = table.columns[kept]
    result = Input(label, form, curves, frame, table.index, frozenset(flags))
    if not table.columns.is_unique and (curves or len(result.categorical)):
        repeated = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"{label} has two columns named {repeated!r}. Rename one.")
    return result
