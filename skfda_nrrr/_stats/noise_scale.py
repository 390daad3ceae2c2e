"""How the size of a sample's error depends on its predictors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from .._core.scaling import Scaler, reciprocal
from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints

_COMPONENTS = 6  # Of the predictors, and half as many of the predictions.
_LEAST_SAMPLES = 30
# The deviance that the fit must gain over a constant, left one out: a 5% test's.
_EVIDENCE = 3.84


@dataclass(frozen=True, eq=False)
class _Axes:
    """Standard scores on the leading principal components of some rows."""

    scaler: Scaler
    axes: Floats

    @classmethod
    def fit(cls, rows: Floats, variables: Ints, count: int) -> Self:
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
    the predictors and of the predictions, and on their absolute values.
    """

    sides: tuple[_Axes, _Axes]
    means: Floats
    coef: Floats
    limits: tuple[float, float]

    @classmethod
    def fit(
        cls, x: Floats, variables: Ints, predicted: Floats, squares: Floats
    ) -> tuple[Self | None, Floats]:
        """Return the model, or None if errors are of one size. Also return the scale of
        each sample, from the others alone.
        """
        n, constant = len(x), (None, np.ones(len(x)))
        if n < _LEAST_SAMPLES or not squares.any() or not x.size:
            return constant
        logs = np.log(squares + np.quantile(squares[squares > 0], 0.1)) / 2
        logs -= logs.mean()
        whole = np.zeros(predicted.shape[1], dtype=np.intp)
        sides = (
            _Axes.fit(x, variables, _COMPONENTS),
            _Axes.fit(predicted, whole, _COMPONENTS // 2),
        )
        blank = cls(sides, np.zeros(1), np.zeros(1), (0.0, 0.0))
        features = blank._features(x, predicted)
        means = features.mean(axis=0)
        spectrum = Spectrum.of((features - means).T)
        ridges, effects = spectrum.ridges, spectrum.vectors @ logs
        kept = 1 - spectrum.shrinkage(ridges[:, None])
        fitted = (kept * effects) @ spectrum.vectors
        leverages = kept @ spectrum.vectors**2 + 1 / n
        errors = (logs - fitted) / (1 - leverages)
        best = int(np.sum(errors**2, axis=1).argmin())
        if np.sum(errors[best] ** 2) >= np.exp(-_EVIDENCE / n) * np.sum(logs**2):
            return constant
        coef = (spectrum.gains(ridges[best]) * effects) @ spectrum.axes
        # New samples may be noisier than any seen, but are not trusted to be quieter.
        limits = float(np.quantile(fitted[best], 0.02)), float(fitted[best].max() + 1)
        model = replace(blank, means=means, coef=coef, limits=limits)
        return model, np.exp(np.clip(logs - errors[best], *limits))

    def __call__(self, x: Floats, predicted: Floats) -> Floats:
        logs = (self._features(x, predicted) - self.means) @ self.coef
        return np.exp(np.clip(logs, *self.limits))

    def _features(self, x: Floats, predicted: Floats) -> Floats:
        scores = np.hstack([self.sides[0](x), self.sides[1](predicted)])
        return np.hstack([scores, np.hypot(scores, 0.5)])
