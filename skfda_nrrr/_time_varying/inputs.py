"""X, y and exog as rows that follow each other in time."""

from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from skfda.representation.basis import Basis

from .._core.names import find
from .._core.parameters import as_floats, listed
from .._core.typing import Bools, Floats, Ints
from .._core.weights import Weights
from .._data.bases import RESPONSE
from .._data.blocks import Block
from .._data.curves import GridCurves
from .._data.design import Bases, Design
from .._data.filling import values_at
from .._data.frames import as_pandas
from .._data.inputs import Input, check_not_text, read_input
from .._data.reading import holds_curves
from .._data.samples import Samples, check_paired, missing_line
from .._data.times import as_dates, check_time_order, skipping_step
from .._guesses.screening import Findings, Guesses, GuessSetting, screen


@dataclass(frozen=True)
class TimeRows:
    """Rows of equal number, in the user's units. NaN marks what y misses."""

    x: Floats
    y: Floats
    exog: Floats
    index: pd.Index | None
    values: Floats | None = None  # y as it was observed, where bounds are given.

    @property
    def is_observed(self) -> Bools:
        """Whether each row has any response."""
        return np.asarray(~np.isnan(self.y).all(axis=1))

    @property
    def n_observed(self) -> int:
        return int(np.count_nonzero(self.is_observed))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        arrays = zip(*((part.x, part.y, part.exog) for part in parts), strict=True)
        x, y, exog = map(np.concatenate, arrays)
        return cls(x, y, exog, join_indexes(parts))

    def take(self, rows: Ints | slice) -> Self:
        values = None if self.values is None else self.values[rows]
        return type(self)(self.x[rows], self.y[rows], self.exog[rows], None, values)

    def padded(self, skipped: Ints | None) -> tuple[Self, Ints]:
        """Return the rows with blank ones for skipped steps, and their own places."""
        if skipped is None:
            return self, np.arange(len(self.x))
        rows = np.arange(len(skipped)).repeat(skipped + 1)
        places = np.cumsum(skipped + 1) - 1
        is_given = np.isin(np.arange(len(rows)), places)
        index = None if self.index is None else self.index[rows].where(is_given)
        blanks = np.where(is_given, 0, np.nan)[:, None]
        padded = type(self)(self.x[rows], self.y[rows] + blanks, self.exog[rows], index)
        values = None if self.values is None else self.values[rows] + blanks
        return replace(padded, values=values), places


@dataclass(frozen=True, eq=False)
class ValueProbe:
    """The map from rows of y to the values at which bounds are given."""

    parts: Sequence[tuple[Block, Floats]]  # Each with its (dim, points) functions.

    @classmethod
    def of(cls, design: Design) -> Self:
        parts = [(b, b.space.evaluate(b.projection.points).T) for b in design.domains]
        return cls([*parts, (design.scalars, np.ones((1, 1)))][: len(design.blocks)])

    @cached_property
    def variables(self) -> Ints:
        """That of each value."""
        sizes = [basis.shape[1] for block, basis in self.parts for _ in block.names]
        return np.arange(len(sizes)).repeat(sizes)

    def __call__(self, rows: Floats) -> Floats:
        return np.hstack(
            [(b.of(rows) @ basis).reshape(len(rows), -1) for b, basis in self.parts]
        )


def join_indexes(parts: Sequence[TimeRows]) -> pd.Index:
    first, *later = (part.index for part in parts if part.index is not None)
    return first.append(later)


