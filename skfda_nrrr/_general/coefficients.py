"""A model's effects as scikit-fda's curves and surfaces, in the data's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from skfda import FDataBasis
from skfda.representation import FData
from skfda.representation.basis import BSplineBasis

from .._core.memory import require_memory
from .._core.typing import Floats
from .._data.blocks import Block, surface_names, surfaces
from .._data.filling import spline_through
from .._data.space import in_basis
from .._data.surfaces import Surfaces
from .._glm.features import Regressors
from .._glm.lagged import HistoricalBasis
from .._glm.terms import HistoricalTerm
from .contrasts import Contrasts
from .model import Model


@dataclass(frozen=True, eq=False)
class EffectCurves:
    """Results for a block have a sample for each response and variable."""

    contrasts: Contrasts

    @property
    def model(self) -> Model:
        return self.contrasts.model

    def surfaces(
        self, x: Block, kinds: Sequence[str] = ("surface", "historical")
    ) -> FDataBasis:
        y, count = self._response, len(x.names) * len(self._response.names)
        require_memory(
            3 * count * x.dim * y.dim,
            f"Making {count:,} surfaces",
            "Take them one at a time, with effect().",
        )
        coordinates = np.zeros((len(y.names), len(x.names), x.dim, y.dim))
        on_surfaces = self._contrasts(x, "surface") if "surface" in kinds else {}
        for place, contrast in on_surfaces.items():
            coordinates[:, place] = (
                self.model.coefficients.surfaces @ contrast.surfaces
            ).mT
        smooth = surfaces(x, y, coordinates)
        lagged = self._contrasts(x, "historical") if "historical" in kinds else {}
        if not lagged:
            return smooth
        term = self.contrasts.linear_term(self._first(x) + min(lagged), "historical")
        assert isinstance(term, HistoricalTerm)
        grid = self.model.coefficients.grid
        values = np.zeros((len(grid), len(y.names), len(x.names), term.lags.dim))
        for place, contrast in lagged.items():
            values[:, :, place] = self.on_grid(contrast).transpose(1, 2, 0)
        along_t = spline_through(grid, values.reshape(len(grid), count, -1))
        basis = HistoricalBasis(y.space.domain, term.lags, along_t)
        historical = Surfaces(basis, np.eye(count), **surface_names(x, y))
        return historical + smooth if on_surfaces else historical

    def curves(self, x: Block, kind: str) -> FDataBasis:
        """Return the effects of scalars, or concurrent ones."""
        y, names = self._response, surface_names(x, self._response)
        values = np.zeros(
            (len(y.names), len(x.names), len(self.model.coefficients.grid))
        )
        for place, contrast in self._contrasts(x, kind).items():
            values[:, place] = self.on_grid(contrast)[0].T
        names["argument_names"] = names["argument_names"][-1:]
        return self._through(
            values.reshape(-1, values.shape[2], 1), kind == "scalar", names
        )

    def covariates(self) -> FDataBasis | None:
        design = self.model.features.reader.designs.x
        if not design.scalars.names:
            return None
        contrasts = Regressors.join(
            [*self._contrasts(design.scalars, "scalar").values()]
        )
        return self._like_y(self.on_grid(contrasts), pd.Index(design.covariate_names))

    def intercept(self) -> FData:
        values = self.on_grid(self.contrasts.of_intercept())
        if not self.model.features.width("curves"):
            return self._like_y(values, None)
        return self._response.projection.on_grid(
            values, self.model.coefficients.grid, None
        )

    def on_grid(self, contrasts: Regressors) -> Floats:
        """Return the (contrasts, grid, responses) estimates, or NaN for empty cells."""
        values = self.model.coefficients.predict(
            contrasts, self.model.coefficients.grid
        )
        values[~self.model.are_estimable(contrasts)] = np.nan
        return values

    @property
    def _response(self) -> Block:
        return self.model.features.reader.response

    def _first(self, x: Block) -> int:
        return int(self.model.features.reader.designs.x.variables[x.start])

    def _contrasts(self, x: Block, kind: str) -> dict[int, Regressors]:
        """Return those of the block's variables that have such an effect, by place."""
        contrasts, first = self.contrasts, self._first(x)
        return {
            place: contrasts.of_effect(first + place, kind)
            for place in range(len(x.names))
            if kind == "scalar" or contrasts.linear_term(first + place, kind)
        }

    def _like_y(self, values: Floats, labels: pd.Index | None) -> FDataBasis:
        return self._through(
            values, True, self._response.projection.basis_keywords(labels)
        )

    def _through(
        self, values: Floats, is_scalar: bool, names: dict[str, Any]
    ) -> FDataBasis:
        """Return the curves through (samples, grid, variables) values."""
        training = self.model.training
        if is_scalar and training.in_basis:
            return self._response.space.to_fdata(
                values.mT @ training.coordinates.solver, **names
            )
        spline = spline_through(self.model.coefficients.grid, values, axis=1)
        knots = spline.t[spline.k : len(spline.t) - spline.k].tolist()
        basis = BSplineBasis(knots=knots, order=spline.k + 1)
        return in_basis(basis, spline.c.transpose(1, 2, 0), **names)
