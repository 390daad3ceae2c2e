"""Checks of what users pass as curves."""

from typing import Any, Protocol

import numpy as np
import pandas as pd
from skfda import FDataBasis, FDataGrid, FDataIrregular, concatenate
from skfda.representation import FData
from skfda.representation.basis import VectorValuedBasis

from .._typing import Floats, Ints
from .curves import BasisCurves, Curves, GridCurves, SampledCurves, ScatteredCurves
from .quadrature import Domain, describe, length

# Irregular curves that fill this share of their common points are a grid with gaps.
_GRID_SHARE = 0.25
# Irregular points are merged into at most this many distinct places on the domain.
_N_PLACES = 10**6


def read_curves(data: object, label: str) -> Curves:
    """Check an FData, or a sequence of them, and return its curves."""
    fdata = as_fdata(data, label)
    if fdata.dim_domain != 1:
        raise ValueError(
            f"{label} has a {fdata.dim_domain}-dimensional domain, so it holds "
            "surfaces, not curves. scikit-fda reads an array of shape (samples, "
            "points, variables) that way unless it is given the points: write "
            "FDataGrid(array, grid_points=points)."
        )
    if len(fdata) == 0:
        raise ValueError(f"{label} has no samples. Give at least one.")
    common = {
        "label": label,
        "domain": _read_domain(fdata, label),
        "names": tuple(None if n is None else str(n) for n in fdata.coordinate_names),
        "argument_name": fdata.argument_names[0],
        "dataset_name": fdata.dataset_name,
        "sample_names": tuple(fdata.sample_names),
    }
    if isinstance(fdata, FDataBasis):
        return _read_basis(fdata, common)
    read = _read_grid if isinstance(fdata, FDataGrid) else _read_irregular
    curves = read(fdata, common)
    _refuse(
        curves,
        curves.counts() == 0,
        "has no observed value",
        "Remove that sample from both X and y, or fill in its curve.",
    )
    return curves


class _Sized(Protocol):
    @property
    def n_samples(self) -> int: ...
    @property
    def n_variables(self) -> int: ...


def check_paired(x: _Sized, y: _Sized) -> None:
    """Check that predictors and responses describe the same samples."""
    transpose = (
        "The data_matrix of an FDataGrid has the shape (samples, points, variables): "
        "transpose it."
    )
    if x.n_samples != y.n_samples:
        swapped = [
            label
            for label, this, other in [("X", x, y), ("y", y, x)]
            if this.n_variables == other.n_samples > 1
        ]
        raise ValueError(
            f"X has {x.n_samples} samples and y has {y.n_samples}. "
            + (
                f"Samples and variables look swapped in {swapped[0]}. {transpose}"
                if swapped
                else "Give one response for each sample of X."
            )
        )
    if x.n_samples <= 20 and x.n_variables == y.n_variables >= max(5 * x.n_samples, 30):
        raise ValueError(
            f"X and y each have {x.n_samples} samples of {x.n_variables} variables, so "
            f"samples and variables look swapped. {transpose}"
        )


def holds_curves(column: Any) -> bool:
    """Tell whether a column, list or array is an FData or consists of them."""
    if isinstance(column, pd.Series):
        column = column.array
    if isinstance(column, FData):
        return True
    is_sequence = isinstance(
        column, list | tuple | pd.api.extensions.ExtensionArray
    ) or (isinstance(column, np.ndarray) and column.ndim == 1)
    return is_sequence and len(column) > 0 and all(isinstance(c, FData) for c in column)


def take_samples(data: Any, samples: Ints) -> Any:
    """Return some samples of a user's input. pandas cannot slice irregular columns."""
    if isinstance(data, pd.DataFrame):
        columns = {name: column.array[samples] for name, column in data.items()}
        return pd.DataFrame(columns, index=data.index[samples])
    return as_fdata(data, "X or y")[samples]


def as_fdata(data: Any, label: str) -> FData:
    if isinstance(data, pd.DataFrame):
        raise NotCurvesError(
            f"{label} must be one FData, not a DataFrame. Join columns of curves with "
            "skfda.concatenate(..., as_coordinates=True), or wrap an array as "
            "FDataGrid(array, grid_points=points)."
        )
    if not holds_curves(data):
        raise NotCurvesError(
            f"{label} must be an FDataGrid, FDataBasis or FDataIrregular, not "
            f"{type(data).__name__}. Wrap an array of shape (samples, points, "
            "variables) as FDataGrid(array, grid_points=points)."
        )
    if isinstance(data, pd.Series):
        data = data.array
    if isinstance(data, FData):
        return data
    if any(len(curve) != 1 for curve in data):
        raise NotCurvesError(
            f"{label} is a sequence of FData that each hold several samples. Give "
            "several predictors as the columns of a DataFrame, or as the coordinates "
            "of one FData."
        )
    return data[0] if len(data) == 1 else concatenate(list(data))


class NotCurvesError(ValueError, TypeError):
    """Input of the wrong kind. As in scikit-learn, it is both kinds of error."""


