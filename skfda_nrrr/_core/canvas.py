"""What every figure shares."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, cast

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

Ticks: TypeAlias = Mapping[float, str] | Callable[[float], str] | None


class ShownOnce(Figure):
    """A notebook shows a cell's last value, and then pyplot's open figures."""

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        if "inline" in plt.get_backend():
            plt.close(self)
        return {}


def figure_and_axes(
    ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)
) -> tuple[Figure, Axes]:
    """Return the user's axes with their figure, or new ones."""
    if ax is None:
        return plt.subplots(figsize=size, layout="constrained", FigureClass=ShownOnce)
    return cast(Figure, ax.figure.figure), ax


def literal(name: object) -> str:
    """Return a user's name in a form that matplotlib does not read as a formula."""
    return str(name).replace("$", r"\$")


def panels(
    ax: Axes | Sequence[Axes] | None,
    count: int,
    size: tuple[float, float] = (3.2, 2.5),
    n_columns: int | None = None,
) -> tuple[Figure, list[Axes]]:
    """Return `count` axes: the user's own, parts of the user's one, or new ones."""
    n_columns = n_columns or (count if count <= 4 else 4 if count <= 16 else 5)
    n_rows = -(-count // n_columns)
    if ax is None:
        inches = max(5.0, size[0] * n_columns), max(3.4, size[1] * n_rows)
        figure = plt.figure(figsize=inches, layout="constrained", FigureClass=ShownOnce)
        return figure, [
            figure.add_subplot(n_rows, n_columns, k + 1) for k in range(count)
        ]
    axes = list(np.ravel(np.array(ax, dtype=object)))
    figure = figure_and_axes(axes[0])[0]
    if len(axes) == 1 < count:
        axes[0].set_axis_off()
        width, height = 1 / n_columns, 1 / n_rows
        corners = [
            (k % n_columns * width, 1 - (k // n_columns + 1) * height)
            for k in range(count)
        ]
        return figure, [
            axes[0].inset_axes((x, y, 0.75 * width, 0.8 * height)) for x, y in corners
        ]
    if len(axes) < count:
        raise ValueError(f"This plot has {count} panels, but ax has only {len(axes)}.")
    return figure, axes[:count]


def legend_below(
    axes: Sequence[Axes],
    owns_figure: bool,
    entries: Sequence[Artist] = (),
    **options: Any,
) -> None:
    """Draw one legend for all panels, off their data."""
    entries = entries or [k for ax in axes for k in ax.get_legend_handles_labels()[0]]
    named = {str(entry.get_label()): entry for entry in entries}
    options |= {"ncols": min(len(named), 4), "frameon": False, "fontsize": "small"}
    if owns_figure:
        axes[0].figure.legend(
            [*named.values()], [*named], loc="outside lower center", **options
        )
    else:
        below = axes[-1].transAxes + ScaledTranslation(
            0, -0.45, axes[-1].figure.dpi_scale_trans
        )
        place: dict[str, Any] = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": below,
        }
        axes[-1].legend([*named.values()], [*named], **place | options)


def leading(sizes: np.ndarray, count: int) -> np.ndarray:
    """Return the places of the `count` largest, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def relabel(axis: Axis, ticks: Ticks) -> None:
    """Put the user's labels at their positions, or format positions their way."""
    if isinstance(ticks, Mapping):
        axis.set_ticks(list(ticks), [literal(label) for label in ticks.values()])
    elif ticks is not None:
        axis.set_major_formatter(lambda position, _: literal(ticks(position)))


def keep_in_view(
    ax: Axes, curves: Sequence[np.ndarray], limits: Sequence[np.ndarray]
) -> None:
    """Let bands run off the axes where they would flatten the curves."""
    values = np.hstack([*curves, *limits])
    if not (values := values[np.isfinite(values)]).size:
        return
    shown = np.append(np.quantile(values, [0.1, 0.9]), curves)
    low, high = np.nanmin(shown), np.nanmax(shown)
    if values.min() < 2 * low - high or values.max() > 2 * high - low:
        ax.set_ylim(
            max(values.min(), 2 * low - high), min(values.max(), 2 * high - low)
        )


def diverging(values: np.ndarray) -> dict[str, Any]:
    """Return the arguments of a colour scale that is white at zero."""
    limit = float(np.nanmax(np.abs(values))) or 1.0
    return {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}


def band_label(level: float | None, simultaneous: bool) -> str:
    kind = "simultaneous" if simultaneous else "pointwise"
    return f"{100 * (level or 0):g}% {kind} band"
