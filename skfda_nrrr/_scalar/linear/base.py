"""What the linear models share: predictions, their errors, and the scalar terms."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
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
from ..._inference.dependence import SerialDependence
from ..._inference.noise_scale import NoiseScale
from ..base import ScalarRegressor
from .correlation import Correlation
from .ridge import LinearFit, ResponsePath, RidgePath


class LinearRegressor(ScalarRegressor):
    """A regression that is linear in some features of the curves, and in covariates."""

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
        tables = [self._scalar_terms(fit) for fit in fits]
        self.intercept_ = self._per_response([t["estimate"].iloc[0] for t in tables])
        self.covariate_coef_ = self._by_covariate([t["estimate"] for t in tables])
        self.covariate_se_ = self._by_covariate([t["std. error"] for t in tables])

    def _learn_effective_size(self, make_path: Callable[[Weights], RidgePath]) -> None:
        """Count units for what the likeness of their held-out errors allows."""
        weights = self._responses.weights
        if weights.labels is None:
            return
        path, sizes = make_path(weights), []
        for y in self._responses.values.T:
            response = ResponsePath(path, y)
            alpha = response.best("loo", response.candidates("reml")[::-4][::-1])
            sizes.append(
                Correlation.of(response.held_out(alpha), weights).effective_size
            )
        self._set_weights(replace(weights, effective=max(min(sizes), path.n_free + 2)))

    def _with_serial_dependence(self, fit: LinearFit, rows: Floats) -> LinearFit:
        """Widen the posterior by what neighbours' alike errors and predictors cost."""
        weights = self._responses.weights
        if weights.labels is not None:
            return fit
        errors, predictors = (
            SerialDependence.of(own[weights.distinct]).correlation
            for own in (fit.held_out, rows)
        )
        factor = np.sqrt((1 + errors * predictors) / (1 - errors * predictors))
        return replace(
            fit,
            posterior_errors=factor * fit.posterior_errors,
            serial=errors * (predictors > 0),
        )

    def _by_covariate(self, terms: list[pd.Series]) -> pd.Series | pd.DataFrame:
        if not self._responses.is_table:
            return terms[0].iloc[1:]
        return pd.concat(
            terms, axis=1, keys=with_defaults(self.response_names_, "y")
        ).iloc[1:]

    def _scalar_terms(self, fit: LinearFit) -> pd.DataFrame:
        """Return the intercept and the covariates' coefficients, with their tests."""
        origin = self._scaler(np.zeros((1, len(fit.coef))))
        last = slice(len(fit.coef) - len(self._covariate_names), None)
        gains = self._scaler.gains[last]
        spreads = np.linalg.norm(fit.covariance_root(bayesian=True)[last], axis=1)
        estimates = np.append(fit.predict(origin), fit.coef[last] * gains)
        errors = np.append(fit.standard_errors(origin), spreads * gains)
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
        means = self._like_y(np.column_stack([f.predict(rows) for f in self._fits]))
        return (means, self._like_y(self._errors(x, rows))) if return_std else means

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
            The coverage, for Gaussian noise and a sample of average weight.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,) or (n_samples, n_responses)
        """
        check_level(level)
        check_is_fitted(self)
        x = self._read_predictors(X)
        rows = self._scaler(self._features(x))
        means = np.column_stack([fit.predict(rows) for fit in self._fits])
        quantiles = stats.t.ppf((1 + level) / 2, [f.residual_df for f in self._fits])
        margins = quantiles * np.sqrt(
            self._errors(x, rows) ** 2 + self._noise_variances(rows)
        )
        return self._like_y(means - margins), self._like_y(means + margins)

    def _hat_matrix(self, response: int) -> Floats:
        return self._fits[response].hat_matrix(
            self._rows, self._responses.weights.values
        )

    def _summary_rows(self) -> dict[str, Any]:
        noise = {"Residual standard deviation": np.sqrt(self.noise_variance_)}
        return super()._summary_rows() | noise

    def _summary_tables(self) -> dict[str, Section]:
        tables = [self._scalar_terms(fit) for fit in self._fits]
        if not self._responses.is_table:
            return {"Scalar terms": tables[0]}
        return {
            "Scalar terms": pd.concat(
                tables, keys=with_defaults(self.response_names_, "y")
            )
        }
