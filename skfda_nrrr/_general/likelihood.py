"""The weight and smoothness of each term, by the marginal likelihood."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.optimize import minimize

from .._core.typing import Floats
from .system import Spectrum
from .table import Table

# The precisions of a normal prior on the log weights. The free terms' keeps them near
# equal until the data object, which predicts better than the likeliest weights do.
_FREE_PRECISION, _TIED_PRECISION = 0.2, 0.02
_FREE_STEPS, _TIED_STEPS = 12, 25


def free_weights(
    table: Table, shapes: Floats, components: Floats, n_spare: int, inflation: float
) -> Floats:
    """Return the logarithms of the shapes' weights, given (rows, components) responses.

    Components count by their variance, as they do in the error of a prediction.
    """
    sizes, start = np.sum(components**2, axis=0), np.zeros(len(shapes))
    used = np.flatnonzero(sizes > 1e-4 * sizes.max())
    if not used.size:
        return start
    components, shares = components[:, used], sizes[used] / sizes.sum()
    counts = shares / np.sum(shares**2) / inflation

    def deviance(logs: Floats) -> tuple[float, Floats]:
        spectrum = Spectrum.of(table, np.exp(logs) @ shapes)
        turned = spectrum.turned(components)
        ridges, deviances = spectrum.likeliest(turned, n_spare)
        left = spectrum.left(ridges)
        noise = np.sum(left * turned**2, axis=0) / n_spare
        left, turned = left[: len(spectrum.turn)], turned[: len(spectrum.turn)]
        slopes = (left @ (counts / ridges)) @ spectrum.free**2
        slopes -= (spectrum.free.T @ (left * turned)) ** 2 @ (counts / ridges / noise)
        return counts @ deviances, np.exp(logs) * (shapes @ slopes)

    return _descend(deviance, start, _FREE_PRECISION, _FREE_STEPS)


def tied_weights(
    normal: Floats, right: Floats, shapes: Floats, start: Floats
) -> Floats:
    """Return the logarithms of the shapes' weights, given the normal equations."""

    def deviance(logs: Floats) -> tuple[float, Floats]:
        variances = np.exp(logs) @ shapes + 1e-200
        roots = np.sqrt(variances)
        matrix = normal * roots * roots[:, None]
        matrix[np.diag_indices(len(roots))] *= 1 + 1e-12
        factor = dpotrf(matrix + np.eye(len(roots)))[0]
        inverse = dtrtri(factor)[0]
        whitened = (roots * right) @ inverse
        slopes = 1 - np.sum(inverse**2, axis=1) - (inverse @ whitened) ** 2
        value = 2 * np.log(factor.diagonal()).sum() - whitened @ whitened
        return value, np.exp(logs) * (shapes @ (slopes / variances))

    return _descend(deviance, start, _TIED_PRECISION, _TIED_STEPS)


def _descend(
    deviance: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    precision: float,
    n_steps: int,
) -> Floats:
    def penalised(logs: Floats) -> tuple[float, Floats]:
        value, slope = deviance(logs)
        return value + precision * float(logs @ logs), slope + 2 * precision * logs

    options = {"maxfun": n_steps, "maxls": 3, "ftol": 0, "gtol": 0.05}
    bounds = [(-25, 25)] * len(start)
    return minimize(
        penalised, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x
