"""The coefficient curves of scalar covariates: their smoothing, and their errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._core.typing import Floats, Ints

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
        columns: Sequence[tuple[Ints, Floats]],
    ) -> Self:
        """Smooth the curves of some columns of X, each by its likeliest weight.

        A column has the places of its indicators, and a root of their covariance. So
        the result does not depend on which level is the first.
        """
        folds = np.reshape(fold_coefs, (len(fold_coefs), *coef.shape))
        deviations = folds[:0]
        if len(folds) > 1:
            size = trained_share / (1 - trained_share) / len(folds)
            deviations = (folds - folds.mean(axis=0)) * np.sqrt(size)
        noise, kept, rough = _variances(deviations), np.ones_like(coef), roughness > 0
        for places, root in columns if rough.any() else ():
            squares = np.mean(np.tensordot(root, coef[places], 1) ** 2, axis=0)
            variances = _variances(
                np.tensordot(deviations[:, places], root, (1, 1)).transpose(0, 3, 1, 2)
            ).mean(axis=0)
            for k, (own, errors) in enumerate(
                zip(squares[:, rough], variances[:, rough], strict=True)
            ):
                if errors.min() > 1e-20 * own.sum():
                    sizes = (
                        _WEIGHTS * max(own.sum(), errors[0]) * roughness[rough].min()
                    )
                    priors = sizes[:, None] / roughness[rough]
                    deviances = np.log(priors + errors) + own / (priors + errors)
                    prior = priors[deviances.sum(axis=1).argmin()]
                    kept[places[:, None], k, np.flatnonzero(rough)] = prior / (
                        prior + errors
                    )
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


def _variances(deviations: Floats) -> Floats:
    """Neighbouring coordinates steady each other, as there are few folds."""
    return uniform_filter1d(np.sum(deviations**2, axis=0), 5, mode="nearest")
