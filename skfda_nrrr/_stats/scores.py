"""Estimates along t with their units' scores, from which errors and tests follow.

With few or unequal units, the sandwich has few degrees of freedom at one point. But the
other points tell how it stands to a variance that pools the units evenly. So that ratio
is shrunk towards its mean along t, as Smyth (2004) moderates variances across genes.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from .._core.memory import random_subset
from .._core.scaling import reciprocal
from .._core.spectrum import ROUNDED_EIGENVALUE, principal_axes
from .._core.typing import Floats
from .bands import Estimate, RandomField, Statistic, angles_along
from .sandwich import Sandwich

# Roughness and sphericity are measured on so many sums of units, to about 5%.
POOLED_UNITS = 256
_FEW_POINTS = 64  # More independent ones would add next to no degree of freedom.


def pooled_scores(scores: Floats) -> Floats:
    n_units = scores.shape[-1]
    if n_units <= POOLED_UNITS:
        return scores
    starts = np.arange(POOLED_UNITS) * n_units // POOLED_UNITS
    return np.add.reduceat(scores, starts, axis=-1)


def evened(fit: Sandwich, weights: Floats, jointly: bool = False) -> Floats:
    """Scale (sections, estimates, rows) weights so that all units count equally."""
    sizes = fit.units.sums(weights**2, np.ones((len(weights), weights.shape[2])))
    sizes = sizes.sum(axis=1, keepdims=True) if jointly else sizes
    total = sizes.sum(axis=2, keepdims=True)
    counts = sizes > ROUNDED_EIGENVALUE * total
    gains = counts * reciprocal(sizes * counts.sum(axis=2, keepdims=True)) * total
    return weights * np.sqrt(gains)[..., fit.units.labels]


def squared_correlations(scores: Floats) -> Floats:
    """Return the mean between the points of (points, any, units) scores."""
    rows = random_subset(scores, _FEW_POINTS).swapaxes(0, 1)
    rows = rows * reciprocal(np.linalg.norm(rows, axis=2, keepdims=True))
    squares = np.sum((rows @ rows.mT) ** 2, axis=(1, 2))
    return np.minimum(squares * reciprocal(np.sum(rows**2, axis=(1, 2)) ** 2), 1)


def moderated(
    variances: Floats, df: Floats, even: Floats, even_df: Floats, correlations: Floats
) -> tuple[Floats, Floats]:
    """Return (points, any) variances and their degrees of freedom, given those of the
    sandwich and those of evened units.
    """
    shares = (even > 0) * reciprocal(1.0 * np.sum(even > 0, axis=0))
    # Even independent points have a squared correlation of at least 1 / df.
    floor = np.minimum(np.sum(shares / even_df, axis=0), correlations)
    alone = np.minimum((1 - correlations) * reciprocal(1 - floor), 1)
    ratios, excess = variances * reciprocal(even), np.maximum(1 / df - 1 / even_df, 0)
    mean = np.sum(shares * ratios, axis=0)
    spread = np.sum(shares * (ratios * reciprocal(mean) - 1) ** 2, axis=0)
    chance = 2 * np.sum(shares * excess, axis=0) * alone
    kept = np.maximum(1 - chance * reciprocal(spread), 0)
    saved = excess * (1 - kept**2) * alone
    return kept * variances + (1 - kept) * mean * even, 1 / (1 / df - saved)


class Scores(NamedTuple):
    """Arrays are (points, estimates, ...)."""

    values: Floats
    scores: Floats  # Of the units, or of sums of them.
    even_scores: Floats
    variances: Floats  # The sums of squares of each unit's own.
    even_variances: Floats
    df: Floats
    even_df: Floats
    unseen: Floats  # The variance that no score shows. Infinite if undetermined.

    @classmethod
    def of(cls, fit: Sandwich, weights: Floats, values: Floats, unseen: Floats) -> Self:
        scores, hidden = fit.scores(weights)
        even = fit.scores(even_weights := evened(fit, weights))[0]
        df, even_df = (
            fit.degrees_of_freedom(k) + 0 * values for k in (weights, even_weights)
        )
        squares = np.vecdot(scores, scores), np.vecdot(even, even)
        return cls(values, scores, even, *squares, df, even_df, unseen + hidden)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def pooled(self) -> Self:
        """The same in less memory, which can no longer be averaged."""
        even = self.even_scores[..., :0]
        return self._replace(scores=pooled_scores(self.scores), even_scores=even)

    def averaged(self, mean: Callable[[Floats], Floats]) -> Self:
        """Return weighted means along t. The unseen errors cancel as the others do."""
        scores, even = mean(self.scores), mean(self.even_scores)
        squares, is_open = np.vecdot(scores, scores), np.isinf(self.unseen)
        uncancelled = mean(np.sqrt(self.variances)) ** 2
        left = np.where(uncancelled > 0, squares * reciprocal(uncancelled), 1)
        unseen = left * mean(np.sqrt(np.where(is_open, 0, self.unseen))) ** 2
        df = 1 / mean(1 / self.df), 1 / mean(1 / self.even_df)
        unseen[mean(1.0 * is_open) > 0] = np.inf
        variances = squares, np.vecdot(even, even)
        return type(self)(mean(self.values), scores, even, *variances, *df, unseen)

    def estimates(self) -> list[Estimate]:
        scores, is_known = pooled_scores(self.scores), np.isfinite(self.unseen)
        even = (
            self.even_variances * is_known,
            self.even_df,
            squared_correlations(scores),
        )
        variances, df = moderated(self.variances, self.df, *even)
        errors, angles = np.sqrt(variances + self.unseen), angles_along(scores, 0)
        curves = zip(self.values.T, errors.T, df.T, angles.T, strict=True)
        return [Estimate(*curve[:3], (curve[3],)) for curve in curves]


def hotelling(responses: Sequence[Scores]) -> Statistic:
    """Test at each point that one estimate of each response is zero. T² gets the F law
    of Satterthwaite's degrees of freedom (Pustejovsky and Tipton, 2018).
    """
    both = Scores(*map(np.hstack, zip(*responses, strict=True)))
    is_known, count = np.isfinite(both.unseen), len(responses)
    gains = reciprocal(np.sqrt(both.variances + both.unseen))
    scores = both.scores * gains[..., None]
    unseen = np.where(is_known, both.unseen, 0) * gains**2
    sizes, axes = principal_axes(scores @ scores.mT + unseen[:, None] * np.eye(count))
    whitener = axes * reciprocal(np.sqrt(sizes))[..., None]
    squares = np.sum((whitener @ (both.values * gains)[..., None]) ** 2, axis=(1, 2))
    df, rank = 1 / np.mean(1 / both.df, axis=1), max(sizes.shape[1], 1)
    if not (spare := np.median(df) - rank + 1) >= 1:
        raise ValueError(
            f"A joint test of {count} responses needs as many degrees of freedom, and "
            f"there are {np.median(df):.3g}. Use p_value, or fewer responses."
        )
    # A field of T² crosses a little more often than one of F (Cao and Worsley, 1999).
    spans = whitener @ scores
    turns = spans[1:] - spans[1:] @ spans[:-1].mT @ spans[:-1]
    sines = np.sqrt(np.sum(turns**2, axis=(1, 2)) / rank)
    ratio = np.sqrt((spare + rank - 1) / spare)
    field = RandomField((ratio * np.arcsin(np.minimum(sines, 1)),), spare, rank)
    spare_df = np.maximum(df - rank + 1, 1)
    scale = np.where(is_known.all(axis=1), df * rank / spare_df, np.nan)
    return Statistic(squares / scale, spare_df, field, scale=scale)
