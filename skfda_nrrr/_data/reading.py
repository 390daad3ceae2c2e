"""From scikit-fda's objects to checked curves."""

from typing import Any

import numpy as np
import pandas as pd
from skfda import FDataBasis, FDataGrid
from skfda.representation import FData
from skfda.representation.basis import VectorValuedBasis

from .._core.parameters import LARGEST, as_floats
from .checks import Locator, WrongInputError, not_curves
from .curves import BasisCurves, Curves, GridCurves
from .images import BasisImages, Images, area
from .joining import gather, join_curves, merge_points
from .quadrature import Domain, describe, length, same_basis
from .times import as_dates

# Roughness goes with the fourth power of a domain's length, and enters squares.
_LONGEST_DOMAIN = 1e20
_OTHER_MODELS = (
    " To predict numbers, use ScalarOnFunctionRegression; for classes, "
    "ScalarOnFunctionClassifier."
)


def read_curves(
    data: Any, label: str, allow_absent: bool = False, images: bool = False
) -> Curves:
    """Check an FData, or a sequence of single curves, and return its curves.

    `allow_absent` lets a sample have no value at all. `images` allows two arguments.
    """
    if not holds_curves(data):
        raise WrongInputError(
            f"{label} must be an FDataGrid, FDataBasis or FDataIrregular, not "
            f"{type(data).__name__}. Wrap an array of shape (samples, points, "
            "variables) as FDataGrid(array, grid_points=points); join columns of "
            "curves with skfda.concatenate(..., as_coordinates=True)."
            + _OTHER_MODELS
            * (label == "y")
        )
    if isinstance(data, pd.Series):
        data = data.array
    for fdata in [data] if isinstance(data, FData) else data:
        if fdata.dim_domain > 1 + images:
            raise not_curves(label, fdata.dim_domain)
    if isinstance(data, FData):
        curves = _convert(data, label)
    elif all(len(curve) == 1 for curve in data):
        curves = join_curves([_convert(c, label, k) for k, c in enumerate(data)])
    else:
        raise WrongInputError(
            f"{label} is a sequence of FData that each hold several samples. Give "
            "several predictors as the columns of a DataFrame, or as the coordinates "
            "of one FData."
        )
    if not 1 / _LONGEST_DOMAIN <= length(curves.span) <= _LONGEST_DOMAIN:
        raise ValueError(
            f"The domain of {label} is {describe(curves.span)}, but its length must be "
            f"from {1 / _LONGEST_DOMAIN:g} to {_LONGEST_DOMAIN:g}. Give the curves a "
            "domain_range, or their points another unit."
        )
    if isinstance(curves, BasisCurves):
        gaps = np.column_stack([np.isnan(c).any(axis=1) for c in curves.coefficients])
        curves.locator.refuse(
            gaps & ~(allow_absent & curves.absent()),
            "has NaN basis coefficients",
            "Pass the observed values as an FDataGrid instead, with NaN for the gaps.",
        )
    if not allow_absent and (absent := curves.absent()).any():
        curves.locator.refuse(
            absent & absent.all(axis=1, keepdims=True),
            "has no observed value",
            "Remove that sample from both X and y, or fill in its curve.",
        )
    return curves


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


def _convert(fdata: FData, label: str, first: int = 0) -> Curves:
    """Return an FData's curves. `first` is the number of its first sample."""
    if len(fdata) == 0:
        raise ValueError(f"{label} has no samples. Give at least one.")
    names = tuple(None if n is None else str(n) for n in fdata.coordinate_names)
    box = tuple(_read_domain(fdata, label, k) for k in range(fdata.dim_domain))
    common = {
        "label": label,
        "domain": box[0],
        "names": names,
        "argument_name": fdata.argument_names[0],
        "dataset_name": fdata.dataset_name,
        "interpolation": getattr(fdata, "interpolation", None),
        "extrapolation": fdata.extrapolation,
        "sample_names": tuple(fdata.sample_names),
    }
    locator = Locator(label, None if first else fdata.sample_names, names, "coordinate")
    samples = np.arange(len(fdata))
    if len(box) == 2:
        common |= {"box": box, "argument_names": tuple(fdata.argument_names)}
        common["domain"] = 0.0, area(box)
    if isinstance(fdata, FDataBasis):
        curves = _read_basis(fdata, common)
        sizes = [np.fmax.reduce(np.abs(c), axis=1) for c in curves.coefficients]
        locator.refuse_huge(np.column_stack(sizes), first + samples)
        return curves
    if len(box) == 2:
        images = _read_images(fdata, common)
        locator.refuse_huge(images.values, first + samples)
        return images
    if isinstance(fdata, FDataGrid):
        seen = np.array(fdata.grid_points[0], dtype=np.float64)
        values = as_floats(fdata.data_matrix, label)
        grid = GridCurves(**common, points=seen, values=values)
        if grid.peaks().max() <= LARGEST and (np.diff(seen) > 0).all():
            return grid
        locator.refuse_huge(values, first + samples)
        points, index = np.unique(seen, return_inverse=True)
        samples, index = np.repeat(samples, len(seen)), np.tile(index, len(fdata))
        return gather(common, samples, points, index, values.reshape(len(index), -1))
    seen = np.array(fdata.points[:, 0], dtype=np.float64)
    samples = np.repeat(samples, np.diff(fdata.start_indices, append=len(seen)))
    values = as_floats(fdata.values, label)
    locator.refuse_huge(values, first + samples)
    return gather(common, samples, *merge_points(seen), values)


