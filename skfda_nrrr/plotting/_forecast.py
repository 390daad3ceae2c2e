"""A series' last curves, and its next ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._core.canvas import band_label, legend_below, literal, panels
from .._core.estimators import last_step
from .._forecasting.estimator import CurveForecaster

_MOST_TICKS = 14


def plot_forecast(
    model: Any,
    horizon: int,
    X: Any = None,
    *,
    level: float = 0.9,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw the last curves and the forecast with its band, end to end in time.

    Each variable has a panel. As many curves are shown as are forecast, up to 14.

    Parameters
    ----------
    model : CurveForecaster
        A fitted model.
    horizon, X, level
        As in :meth:`~skfda_nrrr.CurveForecaster.forecast_band`.
    {axes}

    Returns
    -------
    figure : Figure
    """
    model = last_step(model, CurveForecaster)
    forecast, band = model.forecast(horizon, X), model.forecast_band(horizon, X, level)
    recent, points = model._recent[-horizon:], forecast.grid_points[0]
    start, stop = forecast.domain_range[0]
    steps = np.arange(-len(recent), horizon)
    # A NaN after each curve parts it from the next.
    at = steps[:, None] + np.append((points - start) / (stop - start), np.nan)
    labels = model._calendar.labels(model._series.n_rows + steps)
    names = [f"{k + 1:+d}" for k in steps] if labels is None else labels.astype(str)
    ticks = slice(None, None, -(-len(steps) // _MOST_TICKS))
    figure, axes = panels(ax, forecast.dim_codomain, (10, 2.6), n_columns=1)
    for k, (panel, name) in enumerate(zip(axes, model._reader.y.names, strict=True)):
        parts = recent[:, k], *(one.data_matrix[..., k] for one in (forecast, *band))
        past, centre, lower, upper = (
            np.pad(part, [(0, 0), (0, 1)], constant_values=np.nan).ravel()
            for part in parts
        )
        ahead = at[len(recent) :].ravel()
        panel.plot(at[: len(recent)].ravel(), past, "k", linewidth=1, label="Observed")
        panel.plot(ahead, centre, "C0", label="Forecast")
        panel.fill_between(
            ahead, lower, upper, alpha=0.25, label=band_label(level, False)
        )
        panel.set_xticks(steps[ticks], names[ticks], rotation=30, ha="right")
        panel.set(ylabel=literal(name), xlim=(steps[0], horizon))
    axes[-1].set_xlabel("Steps ahead" if labels is None else "")
    legend_below(axes, ax is None)
    return figure
