"""A model's terms together, and their features side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeGuard

import numpy as np
from scipy.linalg import block_diag

from .._core.memory import in_batches
from .._core.typing import Floats, Ints
from .._data.formula import CURVE_EFFECTS
from .._data.inputs import Input
from .._data.quadrature import length
from .formula_terms import FormulaCoder, ModifiedTerm, TermPlan
from .kernel_term import KernelTerm
from .observed import Observed, Scattered
from .predictors import PredictorReader, Predictors
from .terms import (
    BentScalarTerm,
    ConcurrentTerm,
    Hinges,
    HistoricalTerm,
    Intercept,
    RidgeTerm,
    ScalarTerm,
    SurfaceTerm,
    Term,
)

_BLOCKS = "scalars", "curves", "surfaces"
_SAMPLES_AT_ONCE = 64  # For curves that are each read at their own points.


class Regressors(NamedTuple):
    """The features of some samples. A difference or a mean of them is a contrast."""

    scalars: Floats  # (features, samples)
    curves: Floats  # (points, features, samples)
    surfaces: Floats  # (features, samples)
    offsets: Floats  # (columns, samples), whose coefficients are 1.

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            *(np.concatenate(blocks, axis=-1) for blocks in zip(*parts, strict=True))
        )

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.scalars.shape[1]

    def take(self, samples: Ints | slice) -> Self:
        return type(self)(*(block[..., samples] for block in self))

    def mixed(self, matrix: Floats) -> Self:
        """Return the samples' mixtures in a (samples, mixtures) matrix."""
        return type(self)(*(block @ matrix for block in self))

    def less(self, other: Self) -> Self:
        return type(self)(*(a - b for a, b in zip(self, other, strict=True)))


@dataclass(frozen=True, eq=False)
class Features:
    """In each block of features, the linear terms come first."""

    reader: PredictorReader
    terms: Sequence[Term]
    offsets: Ints  # Among the design's columns.

    @cached_property
    def places(self) -> dict[Term, slice]:
        """Each term's features in its block."""
        stops, places = dict.fromkeys(_BLOCKS, 0), {}
        for term in self.terms:
            start, stops[term.block] = stops[term.block], stops[term.block] + term.size
            places[term] = slice(start, stops[term.block])
        return places

    def in_block(self, block: str) -> list[Term]:
        return [term for term in self.terms if term.block == block]

    def width(self, block: str) -> int:
        return sum(term.size for term in self.in_block(block))

    def columns(self, term: Term) -> Ints:
        """Return a pointwise term's places among the scalars and the curves."""
        place = self.places[term]
        first = self.width("scalars") * (term.block == "curves")
        return first + np.arange(place.start, place.stop)

    @property
    def has_intercept(self) -> bool:
        return isinstance(self.terms[0], Intercept)

    @property
    def prior_parts(self) -> Floats:
        """`RidgeTerm.parts` of all the surfaces' features."""
        return block_diag(*(t.parts for t in self.terms if _has_parts(t)))

    @property
    def linear(self) -> Self:
        return replace(self, terms=[t for t in self.terms if not t.is_nonlinear])

    def leading(self, regressors: Regressors) -> Regressors:
        """Return these terms' part of the features of a model with further ones."""
        blocks = {k: getattr(regressors, k)[..., : self.width(k), :] for k in _BLOCKS}
        return regressors._replace(**blocks)

    def zeros(self, n_points: int, n_samples: int) -> Regressors:
        return Regressors(
            np.zeros((self.width("scalars"), n_samples)),
            np.zeros((n_points, self.width("curves"), n_samples)),
            np.zeros((self.width("surfaces"), n_samples)),
            np.zeros((len(self.offsets), n_samples)),
        )

    def __call__(
        self, predictors: Predictors, terms: Sequence[Term] | None = None
    ) -> Regressors:
        """Return the features of all terms, or of some and zeros for the others."""
        regressors = self.zeros(len(predictors.points), len(predictors))
        for term in self.terms if terms is None else terms:
            block = getattr(regressors, term.block)
            block[..., self.places[term], :] = term.features(predictors)
        regressors.offsets[:] = predictors.rows[:, self.offsets].T
        return regressors

    def in_batches(
        self, predictors: Predictors, terms: Sequence[Term] | None = None
    ) -> Iterator[tuple[slice, Regressors]]:
        width = len(predictors.points) * (1 + self.width("curves"))
        for part in in_batches(len(predictors), width + self.width("surfaces")):
            yield part, self(predictors.take(part), terms)

    def at_observations(
        self, x: Input, predictors: Predictors, observed: Observed
    ) -> Regressors:
        """Return training samples' features, with curves as (sections, features, rows).

        `predictors` were read on the response's grid, if it has one.
        """
        if not isinstance(observed, Scattered):
            return self(predictors)
        terms = self.in_block("curves")
        curves = np.empty((1, self.width("curves"), len(observed.samples)))
        for first in range(0, len(x), _SAMPLES_AT_ONCE) if terms else ():
            samples = np.arange(first, min(first + _SAMPLES_AT_ONCE, len(x)))
            rows = slice(*np.searchsorted(observed.samples, [first, samples[-1] + 1]))
            used, places = np.unique(observed.index[rows], return_inverse=True)
            of_samples = self(
                self.reader.read(x.take(samples), observed.points[used]), terms
            )
            curves[0, :, rows] = of_samples.curves[
                places, :, observed.samples[rows] - first
            ].T
        others = [term for term in self.terms if term not in terms]
        nowhere = replace(predictors, points=np.empty(0))
        return self(nowhere, others)._replace(curves=curves)


