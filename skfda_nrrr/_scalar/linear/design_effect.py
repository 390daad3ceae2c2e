"""What groups of alike samples count for, in a fit and in the choice of its penalty."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ..._core.typing import Floats, Ints
from ..._core.weights import Weights
from .ridge import ResponsePath, RidgePath


def with_design_effects(path: RidgePath, responses: Floats, reweight: bool) -> Weights:
    """Divide the weights in a unit of m samples by 1 + (m - 1) ρ (Kish, 1965).

    ρ is the correlation of the held-out errors within units. The divided counts sum to
    the effective sample size, which is all that guessed units change.
    """
    weights, used = path.weights, path.weights.used
    units, correlation = pd.factorize(weights.units[used])[0], 0.0
    for y in responses.T:
        response = ResponsePath(path, y)
        alpha = response.best("loo", response.candidates("reml")[::-4][::-1])
        errors = response.held_out(alpha)[used, None]
        between, within = _group_variances(errors, weights.values[used], units)
        correlation = max(correlation, between / max(between + within, 1e-300))
    sizes = np.bincount(weights.units[used], minlength=weights.units.max() + 1)
    shares = 1 / (1 + np.maximum(sizes - 1, 0) * correlation)[weights.units]
    weights = weights.times(shares / weights.mean(shares)) if reweight else weights
    return replace(weights, effective=max(round(shares[used].sum()), path.n_free + 2))


def _group_variances(
    residuals: Floats, weights: Floats, groups: Ints
) -> tuple[float, float]:
    """Return the variances between and within groups, summed over columns."""
    totals, n = np.bincount(groups, weights), len(groups)
    if not 1 < len(totals) < n:
        return 0.0, float(np.sum(np.var(residuals, axis=0)))
    means = csr_array((weights / totals[groups], (groups, np.arange(n)))) @ residuals
    within = np.sum(weights @ (residuals - means[groups]) ** 2) / (n - len(totals))
    spread = np.sum(totals @ (means - np.average(means, 0, totals)) ** 2)
    reach = totals.sum() - totals @ totals / totals.sum()
    between = max(spread - (len(totals) - 1) * within, 0) / reach
    return float(between), float(within * n / totals.sum())


def effective_share(residuals: Floats, weights: Floats, units: Ints) -> float:
    """Return what a sample counts for, on average, given (samples, any) residuals."""
    codes = pd.factorize(units)[0]
    between, within = _group_variances(residuals, weights, codes)
    correlation = between / max(between + within, 1e-300)
    return float(np.mean(1 / (1 + (np.bincount(codes)[codes] - 1) * correlation)))
