"""The figures of a designed study."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from .._core.canvas import (
    Ticks,
    band_label,
    figure_and_axes,
    keep_in_view,
    legend_below,
    literal,
    panels,
    relabel,
)
from .._core.estimators import last_step
from .._core.scaling import reciprocal
from .._core.threads import single_blas_thread
from .._core.typing import Floats
from .._general.model import Model
from ._kinds import GENERAL

_MOST_LINES, _MOST_CURVES, _MOST_DOTS = 12, 100, 5000


def plot_means(
    model: Any,
    factor: Hashable,
    response: int | str = 0,
    *,
    at: Mapping[Hashable, Any] | None = None,
    values: Sequence[Any] | None = None,
    level: float = 0.95,
    simultaneous: bool = False,
    t_ticks: Ticks = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw the mean curve at each level of a factor, with its band.

    Bands that overlap do not show that two levels are alike, least of all within
    subjects. For that, draw their contrast.

    Parameters
    ----------
    model : FunctionOnFunctionRegression
        A fitted model.
    factor : str
        The column.
    {response}
    at : dict, default=None
        Settings of other predictors, as in ``mean_curve``.
    values : sequence, default=None
        The levels or numbers to draw; by default, all that the column has.
    {level}
    simultaneous : bool, default=False
        Draw bands that hold each whole curve, not each point.
    {t_ticks}
    {ax}

    Returns
    -------
    figure : Figure
    """
    model = last_step(model, GENERAL)
    values = model._levels(factor) if values is None else list(values)
    if not 0 < len(values) <= _MOST_LINES:
        raise ValueError(f"Name 1 to {_MOST_LINES} values of {factor!r} to draw.")
    means = [
        model.mean_curve({**(at or {}), factor: curve})[response] for curve in values
    ]
    figure, panel = figure_and_axes(ax)
    lines, bands = [], []
    for value, mean in zip(values, means, strict=True):
        points = (curve := mean.estimate).grid_points[0]
        lines += panel.plot(points, curve.data_matrix.ravel(), label=literal(value))
        limits = [limit.data_matrix.ravel() for limit in mean.band(level, simultaneous)]
        bands += limits
        colour = lines[-1].get_color()
        panel.fill_between(points, *limits, color=colour, alpha=0.2, linewidth=0)
    keep_in_view(panel, [np.asarray(line.get_ydata()) for line in lines], bands)
    legend_below([panel], ax is None, lines, title=literal(factor))
    panel.set(
        xlabel=literal(curve.argument_names[0] or "t"),
        ylabel=literal(model.y_names_[model._response_index(response)]),
    )
    panel.set_title(f"{band_label(level, simultaneous)}s", size="medium")
    panel.margins(x=0)
    relabel(panel.xaxis, t_ticks)
    return figure


def plot_diagnostics(
    model: Any, response: int | str = 0, *, ax: Axes | Sequence[Axes] | None = None
) -> Figure:
    """Draw four checks of the training residuals, less the groups' own curves.

    They are: some residual curves; the residuals' size against the fitted value; their
    quantiles against the normal law's; and the size of each sample's, in the order of
    the rows, with the largest named. All but the first are in units of the standard
    deviation at each t. Counts and events get Pearson's residuals.

    Parameters
    ----------
    model : FunctionOnFunctionRegression
        A fitted model.
    {response}
    ax : Axes or a sequence of four, default=None
        Where to draw.

    Returns
    -------
    figure : Figure
    """
    model = last_step(model, GENERAL)
    with single_blas_thread():
        samples, t, fitted, errors, standard = _conditional(
            model._model, model._response_index(response)
        )
    figure, (curves, spread, normal, sizes) = panels(ax, 4, (4.0, 3.0), 2)
    random, n_samples = np.random.default_rng(0), len(model._model.x)
    for sample in random.permutation(n_samples)[:_MOST_CURVES]:
        observed = np.flatnonzero(samples == sample)
        observed = observed[np.argsort(t[observed])]
        curves.plot(
            t[observed], errors[observed], color="C0", alpha=0.25, linewidth=0.7
        )
    argument = model._reader.response.projection.like.argument_name
    curves.set(xlabel=literal(argument or "t"), ylabel="residual")
    few = random.choice(len(t), min(len(t), _MOST_DOTS), replace=False)
    spread.plot(
        fitted[few], standard[few], ".", markersize=2, alpha=0.3, rasterized=True
    )
    spread.set(xlabel="fitted value", ylabel="standardised residual")
    for panel in curves, spread:
        panel.axhline(0, color="0.3", linewidth=0.8)
    stats.probplot(standard[few], plot=normal, fit=False)
    normal.lines[-1].set(markersize=2, color="C0", rasterized=True)
    normal.axline((0, 0), slope=1, color="0.3", linewidth=0.8)
    normal.set(title="", xlabel="normal quantile", ylabel="standardised residual")
    squares, counts = (np.bincount(samples, w, n_samples) for w in (standard**2, None))
    roots = np.sqrt(squares * reciprocal(counts.astype(float)))
    labels = model._model.x.labels
    sizes.plot(roots, ".", markersize=3, rasterized=True)
    largest = np.argsort(-roots)[:3]
    names = [literal(k if labels is None else labels[k]) for k in largest]
    marks = [
        sizes.plot(k, roots[k], "o", c=f"C{j}")[0] for j, k in enumerate(largest, 1)
    ]
    sizes.legend(marks, names, fontsize="x-small", ncols=3, loc="lower center")
    sizes.set(xlabel="sample", ylabel="root mean square", ylim=(0, None))
    return figure


def _conditional(
    model: Model, response: int
) -> tuple[Any, Floats, Floats, Floats, Floats]:
    """Return each observation's sample, point, fitted mean and residual, and that over
    the standard deviation at its point.
    """
    residuals, table = model.residuals, model.grouping and model.grouping.table
    observed, linear = residuals.observed, residuals.fitted[response]
    y = replace(model.training, observed=observed).responses[response]
    sections, rows = np.nonzero(~np.isnan(y))
    samples, t = observed.samples[rows], observed.points_of(sections, rows)
    fitted = observed.at_samples(model.means(model.base, table)[..., response].T)
    errors = (y - fitted) * reciprocal(np.sqrt(model.family.slope(linear)))
    fitted, errors, bins = fitted[sections, rows], errors[sections, rows], sections
    if observed.is_sparse:
        bins = np.searchsorted(
            np.quantile(t, np.linspace(0, 1, int(np.cbrt(len(t))))[1:-1]), t
        )
    deviations = np.sqrt(
        np.bincount(bins, errors**2) * reciprocal(np.bincount(bins).astype(float))
    )
    return samples, t, fitted, errors, errors * reciprocal(deviations)[bins]
