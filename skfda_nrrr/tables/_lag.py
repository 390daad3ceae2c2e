"""A series of curves as predictors and responses."""

from typing import Any

import numpy as np
import pandas as pd
from skfda import FDataBasis
from skfda.representation import FData
from skfda.representation.basis import VectorValuedBasis

from .._core.names import with_defaults
from .._core.parameters import read_counts
from .._core.typing import Ints
from .._data.curves import BasisCurves, Curves, GridCurves, SampledCurves
from .._data.joining import as_fdata, gather
from .._data.reading import read_curves


def lag(curves: FData, lags: Any, *, step: Any = None) -> tuple[FData, FData]:
    """Return each curve's predecessors, and the curve, for forecasting.

    Parameters
    ----------
    curves : FData
        A series of curves, oldest first.
    lags : int or list of int
        How many steps back each predictor lies. A number p means 1 to p.
    step : str, duration or number, optional
        The time between two curves, such as "D", for a series that skips some. Curves
        are then paired by their ``sample_names``, and those that lack a predecessor are
        left out. Without it they are paired by position.

    Returns
    -------
    X : FData
        The earlier curves, with a coordinate ``"name lag k"`` by lag and variable.
    y : FData
        The curves that they precede. Both carry these curves' ``sample_names``.

    Examples
    --------
    >>> from skfda import FDataGrid
    >>> days = FDataGrid([[1, 1], [2, 2], [3, 3], [4, 4]], coordinate_names=["load"])
    >>> X, y = lag(days, 2)
    >>> X.coordinate_names
    ('load lag 1', 'load lag 2')
    >>> X.data_matrix[0, 0], y.data_matrix[0, 0]
    (array([2., 1.]), array([3.]))
    """
    series, steps = read_curves(curves, "curves", True), read_counts(lags, "lags")
    if steps is None:
        raise ValueError("lags must be a positive integer, or a list of them.")
    steps = steps if np.iterable(lags) else list(range(1, steps[0] + 1))
    sources = _predecessors(series, steps, step)
    # A curve with no value at all can neither predict nor be predicted.
    present = np.append(~series.absent().any(axis=1), False)
    targets = np.flatnonzero(present[:-1] & present[sources].all(axis=0))
    if not targets.size:
        raise ValueError(
            f"None of the {series.n_samples} curves has predecessors at the lags "
            f"{steps}. Use shorter lags, or a longer series."
        )
    y = series.take(targets)
    names = [f"{name} lag {k}" for k in steps for name in with_defaults(y.names, "y")]
    parts = [series.take(own) for own in sources[:, targets]]
    X = _side_by_side(parts, y.common() | {"names": tuple(names)})
    return X, as_fdata(y) if isinstance(y, SampledCurves) else curves[targets]


def _predecessors(series: Curves, lags: list[int], step: Any) -> Ints:
    """Return the (lags, samples) positions of earlier curves, or -1."""
    labels = series.labels
    if labels is not None and labels.inferred_type in ("date", "datetime"):
        labels = pd.to_datetime(labels)
    if step is not None:
        if labels is None or labels.inferred_type in ("string", "mixed"):
            raise ValueError("step needs sample_names that are dates or numbers.")
        step = pd.tseries.frequencies.to_offset(step) if isinstance(step, str) else step
        return np.array([labels.get_indexer(labels - k * step) for k in lags])
    if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex) and len(labels) > 1:
        dates = labels.to_timestamp() if isinstance(labels, pd.PeriodIndex) else labels
        if not (dates.is_monotonic_increasing and _are_even(dates)):
            raise ValueError(
                "The dates of the curves are uneven or out of order, so the curve "
                "before may not be the step before. Give step, such as 'D'; or, to "
                "pair them by position, remove their sample_names."
            )
    return np.maximum(np.arange(series.n_samples) - np.array(lags)[:, None], -1)


def _are_even(dates: pd.DatetimeIndex) -> bool:
    """Tell whether the steps are equal, in time, working days or months."""
    days = dates.tz_localize(None).to_numpy().astype("datetime64[D]")
    counts = dates.asi8, np.busday_count(days[0], days), days.astype("datetime64[M]")
    steps = (np.diff(own.astype(np.int64)) for own in (*counts, days))
    return any(own.min() == own.max() > 0 for own in steps)


def _side_by_side(parts: list[Any], common: dict[str, Any]) -> FData:
    first, width = parts[0], parts[0].n_variables
    if isinstance(first, BasisCurves):
        bases = first.bases * len(parts)
        keywords = first.keywords() | {"coordinate_names": common["names"]}
        return FDataBasis(
            VectorValuedBasis(bases) if len(bases) > 1 else bases[0],
            np.hstack([own for part in parts for own in part.coefficients]),
            sample_names=common["sample_names"],
            **keywords,
        )
    if isinstance(first, GridCurves):
        values = np.concatenate([part.values for part in parts], axis=2)
        return as_fdata(GridCurves(**common, points=first.points, values=values))
    pieces = []
    for k, part in enumerate(parts):
        samples, index, values = part.flat()
        padding = [(0, 0), (k * width, (len(parts) - 1 - k) * width)]
        wide = np.pad(values, padding, constant_values=np.nan)
        pieces.append((samples, part.points[index], wide))
    samples, seen, values = map(np.concatenate, zip(*pieces, strict=True))
    points, index = np.unique(seen, return_inverse=True)
    return as_fdata(gather(common, samples, points, index, values))
