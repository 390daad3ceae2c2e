"""A bank of Kalman filters for random walks seen through scalar observations.

Filter i has ``observations[i, t] = design[t] @ state[i, t] + noise``. Arrays of states
have one more row than the series: row 0 is the time before the first observation.
"""

import numpy as np

from .._core.jit import inner_kernel, kernel
from .._core.typing import Bools, Floats

STUDENT_DF = 4.0  # As Lange, Little and Taylor (1989) advise.
# A square counts for the noise's level up to so many times it. Else a spike would
# silence the next weeks.
MOST_SQUARE = 10.0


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
    spread = np.empty(size)
    for i in range(len(noise)):
        mean, covariance = state[0][i], state[1][i]
        for t in range(first, last + 1):
            for a in range(size):
                means[i, t, a] = mean[a]
            for a in range(size if covariances.size else 0):
                for b in range(size):
                    covariances[i, t, a, b] = covariance[a, b]
            if t == last:
                break
            forecast = 0.0
            for a in range(size):
                forecast += mean[a] * design[t, a]
                for b in range(size):
                    covariance[a, b] += drift[i, a, b]
            variance = signal_variance(covariance, design, t, spread) + noise[i, t]
            forecasts[i, t], variances[i, t] = forecast, variance
            _condition(covariance, spread, observed[t] / variance)
            for a in range(size):
                gains[i, t, a] = spread[a]
                mean[a] += spread[a] * (observations[i, t] - forecast)


@inner_kernel
def signal_variance(
    covariance: Floats, design: Floats, t: int, spread: Floats
) -> float:
    """Return z'Pz for row t of the design, and set `spread` to Pz."""
    variance = 0.0
    for a in range(len(spread)):
        total = 0.0
        for b in range(len(spread)):
            total += covariance[a, b] * design[t, b]
        spread[a] = total
        variance += total * design[t, a]
    return max(variance, 0.0)


@inner_kernel
def _condition(covariance: Floats, spread: Floats, precision: float) -> None:
    """Update P for an innovation of this precision. `spread` turns into the gain."""
    root = np.sqrt(precision)
    for a in range(len(spread)):
        spread[a] *= root
    # Subtracting a vector's outer product with itself keeps the symmetry exact.
    for a in range(len(spread)):
        factor = spread[a]
        for b in range(len(spread)):
            covariance[a, b] -= factor * spread[b]
    for a in range(len(spread)):
        spread[a] *= root


@kernel
def filter_robustly(
    design: Floats,
    ahead: Floats,
    y: Floats,
    drift: Floats,
    decay: float,
    state: tuple[Floats, Floats, Floats],
    forecasts: Floats,
    innovations: tuple[Floats, Floats, Floats],
) -> None:
    """Advance a filter for each row of `drift`, and each group of responses.

    `y` is (times, groups, responses), with NaN for a group that is missing. Consecutive
    groups share a (times, features) design. The state holds the means, the covariances
    over the noise's variance, and that variance's recent level, mean and count.
    Fills `innovations` with the variances of the signal and of the noise, and unless
    their array is empty with the gains. Unless `ahead` is empty, `forecasts` are for
    its rows in place of the design's.
    """
    means, covariances, levels = state
    signals, noises, gains = innovations
    (n_steps, n_groups, n_responses), size = y.shape, design.shape[2]
    spread, errors = np.empty(size), np.empty(n_responses)
    for i in range(len(drift)):
        for g in range(n_groups):
            mean, covariance, level = means[i, g], covariances[i, g], levels[i, g]
            which = g * len(design) // n_groups
            rows = design[which]
            for t in range(n_steps):
                for a in range(size):
                    covariance[a, a] += drift[i, a]
                signal, square = signal_variance(covariance, rows, t, spread), 0.0
                for j in range(n_responses):
                    total = 0.0
                    for b in range(size):
                        total += mean[j, b] * rows[t, b]
                    errors[j] = y[t, g, j] - total
                    square += (y[t, g, j] - total) ** 2 / n_responses
                    if ahead.size:
                        total = 0.0
                        for b in range(size):
                            total += mean[j, b] * ahead[which, t, b]
                    forecasts[i, t, g, j] = total
                signals[i, t, g], noises[i, t, g] = signal, np.inf
                if square != square:
                    continue

                # The noise lies halfway between its recent level and its mean. A large
                # error raises it for this row, by a step of EM for Student's t.
                usual = (level[0] + level[1]) / 2
                surprise = square / (usual + signal * level[1])
                noise = usual / level[1] * (STUDENT_DF + surprise) / (STUDENT_DF + 1)
                surprise = MOST_SQUARE if surprise > MOST_SQUARE else surprise
                level[0] += decay * (surprise * usual - level[0])
                level[2] += 1
                level[1] += (level[0] - level[1]) / level[2]
                noises[i, t, g] = noise
                _condition(covariance, spread, 1 / (signal + noise))
                for a in range(size if gains.size else 0):
                    gains[i, t, g, a] = spread[a]
                for j in range(n_responses):
                    error = errors[j]
                    for b in range(size):
                        mean[j, b] += error * spread[b]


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
