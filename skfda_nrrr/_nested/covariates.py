"""The scalar covariates' coefficient curves: their smoothing, and their errors.

Both are those of the general model.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.scaling import Scaler, reciprocal
from .._core.spectrum import Spectrum
from .._core.typing import Floats
from .._data.design import Designs
from .._data.images import OnPlane
from .._data.moments import Rows
from .._data.samples import Samples
from .._linear.inference import Inference
from .._linear.predictors import PredictorReader
from .._linear.smoothing import PenalisedColumns, PenaltySearch
from .._linear.terms import ScalarTerm
from .._linear.training import Training, WorkingModel
from .._stats.bands import Estimate
from .._stats.units import Units
from .solve.problem import LinearMap


def covariate_smoother(
    designs: Designs,
    samples: Samples,
    rows: Rows,
    share: float,
    fit_intercept: bool,
    fit: LinearMap,
) -> Floats:
    """Return the (y's columns, covariates, covariates) maps to the smoothed effects.

    The samples have this share of the weight of all that were fitted.
    """
    x, y, used = designs.x, designs.y.domains[0], samples.weights.used
    rows, weights = rows.take(used), samples.weights.values[used]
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
        both = np.vstack([features, term.of_rows(rows.x) * np.sqrt(weights)])
        # A column that repeats others would escape their smoothing.
        if len(Spectrum.of(both).axes) > len(Spectrum.of(features).axes):
            smoothed.append(
                PenalisedColumns(
                    np.arange(len(features), len(both)), np.ones((1, term.size))
                )
            )
            features = both
    scale, covariates = (
        Scaler.fit if fit_intercept else Scaler.fit_about_zero,
        rows.x[:, x.scalars.columns],
    )
    scaler = scale(covariates, np.arange(covariates.shape[1]), weights)
    standard = np.linalg.lstsq(
        features.T, scaler(covariates) * np.sqrt(weights)[:, None]
    )[0]
    from_effects, to_effects = (
        standard * scaler.sizes,
        scaler.gains[:, None] * np.linalg.pinv(standard, 1e-6),
    )
    information, units = (
        features @ features.T / share,
        Units.labelled(samples.units[used]),
    )
    residuals = y.of(
        (rows.y - fit.predict(rows.x)) * np.sqrt(weights)[:, None]
    ).transpose(1, 2, 0)
    correction = (
        units.count / max(units.count - len(features) - fit_intercept, 1) / share
    )
    roughness, maps = y.roughness * reciprocal(y.roughness.max()), []
    for own, effects in zip(
        residuals, y.of(fit.covariate_coef).swapaxes(0, 1), strict=True
    ):
        scores = units.sums(features[None], own)
        right = (information @ from_effects @ effects).T
        search = PenaltySearch(
            information[None], right, correction * scores @ scores.mT, roughness
        )
        search.run(smoothed)
        maps.append(to_effects @ search.smoother() @ from_effects)
    return np.concatenate(maps)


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
    if is_image := isinstance(curves := samples.y.curves[None], OnPlane):
        pixels: Any = {None: curves.on_axes(tuple(y.projection.points))}
        samples = replace(samples, y=replace(samples.y, curves=pixels))
    reader = PredictorReader(designs, [("surface",)] * len(designs.x.curve_names))
    training = Training.of(reader, samples.used(), fit_intercept)
    features, points = training.features, training.observed.grid
    residuals = y.of(rows.y[used] - fit.predict(rows.x[used])) / training.scale[:, None]
    penalties = [np.ones(features.width("scalars"))] * len(y.names)
    inference = Inference(
        WorkingModel.of(training, None),
        Units.of(training.labels, residuals, training.in_order),
        penalties,
    )
    contrasts = features.zeros(len(points), len(designs.x.scalars.names))
    for term in features.terms:
        if isinstance(term, ScalarTerm):
            columns = term.columns - designs.x.scalars.start
            contrasts.scalars[features.places[term], columns] = (
                term.axes * term.scaler.gains
            )
    estimates = [inference.effects(k, contrasts) for k in range(len(y.names))]
    points = y.projection.points if is_image else points
    if share < 1:
        values = y.space.values(y.of(fit.covariate_coef), points).transpose(2, 0, 1)
        estimates = [
            [
                replace(own, values=curve, errors=own.errors * np.sqrt(share))
                for own, curve in zip(*pair, strict=True)
            ]
            for pair in zip(estimates, values, strict=True)
        ]
    return points, list(estimates)
