"""The solver's iterations.

The fit maximises the penalised sum of squares that C = (V ⊗ I) B A' explains, where
A lies in the span of U ⊗ I. For a given V, exact steps alternate between B and
(U, A). V itself follows L-BFGS, preconditioned by its own normal equations.

Every factor is stored transposed, and columns run variable after variable. V is
block-diagonal, with a block for each domain.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import inner_kernel, kernel
from ..._core.linear_kernels import (
    Span,
    cholesky,
    combined,
    copied,
    empty,
    gram_of,
    inner,
    leading_eigenvectors,
    orthonormalise,
    part,
    place,
    product,
    product_into,
    product_transposed,
    reshaped,
    scale_row,
    scaled_columns,
    shift_diagonal,
    solve,
    trace,
    transposed,
    unfolded,
    zeros,
)
from ..._core.typing import Floats, Ints

LOOSE_TOL = 1e-3  # Enough to rank candidates.
_MEMORY = 12
_MAX_SWEEPS = 40
_MAX_SHORTENINGS = 6
_LONGEST_MOVE = 10.0  # V has rows of length 1.
# Gains below this share of |Y|² are rounding errors.
_ROUNDING = 2e-15


class Objective(NamedTuple):
    """A `Problem` with its penalties."""

    as_rows: bool
    x: Floats
    y: Floats
    total: float
    # If V is the identity, those of `ridge.factored`. Else they are empty.
    gram: Floats
    factor: Floats
    max_scores: int  # The samples allow no more independent ones.
    bounds: Ints  # Those of `layout.Latents`.
    block: Floats  # For each domain, the mean diagonal block of X'X.
    penalty: Floats  # For each latent column, what is added to the diagonal of X'X.
    damping: Floats  # Multiplies each column of Y.
    n_responses: int
    y_rank: int


class Point(NamedTuple):
    """A fit that meets the rank constraints."""

    explained: float
    gain: float  # What the last alternating step still added.
    v: Floats  # (rx, p)
    b: Floats  # (r, rx Jx), with orthonormal penalised scores.
    u: Floats  # (ry, d)
    a: Floats  # (r, d Jy)
    slope: Floats  # Half the gradient of `explained` in V.


@kernel
def descend(
    objective: Objective, v: Floats, a: Floats, tol: float, max_steps: int
) -> tuple[Point, int, bool]:
    """Improve a start. Returns the best point, the steps taken and convergence."""
    point = _evaluate(
        objective, v, a, tol, 1e-3, tol < 0
    )  # A plain False would compile it twice.
    if len(v) == v.shape[1]:
        return point, 1, point.gain <= _negligible(objective, point.explained, tol)

    left, right = _preconditioner(objective, point)
    # Past moves, and the turns of the slope that they made, one below the other.
    moves = empty(_MEMORY * len(v), v.shape[1])
    turns = empty(_MEMORY * len(v), v.shape[1])
    n_stored: Any = np.intp(0)  # A plain 0 would compile its users a second time.
    n_quiet, gain = 0, 0.0
    for step in range(1, max_steps + 1):
        move = _quasi_newton(point.slope, left, right, moves, turns, n_stored)
        move = _across(move, point.v)
        negligible = _negligible(objective, point.explained, tol)
        hoped, trial = inner(move, point.slope), point
        # The first move knows no curvature, and may hope for too little.
        if hoped <= (negligible if n_quiet else negligible / 10):
            return point, step, True
        fraction = min(1.0, _LONGEST_MOVE / np.sqrt(inner(move, move)))
        slack = 0.02 * hoped / max(objective.total - point.explained, negligible)
        for _ in range(_MAX_SHORTENINGS):
            v = combined(point.v, fraction, move)
            orthonormalise(v, copied(v))
            trial = _evaluate(
                objective, v, point.a, tol, min(slack, 1e-3), tol >= LOOSE_TOL
            )
            if trial.explained > point.explained or fraction * hoped < negligible:
                break
            fraction /= 4

        gain = trial.explained - point.explained
        if gain > 0:
            move = combined(trial.v, -1.0, point.v)
            turn = combined(point.slope, -1.0, trial.slope)
            if inner(move, turn) > 0:
                place(moves, (n_stored % _MEMORY * len(v), 0), move)
                place(turns, (n_stored % _MEMORY * len(v), 0), turn)
                n_stored += 1
            point = trial
        else:
            n_stored = 0
        # One small step can be a poor direction; two in a row are the end.
        n_quiet = n_quiet + 1 if gain <= negligible else 0
        if n_quiet == 2:
            return point, step, True
    return point, max_steps, False


@inner_kernel
def _negligible(objective: Objective, explained: float, tol: float) -> float:
    return max(tol * (objective.total - explained), _ROUNDING * objective.total, 1e-300)


@inner_kernel
def _evaluate(
    objective: Objective, v: Floats, a: Floats, tol: float, slack: float, is_rough: bool
) -> Point:
    """Fit B, U and A for a given V, starting from `a`.

    While V still moves, they need only be exact to `slack` or, in a rough fit,
    take one sweep for each of its steps.
    """
    is_full = len(v) == v.shape[1]
    bounds = objective.bounds
    reduced = objective.x if is_full else _mix(bounds, v, objective.x)
    # With fewer samples than latent columns, solve for the samples' weights instead.
    is_dual = objective.as_rows and len(reduced) > reduced.shape[1]
    gram, factor, cross = objective.gram, objective.factor, objective.y
    if objective.as_rows and not is_dual:
        cross = product(reduced, cross)
    if is_dual and not is_full:
        gram = gram_of(_over_roots(reduced, objective.penalty), not is_dual)
        factor = cholesky(copied(gram), 1.0)
    elif not is_full:
        if objective.as_rows:
            gram = gram_of(reduced, not is_dual)
        else:
            gram, cross = _mix(bounds, v, transposed(reduced)), _mix(bounds, v, cross)
        shift_diagonal(gram, objective.penalty)
        factor = cholesky(gram, 0.0)

    tol = tol if is_full else max(tol, slack)
    explained, gain, b, u = 0.0, 0.0, a, a
    for sweep in range(_MAX_SWEEPS):
        images = product_transposed(scaled_columns(a, objective.damping), cross)
        b = solve(factor, images)
        n_scores = orthonormalise(b, product(images, gram) if is_dual else images)
        products = product(product(b, gram) if is_dual else b, cross)
        u, a = _project(scaled_columns(products, objective.damping), objective)
        gain = inner(a, a) - explained
        explained += gain
        if n_scores >= min(objective.max_scores, len(reduced)):
            gain = 0.0  # The scores span all there are, so U and A are the best.
            break
        if is_rough or (sweep > 0 and gain <= _negligible(objective, explained, tol)):
            break
    if is_dual:
        b = scaled_columns(
            product_transposed(b, reduced), _reciprocal(objective.penalty)
        )
    slope = v if is_full else _slope(objective, reduced, v, b, a)
    return Point(explained, gain, v, b, u, a, slope)


@inner_kernel
def _project(products: Floats, objective: Objective) -> tuple[Floats, Floats]:
    """Return the best U, and A, for the products of whitened scores with Y."""
    n_responses = objective.n_responses
    if objective.y_rank == n_responses:
        return products[:0], products
    rows = unfolded(products, n_responses)
    u = leading_eigenvectors(product_transposed(rows, rows), objective.y_rank)
    return u, unfolded(product(transposed(u), product(u, rows)), len(products))


@inner_kernel
def _slope(
    objective: Objective, reduced: Floats, v: Floats, b: Floats, a: Floats
) -> Floats:
    observed = product_transposed(scaled_columns(a, objective.damping), objective.y)
    fitted = product(product_transposed(a, a), product(b, reduced))
    residual = combined(observed, -1.0, fitted)
    is_wide = objective.as_rows and len(b) * (v.shape[1] - len(v)) > v.size
    if is_wide:  # Then it is quicker to sum over the scores first.
        residual = product(transposed(b), residual)
    elif objective.as_rows:
        residual = product_transposed(residual, objective.x)
    slope = zeros(len(v), v.shape[1])
    for k in range(len(objective.bounds)):
        (first, last), (top, bottom), columns, latent, _ = _spans(objective.bounds, k)
        if is_wide:
            left = reshaped(residual[latent[0] : latent[1]], bottom - top)
            right = reshaped(objective.x[columns[0] : columns[1]], last - first)
        else:
            left = unfolded(part(b, (0, len(b)), latent), bottom - top)
            right = unfolded(part(residual, (0, len(b)), columns), last - first)
        place(slope, (top, first), product_transposed(left, right))
    return _across(slope, v)


@inner_kernel
def _across(move: Floats, v: Floats) -> Floats:
    """Remove the part of a move that stays in V's span, and so changes nothing."""
    return combined(move, -1.0, product(product_transposed(move, v), v))


