"""Designed studies, whose curves are compared between conditions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ..tables import from_long
from ._files import converted, fetch_file, read_r_data
from ._real import as_curves, as_dataset

_PACES = ["slow", "normal", "fast"]


def fetch_walking(return_X_y: bool = False) -> Any:
    """Load the ground forces of ten people who each walked 20 times at three paces.

    From Pataky and others (2008), through the Python package spm1d (GPL-3).

    Parameters
    ----------
    {return_X_y}

    Returns
    -------
    dataset : Bunch
        ``target`` is the vertical force over the stance, in body weights. ``data`` is a
        table of each trial's ``subject``, ``pace`` and ``speed`` in m/s.
    """
    study = _arrays("walking", _walking)
    force = as_curves({"force": study.pop("force")}, np.arange(101), "% of stance")
    table = pd.DataFrame(study | {"pace": pd.Categorical(study["pace"], _PACES)})
    return as_dataset(table, force, return_X_y, fetch_walking)


def fetch_licking(return_X_y: bool = False) -> Any:
    """Load 2,120 trials in which eight mice were given sucrose.

    From Jeong and others (2022), through the R package fastFMM (GPL >= 3).

    Parameters
    ----------
    {return_X_y}

    Returns
    -------
    dataset : Bunch
        ``target`` is the photometry of dopamine about the reward. ``data`` is a table
        of the ``mouse``, ``session`` and ``trial``, the ``rate`` of licking in the
        first half second, and the curve ``lick``, which is 1 while the mouse licks.
    """
    study = _arrays("licking", _licking)
    dopamine, lick = (
        as_curves({name: study.pop(name)}, study["t"], "seconds")
        for name in ("dopamine", "lick")
    )
    columns = {name: study[name] for name in ("mouse", "session", "trial", "rate")}
    table = pd.DataFrame(columns | {"lick": lick})
    return as_dataset(table, dopamine, return_X_y, fetch_licking)


def fetch_growth(return_X_y: bool = False) -> Any:
    """Load the growth of 197 children in Lima, who were each seen on days of their own.

    From the CONTENT study by Checkley and others, through the R package refund
    (GPL >= 2).

    Parameters
    ----------
    {return_X_y}

    Returns
    -------
    dataset : Bunch
        ``target`` is the length for age, as a z-score. ``data`` is a table of the
        ``sex`` and the curve ``weight``, a z-score too. The curves are FDataIrregular.
    """
    file = converted("growth.csv", lambda to: _growth().to_csv(to, index=False))
    visits = pd.read_csv(file).rename(columns=lambda name: name.removesuffix("_z"))
    length, weight = (
        from_long(visits, sample="child", point="day", value=name)
        for name in ("length", "weight")
    )
    male = visits.groupby("child")["male"].first().loc[list(length.sample_names)]
    sex = pd.Categorical.from_codes(male, ["girl", "boy"])
    table = pd.DataFrame({"sex": sex, "weight": weight}, male.index)
    return as_dataset(table, length, return_X_y, fetch_growth)


def _arrays(name: str, read: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    with np.load(converted(f"{name}.npz", lambda to: np.savez(to, **read()))) as file:
        return dict(file)


def _walking() -> dict[str, Any]:
    def load(name: str) -> Any:
        return np.load(fetch_file(f"spm1d/ex_grf_{name}.npy"))

    return {
        "force": np.vstack([load(f"subj{k:03}") for k in range(10)]).astype(np.float32),
        "speed": load("speeds").T.ravel(),
        "pace": np.array(_PACES)[load("speeds_cond").T.ravel() - 1],
        "subject": np.arange(600) // 60,
    }


def _licking() -> dict[str, Any]:
    trials = read_r_data("fastFMM/lick.rda")
    names = {"dopamine": "photometry", "rate": "lick_rate_050", "mouse": "id"}
    names |= {name: name for name in ("lick", "session", "trial")}
    times = {"t": np.arange(-5, 38) / 12.5}
    return {name: np.asarray(trials[field]) for name, field in names.items()} | times


def _growth() -> pd.DataFrame:
    visits = read_r_data("refund/content.rda")
    names = {"child": "id", "male": "ma1fe0", "day": "agedays"}
    names |= {"length_z": "zlen", "weight_z": "zwei"}
    return pd.DataFrame({name: visits[field] for name, field in names.items()})
