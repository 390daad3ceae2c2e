"""What a model is asked to fit: its formula, its groups and its family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from .._core.parameters import check_choice, is_word, listed
from .._core.typing import Floats
from .._data.blocks import Block
from .._data.checks import check_same_order
from .._data.curves import BasisCurves, SampledCurves
from .._data.design import Design, Designs
from .._data.formula import CURVE_EFFECTS, Atom, Formula, GroupedAtoms, term_name
from .._data.grouping import Grouping, outermost
from .._data.inputs import Input, read_input
from .._data.quadrature import describe, same_domain
from .._data.samples import Samples, read_groups
from .._guesses.screening import ResponseKind
from .families import FAMILIES, Exponential, Family, Quantile
from .formula_terms import CurvePlan, TermPlan

KINDS = ("surface", "concurrent", "historical")
# The time for concurrent terms grows as the cube of their number.
_MOST_CONCURRENT = 64


@dataclass(frozen=True)
class Specification:
    formula: Formula | None
    family: Family

    @classmethod
    def of(
        cls,
        formula: Any,
        family: Any = "gaussian",
        quantile: Any = None,
        nonlinear: bool = False,
    ) -> Self:
        check_choice(family, "family", tuple(FAMILIES))
        if quantile is not None:
            if not isinstance(quantile, Real) or not 0 < float(quantile) < 1:
                raise ValueError(
                    f"quantile must be one number between 0 and 1, not {quantile!r}. "
                    "For several, fit a model for each."
                )
            if family != "gaussian":
                raise ValueError(
                    f"A quantile takes no family. Remove family={family!r}."
                )
        if nonlinear and (quantile is not None or family != "gaussian"):
            raise ValueError(
                "nonlinear=True is for the mean of a Gaussian response. For counts, "
                "events and quantiles, write s(z) and interactions in a formula."
            )
        return cls(
            None if formula is None else Formula.parse(formula),
            FAMILIES[family] if quantile is None else Quantile(float(quantile)),
        )

    @property
    def is_discrete(self) -> bool:
        return isinstance(self.family, Exponential)

    @property
    def response(self) -> ResponseKind:
        if isinstance(self.family, Quantile):
            return "quantiles"
        return "counts" if self.is_discrete else "values"

    def read(self, X: Any, images: bool = False) -> Input:
        """Return the predictors of the fixed terms."""
        if self.formula is None:
            return read_input(X, "X", images=images)
        table = self.formula.fixed_table(X)
        if len(table) and not table.shape[1]:
            return Input("X", "frame", {}, table.reset_index(drop=True), table.index)
        return read_input(table, "X", images=images)

    def has_intercept(self, wanted: bool = True) -> bool:
        if self.formula is None:
            return wanted
        terms = [term for term in self.formula.fixed if term[0].function != "offset"]
        if not ((wanted := wanted and self.formula.has_intercept) or terms):
            raise ValueError("The formula has no fixed term. Write '1' for the mean.")
        return wanted

    def grouping(
        self, table: pd.DataFrame, weights: Floats, has_groups: bool
    ) -> Grouping | None:
        """Return the random terms, given the used samples' `random_table`."""
        terms = self.random_terms(has_groups)
        return Grouping.fit(terms, table, weights) if terms else None

    def random_terms(self, has_groups: bool) -> list[GroupedAtoms]:
        of_groups = [GroupedAtoms((), (Atom(self._groups_name),))] * has_groups
        return [*(self.formula.random if self.formula else ()), *of_groups]

    def random_table(
        self, X: Any, n_samples: int, groups: Any, required: bool = True
    ) -> pd.DataFrame:
        table = pd.DataFrame(index=range(n_samples))
        if self.formula is not None:
            table = self.formula.random_table(X, required).reset_index(drop=True)
        if groups is not None:
            table[self._groups_name] = read_groups(groups, n_samples)
        return table

    def outer_groups(self, X: Any, groups: Any) -> Any:
        """Return the groups that folds and permutations must keep together."""
        if self.formula is None or not self.formula.random:
            return groups
        table = self.random_table(X, len(X), groups)
        terms = self.random_terms(groups is not None)
        return outermost(terms, table, np.ones(len(X), dtype=bool))

    def samples(
        self, x: Input, y: Input, sample_weight: Any, groups: Any, table: pd.DataFrame
    ) -> Samples:
        """Return the checked samples in their outermost groups."""
        self._check_range(y)
        samples = Samples.of(x, y, sample_weight, groups)
        for name, labels in table.items() if y.curves else ():
            check_same_order([(f"Column {name!r}", pd.Index(labels)), *y.all_labels()])
        terms = self.random_terms(groups is not None)
        return replace(
            samples, groups=outermost(terms, table, samples.weights.values > 0)
        )

    def plan(
        self, design: Design, defaults: Sequence[tuple[str, ...]]
    ) -> TermPlan | None:
        """Return the formula's terms, given each predictor curve's usual effects."""
        if self.formula is None:
            return None
        scalars, offsets, plans = [], [], []
        for atoms in self.formula.fixed:
            name, curves = term_name(atoms), design.outline.curves
            for atom in atoms:
                _check_function(atom, atom.column in curves)
            if any(atom.function == "offset" for atom in atoms):
                if len(atoms) > 1 or atoms[0].column in design.covariates.levels:
                    raise ValueError(
                        f"The offset {name!r} must stand alone, and hold numbers."
                    )
                offsets.append(atoms[0])
                continue
            by = tuple(atom for atom in atoms if atom.column not in curves)
            if len(atoms) - len(by) > 1:
                raise ValueError(
                    f"The term {name!r} multiplies curves. Add their product to X as a "
                    "column of curves."
                )
            if by == atoms:
                scalars.append(atoms)
                continue
            (curve,) = set(atoms) - set(by)
            variables = design.places(curve.column, "predictor")
            for k in variables:
                label = name if len(variables) == 1 else f"{name}[{design.names[k]}]"
                kinds = [curve.function] if curve.function else defaults[k]
                plans += [
                    CurvePlan(label, k, kind, by, curve.max_lag) for kind in kinds
                ]
        for plan in plans:
            lags = {p.max_lag for p in plans if p[1:3] == plan[1:3]}
            if len(lags - {None}) > 1:
                raise ValueError(f"{plan.name!r} has several lags. Give a curve one.")
        return TermPlan(scalars, plans, offsets)

    @property
    def _groups_name(self) -> str:
        terms = self.formula.random if self.formula else ()
        taken = {atom.column for term in terms for atoms in term for atom in atoms}
        return "groups" + "_" * ("groups" in taken)

    def _check_range(self, y: Input) -> None:
        if not (self.is_discrete and y.curves):
            return
        curves, (least, most) = y.curves[None], self.family.bounds
        if isinstance(curves, BasisCurves):
            raise ValueError(
                f"family={self.family.name!r} needs the values that were observed, not "
                "a basis. Give y as an FDataGrid or FDataIrregular."
            )
        assert isinstance(curves, SampledCurves)
        if np.nanmin(curves.values) < least or np.nanmax(curves.values) > most:
            samples, _, values = curves.flat()
            faulty = np.zeros((len(y), values.shape[1]), dtype=bool)
            np.logical_or.at(faulty, samples, (values < least) | (values > most))
            curves.locator.refuse(
                faulty,
                f"has a value outside [{least:g}, {most:g}]",
                f"That is the range of family={self.family.name!r}. Use NaN for gaps. "
                "Give successes as shares, with their trials as sample_weight.",
            )


