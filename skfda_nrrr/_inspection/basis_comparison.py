"""Which bases predict best."""

import time
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skfda.representation.basis import Basis
from sklearn.base import BaseEstimator, clone
from sklearn.utils.parallel import Parallel, delayed

from .._core.estimators import last_step
from .._general.estimator import FunctionOnFunctionRegression
from .._nested.estimator import NestedReducedRankRegression
from .._scalar.linear.classifier import ScalarOnFunctionClassifier
from .._scalar.linear.components import PrincipalComponentRegression
from .._scalar.linear.penalised import ScalarOnFunctionRegression
from .._time_varying.estimator import TimeVaryingReducedRankRegression
from .held_out import HeldOut, standard_error

_KINDS = (
    FunctionOnFunctionRegression,
    NestedReducedRankRegression,
    ScalarOnFunctionRegression,
    ScalarOnFunctionClassifier,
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
        error of a sample (for classes, its Brier score), ``difference`` its excess over
        the best, and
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
    last_step(estimator, *_KINDS, fitted=False)
    if not isinstance(bases, Mapping) or not bases:
        raise ValueError(
            "bases must map labels to bases: {'splines': BSplineBasis(n_basis=15)}."
        )
    folds = HeldOut.of(estimator, X, y, groups, cv)
    X, y = folds.with_gaps(X, y)
    rows, errors = [], []
    for basis in bases.values():
        candidate = clone(estimator)
        x_basis, y_basis = basis if isinstance(basis, tuple | list) else (basis, basis)
        model = last_step(candidate, *_KINDS, fitted=False)
        given = {"basis": x_basis, "x_basis": x_basis, "y_basis": y_basis}
        model.set_params(**{k: v for k, v in given.items() if hasattr(model, k)})
        by_fold = Parallel(n_jobs, prefer="threads")(
            delayed(folds.errors)(clone(candidate), X, y, split)
            for split in folds.splits
        )
        errors.append(np.concatenate(by_fold))
        start = time.perf_counter()  # After the folds, so that no compiling is timed.
        folds.fit(candidate, X, y, slice(None))
        sizes = {n: getattr(model, f"{n}_") for n in _SIZES if hasattr(model, n)}
        rows.append(sizes | {"seconds": time.perf_counter() - start})

    means = np.mean(errors, axis=1)
    excess = np.array(errors) - errors[means.argmin()]
    table = pd.DataFrame(
        rows, index=pd.Index(list(bases), name="basis", tupleize_cols=False)
    )
    table.insert(0, "error", means)
    table.insert(1, "difference", means - means.min())
    table.insert(
        2,
        "difference_se",
        [
            standard_error(
                row, pd.factorize(folds.samples.weights.units[folds.tested])[0]
            )
            for row in excess
        ],
    )
    return table.sort_values("error", kind="stable")
