"""The effects of a general model."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._core.canvas import (
    Ticks,
    band_label,
    diverging,
    keep_in_view,
    legend_below,
    literal,
    panels,
    relabel,
)
from .._core.estimators import last_step
from .._core.names import find
from .._core.parameters import listed
from .._core.threads import single_blas_thread
from .._core.typing import Floats
from .._general.contrasts import Contrasts
from .._general.report import POINTWISE_KINDS, references
from .._general.studies import describe_difference
from .._glm.features import Regressors
from .._glm.formula_terms import InteractionTerm, ModifiedTerm
from .._glm.terms import HistoricalTerm, Term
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

    Curves share one vertical scale. A surface has its own colour scale, and is outlined
    where its band excludes zero. For a nonlinear fit, each predictor also gets a panel
    of the response against its value. A curve is the centre of its band, and is left
    out where the data do not determine it. An interaction is drawn as its differences
    in differences.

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
        units or on the link's scale. A surface is then also multiplied by the length
        that it integrates over. Levels, flags and columns of 0 and 1 are shown as they
        are. False gives the raw coefficients.
    {t_ticks}
    {axes}

    Returns
    -------
    figure : Figure
    """
    model = last_step(model, GENERAL)
    design, contrasts = model._designs.x, Contrasts(model._model)
    keys = range(len(design.names)) if predictors is None else listed(predictors)
    shown = [place for key in keys for place in design.places(key, "predictor")]
    offsets = design.variables[model._model.features.offsets]
    shown = [place for place in shown if predictors is not None or place not in offsets]
    # The mean slope around a cycle says nothing.
    cyclic = [t.variables for t in model._model.features.terms if t.wiggles.all()]
    effects = [
        (k, kind) for k in shown if (k,) not in cyclic for kind in model._kinds(k)
    ]
    with_hinges = {
        t.variables[0]
        for t in model._model.features.terms
        if t.hinges or (t.wiggles.any() and len(t.variables) == 1)
    }
    bent = [place for place in shown if place in with_hinges]
    interactions = [
        found
        for t in model._model.features.linear.terms
        if isinstance(t, InteractionTerm | ModifiedTerm)
        and t.kind in POINTWISE_KINDS
        and set(t.variables) <= set(shown)
        for found in islice(_differences(contrasts, t, standardize), _MOST_PANELS + 1)
    ]
    if (n_panels := len(effects) + len(bent) + len(interactions)) > _MOST_PANELS:
        raise ValueError(
            f"There are over {_MOST_PANELS} effects. Name some predictors or levels, "
            f"as in predictors={[design.names[place] for place in shown[:2]]}."
        )
    figure, axes = panels(ax, n_panels, (3.3, 2.7))
    grid, k = model._model.coefficients.grid, model._response_index(response)
    argument = literal(model._reader.response.projection.like.argument_name or "t")
    lines, surfaces = [], []
    for panel, (place, kind) in zip(axes, effects, strict=False):
        title, size = _step(contrasts, place, standardize)
        title += f", {kind}" * (kind != "scalar")
        if kind in POINTWISE_KINDS:
            lines.append(
                (
                    panel,
                    title,
                    contrasts.of_effect(place, kind).mixed(np.full((1, 1), size)),
                )
            )
            continue
        band = model.effect_band(place, response, kind, level, simultaneous)
        points, names = band[0].grid_points, list(map(literal, band[0].argument_names))
        term, length = contrasts.linear_term(place, kind), np.ptp(points[0])
        if isinstance(term, HistoricalTerm):
            length = min(length, np.ptp(term.lags.domain))
        size *= length if standardize else 1
        effect = model.effect(place, response, kind)(points, grid=True)[0, ..., 0]
        lower, upper = (size * limit.data_matrix[0, ..., 0] for limit in band)
        surfaces.append((panel, points, size * effect, lower, upper))
        _set_title(panel, title)
        panel.set(xlabel=f"{names[0]} (predictor)", ylabel=f"{names[1]} (response)")
        relabel(panel.yaxis, t_ticks)
    lines += [(axes.pop(len(effects)), *found) for found in interactions]
    curves, estimates, limits = [], [], list[Floats]()
    model._check_band(level)
    with single_blas_thread():
        found = (
            model._model.inference.effects(
                k, Regressors.join([line[2] for line in lines])
            )
            if lines
            else []
        )
    for (panel, title, _), estimate in zip(lines, found, strict=True):
        lower, upper = estimate.band(level, simultaneous)
        limits += [lower, upper]
        panel.fill_between(grid, lower, upper, alpha=0.25, linewidth=0)
        panel.plot(grid, estimate.known)
        panel.axhline(0, color="0.4", linewidth=0.8)
        _set_title(
            panel, title + " (undetermined)" * bool(np.isnan(estimate.known).all())
        )
        panel.set(xlabel=argument, xlim=grid[[0, -1]])
        relabel(panel.xaxis, t_ticks)
        curves.append(panel)
        estimates += [estimate.known, 0 * grid]
    for panel in curves:
        keep_in_view(panel, [np.hstack(estimates)], limits)
    _share_range(curves)
    draw_surfaces(figure, surfaces)
    n_values = 11 if model.nonlinear_share_ else 25  # Three hinges need fewer.
    for panel, place in zip(axes[len(effects) :], bent, strict=True):
        band = model.partial_effect_band(place, response, n_values, level, simultaneous)
        _draw_partial(panel, (band[0] + band[1]) / 2, band)
    if bent:
        legend_below(axes[len(effects) :], ax is None)
    _share_range(axes[len(effects) :])
    if ax is None:
        name = literal(model.y_names_[find(response, model.y_names_, "response")])
        if (link := model._model.settings.family.link) != "identity":
            name += f", on the {link} scale"
        figure.suptitle(
            f"Effects on {name}, with {band_label(level, simultaneous)}s", size="medium"
        )
    return figure


