"""What the linear models share: predictions, their errors, and the scalar terms."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from ..._core.names import with_defaults
from ..._core.parameters import check_choice
from ..._core.summary import Section
from ..._core.typing import Floats, Ints
from ..._data.inputs import Input
from ..._glm.random_effects import UNWEIGHTED
from ..._stats.noise_scale import NoiseScale
from ..base import ScalarEstimator, SmootherRegressor
from .fit import COVARIANCES, LinearFit
from .paths import PenaltyChoice
from .terms import LinearTerms


class LinearModel(ScalarEstimator):
    """One that is linear in some features of the curves, and in covariates."""

    covariance: str
    _terms: LinearTerms
    _rows: Floats  # The training samples' standard ones.
    _fits: Sequence[LinearFit]  # One for each response, or class.
    _outputs: Sequence[Any] | None  # Their names, unless there is only one.

    def _record_fits(
        self, features: Floats, choices: Sequence[PenaltyChoice], outputs: Any
    ) -> None:
        check_choice(self.covariance, "covariance", COVARIANCES)
        self._rows = self._terms(features)
        self._choices = choices
        self._outputs = outputs
        self._fits = [fit for choice in choices for fit in choice.fits(self.covariance)]
        errors = np.hstack([k.path.held_out_errors(k.alpha) for k in choices])
        self._findings = self._findings.with_dependence(errors, self._responses.weights)
        estimates = self._by_output(list(map(self._terms.estimates, self._fits)), 1)
        self.intercept_, self.covariate_coef_ = estimates.iloc[0], estimates.iloc[1:]

    @property
    def covariate_se_(self) -> pd.Series | pd.DataFrame:
        """The standard errors of ``covariate_coef_``."""
        check_is_fitted(self)
        errors = [table["std. error"] for table in self._estimate_tables()]
        return self._by_output(errors, 1).iloc[1:]

    def _by_output(self, parts: list[Any], axis: Any) -> Any:
        if self._outputs is None:
            return parts[0]
        return pd.concat(parts, axis=axis, keys=self._outputs)

    def _estimate_tables(self) -> list[pd.DataFrame]:
        return list(map(self._terms.estimate_table, self._fits))

    def _linear(self, features: Floats) -> Floats:
        rows = self._terms(features)
        linear = np.column_stack([fit.predict(rows) for fit in self._fits])
        return linear + self._terms.offset(features)[:, None]

    def _group_effects(self, X: Any) -> Floats | float:
        return 0.0

    def _summary_tables(self) -> dict[str, Section]:
        tables: dict[str, Section] = {}
        if any(
            k.path.covariance.random and not k.path.covariance.is_whitened
            for k in self._choices
        ):
            tables["Groups"] = UNWEIGHTED
        return tables | {"Scalar terms": self._by_output(self._estimate_tables(), 0)}


class LinearRegressor(LinearModel, SmootherRegressor):
    def _record_linear(
        self, features: Floats, choices: Sequence[PenaltyChoice]
    ) -> None:
        """Keep each response's fit, given the training samples' `_features`."""
        names = with_defaults(self.response_names_, "y")
        self._record_fits(
            features, choices, names if self._responses.is_table else None
        )
        self.intercept_ = self._per_response(self.intercept_)
        self.noise_variance_ = self._per_response(
            [k.path.mean_variance(k.alpha) for k in choices]
        )
        loo = [choice.path.held_out_error(choice.alpha) for choice in choices]
        self._record_fit(
            self._mean(self._linear(features)), [k.df for k in choices], loo
        )

    @abstractmethod
    def _features(self, x: Input) -> Floats:
        """Return the rows of the design for new samples."""

    @abstractmethod
    def _gap_moves(self, x: Input) -> Iterator[tuple[Ints, Floats]]:
        """Yield samples with gaps, and (draws, samples, columns) errors of their
        features.
        """

    def _mean(self, linear: Floats) -> Floats:
        return linear

    def _slope(self, linear: Floats) -> Floats | float:
        return 1.0

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the responses of new samples.

        With a formula, a known level of a random term gets its own effect.

        Parameters
        ----------
        {X}
        return_std : bool, default=False
            Also return the Bayesian standard errors of the population's means. They
            leave out the noise of a new response, which `predict_interval` includes.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_responses)
        std : ndarray of the same shape
            Only if `return_std` is true.
        """
        check_is_fitted(self)
        features = self._features(x := self._read_predictors(X))
        linear = self._linear(features)
        means = self._like_y(self._mean(linear + self._group_effects(X)))
        if not return_std:
            return means
        return means, self._like_y(self._slope(linear) * self._errors(x, features))

    def _errors(self, x: Input, features: Floats) -> Floats:
        """Return the standard errors of linear predictors, with those from gaps in
        x.
        """
        rows, linear = self._terms(features), self._linear(features)
        variances = np.column_stack(
            [fit.standard_errors(rows) ** 2 for fit in self._fits]
        )
        for samples, moves in self._gap_moves(x):
            moved = [self._linear(features[samples] + move) for move in moves]
            variances[samples] += np.mean((moved - linear[samples]) ** 2, axis=0)
        return np.sqrt(variances)

    def _means(self, x: Input) -> Floats:
        return self._mean(self._linear(self._features(x)))

    def _limits(self, x: Input, level: float) -> tuple[Floats, Floats]:
        features = self._features(x)
        linear, errors = self._linear(features), self._errors(x, features)
        limits = [
            self._interval(k, linear[:, k], errors[:, k], self._terms(features), level)
            for k in range(len(self._fits))
        ]
        lower, upper = np.transpose(limits, (1, 2, 0))
        return lower, upper

    def _interval(
        self, response: int, linear: Floats, errors: Floats, rows: Floats, level: float
    ) -> tuple[Floats, Floats]:
        fit, choice = self._fits[response], self._choices[response]
        weights = self._responses.weights
        variances = choice.path.mean_variance(choice.alpha)
        known = self._rows[weights.used]
        held_out = choice.path.held_out_errors(choice.alpha)
        squares = weights.relative[weights.used] * held_out[:, 0] ** 2
        model, scale = NoiseScale.fit(
            self._terms.for_noise(known),
            fit.predict(known)[:, None],
            squares,
            weights.units[weights.used],
        )
        if model is not None and fit.source.is_robust:
            sizes = model(self._terms.for_noise(rows), fit.predict(rows)[:, None])
            variances = (
                variances * np.mean(squares / scale**2) / np.mean(squares) * sizes**2
            )
        df = min(
            fit.source.working.residual_df, choice.path.covariance.effective_size - 1
        )
        margins = stats.t.ppf((1 + level) / 2, df) * np.sqrt(errors**2 + variances)
        return linear - margins, linear + margins

    def _hat_matrix(self, response: int) -> Floats:
        choice = self._choices[response]
        return choice.path.hat_matrix(choice.alpha, self._rows)

    def _summary_rows(self) -> dict[str, Any]:
        noise = {"Residual standard deviation": np.sqrt(self.noise_variance_)}
        sizes = [choice.path.covariance.n_effective for choice in self._choices]
        if any(sizes):
            noise["Effective sample size"] = self._per_response(sizes)
        return super()._summary_rows() | noise
