"""`fit_chunks` on a million samples, and on a Dask cluster of two processes."""

import functools
import time

import dask
import numpy as np
from distributed import Client, LocalCluster
from skfda import FDataGrid

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr.datasets import make_nested_regression

from .nested_scale import ADELAIDE_SIZE, describe, in_new_process
from .timing import best_time, report

SIZE = 2000


@functools.cache
def source():
    return make_nested_regression(SIZE, random_state=0, **ADELAIDE_SIZE)


def mixture(seed, n_draws=1):
    """The model is linear, so mixtures of samples are new samples. Drawing the noise
    many times stands for a slow file format.
    """
    X, _, truth = source()
    rng, x, y = np.random.default_rng(seed), X.data_matrix, truth.signal.data_matrix
    other, (a, b) = rng.permutation(SIZE), rng.normal(size=2)
    # In place, as Dask's workers hand freed memory back at once and pay for new pages.
    noise, draw = np.zeros((2, *y.shape), dtype=np.float32)
    for _ in range(n_draws):
        noise += rng.standard_normal(out=draw, dtype=np.float32)
    y = a * y + b * y[other] + y.std() * noise / np.sqrt(n_draws)
    return FDataGrid(a * x + b * x[other], X.grid_points), FDataGrid(y, X.grid_points)


def warm_up():
    """Load the package, and the source of the chunks, on a worker."""
    source()


def quality(model, X, truth):
    return f"{describe(model)}, R² of the signal {model.score(X, truth.signal):.4f}"


def in_turn(n_chunks, n_draws=1, count_reading=False):
    (X, _, truth), reading = source(), []

    def chunks():
        for seed in range(n_chunks):
            start = time.perf_counter()
            chunk = mixture(seed, n_draws)
            reading.append(time.perf_counter() - start)
            yield chunk

    Nested(cv=2).fit(X[:50], truth.signal[:50])  # Loads the kernels.
    seconds, model = best_time(lambda: Nested().fit_chunks(chunks()), 1)
    return seconds - sum(reading) * (not count_reading), quality(model, X, truth)


def on_cluster(n_chunks, n_draws=1):
    X, _, truth = source()
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "2GB"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        client.run(warm_up)
        Nested(cv=2).fit(X[:50], truth.signal[:50])
        chunks = [dask.delayed(mixture)(seed, n_draws) for seed in range(n_chunks)]
        seconds, model = best_time(lambda: Nested().fit_chunks(chunks), 1)
    return seconds, quality(model, X, truth)


def million():
    rows = [
        ("One process, without making the chunks", *in_new_process(in_turn, 500)),
        ("Dask, with it; the client's memory", *in_new_process(on_cluster, 500)),
    ]
    report("A million Adelaide-sized samples", rows)


def slow_reading():
    rows = [
        (name, *min(in_new_process(*job) for _ in range(3)))
        for name, job in [
            ("Two Dask processes", (on_cluster, 24, 100)),
            ("One process", (in_turn, 24, 100, True)),
        ]
    ]
    report("48,000 samples that are slow to read", rows)


def main():
    million()
    slow_reading()