def _set_title(panel: Axes, title: str) -> None:
    panel.set_title(textwrap.fill(literal(title), _TITLE_LETTERS), size="medium")


def _step(contrasts: Contrasts, place: int, standardize: bool) -> tuple[str, float]:
    """Return the name and the size of the change that a predictor's effect is for."""
    design = contrasts.features.reader.designs.x
    name = design.names[place]
    for column, first in references(contrasts.features.reader.designs).items():
        if place in (places := design.places(column, "predictor")):
            level = design.covariates.indicated[column][list(places).index(place)]
            return describe_difference({column: level}, {column: first}), 1.0
    if not standardize or contrasts.is_flag(place):
        return str(name), 1.0
    return f"{name}, per SD", contrasts.typical_change(place)


def _differences(
    contrasts: Contrasts, term: Term, standardize: bool
) -> Iterator[tuple[str, Regressors]]:
    """Yield how the effect of an interaction's first predictor changes with a step in
    each of the others: from the first level to another, or about a number's mean.
    """
    model, design = contrasts.model, contrasts.features.reader.designs.x
    columns = {
        len(design.curve_names) + k: c
        for c, places in design.covariates.places
        for k in places
    }
    by_column = groupby(term.variables, lambda place: columns.get(place, place))
    for first, *others in product(*(list(places) for _, places in by_column)):
        names, sizes = zip(
            *(_step(contrasts, k, standardize) for k in (first, *others)), strict=True
        )
        steps = []
        for place, size in zip(others, sizes[1:], strict=True):
            column = columns[place]
            if (indicated := design.covariates.indicated.get(column)) is not None:
                level = indicated[list(design.places(column, "predictor")).index(place)]
                ends = design.covariates.levels[column][0], level
            else:
                mean = (
                    0.5 if contrasts.is_flag(place) else model.x.scalars[column].mean()
                )
                ends = mean - size / 2, mean + size / 2
            steps.append([(column, end) for end in ends])
        corners = [
            Contrasts(model, dict(at)).of_effect(first, term.kind)
            for at in product(*steps)
        ]
        signs = np.prod(
            list(product([-1.0, 1], repeat=len(steps))), axis=1, keepdims=True
        )
        yield (
            " × ".join(f"({name})" for name in names),
            Regressors.join(corners).mixed(sizes[0] * signs),
        )


def _share_range(axes: Sequence[Axes]) -> None:
    limits = [panel.get_ylim() for panel in axes]
    for panel in axes:
        panel.set_ylim(np.min(limits), np.max(limits))


def draw_surfaces(
    figure: Figure, surfaces: list[tuple[Axes, Any, Floats, Floats, Floats]]
) -> None:
    """Draw estimates, outlined where their bands exclude zero."""
    for panel, points, centre, lower, upper in surfaces:
        colours = diverging(centre)
        image = panel.pcolormesh(*points, centre.T, rasterized=True, **colours)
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
