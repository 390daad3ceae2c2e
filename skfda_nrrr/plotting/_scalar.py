"""Figures of the models with a scalar response."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.calibration import calibration_curve

from .._core.canvas import band_label, figure_and_axes, literal, panels
from .._core.estimators import last_input, last_step
from .._core.names import find
from .._core.parameters import check_choice
from .._core.typing import Floats
from .._data.samples import check_paired
from ._effects import draw_surfaces
from ._kinds import CLASSIFIER, DISTANCE, KERNELS, LINEAR, SCALAR
from ._selection import chosen_by

_CRITERIA = {
    "loo": "Mean squared leave-one-out error",
    "gcv": "Generalised cross-validation error",
    "reml": "Negative restricted log-likelihood",
    "bic": "BIC",
}
_PARAMETERS = {
    "n_components": "Number of components",
    "bandwidth": "Bandwidth",
    "alpha": "Penalty weight",
}
_MOST_CLASSES = 4  # Of more, each has too few samples for a curve of its own.
_MOST_OVERLAID = 3
_SQUARE = (5.4, 4.4)


def plot_coefficient(
    model: Any,
    predictor: int | str = 0,
    *,
    response: int | str = 0,
    level: float = 0.95,
    simultaneous: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Draw a coefficient function β with its confidence band.

    Three classes get a curve each, and more a panel each unless ``ax`` is given. An
    image is outlined where its band excludes zero.

    Parameters
    ----------
    model : estimator
        A fitted ScalarOnFunctionRegression, ScalarOnFunctionClassifier or
        PrincipalComponentRegression.
    predictor : int or str, default=0
        The position or name of the functional variable.
    {response}
    level : float, default=0.95
        The band's coverage.
    {simultaneous}
    ax : Axes, default=None

    Returns
    -------
    Figure

    Examples
    --------
    >>> from skfda_nrrr import ScalarOnFunctionRegression
    >>> from skfda_nrrr.datasets import make_blips
    >>> model = ScalarOnFunctionRegression().fit(*make_blips(random_state=0))
    >>> figure = plot_coefficient(model)
    """
    model = last_step(model, *LINEAR, CLASSIFIER)
    index = find(predictor, model.predictor_names_, "predictor")
    name = model.predictor_names_[index]
    coef, lower, upper = (
        curves[name] if isinstance(curves, dict) else curves[index]
        for curves in (model.coef_, *model.coef_band(level, simultaneous=simultaneous))
    )
    if not isinstance(model, CLASSIFIER):  # Responses have units of their own.
        k = find(response, model.response_names_, "response")
        if coef.dim_codomain > 1:
            coef, lower, upper = (
                curves.coordinates[k] for curves in (coef, lower, upper)
            )
    points, band = lower.grid_points[0], band_label(level, simultaneous)
    lows, highs = (np.moveaxis(limit.data_matrix[0], -1, 0) for limit in (lower, upper))
    labels = [literal(name or "Estimate") for name in coef.coordinate_names]
    if coef.dim_domain == 2:
        figure, axes = panels(ax, len(labels), _SQUARE)
        grids = [lower.grid_points] * len(axes)
        limits = zip(axes, grids, lows, highs, strict=True)
        draw_surfaces(figure, [(ax, at, (a + b) / 2, a, b) for ax, at, a, b in limits])
        xlabel, ylabel = (literal(name or "") for name in coef.argument_names)
        for panel, label in zip(axes, labels, strict=True):
            panel.set_title(f"{label}\noutlined: {band} excludes 0", size="medium")
            panel.set(xlabel=xlabel, ylabel=ylabel)
        return figure
    is_split = ax is None and len(labels) > _MOST_OVERLAID
    if is_split:
        figure, axes = panels(None, len(labels))
    else:
        figure, ax = figure_and_axes(ax)
        axes = [ax] * len(labels)
    for panel in dict.fromkeys(axes):
        panel.axhline(0, color="0.5", linewidth=0.8)
        panel.set(
            xlim=(points[0], points[-1]),
            xlabel=literal(coef.argument_names[0] or "t"),
            ylabel="Coefficient" if name is None else f"Coefficient of {literal(name)}",
        )
    for k, (panel, values) in enumerate(zip(axes, coef(points)[0].T, strict=True)):
        (line,) = panel.plot(points, values, label=labels[k])
        panel.fill_between(
            points,
            lows[k],
            highs[k],
            color=line.get_color(),
            alpha=0.2,
            linewidth=0,
            label=band if k == len(labels) - 1 else None,
        )
        if is_split:
            panel.set_title(labels[k])
            panel.sharey(axes[0])
    if is_split:
        figure.suptitle(f"{band}s", size="medium")
    else:
        axes[0].legend()
    return figure


