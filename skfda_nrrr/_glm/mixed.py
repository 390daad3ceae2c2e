"""The random terms' variances along t, and each level's predicted effect.

At each point, the variances are Rao's (1971) MINQUE: one scoring step of REML from the
ratios that all points share, and REML itself in a balanced design. The effects are the
best linear unbiased predictors under those variances (Henderson, 1975).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from .._core.scaling import reciprocal
from .._core.spectrum import Spectrum, principal_axes
from .._core.typing import Floats, Ints
from .._core.weights import weighted_quantile
from .._data.grouping import Grouping
from .families import Exponential, Family
from .fit import Coefficients
from .observed import Observed, Scattered
from .random_effects import RandomEffects
from .training import Training

# Ratios beyond these would lose MINQUE's equations and Henderson's to rounding.
_MOST_PRIOR_RATIO, _MOST_RATIO = 1e3, 1e9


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


@dataclass(frozen=True, eq=False)
class GroupEffects:
    nodes: Floats
    variances: Floats  # (nodes, terms and the residual, responses)
    effects: Floats  # (nodes, effects, responses)
    # (nodes, responses): what a quantile falls by, once the groups are known.
    narrowing: Floats

    @classmethod
    def of(
        cls,
        residuals: PointResiduals,
        grouping: Grouping,
        random: RandomEffects,
        quantile: float | None,
    ) -> Self:
        design, places = grouping.matrix(grouping.table), grouping.places
        shape = len(residuals.nodes), len(residuals.values)
        variances = np.full((shape[0], len(places) + 1, shape[1]), np.nan)
        effects = np.zeros((shape[0], design.shape[1], shape[1]))
        narrowing = np.zeros(shape)
        for response in range(shape[1]):
            for slab in residuals.slabs(response):
                given = design[slab.samples], places, random, residuals.fixed
                found, predicted = predict_effects(slab, *given, centre=bool(quantile))
                variances[slab.nodes, :, response] = found
                effects[slab.nodes, :, response] = predicted
                if quantile:
                    narrowing[slab.nodes, response] = [
                        weighted_quantile(rest, slab.weights, quantile)
                        for rest in slab.values - predicted @ given[0].T
                    ]
        return cls(residuals.nodes, variances, effects, narrowing)


def predict_effects(
    slab: Slab,
    design: sparse.csr_array,
    places: Sequence[slice],
    random: RandomEffects,
    fixed: Floats,
    centre: bool = False,
) -> tuple[Floats, Floats]:
    """Return the (nodes, terms and the residual) variances, and the (nodes, effects)
    predictors.
    """
    random = replace(random, ratios=np.minimum(random.ratios, _MOST_PRIOR_RATIO))
    roots, values = np.sqrt(slab.weights), slab.values
    weighted = sparse.csr_array(design * roots[:, None])
    variances = _minque(slab, weighted, places, random, fixed)
    values = values - centre * np.average(values, 1, slab.weights, keepdims=True)
    return variances, _henderson(weighted, places, variances, values * roots)


def _minque(
    slab: Slab,
    design: sparse.csr_array,
    places: Sequence[slice],
    random: RandomEffects,
    fixed: Floats,
) -> Floats:
    """Solve Σ_j |Z_k' P Z_j|² σ_j² = |Z_k' P y|², where P is the working precision with
    the fixed effects projected out, and the last Z is the identity.
    """
    roots, clusters = np.sqrt(slab.weights), random.clusters.take(slab.samples)
    local = random.root[: random.n_nested, slab.samples] * roots
    columns = fixed[:, slab.samples] * roots

    def precision_times(values: Floats) -> Floats:
        return clusters.power(local[None], 1, -1, values[None])[0][0]

    def by_cluster(values: Floats) -> sparse.csr_array:
        effects, rows = np.nonzero(values)
        at = clusters.labels[rows] * len(values) + effects, rows
        shape = clusters.count * len(values), len(roots)
        return sparse.csr_array((values[effects, rows], at), shape)

    # Crossed terms enter as columns with a ridge.
    crossed = random.root[random.n_nested :, slab.samples] * roots
    ratios, n_fixed = random.ratios, len(Spectrum.of(columns).axes)
    ridge = np.diag(np.repeat([0.0, 1.0], [len(columns), len(crossed)]))
    columns = np.vstack([columns, crossed])
    solved = precision_times(columns)
    sizes, axes = principal_axes(solved @ columns.T + ridge)
    solved = axes / np.sqrt(sizes)[:, None] @ solved
    within = (by_cluster(local) @ design).T @ (
        by_cluster(precision_times(local)) @ design
    )
    products, ties = sparse.csr_array(design.T @ design - within), solved @ design
    matrix = np.zeros((len(places) + 1,) * 2)
    for k, first in enumerate(places):
        for j, second in enumerate(places):
            block = products[first, second]
            left = ties[:, first]
            right = ties[:, second]
            matrix[k, j] = np.sum(block.data**2) - 2 * np.vdot(left @ block, right)
            matrix[k, j] += np.vdot(left @ left.T, right @ right.T)
    # The residual's row follows from P V P = P.
    diagonal = products.diagonal() - np.sum(ties**2, axis=0)
    traces = np.array([diagonal[place].sum() for place in places])
    matrix[-1, :-1] = matrix[:-1, -1] = traces - matrix[:-1, :-1] @ ratios
    matrix[-1, -1] = len(roots) - n_fixed - ratios @ (traces + matrix[-1, :-1])
    y = slab.values * roots
    y = precision_times(y) - y @ solved.T @ solved
    squares = (y @ design) ** 2
    sides = [*(squares[:, place].sum(axis=1) for place in places), np.sum(y**2, axis=1)]
    gains = reciprocal(np.sqrt(np.maximum(matrix.diagonal(), 0)))[:, None]
    inverse = np.linalg.pinv(gains * matrix * gains.T, 1e-8, hermitian=True)
    return np.maximum(gains * inverse @ (gains * sides), 0).T


def _henderson(
    design: sparse.csr_array, places: Sequence[slice], variances: Floats, y: Floats
) -> Floats:
    """Return the (nodes, effects) predictors, given (nodes, rows) residuals."""
    noise = np.maximum(variances[:, -1], variances.max(axis=1) / _MOST_RATIO)
    counts = [place.stop - place.start for place in places]
    roots = np.sqrt(variances[:, :-1] * reciprocal(noise)[:, None]).repeat(
        counts, axis=1
    )
    products, effects = sparse.coo_array(design.T @ design), roots * (y @ design)
    (rows, columns), identity = products.coords, sparse.eye_array(sum(counts))
    for root, side in zip(roots, effects, strict=True):
        entries = products.data * root[rows] * root[columns], products.coords
        side[:] = root * spsolve(
            sparse.csc_array(entries, products.shape) + identity, side
        )
    return effects
