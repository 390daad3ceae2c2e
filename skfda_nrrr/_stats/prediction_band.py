"""Conformal bands for new curves."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from skfda import FDataGrid
from sklearn.utils.validation import check_is_fitted

from .._core.parameters import check_level
from .._core.scaling import reciprocal
from .._core.typing import Floats, Ints
from .._core.weights import Weights
from .._data.curves import GridCurves, SampledCurves
from .._data.design import Design, Designs
from .._data.differences import Comparison
from .._data.filling import interpolate
from .._data.images import Images, n_points
from .._data.inputs import Input, read_input
from .held_out import Calibration
from .noise_scale import NoisePredictors, NoiseScale

MOST_SAMPLES = 4000  # Enough to place a quantile within half a point.
_VALUES_PER_BIN = 100  # For the spread of curves that share no grid.
_POINTWISE_VALUES = 20_000
_PROBES = 12  # The points at which the noise's scale looks at a prediction.
_MEAN_SIZE = 2 / np.pi  # A normal error's squared mean size, over its variance.

GapErrors = Callable[[Input, Floats, Floats], Floats]  # As `BandPredictor._gap_errors`.


@dataclass(frozen=True, eq=False)
class PredictionBand:
    """The mean size of held-out residuals along t, and how far they stray beyond it."""

    nodes: Floats  # For images, a pair of axes.
    spread: Floats  # (nodes, responses)
    scale: NoiseScale | None
    whole: Calibration  # Of each curve's largest standardised residual.
    single: Calibration  # The same for some single values.

    @classmethod
    def calibrate(
        cls,
        residuals: Comparison,
        given: Weights,
        predictors: tuple[NoisePredictors, Floats],
        gaps: tuple[Floats, Floats] | None,
    ) -> Self:
        """Learn from held-out curves. `predictors` go to `NoiseScale`, and
        `gaps` has points and the variances there that gaps in the predictors cause.
        """
        nodes, places, sizes = _padded(residuals.observed, residuals.errors)
        weights, seen, errors = given.relative, ~np.isnan(sizes), np.nan_to_num(sizes)
        sizes, counts = np.abs(errors), np.maximum(seen.sum(axis=(1, 2)), 1)
        unknown: Any = 0.0
        if gaps is not None:
            unknown = _MEAN_SIZE * interpolate(*gaps, nodes, axis=1)
            unknown = np.take_along_axis(
                unknown, np.broadcast_to(places, sizes.shape[:2])[..., None], 1
            )

        def fit_spread(scale: Floats) -> tuple[Floats, Floats]:
            """Return the spread, and the expected size of each residual."""
            known = (
                np.sqrt(np.maximum(sizes**2 - unknown, sizes**2 / 4))
                / scale[:, None, None]
            )
            spread, others = _mean_sizes(places, n_points(nodes), known, seen, weights)
            return spread, np.sqrt((others * scale[:, None, None]) ** 2 + unknown)

        spread, expected = fit_spread(np.ones(len(sizes)))
        squares = np.sum((sizes * reciprocal(expected)) ** 2, axis=(1, 2)) / counts
        model, scale = NoiseScale.fit(*predictors, squares, given.units)
        if model is not None:
            spread, expected = fit_spread(scale)
        standard = sizes * reciprocal(expected)
        whole = Calibration.of(
            standard.max(axis=(1, 2)), given, errors * reciprocal(expected)
        )
        shares = np.broadcast_to((whole.weights / counts)[:, None, None], sizes.shape)[
            seen
        ]
        few = (
            np.random.default_rng(0).integers(len(shares), size=_POINTWISE_VALUES)
            if len(shares) > _POINTWISE_VALUES
            else slice(None)
        )
        single = replace(whole, sizes=standard[seen][few], weights=shares[few])
        return cls(nodes, spread, model, whole, single)

    def factor(self, level: float, simultaneous: bool) -> float:
        """Return how many expected sizes the band reaches on each side."""
        if not simultaneous:
            return self.single.at_share(level, level)
        return self.whole.quantile(level)


class BandPredictor(ABC):
    """Gives a model of curves its `predict_band`."""

    _designs: Designs

    @property
    @abstractmethod
    def _band(self) -> PredictionBand | None: ...

    @abstractmethod
    def _predict(self, x: Input, grid_points: ArrayLike | None) -> Any: ...

    @abstractmethod
    def _gap_errors(self, x: Input, perturbations: Floats, points: Floats) -> Floats:
        """Return the predictions' mean squared change, as the rows of X are moved."""

    def _read_predictors(self, X: Any) -> Input:
        return read_input(X, "X", images=True)

    @property
    def _bounds(self) -> tuple[float, float]:
        """The range of the responses."""
        return -np.inf, np.inf

    def predict_band(
        self,
        X: Any,
        level: float = 0.9,
        grid_points: ArrayLike | None = None,
        simultaneous: bool = True,
    ) -> tuple[FDataGrid, FDataGrid]:
        """Return a band that holds a new response with probability ``level``.

        The band is conformal: it has the shape of the residuals that ``cv`` held out,
        and is scaled to contain that share of them. It is wider for samples like those
        that were predicted badly, and for predictors with gaps.

        Parameters
        ----------
        {X}
        level : float, default=0.9
            The coverage.
        grid_points : array-like of shape (n_points,), default=None
            Where to evaluate the band. By default, on the grid of ``y``.
        simultaneous : bool, default=True
            Hold all curves of a sample at every point at once. False gives the much
            narrower band that holds each point.

        Returns
        -------
        lower, upper : FDataGrid
            The limits.
        """
        check_is_fitted(self)
        check_level(level)
        if (band := self._band) is None:
            raise ValueError("A band needs held-out samples. Fit on more samples.")
        x = self._read_predictors(X)
        projection = self._designs.y.domains[0].projection
        factor, fitted_points = band.factor(level, simultaneous), projection.points
        points = (
            fitted_points
            if grid_points is None
            else projection.read_points(grid_points)
        )
        centre = self._predict(x, points)
        sizes = interpolate(band.nodes, band.spread, points)
        if band.scale is not None:
            rows = NoisePredictors.of(self._designs.x, x)
            fit = centre if grid_points is None else self._predict(x, fitted_points)
            values = fit.data_matrix.reshape(len(x), n_points(fitted_points), -1)
            sizes = sizes * band.scale(rows, _probed(values))[:, None, None]
        variances = _gap_variances(self._designs.x, self._gap_errors, x, points)
        if variances is not None:
            sizes = np.sqrt(sizes**2 + _MEAN_SIZE * variances)
        margin = factor * sizes.reshape(-1, *centre.data_matrix.shape[1:])
        limits = centre.data_matrix - margin, centre.data_matrix + margin
        lower, upper = (limit.clip(*self._bounds, out=limit) for limit in limits)
        return centre.copy(data_matrix=lower), centre.copy(data_matrix=upper)


