"""Figures of the multi-kernel models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import is_classifier

from .._core.canvas import figure_and_axes, literal, panels
from .._core.estimators import last_step
from .._core.names import find
from ._kinds import KERNELS


def plot_sensitivity(
    model: Any,
    predictor: int | str = 0,
    *,
    response: int | str = 0,
    ax: Axes | None = None,
) -> Figure:
    """Draw where along a curve the prediction is sensitive, over the mean curve.

    See :meth:`~skfda_nrrr.MultiKernelRegression.sensitivity`.

    Parameters
    ----------
    model : MultiKernelRegression or MultiKernelClassifier
        A fitted model.
    predictor : int or str, default=0
        The position or name of the functional variable.
    response : int or str, default=0
        The position or name of the response. Classes get a curve each.
    ax : Axes, default=None

    Returns
    -------
    Figure

    Examples
    --------
    >>> from skfda_nrrr import MultiKernelRegression
    >>> from skfda_nrrr.datasets import make_blips
    >>> model = MultiKernelRegression().fit(*make_blips(random_state=0))
    >>> figure = plot_sensitivity(model)
    """
    model = last_step(model, *KERNELS)
    curves = model.sensitivity(predictor)
    if is_classifier(model):
        curves, changed = curves[int(len(curves) == 2) :], "probability"
    else:
        curves = curves[find(response, model.response_names_, "response")]
        changed = literal(curves.sample_names[0])
    figure, ax = figure_and_axes(ax)
    points = curves.grid_points[0]
    lines = ax.plot(points, curves.data_matrix[..., 0].T, ".-")
    behind = ax.twinx()
    mean = behind.plot(*model._mean_curve(predictor), color="0.7", linewidth=1)
    name = literal(curves.coordinate_names[0])
    behind.set_ylabel(f"Mean of {name}", color="0.45")
    ax.set(
        xlim=(points[0], points[-1]),
        ylim=(0, None),
        xlabel=literal(curves.argument_names[0] or "t"),
        ylabel=f"Change in {changed}, for a bump of the usual size",
        zorder=behind.get_zorder() + 1,
    )
    ax.patch.set_visible(False)
    labels = curves.sample_names if is_classifier(model) else ["Sensitivity"]
    ax.legend(
        [*lines, *mean],
        [*map(literal, labels), "Mean curve"],
        loc="upper left",
        bbox_to_anchor=(0, -0.15),
        ncols=4,
        frameon=False,
    )
    return figure


def draw_views(results: pd.DataFrame, ax: Axes | Sequence[Axes] | None) -> Figure:
    """Draw each view and kernel's held-out error, and its weight."""
    figure, axes = panels(ax, 2, n_columns=2)
    order = results.groupby("view")["score"].min().sort_values(ascending=False).index
    left = np.zeros(len(order))
    for k, (kernel, of_kernel) in enumerate(results.groupby("kernel")):
        of_kernel = of_kernel.set_index("view").reindex(order)
        axes[0].plot(of_kernel["score"], order, "o", color=f"C{k}", label=kernel)
        weights = of_kernel["weight"].fillna(0).to_numpy()
        axes[1].barh(order, weights, left=left, color=f"C{k}", label=kernel)
        left = left + weights
    axes[0].set(xlabel="Held-out squared error", xscale="log", ylim=axes[1].get_ylim())
    axes[1].set(xlabel="Weight in the prediction", yticks=[])
    axes[1].legend(fontsize="small")
    return figure
