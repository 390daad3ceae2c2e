"""Day-ahead prices against LEAR (Lago and others, 2021), and other real series."""

import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation
from skfda import FDataGrid
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LassoLarsIC, RidgeCV

from skfda_nrrr import (
    FunctionOnFunctionRegression,
    TimeVaryingReducedRankRegression,
    rolling_forecast,
)
from skfda_nrrr.datasets import fetch_adelaide

from .timing import best_time, report

WINDOWS, N_SAMPLED_DAYS = (56, 84, 1092, 1456), 12


def folder():
    return Path(os.environ["SKFDA_NRRR_DATA"])


def compressed(values):
    centre = np.median(values, axis=0)
    width = median_abs_deviation(values, scale="normal")
    return np.arcsinh((values - centre) / width), centre, width


def lear(x, weekdays, prices):
    """Forecast the last row of x by a lasso for each hour, with its penalty by AIC."""
    features = np.hstack([compressed(x)[0], np.eye(7)[weekdays]])
    y, centre, width = compressed(prices)
    known, forecasts = features[:-1], []
    for hour in y.T:
        # With fewer days than features, AIC needs to be told the noise's variance.
        noise = None if len(known) > known.shape[1] + 1 else hour.var()
        alpha = LassoLarsIC(noise_variance=noise).fit(known, hour).alpha_
        forecasts.append(Lasso(alpha).fit(known, hour).predict(features[-1:])[0])
    return centre + width * np.sinh(forecasts)


def market(path):
    data = np.load(path)
    price, known = data["price"].astype(float), data["exog"].astype(float)
    day, n = np.arange(7, len(price)), len(data["lear"])
    x = np.dstack(
        [price[day - k] for k in (1, 2, 3, 7)] + [known[day - k] for k in (0, 1, 7)]
    )
    X = pd.DataFrame(
        {"curves": FDataGrid(x, range(24)), "weekday": (day % 7).astype(str)}
    )
    y, price = FDataGrid(price[day], range(24)), price[day]
    model = TimeVaryingReducedRankRegression()
    seconds, results = best_time(
        lambda: model.fit(X[:-n], y[:-n]).predict_one_step(
            X[-n:], y[-n:], return_interval=True
        )
    )
    ours, lower, upper = (own.data_matrix[..., 0] for own in results)
    held = ((lower < price[-n:]) & (price[-n:] < upper)).reshape(8, -1).mean(axis=1)
    days = np.linspace(len(day) - n, len(day) - 1, N_SAMPLED_DAYS).astype(int)

    def ensemble(t):
        spans = (slice(max(t - window, 0), t + 1) for window in WINDOWS)
        flat = x.reshape(len(x), -1)
        return np.mean(
            [lear(flat[s], day[s] % 7, price[s][:-1]) for s in spans], axis=0
        )

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        lear_seconds, sampled = best_time(lambda: [ensemble(t) for t in days], 1)

    def errors(forecasts):
        sizes = np.abs(forecasts - price[-n:])
        return (
            f"MAE {sizes.mean():.3f}; {sizes[days - len(day)].mean():.3f} on the sample"
        )

    report(
        f"{path.stem}: {n} daily forecasts",
        [
            (
                "Ours",
                seconds,
                f"{errors(ours)}; {held.min():.0%} to {held.max():.0%} held",
            ),
            (
                f"LEAR, scaled from {N_SAMPLED_DAYS} days",
                lear_seconds * n / N_SAMPLED_DAYS,
                f"MAE {np.abs(sampled - price[days]).mean():.3f} on the sample",
            ),
            ("The published LEAR", np.nan, errors(data["lear"])),
            ("The published neural networks", np.nan, errors(data["dnn"])),
        ],
    )
    rows, start = (
        [(X[t : t + 1], y[t]) for t in range(-n, 100 - n)],
        time.perf_counter(),
    )
    for row in rows:
        model.update(*row)
    print(f"  One update takes {10 * (time.perf_counter() - start):.2f} ms")


def adelaide():
    pair = fetch_adelaide(center=False, return_X_y=True)
    # A week's days are stored from Monday, and it starts on Sunday.
    heat, demand = (
        np.roll(own.data_matrix, 1, axis=2).mT.reshape(-1, 48) for own in pair
    )
    day = np.arange(7, len(heat))
    x = np.dstack([demand[day - 1], demand[day - 7], heat[day], heat[day - 1]])
    X = pd.DataFrame(
        {"curves": FDataGrid(x, range(48)), "weekday": (day % 7).astype(str)}
    )
    y, rows = FDataGrid(demand[day], range(48)), []
    for model in (
        TimeVaryingReducedRankRegression(),
        FunctionOnFunctionRegression(nonlinear=True),
    ):
        seconds, own = best_time(lambda m=model: rolling_forecast(m, X, y, -730), 1)
        error = np.abs(own.data_matrix[..., 0] - demand[-730:]).mean()
        rows.append((type(model).__name__, seconds, f"MAE {error:.1f} MW"))
    report("Adelaide: 730 daily forecasts", rows)


def series():
    print(
        "\nSquared error on the last 40%, over a ridge's that is refitted every 5 rows"
    )
    ridge, model = RidgeCV(np.logspace(-4, 4, 25)), TimeVaryingReducedRankRegression()
    for path in sorted(folder().glob("tasks/drift_*.npz")):
        x, y = (np.load(path)[key].astype(float) for key in "xy")
        k = len(y) * 6 // 10
        x, y = ((own - own[:k].mean(axis=0)) / own[:k].std(axis=0) for own in (x, y))
        ours, theirs = (
            rolling_forecast(model, x, y, k),
            rolling_forecast(ridge, x, y, k, refit_every=5),
        )
        ratio = np.sum((ours - y[k:]) ** 2) / np.sum((theirs - y[k:]) ** 2)
        print(f"  {path.stem:40}{ratio:.3f}")
    levels = pd.read_csv(folder() / "log2020.csv", index_col=0).to_numpy()
    errors = rolling_forecast(model, levels[:-1], levels[1:], 150) - levels[151:]
    ratio = np.sum(errors**2) / np.sum(np.diff(levels, axis=0)[150:] ** 2)
    print(f"  {'Stock indices, over a random walk':40}{ratio:.3f}")


def main():
    series()
    adelaide()
    for path in sorted(folder().glob("prices/*.npz")):
        market(path)
