"""Historical effects: functions of the time t and the lag t - s, and zero elsewhere."""

from typing import Any

import numpy as np
from scipy.interpolate import BSpline
from skfda import FDataBasis
from skfda.representation.basis import Basis

from .._core.memory import require_memory
from .._core.typing import Floats
from .._data.quadrature import ROUNDING, Domain, length
from .._data.space import CurveSpace

_GAUSS_NODES = 1 + np.array([-1, 1]) / np.sqrt(3)  # On (0, 2).


def lag_values(lags: CurveSpace, s: Floats, t: Floats) -> Floats:
    """Return the (..., dim) functions of the lag, zero beyond their domain."""
    lag, slack = t - s, ROUNDING**2 * length(lags.domain)
    inside = (lag >= -slack) & (lag <= lags.domain[1] + slack)
    return lags.evaluate(lag.ravel()).reshape(*lag.shape, -1) * inside[..., None]


def lag_integrals(lags: CurveSpace, s: Floats, t: Floats) -> Floats:
    """Return the (t, s, lags) weights of values at s in each lag function's integral.

    Values are joined by straight lines, and the last one before t is held up to t.
    """
    require_memory(
        4 * len(s) * len(t) * lags.dim,
        f"A historical effect of {len(s):,} points on {len(t):,}",
        "Put the curves on a coarser grid, or give max_lag.",
    )
    reach, following = lags.domain[1], np.append(s[1:], np.inf)
    is_past = s <= t[:, None] + ROUNDING**2 * np.ptp(s)
    times, pieces = np.nonzero(is_past & (following > t[:, None] - reach))
    now, is_line = t[times], np.pad(is_past[:, 1:], [(0, 0), (0, 1)])[times, pieces]
    starts, stops = (np.clip(own[pieces], now - reach, now) for own in (s, following))
    weights, halves = np.zeros((len(t), len(s) + 1, lags.dim)), (stops - starts) / 2
    for node in _GAUSS_NODES:
        places = starts + halves * node
        values = halves[:, None] * lags.evaluate(now - places)
        later = (is_line * (places - s[pieces]) / (following - s)[pieces])[:, None]
        weights[times, pieces] += (1 - later) * values
        weights[times, pieces + 1] += later * values
    return weights[:, :-1]


class HistoricalBasis(Basis):
    """Some historical surfaces on (s, t), each plus a smooth one if those are given.

    Their own products of splines would be too many to evaluate.
    """

    def __init__(
        self,
        domain: Domain,
        lags: CurveSpace,
        along_t: BSpline,
        smooth: FDataBasis | None = None,
    ) -> None:
        """`along_t` gives the (surfaces, lags) coordinates."""
        self.lags, self.along_t, self.smooth = lags, along_t, smooth
        super().__init__(domain_range=[domain] * 2, n_basis=along_t.c.shape[1])

    def _evaluate(self, eval_points: Floats) -> Floats:
        (s, t), knots = eval_points.T, self.along_t.t
        times, places = np.unique(t, return_inverse=True)
        coordinates = self.along_t(np.clip(times, knots[0], knots[-1])).swapaxes(0, 1)
        functions = lag_values(self.lags, s, t)
        values = np.array(
            [np.sum(own[places] * functions, axis=1) for own in coordinates]
        )
        return values[..., None] + (
            0 if self.smooth is None else self.smooth(eval_points)
        )

    def __eq__(self, other: Any) -> bool:
        return (
            super().__eq__(other)
            and self.lags.basis == other.lags.basis
            and np.array_equal(self.along_t.c, other.along_t.c)
            and (self.smooth is other.smooth or self.smooth.equals(other.smooth))  # type: ignore[union-attr]
        )

    def __hash__(self) -> int:
        return super().__hash__()
