"""Bands and p-values for a curve or a surface of t or F statistics.

The chance that such a field exceeds a threshold anywhere is at most its expected number
of upcrossings, plus the chance that it starts above: the Kac-Rice bound. For a surface,
the expected Euler characteristic takes its place (Worsley, 1994). The field's roughness
is measured by the angles between the unit scores of neighbouring points (Taylor and
Worsley, 2007).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special, stats
from scipy.optimize import brentq

from .._core.scaling import reciprocal
from .._core.typing import Floats


def angles_along(root: Floats, axis: int) -> Floats:
    """Return the angles between neighbouring rows of a (..., any) covariance root."""
    root = np.moveaxis(root, axis, 0)
    gains = reciprocal(np.sqrt(np.vecdot(root, root)))
    cosines = np.vecdot(root[1:], root[:-1]) * gains[1:] * gains[:-1]
    angles = np.arccos(cosines.clip(-1, 1)) * (gains[1:] + gains[:-1] > 0)
    return np.moveaxis(angles, 0, axis)


@dataclass(frozen=True, eq=False)
class RandomField:
    """F statistics on a grid of one or two axes. With 1 in the numerator, t squared."""

    angles: tuple[Floats, ...]  # Along each axis.
    df: float
    numerator_df: float = 1.0
    rank: int | None = (
        None  # Of a t field's covariance, if all points share one variance.
    )

    @property
    def size(self) -> int:
        return max(self.angles[0].size + int(np.prod(self.angles[0].shape[1:])), 1)

    def exceedance(self, tail: float) -> float:
        """Return the chance that some point has a p-value of its own below `tail`."""
        if not 0 < tail < 1:
            return tail
        k, df = self.numerator_df, self.df
        # The threshold u, as df / (df + k u).
        share = max(special.betaincinv(df / 2, k / 2, tail), 1e-300)
        log_scale = special.gammaln((df + k - 1) / 2) - special.gammaln(k / 2)
        crossings = np.exp(
            log_scale
            - special.gammaln(df / 2)
            + special.xlog1py((k - 1) / 2, -share)
            + (df - 1) / 2 * np.log(share)
        ) / np.sqrt(np.pi)
        # No step crosses upwards more often than its end is above: so a rough field
        # gets Bonferroni's bound.
        chances = [
            tail * self.size / (angles.shape[axis] + 1)
            + np.minimum(crossings * angles, tail).sum()
            for axis, angles in enumerate(self.angles)
        ]
        if len(self.angles) == 2:
            first, second = self.angles
            sides = (first[:, 1:] + first[:, :-1]) / 2, (second[1:] + second[:-1]) / 2
            border = max(first.sum() + second.sum() - np.sum(sides), 0)
            ratio = np.exp(special.gammaln((df + 1) / 2) - special.gammaln(df / 2))
            peaks = crossings * ratio * np.sqrt((1 / share - 1) / np.pi)
            chances.append(tail + crossings * border + peaks * np.vdot(*sides))
        # Further excursions are taken as a Poisson count (Aldous, 1989).
        chance = tail - (1 - tail) * np.expm1(tail - min(chances))
        if self.rank:  # Scheffé's bound.
            chance = min(chance, special.betainc(df / 2, self.rank / 2, share))
        return float(chance)

    def tail(self, level: float) -> float:
        """Return the pointwise p-value that no point reaches with this probability."""
        chance = 1 - level

        def excess(log_tail: float) -> float:
            return self.exceedance(np.exp(log_tail)) - chance

        if excess(np.log(chance)) <= 0:
            return chance
        return float(np.exp(brentq(excess, np.log(chance / self.size) - 1, 0)))


@dataclass(frozen=True, eq=False)
class Statistic:
    """A test at each point of a grid, with the field of all of them."""

    ratios: Floats  # F; NaN where there is no test.
    df: Floats  # The denominator's, at each point.
    field: RandomField
    signs: Floats | float = 1.0  # Of the estimates, where there is one at each point.
    scale: Floats | float = 1.0  # From F to the statistic that is reported.

    @cached_property
    def tails(self) -> Floats:
        """Each point's own p-value."""
        return np.asarray(special.fdtrc(self.field.numerator_df, self.df, self.ratios))

    def thresholds(self, level: float) -> Floats:
        """Return the statistic that no point reaches with this probability."""
        tail = self.field.tail(level)
        return np.asarray(
            stats.f.isf(tail, self.field.numerator_df, self.df) * self.scale
        )

    def intervals(
        self, grid: Floats, level: float
    ) -> list[tuple[float, float, int, float]]:
        """Return the start, end, peak and its p-value of each excursion beyond the
        threshold. Between points, the normal scores are taken as straight.
        """
        tails = np.clip(np.nan_to_num(self.tails, nan=1.0), 1e-300, 1)
        scores = -special.ndtri(tails / 2) * self.signs
        limit, found = -special.ndtri(self.field.tail(level) / 2), []
        for excess in scores - limit, -scores - limit:

            def crossing(inside: int, outside: int, excess: Floats = excess) -> float:
                if not 0 <= outside < len(grid):
                    return float(grid[inside])
                share = excess[inside] / (excess[inside] - excess[outside])
                return float(grid[inside] + share * (grid[outside] - grid[inside]))

            changes = np.flatnonzero(np.diff(excess > 0, prepend=False, append=False))
            for first, stop in changes.reshape(-1, 2):
                peak = (
                    first + np.lexsort((-self.ratios[first:stop], tails[first:stop]))[0]
                )
                ends = crossing(first, first - 1), crossing(stop - 1, stop)
                found.append((*ends, int(peak), self.field.exceedance(tails[peak])))
        return sorted(found)

    @property
    def peak(self) -> tuple[float, ...]:
        """The least p-value of a single point, and there F and its df."""
        k = np.lexsort((-self.ratios, self.tails))[0]
        found = self.tails[k], self.ratios[k], self.field.numerator_df, self.df[k]
        return (np.nan,) * 4 if np.isnan(self.tails[k]) else found

    @property
    def p_value(self) -> float:
        """That of the hypothesis that holds at every point."""
        return self.field.exceedance(float(np.fmin.reduce(self.tails, axis=None)))


