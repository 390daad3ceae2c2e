"""Bands and tests for a linear model of curves.

They rest on least squares at each point, not on the smoothed estimate: no band about
that could cover an effect that smoothing had blurred. Terms that need a penalty keep
it, and the variance of the bias that it causes is added (Wahba, 1983; Nychka, 1988).
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np

from .._core.memory import in_batches
from .._core.ridge import confounding_ridge
from .._core.scaling import reciprocal
from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints
from .._data.filling import interpolate
from .._stats.bands import Estimate, Statistic, angles_along
from .._stats.joint import Integrated, JointScores, pooled_scores
from .._stats.sandwich import Influence, PartialRidge, Projected, Sandwich
from .._stats.units import Units
from .features import Regressors
from .sections import PointDesign, Sections
from .training import Partialled, WorkingModel

_DF_ROWS = 9
_ARRAYS = 4  # Of the size of the estimates' weights, at any one time.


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


@dataclass(frozen=True, eq=False)
class Inference:
    working: WorkingModel
    units: Units  # Of the samples.
    point_penalties: Sequence[Floats]  # For each response, `Choice.point_penalties`.
    twice: bool = True  # As in `PartialRidge`, for the penalised columns too.
    heavy_tails: bool = False  # As in `Sandwich`.

    def estimates(
        self, response: int, contrasts: Regressors, as_surface: bool = False
    ) -> list[Estimate]:
        """Return a curve on the grid for each contrast, or one surface for them all."""
        training, parts = self.working.training, []
        for sandwich, weights, bias, on_columns in self._each(response, contrasts):
            scores, unseen = sandwich.scores(weights)
            variances = (
                np.sum(scores**2, axis=2) + unseen + np.sum(bias.root**2, axis=2)
            )
            rows = np.arange(contrasts.count, dtype=float)
            few = rows.astype(np.intp)
            if as_surface:  # They change slowly along s.
                few = np.unique(np.linspace(0, few[-1], _DF_ROWS).astype(np.intp))
            df = interpolate(
                1.0 * few, sandwich.degrees_of_freedom(weights[:, few]), rows, 1
            )
            df = np.broadcast_to(df, variances.shape)
            scores = pooled_scores(scores)
            across = angles_along(np.dstack([scores, bias.root]), 1)
            errors = np.where(
                sandwich.is_estimable(on_columns), np.sqrt(variances), np.inf
            )
            parts.append((sandwich.estimates(weights), errors, df, scores, across))
        values, errors, df, scores, across = map(
            np.concatenate, zip(*parts, strict=True)
        )
        values, errors = (
            part.T * training.scale[response] for part in (values, errors)
        )
        if training.features.has_intercept:
            values += training.level[response] * contrasts.scalars[:1].T
        values += contrasts.offsets.sum(axis=0)[:, None]
        along = angles_along(scores, 0).T
        if as_surface:
            return [Estimate(values, errors, df.T, (across.T, along))]
        curves = zip(values, errors, df.T, along, strict=True)
        return [Estimate(*curve[:3], (curve[3],)) for curve in curves]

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
        return [
            next(curves).statistic
            if contrasts.count == 1
            else self._test(response, contrasts)
            for contrasts in sets
        ]

    def test_of_adding(self, features: Floats) -> Integrated:
        """Test over all points and responses that some further (sections or 1,
        features, rows) have no effect.
        """
        observed, totals = self._design.observed, []
        count = features.shape[1] * observed.n_splines
        for response, bias in enumerate(self._biases):
            parts = []
            for sections in self._design.sections(response, _ARRAYS * count):
                tested = features[sections.part] if len(features) > 1 else features
                sandwich = self._fit(
                    response, sections, sections.whitening(observed.expand(tested))
                )
                width = sandwich.design.columns.shape[1]
                added = np.eye(count, width, width - count).reshape(
                    observed.n_splines, -1, width
                )
                no_nuisance = np.zeros(
                    (1, features.shape[1], sections.nuisance.axes.shape[2])
                )
                influence = sandwich.influence(added, no_nuisance)
                parts.append(
                    _joint(
                        sandwich, influence.weights, bias.of(sandwich, influence), added
                    )
                )
            totals.append(JointScores.join(parts).integrated())
        return reduce(operator.add, totals)

    @cached_property
    def partialled(self) -> Partialled:
        return self.working.partialled()

    @cached_property
    def ridges(self) -> Floats:
        """A term that seems to be absent would get a band of no width. So the ridges
        fit at least half of the leading direction.
        """
        leading = self.partialled.spectrum.eigenvalues.max(initial=0) or np.inf
        return np.minimum(self.working.ridges, min(leading, self._confounding_ridge()))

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
        return self.working.design(self.partialled, self.ridges.min())

    @cached_property
    def _biases(self) -> list[PenaltyBias]:
        axes = self.working.nuisance_axes(self.partialled.spectrum, self.ridges.min())
        return [
            PenaltyBias.relaxed(self.working, axes, *penalties)
            for penalties in zip(self.ridges, self.point_penalties, strict=True)
        ]

    def _fit(
        self, response: int, sections: Sections, added: Floats | None = None
    ) -> Sandwich:
        columns, penalties = sections.columns, self._biases[response].penalties
        if self.twice:
            sizes = np.einsum("spn,spn->p", columns, columns) / len(columns)
            penalties = penalties**2 / np.maximum(sizes + 2 * penalties, 1e-300)
        if added is not None:
            count = max(len(columns), len(added))
            penalties = np.pad(penalties, (0, added.shape[1]))
            columns = np.hstack(
                [
                    np.broadcast_to(part, (count, *part.shape[1:]))
                    for part in (columns, added)
                ]
            )
        design = PartialRidge(
            Projected(columns, sections.nuisance), self.ridges[response], self.twice
        )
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

    def _each(
        self, response: int, contrasts: Regressors
    ) -> Iterator[tuple[Sandwich, Floats, Bias, Floats]]:
        """Yield, for one part of the grid after another, a fit; the contrasts' weights
        and bias; and their part on the columns.
        """
        observed, bias = self._design.observed, self._biases[response]
        surfaces = contrasts.surfaces - self.partialled.on_scalars @ contrasts.scalars
        for sections in self._design.sections(response, _ARRAYS * contrasts.count):
            sandwich, parts = self._fit(response, sections), [sections.part]
            if observed.n_sections == 1:
                width = contrasts.count * len(observed.samples)
                parts = list(in_batches(len(observed.grid), width))
            for part in parts:
                splines = observed.splines_on_grid(part)[:, None, :, None]
                curves = contrasts.curves[part].mT
                curves = curves if curves.any() else curves[:1]
                scalars = contrasts.scalars.T[None].repeat(len(curves), axis=0)
                on_columns = _in_splines(splines, np.dstack([scalars, curves]))
                on_nuisance = _in_splines(splines, (bias.axes @ surfaces).T[None])
                influence = sandwich.influence(on_columns, on_nuisance)
                allowance = bias.of(sandwich, influence, splines * surfaces.T[:, None])
                yield (sandwich, influence.weights, allowance, on_columns)

    def _test(self, response: int, contrasts: Regressors) -> Statistic:
        parts = [_joint(*part) for part in self._each(response, contrasts)]
        return JointScores.join(parts).at_each_point()


def _in_splines(splines: Floats, values: Floats) -> Floats:
    products = splines * values[:, :, None]
    return products.reshape(*products.shape[:2], products.shape[2] * products.shape[3])


def _joint(
    sandwich: Sandwich, weights: Floats, bias: Bias, on_columns: Floats
) -> JointScores:
    """Where the design leaves some contrasts open, the others are tested."""
    mixtures = sandwich.estimable_mixtures(on_columns)
    return JointScores.of(sandwich, *(mixtures @ part for part in (weights, *bias)))