@dataclass(frozen=True, eq=False)
class RowReader:
    """The designs of the inputs at fit."""

    x: Design
    y: Design
    exog: Design | None
    exog_columns: Sequence[Hashable]  # Of X.
    findings: Findings
    lines: dict[str, str]  # For the summary.

    @classmethod
    def fit(
        cls,
        data: tuple[Any, Any, Any],
        bases: tuple[Bases, Basis | None],
        exog_columns: Any,
        intercept: bool,
        guesses: GuessSetting,
    ) -> tuple[Self, TimeRows]:
        columns = [] if exog_columns is None else listed(exog_columns)
        X, exog = _split_off(data[0], data[2], columns)
        check_not_text(data[1], "y")
        x, y = read_input(X, "X"), read_input(data[1], "y", allow_missing=True)
        extra = None if exog is None else read_input(exog, "exog")
        if x.form == "vector":
            raise ValueError(
                "X must have a row for each time and a column for each predictor. "
                "Reshape your data with X.reshape(-1, 1) if it is one predictor."
            )
        if extra is not None and extra.curves:
            raise ValueError("exog may hold no curves. Put them in X.")
        inputs = [one for one in (x, y, extra) if one is not None]
        _check_sequence(inputs)
        for one in inputs:
            one.check_not_tiny()
        x.check_observed()
        y.check_observed()
        samples, findings = _screened(x, y, extra, guesses)
        x = replace(x, curves=samples.x.curves, ranges=samples.x.ranges)
        y, weights = samples.y, samples.weights.values
        # X is often an earlier y, so its basis is as fine.
        x_design = Design.fit(x, weights, bases[0], "x_basis", intercept, RESPONSE)
        y_design = Design.fit(y, weights, bases[1], "y_basis", role=RESPONSE)
        reader = cls(
            x_design,
            y_design,
            None if extra is None else Design.fit(extra, weights, intercept=intercept),
            columns,
            findings,
            missing_line(x, y, treatments=["skipped or filled in"] * 2)
            | x_design.describe_bases(x, weights)
            | y_design.describe_bases(y, weights),
        )
        return reader, reader.rows(x, y, extra)

    @property
    def n_features(self) -> int:
        return (
            len(self.x.curve_names)
            + self.x.outline.scalars.shape[1]
            + len(self.exog_columns)
        )

    def read_inputs(
        self, X: Any, y: Any, exog: Any
    ) -> tuple[Input, Input, Input | None]:
        """Check rows that follow each other in time. A vector may be one row."""
        x, extra = self.read_regressors(X, exog, vector_is_row=True)
        responses = self.read_responses(y)
        _check_sequence([one for one in (x, responses, extra) if one is not None])
        return x, responses, extra

    def read_responses(self, y: Any) -> Input:
        return read_input(_as_rows(y, _width(self.y), True), "y", allow_missing=True)

    def read_regressors(
        self, X: Any, exog: Any, vector_is_row: bool = False
    ) -> tuple[Input, Input | None]:
        X = _as_rows(X, _width(self.x) + len(self.exog_columns), vector_is_row)
        X, exog = _split_off(X, exog, self.exog_columns)
        if self.exog is None and exog is not None:
            raise ValueError("The model was fitted without exog. Leave it out here.")
        if self.exog is None:
            return read_input(X, "X"), None
        if exog is None:
            raise ValueError(
                "The model was fitted with exog. Pass exog here as well. For "
                "scikit-learn's tools, put it in X and name it in exog_columns."
            )
        exog = _as_rows(exog, _width(self.exog), True)
        return read_input(X, "X"), read_input(exog, "exog")

    def rows(self, x: Input, y: Input | None, exog: Input | None) -> TimeRows:
        given = [one for one in (x, y, exog) if one is not None]
        check_paired(*given)
        nothing = np.empty((len(x), 0))
        labels = (one.labels for one in (y, x, exog) if one is not None)
        responses, values = (nothing, None) if y is None else self.responses(y)
        return TimeRows(
            self.x.matrix(x.like(self.x.outline, y is not None)),
            responses,
            nothing if self.exog is None or exog is None else self.exog.matrix(exog),
            next((index for index in labels if index is not None), None),
            values,
        )

    def responses(self, y: Input) -> tuple[Floats, Floats]:
        """Return y's rows and its values. A curve with no value is not filled in."""
        y = y.like(self.y.outline)
        rows = self.y.matrix(y)
        for block in self.y.domains:
            for column, part in block.by_column():
                is_absent = y.curves[column].absent().repeat(block.dim, axis=1)
                rows[:, part.columns][is_absent] = np.nan
        return rows, self._observed(y, rows)

    def _observed(self, y: Input, rows: Floats) -> Floats:
        """Intervals must hold the noise that a basis leaves out, and no filled gap."""
        parts = []
        for block in self.y.domains:
            for column, part in block.by_column():
                curves, points = y.curves[column], block.projection.points
                if isinstance(curves, GridCurves) and np.array_equal(
                    curves.points, points
                ):
                    values = curves.values
                else:
                    values = values_at(part.projection, curves, points)
                    values = np.where(curves.absent()[:, None], np.nan, values)
                parts.append(values.mT.reshape(len(rows), -1))
        return np.hstack([*parts, rows[:, self.y.scalars.columns]])


