"""Forecasts of several steps, beside Lee-Carter and principal components with ARIMA
scores (Hyndman and Ullah, 2007).
"""

import time
import warnings

import numpy as np
import pandas as pd
from skfda import FDataGrid
from statsmodels.tsa.arima.model import ARIMA

from skfda_nrrr import CurveForecaster
from skfda_nrrr.datasets import fetch_adelaide, fetch_mortality

from .timing import best_time, report

ORDERS = (0, 1, 0), (0, 1, 1), (1, 1, 0), (1, 0, 0)


def drifting(scores, horizon):
    return scores[-1] + np.diff(scores).mean() * np.arange(1, horizon + 1)


def arima(scores, horizon):
    with warnings.catch_warnings(action="ignore"):
        fits = [
            ARIMA(scores, None, k, trend="t" if k[1] else "c").fit() for k in ORDERS
        ]
    return min(fits, key=lambda fit: fit.aic).forecast(horizon)


def by_components(past, horizon, count, rule):
    mean = past.mean(axis=0)
    axes = np.linalg.svd(past - mean, full_matrices=False)[2][:count]
    return (
        mean + np.transpose([rule(k, horizon) for k in axes @ (past - mean).T]) @ axes
    )


def mortality(state, horizon=10, n_test=25):
    sexes = [sex.data_matrix[20:, 30:86, state] for sex in fetch_mortality(True)]
    y = np.nan_to_num(np.dstack(sexes), nan=np.nanmin(sexes))
    origins = range(len(y) - n_test, len(y) - horizon + 1)
    truth = np.array([y[now : now + horizon] for now in origins])

    def ours():
        series = FDataGrid(y, range(30, 86))
        result = CurveForecaster().backtest(series, start=origins[0], horizon=horizon)
        return np.stack([own.data_matrix for own in result.forecasts.values()], axis=1)

    def rival(*how):
        return lambda: np.array(
            [
                np.dstack([by_components(sex, horizon, *how) for sex in y[:now].T.mT])
                for now in origins
            ]
        )

    jobs = {"Ours": ours, "Lee-Carter": rival(1, drifting), "ARIMA": rival(4, arima)}
    rows = []
    for name, job in jobs.items():
        seconds, forecasts = best_time(job, 1)
        errors = np.sqrt(np.mean((forecasts - truth) ** 2, axis=(0, 2, 3)))
        rows.append((name, seconds, f"RMSE {errors[0]:.3f}, then {errors[-1]:.3f}"))
    report(f"Mortality in state {state}, 1 to {horizon} years ahead", rows)


def demand():
    weeks = fetch_adelaide(center=False).target.data_matrix
    values = np.roll(weeks, 1, axis=2).mT.reshape(-1, 48)[-1465:]
    dates = list(pd.date_range("2001-01-01", periods=len(values)))
    days, model = FDataGrid(values, range(48), sample_names=dates), CurveForecaster()
    print(model.backtest(days, start=1100, horizon=7).errors.round(2))
    seconds = best_time(lambda: model.fit(days[:1100]))[0]
    later, start = list(days[1100:]), time.perf_counter()
    for day in later:
        model.update(day).forecast(7)
        model.forecast_band(7)
    each = (time.perf_counter() - start) / len(later)
    rows = [("A fit to 1,100 days", seconds, ""), ("An update and a week", each, "")]
    report("Adelaide's demand", rows)


def main():
    demand()
    for state in range(5):
        mortality(state)