@inner_kernel
def _spans(bounds: Ints, k: int) -> tuple[Span, Span, Span, Span, Span]:
    """Return a domain's variables, latents, columns, latent columns and functions."""
    return (
        (bounds[k, 0, 0], bounds[k, 0, 1]),
        (bounds[k, 1, 0], bounds[k, 1, 1]),
        (bounds[k, 2, 0], bounds[k, 2, 1]),
        (bounds[k, 3, 0], bounds[k, 3, 1]),
        (bounds[k, 4, 0], bounds[k, 4, 1]),
    )


@inner_kernel
def _mix(bounds: Ints, v: Floats, matrix: Floats) -> Floats:
    """Return (V ⊗ I) matrix, without the Kronecker product."""
    result = empty(bounds[-1, 3, 1], matrix.shape[1])
    for k in range(len(bounds)):
        variables, latents, (first, last), (top, bottom), _ = _spans(bounds, k)
        product_into(
            part(v, latents, variables), matrix[first:last], result[top:bottom]
        )
    return result


@inner_kernel
def _preconditioner(objective: Objective, point: Point) -> tuple[Floats, Floats]:
    """Factor V's normal matrix, approximated as (rx, rx) ⊗ (p, p) on each domain."""
    lefts = zeros(len(point.v), len(point.v))
    rights = zeros(point.v.shape[1], point.v.shape[1])
    all_weighted = product(product_transposed(point.a, point.a), point.b)
    for k in range(len(objective.bounds)):
        variables, latents, columns, latent, functions = _spans(objective.bounds, k)
        x_rank, rows = latents[1] - latents[0], (0, len(point.b))
        weighted = part(all_weighted, rows, latent)
        curves = reshaped(part(point.b, rows, latent), len(point.b) * x_rank)
        usage = product(transposed(curves), reshaped(weighted, len(curves)))
        block, ridge = part(objective.block, functions, functions), 0.0
        for j in range(len(block)):
            block[j, j] += objective.penalty[latent[0] + j]
            ridge += objective.penalty[latent[0] + j] * usage[j, j]
        spread = reshaped(product(curves, block), len(point.b))
        left = product_transposed(unfolded(spread, x_rank), unfolded(weighted, x_rank))
        left = combined(zeros(x_rank, x_rank), 1 / (trace(left) + 1e-150), left)
        right = _between(objective, usage, columns)
        ridge += 1e-9 * trace(right) + 1e-150
        for j in range(len(right)):
            right[j, j] += ridge
        place(lefts, (latents[0], latents[0]), left)
        place(rights, (variables[0], variables[0]), right)
    return cholesky(lefts, 1e-6), cholesky(rights, 0.0)


