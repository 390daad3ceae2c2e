"""Finding the best value of a tuning parameter."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from .._core.typing import Floats

_POINTS_PER_DECADE = 4
_MOST_REFINED = 3
_N_PLAUSIBLE = 8
_TIE = 1e-10  # Scores this close, relative to their size, differ by rounding.


def first_best(scores: Floats) -> int:
    """Return the place of the first score that ties with the lowest."""
    lowest = scores.min()
    return int(np.argmax(scores <= lowest + _TIE * abs(lowest)))


def last_best(scores: Floats) -> int:
    """Return the place of the last score that ties with the lowest."""
    return len(scores) - 1 - first_best(scores[::-1])


def plausible_penalties(table: pd.DataFrame) -> Floats:
    """Return quantiles of the penalty's posterior, if each df is as likely beforehand.

    A band that trusts one penalty alone misses the bends which that one smooths away.
    """
    alphas, df, scores = (table[name].to_numpy() for name in ("alpha", "df", "reml"))
    steps = np.abs(np.diff(df, prepend=df[0])) + np.abs(np.diff(df, append=df[-1]))
    reached = np.cumsum((steps + 1e-12) * np.exp(scores.min() - scores))
    shares = (np.arange(_N_PLAUSIBLE) + 0.5) / _N_PLAUSIBLE
    return alphas[np.searchsorted(reached, shares * reached[-1])]


def search_log_scale(
    score: Callable[[Floats], Floats],
    low: float,
    high: float,
    tolerance: float,
    per_decade: int = _POINTS_PER_DECADE,
) -> Floats:
    """Return a sorted grid from `low` to `high`, with the deepest local minima added.

    A criterion may have several minima, so a local search alone could miss the best.
    `tolerance` is the relative accuracy of a minimum's place.
    """
    n_points = max(3, round(per_decade * np.log10(high / low)) + 1)
    logs = np.linspace(0, np.log(high / low), n_points)
    scores = score(low * np.exp(logs))
    middle, margin = scores[1:-1], _TIE * np.abs(scores[1:-1])
    dips = np.flatnonzero((middle < scores[:-2]) & (middle <= scores[2:]))
    dips = dips[np.maximum(scores[dips], scores[dips + 2]) > (middle + margin)[dips]]
    minima = [
        minimize_scalar(
            lambda log: score(low * np.exp([log]))[0],
            bounds=(logs[dip], logs[dip + 2]),
            method="bounded",
            options={"xatol": tolerance},
        ).x
        for dip in dips[np.argsort(middle[dips])][:_MOST_REFINED]
    ]
    return low * np.exp(np.unique([*logs, *minima]))
