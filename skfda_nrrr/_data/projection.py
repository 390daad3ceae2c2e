"""From curves to coordinates in a space, and back."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skfda import FDataBasis, FDataGrid
from skfda.representation import FData

from .._core.memory import random_subset
from .._core.parameters import as_floats
from .._core.scaling import reciprocal
from .._core.threads import single_blas_thread
from .._core.typing import Floats, Ints
from .checks import not_curves
from .curves import BasisCurves, Curves, GridCurves, SampledCurves
from .gaps import GapModel, Observations, determined_coordinates, smooth_covariance
from .quadrature import (
    ROUNDING,
    Domain,
    cell_weights,
    contains,
    describe,
    hull,
    length,
    same_domain,
)
from .space import CurveSpace, grid_solver, stable_solver

# Curves that came in a basis show no noise; new values get this share of the variance.
_ASSUMED_NOISE = 1e-4
_MODEL_CURVES = 5000  # They give every variance to 2% or better.


@dataclass(frozen=True, eq=False)
class Projection:
    """Turns curves into (samples, variables, dim) coordinates, and back.

    A sample's coordinates depend on its own values and on the training curves, never
    on the other curves that are passed with it.
    """

    space: CurveSpace
    like: Curves  # The training curves, without their samples.
    grid: Floats | None  # Where results are evaluated; None if they stay in the basis.
    solver: Floats | None  # (points, dim): least squares for whole curves on the grid.
    gap_models: tuple[GapModel, ...]

    @classmethod
    def onto(cls, space: CurveSpace, curves: Curves, weights: Floats) -> Self:
        """Learn from training curves, whose weights sum to their number."""
        grid = solver = None
        if isinstance(curves, GridCurves):
            grid, solver = curves.points, grid_solver(space, curves.points)
        elif isinstance(curves, SampledCurves):
            grid = space.grid()
        like = curves.take(np.arange(0))
        return cls(space, like, grid, solver, ()).relearn(curves, weights)

    @classmethod
    def coordinates_in(
        cls, space: CurveSpace, curves: Curves, weights: Floats
    ) -> Floats:
        """Return curves' own coordinates, with a model of gaps if they need one."""
        if isinstance(curves, GridCurves) and not curves.has_gaps:
            solver = grid_solver(space, curves.points)
            if solver is not None:
                return curves.values.mT @ solver
        return cls.onto(space, curves, weights).coordinates(curves)

    @property
    def domain(self) -> Domain:
        """Where curves may have points. Results are level beyond the space's domain."""
        return hull([self.like.domain, self.space.domain])

    @property
    def deviations(self) -> Floats:
        """Each variable's standard deviation, averaged over the domain."""
        variances = np.array([np.sum(model.root**2) for model in self.gap_models])
        return np.sqrt(variances / length(self.space.domain))

    def relearn(self, curves: Curves, weights: Floats) -> Self:
        """Return the same projection, with gaps filled from these curves alone."""
        used = np.flatnonzero(weights)
        if not self.borrows(curves):
            used = random_subset(used, _MODEL_CURVES)
        if len(used) < len(weights):
            curves, weights = curves.take(used), weights[used]
        with single_blas_thread():
            return replace(self, gap_models=self._learn_gaps(curves, weights))

    def _learn_gaps(self, curves: Curves, weights: Floats) -> tuple[GapModel, ...]:
        space, prior = self.space, smooth_covariance(self.space)
        is_whole = not self.borrows(curves)
        coordinates = (
            self._determined(curves)[0] if is_whole else self._whole_coordinates(curves)
        )
        design = np.empty((0, space.dim))
        if isinstance(curves, SampledCurves):
            design = space.evaluate(curves.points)
        models = []
        for variable, present in enumerate(~curves.absent().T):
            whole = ~np.isnan(coordinates[:, variable, 0])
            known, counts = coordinates[whole, variable], weights[whole]
            if not isinstance(curves, SampledCurves):
                spread = counts @ (known - counts @ known / counts.sum()) ** 2
                noise = (
                    _ASSUMED_NOISE * spread.sum() / counts.sum() / length(space.domain)
                )
            elif counts.sum() >= weights[present].sum() / 2:
                few = random_subset(np.arange(len(known)), _MODEL_CURVES)
                values = curves.values[np.flatnonzero(whole)[few], :, variable]
                residuals = values - known[few] @ design.T
                squares = np.einsum("ij,ij->i", residuals, residuals)
                noise = np.average(squares, weights=counts[few]) / max(
                    1, len(design) - space.dim
                )
            else:
                given = partial(Observations.of, curves, variable), weights * present
                models.append(
                    GapModel.from_observations(*given, design, space, prior)[0]
                )
                continue
            models.append(GapModel.from_coordinates(known, counts, noise, space, prior))
        return tuple(models)

    def borrows(self, curves: Curves) -> bool:
        """Tell whether these curves' coordinates may depend on the training curves."""
        if isinstance(curves, BasisCurves):
            return not contains(curves.domain, self.space.domain)
        assert isinstance(curves, SampledCurves)
        return not self._on_grid(curves) or curves.has_gaps

    def coordinates(self, curves: Curves) -> Floats:
        """Check curves against the training ones, and return their coordinates.

        A curve with no value gets the mean curve's.
        """
        self.check(curves)
        coordinates, open_curves = self._determined(curves)
        with single_blas_thread():
            for variable, samples, seen, design in open_curves:
                model = self.gap_models[variable]
                coordinates[samples, variable] = model.coordinates(seen, design)
        return coordinates

    def errors(
        self, curves: Curves, n_draws: int, random: np.random.Generator
    ) -> Floats:
        """Return (draws, samples, variables, dim) errors of the coordinates that gaps
        leave open. All samples share their normal draws, so that none affects another.
        """
        coordinates, open_curves = self._determined(curves)
        errors = np.zeros((n_draws, *coordinates.shape))
        normals = random.standard_normal((curves.n_variables, n_draws, self.space.dim))
        normals /= np.sqrt(np.mean(normals**2, axis=1, keepdims=True))
        for variable, samples, seen, design in open_curves:
            drawn = self.gap_models[variable].errors(seen, design, normals[variable])
            errors[:, samples, variable] = drawn.swapaxes(0, 1)
        return errors

    def _determined(
        self, curves: Curves
    ) -> tuple[Floats, list[tuple[int, Ints, Observations, Floats]]]:
        """Return the coordinates that curves' own values determine. For the others,
        list a variable, its samples, their observations and the design at their points.
        """
        # They are the same in every fold.
        if (key := ("determined", self.space)) not in curves.memo:
            curves.memo[key] = self._determine(curves)
        coordinates, open_curves = curves.memo[key]
        return coordinates.copy() if open_curves else coordinates, open_curves

    def _determine(
        self, curves: Curves
    ) -> tuple[Floats, list[tuple[int, Ints, Observations, Floats]]]:
        if isinstance(curves, BasisCurves) and self.borrows(curves):
            curves = curves.sampled(4 * self.space.dim)
        coordinates, open_curves = self._whole_coordinates(curves), []
        unknown = np.isnan(coordinates[:, :, 0])
        if not isinstance(curves, SampledCurves) or not unknown.any():
            return coordinates, []
        is_absent = curves.absent()
        curves = _without_points_beyond(self.space.domain, curves)
        design = self.space.evaluate(curves.points)
        with single_blas_thread():
            for variable in np.flatnonzero(unknown.any(axis=0)).tolist():
                if (
                    samples := np.flatnonzero((unknown & ~is_absent)[:, variable])
                ).size:
                    seen = Observations.of(curves, variable, samples)
                    coordinates[samples, variable] = determined_coordinates(
                        seen, curves.points, design, self.space
                    )
                if (
                    samples := np.flatnonzero(np.isnan(coordinates[:, variable, 0]))
                ).size:
                    seen = Observations.of(curves, variable, samples)
                    open_curves.append((variable, samples, seen, design))
        return coordinates, open_curves

    def missed_share(self, curves: Curves) -> float:
        """Return the mean share of a variable's variance that the space misses."""
        sampled = curves.sampled()
        design = self.space.evaluate(sampled.points)
        coordinates = self.coordinates(curves)
        present = ~np.isnan(coordinates)
        mean = np.nansum(coordinates, axis=0) / np.maximum(present.sum(axis=0), 1)
        missed, total = (
            np.nansum(sampled.less(design, fit).reshape(-1, len(mean)) ** 2, axis=0)
            for fit in (coordinates, np.broadcast_to(mean, coordinates.shape))
        )
        values = sampled.values.reshape(-1, len(mean))
        varies = np.fmax.reduce(values) > np.fmin.reduce(values)
        return float((missed * reciprocal(total)) @ varies / max(varies.sum(), 1))

    def _whole_coordinates(self, curves: Curves) -> Floats:
        """Return the coordinates that one product gives, and NaN for other curves."""
        if isinstance(curves, BasisCurves):
            return curves.times(self.space.coordinates_of)
        if isinstance(curves, GridCurves) and self._on_grid(curves):
            assert self.solver is not None
            return curves.values.mT @ self.solver
        return np.full((curves.n_samples, curves.n_variables, self.space.dim), np.nan)

    def _on_grid(self, curves: SampledCurves) -> bool:
        if (
            self.solver is None
            or self.grid is None
            or not isinstance(curves, GridCurves)
        ):
            return False
        domain = self.space.domain
        slack = np.minimum(
            ROUNDING * length(domain), cell_weights(self.grid, domain) / 50
        )
        return len(curves.points) == len(self.grid) and bool(
            (np.abs(curves.points - self.grid) <= slack).all()
        )

    def check(self, curves: Curves) -> None:
        """Check that curves have the training curves' variables and domain."""
        if len(curves.arguments) > 1:
            raise not_curves(curves.label)
        curves.check_variables(self.like.names)
        fitted, extent = self.space.domain, curves.domain
        if isinstance(curves, SampledCurves):
            extent = curves.points[0], curves.points[-1]
        check_inside(extent, self.domain, curves.label)
        if length(curves.domain) <= length(fitted) / 2 * (1 + ROUNDING):
            raise ValueError(
                f"{curves.label} is on the domain {describe(curves.domain)}, but the "
                f"model was fitted on {describe(fitted)}. Use the same units; or, if "
                "these are parts of curves, give them the fitted domain_range."
            )

    def to_fdata(
        self,
        coordinates: Floats,
        labels: pd.Index | None = None,
        grid_points: ArrayLike | None = None,
        **names: Any,
    ) -> FData:
        """Return curves of the training curves' kind, or at the given points."""
        points = self.grid if grid_points is None else self.read_points(grid_points)
        if points is None:
            return self.in_basis(coordinates, labels, **names)
        values = self.space.values(coordinates, points)
        return self.on_grid(values, points, labels, **names)

    def in_basis(
        self, coordinates: Floats, labels: pd.Index | None = None, **names: Any
    ) -> FDataBasis:
        return self.space.to_fdata(coordinates, **self.basis_keywords(labels) | names)

    def basis_keywords(self, labels: pd.Index | None) -> dict[str, Any]:
        """Return the arguments of an FDataBasis that is like the training curves."""
        names = self._keywords(labels)
        if not same_domain(self.like.domain, self.space.domain):
            names["extrapolation"] = None  # It would set in at the wrong place.
        return names

    def on_grid(
        self, values: Floats, points: Floats, labels: pd.Index | None, **names: Any
    ) -> FDataGrid:
        return FDataGrid(
            values,
            points.copy(),
            domain_range=hull([self.domain, (points.min(), points.max())]),
            interpolation=self.like.interpolation,
            **self._keywords(labels) | names,
        )

    def _keywords(self, labels: pd.Index | None) -> dict[str, Any]:
        is_named = labels is not None and not isinstance(labels, pd.RangeIndex)
        return self.like.keywords() | {"sample_names": labels if is_named else None}

    def to_curves(self, coordinates: Floats) -> BasisCurves:
        """Return predictions in the form in which they are compared."""
        common: Any = self.like.common() | {"domain": self.domain}
        return BasisCurves(**common | self._in_own_basis(coordinates))

    def _in_own_basis(self, coordinates: Floats) -> dict[str, Any]:
        return {
            "sample_names": (None,) * len(coordinates),
            "bases": (self.space.basis,) * coordinates.shape[1],
            "coefficients": tuple(coordinates.swapaxes(0, 1) @ self.space.to_basis.T),
        }

    @property
    def points(self) -> Floats:
        """Where results that lie in no basis are given."""
        return self.space.grid() if self.grid is None else self.grid

    def least_squares(self, points: Floats | None = None) -> tuple[Floats, Floats]:
        """Return points, and the (points, dim) map from values there to coordinates."""
        if points is None:
            points = self.space.grid() if self.solver is None else self.points
        if points is self.grid and self.solver is not None:
            return points, self.solver
        return points, stable_solver(self.space, points)

    def read_points(self, given: ArrayLike, name: str = "grid_points") -> Floats:
        """Check the points at which a user wants results."""
        points = np.atleast_1d(np.squeeze(as_floats(given, name)))
        if points.ndim != 1 or not points.size or not np.isfinite(points).all():
            raise ValueError(f"{name} must be one sequence of finite numbers.")
        check_inside((points.min(), points.max()), self.domain, name)
        return points


def _without_points_beyond(domain: Domain, curves: SampledCurves) -> SampledCurves:
    """Turn values where no training curve was seen into gaps, if a curve has others."""
    if contains(domain, curves.span):
        return curves
    samples, index, values = curves.flat()
    slack = ROUNDING * length(domain)
    beyond = (curves.points < domain[0] - slack) | (curves.points > domain[1] + slack)
    inside = np.where(beyond[index, None], np.nan, values)
    emptied = replace(curves, values=inside.reshape(curves.values.shape)).absent()
    kept = np.where(emptied[samples], values, inside)
    return replace(curves, values=kept.reshape(curves.values.shape))


def check_inside(extent: Domain, fitted: Domain, label: str) -> None:
    if not contains(fitted, extent):
        raise ValueError(
            f"{label} spans {describe(extent)}, which is outside the fitted domain "
            f"{describe(fitted)}. Keep to that domain, or fit on curves with a wider "
            "domain_range."
        )
