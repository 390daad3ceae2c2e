"""What the models y = a + ∫ β(t) x(t) dt of a number share."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sklearn.utils.validation import check_is_fitted

from ..._core.scaling import Scaler
from ..._core.typing import Floats, Ints
from ..._data.inputs import Input
from ..._data.samples import Samples
from .base import LinearRegressor
from .choice import PenaltyChoice
from .coefficients import CoefficientFunctions
from .significance import f_test, robust_p_value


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

    def _features(self, x: Input) -> Floats:
        return self._design.matrix(x)

    def _gap_moves(self, x: Input) -> Iterator[tuple[Ints, Floats]]:
        return self._design.perturbations(x)

    def _record_functional(
        self, scaler: Scaler, rows: Floats, choice: PenaltyChoice
    ) -> None:
        self._record_linear(scaler, rows, [choice], self._design.covariate_names)
        self._record_coefficients()
        self.f_statistic_ = self._f_test()[0]

    def _f_test(self) -> tuple[float, float]:
        (choice,), size = self._choices, self._responses.weights.size
        null, own = choice.path.deviances(choice.alpha)
        return f_test(null, own, choice.df, size)

    @property
    def p_value_(self) -> float:
        """The p-value of the whole model against the mean."""
        check_is_fitted(self)
        if self.covariance == "model" and len(self.selection_results_) == 1:
            return self._f_test()[1]
        (choice,), responses = self._choices, self._responses
        return robust_p_value(
            choice.path.working(choice.alpha),
            self._rows,
            len(self._covariate_names),
            responses.centred[:, 0],
            responses.weights,
            choice.path.independent_units(choice.alpha),
        )

    def _summary_model(self) -> dict[str, str]:
        return self._design.describe() | self._bases

    def _summary_rows(self) -> dict[str, Any]:
        test = {"F": self.f_statistic_, "p-value": self.p_value_}
        return super()._summary_rows() | test
