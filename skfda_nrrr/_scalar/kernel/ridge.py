"""Kernel ridge regression. For each response it minimises

    Σ w (y - b - f(x))² + alpha |f|²,

with f in the span of the kernel at some landmarks: all samples or, of many, a few.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from ..._core.ridge import RidgePath
from ..._core.spectrum import Spectrum, principal_axes
from ..._core.typing import Floats, Ints
from ..._data.moments import Moments
from .stacking import TEMPERATURE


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
        dual, alphas = (
            Dual(coef, level - means @ coef),
            np.exp(np.log(ridges) @ mixture),
        )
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
        own = self.moments
        effects = self.directions @ own.xy / (self.eigenvalues[:, None] + alphas)
        coef = self.directions.T @ effects
        return Dual(coef, own.y_mean - own.x_mean @ coef)

    def df(self, alphas: Floats) -> Floats:
        sizes = self.eigenvalues[:, None]
        return 1 + np.sum(sizes / (sizes + alphas), axis=0)

    def tuned(
        self, kernel: Floats, y: Floats, weights: Floats, is_joint: bool
    ) -> tuple[Floats, Floats]:
        """Return the best ridges for other samples, and those samples' residuals."""
        ridges = Spectrum(self.directions, self.eigenvalues, self.directions).ridges
        duals = (self.dual(np.full(y.shape[1], ridge)) for ridge in ridges)
        residuals = np.array([y - kernel @ own.coef - own.intercept for own in duals])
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
