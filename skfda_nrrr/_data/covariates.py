"""Numeric and categorical columns, as a matrix."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .._core.names import listing
from .._core.typing import Bools, Floats, Ints
from .checks import Locator
from .inputs import Input


@dataclass(frozen=True, eq=False)
class Covariates:
    """Encodes scalar columns. A categorical one gets an indicator for each level
    but its first, which the intercept stands for.
    """

    outline: Input
    names: tuple[Hashable, ...]
    levels: dict[Hashable, pd.Index]  # The only values that some columns may take.
    indicated: dict[Hashable, pd.Index]  # The levels that get an indicator.

    @classmethod
    def fit(cls, data: Input, weights: Floats, intercept: bool | None = True) -> Self:
        """With None for `intercept`, every level gets an indicator."""
        table, levels, indicated = data.scalars, {}, {}
        for place, name in enumerate(data.categorical):
            seen = table[name][weights > 0].cat.remove_unused_categories()
            levels[name] = seen.cat.categories.astype(object)
            indicated[name] = levels[name][
                int(intercept is not None and bool(intercept or place)) :
            ]
        for name in data.flags if table.columns.is_unique else ():
            if len(values := table[name][weights > 0].dropna().unique()) == 1:
                levels[name] = pd.Index(values, dtype=object)
        names: list[Hashable] = []
        for name in data.scalar_names:
            is_number = name not in indicated
            names += [name] if is_number else [f"{name}={v}" for v in indicated[name]]
        return cls(data.outline, tuple(names), levels, indicated)

    @property
    def places(self) -> list[tuple[Hashable, Ints]]:
        """Each column that gives any, with its places in the matrix."""
        places, stop = [], 0
        for name in self.outline.scalar_names:
            start, stop = stop, stop + len(self.indicated.get(name, [0]))
            places += [(name, np.arange(start, stop))] * (stop > start)
        return places

    @property
    def factors(self) -> Ints:
        """The place among `places` of each column of the matrix."""
        sizes = [len(places) for _, places in self.places]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def is_level(self) -> Bools:
        """Whether each column of the matrix is an indicator."""
        return np.array([name in self.indicated for name, _ in self.places], bool)[
            self.factors
        ]

    @cached_property
    def referred(self) -> Ints:
        """The places among `places` of the factors whose first level has no column."""
        is_referred = (
            name in self.indicated and len(places) < len(self.levels[name])
            for name, places in self.places
        )
        return np.flatnonzero(list(is_referred))

    def with_references(self, values: Floats) -> Floats:
        """Append those levels' indicators. In a distance or under a ridge, the
        reference would else matter.
        """
        if not len(self.referred):
            return values
        return np.hstack(
            [values, 1 - values @ (self.factors[:, None] == self.referred)]
        )

    def encode(self, data: Input, weights: Floats | None = None) -> Floats:
        """Return the matrix. A training sample of zero weight may have any level."""
        table = data.scalars_like(self.outline)
        if odd := [name for name in data.categorical if name not in self.levels]:
            raise ValueError(
                f"Column {odd[0]!r} of {data.label} holds text or categories, but at "
                "fit it held numbers. Convert it with pandas.to_numeric."
            )
        if not self.levels:
            return table.to_numpy(np.float64)
        blocks = []
        for name, column in table.items():
            coded = np.asarray(column.array)[:, None]
            if (levels := self.levels.get(name)) is not None:
                codes = _places_in(levels, column.array)
                new = (
                    (codes < 0)
                    & ~pd.isna(coded[:, 0])
                    & (weights is None or weights > 0)
                )
                if new.any():
                    Locator(data.label, data.labels, [name], "column").refuse(
                        new[:, None],
                        f"has the value {coded[new.argmax(), 0]}",
                        f"The training samples had other levels ({listing(levels)}). "
                        "Use one of them, or fit on samples of every level.",
                    )
                if name in self.indicated:
                    first = len(levels) - len(self.indicated[name])
                    coded = codes[:, None] == np.arange(first, len(levels))
            blocks.append(coded.astype(np.float64))
        return np.hstack(blocks)


def _places_in(levels: pd.Index, values: Any) -> Ints:
    """Return each value's place among the levels, or -1."""
    codes, distinct = pd.factorize(values)
    places = {level: k for k, level in enumerate(levels)}
    return np.array([*(places.get(value, -1) for value in distinct), -1])[codes]
