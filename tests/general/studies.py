"""Simulations of the general model, which tests bound and a benchmark prints."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from skfda_nrrr import FunctionOnFunctionRegression

from ..simulated import grid, waves

T = np.linspace(0, 1, 30)
S, LAG = T[:, None], T - T[:, None]
TRUTHS = {
    "scalar": 0.7 * np.sin(2 * np.pi * T),
    "concurrent": 0.8 * np.cos(3 * T),
    "surface": 3 * np.sin(np.pi * S) * np.cos(np.pi * T) + 2 * (S - 0.5) * T,
    "historical": 4 * np.exp(-3 * LAG) * (1 - T / 2) * (LAG >= 0),
}
SAMPLINGS = ("independent", "groups", "series")


def acting(kind, x):
    """Return the true effect of (samples, points) values."""
    if kind in ("scalar", "concurrent"):
        return x * TRUTHS[kind]
    ends = range(1, len(T) + 1) if kind == "historical" else [len(T)] * len(T)
    parts = [
        np.trapezoid(x[:, :k] * TRUTHS[kind][:k, j], T[:k]) for j, k in enumerate(ends)
    ]
    return np.column_stack(parts)


def draw(kind, sampling, seed, n=120):
    """Return a table with a "real" predictor and a "null" one, y and the groups."""
    rng = np.random.default_rng(seed)
    groups = np.arange(n) // 4 if sampling == "groups" else None

    def curves(**options):
        own = waves(rng, n + 60, n_points=len(T), **options)[..., 0]
        if sampling == "series":
            own = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], own, axis=0)
        return own[60:] if groups is None else 0.8 * own[groups] + 0.6 * own[60:]

    real, null = (curves(n_waves=12, decay=0.7) for _ in range(2))
    null = 0.8 * null + 0.6 * real
    if kind == "scalar":
        real, null = real[:, :1] / 2, null[:, :1] / 2
    y = acting(kind, real) + 0.6 * curves() + 0.2 * rng.normal(size=(n, len(T)))
    columns = {"real": real, "null": null}
    wrap = np.ravel if kind == "scalar" else grid
    return (
        pd.DataFrame({name: wrap(own) for name, own in columns.items()}),
        grid(y),
        groups,
    )


def calibration(kind, sampling, seeds):
    """Return how often 95% bands hold the truth, pointwise and as a whole, and how
    often the null term and the real one are significant at 5%.
    """
    results, truth = [], TRUTHS[kind]
    for seed in seeds:
        table, y, groups = draw(kind, sampling, seed)
        model = FunctionOnFunctionRegression("auto" if kind == "scalar" else kind)
        model.fit(table, y, groups=groups)
        held = []
        for simultaneous in False, True:
            band = model.effect_band("real", simultaneous=simultaneous)
            lower, upper = (limit.data_matrix[0, ..., 0] for limit in band)
            held.append(((lower <= truth) & (truth <= upper))[truth != 0])
        p_values = model.terms()["p_value"].droplevel("kind")
        results.append(
            [held[0].mean(), held[1].all(), *(p_values[["null", "real"]] <= 0.05)]
        )
    return np.mean(results, axis=0)
