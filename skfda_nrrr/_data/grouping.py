"""Random terms: which level each sample has, and what its effect multiplies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from .._core.messages import warn
from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints
from .formula import Atom, GroupedAtoms, term_name
from .inputs import read_input

_EXPECTS_NEW = ContextVar("expects_new", default=False)


@contextmanager
def expecting_new_groups() -> Iterator[None]:
    """Scores and held-out errors are often of new groups, and need no warning."""
    token = _EXPECTS_NEW.set(True)
    try:
        yield
    finally:
        _EXPECTS_NEW.reset(token)


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """One effect for each level. A slope on a factor is an intercept for each pair of
    a group and a level, as in the analysis of repeated measures.
    """

    effect: str
    grouping: str
    groups: tuple[str, ...]  # The columns that say the group.
    levels: pd.MultiIndex  # Of those, and of any factors in the effect.
    centres: dict[str, float]  # Of the numbers in the effect.
    scale: float

    @classmethod
    def fit(
        cls, term: GroupedAtoms, table: pd.DataFrame, weights: Floats, centre: bool
    ) -> Self:
        effect, grouping = term_name(term.effect), term_name(term.grouping)
        groups = tuple(atom.column for atom in term.grouping)
        factors, centres = list(groups), {}
        for atom in term.effect:
            column = read_input(table[[atom.column]], "X")
            if column.curves or atom.function not in ("", "factor"):
                raise ValueError(
                    f"The random term ({effect} | {grouping}) has a slope on {atom}. "
                    "Give slopes only on columns of numbers or of levels."
                )
            if len(column.categorical):
                factors.append(atom.column)
            else:
                mean = np.average(column.numbers[:, 0], weights=weights)
                centres[atom.column] = float(mean) * centre
        levels = _labels(table, list(dict.fromkeys(factors))).unique()
        blank = cls(effect, grouping, groups, _sorted(levels), centres, 1.0)
        scale = np.sqrt(np.average(blank.values(table) ** 2, weights=weights))
        return replace(blank, scale=float(scale) or 1.0)

    @property
    def name(self) -> str:
        return f"{self.effect} | {self.grouping}"

    def is_of_samples(self, n_samples: int) -> bool:
        """Tell whether it is an intercept with a level for each sample."""
        return len(self.levels) == n_samples and not self.centres

    def codes(self, table: pd.DataFrame) -> Ints:
        """Return each sample's level, or -1 if it is new or its columns are absent."""
        if not {*self.levels.names, *self.centres} <= set(table):
            return np.full(len(table), -1)
        return np.asarray(self.levels.get_indexer(_labels(table, self.levels.names)))

    def values(self, table: pd.DataFrame) -> Floats:
        values = np.full(len(table), 1 / self.scale)
        for column in self.centres.keys() & set(table):
            values *= (
                read_input(table[[column]], "X").numbers[:, 0] - self.centres[column]
            )
        return values


