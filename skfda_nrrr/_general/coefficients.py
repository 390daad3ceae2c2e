"""From the parameters of a model's terms to curves and surfaces in the data's units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from skfda import FDataBasis
from skfda.representation import FData
from skfda.representation.basis import TensorBasis

from .._core.memory import require_memory
from .._core.typing import Floats
from .._data.blocks import Block, surface_names, surfaces
from .._data.space import CurveSpace
from .features import Predictors
from .lagged import HistoricalBasis, LaggedSpace
from .model import Model
from .terms import Term
from .uncertainty import Functional


@dataclass(frozen=True, eq=False)
class Coefficients:
    model: Model

    def surfaces(
        self, x: Block, kinds: Sequence[str] = ("surface", "historical")
    ) -> FDataBasis:
        """Return a block's surfaces, response after response."""
        y, lagged = self.model.features.response, self._space(x, "historical")
        count = len(x.names) * len(y.names)
        require_memory(
            3 * count * x.dim * y.dim,
            f"Making {count:,} surfaces",
            "Take them one at a time, with effect().",
        )
        smooth = surfaces(x, y, self._by_variable(x, "surface", (x.dim, y.dim)))
        if not isinstance(lagged, LaggedSpace) or "historical" not in kinds:
            return smooth
        parts = [self._by_variable(x, "historical", (lagged.dim,)).reshape(count, -1)]
        basis: TensorBasis | None = None
        if "surface" in kinds and self._terms(x, "surface"):
            assert isinstance(smooth, FDataBasis)
            parts, basis = [smooth.coefficients, *parts], smooth.basis
        return FDataBasis(
            HistoricalBasis(lagged, basis), np.hstack(parts), **surface_names(x, y)
        )

    def concurrent(self, x: Block) -> FDataBasis:
        y = self.model.features.response
        space = self._space(x, "concurrent") or y.space
        assert isinstance(space, CurveSpace)
        coordinates = self._by_variable(x, "concurrent", (space.dim,))
        names = surface_names(x, y)
        names["argument_names"] = names["argument_names"][1:]
        return space.to_fdata(coordinates.reshape(-1, 1, space.dim), **names)

    def covariates(self) -> FDataBasis | None:
        design, y = self.model.features.designs.x, self.model.features.response
        if not design.scalars.names:
            return None
        coordinates = self._by_variable(design.scalars, "scalar", (y.dim,)).swapaxes(
            0, 1
        )
        return y.projection.in_basis(coordinates, pd.Index(design.covariate_names))

    def intercept(self) -> FData:
        """Return the linear terms' prediction for predictors that are all zero."""
        features, one = (
            self.model.features,
            self.model.training.predictors.take(slice(1)),
        )
        zero = Predictors(
            0 * one.rows, {key: 0 * own for key, own in one.values.items()}
        )
        model, projection = self.model.linear_part(), features.response.projection
        if not features.tied.n_pointwise:
            return projection.in_basis(model.coordinates(zero))
        return projection.on_grid(
            model.values(zero, projection.points), projection.points, None
        )

    def of_term(self, term: Term) -> FDataBasis:
        """Return a linear term's effect on each response."""
        assert term.variable is not None
        x, y = (
            self.model.features.variables[term.variable],
            self.model.features.response,
        )
        if term.kind == "scalar":
            return surfaces(x, y, self._by_variable(x, "scalar", (1, y.dim)))
        return (
            self.concurrent(x)
            if term.kind == "concurrent"
            else self.surfaces(x, [term.kind])
        )

    def evaluator(
        self, term: Term, response: int, points: Sequence[Floats]
    ) -> Functional:
        """Return the map from effects to a linear term's values on a grid."""
        features = self.model.features
        assert term.variable is not None
        factor = self._gain(term) * self.model.training.scale[response]
        along_t = features.response.space.evaluate(points[-1])
        if term.kind == "surface":
            along_s = factor * features.variables[term.variable].space.evaluate(
                points[0]
            )
            return lambda free, _: along_s @ free[:, term.columns] @ along_t.T
        space, shape = features.spaces.get(term), [len(own) for own in points]
        if isinstance(space, LaggedSpace):
            design = space.evaluate(
                *(a.ravel() for a in np.meshgrid(*points, indexing="ij"))
            )
        else:
            design = along_t if space is None else space.evaluate(points[0])
        place = features.tied.places[term]
        return lambda _, tied: (factor * tied[:, place] @ design.T).reshape(-1, *shape)

    def difference(
        self, before: Predictors, after: Predictors, response: int
    ) -> Functional:
        """Return the map from effects to a response's mean change at its points."""
        model, features = self.model, self.model.features
        points, terms = features.response.projection.points, features.tied
        along_t = features.response.space.evaluate(points)
        change = features.free_features(after, features.free) - features.free_features(
            before, features.free
        )
        parts = [np.empty((len(points), 0))]
        integrals: dict[tuple[int, bytes], Floats] = {}
        for term in terms.terms:
            own = np.mean(
                features.values(term, after) - features.values(term, before),
                0,
                keepdims=True,
            )
            is_scalar = term.operator is None
            parts.append(
                own.item() * along_t
                if is_scalar
                else model.acting(term, own, np.eye(term.size), points, integrals)[0]
            )
        design, scale = np.hstack(parts), model.training.scale[response]
        return lambda free, tied: (
            scale * (change.mean(axis=0) @ free @ along_t.T + tied @ design.T)
        )

    def _terms(self, x: Block, kind: str) -> dict[int, Term]:
        """Return a block's linear terms of one kind, by their variable's place."""
        features = self.model.features
        first, (free, tied) = (
            features.designs.x.variables[x.start],
            features.terms(True),
        )
        return {
            term.variable - first: term
            for term in (*free.terms, *tied.terms)
            if term.kind == kind and term.variable in range(first, first + len(x.names))
        }

    def _space(self, x: Block, kind: str) -> CurveSpace | LaggedSpace | None:
        spaces = self.model.features.spaces
        return next((spaces[term] for term in self._terms(x, kind).values()), None)

    def _gain(self, term: Term) -> float:
        features = self.model.features
        assert term.variable is not None
        if term.kind == "surface":
            return float(features.scaler.gains[features.variables[term.variable].start])
        return features.gain(term.variable)

    def _by_variable(self, x: Block, kind: str, shape: tuple[int, ...]) -> Floats:
        """Return (responses, variables, *shape) coordinates; zero without that term."""
        effects, scale = self.model.effects, self.model.training.scale
        result = np.zeros((len(scale), len(x.names), int(np.prod(shape))))
        for place, term in self._terms(x, kind).items():
            if kind == "surface":
                own = effects.free[:, term.columns].reshape(len(scale), -1)
            else:
                own = effects.tied[:, self.model.features.tied.places[term]]
            result[:, place] = own * (self._gain(term) * scale[:, None])
        return result.reshape(*result.shape[:2], *shape)
