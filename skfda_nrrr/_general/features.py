"""From predictors to the features of each term."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from skfda.representation.basis import BSplineBasis

from .._core.scaling import Scaler
from .._core.typing import Floats, Ints
from .._data.blocks import Block
from .._data.changes import Change
from .._data.design import Designs
from .._data.filling import past_values_at, values_at
from .._data.inputs import Input
from .._data.quadrature import Domain, length
from .._data.space import CurveSpace
from .bends import Hinges, Similarity
from .lagged import LaggedSpace
from .terms import Term, Terms, frequencies, power_laws

# The powers of the frequency that a prior's variances may follow.
_SURFACE_POWERS, _CURVE_POWERS, _SCALAR_POWERS = (1, 0, -2, -4), (-2, -6), (0, -4, -8)
# The most functions along t of a concurrent effect, and along t and the lag of a
# historical one. Hinges get the second number.
_CONCURRENT, _TIMES, _LAGS, _HINGE_SURFACE = (14, 5), (7, 4), (12, 5), 12

Reading = tuple[
    int, str
]  # A variable, and the kind of effect whose points it is read at.


class Predictors(NamedTuple):
    """Samples' coordinates, and their curves' (samples, points) values."""

    rows: Floats
    values: dict[Reading, Floats]

    def take(self, samples: Ints | slice) -> Self:
        return type(self)(
            self.rows[samples], {k: v[samples] for k, v in self.values.items()}
        )


@dataclass(eq=False)
class Features:
    """Makes the free features, and the tied terms' values. Linear terms come first."""

    designs: Designs
    kinds: Sequence[tuple[str, ...]]
    max_lag: float | None
    nonlinear: bool
    fit_intercept: bool
    scaler: Scaler = field(init=False)
    hinges: dict[int, Hinges] = field(default_factory=dict)
    similarity: Similarity | None = None
    spaces: dict[Term, CurveSpace | LaggedSpace] = field(default_factory=dict)
    free: Terms = field(init=False)
    tied: Terms = field(init=False)

    def fit(self, x: Input, weights: Floats) -> Predictors:
        """Learn scales and knots, lay out the terms, and return the samples too."""
        design, predictors = self.designs.x, self.read(x)
        self.scaler = Scaler.fit(predictors.rows, design.variables, weights)
        if not self.fit_intercept:
            self.scaler = Scaler.fit_about_zero(
                predictors.rows, design.variables, weights
            )
        for k, block in enumerate(self.variables) if self.nonlinear else ():
            own = [v for (j, _), v in predictors.values.items() if j == k]
            if hinges := Hinges.fit(
                own[0] if own else predictors.rows[:, block.columns], weights
            ):
                self.hinges[k] = hinges
        if self.nonlinear and self._whole_columns.size:
            self.similarity = Similarity.fit(
                self.scaler(predictors.rows)[:, self._whole_columns], weights
            )
        self.free, self.tied = (
            Terms(list(self._free_terms())),
            Terms(list(self._tied_terms())),
        )
        return predictors

    @cached_property
    def variables(self) -> list[Block]:
        return [own for block in self.designs.x.blocks for own in block.by_variable()]

    @property
    def response(self) -> Block:
        return self.designs.y.domains[0]

    def points(self, reading: Reading, at: Floats | None = None) -> Floats:
        """Return where a variable is read: at the response's points, or at its own."""
        if reading[1] == "concurrent":
            return self.response.projection.points if at is None else at
        return self.variables[reading[0]].projection.points

    def read(self, x: Input, at: Floats | None = None) -> Predictors:
        """Check predictors. Concurrent effects read them `at` some points, if given."""
        rows, values, first = self.designs.x.matrix(x), {}, 0
        for column, projection in self.designs.x.projections.items():
            found: dict[tuple[bytes, bool], Floats] = {}
            for k in range(first, first + len(projection.like.names)):
                kinds = self.kinds[k]
                is_causal = "historical" in kinds and "surface" not in kinds
                for kind in kinds if self.nonlinear else set(kinds) - {"surface"}:
                    points = self.points((k, kind), at)
                    key = points.tobytes(), is_causal or kind == "historical"
                    if key not in found:
                        fill = past_values_at if key[1] else values_at
                        found[key] = fill(projection, x.curves[column], points)
                    values[k, kind] = found[key][..., k - first]
            first += len(projection.like.names)
        return Predictors(rows, dict(sorted(values.items())))

    def changed(
        self, predictors: Predictors, change: Change, sample: int | slice
    ) -> Predictors:
        values = {
            reading: own + change.at(reading[0], self.points(reading))[sample]
            for reading, own in predictors.values.items()
        }
        return Predictors(predictors.rows + change.rows()[sample], values)

    def perturbed(
        self, predictors: Predictors, moves: Floats, at: Floats | None
    ) -> Predictors:
        """Move samples' coordinates, and their values with them."""
        values = {}
        for reading, own in predictors.values.items():
            block = self.variables[reading[0]]
            design = block.space.evaluate(self.points(reading, at))
            values[reading] = own + moves[:, block.columns] @ design.T
        return Predictors(predictors.rows + moves, values)

    def terms(self, is_linear: bool) -> tuple[Terms, Terms]:
        """Return the free and the tied terms: the linear ones, or all."""
        free, tied = (
            Terms([term for term in own.terms if not (is_linear and term.is_nonlinear)])
            for own in (self.free, self.tied)
        )
        return free, tied

    def free_features(self, predictors: Predictors, terms: Terms) -> Floats:
        rows = self.scaler(predictors.rows)
        features = np.empty((len(rows), terms.size))
        for term in terms.terms:
            if term.variable is None:
                assert self.similarity is not None
                features[:, term.columns] = self.similarity(
                    rows[:, self._whole_columns]
                )
                continue
            block = self.variables[term.variable]
            if not term.is_nonlinear:
                own = rows[:, block.columns]
            elif block.projections:
                solver = block.projection.least_squares(
                    self.points((term.variable, "surface"))
                )[1]
                bent = self.hinges[term.variable](
                    predictors.values[term.variable, "surface"]
                )
                own = bent @ solver[:, :_HINGE_SURFACE] / np.sqrt(block.extent)
            else:
                own = self.hinges[term.variable](predictors.rows[:, block.columns])
            features[:, term.columns] = own.reshape(len(rows), -1)
        return features

    def values(self, term: Term, predictors: Predictors) -> Floats:
        """Return a tied term's (samples, hinges or 1, points) values."""
        assert term.variable is not None
        if term.operator is None:
            column = self.variables[term.variable].start
            own = predictors.rows[:, [column]]
        else:
            own = predictors.values[term.variable, term.kind]
        if term.is_nonlinear:
            return self.hinges[term.variable](own)
        return own[:, None] * self.gain(term.variable)

    def tied_values(self, predictors: Predictors, terms: Terms) -> Floats:
        values = np.empty((len(predictors.rows), terms.n_columns))
        for term in terms.terms:
            values[:, term.columns] = self.values(term, predictors).reshape(
                len(values), -1
            )
        return values

    def gain(self, variable: int) -> float:
        """Return one over a variable's standard deviation, averaged over its domain."""
        block = self.variables[variable]
        return float(self.scaler.gains[block.start] * np.sqrt(block.extent))

    @property
    def _whole_columns(self) -> Ints:
        """The columns of the scalars, and of the curves that may act at every t."""
        is_whole = [
            k >= len(self.kinds) or "surface" in self.kinds[k]
            for k in range(len(self.variables))
        ]
        return np.flatnonzero(np.array(is_whole)[self.designs.x.variables])

    def _free_terms(self) -> Iterator[Term]:
        stop = 0
        for is_nonlinear in [False, True][: 1 + self.nonlinear]:
            for k, block in enumerate(self.variables):
                if is_nonlinear and k not in self.hinges:
                    continue
                if block.projections and "surface" in self.kinds[k]:
                    kind, frequency = "surface", frequencies(block.space)
                    profiles = power_laws(frequency, _SURFACE_POWERS)
                    if is_nonlinear:
                        profiles = power_laws(frequency[:_HINGE_SURFACE], [0, -2])
                elif is_nonlinear and not block.projections:
                    kind, profiles = "scalar", np.ones((1, 1))
                else:
                    continue
                profiles = np.tile(profiles, len(self.hinges[k]) if is_nonlinear else 1)
                start, stop = stop, stop + profiles.shape[1]
                yield Term(
                    k, block.names[0], kind, profiles, slice(start, stop), is_nonlinear
                )
        if self.similarity is not None:
            profiles = self.similarity.profiles
            yield Term(
                None,
                "all",
                "interaction",
                profiles,
                slice(stop, stop + profiles.shape[1]),
                True,
            )

    def _tied_terms(self) -> Iterator[Term]:
        y, stop = self.response, 0
        for k, block in enumerate(self.variables):
            if not block.projections:
                profiles, stop = (
                    power_laws(frequencies(y.space), _SCALAR_POWERS),
                    stop + 1,
                )
                yield Term(k, block.names[0], "scalar", profiles, slice(stop - 1, stop))
        shapes: dict[
            tuple[str, bool, bytes], tuple[CurveSpace | LaggedSpace, Floats, Floats]
        ] = {}
        for is_nonlinear in [False, True][: 1 + self.nonlinear]:
            for k, kinds in enumerate(self.kinds):
                for kind in (kind for kind in kinds if kind != "surface"):
                    if is_nonlinear and k not in self.hinges:
                        continue
                    s = self.points((k, kind))
                    key = kind, is_nonlinear, s.tobytes()
                    if key not in shapes:
                        shapes[key] = self._shape(kind, is_nonlinear, s)
                    space, profiles, operator = shapes[key]
                    if is_nonlinear:
                        copies = np.eye(len(self.hinges[k]))
                        profiles = np.tile(profiles, len(copies))
                        operator = np.asarray(np.kron(copies[:, None], operator), float)
                    start, stop = stop, stop + len(operator)
                    name = self.variables[k].names[0]
                    term = Term(
                        k,
                        name,
                        kind,
                        profiles,
                        slice(start, stop),
                        is_nonlinear,
                        operator,
                    )
                    self.spaces[term] = space
                    yield term

    def _shape(
        self, kind: str, is_nonlinear: bool, s: Floats
    ) -> tuple[CurveSpace | LaggedSpace, Floats, Floats]:
        """Return the space of a tied effect, its profiles, and its operator."""
        projection = self.response.projection
        (t, solver), domain = (
            projection.least_squares(projection.points),
            projection.space.domain,
        )
        if kind == "concurrent":
            space = _splines(domain, min(_CONCURRENT[is_nonlinear], len(t)))
            operator = solver[:, :, None] * space.evaluate(t)[:, None]
            return space, power_laws(frequencies(space), _CURVE_POWERS), operator
        reach = min(self.max_lag or np.inf, length(domain))
        lagged = LaggedSpace(
            _splines(domain, _TIMES[is_nonlinear]),
            _splines((0.0, reach), _LAGS[is_nonlinear]),
        )
        weights = solver[:, :, None] * lagged.times.evaluate(t)[:, None]
        operator = np.tensordot(lagged.integrals(s, t), weights, (0, 0))
        operator = operator.transpose(0, 2, 3, 1).reshape(len(s), -1, lagged.dim)
        along_t = power_laws(frequencies(lagged.times), (-2, -8))
        along_lag = power_laws(frequencies(lagged.lags), (-1, -5))
        return lagged, np.asarray(np.kron(along_t, along_lag), float), operator


def _splines(domain: Domain, size: int) -> CurveSpace:
    return CurveSpace.of(BSplineBasis(domain, size, order=min(4, size)))
