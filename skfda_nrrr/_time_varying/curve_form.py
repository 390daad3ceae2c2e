"""Sequences of curves as rows of coordinates, and back."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import block_diag
from skfda import FDataBasis, FDataGrid
from skfda.representation import FData
from skfda.representation.basis import Basis

from .._curves import Curves, Projection, read_curves
from .._curves.reading import as_fdata
from .._typing import Floats
from .tables import Rows

_N_BOUND_POINTS = 101


@dataclass(frozen=True, eq=False)
class CurveForm:
    """The space of X or y, if it held curves. A row has one variable after another."""

    label: str
    projection: Projection

    @classmethod
    def fit(cls, data: Any, label: str, basis: Basis | None) -> tuple[Self, Rows]:
        curves, missing = _read(data, label)
        if missing.all():
            raise ValueError(f"Every curve of {label} is missing. Give some values.")
        projection = Projection.fit(
            curves.take(np.flatnonzero(~missing)) if missing.any() else curves,
            basis,
            role="predictor" if label == "X" else "response",
            parameter=f"{label.lower()}_basis",
        )
        form = cls(label, projection)
        return form, form._rows(curves, missing)

    @property
    def names(self) -> pd.Index:
        names = enumerate(self.projection.names)
        prefix = self.label.lower()
        return pd.Index([f"{prefix}{k}" if name is None else name for k, name in names])

    def read(self, data: Any) -> Rows:
        """Check new curves against the fitted ones, and return their coordinates."""
        return self._rows(*_read(data, self.label))

    def _rows(self, curves: Curves, missing: NDArray[np.bool_]) -> Rows:
        values = self.projection.coordinates(curves).reshape(len(missing), -1)
        values[missing] = np.nan
        named = any(name is not None for name in curves.sample_names)
        return Rows(values, pd.Index(curves.sample_names) if named else None)

    def write(self, values: Floats, index: pd.Index | None) -> FData:
        """Return curves of the fitted kind."""
        coordinates = values.reshape(len(values), len(self.names), -1)
        return self.projection.to_fdata(coordinates, sample_names=_names(index))

    def probe(self, point: float | None) -> Floats:
        """Return the map from a row to each variable's value at a point."""
        if point is None:
            point = sum(self.projection.space.domain) / 2
        return self._evaluator(self.projection.read_points(float(point)))

    def output_probe(self) -> Floats:
        """Return the map from a row to the values at which bounds are given."""
        return self._evaluator(self._bound_points())

    def write_bound(self, values: Floats, index: pd.Index | None) -> FDataGrid:
        """Return values from `output_probe` as curves. A bound lies in no basis."""
        projection = self.projection
        return FDataGrid(
            values.reshape(len(values), len(self.names), -1).transpose(0, 2, 1),
            self._bound_points().copy(),
            domain_range=projection.space.domain,
            coordinate_names=projection.names,
            argument_names=(projection.argument_name,),
            dataset_name=projection.dataset_name,
            sample_names=_names(index),
        )

    def _bound_points(self) -> Floats:
        if self.projection.grid is None:
            return np.linspace(*self.projection.space.domain, _N_BOUND_POINTS)
        return self.projection.grid

    def _evaluator(self, points: Floats) -> Floats:
        return block_diag(*[self.projection.space.evaluate(points)] * len(self.names))


def _names(index: pd.Index | None) -> list[str | None] | None:
    if index is None or isinstance(index, pd.RangeIndex):
        return None
    return [None if pd.isna(name) else str(name) for name in index]


def observed_curves(y: Any) -> tuple[FData, NDArray[np.bool_]]:
    """Return responses with zeros for the wholly NaN ones, and which were observed."""
    fdata = as_fdata(y, "y")
    if isinstance(fdata, FDataBasis):
        field, sizes = "coefficients", np.ones(len(fdata), dtype=np.intp)
    elif isinstance(fdata, FDataGrid):
        field, sizes = "data_matrix", np.ones(len(fdata), dtype=np.intp)
    else:
        field, sizes = "values", np.diff(fdata.start_indices, append=len(fdata.values))
    values = getattr(fdata, field)
    samples = np.repeat(np.arange(len(fdata)), sizes)
    seen = ~np.isnan(values).all(axis=tuple(range(1, values.ndim)))
    observed = np.bincount(samples[seen], minlength=len(fdata)) > 0
    if not observed.all():
        values = values.copy()
        values[~observed[samples]] = 0
        fdata = fdata.copy(**{field: values})
    return fdata, observed


def _read(data: Any, label: str) -> tuple[Curves, NDArray[np.bool_]]:
    """Return the curves, and which of them are missing."""
    if label == "y":
        data, observed = observed_curves(data)
        return read_curves(data, label), ~observed
    curves = read_curves(data, label)
    return curves, np.zeros(curves.n_samples, dtype=bool)
