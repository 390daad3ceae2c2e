"""Which bases predict best."""

import time
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from skfda.representation import FData
from skfda.representation.basis import Basis
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from .._curves import read_curves, take_samples
from .._curves.differences import Comparison
from .._typing import Floats
from .encoding import read_curve_batch
from .options import RANKS
from .splits import Split, make_splits


def compare_bases(
    estimator: BaseEstimator,
    X: Any,
    y: FData,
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
    estimator : NestedReducedRankRegression, or a Pipeline that ends in one
        Gives every parameter but the bases.
    X, y
        The predictors and the responses.
    bases : dict
        Maps a label to a basis for both sides, or to ``(x_basis, y_basis)``.
    cv : int, splitter or iterable of splits, default=5
        The folds.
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
        group). ``rank``, ``x_rank``, ``y_rank`` and ``seconds`` describe a fit to all
        samples.

    Examples
    --------
    >>> from skfda.representation.basis import BSplineBasis
    >>> from skfda_nrrr import NestedReducedRankRegression
    >>> from skfda_nrrr.datasets import make_nested_regression
    >>> X, y, _ = make_nested_regression(n_predictors=3, n_responses=3, random_state=0)
    >>> bases = {size: BSplineBasis(n_basis=size) for size in (4, 8)}
    >>> list(compare_bases(NestedReducedRankRegression(cv=3), X, y, bases).index)
    [8, 4]
    """
    if not isinstance(bases, Mapping) or not bases:
        raise ValueError(
            "bases must map labels to bases: {'splines': BSplineBasis(n_basis=15)}."
        )
    batch = read_curve_batch(X, y)
    splits = make_splits(cv, batch.fingerprints(), batch.weights, groups)
    if not splits:
        raise ValueError(
            "Comparing bases needs at least two different samples or groups."
        )
    labels = None if groups is None else np.asarray(groups)
    tested = np.concatenate([test for _, test in splits])

    rows, errors = [], []
    for basis in bases.values():
        candidate = clone(estimator)
        x_basis, y_basis = basis if isinstance(basis, tuple | list) else (basis, basis)
        _last_step(candidate).set_params(x_basis=x_basis, y_basis=y_basis)
        by_fold = Parallel(n_jobs, prefer="threads")(
            delayed(_held_out_errors)(clone(candidate), X, y, labels, split)
            for split in splits
        )
        errors.append(np.concatenate(by_fold))
        start = time.perf_counter()  # After the folds, so that no compiling is timed.
        model = _last_step(_fit(candidate, X, y, labels))
        ranks = {name: getattr(model, f"{name}_") for name in RANKS}
        rows.append(ranks | {"seconds": time.perf_counter() - start})

    means = np.mean(errors, axis=1)
    excess = np.array(errors) - errors[means.argmin()]
    units = pd.factorize(
        tested if labels is None else labels[tested], use_na_sentinel=False
    )[0]
    table = pd.DataFrame(
        rows, index=pd.Index(list(bases), name="basis", tupleize_cols=False)
    )
    table.insert(0, "error", means)
    table.insert(1, "difference", means - means.min())
    table.insert(2, "difference_se", [_standard_error(row, units) for row in excess])
    return table.sort_values("error", kind="stable")


def _last_step(estimator: BaseEstimator) -> BaseEstimator:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator


def _fit(estimator: Any, X: Any, y: FData, groups: np.ndarray | None) -> Any:
    prefix = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
    return estimator.fit(
        X, y, **({} if groups is None else {f"{prefix}groups": groups})
    )


def _held_out_errors(
    estimator: Any, X: Any, y: FData, groups: np.ndarray | None, split: Split
) -> Floats:
    train, test = split
    own_groups = None if groups is None else groups[train]
    _fit(estimator, take_samples(X, train), take_samples(y, train), own_groups)
    comparison = Comparison.of(
        read_curves(take_samples(y, test), "y"),
        read_curves(estimator.predict(take_samples(X, test)), "the prediction"),
    )
    return comparison.integrate(comparison.errors**2).sum(axis=1)


def _standard_error(values: Floats, units: np.ndarray) -> float:
    """Return the standard error of a mean whose units, not values, are independent."""
    sums = np.bincount(units, values - values.mean())
    if len(sums) < 2:
        return np.nan
    return float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(values))
