"""What a fitted time-varying model can be asked about the rows it has seen."""

from collections.abc import Hashable
from typing import Any, Literal

import numpy as np
import pandas as pd
from skfda import FDataBasis
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._curves import surfaces
from .._summary import Summary
from .._typing import Floats
from .curve_form import CurveForm
from .inputs import Form, Forms
from .tracker import Tracker

Kind = Literal["predicted", "filtered", "smoothed"]


class TimeVaryingResults(BaseEstimator):
    """The fitted attributes and the paths over time."""

    _forms: Forms
    _tracker: Tracker
    rank_: int
    selection_results_: pd.DataFrame

    @property
    def _fitted(self) -> Tracker:
        check_is_fitted(self)
        return self._tracker

    @property
    def index_(self) -> pd.Index:
        """The labels of the rows seen by `fit` and `update`."""
        return self._fitted.index

    @property
    def coef_(self) -> Floats | FDataBasis:
        """The coefficient at the last row."""
        matrix = self._matrices(self._fitted.end[0][:, None])[0]
        x, y = self._forms.x, self._forms.y
        if not isinstance(x, CurveForm) and not isinstance(y, CurveForm):
            return matrix
        blocks = _blocks(matrix, self._forms).transpose(0, 2, 1, 3)
        names = [f"{left} on {right}" for left in y.names for right in x.names]
        return _as_functions(blocks.reshape(-1, *blocks.shape[2:]), self._forms, names)

    @property
    def intercept_(self) -> Any:
        """The intercept that goes with `coef_`."""
        return _columns(
            self._fitted.intercepts(self._fitted.end[0][:, None])[0], self._forms.y
        )

    @property
    def exog_coef_(self) -> Any:
        """Γ, the constant effect of `exog`."""
        return _columns(self._fitted.exog_coef(), self._forms.y)

    @property
    def constant_factor_(self) -> Any:
        """β in model A, α in model B."""
        tracker = self._fitted
        form = self._forms.x if tracker.parameters.model == "A" else self._forms.y
        return _columns(tracker.units.constant @ tracker.parameters.factor, form)

    @property
    def drift_covariance_(self) -> Floats:
        """Σ, the covariance of a step of one row of the varying factor."""
        return self._fitted.parameters.drift * self._fitted.units.unit**2

    @property
    def drift_scale_(self) -> Floats:
        """The multiplier of each row's steps and start."""
        units = self._fitted.units
        return np.linalg.norm(units.varying, axis=1) / units.unit

    @property
    def initial_covariance_(self) -> Floats:
        """The covariance of one row of the varying factor before the first time."""
        return self._fitted.parameters.prior * self._fitted.units.unit**2

    @property
    def noise_covariance_(self) -> Floats:
        """Ω, the covariance of the errors."""
        return self._fitted.noise_covariance()

    def states(self, kind: Kind = "smoothed", *, as_frame: bool = False) -> Any:
        """Return the varying factor at every time: α in model A, β in model B.

        Parameters
        ----------
        kind : {"predicted", "filtered", "smoothed"}, default="smoothed"
            Estimate each from the rows before it, the rows up to it, or all rows.
        as_frame : bool, default=False
            Return a DataFrame with a column for each variable and direction.

        Returns
        -------
        states : ndarray of shape (n_steps, n_rows, rank), DataFrame or list of FData
            The rows are the responses in model A and the predictors in model B. If
            those are curves, a list with one FData over time for each direction.
        """
        states = self._fitted.states(kind)
        form = self._forms.y if self._tracker.parameters.model == "A" else self._forms.x
        if isinstance(form, CurveForm):
            return [form.write(part, self.index_) for part in states.transpose(2, 0, 1)]
        if not as_frame:
            return states
        return self._frame(states, variable=form.names, direction=range(self.rank_))

    def state_covariances(self, kind: Kind = "smoothed") -> Floats:
        """Return the covariances of the states, given the fitted parameters.

        Parameters
        ----------
        kind : {"predicted", "filtered", "smoothed"}, default="smoothed"
            As in `states`.

        Returns
        -------
        covariances : ndarray of shape (n_steps, n_rows, rank, n_rows, rank)
            For curves, the rows are coordinates in an orthonormal basis.
        """
        return self._fitted.state_covariances(kind)

    def coefficients(
        self,
        kind: Kind = "smoothed",
        *,
        x_point: float | None = None,
        y_point: float | None = None,
        as_frame: bool = False,
    ) -> Floats | pd.DataFrame:
        """Return the coefficient matrix at every time.

        Parameters
        ----------
        kind : {"predicted", "filtered", "smoothed"}, default="smoothed"
            As in `states`.
        x_point, y_point : float, optional
            For curves, the point (s, t) at which the surfaces are evaluated. The
            default is the middle of each domain.
        as_frame : bool, default=False
            Return a DataFrame with a column for each response and predictor.

        Returns
        -------
        coefficients : ndarray (n_steps, n_responses, n_predictors) or DataFrame
        """
        means = self._fitted.means(kind)
        values = self._tracker.coefficients(means, *self._probes(x_point, y_point))
        return self._by_pair(values) if as_frame else values

    def coefficient_band(
        self,
        kind: Kind = "smoothed",
        *,
        level: float = 0.9,
        x_point: float | None = None,
        y_point: float | None = None,
        as_frame: bool = False,
    ) -> tuple[Any, Any]:
        """Return a pointwise band for `coefficients`.

        It covers the uncertainty of the states and of the constant factor.

        Parameters
        ----------
        kind, x_point, y_point, as_frame
            As in `coefficients`.
        level : float, default=0.9
            The probability that the band holds one coefficient at one time.

        Returns
        -------
        lower, upper : ndarray (n_steps, n_responses, n_predictors) or DataFrame
        """
        tracker, probes = self._fitted, self._probes(x_point, y_point)
        centre = tracker.coefficients(tracker.means(kind), *probes)
        margin = tracker.quantile(level) * tracker.coefficient_deviations(kind, *probes)
        lower, upper = centre - margin, centre + margin
        return (
            (self._by_pair(lower), self._by_pair(upper)) if as_frame else (lower, upper)
        )

    def intercepts(self, kind: Kind = "smoothed") -> Any:
        """Return the intercept that goes with `coefficients` at every time.

        It is constant only if the origin is zero.

        Parameters
        ----------
        kind : {"predicted", "filtered", "smoothed"}, default="smoothed"
            As in `states`.

        Returns
        -------
        intercepts : ndarray, DataFrame, Series or FData
            Of the kind that `y` was, with n_steps rows.
        """
        values = self._fitted.intercepts(self._fitted.means(kind))
        return self._forms.y.write(values, self.index_)

    def fitted_values(self, kind: Kind = "smoothed") -> Any:
        """Return the fit to every row seen, missing ones included.

        Parameters
        ----------
        kind : {"predicted", "filtered", "smoothed"}, default="smoothed"
            As in `states`.

        Returns
        -------
        fitted : ndarray, DataFrame, Series or FData
            Of the kind that `y` was, with n_steps rows.
        """
        values = self._fitted.fitted_values(kind)
        return self._forms.y.write(values, self.index_)

    def surface(
        self,
        response: int | str = 0,
        predictor: int | str = 0,
        time: Hashable = -1,
        kind: Kind = "smoothed",
    ) -> FDataBasis:
        """Return the effect of one predictor curve on one response curve at one time.

        Parameters
        ----------
        response, predictor : int or str, default=0
            Positions or names of the variables.
        time : int or label, default=-1
            The position of a row, or its label in `index_`.
        kind : {"predicted", "filtered", "smoothed"}, default="smoothed"
            As in `states`.

        Returns
        -------
        surface : FDataBasis
            c(s, t). If only X or only y holds curves, a curve on that domain.
        """
        tracker, x, y = self._fitted, self._forms.x, self._forms.y
        if not isinstance(x, CurveForm) and not isinstance(y, CurveForm):
            raise ValueError("Neither X nor y held curves. Use coefficients().")
        left = position(response, y.names, "response")
        right = position(predictor, x.names, "predictor")
        means = tracker.means(kind)[:, [position(time, self.index_, "time")]]
        block = _blocks(self._matrices(means)[0], self._forms)[left, :, right]
        name = f"{y.names[left]} on {x.names[right]}"
        return _as_functions(block[None], self._forms, [name])

    def summary(self) -> Summary:
        """Return a report of the model, its convergence and the BIC of each rank."""
        tracker, forms = self._fitted, self._forms
        parameters, standardiser = tracker.parameters, tracker.standardiser
        chosen = self.selection_results_.loc[self.rank_]
        n_fitted = tracker.error.n_rows
        n_missing = tracker.n_steps - sum(part.n_observed for part in tracker.chunks)
        rows = f"{tracker.n_steps} ({n_fitted} fitted, {n_missing} missing)"
        n_predictors = standardiser.x.size - (standardiser.origin == "free")
        travel = np.trace(parameters.drift) * tracker.n_steps
        outcome = "converged" if chosen["converged"] else "did not converge"
        varying = "response" if parameters.model == "A" else "predictor"
        return Summary(
            "Time-varying reduced-rank regression",
            {
                "Data": {
                    "Rows": rows,
                    "Responses": _describe(forms.y, standardiser.y.size),
                    "Predictors": _describe(forms.x, n_predictors),
                    "Extra regressors": str(len(standardiser.exog)),
                },
                "Fit": {
                    "Model": f"{parameters.model} (the {varying} side drifts)",
                    "Rank": str(self.rank_),
                    "Origin of X": standardiser.origin,
                    "Noise covariance": "diagonal" if standardiser.diagonal else "full",
                    "Drift": f"{travel / (travel + np.trace(parameters.prior)):.0%} "
                    "of the variance of the last state",
                    "Log-likelihood": f"{chosen['log_likelihood']:.2f}",
                    "BIC": f"{chosen['bic']:.2f}",
                    "EM": f"{outcome} in {chosen['n_iter']} iterations",
                },
                "Ranks": self.selection_results_,
            },
        )

    def _probes(self, x_point: float | None, y_point: float | None) -> list[Floats]:
        return [self._forms.y.probe(y_point), self._forms.x.probe(x_point)]

    def _matrices(self, means: Floats) -> Floats:
        x_mean, y_mean, _ = self._tracker.standardiser.means
        identities = np.eye(len(y_mean)), np.eye(len(x_mean))
        return self._tracker.coefficients(means, *identities)

    def _by_pair(self, values: Floats) -> pd.DataFrame:
        forms = self._forms
        return self._frame(values, response=forms.y.names, predictor=forms.x.names)

    def _frame(self, values: Floats, **levels: Any) -> pd.DataFrame:
        labels = [pd.Index(level).to_flat_index() for level in levels.values()]
        columns = pd.MultiIndex.from_product(labels, names=list(levels))
        return pd.DataFrame(values.reshape(len(values), -1), self.index_, columns)


