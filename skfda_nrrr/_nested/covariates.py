"""The scalar covariates' coefficient curves: their weighting by groups, their smoothing
and their errors. All are those of the general model.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from skfda import FDataBasis, FDataGrid

from .._core.deferred import Deferred
from .._core.parameters import check_level
from .._core.scaling import Scaler, reciprocal
from .._core.spectrum import Spectrum
from .._core.threads import run_in_turn
from .._core.typing import Floats
from .._data.blocks import Block
from .._data.design import Designs
from .._data.images import OnPlane
from .._data.moments import Rows
from .._data.samples import Samples
from .._glm.inference import Inference
from .._glm.predictors import PredictorReader
from .._glm.random_effects import RandomEffects
from .._glm.smoothing import PenalisedColumns, PenaltySearch
from .._glm.specification import Specification
from .._glm.terms import ScalarTerm
from .._glm.training import Training, WorkingModel
from .._guesses.screening import Findings
from .._stats.bands import Estimate
from .._stats.units import Units
from .._stats.whitening import Whitening
from .solve.problem import LinearMap
from .training import Adjustment, NestedFit


def covariate_adjustment(
    designs: Designs,
    samples: Samples,
    rows: Rows,
    share: float,
    fit_intercept: bool,
    fit: LinearMap,
    smooths: bool,
) -> Adjustment:
    """The samples have this share of the weight of all that were fitted."""
    x, y, used = designs.x, designs.y.domains[0], samples.weights.used
    rows, weights = rows.take(used), samples.weights.relative[used]
    whitening = Whitening(np.sqrt(weights)[None, None])
    if samples.groups is not None:
        whitening = _working_model(designs, samples, fit_intercept).whitening
    constant = Spectrum.of(
        whitening(np.ones((1, int(fit_intercept), len(used))))[0]
    ).vectors

    def whitened(values: Floats) -> Floats:
        """Return (any, samples) values as independent rows, less their mean."""
        values = whitening(values[None])[0]
        return values - values @ constant.T @ constant

    features, smoothed = np.empty((0, len(used))), []
    for name, places in x.covariates.places:
        term = ScalarTerm.fit(
            x.scalars.start + places,
            rows.x,
            weights,
            fit_intercept,
            name=name,
            variables=(),
        )
        both = np.vstack([features, whitened(term.of_rows(rows.x))])
        # A column that repeats others would escape their smoothing.
        if len(Spectrum.of(both).axes) > len(Spectrum.of(features).axes):
            smoothed.append(
                PenalisedColumns(
                    np.arange(len(features), len(both)), np.ones((1, term.size))
                )
            )
            features = both
    scale = Scaler.fit if fit_intercept else Scaler.fit_about_zero
    covariates = rows.x[:, x.scalars.columns]
    scaler = scale(covariates, np.arange(covariates.shape[1]), weights)
    standard = np.linalg.lstsq(features.T, whitened(scaler(covariates).T).T)[0]
    from_effects = standard * scaler.sizes
    to_effects = scaler.gains[:, None] * np.linalg.pinv(standard, 1e-6)
    residuals = whitened((rows.y - fit.predict(rows.x)).T)
    steps = np.linalg.lstsq(features.T, residuals.T)[0] * (samples.groups is not None)
    shift = to_effects @ steps
    if not smooths:
        return Adjustment(shift, None)
    residuals = y.of((residuals - steps.T @ features).T).transpose(1, 2, 0)
    information = features @ features.T / share
    units = Units.labelled(samples.weights.units[used])
    correction = (
        units.count / max(units.count - len(features) - fit_intercept, 1) / share
    )
    roughness, maps = y.roughness * reciprocal(y.roughness.max()), []
    for errors, effects in zip(
        residuals, y.of(fit.covariate_coef + shift).swapaxes(0, 1), strict=True
    ):
        scores = units.sums(features[None], errors)
        right = (information @ from_effects @ effects).T
        search = PenaltySearch(
            information[None], right, correction * scores @ scores.mT, roughness
        )
        search.run(smoothed)
        maps.append(to_effects @ search.smoother() @ from_effects)
    return Adjustment(shift, np.concatenate(maps))


def covariate_estimates(
    designs: Designs,
    samples: Samples,
    rows: Rows,
    share: float,
    fit_intercept: bool,
    fit: LinearMap,
) -> tuple[Floats, list[Sequence[Estimate]]]:
    """Return points, and each response's estimates there, given a ridge on the curves.

    If the samples are only a share of all, the estimates are the fit's, and the errors
    are scaled down.
    """
    used, y = samples.weights.used, designs.y.domains[0]
    working = _working_model(designs, samples, fit_intercept)
    training = working.training
    features, points = training.features, training.observed.grid
    residuals = y.of(rows.y[used] - fit.predict(rows.x[used])) / training.scale[:, None]
    penalties = [np.ones(features.width("scalars"))] * len(y.names)
    if training.observed.is_sparse:
        fits = working.pointwise(working.design(), run_in_turn)
        penalties = [working.point_penalties(one.choice) for one in fits]
    inference = Inference(working, Units.of(training.given, residuals), penalties)
    contrasts = features.zeros(len(points), len(designs.x.scalars.names))
    for term in features.terms:
        if isinstance(term, ScalarTerm):
            columns = term.columns - designs.x.scalars.start
            contrasts.scalars[features.places[term], columns] = (
                term.axes * term.scaler.gains
            )
    estimates = [inference.effects(k, contrasts) for k in range(len(y.names))]
    points = (
        y.projection.points if isinstance(samples.y.curves[None], OnPlane) else points
    )
    if share < 1:
        values = y.space.values(y.of(fit.covariate_coef), points).transpose(2, 0, 1)
        estimates = [
            [
                replace(estimate, values=curve, errors=estimate.errors * np.sqrt(share))
                for estimate, curve in zip(*pair, strict=True)
            ]
            for pair in zip(estimates, values, strict=True)
        ]
    return points, list(estimates)


def _working_model(
    designs: Designs, samples: Samples, fit_intercept: bool
) -> WorkingModel:
    """Return the general model's, with a surface for each curve."""
    samples = samples.used()
    if isinstance(curves := samples.y.curves[None], OnPlane):
        pixels: Any = {
            None: curves.on_axes(tuple(designs.y.domains[0].projection.points))
        }
        samples = replace(samples, y=replace(samples.y, curves=pixels))
    reader = PredictorReader(designs, [("surface",)] * len(designs.x.curve_names))
    training = Training.of(reader, samples, fit_intercept)
    specification = Specification.of(None)
    table = specification.random_table(None, len(samples), samples.groups)
    grouping = specification.grouping(
        table, training.weights, samples.groups is not None
    )
    return WorkingModel.of(
        training, RandomEffects.weighting(grouping, training.clusters)
    )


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
        {level}
        {simultaneous}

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
