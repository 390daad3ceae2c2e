"""The random terms' variances along t, and each level's predicted effect.

At each point, the variances are Rao's (1971) MINQUE: one scoring step of REML from the
ratios that all points share, and REML itself in a balanced design. The effects are the
best linear unbiased predictors under those variances (Henderson, 1975). Sparse curves
take both from their covariance along t.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from .._core.scaling import reciprocal
from .._core.spectrum import Spectrum, principal_axes
from .._core.typing import Floats, Ints
from .._core.weights import weighted_quantile
from .._data.grouping import Grouping
from .._stats.units import Units
from .._stats.whitening import Whitening
from .covariance import CurveCovariance, smooth_curves, whitening_of
from .families import Exponential, Family
from .fit import Coefficients
from .observed import Observed, OnGrid, Scattered, Working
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
    """Arrays are (responses, sections, rows)."""

    observed: Observed
    fitted: Floats  # The linear predictor.
    values: Floats
    precisions: Floats | None  # Under the family's variance.
    sample_weights: Floats
    fixed: Floats  # The unpenalised scalars: (columns, samples).

    @classmethod
    def of(cls, training: Training, coefficients: Coefficients, family: Family) -> Self:
        observed, regressors = training.observed, training.regressors
        if isinstance(observed, Scattered) and not observed.is_sparse:
            observed = observed.tabulated(len(training.weights))
        fitted = coefficients.at_observations(regressors, observed)
        values = replace(training, observed=observed).responses - family.mean(fitted)
        slopes = None
        if isinstance(family, Exponential):
            slopes = np.maximum(family.slope(fitted), np.finfo(float).eps)
            values /= slopes
        given = training.weights, regressors.scalars[: training.n_unpenalised]
        return cls(observed, fitted, values, slopes, *given)

    def slabs(self, response: int) -> Iterator[Slab]:
        samples, values = self.observed.samples, self.values[response]
        if self.precisions is None and self.observed.is_complete:
            yield Slab(slice(None), samples, self.sample_weights, values)
            return
        by_value = self.sample_weights * self.weighted.point_weights(response)
        for k, weights in enumerate(by_value):
            if (rows := np.flatnonzero(weights)).size:
                yield Slab(slice(k, k + 1), rows, weights[rows], values[None, k, rows])

    @cached_property
    def weighted(self) -> Observed:
        """The residuals, with the family's precisions among their weights."""
        working = None if self.precisions is None else Working(self.precisions)
        return replace(self.observed, values=self.values, working=working)

    @cached_property
    def covariances(self) -> list[CurveCovariance]:
        return [
            CurveCovariance.of(self.weighted, k, values, self.sample_weights)
            for k, values in enumerate(self.values)
        ]

    def variances(self, mean: Callable[[Floats], Floats] | None = None) -> Floats:
        """Return the (grid, responses) variances of one sample's curve, or of its
        weighted means along t, for a value of average precision.
        """
        if self.observed.is_sparse:
            roots = [np.vstack([k.root, np.diag(k.noise)]).T for k in self.covariances]
            roots = list(map(mean, roots)) if mean else roots
            return (
                np.sum(np.dstack([np.vecdot(k, k) for k in roots]), 0)
                / self.mean_precisions
            )
        if mean is not None:
            seen = ~np.isnan(values := self.values.swapaxes(0, 1))
            values = mean(np.nan_to_num(values)) * reciprocal(mean(1.0 * seen))
            return replace(self, values=values.swapaxes(0, 1)).variances()
        variances = np.full(self.values.shape[1::-1], np.nan)
        for response in range(len(self.values)):
            for nodes, samples, weights, values in self.slabs(response):
                roots = np.sqrt(weights / weights.mean())
                basis = Spectrum.of(self.fixed[:, samples] * roots).vectors
                rest = values * roots
                if spare := len(samples) - len(basis):
                    rest -= rest @ basis.T @ basis
                    variances[nodes, response] = np.sum(rest**2, axis=1) / spare
        return variances

    @property
    def mean_precisions(self) -> Floats:
        """(grid or 1, responses): 1, unless the family's variance follows the mean."""
        if self.precisions is None:
            return np.ones((1, len(self.values)))
        weights = self.observed.by_row(self.sample_weights) * ~np.isnan(self.values)
        sums = np.vecdot(weights, self.precisions)
        return np.where(sums > 0, sums * reciprocal(weights.sum(axis=2)), 1).T


@dataclass(frozen=True, eq=False)
class GroupEffects:
    variances: Floats  # (grid, terms and the residual, responses); NaN if confounded.
    effects: Floats  # (grid, effects, responses)
    # (grid, responses): what a quantile falls by, once the groups are known.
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
        observed, parts = residuals.weighted, []
        # One curve cannot tell such a term from its noise, but for being smooth.
        own = [
            k
            for k, term in enumerate(grouping.terms)
            if term.is_of_samples(design.shape[0])
        ]
        for response, values in enumerate(residuals.values):
            if quantile:
                values = values - _along_rows(np.average, observed, response, values)
            solve = _along_t if observed.is_sparse else _at_each_point
            variances, effects = solve(
                residuals, response, values, design, places, random
            )
            for k in own:
                effects[:, places[k]], variances[:, [k, -1]] = 0, np.nan
            if own:
                rest = values - observed.at_samples(effects @ design.T)
                curves = smooth_curves(
                    observed, response, rest, residuals.sample_weights
                )
                effects[:, places[own[0]]] = curves @ design[:, places[own[0]]]
            narrowing = np.zeros((len(effects), 1))
            if quantile:
                rest = residuals.values[response] - observed.at_samples(
                    effects @ design.T
                )
                summary = partial(weighted_quantile, shares=quantile)
                narrowing += _along_rows(summary, observed, response, rest)
            parts.append((variances, effects, narrowing[:, 0]))
        return cls(*(np.stack(part, axis=-1) for part in zip(*parts, strict=True)))


