"""A fit's residuals along t, on the link's scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints
from .families import Exponential, Family
from .fit import Coefficients
from .observed import Observed, Scattered
from .training import Training


class Slab(NamedTuple):
    """Nodes at which the same samples were seen, with the same weights."""

    nodes: slice
    samples: Ints
    weights: Floats
    values: Floats  # (nodes, samples)


@dataclass(frozen=True, eq=False)
class PointResiduals:
    """Arrays are (responses, sections, rows). Sparse curves are gathered into bins."""

    observed: Observed
    fitted: Floats  # The linear predictor.
    values: Floats
    precisions: Floats | None  # Under the family's variance.
    sample_weights: Floats
    fixed: Floats  # The unpenalised scalars: (columns, samples).

    @classmethod
    def of(cls, training: Training, coefficients: Coefficients, family: Family) -> Self:
        observed = training.observed
        fitted = coefficients.at_observations(training.regressors, observed)
        values, slopes = training.responses - family.mean(fitted), None
        if isinstance(family, Exponential):
            slopes = np.maximum(family.slope(fitted), np.finfo(float).eps)
            values /= slopes
        given = training.weights, training.regressors.scalars[: training.n_unpenalised]
        return cls(observed, fitted, values, slopes, *given)

    @cached_property
    def nodes(self) -> Floats:
        if not isinstance(observed := self.observed, Scattered):
            return observed.grid
        points = observed.points[observed.index]
        return np.bincount(self._bins, points) / np.bincount(self._bins)

    def slabs(self, response: int) -> Iterator[Slab]:
        samples, values = self.observed.samples, self.values[response]
        weights = np.broadcast_to(self.sample_weights[samples], values.shape)
        seen, is_sparse = ~np.isnan(values), isinstance(self.observed, Scattered)
        if self.observed.weights is not None:
            weights = weights * self.observed.weights
        if self.precisions is not None:
            weights = weights * self.precisions[response]
        elif self.observed.is_complete and not is_sparse:
            yield Slab(slice(None), samples, weights[0], values)
            return
        for node in range(len(self.nodes)):
            k = 0 if is_sparse else node
            rows = np.flatnonzero(seen[k] & (self._bins == node if is_sparse else True))
            if rows.size:
                seen_here = samples[rows], weights[k, rows], values[None, k, rows]
                yield Slab(slice(node, node + 1), *seen_here)

    @cached_property
    def deviations(self) -> Floats:
        """The (nodes, responses) standard deviations of one sample's curve."""
        variances = np.full((len(self.nodes), len(self.values)), np.nan)
        for response in range(len(self.values)):
            for nodes, samples, weights, values in self.slabs(response):
                roots = np.sqrt(weights / weights.mean())
                basis = Spectrum.of(self.fixed[:, samples] * roots).vectors
                rest = values * roots
                if spare := len(samples) - len(basis):
                    rest -= rest @ basis.T @ basis
                    variances[nodes, response] = np.sum(rest**2, axis=1) / spare
        return np.sqrt(variances)

    @property
    def mean_precisions(self) -> Floats:
        """(nodes, responses): 1, unless the family's variance follows the mean."""
        means = np.ones((len(self.nodes), len(self.values)))
        for response in range(len(self.values)) if self.precisions is not None else ():
            for nodes, samples, weights, _ in self.slabs(response):
                means[nodes, response] = (
                    weights.sum() / self.sample_weights[samples].sum()
                )
        return means

    @cached_property
    def _bins(self) -> Ints:
        """One for each spline, with about equally many observations."""
        observed = self.observed
        assert isinstance(observed, Scattered)
        shares = np.arange(1, observed.n_splines) / observed.n_splines
        bins = np.searchsorted(np.quantile(observed.index, shares), observed.index)
        return np.unique(bins, return_inverse=True)[1]