def _columns(matrix: Floats, form: Form) -> Any:
    """Return a vector or matrix as it is, or its columns as curves."""
    if isinstance(form, CurveForm) and matrix.size:
        return form.write(np.atleast_2d(matrix.T), None)
    return matrix


def _blocks(matrix: Floats, forms: Forms) -> Floats:
    """Return a coefficient as (responses, functions, predictors, functions)."""
    n_responses, n_predictors = len(forms.y.names), len(forms.x.names)
    return matrix.reshape(n_responses, len(matrix) // n_responses, n_predictors, -1)


def _as_functions(blocks: Floats, forms: Forms, names: list[str]) -> FDataBasis:
    """Return (samples, y functions, x functions) coordinates as surfaces or curves."""
    sides = [f.projection for f in (forms.x, forms.y) if isinstance(f, CurveForm)]
    labels = {
        "sample_names": names,
        "argument_names": [side.argument_name for side in sides],
    }
    if len(sides) == 1:
        return sides[0].space.to_fdata(blocks.reshape(len(blocks), 1, -1), **labels)
    return surfaces(sides[0].space, sides[1].space, blocks.transpose(0, 2, 1), **labels)


def position(key: Hashable, labels: pd.Index, role: str) -> int:
    """Return the place of a position or a label among the labels."""
    found: Any
    if isinstance(key, int | np.integer):
        found = np.arange(len(labels))[key:][:1] if key >= -len(labels) else []
    else:
        found = np.arange(len(labels))[labels.get_loc(key)] if key in labels else []
    if np.size(found) != 1:
        raise ValueError(
            f"{role}={key!r} does not pick out one {role}. Give a position below "
            f"{len(labels)}, or a label such as {labels[0]!r}."
        )
    return int(np.ravel(found)[0])


def _describe(form: Form, n_used: int) -> str:
    if isinstance(form, CurveForm):
        return f"{len(form.names)} curves, as {n_used} principal components"
    if n_used < len(form.names):
        return f"{len(form.names)}, of which {n_used} independent"
    return str(n_used)
