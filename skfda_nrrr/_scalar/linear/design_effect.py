"""What groups of alike samples count for, in a fit and in the choice of its penalty."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..._core.typing import Floats
from ..._core.weights import Weights
from ..._stats.dependence import group_variances
from .ridge import ResponsePath, RidgePath


def with_design_effects(path: RidgePath, responses: Floats) -> Weights:
    """Divide the weights in a unit of m samples by 1 + (m - 1) ρ (Kish, 1965).

    ρ is the correlation of the held-out errors within units. The divided counts sum to
    the effective sample size.
    """
    weights, used = path.weights, path.weights.distinct
    units, correlation = pd.factorize(weights.units[used])[0], 0.0
    for y in responses.T:
        response = ResponsePath(path, y)
        alpha = response.best("loo", response.candidates("reml")[::-4][::-1])
        errors = response.held_out(alpha)[used, None]
        between, within = group_variances(errors, weights.pooled[used], units)
        correlation = max(correlation, between / max(between + within, 1e-300))
    sizes = np.bincount(weights.units[used], minlength=weights.units.max() + 1)
    shares = 1 / (1 + np.maximum(sizes - 1, 0) * correlation)[weights.units]
    weights = weights.times(shares / weights.mean(shares))
    return replace(weights, effective=max(round(shares[used].sum()), path.n_free + 2))
