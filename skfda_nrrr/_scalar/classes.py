"""What the classifiers share."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from .._core.names import listing
from .._core.typing import Floats
from .._data.inputs import Input, read_predictors
from .._data.labels import read_labels
from .._data.samples import Samples, missing_line, paired_weights
from .._guesses.screening import Guessing, screen
from .responses import Responses


class CurveClassifier(Guessing, ClassifierMixin, BaseEstimator, ABC):
    __metadata_request__fit = {"groups": True}  # noqa: RUF012
    _lines: dict[str, str]

    def _read(self, X: Any, y: Any) -> tuple[Input, Input]:
        return self._read_predictors(X), read_labels(y, "y")[0]

    def _read_predictors(self, X: Any) -> Input:
        return read_predictors(X)

    def _read_samples(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[Samples, Floats]:
        """Return the checked samples, and the indicators of their classes."""
        indicators, classes = read_labels(y, "y")
        samples = Samples.of(
            self._read_predictors(X), indicators, sample_weight, groups
        )
        samples, self._findings = screen(samples, self.guesses, "classes")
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
        samples = replace(samples, weights=Responses.of(samples).weights)
        return samples, indicators.numbers[:, is_seen]

    @abstractmethod
    def decision_function(self, X: Any) -> Floats: ...

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithms of :meth:`predict_proba`."""
        scores = self.decision_function(X)
        return log_softmax(np.outer(scores, [0, 1]) if scores.ndim == 1 else scores, 1)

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
        return float(
            np.average(np.asarray(y).ravel() == self.predict(X), weights=weights)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.two_d_array = True, False
        return tags
