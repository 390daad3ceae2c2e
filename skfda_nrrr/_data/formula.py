"""A model's formula in lme4's syntax: its terms, by R's rules (Wilkinson and Rogers,
1973), and the columns that it reads. It is never evaluated.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn, Self

import pandas as pd

from .._core.names import listing
from .frames import as_pandas
from .reading import holds_curves

CURVE_EFFECTS = ("surface", "concurrent", "historical")
_FUNCTIONS = ("s", "factor", "offset", *CURVE_EFFECTS)
_OPTIONS = {"historical": "max_lag", "s": "period"}
_SYNONYMS = {"C": "factor", "as.factor": "factor", "**": "^", "||": "|"}
_MOST_TERMS, _DEEPEST = 1000, 50  # Larger formulas are refused.
_NAME, _NUMBER = r"`[^`]+`|[^\W\d][\w.]*", r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TOKEN = re.compile(rf"{_NAME}|{_NUMBER}|%in%|\*\*|\|\||\S")


class Atom(NamedTuple):
    """A column, alone or inside a function."""

    column: str
    function: str = ""
    max_lag: float | None = None
    period: float | None = None

    def __str__(self) -> str:
        lag = "" if self.max_lag is None else f", {self.max_lag:g}"
        lag += "" if self.period is None else f", period={self.period:g}"
        return f"{self.function}({self.column}{lag})" if self.function else self.column


Atoms = tuple[Atom, ...]  # Their product. Of none, the intercept.


class GroupedAtoms(NamedTuple):
    """`(effect | grouping)`."""

    effect: Atoms
    grouping: Atoms


# A fixed term, a random one, or whether there is an intercept: the last counts.
Item = Atoms | GroupedAtoms | bool


def has_intercept(items: list[Item]) -> bool:
    return next((item for item in items[::-1] if isinstance(item, bool)), True)


def fixed_terms(items: list[Item]) -> list[Atoms]:
    """Return each once, with the main effects first."""
    terms = (item for item in items if not isinstance(item, bool | GroupedAtoms))
    return sorted(dict.fromkeys(terms), key=len)


class Parser:
    """A method for each level of precedence, from the loosest to the tightest."""

    def __init__(self, text: str) -> None:
        self._text, self._tokens = text, _TOKEN.findall(text)[::-1]
        self._places: dict[
            Atom, int
        ] = {}  # A product lists atoms as they first appear.
        self._depth = 0

    def formula(self) -> tuple[str | None, list[Item]]:
        """Return the response's name, if there is one, and the right-hand side."""
        response = self._name() if self._tokens[-2:-1] == ["~"] else None
        if not self._accept("~") and "~" in self._tokens:
            self._refuse("the left of ~ must be a plain name. Transform y itself")
        items = self._sum()
        if self._tokens:
            self._unexpected("an operator such as +")
        return response, items

    def _sum(self) -> list[Item]:
        items: list[Item] = []
        sign = self._accept("+", "-") or "+"
        while sign:
            for item in self._product():
                if sign == "+" or isinstance(item, bool):
                    items.append(item if sign == "+" else not item)
                elif item in items:
                    items = [kept for kept in items if kept != item]
                else:
                    self._refuse("it subtracts a term that it does not have")
            sign = self._accept("+", "-")
        return items

    def _product(self) -> list[Item]:
        items = self._nesting()
        while operator := self._accept("*", "/"):
            right = self._nesting()
            if operator == "*":
                items = self._distinct(items + right + self._cross(items, right))
            else:
                items = items + self._cross(self._joined(items), right)
        return items

    def _nesting(self) -> list[Item]:
        items = self._interaction()
        while self._accept("%in%"):
            items = self._cross(items, self._joined(self._interaction()))
        return items

    def _interaction(self) -> list[Item]:
        items = self._power()
        while self._accept(":"):
            items = self._cross(items, self._power())
        return items

    def _power(self) -> list[Item]:
        base = items = self._operand()
        if not self._accept("^"):
            return items
        if len(fixed_terms(base)) < 2:
            self._refuse("^ crosses terms. For a power, add a column to X, or use s(z)")
        if (order := self._number()) < 1 or not order.is_integer():
            self._refuse("^ needs a positive whole number")
        for _ in range(min(int(order), len(base)) - 1):
            items = self._cross(items, base)
        return items

    def _operand(self) -> list[Item]:
        if intercept := self._accept("0", "1"):
            return [intercept == "1"]
        if not self._accept("("):
            atom = self._atom()
            self._places.setdefault(atom, len(self._places))
            return [(atom,)]
        if (depth := self._depth) > _DEEPEST:
            self._refuse(f"it has more than {_DEEPEST} nested brackets")
        self._depth += 1
        items = self._sum()
        if self._accept("|"):  # Random effects are uncorrelated, under either bar.
            items = self._random(items, self._sum())
        self._expect(")")
        self._depth = depth
        return items

    def _random(self, left: list[Item], right: list[Item]) -> list[Item]:
        effects: list[Atoms] = [()] if has_intercept(left) else []
        effects += fixed_terms(left)
        is_plain = not any(isinstance(item, GroupedAtoms) for item in left)
        if not (effects and is_plain and len(fixed_terms(right)) == len(set(right))):
            self._refuse(
                "a random term needs effects before its bar, and labels after it"
            )
        return [GroupedAtoms(e, g) for g in fixed_terms(right) for e in effects]

    def _atom(self) -> Atom:
        name = self._name()
        if not self._accept("("):
            return Atom(name)
        if (function := _SYNONYMS.get(name, name)) not in _FUNCTIONS:
            self._refuse(
                f"{name}() is none of {', '.join(_FUNCTIONS)}. Add it to X as a column"
            )
        column, options = self._name(), {}
        if (option := _OPTIONS.get(function)) and self._accept(","):
            if function == "s" and self._tokens[-1:] != [option]:
                self._refuse("s() takes only period=, and chooses its own knots")
            if self._tokens[-1:] == [option]:
                self._expect(option)
                self._expect("=")
            options[option] = self._number()
            if not 0 < options[option] < float("inf"):
                self._refuse(f"{option} must be positive and finite")
        self._expect(")")
        return Atom(column, function, **options)

    def _cross(self, left: list[Item], right: list[Item]) -> list[Item]:
        """Return the product of each term on one side with each on the other."""
        firsts, seconds = self._factors(left), self._factors(right)
        products: dict[Item, None] = {}
        for first in firsts:
            products |= dict.fromkeys(self._term(first + second) for second in seconds)
            self._distinct(list(products))
        return [item for item in left + right if isinstance(item, bool)] + list(
            products
        )

    def _joined(self, items: list[Item]) -> list[Item]:
        """Return the one product of all terms."""
        return [self._term(sum(self._factors(items), ()))]

    def _factors(self, items: list[Item]) -> list[Atoms]:
        terms = fixed_terms(items)
        if not terms or any(isinstance(item, GroupedAtoms) for item in items):
            self._refuse("only columns can be multiplied, not 0, 1 or random terms")
        return terms

    def _term(self, atoms: Atoms) -> Atoms:
        place: Callable[[Atom], int] = self._places.__getitem__
        return tuple(sorted(set(atoms), key=place))

    def _distinct(self, items: list[Item]) -> list[Item]:
        if len(items := list(dict.fromkeys(items))) > _MOST_TERMS:
            self._refuse(
                f"it expands to over {_MOST_TERMS:,} terms. Name the interactions that "
                "matter, or limit their order, as in (a + b + c)^2"
            )
        return items

    def _name(self) -> str:
        return self._matching(_NAME, "the name of a column").strip("`")

    def _number(self) -> float:
        return float(self._matching(_NUMBER, "a positive number"))

    def _matching(self, pattern: str, wanted: str) -> str:
        if not (self._tokens and re.fullmatch(pattern, self._tokens[-1])):
            self._unexpected(wanted)
        return str(self._tokens.pop())

    def _accept(self, *wanted: str) -> str:
        """Take the next token if it is one of these, and return it."""
        token = self._tokens[-1] if self._tokens else ""
        if (token := _SYNONYMS.get(token, token)) not in wanted:
            return ""
        self._tokens.pop()
        return token

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            self._unexpected(repr(token))

    def _unexpected(self, wanted: str) -> NoReturn:
        rest = " ".join(self._tokens[:-6:-1])
        self._refuse(
            f"it needs {wanted} {f'before {rest!r}' if rest else 'at its end'}. Write "
            "terms such as a, a:b, a * b, s(z) and (1 + z | g), with backticks around "
            "odd names"
        )

    def _refuse(self, reason: str) -> NoReturn:
        raise ValueError(f"The formula {self._text!r} cannot be read: {reason}.")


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
