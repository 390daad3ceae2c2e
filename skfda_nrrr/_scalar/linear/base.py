"""What the linear models share: predictions, their errors, and the scalar terms."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from ..._core.names import with_defaults
from ..._core.parameters import check_choice, check_level
from ..._core.scaling import Scaler
from ..._core.summary import Section
from ..._core.typing import Floats, Ints
from ..._core.weights import Weights
from ..._data.inputs import Input
from ..._data.samples import Samples
from ..._stats.noise_scale import NoiseScale
from ..base import SmootherRegressor
from .choice import PenaltyChoice
from .coefficients import aliased, scalar_estimates, scalar_terms
from .design_effect import with_design_effects
from .fit import COVARIANCES, LinearFit
from .ridge import RidgePath


class LinearRegressor(SmootherRegressor):
    """A regression that is linear in some features of the curves, and in covariates."""

    covariance: str
    _fits: Sequence[LinearFit]  # One for each response.

    def _read_samples(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Samples:
        check_choice(self.covariance, "covariance", COVARIANCES)
        return super()._read_samples(X, y, sample_weight, groups)

    def _record_linear(
        self,
        scaler: Scaler,
        rows: Floats,
        choices: Sequence[PenaltyChoice],
        covariate_names: list[str],
    ) -> None:
        """Keep each response's fit. The covariates are the last columns of `rows`."""
        self._scaler, self._rows, self._choices = scaler, rows, choices
        self._fits = [own.fits(self.covariance)[0] for own in choices]
        self._covariate_names = covariate_names
        linear = np.column_stack([fit.predict(rows) for fit in self._fits])
        loo = [own.path.held_out_error(own.alpha) for own in choices]
        self._record_fit(
            self._from_linear(linear, 0.0)[0], [own.df for own in choices], loo
        )
        weights = self._responses.weights
        errors = [own.path.held_out_errors(own.alpha) for own in choices]
        self._findings = self._findings.with_dependence(
            np.column_stack(errors), weights.in_order
        )
        self.noise_variance_ = self._per_response(
            [own.path.mean_variance(own.alpha) for own in choices]
        )
        estimates = [
            scalar_estimates(fit, scaler, covariate_names) for fit in self._fits
        ]
        self.intercept_ = self._per_response([own.iloc[0] for own in estimates])
        self.covariate_coef_ = self._by_covariate(estimates)

    @property
    def covariate_se_(self) -> pd.Series | pd.DataFrame:
        """The standard errors of ``covariate_coef_``."""
        check_is_fitted(self)
        return self._by_covariate([own["std. error"] for own in self._scalar_terms()])

    def _learn_design_effects(self, make_path: Callable[[Weights], RidgePath]) -> None:
        weights, values = self._responses.weights, self._responses.values
        if weights.labels is not None:
            given = make_path(weights), values, self._findings.n_groups > 0
            self._set_weights(with_design_effects(*given))

    def _by_covariate(self, terms: list[pd.Series]) -> pd.Series | pd.DataFrame:
        if not self._responses.is_table:
            return terms[0].iloc[1:]
        return pd.concat(
            terms, axis=1, keys=with_defaults(self.response_names_, "y")
        ).iloc[1:]

    def _scalar_terms(self) -> list[pd.DataFrame]:
        names, weights = self._covariate_names, self._responses.weights.values
        given = self._scaler, names, aliased(self._rows, weights, len(names))
        return [scalar_terms(fit, *given) for fit in self._fits_for_covariates()]

    def _fits_for_covariates(self) -> Sequence[LinearFit]:
        return self._fits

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
        used, whole = weights.used, np.zeros(rows.shape[1], dtype=np.intp)
        known, relative = (
            self._rows[used],
            weights.values[used] / weights.values[used].mean(),
        )
        for k, (fit, choice) in enumerate(zip(self._fits, self._choices, strict=True)):
            squares = relative * choice.path.held_out(choice.alpha)[used] ** 2
            model, scale = NoiseScale.fit(
                known, whole, fit.predict(known)[:, None], squares
            )
            result[:, k] = choice.path.mean_variance(choice.alpha)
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
        quantiles = stats.t.ppf(
            (1 + level) / 2, [fit.sampling.residual_df for fit in self._fits]
        )
        margins = quantiles * np.sqrt(errors**2 + self._noise_variances(rows))
        return means - margins, means + margins

    def _hat_matrix(self, response: int) -> Floats:
        choice = self._choices[response]
        return choice.path.hat_matrix(choice.alpha, self._rows)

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
