"""Bands and tests for a linear model of curves.

They rest on least squares at each point, not on the smoothed estimate: no band about
that could cover an effect that smoothing had blurred. Terms that need a penalty keep
it, as do all terms of sparse curves, and the variance of the bias that it causes is
added (Wahba, 1983; Nychka, 1988).
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._core.memory import in_batches
from .._core.ridge import confounding_ridge
from .._core.scaling import reciprocal
from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints
from .._data.filling import interpolate
from .._stats.bands import Estimate, Statistic, angles_along
from .._stats.joint import Integrated, JointScores
from .._stats.sandwich import Influence, PartialRidge, Projected, Sandwich
from .._stats.scores import POOLED_UNITS, Scores, pooled_scores
from .._stats.units import Units
from .families import Family
from .features import Regressors
from .observed import Scattered
from .sections import ARRAYS, PointDesign, Sections
from .terms import Term
from .training import WorkingModel

_DF_ROWS = 9
_CANCELLED = 1e-22  # The variance of a sum's rounding, over its terms' squares.


class Bias(NamedTuple):
    """(sections, estimates, any) roots of the bias's covariance."""

    implied: Floats  # By the penalties, in noise of variance 1.
    root: Floats


@dataclass(frozen=True, eq=False)
class PenaltyBias:
    working: WorkingModel
    ridge: float
    penalties: Floats  # Of a section's columns.
    penalised: Sequence[Ints]  # The columns of each term that has one.

    @classmethod
    def relaxed(
        cls, working: WorkingModel, ridge: float, point_penalties: Floats
    ) -> Self:
        """Cap each penalty so that the smoothest component shrinks by at most half."""
        training, penalties = working.training, np.zeros(point_penalties.shape)
        terms = [term.columns for term in working.smoothed()]
        if training.observed.is_sparse:
            return cls(working, ridge, point_penalties.ravel(), terms)
        terms = [columns for columns in terms if columns[0] >= working.n_unpenalised]
        for columns in terms:
            chosen = point_penalties[columns]
            cap = training.rows_per_curve / len(chosen) / chosen.min()
            penalties[columns] = chosen * min(1, cap)
        penalties = np.tile(penalties, training.observed.n_splines)
        return cls(working, ridge, penalties, terms)

    def variances(self, sandwich: Sandwich) -> tuple[Floats, Floats]:
        """Return the prior variances of the surfaces' features and of the columns, over
        those that their penalties imply.
        """
        return self._of_surfaces(sandwich), self._of_columns(sandwich)

    def of(
        self,
        influence: Influence,
        variances: Sequence[Floats],
        wanted: Floats | float = 0.0,
        absent: Term | None = None,
    ) -> Bias:
        """`wanted` has the contrasts' (sections, estimates, splines, features). A term
        that is supposed `absent` causes no bias.
        """
        features = self.working.training.features
        shortfall = influence.shortfall * reciprocal(np.sqrt(self.penalties))
        on_surfaces = self._by_spline(influence.on_nuisance) - wanted
        on_surfaces /= np.sqrt(self.ridge)
        on_columns = self._by_spline(shortfall)
        if absent is not None and absent.block == "surfaces":
            on_surfaces[..., features.places[absent]] = 0
        elif absent is not None:
            on_columns[..., features.columns(absent)] = 0
        first = min(
            (columns[0] for columns in self.penalised), default=len(self.penalties)
        )
        implied = _joined([on_surfaces, on_columns[..., first:]])
        sizes = np.hstack([variances[0], variances[1][:, first:]])
        root = implied * np.sqrt(sizes)[:, None, None]
        width = implied.shape[2] * implied.shape[3]
        return Bias(*(k.reshape(*k.shape[:2], width) for k in (implied, root)))

    def _by_spline(self, values: Floats) -> Floats:
        count = self.working.training.observed.n_splines
        return values.reshape(*values.shape[:-1], count, values.shape[-1] // count)

    def _of_surfaces(self, sandwich: Sandwich) -> Floats:
        features, design = self.working.training.features, sandwich.design
        coef = self._by_spline(sandwich.nuisance_coef[:, 0])
        df = self._by_spline(((1 - design.shrinkage) @ design.nuisance.axes**2)[:, 0])
        return _prior_variances(
            sandwich.noise_variance,
            [features.places[term] for term in features.in_block("surfaces")],
            self.ridge * np.sum(coef**2, axis=1),
            df.sum(axis=1),
        )

    def _of_columns(self, sandwich: Sandwich) -> Floats:
        df = 1 - sandwich.penalty * np.sum(sandwich.root**2, axis=1)
        squares = self.penalties * sandwich.coef[:, 0] ** 2
        sums = (self._by_spline(values).sum(axis=1) for values in (squares, df))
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


def _joined(parts: Sequence[Floats]) -> Floats:
    count = max(map(len, parts))
    parts = [np.broadcast_to(part, (count, *part.shape[1:])) for part in parts]
    return np.concatenate(parts, axis=-1)


@dataclass(frozen=True, eq=False)
class Inference:
    working: WorkingModel
    units: Units  # Of the samples.
    point_penalties: Sequence[Floats]  # For each response, as in `CurveFit`.
    twice: bool = True  # As in `PartialRidge`, for the penalised columns too.
    heavy_tails: bool = False  # As in `Sandwich`.
    most_points: int = sys.maxsize  # For `integrated_tests` alone.

    def estimates(self, response: int, contrasts: Regressors) -> list[Estimate]:
        """Return a curve on the grid for each contrast."""
        found, size = (
            [],
            len(self.working.training.observed.grid)
            * min(self.units.count, POOLED_UNITS)
            // 2,
        )
        for part in in_batches(contrasts.count, size):
            parts = [
                Scores.of(sandwich, weights, values, _unseen(sandwich, *rest)).pooled
                for sandwich, values, weights, *rest in self._each(
                    response, contrasts.take(part)
                )
            ]
            found += Scores.join(parts).estimates()
        return found

    def combined(
        self, response: int, contrasts: Regressors, factors: Floats, link: Family
    ) -> Scores:
        """Return a sum of the contrasts' inverse links, by the delta method."""
        parts = []
        for sandwich, values, *rest in self._each(response, contrasts):
            slopes = (factors * link.slope(values))[:, None]
            slopes = slopes[:1] if link.link == "identity" else slopes
            weights, *rest = (slopes @ part for part in rest)
            terms = link.mean(values) * factors  # They may cancel, but for rounding.
            unseen = (
                _unseen(sandwich, *rest) + _CANCELLED * np.vecdot(terms, terms)[:, None]
            )
            parts.append(
                Scores.of(sandwich, weights, terms.sum(1, keepdims=True), unseen)
            )
        return Scores.join(parts)

    def surface(self, response: int, contrasts: Regressors) -> Estimate:
        """Return one surface for all contrasts, whose df change slowly along s."""
        rows, parts = np.arange(contrasts.count, dtype=float), []
        few = np.unique(np.linspace(0, rows[-1], _DF_ROWS).astype(np.intp))
        for sandwich, values, weights, *rest in self._each(response, contrasts):
            scores, unseen = sandwich.scores(weights)
            variances = np.vecdot(scores, scores) + unseen + _unseen(sandwich, *rest)
            df = sandwich.degrees_of_freedom(weights[:, few])
            df = interpolate(1.0 * few, df, rows, 1) + 0 * values
            scores = pooled_scores(scores)
            across = angles_along(np.dstack([scores, rest[1]]), 1)
            parts.append((values, np.sqrt(variances), df, across, scores))
        *arrays, scores = map(np.concatenate, zip(*parts, strict=True))
        values, errors, df, across = (array.T for array in arrays)
        return Estimate(values, errors, df, (across, angles_along(scores, 0).T))

    def effects(self, response: int, contrasts: Regressors) -> list[Estimate]:
        """As `estimates`. A predictor that moves no feature was constant, so its effect
        is not zero but unknown.
        """
        estimates = self.estimates(response, contrasts)
        for k, estimate in enumerate(estimates):
            if not any(block.any() for block in contrasts.take(slice(k, k + 1))):
                estimates[k] = replace(
                    estimate, errors=np.full_like(estimate.errors, np.inf)
                )
        return estimates

    def tests(self, response: int, sets: Sequence[Regressors]) -> list[Statistic]:
        """Test at each point, for each set of contrasts, that they are all zero."""
        singles = [contrasts for contrasts in sets if contrasts.count == 1]
        curves = iter(
            self.effects(response, Regressors.join(singles)) if singles else ()
        )
        several = [contrasts for contrasts in sets if contrasts.count != 1]
        joint = self._joint_tests(response, several)
        return [next(curves).statistic if k.count == 1 else next(joint) for k in sets]

    def integrated_tests(self, tested: Mapping[Term, Floats]) -> list[Integrated]:
        """Test for each term, over all points and responses, that some of its
        directions have no effect. All share one fit.

        The directions are (sections or 1, any, rows) features or, for a term that is
        among the fit's columns, some of those columns' places.
        """
        totals: dict[Term, Integrated] = {}
        count = max((k.shape[k.ndim // 2] for k in tested.values()), default=0)
        for response, bias in enumerate(self._biases if tested else ()):
            width = ARRAYS * count * self._design.observed.n_splines
            for sections, sandwich in self._fits(response, width):
                variances = bias.variances(sandwich)
                for term, directions in tested.items():
                    fit, influence = self._tested(sections, sandwich, term, directions)
                    absent = None if term.is_nonlinear else term
                    allowance = bias.of(influence, variances, absent=absent)
                    scores = JointScores.of(fit, influence.weights, *allowance)
                    part = scores.integrated()
                    totals[term] = totals[term] + part if term in totals else part
        return list(totals.values())

    def _tested(
        self, sections: Sections, sandwich: Sandwich, term: Term, directions: Any
    ) -> tuple[Sandwich, Influence]:
        """Return the fit that has a term's directions, and their estimates. The splines
        of a single section take the place of the sections.
        """
        observed, n_splines = self._design.observed, self._design.observed.n_splines
        if directions.ndim == 1:
            places = np.arange(len(sandwich.penalty)).reshape(n_splines, -1)
            on_columns = np.eye(places.size)[places[:, directions]]
            shape = 1, len(directions), sandwich.design.nuisance.axes.shape[2]
            return sandwich, sandwich.influence(on_columns, np.zeros(shape))
        features = directions[sections.part] if len(directions) > 1 else directions
        features = sections.whitening(observed.expand(features))
        influence = sandwich.influence_of(features, not term.is_nonlinear)
        fit = sandwich.adding(features, influence) if term.is_nonlinear else sandwich
        by_spline = len(influence.weights) * n_splines, directions.shape[1]
        return fit, Influence(*(k.reshape(*by_spline, k.shape[2]) for k in influence))

    @cached_property
    def ridges(self) -> Floats:
        """A term that seems to be absent would get a band of no width. So the ridges
        fit at least half of the leading direction. Where the features could fit every
        sample, they leave √n degrees of freedom to the noise.
        """
        spectrum, working = self.working.partialled.spectrum, self.working
        leading = spectrum.eigenvalues.max(initial=0) or np.inf
        ridges = np.minimum(working.ridges, min(leading, self._confounding_ridge()))
        n_rows = working.training.rows_per_curve
        if len(spectrum.axes) + max(working.training.fixed_columns) < n_rows:
            return ridges
        left = spectrum.shrinkage(spectrum.ridges[:, None]) ** (1 + self.twice)
        first = np.argmax(left.sum(axis=1) >= np.sqrt(n_rows))
        return np.maximum(ridges, spectrum.ridges[first])

    def _confounding_ridge(self) -> float:
        training, scalars = self.working.training, self.working.scalars
        surfaces = training.linear.regressors.surfaces
        first = training.features.has_intercept
        if not (self.twice and surfaces.size and len(scalars) > first):
            return np.inf
        both = self.working.whitening(np.vstack([scalars, surfaces])[None])[0]
        constant = Spectrum.of(both[:first]).vectors
        both = both - both @ constant.T @ constant
        spectrum, n_spare = (
            Spectrum.of(both[len(scalars) :]),
            len(training.weights) - first,
        )
        return confounding_ridge(spectrum, both[first : len(scalars)], n_spare)

    @cached_property
    def _design(self) -> PointDesign:
        design = self.working.design(self.ridges.min()).thinned(self.most_points)
        if isinstance(observed := design.observed, Scattered) and observed.is_sparse:
            return replace(design, observed=replace(observed, in_frequencies=True))
        return design

    @cached_property
    def _biases(self) -> list[PenaltyBias]:
        pairs = zip(self.ridges, self.point_penalties, strict=True)
        return [PenaltyBias.relaxed(self.working, *penalties) for penalties in pairs]

    def _fit(self, response: int, sections: Sections) -> Sandwich:
        """Its nuisance has the surfaces' own features as axes."""
        columns, penalties = sections.columns, self._biases[response].penalties
        if self.twice:
            sizes = np.einsum("spn,spn->p", columns, columns) / len(columns)
            penalties = penalties**2 / np.maximum(sizes + 2 * penalties, 1e-300)
        nuisance, n_splines = sections.nuisance, self._design.observed.n_splines
        axes, shape = self.working.nuisance_axes(self.ridges.min()), nuisance.axes.shape
        axes = nuisance.axes.reshape(shape[0] * shape[1] * n_splines, len(axes)) @ axes
        axes = axes.reshape(*shape[:2], n_splines * axes.shape[1])
        projected = Projected(columns, replace(nuisance, axes=axes))
        design = PartialRidge(projected, self.ridges[response], self.twice)
        units = self._design.row_units(self.units, sections)
        # CR2 takes the working covariance as true, which ignoring groups is far from.
        jackknife = self.working.random is None and not self.units.are_rows
        working = self._design.observed.working
        pseudo_variance = self._design.pseudo_variance(response, sections)
        df = None if working is None else working.df
        return Sandwich(
            design,
            penalties,
            sections.y,
            sections.n_rows,
            units,
            jackknife,
            pseudo_variance,
            None if df is None else df[response, sections.part],
            # A family's own variances serve for groups, whose rows may be summarised.
            equal_variances=self._design.observed.is_discrete
            and not self.units.are_rows,
            heavy_tails=self.heavy_tails,
            absorbed=sections.whitening.absorbed,
        )

    def _fits(
        self, response: int, extra_width: int
    ) -> Iterator[tuple[Sections, Sandwich]]:
        """The last fit of a single section is kept, as every question needs it."""
        if response in self._kept:
            yield self._kept[response]
            return
        for sections in self._design.sections(response, extra_width):
            found = sections, self._fit(response, sections)
            if self._design.observed.n_sections == 1:
                self._kept.clear()
                self._kept[response] = found
            yield found

    @cached_property
    def _kept(self) -> dict[int, tuple[Sections, Sandwich]]:
        return {}

    def _each(
        self, response: int, contrasts: Regressors
    ) -> Iterator[tuple[Sandwich, Floats, Floats, Floats, Floats, Floats]]:
        """Yield, for one part of the grid after another, a fit; the contrasts' values,
        weights and `Bias`, in the response's units; and their part on the columns.
        """
        observed, bias = self._design.observed, self._biases[response]
        training, known = self.working.training, contrasts.offsets.sum(axis=0)
        if training.features.has_intercept:
            known = known + training.level[response] * contrasts.scalars[0]
        surfaces = (
            contrasts.surfaces - self.working.partialled.on_scalars @ contrasts.scalars
        ).T
        for sections, sandwich in self._fits(response, ARRAYS * contrasts.count):
            parts, variances = [sections.part], bias.variances(sandwich)
            if observed.n_sections == 1:
                width = contrasts.count * len(observed.samples)
                parts = list(in_batches(len(observed.grid), width))
            for part in parts:
                splines = observed.splines_on_grid(part)[:, None, :, None]
                curves = contrasts.curves[part].mT
                curves = curves if curves.any() else curves[:1]
                scalars = contrasts.scalars.T[None].repeat(len(curves), axis=0)
                on_columns = _in_splines(splines, np.dstack([scalars, curves]))
                on_nuisance = _in_splines(splines, surfaces[None])
                influence = sandwich.influence(on_columns, on_nuisance)
                allowance = bias.of(influence, variances, splines * surfaces[:, None])
                weights, implied, root = influence.weights, *allowance
                for array in weights, implied, root:
                    array *= training.scale[response]
                values = sandwich.estimates(weights) + known
                yield sandwich, values, weights, implied, root, on_columns

    def _joint_tests(
        self, response: int, sets: Sequence[Regressors]
    ) -> Iterator[Statistic]:
        """All sets share one pass through the sections' fits."""
        stops, found = np.cumsum([contrasts.count for contrasts in sets])[:-1], []
        for sandwich, _, *rest in self._each(response, Regressors.join(sets)):
            by_set = zip(*(np.split(k, stops, axis=1) for k in rest), strict=True)
            found.append([_joint(sandwich, *parts) for parts in by_set])
        for parts in zip(*found, strict=True):
            yield JointScores.join(parts).at_each_point()


def _unseen(sandwich: Sandwich, _: Floats, bias: Floats, on_columns: Floats) -> Floats:
    return np.where(sandwich.is_estimable(on_columns), np.vecdot(bias, bias), np.inf)


def _in_splines(splines: Floats, values: Floats) -> Floats:
    products = splines * values[:, :, None]
    return products.reshape(*products.shape[:2], products.shape[2] * products.shape[3])


def _joint(sandwich: Sandwich, *parts: Floats) -> JointScores:
    """Where the design leaves some contrasts open, the others are tested."""
    mixtures = sandwich.estimable_mixtures(parts[-1])
    weights, implied, bias = (mixtures @ part for part in parts[:-1])
    return JointScores.of(sandwich, weights, implied, bias, evens=True)
