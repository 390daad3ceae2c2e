"""The weights of several fits, from their held-out residuals (Breiman, 1996)."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ..._core.typing import Floats, Ints
from ..._stats.held_out import effective_size

TEMPERATURE = 8.0  # In noise variances, for linear fits (Dalalyan and Salmon, 2012).
_LEAST_WEIGHT = 0.01  # Such a fit is not worth its time at prediction.
_FOLDS = 5


def stack(residuals: Floats, weights: Floats, units: Ints) -> tuple[Floats, Floats]:
    """Return the weights of fits with (fits, samples, columns) residuals, and the
    stack's own residuals, each from weights that did not see its unit.

    They minimise |Σ w r|² + 8 σ² Σ w log w: the entropy keeps a few lucky residuals
    from choosing among fits that are about as good.
    """
    scaled = residuals * np.sqrt(weights)[:, None]
    best = residuals[np.sum(scaled**2, axis=(1, 2)).argmin()]
    share = effective_size(best, units) / len(units)
    folds = np.unique(units, return_inverse=True)[1] % _FOLDS
    parts = [scaled[:, folds == k].reshape(len(scaled), -1) for k in np.unique(folds)]
    products = np.array([own @ own.T for own in parts])
    total, held_out = products.sum(axis=0), np.empty(residuals.shape[1:])
    for k, (own, part) in enumerate(zip(products, parts, strict=True)):
        others = _weights(total - own, share * (held_out.size - part.shape[1]))
        held_out[folds == k] = np.tensordot(others, residuals[:, folds == k], 1)
    return _weights(total, share * held_out.size), held_out


def _weights(products: Floats, count: float) -> Floats:
    sizes = products.diagonal()
    products = products * (count / max(sizes.min(), 1e-12 * sizes.max(), 1e-300))

    def objective(scores: Floats) -> tuple[float, Floats]:
        logs = log_softmax(scores)
        errors = products @ (shares := np.exp(logs))
        slopes = 2 * errors + TEMPERATURE * logs
        value = shares @ (errors + TEMPERATURE * logs)
        # The logarithm keeps the steps in scale where fits differ by many decades.
        whole = value + TEMPERATURE * np.log(len(logs)) + 1
        return np.log(whole), shares * (slopes - shares @ slopes) / whole

    start = -np.log(np.maximum(products.diagonal(), 1e-300))
    options = {"ftol": 1e-12, "gtol": 1e-8}
    best = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    shares = np.maximum(softmax(best.x) - _LEAST_WEIGHT, 0)
    return np.asarray(shares / shares.sum())
