"""Curves with a known smooth truth, and small helpers for comparing fits."""

import numpy as np
import pandas as pd
from skfda import FDataGrid, FDataIrregular

PUBLISHED = {
    "alpha": 0,
    "x_smoothing": 0,
    "y_smoothing": 0,
    "fit_intercept": False,
    "scale": False,
}
UNPENALISED = {"alpha": 0, "x_smoothing": 0, "y_smoothing": 0}
V, U = np.array([2, 1, -2]) / 3, np.array([0.6, 0.8])


def smooth_surface(s, t):
    """The latent surface of `smooth_problem`, of rank 2."""
    s, t = s[:, None], t[None, :]
    return 4 * np.sin(np.pi * s) * np.cos(np.pi * t) + 3 * (s - 0.5) * np.sin(np.pi * t)


def smooth_problem(n, seed=0, noise=0.3, n_points=40, n_waves=8, decay=1.0):
    """Return X (3 variables), y (2 variables) and y without noise: ranks (2, 1, 1)."""
    rng = np.random.default_rng(seed)
    t = np.linspace(0, 1, n_points)
    orders = np.arange(n_waves)
    waves = np.cos(np.pi * orders[:, None] * t) / (1 + orders[:, None]) ** decay
    x = np.einsum("npk,kt->ntp", rng.normal(size=(n, 3, n_waves)), waves)
    latent = np.trapezoid((x @ V)[:, :, None] * smooth_surface(t, t), t, axis=1)
    signal = latent[:, :, None] * U + np.sin(3 * t)[:, None]
    y = signal + noise * rng.normal(size=signal.shape)
    return (
        FDataGrid(x, t, coordinate_names=["a", "b", "c"]),
        FDataGrid(y, t, coordinate_names=["u", "v"]),
        FDataGrid(signal, t, coordinate_names=["u", "v"]),
    )


def with_values(curves, values):
    return curves.copy(data_matrix=values)


def thinned(curves, rng, fewest=8, most=30):
    """Keep a few random points of each curve, as an FDataIrregular."""
    t = curves.grid_points[0]
    sizes = rng.integers(fewest, most + 1, len(curves))
    kept = [np.sort(rng.choice(len(t), size, replace=False)) for size in sizes]
    return FDataIrregular(
        np.cumsum(sizes) - sizes,
        np.concatenate([t[k] for k in kept]),
        np.concatenate([v[k] for v, k in zip(curves.data_matrix, kept, strict=True)]),
        domain_range=curves.domain_range,
        coordinate_names=curves.coordinate_names,
    )


def distance(actual, expected):
    """Return the size of a difference, relative to the expected values' variation."""
    actual, expected = (getattr(a, "data_matrix", a) for a in (actual, expected))
    return np.linalg.norm(actual - expected) / np.linalg.norm(
        expected - expected.mean()
    )


def waves(rng, n, n_variables=1, n_waves=8, n_points=50, decay=1.0):
    """Return (samples, points, variables) sums of cosines on (0, 1)."""
    orders, t = np.arange(n_waves)[:, None], np.linspace(0, 1, n_points)
    shapes = np.sqrt(2 - (orders == 0)) * np.cos(np.pi * orders * t)
    scores = rng.normal(size=(n, n_variables, n_waves)) / (1 + orders.T) ** decay
    return (scores @ shapes).mT


def spectra(rng, n, n_points, n_peaks, width, noise):
    """Return spectra on a random baseline, and the height of each peak."""
    centres = np.linspace(0.04, 0.96, n_peaks)[:, None] * n_points
    heights = rng.uniform(0.5, 1.5, (n, n_peaks))
    values = heights @ np.exp(-(((np.arange(n_points) - centres) / width) ** 2) / 2)
    values += rng.normal(0, 0.3, (n, 1)) + rng.normal(0, noise, values.shape)
    return values[..., None], heights


def grid(values, **options):
    return FDataGrid(values, np.linspace(0, 1, values.shape[1]), **options)


def few_of_many(seed, n_predictors):
    """Return 400 samples of x, y and y's signal, in which four predictors count."""
    rng = np.random.default_rng(seed)
    x = waves(rng, 400, n_predictors)
    signal = (x[:, ::-1, :4] @ [1, 1, -1, 1])[..., None] * [0.5, 1, -1]
    return x, signal + 2 * waves(rng, 400, 3), signal


def two_domains(seed):
    """Return X, y, y's signal and each domain's V, which have the ranks 2 and 1."""
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, 50)
    a, b = waves(rng, 400, 6), waves(rng, 400, 5, n_points=30)
    v = [np.linalg.qr(rng.normal(size=shape)).Q for shape in [(6, 2), (5, 1)]]
    (first, second), third = (a @ v[0]).transpose(2, 0, 1), b @ v[1]
    latent = first[:, ::-1] + second.cumsum(axis=1) / 25
    latent += third.mean(axis=1) * np.sin(3 * t) + third[:, 3] * t
    signal = latent[..., None] * [1, 0.5, -1]
    X = pd.DataFrame({"a": grid(a), "b": FDataGrid(b, np.linspace(0, 24, 30))})
    return X, grid(signal + waves(rng, 400, 3)), grid(signal), v
