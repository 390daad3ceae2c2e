"""What the estimators with a scalar response share."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._core.memory import require_memory
from .._core.names import find, with_defaults
from .._core.summary import Section, Summary
from .._core.typing import Floats, Ints
from .._core.weights import Weights
from .._data.inputs import Input, read_numbers, read_predictors
from .._data.samples import Samples, missing_line, paired_weights
from .._guesses.screening import Guessing, screen
from .responses import Responses, effective_line


class ScalarRegressor(Guessing, RegressorMixin, BaseEstimator, ABC):
    """A regression of one or several numbers."""

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def _read(self, X: Any, y: Any) -> tuple[Input, Input]:
        return self._read_predictors(X), read_numbers(y, "y")

    def _read_predictors(self, X: Any) -> Input:
        return read_predictors(X)

    def _read_samples(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Samples:
        """Check the training samples, and keep their responses."""
        samples, self._findings = screen(
            Samples.of(*self._read(X, y), sample_weight, groups),
            self.guesses,
            "counts" if getattr(self, "family", None) == "poisson" else "values",
            x_is_distance=get_tags(self).input_tags.pairwise,
        )
        self._responses, self._missing = Responses.of(samples), missing_line(samples.x)
        self.response_names_ = self._responses.names
        return replace(samples, weights=self._responses.weights)

    def _name_outliers(self, residuals: Floats, rows: Ints) -> None:
        roots = np.sqrt(self._responses.weights.values[rows, None])
        self._findings = self._findings.with_outliers(roots * residuals, rows)

    def _like_y(self, values: Floats) -> Floats:
        return values if self._responses.is_table else values[:, 0]

    def _per_response(self, values: Any) -> Any:
        return np.array(values) if self._responses.is_table else np.array(values).item()

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the R² of `predict`, averaged over the responses.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`. Columns of y are matched by name, where both have names.

        Returns
        -------
        float
        """
        check_is_fitted(self)
        x, observed = self._read(X, y)
        weights = paired_weights(x, observed, sample_weight=sample_weight)
        values = self._in_order(observed)
        return float(r2_score(values, self.predict(X), sample_weight=weights))

    def _in_order(self, y: Input) -> Floats:
        """Return new responses in the fit's order: by name, where both have names."""
        names, fitted = list(map(str, y.scalar_names)), self.response_names_
        if len(names) != len(fitted):
            raise ValueError(
                f"y has {len(names)} columns, but {len(fitted)} at fit. Give those."
            )
        if len(set(names)) == len(names) and set(names) == set(fitted):
            return y.numbers[:, [names.index(str(name)) for name in fitted]]
        return y.numbers

    def _fit_section(self, rows: dict[str, Any]) -> Section:
        if self._responses.is_table:
            return pd.DataFrame(rows, index=with_defaults(self.response_names_, "y"))
        return {name: f"{value:.4g}" for name, value in rows.items()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.two_d_array = True, False
        return tags


class SmootherRegressor(ScalarRegressor):
    """One whose fitted values are a weighted sum of the responses."""

    def _set_weights(self, weights: Weights) -> None:
        self._responses = replace(self._responses, weights=weights)

    def _record_fit(self, fitted: Floats, df: Any, loo: Any) -> None:
        """Set the attributes that describe the (samples, responses) fitted values."""
        residuals, weights = self._responses.values - fitted, self._responses.weights
        self._name_outliers(residuals[weights.used], weights.used)
        sse = weights.values @ residuals**2
        total = weights.values @ self._responses.centred**2
        self.fitted_values_ = self._like_y(fitted)
        self.residuals_ = self._like_y(residuals)
        self.sse_ = self._per_response(sse)
        self.r2_ = self._per_response(1 - sse / np.where(total > 0, total, np.inf))
        self.df_ = self._per_response(df)
        self.loo_error_ = self._per_response(loo)

    def _record_selection(
        self, tables: list[pd.DataFrame], criteria: list[str], chosen: list[int]
    ) -> None:
        """Join the responses' tables of candidates, given the row chosen in each."""
        for response, table in enumerate(tables):
            table["score"] = table[criteria[response]]
            table["selected"] = np.arange(len(table)) == chosen[response]
            if self._responses.is_table:
                table.insert(0, "response", response)
        self.selection_results_ = pd.concat(tables, ignore_index=True)

    def hat_matrix(self, response: int | str = 0) -> Floats:
        """Return the matrix that turns the training responses into fitted values.

        Parameters
        ----------
        response : int or str, default=0
            The position or name of the response, if there are several.

        Returns
        -------
        ndarray of shape (n_samples, n_samples)
            Its trace is ``df_``.
        """
        check_is_fitted(self)
        n_samples = len(self._responses.weights)
        require_memory(
            2 * n_samples**2, f"The hat matrix of {n_samples:,} samples", "Fit fewer."
        )
        return self._hat_matrix(find(response, self.response_names_, "response"))

    def summary(self) -> Summary:
        """Return a report of the fit, which prints as text and shows as HTML."""
        check_is_fitted(self)
        rows = self._summary_rows()
        counts = self._findings.describe() | effective_line(self._responses.weights)
        sections: dict[str, Section] = {
            "Model": counts | self._missing | self._summary_model()
        }
        sections["Fit"] = self._fit_section(rows)
        return Summary(type(self).__name__, sections | self._summary_tables())

    def _summary_rows(self) -> dict[str, Any]:
        return {
            "Degrees of freedom": self.df_,
            "R²": self.r2_,
            "Leave-one-out RMSE": np.sqrt(self.loo_error_),
        }

    def _summary_tables(self) -> dict[str, Section]:
        return {}

    @abstractmethod
    def _summary_model(self) -> dict[str, str]: ...

    @abstractmethod
    def _hat_matrix(self, response: int) -> Floats: ...
