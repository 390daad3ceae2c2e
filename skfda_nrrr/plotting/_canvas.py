"""What every figure shares."""

from typing import cast

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def figure_and_axes(
    ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)
) -> tuple[Figure, Axes]:
    """Return the user's axes with their figure, or new ones."""
    if ax is None:
        return plt.subplots(figsize=size, layout="constrained")
    return cast(Figure, ax.figure.figure), ax


def literal(name: object) -> str:
    """Return a user's name in a form that matplotlib does not read as a formula."""
    return str(name).replace("$", r"\$")
