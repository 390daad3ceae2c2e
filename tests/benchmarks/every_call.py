"""Every estimator through every call, at a usual size and at ten times each dimension.

Times are in ridges: that of RidgeCV on 400 Adelaide weeks. Arguments after the
benchmark's name choose estimators and sizes:

    python -m tests.benchmarks.every_call General usual points
"""

import io
import pickle
import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.base import is_classifier
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_score
from sklearn.utils.validation import has_fit_parameter

import skfda_nrrr as nrrr
from skfda_nrrr import plotting
from skfda_nrrr.datasets import fetch_adelaide

from ..simulated import grid, waves
from .timing import best_time

USUAL = {"samples": 300, "points": 50, "variables": 3, "levels": 4, "groups": 0}
SIZES = {"usual": USUAL} | {name: USUAL | {name: 10 * n} for name, n in USUAL.items()}
SIZES |= {"groups": USUAL | {"groups": 15}, "more groups": USUAL | {"groups": 150}}
General = nrrr.FunctionOnFunctionRegression


def some_effects(model):
    return plotting.plot_effects(model, predictors=[0, 1, 2, -1])


# Each with the kind of its response, and its main plot.
MODELS = {
    "Nested": (nrrr.NestedReducedRankRegression(), "curves", plotting.plot_surfaces),
    "General": (General(), "curves", some_effects),
    "Nonlinear": (General(nonlinear=True), "curves", some_effects),
    "Counts": (General(family="poisson"), "counts", some_effects),
    "Formula": (General(formula="level * concurrent(x)"), "curves", some_effects),
    "Historical": (General("historical"), "curves", some_effects),
    "Quantile": (General(quantile=0.5), "curves", some_effects),
    "Gaps": (General(), "gaps", some_effects),
    "Forecaster": (nrrr.CurveForecaster(), "series", None),
    "Drifting": (
        nrrr.TimeVaryingReducedRankRegression(),
        "curves",
        plotting.plot_coefficient_paths,
    ),
    "Scalar": (nrrr.ScalarOnFunctionRegression(), "number", plotting.plot_coefficient),
    "Components": (
        nrrr.PrincipalComponentRegression(),
        "number",
        plotting.plot_coefficient,
    ),
    "Classifier": (
        nrrr.ScalarOnFunctionClassifier(),
        "class",
        plotting.plot_coefficient,
    ),
    "Neighbours": (nrrr.KernelRegressionCV(), "number", plotting.plot_fitted),
    "Coordinates": (nrrr.PrincipalCoordinateRidge(), "number", plotting.plot_fitted),
    "Kernels": (nrrr.MultiKernelRegression(), "number", plotting.plot_sensitivity),
    "KernelClassifier": (
        nrrr.MultiKernelClassifier(),
        "class",
        plotting.plot_sensitivity,
    ),
}


def ridge_seconds():
    x, y = (
        c.data_matrix[:400].reshape(400, -1) for c in fetch_adelaide(return_X_y=True)
    )
    return best_time(lambda: RidgeCV(np.logspace(0, 6, 25)).fit(x, y), 5)[0]


def simulate(kind, samples, points, variables, levels, groups):
    """Return X, y and groups for twice the samples. Two curves and a factor count."""
    rng, n = np.random.default_rng(24), 2 * samples
    x = waves(rng, n, variables, 12, points) + 0.05 * rng.normal(
        size=(n, points, variables)
    )
    level, group = np.arange(n) % levels, rng.integers(groups or 1, size=n)
    signal = (
        x[:, ::-1, :1]
        + np.abs(x[..., 1:2])
        + waves(rng, levels, 2, 4, points)[level] / 2
    )
    y = signal + waves(rng, n, 2, 12, points) / 2
    y += waves(rng, groups or 1, 2, 4, points)[group] / 2
    number = y[:, : points // 3, 0].mean(axis=1)
    responses = {
        "curves": lambda: grid(y),
        "gaps": lambda: grid(np.where(rng.random(y.shape) < 0.1, np.nan, y)),
        "series": lambda: grid(lfilter([1], [1, -0.7], y, axis=0)),
        "counts": lambda: grid(rng.poisson(np.exp(y / 3))),
        "number": lambda: number,
        "class": lambda: np.digitize(number, np.quantile(number, [1 / 3, 2 / 3])),
    }
    X = pd.DataFrame({"x": grid(x), "level": level.astype(str)})
    return X, responses[kind](), group if groups else None


def drawn(figure):
    figure.savefig(io.BytesIO(), format="raw")
    plt.close(figure)


def measure(model, kind, plot, size):
    X, y, groups = simulate(kind, **size)
    n, extras = size["samples"], {}
    if groups is not None and has_fit_parameter(model, "groups"):
        extras["groups"] = groups[:n]
    train, one, new = (X[:n], y[:n]), X[n : n + 1], X[n:]
    calls = {
        "fit": lambda: model.fit(*train, **extras),
        "one": lambda: model.predict(one),
        "many": lambda: model.predict(new),
        "band": lambda: (
            model.predict_proba(new)
            if is_classifier(model)
            else nrrr.predict_band(model, new)
        ),
        "summary": lambda: str(model.summary()),
        "plot": lambda: drawn(plot(model)),
    }
    if kind == "series":  # A week ahead, and in place of folds a back-test.
        calls |= {
            "fit": lambda: model.fit(y[:n], X[:n]),
            "one": lambda: model.forecast(1, one),
            "many": lambda: model.forecast(7, new[:7]),
            "band": lambda: model.forecast_band(7, new[:7]),
            "plot": lambda: drawn(plotting.plot_forecast(model, 7, new[:7])),
        }
    if size is USUAL:
        calls["3 folds"] = lambda: (
            model.backtest(y[:n], X[:n], start=2 * n // 3, horizon=7)
            if kind == "series"
            else cross_val_score(model, *train, cv=3)
        )
    seconds = {name: best_time(call, 1)[0] for name, call in calls.items()}
    data = (
        train[0]["x"].array.data_matrix.nbytes
        + getattr(y[:n], "data_matrix", y[:n]).nbytes
    )
    score = np.nan if kind == "series" else model.score(new, y[n:])
    return seconds, score, len(pickle.dumps(model)) / data


def main(names=()):
    ridge = ridge_seconds()
    print(f"\nRidges of {ridge:.3f} s; test score; pickle over data")
    for name in [own for own in MODELS if own in names] or MODELS:
        with warnings.catch_warnings(action="ignore"):
            measure(*MODELS[name], USUAL | {"samples": 60, "points": 12, "groups": 6})
        for label in [own for own in SIZES if own in names] or SIZES:
            seconds, score, size = measure(*MODELS[name], SIZES[label])
            times = "".join(
                f"{call:>8}{own / ridge:7.2f}" for call, own in seconds.items()
            )
            print(f"{name:17}{label:12}{score:6.3f}{size:6.1f}x{times}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
