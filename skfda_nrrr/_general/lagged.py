"""Historical effects: functions of the time t and the lag t - s, and zero elsewhere."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from skfda.representation.basis import Basis, TensorBasis

from .._core.memory import require_memory
from .._core.typing import Floats
from .._data.quadrature import ROUNDING, length
from .._data.space import CurveSpace


@dataclass(frozen=True, eq=False)
class LaggedSpace:
    """Products of a function of t and a function of the lag, the first slowest."""

    times: CurveSpace
    lags: CurveSpace

    @property
    def dim(self) -> int:
        return self.times.dim * self.lags.dim

    def evaluate(self, s: Floats, t: Floats) -> Floats:
        """Return the (points, dim) values at pairs of s and t."""
        lag, slack = t - s, ROUNDING**2 * length(self.times.domain)
        inside = (lag >= -slack) & (lag <= self.lags.domain[1] + slack)
        products = self.times.evaluate(t)[:, :, None] * self.lags.evaluate(lag)[:, None]
        return products.reshape(len(t), -1) * inside[:, None]

    def integrals(self, s: Floats, t: Floats) -> Floats:
        """Return the (t, s, lags) weights of values at s in each lag function's
        integral.

        Values are joined by straight lines, and the last one before t is held up to t.
        """
        require_memory(
            2 * len(s) * len(t) * self.lags.dim,
            f"A historical effect of {len(s):,} points on {len(t):,}",
            "Put the curves on a coarser grid.",
        )
        return np.array([self._weights(s, time) for time in t.tolist()])

    def _weights(self, s: Floats, t: float) -> Floats:
        last = int(
            np.searchsorted(s, t + ROUNDING**2 * length(self.times.domain), "right")
        )
        weights = np.zeros((len(s), self.lags.dim))
        if last:
            ends = np.clip(np.append(s[:last], t), t - self.lags.domain[1], t)
            halves = np.diff(ends)[:, None] / 2
            nodes = ends[:-1, None] + halves * (1 + np.array([-1, 1]) / np.sqrt(3))
            values = self.lags.evaluate(t - nodes.ravel()).reshape(last, 2, -1)
            later = (nodes - s[:last, None]) / np.append(np.diff(s[:last]), np.inf)[
                :, None
            ]
            weights[:last] = np.einsum("sk,skj->sj", halves * (1 - later), values)
            weights[1:last] += np.einsum("sk,skj->sj", halves * later, values)[:-1]
        return weights


class HistoricalBasis(Basis):
    """Surfaces on (s, t): those of a tensor basis, if any, and then lagged ones, which
    are exactly zero for s > t and beyond the longest lag.
    """

    def __init__(self, lagged: LaggedSpace, smooth: TensorBasis | None = None) -> None:
        self.lagged, self.smooth = lagged, smooth
        n_basis = lagged.dim + (0 if smooth is None else smooth.n_basis)
        super().__init__(domain_range=[lagged.times.domain] * 2, n_basis=n_basis)

    def _evaluate(self, eval_points: Floats) -> Floats:
        values = self.lagged.evaluate(*eval_points.T).T[..., None]
        if self.smooth is None:
            return values
        return np.concatenate([self.smooth(eval_points), values])

    def __eq__(self, other: Any) -> bool:
        return (
            super().__eq__(other)
            and self.lagged.times.basis == other.lagged.times.basis
            and self.lagged.lags.basis == other.lagged.lags.basis
            and self.smooth == other.smooth
        )

    def __hash__(self) -> int:
        return super().__hash__()
