"""Which of some sizes lie beyond the tail of the others.

In a power-law tail, j times the j-th gap between the largest logarithms is exponential,
and its mean is the tail's index (Hill, 1975). So the k-th, or the mean of the first k,
over the mean of the next m has an F law (Bhattacharya, Kallitsis and Stoev, 2019).
"""

import numpy as np
from scipy import special

from .._core.typing import Bools, Floats, Ints

LEVEL = 0.01  # Of every test behind a guess.
GROSS_SHARE = 0.1  # Routine data hold up to so many gross errors (Hampel et al., 1986).
LEAST_GAP = np.log(2)  # Among many samples, a smaller one is significant but trifling.
N_SPACINGS = 20  # They give the index to a fifth.


def tame_limit(sizes: Floats, level: float = LEVEL, is_signed: bool = False) -> float:
    """Return the size below the highest break in the tail, or infinity.

    Ties count once. A tenth of the sizes may lie beyond it. `is_signed` says that
    they are absolute values of single numbers, whose index is taken as the normal law's
    plus a constant, as in Tukey's h law.
    """
    logs = np.log(distinct := np.unique(sizes[sizes > 0])[::-1])
    half = len(logs) // 2
    most = min(max(int(GROSS_SHARE * len(sizes)), 1), half - 2)
    if most < 1:
        return np.inf
    ranks = np.arange(1, len(logs) + 1)
    normal = np.log(special.ndtri(1 - (ranks - 0.5) / (2 * len(logs)))) * is_signed
    sums = np.cumsum(-np.diff([logs, normal]) * ranks[:-1], axis=1)
    k, m = ranks[:most], min(N_SPACINGS, half)
    (first, least), (rest, usual) = (
        sums[:, k - 1] / k,
        (sums[:, k + m - 1] - sums[:, k - 1]) / m,
    )
    # Towards the top, the normal law's own index falls, and so does its part of ours.
    indices, gaps = least + np.maximum(rest - usual, 1e-12), logs[k - 1] - logs[k]
    together = special.fdtrc(2 * k, 2 * m, first / indices)
    last = special.fdtrc(2, 2 * m, k * gaps / indices * (gaps > LEAST_GAP))
    # The shares 1 / (k (k + 1)) of the level sum to 1.
    p_values = 2 * np.minimum(together, last) * k * (k + 1)
    is_end = (p_values < level) & (np.diff(p_values, append=np.inf) > 0)
    return float(distinct[is_end.argmax() + 1]) if is_end.any() else np.inf


def beyond_tails(sizes: Floats, used: Ints, widths: Ints) -> Bools:
    """Tell which of (samples, variables) lie beyond the tails of some samples. Each is
    the largest of so many absolute values.
    """
    level, columns = (
        LEVEL / max(len(widths), 1),
        zip(sizes[used].T, widths, strict=True),
    )
    return sizes > np.array([tame_limit(own, level, k == 1) for own, k in columns])
