"""V, U and the components as users read them: by their shares, with fixed signs."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._core.scaling import leading_signs, reciprocal
from ..._core.typing import Floats, Ints
from .fit import Candidate, Fit
from .solver import Solver


class Factors(NamedTuple):
    """The coefficient is x' y, in the data's units."""

    x: Floats
    y: Floats
    shares: Floats


def components(solver: Solver, fit: Fit, rank: int) -> Factors:
    """Return the fitted values' principal components. Their scores have variance 1."""
    axes, mixing = np.linalg.qr(fit.y_factor.T)
    x = mixing @ fit.x_factor
    sizes, rotation = np.linalg.eigh(solver.problem.score_products(x))
    sizes, rotation = np.maximum(sizes[::-1], 0), rotation[:, ::-1]
    y = axes @ rotation
    scale = np.sqrt(np.where(sizes > 0, sizes / solver.problem.weight, 1))
    scale = scale * leading_signs(y) if len(x) else scale
    found = solver.standardiser.restore((rotation / scale).T @ x, (y * scale).T)
    rows = [(0, max(rank - len(sizes), 0)), (0, 0)]  # The data may have fewer.
    shares = np.pad(sizes * reciprocal(sizes.sum()), rows[0])
    return Factors(np.pad(found.x_factor, rows), np.pad(found.y_factor, rows), shares)


def x_loadings(solver: Solver, fit: Fit, candidate: Candidate) -> tuple[Floats, Floats]:
    """Return V (p, rx), in order on each domain, and the latent predictors' shares."""
    layout, v = solver.problem.layout, fit.point.v
    rows = np.arange(layout.n_predictors)
    lift = np.ones(layout.n_predictors)
    if not layout.scale:
        gains = solver.standardiser.x_gain / layout.x_units
        lift = np.maximum(1, gains[layout.x_firsts])
    rows = rows if fit.support is None else fit.support.variables
    solver, result = solver.restricted(fit.support), np.zeros((len(lift), len(v)))
    if not len(v):
        return result, np.empty(0)
    factor = np.linalg.qr(fit.y_factor.T, "r") @ fit.latents.spread(v, fit.point.b)
    penalty, mixings, effects = np.sqrt(solver.penalty(candidate)), [], []
    for part in fit.latents.used:
        at, block = rows[part.variables], solver.block[part.functions, part.functions]
        span = np.linalg.qr((v[part.latents, part.variables] * lift[at]).T).Q
        curves = factor[:, part.columns].reshape(len(factor), len(at), -1)
        latent = span.T @ (curves * lift[at, None])
        axes = np.linalg.eigh(np.tensordot(latent @ block, latent, ((0, 2), (0, 2))))[1]
        result[at, part.latents] = span @ axes
        mixing = (span @ axes).T / lift[at]
        units = np.outer(np.linalg.norm(mixing, axis=1), penalty[part.functions])
        mixings.append((part, mixing, units))
        effects.append((axes.T @ latent).transpose(1, 2, 0) * units[..., None])

    def mixed(matrix: Floats) -> Floats:
        return np.vstack(
            [
                (mixing @ matrix[part.columns].reshape(part.sizes[0], -1)).reshape(
                    units.size, -1
                )
                / units.reshape(-1, 1)
                for part, mixing, units in mixings
            ]
        )

    root = mixed(solver.problem.x)
    if not solver.problem.as_rows:
        sizes, axes = np.linalg.eigh(mixed(root.T))
        root = axes * np.sqrt(np.maximum(sizes, 0))
    values = [root[p.latent_columns].reshape(*u.shape, -1) for p, _, u in mixings]
    order, shares = _in_turn(values, effects)
    return result[:, order] * leading_signs(result[:, order]), shares


def _in_turn(values: list[Floats], effects: list[Floats]) -> tuple[Ints, Floats]:
    """Order each domain's latent predictors by forward selection, in a regression with
    a ridge of 1. Return the order, and the sequential sums of squares as shares.

    `values` are (latents, functions, samples), and `effects` (..., responses).
    """
    order: list[int] = []
    sums = []
    for k, n_latents in enumerate(map(len, values)):
        left = list(range(len(order), len(order) + n_latents))
        while left:
            z, b = values[k], effects[k]
            fitted = sum(
                map(partial(np.tensordot, axes=((0, 1),) * 2), values, effects)
            )
            grams, products = z @ z.mT + np.eye(z.shape[1]), z @ fitted + b
            gains = np.sum(products * np.linalg.solve(grams, products), axis=(1, 2))
            order.append(left.pop(best := int(gains.argmax())))
            sums.append(gains[best])
            _, sizes, axes = np.linalg.svd(z[best], full_matrices=False)
            taken = (1 - (1 + sizes**2) ** -0.5)[:, None] * axes
            values[k], effects[k] = np.delete(z, best, 0), np.delete(b, best, 0)
            values = [one - one @ axes.T @ taken for one in values]
    return np.array(order), np.array(sums) * reciprocal(np.sum(sums))


def y_loadings(solver: Solver, fit: Fit) -> tuple[Floats, Floats]:
    """Return U (d, ry) in order, and the latent responses' shares."""
    layout = solver.problem.layout
    if not len(fit.point.b):
        return np.empty((layout.n_responses, 0)), np.empty(0)
    u = fit.point.u.T if len(fit.point.u) else np.eye(layout.n_responses)
    latent = u.T @ fit.y_factor.reshape(-1, layout.n_responses, layout.y.dim)
    weighted = np.tensordot(solver.problem.score_products(fit.x_factor), latent, axes=1)
    sizes, rotation = np.linalg.eigh(np.tensordot(weighted, latent, ((0, 2), (0, 2))))
    u, sizes = u @ rotation[:, ::-1], np.maximum(sizes[::-1], 0)
    return u * leading_signs(u), sizes * reciprocal(sizes.sum())
