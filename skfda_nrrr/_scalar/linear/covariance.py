"""The working covariance of a scalar model's samples: weights, groups and units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..._core.deferred import Forgetful
from ..._core.typing import Floats, Ints
from ..._core.weights import Weights
from ..._glm.random_effects import RandomEffects
from ..._stats.units import Units
from ..._stats.whitening import Whitening
from .fit import PenalisedDesign, with_intercept

Maps = tuple[Any, Any]  # The free and the penalised directions among standard columns.


@dataclass(frozen=True, eq=False)
class WorkingCovariance(Forgetful):
    """Arrays have the used samples, or their whitened rows, on the last axis."""

    weights: Weights
    has_intercept: bool = True
    n_effective: int | None = None  # For a mean, if the samples are in units.
    random: RandomEffects | None = None
    is_whitened: bool = False  # Whether `random` weights the samples.

    @property
    def effective_size(self) -> int:
        return self.n_effective or self.weights.size

    @property
    def size(self) -> int:
        """The sample size of every criterion."""
        return self.weights.size if self.is_whitened else self.effective_size

    @property
    def total_weight(self) -> float:
        return float(self.weights.values.sum())

    @cached_property
    def roots(self) -> Floats:
        return np.sqrt(self.weights.values[self.weights.used])

    def whiten(self, values: Floats) -> Floats:
        """The errors keep their variance: that within and between groups together."""
        if not self.is_whitened:
            return values * self.roots
        whitening, gain = self._whitening
        rows = whitening(values.reshape(1, -1, values.shape[-1]))
        return gain * rows.reshape(*values.shape[:-1], rows.shape[2])

    def restore(self, values: Floats) -> Floats:
        """Undo `whiten`."""
        if not self.is_whitened:
            return values / self.roots
        whitening, gain = self._whitening
        rows = (
            whitening.undone(values.reshape(1, -1, values.shape[-1])) / whitening.roots
        )
        return rows.reshape(*values.shape[:-1], -1) / gain

    def columns(self, rows: Floats) -> Floats:
        """Return the used samples' standard rows, after the intercept."""
        return with_intercept(rows[self.weights.used], self.has_intercept)

    def design(self, rows: Floats, maps: Maps) -> PenalisedDesign:
        free, penalised = map(sparse.csr_array, maps)
        return PenalisedDesign(
            self.whiten(self.columns(rows).T).T,
            sparse.block_diag([sparse.eye_array(1), free], "csr"),
            sparse.vstack(
                [sparse.csr_array((1, penalised.shape[1])), penalised], "csr"
            ),
            self.size,
        )

    @property
    def together(self) -> Ints | None:
        """Labels of the whitened rows that are left out together, if any are."""
        if (labels := self.weights.together) is None:
            return None
        return self._with_added(Units.labelled(labels[self.weights.used])).labels

    def units(self, errors: Floats) -> Units:
        """Return the whitened rows' independent units, given (samples, any) errors."""
        return self._with_added(Units.of(self.weights.take(self.weights.used), errors))

    def _with_added(self, units: Units) -> Units:
        if not self.is_whitened:
            return units
        return units.with_added(self._whitening[0].n_added, self._whitening[0].crossed)

    @cached_property
    def _whitening(self) -> tuple[Whitening, float]:
        assert self.random is not None
        mean_weight = float(np.mean(self.roots**2))
        whitening = self.random.whitening(self.roots[None, None] / np.sqrt(mean_weight))
        variance = 1 + np.sum(self.random.root**2, axis=0).mean()
        return whitening, float(np.sqrt(mean_weight * variance))
