"""How nested reduced-rank regression scales: start-up, size, memory and threads."""

import multiprocessing
import os
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr._nested.solve import kernels
from skfda_nrrr.datasets import make_nested_regression

from ..simulated import smooth_problem, with_values
from .timing import best_time, report

ADELAIDE_SIZE = {"n_predictors": 7, "n_responses": 7, "n_points": 48}
LARGE = {"n_predictors": 50, "n_responses": 50, "n_basis": 10, "n_points": None}


def describe(model):
    return f"ranks {model.rank_, model.x_rank_, model.y_rank_}"


def simulated_fit(n_samples, n_jobs=None, repeats=1, **size):
    X, y, truth = make_nested_regression(n_samples + 50, random_state=0, **size)
    seconds, model = best_time(
        lambda: Nested(n_jobs=n_jobs).fit(X[50:], y[50:]), repeats
    )
    r2 = model.score(X[:50], truth.signal[:50])
    return seconds, f"{describe(model)}, R² of the signal {r2:.4f}"


def first_gap():
    X, y, _ = smooth_problem(60)
    Nested().fit(X, y)
    values = X.data_matrix.copy()
    values[np.random.default_rng(0).random(values.shape) < 0.1] = np.nan
    seconds, model = best_time(lambda: Nested().fit(with_values(X, values), y), 1)
    error = model.selection_results_.query("selected")["score"].item()
    return seconds, f"{describe(model)}, CV error {error:.4g}"


def with_peak_memory(job):
    seconds, quality = job()
    # Unlike getrusage, Linux's own figure does not start from the parent's peak.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return seconds, f"{quality}, peak {int(peak) / 1024:.0f} MB"


def in_new_process(job, *args, **kwargs):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(with_peak_memory, partial(job, *args, **kwargs)).result()


def start_up():
    small = {"n_predictors": 3, "n_responses": 3, "n_points": 20}
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache),
    ):
        first, later = (in_new_process(simulated_fit, 60, **small) for _ in range(2))
        gap = in_new_process(first_gap)
    report(
        "A process's first small fit",
        [
            ("Kernels on disk", *later),
            ("Compiling", *first),
            ("Then, the first gap", *gap),
        ],
    )


def samples():
    rows = []
    for n_samples in (500, 5000, 50_000):
        descend, calls = kernels.descend, []

        def timed(objective, v, *args, descend=descend, calls=calls):
            seconds, result = best_time(lambda: descend(objective, v, *args), 1)
            if len(v) == 3:
                calls.append((seconds, result[1] + 1))
            return result

        with mock.patch.object(kernels, "descend", timed):
            seconds, quality = simulated_fit(n_samples, **ADELAIDE_SIZE)
        each = 1e3 * np.divide(*np.sum(calls, axis=0))
        rows.append(
            (f"n = {n_samples}", seconds, f"{quality}, {each:.2f} ms an iteration")
        )
    report("Default fit of Adelaide-sized samples", rows)


def main():
    simulated_fit(100)
    start_up()
    samples()
    rows = [
        (f"n_jobs={n_jobs}", *in_new_process(simulated_fit, 500, n_jobs, 3, **LARGE))
        for n_jobs in (2, 1)
    ]
    report("Default fit at p = d = 50, 10 functions, n = 500", rows)
    wide = {
        "n_predictors": 300,
        "n_basis": 15,
        "n_points": None,
        "rank": 2,
        "x_rank": 1,
    }
    spectra = {
        "n_predictors": 1,
        "n_responses": 1,
        "x_rank": 1,
        "y_rank": 1,
        "n_points": 571,
    }
    report(
        "Other shapes, with defaults",
        [
            (
                "268 curves of 571 points",
                *in_new_process(simulated_fit, 268, **spectra),
            ),
            (
                "n = 100, p = 300, 15 functions",
                *in_new_process(simulated_fit, 100, **wide),
            ),
        ],
    )
