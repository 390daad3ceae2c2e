"""Tests and bands for the terms that only a penalty determines: surfaces, historical
effects and bends.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.spectrum import Spectrum
from .._core.typing import Ints
from .._stats.bands import Estimate
from .._stats.joint import Integrated
from .._stats.scores import POOLED_UNITS
from .._stats.units import Units
from . import reml
from .features import Regressors
from .fit import CurveFit
from .inference import Inference
from .pointwise import NormalEquations, unit_scores
from .sections import spread
from .terms import RidgeTerm, Term
from .training import Training

# These bound the work of the nonlinear terms' tests: the terms times the responses
# times the points, and the evenly spread points that are always tested.
_MOST_POINT_TESTS, _LEAST_POINTS = 2048, 8
_DRAWS = 512  # They give the bias's standard deviation to 3%.


def integrated_tests(
    fit: CurveFit, units: Units, whole: Training, terms: Sequence[Term]
) -> list[Integrated]:
    """Test that each of some terms has no effect, given the linear fit's other terms.

    A term is tested in its √units leading directions, which do not depend on the
    responses. The terms are among those of `whole`.
    """
    count = whole.observed.n_sections
    if any(term.is_nonlinear for term in terms):
        n_tests = sum(t.is_nonlinear for t in whole.features.terms) * len(whole.scale)
        count = max(_MOST_POINT_TESTS // n_tests, _LEAST_POINTS)
    inference = Inference(fit.working, units, fit.point_penalties, most_points=count)
    tested = {term: _leading_directions(inference, whole, term) for term in terms}
    return inference.integrated_tests(tested)


def _leading_directions(inference: Inference, whole: Training, term: Term) -> Any:
    count, working = int(np.ceil(np.sqrt(inference.units.count))), inference.working
    features = whole.features_of(term)
    if term.block == "curves":
        order = np.argsort(term.profiles[0], kind="stable")[:count]  # The smoothest.
        if term.is_nonlinear:
            return features[spread(len(features), inference.most_points)][:, order]
        return working.training.features.columns(term)[order]
    rest, scalars = (working.whitening(k[None])[0] for k in (features, working.scalars))
    slopes = np.linalg.lstsq(scalars.T, rest.T)[0].T
    rest, features = rest - slopes @ scalars, features - slopes @ working.scalars
    if term.is_nonlinear:  # What the linear terms can mimic shows no bend.
        spectrum = working.partialled.spectrum
        kept = 1 - spectrum.shrinkage(inference.ridges.min())
        rest -= (rest @ spectrum.vectors.T * kept) @ spectrum.vectors
    # What the scalars fit but for rounding has no direction left.
    size = np.sum(rest**2) + np.sum((slopes @ scalars) ** 2)
    axes = np.pad(Spectrum.of(rest, size).axes, [(0, 1), (0, 0)])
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
        working = replace(
            fit.working, training=scaled, ridges=fit.working.ridges.copy()
        )
        design = working.design(0).leading(working.n_unpenalised)
        candidates = working.partialled.spectrum.ridges
        ridges, deviances = reml.likeliest_ridges(design, candidates, [response])
        if not deviances[0] >= lowest:
            best, lowest, working.ridges[:] = working, deviances[0], ridges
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
    design = working.design(ridge := working.ridges[response])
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
