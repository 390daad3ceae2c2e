"""What a model estimates: a mean through a link, or a quantile. Each family turns the
responses into those of a weighted least-squares step.

Arrays are (responses, sections, rows).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import helmert

from .._core.scaling import reciprocal
from .._core.typing import Floats
from .observed import Working

# A step on the link's scale within which the weights change at most tenfold.
LINK_REACH = np.log(10)
_LARGEST_LOG = 300.0
_LEAST_SCALE = 1e-9  # Of standardised responses: below it, they are tied.


class Linearisation(NamedTuple):
    values: Floats
    working: Working
    precision: Floats  # (responses, sections or 1, 1): of a value with a weight of 1.
    reach: Floats | float  # How far the linear predictor may move in one step.


class Outcomes(NamedTuple):
    """What a family may use."""

    values: Floats
    weights: Floats  # The samples', at their rows, and 0 in gaps.
    leverage: Floats  # (responses, 1, 1): the fit's average.
    one: Floats  # The same shape: one count, as a share of the trials or a rate.
    row_leverages: Callable[[], Floats]  # Under the scalars alone.
    jitter: Callable[[], Floats]  # `tie_variances` of the values.
    least_squares: Callable[[Floats], Floats]  # The fit on the unpenalised columns.
    holds_scale: bool = False  # A quantile and its scale can chase each other.

    def mean(self, values: Floats) -> Floats:
        sums = np.sum(self.weights * np.nan_to_num(values), axis=2, keepdims=True)
        return sums * reciprocal(self.weights.sum(axis=2, keepdims=True))


class Family:
    """The Gaussian family, whose least squares need no iteration."""

    name: ClassVar[str] = "gaussian"
    link: ClassVar[str] = "identity"
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    def mean(self, linear: Floats) -> Floats:
        return linear

    def linear(self, mean: Floats) -> Floats:
        return mean

    def slope(self, linear: Floats) -> Floats:
        """Return the mean's derivative."""
        return np.ones_like(linear)

    def describe(self) -> str:
        return f"{self.name}, with the {self.link} link"


class Iterated(Family, ABC):
    @abstractmethod
    def start(self, y: Outcomes) -> Linearisation: ...

    @abstractmethod
    def linearised(
        self, y: Outcomes, linear: Floats, reach: Floats | float
    ) -> Linearisation:
        """`reach` is that of the last step."""


class Exponential(Iterated):
    """Quasi-likelihood under a canonical link, whose variance is the mean's slope.

    Each observation is joined by pseudo-observations, of half the average leverage.
    That keeps effects finite under separation: it is Firth's (1993) correction with
    equal leverages, and Haldane's half a count in a table.
    """

    @abstractmethod
    def padding(self, y: Outcomes) -> tuple[Floats, Floats, Floats]:
        """Return the shift and the gain that join the pseudo-observations to y, and
        their variance.
        """

    def start(self, y: Outcomes) -> Linearisation:
        shift, gain, _ = self.padding(y)
        values = (y.values + shift) * gain
        means = y.mean(values)
        means = np.where(means > 0, means, np.nanmean(values))
        return self._at(y, self.linear(np.fmax((values + means) / 2, means / 2)))

    def linearised(
        self, y: Outcomes, linear: Floats, reach: Floats | float
    ) -> Linearisation:
        return self._at(y, linear)

    def _at(self, y: Outcomes, linear: Floats) -> Linearisation:
        (shift, gain, variance), slopes = self.padding(y), self.slope(linear)
        values = (y.values + shift) * gain
        slopes = np.maximum(slopes, np.finfo(float).eps, out=slopes)
        precision = slopes.mean(axis=(1, 2), keepdims=True)
        values -= self.mean(linear)
        values /= slopes
        values += linear
        slopes /= precision
        working = Working(slopes, variance / precision**2, is_discrete=True)
        return Linearisation(values, working, precision, LINK_REACH)


