"""The regression at the observed points, with rows whitened for weights and groups."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._core.memory import in_batches, require_memory
from .._core.spectrum import Spectrum, stacked_product
from .._core.typing import Floats, Ints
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


class Products(NamedTuple):
    """All that a fit needs of some sections: the products of the columns' and the
    responses' rests, and their overlaps with the nuisance.
    """

    xx: Floats  # (sections or 1, columns, columns)
    yx: Floats  # (sections, responses, columns)
    yy: Floats  # (sections, responses)
    x_overlap: Floats
    y_overlap: Floats
    nuisance: Spectrum
    n_rows: Floats
    log_determinants: Floats

    @classmethod
    def of(cls, *responses: Sections) -> Self:
        """Take regressions that differ only in y."""
        first, x = responses[0], responses[0].projected
        y = Projected(np.stack([sections.y for sections in responses], 1), x.nuisance)
        yx, yy = stacked_product(y.rest, x.rest.mT), np.vecdot(y.rest, y.rest)
        rest = x.nuisance, first.n_rows, first.log_determinants
        return cls(x.rest @ x.rest.mT, yx, yy, x.overlap, y.overlap, *rest)

    def take(self, responses: Sequence[int]) -> Self:
        yx, yy, overlap = (k[:, responses] for k in (self.yx, self.yy, self.y_overlap))
        return self._replace(yx=yx, yy=yy, y_overlap=overlap)

    def nuisance_fit(self, ridge: float) -> tuple[Floats, Floats]:
        """Return the last two parts of `Profiled`."""
        both = np.hstack([self.y_overlap, self.x_overlap])
        both *= self.nuisance.gains(ridge)[:, None]
        return both, self.nuisance.eigenvalues + np.full((len(both), 1), ridge)

    def at(self, ridge: float) -> tuple[Floats, Floats, Floats]:
        """Return `xx`, `yx` and `yy` with the nuisance profiled out under a ridge."""
        shrinkage = self.nuisance.shrinkage(ridge)[:, None]
        unfitted = (self.x_overlap * shrinkage).mT
        return (
            self.xx + self.x_overlap @ unfitted,
            self.yx + stacked_product(self.y_overlap, unfitted),
            self.yy + np.vecdot(self.y_overlap * shrinkage, self.y_overlap),
        )


class Profiled(NamedTuple):
    """Some sections' products for one response, as in `Products.at`."""

    xx: Floats
    yx: Floats
    yy: Floats
    # (sections, 1 + columns, features): the nuisance's fit to y and to the columns.
    on_nuisance: Floats | None = None
    nuisance_information: Floats | None = None  # (sections, features)


