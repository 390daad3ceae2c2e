"""Long tables, which have a row for each observation."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skfda import FDataBasis, FDataGrid, FDataIrregular
from skfda.representation import FData

from .._core.memory import require_memory
from .._core.typing import Floats, Ints
from .._data.checks import WrongInputError
from .._data.frames import as_pandas
from .._data.joining import merge_points
from .._data.quadrature import even_grid
from ._columns import column, read_labels, read_points, read_values

# Samples share a grid if each has, on average, this share of another's points.
_SHARED = 0.25
_N_PLACES = 10**10  # Points closer than one over this, of their range, are the same.


def from_long(
    table: Any,
    *,
    sample: Hashable | list[Hashable],
    point: Hashable,
    value: Hashable | list[Hashable],
    variable: Hashable = None,
    unit: str = "D",
    origin: Any = None,
) -> FDataGrid | FDataIrregular:
    """Return the curves in a table that has a row for each observation.

    The rows may come in any order. A repeated entry counts once if its values agree,
    and is refused if they do not.

    Parameters
    ----------
    table : DataFrame
        Of pandas, polars or Arrow. The names below are of its columns, or of levels of
        its index.
    sample : name or list of names
        Which curve a row belongs to.
    point : name
        Where on the curve: numbers, dates, durations or times of day, also as text.
    value : name or list of names
        What was measured. Each name gives a variable.
    variable : name, optional
        Which variable a row's value belongs to.
    unit : str, default="D"
        What dates and durations are counted in: "D", "h", "min", "s" and so on.
    origin : name, number or date, optional
        What is subtracted from the points: one value, or a column such as each
        subject's first visit. Without it, dates count from 1970-01-01 (UTC). From a
        column of days, times count by the local clock: a repeated hour is averaged, and
        a skipped one is a gap.

    Returns
    -------
    curves : FDataGrid or FDataIrregular
        A grid with NaN for its gaps, unless the samples have their own points. Samples
        and variables are named, and sorted.

    Examples
    --------
    >>> table = pd.DataFrame(
    ...     {"day": list("baa"), "time": ["12:00", "06:00", "12:00"], "°C": [9, 4, 7]}
    ... )
    >>> heat = from_long(table, sample="day", point="time", value="°C", unit="h")
    >>> heat.sample_names, heat.grid_points[0]
    (('a', 'b'), array([ 6., 12.]))
    >>> heat.data_matrix[..., 0]
    array([[ 4.,  7.],
           [nan,  9.]])
    """
    table = as_pandas(table)
    if not isinstance(table, pd.DataFrame) or not len(table):
        raise WrongInputError("table must be a DataFrame with at least one row.")
    samples, sample_names = read_labels([column(table, n) for n in _names(sample)])
    if origin is not None and origin in [*table.columns, *table.index.names]:
        origin = column(table, origin).array
    seen, passes = read_points(column(table, point), unit, origin)
    points, index = merge_points(seen, _N_PLACES)
    measured = sorted(set(_names(value)), key=str)
    values = np.column_stack([read_values(column(table, name)) for name in measured])
    kinds, names = np.zeros(len(table), dtype=np.intp), list(map(str, measured))
    if variable is not None:
        kinds, labels = read_labels([column(table, variable)])
        several = len(measured) > 1
        names = [f"{k} {name}" if several else str(k) for k in labels for name in names]

    cells, cell = np.unique(samples * len(points) + index, return_inverse=True)
    n_samples, n_kinds = len(sample_names), len(names) // len(measured)
    is_grid = len(cells) - len(points) >= _SHARED * len(points) * (n_samples - 1)
    n_rows = n_samples * len(points) if is_grid else len(cells)
    require_memory(n_rows * len(names), "This table of curves", "Read fewer variables.")
    places = (cells[cell] if is_grid else cell) * n_kinds + kinds
    sums, counts = np.zeros((2, n_rows * n_kinds, values.shape[1]))
    for in_pass in (passes == k for k in np.unique(passes)):
        placed = _place(
            values[in_pass], places[in_pass], len(sums), table.index[in_pass]
        )
        sums = sums + np.nan_to_num(placed, posinf=np.inf, neginf=-np.inf)
        counts = counts + ~np.isnan(placed)
    filled = (sums / np.where(counts > 0, counts, np.nan)).reshape(n_rows, -1)
    keywords = {
        "sample_names": sample_names,
        "coordinate_names": names,
        "argument_names": (str(point),),
    }
    if is_grid:
        return FDataGrid(filled.reshape(n_samples, len(points), -1), points, **keywords)
    starts = np.searchsorted(cells, np.arange(n_samples) * len(points))
    return FDataIrregular(starts, points[cells % len(points)], filled, **keywords)


def to_long(fdata: FData, grid_points: ArrayLike | None = None) -> pd.DataFrame:
    """Return any curves or surfaces as a table with a row for each value.

    Parameters
    ----------
    fdata : FData
        Data, predictions or coefficients.
    grid_points : array-like, optional
        Where to evaluate an FDataBasis. By default, on an even grid.

    Returns
    -------
    table : DataFrame
        The columns are ``sample``, ``point``, ``variable`` and ``value``; for surfaces,
        ``point_0`` and ``point_1``. Positions stand in for missing names.

    Examples
    --------
    >>> to_long(FDataGrid([[1.0, 2.0]], [0, 6], coordinate_names=["wind"]))
       sample  point variable  value
    0       0    0.0     wind    1.0
    1       0    6.0     wind    2.0
    """
    if not isinstance(fdata, FData):
        raise WrongInputError(f"fdata must be an FData, not {type(fdata).__name__}.")
    if isinstance(fdata, FDataBasis):
        size = fdata.n_basis // fdata.dim_codomain if fdata.dim_domain == 1 else 0
        even = [even_grid(domain, size) for domain in fdata.domain_range]
        fdata = fdata.to_grid(even if grid_points is None else grid_points)
    elif grid_points is not None:
        raise ValueError("grid_points is for an FDataBasis. These curves have points.")
    if isinstance(fdata, FDataGrid):
        axes = np.arange(len(fdata)), *fdata.grid_points
        samples, *points = (a.ravel() for a in np.meshgrid(*axes, indexing="ij"))
        values = fdata.data_matrix
    else:
        sizes = np.diff(fdata.start_indices, append=len(fdata.points))
        samples, points = np.repeat(np.arange(len(fdata)), sizes), fdata.points.T
        values = fdata.values
    width, several = fdata.dim_codomain, len(points) > 1
    return pd.DataFrame(
        {
            "sample": _labels(fdata.sample_names)[samples.repeat(width)],
            **{
                f"point_{k}" if several else "point": 1.0 * axis.repeat(width)
                for k, axis in enumerate(points)
            },
            "variable": _labels(fdata.coordinate_names)[
                np.tile(np.arange(width), len(samples))
            ],
            "value": values.ravel(),
        }
    )


def _names(given: Any) -> list[Hashable]:
    return given if isinstance(given, list) else [given]


def _labels(names: tuple[Any, ...]) -> pd.Index:
    filled = [k if name is None else name for k, name in enumerate(names)]
    return pd.Index(filled, tupleize_cols=False)


def _place(values: Floats, places: Ints, size: int, labels: pd.Index) -> Floats:
    """Put each row of values in its place, which others may share if they agree."""
    filled = np.full((size, values.shape[1]), np.nan)
    np.fmax.at(filled, places, values)
    if (clashes := np.argwhere(values < filled[places])).size:
        row, place = clashes[0]
        rivals = (places == places[row]) & (values[:, place] > values[row, place])
        rows = sorted([row, rivals.argmax()])
        first, second = labels[rows].tolist()
        raise ValueError(
            f"Rows {first!r} and {second!r} repeat a sample, point and variable with "
            f"different values, {values[rows, place].tolist()}. Average or drop such "
            "rows, or add the column that tells them apart to sample or variable."
        )
    return filled
