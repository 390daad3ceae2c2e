"""Known effects planted in real residuals, and least squares at each point beside ours.

The slow tests bound these figures, and a benchmark prints them for the manual.
"""

import functools
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import ScalarOnFunctionRegression as Scalar

from .simulated import grid

SIZES = (0.1, 1, 10, 1000)  # The effect's root mean square over the noise's.
NOISES = ("walking", "licking", "activity", "white")


def study(name):
    folder = Path(os.environ["SKFDA_NRRR_DATA"]) / "studies"
    return dict(np.load(folder / f"{name}.npz"))


@functools.cache
def residuals(noise):
    """Return curves with a mean square of 1, less the means of their conditions."""
    if noise == "white":
        return np.random.default_rng(0).normal(size=(5000, 100))
    data = study(noise)
    if noise == "walking":
        values, keys = data["force"], [data["pace"], data["subject"]]
    elif noise == "licking":
        values, keys = data["dopamine"], [data["mouse"], data["session"]]
    else:
        values, keys = np.log1p(data["counts"][:, 480:1200:6]), [data["gender"]]
    table = pd.DataFrame(values.astype(float))
    values = (table - table.groupby(keys).transform("mean")).to_numpy()
    return values / values.std()


def drawn(rng, noise, n):
    """Draw with replacement and with random signs, so that the true mean is zero."""
    pool = residuals(noise)
    if len(pool) < 4 * n:  # Sums of pairs keep a small pool from repeating itself.
        return (rng.choice(pool, n) - rng.choice(pool, n)) / np.sqrt(2)
    return rng.choice(pool, n, replace=False) * rng.choice([-1, 1], (n, 1))


@dataclass
class Draw:
    """A predictor z and noise. `units` has the textbook's own z and noise."""

    z: np.ndarray
    noise: np.ndarray
    groups: np.ndarray | None = None
    others: dict = field(default_factory=dict)
    units: tuple | None = None


def two_arms(rng, noise, n):
    return Draw(np.arange(n) % 2.0, drawn(rng, noise, n))


def a_number(rng, noise, n):
    return Draw(rng.uniform(0, 2, n), drawn(rng, noise, n))


