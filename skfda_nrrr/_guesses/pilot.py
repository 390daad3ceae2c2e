"""The quick fit that guesses are put to: a ridge, tuned by leave-one-out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.scaling import Scaler
from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints

MOST_SAMPLES = 1000
_RIDGE_SHARES = np.logspace(-9, 0, 10)  # So the leading direction is half fitted.
_TUNED_DIRECTIONS = 8


@dataclass(frozen=True, eq=False)
class Pilot:
    """Each sample's prediction by a fit without it."""

    errors: Floats  # (samples, columns)
    leverages: Floats  # The predictions' variances, over that of the noise.

    @classmethod
    def fit(cls, x: Floats, variables: Ints, y: Floats, train: Ints) -> Self:
        n, mean = len(train), y[train].mean(axis=0)
        x, y = Scaler.fit(x[train], variables, np.ones(n))(x), y - mean
        spectrum = Spectrum.of(x[train].T)
        vectors, sizes = spectrum.vectors, spectrum.eigenvalues
        ridges = (sizes.max(initial=0) or 1.0) * _RIDGE_SHARES
        kept = 1 - spectrum.shrinkage(ridges[:, None])
        slack = np.maximum(1 - 1 / n - kept @ vectors**2, _RIDGE_SHARES[0] / n)
        few = y[train]
        if few.shape[1] > _TUNED_DIRECTIONS:
            mixtures = np.random.default_rng(0).normal(size=(n, _TUNED_DIRECTIONS))
            few = few @ np.linalg.qr(few.T @ mixtures).Q
        residuals = few - (vectors.T * kept[:, None]) @ (vectors @ few)
        best = np.argmin(np.sum((residuals / slack[..., None]) ** 2, axis=(1, 2)))
        ridge, scores = ridges[best], x @ spectrum.axes.T
        errors = y - (scores * spectrum.gains(ridge)) @ (vectors @ y[train])
        unseen = np.einsum("ij,ij->i", x, x) - np.einsum("ij,ij->i", scores, scores)
        leverages = 1 / n + scores**2 @ (1 / (sizes + ridge)) + np.abs(unseen) / ridge
        errors[train] /= slack[best, :, None]
        leverages[train] = 1 / slack[best] - 1
        return cls(errors, leverages)

    @property
    def squares(self) -> Floats:
        return np.einsum("ij,ij->i", self.errors, self.errors)


def excess_in_errors(first: Floats, second: Floats) -> float:
    """Return by how many standard errors some losses exceed their pairs."""
    excess = first - second
    return float(excess.sum() / (np.linalg.norm(excess - excess.mean()) or 1.0))
