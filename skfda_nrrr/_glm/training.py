"""The training samples as arrays, and the working covariance that they suggest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from .._core.deferred import Forgetful
from .._core.memory import random_subset, require_memory
from .._core.scaling import reciprocal
from .._core.spectrum import ROUNDED_EIGENVALUE, Spectrum
from .._core.threads import RunAll
from .._core.typing import Floats
from .._core.weights import Weights
from .._data.filling import interpolate
from .._data.samples import Samples
from .._stats.units import Units
from .._stats.whitening import Whitening
from . import reml
from .covariance import MOST_SHAPES, CurveCovariance
from .features import Features, Regressors, TermBuilder
from .formula_terms import TermPlan
from .incomplete import learnt_covariance, selection_bias
from .observed import Observed, OnGrid, Scattered
from .pointwise import PointwiseFit
from .predictors import PredictorReader
from .random_effects import RandomEffects
from .sections import PointDesign
from .smoothing import Choice, PenalisedColumns
from .summarised import Summarised, SummarisedDesign
from .surfaces import ResponseCoordinates
from .terms import Term

# Directions that a ridge fits by less than this share are left to the noise.
_LEAST_FITTED = 0.01
_MOST_SPLINE_COLUMNS = 2000  # Of the surfaces, in the one section of sparse curves.
_MOST_MEANS, _MOST_LEVELS = 512, 32  # Of more, so many stand for all.
_MOST_VISIT_COLUMNS = 400  # The time of one section grows with their square.


@dataclass(frozen=True, eq=False)
class Training(Forgetful):
    """Samples of positive weight. The responses are less `level`, over `scale`."""

    features: Features
    regressors: Regressors
    observed: Observed
    level: Floats
    scale: Floats
    weights: Floats
    given: Weights  # With the samples' units and times.
    in_basis: bool = False  # The scalars' effects must lie in the responses' space.

    @classmethod
    def of(
        cls,
        reader: PredictorReader,
        samples: Samples,
        fit_intercept: bool,
        max_lag: float | None = None,
        refined: Sequence[int] = (),
        plan: TermPlan | None = None,
        standardise: bool = True,
        value_weights: Floats | None = None,
    ) -> Self:
        """`standardise` is for the identity link, and takes the offsets out of y."""
        weights, projection = samples.weights.relative, reader.response.projection
        observed = Observed.of(
            samples.y.curves[None], projection, value_weights, MOST_SHAPES
        )
        labels = samples.weights.labels
        units = None if labels is None else Units.labelled(labels).labels
        is_sparse = observed.is_sparse
        predictors = reader.read(
            samples.x, projection.points if is_sparse else observed.grid
        )
        given = reader, predictors, weights, fit_intercept, is_sparse, max_lag
        features = TermBuilder(*given, plan, units, refined).features()
        width = features.width("curves") + features.width("scalars")
        require_memory(
            4
            * (
                width * observed.values[0].size
                + len(weights) * features.width("surfaces")
            )
            + 8 * width**2 * len(predictors.points),
            f"A fit of {width + features.width('surfaces'):,} coefficient curves",
            "Use fewer predictors, levels or effects, or smaller bases.",
        )
        regressors = features.at_observations(samples.x, predictors, observed)
        level, scale = np.zeros(len(observed.values)), np.ones(len(observed.values))
        if standardise:
            if len(offsets := regressors.offsets):
                values = observed.values - observed.by_row(offsets.sum(axis=0))
                observed = replace(observed, values=values)
            observed, level, scale = _standardised(observed, weights, fit_intercept)
        observed = replace(observed, values=np.ascontiguousarray(observed.values))
        if isinstance(observed, Scattered):
            curves = regressors.curves[0, : _n_concurrent(features.linear)]
            columns = np.vstack([observed.by_row(regressors.scalars), curves])
            observed = observed.with_splines(columns, weights)
        elif isinstance(observed, OnGrid) and _are_visits(observed, features):
            observed = observed.in_one_section()
            regressors = regressors._replace(
                curves=np.empty((1, 0, len(observed.index)))
            )
        return cls(
            features,
            regressors._replace(offsets=regressors.offsets[:0])
            if standardise
            else regressors,
            observed,
            level,
            scale,
            weights,
            samples.weights,
        )

    @property
    def linear(self) -> Self:
        features = self.features.linear
        if len(features.terms) == len(self.features.terms):
            return self
        return replace(
            self, features=features, regressors=features.leading(self.regressors)
        )

    def features_of(self, term: Term) -> Floats:
        return getattr(self.regressors, term.block)[..., self.features.places[term], :]

    @property
    def responses(self) -> Floats:
        """The observed values in their own units."""
        return (
            self.observed.values * self.scale[:, None, None] + self.level[:, None, None]
        )

    @property
    def coordinates(self) -> ResponseCoordinates:
        projection = self.features.reader.response.projection
        return ResponseCoordinates(self.observed, projection, self.weights)

    @property
    def surface_basis(self) -> Floats | None:
        """Orthonormal functions on the grid, unless surfaces can take any shape."""
        space, grid = self.features.reader.response.space, self.observed.grid
        if not (self.regressors.surfaces.size and space.dim < len(grid)):
            return None
        return Spectrum.of(space.evaluate(grid).T).vectors.T

    @property
    def clusters(self) -> Units:
        return Units.labelled(self.given.units)

    @property
    def weights_of_firsts(self) -> Floats:
        """Each unit's weight on its first sample, as those are independent."""
        labels, weights = self.clusters.labels, np.zeros(len(self.weights))
        weights[np.unique(labels, return_index=True)[1]] = np.bincount(
            labels, self.weights
        )
        return weights

    @property
    def n_unpenalised(self) -> int:
        """Count the first columns, which need no penalty: scalars if they leave a
        residual, and concurrent terms if they take at most half of what is left.
        """
        return self.fixed_columns[0]

    @property
    def fixed_columns(self) -> list[int]:
        """`n_unpenalised`, and perhaps the count with nonlinear concurrent terms."""
        features, n_rows = self.features, self.rows_per_curve
        n_scalars = features.width("scalars")
        return [
            n_scalars + count
            for count in (_n_concurrent(features.linear), _n_concurrent(features))
            if count <= (n_rows - n_scalars) / 2
        ] or [n_scalars if n_scalars + 1 <= n_rows else int(features.has_intercept)]

    @cached_property
    def rows_per_curve(self) -> float:
        """The observations for each coefficient of a column."""
        observed = self.observed
        return observed.n_values / observed.values[..., 0].size / observed.n_splines


