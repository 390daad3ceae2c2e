"""The terms that only a formula gives: smooth effects and interactions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.interpolate import CubicSpline

from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints
from .._data.design import Design
from .._data.formula import Atom, Atoms, term_name
from .predictors import Predictors
from .terms import ScalarTerm, Term


class CurvePlan(NamedTuple):
    """One kind of effect of one predictor curve, times some scalars or none."""

    name: str
    variable: int
    kind: str
    by: Atoms
    max_lag: float | None


class TermPlan(NamedTuple):
    """A formula's fixed terms, with main effects first."""

    scalars: Sequence[Atoms]
    curves: Sequence[CurvePlan]
    offsets: Sequence[Atom]


@dataclass(frozen=True, eq=False, kw_only=True)
class SplineTerm(Term):
    """A natural or periodic cubic spline of a number. Its features are uncorrelated,
    and run from the straight line or the first wave to the roughest (Demmler and
    Reinsch, 1975).
    """

    column: int
    spline: CubicSpline
    roughness: Floats

    kind, block = "scalar", "scalars"

    @classmethod
    def fit(
        cls,
        column: int,
        rows: Floats,
        weights: Floats,
        units: Ints,
        period: float | None,
        **names: Any,
    ) -> Self:
        """The cube root of the independent values outgrows the n^(1/9) knots that would
        be best for estimation, so that a band need not allow for bias.
        """
        values = rows[:, column] % period if period else rows[:, column]
        distinct, codes = np.unique(values, return_inverse=True)
        n_values = len(np.unique(units * len(distinct) + codes))
        count = int(
            min(len(distinct), max(3, min(2 * np.cbrt(n_values), n_values / 4)))
        )
        if count < 3:
            raise ValueError(
                f"The term {names['name']!r} needs three distinct values. Write "
                "the column without s()."
            )
        knots = np.quantile(distinct, np.linspace(0, 1, count))
        ends, identity = "natural", np.eye(count)
        if period:  # Even knots, so that it does not matter where the cycle starts.
            knots = np.linspace(0, period, count + 1)
            ends, identity = "periodic", identity[np.arange(count + 1) % count]
        at_values = CubicSpline(knots, identity, bc_type=ends)(values)
        standard = ScalarTerm.fit(np.arange(count), at_values, weights, True, **names)
        at_knots = standard.of_rows(identity).T
        bends = CubicSpline(knots, at_knots, bc_type=ends)(knots, 2)
        steps, left, right = np.diff(knots)[:, None], bends[:-1], bends[1:]
        products = (2 * left + right).T @ (steps * left)
        products += (left + 2 * right).T @ (steps * right)
        roughness, axes = np.linalg.eigh(products)
        return cls(
            column=column,
            spline=CubicSpline(knots, at_knots @ axes, bc_type=ends),
            roughness=np.append(
                1.0 * bool(period), np.maximum(roughness[1:] / roughness[1], 1)
            ),
            **names,
        )

    @property
    def size(self) -> int:
        return len(self.roughness)

    @property
    def wiggles(self) -> Floats:
        return self.roughness

    def features(self, predictors: Predictors) -> Floats:
        values = predictors.rows[:, self.column]
        if self.spline.extrapolate == "periodic":
            return self.spline(values).T
        inside = np.clip(values, *self.spline.x[[0, -1]])
        beyond = (values - inside)[:, None]
        return (self.spline(inside) + beyond * self.spline(inside, 1)).T