@dataclass(frozen=True, eq=False)
class Estimate:
    """Values on a grid, whose errors over `errors` are t variables."""

    values: Floats
    errors: Floats  # Infinite where the data do not determine the value.
    df: Floats
    angles: tuple[Floats, ...]
    rank: int | None = None

    @classmethod
    def of(cls, values: Floats, root: Floats, df: Floats | float) -> Self:
        """Take the covariance from its (..., any) root."""
        angles = tuple(angles_along(root, axis) for axis in range(values.ndim))
        errors = np.linalg.norm(root, axis=-1)
        return cls(values, errors, np.broadcast_to(df, values.shape), angles)

    @property
    def known(self) -> Floats:
        """The values, or NaN where they are not determined."""
        return np.where(np.isinf(self.errors), np.nan, self.values)

    @cached_property
    def field(self) -> RandomField:
        return RandomField(self.angles, float(np.median(self.df)), rank=self.rank)

    @property
    def statistic(self) -> Statistic:
        """The test of zero, which rejects where the simultaneous band excludes it."""
        ratios = (self.values * reciprocal(self.errors)) ** 2
        ratios = np.where(np.isinf(self.errors), np.nan, ratios)
        return Statistic(ratios, self.df, self.field, np.sign(self.values))

    def band(self, level: float, simultaneous: bool) -> tuple[Floats, Floats]:
        tail = self.field.tail(level) if simultaneous else 1 - level
        distinct, places = np.unique(self.df, return_inverse=True)
        factors = -special.stdtrit(distinct, tail / 2)[places]
        margins = factors * self.errors
        return self.values - margins, self.values + margins
