"""Filters on one design, which differ in how fast their coefficients drift.

Each has y = θ z + noise, where θ starts from a ridge prior and is a random walk. All
variances are multiples of the noise's, so responses in any unit share them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..._core.memory import require_memory
from ..._core.ridge import RidgePath
from ..._core.scaling import reciprocal
from ..._core.spectrum import Spectrum
from ..._core.typing import Floats
from ..holes import with_stand_ins
from ..kernels import filter_robustly
from ..volatility import DECAY

# The variance of a step of the level in the filter that is nearly a random walk.
LEVEL_RATE = 100.0
_DIFFUSE = 100.0  # The prior variance of an unpenalised term, over that of y.
_LEAST_NOISE = 1e-8  # Below it, the covariances would lose their digits.
_FEW_NODES = 8  # So many stand for all when the ridge is chosen.


class Pass(NamedTuple):
    """The (filters, times, nodes or 1, variables, ...) results of some steps."""

    forecasts: Floats  # For each of the response's nodes that the design serves.
    signals: Floats  # Their variances, over the noise's.
    noises: Floats
    gains: Floats


@dataclass(frozen=True, eq=False)
class FilterFamily:
    rates: Floats  # The variance of a step of the signal, over the noise's.
    means: Floats  # Of the design.
    gain: float
    prior: Floats  # (filters, features) variances.
    drift: Floats
    first_noise: float
    # As in `filter_robustly`. Variables share a covariance until one alone is missing.
    state: tuple[Floats, Floats, Floats]

    @classmethod
    def fit(
        cls,
        design: Floats,
        fixed: Floats,
        y: Floats,
        rates: Sequence[float],
        has_level: bool,
    ) -> Self:
        """`y` is (times, variables, nodes). The `fixed` columns have no penalty, and
        only the last may drift, if it is a level.
        """
        means = design.mean(axis=1, keepdims=True) * has_level
        gain = reciprocal(np.sqrt(np.mean(np.sum((design - means) ** 2, axis=2))))
        scaled, size = (design - means) * gain, design.shape[2]
        grouped = _grouped(y, len(design))
        grouped = with_stand_ins(grouped.reshape(len(y), -1), fixed).reshape(
            grouped.shape
        )
        ridge, noise = _likeliest_ridge(scaled, fixed, grouped)
        prior = np.full((len(rates), size + fixed.shape[1]), _DIFFUSE / noise)
        prior[:, :size], drift = 1 / ridge, np.zeros(prior.shape)
        drift[:, :size] = np.reshape(rates, (-1, 1))
        drift[:, -1] = rates if has_level else drift[:, -1]
        if rates[-1] == LEVEL_RATE:  # Its coefficients learn from the differences.
            steps = np.diff(scaled, axis=1), np.diff(fixed, axis=0)[:, :-1]
            ridge = _likeliest_ridge(*steps, np.diff(grouped, axis=0))[0]
            prior[-1, :size], drift[-1, :size] = LEVEL_RATE / ridge, 0
            prior[-1, size:] *= LEVEL_RATE
        require_memory(
            3.0 * prior.size * prior.shape[1] * len(design),
            "A fit with this many predictors",
            "Reduce them first, or use model='A'.",
        )
        blank = cls(np.array(rates), means, float(gain), prior, drift, noise, (y, y, y))
        return blank.at_start(grouped[0].size)

    def at_start(self, n_values: int | None = None) -> Self:
        (count, size), n_groups = self.prior.shape, len(self.means)
        n_values = n_values or self.state[0][0, ..., 0].size
        covariances = self.prior[:, None, :, None] * np.eye(size)
        levels = np.ones((count, n_groups, 3))
        levels[..., :2] = (self.first_noise / (1 + self.rates))[:, None, None]
        means = np.zeros((count, n_groups, n_values // n_groups, size))
        return replace(
            self, state=(means, covariances.repeat(n_groups, axis=1), levels)
        )

    def features(self, design: Floats, fixed: Floats) -> Floats:
        size = design.shape[2]
        features = np.empty((*design.shape[:2], size + fixed.shape[1]))
        features[..., :size] = (design - self.means) * self.gain
        features[..., size:] = fixed
        return features

    def predict(self, features: Floats, n_variables: int) -> Floats:
        """Return the (filters, times, variables, nodes) values of the last state."""
        count, size = self.prior.shape
        values = features @ self.state[0].reshape(count, len(features), -1, size).mT
        shape = count, features.shape[1], len(features), n_variables, -1
        return by_variable(values.swapaxes(1, 2).reshape(shape))

    def run(
        self,
        features: Floats,
        y: Floats,
        keep_gains: bool = False,
        ahead: Floats | None = None,
    ) -> tuple[Self, Pass]:
        """Return the family after some rows, and what it made of them; or of the rows
        `ahead`, each from the state before its row of y, which then misses all or none.
        """
        (n_steps, n_variables, _), (count, size) = y.shape, self.prior.shape
        state, n_groups = self.state, self.state[0].shape[1]
        if n_groups < len(features) * n_variables:
            is_missing = np.isnan(y[..., 0])
            is_mixed = is_missing.any(axis=1) > is_missing.all(axis=1)
            if first := int(is_mixed.argmax()):
                early, head = self.run(features[:, :first], y[:first], keep_gains)
                late, tail = early.run(features[:, first:], y[first:], keep_gains)
                pairs = zip(head, tail, strict=True)
                return late, Pass(*(np.concatenate(pieces, axis=1) for pieces in pairs))
            if is_mixed[0]:
                n_groups *= n_variables
                covariances, levels = (
                    part.repeat(n_variables, 1) for part in state[1:]
                )
                state = state[0].reshape(count, n_groups, -1, size), covariances, levels
        state = np.array(state[0]), np.array(state[1]), np.array(state[2])
        grouped = np.array(_grouped(y, len(features)), order="C")
        grouped = grouped.reshape(n_steps, n_groups, -1)
        forecasts = np.empty((count, *grouped.shape))
        signals, noises = np.empty((2, count, n_steps, n_groups))
        gains = np.zeros((count, n_steps, n_groups, size * keep_gains))
        ahead = np.empty((0, 0, 0)) if ahead is None else np.ascontiguousarray(ahead)
        given = grouped, np.array(self.drift), DECAY
        filter_robustly(
            np.ascontiguousarray(features),
            ahead,
            *given,
            state,
            forecasts,
            (signals, noises, gains),
        )
        shape = count, n_steps, len(features), n_groups // len(features)
        copies = n_variables // shape[3]
        return replace(self, state=state), Pass(
            forecasts.reshape(*shape[:3], n_variables, -1),
            signals.reshape(shape).repeat(copies, axis=3),
            noises.reshape(shape).repeat(copies, axis=3),
            gains.reshape(*shape, gains.shape[3]).repeat(copies, axis=3),
        )


def by_variable(forecasts: Floats) -> Floats:
    """Return a pass's forecasts as (filters, times, variables, nodes)."""
    return forecasts[:, :, 0] if forecasts.shape[2] == 1 else forecasts[..., 0].mT


def _grouped(y: Floats, n_designs: int) -> Floats:
    return y.reshape(len(y), 1, -1) if n_designs == 1 else y.mT


def _likeliest_ridge(design: Floats, fixed: Floats, y: Floats) -> tuple[float, float]:
    """Return the ridge of the fit without drift, by REML, and its noise's variance."""
    step, basis = -(-len(design) // _FEW_NODES), np.linalg.qr(fixed).Q
    rows, columns = (
        (values - basis @ (basis.T @ values)).mT
        for values in (design[::step], y.swapaxes(0, 1)[::step])
    )
    spectrum, spare = Spectrum.of(rows), max(len(fixed) - fixed.shape[1], 1)
    path = RidgePath(
        spectrum, columns / np.sqrt(columns.shape[1]), spare, spare * _LEAST_NOISE
    )
    best = spectrum.ridges[[path.reml(spectrum.ridges).sum(axis=1).argmin()]]
    return best.item(), float(path.rss(best, penalised=True).mean() / spare)
