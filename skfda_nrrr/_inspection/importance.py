"""Which predictors matter: the rise in held-out error without each."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from scipy import stats
from skfda import FDataBasis, FDataGrid
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from .._core.estimators import last_step
from .._core.messages import progress_bar
from .._core.names import with_defaults
from .._core.typing import Floats
from .._data.blocks import variable_names
from .._data.curves import BasisCurves, Curves
from .._data.frames import as_pandas
from .._data.inputs import Input
from .._data.joining import as_fdata
from .._stats.units import Units
from .held_out import MODELS, HeldOut, standard_error


def predictor_importance(
    model: Any,
    X: Any,
    y: Any,
    groups: ArrayLike | None = None,
    *,
    cv: Any = 5,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Measure how much worse a model predicts without each predictor.

    The model is fitted again in each fold, once with all predictors and once with each
    one held constant. So a predictor that others can replace gets no importance, and no
    unit matters.

    Parameters
    ----------
    model : estimator, or a Pipeline that ends in one
        Any model of this package. Only its parameters are used.
    X, y
        The predictors and the responses. Each curve variable, number and categorical
        column is a predictor.
    groups : array-like of shape (n_samples,), default=None
        Labels that keep samples together, in the folds and in the standard errors.
    cv : int, splitter or iterable of splits, default=5
        The folds. For a time-varying model, a number means ``TimeSeriesSplit``.
    n_jobs : int, default=None
        How many fits run at once.

    Returns
    -------
    table : DataFrame
        Indexed by predictor, most important first. ``importance`` is the fall in
        held-out R² without it; for classes, in that of their probabilities. Its
        standard error, ``importance_se``, allows for groups and serial dependence.
        ``p_value`` tests that it is at most zero.

    Examples
    --------
    >>> from skfda import FDataGrid
    >>> from skfda_nrrr import ScalarOnFunctionRegression
    >>> rng = np.random.default_rng(0)
    >>> walks, age = rng.normal(size=(80, 20)).cumsum(axis=1), rng.normal(size=80)
    >>> X = pd.DataFrame({"age": age, "walk": FDataGrid(walks)})
    >>> y = walks.mean(axis=1) + rng.normal(size=80)
    >>> table = predictor_importance(ScalarOnFunctionRegression(), X, y)
    >>> list(table.index), (table["p_value"] < 0.05).tolist()
    (['walk', 'age'], [True, False])
    """
    if get_tags(last_step(model, *MODELS, fitted=False)).input_tags.pairwise:
        raise ValueError("Precomputed distances have no predictors. Give the metric.")
    X = as_pandas(X)
    if formula := getattr(model, "formula", None):
        # Whole groups are held out, so a random intercept serves for all random terms.
        specification = model._specified()
        groups, formula = specification.outer_groups(X, groups), specification.formula
        X, formula = formula.fixed_table(X), replace(formula, random=())
        model = clone(model).set_params(formula=formula)
    folds = HeldOut.of(model, X, y, groups, cv)
    (X, y), names = folds.with_gaps(X, y), _names(folds.samples.x)

    baseline, variables = folds.errors_of_mean(), [None, *range(len(names))]
    jobs, results = [delayed(_errors)(model, X, y, folds, k) for k in variables], []
    with (
        Parallel(n_jobs, prefer="threads") as parallel,
        progress_bar(None, "Refitting", "predictors", len(jobs)) as bar,
        warnings.catch_warnings(),
    ):
        # The samples were screened above.
        warnings.filterwarnings("ignore", "Sample |The residuals of")
        for first in range(0, len(jobs), step := effective_n_jobs(n_jobs)):
            results += parallel(jobs[first : first + step])
            bar.update(len(results) - first)
    rises = (np.array(results[1:]) - results[0]) / (baseline.mean() or 1.0)
    rows = []
    for rise in rises:
        units = Units.of(folds.samples.weights.take(folds.tested), rise).labels
        error, df = standard_error(rise, units), max(units.max(), 1)
        rows.append(
            (
                rise.mean(),
                error,
                stats.t.sf(rise.mean() / error, df) if error > 0 else 1.0,
            )
        )
    columns = ["importance", "importance_se", "p_value"]
    table = pd.DataFrame(rows, pd.Index(names, name="predictor"), columns)
    return table.sort_values("importance", ascending=False, kind="stable")


def _errors(model: Any, X: Any, y: Any, folds: HeldOut, variable: int | None) -> Floats:
    """Return the held-out errors without one predictor, or with all."""
    x = folds.samples.x
    if variable is not None:
        if len(names := _names(x)) == 1:
            return folds.errors_of_mean()
        X = _held_constant(X, x, variable)
        if getattr(model, "formula", None) and names[variable] in x.scalars:
            model = clone(model).set_params(
                formula=model.formula.without(names[variable])
            )
    return np.concatenate([folds.errors(clone(model), X, y, s) for s in folds.splits])


def _names(x: Input) -> list[str]:
    names = [
        name
        for c, column in x.curves.items()
        for name in variable_names(c, column.names)
    ]
    return with_defaults([*names, *x.scalar_names], "x")


def _places(x: Input) -> Iterator[tuple[Any, int | None]]:
    """Yield each predictor's column, and its coordinate if it is a curve."""
    for column, curves in x.curves.items():
        yield from ((column, k) for k in range(curves.n_variables))
    yield from (
        (column, None)
        for column in (
            x.scalars.columns if x.form == "frame" else range(len(x.scalar_names))
        )
    )


def _held_constant(X: Any, x: Input, variable: int) -> Any:
    """Return X with one predictor at zero, so that every setting still applies."""
    column, coordinate = list(_places(x))[variable]
    if coordinate is not None:
        curves = _zeroed(
            X if column is None else X[column], x.curves[column], coordinate
        )
        if column is None:
            return curves
        return pd.DataFrame(
            {k: curves if k == column else X[k].array for k in X}, X.index
        )
    if x.form == "frame":
        return pd.DataFrame({k: 0.0 if k == column else X[k].array for k in X}, X.index)
    values = np.array(X, dtype=np.float64)
    values[..., column] = 0
    return values


def _zeroed(given: Any, curves: Curves, coordinate: int) -> Any:
    mask = np.arange(curves.n_variables) != coordinate
    fdata = given.array if isinstance(given, pd.Series) else given
    if isinstance(curves, BasisCurves) and isinstance(fdata, FDataBasis):
        sizes = [matrix.shape[1] for matrix in curves.coefficients]
        return fdata.copy(coefficients=fdata.coefficients * np.repeat(mask, sizes))
    if isinstance(fdata, FDataGrid):
        return fdata.copy(data_matrix=fdata.data_matrix * mask)
    sampled = curves.sampled()
    return as_fdata(replace(sampled, values=sampled.values * mask))
