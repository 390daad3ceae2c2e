"""A model's formula, in lme4's syntax. It is parsed, and never evaluated."""

import re
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import formulae
import pandas as pd
from formulae.terms import Call, Intercept
from formulae.terms.call_resolver import LazyValue, LazyVariable

from .._core.names import listing
from .frames import as_pandas

CURVE_EFFECTS = ("surface", "concurrent", "historical")
_FUNCTIONS = ("s", "factor", *CURVE_EFFECTS)


class Atom(NamedTuple):
    """A column, alone or inside a function."""

    column: str
    function: str = ""
    max_lag: float | None = None

    def __str__(self) -> str:
        lag = "" if self.max_lag is None else f", {self.max_lag:g}"
        return f"{self.function}({self.column}{lag})" if self.function else self.column


Atoms = tuple[Atom, ...]  # Their product. Of none, the intercept.


def term_name(atoms: Atoms) -> str:
    return ":".join(map(str, atoms)) or "1"


class GroupedAtoms(NamedTuple):
    """`(effect | grouping)`."""

    effect: Atoms
    grouping: Atoms


@dataclass(frozen=True)
class Formula:
    has_intercept: bool
    fixed: tuple[Atoms, ...]  # Main effects first.
    random: tuple[GroupedAtoms, ...]

    @classmethod
    def parse(cls, text: Any) -> Self:
        if isinstance(text, cls):
            return text
        if not isinstance(text, str):
            raise ValueError(
                f"formula must be text such as 'a * b + (1 | g)', not {text!r}."
            )
        # Random effects are uncorrelated here, whichever bar is written.
        plain = re.sub(r"(`[^`]*`)|\|\|", lambda m: m[1] or "|", text)
        try:
            model = formulae.model_description(plain.strip().removeprefix("~") or "0")
        except Exception as error:  # The parser raises errors of many kinds.
            raise ValueError(
                f"The formula {text!r} cannot be read: {error} Write terms such as a, "
                "a:b, a * b, s(z) and (1 + z | g), with backticks around odd names."
            ) from error
        terms = [_atoms(term) for term in model.common_terms]
        random = [
            GroupedAtoms(_atoms(term.expr), _atoms(term.factor))
            for term in model.group_terms
        ]
        fixed = {frozenset(own): own for own in terms[::-1] if own}
        distinct = {tuple(map(frozenset, own)): own for own in random}
        return cls(
            () in terms,
            tuple(sorted(fixed.values(), key=lambda own: (len(own), terms.index(own)))),
            tuple(distinct.values()),
        )

    def without(self, column: Any) -> Self:
        fixed = (own for own in self.fixed if column not in [a.column for a in own])
        return replace(self, fixed=tuple(fixed))

    def fixed_table(self, X: Any) -> pd.DataFrame:
        """Return the columns of the fixed terms."""
        return _columns(X, self.fixed)

    def random_table(self, X: Any, required: bool = True) -> pd.DataFrame:
        """Return the columns of the random terms, or those of them that X has."""
        terms = [own.effect + own.grouping for own in self.random]
        if not required:
            terms = [
                t for t in terms if {a.column for a in t} <= set(map(str, as_pandas(X)))
            ]
        return _columns(X, terms)


def _atoms(term: Any) -> Atoms:
    if isinstance(term, Intercept):
        return ()
    return tuple(dict.fromkeys(map(_atom, term.components)))


def _atom(component: Any) -> Atom:
    if not isinstance(component, Call):
        if component.reference is not None:
            raise ValueError(
                f"The term {component.name}[...] names a level. Write the column alone."
            )
        return Atom(str(component.name))
    call = component.call
    function = "factor" if call.callee == "C" else call.callee
    if function not in _FUNCTIONS:
        raise ValueError(
            f"{component.name} calls none of {', '.join(_FUNCTIONS)}. Compute it as a "
            "column of X."
        )
    arguments = list(call.args) + list(call.kwargs.values()) or [None]
    column, lags = arguments[0], arguments[1:]
    is_lag = function == "historical" and set(call.kwargs) <= {"max_lag"}
    if not isinstance(column, LazyVariable) or len(lags) > is_lag:
        raise ValueError(f"{component.name} must hold the name of one column.")
    for lag in lags:
        value = lag.value if isinstance(lag, LazyValue) else None
        if not isinstance(value, Real) or not float(value) > 0:
            raise ValueError(f"The lag in {component.name} must be a positive number.")
        return Atom(column.name, function, float(value))
    return Atom(column.name, function)


def _columns(X: Any, terms: Any) -> pd.DataFrame:
    if not isinstance(X := as_pandas(X), pd.DataFrame):
        raise TypeError(
            f"With a formula, X must be a DataFrame, not {type(X).__name__}."
        )
    names, columns = list(map(str, X.columns)), {}
    for term in terms:
        for atom in term:
            if (count := names.count(atom.column)) != 1:
                raise ValueError(
                    f"The term {term_name(term)!r} needs the column {atom.column!r}, "
                    f"and X has {count or 'none'} of that name among its "
                    f"{listing(names, 20)}. Name a column that stands once, in "
                    "backticks if the name is not one word."
                )
            column = X.iloc[:, names.index(atom.column)]
            if atom.function == "factor":
                columns[atom.column] = pd.Categorical(column)
            columns.setdefault(atom.column, column.array)
    return pd.DataFrame(columns, index=X.index)