def a_small_noisy_arm(rng, noise, n):
    z = 1.0 * (rng.permutation(n) < n // 6)
    return Draw(z, drawn(rng, noise, n) * (1 + 2 * z[:, None]))


def within_groups(rng, noise, n):
    """Each group has 6 trials in each condition, and an effect of its own."""
    groups, z = np.arange(12 * n) // 12, np.arange(12 * n) % 2.0
    own = 3 * drawn(rng, noise, n)[groups] + drawn(rng, noise, 12 * n)
    own += z[:, None] * 0.5 * drawn(rng, noise, n)[groups]
    changes = np.diff(own.reshape(n, 6, 2, -1).mean(axis=1), axis=1)[:, 0]
    return Draw(z, own, groups, units=(np.ones((n, 1)), changes))


def between_groups(rng, noise, n, sizes=4):
    groups = np.repeat(np.arange(n), sizes)
    own = drawn(rng, noise, n)[groups] + 0.7 * drawn(rng, noise, len(groups))
    design = np.column_stack([np.arange(n) % 2, np.ones(n)])
    means = pd.DataFrame(own).groupby(groups).mean().to_numpy()
    return Draw(groups % 2.0, own, groups, units=(design, means))


def unequal_groups(rng, noise, n):
    return between_groups(rng, noise, n, [30, 30] + [2] * (n - 2))


def beside_a_curve(rng, noise, n):
    """A baseline curve acts through a surface, and z is confounded with it."""
    base = drawn(rng, noise, n)
    level = base.mean(axis=1) / residuals(noise).mean(axis=1).std()
    own = drawn(rng, noise, n) + np.outer(level, np.linspace(2, -1, base.shape[1]))
    z = 0.6 * level + 0.8 * rng.normal(size=n)
    units = np.column_stack([z, level, np.ones(n)]), own
    return Draw(z, own, others={"base": grid(base)}, units=units)


def beside_a_ripple(rng, noise, n):
    """The same for a minor feature of the curve, which z nearly equals."""
    base = drawn(rng, noise, n)
    t = np.linspace(0, 1, base.shape[1])
    ripple = stats.zscore(base @ np.cos(9 * t))
    errors = drawn(rng, noise, n) + np.outer(ripple, 2 * np.cos(3 * t))
    z = 0.9 * ripple + 0.44 * rng.normal(size=n)
    units = np.column_stack([z, ripple, np.ones(n)]), errors
    return Draw(z, errors, others={"base": grid(base)}, units=units)


def a_concurrent_curve(rng, noise, n):
    return Draw(drawn(rng, noise, n), drawn(rng, noise, n))


def with_gaps(rng, noise, n):
    draw = two_arms(rng, noise, n)
    draw.noise[rng.random(draw.noise.shape) < 0.2] = np.nan
    return draw


def sparse(rng, noise, n):
    draw = two_arms(rng, noise, n)
    draw.noise[rng.random(draw.noise.shape).argsort(axis=1) >= 8] = np.nan
    return draw


DESIGNS = [
    (two_arms, 10),
    (two_arms, 40),
    (a_number, 10),
    (a_number, 40),
    (a_small_noisy_arm, 30),
    (within_groups, 5),
    (within_groups, 12),
    (between_groups, 10),
    (unequal_groups, 20),
    (beside_a_curve, 60),
    (a_concurrent_curve, 30),
    (with_gaps, 30),
    (sparse, 200),
]

ONLY_CURVES = a_concurrent_curve, with_gaps, sparse


def shape(t):
    """A slow wave and a sharp peak, with a mean square of 1."""
    values = np.sin(5 * t) + 1.5 * np.exp(-(((t - 0.6) / 0.05) ** 2) / 2)
    return values / np.sqrt(np.mean(values**2))


def least_squares(draw):
    """Return the textbook's error and its 95% margin at each point."""
    errors, margins = [], []
    for k in range(draw.noise.shape[1]):
        z = draw.z if draw.z.ndim == 1 else draw.z[:, k]
        design, y = draw.units or (np.column_stack([z, np.ones(len(z))]), draw.noise)
        design, y = design[~np.isnan(y[:, k])], y[~np.isnan(y[:, k]), k]
        solver, df = np.linalg.pinv(design), len(y) - design.shape[1]
        variance = np.sum((y - design @ (solver @ y)) ** 2) / df
        errors.append(solver[0] @ y)
        margins.append(
            stats.t.ppf(0.975, df) * np.sqrt(variance * solver[0] @ solver[0])
        )
    return np.array(errors), np.array(margins)


def fit(model, draw, truth):
    is_curve = draw.z.ndim > 1
    y = grid(draw.noise + draw.z.reshape(len(draw.z), -1) * truth)
    X = pd.DataFrame({"z": grid(draw.z) if is_curve else draw.z} | draw.others)
    if model is General:
        model = General({"z": "concurrent"} if is_curve else "auto")
    else:
        model = model(cv=5)
    return model.fit(X, y, groups=draw.groups)


def curve_figures(design, n, noise, seeds, model=General):
    """Return, over draws with effects of each size in turn, the coverage of 95% bands,
    the size of a 5% test, and our width and squared error over the textbook's.
    """
    rows, t = [], np.linspace(0, 1, residuals(noise).shape[1])
    for seed in seeds:
        rng = np.random.default_rng(seed)
        draw, truth = design(rng, noise, n), SIZES[seed % len(SIZES)] * shape(t)
        if model is Nested and not draw.others:
            draw.others = {"base": grid(drawn(rng, noise, len(draw.z)))}
        fitted, (errors, margins) = fit(model, draw, truth), least_squares(draw)
        if model is General:
            estimate, band = (
                fitted.effect("z"),
                functools.partial(fitted.effect_band, "z"),
            )
            p_value = fit(model, draw, 0 * t).terms().loc["z", "p_value"].item()
        else:
            estimate, band, p_value = (
                fitted.covariate_coef_,
                fitted.covariate_band,
                np.nan,
            )
        pointwise, whole = (
            [limit(t).ravel() for limit in band(simultaneous=own)]
            for own in (False, True)
        )
        rows.append(
            {
                "pointwise": np.mean((pointwise[0] <= truth) & (truth <= pointwise[1])),
                "simultaneous": np.all((whole[0] <= truth) & (truth <= whole[1])),
                "size": p_value if np.isnan(p_value) else p_value < 0.05,
                "width": np.mean(pointwise[1] - pointwise[0]) / 2,
                "error": np.mean((estimate(t).ravel() - truth) ** 2),
                "its width": margins.mean(),
                "its error": np.mean(errors**2),
            }
        )
    means = pd.DataFrame(rows, dtype=float).mean()
    for name in "width", "error":
        means[name] /= means.pop(f"its {name}")
    return means


def number_figures(design, n, noise, seeds, model=Scalar):
    """Return the same for a scalar response: one point of the noise."""
    rows = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        draw, truth = design(rng, noise, n), SIZES[seed % len(SIZES)]
        k, (errors, margins) = rng.integers(draw.noise.shape[1]), least_squares(draw)
        curves = draw.others or {"base": grid(drawn(rng, noise, len(draw.z)))}
        X, y = pd.DataFrame({"z": draw.z} | curves), draw.noise[:, k]
        terms = model().fit(X, y + truth * draw.z, groups=draw.groups).summary()
        row = terms.sections["Scalar terms"].loc["z"]
        null = model().fit(X, y, groups=draw.groups).p_value_
        rows.append(
            {
                "pointwise": row["lower 95%"] <= truth <= row["upper 95%"],
                "size": np.nan if draw.others else null < 0.05,
                "width": (row["upper 95%"] - row["lower 95%"]) / 2,
                "error": (row["estimate"] - truth) ** 2,
                "its width": margins[k],
                "its error": errors[k] ** 2,
            }
        )
    means = pd.DataFrame(rows, dtype=float).mean()
    for name in "width", "error":
        means[name] /= means.pop(f"its {name}")
    return means


def by_noise(figures, design, n, n_draws, model, first=0):
    """Return a row of figures for each kind of noise, on seeds of its own."""
    seeds = first + np.arange(len(NOISES) * n_draws).reshape(len(NOISES), -1)
    pairs = zip(NOISES, seeds, strict=True)
    return pd.DataFrame({k: figures(design, n, k, own, model) for k, own in pairs}).T
