"""How counts and classes depend on (samples, m) linear predictors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats
from scipy.linalg import helmert
from scipy.optimize import nnls
from scipy.special import log_softmax, softmax, xlogy

from ..._core.typing import Floats

_LARGEST_LOG = 300.0
_MOST_STEPS = 50


class Likelihood(ABC):
    """Responses are (samples, columns): a count, or an indicator of each class."""

    least_dispersion: float | None = None  # None fixes it at 1.
    unit = 1.0  # A usual dispersion.

    @property
    @abstractmethod
    def outputs(self) -> Floats:
        """The combinations of the linear predictors that users see, in rows."""

    @abstractmethod
    def link(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def means(self, linear: Floats) -> Floats: ...

    @abstractmethod
    def deviances(self, y: Floats, linear: Floats) -> Floats: ...

    @abstractmethod
    def derivatives(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """Return each sample's score and (m, m) information."""


class Counts(Likelihood):
    """Poisson's, with a variance that may be a multiple of the mean."""

    def __init__(self, y: Floats) -> None:
        # Rates in any unit are no counts of events, so their variance has no floor.
        is_whole = np.array_equal(y, y.round())
        self.unit = 1.0 if is_whole else float(y.mean())
        self.least_dispersion = 1.0 if is_whole else 1e-12 * self.unit

    @property
    def outputs(self) -> Floats:
        return np.ones((1, 1))

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def means(self, linear: Floats) -> Floats:
        return np.exp(np.clip(linear, -_LARGEST_LOG, _LARGEST_LOG))

    def deviances(self, y: Floats, linear: Floats) -> Floats:
        means = self.means(linear)
        return 2 * (xlogy(y, y / means) - y + means)[:, 0]

    def derivatives(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        means = self.means(linear)
        return y - means, means[..., None]

    def variance_function(
        self, y: Floats, means: Floats, weights: Floats, df: float
    ) -> Floats:
        """Return φ and κ in the variance φ μ + κ μ², by a gamma regression of the
        squared Pearson residuals. So large counts may vary as a negative binomial's do.
        """
        squares = weights * (y - means) ** 2 / means * len(y) / max(len(y) - df, 1)
        design, least = (
            np.column_stack([np.ones(len(y)), weights * means]),
            self.least_dispersion or 0.0,
        )
        law, before = np.array([max(squares.mean(), least), 0]), np.zeros(2)
        for _ in range(_MOST_STEPS):
            if np.allclose(design @ law, design @ before, rtol=1e-6, atol=0):
                break
            sizes, before = design @ law, law
            law = nnls(design / sizes[:, None], (squares - least) / sizes)[0] + [
                least,
                0,
            ]
        return law

    def interval(
        self, linear: Floats, errors: Floats, law: Floats, level: float
    ) -> tuple[Floats, Floats]:
        """Return quantiles of the negative binomial law, or for rates the gamma law,
        that has the variance of a new response.
        """
        means = self.means(linear)
        ratios = law[0] + means * (law[1] + np.expm1(np.minimum(errors**2, 50)))
        own = stats.gamma(means / ratios, scale=ratios)
        if self.least_dispersion == 1:
            excess = np.maximum(ratios - 1, 1e-8)
            own = stats.nbinom(means / excess, 1 / (1 + excess))
        lower, upper = own.interval(level)
        return lower, upper


@dataclass(frozen=True)
class Classes(Likelihood):
    """The classes' scores sum to zero, so that no class is the reference. With two,
    the linear predictor is the log odds of the second.
    """

    n_classes: int

    @cached_property
    def _contrasts(self) -> Floats:
        return -helmert(self.n_classes).T / np.sqrt(2)

    @property
    def outputs(self) -> Floats:
        return np.ones((1, 1)) if self.n_classes == 2 else self._contrasts

    def link(self, mean: Floats) -> Floats:
        return 2 * np.log(mean) @ self._contrasts

    def means(self, linear: Floats) -> Floats:
        return softmax(linear @ self._contrasts.T, axis=1)

    def deviances(self, y: Floats, linear: Floats) -> Floats:
        return -2 * np.sum(y * log_softmax(linear @ self._contrasts.T, axis=1), axis=1)

    def derivatives(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        chances, contrasts = self.means(linear), self._contrasts
        centred = contrasts - (chances @ contrasts)[:, None]
        return (y - chances) @ contrasts, centred.mT @ (chances[..., None] * centred)
