"""Images, and effects that have more than two arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from skfda import FDataBasis

from .._core.canvas import diverging, literal, panels
from .._core.typing import Floats
from .._data.images import Images
from .._data.quadrature import basis_values

_PIXELS = 80


def plot_images(
    titled: Sequence[tuple[str, Images, Floats]], ax: Any, n_columns: int | None = None
) -> Figure:
    """Draw the values of some pixels in each panel, a row on one colour scale."""
    n_columns = n_columns or min(len(titled), 4)
    figure, axes = panels(ax, len(titled), (3.4, 2.9), n_columns)
    for first in range(0, len(titled), n_columns):
        row = slice(first, first + n_columns)
        every = np.concatenate([values for *_, values in titled[row]])
        scale: dict[str, Any] = {"vmin": every.min(), "vmax": every.max()}
        scale = diverging(every) if every.min() < 0 < every.max() else scale
        for panel, (title, like, values) in zip(axes[row], titled[row], strict=True):
            values = values.reshape(*map(len, like.axes)).T
            image = panel.pcolormesh(*like.axes, values, rasterized=True, **scale)
            xlabel, ylabel = (literal(name or "") for name in like.arguments)
            panel.set(xlabel=xlabel, ylabel=ylabel)
            panel.set_title(literal(title), size="medium")
        figure.colorbar(image, ax=axes[row])
    return figure


def plot_slices(surface: FDataBasis, x_is_image: bool, ax: Any) -> Figure:
    """Draw an effect's image at four places of its other side."""
    bases, names = surface.basis.basis_list, surface.argument_names
    shown = (
        [0, 1] if x_is_image and len(bases) == 3 else [len(bases) - 2, len(bases) - 1]
    )
    held = [k for k in range(len(bases)) if k not in shown]
    shares = [0.125, 0.375, 0.625, 0.875] if len(held) == 1 else [0.25, 0.75]
    points = [
        start
        + (stop - start)
        * (np.linspace(0, 1, _PIXELS) if k in shown else np.array(shares))
        for k, (start, stop) in enumerate(surface.domain_range)
    ]
    values = surface.coefficients.reshape([basis.n_basis for basis in bases])
    for basis, at in zip(bases, points, strict=True):
        values = np.tensordot(values, basis_values(basis, at), (0, 1))
    values, colours = values.transpose(*held, *shown), diverging(values)

    figure, axes = panels(ax, 4, (3.2, 2.8), n_columns=2)
    for panel, place in zip(axes, np.ndindex(values.shape[:-2]), strict=True):
        grid = [points[k] for k in shown]
        image = panel.pcolormesh(*grid, values[place].T, rasterized=True, **colours)
        where = (
            f"{names[k]} = {points[k][j]:.3g}" for k, j in zip(held, place, strict=True)
        )
        title = f"{surface.sample_names[0]} at {', '.join(where)}"
        panel.set_title(literal(title), size="medium")
        panel.set(xlabel=literal(names[shown[0]]), ylabel=literal(names[shown[1]]))
    figure.colorbar(image, ax=axes)
    return figure
