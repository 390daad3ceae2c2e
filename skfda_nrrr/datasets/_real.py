"""Real data sets in which curves predict a curve or numbers."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skfda import FDataGrid
from sklearn.utils import Bunch

from .._core.typing import Floats
from ._files import read_r_data

Dataset: TypeAlias = Bunch | tuple[FDataGrid, FDataGrid]
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_STATIONS = {"kent": ["kent"], "airport": ["airport"], "both": ["kent", "airport"]}
_DESCRIPTION = """\
Half-hourly electricity demand (megawatts) and temperature (degrees Celsius) in
Adelaide over 508 weeks from 6 July 1997. From the R package fds by Han Lin Shang and
Rob J Hyndman, licensed GPL (>= 2).

A sample is a week, and its variables are the days, Monday to Sunday. Weeks start on
Sunday, so a sample's Sunday is the day before its Monday.
"""


def fetch_air_quality(return_X_y: bool = False) -> Dataset:
    """Load 355 days of hourly air quality in an Italian city, in time order.

    From De Vito and others (2008), through the R package FRegSigCom by Luo and Qi
    (GPL-2), which leaves out days with gaps.

    Parameters
    ----------
    {return_X_y}

    Returns
    -------
    dataset : Bunch
        ``target`` is NO2. ``data`` has four other pollutants, the temperature and the
        humidity. The pollutants are on a logarithmic scale.
    """
    air, hours = read_r_data("FRegSigCom/air.RData"), np.arange(24)
    y = as_curves({"NO2": air.pop("NO2")}, hours, "hour")
    return as_dataset(as_curves(air, hours, "hour"), y, return_X_y, fetch_air_quality)


def fetch_ocean(return_X_y: bool = False) -> Dataset:
    """Load 116 profiles of the upper 200 metres of the sea.

    From the Hawaii Ocean Time-series, through the R package FRegSigCom by Luo and Qi
    (GPL-2).

    Parameters
    ----------
    {return_X_y}

    Returns
    -------
    dataset : Bunch
        ``target`` is the salinity. ``data`` has the potential density, temperature,
        oxygen and chloropigment.
    """
    fields, depths = read_r_data("FRegSigCom/ocean.RData"), np.linspace(0, 200, 101)
    sea = {name.lower().replace(".", " "): value for name, value in fields.items()}
    y = as_curves({"salinity": sea.pop("salinity")}, depths, "depth")
    return as_dataset(as_curves(sea, depths, "depth"), y, return_X_y, fetch_ocean)


def fetch_dti(return_X_y: bool = False) -> Dataset:
    """Load 382 brain scans of 100 people with multiple sclerosis and 42 without.

    The MRI/DTI data were collected at Johns Hopkins University and the Kennedy-Krieger
    Institute, and any use must say so. From the R package refund (GPL >= 2).

    Parameters
    ----------
    {return_X_y}

    Returns
    -------
    dataset : Bunch
        ``data`` and ``target`` are the fractional anisotropy along the corpus callosum
        (cca) and the right corticospinal tract (rcst), with NaN for gaps. ``frame`` has
        each scan's ``subject``, ``visit``, ``days`` since the first, ``case``, ``sex``
        and ``pasat``, a cognitive score that controls lack.
    """
    dti = read_r_data("refund/DTI.RData")
    X, y = (
        as_curves({name: dti[name]}, np.linspace(0, 1, dti[name].shape[1]), "position")
        for name in ("cca", "rcst")
    )
    frame = pd.DataFrame(
        {
            "subject": dti["ID"].astype(int),
            "visit": dti["visit"],
            "days": dti["visit.time"],
            "case": dti["case"] == 1,
            "sex": pd.Categorical.from_codes(dti["sex"] - 1, ["male", "female"]),
            "pasat": np.ma.filled(dti["pasat"].astype(np.float64), np.nan),
        }
    )
    return as_dataset(X, y, return_X_y, fetch_dti, frame=frame)


def fetch_weather(return_X_y: bool = False) -> Dataset:
    """Load the mean daily weather of 35 Canadian stations.

    From the R package fda by Ramsay and others (GPL >= 2).

    Parameters
    ----------
    {return_X_y}

    Returns
    -------
    dataset : Bunch
        ``data`` is the temperature in °C, and ``target`` the decimal logarithm of the
        precipitation in mm. ``frame`` has each station's ``region`` and ``province``.
    """
    weather, days = read_r_data("fda/CanadianWeather.rda"), np.arange(365) + 0.5
    daily = np.asarray(weather["dailyAv"]).T
    places = np.asarray(weather["place"]).tolist()
    X, y = (
        as_curves(
            {name: daily[k]}, days, "day", sample_names=places, domain_range=(0, 365)
        )
        for name, k in [("temperature", 0), ("log precipitation", 2)]
    )
    labels = {name: np.asarray(weather[name]) for name in ("region", "province")}
    return as_dataset(
        X, y, return_X_y, fetch_weather, frame=pd.DataFrame(labels, places)
    )


def fetch_mortality(return_X_y: bool = False) -> Dataset:
    """Load the death rates of five Australian states, by age, from 1901 to 2003.

    From the R package fds by Shang and Hyndman (GPL >= 2).

    Parameters
    ----------
    {return_X_y}

    Returns
    -------
    dataset : Bunch
        ``data`` holds women's log rates and ``target`` men's, with a sample for each
        year and a coordinate for each state. An age with no deaths is a gap.
    """

    def curves(sex: str) -> FDataGrid:
        rates = {
            f"{state.upper()} {sex}": np.ma.masked_invalid(
                np.asarray(read_r_data(f"fds/{state}{sex}.rda")["y"]).T
            ).filled(np.nan)
            for state in ("nsw", "vic", "qld", "sa", "wa")
        }
        years = list(map(str, range(1901, 2004)))
        return as_curves(rates, np.arange(101), "age", sample_names=years)

    return as_dataset(curves("female"), curves("male"), return_X_y, fetch_mortality)


def fetch_tecator(return_X_y: bool = False) -> Bunch | tuple[FDataGrid, pd.DataFrame]:
    """Load the near-infrared spectra of 215 samples of meat.

    Recorded by the company Tecator, and taken from the R package fda.usc (GPL-2).

    Parameters
    ----------
    {return_X_y}

    Returns
    -------
    dataset : Bunch
        ``data`` is the absorbance from 850 to 1050 nm. ``target`` has the percentages
        of ``Fat``, ``Water`` and ``Protein``.
    """
    meat, points = read_r_data("fda.usc/tecator.rda"), np.linspace(850, 1050, 100)
    X = as_curves({"absorbance": meat["absorp.fdata"]["data"]}, points, "wavelength")
    y = pd.DataFrame(
        {str(name): np.asarray(content) for name, content in meat["y"].items()}
    )
    return as_dataset(X, y, return_X_y, fetch_tecator)


def as_curves(
    matrices: Mapping[str, Any], points: ArrayLike, argument: str, **keywords: Any
) -> FDataGrid:
    values = np.dstack(
        [np.asarray(matrix, dtype=np.float64) for matrix in matrices.values()]
    )
    names = {"coordinate_names": list(matrices), "argument_names": [argument]}
    return FDataGrid(values, np.asarray(points, dtype=np.float64), **names, **keywords)


def as_dataset(
    X: Any, y: Any, return_X_y: bool, fetcher: Callable[..., Any], **others: Any
) -> Dataset:
    description = (inspect.getdoc(fetcher) or "").split("\n\nParameters")[0]
    return (
        (X, y) if return_X_y else Bunch(data=X, target=y, DESCR=description, **others)
    )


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
    {return_X_y}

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
