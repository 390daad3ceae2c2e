"""What a fitted time-varying model can be asked about the rows it has seen."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from skfda import FDataBasis
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._core.names import find
from .._core.parameters import check_choice
from .._core.summary import Summary
from .._core.typing import Floats
from .._data.blocks import Block, surfaces
from .._data.design import Design
from .._guesses.screening import Findings
from .follower import KINDS
from .full.model import FullRank
from .inputs import RowReader, TimeRows
from .low_rank import LowRank
from .tracker import Tracker

Kind = Literal["predicted", "filtered", "smoothed"]


class TimeVaryingResults(BaseEstimator):
    """The fitted attributes and the paths over time."""

    _findings: Findings
    _reader: RowReader
    _tracker: Tracker
    rank_: int
    model_scores_: pd.Series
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
    def _low_rank(self) -> LowRank:
        if not isinstance(model := self._fitted.model, LowRank):
            raise AttributeError(
                "The full model has no factors. Use coefficients(), or fit with "
                "model='A' or 'B'."
            )
        return model

    def _seen(self, kind: str = "filtered") -> TimeRows:
        check_choice(kind, "kind", KINDS)
        return self._fitted.seen

    @property
    def coef_(self) -> Any:
        """The coefficient at the last row: in the full model, its linear part."""
        seen, (x, y) = self._seen(), (self._reader.x, self._reader.y)
        probes = np.eye(y.n_columns), np.eye(x.n_columns)
        matrix = self._tracker.model.coefficients(seen, "filtered", probes, -1)[0]
        return y.per_column(
            lambda to: x.per_column(lambda of: _effects(matrix, of, to))
        )

    @property
    def intercept_(self) -> Any:
        """The intercept that goes with `coef_`."""
        values = self._fitted.model.intercepts(self._seen(), "filtered")
        return _columns(values[-1], self._reader.y)

    @property
    def exog_coef_(self) -> Any:
        """Γ, the constant effect of `exog`."""
        return _columns(self._fitted.model.exog_coef(self._seen()), self._reader.y)

    @property
    def constant_factor_(self) -> Any:
        """β in model A, α in model B."""
        model = self._low_rank
        design = model.parameters.sides(self._reader.x, self._reader.y)[0]
        factor = model.conditioning.factor_maps.constant @ model.parameters.factor
        return _columns(factor, design)

    @property
    def drift_covariance_(self) -> Floats:
        """Σ, the covariance of a step of one row of the varying factor."""
        model = self._low_rank
        return model.parameters.drift * model.conditioning.factor_maps.unit**2

    @property
    def drift_scale_(self) -> Floats:
        """The multiplier of each row's steps and start."""
        units = self._low_rank.conditioning.factor_maps
        return np.linalg.norm(units.varying, axis=1) / units.unit

    @property
    def initial_covariance_(self) -> Floats:
        """The covariance of one row of the varying factor before the first time."""
        model = self._low_rank
        return model.parameters.prior * model.conditioning.factor_maps.unit**2

    @property
    def noise_covariance_(self) -> Floats:
        """Ω, the covariance of the errors."""
        return self._fitted.model.noise_covariance()

    def states(self, kind: Kind = "smoothed", *, as_frame: bool = False) -> Any:
        """Return the varying factor at every time: α in model A, β in model B.

        In the full model it is the whole coefficient, as in model A with β = I.

        Parameters
        ----------
        {kind}
        as_frame : bool, default=False
            Return a DataFrame with a column for each variable and direction.

        Returns
        -------
        states : ndarray of shape (n_steps, n_rows, rank), DataFrame or list of FData
            The rows are the responses in model A and the predictors in model B. If
            those are curves, a list with one FData over time for each direction.
        """
        seen, (x, y) = self._seen(kind), (self._reader.x, self._reader.y)
        if isinstance(model := self._tracker.model, LowRank):
            states, design = model.states(seen, kind), model.parameters.sides(x, y)[1]
        else:
            probes = np.eye(y.n_columns), np.eye(x.n_columns)
            states, design = model.coefficients(seen, kind, probes), y
        if design.domains:
            return [
                design.restore(part, self.index_) for part in states.transpose(2, 0, 1)
            ]
        if not as_frame:
            return states
        return self._frame(
            states, variable=design.names, direction=range(states.shape[2])
        )

    def state_covariances(self, kind: Kind = "smoothed") -> Floats:
        """Return the covariances of the states of model A or B, given its parameters.

        Parameters
        ----------
        {kind}

        Returns
        -------
        covariances : ndarray of shape (n_steps, n_rows, rank, n_rows, rank)
            For curves, the rows are coordinates in an orthonormal basis.
        """
        return self._low_rank.state_covariances(self._seen(kind), kind)

    def coefficients(
        self,
        kind: Kind = "smoothed",
        *,
        x_point: float | str | None = None,
        y_point: float | str | None = None,
        as_frame: bool = False,
    ) -> Floats | pd.DataFrame:
        """Return the coefficient matrix at every time.

        Parameters
        ----------
        {kind}
        x_point, y_point : float or "total", optional
            For curves, the point (s, t) at which the surfaces are evaluated. The
            default is the middle of each domain. "total" integrates over it, so for s
            it gives the effect of raising the whole predictor curve by 1.
        as_frame : bool, default=False
            Return a DataFrame with a column for each response and predictor.

        Returns
        -------
        coefficients : ndarray (n_steps, n_responses, n_predictors) or DataFrame
        """
        given = self._seen(kind), kind, self._probes(x_point, y_point)
        values = self._tracker.model.coefficients(*given)
        return self._by_pair(values) if as_frame else values

    def coefficient_band(
        self,
        kind: Kind = "smoothed",
        *,
        level: float = 0.9,
        x_point: float | str | None = None,
        y_point: float | str | None = None,
        as_frame: bool = False,
    ) -> tuple[Any, Any]:
        """Return a pointwise band for `coefficients`.

        It covers the uncertainty of the states, and that of the constant factor or of
        the rate of drift.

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
        given = self._seen(kind), kind, self._probes(x_point, y_point)
        centre = self._tracker.model.coefficients(*given)
        margin = self._tracker.model.coefficient_margins(*given, level)
        lower, upper = centre - margin, centre + margin
        return (
            (self._by_pair(lower), self._by_pair(upper)) if as_frame else (lower, upper)
        )

    def intercepts(self, kind: Kind = "smoothed") -> Any:
        """Return the intercept that goes with `coefficients` at every time.

        It is constant only if the origin is zero.

        Parameters
        ----------
        {kind}

        Returns
        -------
        intercepts : ndarray, DataFrame, Series or FData
            Of the kind that `y` was, with n_steps rows.
        """
        values = self._fitted.model.intercepts(self._seen(kind), kind)
        return self._reader.y.restore(values, self.index_)

    def fitted_values(self, kind: Kind = "smoothed") -> Any:
        """Return the fit to every row seen, missing ones included.

        Parameters
        ----------
        {kind}

        Returns
        -------
        fitted : ndarray, DataFrame, Series or FData
            Of the kind that `y` was, with n_steps rows.
        """
        values = self._fitted.model.fitted_values(self._seen(kind), kind)
        return self._reader.y.restore(values, self.index_)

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
        {kind}

        Returns
        -------
        surface : FDataBasis
            c(s, t). If only X or only y holds curves, a curve on that domain.
        """
        seen = self._seen(kind)
        x = self._reader.x.variable(predictor, "predictor")
        y = self._reader.y.variable(response, "response")
        if not (x.projections or y.projections):
            raise ValueError("Neither variable holds curves. Use coefficients().")
        probes = np.eye(seen.y.shape[1])[y.columns], np.eye(seen.x.shape[1])
        row = find(time, self.index_, "time")
        matrix = self._tracker.model.coefficients(seen, kind, probes, row)[0]
        return _effects(matrix, x, replace(y, start=0))

    def summary(self) -> Summary:
        """Return a report of the model, and of its rivals."""
        tracker, reader = self._fitted, self._reader
        n_missing = tracker.n_steps - tracker.seen.n_observed
        rows = f"{tracker.n_steps} ({tracker.n_fitted} fitted, {n_missing} missing)"
        sections: dict[str, Any] = {
            "Data": {
                "Rows": rows,
                "Responses": str(len(reader.y.names)),
                "Predictors": str(len(reader.x.names)),
                "Extra regressors": str(tracker.chunks[0].exog.shape[1]),
            }
            | {k: v for k, v in self._findings.describe().items() if k != "Samples"}
            | reader.lines
        }
        is_low = isinstance(tracker.model, LowRank)
        sections |= self._of_low_rank(sections["Data"]) if is_low else self._of_full()
        if hasattr(self, "model_scores_"):
            title = "One-step error, over the full model's"
            sections[title] = self.model_scores_.round(3).to_frame()
        return Summary("Time-varying regression", sections)

    def _of_low_rank(self, data: dict[str, str]) -> dict[str, Any]:
        parameters = self._low_rank.parameters
        conditioning = self._low_rank.conditioning
        chosen = self.selection_results_.loc[self.rank_]
        n_predictors = conditioning.x.size - (conditioning.origin == "free")
        travel = np.trace(parameters.drift) * self._tracker.n_steps
        outcome = "converged" if chosen["converged"] else "did not converge"
        varying = parameters.sides("predictor", "response")[1]
        return {
            "Data": data
            | {
                "Responses": _describe(self._reader.y, conditioning.y.size),
                "Predictors": _describe(self._reader.x, n_predictors),
            },
            "Fit": {
                "Model": f"{parameters.name} (the {varying} side drifts)",
                "Rank": str(self.rank_),
                "Origin of X": conditioning.origin,
                "Noise covariance": "diagonal" if conditioning.diagonal else "full",
                "Drift": f"{travel / (travel + np.trace(parameters.prior)):.0%} "
                "of the variance of the last state",
                "Log-likelihood": f"{chosen['log_likelihood']:.2f}",
                "BIC": f"{chosen['bic']:.2f}",
                "EM": f"{outcome} in {chosen['n_iter']} iterations",
            },
            "Ranks": self.selection_results_.set_index("rank").drop(columns="score"),
        }

    def _of_full(self) -> dict[str, Any]:
        model = self._tracker.model
        assert isinstance(model, FullRank)
        used = self.selection_results_.query("selected").drop(columns="selected")
        return {
            "Fit": {
                "Model": "full (every coefficient may drift)",
                "Bends": "used" if model.has_bends else "none, as they gained nothing",
            },
            "Filters with any weight at the end of the fit": used.set_index(
                list(used.columns[:-2])
            ).round(3),
        }

    def _probes(
        self, x_point: float | str | None, y_point: float | str | None
    ) -> list[Floats]:
        return [
            self._reader.y.probe(y_point, "y_point"),
            self._reader.x.probe(x_point, "x_point"),
        ]

    def _by_pair(self, values: Floats) -> pd.DataFrame:
        reader = self._reader
        return self._frame(values, response=reader.y.names, predictor=reader.x.names)

    def _frame(self, values: Floats, **levels: Any) -> pd.DataFrame:
        labels = [pd.Index(level, tupleize_cols=False) for level in levels.values()]
        columns = pd.MultiIndex.from_product(labels, names=list(levels))
        return pd.DataFrame(values.reshape(len(values), -1), self.index_, columns)


def _columns(matrix: Floats, design: Design) -> Any:
    """Return a vector or matrix as it is, or its columns as curves."""
    if design.domains and matrix.size:
        return design.restore(np.atleast_2d(matrix.T))
    return matrix


def _effects(matrix: Floats, x: Block, y: Block) -> Any:
    """Return the part of a coefficient matrix that links two blocks."""
    return surfaces(x, y, y.of(np.moveaxis(x.of(matrix), 0, -1)).transpose(2, 0, 1, 3))


def _describe(design: Design, n_used: int) -> str:
    count = len(design.names)
    if design.domains:
        return f"{count} variables, as {n_used} principal components"
    return f"{count}, in {n_used} directions" if n_used < count else str(count)
