"""The bias that penalties cause, for effects drawn from the priors they imply."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .._core.scaling import reciprocal
from .._core.typing import Floats, Ints
from .._stats.sandwich import Influence, Sandwich
from .training import WorkingModel


class Bias(NamedTuple):
    """(sections, estimates, any) roots of the bias's covariance."""

    implied: Floats  # By the penalties, in noise of variance 1.
    root: Floats


@dataclass(frozen=True, eq=False)
class PenaltyBias:
    working: WorkingModel
    axes: Floats  # From the surfaces' features to the nuisance of the sections.
    ridge: float
    penalties: Floats  # Of a section's columns.
    penalised: Sequence[Ints]  # The columns of each term that has one.

    @classmethod
    def relaxed(
        cls, working: WorkingModel, axes: Floats, ridge: float, point_penalties: Floats
    ) -> Self:
        """Cap each penalty so that the smoothest component shrinks by at most half."""
        training, penalties = working.training, np.zeros(len(point_penalties))
        penalised = [
            t.columns
            for t in working.smoothed()
            if t.columns[0] >= working.n_unpenalised
        ]
        for columns in penalised:
            chosen = point_penalties[columns]
            penalties[columns] = chosen * min(
                1, training.rows_per_curve / len(chosen) / chosen.min()
            )
        return cls(
            working,
            axes,
            ridge,
            np.tile(penalties, training.observed.n_splines),
            penalised,
        )

    def of(
        self, sandwich: Sandwich, influence: Influence, wanted: Floats | float = 0.0
    ) -> Bias:
        """`wanted` has the contrasts' (sections, estimates, splines, features)."""
        first, width = self.working.n_unpenalised, len(self.penalties)
        gained = self._by_spline(influence.on_nuisance) @ self.axes
        shortfall = influence.shortfall[..., :width] * reciprocal(
            np.sqrt(self.penalties)
        )
        parts = (
            (gained - wanted) / np.sqrt(self.ridge),
            self._by_spline(shortfall)[..., first:],
        )
        variances = self._of_surfaces(sandwich), self._of_columns(sandwich)[:, first:]
        pairs = zip(parts, variances, strict=True)
        scaled = [part * np.sqrt(sizes)[:, None, None] for part, sizes in pairs]
        return Bias(_side_by_side(parts), _side_by_side(scaled))

    def _by_spline(self, values: Floats) -> Floats:
        count = self.working.training.observed.n_splines
        return values.reshape(*values.shape[:-1], count, values.shape[-1] // count)

    def _of_surfaces(self, sandwich: Sandwich) -> Floats:
        features, design = self.working.training.features, sandwich.design
        coef = self._by_spline(sandwich.nuisance_coef[:, 0]) @ self.axes
        df = self._by_spline(((1 - design.shrinkage) @ design.nuisance.axes**2)[:, 0])
        return _prior_variances(
            sandwich.noise_variance,
            [features.places[term] for term in features.in_block("surfaces")],
            self.ridge * np.sum(coef**2, axis=1),
            df.sum(axis=1) @ self.axes**2,
        )

    def _of_columns(self, sandwich: Sandwich) -> Floats:
        width = len(self.penalties)
        df = 1 - sandwich.penalty * np.sum(sandwich.root**2, axis=1)
        squares = self.penalties * sandwich.coef[:, 0, :width] ** 2
        sums = (
            self._by_spline(values).sum(axis=1) for values in (squares, df[:, :width])
        )
        return _prior_variances(sandwich.noise_variance, self.penalised, *sums)


def _prior_variances(
    noise: Floats, terms: Sequence[Ints | slice], squares: Floats, df: Floats
) -> Floats:
    """Return the noise's variance, which the penalties imply; or more, for a term whose
    (sections, features) penalised squares are larger than that for their df.
    """
    variances = np.zeros(squares.shape)
    for columns in terms:
        sizes = squares[:, columns].sum(axis=1) * reciprocal(df[:, columns].sum(axis=1))
        variances[:, columns] = np.maximum(sizes, noise)[:, None]
    return variances


def _side_by_side(parts: Sequence[Floats]) -> Floats:
    flat = [
        part.reshape(*part.shape[:2], part.shape[2] * part.shape[3]) for part in parts
    ]
    count = max(map(len, flat))
    return np.dstack([np.broadcast_to(part, (count, *part.shape[1:])) for part in flat])
