"""From curves to coordinates in a space, and back."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from skfda import FDataGrid
from skfda.representation import FData
from skfda.representation.basis import Basis

from .._fitting import as_frequencies
from .._resources import single_blas_thread
from .._typing import Floats
from .curves import BasisCurves, Curves, GridCurves, SampledCurves
from .gaps import GapModel, Observations, determined_coordinates, smooth_covariance
from .quadrature import (
    ROUNDING,
    Domain,
    cell_weights,
    contains,
    describe,
    domain_of,
    length,
)
from .space import CurveSpace, Role, choose_space

# Least squares on the training grid may amplify noise up to 1 / this.
_LEAST_SINGULAR_VALUE = 0.02
# Curves that came in a basis show no noise; new values get this share of the variance.
_ASSUMED_NOISE = 1e-4
_N_OUTPUT_POINTS = 101


@dataclass(frozen=True, eq=False)
class Projection:
    """Turns curves into (samples, variables, dim) coordinates, and back.

    A sample's coordinates depend on its own values and on the training curves, never
    on the other curves that are passed with it.
    """

    space: CurveSpace
    names: tuple[str | None, ...]
    argument_name: str | None
    dataset_name: str | None
    grid: Floats | None  # Where results are evaluated; None if they stay in the basis.
    solver: Floats | None  # (points, dim): least squares for whole curves on the grid.
    gap_models: tuple[GapModel, ...]

    @classmethod
    def fit(
        cls,
        curves: Curves,
        basis: Basis | None = None,
        role: Role = "predictor",
        weights: Floats | None = None,
        parameter: str = "basis",
    ) -> Self:
        """Learn from training curves. `parameter` names the basis in errors."""
        return cls.onto(choose_space([curves], basis, role, parameter), curves, weights)

    @classmethod
    def onto(
        cls, space: CurveSpace, curves: Curves, weights: Floats | None = None
    ) -> Self:
        """Learn from training curves, for a given space."""
        grid = solver = None
        if isinstance(curves, GridCurves):
            grid, solver = curves.points, _grid_solver(space, curves.points)
        elif isinstance(curves, SampledCurves):
            grid = np.linspace(*space.domain, _N_OUTPUT_POINTS)
        names = curves.names, curves.argument_name, curves.dataset_name
        return cls(space, *names, grid, solver, ()).relearn(curves, weights)

    def relearn(self, curves: Curves, weights: Floats | None = None) -> Self:
        """Return the same projection, with gaps filled from these curves alone."""
        weights = np.ones(curves.n_samples) if weights is None else weights
        if not weights.all():
            curves, weights = curves.take(np.flatnonzero(weights)), weights[weights > 0]
        with single_blas_thread():
            models = self._learn_gaps(curves, as_frequencies(weights))
        return replace(self, gap_models=models)

    def _learn_gaps(self, curves: Curves, weights: Floats) -> tuple[GapModel, ...]:
        space, prior = self.space, smooth_covariance(self.space)
        coordinates = self._whole_coordinates(curves)
        design = None
        if isinstance(curves, SampledCurves):
            design = space.evaluate(curves.points)
        models = []
        for variable in range(curves.n_variables):
            whole = ~np.isnan(coordinates[:, variable, 0])
            known, counts = coordinates[whole, variable], weights[whole]
            if not isinstance(curves, SampledCurves) or design is None:
                spread = counts @ (known - counts @ known / counts.sum()) ** 2
                noise = (
                    _ASSUMED_NOISE * spread.sum() / counts.sum() / length(space.domain)
                )
            elif counts.sum() >= weights.sum() / 2:
                residuals = curves.values[whole, :, variable] - known @ design.T
                squares = np.einsum("ij,ij->i", residuals, residuals)
                noise = (
                    counts @ squares / counts.sum() / max(1, len(design) - space.dim)
                )
            else:
                models.append(
                    GapModel.from_observations(
                        curves, variable, weights, design, space, prior
                    )
                )
                continue
            models.append(GapModel.from_coordinates(known, counts, noise, space, prior))
        return tuple(models)

    def borrows(self, curves: Curves) -> bool:
        """Tell whether these curves' coordinates may depend on the training curves."""
        if isinstance(curves, BasisCurves):
            return not contains(curves.domain, self.space.domain)
        assert isinstance(curves, SampledCurves)
        return not self._on_grid(curves) or bool(np.isnan(curves.values).any())

    def coordinates(self, curves: Curves) -> Floats:
        """Check curves against the training ones, and return their coordinates."""
        self.check(curves)
        if isinstance(curves, BasisCurves) and self.borrows(curves):
            curves = curves.on_grid(np.linspace(*curves.domain, 4 * self.space.dim))
        coordinates = self._whole_coordinates(curves)
        unknown = np.isnan(coordinates[:, :, 0])
        if not isinstance(curves, SampledCurves) or not unknown.any():
            return coordinates
        design = self.space.evaluate(curves.points)
        with single_blas_thread():
            for variable in np.flatnonzero(unknown.any(axis=0)).tolist():
                samples = np.flatnonzero(unknown[:, variable])
                seen = Observations.of(curves, variable, samples)
                own = determined_coordinates(seen, curves.points, design, self.space)
                coordinates[samples, variable] = own
                samples = samples[np.isnan(own[:, 0])]
                coordinates[samples, variable] = self.gap_models[variable].coordinates(
                    Observations.of(curves, variable, samples), design
                )
        return coordinates

    def _whole_coordinates(self, curves: Curves) -> Floats:
        """Return the coordinates that one product gives, and NaN for other curves."""
        if isinstance(curves, BasisCurves):
            return curves.times(self.space.coordinates_of)
        if isinstance(curves, GridCurves) and self._on_grid(curves):
            assert self.solver is not None
            return curves.values.transpose(0, 2, 1) @ self.solver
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
        check_variables(curves, self.names)
        fitted, extent = self.space.domain, curves.domain
        if isinstance(curves, SampledCurves):
            extent = curves.points[0], curves.points[-1]
        _check_inside(extent, fitted, curves.label)
        if length(curves.domain) <= length(fitted) / 2 * (1 + ROUNDING):
            raise ValueError(
                f"{curves.label} is on the domain {describe(curves.domain)}, but the "
                f"model was fitted on {describe(fitted)}. Use the same units; or, if "
                "these are parts of curves, give them the fitted domain_range."
            )

    def to_fdata(
        self, coordinates: Floats, grid_points: ArrayLike | None = None, **names: object
    ) -> FData:
        """Return curves of the training curves' kind, or at the given points."""
        names = {
            "coordinate_names": self.names,
            "argument_names": (self.argument_name,),
            "dataset_name": self.dataset_name,
        } | names
        points = self.grid if grid_points is None else self.read_points(grid_points)
        if points is None:
            return self.space.to_fdata(coordinates, **names)
        values = self.space.evaluate(points) @ coordinates.transpose(0, 2, 1)
        start, stop = domain_of(self.space.basis)
        domain = min(start, points.min()), max(stop, points.max())
        return FDataGrid(values, points.copy(), domain_range=domain, **names)

    def read_points(self, grid_points: ArrayLike) -> Floats:
        """Check the points at which a user wants results."""
        points = np.atleast_1d(np.squeeze(np.array(grid_points, dtype=np.float64)))
        if points.ndim != 1 or not points.size or not np.isfinite(points).all():
            raise ValueError("grid_points must be one sequence of finite numbers.")
        _check_inside((points.min(), points.max()), self.space.domain, "grid_points")
        return points


