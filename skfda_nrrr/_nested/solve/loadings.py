"""V, U and the components as users read them: by their shares, with fixed signs."""

from typing import NamedTuple

import numpy as np

from ..._core.scaling import leading_signs, reciprocal
from ..._core.spectrum import ROUNDED_EIGENVALUE
from ..._core.typing import Floats, Ints
from .fit import Fit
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


def x_loadings(solver: Solver, fit: Fit) -> tuple[Floats, Floats]:
    """Return V (p, rx), in order on each domain, and the latent predictors' shares."""
    layout, v = solver.problem.layout, fit.point.v
    rows = np.arange(layout.n_predictors)
    lift = np.ones(layout.n_predictors)
    if not layout.scale:
        gains = solver.standardiser.x_gain / layout.x_units
        lift = np.maximum(1, gains[layout.x_firsts])
    rows = rows if fit.support is None else fit.support.variables
    solver, result = solver.restricted(fit.support), np.zeros((len(lift), len(v)))
    factor = np.linalg.qr(fit.y_factor.T, "r") @ fit.latents.spread(v, fit.point.b)
    parts, images, domains = [], [], []
    for k, part in enumerate(fit.latents.used):
        at, block = rows[part.variables], solver.block[part.functions, part.functions]
        span = np.linalg.qr((v[part.latents, part.variables] * lift[at]).T).Q
        curves = factor[:, part.columns].reshape(len(factor), len(at), -1)
        latent = span.T @ (curves * lift[at, None])
        axes = np.linalg.eigh(np.tensordot(latent @ block, latent, ((0, 2), (0, 2))))[1]
        result[at, part.latents] = span @ axes
        for column, effect in zip(
            (span @ axes).T, (axes.T @ latent).swapaxes(0, 1), strict=True
        ):
            mixed = (column / lift[at]) @ solver.problem.x[part.columns].reshape(
                len(at), -1
            )
            images.append((effect @ mixed.reshape(len(block), -1)).ravel())
            if not solver.problem.as_rows:
                alone = np.zeros_like(factor)
                alone[:, part.columns] = np.kron(column / lift[at], effect)
                parts.append(alone.ravel())
            domains.append(k)
    if not images:
        return result, np.empty(0)
    order, shares = _in_turn(
        np.array(images) @ np.array(parts or images).T, np.array(domains)
    )
    return result[:, order] * leading_signs(result[:, order]), shares


def _in_turn(products: Floats, domains: Ints) -> tuple[Ints, Floats]:
    """Order the parts of a sum, given their products, by what each explains of it after
    those before: a sequential sum of squares. Return the order, and those as shares.
    """
    order: list[int] = []
    shares, least = [], ROUNDED_EIGENVALUE * products.diagonal().max()
    for domain in domains:
        sizes = products.diagonal()
        gains = products.sum(axis=1) ** 2 * reciprocal(sizes * (sizes > least))
        is_open = (domains == domain) & ~np.isin(np.arange(len(domains)), order)
        order.append(k := int(np.argmax(np.where(is_open, gains, -1))))
        shares.append(gains[k])
        if sizes[k] > least:
            products = products - np.outer(products[k], products[k]) / sizes[k]
    return np.array(order), np.array(shares) * reciprocal(np.sum(shares))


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
