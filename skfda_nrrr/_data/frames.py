"""Tables of other libraries, as pandas holds them."""

from typing import Any

import narwhals.stable.v1 as narwhals
import numpy as np
import pandas as pd


def as_pandas(data: Any) -> Any:
    """Return a table or a column with NumPy's and pandas' own types, and anything else
    as it is.
    """
    if isinstance(data, pd.DataFrame):
        if not any(isinstance(dtype, pd.ArrowDtype) for dtype in data.dtypes):
            return data
        columns = [as_pandas(column) for _, column in data.items()]
        return pd.concat(columns, axis=1)
    if isinstance(data, pd.Series):
        if not isinstance(data.dtype, pd.ArrowDtype):
            return data
        column = data.array.__arrow_array__().to_pandas()
        return column.set_axis(data.index).rename(data.name)
    if isinstance(data, np.ndarray | pd.api.extensions.ExtensionArray):
        return data
    table = narwhals.from_native(
        data, pass_through=True, eager_only=True, allow_series=True
    )
    if isinstance(table, narwhals.Series):
        return _converted(table)
    if table is data:
        return data
    return pd.DataFrame({name: _converted(table[name]) for name in table.columns})


def _converted(column: Any) -> pd.Series:
    """Go through NumPy, as polars' own `to_pandas` needs pyarrow."""
    dtype = column.dtype
    if dtype in (narwhals.Categorical, narwhals.Enum):
        ordered = (
            dtype == narwhals.Enum
        )  # Only then has the user set the levels' order.
        levels = column.drop_nulls().unique().sort().to_list() if ordered else None
        return pd.Series(pd.Categorical(column.to_list(), levels), name=column.name)
    is_date = dtype == narwhals.Date
    series = pd.Series(
        column.to_list() if is_date else column.to_numpy(), name=column.name
    )
    if zone := getattr(dtype, "time_zone", None):
        return series.dt.tz_localize("UTC").dt.tz_convert(zone)
    return series
