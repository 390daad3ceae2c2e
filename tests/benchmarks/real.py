"""Prediction tasks on the real data in the folder that SKFDA_NRRR_DATA names."""

import os
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rdata
from skfda import FDataGrid
from sklearn.model_selection import GroupKFold, KFold

from skfda_nrrr import datasets

SHUFFLED = KFold(5, shuffle=True, random_state=0)


class Task(NamedTuple):
    name: str
    x: np.ndarray  # (samples, points, variables)
    y: np.ndarray
    splits: list

    @classmethod
    def of(cls, name, x, y, folds, groups=None):
        x, y = (np.asarray(getattr(own, "data_matrix", own), float) for own in (x, y))
        x, y = np.atleast_3d(x), np.atleast_3d(y) if y.ndim > 1 else y
        return cls(name, x, y, list(folds.split(x, groups=groups)))


def as_input(values):
    if values.ndim == 1:
        return values
    return FDataGrid(values, np.linspace(0, 1, values.shape[1]))


def _folder():
    return Path(os.environ["SKFDA_NRRR_DATA"])


def _r_object(path):
    with warnings.catch_warnings(action="ignore"):
        return rdata.read_rda(_folder() / path, constructor_dict={})[Path(path).stem]


def stored(kind):
    """Yield the tasks of a kind that come as arrays, with their own split if any."""
    for path in sorted((_folder() / "tasks").glob(f"{kind}_*.npz")):
        data = dict(np.load(path))
        folds = KFold(5) if data.get("ordered") else SHUFFLED
        folds = GroupKFold(5) if "groups" in data else folds
        name = path.stem.removeprefix(f"{kind}_")
        task = Task.of(name, data["x"], data["y"], folds, data.get("groups"))
        if "n_train" in data:
            parts = np.split(np.arange(len(task.x)), [data["n_train"]])
            task = task._replace(splits=[parts])
        yield task


def fetched():
    """Yield the tasks of curves on curves that the package can fetch."""
    for name, center in ("Adelaide", True), ("Adelaide, uncentred", False):
        pair = datasets.fetch_adelaide(center=center, return_X_y=True)
        yield Task.of(name, *pair, KFold(5))
    yield Task.of("Air", *datasets.fetch_air_quality(True), KFold(5))
    yield Task.of("Ocean", *datasets.fetch_ocean(True), KFold(5))
    yield Task.of("Weather", *datasets.fetch_weather(True), SHUFFLED)
    dti = datasets.fetch_dti()
    # The start of the response is mostly gaps.
    x, y = dti.data.data_matrix, dti.target.data_matrix[:, 12:]
    kept = (dti.frame["visit"] == 1) & ~np.isnan(np.hstack([x, y])).any(axis=(1, 2))
    yield Task.of("DTI", x[kept], y[kept], SHUFFLED)


def curves():
    yield from fetched()
    emotion = _r_object("FDboost/emotion.RData")
    yield Task.of("emotion", emotion["EEG"], emotion["EMG"], KFold(5))
    sexes = [np.asarray(_r_object(f"fds/nsw{s}.rda")["y"]) for s in ("female", "male")]
    yield Task.of("mortality", *(own[30:86].T for own in sexes), SHUFFLED)
    yield from stored("curve")


def numbers():
    meat = datasets.fetch_tecator()
    yield Task.of("tecator", meat.data, meat.target["Fat"], SHUFFLED)
    pork, corn = _r_object("FRegSigCom/Pork.RData"), _r_object("FRegSigCom/corn.RData")
    yield Task.of("pork", pork["X"], np.ravel(pork["Y"]), SHUFFLED)
    for k, y in enumerate(np.transpose(corn["Y"])):
        yield Task.of(f"corn {k}", corn["X"], y, SHUFFLED)
    yield from stored("scalar")


def unexplained(predict, task):
    """Return the held-out squared error over that of the mean, averaged over y."""
    _, x, y, splits = task
    axes, errors, totals = tuple(range(min(y.ndim, 2))), 0, 0
    for train, test in splits:
        errors += np.sum((y[test] - predict(x[train], y[train], x[test])) ** 2, axes)
        totals += np.sum((y[test] - y[train].mean(axis=0)) ** 2, axes)
    return np.mean(errors / totals)


def predictor(model):
    def predict(x, y, new):
        predicted = model.fit(as_input(x), as_input(y)).predict(as_input(new))
        return getattr(predicted, "data_matrix", predicted)

    return predict
