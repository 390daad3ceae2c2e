"""A bank of Kalman filters for random walks seen through scalar observations.

Filter i has ``observations[i, t] = design[t] @ state[i, t] + noise``. Arrays of states
have one more row than the series: row 0 is the time before the first observation.
"""

import numpy as np

from .._core.jit import inner_kernel, kernel
from .._core.typing import Bools, Floats


@kernel
def filter_forward(
    design: Floats,
    observations: Floats,
    observed: Bools,
    noise: Floats,
    drift: Floats,
    state: tuple[Floats, Floats],
    history: tuple[Floats, Floats],
    innovations: tuple[Floats, Floats, Floats],
) -> None:
    """Advance `state`, a mean and a covariance for each filter, over the series.

    Fills `history` with the filtered means and, unless their array is empty, the
    covariances. Fills `innovations` with the forecasts, their variances and the gains.
    """
    advance(
        design, observations, observed, noise, drift, state, history, innovations,
        0, len(design),
    )  # fmt: skip


@inner_kernel
def advance(
    design: Floats,
    observations: Floats,
    observed: Bools,
    noise: Floats,
    drift: Floats,
    state: tuple[Floats, Floats],
    history: tuple[Floats, Floats],
    innovations: tuple[Floats, Floats, Floats],
    first: int,
    last: int,
) -> None:
    """Do that for the rows from `first` to just before `last`."""
    means, covariances = history
    forecasts, variances, gains = innovations
    size = design.shape[1]
    mean, covariance = state
    spread = np.empty(size)
    for i in range(len(noise)):
        for t in range(first, last + 1):
            for a in range(size):
                means[i, t, a] = mean[i, a]
            if covariances.size:
                for a in range(size):
                    for b in range(size):
                        covariances[i, t, a, b] = covariance[i, a, b]
            if t == last:
                break

            forecast, variance = 0.0, 0.0
            for a in range(size):
                total = 0.0
                for b in range(size):
                    entry = covariance[i, a, b] + drift[i, a, b]
                    covariance[i, a, b] = entry
                    total += entry * design[t, b]
                spread[a] = total
                variance += total * design[t, a]
                forecast += mean[i, a] * design[t, a]
            variance = max(variance, 0.0) + noise[i, t]
            forecasts[i, t], variances[i, t] = forecast, variance

            weight = 1.0 / np.sqrt(variance) if observed[t] else 0.0
            error = observations[i, t] - forecast
            for a in range(size):
                spread[a] *= weight
                gains[i, t, a] = spread[a] * weight
                mean[i, a] += gains[i, t, a] * error
            # Subtracting a vector's own outer product keeps the symmetry exact.
            for a in range(size):
                factor = spread[a]
                for b in range(size):
                    covariance[i, a, b] -= factor * spread[b]


@kernel
def smooth_backward(
    design: Floats,
    surprises: Floats,
    precisions: Floats,
    gains: Floats,
    history: tuple[Floats, Floats],
    scores: Floats,
    information: tuple[Floats, Floats],
) -> None:
    """Run the disturbance smoother, which inverts no matrix.

    In the notation of Durbin and Koopman, `surprises` turns from v / F into u and
    `precisions` from 1 / F into D; both are zero at a missing row. `scores` receives
    r. `information` starts at zero and receives N at time 0 and the sum of N. If
    `history` holds covariances, it turns from filtered into smoothed.
    """
    means, covariances = history
    curvature, curvature_sum = information
    n_steps, size = design.shape
    pulled = np.empty(size)
    product = np.empty((size, size))
    for i in range(len(gains)):
        for a in range(size):
            scores[i, n_steps, a] = 0.0
        for t in range(n_steps - 1, -1, -1):
            surprise, precision = surprises[i, t], precisions[i, t]
            for a in range(size):
                total = 0.0
                for b in range(size):
                    total += curvature[i, a, b] * gains[i, t, b]
                pulled[a] = total
                precision += total * gains[i, t, a]
                surprise -= scores[i, t + 1, a] * gains[i, t, a]
            surprises[i, t], precisions[i, t] = surprise, precision

            for a in range(size):
                scores[i, t, a] = scores[i, t + 1, a] + design[t, a] * surprise
                pulled[a] -= 0.5 * precision * design[t, a]
            for a in range(size):
                left, right = design[t, a], pulled[a]
                for b in range(size):
                    entry = curvature[i, a, b] - (
                        left * pulled[b] + right * design[t, b]
                    )
                    curvature[i, a, b] = entry
                    curvature_sum[i, a, b] += entry
            if not covariances.size:
                continue

            for a in range(size):
                shift = 0.0
                for b in range(size):
                    shift += covariances[i, t, a, b] * scores[i, t, b]
                    total = 0.0
                    for c in range(size):
                        total += covariances[i, t, a, c] * curvature[i, b, c]
                    product[a, b] = total
                means[i, t, a] += shift
            # Entry (a, b) needs the filtered row b, so the last entries go first.
            for a in range(size - 1, -1, -1):
                for b in range(a, -1, -1):
                    total = 0.0
                    for c in range(size):
                        total += product[a, c] * covariances[i, t, b, c]
                    covariances[i, t, a, b] -= total
            for a in range(size):
                for b in range(a):
                    covariances[i, t, b, a] = covariances[i, t, a, b]


@kernel
def subtract_forecasts(design: Floats, gains: Floats, columns: Floats) -> None:
    """Turn (m, columns, n) series into their forecast errors under given gains."""
    n_steps, size = design.shape
    mean = np.empty(size)
    for i in range(len(gains)):
        for j in range(columns.shape[1]):
            for a in range(size):
                mean[a] = 0.0
            for t in range(n_steps):
                error = columns[i, j, t]
                for a in range(size):
                    error -= mean[a] * design[t, a]
                for a in range(size):
                    mean[a] += gains[i, t, a] * error
                columns[i, j, t] = error
