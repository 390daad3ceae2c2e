"""Which bases predict best."""

import time
from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skfda.representation.basis import Basis
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from .._core.estimators import last_step
from .._core.typing import Floats
from .._data.differences import squared_errors
from .._data.folds import Split, make_splits
from .._data.inputs import read_input, take_samples
from .._data.samples import Samples
from .._general.estimator import FunctionOnFunctionRegression
from .._nested.estimator import NestedReducedRankRegression
from .._scalar.linear.components import PrincipalComponentRegression
from .._scalar.linear.penalised import ScalarOnFunctionRegression
from .._time_varying.estimator import TimeVaryingReducedRankRegression

_KINDS = (
    FunctionOnFunctionRegression,
    NestedReducedRankRegression,
    ScalarOnFunctionRegression,
    PrincipalComponentRegression,
    TimeVaryingReducedRankRegression,
)
_SIZES = ("rank", "x_rank", "y_rank", "n_components")


def compare_bases(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    bases: Mapping[Hashable, Basis | tuple[Basis, Basis]],
    cv: Any = 5,
    *,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Cross-validate an estimator with each of several bases, on the same folds.

    Each fold selects its own ranks and penalties. Errors are taken on the observed
    curves, so a basis also pays for what it cannot represent.

    Parameters
    ----------
    estimator : estimator, or a Pipeline that ends in one
        Any model that takes a basis. It gives every parameter but the bases.
    X, y
        The predictors and the responses.
    bases : dict
        Maps a label to a basis for both sides, or to ``(x_basis, y_basis)``.
    cv : int, splitter or iterable of splits, default=5
        The folds. For a time-varying model, a number means ``TimeSeriesSplit``.
    groups : array-like of shape (n_samples,), default=None
        Labels that keep samples together, in these folds and in the estimator's.
    n_jobs : int, default=None
        How many folds are fitted at once.

    Returns
    -------
    table : DataFrame
        Indexed by label, best first. ``error`` is the mean held-out integrated squared
        error of a sample, ``difference`` its excess over the best, and
        ``difference_se`` the standard error of that excess, paired by sample (or by
        group). ``seconds``, and the model's ranks or number of components, describe a
        fit to all samples.

    Examples
    --------
    >>> from skfda.representation.basis import BSplineBasis
    >>> from skfda_nrrr.datasets import make_nested_regression
    >>> X, y, _ = make_nested_regression(n_predictors=3, n_responses=3, random_state=0)
    >>> bases = {size: BSplineBasis(n_basis=size) for size in (4, 8)}
    >>> list(compare_bases(NestedReducedRankRegression(cv=3), X, y, bases).index)
    [8, 4]
    """
    kind = last_step(estimator, *_KINDS, fitted=False)
    if not isinstance(bases, Mapping) or not bases:
        raise ValueError(
            "bases must map labels to bases: {'splines': BSplineBasis(n_basis=15)}."
        )
    if isinstance(kind, TimeVaryingReducedRankRegression) and isinstance(cv, Integral):
        cv = TimeSeriesSplit(cv)
    inputs = read_input(X, "X", allow_missing=True), read_input(y, "y", True)
    samples = Samples.part(*inputs, groups=groups)
    splits, labels = make_splits(cv, samples.weights, samples.groups), samples.groups
    if not splits:
        raise ValueError(
            "Comparing bases needs at least two different samples or groups."
        )
    tested = np.concatenate([test for _, test in splits])

    rows, errors = [], []
    for basis in bases.values():
        candidate = clone(estimator)
        x_basis, y_basis = basis if isinstance(basis, tuple | list) else (basis, basis)
        model = last_step(candidate, *_KINDS, fitted=False)
        given = {"basis": x_basis, "x_basis": x_basis, "y_basis": y_basis}
        model.set_params(**{k: v for k, v in given.items() if hasattr(model, k)})
        by_fold = Parallel(n_jobs, prefer="threads")(
            delayed(_held_out_errors)(clone(candidate), X, y, labels, split)
            for split in splits
        )
        errors.append(np.concatenate(by_fold))
        start = time.perf_counter()  # After the folds, so that no compiling is timed.
        _fit(candidate, X, y, labels)
        sizes = {n: getattr(model, f"{n}_") for n in _SIZES if hasattr(model, n)}
        rows.append(sizes | {"seconds": time.perf_counter() - start})

    means = np.mean(errors, axis=1)
    excess = np.array(errors) - errors[means.argmin()]
    units = samples.weights.observations if labels is None else labels
    units = pd.factorize(units[tested])[0]
    table = pd.DataFrame(
        rows, index=pd.Index(list(bases), name="basis", tupleize_cols=False)
    )
    table.insert(0, "error", means)
    table.insert(1, "difference", means - means.min())
    table.insert(2, "difference_se", [_standard_error(row, units) for row in excess])
    return table.sort_values("error", kind="stable")


def _fit(estimator: Any, X: Any, y: Any, groups: np.ndarray | None) -> None:
    model, prefix = estimator, ""
    while isinstance(model, Pipeline):
        prefix, model = f"{prefix}{model.steps[-1][0]}__", model[-1]
    if groups is None or not has_fit_parameter(model, "groups"):
        estimator.fit(X, y)
    elif get_config()["enable_metadata_routing"]:
        model.set_fit_request(groups=True)
        estimator.fit(X, y, groups=groups)
    else:
        estimator.fit(X, y, **{f"{prefix}groups": groups})


def _held_out_errors(
    estimator: Any, X: Any, y: Any, groups: np.ndarray | None, split: Split
) -> Floats:
    train, test = split
    own_groups = None if groups is None else groups[train]
    _fit(estimator, take_samples(X, train), take_samples(y, train), own_groups)
    predicted = estimator.predict(take_samples(X, test))
    return squared_errors(take_samples(y, test), predicted, "the prediction")


def _standard_error(values: Floats, units: np.ndarray) -> float:
    """Return the standard error of a mean whose units, not values, are independent."""
    sums = np.bincount(units, values - values.mean())
    if len(sums) < 2:
        return np.nan
    return float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(values))
