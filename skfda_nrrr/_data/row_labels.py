"""What the rows of a user's input are called."""

from typing import Any

import pandas as pd
from skfda.representation import FData

from .reading import holds_curves
from .times import as_dates


def row_labels(data: Any) -> pd.Index | None:
    """Return the labels of any input: the dates, if it has some."""
    if isinstance(data, FData):
        names = pd.Index(data.sample_names, tupleize_cols=False)
        return None if names.hasnans else names
    if isinstance(data, pd.DataFrame) and as_dates(data.index) is None:
        curves = (
            row_labels(part.array) for _, part in data.items() if holds_curves(part)
        )
        return next(
            (column for column in curves if as_dates(column) is not None), data.index
        )
    return data.index if isinstance(data, pd.DataFrame | pd.Series) else None
