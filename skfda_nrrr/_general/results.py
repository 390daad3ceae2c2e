"""The effects of a fitted general model, as scikit-fda objects, and their bands."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
from skfda import FDataBasis, FDataGrid
from skfda.representation import FData
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._core.names import find, listing
from .._core.parameters import check_level
from .._core.threads import single_blas_thread
from .._core.typing import Floats
from .._data.blocks import Block, surface_names
from .._data.changes import Change
from .._data.design import Designs
from .._data.surfaces import fdata_on
from .._glm.penalised_terms import historical_estimate, surface_estimate
from .._glm.predictors import PredictorReader
from .._glm.terms import HistoricalTerm, SurfaceTerm
from .._guesses.screening import Findings
from .._stats.bands import Estimate
from .coefficients import EffectCurves
from .contrasts import Contrasts
from .model import Model

_MOST_BAND_POINTS, _LEAST_BAND_POINTS = 128, 20  # Along s.


class GeneralResults(BaseEstimator):
    """The fitted attributes, the effects and their bands."""

    _model: Model
    _designs: Designs
    _findings: Findings

    @property
    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self._model

    @property
    def _reader(self) -> PredictorReader:
        return self._fitted.features.reader

    @property
    def coef_(self) -> Any:
        """The surfaces on (s, t), historical ones included, or None without curves."""
        design = self._reader.designs.x
        make = EffectCurves(Contrasts(self._model)).surfaces
        return design.per_column(make, curves_only=True) if design.domains else None

    @property
    def concurrent_coef_(self) -> Any:
        """The curves β(t) that multiply x(t), laid out as ``coef_`` is, or None."""
        if not any("concurrent" in kinds for kinds in self._reader.kinds):
            return None
        make = partial(EffectCurves(Contrasts(self._model)).curves, kind="concurrent")
        return self._reader.designs.x.per_column(make, curves_only=True)

    @property
    def covariate_coef_(self) -> FDataBasis | None:
        """A named coefficient curve for each scalar or level, or None."""
        return EffectCurves(Contrasts(self._fitted)).covariates()

    @property
    def intercept_(self) -> FData:
        """μ(t), for uncentred predictors."""
        return EffectCurves(Contrasts(self._fitted)).intercept()

    def surface(self, response: int | str, predictor: int | str) -> FDataBasis:
        """Return all that a predictor curve's values at s do to a response at t.

        Parameters
        ----------
        response, predictor : int or str
            The variables, by index or name.

        Returns
        -------
        surface : FDataBasis
            One sample of ``coef_``. A concurrent effect is not part of it.
        """
        block = self._reader.designs.x.variable(
            predictor, "predictor", curves_only=True
        )
        return EffectCurves(Contrasts(self._model)).surfaces(block)[
            self._response_index(response)
        ]

    def effect(
        self,
        predictor: int | str,
        response: int | str = 0,
        kind: str | None = None,
        *,
        at: Mapping[Hashable, Any] | None = None,
    ) -> FDataBasis:
        """Return one term's effect on one response, in the data's units.

        With interactions or nonlinear terms it is the average marginal effect: the mean
        over the training samples of the prediction's slope, or of its step from the
        reference level. For counts and events it is on the link's scale.

        Parameters
        ----------
        predictor, response : int or str
            The variables, by index or name. A level is named as in ``"site=coast"``,
            or by its column if that has two levels.
        kind : {"surface", "concurrent", "historical"}, optional
            Needed only if the predictor has several.
        at : dict, default=None
            Settings of predictors that it interacts with, as in :meth:`mean_curve`.

        Returns
        -------
        effect : FDataBasis
            A curve for a scalar or a concurrent term, else a surface on (s, t).
        """
        variable, kind = self._effect(predictor, kind)
        k = self._response_index(response)
        block = self._reader.variables[variable]
        effects = EffectCurves(Contrasts(self._model, at))
        if kind in ("surface", "historical"):
            return effects.surfaces(block, [kind])[k]
        contrast = effects.contrasts.of_effect(variable, kind)
        self._model.check_estimable(contrast, f"The effect of {predictor!r}")
        return effects.curves(block, kind)[k]

    def effect_band(
        self,
        predictor: int | str,
        response: int | str = 0,
        kind: str | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        *,
        at: Mapping[Hashable, Any] | None = None,
    ) -> tuple[FDataGrid, FDataGrid]:
        """Return a confidence band for an effect.

        It lies about the least-squares estimate at each point, which :meth:`effect`
        smooths within the simultaneous 95% band. It allows for noise that is unequal or
        correlated along t, for groups or serial dependence, and for the bias of
        penalised terms. Where the data do not determine the effect, it is infinite.

        Parameters
        ----------
        predictor, response, kind, at
            As in :meth:`effect`.
        {level}
        simultaneous : bool, default=False
            Hold the whole effect at once, instead of each point on its own.

        Returns
        -------
        lower, upper : FDataGrid
        """
        self._check_band(level)
        variable, kind = self._effect(predictor, kind)
        k = self._response_index(response)
        with single_blas_thread():
            estimate, points = self._estimate(
                Contrasts(self._model, at), variable, kind, k
            )
        names = self._names(self._reader.variables[variable], k)
        names["argument_names"] = names["argument_names"][-len(points) :]
        lower, upper = estimate.band(level, simultaneous)
        return fdata_on(lower[None], points, **names), fdata_on(
            upper[None], points, **names
        )

    def _estimate(
        self, contrasts: Contrasts, variable: int, kind: str, response: int
    ) -> tuple[Estimate, list[Floats]]:
        """Return an effect with its errors, and the points along each of its axes."""
        model = self._model
        t, term = model.coefficients.grid, contrasts.linear_term(variable, kind)
        if not isinstance(term, SurfaceTerm | HistoricalTerm):
            return model.inference.effects(
                response, contrasts.of_effect(variable, kind)
            )[0], [t]
        s = _band_points(self._reader.variables[variable])
        given = response, contrasts.along_s(variable, kind, s)
        if isinstance(term, SurfaceTerm):
            return surface_estimate(model.fits[-1], model.units, term, *given), [s, t]
        times = np.unique(
            np.linspace(0, len(t) - 1, _MOST_BAND_POINTS).round().astype(np.intp)
        )
        return historical_estimate(model.fits[-1], model.units, term, *given, times), [
            s,
            t[times],
        ]

    def response_to(
        self, change: Any, level: float = 0.95, *, simultaneous: bool = False
    ) -> tuple[FDataGrid, FDataGrid, FDataGrid]:
        """Return how the responses change when the predictors do, with a band.

        This is often well determined where single effects are not. In a nonlinear model
        it is the mean over the training samples.

        Parameters
        ----------
        change : FData, number, dict or DataFrame
            What is added: curves like those of X, one number for all curves, or either
            by predictor. Other predictors stay as they are.
        {level}
        {simultaneous}

        Returns
        -------
        estimate, lower, upper : FDataGrid
            With a sample for each of `change`, and the responses as coordinates.
        """
        self._check_band(level)
        model, projection = self._fitted, self._reader.response.projection
        with single_blas_thread():
            contrasts = Contrasts(model).of_change(Change.read(change, self._designs.x))
            inference = model.inference
            values = EffectCurves(Contrasts(model)).on_grid(contrasts)
            bands = [
                [
                    estimate.band(level, simultaneous)
                    for estimate in inference.estimates(k, contrasts)
                ]
                for k in range(values.shape[2])
            ]
        estimate, lower, upper = (
            projection.on_grid(curves, model.coefficients.grid, None)
            for curves in (values, *np.transpose(bands, (2, 1, 3, 0)))
        )
        return estimate, lower, upper

    def partial_effect(
        self, predictor: int | str, response: int | str = 0, n_values: int = 25
    ) -> FDataGrid:
        """Return the mean response against a predictor's value.

        Each training sample's curve is shifted so that its mean over the domain is that
        value, and the other predictors stay as they are.

        Parameters
        ----------
        predictor, response : int or str
            The variables, by index or name.
        n_values : int, default=25
            How many values, from the predictor's 1% quantile to its 99% one.

        Returns
        -------
        effect : FDataGrid
            One surface on (value, t).
        """
        k, variable = self._response_index(response), self._variable(predictor)
        values, contrasts = Contrasts(self._model).of_levels(variable, n_values)
        means = EffectCurves(Contrasts(self._model)).on_grid(contrasts)[..., k]
        return self._against_values(means, values, variable, k)

    def partial_effect_band(
        self,
        predictor: int | str,
        response: int | str = 0,
        n_values: int = 25,
        level: float = 0.95,
        simultaneous: bool = False,
    ) -> tuple[FDataGrid, FDataGrid]:
        """Return a confidence band for :meth:`partial_effect`.

        Parameters
        ----------
        predictor, response, n_values
            As in :meth:`partial_effect`.
        level, simultaneous
            As in :meth:`effect_band`.

        Returns
        -------
        lower, upper : FDataGrid
        """
        self._check_band(level)
        k, variable = self._response_index(response), self._variable(predictor)
        with single_blas_thread():
            values, contrasts = Contrasts(self._model).of_levels(variable, n_values)
            estimate = self._model.inference.surface(k, contrasts)
        lower, upper = (
            self._against_values(limit, values, variable, k)
            for limit in estimate.band(level, simultaneous)
        )
        return lower, upper

    def _check_band(self, level: float = 0.95) -> None:
        check_is_fitted(self)
        check_level(level)
        self._findings.warn_if_widened()

    def _against_values(
        self, means: Floats, values: Floats, variable: int, response: int
    ) -> FDataGrid:
        block = self._reader.variables[variable]
        names = self._names(block, response)
        names["argument_names"] = str(block.names[0]), names["argument_names"][-1]
        return fdata_on(means[None], (values, self._model.coefficients.grid), **names)

    def _names(self, block: Block, response: int) -> dict[str, Any]:
        return surface_names(block, self._reader.response.part(response))

    def _response_index(self, response: Hashable) -> int:
        return find(response, self._reader.response.names, "response")

    def _variable(self, predictor: Hashable) -> int:
        design = self._reader.designs.x
        places = design.places(predictor, "predictor")
        if len(places) != 1:
            names = [design.names[place] for place in places]
            raise ValueError(
                f"{predictor!r} stands for {listing(names)}. Name one of those."
            )
        return places[0]

    def _kinds(self, variable: int) -> tuple[str, ...]:
        kinds = self._reader.kinds
        return kinds[variable] if variable < len(kinds) else ("scalar",)

    def _effect(self, predictor: Hashable, kind: str | None) -> tuple[int, str]:
        variable = self._variable(predictor)
        kinds = self._kinds(variable)
        if kind not in kinds and (kind is not None or len(kinds) > 1):
            raise ValueError(
                f"{self._designs.x.names[variable]!r} has the effects {list(kinds)}. "
                "Give one of them as kind."
            )
        return variable, kind or kinds[0]


def _band_points(block: Block) -> Floats:
    """Return the data's own points, unless they are too many or too few."""
    points = block.projection.points
    if _LEAST_BAND_POINTS <= len(points) <= _MOST_BAND_POINTS:
        return points
    return np.linspace(
        *block.space.domain, min(_MOST_BAND_POINTS, len(block.space.grid()))
    )
