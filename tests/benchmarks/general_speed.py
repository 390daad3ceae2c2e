"""The fits that are most at risk of being slow, in ridges of user time."""

import os

import numpy as np

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import ScalarOnFunctionClassifier, datasets

from ..simulated import grid, waves
from .every_call import ridge_seconds
from .nested_scale import in_new_process


def adelaide(rng):
    return datasets.fetch_adelaide(return_X_y=True)


def mixed_weeks(rng, n_samples=50_100):
    """Return noisy mixtures of Adelaide's weeks, made without a second copy."""
    pairs = rng.integers(508, size=(n_samples, 2))
    for curves in adelaide(rng):
        weeks, values = curves.data_matrix, np.empty((n_samples, 48, 7))
        for row, (first, second) in zip(values, pairs, strict=True):
            row[:] = rng.normal(
                0.7 * weeks[first] + 0.3 * weeks[second], 0.05 * weeks[0].std()
            )
        yield grid(values)


def many_variables(rng):
    x = waves(rng, 200, 25, 12, 50)
    y = np.abs(x[..., :20]) + x[:, ::-1, 5:] + waves(rng, 200, 20, 12, 50) / 2
    return grid(x), grid(y)


def long_curves(rng, n_predictors=1, n_responses=1):
    x, noise = (waves(rng, 400, k, 12, 300) for k in (n_predictors, n_responses))
    y = x.cumsum(axis=1).sum(axis=2, keepdims=True) / 60 + noise / 2
    return grid(x), grid(rng.normal(y, 0.2))


def several_long_curves(rng):
    return long_curves(rng, 3, 2)


def ten_classes(rng):
    labels = rng.integers(10, size=600)
    x = waves(rng, 600, 3, 12, 50) + waves(rng, 10, 3, 12, 50)[labels] / 2
    return grid(rng.normal(x, 0.1)), labels


MEDIAN = General("historical", quantile=0.5)
CASES = {
    "Nonlinear, Adelaide": (General(nonlinear=True), adelaide, 400),
    "Nonlinear, 100 samples of 25 on 20": (
        General(nonlinear=True),
        many_variables,
        100,
    ),
    "Nested, 50,000 weeks": (Nested(), mixed_weeks, 50_000),
    "General, 50,000 weeks": (General(), mixed_weeks, 50_000),
    "Historical median, 300 points": (MEDIAN, long_curves, 300),
    "The same, two curves on three": (MEDIAN, several_long_curves, 300),
    "Ten classes": (ScalarOnFunctionClassifier(), ten_classes, 500),
}


def timed_fit(name):
    model, make, n = CASES[name]
    X, y = make(np.random.default_rng(32))
    General(nonlinear=True).fit(*(k[:30].coordinates[0] for k in adelaide(None)))
    (X, y), new = (X[:n], y[:n]), (X[n:], y[n:])
    start = os.times().user
    model.fit(X, y)
    return os.times().user - start, f"test score {model.score(*new):.3f}"


def main():
    print(f"\nRidges of {(ridge := ridge_seconds()):.3f} s")
    for name in CASES:
        seconds, quality = in_new_process(timed_fit, name)
        print(f"  {name:<40}{seconds / ridge:7.1f}   {quality}", flush=True)
