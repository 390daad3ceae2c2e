"""The kernels of `kernels` for many filters of few states, vectorised across them.

They take the transposes of the same arrays, so the filter is on the last axis.
"""

import numpy as np

from .._core.jit import inner_kernel, kernel
from .._core.typing import Bools, Floats

_BATCH = 1024  # So many filtered covariances are smoothed at once.


@kernel
def filter_across(
    design: Floats,
    observations: Floats,
    observed: Bools,
    noise: Floats,
    drift: Floats,
    state: tuple[Floats, Floats],
    history: tuple[Floats, Floats],
    innovations: tuple[Floats, Floats, Floats],
) -> None:
    """Do what `filter_forward` does."""
    (means, covariances), (mean, covariance) = history, state
    forecasts, variances, gains = innovations
    size, m = mean.shape
    spread, weights = np.empty((size, m)), np.empty(m)
    for t in range(len(design) + 1):
        for a in range(size):
            for i in range(m):
                means[a, t, i] = mean[a, i]
            for b in range(size if covariances.size else 0):
                for i in range(m):
                    covariances[a, b, t, i] = covariance[a, b, i]
        if t == len(design):
            return

        for i in range(m):
            forecasts[t, i] = variances[t, i] = 0.0
        for a in range(size):
            for i in range(m):
                spread[a, i] = 0.0
            for b in range(size):
                x = design[t, b]
                for i in range(m):
                    covariance[a, b, i] += drift[a, b, i]
                    spread[a, i] += covariance[a, b, i] * x
            x = design[t, a]
            for i in range(m):
                variances[t, i] += spread[a, i] * x
                forecasts[t, i] += mean[a, i] * x
        for i in range(m):
            variances[t, i] = max(variances[t, i], 0.0) + noise[t, i]
            weights[i] = observed[t] / np.sqrt(variances[t, i])
        for a in range(size):
            for i in range(m):
                spread[a, i] *= weights[i]
                gains[a, t, i] = spread[a, i] * weights[i]
            for i in range(m):
                mean[a, i] += gains[a, t, i] * (observations[t, i] - forecasts[t, i])
        for a in range(size):
            for b in range(size):
                for i in range(m):
                    covariance[a, b, i] -= spread[a, i] * spread[b, i]


@kernel
def smooth_across(
    design: Floats,
    surprises: Floats,
    precisions: Floats,
    gains: Floats,
    history: tuple[Floats, Floats],
    scores: Floats,
    information: tuple[Floats, Floats],
) -> None:
    """Do what `smooth_backward` does."""
    curvature, curvature_sum = information
    size, n_steps, m = gains.shape
    span = max(1, _BATCH // m)
    pulled, kept = np.empty((size, m)), np.empty((size, size, span * m))
    for a in range(size):
        for i in range(m):
            scores[a, n_steps, i] = 0.0
    for t in range(n_steps - 1, -1, -1):
        for a in range(size):
            for i in range(m):
                pulled[a, i] = 0.0
            for b in range(size):
                for i in range(m):
                    pulled[a, i] += curvature[a, b, i] * gains[b, t, i]
            for i in range(m):
                precisions[t, i] += pulled[a, i] * gains[a, t, i]
                surprises[t, i] -= scores[a, t + 1, i] * gains[a, t, i]
        for a in range(size):
            x = design[t, a]
            for i in range(m):
                pulled[a, i] -= 0.5 * x * precisions[t, i]
            for i in range(m):
                scores[a, t, i] = scores[a, t + 1, i] + x * surprises[t, i]
        for a in range(size):
            for b in range(size):
                x, other, own = design[t, a], design[t, b], kept[a, b, t % span * m :]
                for i in range(m):
                    own[i] = curvature[a, b, i] - (
                        x * pulled[b, i] + other * pulled[a, i]
                    )
                for i in range(m):
                    curvature[a, b, i] = own[i]
                    curvature_sum[a, b, i] += own[i]
        if history[1].size and t % span == 0:
            _smooth_states(history, scores, kept, t * m, min(t + span, n_steps) * m)


@inner_kernel
def _smooth_states(
    history: tuple[Floats, Floats],
    scores: Floats,
    curvatures: Floats,
    first: int,
    last: int,
) -> None:
    """Smooth a stretch of the filtered states, counted over time and filter."""
    size, count = len(scores), last - first
    means, scores = history[0].reshape((size, -1)), scores.reshape((size, -1))
    covariances, product = history[1].reshape((size, size, -1)), np.empty((size, count))
    smoothed = np.empty((size, size, count))
    for a in range(size):
        for b in range(size):
            _add(
                means[a, first:last], 1.0, covariances[a, b, first:], scores[b, first:]
            )
            for i in range(count):
                product[b, i] = 0.0
            for c in range(size):
                _add(product[b], 1.0, covariances[a, c, first:], curvatures[b, c])
        for b in range(a + 1):
            _assign(smoothed[a, b], covariances[a, b, first:])
            for c in range(size):
                _add(smoothed[a, b], -1.0, product[c], covariances[b, c, first:])
    for a in range(size):
        for b in range(size):
            _assign(covariances[a, b, first:last], smoothed[max(a, b), min(a, b)])


@inner_kernel
def _assign(target: Floats, source: Floats) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@inner_kernel
def _add(total: Floats, sign: float, left: Floats, right: Floats) -> None:
    for i in range(len(total)):
        total[i] += sign * left[i] * right[i]