def _read_images(fdata: FData, common: dict[str, Any]) -> Images:
    label = common["label"]
    if not isinstance(fdata, FDataGrid):
        raise not_curves(label)
    axes = [np.array(axis, dtype=np.float64) for axis in fdata.grid_points]
    values = as_floats(fdata.data_matrix, label)
    if any(len(np.unique(axis)) < max(2, len(axis)) for axis in axes):
        raise not_curves(label)
    if (gaps := np.isnan(values).any(axis=(1, 2, 3))).any():
        raise ValueError(f"Sample {gaps.argmax()} has NaN. {not_curves(label)}")
    for k, axis in enumerate(axes):
        if (np.diff(axis) < 0).any():
            axes[k], values = np.sort(axis), values.take(np.argsort(axis), axis=k + 1)
    return Images.of(common, tuple(axes), values)


def _read_domain(fdata: FData, label: str, axis: int) -> Domain:
    ends = np.array(fdata.domain_range[axis], dtype=np.float64)
    if not isinstance(fdata, FDataBasis):
        # scikit-fda takes the first and last point for the ends, sorted or not.
        is_grid = isinstance(fdata, FDataGrid)
        points = fdata.grid_points[axis] if is_grid else fdata.points[:, axis]
        ends = np.append(ends, as_floats(points, f"The points of {label}"))
    if not np.isfinite(ends).all():
        raise ValueError(
            f"{label} has a point or an end of its domain that is NaN or infinite. "
            "Remove that point."
        )
    return float(ends.min()), float(ends.max())


def _read_basis(fdata: FDataBasis, common: dict[str, Any]) -> BasisCurves:
    basis, coefficients = fdata.basis, as_floats(fdata.coefficients, common["label"])
    if basis.dim_codomain == 1 and not isinstance(basis, VectorValuedBasis):
        parts = [(basis, coefficients)]
    elif isinstance(basis, VectorValuedBasis) and len(basis.basis_list) > 1:
        bases = list(basis.basis_list)
        for k in range(1, len(bases)):  # One object is quick to recognise again.
            bases[k] = bases[k - 1] if same_basis(bases[k], bases[k - 1]) else bases[k]
        stops = np.cumsum([part.n_basis for part in bases])[:-1]
        parts = list(zip(bases, np.split(coefficients, stops, axis=1), strict=True))
    else:
        parts = [
            basis.coordinate_basis_and_coefs(coefficients, variable)
            for variable in range(basis.dim_codomain)
        ]
    return (BasisImages if "box" in common else BasisCurves)(
        **common,
        bases=tuple(
            part.basis_list[0] if isinstance(part, VectorValuedBasis) else part
            for part, _ in parts
        ),
        coefficients=tuple(part for _, part in parts),
    )


def row_labels(data: Any) -> pd.Index | None:
    """Return the labels of any input: the dates, if it has some."""
    if isinstance(data, FData):
        names = pd.Index(data.sample_names, tupleize_cols=False)
        return None if names.hasnans else names
    if isinstance(data, pd.DataFrame) and as_dates(data.index) is None:
        curves = (
            row_labels(part.array) for _, part in data.items() if holds_curves(part)
        )
        return next(
            (column for column in curves if as_dates(column) is not None), data.index
        )
    return data.index if isinstance(data, pd.DataFrame | pd.Series) else None
