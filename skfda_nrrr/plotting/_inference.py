"""The results of the bootstrap, and of `predictor_importance`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._core.canvas import band_label, figure_and_axes, literal, panels
from .._core.names import find
from .._inspection.bootstrap_results import SurfaceBootstrap
from ._effects import draw_surfaces


def plot_importance(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Draw each predictor's importance, with two standard errors on each side.

    Parameters
    ----------
    table : DataFrame
        The result of :func:`~skfda_nrrr.predictor_importance`. Bars with a p-value
        below 0.05 are dark.
    {ax}

    Returns
    -------
    figure : Figure
    """
    figure, ax = figure_and_axes(ax, (6.4, 1.2 + 0.3 * len(table)))
    rows = np.arange(len(table))
    colours = np.where(table["p_value"] < 0.05, "C0", "0.75")
    ax.barh(rows, table["importance"], xerr=2 * table["importance_se"], color=colours)
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.set_yticks(rows, [literal(name) for name in table.index])
    ax.set(
        xlabel="Fall in held-out R² without the predictor",
        ylim=(len(table) - 0.5, -0.5),
    )
    return figure


def plot_bootstrap(
    result: SurfaceBootstrap,
    response: int | str = 0,
    predictor: int | str = 0,
    *,
    simultaneous: bool = False,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw one surface with its standard errors, and how stable the loadings are.

    The surface is outlined where its band excludes zero. If the model drops predictors,
    a further panel shows how often the resamples kept each.

    Parameters
    ----------
    result : SurfaceBootstrap
        The result of :func:`~skfda_nrrr.bootstrap_surfaces`.
    response, predictor : int or str, default=0
        The variables, by index or name.
    simultaneous : bool, default=False
        Use the band that holds the whole surface, not each point.
    {axes}

    Returns
    -------
    figure : Figure
    """
    if not isinstance(result, SurfaceBootstrap):
        raise TypeError(
            "This takes what bootstrap_surfaces returns, not a "
            f"{type(result).__name__}."
        )
    if not result.y_loadings.congruence.size:
        raise ValueError(
            "The model has rank 0, so no resample has an effect. To see how uncertain "
            "the surfaces are, fit it with rank=1."
        )
    x, y = result._resamples.designs
    cause = x.variable(predictor, "predictor", curves_only=True).names[0]
    name = f"{y.names[find(response, y.names, 'response')]} ~ {cause}"
    lower, upper, error = (
        next(
            curves[curves.sample_names.index(name)]
            for curves in (part.values() if isinstance(part, dict) else [part])
            if name in curves.sample_names
        )
        for part in (
            *(result.simultaneous if simultaneous else result.pointwise),
            result.standard_error,
        )
    )
    if error.dim_domain > 2:
        raise ValueError("Effects with images have no such figure. Use plot_surface.")
    shares = result.x_support_frequency.sort_values(ascending=False, kind="stable")
    has_choice = bool(shares.max() > 0 and shares.min() < 1)
    figure, axes = panels(ax, 4 + has_choice, (4.2, 3.2), n_columns=2)
    if has_choice:
        shares = shares[shares > 0].iloc[:20]
        axes[4].bar(range(len(shares)), shares)
        labels = list(map(literal, shares.index))
        axes[4].set_xticks(range(len(shares)), labels, rotation=45, ha="right")
        axes[4].set_title("Share of the resamples that kept it", size="medium")
    points, (s_name, t_name) = error.grid_points, map(literal, error.argument_names)
    limits = lower.data_matrix[0, ..., 0], upper.data_matrix[0, ..., 0]
    draw_surfaces(figure, [(axes[0], points, np.mean(limits, axis=0), *limits)])
    image = axes[1].pcolormesh(
        *points, error.data_matrix[0, ..., 0].T, shading="gouraud", vmin=0
    )
    figure.colorbar(image, ax=axes[1])
    band = band_label(result.level, simultaneous)
    title = f"{literal(name)}\noutlined: {band} excludes 0"
    for panel, text in zip(axes, [title, "Standard error"], strict=False):
        panel.set(xlabel=f"{s_name} (predictor)", ylabel=f"{t_name} (response)")
        panel.set_title(text, size="medium")

    sides = [
        (result.x_loadings, x.curve_names, "predictor"),
        (result.y_loadings, y.curve_names, "response"),
    ]
    for panel, (stability, names, role) in zip(axes[2:4], sides, strict=True):
        places, count = np.arange(len(names)), min(3, stability.resamples.shape[2])
        for k in range(count):
            middle = stability.resamples[..., k].mean(axis=0)
            spread = 2 * stability.standard_error[:, k]
            label = (
                f"{k}: congruence {stability.congruence[k]:.2f}, "
                f"in place {stability.same_place[k]:.0%}"
            )
            panel.errorbar(
                places + 0.2 * (k - (count - 1) / 2),
                middle,
                spread,
                fmt=".",
                label=label,
            )
        panel.axhline(0, color="0.4", linewidth=0.8)
        step = -(-len(names) // 20)
        panel.set_xticks(
            places[::step], list(map(literal, names[::step])), rotation=45, ha="right"
        )
        panel.set_title(f"Loadings of the first latent {role}s", size="medium")
        panel.set_ylim(
            top=panel.get_ylim()[1] + 0.12 * count * np.ptp(panel.get_ylim())
        )
        panel.legend(fontsize="x-small", loc="upper left")
    return figure
