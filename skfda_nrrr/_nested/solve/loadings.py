"""V and U as users read them: ordered by importance, with fixed signs."""

import numpy as np

from ..._core.scaling import leading_signs
from ..._core.typing import Floats
from .solver import Fit, Solver


def x_loadings(solver: Solver, fit: Fit) -> Floats:
    """Return V (p, rx), ordered by the size of each latent predictor's part of the
    fitted values.
    """
    problem, layout = solver.problem, solver.problem.layout
    if not len(fit.point.b):
        return np.empty((layout.n_predictors, 0))
    if not layout.shares_domain:
        return np.eye(layout.n_predictors)
    lift = np.ones(layout.n_predictors)
    if not layout.scale:
        lift = np.maximum(1, solver.standardiser.x_gain[:: layout.x_dim])
    v = np.linalg.qr((fit.point.v * lift).T).Q
    curves = fit.x_factor.reshape(-1, layout.n_predictors, layout.x_dim) * lift[:, None]
    y_products = fit.y_factor @ fit.y_factor.T

    latent = v.T @ curves
    weighted = np.tensordot(y_products, latent @ solver.block, axes=1)
    v = v @ np.linalg.eigh(np.tensordot(weighted, latent, ((0, 2), (0, 2))))[1][:, ::-1]
    sizes = []
    for column in v.T:
        part = (column / lift)[:, None] * (column @ curves)[:, None]
        products = problem.score_products(part.reshape(len(part), -1))
        sizes.append(np.vdot(products, y_products))
    v = v[:, np.argsort(np.negative(sizes), kind="stable")]
    return v * leading_signs(v)


def y_loadings(solver: Solver, fit: Fit) -> Floats:
    """Return U (d, ry), ordered by the size of each fitted latent response."""
    layout = solver.problem.layout
    if not len(fit.point.b):
        return np.empty((layout.n_responses, 0))
    u = fit.point.u.T if len(fit.point.u) else np.eye(layout.n_responses)
    latent = u.T @ fit.y_factor.reshape(-1, layout.n_responses, layout.y_dim)
    weighted = np.tensordot(solver.problem.score_products(fit.x_factor), latent, axes=1)
    rotation = np.linalg.eigh(np.tensordot(weighted, latent, ((0, 2), (0, 2))))[1]
    u = u @ rotation[:, ::-1]
    return u * leading_signs(u)
