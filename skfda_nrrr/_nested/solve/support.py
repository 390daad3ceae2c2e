"""Which predictors to keep: a forward selection, and exchanges that improve on it."""

import numpy as np

from ..._core.scaling import reciprocal
from ..._core.typing import Bools, Floats, Ints
from .fit import Fit
from .problem import Problem

_MOST_STEPS = 24  # The rest are ranked by what each would add to these.
_MOST_DIRECTIONS = 32  # Of the responses.
_RIDGE = 0.02  # As a share of a predictor's variance.
# A loss is overrated where other predictors can stand in, so less is worth a try.
_WORTH_A_TRY = 0.5


def forward_order(problem: Problem, n_steps: int) -> Ints:
    """Order the predictors, each time taking the one whose own surfaces explain most
    of what the earlier ones leave, beyond what chance would.
    """
    layout, x = problem.layout, problem.x
    parts, p = layout.latents().parts, layout.n_predictors
    cross = problem.y
    if problem.as_rows:
        is_wide = len(cross) < cross.shape[1]  # Then n axes hold all of Y.
        cross = x @ (np.linalg.qr(cross.T).R.T if is_wide else cross)
    cross = cross @ np.linalg.eigh(cross.T @ cross).eigenvectors[:, -_MOST_DIRECTIONS:]
    sizes = np.hstack([np.trace(block, axis1=1, axis2=2) for block in problem.blocks])
    ridges = np.where(sizes > 0, _RIDGE * sizes, 1.0)
    grams = [
        block + ridges[part.variables, None, None] * np.eye(block.shape[1])
        for block, part in zip(problem.blocks, parts, strict=True)
    ]
    order: list[int] = []
    taken = np.empty((0, layout.n_x))  # The columns' products with the taken scores.
    while True:
        gains, df, is_open = np.empty(p), np.empty(p), np.ones(p, dtype=bool)
        for gram, part in zip(grams, parts, strict=True):
            of_part = cross[part.columns].reshape(*gram.shape[:2], -1)
            inverse, at = np.linalg.inv(gram), part.variables
            gains[at] = np.einsum("pjk,pjk->p", inverse @ of_part, of_part)
            df[at] = gram.shape[1] - ridges[at] * np.trace(inverse, axis1=1, axis2=2)
        is_open[order] = False
        # Most predictors gain what noise does, which gives its level.
        chance = np.quantile((gains * reciprocal(df))[is_open], 0.25)
        scores = np.where(sizes > 0, gains - chance * df, -np.inf)
        rest = np.flatnonzero(is_open)[np.argsort(-scores[is_open], kind="stable")]
        if len(order) + 1 >= min(n_steps, _MOST_STEPS, p):
            return np.array([*order, *rest], dtype=np.intp)

        order.append(best := int(rest[0]))
        columns, domain = layout.x_variables == best, layout.x_domains[best]
        gram = grams[domain][best - parts[domain].variables.start]
        whitener = np.linalg.inv(np.linalg.cholesky(gram))
        products = x[columns] @ x.T if problem.as_rows else x[columns]
        new = whitener @ (products - taken[:, columns].T @ taken)
        cross -= new.T @ (whitener @ cross[columns])
        new[:, columns], taken = 0, np.vstack([taken, new])
        for gram, part in zip(grams, parts, strict=True):
            of_part = new.T[part.columns].reshape(*gram.shape[:2], -1)
            gram -= of_part @ of_part.mT
        taken[:, columns] = 0


def exchanged(
    problem: Problem, penalty: Floats, fit: Fit, is_eligible: Bools
) -> Ints | None:
    """Return a fit's predictors with one exchanged, if that may explain more.

    Given the latent surfaces, a predictor costs only its row of V. So this finds weak
    ones that could not pay for surfaces of their own.
    """
    assert fit.support is not None
    kept, point, layout = fit.support.variables, fit.point, problem.layout
    weight = point.a @ point.a.T
    slope = fit.y_factor @ problem.y.T - weight @ fit.x_factor @ problem.x
    slope = slope @ problem.x.T if problem.as_rows else slope
    gains, losses = np.zeros(layout.n_predictors), np.zeros(len(kept))
    for whole, part, blocks in zip(
        layout.latents().parts, fit.latents.parts, problem.blocks, strict=True
    ):
        _, rank, dim = part.sizes
        if not rank:
            continue
        b = point.b[:, part.latent_columns]
        usage = (b.T @ weight @ b).reshape(rank, dim, rank, dim)
        curvatures = np.tensordot(
            blocks + np.diag(penalty[part.functions]), usage, ((1, 2), (1, 3))
        )
        curvatures += (1e-9 * curvatures.max() + 1e-150) * np.eye(rank)
        slopes = np.tensordot(
            slope[:, whole.columns].reshape(len(b), -1, dim),
            b.reshape(len(b), rank, dim),
            ((0, 2), (0, 2)),
        )
        rows = np.linalg.solve(curvatures, slopes[..., None])[..., 0]
        gains[whole.variables] = np.sum(rows * slopes, axis=1)
        v = point.v[part.latents, part.variables].T
        of_kept = curvatures[kept[part.variables] - whole.variables.start]
        losses[part.variables] = np.einsum("pk,pkl,pl->p", v, of_kept, v)
    gains[kept], gains[~is_eligible] = 0, 0
    if gains.max() <= _WORTH_A_TRY * losses.min():
        return None
    return np.sort(np.append(np.delete(kept, losses.argmin()), gains.argmax()))
