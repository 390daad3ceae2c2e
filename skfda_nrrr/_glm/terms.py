"""The terms of a model. Each owns its features, the shape of its penalty, and its size.

Features are centred and scaled on the training samples, and have a column for each.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.polynomial import legendre
from skfda.representation.basis import BSplineBasis

from .._core.memory import random_subset
from .._core.scaling import Scaler, reciprocal
from .._core.spectrum import principal_axes
from .._core.typing import Floats, Ints
from .._core.weights import weighted_mean, weighted_quantile
from .._data.bases import PREDICTOR
from .._data.blocks import Block
from .._data.filling import interpolate
from .._data.quadrature import length
from .._data.space import CurveSpace
from .lagged import convolved, is_convolution, lag_integrals
from .predictors import Predictors

_KNOTS = (0.1, 0.5, 0.9)  # Quantiles, as Harrell (2015) advises for three knots.
_SOFTNESS = 0.15  # Of a hinge's corner, in standard deviations.
_KNOT_SAMPLES = 2000
_SUPPORT = 5  # Samples beyond the extent. A bend that fewer show would not carry over.
# A surface's prior variance along s is an even mixture of these powers of the
# frequency: from rougher than white noise, for effects in a predictor's faint detail,
# to that of a cubic spline. A historical effect chooses one power along the lag.
_SURFACE_POWERS, _LAG_POWERS = np.array([1, 0, -2, -4]), np.array([-2, -4, 0])
_FIRST_LAGS = 64  # On finer grids, the splines start as for so many, and are refined.


@dataclass(frozen=True, eq=False)
class Hinges:
    """Functions that bend smoothly at a knot, and are straight far from it."""

    knots: Floats
    spread: float
    extent: Floats  # Beyond it they are level, so that only the linear terms go on.
    lines: Floats  # (2, knots): the straight line that is taken from each.

    @classmethod
    def fit(cls, values: Floats, weights: Floats) -> Self | None:
        """Return None if the (samples, points) values take too few levels to bend."""
        few = random_subset(np.arange(len(values)), _KNOT_SAMPLES)
        values, weights = values[few], weights[few]
        tail = min(_SUPPORT * weights @ weights / weights.sum() ** 2, _KNOTS[0])
        low = weighted_quantile(values.min(axis=1), weights, [tail])
        high = weighted_quantile(values.max(axis=1), weights, [1 - tail])
        extent = np.append(low, high)
        weights, values = weights.repeat(values.shape[1]), values.flatten()
        if len(np.unique(values)) < 3:
            return None
        mean = np.average(values, weights=weights)
        spread = float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
        knots = weighted_quantile(values, weights, _KNOTS)
        plain = cls(knots, spread, extent, np.zeros((2, len(knots))))
        roots = np.sqrt(weights)[:, None]
        line = roots * np.column_stack(
            [np.ones(len(values)), (values - knots[0]) / spread]
        )
        return cls(
            knots,
            spread,
            extent,
            np.linalg.lstsq(line, roots * plain(values[:, None])[..., 0])[0],
        )

    def __len__(self) -> int:
        return len(self.knots)

    def __call__(self, values: Floats) -> Floats:
        """Return the (samples, knots, points) hinges of (samples, points) values."""
        values = np.clip(values, *self.extent)
        offsets = (values[:, None] - self.knots[:, None]) / self.spread
        lines = self.lines[0, :, None] + self.lines[1, :, None] * offsets[:, :1]
        return np.sqrt(offsets**2 + _SOFTNESS**2) - lines


@dataclass(frozen=True, eq=False, kw_only=True)
class Term(ABC):
    name: Hashable
    variables: tuple[int, ...]
    hinges: Hinges | None = None  # It acts through these functions of the value.

    kind: ClassVar[str]
    block: ClassVar[str]  # The field of `Regressors` that holds its features.

    @property
    def is_nonlinear(self) -> bool:
        return self.hinges is not None

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def features(self, predictors: Predictors) -> Floats: ...

    @property
    def profiles(self) -> Floats:
        """The (options, features) relative penalties."""
        return np.ones((1, self.size))

    @property
    def wiggles(self) -> Floats:
        """Each feature's roughness in a number. Those with any may shrink to zero."""
        return np.zeros(self.size)