@dataclass(frozen=True, eq=False)
class Grouping:
    """A model's random terms, with the training samples' columns for them."""

    terms: Sequence[RandomTerm]
    table: pd.DataFrame

    @classmethod
    def fit(
        cls, terms: Sequence[GroupedAtoms], table: pd.DataFrame, weights: Floats
    ) -> Self:
        """Slopes are centred where the group has an intercept, so that the zero of a
        number does not matter.
        """
        centred = {frozenset(other.grouping) for other in terms if not other.effect}
        fitted = [
            RandomTerm.fit(other, table, weights, frozenset(other.grouping) in centred)
            for other in terms
        ]
        return cls(fitted, table)

    def matrix(self, table: pd.DataFrame) -> sparse.csr_array:
        """Return the (samples, effects) design. A new level has no effect."""
        blocks = []
        for term in self.terms:
            rows = np.flatnonzero((codes := term.codes(table)) >= 0)
            entries = term.values(table)[rows], (rows, codes[rows])
            blocks.append(sparse.csr_array(entries, (len(table), len(term.levels))))
        return sparse.hstack(blocks, format="csr")

    def warn_if_all_new(self, table: pd.DataFrame) -> None:
        """Labels of another type, such as "7" for 7, would pass for new groups."""
        for name, columns in {t.grouping: t.groups for t in self.terms}.items():
            if set(columns) <= set(table) and not _EXPECTS_NEW.get():
                new, known = _labels(table, columns), _labels(self.table, columns)
                if (known.unique().get_indexer(new) < 0).all():
                    shown = [k[0] if len(k) == 1 else k for k in (new[0], known[0])]
                    warn(
                        f"No label of {name!r}, such as {shown[0]!r}, is among the "
                        f"fit's, such as {shown[1]!r}, so all get the population's "
                        "curve. Give the same labels as at fit or, for new groups, "
                        "leave them out."
                    )

    def check_apart_from(self, fixed: Floats) -> None:
        """Refuse a term whose effects the (columns, samples) fixed ones already fit."""
        for term in self.terms:
            if len(term.levels) > len(fixed):
                continue
            term_design = replace(self, terms=[term]).matrix(self.table).toarray().T
            if len(Spectrum.of(np.vstack([fixed, term_design])).axes) == len(
                Spectrum.of(fixed).axes
            ):
                raise ValueError(
                    f"The random term ({term.name}) repeats fixed terms, so nothing is "
                    "left to vary between its groups. Remove one of them."
                )

    @property
    def places(self) -> list[slice]:
        """Each term's columns in `matrix`."""
        stops = np.cumsum([0] + [len(term.levels) for term in self.terms])
        return [slice(*ends) for ends in pairwise(stops)]

    def groups(self, term: RandomTerm) -> tuple[Ints, pd.MultiIndex]:
        """Return each training sample's group under a term, and the groups' labels."""
        labels = _labels(self.table, term.groups)
        distinct = _sorted(labels.unique())
        return distinct.get_indexer(labels), distinct


def outermost(
    terms: Sequence[GroupedAtoms], table: pd.DataFrame, used: np.ndarray
) -> Ints | None:
    """Return the samples' groups under a grouping that lies within no other. Of
    several, which are crossed, it is the one with the most groups.
    """
    found = {}
    for term in terms:
        name = f"({term_name(term.effect)} | {term_name(term.grouping)})"
        found[name] = _checked_groups(name, term.grouping, table, used)
    sizes = {name: len(np.unique(codes[used])) for name, codes in found.items()}
    kept: list[Ints] = []
    for name in sorted(found, key=lambda name: (sizes[name], name)):
        if not any(lies_within(found[name][used], other[used]) for other in kept):
            kept.append(found[name])
    return kept[-1] if kept else None


def lies_within(inner: Ints, outer: Ints) -> bool:
    """Tell whether the samples of each inner level share one outer level."""
    owners = np.empty(inner.max() + 1, dtype=outer.dtype)
    owners[inner] = outer
    return bool(np.array_equal(owners[inner], outer))


def _checked_groups(
    name: str, grouping: Sequence[Atom], table: pd.DataFrame, used: np.ndarray
) -> Ints:
    columns = [atom.column for atom in grouping]
    if not grouping or any(atom.function not in ("", "factor") for atom in grouping):
        raise ValueError(
            f"The random term {name} needs columns of labels after its bar."
        )
    if (missing := np.flatnonzero(table[columns].isna().any(axis=1))).size:
        raise ValueError(
            f"The random term {name} has no label for sample {missing[0]}. Give it "
            "one: its own, if it belongs with no other sample."
        )
    labels = _labels(table, columns)
    codes = _sorted(labels.unique()).get_indexer(labels)
    if len(np.unique(codes[used])) < 2:
        raise ValueError(
            f"The random term {name} has one level, so nothing varies between its "
            "groups. Remove it, or add samples of other groups."
        )
    return np.asarray(codes)


def _labels(table: pd.DataFrame, columns: Sequence[str]) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(table[list(columns)].astype(object))


def _sorted(labels: pd.MultiIndex) -> pd.MultiIndex:
    """Sort by the codes, as labels of mixed types cannot be compared."""
    return labels[np.lexsort(labels.codes[::-1])]
