"""The coefficient curves of scalar covariates: their smoothing, and their errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._core.typing import Floats

_WEIGHTS = 10 ** np.arange(-12, 4.1, 0.25)
_DRAWS = 2000


@dataclass(frozen=True, eq=False)
class CovariateSmoothing:
    """Arrays are (covariates, responses, dim).

    Errors come from the spread of the folds' fits, as in a jackknife. So they include
    those of the surfaces, and allow for groups and for neighbours in time.
    """

    kept: Floats  # The share of each coordinate that smoothing leaves.
    deviations: Floats  # For each fold; their squares sum to the variance.
    bias: Floats  # The standard deviation of what smoothing takes away.

    @classmethod
    def fit(
        cls,
        coef: Floats,
        fold_coefs: Sequence[Floats],
        trained_share: float,
        roughness: Floats,
        weight: float | None,
    ) -> Self:
        """Smooth with a given weight or, for None, with each curve's likeliest one."""
        folds = np.reshape(fold_coefs, (len(fold_coefs), *coef.shape))
        deviations = folds[:0]
        if len(folds) > 1:
            size = trained_share / (1 - trained_share) / len(folds)
            deviations = (folds - folds.mean(axis=0)) * np.sqrt(size)
        noise = uniform_filter1d(np.sum(deviations**2, axis=0), 5, mode="nearest")
        kept, rough = np.ones_like(coef), roughness > 0
        if weight is not None:
            kept /= 1 + weight * roughness
        elif rough.any():
            shape = roughness[rough].min() / roughness[rough]
            for curve in np.ndindex(coef.shape[:2]):
                own, variances = coef[curve][rough], noise[curve][rough]
                if variances.min() > 1e-20 * (own @ own):
                    priors = np.outer(_WEIGHTS * max(own @ own, variances[0]), shape)
                    deviances = np.log(priors + variances) + own**2 / (
                        priors + variances
                    )
                    prior = priors[deviances.sum(axis=1).argmin()]
                    kept[curve][rough] = prior / (prior + variances)
        # Smoothing may have taken a smooth part that was just too small to tell.
        bias = np.sqrt(
            np.maximum(noise, 0)
            * (1 - kept)
            * np.maximum(kept, 1 / (1 + np.arange(coef.shape[2])) ** 2)
        )
        return cls(kept, deviations * kept, bias)

    def draws(self) -> Floats:
        """Return (draws, covariates, responses, dim) errors."""
        if not len(self.deviations):
            raise ValueError("These errors come from the folds. Fit with two or more.")
        random = np.random.default_rng(0)  # The same fit always gets the same band.
        noise = np.tensordot(
            random.standard_normal((_DRAWS, len(self.deviations))), self.deviations, 1
        )
        return noise + self.bias * random.standard_normal(noise.shape)
