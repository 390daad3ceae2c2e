"""A method that a Pipeline does not pass on, as a function."""

from typing import Any

from sklearn.base import ClassifierMixin

from .._core.estimators import last_input, last_step
from .._scalar.base import ScalarRegressor
from .held_out import MODELS

_REGRESSORS = tuple(kind for kind in MODELS if not issubclass(kind, ClassifierMixin))


def predict_band(
    model: Any, X: Any, level: float = 0.9, *args: Any, **options: Any
) -> tuple[Any, Any]:
    """Return the prediction band of a model that may be the last step of a Pipeline.

    Parameters
    ----------
    model : estimator, or a Pipeline that ends in one
        Any fitted regressor of this package.
    X
        The predictors, as the first step takes them.
    level : float, default=0.9
        The coverage.
    *args, **options
        Those of the model's own ``predict_band``, such as ``simultaneous``. A model of
        numbers gives its ``predict_interval``.

    Returns
    -------
    lower, upper : FDataGrid or ndarray
    """
    last = last_step(model, *_REGRESSORS)
    if isinstance(last, ScalarRegressor):
        options.pop("simultaneous", None)  # A number is one point.
    band = (
        last.predict_interval
        if isinstance(last, ScalarRegressor)
        else last.predict_band
    )
    return band(last_input(model, X), level, *args, **options)
