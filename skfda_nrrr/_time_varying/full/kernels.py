"""Kalman filters whose responses share a state covariance, and their combination."""

import numpy as np

from ..._core.jit import kernel
from ..._core.typing import Floats

STUDENT_DF = 4.0  # As Lange, Little and Taylor (1989) advise.
# A square counts for the noise's level up to so many times it. Else a spike would
# silence the next weeks.
MOST_SQUARE = 10.0
_MOST_EXCHANGES = 1000


@kernel
def filter_robustly(
    design: Floats,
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
    their array is empty with the gains.
    """
    means, covariances, levels = state
    signals, noises, gains = innovations
    (n_steps, n_groups, n_responses), size = y.shape, design.shape[2]
    spread = np.empty(size)
    for i in range(len(drift)):
        for g in range(n_groups):
            mean, covariance, level = means[i, g], covariances[i, g], levels[i, g]
            for t in range(n_steps):
                z, signal, square = design[g * len(design) // n_groups, t], 0.0, 0.0
                for a in range(size):
                    covariance[a, a] += drift[i, a]
                for a in range(size):
                    total = 0.0
                    for b in range(size):
                        total += covariance[a, b] * z[b]
                    spread[a] = total
                    signal += total * z[a]
                for j in range(n_responses):
                    total = 0.0
                    for b in range(size):
                        total += mean[j, b] * z[b]
                    forecasts[i, t, g, j] = total
                    square += (y[t, g, j] - total) ** 2 / n_responses
                signals[i, t, g] = signal = signal if signal > 0 else 0.0
                noises[i, t, g] = np.inf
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
                noises[i, t, g], weight = noise, 1 / np.sqrt(signal + noise)
                for a in range(size):
                    spread[a] *= weight
                for a in range(size if gains.size else 0):
                    gains[i, t, g, a] = spread[a] * weight
                for j in range(n_responses):
                    factor = (y[t, g, j] - forecasts[i, t, g, j]) * weight
                    for b in range(size):
                        mean[j, b] += factor * spread[b]
                for a in range(size):
                    factor = spread[a]
                    for b in range(size):
                        covariance[a, b] -= factor * spread[b]


@kernel
def combine(
    errors: Floats, decays: Floats, state: tuple[Floats, Floats, Floats], path: Floats
) -> None:
    """Fill `path` with the filters' weights before each time, and after the last.

    `errors` is (times, variables, points, filters). The state holds each variable's
    discounted products of them, its weights, and its recent absolute error. The
    products fade by the first of the `decays`, and that error by the second.
    """
    products, weights, sizes = state
    n_steps, n_variables, n_points, count = errors.shape
    pooled, matrix = np.empty((count, count)), np.empty((count, count))
    slopes = np.empty(count)
    for t in range(n_steps + 1):
        for v in range(n_variables):
            for a in range(count):
                path[t, v, a] = weights[v, a]
        if t == n_steps:
            break
        for a in range(count):
            for b in range(count):
                pooled[a, b] = 0.0
        n_seen = 0
        for v in range(n_variables):
            own, size = products[v], 0.0
            is_seen = errors[t, v, 0, 0] == errors[t, v, 0, 0]
            for j in range(n_points if is_seen else 0):
                row, error = errors[t, v, j], 0.0
                for a in range(count):
                    error += weights[v, a] * row[a]
                size += abs(error) / n_points
                # Squares count by one over the error, as when absolute errors are
                # minimised by reweighting. Then a wild day decides little.
                gain = 1 / ((abs(error) + sizes[v]) * n_points)
                for a in range(count):
                    factor = gain * row[a]
                    for b in range(count):
                        own[a, b] += factor * row[b]
            if is_seen:
                n_seen += 1
                sizes[v] += decays[1] * (size - sizes[v])
            for a in range(count):
                for b in range(count):
                    own[a, b] *= 1 - decays[0] * is_seen
                    pooled[a, b] += own[a, b] / (sizes[v] * n_variables)

        for v in range(n_variables if n_seen else 0):
            # Half of the evidence is the variable's own. One imagined row, with
            # uncorrelated errors as small as the best filter's, keeps it steady.
            w, least = weights[v], np.inf
            for a in range(count):
                for b in range(count):
                    matrix[a, b] = pooled[a, b] + products[v, a, b] / sizes[v]
                least = matrix[a, a] if matrix[a, a] < least else least
            for a in range(count):
                matrix[a, a] += decays[0] * least
                slopes[a] = 0.0
                for b in range(count):
                    slopes[a] += matrix[a, b] * w[b]
            # Move weight from the worst filter that has any to the one that gains most
            # by it (Fan, Chen and Lin, 2005).
            for _ in range(_MOST_EXCHANGES):
                best, worst, gain, step = -1, -1, 1e-18 * least, 0.0
                for a in range(count):
                    if w[a] > 0 and (worst < 0 or slopes[a] > slopes[worst]):
                        worst = a
                for a in range(count):
                    gap = slopes[worst] - slopes[a]
                    bend = matrix[a, a] + matrix[worst, worst] - 2 * matrix[worst, a]
                    if gap > 0 and bend > 0 and gap * gap > gain * bend:
                        best, gain, step = a, gap * gap / bend, gap / bend
                if best < 0:
                    break
                step = step if step < w[worst] else w[worst]
                w[best] += step
                w[worst] -= step
                for a in range(count):
                    slopes[a] += step * (matrix[best, a] - matrix[worst, a])