def _screened(
    x: Input, y: Input, exog: Input | None, guesses: GuessSetting
) -> tuple[Samples, Findings]:
    """Rows in time are never copies, and the filter itself follows their dependence."""
    if exog is not None:
        tables = [x.scalars, exog.scalars.add_prefix("exog ")]
        x = replace(x, scalars=pd.concat(tables, axis=1))
    weights = Weights(np.ones(len(x)))
    only = asdict(Guesses.read(guesses)) | {"near_copies": False, "serial": False}
    return screen(Samples(x, y, weights), only)


def skipped_steps(
    earlier: pd.Index, later: pd.Index | None, steps: Floats
) -> Ints | None:
    """Return how many steps are missing before each new row, if any are.

    `steps` holds the usual and the longest one of the fit, in seconds.
    """
    known, dates = as_dates(earlier[-1:]), as_dates(later)
    if known is None or dates is None or later is None:
        return None
    gaps = np.diff(seconds(dates), prepend=seconds(known))
    if gaps[0] <= 0:
        raise ValueError(
            f"The new rows start at {later[0]}, but the model has seen rows up to "
            f"{earlier[-1]}. Pass only the rows after that."
        )
    if not (is_long := gaps > steps[1] + steps[0] / 2).any():
        return None
    return np.where(is_long, np.rint(gaps / steps[0]) - 1, 0).astype(np.intp)


def usual_steps(index: pd.Index | None) -> Floats:
    """Return the usual and the longest step, holes aside; or infinities."""
    if (dates := as_dates(index)) is None or dates[0] == dates[-1]:
        return np.full(2, np.inf)
    if (step := skipping_step(dates)) is not None:
        return np.full(2, step / np.timedelta64(1, "s"))
    gaps = np.diff(seconds(dates))
    return np.array([gaps.mean(), gaps.max()])


def seconds(dates: pd.DatetimeIndex) -> Floats:
    return np.asarray(dates.as_unit("us").asi8 / 1e6)


def _check_sequence(inputs: Sequence[Input]) -> None:
    for one in inputs:
        check_time_order(one.labels, one.label)
    check_paired(*inputs)


def _width(design: Design) -> int:
    return len(design.outline.curves) + design.outline.scalars.shape[1]


def _as_rows(data: Any, width: int, vector_is_row: bool) -> Any:
    """Make a table of a lone row, which has an entry for each of several columns."""
    if isinstance(data := as_pandas(data), pd.Series):
        is_row = len(data) == width and (width > 1 or _names_a_column(data))
        return data.to_frame().T.infer_objects() if is_row else data
    if (
        width == 1
        or data is None
        or holds_curves(data)
        or getattr(data, "ndim", 1) != 1
    ):
        return data
    values = as_floats(data, "The row")
    if values.ndim == 1 and not vector_is_row:
        raise ValueError(
            f"X is a vector, but the model has {width} predictors. Reshape your data "
            "with X.reshape(1, -1) if it is one row."
        )
    return np.atleast_2d(values)


def _names_a_column(row: pd.Series) -> bool:
    """Tell a row of a table with one column from a column with one row."""
    return isinstance(row.index[0], str) and not isinstance(row.name, str | None)


def _split_off(X: Any, exog: Any, columns: Sequence[Hashable]) -> tuple[Any, Any]:
    """Return X without some of its columns, and those as exog."""
    X = as_pandas(X)
    if not columns:
        return X, exog
    if exog is not None:
        raise ValueError("Give exog or exog_columns, not both.")
    table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(as_floats(X, "X"))
    places = [find(column, table.columns, "column") for column in columns]
    parts = table.drop(columns=table.columns[places]), table.iloc[:, places]
    return parts if table is X else (parts[0].to_numpy(), parts[1].to_numpy())
