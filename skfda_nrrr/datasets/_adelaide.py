"""Electricity demand and temperature in Adelaide."""

from typing import Literal

import numpy as np
import pandas as pd
from skfda import FDataGrid
from sklearn.utils import Bunch

from .._core.typing import Floats
from ._files import read_r_data

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_STATIONS = {"kent": ["kent"], "airport": ["airport"], "both": ["kent", "airport"]}
_DESCRIPTION = """\
Half-hourly electricity demand (megawatts) and temperature (degrees Celsius) in
Adelaide over 508 weeks from 6 July 1997. From the R package fds by Han Lin Shang and
Rob J Hyndman, licensed GPL (>= 2).

A sample is a week, and its variables are the days, Monday to Sunday. Weeks start on
Sunday, so a sample's Sunday is the day before its Monday.
"""


def fetch_adelaide(
    station: Literal["kent", "airport", "both"] = "kent",
    center: bool = True,
    return_X_y: bool = False,
) -> Bunch | tuple[FDataGrid, FDataGrid]:
    """Load 508 weeks of temperature and electricity demand in Adelaide.

    The files come from the R package fds (Shang and Hyndman, GPL >= 2). They are
    downloaded once, into ``fds/`` under the folder that the environment variable
    ``SKFDA_NRRR_DATA`` names, or else under the user's cache.

    Parameters
    ----------
    station : {"kent", "airport", "both"}, default="kent"
        Where the temperature was measured: Kent Town, the airport, or both.
    center : bool, default=True
        Remove each daily curve's own mean, from temperature and demand.
    return_X_y : bool, default=False
        Return ``(data, target)`` instead of a Bunch.

    Returns
    -------
    dataset : Bunch
        ``data`` (temperature) and ``target`` (demand) are FDataGrid with a sample
        for each week, 48 points at the hours 0.5 to 24, and a coordinate for each
        day, Monday to Sunday. With both stations, ``data`` has 14 coordinates.
        ``dates`` holds the Sunday that starts each week, and ``DESCR`` a description.
    """
    if station not in _STATIONS:
        raise ValueError(f"station must be one of {list(_STATIONS)}, not {station!r}.")
    sites = _STATIONS[station]
    temperatures = {
        day if len(sites) == 1 else f"{day} ({site})": f"{day.lower()}temp{site}"
        for site in sites
        for day in _DAYS
    }
    demands = {day: f"{day.lower()}demand" for day in _DAYS}
    data = _curves(temperatures, "Temperature", center)
    target = _curves(demands, "Electricity demand", center)
    if return_X_y:
        return data, target
    dates = pd.date_range("1997-07-06", periods=len(data), freq="7D")
    return Bunch(data=data, target=target, dates=dates, DESCR=_DESCRIPTION)


def _curves(tables: dict[str, str], title: str, center: bool) -> FDataGrid:
    values = np.stack([_read(table).T for table in tables.values()], axis=-1)
    if center:
        values -= values.mean(axis=1, keepdims=True)
    return FDataGrid(
        np.ascontiguousarray(values),
        grid_points=np.arange(1, 49) / 2,
        dataset_name=title,
        argument_names=("Hour",),
        coordinate_names=tuple(tables),
    )


def _read(table: str) -> Floats:
    return np.array(read_r_data(f"fds/{table}.rda")["y"], dtype=np.float64)
