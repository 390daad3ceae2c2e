"""A fitted linear predictor with its errors, for numbers, counts and classes alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._core.deferred import Forgetful
from ..._core.spectrum import Spectrum
from ..._core.typing import Floats
from ..._stats.sandwich import PartialRidge, Projected, Sandwich
from ..._stats.units import Units

COVARIANCES = ("sandwich", "model")
_DF_ROWS = 32  # Along a curve, degrees of freedom are found at so many points.


@dataclass(frozen=True, eq=False)
class Unseen:
    """The penalised directions that the data do not have, and so leave to the prior.

    With many variables they are nearly all, so their matrix is never formed.
    """

    penalised: Any
    free_directions: Floats
    overlap: Floats
    seen: Floats  # Orthonormal rows.

    def of(self, rows: Floats) -> Floats:
        """Return the rows' products with a root of the prior's covariance there."""
        if len(self.seen) == self.seen.shape[1]:
            return rows[:, :0]
        own = rows @ self.penalised - rows @ self.free_directions @ self.overlap
        return own - own @ self.seen.T @ self.seen


class WorkingRegression(NamedTuple):
    """The least-squares problem that a fit solves, in its last step.

    Its whitened rows are those of the used samples, for each linear predictor. Its
    coefficients are the unpenalised ones, and then those on the spectrum's axes.
    """

    unpenalised: Floats
    penalty: Floats  # A weak one on those, where they would else be infinite.
    spectrum: Spectrum
    ridge: float
    y: Floats


@dataclass(frozen=True, eq=False)
class Sampling(Forgetful):
    """The sampling errors of a working regression's coefficients."""

    regression: WorkingRegression
    units: Units  # Of its rows.
    deviation: float  # The noise's, under the model.
    residual_df: float
    is_robust: bool

    @cached_property
    def root(self) -> Floats:
        """R such that the coefficients' covariance is R R'."""
        weights = self._weights(np.eye(self._size))
        if not self.is_robust:
            return narrow_root(self.deviation * weights[0])
        return narrow_root(self._sandwich.covariance_root(weights)[0])

    def degrees_of_freedom(self, contrasts: Floats) -> Floats:
        if not self.is_robust:
            return np.full(len(contrasts), self.residual_df)
        return self._sandwich.degrees_of_freedom(self._weights(contrasts))[0]

    @property
    def _size(self) -> int:
        return len(self.regression.unpenalised) + self.regression.spectrum.axes.shape[1]

    @cached_property
    def _sandwich(self) -> Sandwich:
        unpenalised, penalty, spectrum, ridge, y = self.regression
        design = PartialRidge(Projected(unpenalised[None], spectrum.stacked), ridge)
        return sandwich_of(design, penalty, y, self.units)

    def _weights(self, contrasts: Floats) -> Floats:
        parts = np.split(contrasts[None], [len(self.regression.unpenalised)], axis=2)
        return self._sandwich.influence(*parts).weights


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """On standard columns."""

    level: float  # The prediction at the columns' means.
    coef: Floats

    def predict(self, rows: Floats) -> Floats:
        return self.level + rows @ self.coef


@dataclass(frozen=True, eq=False)
class LinearFit(LinearPredictor):
    """One with its errors."""

    # From the working regression's coefficients to the level, and then to `coef`.
    directions: Floats
    sampling: Sampling
    bias: Floats  # A root of the covariance of the bias in `level` and `coef`.
    unseen: Unseen
    prior_error: float  # That of each unseen direction.

    def error_root(
        self, rows: Floats, bayesian: bool = True, level: float = 0.0
    ) -> Floats:
        """Return a root of the covariance of `rows @ coef + level * self.level`."""
        both = _with_level(rows, level)
        parts = [both @ (self.directions @ self.sampling.root)]
        if bayesian:
            parts += [both @ self.bias, self.prior_error * self.unseen.of(rows)]
        return np.hstack(parts)

    def standard_errors(self, rows: Floats) -> Floats:
        """Return the standard errors of the predicted means."""
        return np.linalg.norm(self.error_root(rows, level=1), axis=1)

    def degrees_of_freedom(self, rows: Floats, level: float = 0.0) -> Floats:
        return self.sampling.degrees_of_freedom(
            _with_level(rows, level) @ self.directions
        )

    def degrees_along(self, values: Floats, rows: Floats) -> Floats:
        """Return those of a function's values `values @ rows @ coef`, interpolated."""
        few = np.unique(np.linspace(0, len(values) - 1, _DF_ROWS).astype(np.intp))
        return np.interp(
            np.arange(len(values)), few, self.degrees_of_freedom(values[few] @ rows)
        )


def sandwich_of(
    design: PartialRidge, penalty: Floats, y: Floats, units: Units
) -> Sandwich:
    """Groups get the jackknife. Their samples are weighted but not whitened, so the
    correlation that CR2 takes as known is not.
    """
    return Sandwich(
        design, penalty, y[None], np.array([len(y)]), units, not units.are_rows
    )


def narrow_root(root: Floats) -> Floats:
    """Return a root of the same covariance, with no more columns than rows."""
    return (
        root
        if root.shape[1] <= len(root)
        else np.asarray(np.linalg.qr(root.T, mode="r")).T
    )


def _with_level(rows: Floats, level: float) -> Floats:
    return np.pad(rows, [(0, 0), (1, 0)], constant_values=level)
