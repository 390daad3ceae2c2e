"""What the linear models share: predictions, their errors, and the scalar terms."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from ..._core.names import with_defaults
from ..._core.parameters import check_level
from ..._core.scaling import Scaler
from ..._core.summary import Section
from ..._core.typing import Floats, Ints
from ..._core.weights import Weights
from ..._data.inputs import Input
from ..._stats.noise_scale import NoiseScale
from ..base import ScalarRegressor
from .coefficients import scalar_terms
from .correlation import serial_inflation, with_effective_size
from .ridge import LinearFit, RidgePath


class LinearRegressor(ScalarRegressor):
    """A regression that is linear in some features of the curves, and in covariates."""

    _fits: Sequence[Any]  # A `LinearFit` for each response; for counts, a `LinkEffect`.

    def _record_linear(
        self,
        scaler: Scaler,
        rows: Floats,
        fits: list[LinearFit],
        loo: list[float],
        covariate_names: list[str],
    ) -> None:
        """Keep the fits. The covariates are the last of the standard `rows`."""
        fits = [self._with_serial_dependence(fit, rows) for fit in fits]
        self._scaler, self._rows, self._fits = scaler, rows, fits
        self._covariate_names = covariate_names
        fitted = np.column_stack([fit.predict(rows) for fit in fits])
        self._record_fit(fitted, [fit.df for fit in fits], loo)
        self.noise_variance_ = self._per_response([fit.noise**2 for fit in fits])
        self._record_scalar_terms()

    def _record_scalar_terms(self) -> None:
        tables = self._scalar_terms()
        self.intercept_ = self._per_response([t["estimate"].iloc[0] for t in tables])
        self.covariate_coef_ = self._by_covariate([t["estimate"] for t in tables])
        self.covariate_se_ = self._by_covariate([t["std. error"] for t in tables])

    def _learn_effective_size(self, make_path: Callable[[Weights], RidgePath]) -> None:
        weights, values = self._responses.weights, self._responses.values
        if weights.labels is not None:
            self._set_weights(with_effective_size(make_path(weights), values))

    def _with_serial_dependence(self, fit: LinearFit, rows: Floats) -> LinearFit:
        weights = self._responses.weights
        factor, serial = serial_inflation(fit.held_out[weights.distinct], rows, weights)
        errors = factor * fit.posterior_errors
        return replace(fit, posterior_errors=errors, serial=serial)

    def _by_covariate(self, terms: list[pd.Series]) -> pd.Series | pd.DataFrame:
        if not self._responses.is_table:
            return terms[0].iloc[1:]
        return pd.concat(
            terms, axis=1, keys=with_defaults(self.response_names_, "y")
        ).iloc[1:]

    def _scalar_terms(self) -> list[pd.DataFrame]:
        names = self._covariate_names
        return [scalar_terms(fit, self._scaler, names) for fit in self._fits]

    @abstractmethod
    def _features(self, x: Input) -> Floats:
        """Return the columns of the design for new samples."""

    @abstractmethod
    def _gap_moves(self, x: Input) -> Iterator[tuple[Ints, Floats]]:
        """Yield samples with gaps, and (draws, samples, columns) errors of their
        features.
        """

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
        x = self._read_predictors(X)
        rows = self._scaler(self._features(x))
        means = np.column_stack([fit.predict(rows) for fit in self._fits])
        means, errors = self._from_linear(means, return_std and self._errors(x, rows))
        means = self._like_y(means)
        return (means, self._like_y(errors)) if return_std else means

    def _from_linear(self, means: Floats, errors: Any) -> tuple[Floats, Any]:
        """Turn linear predictors, with their errors, into means with theirs."""
        return means, errors

    def _errors(self, x: Input, rows: Floats) -> Floats:
        """Return the standard errors of predicted means, with those from gaps in x."""
        variances = np.column_stack(
            [fit.standard_errors(rows) ** 2 for fit in self._fits]
        )
        coef = np.column_stack([fit.coef * self._scaler.gains for fit in self._fits])
        for samples, moves in self._gap_moves(x):
            variances[samples] += np.mean((moves @ coef) ** 2, axis=0)
        return np.sqrt(variances)

    def _noise_variances(self, rows: Floats) -> Floats:
        """Return each sample's. They differ if the held-out errors show that."""
        weights, result = (
            self._responses.weights,
            np.empty((len(rows), len(self._fits))),
        )
        used, whole = weights.distinct, np.zeros(rows.shape[1], dtype=np.intp)
        known, relative = (
            self._rows[used],
            weights.pooled[used] / weights.pooled[used].mean(),
        )
        for k, fit in enumerate(self._fits):
            squares = relative * fit.held_out[used] ** 2
            model, scale = NoiseScale.fit(
                known, whole, fit.predict(known)[:, None], squares
            )
            result[:, k] = fit.noise**2
            if model is not None:
                level = np.mean(squares / scale**2) / np.mean(squares)
                result[:, k] *= level * model(rows, fit.predict(rows)[:, None]) ** 2
        return result

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return intervals that each hold a new response with probability `level`.

        They are wider for curves with gaps, and where the held-out errors were larger.

        Parameters
        ----------
        X : FData or DataFrame
            Predictors of the kind given to `fit`.
        level : float, default=0.95
            The coverage, for Gaussian noise or counts, and a sample of average weight.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,) or (n_samples, n_responses)
        """
        check_level(level)
        check_is_fitted(self)
        x = self._read_predictors(X)
        rows = self._scaler(self._features(x))
        means = np.column_stack([fit.predict(rows) for fit in self._fits])
        lower, upper = self._interval(means, self._errors(x, rows), rows, level)
        return self._like_y(lower), self._like_y(upper)

    def _interval(
        self, means: Floats, errors: Floats, rows: Floats, level: float
    ) -> tuple[Floats, Floats]:
        quantiles = stats.t.ppf((1 + level) / 2, [f.residual_df for f in self._fits])
        margins = quantiles * np.sqrt(errors**2 + self._noise_variances(rows))
        return means - margins, means + margins

    def _hat_matrix(self, response: int) -> Floats:
        return self._fits[response].hat_matrix(
            self._rows, self._responses.weights.values
        )

    def _summary_rows(self) -> dict[str, Any]:
        noise = {"Residual standard deviation": np.sqrt(self.noise_variance_)}
        return super()._summary_rows() | noise

    def _summary_tables(self) -> dict[str, Section]:
        tables = self._scalar_terms()
        if not self._responses.is_table:
            return {"Scalar terms": tables[0]}
        return {
            "Scalar terms": pd.concat(
                tables, keys=with_defaults(self.response_names_, "y")
            )
        }
