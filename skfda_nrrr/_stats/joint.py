"""One test of several estimates, at each point or over all points.

The statistic is of the ANOVA type: the estimates' sum of squares over that of their
unit scores, once both are whitened by the working model. It is referred to an F law
whose degrees of freedom allow for unequal variances (Box, 1954; Brunner, Dette and
Munk, 1997). In a balanced design with repeated measures it is the classical F, with a
correction for sphericity. Unlike Wald's, it works with fewer units than estimates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from .._core.scaling import reciprocal
from .._core.spectrum import principal_axes
from .._core.typing import Floats
from .bands import RandomField, Statistic, angles_along
from .sandwich import Sandwich
from .scores import evened, moderated, pooled_scores, squared_correlations


@dataclass(frozen=True, eq=False)
class JointScores:
    """Whitened estimates at some points, in units of the noise at each."""

    squares: Floats  # (points,): the estimates' sum of squares.
    variances: Floats  # (points,): its estimated mean under the null hypothesis.
    scores: Floats  # (points, estimates, pooled units)
    df: Floats  # (points,): of `variances`, for each estimate.
    residual_df: Floats  # (points,): of the noise's variance.
    even: Floats  # (points, 2): `variances` and `df`, perhaps with the units evened.

    @classmethod
    def of(
        cls,
        fit: Sandwich,
        weights: Floats,
        implied_bias: Floats,
        bias: Floats,
        evens: bool = False,
    ) -> Self:
        """Take estimates' weights, and roots of their bias's covariance: as the working
        model implies it in noise of variance 1, and as it is estimated.
        """
        covariance = weights @ weights.mT + implied_bias @ implied_bias.mT
        gains = reciprocal(np.sqrt(covariance.diagonal(axis1=1, axis2=2)))
        sizes, axes = principal_axes(covariance * gains[:, None] * gains[..., None])
        whitener = axes * reciprocal(np.sqrt(sizes))[..., None] * gains[:, None]
        weights = whitener @ weights
        scores, unseen = fit.scores(weights)
        variances = np.sum(scores**2, axis=(1, 2)) + unseen.sum(axis=1)
        variances += np.sum(whitener @ (bias @ bias.mT) * whitener, axis=(1, 2))
        squares = np.sum(fit.estimates(weights) ** 2, axis=1)
        # A point with neither noise nor effect, such as a baseline, tells nothing.
        is_telling = (fit.noise_variance > fit.rounding) | (squares > variances)
        is_telling &= fit.has_residuals
        precisions = reciprocal(fit.noise_variance + fit.rounding) * is_telling
        count, zeros = max(sizes.shape[1], 1), np.zeros(len(variances))
        even_df = df = fit.degrees_of_freedom(weights, True)[:, 0] / count + zeros
        even = variances
        if evens:
            weights = evened(fit, weights, True)
            even = even + np.sum(fit.scores(weights)[0] ** 2 - scores**2, axis=(1, 2))
            even_df = fit.degrees_of_freedom(weights, True)[:, 0] / count + zeros
        return cls(
            squares * precisions,
            variances * precisions,
            pooled_scores(scores) * np.sqrt(precisions)[:, None, None],
            df,
            fit.residual_df + zeros,
            np.column_stack([even * precisions, even_df]),
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the points of all parts. Those with fewer estimates get zeros."""
        most = max(part.scores.shape[1] for part in parts)
        scores = [
            np.pad(part.scores, [(0, 0), (0, most - part.scores.shape[1]), (0, 0)])
            for part in parts
        ]
        squares, variances, *rest = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("squares", "variances", "df", "residual_df", "even")
        )
        return cls(squares, variances, np.concatenate(scores), *rest)

    def at_each_point(self) -> Statistic:
        scores = self.scores
        sizes = np.einsum("tqg,tqg->tg", scores, scores)
        row_sums = np.einsum("tqg,tq->tg", scores, scores.sum(axis=2))
        rank = _box_df(sizes, row_sums, np.sum((scores @ scores.mT) ** 2))
        rank = min(rank, max(scores.shape[1], 1))
        rows, (even, even_df) = scores.reshape(len(scores), -1), self.even.T
        given = self.variances, rank * self.df, even, rank * even_df
        variances, df = moderated(*given, squared_correlations(rows[:, None]))
        ratios = np.where(variances > 0, self.squares * reciprocal(variances), np.nan)
        field = RandomField((angles_along(rows, 0),), float(np.median(df)), rank)
        return Statistic(ratios, df, field)

    def integrated(self) -> "Integrated":
        rows = self.scores.reshape(-1, self.scores.shape[2])
        # One over an estimated variance is too large by ν / (ν - 2), on average.
        squares = self.squares @ np.maximum(1 - 2 / self.residual_df, 0)
        sums = squares, self.variances.sum(), self.variances @ self.df
        return Integrated(np.array(sums), rows.T @ rows)


@dataclass(frozen=True, eq=False)
class Integrated:
    """Sums over points. They add up over responses and terms."""

    sums: Floats  # Of the squares, of the variances, and of those times their df.
    products: Floats  # Of the units' scores with each other.

    def __add__(self, other: Self) -> Self:
        return type(self)(self.sums + other.sums, self.products + other.products)

    @property
    def statistic(self) -> tuple[float, float, float]:
        """F, and its degrees of freedom."""
        (squares, variance, df), products = self.sums, self.products
        if not variance:
            return np.nan, np.nan, np.nan
        rank = _box_df(
            products.diagonal()[None], products.sum(axis=0)[None], np.sum(products**2)
        )
        return squares / variance, rank, rank * df / variance

    @property
    def p_value(self) -> float:
        ratio, *df = self.statistic
        return float(special.fdtrc(*df, ratio))


def _box_df(diagonals: Floats, row_sums: Floats, sum_of_squares: float) -> float:
    """Return tr(Σ)² / tr(Σ²), given summaries of a stack of the units' products.

    Both are U-statistics in the units' differences (Chen, Zhang and Zhong, 2010), so
    they hold for few units, and whatever the scores' mean.
    """
    n, same = diagonals.shape[1], np.sum(diagonals**2)
    if n < 4:
        return 1.0
    others = row_sums - diagonals
    square = (n - 1) * (n - 2) * (sum_of_squares - same) - 2 * (n - 1) * np.sum(
        others**2
    )
    square += np.sum(others.sum(axis=1) ** 2)
    # Each unit's half squared distances from all others, and the squares of all those.
    traces = diagonals.sum(axis=1, keepdims=True)
    distances = (n * diagonals + traces) / 2 - row_sums
    squared_distances = (n * same + np.sum(traces**2)) / 2 + sum_of_squares
    squared_distances -= 2 * np.vdot(diagonals, row_sums)
    squared = np.sum(distances.sum(axis=1) ** 2) - 4 * np.sum(distances**2)
    return (
        max(float((squared + 2 * squared_distances) / square), 1.0)
        if square > 0
        else 1.0
    )
