"""V and U as users read them: ordered by importance, with fixed signs."""

import numpy as np

from ..._core.scaling import leading_signs
from ..._core.typing import Floats
from .fit import Fit
from .layout import Part
from .solver import Solver


def x_loadings(solver: Solver, fit: Fit) -> Floats:
    """Return V (p, rx). On each domain, it is ordered by the size of each latent
    predictor's part of the fitted values.
    """
    layout, v = solver.problem.layout, fit.point.v
    kept = slice(None) if fit.support is None else fit.support.variables
    lift = np.ones(layout.n_predictors)
    if not layout.scale:
        gains = solver.standardiser.x_gain / layout.x_units
        lift = np.maximum(1, gains[layout.x_firsts])
    restricted, result = solver.restricted(fit.support), np.zeros((len(lift), len(v)))
    rows = np.arange(len(lift))[kept]
    for part in fit.latents.used:
        at = rows[part.variables]
        result[at, part.latents] = _on_domain(restricted, fit, part, lift[at])
    return result


def _on_domain(solver: Solver, fit: Fit, part: Part, lift: Floats) -> Floats:
    v = np.linalg.qr((fit.point.v[part.latents, part.variables] * lift).T).Q
    factor = fit.latents.spread(fit.point.v, fit.point.b)
    curves = factor[:, part.columns].reshape(len(factor), len(lift), -1) * lift[:, None]
    y_products = fit.y_factor @ fit.y_factor.T

    latent, block = v.T @ curves, solver.block[part.functions, part.functions]
    weighted = np.tensordot(y_products, latent @ block, axes=1)
    v = v @ np.linalg.eigh(np.tensordot(weighted, latent, ((0, 2), (0, 2))))[1][:, ::-1]
    sizes, alone = [], np.zeros_like(factor)
    for column in v.T:
        by_latent = (column / lift)[:, None] * (column @ curves)[:, None]
        alone[:, part.columns] = by_latent.reshape(len(by_latent), -1)
        sizes.append(np.vdot(solver.problem.score_products(alone), y_products))
    v = v[:, np.argsort(np.negative(sizes), kind="stable")]
    return v * leading_signs(v)


def y_loadings(solver: Solver, fit: Fit) -> Floats:
    """Return U (d, ry), ordered by the size of each fitted latent response."""
    layout = solver.problem.layout
    if not len(fit.point.b):
        return np.empty((layout.n_responses, 0))
    u = fit.point.u.T if len(fit.point.u) else np.eye(layout.n_responses)
    latent = u.T @ fit.y_factor.reshape(-1, layout.n_responses, layout.y.dim)
    weighted = np.tensordot(solver.problem.score_products(fit.x_factor), latent, axes=1)
    rotation = np.linalg.eigh(np.tensordot(weighted, latent, ((0, 2), (0, 2))))[1]
    u = u @ rotation[:, ::-1]
    return u * leading_signs(u)
