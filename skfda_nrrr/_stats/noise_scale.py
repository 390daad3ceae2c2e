"""How the size of a sample's error depends on its predictors."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from .._core.ridge import RidgePath
from .._core.scaling import Scaler, reciprocal
from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints
from .._data.design import Design
from .._data.inputs import Input
from .held_out import effective_size

_COMPONENTS = 6  # Of the predictors, and half as many of the predictions.
_LEAST_SAMPLES = 30
# The deviance that the fit must gain over a constant, left one out: a 5% test's.
_EVIDENCE = 3.84


class NoisePredictors(NamedTuple):
    measured: Floats  # (samples, columns)
    variables: Ints  # Of those.
    # Factors, in a coding whose sums of squares depend on no reference level.
    levels: Floats

    @classmethod
    def of(cls, design: Design, x: Input) -> Self:
        rows, first = design.matrix(x), design.scalars.start
        is_level = np.append(np.zeros(first, bool), design.covariates.is_level)
        references = design.covariates.with_references(rows[:, first:])[
            :, rows.shape[1] - first :
        ]
        return cls(
            rows[:, ~is_level],
            design.variables[~is_level],
            np.hstack([rows[:, is_level], references]),
        )


@dataclass(frozen=True, eq=False)
class _Axes:
    """Standard scores on the leading principal components of some rows."""

    scaler: Scaler
    axes: Floats

    @classmethod
    def fit(cls, rows: Floats, variables: Ints, count: int) -> Self:
        if not rows.size:
            return cls(Scaler(np.empty(0), np.empty(0)), np.empty((0, 0)))
        scaler = Scaler.fit(rows, variables, np.ones(len(rows)))
        _, sizes, axes = randomized_svd(
            scaler(rows), min(count, *rows.shape), random_state=0
        )
        sizes = np.where(sizes > 1e-6 * sizes[0], sizes, 0)
        return cls(scaler, axes.T * reciprocal(sizes) * np.sqrt(len(rows)))

    def __call__(self, rows: Floats) -> Floats:
        return self.scaler(rows) @ self.axes


@dataclass(frozen=True, eq=False)
class NoiseScale:
    """A ridge regression of the log size of held-out errors on the main components of
    the predictors and of the predictions, on their absolute values, and on levels.
    """

    sides: tuple[_Axes, _Axes]
    means: Floats
    coef: Floats
    limits: tuple[float, float]

    @classmethod
    def fit(
        cls, x: NoisePredictors, predicted: Floats, squares: Floats, units: Ints
    ) -> tuple[Self | None, Floats]:
        """Return the model, or None if errors are of one size. Also return the scale of
        each sample, from the other units alone.
        """
        n, constant = len(squares), (None, np.ones(len(squares)))
        if (
            n < _LEAST_SAMPLES
            or not squares.any()
            or not x.measured.size + x.levels.size
        ):
            return constant
        logs = np.log(squares + np.quantile(squares[squares > 0], 0.1)) / 2
        logs -= logs.mean()
        whole = np.zeros(predicted.shape[1], dtype=np.intp)
        sides = (
            _Axes.fit(x.measured, x.variables, _COMPONENTS),
            _Axes.fit(predicted, whole, _COMPONENTS // 2),
        )
        blank = cls(sides, np.zeros(1), np.zeros(1), (0.0, 0.0))
        features = blank._features(x, predicted)
        means = features.mean(axis=0)
        spectrum = Spectrum.of((features - means).T)
        path, ridges = RidgePath(spectrum, logs[None], n - 1), spectrum.ridges
        errors = path.left_out(ridges, np.full((1, n), n**-0.5), units)[:, 0]
        best = int(np.sum(errors**2, axis=1).argmin())
        if np.sum(errors[best] ** 2) >= np.exp(
            -_EVIDENCE / effective_size(logs, units)
        ) * np.sum(logs**2):
            return constant
        coef = path.coef(ridges[best])[0]
        fitted = (features - means) @ coef
        # New samples may be noisier than any seen, but are not trusted to be quieter.
        limits = float(np.quantile(fitted, 0.02)), float(fitted.max() + 1)
        model = replace(blank, means=means, coef=coef, limits=limits)
        return model, np.exp(np.clip(logs - errors[best], *limits))

    def __call__(self, x: NoisePredictors, predicted: Floats) -> Floats:
        logs = (self._features(x, predicted) - self.means) @ self.coef
        return np.exp(np.clip(logs, *self.limits))

    def _features(self, x: NoisePredictors, predicted: Floats) -> Floats:
        scores = np.hstack([self.sides[0](x.measured), self.sides[1](predicted)])
        return np.hstack([scores, np.hypot(scores, 0.5), x.levels])
