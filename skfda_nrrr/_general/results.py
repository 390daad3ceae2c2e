"""The effects of a fitted general model, as scikit-fda objects, and their bands."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from skfda import FDataBasis, FDataGrid
from skfda.representation import FData
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._core.names import find
from .._core.parameters import check_level
from .._core.threads import single_blas_thread
from .._core.typing import Floats
from .._data.blocks import Block, surface_names
from .._data.changes import Change
from .coefficients import Coefficients
from .model import Model
from .terms import Term
from .uncertainty import EffectErrors

_BAND_POINTS = 128
_AVERAGED_SAMPLES = 300  # A nonlinear response to a change is the mean over so many.


class GeneralResults(BaseEstimator):
    """The fitted attributes, the effects and their bands."""

    _model: Model

    @property
    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self._model

    @property
    def _coefficients(self) -> Coefficients:
        return Coefficients(self._fitted)

    @property
    def coef_(self) -> Any:
        """The surfaces on (s, t), historical ones included, or None without curves."""
        design = self._fitted.features.designs.x
        return (
            design.per_column(self._coefficients.surfaces, curves_only=True)
            if design.domains
            else None
        )

    @property
    def concurrent_coef_(self) -> Any:
        """The curves β(t) that multiply x(t), laid out as ``coef_`` is, or None."""
        features = self._fitted.features
        if not any("concurrent" in kinds for kinds in features.kinds):
            return None
        return features.designs.x.per_column(
            self._coefficients.concurrent, curves_only=True
        )

    @property
    def covariate_coef_(self) -> FDataBasis | None:
        """A named coefficient curve for each scalar or level, or None."""
        return self._coefficients.covariates()

    @property
    def intercept_(self) -> FData:
        """μ(t), for uncentred predictors."""
        return self._coefficients.intercept()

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
        features = self._fitted.features
        block = features.designs.x.variable(predictor, "predictor", curves_only=True)
        return self._coefficients.surfaces(block)[self._response_index(response)]

    def effect(
        self, predictor: int | str, response: int | str = 0, kind: str | None = None
    ) -> FDataBasis:
        """Return one term's effect on one response, in the data's units.

        Parameters
        ----------
        predictor, response : int or str
            The variables, by index or name. A level is named as in ``"site=coast"``,
            or by its column if that has two levels.
        kind : {"surface", "concurrent", "historical"}, optional
            Needed only if the predictor has several.

        Returns
        -------
        effect : FDataBasis
            A curve for a scalar or a concurrent term, else a surface on (s, t).
        """
        term = self._term(predictor, kind)
        return self._coefficients.of_term(term)[self._response_index(response)]

    def effect_band(
        self,
        predictor: int | str,
        response: int | str = 0,
        kind: str | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
    ) -> tuple[FDataGrid, FDataGrid]:
        """Return a confidence band for an effect.

        It allows for the bias of the penalties, for noise that is correlated along t or
        unequal, and for groups or serial dependence.

        Parameters
        ----------
        predictor, response, kind
            As in :meth:`effect`.
        level : float, default=0.95
            The coverage.
        simultaneous : bool, default=False
            Hold the whole effect at once, instead of each point on its own.

        Returns
        -------
        lower, upper : FDataGrid
        """
        check_level(level)
        term, k = self._term(predictor, kind), self._response_index(response)
        features, coefficients = self._model.features, self._coefficients
        assert term.variable is not None
        blocks = [features.variables[term.variable], features.response]
        blocks = blocks if term.kind in ("surface", "historical") else blocks[1:]
        points = [
            _band_points(block, _BAND_POINTS * 8 // 8 ** (len(blocks) - 1))
            for block in blocks
        ]
        with single_blas_thread():
            errors = self._errors.of(k, coefficients.evaluator(term, k, points))
        like = coefficients.of_term(term)[k]
        names = {
            "sample_names": like.sample_names,
            "argument_names": like.argument_names,
        }
        lower, upper = errors.band(level, simultaneous)
        return FDataGrid(lower[None], points, **names), FDataGrid(
            upper[None], points, **names
        )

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
        level : float, default=0.95
            The coverage.
        simultaneous : bool, default=False
            Hold each whole curve at once, instead of each point on its own.

        Returns
        -------
        estimate, lower, upper : FDataGrid
            With a sample for each of `change`, and the responses as coordinates.
        """
        check_level(level)
        model, features = self._fitted, self._fitted.features
        read, projection = (
            Change.read(change, features.designs.x),
            features.response.projection,
        )
        count = _AVERAGED_SAMPLES if features.nonlinear else 1
        base = model.training.predictors.take(
            slice(None, None, -(-len(model.training.y) // count))
        )
        results = np.empty(
            (3, read.n_samples, len(projection.points), len(model.training.scale))
        )
        with single_blas_thread():
            for sample, k in np.ndindex(read.n_samples, results.shape[3]):
                changed = features.changed(base, read, sample)
                errors = self._errors.of(
                    k, self._coefficients.difference(base, changed, k)
                )
                results[:, sample, :, k] = (
                    errors.estimate,
                    *errors.band(level, simultaneous),
                )
        estimate, lower, upper = (
            projection.on_grid(own, projection.points, None) for own in results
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
        model, k = self._fitted, self._response_index(response)
        features, variable = model.features, self._variable(predictor)
        block, points = (
            features.variables[variable],
            features.response.projection.points,
        )
        unit = Change(features.designs.x, {variable: np.ones(1)}, 1).rows()[0]
        levels = model.training.predictors.rows @ unit / (unit @ unit)
        few = slice(None, None, -(-len(levels) // 100))
        base = model.training.predictors.take(few)
        low, high = np.quantile(levels, [0.01, 0.99])
        values = np.linspace(low, high, n_values)
        means = []
        for value in values:
            change = Change(
                features.designs.x, {variable: value - levels[few]}, len(base.rows)
            )
            predicted = model.values(
                features.changed(base, change, slice(None)), points
            )
            means.append(predicted[..., k].mean(axis=0))
        names = surface_names(block, features.response.part(k))
        names["argument_names"] = str(block.names[0]), names["argument_names"][-1]
        return FDataGrid(np.array(means)[None], (values, points), **names)

    def _typical_change(self, variable: int) -> float:
        """Return a predictor's standard deviation, or 1 for a level or a flag."""
        features, rows = self._model.features, self._model.training.predictors.rows
        block, gain = features.variables[variable], features.gain(variable)
        is_flag = not block.projections and np.isin(rows[:, block.start], [0, 1]).all()
        return 1 / gain if gain and not is_flag else 1.0

    @cached_property
    def _errors(self) -> EffectErrors:
        return EffectErrors(self._model)

    def _response_index(self, response: Hashable) -> int:
        return find(response, self._fitted.features.response.names, "response")

    def _variable(self, predictor: Hashable) -> int:
        design = self._fitted.features.designs.x
        places = design.places(predictor, "predictor")
        if len(places) != 1:
            names = [design.names[place] for place in places]
            raise ValueError(f"{predictor!r} stands for {names}. Name one of those.")
        return places[0]

    def _term(self, predictor: Hashable, kind: str | None) -> Term:
        variable, (free, tied) = (
            self._variable(predictor),
            self._model.features.terms(True),
        )
        own = {t.kind: t for t in (*free.terms, *tied.terms) if t.variable == variable}
        if kind not in own and (kind is not None or len(own) > 1):
            raise ValueError(
                f"{next(iter(own.values())).name!r} has the effects {list(own)}. Give "
                "one of them as kind."
            )
        return own[kind or next(iter(own))]


def _band_points(block: Block, most: int) -> Floats:
    """Return the data's own points, unless they are too many or too few."""
    points = block.projection.points
    if 20 <= len(points) <= most:
        return points
    return np.linspace(*block.space.domain, min(most, len(block.space.grid())))
