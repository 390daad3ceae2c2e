"""What the models y = a + ∫ β(t) x(t) dt of a number share."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._core.scaling import Scaler
from ..._core.typing import Floats, Ints
from ..._data.design import Bases
from ..._data.inputs import Input
from ..._data.samples import Samples
from .base import LinearRegressor
from .coefficients import CoefficientFunctions
from .correlation import Correlation
from .ridge import LinearFit
from .significance import Selection, f_test


class FunctionalLinearRegressor(CoefficientFunctions, LinearRegressor):
    """A regression with a coefficient function for each functional variable."""

    def _read_samples(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Samples:
        samples = super()._read_samples(X, y, sample_weight, groups)
        if len(self.response_names_) > 1:
            raise ValueError(
                f"y has {len(self.response_names_)} columns, but {type(self).__name__} "
                "takes one response. Fit a model to each column."
            )
        self._responses = replace(self._responses, is_table=False)
        return samples

    def _standard_rows(self, samples: Samples, basis: Bases) -> tuple[Scaler, Floats]:
        scaler, rows = super()._standard_rows(samples, basis)
        self._find_near_copies((rows, self._design.variables))
        return scaler, rows

    def _features(self, x: Input) -> Floats:
        return self._design.matrix(x)

    def _gap_moves(self, x: Input) -> Iterator[tuple[Ints, Floats]]:
        return self._design.perturbations(x)

    def _record_functional(
        self, scaler: Scaler, rows: Floats, fit: LinearFit, loo: float
    ) -> None:
        self._record_linear(scaler, rows, [fit], [loo], self._design.covariate_names)
        self._record_coefficients()

    def _record_test(self, selection: Selection) -> None:
        """Test the whole model against the mean alone."""
        weights = self._responses.weights
        total = weights.values @ self._responses.centred[:, 0] ** 2
        statistic, p_value = f_test(total, self.sse_, self.df_, weights.size)
        self.f_statistic_ = float(statistic)
        self._test = selection, float(p_value), self._fits[0].serial

    @property
    def p_value_(self) -> float:
        """The p-value of the whole model. It is simulated when asked for."""
        check_is_fitted(self)
        selection, nominal, serial = self._test
        weights, correlation = self._responses.weights, None
        if weights.labels is not None or serial:
            # Under the null hypothesis, all of y but the covariates' part is noise.
            covariates = self._rows[:, self._design.scalars.columns]
            null = self._responses.centred[:, 0]
            null = null - covariates @ np.linalg.lstsq(covariates, null)[0]
            correlation = Correlation.of(null, weights)
        return selection.correct(nominal, correlation)

    def _summary_model(self) -> dict[str, str]:
        return self._design.describe() | self._bases

    def _summary_rows(self) -> dict[str, Any]:
        test = {"F": self.f_statistic_, "p-value": self.p_value_}
        return super()._summary_rows() | test
