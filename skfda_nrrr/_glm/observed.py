"""Responses at the points where they were observed. Nothing is filled in.

On a grid, each point is a regression of its own: a section. Sparse or irregular curves
make a single section, in which every coefficient is a spline. So do a few visits with
gaps, with a coefficient for each visit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import map_coordinates
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import spsolve

from .._core.spectrum import ROUNDED_EIGENVALUE
from .._core.typing import Floats, Ints
from .._core.weights import weighted_quantile
from .._data.bases import RESPONSE
from .._data.curves import BasisCurves, Curves, GridCurves, SampledCurves
from .._data.gaps import Observations
from .._data.projection import Projection
from .._data.quadrature import LEAST_POINTS
from .smoothing import Curvature

_CUBIC = 4  # Functions in a spline without knots.
_LATTICE = 4  # Knots are at least a mean step over this apart.
_SEARCH_REACH = 8  # The search for a spline's size stops this factor beyond the best.


class Working(NamedTuple):
    """What goes with the working responses of counts, events or quantiles."""

    weights: Floats  # Like the values, with a mean of 1.
    # Over a weight's square, the variance of pseudo-observations. It broadcasts.
    pseudo_variance: Floats | None = None
    df: Floats | None = None  # (responses, sections): those of a quantile's density.
    is_discrete: bool = False


@dataclass(frozen=True, eq=False)
class Observed(ABC):
    """Coefficients of the sections are stored as (positions along t, columns)."""

    values: Floats  # (responses, sections, rows), with NaN for gaps.
    samples: Ints  # Each row's.
    grid: Floats  # Where coefficient curves and their errors are given.
    working: Working | None = field(default=None, kw_only=True)
    # (sections, rows): each value's weight over its sample's, if they differ.
    weights: Floats | None = field(default=None, kw_only=True)
    is_sparse: bool = field(default=False, kw_only=True)  # Then bands are smoothed too.

    @staticmethod
    def of(
        curves: Curves, projection: Projection, weights: Floats | None, n_visits: int
    ) -> "Observed":
        """Curves are sparse unless most were seen at a usual point, or at so few
        scheduled visits. `weights` are (samples, points).
        """
        if isinstance(curves, BasisCurves):
            curves = curves.on_grid(projection.points)
        assert isinstance(curves, SampledCurves)
        n_samples, points = curves.n_samples, curves.points
        if isinstance(curves, GridCurves) and not curves.has_gaps:
            return OnGrid(
                curves.values.T,
                np.arange(n_samples),
                points,
                weights=None if weights is None else weights.T,
            )
        samples, index, values = curves.flat()
        kept = np.flatnonzero(~np.isnan(values).all(axis=1))
        scattered = Scattered(
            values[kept].T[:, None],
            samples[kept],
            points,
            points,
            index[kept],
            np.pad(points, 1, mode="edge"),
            weights=None if weights is None else weights.reshape(1, -1)[:, kept],
            is_sparse=True,
        )
        counts = np.bincount(scattered.index, minlength=len(points))
        is_dense = 2 * np.median(counts) >= n_samples or len(points) <= n_visits
        # Among few points, neighbours that share no sample are one visit off schedule.
        if is_dense and len(points) <= RESPONSE.most:
            ranks = np.cumsum(counts > 0)[scattered.index]
            is_next = (np.diff(ranks) == 1) & (np.diff(scattered.samples) == 0)
            is_dense = len(np.unique(ranks[1:][is_next])) == ranks.max() - 1
        return scattered.tabulated(n_samples) if is_dense else scattered

    @property
    def is_complete(self) -> bool:
        """Whether every sample has the same weight at all points."""
        return self.working is None and self.weights is None and not self.has_gaps

    @property
    def is_discrete(self) -> bool:
        """Whether these are the working responses of counts or events."""
        return self.working is not None and self.working.is_discrete

    @cached_property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.values).any())

    def at_samples(self, curves: Floats) -> Floats:
        """Return the (sections, rows) values of (grid, samples) curves."""
        return curves

    def point_weights(self, response: int, part: slice = slice(None)) -> Floats:
        """Return each observation's weight within its sample, and 0 for gaps."""
        seen = ~np.isnan(self.values[response, part])
        seen = seen if self.weights is None else seen * self.weights[part]
        return seen * (self.working.weights[response, part] if self.working else 1.0)

    @property
    def n_values(self) -> float:
        n_gaps = np.count_nonzero(np.isnan(self.values)) if self.has_gaps else 0
        return float(self.values.size - n_gaps)

    @property
    def n_sections(self) -> int:
        return self.values.shape[1]

    @property
    def curvature(self) -> Curvature:
        """The penalty on the coefficients along t."""
        return Curvature.along(self.grid)

    @property
    @abstractmethod
    def n_splines(self) -> int:
        """How many coefficients a column has in one section."""

    @abstractmethod
    def by_row(self, values: np.ndarray) -> np.ndarray:
        """Repeat (..., samples) values for each sample's rows."""

    @abstractmethod
    def by_point(self, values: Floats) -> Floats:
        """Return (sections or 1, rows or 1) values, given those at `points`."""

    @abstractmethod
    def collector(self, values: Floats) -> Callable[[Ints], Observations]:
        """Return a way to collect some samples' (sections, rows) values."""

    @abstractmethod
    def expand(self, columns: Floats) -> Floats:
        """Return the sections' design for (sections, columns, rows) values."""

    @abstractmethod
    def splines_on_grid(self, part: slice) -> Floats:
        """Return the (points or 1, splines) values that give a section's curves."""

    @abstractmethod
    def on_grid(self, coef: Floats) -> Floats:
        """Return the (grid, columns) values of coefficients."""

    @abstractmethod
    def at_rows(self, coef: Floats) -> Floats:
        """Return their (sections, columns, rows or 1) values."""

    @abstractmethod
    def curves_at_rows(self, coordinates: Floats, design: Floats) -> Floats:
        """Return the (sections, rows) values of each sample's curve, given (dim,
        samples) coordinates in functions whose values at `points` are `design`.
        """

    @abstractmethod
    def sample_sums(self, values: Floats, design: Floats, n_samples: int) -> Floats:
        """Apply the transpose of `curves_at_rows`."""

    @property
    @abstractmethod
    def points(self) -> Floats:
        """The distinct points of the observations."""

    @abstractmethod
    def points_of(self, sections: Ints, rows: Ints) -> Floats:
        """Return where some observations were made."""

    @abstractmethod
    def point_sums(self, values: Floats) -> Floats:
        """Sum (sections, rows) values at each of `points`."""


