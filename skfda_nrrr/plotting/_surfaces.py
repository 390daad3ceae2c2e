"""Heatmaps of surfaces and loadings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from skfda import FDataBasis

from .._core.canvas import (
    Ticks,
    diverging,
    figure_and_axes,
    leading,
    literal,
    panels,
    relabel,
)
from .._core.estimators import last_step
from .._core.names import latent_names
from .._core.scaling import reciprocal
from .._core.typing import Floats
from ._images import plot_slices
from ._kinds import GENERAL, NESTED, TENSOR, TIME_VARYING

_MOST_PANELS = 64
_MOST_SIDE_BY_SIDE = 8  # Narrower panels have no room for a name.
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

    An effect of or on images is drawn as an image, at four places of its other side.

    Parameters
    ----------
    model : estimator
        A fitted model of curves on curves. A time-varying one is drawn at its last row.
    response, predictor, latent
        The surface, as in :meth:`~skfda_nrrr.NestedReducedRankRegression.surface`.
    {ticks}
    {ax}

    Returns
    -------
    figure : Figure
    """
    model = last_step(model, NESTED, GENERAL, TIME_VARYING)
    surface = _surface(model, response, predictor, latent)
    if surface.dim_domain > 2:
        return plot_slices(surface, len(model._response.space.factors) == 1, ax)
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
    standardize: bool = True,
    s_ticks: Ticks = None,
    t_ticks: Ticks = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw every surface on one colour scale, a row for each response.

    Over 64 surfaces are drawn as the tiles of one image, with ticks on the first.
    Predictors that the model dropped are left out.

    Parameters
    ----------
    model : estimator
        A fitted model of curves on curves. A time-varying one is drawn at its last row.
    latent : {None, "x", "y", "both"}, default=None
        The sides on which the variables are the latent ones.
    standardize : bool, default=True
        Show the effect of a typical change: of one standard deviation of the predictor,
        in standard deviations of the response, if it held over the whole domain. False
        gives the surfaces in the data's units.
    {ticks}
    {axes}

    Returns
    -------
    figure : Figure
    """
    model = last_step(model, NESTED, GENERAL, TIME_VARYING)
    _surface(model, 0, 0, latent)  # It refuses what cannot be drawn.
    designs = model._reader if isinstance(model, TIME_VARYING) else model._designs
    x_names, y_names = designs.x.curve_names, designs.y.curve_names
    kept = np.arange(len(x_names))
    if latent in ("x", "both"):
        x_names = latent_names("predictor", model.x_rank_)
        kept = np.arange(model.x_rank_)
    elif isinstance(model, NESTED) and model.rank_:
        kept = kept[model.x_support_]
    title, x_names = _kept_line(len(kept), len(x_names)), [x_names[j] for j in kept]
    if latent in ("y", "both"):
        y_names = latent_names("response", model.y_rank_)
    p, d = len(x_names), len(y_names)
    n_points = int(np.clip(700 // max(p, d), 12, 100))
    surfaces = [
        [_surface(model, k, j, latent) for j in kept.tolist()] for k in range(d)
    ]
    if any(surface.dim_domain > 2 for surface in surfaces[0]):
        raise ValueError("Effects with images take a figure each. Use plot_surface.")
    images = np.array(
        [[_image(surface, n_points) for surface in row] for row in surfaces]
    )
    label = None
    if standardize:
        x_sizes = 1.0 if latent in ("x", "both") else designs.x.deviations[kept]
        y_sizes = 1.0 if latent in ("y", "both") else designs.y.deviations
        lengths = np.array([np.ptp(surface.domain_range[0]) for surface in surfaces[0]])
        images *= np.outer(
            np.ones(d) * reciprocal(np.asarray(y_sizes)), lengths * x_sizes
        )[..., None, None]
        label = "Effect of a typical change"
    if p * d > _MOST_PANELS or max(p, d) > _MOST_SIDE_BY_SIDE:
        figure, ax = _mosaic(images, x_names, y_names, label, ax)
        _tick_first_tile(ax, surfaces[0][0], s_ticks, t_ticks)
        ax.set_title(title)
        return figure

    size = min(2.4, 10 / p), min(2.2, 10 / d)
    figure, axes = panels(ax, p * d, size, n_columns=p)
    for panel, (k, j) in zip(axes, np.ndindex(d, p), strict=True):
        surface = surfaces[k][j]
        extent = (*surface.domain_range[0], *surface.domain_range[1])
        image = panel.imshow(
            images[k, j],
            origin="lower",
            aspect="auto",
            extent=extent,
            **diverging(images),
        )
        relabel(panel.xaxis, s_ticks)
        relabel(panel.yaxis, t_ticks)
        panel.tick_params(labelbottom=k == d - 1, labelleft=j == 0, labelsize="small")
        s_name, t_name = map(literal, surface.argument_names)
        if k == 0:
            panel.set_title(literal(x_names[j]), size="medium")
        if k == d - 1:
            panel.set_xlabel(s_name)
        if j == 0:
            panel.set_ylabel(f"{literal(y_names[k])}\n{t_name}")
    figure.colorbar(image, ax=axes, label=label)
    if title and ax is None:
        figure.suptitle(title)
    return figure


def _kept_line(n_kept: int, n_predictors: int) -> str:
    return (
        f"{n_kept} of {n_predictors} predictors kept" if n_kept < n_predictors else ""
    )


def _mosaic(
    images: Floats, x_names: list[str], y_names: list[str], label: str | None, ax: Any
) -> tuple[Figure, Axes]:
    d, p = images.shape[:2]
    mosaic = np.block([[surface[::-1] for surface in row] for row in images])
    tile = min(2.0, 8 / max(p, d))
    figure, ax = figure_and_axes(ax, (2.6 + tile * p, 1.8 + tile * d))
    extent = (-0.5, p - 0.5, d - 0.5, -0.5)
    image = ax.imshow(mosaic, aspect="auto", extent=extent, **diverging(mosaic))
    figure.colorbar(image, ax=ax, label=label)
    ax.vlines(np.arange(p - 1) + 0.5, -0.5, d - 0.5, color="0.3", linewidth=0.6)
    ax.hlines(np.arange(d - 1) + 0.5, -0.5, p - 0.5, color="0.3", linewidth=0.6)
    ax.set_xticks(*_labels(x_names), rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(*_labels(y_names))
    ax.set(xlabel="Predictor", ylabel="Response")
    return figure, ax


def _tick_first_tile(ax: Axes, surface: FDataBasis, *ticks: Ticks) -> None:
    """Mark the ends of s above the first tile, and those of t beside its row."""
    edges = ax.secondary_xaxis("top").xaxis, ax.secondary_yaxis("right").yaxis
    for axis, sign, ends, name, given in zip(
        edges, (1, -1), surface.domain_range, surface.argument_names, ticks, strict=True
    ):
        write = given if callable(given) else "{:g}".format
        axis.set_ticks([-sign / 2, sign / 2], [literal(write(end)) for end in ends])
        axis.set_label_text(f"{literal(name)}, in each tile", size="small")
        axis.set_tick_params(labelsize="x-small")


def plot_loadings(model: Any, *, ax: Axes | Sequence[Axes] | None = None) -> Figure:
    """Draw V and U: the weight of each variable in each latent one.

    The first ten latent curves are drawn, each with its share. Dropped predictors are
    left out, and of over 40 variables only those that weigh most are shown. V is blank
    between different domains.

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
    kept, v = model.x_support_, model.x_loadings_
    domains = model._model.grid.layout.x_domains[:, None]
    of_latents = np.repeat(np.arange(len(model._model.x_ranks)), model._model.x_ranks)
    v = np.ma.masked_where(domains != of_latents, v)[kept]
    x_names = np.array(model.x_names_, dtype=object)[kept]
    note = f"\n{_kept_line(kept.sum(), len(kept))}".rstrip()
    sides = [
        (x_names, "predictor", f"V{note}", v, model.x_shares_),
        (model.y_names_, "response", "U", model.y_loadings_, model.y_shares_),
    ]
    n_rows, n_columns = np.max([side[3].shape for side in sides], axis=0)
    size = 2.2 + 0.5 * min(n_columns, 10), 1.6 + 0.25 * min(n_rows, _MOST_LABELS)
    figure, axes = panels(ax, 2, size)
    for panel, (names, kind, letter, loadings, shares) in zip(axes, sides, strict=True):
        rows = leading(np.ma.filled(loadings, 0) ** 2 @ shares, _MOST_LABELS)
        columns = leading(shares, 10)
        loadings = loadings[np.ix_(rows, columns)]
        image = panel.imshow(loadings, aspect="auto", **diverging(np.ones(1)))
        panel.set_yticks(*_labels([names[row] for row in rows]))
        panel.set_xticks(*_labels([f"{k}\n{shares[k]:.0%}" for k in columns]))
        panel.set(
            title=f"{kind.capitalize()} loadings {letter}",
            xlabel=f"Latent {kind}, and its share",
        )
        for (row, column), value in np.ma.ndenumerate(loadings):
            colour = "white" if abs(value) > 0.6 else "black"
            style: Any = {"ha": "center", "va": "center", "color": colour, "size": 8}
            panel.text(column, row, f"{value:.2f}", **style)
    figure.colorbar(image, ax=axes[-1])
    return figure


def _surface(
    model: Any, response: int | str, predictor: int | str, latent: str | None
) -> FDataBasis:
    if isinstance(model, NESTED):
        if not model._has_curves:
            raise ValueError("The effects of scalars are curves. Use coef_.plot().")
        return model.surface(response, predictor, latent)
    surface = model.surface(response, predictor)
    if latent is not None or surface.dim_domain != 2:
        raise ValueError(
            "This model has surfaces only between curves, and no latent ones. Use "
            "plot_coefficient_paths or plot_effects."
        )
    return surface


def _image(surface: FDataBasis, n_points: int) -> Floats:
    """Return a surface's (t, s) values at the centres of its pixels."""
    centres = (np.arange(n_points) + 0.5) / n_points
    points = [start + centres * (stop - start) for start, stop in surface.domain_range]
    return surface(points, grid=True)[0, ..., 0].T


def _labels(names: Sequence[str]) -> tuple[range, list[str]]:
    places = range(0, len(names), -(-len(names) // _MOST_LABELS))
    return places, [literal(names[place]) for place in places]
