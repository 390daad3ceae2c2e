"""The scalar covariates' coefficient curves, as users get them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from skfda import FDataBasis, FDataGrid

from .._core.deferred import Deferred
from .._core.parameters import check_level
from .._core.typing import Floats
from .._data.blocks import Block
from .._data.design import Designs
from .._guesses.screening import Findings
from .._stats.bands import Estimate
from .training import NestedFit


class CovariateCurves(ABC):
    """Gives the nested model of curves its covariates' curves, errors and bands."""

    _designs: Designs
    _findings: Findings
    _model: NestedFit
    _covariate_estimates: Deferred[tuple[Floats, list[Sequence[Estimate]]]] | None

    @property
    @abstractmethod
    def _response(self) -> Block: ...

    @property
    def covariate_coef_(self) -> FDataBasis | None:
        """A named coefficient curve for each scalar covariate or level, or None."""
        y, names = self._response, self._designs.x.covariate_names
        coordinates = y.of(self._model.linear_map.covariate_coef)
        return (
            y.projection.in_basis(coordinates, pd.Index(names))
            if len(coordinates)
            else None
        )

    @property
    def covariate_se_(self) -> FDataGrid | None:
        """The standard errors of ``covariate_coef_``, or None."""
        if self.covariate_coef_ is None:
            return None
        return self._covariate_results(lambda estimate: [estimate.errors])[0]

    def covariate_band(
        self, level: float = 0.95, simultaneous: bool = False
    ) -> tuple[FDataGrid, FDataGrid]:
        """Return confidence bands for the covariates' effects.

        They are those of :meth:`FunctionOnFunctionRegression.effect_band`, and do not
        rest on the chosen ranks.

        Parameters
        ----------
        level : float, default=0.95
            The coverage.
        simultaneous : bool, default=False
            Hold each whole curve at once, instead of each point on its own.

        Returns
        -------
        lower, upper : FDataGrid
            With a sample for each covariate or level.
        """
        check_level(level)
        if self.covariate_coef_ is None:
            raise ValueError(
                "X had no scalar columns beside its curves, and so no covariates."
            )
        self._findings.warn_if_widened()
        lower, upper = self._covariate_results(
            lambda estimate: estimate.band(level, simultaneous)
        )
        return lower, upper

    def _covariate_results(
        self, make: Callable[[Estimate], Sequence[Floats]]
    ) -> list[FDataGrid]:
        assert self._covariate_estimates is not None
        points, estimates = self._covariate_estimates()
        results = [
            [make(estimate) for estimate in of_response] for of_response in estimates
        ]
        labels = pd.Index(self._designs.x.covariate_names)
        return [
            self._response.projection.on_grid(values, points, labels)
            for values in np.transpose(results, (2, 1, 3, 0))
        ]
