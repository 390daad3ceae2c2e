"""Historical effects: functions of the time t and the lag t - s, and zero elsewhere."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.interpolate import BSpline
from scipy.signal import fftconvolve
from skfda.representation.basis import Basis

from .._core.memory import require_memory
from .._core.typing import Floats
from .._data.quadrature import (
    ROUNDING,
    Domain,
    basis_values,
    breakpoints,
    gauss_pieces,
    length,
)
from .._data.space import CurveSpace
from .._data.surfaces import SurfaceBasis

_FFT_POINTS = 200
_GAUSS_NODES = 1 + np.array([-1, 1]) / np.sqrt(3)  # On (0, 2).


def lag_values(lags: CurveSpace, s: Floats, t: Floats, derivative: int = 0) -> Floats:
    """Return the (..., dim) functions of the lag, zero beyond their domain."""
    lag, slack = t - s, ROUNDING**2 * length(lags.domain)
    inside = (lag >= -slack) & (lag <= lags.domain[1] + slack)
    values = basis_values(lags.basis, lag.ravel(), derivative) @ lags.to_basis
    return values.reshape(*lag.shape, -1) * inside[..., None]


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
    starts, stops = (
        np.clip(points[pieces], now - reach, now) for points in (s, following)
    )
    weights, halves = np.zeros((len(t), len(s) + 1, lags.dim)), (stops - starts) / 2
    for node in _GAUSS_NODES:
        places = starts + halves * node
        values = halves[:, None] * lags.evaluate(now - places)
        later = (is_line * (places - s[pieces]) / (following - s)[pieces])[:, None]
        weights[times, pieces] += (1 - later) * values
        weights[times, pieces + 1] += later * values
    return weights[:, :-1]


def is_convolution(s: Floats, t: Floats) -> bool:
    """Tell whether both are one even grid, and so long that the FFT pays."""
    even = np.linspace(s[0], s[-1], len(s))
    return _FFT_POINTS < len(s) == len(t) and all(
        np.abs(points - even).max() <= ROUNDING**2 * np.ptp(s) for points in (s, t)
    )


def convolved(lags: CurveSpace, points: Floats, values: Floats) -> Floats:
    """Return the (t, lags, ...) integrals of (..., s) values on an even grid. But for
    the first point's, their weights depend on the lag alone.
    """
    weights = lag_integrals(lags, points, points[-1:])[0, :0:-1]
    first = lag_integrals(lags, points[:2], points)[:, 0]
    lag_first = np.moveaxis(values, -1, 0)[:, None]
    integrals = first[..., None, None] * lag_first[0]
    integrals[1:] += fftconvolve(weights[..., None, None], lag_first[1:], axes=0)[
        : len(weights)
    ]
    return integrals


class HistoricalBasis(SurfaceBasis):
    """Some historical surfaces on (s, t), or their derivatives.

    Their own products of splines would be too many to evaluate.
    """

    def __init__(
        self,
        domain: Domain,
        lags: CurveSpace,
        along_t: BSpline,
        orders: Sequence[int] = (0, 0),
    ) -> None:
        """`along_t` gives the (surfaces, lags) coordinates."""
        self.lags, self.along_t, self.orders = lags, along_t, tuple(orders)
        super().__init__(domain_range=[domain] * 2, n_basis=along_t.c.shape[1])

    def _evaluate(self, eval_points: Floats) -> Floats:
        (s, t), (in_s, in_t), knots = eval_points.T, self.orders, self.along_t.t
        times, places = np.unique(np.clip(t, knots[0], knots[-1]), return_inverse=True)
        values = np.zeros((self.n_basis, len(t)))
        for k in range(min(in_t, self.along_t.k) + 1):  # Leibniz's rule.
            functions = lag_values(self.lags, s, t, in_s + in_t - k)
            functions *= (-1) ** in_s * math.comb(in_t, k)
            for total, of_lag in zip(
                values, self.along_t(times, k).swapaxes(0, 1), strict=True
            ):
                total += np.sum(of_lag[places] * functions, axis=1)
        return values[..., None]

    def partial(self, orders: Sequence[int]) -> "HistoricalBasis":
        both = np.add(self.orders, orders).tolist()
        return HistoricalBasis(self.domain_range[0], self.lags, self.along_t, both)

    def integrals(self, box: Sequence[Domain]) -> Floats:
        """By Gauss's rule, on the pieces between all kinks."""
        (first, last), kinks = box[0], breakpoints(self.lags.basis)
        breaks = np.concatenate([self.along_t.t, first + kinks, last + kinks])
        totals = np.zeros(self.n_basis)
        for t, weight in zip(*gauss_pieces(breaks, box[1]), strict=True):
            past = max(first, t - kinks[-1]), min(last, t)
            if past[0] < past[1]:
                s, weights = gauss_pieces(t - kinks, past)
                values = self._evaluate(np.column_stack([s, np.full_like(s, t)]))
                totals += weight * values[..., 0] @ weights
        return totals

    def __eq__(self, other: Any) -> bool:
        return (
            super().__eq__(other)
            and (self.lags.basis, self.orders) == (other.lags.basis, other.orders)
            and np.array_equal(self.along_t.c, other.along_t.c)
        )

    __hash__ = Basis.__hash__