def plot_cv_curve(
    model: Any,
    criterion: str | None = None,
    *,
    response: int | str = 0,
    ax: Axes | None = None,
) -> Figure:
    """Draw a criterion against the penalty, bandwidth or count, and mark the choice.

    Parameters
    ----------
    model : estimator
        A fitted model with a scalar response.
    criterion : {"loo", "gcv", "reml", "bic"} or None, default=None
        A column of ``selection_results_``. None means the one that chose.
    {response}
    ax : Axes, default=None

    Returns
    -------
    Figure

    Examples
    --------
    >>> from skfda_nrrr import KernelRegressionCV
    >>> from skfda_nrrr.datasets import make_blips
    >>> figure = plot_cv_curve(KernelRegressionCV().fit(*make_blips(random_state=0)))
    """
    model = last_step(model, *SCALAR, CLASSIFIER)
    index = find(response, getattr(model, "response_names_", [None]), "response")
    table = model.selection_results_
    if "response" in table:
        table = table[table["response"] == index]
    criterion = criterion or chosen_by(model, response)
    check_choice(criterion, "criterion", [name for name in _CRITERIA if name in table])
    parameter = next(name for name in _PARAMETERS if name in table)
    values, scores = table[parameter].to_numpy(), table[criterion].to_numpy()
    chosen = np.atleast_1d(getattr(model, f"{parameter}_"))[index]

    figure, ax = figure_and_axes(ax)
    drawable = np.isfinite(values) & (values > 0)
    is_count = parameter == "n_components"
    marker = "." if is_count or len(table) < 10 else ""
    ax.plot(values[drawable], scores[drawable], marker=marker)
    score, label = scores[values == chosen][0], f"Chosen: {chosen:.3g}"
    if 0 < chosen < np.inf:
        ax.plot(chosen, score, "o", color="C3", label=label)
    else:  # A logarithmic axis has no place for it.
        ax.axhline(score, color="C3", linestyle="--", label=label)
    if is_count:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    elif drawable.any():
        ax.set_xscale("log")
    is_deviance = criterion == "loo" and hasattr(model, "deviance_explained_")
    measure = "Mean leave-one-out deviance" if is_deviance else _CRITERIA[criterion]
    ax.set(xlabel=_PARAMETERS[parameter], ylabel=measure)
    ax.legend()
    return figure


def plot_fitted(
    model: Any,
    X: Any = None,
    y: ArrayLike | None = None,
    *,
    response: int | str = 0,
    ax: Axes | None = None,
) -> Figure:
    """Draw fitted or predicted responses against the observed ones.

    For classes, it draws each one's observed share against its predicted probability,
    in bins; of more than four, the likeliest one's. There and in the multi-kernel
    models, training samples get their held-out predictions.

    Parameters
    ----------
    model : estimator
        A fitted model with a scalar response.
    X, y : default=None
        Samples to predict, and their responses. None means the training sample.
    {response}
    ax : Axes, default=None

    Returns
    -------
    Figure

    Examples
    --------
    >>> from skfda_nrrr import KernelRegressionCV
    >>> from skfda_nrrr.datasets import make_blips
    >>> X, y = make_blips(random_state=0)
    >>> figure = plot_fitted(KernelRegressionCV().fit(X[:70], y[:70]), X[70:], y[70:])
    """
    model, X = last_step(model, *SCALAR, CLASSIFIER, *KERNELS), last_input(model, X)
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, or neither for the training sample.")
    if is_classifier(model):
        return _plot_calibration(model, X, y, ax)
    index = find(response, model.response_names_, "response")
    kind = "Fitted" if X is None else "Predicted"
    if X is None and isinstance(model, KERNELS):
        observed, fitted = (values[:, index] for values in model._held_out)
        kind = "Held-out"
    elif X is None:
        fitted, observed = _column(model.fitted_values_, index), _observed(model, index)
    else:
        x, given = model._read(X, y)
        check_paired(x, given)
        fitted = _column(model.predict(X), index)
        observed = model._in_order(given)[:, index]
    figure, ax = figure_and_axes(ax, _SQUARE)
    ax.scatter(observed, fitted, s=18, alpha=0.8, linewidths=0)
    ends = min(observed.min(), fitted.min()), max(observed.max(), fitted.max())
    ax.plot(ends, ends, color="0.5", linewidth=0.8, zorder=0)
    name = _response_name(model, index)
    ax.set(xlabel=f"Observed {name}", ylabel=f"{kind} {name}")
    return figure


