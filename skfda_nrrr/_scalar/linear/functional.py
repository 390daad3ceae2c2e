"""What the models y = a + ∫ β(t) x(t) dt of a number share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from ..._core.names import with_defaults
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
        is_table = len(self.response_names_) > 1
        if is_table and not get_tags(self).target_tags.multi_output:
            raise ValueError(
                f"y has {len(self.response_names_)} columns, but {type(self).__name__} "
                "takes one response. Fit a model to each column."
            )
        self._responses = replace(self._responses, is_table=is_table)
        return samples

    def _features(self, x: Input) -> Floats:
        return self._design.matrix(x)

    def _gap_moves(self, x: Input) -> Iterator[tuple[Ints, Floats]]:
        return self._design.perturbations(x)

    def _record_functional(
        self, scaler: Scaler, rows: Floats, choices: Sequence[PenaltyChoice]
    ) -> None:
        self._record_linear(scaler, rows, choices, self._design.covariate_names)
        names = with_defaults(self.response_names_, "y")
        self._record_coefficients(
            self._fits, names if self._responses.is_table else None
        )
        self.f_statistic_ = self._per_response([self._f_test(c)[0] for c in choices])

    def _f_test(self, choice: PenaltyChoice) -> tuple[float, float]:
        null, own = choice.path.deviances(choice.alpha)
        return f_test(null, own, choice.df, self._responses.weights.size)

    @property
    def p_value_(self) -> Any:
        """The p-value of the whole model against the mean, for each response."""
        check_is_fitted(self)
        pairs = zip(self._choices, self._responses.centred.T, strict=True)
        return self._per_response([self._p_value(*pair) for pair in pairs])

    def _p_value(self, choice: PenaltyChoice, centred: Floats) -> float:
        is_given = len(self.selection_results_) == len(self._choices)
        if self.covariance == "model" and is_given:
            return self._f_test(choice)[1]
        return robust_p_value(
            choice.path.working(choice.alpha),
            self._rows,
            len(self._covariate_names),
            centred,
            self._responses.weights,
            choice.path.independent_units(choice.alpha),
        )

    def _summary_model(self) -> dict[str, str]:
        return self._design.describe() | self._bases

    def _summary_rows(self) -> dict[str, Any]:
        test = {"F": self.f_statistic_, "p-value": self.p_value_}
        return super()._summary_rows() | test
