"""Forecasts from every origin in turn, beside what happened."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from skfda import FDataGrid

from .._core.canvas import panels
from .._core.memory import in_batches
from .._core.messages import progress_bar
from .._core.typing import Floats
from .._time_varying.inputs import TimeRows
from .series import Origins, Series, carried
from .stages import Outlook


@dataclass(frozen=True, eq=False)
class Backtest:
    """The result of :meth:`CurveForecaster.backtest`.

    Attributes
    ----------
    forecasts : dict
        For each step ahead, an FDataGrid with a curve for each origin, named for the
        time that it forecasts.
    errors : DataFrame
        A row for each step ahead, over all observed values in y's units: ``rmse``,
        ``mae``, the bands' ``coverage``, and the errors of the last curve
        (``rmse_naive``) and of the last one in the same phase (``rmse_seasonal``).
    level : float
        That of the bands.
    """

    forecasts: dict[int, FDataGrid] = field(repr=False)
    errors: pd.DataFrame
    level: float

    def plot(self, *, ax: Axes | Sequence[Axes] | None = None) -> Figure:
        """Draw the errors and the coverage against the steps ahead.

        Parameters
        ----------
        ax : Axes or a pair of them, default=None
            Where to draw.
        """
        figure, (left, right) = panels(ax, 2, (4.0, 3.4))
        names = {"rmse": "Forecast", "rmse_naive": "Naive", "rmse_seasonal": "Seasonal"}
        for (column, name), style in zip(
            names.items(), ["o-", ".--", ".:"], strict=True
        ):
            if name != "Seasonal" or not self.errors[column].equals(
                self.errors["rmse_naive"]
            ):
                left.plot(self.errors[column], style, label=name)
        left.set_ylim(bottom=0)
        left.legend(fontsize="small")
        right.plot(self.errors["coverage"], "o-")
        right.axhline(self.level, color="0.4", linestyle="--", linewidth=0.8)
        right.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        right.set_ylim(min(self.level - 0.2, self.errors["coverage"].min() - 0.02), 1)
        labels = "Root mean squared error", f"Coverage of the {self.level:.0%} band"
        for panel, label in zip((left, right), labels, strict=True):
            panel.set(xlabel="Steps ahead", ylabel=label)
            panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        return figure


def run_backtest(
    series: Series, rows: TimeRows, horizon: int, level: float, verbose: bool | None
) -> tuple[Floats, pd.DataFrame]:
    """Return the (origins, steps, variables, points) forecasts, and their errors.
    `series` has seen the first of the rows.
    """
    (y, observed), start = series.values(rows), series.n_rows
    stages, steps = series.reach(horizon), np.arange(horizon)
    n_origins, parts = len(y) - start - horizon + 1, []
    with progress_bar(verbose, "Back-testing", "origins", n_origins) as bar:
        for batch in in_batches(n_origins, stages[-1].width):
            now = start + np.arange(batch.start, batch.stop)
            first = [stage.latest for stage in stages], series.origins
            later, regressed = series.after(rows.take(now))
            # A row is forecast from the state after the one before it.
            outlooks = list(map(Outlook._make, map(_shifted, first[0], later)))
            origins = Origins._make(_shifted(first[1], series.origins))
            places = np.arange(now[0], now[-1] + horizon)
            base = series.baseline(rows.x[places], places)[
                now[:, None] - now[0] + steps
            ]
            parts.append(series.forecasts(outlooks, origins, base, regressed, level))
            bar.update(len(now))
    forecasts, lower, upper = map(np.concatenate, zip(*parts, strict=True))

    origin, season = start + np.arange(n_origins)[:, None], series.season
    known, truth = carried(y, y[0])[0], observed[origin + steps]
    held = np.where(np.isnan(truth), np.nan, (lower <= truth) & (truth <= upper))
    losses = {
        "rmse": (truth - forecasts) ** 2,
        "mae": np.abs(truth - forecasts),
        "coverage": held,
        "rmse_naive": (truth - known[origin - 1]) ** 2,
        "rmse_seasonal": (truth - known[origin - season + steps % season]) ** 2,
    }
    means = {
        name: np.nanmean(values, axis=(0, 2, 3)) ** (0.5 if "rmse" in name else 1)
        for name, values in losses.items()
    }
    return forecasts, pd.DataFrame(means, pd.Index(steps + 1, name="step"))


def _shifted(before: tuple[Any, ...], after: tuple[Any, ...]) -> list[Any]:
    return [
        np.concatenate([a[-1:], b[:-1]]) for a, b in zip(before, after, strict=True)
    ]
