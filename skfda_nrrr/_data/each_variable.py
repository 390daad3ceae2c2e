"""A transformer of single curves, applied to each variable of several."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from skfda import concatenate
from skfda.representation import FData
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from .._core.estimators import atomic_fit
from .._core.names import with_defaults
from .blocks import variable_names
from .inputs import read_predictors
from .joining import side_by_side
from .reading import read_curves


@dataclass(eq=False, repr=False)
class ForEachVariable(TransformerMixin, BaseEstimator):
    """Apply a scikit-fda transformer to each variable of vector-valued curves.

    scikit-fda's ``FPCA``, registration and basis smoother take one variable. This fits
    a copy to each, and joins the results: curves as the coordinates of one FData, and
    scores side by side. In a DataFrame it takes every column of curves, and the others
    pass through. Most of scikit-fda's transformers need curves with no gaps.

    Parameters
    ----------
    transformer : transformer
        It turns an FData of one variable into another, or into an array.

    Attributes
    ----------
    transformers_ : dict
        The fitted copy for each variable, by name.

    Examples
    --------
    >>> from skfda import FDataGrid
    >>> from skfda.preprocessing.dim_reduction import FPCA
    >>> values = np.random.default_rng(0).normal(size=(30, 20, 2))
    >>> X = FDataGrid(values, range(20), coordinate_names=["wind", "heat"])
    >>> scores = ForEachVariable(FPCA(2)).set_output(transform="pandas")
    >>> list(scores.fit_transform(X).columns)
    ['wind:0', 'wind:1', 'heat:0', 'heat:1']
    """

    transformer: Any

    @atomic_fit
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a copy of the transformer to each variable.

        Parameters
        ----------
        {X}
        y : default=None
            Passed on to each copy.

        Returns
        -------
        self
        """
        self._outline = read_predictors(X).outline
        self._columns = list(X.columns) if isinstance(X, pd.DataFrame) else [None]
        self.transformers_ = {
            name: clone(self.transformer).fit(curves, y)
            for _, name, curves in self._variables(X)
        }
        first = X.iloc[:1] if isinstance(X, pd.DataFrame) else X[:1]
        self._names_out = list(self._transformed(first))
        return self

    def transform(self, X: Any) -> FData | np.ndarray | pd.DataFrame:
        """Transform each variable.

        Parameters
        ----------
        X : FData or DataFrame
            Predictors like those of the fit.

        Returns
        -------
        transformed : FData, ndarray or DataFrame
            Scores come as a DataFrame, with columns ``"variable:k"``, if X is one or
            has ``sample_names``.
        """
        check_is_fitted(self)
        read_predictors(X).check_columns(self._outline)
        columns = self._transformed(X)
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(columns, X.index)
        first, *others = columns.values()
        if isinstance(first, FData):
            return first
        labels = read_predictors(X).labels  # They let a model check the order of y.
        return (
            np.column_stack([first, *others])
            if labels is None
            else pd.DataFrame(columns, labels)
        )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns. ``set_output`` makes an FData one column."""
        check_is_fitted(self)
        return pd.Index(self._names_out, object, tupleize_cols=False).to_numpy()

    def _variables(self, X: Any) -> Iterator[tuple[Hashable, str, FData]]:
        first = 0
        for column, known in self._outline.curves.items():
            fdata = _curves_of(X, column)
            read_curves(fdata[:1], "X").check_variables(known.names)
            names = [None] * first + variable_names(column, known.names)
            for k, name in enumerate(with_defaults(names, "x")[first:]):
                is_unique = names.count(name) < 2
                yield column, name if is_unique else f"{name} {k}", fdata.coordinates[k]
            first = len(names)

    def _transformed(self, X: Any) -> dict[Hashable, Any]:
        results: dict[Hashable, dict[str, Any]] = {}
        for column, name, curves in self._variables(X):
            transformed = self.transformers_[name].transform(curves)
            results.setdefault(column, {})[name] = transformed
        columns: dict[Hashable, Any] = {}
        for column in self._columns:
            if (parts := results.get(column)) is None:
                columns[column] = X[column].array
            elif all(isinstance(part, FData) for part in parts.values()):
                curves = [
                    read_curves(part, "the transformer's result")
                    for part in parts.values()
                ]
                names = {
                    "names": self._outline.curves[column].names,
                    "sample_names": tuple(_curves_of(X, column).sample_names),
                }
                joined = side_by_side(curves, curves[0].common() | names)
                columns["curves" if column is None else column] = joined
            else:
                for name, scores in parts.items():
                    scores = np.reshape(np.asarray(scores), (len(X), -1))
                    columns |= {
                        f"{name}:{k}": score for k, score in enumerate(scores.T)
                    }
        return columns


def _curves_of(X: Any, column: Hashable) -> FData:
    given = X if column is None else X[column]
    given = given.array if isinstance(given, pd.Series) else given
    return given if isinstance(given, FData) else concatenate(list(given))