@dataclass(frozen=True, eq=False)
class TermBuilder:
    """Learns each term's centre, scale and knots from the training samples."""

    reader: PredictorReader
    predictors: Predictors
    weights: Floats
    fit_intercept: bool
    in_splines: bool
    max_lag: float | None = None
    plan: TermPlan | None = None  # Else every predictor has a term of its own.
    units: Ints | None = None  # The samples' groups.
    refined: Sequence[int] = ()  # Each mention of a variable doubles its lags' splines.

    def features(self) -> Features:
        terms = [*self._scalars(), *self._curves({})]
        if self.reader.nonlinear and self.reader.variables:
            hinges = self._hinges()
            terms += [*self._curves(hinges)] if hinges else []
            terms += [*self._bent_scalars(hinges), *self._kernel()]
        offsets = self._coder.offsets(self.plan) if self.plan else np.arange(0)
        return Features(self.reader, terms, offsets)

    def _scalars(self) -> Iterator[Term]:
        design = self.reader.designs.x
        if self.fit_intercept:
            yield Intercept(name="intercept", variables=())
        if self.plan is not None:
            yield from self._coder.scalars(self.plan.scalars, self.fit_intercept, True)
            return
        for name, places in design.covariates.places:
            variables = (len(self.reader.kinds) + places).tolist()
            yield ScalarTerm.fit(
                design.scalars.start + places,
                self.predictors.rows,
                self.weights,
                self.fit_intercept,
                name=design.names[variables[0]] if len(places) == 1 else name,
                variables=tuple(variables),
            )

    @property
    def _coder(self) -> FormulaCoder:
        units = np.arange(len(self.weights)) if self.units is None else self.units
        return FormulaCoder(self.reader.designs.x, self.predictors, self.weights, units)

    def _curves(self, hinges: dict[int, Hinges]) -> Iterator[Term]:
        """Yield the linear terms or, given hinges, the terms of those."""
        n_concurrent = sum("concurrent" in kinds for kinds in self.reader.kinds)
        for kind in CURVE_EFFECTS:
            # With its hinges a curve has four columns, which each need two samples.
            if hinges and kind == "concurrent" and 8 * n_concurrent > len(self.weights):
                continue
            for k, kinds in enumerate(self.reader.kinds):
                if kind not in kinds or (hinges and k not in hinges):
                    continue
                plans = self.plan.curves if self.plan else ()
                plans = [
                    plan for plan in plans if (plan.variable, plan.kind) == (k, kind)
                ]
                lag = next(
                    (plan.max_lag for plan in plans if plan.max_lag), self.max_lag
                )
                term = self._curve(k, kind, hinges.get(k), lag)
                if plans and not plans[0].by:
                    term = replace(term, name=plans[0].name)
                yield term
                for name, by in () if hinges else self._coder.modifiers(plans):
                    variables = term.variables + by.variables
                    yield ModifiedTerm(
                        name=name, variables=variables, curve=term, by=by
                    )

    def _curve(
        self, k: int, kind: str, hinges: Hinges | None, max_lag: float | None
    ) -> Term:
        block, learnt = self.reader.variables[k], (self.weights, self.fit_intercept)
        given = self.predictors, hinges, *learnt
        if kind == "concurrent":
            return ConcurrentTerm.fit(k, block.names[0], *given, self.in_splines)
        if kind == "historical":
            reach = min(max_lag or np.inf, length(self.reader.response.space.domain))
            return HistoricalTerm.fit(
                k, block, *given, reach, 2 ** self.refined.count(k)
            )
        return SurfaceTerm.fit(
            self.predictors,
            *learnt,
            name=block.names[0],
            variables=(k,),
            hinges=hinges,
            curves=block,
        )

    @property
    def _variables(self) -> list[int]:
        """All but the offsets."""
        design = self.reader.designs.x
        offsets = design.variables[self._coder.offsets(self.plan)] if self.plan else ()
        return [k for k in range(len(design.names)) if k not in offsets]

    def _hinges(self) -> dict[int, Hinges]:
        found = {}
        for k in self._variables:
            block = self.reader.variables[k]
            readings = [v for (j, _), v in self.predictors.values.items() if j == k]
            values = readings[0] if readings else self.predictors.rows[:, block.columns]
            if hinges := Hinges.fit(values, self.weights):
                found[k] = hinges
        return found

    def _bent_scalars(self, hinges: dict[int, Hinges]) -> Iterator[Term]:
        for k, hinge in hinges.items():
            if not (block := self.reader.variables[k]).projections:
                yield BentScalarTerm.fit(
                    self.predictors,
                    self.weights,
                    self.fit_intercept,
                    name=block.names[0],
                    variables=(k,),
                    hinges=hinge,
                    column=block.start,
                )

    def _kernel(self) -> Iterator[Term]:
        """It takes the scalars, and the curves that may act at every t."""
        kinds, design = self.reader.kinds, self.reader.designs.x
        variables = [
            k for k in self._variables if k >= len(kinds) or "surface" in kinds[k]
        ]
        if variables:
            given = self.predictors, self.weights, self.fit_intercept
            yield KernelTerm.of(design, variables, *given)


def _has_parts(term: Term) -> TypeGuard[RidgeTerm | ModifiedTerm]:
    return term.block == "surfaces"
