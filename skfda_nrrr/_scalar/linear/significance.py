"""The F test of a linear smoother, also when the response chose the smoother."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from ..._core.typing import Floats
from .correlation import Correlation
from .ridge import ROUGHER_MARGIN, RidgePath, gcv_overrules

_DRAWS = 4000
# Below this share of the draws, too few are left to count; the correction is kept.
_TAIL = 0.005


def f_test(total: Any, sse: Any, df: Any, size: int) -> tuple[Any, Any]:
    """Return F and its p-value against the mean, whose sum of squares is `total`."""
    explained = np.subtract(total, sse)
    is_fit = (explained > 0) & (df > 1 + 1e-9)
    model_df = np.where(is_fit, df - 1, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(is_fit, explained / model_df / (sse / (size - df)), 0)
    return statistic, stats.f.sf(statistic, model_df, size - df)


class Family(NamedTuple):
    """Fits that shrink the same orthogonal effects."""

    vectors: Floats  # (samples, effects)
    shrinkage: Floats  # (candidates, effects): the shares that are not fitted.


@dataclass(frozen=True, eq=False)
class Selection:
    """A choice among fits, of which the first family's are preferred."""

    criterion: str
    families: Sequence[Family]
    path: RidgePath  # It has the terms that every candidate fits whole.

    @property
    def n_free(self) -> int:
        return self.path.n_free

    @property
    def size(self) -> int:
        return self.path.size

    def correct(self, p_value: float, correlation: Correlation | None) -> float:
        """Return the chance that the same choice gives noise so small a p-value."""
        if (
            sum(len(family.shrinkage) for family in self.families) == 1
            and not correlation
        ):
            return p_value
        null = self._null_p_values(correlation)
        tail = np.quantile(null, _TAIL)
        if p_value < tail:
            # Dependent errors make a heavy tail, so it is continued as a power law.
            power = min(1.0, np.log(_TAIL) / np.log(max(tail, 1e-300)))
            return float(_TAIL * (p_value / tail) ** (power if correlation else 1))
        return max(_TAIL, float(np.mean(null <= p_value)))

    def _noise(self, correlation: Correlation | None) -> tuple[Floats, Floats, Floats]:
        """Return draws of noise: its effects in the first family, and its sums of
        squares along the free terms and in all other directions.
        """
        random = np.random.default_rng(0)  # The same fit always gets the same p-value.
        first, path = self.families[0].vectors, self.path
        if correlation is None:
            effects = random.standard_normal((first.shape[1], _DRAWS)).T
            # A gamma variable is a chi-square that allows 0 degrees of freedom.
            free = random.gamma((self.n_free - 1) / 2, 2, _DRAWS)
            n_left = self.size - self.n_free - first.shape[1]
            return effects, free, random.gamma(n_left / 2, 2, _DRAWS)
        distinct = np.searchsorted(np.flatnonzero(path.used), path.weights.distinct)
        vectors = np.column_stack([path.ones, path.free_vectors, first])
        vectors = (vectors * np.sqrt(path.repeats)[:, None])[distinct]
        images = correlation.times(vectors)
        inner = vectors.T @ images
        draws = random.multivariate_normal(
            np.zeros(len(inner)), inner, _DRAWS, check_valid="ignore", method="eigh"
        )
        mean = max(correlation.size - np.trace(inner), 1e-9)
        square = max(
            correlation.sum_of_squares - 2 * np.sum(images**2) + np.sum(inner**2),
            mean**2 / correlation.size,
        )
        rest = random.gamma(mean**2 / square / 2, 2 * square / mean, _DRAWS)
        return (
            draws[:, self.n_free :],
            np.sum(draws[:, 1 : self.n_free] ** 2, axis=1),
            rest,
        )

    def _null_p_values(self, correlation: Correlation | None) -> Floats:
        (effects, free, rest), first = (
            self._noise(correlation),
            self.families[0].vectors,
        )
        total = rest + (effects**2).sum(axis=1)
        outcomes = np.array(
            [
                self._choose(total, effects @ (first.T @ vectors), shrinkage)
                for vectors, shrinkage in self.families
            ]
        )
        outcomes[1:, 0] += ROUGHER_MARGIN
        _, sse, df = outcomes[outcomes[:, 0].argmin(axis=0), :, np.arange(_DRAWS)].T
        return f_test(free + total, sse, df, self.size)[1]

    def _choose(self, total: Floats, effects: Floats, shrinkage: Floats) -> Floats:
        """Return each draw's best REML in one family, and the chosen SSE and df."""
        squares, draws = effects**2, np.arange(_DRAWS)
        rest = np.maximum(total - squares.sum(axis=1), 0)[:, None]
        sse = rest + squares @ shrinkage.T**2
        df = self.n_free + (1 - shrinkage).sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            reml = (self.size - self.n_free) * np.log(rest + squares @ shrinkage.T)
            reml = (reml - np.log(shrinkage).sum(axis=1)) / 2
            scores = sse * self._price(df)
        reml, scores = (np.where(np.isnan(s), np.inf, s) for s in (reml, scores))
        best, likeliest = scores.argmin(axis=1), reml.argmin(axis=1)
        if self.criterion == "reml":
            best = likeliest
        elif self.criterion == "auto":
            ratio = scores[draws, likeliest] / scores[draws, best]
            best = np.where(gcv_overrules(ratio, df[best], self.size), best, likeliest)
        return np.array([reml[draws, likeliest], sse[draws, best], df[best]])

    def _price(self, df: Floats) -> Floats:
        """Return the criterion's factor on the SSE. GCV's stands in for LOO."""
        if self.criterion == "bic":
            return self.size ** (df / self.size)
        return 1 / (self.size - df) ** 2
