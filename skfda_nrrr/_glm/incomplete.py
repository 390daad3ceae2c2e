"""Fits of incomplete curves that use their covariance along t, so that values missing
at random (Rubin, 1976) bias nothing. The fit and the covariance are renewed in turn.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres
from sklearn.exceptions import ConvergenceWarning

from .._core.messages import warn
from .._core.spectrum import ROUNDED_EIGENVALUE
from .._core.typing import Floats
from .covariance import CurveCovariance, CurvePredictor
from .pointwise import NormalEquations
from .sections import PointDesign

_SETTLED = 0.25  # The mean squared change of the coefficients, in standard errors.
_TOLERANCE = 1e-3  # Of the correction, as a share of itself.


def learnt_covariance(design: PointDesign, response: int) -> CurveCovariance:
    """Return that of the residuals of generalised least squares in one section."""

    def fitted(covariance: CurveCovariance | None) -> Floats:
        along = () if covariance is None else [covariance] * (response + 1)
        equations = NormalEquations.of(replace(design, along=along), response, 1.0)
        return design.fitted(equations.solve(np.zeros((3, design.n_columns))))

    return _in_turn(design, response, fitted(None), fitted)[0]


def selection_bias(design: PointDesign, response: int, ridges: Floats) -> Floats:
    """Return what the gaps of a grid add to the (points, samples) fit at each point.

    With f for each sample's predicted residual curve, it is the fit of f where there
    are values, less its fit on all samples. For scalars, what is left is generalised
    least squares. Whole curves stay as they are. `ridges` has each column's.
    """
    observed = design.observed
    y, seen = (
        np.nan_to_num(observed.values[response]),
        ~np.isnan(observed.values[response]),
    )
    weights = None if observed.weights is None else np.where(seen, observed.weights, 1)
    whole = replace(design, observed=replace(observed, values=y[None], weights=weights))
    excess = _influence(design, response, ridges)
    plain = design.fitted(_times(excess, y))
    excess -= _influence(whole, 0, ridges)

    def fitted(covariance: CurveCovariance) -> Floats:
        predicted = CurvePredictor.of(covariance, observed, response, y.shape[1])

        def times(bias: Floats) -> Floats:
            bias = bias.reshape(design.coef_shape)
            return (bias - _times(excess, predicted(design.fitted(bias)))).ravel()

        right = _times(excess, predicted(y - plain)).ravel()
        operator = LinearOperator((right.size, right.size), times, dtype=np.float64)
        bias, n_failed = gmres(operator, right, rtol=_TOLERANCE, restart=50, maxiter=4)
        if n_failed:
            warn(
                "The allowance for the gaps in y did not converge. Leave out the "
                "points at which few samples have a value.",
                ConvergenceWarning,
            )
        return plain - design.fitted(bias.reshape(design.coef_shape))

    return plain - _in_turn(design, response, plain, fitted)[1]


def _in_turn(
    design: PointDesign,
    response: int,
    fitted: Floats,
    refit: Callable[[CurveCovariance], Floats],
) -> tuple[CurveCovariance, Floats]:
    observed, before = design.observed, np.inf
    y, weights = observed.values[response], observed.point_weights(response)
    weights = weights * observed.by_row(design.weights)
    while True:
        covariance = CurveCovariance.of(observed, response, y - fitted, design.weights)
        last, fitted = fitted, refit(covariance)
        change = np.sum(weights * (fitted - last) ** 2) / np.prod(design.coef_shape)
        variance = np.nansum(weights * (y - fitted) ** 2) / np.count_nonzero(weights)
        if not _SETTLED * variance < change < before / 2:
            return covariance, fitted
        before = change


def _influence(design: PointDesign, response: int, ridges: Floats) -> Floats:
    """Return the (points, columns, samples) weights of least squares."""
    weights = np.empty((*design.coef_shape, len(design.weights)))
    for sections in design.sections(response):
        columns, whitening = sections.columns, sections.whitening
        products = columns @ columns.mT
        floor = ROUNDED_EIGENVALUE * (np.einsum("spp->s", products).max() or 1.0)
        solved = np.linalg.inv(products + np.diag(ridges + floor)) @ columns
        weights[sections.part] = whitening.transposed(solved) * whitening.roots
    return weights


def _times(weights: Floats, values: Floats) -> Floats:
    return (weights @ values[..., None])[..., 0]
