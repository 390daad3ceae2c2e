"""The values that are missing from rows of y which are otherwise observed."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .._core.jit import inner_kernel, kernel
from .._core.linear_kernels import factorise, inverse_transposed
from .._core.scaling import reciprocal
from .._core.typing import Bools, Floats, Ints
from .column_map import DEPENDENT, ColumnMap
from .kernels import advance, signal_variance

# A filter that a row says nothing about gets an observation of this tiny weight.
_LEAST_SHARE = 1e-8


@dataclass(frozen=True)
class Holes:
    """Row `times[k]` misses the columns ``columns[starts[k]:starts[k + 1]]``.

    Each missing value, in units of its variable's spread, moves the model's row along
    its entry in `directions`. `precision` is what the rest of the row says of those
    values through the combinations that the model leaves out, such as two columns that
    are always equal.
    """

    times: Ints
    starts: Ints
    columns: Ints
    directions: Floats
    precision: Floats
    deviance: float  # The part that no parameter changes.

    @classmethod
    def fill(cls, centred: Floats, scaling: ColumnMap) -> Self | None:
        """Put a first guess in each hole of some rows, in place."""
        missing = np.isnan(centred)
        missing[missing.all(axis=1)] = False
        if not missing.any():
            return None
        centred[missing] = 0
        spreads, identity = scaling.spreads, np.eye(len(scaling.spreads))
        forward, rest = scaling.forward * spreads[:, None], scaling.rest / spreads
        left_out = identity - forward @ (scaling.backward / spreads)
        precision = left_out @ np.linalg.solve(
            rest.T @ rest + DEPENDENT**2 * identity, left_out.T
        )
        times, deviance = np.flatnonzero(missing.any(axis=1)), 0.0
        for time in times:
            holes = np.flatnonzero(missing[time])
            steadied = precision[np.ix_(holes, holes)] + 2 * np.pi * np.eye(len(holes))
            inverse = np.linalg.inv(steadied)
            pull = precision[holes] @ (centred[time] / spreads)
            centred[time, holes] = -spreads[holes] * (inverse @ pull)
            # Only a value that the others leave open is integrated out.
            open_shares = 2 * np.pi * inverse.diagonal()
            deviance -= np.linalg.slogdet(steadied).logabsdet
            deviance -= 2 * open_shares @ np.log(spreads[holes])
        ever = np.flatnonzero(missing.any(axis=0))
        return cls(
            times,
            np.append(0, np.cumsum(missing[times].sum(axis=1))),
            np.nonzero(missing[np.ix_(times, ever)])[1].copy(),
            forward[ever],
            precision[np.ix_(ever, ever)],
            deviance,
        )


def with_stand_ins(y: Floats, regressors: Floats) -> Floats:
    """Fill holes by a static fit plus its own residuals, which keeps every spread.

    Only the scaling of y sees these values.
    """
    filled = y.copy()
    for column in np.flatnonzero(np.isnan(y).any(axis=0)):
        seen = ~np.isnan(y[:, column])
        columns = regressors[:, : (seen.sum() + 1) // 2]
        fitted = columns @ np.linalg.lstsq(columns[seen], y[seen, column])[0]
        residuals = np.resize(y[seen, column] - fitted[seen], np.count_nonzero(~seen))
        filled[~seen, column] = fitted[~seen] + residuals
    return _keeping_ties(filled, np.isnan(y))


def _keeping_ties(filled: Floats, missing: Bools) -> Floats:
    """Move stand-ins so that what is constant in all whole rows is so in every row."""
    is_whole = ~missing.any(axis=1)
    if is_whole.all() or is_whole.sum() <= filled.shape[1] + 1:
        return filled
    sizes = filled.std(axis=0)
    standard = (filled - filled[is_whole].mean(axis=0)) * reciprocal(sizes)
    _, spreads, axes = np.linalg.svd(standard[is_whole], full_matrices=False)
    ties = axes[spreads <= DEPENDENT * spreads[0]]
    for row in np.flatnonzero(~is_whole) if len(ties) else ():
        holes = missing[row]
        involved = np.where(np.abs(ties[:, holes]) > DEPENDENT, ties[:, holes], 0)
        excess = np.linalg.lstsq(involved, ties @ standard[row], DEPENDENT)[0]
        filled[row, holes] -= excess * sizes[holes]
    return filled


class Unknowns(NamedTuple):
    """`Holes` as one bank sees them.

    A row's missing values g shift the filters' observations by ``g @ shifts``. Apart
    from the filters, they add ``g @ precision @ g + 2 pulls[row] @ g`` to the deviance.
    """

    times: Ints
    starts: Ints
    columns: Ints
    shifts: Floats
    precision: Floats
    pulls: Floats


@kernel
def filter_with_holes(
    design: Floats,
    observations: Floats,
    observed: Bools,
    noise: Floats,
    drift: Floats,
    state: tuple[Floats, Floats],
    history: tuple[Floats, Floats],
    innovations: tuple[Floats, Floats, Floats],
    unknowns: Unknowns,
) -> float:
    """Run `filter_forward`, and return what the holes add to the deviance.

    At a row with holes, each filter gets the observation and the noise that give it its
    exact mean and variance. The correlation that holes leave between filters is lost.
    """
    mean, covariance = state
    errors, variances = np.empty(len(mean)), np.empty(len(mean))
    first, deviance, spread = 0, 0.0, np.empty(design.shape[1])
    for row in range(len(unknowns.times) + 1):
        t = unknowns.times[row] if row < len(unknowns.times) else len(design)
        advance(
            design, observations, observed, noise, drift, state, history, innovations,
            first, t,
        )  # fmt: skip
        if t == len(design):
            break
        first = t
        for i in range(len(mean)):
            errors[i] = observations[i, t]
            for a in range(design.shape[1]):
                errors[i] -= mean[i, a] * design[t, a]
            variances[i] = signal_variance(covariance[i], design, t, spread)
            variances[i] += signal_variance(drift[i], design, t, spread) + noise[i, t]

        shifts, root, whitened = _condition(unknowns, row, errors, variances)
        shifts = root.T @ shifts
        for j in range(len(root)):
            deviance -= whitened[j] ** 2 + 2 * np.log(root[j, j])
        for i in range(len(mean)):
            error, share = errors[i], 1.0
            for j in range(len(root)):
                error -= whitened[j] * shifts[j, i]
                share -= shifts[j, i] ** 2 / variances[i]
            share = max(share, _LEAST_SHARE)
            observations[i, t] += error / share - errors[i]
            noise[i, t] += variances[i] * (1 / share - 1)
            deviance += (errors[i] ** 2 - error**2 / share) / variances[i]
            deviance += np.log(share)
    return deviance


@kernel
def expected_holes(
    unknowns: Unknowns, errors: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """Return the missing values' means, given each row's errors about the signals, and
    the sum of their covariances.
    """
    means, scatter = np.zeros(unknowns.pulls.shape), np.zeros(unknowns.precision.shape)
    for row in range(len(errors)):
        holes = unknowns.columns[unknowns.starts[row] : unknowns.starts[row + 1]]
        _, root, whitened = _condition(unknowns, row, errors[row], noise)
        covariance = root @ root.T
        for j in range(len(holes)):
            for k in range(len(holes)):
                means[row, holes[j]] -= root[j, k] * whitened[k]
                scatter[holes[j], holes[k]] += covariance[j, k]
    return means, scatter


@inner_kernel
def _condition(
    unknowns: Unknowns, row: int, errors: Floats, variances: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return a row's shifts, and R and w: its holes have mean -R w, covariance R R'."""
    holes = unknowns.columns[unknowns.starts[row] : unknowns.starts[row + 1]]
    shifts = np.empty((len(holes), len(errors)))
    weighted = np.empty((len(holes), len(errors)))
    pull = np.empty(len(holes))
    for j in range(len(holes)):
        pull[j] = unknowns.pulls[row, holes[j]]
        for i in range(len(errors)):
            shifts[j, i] = unknowns.shifts[holes[j], i]
            weighted[j, i] = shifts[j, i] / variances[i]
            pull[j] += weighted[j, i] * errors[i]
    precision = weighted @ shifts.T
    for j in range(len(holes)):
        for k in range(j + 1):
            precision[j, k] += unknowns.precision[holes[j], holes[k]]
        precision[j, j] *= 1 + 1e-13  # Keeps rounding from making it indefinite.
    factorise(precision, 0.0)
    root = inverse_transposed(precision)
    return shifts, root, pull @ root
