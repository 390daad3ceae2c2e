"""Numeric and categorical columns, as a matrix."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.api import types

from .._typing import Floats


@dataclass(frozen=True, eq=False)
class Covariates:
    """Encodes scalar columns. A categorical one gets an indicator for each level
    but its first, which the intercept stands for.
    """

    levels: dict[Hashable, pd.Index | None]  # None for a numeric column.
    n_dropped: dict[Hashable, int]

    @classmethod
    def fit(cls, table: pd.DataFrame, intercept: bool = True) -> Self:
        levels = {name: _levels(name, column) for name, column in table.items()}
        categorical = sorted((n for n in levels if levels[n] is not None), key=str)
        n_dropped = dict.fromkeys(categorical, 1)
        if categorical and not intercept:
            n_dropped[categorical[0]] = 0
        return cls(levels, n_dropped)

    @property
    def names(self) -> list[str]:
        names = []
        for name, levels in self.levels.items():
            if levels is None:
                names.append(str(name))
            else:
                names += [f"{name}={level}" for level in levels[self.n_dropped[name] :]]
        return names

    def encode(self, table: pd.DataFrame) -> Floats:
        """Return the (samples, len(names)) matrix."""
        blocks = [np.empty((len(table), 0))]
        for name, levels in self.levels.items():
            column = table[name]
            _refuse(column, column.isna(), "Fill it in, or remove that sample.")
            if levels is None:
                values = column.to_numpy(dtype=np.float64)
                _refuse(column, np.isinf(values), "Give a finite number.")
                blocks.append(values[:, None])
            else:
                codes = levels.get_indexer(column.astype(object))
                _refuse(
                    column,
                    codes < 0,
                    f"The levels at fit were {list(levels)}. Use one of them, or fit "
                    "on a pandas Categorical that lists every level.",
                )
                kept = np.arange(self.n_dropped[name], len(levels))
                blocks.append((codes[:, None] == kept).astype(np.float64))
        return np.hstack(blocks)


def _levels(name: Hashable, column: pd.Series) -> pd.Index | None:
    if isinstance(column.dtype, pd.CategoricalDtype):
        # The level that the intercept stands for must occur.
        unused = ~column.cat.categories.isin(column)
        return column.cat.categories[np.argsort(unused, kind="stable")].astype(object)
    kind = types.infer_dtype(column, skipna=True)
    if kind == "string":
        return pd.Index(sorted(column.dropna().unique()), dtype=object)
    if kind in {"floating", "integer", "mixed-integer-float", "boolean", "decimal"}:
        return None
    raise ValueError(
        f"Column {name!r} of X holds {kind} values. Convert it to numbers (for dates, "
        "days since the first), strings or a pandas Categorical."
    )


def _refuse(column: pd.Series, faulty: object, cure: str) -> None:
    samples = np.flatnonzero(np.asarray(faulty))
    if samples.size:
        value = column.iloc[samples[0]]
        raise ValueError(
            f"Sample {samples[0]} of X has the value {value} in column "
            f"{column.name!r}. {cure}"
        )
