"""Figures of a time-varying model."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from .._core.canvas import band_label, figure_and_axes, literal
from .._core.estimators import last_input, last_step
from .._core.names import find
from .._data.differences import squared_errors
from .._time_varying.results import Kind
from ._kinds import TIME_VARYING

_N_PATHS = 4


def plot_coefficient_paths(
    model: Any,
    pairs: Sequence[tuple[Hashable, Hashable]] | None = None,
    *,
    kind: Kind = "smoothed",
    level: float | None = 0.9,
    x_point: float | None = None,
    y_point: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw entries of the coefficient matrix over time, with their bands.

    Parameters
    ----------
    model : TimeVaryingReducedRankRegression
        A fitted model.
    pairs : sequence of (response, predictor), optional
        The entries, by name or position. The default is the four that move most, next
        to the width of their bands.
    kind : {"predicted", "filtered", "smoothed"}, default="smoothed"
        Estimate each time from the rows before it, the rows up to it, or all rows.
    level : float or None, default=0.9
        The level of the pointwise bands. None leaves them out.
    x_point, y_point : float, optional
        For curves, the point (s, t) of the surfaces. The default is the middle.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    figure : Figure

    Examples
    --------
    >>> from skfda_nrrr import TimeVaryingReducedRankRegression
    >>> from skfda_nrrr.datasets import make_time_varying_regression
    >>> X, y, _ = make_time_varying_regression(random_state=0)
    >>> model = TimeVaryingReducedRankRegression(rank=2).fit(X, y)
    >>> len(plot_coefficient_paths(model, [("y0", "x1")]).axes[0].lines)
    1
    """
    lower, upper = last_step(model, TIME_VARYING).coefficient_band(
        kind,
        level=0.9 if level is None else level,
        x_point=x_point,
        y_point=y_point,
        as_frame=True,
    )
    paths = (lower + upper) / 2
    if pairs is None:
        movement = ((paths.max() - paths.min()) / (upper - lower).mean()).to_numpy()
        columns = np.sort(np.argsort(-movement, kind="stable")[:_N_PATHS]).tolist()
    else:
        responses, predictors = (paths.columns.unique(side) for side in (0, 1))
        columns = [
            find(response, responses, "response") * len(predictors)
            + find(predictor, predictors, "predictor")
            for response, predictor in pairs
        ]

    figure, ax = figure_and_axes(ax)
    times, lines = _time_axis(ax, paths.index), []
    for column in columns:
        label = literal("{} on {}".format(*paths.columns[column]))
        lines += ax.plot(times, paths.iloc[:, column].to_numpy(), label=label)
        if level is not None:
            bounds = lower.iloc[:, column], upper.iloc[:, column]
            ax.fill_between(
                times, *bounds, color=lines[-1].get_color(), alpha=0.2, lw=0
            )
    band = "" if level is None else f", with {band_label(level, False)}"
    ax.set_ylabel(f"{kind.capitalize()} coefficient{band}")
    _legend(ax, lines)
    return figure


def plot_log_likelihood(model: Any, *, ax: Axes | None = None) -> Figure:
    """Draw the log-likelihood at each iteration of EM, for the chosen rank.

    Parameters
    ----------
    model : TimeVaryingReducedRankRegression
        A fitted model.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    figure : Figure

    Examples
    --------
    >>> from skfda_nrrr import TimeVaryingReducedRankRegression
    >>> from skfda_nrrr.datasets import make_time_varying_regression
    >>> X, y, _ = make_time_varying_regression(random_state=0)
    >>> model = TimeVaryingReducedRankRegression(rank=2).fit(X, y)
    >>> plot_log_likelihood(model).axes[0].get_title()
    'Rank 2, converged'
    """
    model = last_step(model, TIME_VARYING)
    figure, ax = figure_and_axes(ax)
    ax.plot(model.log_likelihood_path_, marker=".")
    outcome = "converged" if model.converged_ else "not converged"
    ax.set(xlabel="Iteration", ylabel="Log-likelihood")
    ax.set_title(f"Rank {model.rank_}, {outcome}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def plot_cumulative_errors(
    model: Any,
    X: Any,
    y: Any,
    exog: Any = None,
    *,
    others: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw the running total of the squared errors of one-step forecasts.

    Errors are summed over the responses, and integrated along curves. A missing row
    adds nothing.

    Parameters
    ----------
    model : TimeVaryingReducedRankRegression
        A fitted model.
    X, y, exog
        The rows that follow those it has seen, as in `predict_one_step`.
    others : dict, optional
        Other forecasts of `y` to draw, by label.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    figure : Figure

    Examples
    --------
    >>> from skfda_nrrr import TimeVaryingReducedRankRegression
    >>> from skfda_nrrr.datasets import make_time_varying_regression
    >>> X, y, _ = make_time_varying_regression(150, random_state=0)
    >>> model = TimeVaryingReducedRankRegression(rank=2).fit(X[:100], y[:100])
    >>> frozen = {"Last state": model.predict(X[100:])}
    >>> figure = plot_cumulative_errors(model, X[100:], y[100:], others=frozen)
    >>> len(figure.axes[0].lines)
    2
    """
    own = last_step(model, TIME_VARYING).predict_one_step(last_input(model, X), y, exog)
    forecasts = [("Time-varying, one step", own), *(others or {}).items()]
    totals = [np.cumsum(squared_errors(y, one, repr(name))) for name, one in forecasts]
    figure, ax = figure_and_axes(ax)
    is_pandas = isinstance(y, pd.DataFrame | pd.Series)
    times, lines = _time_axis(ax, y.index if is_pandas else pd.RangeIndex(len(y))), []
    for (label, _), total in zip(forecasts, totals, strict=True):
        lines += ax.plot(times, total, label=literal(label))
    ax.set_ylabel("Cumulative squared error")
    _legend(ax, lines)
    return figure


def _time_axis(ax: Axes, index: pd.Index) -> Any:
    """Label the axis, and return dates or numbers for it."""
    ax.set_xlabel("Time" if index.name is None else literal(index.name))
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex):
        locator = AutoDateLocator(tz=index.tz)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=index.tz))
        return index
    if pd.api.types.is_numeric_dtype(index) and index.is_monotonic_increasing:
        return index.to_numpy()
    return np.arange(len(index))


def _legend(ax: Axes, lines: list[Line2D]) -> None:
    # Given no handles, matplotlib hides the labels that start with an underscore.
    ax.legend(lines, [str(line.get_label()) for line in lines])