@dataclass(frozen=True, eq=False)
class OnGrid(Observed):
    def at(self, sections: Ints) -> Self:
        working = self.working and Working(self.working.weights[:, sections])
        values, grid = self.values[:, sections], self.grid[sections]
        weights = None if self.weights is None else self.weights[sections]
        return replace(self, values=values, grid=grid, working=working, weights=weights)

    def take(self, samples: Ints) -> Self:
        working = self.working and Working(self.working.weights[..., samples])
        weights = None if self.weights is None else self.weights[:, samples]
        given = self.values[..., samples], np.arange(len(samples)), self.grid
        return type(self)(*given, working=working, weights=weights)

    def in_one_section(self) -> "Scattered":
        samples, index = np.nonzero(~np.isnan(self.values).all(axis=0).T)
        weights = None if self.weights is None else self.weights[None, index, samples]
        given = self.values[:, None, index, samples], samples, self.grid, self.grid
        return Scattered(*given, index, np.pad(self.grid, 1, "edge"), weights=weights)

    @property
    def n_splines(self) -> int:
        return 1

    @property
    def points(self) -> Floats:
        return self.grid

    def by_row(self, values: np.ndarray) -> np.ndarray:
        return values

    def by_point(self, values: Floats) -> Floats:
        return values[:, None]

    def collector(self, values: Floats) -> Callable[[Ints], Observations]:
        return partial(Observations.in_table, values.T)

    def expand(self, columns: Floats) -> Floats:
        return columns

    def splines_on_grid(self, part: slice) -> Floats:
        return np.ones((1, 1))

    def on_grid(self, coef: Floats) -> Floats:
        return coef

    def at_rows(self, coef: Floats) -> Floats:
        return coef[..., None]

    def curves_at_rows(self, coordinates: Floats, design: Floats) -> Floats:
        return design @ coordinates

    def sample_sums(self, values: Floats, design: Floats, n_samples: int) -> Floats:
        return design.T @ values

    def point_sums(self, values: Floats) -> Floats:
        return values.sum(axis=1)

    def points_of(self, sections: Ints, rows: Ints) -> Floats:
        return self.grid[sections]


