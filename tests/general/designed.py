"""Studies with a known effect in real residuals: each random structure and family.

A study returns the model's options, a table, the responses, and the effect of z.
"""

import functools

import numpy as np
import pandas as pd
from scipy import special, stats

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr._stats.bands import Estimate

from ..simulated import grid
from ..textbook import NOISES, drawn, residuals, shape

_THINNED = {"walking": 3, "licking": 1, "activity": 4, "white": 3}


def noise_of(rng, noise, n):
    return drawn(rng, noise, n)[:, :: _THINNED[noise]]


def effect_for(values):
    return shape(np.linspace(0, 1, values.shape[1]))


def gaussian(formula, table, values):
    truth = effect_for(values)
    return {"formula": formula}, table, values + np.outer(table["z"], truth), truth


def intercepts(rng, noise):
    table = pd.DataFrame({"g": np.repeat(range(12), rng.integers(3, 15, 12))})
    table["z"] = table["g"] % 2
    values = noise_of(rng, noise, 12)[table["g"]] + noise_of(rng, noise, len(table))
    return gaussian("z + (1 | g)", table, values)


def slopes(rng, noise):
    table = pd.DataFrame({"g": np.arange(160) // 20, "z": rng.normal(size=160)})
    own, rates = (noise_of(rng, noise, 8)[table["g"]] for _ in range(2))
    values = own + 0.5 * rates * table[["z"]].to_numpy() + noise_of(rng, noise, 160)
    return gaussian("z + (1 + z | g)", table, values)


def nested(rng, noise):
    table = pd.DataFrame({"g": np.arange(160) // 20, "h": np.arange(160) // 5})
    table["z"] = rng.normal(size=32)[table["h"]]
    values = noise_of(rng, noise, 8)[table["g"]] + noise_of(rng, noise, 32)[table["h"]]
    return gaussian("z + (1 | g/h)", table, values + noise_of(rng, noise, 160))


def crossed(rng, noise):
    """z belongs to the words, and speakers differ in its effect."""
    table = pd.DataFrame({"g": np.arange(192) // 12, "h": np.arange(192) % 12})
    table["z"] = table["h"] % 2
    own, rates = (noise_of(rng, noise, 16)[table["g"]] for _ in range(2))
    values = own + 0.7 * rates * table[["z"]].to_numpy() + noise_of(rng, noise, 192)
    values += 0.5 * noise_of(rng, noise, 12)[table["h"]]
    return gaussian("z + (1 + z | g) + (1 | h)", table, values)


def _leaving(rng, values):
    """Half of one arm leave, each after a low value."""
    table, spread = pd.DataFrame({"z": np.arange(len(values)) % 2}), values.std(axis=0)
    for k in range(1, len(spread)):
        is_low = (table["z"] == 1) & (values[:, k - 1] < -0.3 * spread[k - 1])
        values[is_low & (rng.random(len(values)) < 2 / len(spread)), k:] = np.nan
    return gaussian("z", table, values)


def dropout(rng, noise):
    return _leaving(rng, noise_of(rng, noise, 120))


def dropout_from_visits(rng, noise):
    return _leaving(rng, noise_of(rng, noise, 120)[:, ::4])


def sparse(rng, noise):
    values = noise_of(rng, noise, 200)
    values[rng.random(values.shape).argsort(axis=1) >= 5] = np.nan
    return gaussian("z", pd.DataFrame({"z": np.arange(200) % 2}), values)


def sparse_in_groups(rng, noise):
    table = pd.DataFrame({"g": np.arange(200) // 5, "z": np.arange(200) // 5 % 2})
    values = noise_of(rng, noise, 40)[table["g"]] + noise_of(rng, noise, 200)
    values[rng.random(values.shape).argsort(axis=1) >= 5] = np.nan
    return gaussian("z + (1 | g)", table, values)


@functools.cache
def _normal_scores(noise):
    pool = residuals(noise)[:, :: _THINNED[noise]]
    jitter = 1e-9 * np.random.default_rng(0).random(pool.shape)
    return special.ndtri((stats.rankdata(pool + jitter, axis=0) - 0.5) / len(pool))


def _chances(rng, noise):
    """Return 20 groups of 10 curves, uniform at each point and with real dependence."""
    pool = _normal_scores(noise)
    n_parts = -(
        -4 * 220 // len(pool)
    )  # As in `drawn`, sums keep curves from repeating.
    signs = rng.choice([-1, 1], (n_parts, 220, 1)) / np.sqrt(n_parts)
    scores = np.sum(rng.choice(pool, (n_parts, 220)) * signs, axis=0)
    table = pd.DataFrame({"g": np.arange(200) // 10, "z": rng.integers(2, size=200)})
    return table, special.ndtr(0.6 * scores[200:][table["g"]] + 0.8 * scores[:200])


def binomial(rng, noise):
    table, chances = _chances(rng, noise)
    truth = 0.5 * effect_for(chances)
    y = chances < special.expit(np.outer(table["z"], truth) - 1)
    return {"formula": "z + (1 | g)", "family": "binomial"}, table, 1.0 * y, truth


def poisson(rng, noise):
    table, chances = _chances(rng, noise)
    truth = 0.5 * effect_for(chances)
    y = stats.nbinom.ppf(chances, 2, 2 / (2 + np.exp(np.outer(table["z"], truth))))
    return {"formula": "z + (1 | g)", "family": "poisson"}, table, y, truth


def _quantile(rng, noise, level):
    """Skewed noise, whose spread grows with z."""
    table, chances = _chances(rng, noise)
    truth, spread = effect_for(chances), 1 + 0.5 * table[["z"]].to_numpy()
    errors = stats.gamma.ppf(chances, 4) - stats.gamma.ppf(level, 4)
    y = np.outer(table["z"], truth) + spread * errors
    return {"formula": "z + (1 | g)", "quantile": level}, table, y, truth


def median(rng, noise):
    return _quantile(rng, noise, 0.5)


def upper_decile(rng, noise):
    return _quantile(rng, noise, 0.9)


STUDIES = intercepts, slopes, nested, crossed, binomial, poisson, median, upper_decile
STUDIES += dropout, dropout_from_visits, sparse, sparse_in_groups


def coverage(study, seeds):
    rows = []
    for seed in seeds:
        options, table, y, truth = study(np.random.default_rng(seed), NOISES[seed % 4])
        contrast = General(**options).fit(table, grid(y)).contrast({"z": 1}, {"z": 0})
        bands = (contrast.band(simultaneous=own) for own in (False, True))
        pointwise, whole = (
            (lower.data_matrix.ravel() <= truth) & (truth <= upper.data_matrix.ravel())
            for lower, upper in bands
        )
        slope = contrast.estimate.data_matrix.ravel() @ truth / (truth @ truth)
        rows.append((pointwise.mean(), whole.all(), slope))
    return pd.Series(np.mean(rows, axis=0), ["pointwise", "simultaneous", "slope"])


def pairwise_error_rate(seeds):
    """Four conditions with no effect, twice in each of ten subjects."""
    table, alarms = pd.DataFrame({"g": np.arange(80) // 8, "a": list("wxyz") * 20}), []
    for seed in seeds:
        rng, noise = np.random.default_rng(seed), NOISES[seed % 4]
        y = noise_of(rng, noise, 10)[table["g"]] + noise_of(rng, noise, 80)
        model = General(formula="a + (1 + a | g)").fit(table, grid(y))
        alarms.append(min(own.p_value for own in model.pairwise("a").values()) < 0.05)
    return np.mean(alarms)


# The samples, those of a small arm if there is one, that arm's noise, and the effect.
SMALL = {
    "a slope in 8": (8, 0, 1, 1.6),
    "a slope in 12": (12, 0, 1, 1.0),
    "a slope in 24": (24, 0, 1, 0.55),
    "3 against 7": (10, 3, 1, 2.8),
    "5 noisy against 25": (30, 5, 3, 5),
}


def power(n, n_arm, spread, size, seeds):
    """Return the size and the power of our test and of the classical largest t."""
    rows = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        z = 1.0 * (np.arange(n) < n_arm) if n_arm else stats.zscore(rng.normal(size=n))
        noise = NOISES[seed % 3]
        deviations = residuals(noise)[:, :: _THINNED[noise]].std(axis=0).clip(1e-9)
        errors = noise_of(rng, noise, n) / deviations * (1 + (spread - 1) * z[:, None])
        peak = np.exp(-(((np.linspace(0, 1, errors.shape[1]) - 0.5) / 0.13) ** 2) / 2)
        design, row = np.c_[np.ones(n), z], []
        for y in errors, errors + size * np.outer(z, peak):
            model, solver = General(formula="z"), np.linalg.pinv(design)
            root = (y - design @ solver @ y).T * np.sqrt(
                solver[1] @ solver[1] / (n - 2)
            )
            classical = Estimate.of(solver[1] @ y, root, n - 2.0).statistic
            ours = model.fit(pd.DataFrame({"z": z}), grid(y)).term_test("z")
            row += [ours.p_value, classical.p_value]
        rows.append(row)
    names = ["size", "classical size", "power", "classical power"]
    return pd.Series(np.mean(np.less(rows, 0.05), axis=0), names)
