"""Samples that a fit without them cannot account for, and that would decide it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from .._core.memory import spread_over
from .._core.scaling import Scaler, reciprocal
from .._core.typing import Bools, Floats, Ints
from .._data.samples import Samples
from .codes import coded_numbers
from .pilot import MOST_SAMPLES, Pilot, excess_in_errors
from .profiles import Profile
from .tails import GROSS_SHARE, LEAST_GAP, LEVEL, beyond_tails, tame_limit


@dataclass(frozen=True, eq=False)
class Trial:
    """Suspects are set aside, predicted from the rest, and cleared or kept out."""

    samples: Samples
    x: Profile
    y: Profile
    judges_y: bool

    @classmethod
    def of(cls, samples: Samples, judges_y: bool, x_is_distance: bool) -> Self:
        used = samples.weights.distinct
        x, y = Profile(samples.x, used, x_is_distance), Profile(samples.y, used)
        return cls(samples, x, y, judges_y)

    def on(self, samples: Samples) -> Self:
        return self.of(samples, self.judges_y, self.x.is_distance)

    def wild(self) -> Bools:
        if not (self.judges_y or self.samples.x.curves or self._far_x.any()):
            return np.zeros(len(self.samples), dtype=bool)
        if self.judges_y and (coded := self._coded(self.y)).any():
            return _rows(coded)
        far_x, far_y = _rows(self._far_x), _rows(self._far_y)
        out = far_x | far_y
        pilot = self.pilot(self._among(~out))
        if not self.x.is_distance:
            leverages = pilot.leverages * ~self.x.has_gaps * ~far_x
            far_x |= leverages * (self.samples.weights.values > 0) > tame_limit(
                leverages[self.x.used]
            )
        # Errors that outweigh all others may hide each other (Rousseeuw, 1984).
        squares = (pilot.squares / (1 + pilot.leverages))[self._among(~out)]
        limit = np.quantile(squares, 1 - GROSS_SHARE)
        more = far_x.copy()
        if self.judges_y and squares[squares > limit].sum() > squares.sum() / 2:
            more |= pilot.squares / (1 + pilot.leverages) > limit
        if (more & ~out).any():
            pilot = self.pilot(self._among(~(out := out | more)))
        strays = self._strays(pilot, far_x, out, far_x | True)
        wild = self._judge_far(far_x, strays, pilot, out)
        if self.judges_y and not (wild & ~self._needed(wild)).any():
            strays = self._strays(pilot, far_x, out, ~far_x) if far_x.any() else strays
            wild = self._judge_near(strays, pilot)
        return wild & ~self._needed(wild)

    def describe(self, sample: int, places: Ints | None) -> str:
        """Name a wild sample's most extreme value: in x, if it is far out there."""
        is_in_y = self.judges_y and not self._far_x[sample].any()
        side = self.y if is_in_y and self.y.sizes[sample].any() else self.x
        usual = np.quantile(side.sizes[side.used], 1 - GROSS_SHARE, axis=0)
        variable = np.argmax(side.sizes[sample] * reciprocal(usual))
        return side.describe(sample, int(variable), places)

    def pilot(self, train: Ints, y: Floats | None = None) -> Pilot:
        return Pilot.fit(*self._features, self._responses if y is None else y, train)

    def _strays(self, pilot: Pilot, far_x: Bools, out: Bools, among: Bools) -> Bools:
        """Tell whose errors lie beyond the others' tail, and outweigh them together.

        An error is studentised. Far out in x it counts whole, and with its variance.
        """
        variables, used = self.y.variables, self.y.used
        starts = np.flatnonzero(np.diff(variables, prepend=-1))
        sizes = np.maximum.reduceat(np.abs(pilot.errors), starts, axis=1)
        # A spike within a bin is at least so far from the prediction.
        fitted = np.maximum.reduceat(np.abs(self._responses - pilot.errors), starts, 1)
        departures = self.y.sizes * self._y_gains[starts]
        sizes = np.where(self._far_y, np.maximum(sizes, departures - fitted), sizes)
        is_unexplained = sizes**2 > departures**2 / 2
        squares = np.add.reduceat(pilot.errors**2, starts, 1) / np.bincount(variables)
        squares /= 1 + pilot.leverages[:, None]
        variances = np.outer(pilot.leverages, squares[self._among(~out)].mean(axis=0))
        sizes = np.where(
            far_x[:, None],
            np.sqrt(sizes**2 + variances),
            sizes / np.sqrt(1 + pilot.leverages[:, None]),
        )
        weights = self.samples.weights.pooled[:, None]
        sizes *= np.sqrt(np.minimum(weights / np.median(weights[used]), 1))
        # Ties at the median, as of a rare event's zeros, are no tail.
        is_tied = (np.median(self.y.sizes[used], axis=0) == 0) & self.judges_y
        sizes[~far_x[:, None] & (self.y.sizes == 0) & is_tied] = 0
        strays = self._beyond(sizes * among[:, None], variables)
        # Where the fit explains little, the errors' tail is y's own, which was tested.
        rest = self._among(~out)
        spreads = np.sqrt(np.mean(self.y.sizes[rest] ** 2, axis=0))
        usual = np.sqrt(np.mean(sizes[rest] ** 2, axis=0))
        is_telling = sizes * spreads > np.exp(LEAST_GAP) * self.y.sizes * usual
        strays &= is_telling | far_x[:, None]
        others = np.where(self._far_y | far_x[:, None], 0, sizes)[used].max(axis=0)
        strays |= self._far_y & (sizes * among[:, None] > others)
        # However small the others' errors, what the fit mostly explains is data.
        strays &= is_unexplained | far_x[:, None]
        own = np.sum((sizes**2 * strays)[used], axis=0)
        strays &= own > np.sum((squares * ~strays)[used], axis=0)
        # A filled gap is no evidence against a sample.
        is_suspect = far_x | self._far_y.any(axis=1)
        is_whole = ~self.x.has_gaps & ~self.y.has_gaps
        return strays.any(axis=1) & (is_suspect | is_whole)

    def _judge_far(
        self, group: Bools, strays: Bools, pilot: Pilot, out: Bools
    ) -> Bools:
        """Return the wild ones among samples that are far out in x."""
        if not (members := self._among(group)).size:
            return group & False
        rest = self._among(~out & ~group)
        joint = self.pilot(np.union1d(rest, members))
        y = self._responses - self._responses[rest].mean(axis=0)
        deviations = np.sum(y**2, axis=1)
        errors = np.minimum(pilot.squares, joint.squares)[members]
        if (k := len(members)) > 1:
            about_mean = (y[members] - y[members].mean(axis=0)) * k / (k - 1)
            errors = np.minimum(errors, np.sum(about_mean**2, axis=1))
        is_predicted = np.median(errors - deviations[members] / 2) < 0
        if (is_predicted or not strays[members].any()) and _are_high(
            deviations, members, rest
        ):
            return group & False
        if excess_in_errors(joint.squares[rest], pilot.squares[rest]) > 1:
            return group & (strays | _rows(self._far_x))
        return group & strays & (not self._are_alike(members, rest))

    def _judge_near(self, group: Bools, pilot: Pilot) -> Bools:
        """Return the wild ones among samples with ordinary x. If x tells which samples
        stray, they are a regime, a noisy arm or a bend, and not a fault.
        """
        if not (members := self._among(group)).size:
            return group & False
        if len(members) == 1 and self._far_y[members].any():
            return group
        rest = self._among(~group & ~_rows(self._far_x))
        both, flags = np.union1d(rest, members), np.where(group, 1.0, 0.0)[:, None]
        telling = self.pilot(both, flags)
        fitted = self._responses - pilot.errors
        sizes = np.sum((fitted - fitted[rest].mean(axis=0)) ** 2, axis=1)
        signs = (flags - telling.errors)[:, 0], sizes, telling.leverages
        if any(_are_high(own, members, rest, LEVEL / len(signs)) for own in signs):
            return group & False
        if self.samples.groups is not None:
            by_group = pd.Series(group).groupby(pd.factorize(self.samples.groups)[0])
            is_effect = by_group.transform("all") & (by_group.transform("size") > 1)
            return group & ~is_effect.to_numpy()
        return group

    def _are_alike(self, members: Ints, rest: Ints) -> bool:
        """Tell whether the others of some samples span most of each one's x."""
        x, variables = self._features
        x = Scaler.fit(x[rest], variables, np.ones(len(rest)))(x[members])
        x *= reciprocal(np.linalg.norm(x, axis=1, keepdims=True))
        inverse = np.linalg.inv(x @ x.T + LEVEL * np.eye(len(x)))
        return bool(np.median(1 / inverse.diagonal()) < 0.5)

    def _needed(self, wild: Bools) -> Bools:
        """Tell which alone show a level, or vary a predictor: it explains them."""
        kept, needed = np.intersect1d(np.flatnonzero(~wild), self.x.used), wild & False
        if wild.any():
            for codes in self.x.factors:
                needed |= ~np.isin(codes, codes[kept])
            needed |= self.x.sizes[:, ~self.x.sizes[kept].any(axis=0)].any(axis=1)
        return needed

    def _coded(self, side: Profile) -> Bools:
        found = coded_numbers(side.data, side.used)
        found &= self.samples.weights.values[:, None] > 0
        return np.pad(found, [(0, 0), (0, side.sizes.shape[1] - found.shape[1])])

    def _among(self, chosen: Bools) -> Ints:
        return spread_over(self.x.used[chosen[self.x.used]], MOST_SAMPLES)

    def _beyond(self, sizes: Floats, variables: Ints) -> Bools:
        is_used = self.samples.weights.values[:, None] > 0
        return beyond_tails(sizes, self.x.used, np.bincount(variables)) & is_used

    @cached_property
    def _far_x(self) -> Bools:
        if self.x.is_distance:
            return self.x.sizes < 0
        return self._beyond(self.x.sizes, self.x.variables) | self._coded(self.x)

    @cached_property
    def _far_y(self) -> Bools:
        return self._beyond(self.y.sizes, self.y.variables) & self.judges_y

    @cached_property
    def _features(self) -> tuple[Floats, Ints]:
        levels = [codes[:, None] == np.unique(codes) for codes in self.x.factors]
        x, known = np.hstack([self.x.bins, *levels]), self.x.variables
        more = np.arange(x.shape[1] - len(known)) + known.max(initial=-1) + 1
        return x, np.append(known, more)

    @cached_property
    def _y_gains(self) -> Floats:
        ordinary = self._among(~_rows(self._far_y))
        ones = np.ones(len(ordinary))
        return Scaler.fit(self.y.bins[ordinary], self.y.variables, ones).gains

    @cached_property
    def _responses(self) -> Floats:
        return self.y.bins * self._y_gains


def _rows(flags: Bools) -> Bools:
    return np.asarray(flags.any(axis=1))


def _are_high(values: Floats, members: Ints, rest: Ints, level: float = LEVEL) -> bool:
    """Tell whether some samples rank too high among others for chance, by Fisher's
    combination of their ranks, or as high as so few can.
    """
    higher = len(rest) - np.searchsorted(np.sort(values[rest]), values[members])
    logs = np.log((higher + 1) / (len(rest) + 1))
    return not higher.any() or bool(
        special.chdtrc(2 * len(members), -2 * logs.sum()) < level
    )