@dataclass(frozen=True, eq=False, kw_only=True)
class Intercept(Term):
    kind, block = "intercept", "scalars"

    @property
    def size(self) -> int:
        return 1

    def features(self, predictors: Predictors) -> Floats:
        return np.ones((1, len(predictors)))


@dataclass(frozen=True, eq=False, kw_only=True)
class ScalarTerm(Term):
    """A number, or all levels of a factor. Its features are uncorrelated, so that one
    penalty for all of them does not depend on the reference level.
    """

    columns: Ints
    scaler: Scaler
    axes: Floats

    kind, block = "scalar", "scalars"

    @classmethod
    def fit(
        cls, columns: Ints, rows: Floats, weights: Floats, centre: bool, **names: Any
    ) -> Self:
        scale = Scaler.fit if centre else Scaler.fit_about_zero
        scaler = scale(rows[:, columns], np.arange(len(columns)), weights)
        standard = scaler(rows[:, columns])
        sizes, axes = principal_axes(standard.T * weights @ standard / weights.sum())
        axes = np.pad(axes / np.sqrt(sizes)[:, None], [(0, not len(sizes)), (0, 0)])
        return cls(columns=columns, scaler=scaler, axes=axes, **names)

    @property
    def size(self) -> int:
        return len(self.axes)

    def features(self, predictors: Predictors) -> Floats:
        return self.of_rows(predictors.rows)

    def of_rows(self, rows: Floats) -> Floats:
        return self.axes @ self.scaler(rows[:, self.columns]).T


@dataclass(frozen=True, eq=False, kw_only=True)
class CurveTerm(Term):
    """Its features vary along t, and are (points, features, samples)."""

    points: Floats
    means: Floats  # (hinges or 1, points)
    gain: float

    block = "curves"

    @staticmethod
    def _standardise(
        values: Floats, hinges: Hinges | None, weights: Floats, centre: bool
    ) -> tuple[Floats, float]:
        bent = values[:, None] if hinges is None else hinges(values)
        scale = Scaler.fit if centre else Scaler.fit_about_zero
        flat = bent.reshape(len(bent), -1)
        scaler = scale(flat, np.zeros(flat.shape[1], dtype=np.intp), weights)
        gain = scaler.gains[0] * np.sqrt(flat.shape[1])
        return scaler.means.reshape(bent.shape[1:]), float(gain)

    def _values(self, predictors: Predictors, points: Floats) -> Floats:
        values = predictors.values[self.variables[0], self.kind]
        bent = values[:, None] if self.hinges is None else self.hinges(values)
        return (bent - interpolate(self.points, self.means, points, axis=1)) * self.gain


@dataclass(frozen=True, eq=False, kw_only=True)
class ConcurrentTerm(CurveTerm):
    """β(t) x(t), with a coefficient at each of the response's points."""

    kind = "concurrent"

    @classmethod
    def fit(
        cls,
        variable: int,
        name: Hashable,
        predictors: Predictors,
        hinges: Hinges | None,
        weights: Floats,
        centre: bool,
        in_splines: bool,
    ) -> Self:
        values, points = predictors.values[variable, cls.kind], predictors.points
        means, gain = cls._standardise(values, hinges, weights, centre)
        if in_splines:  # The intercept must be able to follow what is taken out.
            t = 2 * (points - points[0]) / np.ptp(points) - 1
            degree = min(3, len(points) - 1)
            means = legendre.legval(t, legendre.legfit(t, means.T, degree))
        return cls(
            name=name,
            variables=(variable,),
            hinges=hinges,
            points=points,
            means=means,
            gain=gain,
        )

    @property
    def size(self) -> int:
        return len(self.means)

    def features(self, predictors: Predictors) -> Floats:
        return self._values(predictors, predictors.points).T


