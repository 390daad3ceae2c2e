"""A model's formula, in lme4's syntax, and the columns that it reads."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from .._core.names import listing
from .formula_parser import (
    Atom,
    Atoms,
    GroupedAtoms,
    Parser,
    fixed_terms,
    has_intercept,
)
from .frames import as_pandas
from .reading import holds_curves


def term_name(atoms: Atoms) -> str:
    return ":".join(map(str, atoms)) or "1"


@dataclass(frozen=True)
class Formula:
    has_intercept: bool
    fixed: tuple[Atoms, ...]  # Main effects first.
    random: tuple[GroupedAtoms, ...]
    response: str | None = field(compare=False)

    @classmethod
    def parse(cls, text: Any) -> Self:
        if isinstance(text, cls):
            return text
        if not isinstance(text, str):
            raise ValueError(
                f"formula must be text such as 'a * b + (1 | g)', not {text!r}."
            )
        response, items = Parser(text).formula()
        random = dict.fromkeys(item for item in items if isinstance(item, GroupedAtoms))
        return cls(has_intercept(items), (*fixed_terms(items),), (*random,), response)

    def without(self, column: Any) -> Self:
        fixed = (term for term in self.fixed if column not in [a.column for a in term])
        return replace(self, fixed=tuple(fixed))

    def fixed_table(self, X: Any) -> pd.DataFrame:
        """Return the columns of the fixed terms."""
        table = _table(X)
        if self.response in table and not holds_curves(table[self.response]):
            raise ValueError(
                f"The formula's response {self.response!r} is a column of X, but the "
                "response is y. Write only the part after ~."
            )
        return _columns(table, self.fixed)

    def random_table(self, X: Any, required: bool = True) -> pd.DataFrame:
        """Return the columns of the random terms, or those of them that X has."""
        table, terms = _table(X), []
        for effect, grouping in self.random:
            # Labels need no conversion, so a column may also give a slope.
            atoms = effect + tuple(Atom(atom.column, "labels") for atom in grouping)
            if required or {atom.column for atom in atoms} <= set(map(str, table)):
                terms.append(atoms)
        return _columns(table, terms)


def _table(X: Any) -> pd.DataFrame:
    if not isinstance(X := as_pandas(X), pd.DataFrame):
        raise TypeError(
            f"With a formula, X must be a DataFrame, not {type(X).__name__}."
        )
    return X


def _columns(table: pd.DataFrame, terms: Iterable[Atoms]) -> pd.DataFrame:
    functions: dict[str, set[str]] = {}
    for atom in (atom for term in terms for atom in term):
        functions.setdefault(atom.column, set()).add(atom.function)
    names, columns = list(map(str, table.columns)), {}
    for name, used in functions.items():
        if (count := names.count(name)) != 1:
            raise ValueError(
                f"The formula needs the column {name!r}, and X has {count or 'none'} "
                f"of that name among its {listing(names, 20)}. Name a column that "
                "stands once, in backticks if the name is not one word."
            )
        column = table.iloc[:, names.index(name)]
        if holds_curves(column):
            columns[name] = column.array
            continue
        if "factor" in used and len(used - {"labels"}) > 1:
            raise ValueError(
                f"The formula has {name!r} both with and without factor(). Write it in "
                "one way, or copy the column under another name."
            )
        is_factor = "factor" in used or pd.api.types.infer_dtype(column) == "boolean"
        columns[name] = pd.Categorical(column) if is_factor else column.array
    return pd.DataFrame(columns, index=table.index)
