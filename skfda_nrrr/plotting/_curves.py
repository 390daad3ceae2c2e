"""Predicted and residual curves."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from skfda.representation import FData

from .._core.canvas import Ticks, band_label, literal, panels, relabel
from .._core.estimators import last_input, last_step
from .._core.memory import random_subset
from .._core.names import find
from .._core.parameters import listed
from .._data.curves import SampledCurves
from .._data.differences import Comparison
from .._data.images import Images
from .._data.inputs import Input, read_input, take_samples
from .._data.samples import check_paired
from ._images import plot_images
from ._kinds import GENERAL, NESTED, TIME_VARYING

MOST_CURVES = 60
_MOST_RESPONSES = 20


def plot_prediction(
    model: Any,
    X: Any,
    y: FData | None = None,
    sample: int = 0,
    *,
    responses: Sequence[int | str] | None = None,
    level: float | None = 0.9,
    simultaneous: bool = False,
    t_ticks: Ticks = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw one sample's predicted curves, their band, and the observed ones.

    Parameters
    ----------
    model : estimator
        A model fitted to curves.
    X, y
        The predictors and, optionally, the observed responses.
    sample : int, default=0
        The sample to draw.
    responses : sequence of int or str, default=None
        The responses that get a panel; by default, the first 20.
    level : float or None, default=0.9
        The level of the prediction band, or None for no band. A time-varying model
        draws none, nor do images.
    simultaneous : bool, default=False
        Draw the band that holds all curves at once, not the one that holds each point.
    {t_ticks}
    {axes}

    Returns
    -------
    figure : Figure
    """
    model, X = last_step(model, NESTED, GENERAL, TIME_VARYING), last_input(model, X)
    if y is not None:
        is_general = isinstance(model, GENERAL)
        x = model._read_predictors(X) if is_general else read_input(X, "X", images=True)
        check_paired(x, _read_response(y))
    level = None if isinstance(model, TIME_VARYING) else level
    shown, one = _chosen(model, responses), take_samples(X, np.array([sample]))
    predicted = sampled(model.predict(one))
    observed = None if y is None else sampled(take_samples(y, np.array([sample])))
    if isinstance(predicted, Images):
        kinds: Any = {"predicted": predicted} | (
            {"observed": observed} if observed else {}
        )
        titled = [
            (f"{name}, {kind}", kinds_of_curve, kinds_of_curve.values[0, :, k])
            for k, name in shown.items()
            for kind, kinds_of_curve in kinds.items()
        ]
        return plot_images(titled, ax, len(kinds))
    band = (
        None
        if level is None
        else model.predict_band(one, level, predicted.points, simultaneous)
    )
    figure, axes = panels(ax, len(shown))
    for panel, k in zip(axes, shown, strict=True):
        if band is not None:
            limits = (limit.data_matrix[0, :, k] for limit in band)
            panel.fill_between(
                predicted.points,
                *limits,
                alpha=0.2,
                linewidth=0,
                label=band_label(level, simultaneous),
            )
        draw_samples(panel, predicted, k, ["C0"], label="Predicted")
        if observed is not None:
            draw_samples(
                panel,
                observed,
                k,
                ["k"],
                linewidth=0.8,
                marker=".",
                markersize=2,
                label="Observed",
            )
        label_panel(panel, shown[k], predicted.argument_name or "t", t_ticks)
    if ax is None:
        figure.legend(
            *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3
        )
    else:
        axes[0].legend(fontsize="small")
    return figure


def plot_residuals(
    model: Any,
    X: Any,
    y: FData,
    *,
    responses: Sequence[int | str] | None = None,
    t_ticks: Ticks = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw up to 60 observed less predicted curves or, of images, their RMSE.

    Parameters
    ----------
    model : estimator
        A model fitted to curves.
    X, y
        The predictors and the observed responses.
    responses : sequence of int or str, default=None
        The responses that get a panel; by default, the first 20.
    {t_ticks}
    {axes}

    Returns
    -------
    figure : Figure
    """
    model, X = last_step(model, NESTED, GENERAL, TIME_VARYING), last_input(model, X)
    shown = _chosen(model, responses)
    predicted = read_input(model.predict(X), "X", images=True)
    check_paired(predicted, _read_response(y))
    comparison = Comparison.of(sampled(y), predicted.curves[None])
    residuals = replace(comparison.observed, values=comparison.errors)
    if isinstance(residuals, Images):
        sizes = np.sqrt(np.mean(residuals.values**2, axis=0))
        titled = [
            (f"{name}, RMSE", residuals, sizes[:, k]) for k, name in shown.items()
        ]
        return plot_images(titled, ax, 1)
    figure, axes = panels(ax, len(shown))
    for panel, k in zip(axes, shown, strict=True):
        draw_samples(panel, residuals, k, ["C0"], alpha=0.3, linewidth=0.7)
        panel.axhline(0, color="k", linewidth=0.8)
        label_panel(panel, shown[k], residuals.argument_name or "t", t_ticks)
    axes[0].set_ylabel("Residual")
    return figure


def _chosen(model: Any, responses: Sequence[int | str] | None) -> dict[int, str]:
    """Return the names of the responses to draw, by their place."""
    design = model._reader.y if isinstance(model, TIME_VARYING) else model._designs.y
    if design.outline.form != "fdata":
        raise ValueError("This draws models whose y was one FData.")
    names = design.curve_names
    keys = range(min(len(names), _MOST_RESPONSES)) if responses is None else responses
    places = [find(key, names, "response") for key in listed(keys)]
    return {place: names[place] for place in places}


def _read_response(y: Any) -> Input:
    return read_input(y, "y", allow_missing=True, images=True)


def sampled(data: Any) -> SampledCurves:
    """Return one FData, which ``set_output`` may have put in a table, at points."""
    (curves,) = _read_response(data).curves.values()
    return curves.sampled(201)


def draw_samples(
    ax: Axes, curves: SampledCurves, variable: int, colours: Any, **style: Any
) -> None:
    few = curves.take(random_subset(np.arange(curves.n_samples), MOST_CURVES))
    samples, index, values = few.flat()
    for sample, colour in zip(range(few.n_samples), cycle(colours)):
        seen = (samples == sample) & ~np.isnan(values[:, variable])
        ax.plot(few.points[index[seen]], values[seen, variable], color=colour, **style)


def label_panel(ax: Axes, title: object, argument: str, ticks: Ticks) -> None:
    ax.set(title=literal(title), xlabel=literal(argument))
    ax.margins(x=0)
    relabel(ax.xaxis, ticks)
