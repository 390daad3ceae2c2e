"""Turns any input into named blocks of columns, and turns results back."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import block_diag
from skfda.representation.basis import Basis

from .._core.memory import random_subset
from .._core.names import find, listing
from .._core.parameters import check_choice
from .._core.typing import Floats, Ints
from .bases import PREDICTOR, RESPONSE, Role, choose_space
from .blocks import Block, variable_names
from .covariates import Covariates
from .curves import Curves
from .differences import Comparison
from .image_space import ImageProjection, ImageSpace
from .inputs import Input
from .moments import Rows
from .projection import Projection
from .quadrature import contains, describe_basis, gauss_rule, same_basis
from .samples import Samples
from .sparse_response import ResponseFilling, hides_much

Bases: TypeAlias = Basis | Mapping[Hashable, Basis] | None
_MEASURED_SAMPLES = 200  # Enough to say what share of the curves a basis misses.
_DRAWS, _BATCH_VALUES = 40, 2**23
_FILLING_SAMPLES = 4000
_PREFIXES = {"X": "x", "y": "y", "exog": "u"}
_ROLES = {"X": "Predictors", "y": "Responses", "exog": "Extra regressors"}


@dataclass(frozen=True, eq=False)
class Design:
    """A block of coordinates for each domain, and then a block of the scalars."""

    domains: tuple[Block, ...]
    scalars: Block
    covariates: Covariates
    filling: ResponseFilling | None = None  # For responses with large gaps.

    @classmethod
    def fit(
        cls,
        data: Input,
        weights: Floats,
        basis: Bases = None,
        parameter: str = "basis",
        intercept: bool | None = True,
        role: Role = PREDICTOR,
    ) -> Self:
        """Learn from training data. `basis` may map column names to bases, and
        `parameter` is what the user calls it.
        """
        check_names_columns(basis, parameter, data)
        covariates = Covariates.fit(data, weights, intercept)
        blocks, start = [], 0
        for columns in _by_domain(data.curves):
            shared = _shared_basis(basis, list(columns), parameter)
            space = choose_space(
                list(columns.values()), weights, shared, role, parameter
            )
            names = [n for c in columns for n in variable_names(c, columns[c].names)]
            kind = ImageProjection if isinstance(space, ImageSpace) else Projection
            projections = {c: kind.onto(space, columns[c], weights) for c in columns}
            blocks.append(Block(tuple(names), space.dim, start, projections))
            start = blocks[-1].columns.stop
        blocks.append(Block(covariates.names, data.positions, start, {}))
        *domains, scalars = _with_default_names(blocks, _PREFIXES[data.label])
        return cls(tuple(domains), scalars, covariates)

    def relearn(self, data: Input, weights: Floats) -> Self:
        """Return the same design, with gaps filled from these samples alone."""
        domains = []
        for block in self.domains:
            members = block.projections.items()
            projections = {c: p.relearn(data.curves[c], weights) for c, p in members}
            domains.append(replace(block, projections=projections))
        return replace(self, domains=tuple(domains))

    @property
    def outline(self) -> Input:
        """The training input, without its samples."""
        return self.covariates.outline

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The blocks that have columns."""
        return (*self.domains, self.scalars) if self.scalars.names else self.domains

    @property
    def projections(self) -> dict[Hashable, Projection]:
        return {c: p for block in self.domains for c, p in block.projections.items()}

    @property
    def names(self) -> list[Hashable]:
        return [name for block in self.blocks for name in block.names]

    @property
    def curve_names(self) -> list[str]:
        return [str(name) for block in self.domains for name in block.names]

    @property
    def covariate_names(self) -> list[str]:
        return [str(name) for name in self.scalars.names]

    @property
    def n_columns(self) -> int:
        return int(self.scalars.columns.stop)

    @property
    def variables(self) -> Ints:
        """The number of each column's variable."""
        dims = [block.dim for block in self.blocks for _ in block.names]
        return np.repeat(np.arange(len(dims)), dims)

    @property
    def deviations(self) -> Floats:
        """Each curve variable's standard deviation, averaged over its domain."""
        return np.hstack(
            [projection.deviations for projection in self.projections.values()]
        )

    def variable(self, key: Hashable, role: str, curves_only: bool = False) -> Block:
        """Return the block of one variable, which is given by index or by name."""
        blocks = self.domains if curves_only else self.blocks
        singles = [single for block in blocks for single in block.by_variable()]
        return singles[find(key, [single.names[0] for single in singles], role)]

    def places(self, key: Hashable, role: str) -> list[int]:
        """Return the variables that an index, a name or a column's name stands for."""
        if key in self.names or key is None:
            return [find(key, self.names, role)]
        for block in self.domains:
            for column, part in block.by_column():
                if column == key:
                    return np.unique(self.variables[part.columns]).tolist()
        if (levels := self.covariates.indicated.get(key)) is not None:
            return [self.names.index(f"{key}={level}") for level in levels]
        return [find(key, self.names, role)]

    def per_variable(self, make: Callable[[Block], Any]) -> Any:
        """Make a result for the one domain or, of several, a dict by variable."""
        if len(self.domains) == 1:
            return make(self.domains[0])
        return {
            single.names[0]: make(single)
            for b in self.domains
            for single in b.by_variable()
        }

    def per_column(
        self, make: Callable[[Block], Any], curves_only: bool = False
    ) -> Any:
        """Make a result for the one block or, of several, a dict of them by column."""
        blocks = self.domains if curves_only else self.blocks
        if len(blocks) == 1:
            return make(blocks[0])
        return {
            name: make(part) for block in blocks for name, part in block.by_column()
        }

    def describe(self) -> dict[str, str]:
        """Return the lines of a summary that name the variables."""
        lines = {_ROLES[self.outline.label]: self.curve_names or self.covariate_names}
        if self.domains and self.scalars.names:
            lines["Covariates"] = self.covariate_names
        at = f", at {self.scalars.dim} positions" * (self.outline.form == "tensor")
        return {role: listing(names) + at for role, names in lines.items()}

    def describe_bases(self, data: Input, weights: Floats) -> dict[str, str]:
        """Return the lines of a summary that name the bases, and what they miss."""
        used = np.flatnonzero(weights)
        used, lines = random_subset(used, _MEASURED_SAMPLES), {}
        for block in self.domains:
            label = f"Basis of {self.outline.label}"
            label += str(list(block.projections)) * (len(self.domains) > 1)
            share = max(
                projection.missed_share(data.curves[column].take(used))
                for column, projection in block.projections.items()
            )
            basis = describe_basis(block.space.basis)
            lines[label] = f"{basis}; misses {share:.1%} of the variance"
        return lines

    def borrows(self, data: Input) -> bool:
        """Tell whether its rows may depend on the training samples."""
        return any(p.borrows(data.curves[c]) for c, p in self.projections.items())

    def matrix(self, data: Input, weights: Floats | None = None) -> Floats:
        """Check an input against the training one, and return a row for each sample."""
        data = data.like(self.outline)
        parts = [
            projection.coordinates(data.curves[column]).reshape(len(data), -1)
            for column, projection in self.projections.items()
        ]
        if self.outline.scalars.shape[1]:
            parts.append(self.covariates.encode(data, weights))
        return np.ascontiguousarray(np.hstack(parts or [np.empty((len(data), 0))]))

    def perturbations(self, data: Input) -> Iterator[tuple[Ints, Floats]]:
        """Yield samples whose gaps leave their rows uncertain, with (draws, samples,
        columns) errors of those rows.
        """
        data = data.like(self.outline)
        step = max(1, _BATCH_VALUES // (_DRAWS * max(self.n_columns, 1)))
        for start in range(0, len(data), step) if self.borrows(data) else ():
            samples = np.arange(start, min(start + step, len(data)))
            random = np.random.default_rng(0)
            parts = [
                projection.errors(
                    data.curves[column].take(samples), _DRAWS, random
                ).reshape(_DRAWS, len(samples), -1)
                for column, projection in self.projections.items()
            ]
            errors = np.pad(
                np.dstack(parts), [(0, 0), (0, 0), (0, len(self.scalars.names))]
            )
            if (is_open := errors.any(axis=(0, 2))).any():
                yield samples[is_open], errors[:, is_open]

    def restore(
        self,
        rows: Floats,
        labels: pd.Index | None = None,
        grid_points: ArrayLike | None = None,
    ) -> Any:
        """Return rows in the form that the training input had."""
        parts = {
            column: part.projection.to_fdata(part.of(rows), labels, grid_points)
            for block in self.domains
            for column, part in block.by_column()
        }
        return self._assemble(parts, rows[:, self.scalars.columns], labels)

    def probe(self, point: float | str | None, name: str) -> Floats:
        """Return the map from a row to each variable's value at a point or, for
        "total", to its integral.
        """
        if isinstance(point, str):
            check_choice(point, name, ["total"])
            rules = (gauss_rule([b.space.basis], b.space.domain) for b in self.domains)
            pairs = zip(self.domains, rules, strict=True)
            rows = [weights @ b.space.evaluate(at) for b, (at, weights) in pairs]
        else:
            points = zip(self.domains, self.probed_points(point, name), strict=True)
            rows = [b.space.evaluate(np.array([at])) for b, at in points]
        blocks = zip(self.domains, rows, strict=True)
        parts = [np.kron(np.eye(len(b.names)), row) for b, row in blocks]
        return block_diag(*parts, np.eye(len(self.scalars.names)))

    def probed_points(self, point: float | None, name: str) -> Floats:
        """Return the point for each domain, or the middle of one that lacks it."""
        spans = [block.projection.domain for block in self.domains]
        has_it = [
            point is not None and contains(span, (point, point)) for span in spans
        ]
        if point is not None and not any(has_it):
            raise ValueError(
                f"{name}={point} is outside every domain of {self.outline.label}'s "
                f"curves, {spans}. Give a point on one, or leave it out."
            )
        middles = [np.mean(block.space.domain) for block in self.domains]
        return np.where(has_it, point or 0, middles)

    def restore_values(self, values: Floats, labels: pd.Index | None) -> Any:
        """Return values at each projection's points in the training input's form."""
        parts, start = {}, 0
        for block in self.domains:
            points = block.projection.points
            for column, part in block.by_column():
                on_grid = replace(part, dim=len(points), start=start)
                parts[column] = part.projection.on_grid(
                    on_grid.of(values).mT, points, labels
                )
                start = on_grid.columns.stop
        return self._assemble(parts, values[:, start:], labels)

    def _assemble(
        self, curves: dict[Hashable, Any], scalars: Floats, labels: pd.Index | None
    ) -> Any:
        """Return each column's FData, and the scalars, in the training input's form."""
        form = self.outline.form
        if form == "fdata":
            return curves[None]
        if form == "frame" and (curves or self.covariates.indicated):
            numbers = dict(zip(self.scalars.names, scalars.T, strict=True))
            return pd.DataFrame(curves | numbers, labels)
        if form == "frame":
            return pd.DataFrame(scalars, labels, self.outline.scalars.columns)
        if form == "series" and scalars.shape[1] == 1:
            return pd.Series(scalars[:, 0], labels, name=self.covariates.names[0])
        if form == "tensor":
            shape = len(scalars), *self.outline.axes, len(self.scalars.names)
            return self.scalars.of(scalars).mT.reshape(shape)
        return scalars[:, 0] if form == "vector" else scalars

    def compare(self, data: Input, rows: Floats) -> list[Comparison]:
        """Compare each column of observed curves with rows that predict them."""
        data = data.like(self.outline)
        comparisons = []
        for block in self.domains:
            for column, part in block.by_column():
                part.projection.check(data.curves[column])
                predicted = part.projection.to_curves(part.of(rows))
                comparisons.append(Comparison.of(data.curves[column], predicted))
        return comparisons


class Designs(NamedTuple):
    """The designs of the predictors and of the responses."""

    x: Design
    y: Design

    @classmethod
    def fit(
        cls,
        samples: Samples,
        x_basis: Bases = None,
        y_basis: Bases = None,
        intercept: bool | None = True,
        fills_y: bool = True,
    ) -> Self:
        """`fills_y` is for models that need coordinates of sparse responses."""
        weights = samples.weights.relative
        x = Design.fit(samples.x, weights, x_basis, "x_basis", intercept)
        y = Design.fit(samples.y, weights, y_basis, "y_basis", role=RESPONSE)
        projection = y.projections.get(None) if fills_y else None
        is_sparse = projection is not None and hides_much(
            projection, samples.y.curves[None]
        )
        return cls(x, y)._with_filling(samples) if is_sparse else cls(x, y)

    def relearn(self, samples: Samples) -> Self:
        weights, (x, y) = samples.weights.relative, self
        x = x.relearn(samples.x, weights) if x.borrows(samples.x) else x
        y = y.relearn(samples.y, weights) if y.borrows(samples.y) else y
        designs = type(self)(x, y)
        return designs if y.filling is None else designs._with_filling(samples)

    def _with_filling(self, samples: Samples) -> Self:
        x, y = self
        few = samples.take(random_subset(samples.weights.used, _FILLING_SAMPLES))
        filling = ResponseFilling.fit(
            y.projections[None],
            few.y.curves[None],
            x.matrix(few.x),
            x.variables,
            few.weights.relative,
        )
        return type(self)(x, replace(y, filling=filling))

    def borrows(self, samples: Samples) -> bool:
        return self.x.borrows(samples.x) or self.y.borrows(samples.y)

    def describe_bases(self, samples: Samples) -> dict[str, str]:
        weights = samples.weights.values
        x = self.x.describe_bases(samples.x, weights)
        return x | self.y.describe_bases(samples.y, weights)

    def rows(self, samples: Samples) -> Rows:
        weights = samples.weights.values
        x = self.x.matrix(samples.x, weights)
        if self.y.filling is None:
            return Rows(x, self.y.matrix(samples.y), weights)
        y = samples.y.like(self.y.outline)
        return Rows(x, self.y.filling.coordinates(y.curves[None], x), weights)


def check_names_columns(setting: Any, parameter: str, data: Input) -> None:
    """Check that a setting, if it is a dict, is for columns of curves."""
    if isinstance(setting, Mapping) and (odd := setting.keys() - data.curves):
        raise ValueError(
            f"{parameter} names {sorted(odd, key=str)}, which are not columns of "
            f"curves in {data.label}. Use the names of such columns."
        )


def _with_default_names(blocks: Sequence[Block], prefix: str) -> list[Block]:
    named, first = [], 0
    for block in blocks:
        names = enumerate(block.names, first)
        filled = tuple(f"{prefix}{k}" if name is None else name for k, name in names)
        named.append(replace(block, names=filled))
        first += len(filled)
    return named


def _by_domain(columns: Mapping[Hashable, Curves]) -> list[dict[Hashable, Curves]]:
    groups: list[dict[Hashable, Curves]] = []
    for name, curves in columns.items():
        for group in groups:
            if any(other.shares_domain(curves) for other in group.values()):
                group[name] = curves
                break
        else:
            groups.append({name: curves})
    return groups


def _shared_basis(basis: Bases, names: Sequence[Hashable], parameter: str) -> Basis:
    if not isinstance(basis, Mapping):
        return basis
    given = [basis[name] for name in names if name in basis]
    if not all(same_basis(other, given[0]) for other in given):
        raise ValueError(
            f"The columns {list(names)} are on one domain and so share a basis, but "
            f"{parameter} gives them different ones. Give them the same."
        )
    return given[0] if given else None