def _along_rows(
    summary: Callable[..., Any], observed: Observed, response: int, values: Floats
) -> Floats:
    """Return a (sections, 1) weighted summary of each section's observed values."""
    pairs = zip(values, observed.point_weights(response), strict=True)
    return np.vstack(
        [summary(v[w > 0], weights=w[w > 0]) if w.any() else 0.0 for v, w in pairs]
    )


def _at_each_point(
    residuals: PointResiduals,
    response: int,
    values: Floats,
    design: sparse.csr_array,
    places: Sequence[slice],
    random: RandomEffects,
) -> tuple[Floats, Floats]:
    """Where a level has no value, its effect is predicted from its other points."""
    variances = np.full((len(values), len(places) + 1), np.nan)
    effects = np.zeros((len(values), design.shape[1]))
    for slab in residuals.slabs(response):
        slab = slab._replace(values=values[slab.nodes, slab.samples])
        given = design[slab.samples], places, random, residuals.fixed
        variances[slab.nodes], effects[slab.nodes] = predict_effects(slab, *given)
    for place in places if residuals.observed.has_gaps else ():
        is_gap = ~np.isnan(values) @ abs(design[:, place]) == 0
        if is_gap.any() and effects[:, place].any():
            known, ones = (
                np.where(is_gap, np.nan, effects[:, place]),
                np.ones(len(is_gap.T)),
            )
            levels = OnGrid(known[None], np.arange(len(ones)), residuals.observed.grid)
            effects[:, place][is_gap] = smooth_curves(levels, 0, known, ones)[is_gap]
    return variances, effects


def _along_t(
    residuals: PointResiduals,
    response: int,
    values: Floats,
    design: sparse.csr_array,
    places: Sequence[slice],
    random: RandomEffects,
) -> tuple[Floats, Floats]:
    observed, along = residuals.weighted, residuals.covariances
    weights, covariance = residuals.sample_weights, along[response]
    whitening = whitening_of(
        observed, weights, random, covariance, observed.point_weights(response)[:, None]
    )
    solved = (
        whitening.transposed(whitening(np.nan_to_num(values)[:, None]))
        * whitening.roots
    )
    shapes, noise = covariance.at(observed.points)
    scores = (
        observed.sample_sums(solved[0], shapes * noise[:, None], len(weights)) @ design
    )
    shares = np.append(random.ratios, 1) / random.total
    counts = [place.stop - place.start for place in places]
    effects = (
        covariance.root.T @ scores * shares[:-1].repeat(counts) / noise.mean() ** 2
    )
    variances = np.outer(np.sum(covariance.root**2, axis=0), shares)
    variances[:, -1] += covariance.noise**2
    variances[:, :-1] /= residuals.mean_precisions[0, response]
    return variances, effects


def predict_effects(
    slab: Slab,
    design: sparse.csr_array,
    places: Sequence[slice],
    random: RandomEffects,
    fixed: Floats,
) -> tuple[Floats, Floats]:
    """Return the (nodes, terms and the residual) variances, and the (nodes, effects)
    predictors.
    """
    random = replace(random, ratios=np.minimum(random.ratios, _MOST_PRIOR_RATIO))
    roots, values = np.sqrt(slab.weights), slab.values
    weighted = sparse.csr_array(design * roots[:, None])
    variances = _minque(slab, weighted, places, random, fixed)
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
    roots = np.sqrt(slab.weights)
    columns = fixed[:, slab.samples] * roots
    levels = random.whitening(roots[None, None], slab.samples).levels

    def precision_times(values: Floats, n_levels: int | None = None) -> Floats:
        whitening = Whitening(np.ones((1, 1, len(roots))), levels[:n_levels])
        return whitening.transposed(whitening(values[None]))[0]

    def by_group(groups: Units, values: Floats) -> sparse.csr_array:
        effects, rows = np.nonzero(values)
        at = groups.labels[rows] * len(values) + effects, rows
        shape = groups.count * len(values), len(roots)
        return sparse.csr_array((values[effects, rows], at), shape) @ design

    # Crossed terms enter as columns with a ridge.
    crossed = random.root[random.n_nested :, slab.samples] * roots
    ratios, n_fixed = random.ratios, len(Spectrum.of(columns).axes)
    ridge = np.diag(np.repeat([0.0, 1.0], [len(columns), len(crossed)]))
    columns = np.vstack([columns, crossed])
    solved = precision_times(columns)
    sizes, axes = principal_axes(solved @ columns.T + ridge)
    solved = axes / np.sqrt(sizes)[:, None] @ solved
    products, ties = design.T @ design, solved @ design
    for k, (groups, root) in enumerate(levels):
        before, after = (
            by_group(groups, precision_times(root[0], n)) for n in (k, k + 1)
        )
        products = sparse.csr_array(products - before.T @ after)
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