@dataclass(frozen=True, eq=False, kw_only=True)
class HistoricalTerm(CurveTerm):
    """∫ C(s, t) x(s) ds over s ≤ t, in splines of the lag t - s."""

    lags: CurveSpace

    kind = "historical"

    @classmethod
    def fit(
        cls,
        variable: int,
        block: Block,
        predictors: Predictors,
        hinges: Hinges | None,
        weights: Floats,
        centre: bool,
        reach: float,
        refinement: int,
    ) -> Self:
        """It gets as many splines as a predictor of that length would, times
        `refinement`, and at most one for each point.
        """
        values, points = predictors.values[variable, cls.kind], block.projection.points
        means, gain = cls._standardise(values, hinges, weights, centre)
        n_points = 1 + int((len(points) - 1) * min(reach / np.ptp(points), 1))
        size = round(
            PREDICTOR.per_root * np.sqrt(min(n_points, _FIRST_LAGS)) * refinement
        )
        size = min(-(-size // len(means)), n_points)
        return cls(
            name=block.names[0],
            variables=(variable,),
            hinges=hinges,
            points=points,
            means=means,
            gain=gain / np.sqrt(reach),
            lags=CurveSpace.of(BSplineBasis((0, reach), size, order=min(4, size))),
        )

    @property
    def size(self) -> int:
        return len(self.means) * self.lags.dim

    @property
    def profiles(self) -> Floats:
        return np.tile(frequencies(self.lags) ** -_LAG_POWERS[:, None], len(self.means))

    def features(self, predictors: Predictors) -> Floats:
        values = self._values(predictors, self.points)
        given = self.lags, self.points, predictors.points
        if is_convolution(*given[1:]):
            integrals = convolved(self.lags, self.points, values)
        else:
            key = self.points.tobytes(), self.lags.domain, self.lags.dim
            if key not in predictors.memo:
                predictors.memo[key] = lag_integrals(*given)
            integrals = np.tensordot(predictors.memo[key], values, (1, 2))
        return integrals.transpose(0, 3, 1, 2).reshape(len(integrals), self.size, -1)


@dataclass(frozen=True, eq=False, kw_only=True)
class RidgeTerm(Term):
    """Each feature may have any curve as its effect. The features are scaled by the
    root of their prior variance, and together have a variance of 1.
    """

    means: Floats
    gains: Floats
    parts: Floats  # (parts, features): each spectrum's share of the prior variances.

    block = "surfaces"

    @property
    def size(self) -> int:
        return len(self.gains)

    def features(self, predictors: Predictors) -> Floats:
        return ((self.unscaled(predictors) - self.means) * self.gains).T

    @abstractmethod
    def unscaled(self, predictors: Predictors) -> Floats:
        """Return the (samples, features) values."""

    @abstractmethod
    def spectra(self) -> Floats:
        """Return the (parts, features) variances that the prior mixes evenly."""

    @classmethod
    def fit(
        cls, predictors: Predictors, weights: Floats, centre: bool, **fields: Any
    ) -> Self:
        blank = cls(means=np.empty(0), gains=np.empty(0), parts=np.empty(0), **fields)
        values, spectra = blank.unscaled(predictors), blank.spectra()
        scale = Scaler.fit if centre else Scaler.fit_about_zero
        scaler = scale(values, np.zeros(values.shape[1], dtype=np.intp), weights)
        sizes = spectra @ weighted_mean(scaler(values) ** 2, weights)
        parts = reciprocal(sizes)[:, None] * spectra / len(sizes)
        variances = parts.sum(axis=0)
        gains = scaler.gains * np.sqrt(variances)
        return replace(
            blank, means=scaler.means, gains=gains, parts=parts * reciprocal(variances)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class SurfaceTerm(RidgeTerm):
    """∫ C(s, t) x(s) ds, with C in the predictor's space along s."""

    curves: Block

    kind = "surface"

    def unscaled(self, predictors: Predictors) -> Floats:
        if self.hinges is None:
            return predictors.rows[:, self.curves.columns]
        projection = self.curves.projection
        if (key := (self.kind, projection)) not in predictors.memo:
            predictors.memo[key] = projection.least_squares(projection.points)[1]
        bent = self.hinges(predictors.values[self.variables[0], self.kind])
        return (bent @ predictors.memo[key]).reshape(len(bent), -1)

    def spectra(self) -> Floats:
        spectra = frequencies(self.curves.space) ** _SURFACE_POWERS[:, None]
        return (
            spectra if self.hinges is None else np.tile(spectra[1:], len(self.hinges))
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class BentScalarTerm(RidgeTerm):
    column: int

    kind = "scalar"

    def unscaled(self, predictors: Predictors) -> Floats:
        assert self.hinges is not None
        return self.hinges(predictors.rows[:, [self.column]])[..., 0]

    def spectra(self) -> Floats:
        return np.ones((1, len(self.hinges or ())))


def frequencies(space: CurveSpace) -> Floats:
    """Return about the number of half waves in each function of a space, at least 1."""
    return np.maximum(length(space.domain) * space.roughness**0.25 / np.pi, 1)
