"""How an estimator's input becomes rows of coordinates."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from skfda.representation.basis import Basis

from .._curves import (
    Curves,
    Design,
    Predictors,
    Projection,
    check_paired,
    read_curves,
    read_predictors,
)
from .._curves.design import Bases
from .._curves.quadrature import length
from .._fitting import read_weights
from .._typing import Floats, Ints
from .moments import Rows
from .problem import Layout


class Batch(NamedTuple):
    """Checked samples. Both sides have `n_samples`, `take` and `fingerprints`."""

    x: Any
    y: Any
    weights: Floats

    def take(self, samples: Ints) -> "Batch":
        return Batch(self.x.take(samples), self.y.take(samples), self.weights[samples])

    def fingerprints(self) -> NDArray[np.uint64]:
        return self.x.fingerprints() * np.uint64(1_000_003) + self.y.fingerprints()


class Encoder(Protocol):
    def layout(
        self, *, fit_intercept: bool, scale: bool, x_penalised: bool
    ) -> Layout: ...

    def rows(self, batch: Batch) -> Rows: ...

    def borrows(self, batch: Batch) -> bool:
        """Tell whether the batch's rows depend on the samples that were learnt from."""

    def relearn(self, batch: Batch) -> Self: ...


def read_curve_batch(
    X: object, y: object, sample_weight: ArrayLike | None = None
) -> Batch:
    predictors, responses = read_predictors(X), read_curves(y, "y")
    check_paired(predictors, responses)
    return Batch(
        predictors, responses, read_weights(sample_weight, responses.n_samples)
    )


@dataclass(frozen=True, eq=False)
class CurveEncoder:
    """Encodes curves.

    Predictors on several domains cannot be mixed by V. They become one long predictor,
    with each domain shrunk to length 1 so that no unit of time outweighs another.
    """

    design: Design
    response: Projection

    @classmethod
    def fit(
        cls, batch: Batch, x_basis: Bases, y_basis: Basis | None, intercept: bool
    ) -> Self:
        return cls(
            Design.fit(batch.x, x_basis, batch.weights, "x_basis", intercept),
            Projection.fit(batch.y, y_basis, "response", batch.weights, "y_basis"),
        )

    @property
    def shares_domain(self) -> bool:
        return len(self.design.groups) == 1

    @property
    def units(self) -> list[float]:
        """For each group, the length that counts as 1."""
        if self.shares_domain:
            return [1.0]
        return [length(group.space.domain) for group in self.design.groups]

    def layout(self, *, fit_intercept: bool, scale: bool, x_penalised: bool) -> Layout:
        groups = self.design.groups
        roughness = [
            group.space.roughness * unit**4
            for group, unit in zip(groups, self.units, strict=True)
            for _ in group.names
        ]
        shared = self.shares_domain
        return Layout(
            n_predictors=len(roughness) if shared else 1,
            n_responses=len(self.response.names),
            x_roughness=roughness[0] if shared else np.concatenate(roughness),
            y_roughness=self.response.space.roughness,
            x_variables=np.repeat(np.arange(len(roughness)), list(map(len, roughness))),
            x_extent=length(groups[0].space.domain) if shared else 1.0,
            y_extent=length(self.response.space.domain),
            fit_intercept=fit_intercept,
            scale=scale,
            x_penalised=x_penalised,
        )

    def x_rows(self, predictors: Predictors) -> Floats:
        coordinates, covariates = self.design.transform(predictors)
        blocks = [
            block.reshape(len(block), -1) / np.sqrt(unit)
            for block, unit in zip(coordinates, self.units, strict=True)
        ]
        return np.hstack([*blocks, covariates])

    def x_blocks(self, matrix: Floats) -> list[Floats]:
        """Cut coefficients of x's rows into each group's (..., variables, dim)."""
        blocks, start = [], 0
        for group, unit in zip(self.design.groups, self.units, strict=True):
            shape = len(group.names), group.space.dim
            block = matrix[..., start : start + shape[0] * shape[1]] / np.sqrt(unit)
            blocks.append(block.reshape(*matrix.shape[:-1], *shape))
            start += shape[0] * shape[1]
        return blocks

    def y_coordinates(self, rows: Floats) -> Floats:
        return rows.reshape(
            len(rows), len(self.response.names), self.response.space.dim
        )

    def rows(self, batch: Batch) -> Rows:
        curves: Curves = batch.y
        y = self.response.coordinates(curves).reshape(curves.n_samples, -1)
        return Rows(self.x_rows(batch.x), y, batch.weights)

    def borrows(self, batch: Batch) -> bool:
        return self.design.borrows(batch.x) or self.response.borrows(batch.y)

    def relearn(self, batch: Batch) -> Self:
        return type(self)(
            self.design.relearn(batch.x, batch.weights),
            self.response.relearn(batch.y, batch.weights),
        )
