"""What the guesses cost on real data, and what they save once faults are planted."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import ScalarOnFunctionClassifier as Classifier
from skfda_nrrr import ScalarOnFunctionRegression as Scalar

from . import real


def some_values(rng, values):
    """Return the place of one value in each of 2% of the samples, or of two."""
    count = max(2, len(values) // 50)
    others = (rng.integers(size, size=count) for size in values.shape[1:])
    return rng.choice(len(values), count, replace=False), *others


def codes(rng, values):
    values[some_values(rng, values)] = -9999 * 10 ** max(
        0, int(np.log10(values.std())) - 1
    )


def many_codes(rng, values):
    code = -9999 * 10 ** max(0, int(np.log10(values.std())) - 1)
    values[rng.random(values.shape) < 0.005] = code


def slips(rng, values):
    values[some_values(rng, values)] *= 10


def slipped_curves(rng, values):
    values[some_values(rng, values)[0]] *= 10


def planted(fault, side, rng, x, y):
    both = {"x": x.copy(), "y": y.copy()}
    fault(rng, both[side])
    return both.values()


def repeats(rng, x, y):
    """Three scans of each sample, with smooth noise of a hundredth of the spread."""
    rows = rng.permutation(3 * len(x)) % len(x)

    def scanned(v):
        return v[rows] + 0.01 * (rng.permutation(v[rows]) - rng.permutation(v[rows]))

    return scanned(x), y[rows] if y.ndim == 1 else scanned(y)


FAULTS = {
    f"{fault.__name__} {side}": partial(planted, fault, side)
    for fault, sides in [
        (codes, "xy"),
        (many_codes, "x"),
        (slips, "xy"),
        (slipped_curves, "x"),
    ]
    for side in sides
} | {"repeats": repeats}


def error(kind, task, fault=None, seed=0, **options):
    rng, model = np.random.default_rng(seed), kind(**options)
    if kind is Classifier:  # The Brier score.
        ((train, test),), x, y = task.splits, task.x, task.y
        given = (
            (x[train], y[train]) if fault is None else fault(rng, x[train], y[train])
        )
        model.fit(*map(real.as_input, given))
        chances = model.predict_proba(real.as_input(x[test]))
        return np.mean((chances - (y[test, None] == model.classes_)) ** 2)

    def predict(x, y, new):
        return real.predictor(model)(*(fault(rng, x, y) if fault else (x, y)), new)

    return real.unexplained(predict, task)


def ratios(kind, task, seed=0):
    clean = error(kind, task)
    row = {"on / off": clean / error(kind, task, guesses=False)}
    for name, fault in FAULTS.items():
        if kind is not Classifier or not name.endswith(" y"):
            row[name] = error(kind, task, fault, seed) / clean
    return row


def main():
    kinds = {Scalar: real.numbers(), Classifier: real.stored("class")}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        rows = {
            task.name: ratios(kind, task)
            for kind, tasks in (kinds | {General: real.curves()}).items()
            for task in tasks
        }
    table = pd.DataFrame(rows).T
    print("\nHeld-out errors with the guesses over those without; then of faulty data")
    print(pd.concat([table, table.agg(["median", "max"])]).round(2).to_string())