class Partialled(NamedTuple):
    """The surfaces' features, less their least-squares fit on the scalars."""

    on_scalars: Floats  # (features, scalars)
    spectrum: Spectrum  # Once whitened.


@dataclass(frozen=True, eq=False)
class WorkingModel(Forgetful):
    """How the samples are weighted, and which columns need no penalty."""

    training: Training
    random: RandomEffects | None
    ridges: Floats  # Of each response's surfaces, while the pointwise terms are fitted.
    n_unpenalised: int  # The first so many columns.
    along: Sequence[CurveCovariance] = ()  # As in `PointDesign`.

    @classmethod
    def of(cls, training: Training, random: RandomEffects | None) -> Self:
        ridges = np.ones(len(training.scale))
        model = cls(training, random, ridges, training.n_unpenalised)
        observed, responses = training.observed, range(len(ridges))
        if isinstance(observed, Scattered):
            plain = replace(model._unpenalised(0), random=None)
            along = [learnt_covariance(plain, k) for k in responses]
            model = replace(model, along=along)

        def candidates() -> tuple[PointDesign, Floats]:
            design = model.design(0).leading(max(training.fixed_columns))
            spectrum = model.partialled.spectrum
            if random is None and training.given.labels is not None:
                design = replace(design, weights=training.weights_of_firsts)
            return design, spectrum.ridges if spectrum.eigenvalues.size else np.ones(1)

        if random is not None:
            model = replace(model, random=reml.likeliest_effects(*candidates()))
        if (n_axes := len(model.partialled.spectrum.axes)) > 0:
            ridges[:] = reml.likeliest_ridges(*candidates())[0]
        if observed.has_gaps and not (
            model.along or observed.working or isinstance(observed, Summarised)
        ):
            # As in the test of a surface, its √n leading directions stand for it.
            count = min(int(np.sqrt(len(training.weights))), n_axes)
            design = model._unpenalised(count)
            is_axis = np.arange(design.n_columns) < count
            bias = [selection_bias(design, k, is_axis * ridges[k]) for k in responses]
            observed = replace(observed, values=observed.values - bias)
            model = replace(model, training=replace(training, observed=observed))
        return model

    def _unpenalised(self, n_axes: int) -> PointDesign:
        """Return the design of those columns, after so many of the surfaces' axes."""
        design = self.design(np.inf).leading(max(self.n_unpenalised, 1))
        axes = self.partialled.spectrum.axes[:n_axes] @ self.partialled_features()
        return replace(design, scalars=np.vstack([axes, design.scalars]))

    @property
    def whitening(self) -> Whitening:
        roots, random = np.sqrt(self.training.weights)[None, None], self.random
        return Whitening(roots) if random is None else random.whitening(roots)

    @property
    def scalars(self) -> Floats:
        """The unpenalised ones."""
        return self.training.regressors.scalars[: self.n_unpenalised]

    @cached_property
    def partialled(self) -> Partialled:
        surfaces = self.training.regressors.surfaces
        on_scalars = np.zeros((len(surfaces), len(self.training.regressors.scalars)))
        if len(surfaces):
            scalars, surfaces = (
                self.whitening(k[None])[0] for k in (self.scalars, surfaces)
            )
            slopes = surfaces @ np.linalg.pinv(scalars, ROUNDED_EIGENVALUE)
            on_scalars[:, : len(scalars)], surfaces = (
                slopes,
                surfaces - slopes @ scalars,
            )
        return Partialled(on_scalars, Spectrum.of(surfaces))

    def partialled_features(self) -> Floats:
        scalars, _, surfaces, _ = self.training.regressors
        return surfaces - self.partialled.on_scalars @ scalars

    def nuisance_axes(self, ridge: float) -> Floats:
        """Return the directions that matter under ridges of at least this size."""
        spectrum = self.partialled.spectrum
        if self._shares_design:
            return spectrum.axes
        count = int(np.sum(spectrum.eigenvalues > _LEAST_FITTED * ridge))
        if (n_splines := self.training.observed.n_splines) > 1:
            most = self.training.rows_per_curve / 2, _MOST_SPLINE_COLUMNS / n_splines
            count = min(count, int(min(most)))
        return spectrum.axes[:count]

    def design(self, ridge: float | None = None) -> PointDesign:
        """Return the design for ridges of at least this size: by default, its own."""
        if self._shares_design:
            return self._whole_design
        axes = self.nuisance_axes(self.ridges.min() if ridge is None else ridge)
        return self._design_with(axes @ self.partialled_features())

    @property
    def _shares_design(self) -> bool:
        """Complete, independent curves need no decomposition but `partialled`'s."""
        is_grouped = self.random is not None or self.training.given.labels is not None
        return self.training.observed.is_complete and not is_grouped

    @cached_property
    def _whole_design(self) -> PointDesign:
        spectrum = self.partialled.spectrum
        return self._design_with(replace(spectrum, axes=np.eye(len(spectrum.axes))))

    def _design_with(self, nuisance: Floats | Spectrum) -> PointDesign:
        observed, (scalars, curves, *_) = (
            self.training.observed,
            self.training.regressors,
        )
        kind = SummarisedDesign if isinstance(observed, Summarised) else PointDesign
        given = observed, self.training.weights, scalars, curves, nuisance
        has_nuisance = isinstance(nuisance, Spectrum) or len(nuisance)
        basis = self.training.surface_basis if has_nuisance and curves.size else None
        return kind(*given, self.random, self.along, basis)

    def pointwise(self, design: PointDesign, run_all: RunAll) -> list[PointwiseFit]:
        given = self.smoothed(), self._reported(), self.training.clusters
        jobs = enumerate(self.ridges)
        return run_all(
            [partial(PointwiseFit.of, design, k, r, *given) for k, r in jobs]
        )

    def point_penalties(self, choice: Choice) -> Floats:
        """Return the ridge of each column at one point that the penalty amounts to.

        For sparse curves, return it at each frequency, undersmoothed: twice as many are
        fitted, the smoothest by at least half, and unpenalised columns keep their
        lines.
        """
        if not self.training.observed.is_sparse:
            return 1 / np.mean(1 / choice.penalties, axis=0)
        frequencies = np.arange(len(choice.penalties), dtype=float)
        penalties = interpolate(frequencies, choice.penalties, (frequencies + 1) / 2)
        for columns, *_ in self.smoothed():
            n_lines = 2 * (columns[0] < self.n_unpenalised)
            penalties[:n_lines, columns], first = 0, min(n_lines, len(penalties) - 1)
            shares = choice.sizes[first, columns] * reciprocal(
                penalties[first, columns]
            )
            penalties[:, columns] *= min(shares.max(), 1)
        return penalties

    def _reported(self) -> Floats:
        """Return the (contrasts, unpenalised columns) that smoothing must keep in their
        bands: the samples' means, the slopes, and the differences of levels.
        """
        features, identity = self.training.features, np.eye(self.n_unpenalised)
        rows = [_distinct(self.scalars, _MOST_MEANS) @ identity[: len(self.scalars)]]
        for term in *features.in_block("scalars"), *features.in_block("curves"):
            if (columns := features.columns(term))[-1] >= len(identity):
                break
            mixtures = np.eye(term.size)
            if term.size > 1 and term.block == "scalars":
                levels = _distinct(self.scalars[columns], _MOST_LEVELS)
                first, second = np.triu_indices(len(levels), 1)
                mixtures = levels[first] - levels[second]
            rows.append(mixtures @ identity[columns])
        return np.vstack(rows)

    def smoothed(self) -> list[PenalisedColumns]:
        """Return the pointwise terms. Scalars shrink only if they are so many that
        least squares would more than double the error of a prediction.
        """
        features, terms = self.training.features, []
        are_many = features.width("scalars") > self.training.rows_per_curve / 2
        for term in *features.in_block("scalars"), *features.in_block("curves"):
            shrinks = term.block == "curves" or (are_many and term.variables)
            pool = (term.kind, term.is_nonlinear) if shrinks else None
            columns, bent = features.columns(term), term.wiggles > 0
            if not bent.all():
                terms.append(
                    PenalisedColumns(columns[~bent], term.profiles[:, ~bent], pool)
                )
            if bent.any():
                profiles = term.wiggles[None, bent]
                terms.append(
                    PenalisedColumns(columns[bent], profiles, ("smooth", True))
                )
        return terms


