"""Large groups, each replaced by a few rows with the same products.

Estimates, REML, the groups' scores and their degrees of freedom depend on a group's
rows only through the products of its columns, its random effects and its responses. So
a triangular root of those products can stand for the rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._core.memory import in_batches
from .._core.scaling import reciprocal
from .._core.spectrum import Spectrum
from .._core.typing import Floats
from .._stats.sandwich import Projected
from .._stats.units import Units
from .._stats.whitening import Whitening
from .observed import OnGrid
from .sections import PointDesign, Sections


@dataclass(frozen=True, eq=False)
class Summarised(OnGrid):
    """Each row counts as a sample of its group."""

    # (responses, sections, groups, rows, random effects and then columns)
    roots: Floats
    counts: Floats  # (responses, sections): the observations.
    plain: Floats  # The groups' roots under the samples' squared weights alone.
    pseudo_variance: Floats  # (responses, sections), as in `Working`.

    @property
    def is_complete(self) -> bool:
        return False

    @property
    def is_discrete(self) -> bool:
        return True

    @property
    def n_values(self) -> float:
        return float(self.counts.sum())

    def by_row(self, values: np.ndarray) -> np.ndarray:
        return values[..., self.samples]

    def at(self, sections: np.ndarray) -> Self:
        return replace(
            self,
            values=self.values[:, sections],
            grid=self.grid[sections],
            roots=self.roots[:, sections],
            counts=self.counts[:, sections],
        )


@dataclass(frozen=True, eq=False)
class SummarisedDesign(PointDesign):
    observed: Any  # Summarised

    def sections(self, response: int, extra_width: int = 0) -> Iterator[Sections]:
        observed, random = self.observed, self.random
        assert random is not None
        roots, n_rows = observed.roots[response], len(observed.samples)
        clusters = Units(np.arange(n_rows) // roots.shape[2])
        gains = np.sqrt(random.ratios[random.terms])[:, None]
        ones = np.ones((1, 1, n_rows))
        for part in in_batches(len(roots), n_rows * (roots.shape[3] + extra_width)):
            rows = roots[part].reshape(-1, n_rows, roots.shape[3]).mT
            whitening = Whitening(ones, clusters, rows[:, : len(gains)] * gains)
            both = np.hstack(
                [rows[:, len(gains) :], observed.values[response, part, None]]
            )
            both, logs = whitening.with_determinants(both)
            nuisance, counts = Spectrum.of(both[:, :0]), observed.counts[response, part]
            columns = Projected(both[:, :-1], nuisance)
            yield Sections(part, columns, both[:, -1], counts, logs, whitening)

    def pseudo_variance(
        self, response: int, sections: Sections
    ) -> Callable[[Floats], Floats]:
        roots = self.observed.roots[response, sections.part, None]

        def variances(weights: Floats) -> Floats:
            """A group's weights are a mixture of its columns, which is solved for."""
            by_group = sections.whitening.transposed(weights).reshape(
                *weights.shape[:2], *roots.shape[2:4]
            )
            mixtures = np.zeros((*by_group.shape[:3], roots.shape[4]))
            for j in reversed(range(roots.shape[4])):
                rest = by_group[..., j] - np.vecdot(roots[..., j, :], mixtures)
                mixtures[..., j] = rest * reciprocal(roots[..., j, j])
            images = np.einsum("gij,sqgj->sqgi", self.observed.plain, mixtures)
            return self.observed.pseudo_variance[
                response, sections.part, None
            ] * np.sum(images**2, axis=(2, 3))

        return variances
