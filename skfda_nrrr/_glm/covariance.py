"""The covariance of residual curves along t: smooth random shapes, and white noise."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np
from skfda.representation.basis import BSplineBasis

from .._core.spectrum import principal_axes
from .._core.typing import Floats
from .._data.filling import interpolate
from .._data.gaps import GapModel, smooth_covariance
from .._data.space import CurveSpace
from .._stats.units import Units
from .._stats.whitening import Whitening
from .observed import Observed, Scattered
from .random_effects import RandomEffects

MOST_SHAPES = 16  # On so many points or fewer, the covariance is unstructured.
_SIZES = 2, 4, 6, 8, 11, MOST_SHAPES
_EM_GAIN = (
    1e-3  # Less than for filling in, as curves are carried far beyond their values.
)
# Shares of the noise's variance, and of the mean variance along t, that count as none.
_FAINT, _CONSTANT = 0.1, 1e-4


@dataclass(frozen=True, eq=False)
class CurveCovariance:
    """noise(s) noise(t) (Σ φ(s) φ(t) + δ(s, t)), for the shapes φ."""

    grid: Floats
    shapes: Floats  # (shapes, grid)
    noise: Floats  # (grid,)

    @classmethod
    def of(
        cls, observed: Observed, response: int, residuals: Floats, weights: Floats
    ) -> Self:
        """Learn it from (sections, rows) residuals. For sparse curves AIC chooses the
        number of splines (Rice and Wu, 2001), up to twice a curve's points.
        """
        grid, by_value = observed.grid, observed.point_weights(response)
        residuals = np.where(by_value > 0, residuals * np.sqrt(by_value), np.nan)
        counts = observed.point_sums(np.sign(by_value))
        scales = np.ones(len(counts))
        if not observed.is_sparse:
            squares = observed.point_sums(np.nan_to_num(residuals) ** 2)
            usual = squares.sum() / counts.sum() or 1.0
            # A point with few values counts one more, of the usual size.
            scales = np.sqrt(
                (squares + usual / np.maximum(counts, 1) ** 2) / np.maximum(counts, 1)
                + _CONSTANT * usual
            )
        present = observed.sample_sums(
            by_value, np.ones((len(counts), 1)), len(weights)
        )
        collect = observed.collector(residuals / observed.by_point(scales))
        sizes = [min(MOST_SHAPES, len(grid))]
        if observed.is_sparse:
            sizes = [
                k
                for k in _SIZES
                if k <= min(len(grid), 2 * counts.sum() / len(weights))
            ]
        elif observed.working:  # Counts and events tell less of a covariance.
            sizes = [k for k in _SIZES if k < sizes[0]] + sizes
        fits = []
        for size in sizes or [1]:
            space, prior = _splines(size)
            splines = space.evaluate(np.linspace(0, 1, len(grid)))
            design = interpolate(grid, splines, observed.points)
            given = collect, weights * (present[0] > 0), design, space, prior, _EM_GAIN
            model, deviance = GapModel.from_observations(*given)
            fits.append((deviance + size * (size + 1), model, splines))
        _, model, splines = min(fits, key=lambda fit: fit[0])
        root = splines @ model.root / model.noise
        variances, axes = principal_axes(root.T @ root)
        shapes = axes[: max(np.sum(variances > _FAINT), 1)] @ root.T
        return cls(
            grid, shapes, model.noise * interpolate(observed.points, scales, grid)
        )

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the (points, shapes) shapes, and the noise."""
        values = interpolate(self.grid, np.vstack([self.shapes, self.noise]).T, points)
        return values[:, :-1], values[:, -1]

    @property
    def root(self) -> Floats:
        """That of the smooth part: (shapes, grid)."""
        return self.shapes * self.noise


@dataclass(frozen=True, eq=False)
class CurvePredictor:
    """Gives each sample's smooth curve its best linear unbiased predictor."""

    covariance: CurveCovariance
    observed: Observed
    gains: Floats  # (sections, rows): a value's weight, over the noise there.
    shapes: Floats  # (points, shapes)
    posteriors: Floats  # (samples, shapes, shapes)

    @classmethod
    def of(
        cls, covariance: CurveCovariance, observed: Observed, response: int, count: int
    ) -> Self:
        weights = observed.point_weights(response)
        shapes, noise = covariance.at(observed.points)
        products = (shapes[:, None] * shapes[..., None]).reshape(len(shapes), -1)
        sums = observed.sample_sums(weights, products, count).T
        identity = np.eye(shapes.shape[1])
        posteriors = np.linalg.inv(sums.reshape(count, *identity.shape) + identity)
        gains = weights / observed.by_point(noise)
        return cls(covariance, observed, gains, shapes, np.asarray(posteriors, float))

    def __call__(self, residuals: Floats) -> Floats:
        """Return the (grid, samples) curves, given finite (sections, rows) values."""
        given = residuals * self.gains, self.shapes, len(self.posteriors)
        scores = self.posteriors @ self.observed.sample_sums(*given).T[..., None]
        return self.covariance.root.T @ scores[..., 0].T


def smooth_curves(
    observed: Observed, response: int, values: Floats, weights: Floats
) -> Floats:
    """Return the (grid, samples) smooth parts of some (sections, rows) residuals."""
    covariance = CurveCovariance.of(observed, response, values, weights)
    predictor = CurvePredictor.of(covariance, observed, response, len(weights))
    return predictor(np.nan_to_num(values))


def whitening_of(
    observed: Observed,
    weights: Floats,
    random: RandomEffects | None,
    along: CurveCovariance | None,
    by_value: Floats,
) -> Whitening:
    """Along t, each sample and each random effect has the same shapes, and they share
    their variance by the ratios.
    """
    roots = np.sqrt(observed.by_row(weights) * by_value)
    if along is None or not isinstance(observed, Scattered):
        return Whitening(roots) if random is None else random.whitening(roots)
    shapes, noise = along.at(observed.points)
    noise = observed.by_point(noise / noise.mean())
    shapes = shapes.T[:, observed.index] / np.sqrt(random.total if random else 1)
    curves = Units.labelled(observed.samples), shapes * np.sqrt(by_value) * (roots > 0)
    groups = Whitening(roots / noise)
    if random is not None:
        expand = partial(observed.expand, shapes=shapes * noise)
        groups = random.whitening(roots / noise, observed.samples, expand)
    return replace(groups, levels=[curves, *groups.levels])


@cache
def _splines(size: int) -> tuple[CurveSpace, Floats]:
    space = CurveSpace.of(BSplineBasis((0, 1), size, order=min(size, 4)))
    return space, smooth_covariance(space)
