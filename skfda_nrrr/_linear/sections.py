"""The regression at the observed points, with rows whitened for weights and groups."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from .._core.memory import in_batches, require_memory
from .._core.spectrum import Spectrum, stacked_product
from .._core.typing import Floats, Ints
from .._data.grouping import Grouping, lies_within
from .._stats.sandwich import Projected
from .._stats.units import Units
from .._stats.whitening import Whitening
from .observed import Observed, OnGrid


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The working covariance of a cluster's samples: W⁻¹ + Σ ratio u'u.

    It is the same at every t. It only weights the samples, so a wrong ratio costs
    efficiency, and biases neither the estimates nor their errors.
    """

    clusters: Units
    design: Floats  # u: (effects of a cluster, samples)
    terms: Ints  # The term of each of those effects.
    ratios: Floats  # Each term's variance over that of the noise.
    origins: Ints  # Each term's place among the model's random terms.

    @classmethod
    def of(cls, grouping: Grouping, clusters: Units) -> Self:
        """Take the terms whose levels each lie within a cluster."""
        designs, origins, n_samples = [], [], len(clusters.labels)
        for place, term in enumerate(grouping.terms):
            if lies_within(codes := term.codes(grouping.table), clusters.labels):
                owners = clusters.labels[np.unique(codes, return_index=True)[1]]
                ranks = pd.Series(owners).groupby(owners).cumcount().to_numpy()
                require_memory(
                    4 * ranks.max() * n_samples,
                    f"The random term ({term.name})",
                    "Leave it out: the bands allow for it through the outer groups.",
                )
                design = np.zeros((ranks.max() + 1, n_samples))
                design[ranks[codes], np.arange(n_samples)] = term.values(grouping.table)
                designs.append(design)
                origins.append(place)
        terms = np.arange(len(designs)).repeat([len(own) for own in designs])
        return cls(
            clusters,
            np.vstack(designs),
            terms,
            np.ones(len(designs)),
            np.array(origins),
        )

    @property
    def root(self) -> Floats:
        return self.design * np.sqrt(self.ratios[self.terms])[:, None]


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

    def imagined(
        self, response: int, sections: Sections
    ) -> Callable[[Floats], Floats] | None:
        """Return the variances that a family's imagined observations give (sections,
        any, rows) weighted sums of whitened rows.
        """
        working, whitening = self.observed.working, sections.whitening
        if working is None or working.imagined is None:
            return None
        gains = whitening.roots / working.weights[response, sections.part, None]
        variance = np.broadcast_to(working.imagined, working.weights.shape)
        gains = gains * np.sqrt(variance[response, sections.part, None])
        return lambda own: np.sum((whitening.on_groups(own) * gains) ** 2, axis=2)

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
        for part in in_batches(len(values), size * max(size, values.shape[1])):
            y = values[part, None]
            if self.is_complete:
                whitening, columns, nuisance = self._complete
                own = part if len(columns) > 1 else slice(1)
                projected = self._shared.setdefault(
                    (own.start, own.stop), Projected(columns[own], nuisance)
                )
            else:
                weights = self.observed.point_weights(response, part)[:, None]
                whitening, columns, nuisance = self._whitened(part, weights)
                y, projected = np.nan_to_num(y), Projected(columns, nuisance)
            y, logs = whitening.with_determinants(y)
            n_rows = np.count_nonzero(whitening.roots, axis=(1, 2)) + np.zeros(len(y))
            yield Sections(part, projected, y[:, 0], n_rows, logs, whitening)

    @cached_property
    def _shared(self) -> dict[tuple[int, int], Projected]:
        """Without gaps, the responses have the same columns."""
        return {}

    @cached_property
    def _complete(self) -> tuple[Whitening, Floats, Spectrum]:
        return self._whitened(slice(None), np.ones((1, 1, 1)))

    def _whitened(
        self, part: slice, weights: Floats
    ) -> tuple[Whitening, Floats, Spectrum]:
        observed, random = self.observed, self.random
        whitening = Whitening(np.sqrt(observed.by_row(self.weights) * weights))
        if random is not None:
            root = observed.expand(observed.by_row(random.root)[None])
            clusters = Units(observed.by_row(random.clusters.labels))
            whitening = Whitening(whitening.roots, clusters, whitening.roots * root)
        columns, curves = observed.by_row(self.scalars)[None], self.curves[part]
        if curves.size:
            columns = np.broadcast_to(columns, (len(curves), *columns.shape[1:]))
            columns = np.concatenate([columns, curves], axis=1)
        nuisance = observed.expand(observed.by_row(self.nuisance)[None])
        return (
            whitening,
            whitening(observed.expand(columns)),
            Spectrum.of(whitening(nuisance)),
        )