def _plot_calibration(model: Any, X: Any, y: Any, ax: Axes | None) -> Figure:
    observed, chances = model._held_out
    if X is not None:
        check_paired(*model._read(X, y))
        observed = np.asarray(y).reshape(-1, 1) == model.classes_
        chances = model.predict_proba(X)
    figure, ax = figure_and_axes(ax, _SQUARE)
    ax.plot([0, 1], [0, 1], color="0.5", linewidth=0.8)
    bins = {"n_bins": int(np.clip(len(chances) // 20, 2, 10)), "strategy": "quantile"}
    if len(names := list(model.classes_)) > _MOST_CLASSES:
        best = np.arange(len(chances)), chances.argmax(axis=1)
        observed, chances = observed[best][:, None], chances[best][:, None]
        names = ["The likeliest class"]
    for k in range(len(names) == 2, len(names)):
        shares, means = calibration_curve(1 * observed[:, k], chances[:, k], **bins)
        ax.plot(means, shares, "o-", label=literal(names[k]))
    kind = "Leave-one-out" if X is None else "Predicted"
    ax.set(xlabel=f"{kind} probability", ylabel="Observed share")
    ax.legend(ax.lines[1:], [str(line.get_label()) for line in ax.lines[1:]])
    return figure


def plot_distance_matrix(
    model: Any, X: Any = None, *, response: int | str = 0, ax: Axes | None = None
) -> Figure:
    """Draw the distances among the training samples, ordered by their response.

    A metric that suits the problem is small near the diagonal and large away from it.

    Parameters
    ----------
    model : PrincipalCoordinateRidge or KernelRegressionCV
        A fitted model.
    X : array of shape (n_samples, n_samples), default=None
        The training distances, if the metric is "precomputed".
    {response}
    ax : Axes, default=None

    Returns
    -------
    Figure

    Examples
    --------
    >>> from skfda_nrrr import KernelRegressionCV
    >>> from skfda_nrrr.datasets import make_blips
    >>> model = KernelRegressionCV().fit(*make_blips(random_state=0))
    >>> figure = plot_distance_matrix(model)
    """
    model, X = last_step(model, *DISTANCE), last_input(model, X)
    index = find(response, model.response_names_, "response")
    distances = model.distances(X)
    if distances.shape[0] != distances.shape[1]:
        raise ValueError("X has other samples than the training ones. Pass those.")
    return _plot_matrix(model, index, distances, "Distance", ax, cmap="viridis")


def plot_hat_matrix(
    model: Any, *, response: int | str = 0, ax: Axes | None = None
) -> Figure:
    """Draw the hat matrix, with the training samples ordered by their response.

    A row shows how much each observed response adds to that sample's fitted value.

    Parameters
    ----------
    model : estimator
        A fitted model with a scalar response.
    {response}
    ax : Axes, default=None

    Returns
    -------
    Figure

    Examples
    --------
    >>> from skfda_nrrr import KernelRegressionCV
    >>> from skfda_nrrr.datasets import make_blips
    >>> figure = plot_hat_matrix(KernelRegressionCV().fit(*make_blips(random_state=0)))
    """
    model = last_step(model, *SCALAR)
    index = find(response, model.response_names_, "response")
    hat = model.hat_matrix(index)
    reach = np.abs(hat).max()
    colours = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    return _plot_matrix(model, index, hat, "Weight in the fitted value", ax, **colours)


def _plot_matrix(
    model: Any, index: int, matrix: Floats, label: str, ax: Axes | None, **colours: Any
) -> Figure:
    order = np.argsort(_observed(model, index), kind="stable")
    figure, ax = figure_and_axes(ax, _SQUARE)
    image = ax.imshow(matrix[np.ix_(order, order)], **colours)
    ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.05, 1)), label=label)
    samples = f"Samples by increasing {_response_name(model, index)}"
    ax.set(xlabel=samples, ylabel=samples)
    return figure


def _column(values: Any, index: int) -> Floats:
    return np.asarray(values).reshape(len(values), -1)[:, index]


def _observed(model: Any, index: int) -> Floats:
    return _column(model.fitted_values_ + model.residuals_, index)


def _response_name(model: Any, index: int) -> str:
    return literal(model.response_names_[index] or "response")
