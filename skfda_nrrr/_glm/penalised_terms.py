"""Tests and bands for the terms that only a penalty determines: surfaces, historical
effects and bends.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints
from .._stats.bands import Estimate
from .._stats.joint import Integrated
from .._stats.scores import POOLED_UNITS
from .._stats.units import Units
from . import reml
from .features import Regressors
from .fit import CurveFit
from .inference import Inference
from .pointwise import NormalEquations, unit_scores
from .terms import RidgeTerm, Term
from .training import Training

_DRAWS = 512  # They give the bias's standard deviation to 3%.


def integrated_tests(
    fit: CurveFit, units: Units, whole: Training, terms: Sequence[Term]
) -> Iterator[Integrated]:
    """Test that each of some terms has no effect, given the linear fit's other terms.

    Its √units leading directions, which do not depend on the responses, take its place
    without a penalty. The terms are among those of `whole`.
    """
    working, full = fit.working, Inference(fit.working, units, fit.point_penalties)
    for term in terms:
        null = full
        if not term.is_nonlinear:
            null = replace(
                full, working=replace(working, training=working.training.without(term))
            )
        yield null.test_of_adding(_leading_directions(null, whole, term))


def _leading_directions(null: Inference, whole: Training, term: Term) -> Floats:
    """Return a term's (sections or 1, directions, rows) features."""
    count, working = int(np.ceil(np.sqrt(null.units.count))), null.working
    features = whole.features_of(term)
    if term.block == "curves":
        order = np.argsort(term.profiles[0], kind="stable")  # From smooth to rough.
        return features[:, order[:count]]
    rest, scalars = (
        working.whitening(columns[None])[0] for columns in (features, working.scalars)
    )
    rest -= np.linalg.lstsq(scalars.T, rest.T)[0].T @ scalars
    if term.is_nonlinear:  # What the linear terms can mimic shows no bend.
        spectrum = null.partialled.spectrum
        kept = 1 - spectrum.shrinkage(null.ridges.min())
        rest -= (rest @ spectrum.vectors.T * kept) @ spectrum.vectors
    axes = np.pad(Spectrum.of(rest).axes, [(0, 1), (0, 0)])
    axes = axes[: np.clip(len(axes) - 1, 1, count)]
    return whole.observed.by_row(axes @ features)[None]


def surface_estimate(
    fit: CurveFit, units: Units, term: RidgeTerm, response: int, contrasts: Regressors
) -> Estimate:
    """Return a surface with its errors, under the likeliest smoothness along s.

    Where the predictor barely varies, the band is the prior's. So the prior's decay is
    learnt from the directions that the data do determine (Szabó, van der Vaart and van
    Zanten, 2015), and the term gets at least an even share of the variance.
    """
    training, place, lowest = fit.training, fit.training.features.places[term], np.inf
    learnt = (
        fit.surfaces.prior.feature_weights
        if fit.surfaces
        else np.ones(len(contrasts.surfaces))
    )
    for part in term.parts[1:]:
        roots = np.sqrt(learnt)[:, None]
        roots[place, 0] = np.sqrt(len(term.parts) * part * max(learnt[place].mean(), 1))
        surfaces = roots * training.regressors.surfaces
        scaled = replace(
            training, regressors=training.regressors._replace(surfaces=surfaces)
        )
        working = replace(fit.working, training=scaled)
        partialled = working.partialled()
        design = working.design(partialled, 0).leading(working.n_unpenalised)
        ridges, deviances = reml.likeliest_ridges(
            design, partialled.spectrum.ridges, [response]
        )
        if not deviances[0] >= lowest:
            lowest = deviances[0]
            best = replace(working, ridges=ridges.repeat(len(working.ridges)))
            scaled_contrasts = contrasts._replace(surfaces=roots * contrasts.surfaces)
    inference = Inference(best, units, fit.point_penalties, False)
    return inference.surface(response, scaled_contrasts)


def historical_estimate(
    fit: CurveFit,
    units: Units,
    term: Term,
    response: int,
    contrasts: Regressors,
    times: Ints,
) -> Estimate:
    """Return a historical effect at some points of the grid, with the errors of the
    smoothed fit itself. At one point alone it is barely determined.
    """
    working, training, smoothed = fit.working, fit.training, fit.pointwise[response]
    design = working.design(working.partialled(), ridge := working.ridges[response])
    equations = NormalEquations.of(design, response, ridge)
    weights = smoothed.choice.weights.copy()
    # As for surfaces, half of the smoothest feature is fitted.
    columns = training.features.columns(term)
    information = equations.at_each_frequency()[0, columns[0], columns[0]]
    weights[:, columns] *= min(1, information / weights[0, columns[0]])
    coef = equations.solve(weights)
    bias = equations.curvature.prior_root(weights, _DRAWS)
    squares = np.sum(smoothed.coef * equations.slope(smoothed.coef), axis=0)
    for other in working.smoothed():
        size = squares[other.columns].sum() / max(
            smoothed.choice.df[other.columns].sum(), 1
        )
        bias[:, other.columns] *= np.sqrt(max(size, smoothed.choice.price / 2))
    pooled = units.pooled(POOLED_UNITS)
    scores = unit_scores(design, response, ridge, coef, working.n_unpenalised, pooled)
    fitted = smoothed.choice.df[working.n_unpenalised :].sum() / len(coef)
    scores *= np.sqrt(units.count / max(units.count - fitted, 1))
    both = np.dstack([coef, equations.solve(weights, np.dstack([scores, bias]))])
    flat = both[:, len(design.scalars) :].reshape(len(both), -1)
    curves = training.observed.on_grid(flat)[times].reshape(
        len(times), -1, both.shape[2]
    )
    values = (contrasts.curves[times].mT @ curves).swapaxes(0, 1) * training.scale[
        response
    ]
    return Estimate.of(values[..., 0], values[..., 1:], units.count - 1)
