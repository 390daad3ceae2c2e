"""What the estimators with a scalar response share."""

from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from .._resources import require_memory
from .._summary import Section, Summary
from .._typing import Floats
from ._linear import Columns, LinearFit
from ._sample import Sample


class ScalarRegressor(RegressorMixin, BaseEstimator, ABC):
    """A regression whose fitted values are a weighted sum of the responses."""

    selection_results_: pd.DataFrame

    def _record_fit(self, sample: Sample, fitted: Floats, df: Any, loo: Any) -> None:
        """Set the attributes that describe the (samples, responses) fitted values."""
        self._sample = sample
        residuals = sample.responses - fitted
        sse = sample.weights @ residuals**2
        total = sample.weights @ (sample.responses - sample.mean(sample.responses)) ** 2
        self.response_names_ = sample.names
        self.fitted_values_ = self._like_y(fitted)
        self.residuals_ = self._like_y(residuals)
        self.sse_ = self._per_response(sse)
        self.r2_ = self._per_response(1 - sse / np.where(total > 0, total, np.inf))
        self.df_ = self._per_response(df)
        self.loo_error_ = self._per_response(loo)

    def _record_selection(self, tables: list[pd.DataFrame], sample: Sample) -> None:
        """Join the responses' tables of candidates."""
        if sample.is_table:
            for response, table in enumerate(tables):
                table.insert(0, "response", response)
        self.selection_results_ = pd.concat(tables, ignore_index=True)

    def _like_y(self, values: Floats) -> Floats:
        return values if self._sample.is_table else values[:, 0]

    def _per_response(self, values: Any) -> Any:
        return np.array(values) if self._sample.is_table else np.array(values).item()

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
        n_samples = len(self._sample.weights)
        require_memory(
            2 * n_samples**2, f"The hat matrix of {n_samples:,} samples", "Fit fewer."
        )
        return self._hat_matrix(position(response, self.response_names_, "response"))

    def summary(self) -> Summary:
        """Return a report of the fit, which prints as text and shows as HTML."""
        check_is_fitted(self)
        rows = self._summary_rows()
        counts = {"Samples": f"{self._sample.size:,}"}
        sections: dict[str, Section] = {"Model": counts | self._summary_model()}
        if self._sample.is_table:
            labels = labelled(self.response_names_, "y")
            sections["Fit"] = pd.DataFrame(rows, index=labels)
        else:
            sections["Fit"] = {name: f"{value:.4g}" for name, value in rows.items()}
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class LinearRegressor(ScalarRegressor):
    """A regression that is linear in some features of the curves, and in covariates."""

    def _record_linear(
        self,
        sample: Sample,
        columns: Columns,
        rows: Floats,
        fits: list[LinearFit],
        loo: list[float],
        covariate_names: list[str],
    ) -> None:
        """Keep the fits. The covariates are the last of the standard `rows`."""
        self._columns, self._rows, self._fits = columns, rows, fits
        self._covariate_names = covariate_names
        fitted = np.column_stack([fit.predict(rows) for fit in fits])
        self._record_fit(sample, fitted, [fit.df for fit in fits], loo)
        self.noise_variance_ = self._per_response([fit.noise**2 for fit in fits])
        tables = [self._scalar_terms(fit) for fit in fits]
        self.intercept_ = self._per_response([t["estimate"].iloc[0] for t in tables])
        self.covariate_coef_ = self._by_covariate([t["estimate"] for t in tables])
        self.covariate_se_ = self._by_covariate([t["std. error"] for t in tables])

    def _by_covariate(self, terms: list[pd.Series]) -> pd.Series | pd.DataFrame:
        if not self._sample.is_table:
            return terms[0].iloc[1:]
        return pd.concat(terms, axis=1, keys=labelled(self._sample.names, "y")).iloc[1:]

    def _scalar_terms(self, fit: LinearFit) -> pd.DataFrame:
        """Return the intercept and the covariates' coefficients, with their tests."""
        origin = self._columns(np.zeros((1, len(fit.coef))))
        last = slice(len(fit.coef) - len(self._covariate_names), None)
        sizes = self._columns.sizes[last]
        spreads = np.linalg.norm(fit.covariance_root(bayesian=True)[last], axis=1)
        estimates = np.append(fit.predict(origin), fit.coef[last] / sizes)
        errors = np.append(fit.standard_errors(origin), spreads / sizes)
        ratios = estimates / np.where(errors > 0, errors, np.nan)
        return pd.DataFrame(
            {
                "estimate": estimates,
                "std. error": errors,
                "t": ratios,
                "p-value": 2 * stats.t.sf(np.abs(ratios), fit.residual_df),
            },
            index=["intercept", *self._covariate_names],
        )

    @abstractmethod
    def _features(self, X: Any) -> Floats:
        """Return the columns of the design for new samples."""

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the responses of new samples.

        Parameters
        ----------
        X : FData or DataFrame
            Predictors of the kind given to `fit`.
        return_std : bool, default=False
            Also return the Bayesian standard errors of the predicted means. They
            leave out the noise of a new response, which `predict_interval` includes.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_responses)
        std : ndarray of the same shape
            Only if `return_std` is true.
        """
        check_is_fitted(self)
        rows = self._columns(self._features(X))
        means = self._like_y(np.column_stack([f.predict(rows) for f in self._fits]))
        if not return_std:
            return means
        errors = np.column_stack([fit.standard_errors(rows) for fit in self._fits])
        return means, self._like_y(errors)

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return intervals that each hold a new response with probability `level`.

        Parameters
        ----------
        X : FData or DataFrame
            Predictors of the kind given to `fit`.
        level : float, default=0.95
            The coverage, for Gaussian noise and a sample of average weight.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,) or (n_samples, n_responses)
        """
        check_level(level)
        means, errors = self.predict(X, return_std=True)
        quantiles = stats.t.ppf((1 + level) / 2, [f.residual_df for f in self._fits])
        margins = quantiles * np.sqrt(errors**2 + self.noise_variance_)
        return means - margins, means + margins

    def _hat_matrix(self, response: int) -> Floats:
        return self._fits[response].hat_matrix(self._rows, self._sample.weights)

    def _summary_rows(self) -> dict[str, Any]:
        noise = {"Residual standard deviation": np.sqrt(self.noise_variance_)}
        return super()._summary_rows() | noise

    def _summary_tables(self) -> dict[str, Section]:
        tables = [self._scalar_terms(fit) for fit in self._fits]
        if not self._sample.is_table:
            return {"Scalar terms": tables[0]}
        return {
            "Scalar terms": pd.concat(tables, keys=labelled(self._sample.names, "y"))
        }


def labelled(names: Any, prefix: str) -> list[str]:
    """Return names, with the prefix and position in place of those that are missing."""
    return [
        name or (f"{prefix}{k}" if len(names) > 1 else prefix)
        for k, name in enumerate(names)
    ]


def position(key: int | str, names: Any, role: str) -> int:
    """Return the position that an index or a name stands for."""
    if isinstance(key, Integral) and -len(names) <= key < len(names):
        return int(key) % len(names)
    if isinstance(key, str) and key in names:
        return list(names).index(key)
    known = [name for name in names if name is not None]
    raise ValueError(
        f"There is no {role} {key!r}. Give an index below {len(names)}"
        + (f", or one of {known}." if known else ".")
    )


def check_level(level: float) -> None:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level is {level!r}. Give a probability, such as 0.95.")
