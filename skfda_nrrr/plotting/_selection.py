"""What selection tried, and what it chose."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .._core.canvas import figure_and_axes, literal, panels
from .._core.estimators import last_step
from .._core.names import find
from .._nested.select.grid import PENALTIES, RANKS
from .._nested.select.search import MARGIN
from ._kernels import draw_views
from ._kinds import CLASSIFIER, GENERAL, KERNELS, NESTED, SCALAR, TENSOR, TIME_VARYING
from ._time_varying import draw_filters

_COUNTS, _WEIGHTS = (*RANKS, "n_components"), (*PENALTIES, "bandwidth", "shrinkage")


def plot_selection(
    model: Any, *, response: int | str = 0, ax: Axes | Sequence[Axes] | None = None
) -> Figure:
    """Draw the candidates' scores against each tuning parameter, with the choice.

    The line joins the best score found at each value. For a nested model, the bar on
    the choice is one standard error. A multi-kernel model shows each view's error and
    weight.

    Parameters
    ----------
    model : estimator
        Any fitted model of this package.
    response : int or str, default=0
        The position or name of the response, if each was tuned on its own.
    {axes}

    Returns
    -------
    figure : Figure
    """
    model = last_step(
        model, NESTED, GENERAL, TENSOR, TIME_VARYING, *SCALAR, CLASSIFIER, *KERNELS
    )
    results = model.selection_results_
    if "response" in results:
        index = find(response, model.response_names_, "response")
        results = results[results["response"] == index]
    if isinstance(model, KERNELS):
        return draw_views(results, ax)
    if "drift" in results:
        return draw_filters(results, ax)
    counts = [name for name in results if name.partition("[")[0] in _COUNTS]
    varied = [
        n for n in (*counts, *_WEIGHTS) if n in results and results[n].nunique() > 1
    ]
    if (
        "x_sparsity" in results
        and results["x_sparsity"][results["rank"] > 0].nunique() > 1
    ):
        varied.append("x_sparsity")
    if not varied:
        raise ValueError("Nothing was selected: there was only one candidate.")
    results, choice, label = _scores(results, chosen_by(model, response))
    figure, axes = panels(ax, len(varied), n_columns=min(3, len(varied)))
    for panel, name in zip(axes, varied, strict=True):
        tried = results[np.isfinite(results[name])]
        if name in _WEIGHTS and "rank" in tried:  # No penalty applies to rank 0.
            tried = tried[tried["rank"] > 0]
        panel.plot(tried[name], tried["score"], ".", color="0.7", label="Tried")
        panel.plot(tried.groupby(name)["score"].min(), ".-", label="Best at the value")
        if np.isfinite(choice[name]):
            point = choice[name], choice["score"], choice.get("spread")
            panel.errorbar(*point, fmt="o", color="C3", label="Chosen")
        else:
            panel.axhline(choice["score"], color="C3", ls="--", label="Chosen: ∞")
        panel.set_xlabel(literal(name))
        if name == "x_sparsity":
            continue
        if name in counts:
            _count_axis(panel, tried[name])
        elif not 0 == tried[name].min() < tried[name].max():
            panel.set_xscale("log")
        else:
            least = 10 ** np.floor(np.log10(tried[name][tried[name] > 0].min()))
            panel.set_xscale("symlog", linthresh=least)
            panel.xaxis.get_major_locator().set_params(numticks=5)  # type: ignore[call-arg]
            panel.set_xlim(left=-least / 2)
    axes[0].set_ylabel(label)
    axes[0].legend(fontsize="small")
    return figure


def plot_ranks(model: Any, *, ax: Axes | Sequence[Axes] | None = None) -> Figure:
    """Draw the error against each rank, as far as the search tried it.

    Each line joins candidates whose other ranks are the same, at the best penalties
    that were tried. The dashed one is 1.5% above the lowest held-out error: about what
    the default gives up for fewer latent curves.

    Parameters
    ----------
    model : NestedReducedRankRegression or NestedReducedRankTensorRegression
        A fitted model.
    {axes}

    Returns
    -------
    figure : Figure
    """
    model = last_step(model, NESTED, TENSOR)
    results, choice, label = _scores(model.selection_results_, chosen_by(model, 0))
    ranks = [name for name in results if name.partition("[")[0] in RANKS]
    figure, axes = panels(ax, len(ranks), n_columns=3)
    for panel, name in zip(axes, ranks, strict=True):
        others = [other for other in ranks if other != name]
        for held, tried in results.groupby(others):
            best = tried.groupby(name)["score"].min()
            if held == tuple(choice[others]):
                panel.plot(best, "C0.-", label="With the others as chosen", zorder=3)
            elif len(best) > 1:
                panel.plot(best, ".-", color="0.7", linewidth=0.8)
        panel.plot([], ".-", color="0.7", linewidth=0.8, label="With other ranks")
        panel.plot(choice[name], choice["score"], "C3o", label="Chosen", zorder=4)
        if model.criterion == "cv":
            most = results["score"].min() * (1 + MARGIN)
            panel.axhline(most, c="0.4", ls="--", lw=0.8, label=f"Best + {MARGIN:.1%}")
        _count_axis(panel, results[name])
        panel.set_xlabel(literal(name))
    axes[0].set_ylabel(label)
    axes[0].legend(fontsize="small")
    return figure


def _scores(table: pd.DataFrame, criterion: str) -> tuple[pd.DataFrame, Any, str]:
    """Return the candidates to draw, the choice, and the scores' label."""
    choice, table = table[table["selected"]].iloc[0], table[np.isfinite(table["score"])]
    label = "Held-out error" if criterion in ("cv", "loo") else criterion.upper()
    if "x_sparsity" in table and choice["rank"] and not table["rank"].all():
        # No effect is often so much worse that it would flatten the others.
        label += f"\n({table.query('rank == 0')['score'].min():.3g} with no effect)"
        table = table.query("rank > 0")
    return table, choice, label


def _count_axis(panel: Axes, counts: pd.Series) -> None:
    if counts.max() > 30 and counts.all():
        panel.set_xscale("log", base=2)
        panel.xaxis.set_major_formatter("{x:g}")
    else:
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def plot_basis_comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Draw each basis's error, with two standard errors of its excess over the best.

    Parameters
    ----------
    table : DataFrame
        The result of :func:`~skfda_nrrr.compare_bases`.
    {ax}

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


def chosen_by(model: Any, response: int | str) -> str:
    """Return the criterion that made a model's choice."""
    fallback = "bic" if "bic" in model.selection_results_ else "loo"
    criterion = getattr(model, "criterion_", getattr(model, "criterion", fallback))
    if isinstance(criterion, str):
        return criterion
    return str(criterion[find(response, model.response_names_, "response")])
