"""Heatmaps of surfaces and loadings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from skfda import FDataBasis

from .._core.estimators import last_step
from .._core.names import latent_names
from .._core.typing import Floats
from ._canvas import Ticks, diverging, figure_and_axes, literal, panels, relabel
from ._kinds import NESTED, TENSOR, TIME_VARYING

_MOST_LABELS = 40  # Beyond this, only some variables are named on an axis.


def plot_surface(
    model: Any,
    response: int | str = 0,
    predictor: int | str = 0,
    latent: str | None = None,
    *,
    s_ticks: Ticks = None,
    t_ticks: Ticks = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw one coefficient surface as a heatmap.

    Parameters
    ----------
    model : NestedReducedRankRegression or TimeVaryingReducedRankRegression
        A fitted model. A time-varying one is drawn at its last row.
    response, predictor, latent
        The surface, as in :meth:`~skfda_nrrr.NestedReducedRankRegression.surface`.
    s_ticks, t_ticks : dict or callable, default=None
        Tick labels by position, or a function from a position to its label.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    figure : Figure
    """
    surface = _surface(
        last_step(model, NESTED, TIME_VARYING), response, predictor, latent
    )
    figure, ax = figure_and_axes(ax, (5.4, 4.4))
    values = _image(surface, 150)
    extent = (*surface.domain_range[0], *surface.domain_range[1])
    image = ax.imshow(
        values, origin="lower", aspect="auto", extent=extent, **diverging(values)
    )
    figure.colorbar(image, ax=ax)
    s_name, t_name = map(literal, surface.argument_names)
    ax.set(
        title=literal(surface.sample_names[0]),
        xlabel=f"{s_name} (predictor)",
        ylabel=f"{t_name} (response)",
    )
    relabel(ax.xaxis, s_ticks)
    relabel(ax.yaxis, t_ticks)
    return figure


def plot_surfaces(
    model: Any,
    latent: str | None = None,
    *,
    ax: Axes | None = None,
) -> Figure:
    """Draw every surface on one colour scale, a row for each response.

    Within a tile, the predictor's argument runs rightwards and the response's upwards.

    Parameters
    ----------
    model : NestedReducedRankRegression or TimeVaryingReducedRankRegression
        A fitted model. A time-varying one is drawn at its last row.
    latent : {None, "x", "y", "both"}, default=None
        The sides on which the variables are the latent ones.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    figure : Figure
    """
    model = last_step(model, NESTED, TIME_VARYING)
    _surface(model, 0, 0, latent)  # It refuses what cannot be drawn.
    designs = model._designs if isinstance(model, NESTED) else model._reader
    x_names, y_names = designs.x.curve_names, designs.y.curve_names
    if latent in ("x", "both"):
        x_names = latent_names("predictor", model.x_rank_)
    if latent in ("y", "both"):
        y_names = latent_names("response", model.y_rank_)
    p, d = len(x_names), len(y_names)
    n_points = int(np.clip(700 // max(p, d), 12, 100))
    mosaic = np.block(
        [
            [_image(_surface(model, k, j, latent), n_points)[::-1] for j in range(p)]
            for k in range(d)
        ]
    )
    tile = min(2.0, 8 / max(p, d))
    figure, ax = figure_and_axes(ax, (2.6 + tile * p, 1.8 + tile * d))
    extent = (-0.5, p - 0.5, d - 0.5, -0.5)
    image = ax.imshow(mosaic, aspect="auto", extent=extent, **diverging(mosaic))
    figure.colorbar(image, ax=ax)
    ax.vlines(np.arange(p - 1) + 0.5, -0.5, d - 0.5, color="0.3", linewidth=0.6)
    ax.hlines(np.arange(d - 1) + 0.5, -0.5, p - 0.5, color="0.3", linewidth=0.6)
    ax.set_xticks(*_labels(x_names), rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(*_labels(y_names))
    ax.set(xlabel="Predictor", ylabel="Response")
    return figure


def plot_loadings(
    model: Any,
    *,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw V and U: the weight of each variable in each latent one.

    Parameters
    ----------
    model : NestedReducedRankRegression or NestedReducedRankTensorRegression
        A fitted model.
    ax : Axes or a pair of them, default=None
        Where to draw.

    Returns
    -------
    figure : Figure
    """
    model = last_step(model, NESTED, TENSOR)
    model._require_effect()
    sides = [
        ("x", "predictor", "V", model.x_loadings_),
        ("y", "response", "U", model.y_loadings_),
    ]
    n_rows, n_columns = np.max([loadings.shape for *_, loadings in sides], axis=0)
    size = 2.2 + 0.45 * min(n_columns, 10), 1.4 + 0.25 * min(n_rows, _MOST_LABELS)
    figure, axes = panels(ax, 2, size)
    for panel, (side, kind, letter, loadings) in zip(axes, sides, strict=True):
        image = panel.imshow(loadings, aspect="auto", **diverging(np.ones(1)))
        panel.set_yticks(*_labels(getattr(model, f"{side}_names_")))
        panel.set_xticks(range(0, loadings.shape[1], -(-loadings.shape[1] // 10)))
        panel.set(
            title=f"{kind.capitalize()} loadings {letter}", xlabel=f"Latent {kind}"
        )
        if n_rows <= _MOST_LABELS and n_columns <= 10:
            for (row, column), value in np.ndenumerate(loadings):
                colour = "white" if abs(value) > 0.6 else "black"
                panel.text(
                    column,
                    row,
                    f"{value:.2f}",
                    ha="center",
                    va="center",
                    color=colour,
                    size=8,
                )
    figure.colorbar(image, ax=axes[-1])
    return figure


def _surface(
    model: Any, response: int | str, predictor: int | str, latent: str | None
) -> FDataBasis:
    if isinstance(model, NESTED):
        return model.surface(response, predictor, latent)
    surface = model.surface(response, predictor)
    if latent is not None or surface.dim_domain != 2:
        raise ValueError(
            "A time-varying model has surfaces only between curves, and no latent "
            "ones. Use plot_coefficient_paths, or surface(...).plot()."
        )
    return surface


def _image(surface: FDataBasis, n_points: int) -> Floats:
    """Return a surface's (t, s) values at the centres of its pixels."""
    centres = (np.arange(n_points) + 0.5) / n_points
    s_values, t_values = (
        basis(start + centres * (stop - start))[..., 0]
        for basis, (start, stop) in zip(
            surface.basis.basis_list, surface.domain_range, strict=True
        )
    )
    return t_values.T @ surface.coefficients.reshape(len(s_values), -1).T @ s_values


def _labels(names: Sequence[str]) -> tuple[range, list[str]]:
    places = range(0, len(names), -(-len(names) // _MOST_LABELS))
    return places, [literal(names[place]) for place in places]