def _read_domain(fdata: FData, label: str) -> Domain:
    ends = np.array(fdata.domain_range[0], dtype=np.float64)
    if not isinstance(fdata, FDataBasis):
        # scikit-fda takes the first and last point for the ends, sorted or not.
        points = fdata.grid_points[0] if isinstance(fdata, FDataGrid) else fdata.points
        ends = np.append(ends, np.asarray(points, dtype=np.float64))
    if not np.isfinite(ends).all():
        raise ValueError(
            f"{label} has a point or an end of its domain that is NaN or infinite. "
            "Remove that point."
        )
    domain = float(ends.min()), float(ends.max())
    if length(domain) == 0:
        raise ValueError(
            f"The domain of {label}, {describe(domain)}, has no length. Give the "
            "curves a domain_range."
        )
    return domain


def _as_floats(values: Any, label: str) -> Floats:
    if np.iscomplexobj(values):
        raise ValueError(
            f"{label} has complex values. Give their real and imaginary parts as two "
            "coordinates."
        )
    return np.ma.filled(np.asanyarray(values, dtype=np.float64), np.nan)


def _read_basis(fdata: FDataBasis, common: dict[str, Any]) -> BasisCurves:
    basis, coefficients = fdata.basis, _as_floats(fdata.coefficients, common["label"])
    if basis.dim_codomain == 1 and not isinstance(basis, VectorValuedBasis):
        parts = [(basis, coefficients)]
    else:
        parts = [
            basis.coordinate_basis_and_coefs(coefficients, variable)
            for variable in range(basis.dim_codomain)
        ]
    curves = BasisCurves(
        **common,
        bases=tuple(
            part.basis_list[0] if isinstance(part, VectorValuedBasis) else part
            for part, _ in parts
        ),
        coefficients=tuple(part for _, part in parts),
    )
    _refuse(
        curves,
        np.column_stack([~np.isfinite(c).all(axis=1) for c in curves.coefficients]),
        "has NaN or infinite basis coefficients",
        "Pass the observed values as an FDataGrid instead, with NaN for the gaps.",
    )
    return curves


def _read_grid(fdata: FDataGrid, common: dict[str, Any]) -> SampledCurves:
    points = np.array(fdata.grid_points[0], dtype=np.float64)
    values = _as_floats(fdata.data_matrix, common["label"])
    if (np.diff(points) > 0).all():
        return _finite(GridCurves(**common, points=points, values=values))
    points, index = np.unique(points, return_inverse=True)
    samples = np.repeat(np.arange(len(values)), len(index))
    flat = values.reshape(-1, values.shape[2])
    return _gather(common, points, samples, np.tile(index, len(values)), flat)


def _read_irregular(fdata: FDataIrregular, common: dict[str, Any]) -> SampledCurves:
    seen, domain = np.array(fdata.points[:, 0], dtype=np.float64), common["domain"]
    places = np.rint((seen - domain[0]) / length(domain) * _N_PLACES)
    _, first, index = np.unique(places, return_index=True, return_inverse=True)
    sizes = np.diff(fdata.start_indices, append=len(seen))
    samples = np.repeat(np.arange(len(sizes)), sizes)
    values = _as_floats(fdata.values, common["label"])
    return _gather(common, seen[first], samples, index, values)


def _gather(
    common: dict[str, Any], points: Floats, samples: Ints, index: Ints, values: Floats
) -> SampledCurves:
    """Sort observations, average those at one point, and choose the smaller form."""
    n_samples, n_points = len(common["sample_names"]), len(points)
    cells, cell = np.unique(samples * n_points + index, return_inverse=True)
    observed = ~np.isnan(values)
    sums, counts = np.zeros((2, len(cells), values.shape[1]))
    # Infinities of both signs must not cancel into a gap.
    np.add.at(sums, cell, np.nan_to_num(values, posinf=np.inf, neginf=np.inf))
    np.add.at(counts, cell, observed)
    means = sums / np.where(counts > 0, counts, np.nan)
    if len(cells) >= _GRID_SHARE * n_samples * n_points:
        grid = np.full((n_samples * n_points, values.shape[1]), np.nan)
        grid[cells] = means
        grid_values = grid.reshape(n_samples, n_points, -1)
        return _finite(GridCurves(**common, points=points, values=grid_values))
    starts = np.searchsorted(cells, np.arange(n_samples + 1) * n_points)
    return _finite(
        ScatteredCurves(
            **common, points=points, values=means, starts=starts, index=cells % n_points
        )
    )


def _finite(curves: SampledCurves) -> SampledCurves:
    if np.isinf(curves.values).any():
        samples, _, values = curves.flat()
        infinite = np.zeros((curves.n_samples, curves.n_variables), dtype=bool)
        np.logical_or.at(infinite, samples, np.isinf(values))
        _refuse(curves, infinite, "has an infinite value", "Use NaN to mark a gap.")
    return curves


def _refuse(curves: Curves, faulty: Any, fault: str, cure: str) -> None:
    """Raise an error that names the first faulty one of (samples, variables) curves."""
    if not faulty.any():
        return
    sample, variable = np.argwhere(faulty)[0]
    place = f"Sample {sample}"
    if curves.sample_names[sample] is not None:
        place += f" ({str(curves.sample_names[sample])!r})"
    place += f" of {curves.label} {fault}"
    if curves.n_variables > 1:
        name = curves.names[variable]
        place += f" in coordinate {variable if name is None else repr(name)}"
    n_others = int(faulty.any(axis=1).sum()) - 1
    others = f", as do {n_others} more" if n_others else ""
    raise ValueError(f"{place}{others}. {cure}")
