"""The general model on real data beside its peers; its speed; its bands and tests."""

import numpy as np
import pandas as pd
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import datasets

from ..general import studies
from . import r_peer, real
from .timing import best_time, report


def on_flat_values(model):
    def predict(x, y, new):
        x_size, y_size = (np.sqrt(v.var(axis=0).mean(axis=0)) for v in (x, y))
        x_mean, y_mean = x.mean(axis=0), y.mean(axis=0)
        rows, new_rows = (
            ((v - x_mean) / x_size).reshape(len(v), -1) / np.sqrt(x_mean.size)
            for v in (x, new)
        )
        model.fit(rows, ((y - y_mean) / y_size).reshape(len(y), -1))
        return y_mean + y_size * model.predict(new_rows).reshape(
            len(new), *y_mean.shape
        )

    return predict


def in_r(package):
    """Fit one response at a time. The script's first number is its time."""

    def predict(x, y, new):
        flat, parts = {"X": x.reshape(len(x), -1), "new": new.reshape(len(new), -1)}, []
        for one in np.moveaxis(y, 2, 0):
            parts.append(
                r_peer.run_script("general.R", flat | {"Y": one}, package, x.shape[2])
            )
        predict.seconds = sum(part[0] for part in parts)
        return np.dstack([np.reshape(part[1:], (len(new), -1)) for part in parts])

    return predict


def peers():
    grid = {"alpha": np.logspace(-4, 1, 6), "gamma": np.logspace(-2, 0.5, 6)}
    search = GridSearchCV(
        KernelRidge(kernel="rbf"), grid, scoring="neg_mean_squared_error"
    )
    return {
        "RidgeCV": on_flat_values(RidgeCV(np.logspace(-9, 3, 25))),
        "Kernel ridge": on_flat_values(search),
        "Nested": real.predictor(Nested()),
        "General": real.predictor(General()),
        "Nonlinear": real.predictor(General(nonlinear=True)),
    }


def accuracy():
    print("\nShare of the variance left unexplained in five folds")
    r_peers = {
        name: in_r(name)
        for name in ("refund", "FRegSigCom")
        if r_peer.has_package(name)
    }
    for task in real.fetched():
        # R would take hours on Adelaide's seven responses.
        models = peers() | (r_peers if task.y.shape[2] == 1 else {})
        shares = {label: real.unexplained(own, task) for label, own in models.items()}
        cells = (f"{label} {share:.4g}" for label, share in shares.items())
        print(f"  {task.name:<20}", *cells, sep="  ", flush=True)


def against_pffr():
    x, y = (part.data_matrix for part in datasets.fetch_air_quality(True))
    ours, pffr, parts = (
        real.predictor(General()),
        in_r("refund"),
        (x[:284], y[:284], x[284:]),
    )
    seconds, values = best_time(lambda: ours(*parts))
    rows = [("skfda-nrrr", seconds, f"test MSE {np.mean((values - y[284:]) ** 2):.4f}")]
    values = pffr(*parts)
    rows.append(
        ("R pffr", pffr.seconds, f"test MSE {np.mean((values - y[284:]) ** 2):.4f}")
    )
    report("Air quality: six surfaces and six concurrent terms", rows)


def calibration(n_draws=100):
    print(f"\n95% bands and 5% tests, in {n_draws} draws")
    cases = [
        (kind, sampling) for kind in studies.TRUTHS for sampling in studies.SAMPLINGS
    ]
    results = {
        case: studies.calibration(*case, range(1000, 1000 + n_draws)) for case in cases
    }
    print(
        pd.DataFrame(results, ["pointwise", "simultaneous", "size", "power"]).T.round(3)
    )


def main():
    accuracy()
    if r_peer.has_package("refund"):
        against_pffr()
    calibration()
