"""The regression at the observed points, with rows whitened for weights and groups."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._core.memory import in_batches, require_memory
from .._core.spectrum import Spectrum, stacked_product
from .._core.typing import Floats
from .._stats.sandwich import Projected
from .._stats.units import Units
from .._stats.whitening import Whitening
from .covariance import CurveCovariance, whitening_of
from .observed import Observed, OnGrid
from .random_effects import RandomEffects

ARRAYS = 4  # Of the size of some estimates' weights, at any one time.


class Sections(NamedTuple):
    """A stack of whitened regressions."""

    part: slice
    projected: Projected  # The columns.
    y: Floats
    n_rows: Floats
    log_determinants: Floats
    whitening: Whitening

    @property
    def columns(self) -> Floats:
        return self.projected.values

    @property
    def nuisance(self) -> Spectrum:
        return self.projected.nuisance

    def products(self) -> tuple[Floats, Floats]:
        """Return, for the columns and then y, the products of their rests with each
        other, and their overlap with the nuisance.
        """
        x, y = self.projected, Projected(self.y[:, None], self.nuisance)
        products = np.empty((len(self.y), *2 * [x.values.shape[1] + 1]))
        products[:, :-1, :-1], products[:, -1:, -1:] = x.rest_products, y.rest_products
        cross = stacked_product(y.rest, x.rest.mT)[:, 0]
        products[:, -1, :-1] = products[:, :-1, -1] = cross
        overlap = np.broadcast_to(x.overlap, (len(self.y), *x.overlap.shape[1:]))
        return products, np.hstack([overlap, y.overlap])


@dataclass(frozen=True, eq=False)
class PointDesign:
    """Columns whose coefficients vary along t, beside features that get a ridge."""

    observed: Observed
    weights: Floats  # Of the samples.
    scalars: Floats  # (columns, samples)
    curves: Floats  # (sections, columns, rows)
    nuisance: Floats  # (features, samples)
    random: RandomEffects | None
    along: Sequence[CurveCovariance] = ()  # For each response, in a single section.

    @property
    def n_columns(self) -> int:
        return len(self.scalars) + self.curves.shape[1]

    @property
    def coef_shape(self) -> tuple[int, int]:
        return self.observed.n_sections * self.observed.n_splines, self.n_columns

    @property
    def is_complete(self) -> bool:
        return self.observed.is_complete

    def leading(self, n_columns: int) -> Self:
        """Return the design of the first columns."""
        if n_columns == self.n_columns:
            return self
        n_curves = max(n_columns - len(self.scalars), 0)
        return replace(
            self, scalars=self.scalars[:n_columns], curves=self.curves[:, :n_curves]
        )

    def thinned(self, most: int) -> Self:
        """Return the design at so many evenly spread points, if it is on a grid."""
        observed = self.observed
        if observed.n_sections <= most:
            return self
        kept = (2 * np.arange(most) + 1) * observed.n_sections // (2 * most)
        assert isinstance(observed, OnGrid)
        return replace(self, observed=observed.at(kept), curves=self.curves[kept])

    def row_units(self, units: Units, sections: Sections) -> Units:
        """Return the samples' units for the whitened rows."""
        units, whitening = units.take(self.observed.samples), sections.whitening
        if self.random is None or not self.random.is_crossed:
            return units
        n_shapes = whitening.n_added // (len(self.random.design) - self.random.n_nested)
        return units.with_added(whitening.n_added, whitening.crossed, n_shapes)

    def pseudo_variance(
        self, response: int, sections: Sections
    ) -> Callable[[Floats], Floats] | None:
        """Return the variances that a family's pseudo-observations give (sections,
        any, rows) weighted sums of whitened rows.
        """
        working, whitening = self.observed.working, sections.whitening
        if working is None or working.pseudo_variance is None:
            return None
        gains = whitening.roots / working.weights[response, sections.part, None]
        variance = np.broadcast_to(working.pseudo_variance, working.weights.shape)
        gains = gains * np.sqrt(variance[response, sections.part, None])
        return lambda weights: np.sum(
            (whitening.transposed(weights) * gains) ** 2, axis=2
        )

    def fitted(self, coef: Floats) -> Floats:
        """Return the (sections, rows) values that the columns' coefficients give."""
        values, n_scalars = self.observed.at_rows(coef), len(self.scalars)
        scalars = self.observed.by_row(self.scalars)
        if values.shape[2] == 1:
            through_curves = (values[:, n_scalars:].mT @ self.curves)[:, 0]
            return values[:, :n_scalars, 0] @ scalars + through_curves
        return np.sum(values * np.vstack([scalars, self.curves[0]]), axis=1)

    def sections(self, response: int, extra_width: int = 0) -> Iterator[Sections]:
        """Yield one response's regressions, in stacks that leave room for so many
        further values in each row.
        """
        values = self.observed.values[response]
        width = self.n_columns + len(self.nuisance) * (not self.is_complete)
        size = width * self.observed.n_splines + extra_width
        require_memory(
            4 * size * max(size, values.shape[1]),
            f"A fit of {size:,} coefficients to {values.shape[1]:,} observations",
            "Use fewer predictors, levels or effects, or put the curves on a grid.",
        )
        if self.is_complete and not self.curves.size:  # Only results take room.
            size = 1 + extra_width // ARRAYS
        for part in in_batches(len(values), size * max(size, values.shape[1])):
            y = values[part, None]
            if self.is_complete:
                whitening, columns, nuisance = self._complete
                shared = part if len(columns) > 1 else slice(1)
                projected = self._shared.setdefault(
                    (shared.start, shared.stop), Projected(columns[shared], nuisance)
                )
                y, logs = whitening.with_determinants(y)
            else:
                weights = self.observed.point_weights(response, part)[:, None]
                along = self.along[response] if self.along else None
                given = self.observed, self.weights, self.random, along, weights
                whitening, parts = whitening_of(*given), self._expanded(part)
                parts = [np.broadcast_to(k, (len(y), *k.shape[1:])) for k in parts]
                both, logs = whitening.with_determinants(
                    np.hstack([np.nan_to_num(y), *parts])
                )
                y, columns, others = np.split(both, [1, 1 + parts[0].shape[1]], axis=1)
                projected = Projected(columns, Spectrum.of(others))
            n_rows = np.count_nonzero(whitening.roots, axis=(1, 2)) + np.zeros(len(y))
            yield Sections(part, projected, y[:, 0], n_rows, logs, whitening)

    @cached_property
    def _shared(self) -> dict[tuple[int, int], Projected]:
        """Without gaps, the responses have the same columns."""
        return {}

    @cached_property
    def _complete(self) -> tuple[Whitening, Floats, Spectrum]:
        whitening = whitening_of(
            self.observed, self.weights, self.random, None, np.ones((1, 1, 1))
        )
        columns, nuisance = map(whitening, self._expanded(slice(None)))
        return whitening, columns, Spectrum.of(nuisance)

    def _expanded(self, part: slice) -> list[Floats]:
        """Return the sections' columns, and their nuisance."""
        observed = self.observed
        columns, curves = observed.by_row(self.scalars)[None], self.curves[part]
        if curves.size:
            columns = np.broadcast_to(columns, (len(curves), *columns.shape[1:]))
            columns = np.concatenate([columns, curves], axis=1)
        nuisance = observed.expand(observed.by_row(self.nuisance)[None])
        return [observed.expand(columns), nuisance]
