"""Outliers: samples whose value, or whose residual, lies beyond the others' tail.

In a power-law tail, j times the j-th gap between the largest logarithms is exponential,
and its mean is the tail's index (Hill, 1975). So the k-th, or the mean of the first k,
over the mean of the next m has an F law (Bhattacharya, Kallitsis and Stoev, 2019).
"""

import numpy as np
from scipy import special

from .._core.typing import Bools, Floats

LEVEL = 0.01  # Of every test behind a guess.
GROSS_SHARE = 0.1  # Routine data hold up to so many gross errors (Hampel et al., 1986).
LEAST_GAP = np.log(2)  # Among many samples, a smaller one is significant but trifling.
_N_SPACINGS = 20  # They give the index to a fifth.


def beyond_tails(sizes: Floats, are_signed: Bools) -> Bools:
    """Tell which of (samples, variables) sizes lie beyond their variable's tail.

    `are_signed` marks the variables whose sizes are absolute values of single numbers.
    """
    level = LEVEL / max(len(are_signed), 1)
    pairs = zip(sizes.T, are_signed, strict=True)
    return sizes > np.array([_tail_end(column, level, k) for column, k in pairs])


def _tail_end(sizes: Floats, level: float, is_signed: bool) -> float:
    """Return the size below the highest break in the tail, or infinity.

    Ties count once, except in the index of the rest. That of single numbers is taken
    as the normal law's plus a constant, as in Tukey's h law.
    """
    distinct, counts = np.unique(-(sizes := sizes[sizes > 0]), return_counts=True)
    logs = np.log(distinct := -distinct)
    half = len(logs) // 2
    most = min(max(int(GROSS_SHARE * len(sizes)), 1), half - 2)
    if most < 1:
        return np.inf
    ranks = np.arange(1, len(logs) + 1)
    normal = np.log(special.ndtri(1 - (ranks - 0.5) / (2 * len(logs)))) * is_signed
    spacings, k, m = -np.diff([logs, normal]), ranks[:most], min(_N_SPACINGS, half)
    first, least = np.cumsum(spacings * ranks[:-1], axis=1)[:, k - 1] / k
    above = counts.cumsum()
    sums = np.cumsum(spacings * above[:-1], axis=1)
    ends = k + m - 1
    rest, usual = (sums[:, ends] - sums[:, k - 1]) / (above[ends] - above[k - 1])
    # Towards the top, the normal law's own index falls, and so does its part of ours.
    indices, gaps = least + np.maximum(rest - usual, 1e-12), logs[k - 1] - logs[k]
    together = special.fdtrc(2 * k, 2 * m, first / indices)
    last = special.fdtrc(2, 2 * m, k * gaps / indices * (gaps > LEAST_GAP))
    # The shares 1 / (k (k + 1)) of the level sum to 1.
    p_values = 2 * np.minimum(together, last) * k * (k + 1)
    is_end = (p_values < level) & (np.diff(p_values, append=np.inf) > 0)
    return float(distinct[is_end.argmax() + 1]) if is_end.any() else np.inf
