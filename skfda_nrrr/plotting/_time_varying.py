"""Figures of a time-varying model."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from .._core.canvas import band_label, figure_and_axes, literal, panels
from .._core.estimators import last_input, last_step
from .._core.names import find
from .._data.design import Design
from .._data.differences import squared_errors
from .._data.reading import row_labels
from .._data.times import as_dates
from .._time_varying.results import Kind
from ._kinds import TIME_VARYING

_N_PATHS = 4


def plot_coefficient_paths(
    model: Any,
    pairs: Sequence[tuple[Hashable, Hashable]] | None = None,
    *,
    kind: Kind = "smoothed",
    level: float | None = 0.9,
    x_point: float | str | None = None,
    y_point: float | str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw entries of the coefficient matrix over time, with their bands.

    Each entry gets a panel, whose title names its point (s, t) on any curves. Without
    curves, entries share one if `pairs` or `ax` is given.

    Parameters
    ----------
    model : TimeVaryingReducedRankRegression
        A fitted model.
    pairs : sequence of (response, predictor), optional
        The entries, by name or position. The default is the four that are largest next
        to the width of their bands. Levels and flags come after other clear effects.
    {kind}
    level : float or None, default=0.9
        The level of the pointwise bands. None leaves them out.
    x_point, y_point : float or "total", optional
        For curves, the point (s, t) of the surfaces. The default is the middle.
        "total" integrates over the domain.
    {ax}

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
    model = last_step(model, TIME_VARYING)
    lower, upper = model.coefficient_band(
        kind,
        level=0.9 if level is None else level,
        x_point=x_point,
        y_point=y_point,
        as_frame=True,
    )
    paths = (lower + upper) / 2
    if pairs is None:
        sizes = (paths.abs().mean() / (upper - lower).mean()).to_numpy()
        x = model._reader.x
        names = [*np.compress(x.covariates.is_level, x.scalars.names), *x.outline.flags]
        is_level = paths.columns.get_level_values(1).isin(list(map(str, names)))
        is_clear = sizes > 0.5  # The band excludes zero at a usual time.
        order = np.lexsort([-sizes, is_level | ~is_clear])
        columns = np.sort(order[:_N_PATHS]).tolist()
    else:
        responses, predictors = (paths.columns.unique(side) for side in (0, 1))
        columns = [
            find(response, responses, "response") * len(predictors)
            + find(predictor, predictors, "predictor")
            for response, predictor in pairs
        ]

    reader = model._reader
    band = "" if level is None else f"\nwith {band_label(level, False)}"
    has_curves = bool(reader.x.domains or reader.y.domains)
    if are_apart := has_curves or (pairs is None and ax is None):
        figure, axes = panels(ax, len(columns), (4.2, 2.6), min(len(columns), 2))
    else:
        figure, (panel,) = panels(ax, 1, (6.4, 4.2))
        axes = [panel] * len(columns)
    labels = product(
        _at_points(reader.y, y_point, "y_point", "t"),
        _at_points(reader.x, x_point, "x_point", "s"),
    )
    names = [literal(f"{to} on {of}") for to, of in labels]
    for panel, column in zip(axes, columns, strict=True):
        times, values = _time_axis(panel, paths.index), paths.iloc[:, column].to_numpy()
        (line,) = panel.plot(times, values, label=names[column])
        if level is not None:
            bounds = lower.iloc[:, column], upper.iloc[:, column]
            panel.fill_between(times, *bounds, color=line.get_color(), alpha=0.2, lw=0)
        panel.set_ylabel(f"{kind.capitalize()} coefficient{band}")
        if are_apart:
            panel.set_title(names[column].replace(" on ", "\non ", 1), size="medium")
    if not are_apart:
        _legend(axes[0], axes[0].lines[-len(columns) :])
    return figure


def _at_points(
    design: Design, point: float | str | None, name: str, letter: str
) -> list[str]:
    """Name the variables, each curve with the point at which it is read."""
    if isinstance(point, str):
        return [
            f"{curve} in total" for curve in design.curve_names
        ] + design.covariate_names
    pairs = zip(design.domains, design.probed_points(point, name), strict=True)
    return [
        f"{variable} at {block.arguments(letter)[0]} = {at:.4g}"
        for block, at in pairs
        for variable in block.names
    ] + design.covariate_names


def plot_log_likelihood(model: Any, *, ax: Axes | None = None) -> Figure:
    """Draw the log-likelihood at each iteration of EM, for the chosen rank.

    The full model has no EM. For it, this draws the filters' one-step errors.

    Parameters
    ----------
    model : TimeVaryingReducedRankRegression
        A fitted model.
    {ax}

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
    if model.model_ == "full":
        return draw_filters(model.selection_results_, ax)
    figure, ax = figure_and_axes(ax)
    ax.plot(model.log_likelihood_path_, marker=".")
    outcome = "converged" if model.converged_ else "not converged"
    ax.set(xlabel="Iteration", ylabel="Log-likelihood")
    ax.set_title(f"Rank {model.rank_}, {outcome}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def draw_filters(results: pd.DataFrame, ax: Axes | Sequence[Axes] | None) -> Figure:
    """Draw each kind of filter's one-step error against its rate of drift."""
    figure, (panel,) = panels(ax, 1, (6.4, 4.2))
    for (scale, effects), filters in results.groupby(["scale", "effects"], sort=False):
        label = effects if scale == "plain" else f"{effects}, on {scale}"
        panel.plot(filters.groupby("drift")["score"].mean(), ".-", label=label)
    panel.set_xscale("symlog", linthresh=1e-4, linscale=0.5)
    panel.set(
        xlim=(-2e-5, None),
        ylim=(0, min(panel.get_ylim()[1], 4 * results["score"].min()) or None),
        xlabel="Drift: a step's variance over the noise's",
        ylabel="One-step squared error, over y's variance",
    )
    panel.legend(fontsize="small")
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
    {ax}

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
    one_step = last_step(model, TIME_VARYING).predict_one_step(
        last_input(model, X), y, exog
    )
    forecasts = [("Time-varying, one step", one_step), *(others or {}).items()]
    totals = [np.cumsum(squared_errors(y, one, repr(name))) for name, one in forecasts]
    figure, ax = figure_and_axes(ax)
    labels = row_labels(y)
    times = _time_axis(ax, pd.RangeIndex(len(y)) if labels is None else labels)
    lines = []
    for (label, _), total in zip(forecasts, totals, strict=True):
        lines += ax.plot(times, total, label=literal(label))
    ax.set_ylabel("Cumulative squared error")
    _legend(ax, lines)
    return figure


def _time_axis(ax: Axes, index: pd.Index) -> Any:
    """Label the axis, and return dates or numbers for it."""
    ax.set_xlabel("Time" if index.name is None else literal(index.name))
    if index.dtype.kind != "m" and (dates := as_dates(index)) is not None:
        index = dates
        locator = AutoDateLocator(index.tz, minticks=3, maxticks=7)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=index.tz))
        return index
    if pd.api.types.is_numeric_dtype(index) and index.is_monotonic_increasing:
        return index.to_numpy()
    return np.arange(len(index))


def _legend(ax: Axes, lines: Sequence[Line2D]) -> None:
    # Given no handles, matplotlib hides the labels that start with an underscore.
    ax.legend(lines, [str(line.get_label()) for line in lines])
