"""Predictors of several kinds: one FData, or a DataFrame of curves and scalars."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from skfda.representation.basis import Basis

from .._typing import Floats, Ints
from .covariates import Covariates
from .curves import Curves, Hashes
from .projection import Projection
from .quadrature import same_domain
from .reading import holds_curves, read_curves
from .space import CurveSpace, choose_space

Bases: TypeAlias = Basis | Mapping[Hashable, Basis] | None


@dataclass(frozen=True, eq=False)
class Predictors:
    """Checked predictors. A plain FData is the one functional column `None`."""

    columns: dict[Hashable, Curves]
    scalars: pd.DataFrame
    sample_names: tuple[str | None, ...]

    @property
    def n_samples(self) -> int:
        return len(self.sample_names)

    @property
    def n_variables(self) -> int:
        return sum(curves.n_variables for curves in self.columns.values())

    def take(self, samples: Ints) -> Self:
        return type(self)(
            {name: curves.take(samples) for name, curves in self.columns.items()},
            self.scalars.iloc[samples],
            tuple(self.sample_names[sample] for sample in samples),
        )

    def fingerprints(self) -> Hashes:
        """Return a number for each sample, equal for samples with equal data."""
        hashes = np.zeros(self.n_samples, dtype=np.uint64)
        if self.scalars.shape[1]:
            hashes += pd.util.hash_pandas_object(self.scalars, index=False).to_numpy()
        for name in sorted(self.columns, key=str):
            hashes = hashes * np.uint64(1_000_003) + self.columns[name].fingerprints()
        return hashes

    def check_columns(
        self, curves: Collection[Hashable], scalars: Collection[Hashable]
    ) -> None:
        """Check that these are the columns of the fit, in any order."""
        if set(curves) != set(self.columns) or set(scalars) != set(self.scalars):
            raise ValueError(
                f"X is {_describe(self.columns, self.scalars.columns)}, but at fit it "
                f"was {_describe(curves, scalars)}. Pass the same kind, with the "
                "columns in any order."
            )


def _describe(curves: Collection[Hashable], scalars: Collection[Hashable]) -> str:
    if list(curves) == [None]:
        return "one FData"
    return f"a DataFrame with the curves {list(curves)} and the scalars {list(scalars)}"


def read_predictors(X: object) -> Predictors:
    """Check an FData, or a DataFrame with at least one column of curves."""
    if not isinstance(X, pd.DataFrame):
        curves = read_curves(X, "X")
        no_scalars = pd.DataFrame(index=pd.RangeIndex(curves.n_samples))
        return Predictors({None: curves}, no_scalars, curves.sample_names)
    if not X.columns.is_unique:
        repeated = X.columns[X.columns.duplicated()][0]
        raise ValueError(f"X has two columns named {repeated!r}. Rename one of them.")
    columns = {
        name: read_curves(column, f"X[{name!r}]")
        for name, column in X.items()
        if holds_curves(column)
    }
    if not columns:
        raise ValueError(
            "X is a DataFrame with no column of curves. Put them in one column, as in "
            "DataFrame({'curve': FDataGrid(array, grid_points=points)})."
        )
    scalars = X[[name for name in X.columns if name not in columns]]
    return Predictors(columns, scalars, next(iter(columns.values())).sample_names)


def column_variable_names(
    column: Hashable, coordinates: Sequence[str | None]
) -> list[str | None]:
    """Name variables for their column, and for their coordinate if it has several."""
    if column is None:
        return list(coordinates)
    if len(coordinates) == 1:
        return [str(column)]
    return [f"{column}[{k if n is None else n}]" for k, n in enumerate(coordinates)]


@dataclass(frozen=True, eq=False)
class Group:
    """Functional columns on one domain, in one space."""

    space: CurveSpace
    projections: dict[Hashable, Projection]

    @property
    def names(self) -> list[str | None]:
        return [
            name
            for column, projection in self.projections.items()
            for name in column_variable_names(column, projection.names)
        ]

    @property
    def argument_name(self) -> str | None:
        return next(iter(self.projections.values())).argument_name


@dataclass(frozen=True, eq=False)
class Design:
    """Turns predictors into coordinates for each domain, and a covariate matrix."""

    groups: tuple[Group, ...]
    covariates: Covariates

    @classmethod
    def fit(
        cls,
        predictors: Predictors,
        basis: Bases = None,
        weights: Floats | None = None,
        parameter: str = "basis",
        intercept: bool = True,
    ) -> Self:
        """Learn from training data. `basis` may map column names to bases."""
        if isinstance(basis, Mapping) and (odd := basis.keys() - predictors.columns):
            raise ValueError(
                f"{parameter} names {sorted(odd, key=str)}, which are not columns of "
                "curves in X. Use the names of such columns."
            )
        groups = []
        for names in _by_domain(predictors.columns):
            columns = [predictors.columns[name] for name in names]
            shared = _shared_basis(basis, names, parameter)
            space = choose_space(columns, shared, "predictor", parameter)
            projections = [Projection.onto(space, c, weights) for c in columns]
            groups.append(Group(space, dict(zip(names, projections, strict=True))))
        return cls(tuple(groups), Covariates.fit(predictors.scalars, intercept))

    @property
    def names(self) -> list[str | None]:
        """The names of the functional variables, group after group."""
        return [name for group in self.groups for name in group.names]

    def relearn(self, predictors: Predictors, weights: Floats | None = None) -> Self:
        """Return the same design, with gaps filled from these predictors alone."""
        groups = []
        for group in self.groups:
            projections = {
                name: projection.relearn(predictors.columns[name], weights)
                for name, projection in group.projections.items()
            }
            groups.append(Group(group.space, projections))
        return replace(self, groups=tuple(groups))

    def borrows(self, predictors: Predictors) -> bool:
        """Tell whether their coordinates may depend on the training data."""
        return any(
            projection.borrows(predictors.columns[name])
            for group in self.groups
            for name, projection in group.projections.items()
        )

    def transform(self, predictors: Predictors) -> tuple[list[Floats], Floats]:
        """Return each group's (samples, variables, dim) coordinates, and the
        (samples, covariates) matrix.
        """
        fitted = [name for group in self.groups for name in group.projections]
        predictors.check_columns(fitted, self.covariates.levels)
        columns = predictors.columns
        coordinates = [
            np.concatenate(
                [p.coordinates(columns[name]) for name, p in group.projections.items()],
                axis=1,
            )
            for group in self.groups
        ]
        return coordinates, self.covariates.encode(predictors.scalars)


def _by_domain(columns: Mapping[Hashable, Curves]) -> list[list[Hashable]]:
    groups: list[list[Hashable]] = []
    for name, curves in columns.items():
        for group in groups:
            if same_domain(columns[group[0]].domain, curves.domain):
                group.append(name)
                break
        else:
            groups.append([name])
    return groups


def _shared_basis(basis: Bases, names: Sequence[Hashable], parameter: str) -> Basis:
    if not isinstance(basis, Mapping):
        return basis
    given = [basis[name] for name in names if name in basis]
    if any(other != given[0] for other in given[1:]):
        raise ValueError(
            f"The columns {list(names)} are on one domain and so share a basis, but "
            f"{parameter} gives them different ones. Give them the same."
        )
    return given[0] if given else None
