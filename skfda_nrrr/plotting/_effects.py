"""The effects of a general model."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._core.canvas import (
    Ticks,
    band_label,
    diverging,
    keep_in_view,
    literal,
    panels,
    relabel,
)
from .._core.estimators import last_step
from .._core.names import find
from .._core.parameters import listed
from .._core.typing import Floats
from .._general.contrasts import Contrasts
from .._general.report import POINTWISE_KINDS, references
from .._glm.formula_terms import InteractionTerm, ModifiedTerm
from ._kinds import GENERAL

_MOST_PANELS, _TITLE_LETTERS = 40, 28


def plot_effects(
    model: Any,
    response: int | str = 0,
    *,
    predictors: Sequence[int | str] | None = None,
    level: float = 0.95,
    simultaneous: bool = False,
    standardize: bool = True,
    t_ticks: Ticks = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw every effect on one response, with its band.

    Curves share one vertical scale and surfaces one colour scale. A surface is outlined
    where its band excludes zero. For a nonlinear fit, each predictor also gets a panel
    of the response against its value. An interaction's panel shows its test.

    Parameters
    ----------
    model : FunctionOnFunctionRegression
        A fitted model.
    {response}
    predictors : sequence of int or str, default=None
        The predictors or levels to draw, up to 40 effects; by default, all.
    {level}
    simultaneous : bool, default=False
        Draw bands that hold each whole effect, not each point.
    standardize : bool, default=True
        Show the effect of one standard deviation of each predictor, in the response's
        units. Levels and flags are shown as they are. False gives the raw coefficients.
    t_ticks : dict or callable, default=None
        Tick labels by position, or a function from a position to its label.
    {axes}

    Returns
    -------
    figure : Figure
    """
    model = last_step(model, GENERAL)
    design, contrasts = model._designs.x, Contrasts(model._model)
    keys = range(len(design.names)) if predictors is None else listed(predictors)
    shown = [place for key in keys for place in design.places(key, "predictor")]
    effects = [(place, kind) for place in shown for kind in model._kinds(place)]
    with_hinges = {
        t.variables[0]
        for t in model._model.features.terms
        if t.hinges or (t.wiggles.any() and len(t.variables) == 1)
    }
    bent = [place for place in shown if place in with_hinges]
    interactions = [
        str(t.name)
        for t in model._model.features.linear.terms
        if isinstance(t, InteractionTerm | ModifiedTerm)
        and t.kind in POINTWISE_KINDS
        and set(t.variables) <= set(shown)
    ]
    if (n_panels := len(effects) + len(bent) + len(interactions)) > _MOST_PANELS:
        raise ValueError(
            f"There are over {_MOST_PANELS} effects. Name some predictors or levels, "
            f"as in predictors={[design.names[place] for place in shown[:2]]}."
        )
    figure, axes = panels(ax, n_panels, (3.3, 2.7))
    for name in interactions[::-1]:
        test = model.term_test(name)[response]
        test.plot(level, ax=(panel := axes.pop()))
        relabel(panel.xaxis, t_ticks)

    against = {
        place: f" − {level}"
        for column, level in references(model._designs).items()
        for place in design.places(column, "predictor")
    }
    curves, surfaces, estimates, limits = [], [], [], []
    for panel, (place, kind) in zip(axes, effects, strict=False):
        band = model.effect_band(place, response, kind, level, simultaneous)
        size = contrasts.typical_change(place) if standardize else 1.0
        points, names = band[0].grid_points, list(map(literal, band[0].argument_names))
        if standardize and len(points) == 2:
            size *= np.ptp(points[0])
        lower, upper = (size * limit.data_matrix[0, ..., 0] for limit in band)
        effect = (
            size * model.effect(place, response, kind)(points, grid=True)[0, ..., 0]
        )
        title = literal(f"{design.names[place]}{against.get(place, '')}")
        title += f", {kind}" * (kind != "scalar")
        panel.set(title=textwrap.fill(title, _TITLE_LETTERS), xlabel=names[0])
        if len(points) == 2:
            surfaces.append((panel, points, effect, lower, upper))
            panel.set(xlabel=f"{names[0]} (predictor)", ylabel=f"{names[1]} (response)")
            relabel(panel.yaxis, t_ticks)
            continue
        panel.fill_between(points[0], lower, upper, alpha=0.25, linewidth=0)
        panel.plot(points[0], effect)
        panel.axhline(0, color="0.4", linewidth=0.8)
        panel.margins(x=0)
        relabel(panel.xaxis, t_ticks)
        curves.append(panel)
        estimates += [effect, 0 * effect]
        limits += [lower, upper]
    for panel in curves:
        keep_in_view(panel, [np.hstack(estimates)], limits)
    _share_range(curves)
    draw_surfaces(figure, surfaces)
    for panel, place in zip(axes[len(effects) :], bent, strict=True):
        band = model.partial_effect_band(
            place, response, level=level, simultaneous=simultaneous
        )
        _draw_partial(panel, model.partial_effect(place, response), band)
    _share_range(axes[len(effects) :])
    if ax is None:
        name = literal(model.y_names_[find(response, model.y_names_, "response")])
        per = " of one standard deviation, or of a level," * standardize
        figure.suptitle(
            f"Effects{per} on {name}\n{band_label(level, simultaneous)}s", size="medium"
        )
    return figure


def _share_range(axes: Sequence[Axes]) -> None:
    limits = [panel.get_ylim() for panel in axes]
    for panel in axes:
        panel.set_ylim(np.min(limits), np.max(limits))


def draw_surfaces(
    figure: Figure, surfaces: list[tuple[Axes, Any, Floats, Floats, Floats]]
) -> None:
    """Draw estimates, outlined where their bands exclude zero."""
    for panel, points, centre, lower, upper in surfaces:
        colours = diverging(
            np.array([np.abs(surface[2]).max() for surface in surfaces])
        )
        image = panel.pcolormesh(
            *points, centre.T, shading="gouraud", rasterized=True, **colours
        )
        if (is_clear := (lower > 0) | (upper < 0)).any():
            panel.contour(*points, 1.0 * is_clear.T, [0.5], colors="k", linewidths=0.6)
        figure.colorbar(image, ax=panel)


def _draw_partial(panel: Axes, effect: Any, band: Sequence[Any]) -> None:
    (values, points), means = effect.grid_points, effect.data_matrix[0, ..., 0]
    name, argument = map(literal, effect.argument_names)
    for k in (np.array([0.2, 0.5, 0.8]) * len(points)).astype(int):
        label = f"{argument} = {points[k]:.3g}"
        (line,) = panel.plot(values, means[:, k], linewidth=1, label=label)
        limits = (limit.data_matrix[0, :, k, 0] for limit in band)
        panel.fill_between(
            values, *limits, color=line.get_color(), alpha=0.2, linewidth=0
        )
    panel.plot(values, means.mean(axis=1), color="k", label="mean")
    panel.set(title=f"Response against {name}", xlabel=name)
    panel.margins(y=0.15)
    panel.legend(fontsize="xx-small", ncols=2, frameon=False)