@dataclass(frozen=True, eq=False)
class Scattered(Observed):
    """The varying-coefficient model in B-splines (Huang, Wu and Zhou, 2002)."""

    distinct: Floats
    index: Ints  # Each row's place in `distinct`.
    knots: Floats  # With each end as often as the splines' order.
    in_frequencies: bool = False  # Take the eigenvectors of their curvature instead.

    @property
    def is_complete(self) -> bool:
        return False

    def with_splines(self, columns: Floats, weights: Floats) -> Self:
        """Take twice as many splines as GCV does for (columns, rows) features, which
        leaves a sixteenth of the bias. GCV overlooks detail that a band should hold, so
        take at least the root of the rows for each feature. A penalty undoes the noise.
        """
        most = max(1, len(self.index) // (2 * max(len(columns), 1)))
        sizes = np.full(len(self.values), _CUBIC)
        lowest, size = np.full(len(self.values), np.inf), _CUBIC
        while size <= min(most / 2, len(self.distinct), _SEARCH_REACH * sizes.max()):
            scores = self._with_size(size)._gcv(columns, weights)
            sizes[scores < lowest], lowest = size, np.minimum(scores, lowest)
            size = round(size * np.sqrt(2))
        least = min(np.sqrt(2 * most), RESPONSE.most)
        size = int(min(max(2 * sizes.max(), least), most))
        # The ends of nearly as many splines as points would swing between the points.
        return self if 2 * size >= len(self.distinct) else self._with_size(size)

    def tabulated(self, n_samples: int) -> OnGrid:
        table = np.full((len(self.values), len(self.distinct), n_samples), np.nan)
        table[:, self.index, self.samples] = self.values[:, 0]
        weights = None
        if self.weights is not None:
            weights = np.zeros(table.shape[1:])
            weights[self.index, self.samples] = self.weights[0]
        return OnGrid(table, np.arange(n_samples), self.distinct, weights=weights)

    def _with_size(self, size: int) -> Self:
        order, points = min(size, _CUBIC), self.distinct[self.index]
        shares = np.linspace(0, 1, size - order + 2)
        breaks = weighted_quantile(points, np.ones(len(points)), shares)
        first, step = (
            breaks[0],
            np.ptp(breaks) / (n_cells := max(_LATTICE * size, LEAST_POINTS)),
        )
        cells = np.unique(((breaks - first) / step).round())
        # A grid that holds the knots lets splines through it be these splines.
        quarters = np.interp(
            np.arange(4 * len(cells) - 3) / 4, range(len(cells)), cells
        )
        grid = np.interp(
            np.union1d(quarters, range(n_cells)), [0, n_cells], breaks[[0, -1]]
        )
        breaks = np.interp(cells, [0, n_cells], breaks[[0, -1]])
        return replace(self, grid=grid, knots=np.pad(breaks, order - 1, mode="edge"))

    def _gcv(self, columns: Floats, weights: Floats) -> Floats:
        splines, width = self._splines(self.distinct[self.index]), len(columns)
        n_rows, scores = len(self.index), []
        for y in self.values[:, 0]:
            roots = np.sqrt(self.by_row(weights)) * ~np.isnan(y)
            entries = splines.data.reshape(n_rows, -1, 1) * (roots * columns).T[:, None]
            places = splines.indices[:, None] * width + np.arange(width)
            design = csr_array(
                (entries.ravel(), places.ravel(), splines.indptr * width),
                (n_rows, self.n_splines * width),
            )
            normal, y = design.T @ design, roots * np.nan_to_num(y)
            normal += ROUNDED_EIGENVALUE * n_rows * eye_array(design.shape[1])
            residuals = y - design @ spsolve(normal.tocsc(), design.T @ y)
            spare = max(np.count_nonzero(roots) - design.shape[1], 1)
            scores.append(
                (residuals @ residuals + ROUNDED_EIGENVALUE * y @ y) / spare**2
            )
        return np.array(scores)

    def _splines(self, points: Floats) -> csr_array:
        return BSpline.design_matrix(points, self.knots, self._order - 1)

    @property
    def curvature(self) -> Curvature:
        """Each spline stands at the mean of its inner knots, Greville's abscissa."""
        width = max(self._order - 1, 1)
        return Curvature.along(
            np.convolve(self.knots[1:], np.ones(width), "valid")[: self.n_splines]
        )

    @property
    def _order(self) -> int:
        return int(np.count_nonzero(self.knots == self.knots[0]))

    @cached_property
    def _row_splines(self) -> Floats:
        return self._functions(self.distinct)[:, self.index]

    def _functions(self, points: Floats) -> Floats:
        values = self._splines(points).toarray().T
        return self.curvature.by_frequency(values) if self.in_frequencies else values

    @property
    def n_splines(self) -> int:
        return len(self.knots) - self._order

    @property
    def points(self) -> Floats:
        return self.distinct

    def points_of(self, sections: Ints, rows: Ints) -> Floats:
        return self.distinct[self.index[rows]]

    def by_row(self, values: np.ndarray) -> np.ndarray:
        return values[..., self.samples]

    def at_samples(self, curves: Floats) -> Floats:
        places = np.interp(self.distinct, self.grid, np.arange(len(self.grid)))[
            self.index
        ]
        return map_coordinates(curves, [places, self.samples], order=1, mode="nearest")[
            None
        ]

    def by_point(self, values: Floats) -> Floats:
        return values[None, self.index]

    def collector(self, values: Floats) -> Callable[[Ints], Observations]:
        return partial(Observations.in_list, self.samples, self.index, values[0])

    def expand(self, columns: Floats, shapes: Floats | None = None) -> Floats:
        products = (self._row_splines if shapes is None else shapes)[:, None] * columns
        return products.reshape(1, -1, len(self.index))

    def splines_on_grid(self, part: slice) -> Floats:
        return self._functions(self.grid[part]).T

    def on_grid(self, coef: Floats) -> Floats:
        return self._splines(self.grid) @ coef

    def at_rows(self, coef: Floats) -> Floats:
        return (coef.T @ self._row_splines)[None]

    def curves_at_rows(self, coordinates: Floats, design: Floats) -> Floats:
        rows = design[self.index], coordinates.T[self.samples]
        return np.einsum("nd,nd->n", *rows)[None]

    def sample_sums(self, values: Floats, design: Floats, n_samples: int) -> Floats:
        entries = values[0], (self.samples, self.index)
        return (csr_array(entries, (n_samples, len(design))) @ design).T

    def point_sums(self, values: Floats) -> Floats:
        return np.bincount(self.index, values[0], len(self.distinct)).astype(np.float64)
