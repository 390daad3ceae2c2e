"""The multi-kernel models against aeon's, on the archives' own splits; and at scale."""

import resource
import warnings

import numpy as np
from aeon.classification.convolution_based import MultiRocketClassifier
from aeon.classification.interval_based import DrCIFClassifier
from aeon.regression.convolution_based import MultiRocketRegressor
from aeon.regression.interval_based import DrCIFRegressor

from skfda_nrrr import MultiKernelClassifier, MultiKernelRegression

from ..simulated import grid, waves
from .real import stored
from .timing import best_time, report

REGRESSORS = MultiKernelRegression, MultiRocketRegressor, DrCIFRegressor
CLASSIFIERS = MultiKernelClassifier, MultiRocketClassifier, DrCIFClassifier
MOST_VALUES_FOR_DRCIF = 60_000  # Beyond, it takes many minutes.


def predictions(kind, x, y, new):
    if kind in (REGRESSORS[0], CLASSIFIERS[0]):
        return kind().fit(grid(x), y).predict(grid(new))
    x, new = (np.ascontiguousarray(own.mT) for own in (x, new))
    return kind(random_state=0, n_jobs=1).fit(x, y).predict(new)


def compare(task, kinds):
    name, x, y, [(train, test)] = task
    y, rows = y.astype(int) if kinds is CLASSIFIERS else y, []
    for kind in kinds[: 2 + (x.size <= MOST_VALUES_FOR_DRCIF)]:
        few = np.random.default_rng(0).permutation(train)[:30]
        predictions(kind, x[few, :20], y[few], x[few, :20])  # It compiles.
        seconds, predicted = best_time(
            lambda kind=kind: predictions(kind, x[train], y[train], x[test]),
            1 if kind is kinds[2] else 2,
        )
        quality = f"RMSE {np.sqrt(np.mean((predicted - y[test]) ** 2)):.4g}"
        if kinds is CLASSIFIERS:
            quality = f"accuracy {np.mean(predicted == y[test]):.3f}"
        rows.append((kind.__name__, seconds, quality))
    report(f"{name}, {x.shape}: fit and predict", rows)


def at_scale(n=50_000):
    rng = np.random.default_rng(0)
    x = waves(rng, n + 1000, n_points=200, n_waves=20)
    y = np.abs(x[:, 30:60, 0].mean(axis=1)) + x[:, 150, 0] * x[:, 100, 0] / 3
    y += 0.1 * rng.normal(size=len(y))
    seconds, model = best_time(
        lambda: MultiKernelRegression().fit(grid(x[:n]), y[:n]), 1
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    quality = f"R² {model.score(grid(x[n:]), y[n:]):.3f}, {peak:.0f} MB"
    report(f"{n:,} curves of 200 points", [("fit", seconds, quality)])


def main():
    warnings.filterwarnings("ignore", module="aeon")
    at_scale()
    for kind, kinds in ("scalar", REGRESSORS), ("class", CLASSIFIERS):
        for task in stored(kind):
            if len(task.splits) == 1:
                compare(task, kinds)
