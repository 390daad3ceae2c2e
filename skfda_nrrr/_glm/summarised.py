"""Large groups, each replaced by a few rows with the same products.

Estimates, REML, the groups' scores and their degrees of freedom depend on a group's
rows only through the products of its columns, its random effects and its responses. So
a triangular root of those products can stand for the rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._core.jit import inner_kernel, kernel
from .._core.linear_kernels import empty
from .._core.memory import in_batches
from .._core.scaling import reciprocal
from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints
from .._stats.sandwich import Projected
from .._stats.units import Units
from .._stats.whitening import Whitening
from .observed import OnGrid
from .sections import PointDesign, Sections

_DEPENDENT = (
    1e-11  # A column with less than this share of its square left repeats others.
)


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
            whitening = Whitening(ones, [(clusters, rows[:, : len(gains)] * gains)])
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


@inner_kernel
def triangular_root(upper: Floats) -> None:
    """Replace the upper triangle of a semi-definite R'R by R."""
    for j in range(len(upper)):
        size = upper[j, j]
        for i in range(j):
            for k in range(j, len(upper)):
                upper[j, k] -= upper[i, j] * upper[i, k]
        gain = upper[j, j] ** -0.5 if upper[j, j] > _DEPENDENT * size else 0.0
        for k in range(j, len(upper)):
            upper[j, k] *= gain


@kernel
def triangular_roots(matrices: Floats) -> None:
    for k in range(len(matrices)):
        triangular_root(matrices[k])


@kernel
def summarise_groups(
    y: Floats,
    order: Ints,
    starts: Ints,
    columns: Floats,
    weights: Floats,
    coef: Floats,
    is_logit: bool,
    shifts: Floats,
    gain: float,
    roots: Floats,
) -> float:
    """Set the (sections, groups) roots of the weighted products of the columns and the
    working residual, and return the sum of the means' slopes.

    The responses count as (y + shifts) gain. `columns` and `weights` are in `order`,
    and `coef` is for the last columns.
    """
    size, first, total = len(columns) + 1, len(columns) - coef.shape[1], 0.0
    for group in range(len(starts) - 1):
        start, count = starts[group], starts[group + 1] - starts[group]
        rows, scratch = empty(size, count), empty(3, count)
        linear, tails, slopes = scratch[0], scratch[1], scratch[2]
        for j in range(size - 1):
            for i in range(count):
                rows[j, i] = columns[j, start + i]
        for section in range(len(y)):
            for i in range(count):
                linear[i], rows[size - 1, i] = 0.0, y[section, order[start + i]]
            for j in range(coef.shape[1]):
                for i in range(count):
                    linear[i] += coef[section, j] * rows[first + j, i]
            for i in range(count):
                tails[i] = np.exp(-abs(linear[i]) if is_logit else linear[i])
            for i in range(count):
                share = 1 / (1 + tails[i]) if is_logit else 1.0
                mean = share if is_logit and linear[i] > 0 else tails[i] * share
                slope, value = max(tails[i] * share**2, 2.0**-52), rows[size - 1, i]
                is_seen = value == value
                rows[size - 1, i] = (
                    ((value + shifts[section]) * gain - mean) / slope
                    if is_seen
                    else 0.0
                )
                slopes[i] = slope * weights[start + i] * is_seen
                total += slope
            products = roots[section, group]
            for j in range(size):
                for k in range(j, size):
                    product = 0.0
                    for i in range(count):
                        product += slopes[i] * rows[j, i] * rows[k, i]
                    products[j, k] = product
            triangular_root(products)
    return total
