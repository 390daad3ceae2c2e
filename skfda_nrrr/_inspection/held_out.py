"""Held-out errors of any model of this package, sample by sample."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.model_selection import StratifiedGroupKFold, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .._core.estimators import last_input, last_step
from .._core.typing import Floats, Ints
from .._data.differences import Comparison, squared_errors
from .._data.folds import Split, splits_along
from .._data.grouping import expecting_new_groups
from .._data.inputs import Input, read_input, read_tensor, take_samples
from .._data.joining import as_fdata
from .._data.samples import Samples
from .._general.estimator import FunctionOnFunctionRegression
from .._guesses.screening import ResponseKind, screen
from .._nested.estimator import NestedReducedRankRegression
from .._nested.tensor import NestedReducedRankTensorRegression
from .._scalar.distance.coordinate_ridge import PrincipalCoordinateRidge
from .._scalar.distance.kernel_regression import KernelRegressionCV
from .._scalar.kernel.estimators import MultiKernelClassifier, MultiKernelRegression
from .._scalar.linear.classifier import ScalarOnFunctionClassifier
from .._scalar.linear.components import PrincipalComponentRegression
from .._scalar.linear.penalised import ScalarOnFunctionRegression
from .._time_varying.estimator import TimeVaryingReducedRankRegression

MODELS = (
    NestedReducedRankRegression,
    NestedReducedRankTensorRegression,
    FunctionOnFunctionRegression,
    TimeVaryingReducedRankRegression,
    ScalarOnFunctionRegression,
    ScalarOnFunctionClassifier,
    PrincipalComponentRegression,
    MultiKernelRegression,
    MultiKernelClassifier,
    KernelRegressionCV,
    PrincipalCoordinateRidge,
)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Folds that keep groups, copies and near-copies together."""

    samples: Samples
    splits: list[Split]

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, groups: Any, cv: Any) -> Self:
        model = last_step(estimator, *MODELS, fitted=False)
        if isinstance(model, NestedReducedRankTensorRegression):
            inputs = read_tensor(X, "X"), read_tensor(y, "y")
        elif is_classifier(model):
            inputs = model._read(X, y)
        else:
            inputs = read_input(X, "X", True, True), read_input(y, "y", True, True)
        samples = Samples.part(*inputs, groups=groups)
        samples = screened_as_by(model, samples)
        if isinstance(model, TimeVaryingReducedRankRegression):
            cv = TimeSeriesSplit(cv) if isinstance(cv, Integral) else cv
        if is_classifier(model):
            cv = _stratified(cv, samples)
        order = in_fitted_order(model, samples)
        splits = [(order[a], order[b]) for a, b in splits_along(cv, samples, order)]
        if not splits:
            raise ValueError("Holding samples out needs at least two, or two groups.")
        return cls(samples, splits)

    def with_gaps(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return the user's inputs, with the gaps that their codes stand for."""
        return _with_gaps(X, self.samples.x), _with_gaps(y, self.samples.y)

    @property
    def tested(self) -> Ints:
        """The sample of each held-out error."""
        return np.concatenate([test for _, test in self.splits])

    def fit(self, estimator: Any, X: Any, y: Any, samples: Ints | slice) -> None:
        model, prefix, groups = estimator, "", self.samples.groups
        while isinstance(model, Pipeline):
            prefix, model = f"{prefix}{model.steps[-1][0]}__", model[-1]
        if groups is None or not has_fit_parameter(model, "groups"):
            estimator.fit(X, y)
        elif get_config()["enable_metadata_routing"]:
            model.set_fit_request(groups=True)
            estimator.fit(X, y, groups=groups[samples])
        else:
            estimator.fit(X, y, **{f"{prefix}groups": groups[samples]})

    @expecting_new_groups()
    def errors(self, estimator: Any, X: Any, y: Any, split: Split) -> Floats:
        """Fit one fold, and return its held-out samples' squared errors."""
        train, test = split
        self.fit(estimator, take_samples(X, train), take_samples(y, train), train)
        model = last_step(estimator, *MODELS)
        new = take_samples(X, test)
        observed = take_samples(y, test)
        if is_classifier(model):  # The Brier score.
            is_own = np.asarray(observed).reshape(-1, 1) == model.classes_
            errors = np.sum((estimator.predict_proba(new) - is_own) ** 2, axis=1)
            return errors + ~is_own.any(axis=1)
        if isinstance(model, TimeVaryingReducedRankRegression):
            predicted = model.predict_one_step(last_input(estimator, new), observed)
        else:
            predicted = estimator.predict(new)
        if self.samples.y.form == "tensor":
            return np.square(predicted - observed).reshape(len(predicted), -1).sum(1)
        if isinstance(observed, pd.DataFrame) and not isinstance(
            predicted, pd.DataFrame
        ):
            observed = observed.to_numpy()
        return squared_errors(observed, predicted, "the prediction")

    def errors_of_mean(self) -> Floats:
        """Return the errors of each fold's mean response."""
        y, parts = self.samples.y, []
        for train, test in self.splits:
            squares = np.nansum(
                (y.numbers[test] - np.nanmean(y.numbers[train], axis=0)) ** 2, axis=1
            )
            for curves in y.curves.values():
                same = Comparison.of(curves, curves)
                deviations = same.deviations(
                    np.bincount(train, minlength=len(y)).astype(np.float64)
                )
                squares += same.integrate(deviations**2).sum(axis=1)[test]
            parts.append(squares)
        return np.concatenate(parts)


def _stratified(cv: Any, samples: Samples) -> Any:
    """Return splits that may depend on the classes. A number spreads each over all."""
    classes, groups = samples.y.numbers.argmax(axis=1), samples.groups
    if isinstance(cv, Integral):
        cv = StratifiedGroupKFold(cv)
        groups = (
            samples.weights.fold_units if groups is None else pd.factorize(groups)[0]
        )
    return list(cv.split(classes, classes, groups)) if hasattr(cv, "split") else cv


def screened_as_by(model: Any, samples: Samples) -> Samples:
    """Return the samples as a model's fit takes them."""
    response: ResponseKind = "classes" if is_classifier(model) else "values"
    if isinstance(model, FunctionOnFunctionRegression):
        response = model._specified().response
    return screen(samples, model.guesses, response, has_formula=_has_formula(model))[0]


def in_fitted_order(model: Any, samples: Samples) -> Ints:
    if not _has_formula(model):
        return samples.weights.used
    return samples.canonical_order(
        pd.DataFrame({"unit": samples.groups}, range(len(samples)))
    )


def _has_formula(model: Any) -> bool:
    return getattr(model, "formula", None) is not None


def _with_gaps(given: Any, read: Input) -> Any:
    curves = {
        k: as_fdata(column.sampled())
        for k, column in read.curves.items()
        if k in read.coded
    }
    if not curves or None in curves:
        return curves.get(None, given)
    return pd.DataFrame({k: curves.get(k, given[k].array) for k in given}, given.index)


def standard_error(values: Floats, units: Ints) -> float:
    """Return the standard error of a mean whose units, not values, are independent."""
    sums = np.bincount(units, values - values.mean())
    if len(sums) < 2:
        return np.nan
    return float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(values))
