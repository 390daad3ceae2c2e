"""A method that a Pipeline does not pass on, as a function."""

from typing import Any

from skfda import FDataGrid

from .._core.estimators import last_input, last_step
from .._general.estimator import FunctionOnFunctionRegression
from .._nested.estimator import NestedReducedRankRegression


def predict_band(
    model: Any, X: Any, *args: Any, **options: Any
) -> tuple[FDataGrid, FDataGrid]:
    """Return the prediction band of a model that may be the last step of a Pipeline.

    Parameters
    ----------
    model : estimator, or a Pipeline that ends in one
        A fitted NestedReducedRankRegression or FunctionOnFunctionRegression.
    X
        The predictors, as the first step takes them.
    *args, **options
        ``level``, ``grid_points`` and ``simultaneous``, as in the model's own method.

    Returns
    -------
    lower, upper : FDataGrid
    """
    last = last_step(model, NestedReducedRankRegression, FunctionOnFunctionRegression)
    return last.predict_band(last_input(model, X), *args, **options)