@inner_kernel
def _between(objective: Objective, usage: Floats, columns: Span) -> Floats:
    """Return the (p, p) products of one domain's predictors, weighted by `usage`."""
    x, dim = objective.x[columns[0] : columns[1]], len(usage)
    p = len(x) // dim
    if objective.as_rows:
        used = product(usage, unfolded(reshaped(x, p), dim))
        return product_transposed(unfolded(used, p), reshaped(x, p))
    products = empty(p, p)
    for i in range(p):
        rows = unfolded(part(x, (i * dim, (i + 1) * dim), columns), p)
        product_into(rows, usage, products[i : i + 1])
    return products


@inner_kernel
def _quasi_newton(
    slope: Floats,
    left: Floats,
    right: Floats,
    moves: Floats,
    turns: Floats,
    n_stored: int,
) -> Floats:
    """Return the L-BFGS move."""
    oldest = max(0, n_stored - _MEMORY)
    shares = np.empty(_MEMORY)
    size = len(slope)
    for step in range(n_stored - 1, oldest - 1, -1):
        k = step % _MEMORY
        past, turn = moves[k * size :][:size], turns[k * size :][:size]
        shares[k] = inner(past, slope) / inner(past, turn)
        slope = combined(slope, -shares[k], turn)
    move = _precondition(slope, left, right)
    if n_stored:
        k = (n_stored - 1) % _MEMORY
        past, turn = moves[k * size :][:size], turns[k * size :][:size]
        curvature = inner(turn, _precondition(turn, left, right))
        move = combined(move, inner(past, turn) / curvature - 1, move)
    for step in range(oldest, n_stored):
        k = step % _MEMORY
        past, turn = moves[k * size :][:size], turns[k * size :][:size]
        move = combined(move, shares[k] - inner(turn, move) / inner(past, turn), past)
    return move


@inner_kernel
def _precondition(slope: Floats, left: Floats, right: Floats) -> Floats:
    return transposed(solve(left, transposed(solve(right, slope))))


@inner_kernel
def _over_roots(matrix: Floats, divisors: Floats) -> Floats:
    """Divide each row by the root of its divisor."""
    result = copied(matrix)
    for i in range(len(matrix)):
        scale_row(result, i, 1 / np.sqrt(divisors[i]))
    return result


@inner_kernel
def _reciprocal(values: Floats) -> Floats:
    result = np.empty(len(values))
    for i in range(len(values)):
        result[i] = 1 / values[i]
    return result
