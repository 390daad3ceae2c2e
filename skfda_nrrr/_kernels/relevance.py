"""How much each variable counts in a distance: automatic relevance determination."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from .._core.memory import random_subset
from .._core.typing import Floats, Ints
from .features import matern, squared_distances

_MOST_SAMPLES, _MOST_STEPS = 300, 15  # These bound the work.


def relevance(rows: Floats, variables: Ints, y: Floats) -> Floats | None:
    """Return the variances that maximise the marginal likelihood of a Matérn process
    (Neal, 1996), or None unless they beat equal ones by BIC. Samples are independent.
    """
    few = random_subset(np.arange(len(rows)), _MOST_SAMPLES)
    rows, y, count = rows[few], y[few] - y[few].mean(axis=0), int(variables.max()) + 1
    y = y[:, y.any(axis=0)]
    if count < 2 or not y.size or len(rows) < 4 * count:
        return None
    n, parts = len(rows), (rows[:, variables == k] for k in range(count))
    by_variable = np.array([squared_distances(p, p, p @ p.T).ravel() for p in parts])

    def deviance(logs: Floats) -> tuple[float, Floats]:
        """Take the logarithms of the variances, and last of the noise's share."""
        squares = (np.exp(logs[:-1]) @ by_variable).reshape(n, n)
        factor = cho_factor(matern(squares) + np.exp(logs[-1]) * np.eye(n) + 1)
        inverse = cho_solve(factor, np.eye(n))
        dual = inverse @ y
        sums = np.einsum("ij,ij->j", dual, y)
        slopes = inverse - n * (dual / sums) @ dual.T / y.shape[1]
        on_noise = np.exp(logs[-1]) * np.trace(slopes)
        slopes *= -1.5 * np.exp(-np.sqrt(3 * squares))
        gradient = np.exp(logs[:-1]) * (by_variable @ slopes.ravel())
        value = n * np.log(sums).mean() + 2 * np.log(factor[0].diagonal()).sum()
        return value / n, np.append(gradient, on_noise) / n

    def tied(logs: Floats) -> tuple[float, Floats]:
        value, gradient = deviance(np.repeat(logs, [count, 1]))
        return value, np.array([gradient[:-1].sum(), gradient[-1]])

    def search(function: object, start: Floats) -> tuple[float, Floats]:
        bounds, options = [(-15, 5)] * len(start), {"maxfun": _MOST_STEPS}
        best = minimize(function, start, jac=True, bounds=bounds, options=options)
        return n * best.fun, best.x

    equal, logs = search(tied, np.array([-1.0, -2.0]))
    lowest, logs = search(deviance, np.repeat(logs, [count, 1]))
    return np.exp(logs[:-1]) if equal - lowest > (count - 1) * np.log(n) else None
