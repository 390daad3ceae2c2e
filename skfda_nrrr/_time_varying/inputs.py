"""X, y and exog together: their forms at fit, and the checks that involve several."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from skfda.representation.basis import Basis

from .._curves.reading import holds_curves
from .._typing import Floats
from .curve_form import CurveForm
from .tables import Rows, TableForm

Form = TableForm | CurveForm


@dataclass(frozen=True)
class Data:
    """Rows of equal number, in the user's units."""

    x: Floats
    y: Floats
    exog: Floats
    index: pd.Index | None


@dataclass(frozen=True, eq=False)
class Forms:
    """How the inputs were laid out at fit."""

    x: Form
    y: Form
    exog: TableForm | None

    @classmethod
    def fit(
        cls, X: Any, y: Any, exog: Any, x_basis: Basis | None, y_basis: Basis | None
    ) -> tuple[Self, Data]:
        _require(y)
        x_form, x_rows = _fit_form(X, "X", x_basis)
        y_form, y_rows = _fit_form(y, "y", y_basis)
        form, rows = (None, None) if exog is None else TableForm.fit(exog, "exog")
        return cls(x_form, y_form, form), _sequence(x_rows, y_rows, rows)

    def read(self, X: Any, y: Any, exog: Any) -> Data:
        """Check rows that follow each other in time."""
        _require(y)
        return _sequence(self.x.read(X), self.y.read(y), self._read_exog(exog))

    def read_predictors(self, X: Any, exog: Any) -> Data:
        """Check predictors alone. The result has no columns of y."""
        x = self.x.read(X)
        return _together(x, Rows(x.values[:, :0], None), self._read_exog(exog))

    def _read_exog(self, exog: Any) -> Rows | None:
        if self.exog is not None and exog is not None:
            return self.exog.read(exog)
        if self.exog is not None:
            raise ValueError("The model was fitted with exog. Pass exog here as well.")
        if exog is not None:
            raise ValueError("The model was fitted without exog. Leave it out here.")
        return None


def check_follows(earlier: pd.Index, later: pd.Index | None) -> None:
    """Check that new rows, if they have dates, come after the rows already seen."""
    if later is None or not _is_dated(later) or later.dtype.kind != earlier.dtype.kind:
        return
    if _is_dated(earlier) and later[0] <= earlier[-1]:
        raise ValueError(
            f"The new rows start at {later[0]}, but the model has seen rows up to "
            f"{earlier[-1]}. Pass only the rows after that."
        )


def _is_dated(index: pd.Index | None) -> bool:
    return isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)


def _is_reordered(one: pd.Index | None, other: pd.Index | None) -> bool:
    if one is None or other is None or one.equals(other):
        return False
    return one.is_unique and set(one) == set(other)


def _require(y: Any) -> None:
    if y is None:
        raise ValueError(
            "This model requires y to be passed, but the target y is None."
        )


def _fit_form(data: Any, label: str, basis: Basis | None) -> tuple[Form, Rows]:
    if holds_curves(data):
        return CurveForm.fit(data, label, basis)
    return TableForm.fit(data, label)


def _together(x: Rows, y: Rows, exog: Rows | None) -> Data:
    exog = exog or Rows(x.values[:, :0], None)
    for label, rows in ("y", y), ("exog", exog):
        if len(rows.values) != len(x.values):
            raise ValueError(
                f"X has {len(x.values)} rows and {label} has {len(rows.values)}. Give "
                "one row of each for every time."
            )
        if _is_reordered(x.index, rows.index):
            raise ValueError(
                f"X and {label} have the same row labels in different orders. Put both "
                "in time order."
            )
    index = next((r.index for r in (y, x, exog) if r.index is not None), None)
    return Data(x.values, y.values, exog.values, index)


def _sequence(x: Rows, y: Rows, exog: Rows | None) -> Data:
    for label, rows in ("X", x), ("y", y), ("exog", exog):
        index = None if rows is None else rows.index
        if index is not None and _is_dated(index) and not index.is_monotonic_increasing:
            row = int(np.argmin(index[1:] >= index[:-1])) + 1
            raise ValueError(
                f"The rows of {label} are not in time order: row {row} ({index[row]}) "
                f"follows {index[row - 1]}. Sort them with sort_index()."
            )
    return _together(x, y, exog)
