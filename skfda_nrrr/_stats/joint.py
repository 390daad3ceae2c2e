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

# Roughness and sphericity are measured on so many sums of units, to about 5%.
POOLED_UNITS = 256


def pooled_scores(scores: Floats) -> Floats:
    n_units = scores.shape[-1]
    if n_units <= POOLED_UNITS:
        return scores
    starts = np.arange(POOLED_UNITS) * n_units // POOLED_UNITS
    return np.add.reduceat(scores, starts, axis=-1)


@dataclass(frozen=True, eq=False)
class JointScores:
    """Whitened estimates at some points, in units of the noise at each."""

    squares: Floats  # (points,): the estimates' sum of squares.
    variances: Floats  # (points,): its estimated mean under the null hypothesis.
    scores: Floats  # (points, estimates, pooled units)
    df: Floats  # (points,): of `variances`, for each estimate.
    residual_df: Floats  # (points,): of the noise's variance.

    @classmethod
    def of(
        cls, fit: Sandwich, weights: Floats, implied_bias: Floats, bias: Floats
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
        variances += np.sum((whitener @ bias) ** 2, axis=(1, 2))
        squares = np.sum(fit.estimates(weights) ** 2, axis=1)
        # A point with neither noise nor effect, such as a baseline, tells nothing.
        is_telling = (fit.noise_variance > fit.rounding) | (squares > variances)
        is_telling &= fit.has_residuals
        precisions = reciprocal(fit.noise_variance + fit.rounding) * is_telling
        df = fit.degrees_of_freedom(weights, jointly=True)[:, 0] / max(
            sizes.shape[1], 1
        )
        return cls(
            squares * precisions,
            variances * precisions,
            pooled_scores(scores) * np.sqrt(precisions)[:, None, None],
            *(
                np.broadcast_to(values, variances.shape)
                for values in (df, fit.residual_df)
            ),
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the points of all parts. Those with fewer estimates get zeros."""
        most = max(part.scores.shape[1] for part in parts)
        scores = [
            np.pad(part.scores, [(0, 0), (0, most - part.scores.shape[1]), (0, 0)])
            for part in parts
        ]
        squares, variances, df, residual_df = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("squares", "variances", "df", "residual_df")
        )
        return cls(squares, variances, np.concatenate(scores), df, residual_df)

    def at_each_point(self) -> Statistic:
        scores = self.scores
        sizes = np.einsum("tqg,tqg->tg", scores, scores)
        row_sums = np.einsum("tqg,tq->tg", scores, scores.sum(axis=2))
        rank = _box_df(sizes, row_sums, np.sum((scores @ scores.mT) ** 2))
        rank = min(rank, max(scores.shape[1], 1))
        ratios = self.squares * reciprocal(self.variances)
        angles = angles_along(scores.reshape(len(scores), -1), 0)
        field = RandomField((angles,), rank * float(np.median(self.df)), rank)
        ratios = np.where(self.variances > 0, ratios, np.nan)
        return Statistic(ratios, rank * self.df, field)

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
    def p_value(self) -> float:
        (squares, variance, df), products = self.sums, self.products
        if not variance:
            return np.nan
        rank = _box_df(
            products.diagonal()[None], products.sum(axis=0)[None], np.sum(products**2)
        )
        return float(special.fdtrc(rank, rank * df / variance, squares / variance))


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
