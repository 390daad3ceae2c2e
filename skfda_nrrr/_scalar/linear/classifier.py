"""Penalised logistic regression of classes on curves."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..._core.estimators import atomic_fit
from ..._core.parameters import check_choice
from ..._core.summary import Section, Summary
from ..._core.threads import single_blas_thread
from ..._core.typing import Floats
from ..._data.design import Bases
from ..._glm.families import Multinomial
from ..._guesses.screening import GuessSetting
from ..base import CurveClassifier
from .fit import COVARIANCES, with_intercept
from .formulas import FormulaModel
from .newton import LinkPath
from .paths import PenaltyChoice, learn_covariance
from .smoothing import Smoothing, describe_penalty


class ScalarOnFunctionClassifier(FormulaModel, CurveClassifier):
    """Logistic regression of two or more classes on curves, with smooth coefficients.

    With two classes, the log odds of the second are a + Σ ∫ β(t) x(t) dt + z'γ, and the
    fit minimises the deviance plus ``alpha`` ∫ (Lβ)². With more, each class has such a
    score, the scores sum to zero, and the penalty is twice the sum of theirs.

    If the terms that have no penalty separate the classes, they get a weak one, so
    coefficients are always finite.

    Parameters
    ----------
    basis, alpha, operator, formula, penalty_order, scale, covariance
        As in :class:`ScalarOnFunctionRegression`.
    criterion : {"auto", "reml", "loo"}, default="auto"
        What chooses ``alpha``: the restricted likelihood, or an approximation of the
        leave-one-out deviance. "auto" is REML, unless the other finds a far better fit.
    guesses : bool or dict, default=True
        What the fit may assume unasked. See :doc:`/guesses`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : FDataBasis
        β, with a named sample for each functional variable, or a dict of them if their
        domains differ. With more than two classes, it has a coordinate for each.
    intercept_ : float or Series
    covariate_coef_, covariate_se_ : Series or DataFrame
        γ and its standard errors. With more than two classes, a column for each.
    alpha_, criterion_, penalty_order_, df_, selection_results_, predictor_names_
        As in :class:`ScalarOnFunctionRegression`.
    deviance_explained_ : float
        The share of the deviance of the classes' frequencies that the fit removes.
    loo_error_ : float
        The approximate leave-one-out log loss.

    Examples
    --------
    >>> from skfda import FDataGrid
    >>> rng = np.random.default_rng(0)
    >>> walks = rng.normal(size=(200, 50)).cumsum(axis=1)
    >>> y = np.where(walks[:, 25:].mean(axis=1) > rng.normal(size=200), "up", "down")
    >>> model = ScalarOnFunctionClassifier().fit(FDataGrid(walks), y)
    >>> model.predict(FDataGrid([np.linspace(0, 5, 50)])).tolist()
    ['up']
    """

    def __init__(
        self,
        basis: Bases = None,
        alpha: float | Sequence[float] | str = "auto",
        operator: Any = None,
        *,
        formula: str | None = None,
        criterion: str = "auto",
        penalty_order: float | str = "auto",
        scale: bool = True,
        covariance: str = "sandwich",
        guesses: GuessSetting = True,
    ) -> None:
        self.basis = basis
        self.alpha = alpha
        self.operator = operator
        self.formula = formula
        self.criterion = criterion
        self.penalty_order = penalty_order
        self.scale = scale
        self.covariance = covariance
        self.guesses = guesses

    @atomic_fit
    @single_blas_thread()
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : FData or DataFrame
            Curves, or a table with columns of curves, numbers and categories.
        y : array-like of shape (n_samples,)
            Labels of any one type.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each deviance. A weight of 0 leaves a sample out.
        groups : array-like of shape (n_samples,), default=None
            Labels of subjects or batches. A group's samples share a random effect,
            and are left out together.

        Returns
        -------
        self
        """
        check_choice(self.criterion, "criterion", ("auto", "reml", "loo"))
        check_choice(self.covariance, "covariance", COVARIANCES)
        samples, values = self._read_samples(X, y, sample_weight, groups)
        smoothing = Smoothing.read(self.get_params(deep=False), samples.x)
        features = self._fit_terms(samples, smoothing.basis, self._specified())
        weights, rows, offset = (
            samples.weights,
            self._terms(features),
            self._terms.offset(features),
        )
        if len(self._terms.offsets) and len(self.classes_) > 2:
            raise ValueError(
                "An offset is added to the log odds, so it needs two classes."
            )
        rarest = min(
            weights.take(np.flatnonzero(column)).n_units for column in values.T
        )
        maps = smoothing.maps(self._terms, rows, weights, rarest)
        given = weights, self._grouping, self._terms.has_intercept
        covariance, family = (
            learn_covariance(rows, maps[-1], values, *given),
            Multinomial(len(self.classes_)),
        )
        paths = [
            LinkPath(design, covariance, rows, values, family, offset)
            for design in smoothing.designs(rows, maps, covariance)
        ]
        choice = PenaltyChoice.among(paths, smoothing.alphas, self.criterion)
        self._record(choice, smoothing.orders[choice.place])

        path, self._rows = choice.path, rows
        chances = family.mean(
            offset[:, None]
            + with_intercept(rows) @ path.coefficients(choice.alpha)[0].T
        )
        self._predict_levels(values, chances, [covariance] * family.n_classes, True)
        self._held_out = path.y, family.mean(path.held_out_linear(choice.alpha))
        is_right = np.equal(*(table.argmax(axis=1) for table in self._held_out))
        self._accuracy = np.average(is_right, weights=path.weights)
        self._findings = self._findings.with_dependence(
            path.held_out_errors(choice.alpha), weights
        )
        return self

    def _record(self, choice: PenaltyChoice, order: float) -> None:
        self._fits, self.df_, table = (
            choice.fits(self.covariance),
            choice.df,
            choice.table,
        )
        self.alpha_, self.criterion_ = choice.alpha, choice.criterion
        self.penalty_order_, self.deviance_explained_ = order, choice.deviance_explained
        self.loo_error_ = float(table["loo"][choice.best]) / 2
        self.selection_results_ = table.drop(columns="gcv").assign(
            score=table[choice.criterion], selected=table.index == choice.best
        )
        is_binary = len(self.classes_) == 2
        self._record_coefficients(None if is_binary else list(map(str, self.classes_)))
        estimates = self._by_class(list(map(self._terms.estimates, self._fits)))
        self.intercept_, self.covariate_coef_ = estimates.iloc[0], estimates.iloc[1:]

    @property
    def covariate_se_(self) -> pd.Series | pd.DataFrame:
        """The standard errors of ``covariate_coef_``."""
        check_is_fitted(self)
        return self._by_class([own["std. error"] for own in self._tables()]).iloc[1:]

    def _by_class(self, parts: list[Any], axis: Any = 1) -> Any:
        return (
            parts[0]
            if len(parts) == 1
            else pd.concat(parts, axis=axis, keys=self.classes_)
        )

    def _tables(self) -> list[pd.DataFrame]:
        return list(map(self._terms.estimate_table, self._fits))

    def decision_function(self, X: Any) -> Floats:
        """Return the log odds of the second class or, of more classes, their scores.

        Parameters
        ----------
        X : FData or DataFrame
            Predictors of the kind given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        check_is_fitted(self)
        features = self._design.matrix(self._read_predictors(X))
        rows, effects = self._terms(features), self._group_effects(X)
        scores = np.column_stack([fit.predict(rows) for fit in self._fits])
        if len(self._fits) > 1:
            return scores + effects
        effects = np.diff(effects)[:, 0] if np.ndim(effects) else 0
        return scores[:, 0] + self._terms.offset(features) + effects

    def summary(self) -> Summary:
        """Return a report of the fit, which prints as text and shows as HTML."""
        check_is_fitted(self)
        measures = {
            "Degrees of freedom": self.df_,
            "Deviance explained": self.deviance_explained_,
            "Leave-one-out log loss": self.loo_error_,
            "Leave-one-out accuracy": self._accuracy,
        }
        model = (
            self._formula_line()
            | self._findings.describe()
            | self._lines
            | self._design.describe()
            | self._bases
        )
        sections: dict[str, Section] = {
            "Model": model | describe_penalty(self),
            "Fit": {name: f"{value:.4g}" for name, value in measures.items()},
            **self._terms_section(),
            "Scalar terms": self._by_class(self._tables(), 0),
        }
        return Summary(type(self).__name__, sections)