def learn_band(
    design: Design,
    gap_errors: GapErrors,
    x: Input,
    residuals: Comparison,
    weights: Weights,
    predicted: Floats,
    points: Floats,
) -> PredictionBand | None:
    """Learn the band from held-out samples, given their predictions at points."""
    if len(x) < 2:
        return None
    variances = _gap_variances(design, gap_errors, x, points)
    predictors = NoisePredictors.of(design, x), _probed(predicted)
    gaps = None if variances is None else (points, variances)
    return PredictionBand.calibrate(residuals, weights, predictors, gaps)


def _gap_variances(
    design: Design, gap_errors: GapErrors, x: Input, points: Floats
) -> Floats | None:
    """Return the variances that gaps in X give predictions, if it has any."""
    variances = None
    for samples, perturbations in design.perturbations(x):
        squares = gap_errors(x.take(samples), perturbations, points)
        if variances is None:
            variances = np.zeros((len(x), *squares.shape[1:]))
        variances[samples] = squares
    return variances


def _probed(values: Floats) -> Floats:
    return values[:, :: -(-values.shape[1] // _PROBES)].reshape(len(values), -1)


def _padded(observed: SampledCurves, sizes: Floats) -> tuple[Floats, Ints, Floats]:
    """Return nodes, the node of each place, and (samples, places, responses) sizes.

    Curves that share no grid are gathered into bins.
    """
    if isinstance(observed, GridCurves):
        nodes: Any = observed.axes if isinstance(observed, Images) else observed.points
        return nodes, np.arange(len(observed.points)), sizes
    points, padded = observed.padded(sizes)
    seen = points[~np.isnan(padded).all(axis=2)]
    n_bins = int(np.clip(len(seen) // _VALUES_PER_BIN, 1, 25))
    nodes = np.unique(np.quantile(seen, (np.arange(n_bins) + 0.5) / n_bins))
    return nodes, np.searchsorted((nodes[1:] + nodes[:-1]) / 2, points), padded


def _mean_sizes(
    places: Ints, n_nodes: int, sizes: Floats, seen: Any, weights: Floats
) -> tuple[Floats, Floats]:
    """Return the mean size at each node, and at each place without its own value."""
    weighted, width = weights[:, None, None] * seen, sizes.shape[2]
    cells = np.broadcast_to(places[..., None] * width + np.arange(width), sizes.shape)
    sums, counts = (
        np.bincount(cells.ravel(), part.ravel(), n_nodes * width).reshape(
            n_nodes, width
        )
        for part in (weighted * sizes, weighted)
    )
    # One pseudo-residual of the usual size steadies points that have few real ones.
    sums, counts = sums + sums.sum(axis=0) / counts.sum(axis=0), counts + 1
    # A new curve will not have shaped the spread, so no held-out one may shape its own.
    others = np.maximum(sums[places] - weighted * sizes, 0) / (
        counts[places] - weighted
    )
    return sums / counts, others
