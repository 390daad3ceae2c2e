"""The time-varying reduced-rank estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from skfda.representation.basis import Basis
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_scalar

from .._core.estimators import atomic_fit
from .._core.messages import progress_bar, warn
from .._core.parameters import check_choice, listed, read_counts
from .._core.scaling import reciprocal
from .._core.threads import single_blas_thread
from .._core.typing import Floats, Ints
from .._data.design import Bases
from .._data.differences import explained_share
from .._data.inputs import Input
from .._data.samples import paired_weights
from .._guesses.screening import Guessing, GuessSetting
from .conditioning import Preparation
from .fitting import LOW_RANK, Fitted, Fitting
from .full.forecaster import burn_in
from .inputs import RowReader, TimeRows, ValueProbe
from .results import TimeVaryingResults
from .tracker import Tracker


@dataclass(eq=False, repr=False)
class TimeVaryingReducedRankRegression(Guessing, RegressorMixin, TimeVaryingResults):
    """Regression whose coefficient drifts over time.

    The rows are consecutive times, and
    ``y[t] = μ + C[t] @ (X[t] - origin) + Γ @ exog[t] + noise``, with a random walk in C
    that a Kalman filter follows. In model A, ``C[t] = α[t] @ β.T``, and in model B,
    ``C[t] = α @ β[t].T`` (Brune, Scherrer and Bura). In the full model every entry may
    drift. X and y may each hold numbers or curves, or be DataFrames with columns of
    both. See :doc:`/time_varying`.

    Parameters
    ----------
    rank : int, sequence of int or "auto", default="auto"
        The rank, or candidates for BIC. "auto" tries 1, 2, ... until two in a row
        fail to lower the BIC. Candidates higher than the data allow are left out.
    model : {"auto", "A", "B", "full"}, default="auto"
        "A": fixed combinations of the predictors have drifting effects. "B": drifting
        combinations of the predictors move y in fixed directions. "full": no rank is
        cut; the parameters from `origin` to `noise_covariance`, the components and
        those of EM do not apply. "auto" takes the full model, unless A or B has
        smaller held-out one-step errors. Given `rank` it takes A or B, and given
        `init`, A.
    fit_intercept : bool, default=True
        Fit the constant μ. Without it, the origin is zero.
    origin : {"auto", "zero", "mean", "free"}, default="auto"
        The value of X at which the drift leaves y alone. "free" adds a constant
        predictor, so that the level of y can drift too. "auto" chooses between
        "mean" and "free" by BIC, so that no forecast depends on the zero of X.
    scale : bool, default=True
        Let each variable's coefficients drift in proportion to its spread,
        so that its unit does not matter. Results are in the user's units.
    noise_covariance : {"auto", "full", "diagonal"}, default="auto"
        The design of Ω. "auto" is full if there are two rows for each response beyond
        one for each regressor, and in model A thirty more.
    x_basis, y_basis : Basis, optional
        For curves: any scalar scikit-fda basis. The default is the basis of an
        FDataBasis, or cubic B-splines sized to the grid. For a DataFrame, a dict by
        column.
    x_components, y_components : int or "auto", default="auto"
        For curves: how many principal components enter the regression. "auto" takes
        from 12 to 40 as the rows allow, and in model A drops trailing ones of X that
        do not help. The rest of y counts as noise.
    exog_columns : name, position or a list of them, optional
        Columns of X that stand for `exog`. So they reach every tool of scikit-learn.
    init : dict, optional
        Starting values for a fixed rank: any of "constant_factor", "drift_covariance",
        "initial_covariance", "noise_covariance" and "exog_coef", as in the attributes
        below, and "initial_state", the varying factor's mean at time 0 (else zero).
        A number for a covariance is a multiple of the identity.
    tol : float, default=1e-5
        EM stops when six iterations together raise the log-likelihood by less than
        this for each observed value.
    max_iter : int, default=1000
        The most iterations for each rank. With 0, the starting values are kept.
    verbose : bool, optional
        Show a progress bar. By default, only for a long fit in a terminal or notebook.
    {guesses}

    Attributes
    ----------
    model_ : str
        The model used.
    model_scores_ : Series
        If all three were tried: their one-step squared errors, over the full model's.
    rank_ : int
        The rank used. In the full model it is the lesser side of the coefficient.
    coef_ : ndarray of shape (n_responses, n_predictors) or FDataBasis
        The coefficient at the last row. For curves, sample ``k * n_predictors + l`` is
        the surface of response k on predictor l. A side that has several domains, or
        scalars beside curves, makes it a dict by that side's columns, y's first. In
        the full model it is the linear surface alone, and `predict` also uses any
        concurrent terms and bends.
    intercept_ : ndarray of shape (n_responses,) or FData
        In models A and B, `predict` gives ``intercept_ + coef_ @ x + exog_coef_ @ u``.
    exog_coef_ : ndarray of shape (n_responses, n_exog) or FData
        Γ. For curves, a sample for each column of `exog`.
    noise_covariance_ : ndarray of shape (n_responses, n_responses)
        Ω or, in the full model, the covariance of the one-step errors. For curves, it
        is that of their coordinates in an orthonormal basis.
    selection_results_ : DataFrame
        For each ``rank`` tried: BIC, which is its ``score``, log-likelihood, size,
        origin, convergence, and whether it was ``selected``. In the full model, each
        filter's ``scale``, ``effects``, ``drift``, ``score`` and ``weight``.
    constant_factor_ : ndarray of shape (n_predictors or n_responses, rank) or FData
        β in model A, α in model B, with the largest direction first. This and the
        attributes down to ``converged_`` are those of models A and B alone.
    drift_covariance_, initial_covariance_ : ndarray of shape (rank, rank)
        The covariances of a step and of the start of a row of the varying factor,
        divided by the square of its `drift_scale_`.
    drift_scale_ : ndarray of shape (n_responses or n_predictors,)
        The spread of each variable on the drifting side, or ones if `scale` is false.
    origin_ : str
        The origin used.
    log_likelihood_path_ : ndarray of shape (n_iter + 1,)
        The log-likelihood at the start and after each iteration.
    log_likelihood_, bic_ : float
        Those of the fit. For curves, they describe the principal components.
    n_iter_ : int
        The number of iterations at the chosen rank. The full model takes one pass.
    converged_ : bool
        Whether they met `tol`.
    index_ : Index
        The labels of the rows seen by `fit` and `update`.
    n_features_in_ : int
        The number of predictors.
    feature_names_in_ : ndarray of str
        Their names, if X was a DataFrame with string columns.

    Examples
    --------
    >>> from skfda_nrrr.datasets import make_time_varying_regression
    >>> X, y, truth = make_time_varying_regression(300, drift="break", random_state=0)
    >>> model = TimeVaryingReducedRankRegression().fit(X[:250], y[:250])
    >>> model.rank_, model.coefficients().shape
    (2, (250, 5, 5))
    >>> model.predict_one_step(X[250:], y[250:]).shape
    (50, 5)
    """

    rank: int | Sequence[int] | Literal["auto"] = "auto"
    model: Literal["auto", "A", "B", "full"] = "auto"
    _: KW_ONLY
    fit_intercept: bool = True
    origin: Literal["auto", "zero", "mean", "free"] = "auto"
    scale: bool = True
    noise_covariance: Literal["auto", "full", "diagonal"] = "auto"
    x_basis: Bases = None
    y_basis: Basis | None = None
    x_components: int | Literal["auto"] = "auto"
    y_components: int | Literal["auto"] = "auto"
    exog_columns: Any = None
    init: Mapping[str, Any] | None = None
    tol: float = 1e-05
    max_iter: int = 1000
    verbose: bool | None = None
    guesses: GuessSetting = True

    # With scikit-learn's metadata routing, every step needs exog if any does.
    __metadata_request__fit = __metadata_request__score = {"exog": True}  # noqa: RUF012
    __metadata_request__predict = {"exog": True}  # noqa: RUF012

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @atomic_fit
    def fit(self, X: Any, y: Any, exog: Any = None) -> Self:
        """Estimate the parameters, and follow the coefficient to the last row.

        Parameters
        ----------
        X : array-like of shape (n_steps, n_predictors) or FData
            The predictors, oldest row first.
        y : array-like of shape (n_steps,) or (n_steps, n_responses), or FData
            The responses. NaN marks a missing value; the rest of its row is used.
        exog : array-like of shape (n_steps,) or (n_steps, n_exog), optional
            Regressors with constant effects of full rank.

        Returns
        -------
        self : TimeVaryingReducedRankRegression
        """
        asked = self._check_parameters()
        name = "A" if self.init and self.model == "auto" else self.model
        options = Preparation(
            LOW_RANK["A"],
            bool(self.fit_intercept),
            bool(self.scale),
            self.noise_covariance,
            self.x_components,
            self.y_components,
            least_components=max(asked or [1]),
        )
        bases = self.x_basis, self.y_basis
        reader, data = RowReader.fit(
            (X, y, exog), bases, self.exog_columns, options.fit_intercept, self.guesses
        )
        with (
            progress_bar(self.verbose, "EM", "iterations") as bar,
            single_blas_thread(),
        ):
            of_em = self.origin, self.init, self.tol, self.max_iter, bar.update
            fitting = Fitting(data, reader, options, asked, *of_em)
            if name == "auto":
                fitted, scores = fitting.best()
                if scores:
                    self.model_scores_ = pd.Series(scores, name="score")
            else:
                fitted = fitting.one(name)
            probe = ValueProbe.of(reader.y)
            self._tracker = Tracker.of(fitted.model, fitted.made, data, probe)
        self._reader = reader
        settled = np.arange(burn_in(len(data.y)), len(data.y))
        errors = (data.y - fitted.made.forecasts)[settled]
        self._findings = reader.findings.with_outliers(
            errors, settled, reader.y.variables
        )
        self._record(fitted)
        self.n_features_in_ = reader.n_features
        if hasattr(X, "columns") and all(isinstance(c, str) for c in X.columns):
            self.feature_names_in_ = np.array(X.columns, dtype=object)
        return self

    def _record(self, fitted: Fitted) -> None:
        self.model_, self.selection_results_ = fitted.model.name, fitted.table
        if (run := fitted.run) is None:
            self.rank_ = min(self._reader.x.n_columns, self._reader.y.n_columns)
            self.n_iter_, self.converged_ = 1, True
            return
        self.rank_, self.origin_ = run.rank, run.conditioning.origin
        self.log_likelihood_path_ = run.path()
        self.log_likelihood_ = float(self.log_likelihood_path_[-1])
        self.bic_ = float(self.selection_results_.loc[self.rank_, "bic"])
        self.n_iter_ = len(self.log_likelihood_path_) - 1
        self.converged_ = run.ascent.converged
        if self.max_iter and not self.converged_:
            warn(
                f"EM did not converge in {self.n_iter_} iterations at rank "
                f"{self.rank_}; the best fit so far is kept. Raise max_iter or tol.",
                ConvergenceWarning,
            )

    def predict(self, X: Any, exog: Any = None) -> Any:
        """Predict every row with the coefficient at the last row seen.

        Parameters
        ----------
        X : array-like of shape (n_new, n_predictors) or FData
            The predictors.
        exog : array-like of shape (n_new, n_exog), optional
            Needed if the model was fitted with it.

        Returns
        -------
        predictions : ndarray, DataFrame, Series or FData
            Of the kind that `y` was, with n_new rows.
        """
        tracker = self._fitted
        x, extra = self._reader.read_regressors(X, exog)
        data = self._reader.rows(x, None, extra)
        return self._reader.y.restore(tracker.model.predict(data), data.index)

    def predict_one_step(
        self,
        X: Any,
        y: Any,
        exog: Any = None,
        *,
        return_interval: bool = False,
        level: float = 0.9,
    ) -> Any:
        """Forecast each new row from the rows before it. The model stays unchanged.

        Parameters
        ----------
        X, y, exog
            The rows that follow those seen so far, as in `fit`. A row of y informs only
            the forecasts after it; use NaN for rows that are not known yet.
        return_interval : bool, default=False
            Also return the bounds of prediction intervals.
        level : float, default=0.9
            The probability that an interval holds one value of y.

        Returns
        -------
        forecasts : ndarray, DataFrame, Series or FData
            Of the kind that `y` was at fit, with a row for each new one.
        lower, upper : ndarray, DataFrame, Series or FDataGrid
            Only if `return_interval` is true.
        """
        tracker = self._fitted
        inputs, design = self._reader.read_inputs(X, y, exog), self._reader.y
        data = self._reader.rows(*inputs)
        if not return_interval:
            return design.restore(tracker.forecast(data), data.index)
        forecasts, scales = self._with_scales(inputs[0], data)
        limits = self._limits(forecasts, scales, level, data.index)
        return design.restore(forecasts, data.index), *limits

    def _predict_ahead(self, X: Any, y: Any, n_known: Ints) -> Any:
        """Forecast the last new rows, each from so many of the first."""
        data = self._reader.rows(*self._reader.read_inputs(X, y, None))
        forecasts = self._tracker.forecast_ahead(data, n_known)
        index = None if data.index is None else data.index[-len(n_known) :]
        return self._reader.y.restore(forecasts, index)

    def _with_scales(self, x: Input, data: TimeRows) -> tuple[Floats, Floats]:
        """Return forecasts, and their errors' scales with those from gaps in x."""
        model, probe = self._tracker.model, self._tracker.probe
        forecasts, scales = self._tracker.forecast_with_scales(data)
        for rows, moves in self._reader.x.perturbations(x):
            gappy = replace(data, x=data.x[rows], exog=data.exog[rows])
            changes = [
                model.predict(replace(gappy, x=gappy.x + move)) for move in moves
            ]
            squares = [probe(change) ** 2 for change in changes - model.predict(gappy)]
            added = np.mean(squares, axis=0) * reciprocal(
                self._tracker.volatility.widths**2
            )
            scales[rows] = np.sqrt(scales[rows] ** 2 + added)
        return forecasts, scales

    def _limits(
        self, forecasts: Floats, scales: Floats, level: float, index: pd.Index | None
    ) -> tuple[Any, Any]:
        centres, restore = self._tracker.probe(forecasts), self._reader.y.restore_values
        margins = self._tracker.volatility.quantile(level) * scales
        return restore(centres - margins, index), restore(centres + margins, index)

    def predict_band(
        self, X: Any, level: float | Sequence[float] = 0.9, exog: Any = None
    ) -> Any:
        """Return pointwise prediction intervals for the rows that follow those seen.

        Their width follows the recent errors.

        Parameters
        ----------
        X, exog
            As in `predict`. The first row is one step ahead, the second two, and so on.
        level : float or sequence of float, default=0.9
            The probability that an interval holds one value of y.

        Returns
        -------
        lower, upper : ndarray, DataFrame, Series or FDataGrid
            For several levels, a dict from each to that pair.
        """
        _ = self._fitted
        x, extra = self._reader.read_regressors(X, exog)
        data = self._reader.rows(x, None, extra)
        unknown = np.full((len(x), self._reader.y.n_columns), np.nan)
        made = self._with_scales(x, replace(data, y=unknown))
        bands = {
            coverage: self._limits(*made, coverage, data.index)
            for coverage in listed(level)
        }
        return bands if np.iterable(level) else bands[level]

    def update(self, X: Any, y: Any, exog: Any = None) -> Self:
        """Follow the coefficient through new rows, keeping the fitted parameters.

        Parameters
        ----------
        X, y, exog
            The rows that follow those seen so far, as in `fit`. A vector is one row.

        Returns
        -------
        self : TimeVaryingReducedRankRegression
        """
        self._tracker = self._fitted.extended(
            self._reader.rows(*self._reader.read_inputs(X, y, exog))
        )
        return self

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, exog: Any = None
    ) -> float:
        """Return the R² of `predict` where y is not missing.

        Parameters
        ----------
        X, y, exog
            As in `fit`.
        sample_weight : array-like of shape (n_new,), optional
            The weight of each row.

        Returns
        -------
        r2 : float
            The mean over the responses. For curves, the R² over all samples,
            variables and the domain together.
        """
        tracker, reader = self._fitted, self._reader
        (x, extra), observed = reader.read_regressors(X, exog), reader.read_responses(y)
        weights = paired_weights(x, observed, sample_weight=sample_weight)
        data = reader.rows(x, observed, extra)
        predicted, scores = tracker.model.predict(data), []
        if reader.y.domains:
            scores += [
                explained_share(reader.y.compare(observed, predicted), weights)
            ] * len(reader.y.curve_names)
        for column in range(reader.y.scalars.start, reader.y.n_columns):
            if (seen := ~np.isnan(data.y[:, column])).any():
                pair = data.y[seen, column], predicted[seen, column]
                scores.append(r2_score(*pair, sample_weight=weights[seen]))
        return float(np.mean(scores))

    def _check_parameters(self) -> list[int]:
        """Check the parameters, and return the ranks asked for: none for "auto"."""
        check_choice(self.model, "model", ["auto", *LOW_RANK, "full"])
        check_choice(self.origin, "origin", ["auto", "zero", "mean", "free"])
        check_choice(
            self.noise_covariance, "noise_covariance", ["auto", "full", "diagonal"]
        )
        if not self.fit_intercept and self.origin not in ("auto", "zero"):
            raise ValueError(f"origin={self.origin!r} needs fit_intercept=True.")
        for name in "x_components", "y_components":
            if getattr(self, name) != "auto":
                check_scalar(getattr(self, name), name, Integral, min_val=1)
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=0)
        ranks = read_counts(self.rank, "rank") or []
        if self.model == "full" and (ranks or self.init):
            raise ValueError("model='full' has no rank or init. Leave them out.")
        if self.init is not None:
            check_scalar(self.init, "init", Mapping)
        if self.init and len(ranks) != 1:
            raise ValueError("init holds starting values for one rank. Set rank to it.")
        return ranks
