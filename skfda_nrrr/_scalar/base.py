"""What the estimators with a scalar response share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._core.estimators import atomic_fit
from .._core.memory import require_memory
from .._core.names import find, listing, with_defaults
from .._core.parameters import check_level
from .._core.summary import Section, Summary
from .._core.typing import Floats, Ints
from .._core.weights import Weights
from .._data.grouping import expecting_new_groups
from .._data.inputs import Input, read_numbers, read_predictors
from .._data.samples import Samples, missing_line, paired_weights, read_labels
from .._glm.specification import Specification
from .._guesses.screening import Guessing, ResponseKind, screen

_LEAST_SAMPLES = 3


@dataclass(frozen=True, eq=False)
class Responses:
    values: Floats  # (samples, responses)
    names: tuple[str | None, ...]
    is_table: bool  # Whether y had two dimensions.
    weights: Weights

    @classmethod
    def of(cls, samples: Samples) -> Self:
        y, weights = samples.y, samples.weights
        if weights.n_units < _LEAST_SAMPLES:
            raise ValueError(
                "The number of samples or groups with a positive weight is "
                f"{weights.n_units} (n_samples={len(y)}). Give at least "
                f"{_LEAST_SAMPLES}."
            )
        names = tuple(None if name is None else str(name) for name in y.scalar_names)
        return cls(y.numbers.copy(), names, y.form in ("frame", "array"), weights)

    @property
    def centred(self) -> Floats:
        return self.values - self.weights.mean(self.values)


class ScalarEstimator(Guessing, BaseEstimator, ABC):
    """One whose response is a number, a few numbers or a class."""

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose whatever is not fixed, and fit the model.

        Parameters
        ----------
        X : FData or DataFrame
            Curves, or a table with columns of curves, numbers and categories. With
            ``metric="precomputed"``, the distances between the samples.
        y : array-like of shape (n_samples,) or (n_samples, n_responses)
            Numbers or, for a classifier, labels of any one type.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each squared error or deviance. A weight of 0 leaves a sample
            out.
        groups : array-like of shape (n_samples,), default=None
            Labels of subjects or batches. A group is left out as a whole. In the linear
            models, its samples share a random effect.

        Returns
        -------
        self
        """
        self._fit(self._read_samples(X, y, sample_weight, groups))
        return self

    @abstractmethod
    def _read_samples(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> Samples: ...

    @abstractmethod
    def _fit(self, samples: Samples) -> None: ...

    def _specified(self) -> Specification:
        return Specification.of(getattr(self, "formula", None))

    def _read_predictors(self, X: Any) -> Input:
        return read_predictors(X)

    def _screened(
        self, X: Any, y: Input, sample_weight: Any, groups: Any, response: ResponseKind
    ) -> Samples:
        """Check the training samples, and keep their responses and random terms."""
        specification, x = self._specified(), self._read_predictors(X)
        table = specification.random_table(X, len(x), groups)
        samples, self._findings = screen(
            specification.samples(x, y, sample_weight, groups, table),
            self.guesses,
            response,
            get_tags(self).input_tags.pairwise,
            specification.formula is not None,
        )
        self._responses, self._missing = Responses.of(samples), missing_line(samples.x)
        used = samples.weights.used
        given = table.iloc[used], samples.weights.values[used], groups is not None
        self._grouping = specification.grouping(*given)
        return samples

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.two_d_array = True, False
        return tags


class ScalarRegressor(RegressorMixin, ScalarEstimator):
    """A regression of one or several numbers."""

    def _read(self, X: Any, y: Any) -> tuple[Input, Input]:
        return self._read_predictors(X), read_numbers(y, "y")

    def _read_samples(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Samples:
        is_counts = getattr(self, "family", None) == "poisson"
        samples = self._screened(
            X,
            read_numbers(y, "y"),
            sample_weight,
            groups,
            "counts" if is_counts else "values",
        )
        self.response_names_ = self._responses.names
        return samples

    def predict(self, X: Any) -> Floats:
        """Predict the responses of new samples.

        Parameters
        ----------
        X : FData or DataFrame
            Predictors of the kind given to `fit`, at any points in the fitted domain.
            Precomputed distances have a column for each training sample.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_responses)
        """
        check_is_fitted(self)
        return self._like_y(self._means(self._read_predictors(X)))

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return intervals that each hold a new response with probability `level`.

        They rest on the held-out errors, and with groups they are for a new group. The
        linear models assume Gaussian noise or counts, and the others are conformal.
        Except in the kernel smoother, they are wider for curves with gaps, and where
        the errors were larger.

        Parameters
        ----------
        X : FData or DataFrame
            As in `predict`.
        level : float, default=0.95
            The coverage, for a sample of average weight.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,) or (n_samples, n_responses)
        """
        check_level(level)
        check_is_fitted(self)
        lower, upper = self._limits(self._read_predictors(X), level)
        return self._like_y(lower), self._like_y(upper)

    @abstractmethod
    def _means(self, x: Input) -> Floats: ...

    @abstractmethod
    def _limits(self, x: Input, level: float) -> tuple[Floats, Floats]: ...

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
        with expecting_new_groups():
            predicted = self.predict(X)
        return float(r2_score(values, predicted, sample_weight=weights))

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


class SmootherRegressor(ScalarRegressor):
    """One whose fitted values are a weighted sum of the responses."""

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
        {response}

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
        counts = self._findings.describe()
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


class CurveClassifier(ClassifierMixin, ScalarEstimator):
    _lines: dict[str, str]

    def _read(self, X: Any, y: Any) -> tuple[Input, Input]:
        return self._read_predictors(X), read_labels(y, "y")[0]

    def _read_samples(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Samples:
        """The responses are the indicators of the classes."""
        indicators, classes = read_labels(y, "y")
        samples = self._screened(X, indicators, sample_weight, groups, "classes")
        is_seen = samples.weights.values @ indicators.numbers > 0
        self.classes_ = classes[is_seen]
        if len(self.classes_) < 2:
            raise ValueError(
                f"y has only one class, {self.classes_.tolist()[0]!r}. Give samples "
                "of two or more."
            )
        self._lines = missing_line(samples.x) | {
            "Classes": listing(list(self.classes_))
        }
        self._responses = replace(
            self._responses, values=indicators.numbers[:, is_seen]
        )
        return samples

    @abstractmethod
    def _scores(self, X: Any) -> Floats:
        """Return a column for each class."""

    def decision_function(self, X: Any) -> Floats:
        """Return the log odds of the second class or, of more classes, their scores.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        check_is_fitted(self)
        scores = self._scores(X)
        return scores if len(self.classes_) > 2 else scores[:, 1] - scores[:, 0]

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithms of :meth:`predict_proba`."""
        check_is_fitted(self)
        return np.asarray(log_softmax(self._scores(X), axis=1))

    def predict_proba(self, X: Any) -> Floats:
        """Return probabilities, with a column for each of ``classes_``."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return each sample's likeliest class."""
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the samples whose class is predicted."""
        weights = paired_weights(*self._read(X, y), sample_weight=sample_weight)
        with expecting_new_groups():
            is_right = np.asarray(y).ravel() == self.predict(X)
        return float(np.average(is_right, weights=weights))
