"""Penalised logistic regression of classes on curves."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from ..._core.parameters import check_choice
from ..._core.summary import Section, Summary
from ..._core.threads import single_blas_thread
from ..._core.typing import Floats
from ..._data.design import Bases
from ..._data.samples import Samples
from ..._glm.families import Multinomial
from ..._guesses.screening import GuessSetting
from ..base import CurveClassifier
from .penalised_model import PenalisedModel


@dataclass(eq=False, repr=False)
class ScalarOnFunctionClassifier(PenalisedModel, CurveClassifier):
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
    {guesses}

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

    basis: Bases = None
    alpha: float | Sequence[float] | str = "auto"
    operator: Any = None
    _: KW_ONLY
    formula: str | None = None
    criterion: str = "auto"
    penalty_order: float | str = "auto"
    scale: bool = True
    covariance: str = "sandwich"
    guesses: GuessSetting = True

    @single_blas_thread()
    def _fit(self, samples: Samples) -> None:
        check_choice(self.criterion, "criterion", ("auto", "reml", "loo"))
        y = self._responses.values
        weights = samples.weights
        family = Multinomial(len(self.classes_))
        rarest = min(weights.take(np.flatnonzero(column)).n_units for column in y.T)
        features, (choice,), (self.penalty_order_,) = self._choose(
            samples, [y], family, rarest
        )
        self._record_fits(
            features, [choice], list(self.classes_) if family.n_classes > 2 else None
        )
        self._predict_levels(softmax(self._class_scores(features), axis=1), True)
        path, table = choice.path, choice.table
        self.alpha_ = choice.alpha
        self.criterion_ = choice.criterion
        self.df_ = choice.df
        self.deviance_explained_ = choice.deviance_explained
        self.loo_error_ = float(table["loo"][choice.best]) / 2
        self.selection_results_ = table.drop(columns="gcv").assign(
            score=table[choice.criterion], selected=table.index == choice.best
        )
        self._held_out = path.y, family.mean(path.held_out_linear(choice.alpha))
        is_right = np.equal(*(table.argmax(axis=1) for table in self._held_out))
        self._accuracy = np.average(is_right, weights=path.weights)

    def _class_scores(self, features: Floats) -> Floats:
        linear = self._linear(features)
        return linear if self._outputs else np.pad(linear, [(0, 0), (1, 0)])

    def _scores(self, X: Any) -> Floats:
        features = self._design.matrix(self._read_predictors(X))
        return self._class_scores(features) + self._group_effects(X)

    def summary(self) -> Summary:
        """Return a report of the fit, which prints as text and shows as HTML."""
        check_is_fitted(self)
        measures = {
            "Degrees of freedom": self.df_,
            "Deviance explained": self.deviance_explained_,
            "Leave-one-out log loss": self.loo_error_,
            "Leave-one-out accuracy": self._accuracy,
        }
        sections: dict[str, Section] = {
            "Model": self._findings.describe() | self._lines | self._summary_model(),
            "Fit": {name: f"{value:.4g}" for name, value in measures.items()},
        }
        return Summary(type(self).__name__, sections | self._summary_tables())
