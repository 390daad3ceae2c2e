"""Fits from chunks, here and on a Dask cluster."""

import contextlib
import os
import tracemalloc

import dask
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker
from sklearn.model_selection import KFold, PredefinedSplit, TimeSeriesSplit

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import NestedReducedRankTensorRegression as Tensor
from skfda_nrrr._nested import chunks as chunk_reading
from skfda_nrrr._nested.select.scoring import Fold

from ..simulated import distance, grid, waves, with_values
from .studies import holds

CUTS = [slice(0, 25), slice(25, 26), slice(26, 59), slice(59, 80)]


@pytest.fixture(autouse=True)
def _small_reservoir(monkeypatch):
    """With more room than samples, `fit_chunks` would just call `fit`."""
    monkeypatch.setattr(chunk_reading, "_RESERVOIR_SAMPLES", (30, 30))


SETTINGS = [
    {},
    {"cv": KFold(4, shuffle=True, random_state=0)},
    {"cv": list(TimeSeriesSplit(3).split(range(80)))},
    {"cv": PredefinedSplit(np.arange(80) % 4 - 1)},
    {"criterion": "bic"},
]


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("wrap", [tuple, dask.delayed], ids=["plain", "delayed"])
@pytest.mark.slow
def test_chunks_give_the_model_of_one_fit(problem, settings, wrap):
    X, y = problem
    X, weights = with_values(X, X.data_matrix + 1e8), np.arange(80) % 3
    chunks = (wrap((X[cut], y[cut], weights[cut])) for cut in CUTS)
    actual = Nested(**settings).fit_chunks(chunks)
    expected = Nested(**settings).fit(X, y, weights)
    assert distance(actual.predict(X), expected.predict(X)) < 1e-5
    np.testing.assert_allclose(
        actual.selection_results_["score"],
        expected.selection_results_["score"],
        rtol=1e-4,
    )
    lower, upper = actual.predict_band(X, 0.8)
    assert (lower.data_matrix < upper.data_matrix).all()


@pytest.mark.slow
def test_a_refilled_buffer_is_read_in_time_and_never_kept():
    rng = np.random.default_rng(0)
    X = np.empty((500, 10, 4))

    def chunks():
        for _ in range(200):
            X[:] = rng.normal(size=X.shape)
            yield X, X[:, :, :2]

    tracemalloc.start()
    model = Tensor(cv=3).fit_chunks(chunks())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.score(X, X[:, :, :2]) > 0.999999
    assert peak < 200 * X.nbytes / 2


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 150])
def test_sorted_chunks_of_any_size_match_one_fit(monkeypatch, size):
    """Sites come quietest first, and the first has a coarse grid and one level."""
    monkeypatch.setattr(chunk_reading, "_RESERVOIR_SAMPLES", (400, 400))
    rng = np.random.default_rng(0)

    def draw(n, noise, n_points=29):
        x = waves(rng, n, n_waves=12, n_points=n_points, decay=0.3)
        y = x + noise * waves(rng, n, n_points=n_points)
        return pd.DataFrame({"x": grid(x), "site": f"{noise}"}), grid(y)

    sites = [draw(150, 0.2, 8), *(draw(150, noise) for noise in (0.4, 0.6, 0.8, 1))]
    model = Nested(cv=5).fit_chunks(
        (X.iloc[k : k + size], y[k : k + size])
        for X, y in sites
        for k in range(0, 150, size)
    )
    held, t = [], np.linspace(0, 1, 29)
    for noise in 0.2, 0.4, 0.6, 0.8, 1:
        X, y = draw(300, noise)
        held.append(
            holds(model.predict_band(X, 0.9, t), y.data_matrix).all(axis=(1, 2))
        )
        assert model.score(X, y) > 0.96 - 0.3 * noise**2
    assert np.mean(held) == pytest.approx(0.9, abs=0.04)


def test_bad_chunks(problem):
    X, y = problem
    with pytest.raises(ValueError, match="empty"):
        Nested().fit_chunks([])
    with pytest.raises(ValueError, match="In chunk 1: X has 3 samples"):
        Nested().fit_chunks([(X, y), (X[:3], y)])
    with pytest.raises(ValueError, match="Put them in that order"):
        Nested().fit_chunks([(X, y), (X.copy(coordinate_names="cba"), y)])
    with pytest.raises(ValueError, match="beyond the 80"):
        Nested(cv=[([0, 1, 90], [2, 3])]).fit_chunks([(X, y)])


@pytest.fixture
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **settings)
    with Client(cluster, set_as_default=False) as client:
        # Close instead of restarting, so that a lost worker stays lost.
        client.run(lambda dask_worker: dask_worker.close_gracefully(), nanny=True)
        yield client
    # After losing a worker, Dask's own shutdown now and then hangs or loses count.
    with contextlib.suppress(TimeoutError, KeyError):
        cluster.close(timeout=20)


def die_once(flag):
    if not flag.exists():
        flag.touch()
        os._exit(1)


def load(chunk, flag):
    get_worker()  # Raises anywhere but on a worker.
    if flag is not None:
        die_once(flag)
    return chunk


@pytest.mark.parametrize("lose_worker", [False, True])
@pytest.mark.slow
def test_moments_on_a_cluster(client, model, problem, tmp_path, lose_worker):
    X, y = problem
    flags = [None, None, tmp_path / "lost" if lose_worker else None, None]
    chunks = [
        dask.delayed(load)((X[c], y[c]), f) for c, f in zip(CUTS, flags, strict=True)
    ]
    with dask.config.set(scheduler=client):
        actual = Nested().fit_chunks(chunks)
    assert distance(actual.predict(X), model.predict(X)) < 1e-6
    assert (tmp_path / "lost").exists() == lose_worker


def watch_folds(folder, lose_worker):
    """On a worker: note each fold's fits, and die once in the midst of them."""
    errors = Fold.error

    def watched(*args):
        (folder / f"fit-{len(list(folder.iterdir()))}").touch()
        if lose_worker and len(list(folder.iterdir())) > 12:
            die_once(folder / "lost")
        return errors(*args)

    watched.__name__ = "error"
    Fold.error = watched


@pytest.mark.parametrize("lose_worker", [False, True])
@pytest.mark.slow
def test_selection_on_a_cluster(client, problem, tmp_path, lose_worker):
    client.run(watch_folds, tmp_path, lose_worker)
    with joblib.parallel_config(backend="dask", client=client):
        actual = Nested(cv=3).fit(*problem)
    expected = Nested(cv=3).fit(*problem)
    assert actual.selection_results_.equals(expected.selection_results_)
    assert distance(actual.coef_.coefficients, expected.coef_.coefficients) < 1e-9
    assert len(list(tmp_path.iterdir())) > 12
    assert (tmp_path / "lost").exists() == lose_worker
