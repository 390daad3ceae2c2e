"""Simulated samples, and slow, obvious twins of the fast code."""

import numpy as np
from skfda import FDataGrid, FDataIrregular

POINTS = np.linspace(0, 1, 41)


def beta(points):
    return np.sin(2 * np.pi * points)


def linear_sample(n_samples=60, seed=0, noise=0.05, n_variables=1):
    """Return smooth curves, and the noisy integrals of their first variable times β."""
    rng = np.random.default_rng(seed)
    waves = np.cos(np.outer(np.arange(10), np.pi * POINTS)) / np.arange(1, 11)[:, None]
    values = (rng.normal(size=(n_samples, n_variables, 10)) @ waves).transpose(0, 2, 1)
    y = np.trapezoid(values[..., 0] * beta(POINTS), POINTS)
    return FDataGrid(values, POINTS), y + rng.normal(0, noise, n_samples)


def irregular(series, points=None):
    points = points or [np.arange(len(one)) for one in series]
    starts = np.cumsum([0, *map(len, series)])[:-1]
    return FDataIrregular(starts, np.concatenate(points), np.concatenate(series))


def naive_dtw(x, y, window=None, step_pattern="symmetric2", vector_norm=2):
    x, y = np.reshape(x, (len(x), -1)), np.reshape(y, (len(y), -1))
    costs = np.linalg.norm(x[:, None] - y[None], ord=vector_norm, axis=2)
    reach = np.inf if window is None else max(window, abs(len(x) - len(y)))
    weight = 2 if step_pattern == "symmetric2" else 1
    totals = {(0, 0): costs[0, 0]}
    for (i, j), cost in np.ndenumerate(costs):
        if (i or j) and abs(i - j) <= reach:
            totals[i, j] = min(
                totals.get((i - 1, j), np.inf) + cost,
                totals.get((i, j - 1), np.inf) + cost,
                totals.get((i - 1, j - 1), np.inf) + weight * cost,
            )
    return totals[len(x) - 1, len(y) - 1]
