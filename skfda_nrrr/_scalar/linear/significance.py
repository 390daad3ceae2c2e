"""The F test of a linear smoother, also when the response chose the smoother."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from ..._core.typing import Floats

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


@dataclass(frozen=True, eq=False)
class Selection:
    """A choice among fits that shrink the same orthogonal effects."""

    criterion: str
    shrinkage: Floats  # (candidates, effects): the shares that are not fitted.
    n_free: int  # Terms that every candidate fits whole, with the intercept.
    size: int

    def correct(self, p_value: float) -> float:
        """Return the chance that the same choice gives noise so small a p-value."""
        if len(self.shrinkage) == 1:
            return p_value
        null = self._null_p_values()
        tail = np.quantile(null, _TAIL)
        if p_value < tail:
            return float(p_value * _TAIL / tail)
        return max(_TAIL, float(np.mean(null <= p_value)))

    def _null_p_values(self) -> Floats:
        random = np.random.default_rng(0)  # The same fit always gets the same p-value.
        n_effects = self.shrinkage.shape[1]
        squares = random.standard_normal((n_effects, _DRAWS)).T ** 2
        # A gamma variable is a chi-square that allows 0 degrees of freedom.
        free = random.gamma((self.n_free - 1) / 2, 2, _DRAWS)
        rest = random.gamma((self.size - self.n_free - n_effects) / 2, 2, (_DRAWS, 1))
        sse = rest + squares @ self.shrinkage.T**2
        df = self.n_free + n_effects - self.shrinkage.sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = sse * self._price(df)
            if self.criterion == "reml":
                logs = np.log(self.shrinkage).sum(axis=1) / (self.size - self.n_free)
                scores = (rest + squares @ self.shrinkage.T) * np.exp(-logs)
        best = np.where(np.isnan(scores), np.inf, scores).argmin(axis=1)
        total = free + rest[:, 0] + squares.sum(axis=1)
        return f_test(total, sse[np.arange(_DRAWS), best], df[best], self.size)[1]

    def _price(self, df: Floats) -> Floats:
        """Return the criterion's factor on the SSE. GCV's stands in for LOO."""
        if self.criterion == "bic":
            return self.size ** (df / self.size)
        return 1 / (self.size - df) ** 2