@dataclass(frozen=True, eq=False, kw_only=True)
class InteractionTerm(Term):
    """Products of centred terms' features, so that no reference level matters."""

    pieces: Sequence[Sequence[Term]]

    kind, block = "scalar", "scalars"

    @property
    def size(self) -> int:
        return len(self.wiggles)

    @property
    def wiggles(self) -> Floats:
        return np.hstack(
            [
                np.ravel(reduce(np.add.outer, [t.wiggles for t in piece], np.zeros(1)))
                for piece in self.pieces
            ]
        )

    def margin(self, piece: Sequence[Term], means: Callable[[Term], Floats]) -> Floats:
        """Return the features of a unit of each of a lower product's features, given
        the (features, 1) means of its other factors.
        """
        sizes, parts = [term.size for term in piece], []
        places = np.indices(sizes).reshape(len(sizes), -1)
        units = {
            (t.name, t.size): np.eye(t.size)[:, k]
            for t, k in zip(piece, places, strict=True)
        }
        for own in self.pieces:
            holds = units.keys() <= {(t.name, t.size) for t in own}
            factors = [units.get((t.name, t.size), means(t)) for t in own]
            parts.append(
                reduce(_products, factors, np.full((1, prod(sizes)), 1.0 * holds))
            )
        return np.vstack(parts)

    def features(self, predictors: Predictors) -> Floats:
        ones = np.ones((1, len(predictors)))
        return np.vstack(
            [
                reduce(_products, [t.features(predictors) for t in piece], ones)
                for piece in self.pieces
            ]
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class ModifiedTerm(Term):
    """How a curve's effect differs from its average as some scalars vary."""

    curve: Any
    by: InteractionTerm

    @property
    def kind(self) -> str:  # type: ignore[override]
        return str(self.curve.kind)

    @property
    def block(self) -> str:  # type: ignore[override]
        return str(self.curve.block)

    @property
    def size(self) -> int:
        return int(self.by.size * self.curve.size)

    @property
    def profiles(self) -> Floats:
        return np.tile(self.curve.profiles, self.by.size)

    @property
    def parts(self) -> Floats:
        return np.tile(self.curve.parts, self.by.size)

    def features(self, predictors: Predictors) -> Floats:
        return _products(self.by.features(predictors), self.curve.features(predictors))


@dataclass(frozen=True, eq=False)
class FormulaCoder:
    """Codes each term so that it adds what the terms before it lack, as R does."""

    design: Design
    predictors: Predictors
    weights: Floats
    units: Ints

    def scalars(
        self, terms: Sequence[Atoms], intercept: bool, empty_cells: bool = False
    ) -> Iterator[Term]:
        spanned: set[frozenset[Atom]] = {frozenset()} if intercept else set()
        columns, rank = np.ones((int(intercept), len(self.weights))), int(intercept)
        for atoms in terms:
            if len(atoms) > 1:
                term: Term = self._interaction(atoms, spanned)
            else:
                term = self._coded(atoms[0], frozenset() in spanned)
                spanned |= {
                    frozenset(atoms[:k]) for k in (1, not self._is_factor(*atoms))
                }
            columns = np.vstack([columns, term.features(self.predictors)])
            before, rank = rank, len(Spectrum.of(columns).axes)
            has_cells = len(atoms) > 1 and any(map(self._is_factor, atoms))
            if rank - before < term.size and not (empty_cells and has_cells):
                raise ValueError(
                    f"The samples determine {rank - before} of the {term.size} effects "
                    f"in the term {term.name!r}: it is constant, repeats earlier "
                    "terms, or has a combination of levels with no sample. Remove it, "
                    "or merge levels."
                )
            yield term

    def modifiers(
        self, plans: Sequence[CurvePlan]
    ) -> Iterator[tuple[str, InteractionTerm]]:
        """Yield the products of scalars that one effect of a curve varies with."""
        spanned: set[frozenset[Atom]] = {frozenset()}
        for plan in plans:
            if (by := self._interaction(plan.by, spanned)).pieces:
                yield plan.name, by

    def offsets(self, plan: TermPlan) -> Ints:
        """Return their columns in the design."""
        variables = [k for atom in plan.offsets for k in self._variables(atom)]
        return np.flatnonzero(np.isin(self.design.variables, variables))

    def _interaction(
        self, atoms: Atoms, spanned: set[frozenset[Atom]]
    ) -> InteractionTerm:
        """A factor brings the margins that are missing. A number is centred only if all
        that this subtracts is in the model already. `spanned` gains the pieces.
        """
        factors, pieces = [atom for atom in atoms if self._is_factor(atom)], []
        levels = self.design.covariates.levels
        if (n_cells := prod(len(levels[a.column]) for a in factors)) > len(
            self.weights
        ):
            raise ValueError(
                f"The term {term_name(atoms)!r} has {n_cells:,} combinations of "
                "levels, more than there are samples. Remove it, or merge levels."
            )
        for atom in atoms:
            self._variables(atom)  # It refuses a single level.
        numbers = [atom for atom in atoms if atom not in factors]
        for some in _subsets(factors):
            if (piece := frozenset([*numbers, *some])) in spanned:
                continue
            centred: list[Atom] = []
            for number in numbers:
                if all(piece - {number, *k} in spanned for k in _subsets(centred)):
                    centred.append(number)
            pieces.append(
                [self._coded(a, a in (*some, *centred)) for a in atoms if a in piece]
            )
            spanned.add(piece)
        variables = tuple(k for atom in atoms for k in self._variables(atom))
        return InteractionTerm(
            name=term_name(atoms), variables=variables, pieces=pieces
        )

    def _coded(self, atom: Atom, centre: bool) -> Term:
        variables, rows = self._variables(atom), self.predictors.rows
        columns = np.flatnonzero(np.isin(self.design.variables, variables))
        names: dict[str, Any] = {"name": str(atom), "variables": variables}
        if atom.function != "s":
            return ScalarTerm.fit(columns, rows, self.weights, centre, **names)
        if self._is_factor(atom):
            raise ValueError(f"The term '{atom}' holds levels. Write it without s().")
        return SplineTerm.fit(
            columns[0], rows, self.weights, self.units, atom.period, **names
        )

    def _is_factor(self, atom: Atom) -> bool:
        return atom.column in self.design.covariates.indicated

    def _variables(self, atom: Atom) -> tuple[int, ...]:
        if (places := dict(self.design.covariates.places).get(atom.column)) is None:
            raise ValueError(
                f"The term '{atom}' has one level, so it has no effect to estimate. "
                "Remove it, or add samples of other levels."
            )
        return tuple((len(self.design.curve_names) + places).tolist())


def _subsets(atoms: Sequence[Atom]) -> Iterator[Atoms]:
    """Yield them all, from the smallest."""
    for count in range(len(atoms) + 1):
        yield from combinations(atoms, count)


def _products(first: Floats, second: Floats) -> Floats:
    """Return all products of (features, samples) with (..., features, samples)."""
    both = first[:, None] * second[..., None, :, :]
    return both.reshape(*both.shape[:-3], len(first) * second.shape[-2], both.shape[-1])
