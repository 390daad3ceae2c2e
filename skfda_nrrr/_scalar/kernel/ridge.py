"""Kernel ridge regression. For each response it minimises

    Σ w (y - b - f(x))² + alpha |f|²,

with f in the span of the kernel at some landmarks: all samples or, of many, a few.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ..._core.ridge import RidgePath
from ..._core.spectrum import Spectrum, principal_axes
from ..._core.typing import Floats, Ints
from ..._data.moments import Moments
from ..._stats.held_out import effective_size


class Dual(NamedTuple):
    """A prediction is `intercept + kernel @ coef`."""

    coef: Floats  # (landmarks, responses)
    intercept: Floats


@dataclass(frozen=True, eq=False)
class KernelFit:
    dual: Dual
    alphas: Floats  # For each response.
    df: Floats
    residuals: Floats  # (samples, responses), held out.

    @classmethod
    def exact(
        cls,
        kernel: Floats,
        y: Floats,
        weights: Floats,
        units: Ints | None,
        is_joint: bool,
    ) -> Self:
        """Average over the ridges by leaving out each unit. `is_joint` weighs them
        alike for all responses. The kernel is overwritten.
        """
        shares, roots = weights / weights.sum(), np.sqrt(weights)[:, None]
        means, level = shares @ kernel, shares @ y
        kernel -= means
        kernel -= (means - shares @ means)[:, None]
        kernel *= roots * roots.T
        sizes, vectors = principal_axes(
            kernel, max(kernel.trace(), 1e-3 * weights.sum())
        )
        spectrum = Spectrum(vectors, sizes, vectors)
        path = RidgePath(spectrum, (roots * (y - level)).T, len(y) - 1)
        ridges, effects = spectrum.ridges, path.effects.T
        kept = 1 - path.shrinkage(ridges)
        held_out = path.left_out(ridges, np.sqrt(shares)[None], units)
        is_finite = np.isfinite(held_out).all(axis=(1, 2))
        held_out, ridges, kept = held_out[is_finite], ridges[is_finite], kept[is_finite]
        mixture = _mixture(np.sum(held_out**2, axis=2), len(y), is_joint)
        coef = roots * (vectors.T @ (effects * (kept.T @ mixture) / sizes[:, None]))
        coef -= np.outer(shares, coef.sum(axis=0))
        residuals = np.einsum("ak,akn->nk", mixture, held_out) / roots
        dual = Dual(coef, level - means @ coef)
        alphas = np.exp(np.log(ridges) @ mixture)
        return cls(dual, alphas, 1 + kept.sum(axis=1) @ mixture, residuals)


@dataclass(frozen=True, eq=False)
class Nystrom:
    """The fits to many samples, from the moments of their kernel with the landmarks
    (Williams and Seeger, 2001).
    """

    moments: Moments
    directions: Floats  # (rank, landmarks): of norm 1, and uncorrelated in the samples.
    eigenvalues: Floats

    @classmethod
    def of(cls, moments: Moments, root: Floats) -> Self:
        sizes, axes = principal_axes(root @ moments.xx @ root.T)
        return cls(moments, axes @ root, sizes)

    def dual(self, alphas: Floats) -> Dual:
        sums = self.moments
        effects = self.directions @ sums.xy / (self.eigenvalues[:, None] + alphas)
        coef = self.directions.T @ effects
        return Dual(coef, sums.y_mean - sums.x_mean @ coef)

    def df(self, alphas: Floats) -> Floats:
        sizes = self.eigenvalues[:, None]
        return 1 + np.sum(sizes / (sizes + alphas), axis=0)

    def tuned(
        self, kernel: Floats, y: Floats, weights: Floats, is_joint: bool
    ) -> tuple[Floats, Floats]:
        """Return the best ridges for other samples, and those samples' residuals."""
        ridges = Spectrum(self.directions, self.eigenvalues, self.directions).ridges
        duals = (self.dual(np.full(y.shape[1], ridge)) for ridge in ridges)
        residuals = np.array(
            [y - kernel @ dual.coef - dual.intercept for dual in duals]
        )
        best = _mixture(weights @ residuals**2, len(y), is_joint).argmax(axis=0)
        return ridges[best], residuals[best, :, np.arange(len(best))].T


def _mixture(errors: Floats, n_samples: int, is_joint: bool) -> Floats:
    """Return the exponential weights of (ridges, responses) errors."""
    count = n_samples * (errors.shape[1] if is_joint else 1)
    errors = errors.sum(axis=1, keepdims=True) + 0 * errors if is_joint else errors
    ratios = errors / np.maximum(
        errors.min(axis=0), 1e-30 * errors.max(axis=0) + 1e-300
    )
    return np.asarray(softmax(-count * ratios / TEMPERATURE, axis=0))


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
    products = np.array([part @ part.T for part in parts])
    total, held_out = products.sum(axis=0), np.empty(residuals.shape[1:])
    for k, (product, part) in enumerate(zip(products, parts, strict=True)):
        others = _weights(total - product, share * (held_out.size - part.shape[1]))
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