def check_variables(curves: Curves, names: tuple[str | None, ...]) -> None:
    """Check the number of variables, and their names where both sides have one."""
    if curves.n_variables != len(names):
        raise ValueError(
            f"{curves.label} has {curves.n_variables} variables (coordinates), but "
            f"{len(names)} are expected. Give the same variables as at fit."
        )
    pairs = zip(curves.names, names, strict=True)
    if any(None not in pair and pair[0] != pair[1] for pair in pairs):
        reordered = set(curves.names) == set(names)
        raise ValueError(
            f"The coordinates of {curves.label} are named {curves.names}, but "
            f"{names} are expected. "
            + (
                "Put them in that order."
                if reordered
                else "Use the names given at fit."
            )
        )


def _check_inside(extent: Domain, fitted: Domain, label: str) -> None:
    if not contains(fitted, extent):
        raise ValueError(
            f"{label} spans {describe(extent)}, which is outside the fitted domain "
            f"{describe(fitted)}. Keep to that domain, or fit on curves with a wider "
            "domain_range."
        )


def _grid_solver(space: CurveSpace, points: Floats) -> Floats | None:
    """Return the least-squares map, unless the points barely determine the space."""
    roots = np.sqrt(cell_weights(points, space.domain))[:, None]
    left, sizes, right = np.linalg.svd(roots * space.evaluate(points), False)
    if len(sizes) < space.dim or sizes[-1] < _LEAST_SINGULAR_VALUE:
        return None
    return (roots * left / sizes) @ right
