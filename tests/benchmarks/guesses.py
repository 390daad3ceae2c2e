"""How often the guesses fire on real data, and whether they name planted faults."""

import warnings

import numpy as np
import pandas as pd

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import ScalarOnFunctionClassifier as Classifier
from skfda_nrrr import ScalarOnFunctionRegression as Scalar

from . import real


def guesses(kind, x, y):
    """Without the blocks of a series, only near-copies share a unit."""
    model = kind(guesses={"serial": False})
    return model.fit(real.as_input(x), real.as_input(y)).guesses_


def with_faults(rng, values, spoil):
    """Spoil one value in each of two samples."""
    values, samples = values.copy(), rng.choice(len(values), 2, replace=False)
    places = samples, *(rng.integers(size, size=2) for size in values.shape[1:])
    values[places] = spoil(values[places])
    return values, samples


def findings(kind, task):
    rng, x, y = np.random.default_rng(0), task.x, task.y
    clean = guesses(kind, x, y)
    row = {
        "any wild": clean["wild"].any(),
        "share wild": clean["wild"].mean(),
        "any code": clean["missing_code"].any(),
        "near-copies": not clean["unit"].is_unique,
    }
    coded, samples = with_faults(rng, x, lambda _: -9999)
    row["codes read"] = guesses(kind, coded, y)["missing_code"][samples].mean()
    slipped, samples = with_faults(rng, x, lambda values: 10 * values)
    row["slips in X named"] = guesses(kind, slipped, y)["wild"][samples].mean()
    if kind is not Classifier:
        slipped, samples = with_faults(rng, y, lambda values: 10 * values)
        row["slips in y named"] = guesses(kind, x, slipped)["wild"][samples].mean()
    return row


def main():
    kinds = {Scalar: real.numbers(), Classifier: real.stored("class")}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        rows = {
            task.name: findings(kind, task)
            for kind, tasks in (kinds | {General: real.curves()}).items()
            for task in tasks
        }
    table = pd.DataFrame(rows).T.astype(float)
    print(pd.concat([table, table.agg(["mean"])]).round(2).to_string())
