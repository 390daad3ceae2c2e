"""Bands and tests for a linear model of curves.

They rest on least squares at each point, not on the smoothed estimate: no band about
that could cover an effect that smoothing had blurred. Terms that need a penalty keep
it, and the variance of the bias that it causes is added (Wahba, 1983; Nychka, 1988).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.memory import in_batches
from .._core.scaling import reciprocal
from .._core.spectrum import Spectrum, principal_axes
from .._core.typing import Floats, Ints
from .._stats.bands import Estimate, Statistic, angles_along
from .._stats.joint import Integrated, JointScores, pooled_scores
from .._stats.sandwich import Influence, PartialRidge, Sandwich
from .._stats.units import Units
from .features import Regressors
from .sections import PointDesign, Sections
from .terms import Term
from .training import Partialled, Training, WorkingModel


@dataclass(frozen=True, eq=False)
class _Stack:
    """A stack of sections with their fit."""

    sections: Sections
    sandwich: Sandwich
    # The prior variance of each coefficient that has a penalty, over the penalty's own.
    on_surfaces: Floats  # (sections, features)
    on_columns: Floats  # (sections, columns)


@dataclass(frozen=True, eq=False)
class Inference:
    working: WorkingModel
    units: Units  # Of the samples.
    point_penalties: Sequence[Floats]  # For each response, `Choice.point_penalties`.

    def estimates(
        self, response: int, contrasts: Regressors, as_surface: bool = False
    ) -> list[Estimate]:
        """Return a curve on the grid for each contrast, or one surface for them all."""
        training, parts = self.working.training, []
        for stack, part in self._stacks_on_grid(response, contrasts.count):
            sandwich = stack.sandwich
            influence, bias, on_columns = self._of_contrasts(
                response, stack, part, contrasts
            )
            scores, unseen = sandwich.scores(influence.weights)
            bias = self._scaled(stack, *bias)
            variances = np.sum(scores**2, axis=2) + unseen + np.sum(bias**2, axis=2)
            variances[
                ~np.broadcast_to(sandwich.is_estimable(on_columns), variances.shape)
            ] = np.inf
            df = sandwich.degrees_of_freedom(influence.weights)
            scores = pooled_scores(scores)
            across = angles_along(np.dstack([scores, bias]), 1)
            values = sandwich.estimates(influence.weights)
            parts.append(
                (values, variances, np.broadcast_to(df, values.shape), scores, across)
            )
        values, variances, df, scores, across = map(
            np.concatenate, zip(*parts, strict=True)
        )
        values, errors = (
            values * training.scale[response],
            np.sqrt(variances) * training.scale[response],
        )
        if training.features.has_intercept:
            values += training.level[response] * contrasts.scalars[0]
        along = angles_along(scores, 0)
        if as_surface:
            return [Estimate(values.T, errors.T, df.T, (across.T, along.T))]
        return [
            Estimate(own, own_errors, own_df, (angles,))
            for own, own_errors, own_df, angles in zip(
                values.T, errors.T, df.T, along.T, strict=True
            )
        ]

    def tests(self, response: int, sets: Sequence[Regressors]) -> list[Statistic]:
        """Test at each point, for each set of contrasts, that they are all zero."""
        singles = [own for own in sets if own.count == 1]
        curves = iter(
            self.estimates(response, Regressors.join(singles)) if singles else ()
        )
        return [
            next(curves).statistic if own.count == 1 else self._test(response, own)
            for own in sets
        ]

    def _test(self, response: int, contrasts: Regressors) -> Statistic:
        parts = []
        for stack, part in self._stacks_on_grid(response, contrasts.count):
            influence, bias, on_columns = self._of_contrasts(
                response, stack, part, contrasts
            )
            is_known = stack.sandwich.is_estimable(on_columns).all(axis=1)[
                :, None, None
            ]
            weights, bias = (
                influence.weights * is_known,
                tuple(own * is_known for own in bias),
            )
            parts.append(self._joint_scores(stack, weights, *bias))
        return JointScores.join(parts).at_each_point()

    def integrated_tests(
        self, whole: Training, terms: Sequence[Term]
    ) -> list[Integrated]:
        """Test over all points and responses that some penalised terms have no effect.

        These are score tests on a term's √units leading directions, which do not depend
        on the responses. The terms are among those of `whole`, and need not be fitted.
        """
        directions = [self._leading_directions(whole, term) for term in terms]
        observed, totals = whole.observed, []
        width = observed.n_splines * max(
            (own.shape[1] for own in directions), default=0
        )
        for response in range(len(whole.scale)) if terms else ():
            parts: list[list[JointScores]] = [[] for _ in terms]
            for stack in self._stacks(response, 4 * width):
                for term, own, found in zip(terms, directions, parts, strict=True):
                    own = own[stack.sections.part] if len(own) > 1 else own
                    features = stack.sections.whitening(observed.expand(own))
                    features = features.reshape(-1, *own.shape[1:])
                    influence = stack.sandwich.influence_of_omitted(features)
                    bias = self._bias(response, influence, 0.0)
                    self._without(term, *bias)
                    found.append(self._joint_scores(stack, influence.weights, *bias))
            own_totals = [JointScores.join(found).integrated() for found in parts]
            totals = [a + b for a, b in zip(totals, own_totals)] or own_totals  # noqa: B905
        return totals

    @cached_property
    def _partialled(self) -> Partialled:
        return self.working.partialled()

    @cached_property
    def _ridges(self) -> Floats:
        """A term that seems to be absent would get a band of no width. So the ridges
        fit at least half of the leading direction.
        """
        sizes = self._partialled.spectrum.eigenvalues
        return np.minimum(self.working.ridges, sizes[0] if sizes.size else np.inf)

    @cached_property
    def _axes(self) -> Floats:
        return self.working.nuisance_axes(self._partialled.spectrum, self._ridges.min())

    @cached_property
    def _design(self) -> PointDesign:
        return self.working.design(self._partialled, self._ridges.min())

    def _penalties(self, response: int) -> Floats:
        """Return those of a section's columns, relaxed as the ridges are."""
        training, n_unpenalised = self.working.training, self.working.n_unpenalised
        penalties = np.zeros(self._design.n_columns)
        for term in self._penalised_columns:
            columns = training.features.columns(term)
            own = self.point_penalties[response][columns]
            penalties[columns] = own * min(
                1, training.rows_per_curve / term.size / own.min()
            )
        penalties[:n_unpenalised] = 0
        return np.tile(penalties, training.observed.n_splines)

    @cached_property
    def _penalised_columns(self) -> list[Term]:
        features = self.working.training.features
        terms = *features.in_block("scalars"), *features.in_block("curves")
        return [
            t for t in terms if features.columns(t)[0] >= self.working.n_unpenalised
        ]

    def _stacks(self, response: int, extra_width: int) -> Iterator[_Stack]:
        observed, penalties = self.working.training.observed, self._penalties(response)
        units = self.units.take(observed.samples)
        for own in self._design.sections(response, extra_width):
            design = PartialRidge(own.columns, own.nuisance, self._ridges[response])
            sandwich = Sandwich(design, penalties, own.y, own.n_rows, units)
            yield _Stack(own, sandwich, *self._prior_variances(sandwich))

    def _stacks_on_grid(
        self, response: int, width: int
    ) -> Iterator[tuple[_Stack, slice]]:
        """Yield each stack with the part of the grid that it gives results for."""
        observed = self.working.training.observed
        for stack in self._stacks(response, 4 * width):
            if observed.n_sections > 1:
                yield stack, stack.sections.part
                continue
            for part in in_batches(len(observed.grid), width * len(observed.samples)):
                yield stack, part

    def _prior_variances(self, sandwich: Sandwich) -> tuple[Floats, Floats]:
        """Return the noise's variance, which the penalties imply; or more, for a term
        whose fitted coefficients are larger than that.
        """
        features, design = self.working.training.features, sandwich.design
        noise, n_splines = sandwich.noise_variance, self._design.observed.n_splines

        def variances(
            width: int, places: Sequence[Ints | slice], squares: Floats, df: Floats
        ) -> Floats:
            result = np.zeros((len(noise), width))
            for own in places:
                sizes = squares[:, own].sum(axis=1) * reciprocal(df[:, own].sum(axis=1))
                result[:, own] = np.maximum(sizes, noise)[:, None]
            return result

        def by_spline(values: Floats, width: int) -> Floats:
            return values.reshape(len(values), n_splines, width)

        axes, width = self._axes, self._design.n_columns
        coef = by_spline(sandwich.nuisance_coef, len(axes)) @ axes
        df = by_spline((1 - design.shrinkage) @ design.nuisance.axes**2, len(axes))
        on_surfaces = variances(
            axes.shape[1],
            [features.places[term] for term in features.in_block("surfaces")],
            design.ridge * np.sum(coef**2, axis=1),
            df.sum(axis=1) @ axes**2,
        )
        df = 1 - sandwich.penalty * np.sum(sandwich.root**2, axis=1)
        on_columns = variances(
            width,
            [features.columns(term) for term in self._penalised_columns],
            by_spline(sandwich.penalty * sandwich.coef**2, width).sum(axis=1),
            by_spline(df, width).sum(axis=1),
        )
        return on_surfaces, on_columns

    def _of_contrasts(
        self, response: int, stack: _Stack, part: slice, contrasts: Regressors
    ) -> tuple[Influence, tuple[Floats, Floats], Floats]:
        """Return their influence, the roots of their bias, and their columns' part."""
        splines = self._design.observed.splines_on_grid(part)[:, None, :, None]

        def in_splines(values: Floats) -> Floats:
            products = splines * values[:, :, None]
            return products.reshape(*products.shape[:2], -1)

        scalars, curves = contrasts.scalars.T[None], contrasts.curves[part].mT
        curves = curves if curves.any() else curves[:1]
        on_columns = np.dstack([scalars.repeat(len(curves), axis=0), curves])
        on_columns = in_splines(on_columns)
        surfaces = contrasts.surfaces - self._partialled.on_scalars @ contrasts.scalars
        on_nuisance = in_splines((self._axes @ surfaces).T[None])
        influence = stack.sandwich.influence(on_columns, on_nuisance)
        bias = self._bias(response, influence, splines * surfaces.T[:, None])
        return influence, bias, on_columns

    def _bias(
        self, response: int, influence: Influence, wanted: Floats | float
    ) -> tuple[Floats, Floats]:
        """Return the (sections, estimates, splines, features) bias from effects of the
        size that the penalties imply in noise of variance 1: for surfaces and columns.
        """
        design, axes = self._design, self._axes
        shape = *influence.on_nuisance.shape[:2], design.observed.n_splines
        gained = influence.on_nuisance.reshape(int(np.prod(shape)), len(axes)) @ axes
        on_surfaces = (gained.reshape(*shape, -1) - wanted) / np.sqrt(
            self._ridges[response]
        )
        on_columns = influence.shortfall * reciprocal(
            np.sqrt(self._penalties(response))
        )
        on_columns = on_columns.reshape(*on_columns.shape[:2], -1, design.n_columns)
        return on_surfaces, on_columns[..., self.working.n_unpenalised :]

    def _scaled(self, stack: _Stack, on_surfaces: Floats, on_columns: Floats) -> Floats:
        """Return one (sections, estimates, any) root of the bias's covariance."""
        variances = stack.on_surfaces, stack.on_columns[:, self.working.n_unpenalised :]
        return _side_by_side(
            own * np.sqrt(sizes)[:, None, None]
            for own, sizes in zip((on_surfaces, on_columns), variances, strict=True)
        )

    def _without(self, term: Term, on_surfaces: Floats, on_columns: Floats) -> None:
        """Take out the bias from a term that a null hypothesis says is absent."""
        features = self.working.training.features
        if term in features.places and term.block == "surfaces":
            on_surfaces[..., features.places[term]] = 0
        elif term in features.places:
            on_columns[..., features.columns(term) - self.working.n_unpenalised] = 0

    def _joint_scores(
        self, stack: _Stack, weights: Floats, on_surfaces: Floats, on_columns: Floats
    ) -> JointScores:
        sandwich, bias = stack.sandwich, _side_by_side([on_surfaces, on_columns])
        covariance = weights @ weights.mT + bias @ bias.mT
        gains = reciprocal(np.sqrt(covariance.diagonal(axis1=1, axis2=2)))
        sizes, axes = principal_axes(covariance * gains[:, None] * gains[..., None])
        whitener = axes * reciprocal(np.sqrt(sizes))[..., None] * gains[:, None]
        weights, bias = (
            whitener @ weights,
            whitener @ self._scaled(stack, on_surfaces, on_columns),
        )
        scores, unseen = sandwich.scores(weights)
        variances = np.sum(scores**2, axis=(1, 2)) + np.sum(bias**2, axis=(1, 2))
        squares = np.sum(sandwich.estimates(weights) ** 2, axis=1)
        df = sandwich.degrees_of_freedom(weights, jointly=True)[:, 0] / max(
            len(sizes.T), 1
        )
        precisions = reciprocal(sandwich.noise_variance)
        return JointScores(
            squares * precisions,
            (variances + unseen.sum(axis=1)) * precisions,
            pooled_scores(scores) * np.sqrt(precisions)[:, None, None],
            np.broadcast_to(df, squares.shape),
        )

    def _leading_directions(self, whole: Training, term: Term) -> Floats:
        """Return a term's (sections or 1, directions, rows) features."""
        count = int(np.ceil(np.sqrt(self.units.count)))
        features = getattr(whole.regressors, term.block)[
            ..., whole.features.places[term], :
        ]
        if term.block == "curves":  # Its functions of the lag run from smooth to rough.
            order = np.argsort(term.profiles[0], kind="stable")
            return features[:, order[: max(count, len(term.hinges or ()))]]
        rest = self.working.whitening(features[None])[0]
        scalars = self.working.whitening(self.working.scalars[None])[0]
        rest -= np.linalg.lstsq(scalars.T, rest.T)[0].T @ scalars
        if term.is_nonlinear:  # What the linear terms can mimic shows no bend.
            spectrum = self._partialled.spectrum
            kept = 1 - spectrum.shrinkage(self._ridges.min())
            rest -= (rest @ spectrum.vectors.T * kept) @ spectrum.vectors
        return whole.observed.by_row(Spectrum.of(rest).axes[:count] @ features)[None]


def _side_by_side(parts: Iterable[Floats]) -> Floats:
    flat = [own.reshape(*own.shape[:2], own.shape[2] * own.shape[3]) for own in parts]
    count = max(map(len, flat))
    return np.dstack([np.broadcast_to(own, (count, *own.shape[1:])) for own in flat])
