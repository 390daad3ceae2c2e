"""The members' weights and the size of the errors, at each step ahead."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from .._core.memory import in_batches, require_memory
from .._core.scaling import reciprocal
from .._core.typing import Floats, Ints
from .._time_varying.full.combination import Combination
from .._time_varying.full.forecaster import burn_in
from .._time_varying.volatility import Volatility
from .members import KINDS, Members


class Residuals(NamedTuple):
    """Rows less their baseline, as (times, variables, points) in units of a change."""

    places: Ints
    y: Floats  # NaN where a whole curve is absent.
    observed: Floats  # NaN in every gap.
    filled: Floats  # An absent curve is the last one, plus the drift.
    regressed: Floats  # The one-step forecasts of `NextStep`.


class Outlook(NamedTuple):
    """What is known at each origin."""

    centres: Floats  # (origins, steps, variables, points), without `NextStep`,
    share: Floats  # which has this (origins, variables) weight in the first step.
    scales: Floats  # Of the errors.


class Blend:
    """One step ahead. An error is known `step` rows after its weights were set."""

    volatility: Volatility

    def __init__(self, step: int, n_variables: int, count: int) -> None:
        self._step, self._combination = step, Combination.even(n_variables, count)
        self._weights = self._combination.state[1][None].repeat(step, axis=0)

    @property
    def weights(self) -> Floats:
        return self._combination.state[1]

    def weigh(self, members: Floats, rows: Residuals) -> tuple[Floats, Floats]:
        """Take the rows' forecasts. Return the weights after each row, and its
        error.
        """
        self._combination, path = self._combination.run(rows.y - members)
        weights = np.concatenate([self._weights, path[1:]])
        self._weights = weights[-self._step :]
        combined = np.einsum("ktvj,tvk->tvj", members, weights[: -self._step])
        return path[1:], (rows.observed - combined).reshape(len(combined), -1)

    def calibrate(self, errors: Floats, variables: Ints) -> None:
        errors = errors[self._step :]
        errors = errors[burn_in(len(errors)) :]
        # The independent errors that these are worth: by their lag-1 correlation
        # (Bartlett, 1946), and at least as many as for a random walk.
        products = np.nansum(errors[1:] * errors[:-1]), np.nansum(errors[1:] ** 2)
        square = float(products[0] * reciprocal(products[1])) ** 2
        share = max((1 - square) / (1 + square), 1.5 / self._step)
        self._n_free = max(min(share, 1) * len(errors), 1.0)
        self.volatility = Volatility.fit(errors, variables, np.inf, self._step)

    def scales(self, errors: Floats) -> Floats:
        """Learn from errors, and return the scale after each."""
        padded = np.vstack([errors, np.full(errors.shape[1], np.nan)])
        self.volatility, scales = self.volatility.after(padded)
        return scales[1:]

    def quantile(self, level: float) -> Floats:
        """Few errors tell their own size badly, which widens as Student's t does."""
        plain, upper = self.volatility.quantile(level), (1 + level) / 2
        return np.asarray(plain * stdtrit(self._n_free, upper) / ndtri(upper))


class Stage:
    """Some consecutive steps ahead, whose regressions share their design."""

    def __init__(self, steps: Ints, season: int, year: float, rows: Residuals) -> None:
        self._members = Members(steps, season, year, rows.filled)
        self.steps, (n_variables, n_points) = steps, rows.y.shape[1:]
        self.blends = [Blend(h, n_variables, len(KINDS) + (h == 1)) for h in steps]
        shape = len(KINDS), steps[-1], len(steps), n_variables, n_points
        require_memory(
            3.0 * np.prod(shape), "So long a horizon", "Ask for fewer steps."
        )
        self._pending = np.full(shape, np.nan)  # The members' forecasts of later rows.
        parts = [
            self._weighed(Residuals._make(part[batch] for part in rows))
            for batch in in_batches(len(rows.y), self._members.width)
        ]
        errors = np.concatenate([part[2] for part in parts], axis=1)
        for blend, own in zip(self.blends, errors, strict=True):
            blend.calibrate(own, np.arange(n_variables).repeat(n_points))
        centres, share, _ = parts[-1]
        self.latest = self._outlook(centres[-1:], share[-1:], errors[:, -1:] * np.nan)

    @property
    def width(self) -> int:
        return self._members.width

    def after(self, rows: Residuals) -> Outlook:
        """Learn from further rows, and return the outlook after each."""
        outlook = self._outlook(*self._weighed(rows))
        self.latest = Outlook._make(part[-1:].copy() for part in outlook)
        return outlook

    def weights(self) -> pd.DataFrame:
        """Return those of each kind of member, as a mean over the variables."""
        means = np.array([b.weights.mean(axis=0)[: len(KINDS)] for b in self.blends])
        table = pd.DataFrame(means.T, list(KINDS), pd.Index(self.steps, name="step"))
        table.loc["time-varying"] = np.maximum(1 - means.sum(axis=1), 0)
        return table.groupby(level=0, sort=False).sum().T

    def _outlook(self, centres: Floats, share: Floats, errors: Floats) -> Outlook:
        scales = np.stack([*map(Blend.scales, self.blends, errors)], axis=1)
        return Outlook(centres, share, scales.reshape(centres.shape))

    def _weighed(self, rows: Residuals) -> tuple[Floats, Floats, Floats]:
        """Return the centres and shares of an `Outlook`, and each step's errors."""
        made = self._members.after(rows.filled, ~np.isnan(rows.y[..., 0]), rows.places)
        (count, n_rows, _, n_variables, _), delay = made.shape, self.steps[-1]
        known = np.concatenate([self._pending, made], axis=1)
        self._pending = known[:, n_rows:].copy()
        centres, share, errors = [], np.zeros((n_rows, n_variables)), []
        for k, (step, blend) in enumerate(zip(self.steps, self.blends, strict=True)):
            due = known[:, delay - step : delay - step + n_rows, k]
            due = np.concatenate([due, rows.regressed[None]]) if step == 1 else due
            weights, own = blend.weigh(due, rows)
            share += weights[..., count:].sum(axis=2)
            centres.append(
                np.einsum("ktvj,tvk->tvj", made[:, :, k], weights[..., :count])
            )
            errors.append(own)
        return np.stack(centres, axis=1), share, np.array(errors)