class Binomial(Exponential):
    name, link, bounds = "binomial", "logit", (0.0, 1.0)

    def mean(self, linear: Floats) -> Floats:
        return np.asarray(special.expit(linear))

    def slope(self, linear: Floats) -> Floats:
        tails = np.exp(-np.abs(linear))
        return tails / (1 + tails) ** 2

    def linear(self, mean: Floats) -> Floats:
        return np.asarray(special.logit(mean))

    def padding(self, y: Outcomes) -> tuple[Floats, Floats, Floats]:
        shift = y.one * y.leverage / 2
        return shift, 1 / (1 + 2 * shift), y.one * shift


class Poisson(Exponential):
    name, link, bounds = "poisson", "log", (0.0, np.inf)

    outputs = np.ones((1, 1))

    def mean(self, linear: Floats) -> Floats:
        return np.exp(np.clip(linear, -_LARGEST_LOG, _LARGEST_LOG))

    slope = mean

    def deviances(self, y: Floats, linear: Floats) -> Floats:
        means = self.mean(linear)
        return 2 * (special.xlogy(y, y / means) - y + means)[:, 0]

    def derivatives(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """As in `Multinomial`."""
        means = self.mean(linear)
        return y - means, means[..., None]

    def scores(self, y: Floats, linear: Floats) -> Floats:
        return y - self.mean(linear)

    def linear(self, mean: Floats) -> Floats:
        return np.log(mean)

    def padding(self, y: Outcomes) -> tuple[Floats, Floats, Floats]:
        shift = y.one * y.leverage / 2
        return shift, np.ones_like(shift), y.one * shift

    def clump(self, y: Outcomes, dispersions: Floats) -> Floats:
        """Return the size of a clump of counts at each point, which is what an arm with
        none may have missed. Clumps of c leave a share exp(-mean / c) of zeros, and a
        dispersion of c. An effect would swell the first, and spread the second.
        """
        zeros = np.clip(y.mean(y.values == 0), 1e-300, 1)
        by_zeros = y.mean(y.values) * reciprocal(-np.log(zeros))
        return np.maximum(np.minimum(by_zeros, dispersions), y.one)


class SquareRoot(Family):
    """The scale 2 (√μ - 1), on which a mean count's error is nearly constant (Bartlett,
    1936). On the logarithm's, the upper limit for a few samples would explode.
    """

    link = "square root"

    def mean(self, linear: Floats) -> Floats:
        return self.slope(linear) ** 2

    def linear(self, mean: Floats) -> Floats:
        return 2 * (np.sqrt(mean) - 1)

    def slope(self, linear: Floats) -> Floats:
        return np.maximum(1 + linear / 2, 0)


@dataclass(frozen=True)
class Multinomial:
    """Classes, as (samples, classes) indicators with (samples, m) linear predictors.

    The classes' scores sum to zero, so that no class is the reference. With two, the
    linear predictor is the log odds of the second.
    """

    n_classes: int

    @cached_property
    def contrasts(self) -> Floats:
        return -helmert(self.n_classes).T / np.sqrt(2)

    @property
    def outputs(self) -> Floats:
        """The combinations of the linear predictors that users see, in rows."""
        return np.ones((1, 1)) if self.n_classes == 2 else self.contrasts

    def linear(self, mean: Floats) -> Floats:
        return 2 * np.log(mean) @ self.contrasts

    def mean(self, linear: Floats) -> Floats:
        return special.softmax(linear @ self.contrasts.T, axis=1)

    def deviances(self, y: Floats, linear: Floats) -> Floats:
        return -2 * np.sum(
            y * special.log_softmax(linear @ self.contrasts.T, 1), axis=1
        )

    def scores(self, y: Floats, linear: Floats) -> Floats:
        return (y - self.mean(linear)) @ self.contrasts

    def derivatives(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """Return each sample's score and (m, m) information."""
        chances, contrasts = self.mean(linear), self.contrasts
        centred = contrasts - (chances @ contrasts)[:, None]
        return (y - chances) @ contrasts, centred.mT @ (chances[..., None] * centred)


Likelihood = Poisson | Multinomial  # Those of a scalar response.


@dataclass(frozen=True)
class Quantile(Iterated):
    """Smoothed estimating equations (Kaplan and Sun, 2017), whose bandwidth is n^(-1/3)
    times the residuals' scale. That scale is log-linear in the unpenalised columns.

    The samples count alike. Weighted by the scale, a fit would follow those that it
    already suits.
    """

    level: float

    def describe(self) -> str:
        return f"the {self.level:g} quantile"

    def check(self, rows_per_coefficient: float) -> None:
        needed = 1 / min(self.level, 1 - self.level)
        if round(rows_per_coefficient - needed, 9) < 0:
            raise ValueError(
                f"quantile={self.level:g} needs {needed:.0f} samples for each "
                "coefficient, so that one lies beyond it, and there are "
                f"{rows_per_coefficient:.3g}. Use fewer terms, or a quantile nearer "
                "the median."
            )

    def start(self, y: Outcomes) -> Linearisation:
        ones = np.ones_like(y.values)
        return Linearisation(y.values, Working(ones), ones[:, :1, :1], np.inf)

    def linearised(
        self, y: Outcomes, linear: Floats, reach: Floats | float
    ) -> Linearisation:
        residuals = y.values - linear
        sizes = np.sqrt(residuals**2 + y.jitter())
        scale = np.asarray(reach) if y.holds_scale else _rescaled(y, sizes, reach)
        counts = np.maximum(np.count_nonzero(y.weights, axis=2, keepdims=True), 1)
        width = counts ** (-1 / 3)
        width = np.sqrt(width**2 + y.jitter() / scale**2)
        standard = residuals / (scale * width)
        kernel = np.exp(-(standard**2) / 2) / (np.sqrt(2 * np.pi) * width)
        # One pseudo-residual at zero keeps the density positive in a gap of the data.
        density = y.mean(kernel) + counts ** (1 / 3 - 2) / np.sqrt(2 * np.pi)
        values = linear + scale * (self.level - special.ndtr(-standard)) / density
        usual = y.mean(1 / scale) + 1e-150
        # A standard error is inverse to the density, and shares its relative error.
        variance = np.maximum(y.mean(kernel**2) - density**2, 1e-300 * counts)
        df = np.maximum(counts * density**2 / (2 * variance), 1)
        # Each side of the quantile gets half a pseudo-observation, as events do.
        pseudo_variance = y.row_leverages() / 2 / (usual * density) ** 2
        return Linearisation(
            values,
            Working(1 / (scale * usual), pseudo_variance, df[..., 0]),
            (usual * density) ** 2 / (self.level * (1 - self.level)),
            scale,
        )


def _rescaled(y: Outcomes, sizes: Floats, last: Floats | float) -> Floats:
    """Take a step of the M-estimate of scale under which |r| / (|r| + s) averages ½.
    Two pseudo-residuals of the mean size, a coefficient, steady a small level.
    """
    usual, shares = y.mean(sizes) + _LEAST_SCALE, 2 * y.row_leverages()
    scale = last if np.ndim(last) else usual
    means = (sizes / (sizes + scale) + shares * usual / (usual + scale)) / (1 + shares)
    logs = y.least_squares(np.log(scale) + 4 * means - 2)
    return np.maximum(np.exp(logs), _LEAST_SCALE)


def tie_variances(values: Floats) -> Floats:
    """Return the variance of a jitter that spreads each tied value evenly over the gap
    to the nearest other value in its section (Machado and Santos Silva, 2005).
    """
    variances = np.zeros(values.shape)
    for place in np.ndindex(values.shape[:2]):
        distinct, codes, counts = np.unique(
            values[place], return_inverse=True, return_counts=True
        )
        gaps = np.diff(distinct, prepend=np.nan, append=np.nan)
        nearest = np.nan_to_num(np.fmin(gaps[1:], gaps[:-1]))
        variances[place] = ((counts > 1) * nearest**2 / 12)[codes]
    return variances


FAMILIES = {family.name: family() for family in (Family, Binomial, Poisson)}
