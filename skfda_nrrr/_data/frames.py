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
        if not any(isinstance(own, pd.ArrowDtype) for own in data.dtypes):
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
    return data if table is data else table.to_pandas()