def _check_function(atom: Atom, is_curve: bool) -> None:
    if atom.function and (atom.function in CURVE_EFFECTS) != is_curve:
        kind = "a curve" if is_curve else "a scalar"
        raise ValueError(
            f"The term '{atom}' cannot take {atom.column!r}, which is {kind}. Curves "
            f"go in {', '.join(CURVE_EFFECTS)}, and numbers in s or offset."
        )


def read_effects(effects: Any, designs: Designs) -> list[tuple[str, ...]]:
    """Return the kinds for each predictor curve."""
    x, response = designs.x, designs.y.domains[0]
    curves = [single for block in x.domains for single in block.by_variable()]
    wanted = ["auto" if isinstance(effects, Mapping) else effects] * len(curves)
    if not isinstance(effects, Mapping):
        _check_words(effects)
    for key, value in effects.items() if isinstance(effects, Mapping) else ():
        _check_words(value)
        for place in x.places(key, "predictor"):
            if place < len(curves):
                wanted[place] = value
            elif not is_word(value, "auto"):
                raise ValueError(
                    f"effects gives {key!r} the effect {value!r}, but it is a scalar, "
                    "whose effect is a curve. Leave it out of effects."
                )
    if len(curves) > _MOST_CONCURRENT:
        wanted = ["surface" if is_word(kinds, "auto") else kinds for kinds in wanted]
    return [_kinds(w, curve, response) for w, curve in zip(wanted, curves, strict=True)]


def check_max_lag(max_lag: Any, kinds: list[tuple[str, ...]]) -> None:
    if max_lag is None:
        return
    if not isinstance(max_lag, Real) or not float(max_lag) > 0:
        raise ValueError(f"max_lag must be a positive number or None, not {max_lag!r}.")
    if not any("historical" in of_curve for of_curve in kinds):
        raise ValueError("max_lag is for historical effects. Add effects='historical'.")


def _check_words(value: Any) -> None:
    words = listed(value)
    is_known = all(isinstance(word, str) and word in KINDS for word in words)
    if not (is_word(value, "auto") or (words and is_known)):
        raise ValueError(
            f"effects must be 'auto', one of {list(KINDS)}, a list of those, or a dict "
            f"of them by predictor, not {value!r}."
        )


def _kinds(wanted: Any, curve: Block, response: Block) -> tuple[str, ...]:
    predictor, other = curve.projection, response.projection
    is_shared = same_domain(predictor.space.domain, other.space.domain) or (
        same_domain(predictor.domain, other.domain)
    )
    if is_word(wanted, "auto"):
        return KINDS[: 1 + is_shared]
    kinds = tuple(kind for kind in KINDS if kind in listed(wanted))
    if kinds != ("surface",) and not is_shared:
        raise ValueError(
            f"A {kinds[-1]} effect needs the response's domain, "
            f"{describe(other.domain)}, but {curve.names[0]!r} is on "
            f"{describe(predictor.domain)}. Give it a 'surface', or put both on one "
            "domain."
        )
    return kinds
