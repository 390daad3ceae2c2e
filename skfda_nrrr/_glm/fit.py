"""A linear model of curves: first the pointwise terms, and then the surfaces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._core.deferred import Forgetful
from .._core.scaling import reciprocal
from .._core.threads import RunAll
from .._core.typing import Floats, Ints
from .._data.filling import spline_through
from .._data.folds import Split
from .._data.space import CurveSpace
from .features import Regressors
from .observed import Observed, Scattered
from .pointwise import NormalEquations, PointwiseFit
from .random_effects import weighting_misleads
from .sections import PointDesign
from .surfaces import SurfaceFit, SurfaceProblem
from .training import Training, WorkingModel


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Each feature's effect, in the responses' units."""

    grid: Floats
    pointwise: Floats  # (responses, grid, scalars and curves)
    space: CurveSpace
    surfaces: Floats  # (responses, dim, features)

    def towards(self, other: Self, share: float) -> Self:
        """Return a mixture with coefficients that may have further features."""
        pointwise, surfaces = share * other.pointwise, share * other.surfaces
        pointwise[..., : self.pointwise.shape[2]] += (1 - share) * self.pointwise
        surfaces[..., : self.surfaces.shape[2]] += (1 - share) * self.surfaces
        return replace(self, pointwise=pointwise, surfaces=surfaces)

    def predict(self, regressors: Regressors, points: Floats) -> Floats:
        """Return (samples, points, responses) values."""
        pointwise, n_scalars = self._at(points), len(regressors.scalars)
        values = pointwise[..., :n_scalars] @ regressors.scalars
        if regressors.curves.size:
            values += (
                pointwise[..., n_scalars:].swapaxes(0, 1) @ regressors.curves
            ).swapaxes(0, 1)
        if regressors.surfaces.size:
            values += self.space.evaluate(points) @ (
                self.surfaces @ regressors.surfaces
            )
        return (
            values + regressors.offsets.sum(axis=0)
            if len(regressors.offsets)
            else values
        ).T

    def at_observations(self, regressors: Regressors, observed: Observed) -> Floats:
        """Return the training samples' (responses, sections, rows) values."""
        if not isinstance(observed, Scattered):
            return self.predict(regressors, observed.grid).T
        columns = np.vstack([observed.by_row(regressors.scalars), regressors.curves[0]])
        pointwise = self._at(observed.points)[:, observed.index]
        design = self.space.evaluate(observed.points)
        offsets = observed.by_row(regressors.offsets.sum(axis=0))
        return (
            offsets
            + np.einsum("knp,pn->kn", pointwise, columns)[:, None]
            + [
                observed.curves_at_rows(coef @ regressors.surfaces, design)
                for coef in self.surfaces
            ]
        )

    def _at(self, points: Floats) -> Floats:
        if np.array_equal(points, self.grid):
            return self.pointwise
        spline = spline_through(self.grid, self.pointwise, axis=1)
        return np.asarray(spline(np.clip(points, self.grid[0], self.grid[-1])))


