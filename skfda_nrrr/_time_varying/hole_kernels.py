"""The bank of filters on rows that miss some values.

The missing values g of a row shift the filters' observations by ``g @ shifts``. Apart
from the filters, they add ``g @ precision @ g + 2 pulls[row] @ g`` to the deviance.
"""

from typing import NamedTuple

import numpy as np

from .._core.jit import inner_kernel, kernel
from .._core.linear_kernels import factorise, inverse_transposed
from .._core.typing import Bools, Floats, Ints
from .kernels import advance, signal_variance

# A filter that a row says nothing about gets an observation of this tiny weight.
_LEAST_SHARE = 1e-8


class Unknowns(NamedTuple):
    """`Holes` as one bank sees them."""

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
