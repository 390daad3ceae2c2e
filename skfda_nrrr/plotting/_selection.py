"""What selection tried, and what it chose."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from .._nested import NestedReducedRankRegression, NestedReducedRankTensorRegression
from .._nested.options import PENALTIES, RANKS
from ._canvas import figure_and_axes, literal, panels


def plot_selection(
    model: NestedReducedRankRegression | NestedReducedRankTensorRegression,
    *,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw the candidates' scores against each rank and penalty, with the choice.

    The line joins the best score found at each value. The bar on the choice is one
    standard error.

    Parameters
    ----------
    model : NestedReducedRankRegression or NestedReducedRankTensorRegression
        A fitted model.
    ax : Axes or a sequence of them, default=None
        Where to draw.

    Returns
    -------
    figure : Figure
    """
    check_is_fitted(model)
    results = model.selection_results_
    varied = [n for n in RANKS + PENALTIES if n in results and results[n].nunique() > 1]
    if not varied:
        raise ValueError("Nothing was selected: every rank and penalty was fixed.")
    choice = results[results["selected"]].iloc[0]
    results = results[np.isfinite(results["score"])]
    figure, axes = panels(ax, len(varied), n_columns=min(3, len(varied)))
    for panel, name in zip(axes, varied, strict=True):
        panel.plot(results[name], results["score"], ".", color="0.7", label="Tried")
        panel.plot(
            results.groupby(name)["score"].min(), ".-", label="Best at the value"
        )
        panel.errorbar(
            choice[name],
            choice["score"],
            choice["spread"],
            fmt="o",
            color="C3",
            label="Chosen",
        )
        panel.set_xlabel(name)
        if name in RANKS:
            panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        elif results[name].min() > 0:
            panel.set_xscale("log")
        else:
            least = 10 ** np.floor(np.log10(results[name][results[name] > 0].min()))
            panel.set_xscale("symlog", linthresh=least)
            panel.xaxis.get_major_locator().set_params(numticks=5)  # type: ignore[call-arg]
            panel.set_xlim(left=-least / 2)
    axes[0].set_ylabel(
        "Held-out error" if model.criterion == "cv" else model.criterion.upper()
    )
    axes[0].legend(fontsize="small")
    return figure


def plot_basis_comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Draw each basis's error, with two standard errors of its excess over the best.

    Parameters
    ----------
    table : DataFrame
        The result of :func:`~skfda_nrrr.compare_bases`.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    figure : Figure
    """
    figure, ax = figure_and_axes(ax, (6.4, 1.2 + 0.35 * len(table)))
    rows = np.arange(len(table))
    ax.axvline(table["error"].min(), color="0.6", linewidth=0.8)
    ax.errorbar(
        table["error"], rows, xerr=2 * table["difference_se"], fmt="o", capsize=3
    )
    ax.set_yticks(rows, [literal(label) for label in table.index])
    ax.set(xlabel="Held-out integrated squared error", ylim=(len(table) - 0.5, -0.5))
    return figure