@dataclass(frozen=True, eq=False)
class PointDesign:
    """Columns whose coefficients vary along t, beside features that get a ridge."""

    observed: Observed
    weights: Floats  # Of the samples.
    scalars: Floats  # (columns, samples)
    curves: Floats  # (sections, columns, rows)
    nuisance: Any  # (features, samples); or their Spectrum, if that is known.
    random: RandomEffects | None
    along: Sequence[CurveCovariance] = ()  # For each response, in a single section.
    # (grid, dim): orthonormal functions, in which the nuisance's effects will lie.
    basis: Floats | None = None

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
        kept = spread(observed.n_sections, most)
        assert isinstance(observed, OnGrid)
        return replace(self, observed=observed.at(kept), curves=self.curves[kept])

    def take(self, samples: Ints) -> Self:
        """Return the design of some samples on a grid."""
        assert isinstance(self.observed, OnGrid)
        known = isinstance(self.nuisance, Spectrum)
        nuisance = self.nuisance.vectors if known else self.nuisance
        nuisance, weights = nuisance[:, samples], self.weights[samples]
        if known:
            nuisance *= np.sqrt(self.nuisance.eigenvalues[:, None] / weights)
        columns = self.scalars[:, samples], self.curves[..., samples], nuisance
        return type(self)(self.observed.take(samples), weights, *columns, self.random)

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

    def products(self, responses: Sequence[int]) -> Iterator[Products]:
        """Yield those of all sections. Unless it is complete, take one response."""
        if self.is_complete:
            return (products.take(responses) for products in self._all_products)
        return map(Products.of, self.sections(*responses))

    def profiled(self, response: int, ridge: float) -> Iterator[Profiled]:
        """For one ridge, sections that differ need no spectra."""
        if self.is_complete or not len(self.nuisance):
            for products in self.products([response]):
                fit = () if self.basis is None else products.nuisance_fit(ridge)
                yield Profiled(*products.at(ridge), *fit)
            return
        first = 1 + self.n_columns * self.observed.n_splines
        for part in self._parts(0):
            rows = self._whitened(response, part)[0]
            own, others = np.split(rows @ rows.mT, [first], axis=1)
            mixed, others = np.split(others, [first], axis=2)
            sizes = np.einsum("sii->si", others)
            sizes += ridge
            coef = np.asarray(np.linalg.solve(others, mixed).mT, float)
            rest = own[..., :first] - coef @ mixed
            fit = () if self.basis is None else (coef, sizes.copy())
            yield Profiled(rest[:, 1:, 1:], rest[:, :1, 1:], rest[:, :1, 0], *fit)

    def sections(self, response: int, extra_width: int = 0) -> Iterator[Sections]:
        """Yield one response's regressions, in stacks that leave room for so many
        further values in each row.
        """
        for part in self._parts(extra_width):
            if self.is_complete:
                whitening, projected = self._complete[0], self._projected(part)
                y = self.observed.values[response, part, None]
                y, logs = whitening.with_determinants(y)
            else:
                rows, logs, whitening = self._whitened(response, part)
                first = 1 + self.n_columns * self.observed.n_splines
                y, columns, others = np.split(rows, [1, first], axis=1)
                projected = Projected(columns, Spectrum.of(others))
            n_rows = np.count_nonzero(whitening.roots, axis=(1, 2)) + np.zeros(len(y))
            yield Sections(part, projected, y[:, 0], n_rows, logs, whitening)

    def _parts(self, extra_width: int) -> Iterator[slice]:
        _, n_sections, n_rows = self.observed.values.shape
        width = self.n_columns + (0 if self.is_complete else len(self.nuisance))
        size = width * self.observed.n_splines + extra_width
        require_memory(
            4 * size * max(size, n_rows),
            f"A fit of {size:,} coefficients to {n_rows:,} observations",
            "Use fewer predictors, levels or effects, or put the curves on a grid.",
        )
        if self.is_complete and not self.curves.size:  # Only results take room.
            size = 1 + extra_width // ARRAYS
        return in_batches(n_sections, size * max(size, n_rows))

    def _whitened(self, response: int, part: slice) -> tuple[Floats, Floats, Whitening]:
        """Return y, the columns and the nuisance as one array; and as in `Sections`."""
        observed, along = self.observed, self.along[response] if self.along else None
        weights = observed.point_weights(response, part)[:, None]
        whitening = whitening_of(observed, self.weights, self.random, along, weights)
        y = np.nan_to_num(observed.values[response, part, None])
        blocks = (
            self._columns(part),
            observed.expand(observed.by_row(self.nuisance)[None]),
        )
        rows = np.hstack(
            [y, *(np.broadcast_to(k, (len(y), *k.shape[1:])) for k in blocks)]
        )
        return *whitening.with_determinants(rows), whitening

    @cached_property
    def _all_products(self) -> list[Products]:
        count = len(self.observed.values)
        return list(map(Products.of, *(self.sections(k, count) for k in range(count))))

    @cached_property
    def _complete(self) -> tuple[Whitening, Spectrum, dict[Any, Projected]]:
        """What the responses share. Of the columns, the last stack is kept."""
        given = self.observed, self.weights, self.random, None, np.ones((1, 1, 1))
        whitening = whitening_of(*given)
        if isinstance(self.nuisance, Spectrum):
            return whitening, self.nuisance.stacked, {}
        return whitening, Spectrum.of(whitening(self.nuisance[None])), {}

    def _projected(self, part: slice) -> Projected:
        whitening, nuisance, last = self._complete
        key = (part.start, part.stop) if self.curves.size else None
        if (projected := last.get(key)) is None:
            last.clear()
            projected = last[key] = Projected(whitening(self._columns(part)), nuisance)
        return projected

    def _columns(self, part: slice) -> Floats:
        columns, curves = self.observed.by_row(self.scalars)[None], self.curves[part]
        if curves.size:
            columns = np.broadcast_to(columns, (len(curves), *columns.shape[1:]))
            columns = np.concatenate([columns, curves], axis=1)
        return self.observed.expand(columns)


def spread(count: int, most: int) -> Ints:
    """Return the middles of at most so many equal stretches of some places."""
    most = min(most, count)
    return (2 * np.arange(most) + 1) * count // (2 * most)
