"""Errors of predicted curves, and scikit-learn scorers for them.

Curves are compared where ``y_true`` is observed: its gaps are skipped, and a
prediction on another grid is interpolated there.
"""

import numpy as np
from numpy.typing import ArrayLike
from skfda.representation import FData
from sklearn.metrics import make_scorer

from ._core.parameters import check_choice, is_word
from ._core.typing import Floats
from ._data.differences import Comparison, r_squared
from ._data.inputs import read_fdata
from ._data.samples import paired_weights

__all__ = [
    "integrated_squared_error",
    "integrated_squared_error_scorer",
    "mean_absolute_error",
    "mean_absolute_error_scorer",
    "r2_score",
    "r2_scorer",
    "relative_prediction_error",
    "relative_prediction_error_scorer",
]


def integrated_squared_error(
    y_true: FData,
    y_pred: FData,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: str | ArrayLike | None = None,
) -> float | Floats:
    """Return the mean over samples of ∫ (y − ŷ)², summed over the coordinates.

    Parameters
    ----------
    {compared}
    {weights}
    {multioutput}

    Examples
    --------
    >>> from skfda import FDataGrid
    >>> y = FDataGrid([[1, 1, 1], [3, 3, 3]], grid_points=[0, 1, 2])
    >>> integrated_squared_error(y, y + 3)
    18.0
    """
    comparison, weights = _compare(y_true, y_pred, sample_weight)
    errors = np.average(comparison.integrate(comparison.errors**2), 0, weights)
    return float(errors.sum()) if multioutput is None else _combine(errors, multioutput)


def mean_absolute_error(
    y_true: FData,
    y_pred: FData,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: str | ArrayLike | None = None,
) -> float | Floats:
    """Return the mean of the absolute errors over samples, coordinates and the domain.

    It is in y's units. On an even grid it is the plain mean over the points, as
    forecasters report it.

    Parameters
    ----------
    {compared}
    {weights}
    {multioutput}

    Examples
    --------
    >>> from skfda import FDataGrid
    >>> y = FDataGrid([[1, 2, 6], [3, 0, 6]], grid_points=[0, 1, 2])
    >>> round(mean_absolute_error(y, y * 0), 6)
    3.0
    """
    comparison, weights = _compare(y_true, y_pred, sample_weight)
    errors, extents = (
        weights @ comparison.integrate(values, equal_ends=True)
        for values in (np.abs(comparison.errors), np.ones_like(comparison.errors))
    )
    if multioutput is None:
        return float(errors.sum() / extents.sum())
    return _combine(errors / extents, multioutput)


def relative_prediction_error(
    y_true: FData,
    y_pred: FData,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: str | ArrayLike | None = None,
) -> float | Floats:
    """Return the mean over samples of ∫ (y − ŷ)² / ∫ y², with all coordinates in each.

    This is the error of Liu, Ma and Chen. As there, the integrals on an even grid are
    plain sums over its points.

    Parameters
    ----------
    {compared}
    {weights}
    {multioutput}

    Examples
    --------
    >>> from skfda import FDataGrid
    >>> y = FDataGrid([[1, 2, 4], [3, 0, 3]], grid_points=[0, 1, 2])
    >>> relative_prediction_error(y, y / 2)
    0.25
    """
    comparison, weights = _compare(y_true, y_pred, sample_weight)
    errors, sizes = (
        comparison.integrate(values**2, equal_ends=True)
        for values in (comparison.errors, comparison.observed.values)
    )
    if multioutput is None:
        errors, sizes = errors.sum(1, keepdims=True), sizes.sum(1, keepdims=True)
    used = weights > 0
    if (zero := np.flatnonzero(used & (sizes == 0).any(axis=1))).size:
        raise ValueError(
            f"Sample {zero[0]} of y_true has a curve that is zero everywhere, so it "
            "has no relative error. Use integrated_squared_error or r2_score."
        )
    ratios = np.average(errors[used] / sizes[used], 0, weights[used])
    return ratios.item() if multioutput is None else _combine(ratios, multioutput)


def r2_score(
    y_true: FData,
    y_pred: FData,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: str | ArrayLike | None = None,
) -> float | Floats:
    """Return R² over all samples, coordinates and the domain together.

    It is 1 for a perfect prediction and 0 for the mean curve of ``y_true``. If all
    true curves are the same, it is 1 for a perfect prediction and otherwise 0. This
    is scikit-learn's ``multioutput="variance_weighted"``, which may also be given.

    Parameters
    ----------
    {compared}
    {weights}
    {multioutput}

    Examples
    --------
    >>> from skfda import FDataGrid
    >>> y = FDataGrid([[1, 1, 1], [5, 5, 5]], grid_points=[0, 1, 2])
    >>> r2_score(y, y + 1)
    0.75
    """
    comparison, weights = _compare(y_true, y_pred, sample_weight)
    sums = comparison.sums(weights)
    if multioutput is None or is_word(multioutput, "variance_weighted"):
        return float(r_squared(sums.sum(axis=1)))
    return _combine(r_squared(sums), multioutput)


def _combine(values: Floats, multioutput: str | ArrayLike) -> float | Floats:
    if isinstance(multioutput, str):
        check_choice(multioutput, "multioutput", ("raw_values", "uniform_average"))
        return values if multioutput == "raw_values" else float(values.mean())
    if np.shape(multioutput) != values.shape:
        raise ValueError(
            f"multioutput needs a weight for each of the {len(values)} responses."
        )
    return float(np.average(values, weights=np.asarray(multioutput, float)))


def _compare(
    y_true: FData, y_pred: FData, sample_weight: ArrayLike | None
) -> tuple[Comparison, Floats]:
    true = read_fdata(y_true, "y_true", images=True)
    predicted = read_fdata(y_pred, "y_pred", images=True)
    weights = paired_weights(true, predicted, sample_weight=sample_weight)
    return Comparison.of(true.curves[None], predicted.curves[None]), weights


#: The negated :func:`integrated_squared_error`, for ``scoring=``.
integrated_squared_error_scorer = make_scorer(
    integrated_squared_error, greater_is_better=False
)
#: The negated :func:`mean_absolute_error`, for ``scoring=``.
mean_absolute_error_scorer = make_scorer(mean_absolute_error, greater_is_better=False)
#: The negated :func:`relative_prediction_error`, for ``scoring=``.
relative_prediction_error_scorer = make_scorer(
    relative_prediction_error, greater_is_better=False
)
#: :func:`r2_score`, for ``scoring=``.
r2_scorer = make_scorer(r2_score)