@dataclass(frozen=True, eq=False)
class CurveFit(Forgetful):
    working: WorkingModel
    pointwise: Sequence[PointwiseFit]
    surfaces: SurfaceFit | None
    coefficients: Coefficients

    @classmethod
    def of(
        cls, working: WorkingModel, splits: Sequence[Split], run_all: RunAll
    ) -> Self:
        training, design = working.training, working.design()
        pointwise = working.pointwise(design, run_all)
        coefs = [fit.coef for fit in pointwise]
        if not working.partialled.spectrum.eigenvalues.size:
            return cls(working, pointwise, None, _coefficients(working, coefs, None))
        problem = _surface_problem(working, design, coefs)
        parts = training.features.prior_parts
        surfaces = SurfaceFit.of(problem, parts, splits, run_all)
        if problem.whitening.levels and not problem.whitening.n_added:
            plain = replace(problem, whitening=problem.whitening.by_weights, known=None)
            errors = SurfaceFit.of(plain, parts, splits, run_all).held_out
            if weighting_misleads(surfaces.held_out, errors, training.clusters):
                return cls.of(WorkingModel.of(training, None), splits, run_all)
        coefficients = _coefficients(working, coefs, surfaces.coef)
        return cls(working, pointwise, surfaces, coefficients)

    @property
    def training(self) -> Training:
        return self.working.training

    @cached_property
    def residuals(self) -> Floats:
        """(responses, dim, samples), weighted. The surfaces have not seen their own."""
        if self.surfaces is not None:
            return self.surfaces.held_out
        working, coefs = self.working, [fit.coef for fit in self.pointwise]
        problem = _surface_problem(working, working.design(), coefs)
        return problem.whitening.undone(problem.working())

    @property
    def df(self) -> Floats:
        """Each response's effective number of coefficients."""
        shared = self.surfaces.df.sum() / len(self.pointwise) if self.surfaces else 0
        return shared + np.array([fit.choice.df.sum() for fit in self.pointwise])

    @property
    def risk(self) -> float:
        """The estimated squared error on new samples, as a sum over these."""
        return self._to_integrals * sum(fit.risk for fit in self.pointwise)

    @property
    def point_penalties(self) -> list[Floats]:
        return [self.working.point_penalties(fit.choice) for fit in self.pointwise]

    @property
    def price(self) -> float:
        """What one more coefficient for each response adds to the risk."""
        return self._to_integrals * sum(fit.choice.price for fit in self.pointwise)

    @property
    def residual_rows(self) -> Floats:
        rows = self.residuals.reshape(-1, self.residuals.shape[2]).T
        return np.nan_to_num(rows) if np.isnan(rows).any() else rows

    @property
    def _to_integrals(self) -> float:
        training, (start, stop) = self.training, self.coefficients.space.domain
        n_values = training.rows_per_curve * len(self.pointwise[0].coef)
        return (stop - start) * len(training.weights) / n_values

    @property
    def held_out(self) -> Floats:
        """`residuals`, with the pointwise terms' optimism added to their squares."""
        risks = np.array([[fit.risk, fit.choice.optimism] for fit in self.pointwise]).T
        gains = np.sqrt(np.abs(risks[0] * reciprocal(risks[0] - risks[1])))
        return self.residuals * gains[:, None, None]

    def refitted(self, samples: Ints | slice = slice(None)) -> Coefficients:
        """Return the fit to some of the samples, under the same penalties."""
        weights = np.zeros_like(self.training.weights)
        weights[samples] = self.training.weights[samples]
        working = replace(
            self.working, training=replace(self.training, weights=weights)
        )
        design = working.design()
        coefs = [
            fit.solve(NormalEquations.of(design, k, working.ridges[k]))
            for k, fit in enumerate(self.pointwise)
        ]
        surfaces = None
        if self.surfaces is not None:
            problem = _surface_problem(working, design, coefs)
            surfaces = self.surfaces.prior.solve(problem)
        return _coefficients(working, coefs, surfaces)


def _surface_problem(
    working: WorkingModel, design: PointDesign, coefs: Sequence[Floats]
) -> SurfaceProblem:
    training, whitening = working.training, working.whitening
    coordinates, spectrum = training.coordinates, working.partialled.spectrum
    if not coordinates.is_complete:  # A group's own curve would not cancel in the gaps.
        whitening = whitening.by_weights
    pairs = zip(design.observed.values, coefs, strict=True)
    residuals = np.array([coordinates.reduced(y - design.fitted(k)) for y, k in pairs])
    labels = training.clusters.labels[training.weights > 0]
    count = len(np.unique(labels) if working.random is None else labels)
    known = spectrum if coordinates.is_complete or working.random is None else None
    given = working.partialled_features, working.scalars, residuals, coordinates
    return SurfaceProblem(*given, whitening, count, known)


def _coefficients(
    working: WorkingModel, coefs: Sequence[Floats], surfaces: Floats | None
) -> Coefficients:
    training, partialled = working.training, working.partialled
    observed, space = training.observed, training.features.reader.response.space
    pointwise = np.array([observed.on_grid(coef) for coef in coefs])
    if surfaces is None:
        surfaces = np.zeros((len(coefs), space.dim, len(partialled.on_scalars)))
    else:
        through_surfaces = (
            space.evaluate(observed.grid) @ surfaces @ partialled.on_scalars
        )
        pointwise[..., : through_surfaces.shape[2]] -= through_surfaces
    if training.in_basis:
        scalars = pointwise[..., : len(training.regressors.scalars)]
        scalars[:] = space.evaluate(observed.grid) @ (
            training.coordinates.solver.T @ scalars
        )
    scale = training.scale[:, None, None]
    pointwise *= scale
    if training.features.has_intercept:
        pointwise[..., 0] += training.level[:, None]
    return Coefficients(observed.grid, pointwise, space, surfaces * scale)