def _distinct(columns: Floats, most: int) -> Floats:
    """Return the samples with distinct values, or so many of them, in rows."""
    keys = np.random.default_rng(0).normal(size=len(columns)) @ columns
    firsts = np.unique(keys.round(9), return_index=True)[1]
    return columns.T[random_subset(np.sort(firsts), most)]


def _are_visits(observed: OnGrid, features: Features) -> bool:
    """Tell whether a mixed model for repeated measures can take the place of a
    correction at each point. It has the same estimates, and smaller errors.
    """
    n_points, terms = observed.n_sections, features.terms
    return (
        observed.has_gaps
        and all(term.block == "scalars" for term in terms)
        and n_points <= MOST_SHAPES
        and n_points * features.width("scalars") <= _MOST_VISIT_COLUMNS
    )


def _n_concurrent(features: Features) -> int:
    """Count the concurrent features that come before any historical one."""
    count = 0
    for term in features.in_block("curves"):
        if term.kind != "concurrent":
            break
        count += term.size
    return count


def _standardised(
    observed: Observed, weights: Floats, centre: bool
) -> tuple[Observed, Floats, Floats]:
    values, rows = np.array(observed.values, order="C"), observed.by_row(weights)
    level, scale = np.zeros((2, len(values)))
    for k, response in enumerate(values):
        gaps = np.isnan(response)
        count, response[gaps] = np.sum(~gaps @ rows), 0
        level[k] = centre * np.sum(response @ rows) / count
        np.subtract(response, level[k], out=response, where=~gaps)
        scale[k] = np.sqrt(np.sum(response**2 @ rows) / count) or 1.0
        response /= scale[k]
        response[gaps] = np.nan
    return replace(observed, values=values), level, scale
