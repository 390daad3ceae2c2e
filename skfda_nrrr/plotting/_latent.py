"""The nested model's latent curves and components."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy.stats import rankdata
from skfda.representation import FData
from sklearn.utils import check_scalar

from .._core.canvas import Ticks, leading, literal, panels
from .._core.estimators import last_input, last_step
from .._core.memory import random_subset
from .._core.scaling import leading_signs, reciprocal
from .._core.typing import Floats
from .._data.curves import SampledCurves
from .._data.images import Images
from .._data.inputs import read_input
from ._curves import MOST_CURVES, draw_samples, label_panel, sampled
from ._images import plot_images
from ._kinds import NESTED

_MOST_LATENT = 4
_BESIDE: Any = {"bbox_to_anchor": (1.04, 1.2), "fontsize": "x-small", "frameon": False}
_MOST_NAMED = 10  # The colours of matplotlib's cycle.


def plot_latent_curves(
    model: Any,
    X: Any = None,
    y: FData | None = None,
    *,
    s_ticks: Ticks = None,
    t_ticks: Ticks = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw up to 60 samples of the first four latent predictors and responses.

    A sample has one colour in all panels, by its leading principal score in the first.
    So a response that follows that curve shows as a gradient. Titles give the shares.
    Each domain has its own latent predictors. Of images, the first sample is drawn.

    Parameters
    ----------
    model : NestedReducedRankRegression
        A fitted model.
    X, y : default=None
        The predictors, the responses, or both.
    {ticks}
    {axes}

    Returns
    -------
    figure : Figure
    """
    model, X = last_step(model, NESTED), last_input(model, X)
    sides, shares = [], iter(model.x_shares_)
    if X is not None:
        for curves in read_input(model.transform(X), "X", images=True).curves.values():
            own = [next(shares) for _ in curves.names]
            sides.append((curves.sampled(201), own, "s", s_ticks))
    if y is not None:
        sides.append((sampled(model.transform_y(y)), model.y_shares_, "t", t_ticks))
    if not sides:
        raise ValueError("Give X, y or both.")
    shown = [(k, *s) for s in sides for k in range(min(s[0].n_variables, _MOST_LATENT))]
    n_columns = min(max(side[0].n_variables for side in sides), _MOST_LATENT)
    figure, axes = panels(
        ax, len(shown), n_columns=None if len(shown) <= 4 else n_columns
    )
    first, scale = sides[0][0], ScalarMappable(Normalize(0, 100))
    few = random_subset(np.arange(min(s[0].n_samples for s in sides)), MOST_CURVES)
    colours = scale.to_rgba(_percentiles(first.take(few)))
    for panel, (k, curves, own, argument, ticks) in zip(axes, shown, strict=True):
        title = f"{curves.names[k]} ({own[k]:.0%})"
        if isinstance(curves, Images):
            plot_images([(title, curves, curves.values[0, :, k])], panel)
        else:
            draw_samples(panel, curves.take(few), k, colours, alpha=0.7, linewidth=0.8)
            label_panel(panel, title, curves.argument_name or argument, ticks)
    if ax is None and not isinstance(first, Images):
        figure.colorbar(scale, ax=axes, label="Percentile in the first panel")
    return figure


def _percentiles(curves: SampledCurves) -> Floats:
    """Rank the samples along the first variable's leading principal component."""
    samples, index, values = curves.flat()
    table = np.full((curves.n_samples, index.max() + 1), np.nan)
    table[samples, index] = values[:, 0]
    centred = np.ma.masked_invalid(table).anom(axis=0).filled(0)
    axis = np.linalg.svd(centred, full_matrices=False)[2][:1].T
    return 100 * rankdata(centred @ axis * leading_signs(axis)) / len(table)


def plot_components(
    model: Any,
    n_components: int = 3,
    *,
    s_ticks: Ticks = None,
    t_ticks: Ticks = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw the leading components, a row for each: what it reads, and what it adds.

    The curves are those of :meth:`~skfda_nrrr.NestedReducedRankRegression.components`,
    in standard deviations of each variable. The ten variables that weigh most are
    named, and the others are grey. Of images, the one that weighs most is drawn.

    Parameters
    ----------
    model : NestedReducedRankRegression
        A fitted model.
    n_components : int, default=3
        The most components to draw.
    {ticks}
    {axes}

    Returns
    -------
    figure : Figure
    """
    model = last_step(model, NESTED)
    check_scalar(n_components, "n_components", (int, np.integer), min_val=1)
    parts, (x, y) = model.components(), model._designs
    shares = parts.shares[:n_components]
    sides: list[tuple[SampledCurves, Any, str, str, Ticks]] = []
    if model._has_curves:
        sizes = dict(zip(x.curve_names, x.deviations, strict=True))
        for one in parts.x.values() if isinstance(parts.x, dict) else [parts.x]:
            own_sizes = [sizes[name] for name in one.coordinate_names]
            sides.append((sampled(one), own_sizes, "reads", "s", s_ticks))
    sides.append((sampled(parts.y), reciprocal(y.deviations), "adds", "t", t_ticks))
    figure, axes = panels(ax, len(shares) * len(sides), (4.6, 2.3), len(sides))
    for j, (curves, gains, verb, argument, ticks) in enumerate(sides):
        values = curves.values[: len(shares)] * gains
        weights = shares @ np.square(values).sum(axis=1)
        named, own = leading(weights, _MOST_NAMED), axes[j :: len(sides)]
        for k, panel in enumerate(own):
            title = f"Component {k} ({shares[k]:.0%}) {verb}"
            if isinstance(curves, Images):
                title += f" {curves.names[weights.argmax()]}"
                plot_images([(title, curves, values[k, :, weights.argmax()])], panel)
                continue
            panel.axhline(0, color="0.4", linewidth=0.8)
            panel.plot(curves.points, values[k], color="0.8", linewidth=0.8)
            lines = panel.plot(curves.points, values[k][:, named])
            label_panel(panel, title, curves.argument_name or argument, ticks)
            if not k:
                names = [literal(curves.names[place]) for place in named]
                panel.legend(lines, names, loc="upper left", **_BESIDE)
    return figure
