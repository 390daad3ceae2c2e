"""Arrays and DataFrames as rows of numbers, and back."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from .._curves.reading import holds_curves
from .._typing import Floats

_PREFIXES = {"X": "x", "y": "y", "exog": "u"}


@dataclass(frozen=True)
class Rows:
    """Checked input. A missing response is a row of NaN."""

    values: Floats
    index: pd.Index | None


@dataclass(frozen=True, eq=False)
class TableForm:
    """How X, y or exog was laid out at fit, if it held numbers."""

    label: str
    names: pd.Index
    kind: Literal["array", "vector", "frame", "series"]

    @classmethod
    def fit(cls, data: Any, label: str) -> tuple[Self, Rows]:
        values = _as_floats(data, label)
        if values.ndim < 2 and label == "X" and not isinstance(data, pd.Series):
            raise ValueError(
                "X must have a row for each time and a column for each predictor. "
                "Reshape your data with X.reshape(-1, 1) if it is one predictor."
            )
        if isinstance(data, pd.DataFrame):
            form = cls(label, data.columns, "frame")
        elif isinstance(data, pd.Series):
            form = cls(label, pd.Index([data.name], tupleize_cols=False), "series")
        else:
            width = values.shape[1] if values.ndim == 2 else 1
            names = pd.Index([f"{_PREFIXES[label]}{j}" for j in range(width)])
            form = cls(label, names, "array" if values.ndim == 2 else "vector")
        return form, form.read(data)

    def read(self, data: Any) -> Rows:
        """Check new rows against the fitted layout. A lone vector may be one row."""
        width = len(self.names)
        if isinstance(data, pd.Series) and self._is_row(data):
            data = data.to_frame().T.infer_objects()
        if isinstance(data, pd.DataFrame) and self.kind == "frame":
            data = self._in_fitted_order(data)
        values = _as_floats(data, self.label)
        if values.ndim < 2:
            values = values.reshape(-1, 1 if width == 1 else values.size)
        if values.shape[1] != width:
            raise ValueError(
                f"{self.label} has {values.shape[1]} features, but "
                f"TimeVaryingReducedRankRegression is expecting {width} features as "
                "input. Give the same columns as at fit."
            )
        index = data.index if isinstance(data, pd.DataFrame | pd.Series) else None
        self._check_finite(values, index)
        return Rows(values, index)

    def _is_row(self, data: pd.Series) -> bool:
        if len(self.names) > 1:
            return len(data) == len(self.names)
        return self.kind == "frame" and data.index.equals(self.names)

    def _in_fitted_order(self, data: pd.DataFrame) -> pd.DataFrame:
        if data.columns.equals(self.names):
            return data
        unique = self.names.is_unique and data.columns.is_unique
        if unique and set(data.columns) == set(self.names):
            return data[self.names]
        raise ValueError(
            f"{self.label} has the columns {list(data.columns)}, but at fit they were "
            f"{list(self.names)}. Give those columns."
        )

    def _check_finite(self, values: Floats, index: pd.Index | None) -> None:
        faulty = ~np.isfinite(values)
        if self.label == "y":
            faulty[np.isnan(values).all(axis=1)] = False
        if not faulty.any():
            return
        row, column = np.argwhere(faulty)[0]
        place = f"in row {row}" + ("" if index is None else f" ({index[row]})")
        place += f", column {self.names[column]!r}"
        if np.isinf(values[row, column]):
            raise ValueError(f"{self.label} is infinite {place}. Give a finite number.")
        if self.label == "y":
            raise ValueError(
                f"y is partly missing: it has NaN {place}, but not in the rest of that "
                "row. Fill in the value, or set the whole row to NaN to skip it."
            )
        raise ValueError(
            f"{self.label} has NaN {place}. Fill in the value. To skip that time, fill "
            "it with any number and set the row of y to NaN."
        )

    def write(self, values: Floats, index: pd.Index | None) -> Any:
        """Return rows in the fitted layout."""
        if self.kind == "frame":
            return pd.DataFrame(values, index, self.names)
        if self.kind == "series":
            return pd.Series(values[:, 0], index, name=self.names[0])
        return values[:, 0] if self.kind == "vector" else values

    def probe(self, point: float | None) -> Floats:
        """Return the map from a row to the value of each variable."""
        if point is not None:
            raise ValueError(
                f"{self.label} does not hold curves, so leave out "
                f"{self.label.lower()}_point."
            )
        return self.output_probe()

    def output_probe(self) -> Floats:
        """Return the map from a row to the values at which bounds are given."""
        return np.eye(len(self.names))

    write_bound = write


def _as_floats(data: Any, label: str) -> Floats:
    if holds_curves(data):
        raise ValueError(
            f"{label} holds curves, where the model takes numbers. X and y must be of "
            "the same kind as at fit, and exog is always numbers."
        )
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if isinstance(data, pd.DataFrame):
        _check_numeric(data, label)
        data = data.to_numpy(np.float64, na_value=np.nan)
    elif isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    elif np.isscalar(data):
        data = [data]
    values = check_array(
        data, dtype=np.float64, order="C", ensure_all_finite=False, ensure_2d=False
    )
    return np.asarray(values)


def _check_numeric(table: pd.DataFrame, label: str) -> None:
    numeric = {"floating", "integer", "mixed-integer-float", "boolean", "decimal"}
    for name, column in table.items():
        if holds_curves(column):
            raise ValueError(
                f"Column {name!r} of {label} holds curves. Pass curves as one FData, "
                "with a coordinate for each variable, and numbers as exog."
            )
        kind = pd.api.types.infer_dtype(column, skipna=True)
        if kind not in numeric and column.notna().any():
            raise ValueError(
                f"Column {name!r} of {label} holds {kind} values. Move dates to the "
                "index, and encode categories with pandas.get_dummies."
            )
