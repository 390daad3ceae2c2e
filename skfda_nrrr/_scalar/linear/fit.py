"""The least-squares problem in which every scalar linear fit ends, and its errors.

For counts and classes it is the last Newton step's, with a set of columns for each
linear predictor.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse, stats

from ..._core.deferred import Forgetful
from ..._core.ridge import RidgePath, confounding_ridge
from ..._core.scaling import reciprocal
from ..._core.spectrum import Spectrum
from ..._core.typing import Bools, Floats, Ints
from ..._core.weights import Weights
from ..._glm.random_effects import RandomEffects
from ..._guesses.serial import SerialDependence
from ..._stats.joint import JointScores
from ..._stats.sandwich import PartialRidge, Projected, Sandwich
from ..._stats.units import Units
from ..._stats.whitening import Whitening

COVARIANCES = ("sandwich", "model")
# Standard columns vary by less than this in a direction that the data do not have.
NEGLIGIBLE = 1e-7
_DF_ROWS = 32  # Along a curve, degrees of freedom are found at so many points.
Maps = tuple[Any, Any]  # The free and the penalised directions among standard columns.


class PenalisedDesign:
    """Decomposes whitened (rows, columns) whose coefficients are `free` a + `penalised`
    b, under the penalty |b|². Both maps may be sparse. The rank is at most `most`.
    """

    def __init__(self, columns: Floats, free: Any, penalised: Any, most: float) -> None:
        self.columns = columns
        self.free = free
        self.penalised = penalised
        self.most = most
        least = NEGLIGIBLE * np.linalg.norm(columns, axis=0).max()
        left, sizes, right = np.linalg.svd(columns @ free, full_matrices=False)
        is_seen = sizes > least
        self.free_vectors, self.n_free = left[:, is_seen].T, int(is_seen.sum())
        self.free_directions = free @ right[is_seen].T / sizes[is_seen]

        block = columns @ penalised
        self._overlap = self.free_vectors @ block
        block -= self.free_vectors.T @ self._overlap
        left, sizes, right = np.linalg.svd(block, full_matrices=False)
        directions = penalised @ right.T
        seen = np.flatnonzero(sizes > least * np.linalg.norm(directions, axis=0))
        seen = seen[: max(int(most) - self.n_free, 0)]
        self.spectrum = Spectrum(left[:, seen].T, sizes[seen] ** 2, np.eye(len(seen)))
        self._axes = right[seen]
        self.directions = directions[:, seen] - self.free_directions @ (
            self._overlap @ self._axes.T
        )

    def path(self, y: Floats, size: float) -> RidgePath:
        rest = y - self.free_vectors @ y @ self.free_vectors
        # An exact fit leaves rounding errors, which must not decide between fits.
        floor = max(1e-24 * float(y @ y), 1e-300)
        return RidgePath(self.spectrum, rest[None], size - self.n_free, floor)

    def smoother(self, alpha: float) -> Floats:
        """Return the (columns, rows) map from y to the coefficients."""
        gained = self.directions * self.spectrum.gains(alpha)
        return self.free_directions @ self.free_vectors + gained @ self.spectrum.vectors

    def unseen(self, contrasts: Floats) -> Floats:
        """Return contrasts' parts in the penalised directions that the data do not
        have.

        With many variables those are nearly all, so their matrix is never formed.
        """
        if len(self._axes) == self._axes.shape[1]:
            return contrasts[:, :0]
        parts = (
            contrasts @ self.penalised
            - contrasts @ self.free_directions @ self._overlap
        )
        return parts - parts @ self._axes.T @ self._axes


@dataclass(frozen=True, eq=False)
class WorkingRegression(Forgetful):
    design: PenalisedDesign
    y: Floats
    alpha: float
    plausible: Floats  # The penalties over which the bias is averaged.
    units: Units  # Of the rows.
    deviation: float  # The noise's, under the model.
    residual_df: float
    is_robust: bool
    roots: Floats  # (samples, linear predictors, the same): of the rows' weights.

    def error_root(self, contrasts: Floats, bayesian: bool) -> Floats:
        """Return a root of some contrasts' covariance, perhaps with their bias's."""
        root = contrasts @ self._sampling_root
        if self.is_robust and self.units.crossing is not None:
            crossed = self._sandwich.crossed_variances(self._weights(contrasts))[0]
            root *= np.sqrt(1 + crossed * reciprocal(np.sum(root**2, axis=1)))[:, None]
        return np.hstack([root, self._bias_root(contrasts)]) if bayesian else root

    def degrees_of_freedom(self, contrasts: Floats) -> Floats:
        if not self.is_robust:
            return np.full(len(contrasts), self.residual_df)
        return self._sandwich.degrees_of_freedom(self._weights(contrasts))[0]

    def confounding(self, is_scalar: Bools) -> Floats:
        """Return how far the coefficients move under the fit that the general model's
        bands rest on: with the `confounding_ridge`, fitted twice.
        """
        old, spectrum = self.design, self.design.spectrum
        if not (self.is_robust and is_scalar.any() and spectrum.eigenvalues.size):
            return np.zeros(len(is_scalar))
        curves = self.freed(is_scalar, np.empty((0, len(is_scalar)))).design
        scalars = old.columns[:, is_scalar].T
        scalars = scalars - scalars @ curves.free_vectors.T @ curves.free_vectors
        ridge = confounding_ridge(curves.spectrum, scalars, old.most - curves.n_free)
        change = (
            spectrum.shrinkage(self.alpha)
            - spectrum.shrinkage(min(ridge, self.alpha)) ** 2
        )
        return old.directions @ (
            change * spectrum.gains(0) * (spectrum.vectors @ self.y)
        )

    def p_value(self, contrasts: Floats, further_bias: Floats) -> float:
        """Test that some contrasts are all zero."""
        weights = self._weights(contrasts)
        bias = np.column_stack([self._bias_root(contrasts), contrasts @ further_bias])[
            None
        ]
        if not weights.any():
            return np.nan
        if self.is_robust:
            implied = bias * reciprocal(np.array(self.deviation))
            scores = JointScores.of(self._sandwich, weights, implied, bias)
            return scores.at_each_point().p_value
        spectrum = Spectrum.of(self.error_root(contrasts, True))
        standard = spectrum.axes @ (weights[0] @ self.y) / np.sqrt(spectrum.eigenvalues)
        return float(stats.f.sf(np.mean(standard**2), len(standard), self.residual_df))

    def prewhitened(self, weights: Weights, is_tested: Bools, rows: Floats) -> Self:
        """Return the regression of a series' innovations, for a test of some of each
        linear predictor's columns. Rows beyond the samples' are priors.

        A spurious fit hides the dependence, so it is sought under the null hypothesis.
        """
        old, steps, (n, m, _) = self.design, weights.steps, self.roots.shape
        if steps is None or weights.labels is not None or not self.is_robust:
            return self
        others = sparse.diags_array(1.0 * ~np.tile(is_tested, m)) @ old.free

        def noise(y: Floats, columns: Floats) -> Floats:
            known = Spectrum.of((columns @ others).T).vectors
            return (y - known @ y @ known)[: m * n].reshape(m, n).T

        serial = SerialDependence.of(noise(self.y, old.columns), steps)
        if serial.block_length == 1:
            return self
        serial = serial.or_stronger(steps, rows[:, is_tested[1:]])
        both = np.vstack([self.y, old.columns.T])
        unweighted = np.linalg.solve(self.roots, both[:, : m * n].reshape(-1, m, n).T)
        white = serial.prewhitened(np.asarray(unweighted.T, float), steps)
        both[:, : m * n] = (self.roots @ white.T).T.reshape(len(both), -1)
        units = Units.prewhitened(weights, serial, noise(both[0], both[1:].T))
        units = Units(np.tile(units.labels, m), units.block_length)
        return replace(
            self,
            design=PenalisedDesign(both[1:].T, old.free, old.penalised, old.most),
            y=both[0],
            units=units.with_added(len(self.y) - m * n),
            deviation=self.deviation * np.sqrt(1 - serial.correlation**2),
        )

    def freed(self, is_replaced: Bools, axes: Floats) -> Self:
        """Return the fit in which some columns have no penalty along (axes, columns)
        directions, and have no other unpenalised ones.
        """
        old = self.design
        free = sparse.csr_array(old.free).toarray()
        free = np.hstack([free[:, ~free[is_replaced].any(axis=0)], axes.T])
        return replace(
            self, design=PenalisedDesign(old.columns, free, old.penalised, old.most)
        )

    @property
    def column_df(self) -> Floats:
        return np.einsum(
            "cn,nc->c", self.design.smoother(self.alpha), self.design.columns
        )

    @cached_property
    def _sampling_root(self) -> Floats:
        size = self.design.n_free + len(self.design.spectrum.eigenvalues)
        weights = self._influence(np.eye(size))
        root = (
            self._sandwich.covariance_root(weights)
            if self.is_robust
            else self.deviation * weights
        )
        return self._directions @ narrow_root(root[0])

    def _bias_root(self, contrasts: Floats) -> Floats:
        """For effects drawn from the prior that each plausible penalty implies (Wahba,
        1983), with the spread of those penalties' estimates.
        """
        design, plausible = self.design, self.plausible[:, None]
        spectrum, seen = design.spectrum, contrasts @ design.directions
        variances = spectrum.shrinkage(plausible) / (spectrum.eigenvalues + plausible)
        moves = (spectrum.gains(plausible) - spectrum.gains(self.alpha)) * (
            spectrum.vectors @ self.y
        )
        parts = [
            self.deviation * seen * np.sqrt(variances.mean(axis=0)),
            self.deviation
            * design.unseen(contrasts)
            * np.sqrt(reciprocal(plausible).mean()),
            seen @ moves.T / np.sqrt(len(plausible)),
        ]
        return np.hstack(parts)

    @cached_property
    def _directions(self) -> Floats:
        return np.hstack([self.design.free_directions, self.design.directions])

    @cached_property
    def _sandwich(self) -> Sandwich:
        design = self.design
        ridge = PartialRidge(
            Projected(design.free_vectors[None], design.spectrum.stacked), self.alpha
        )
        # The penalty and the weights were tuned on these groups, which CR2 ignores.
        jackknife = not self.units.are_rows
        given = np.zeros(design.n_free), self.y[None], np.array([len(self.y)])
        return Sandwich(ridge, *given, self.units, jackknife)

    def _weights(self, contrasts: Floats) -> Floats:
        return self._influence(contrasts @ self._directions)

    def _influence(self, on_directions: Floats) -> Floats:
        parts = np.split(on_directions[None], [self.design.n_free], axis=2)
        return self._sandwich.influence(*parts).weights


@dataclass(frozen=True, eq=False)
class LinearFit:
    """One linear predictor. Its columns are the intercept's, and then the standard
    ones.
    """

    coef: Floats
    mixture: Floats  # Of the working regression's linear predictors.
    source: Any  # Its `working` regression is made on demand, as that may take long.
    further_bias: Floats | None = None

    def predict(self, rows: Floats) -> Floats:
        return self.coef[0] + rows @ self.coef[1:]

    def error_root(self, contrasts: Floats, bayesian: bool = True) -> Floats:
        """Return a root of the covariance of `contrasts @ coef`."""
        root = self.source.working.error_root(
            np.kron(self.mixture, contrasts), bayesian
        )
        if self.further_bias is None or not bayesian:
            return root
        return np.column_stack([root, contrasts @ self.further_bias])

    def standard_errors(self, rows: Floats) -> Floats:
        """Return those of the predicted means."""
        return np.linalg.norm(self.error_root(with_intercept(rows)), axis=1)

    def degrees_of_freedom(self, contrasts: Floats) -> Floats:
        return self.source.working.degrees_of_freedom(np.kron(self.mixture, contrasts))

    def degrees_along(self, values: Floats, contrasts: Floats) -> Floats:
        """Return those of a function's values `values @ contrasts @ coef`,
        interpolated.
        """
        few = np.unique(np.linspace(0, len(values) - 1, _DF_ROWS).astype(np.intp))
        return np.interp(
            np.arange(len(values)),
            few,
            self.degrees_of_freedom(values[few] @ contrasts),
        )


def narrow_root(root: Floats) -> Floats:
    """Return a root of the same covariance, with no more columns than rows."""
    if root.shape[1] <= len(root):
        return root
    return np.asarray(np.linalg.qr(root.T, mode="r")).T


def with_intercept(rows: Floats, value: float = 1.0) -> Floats:
    return np.pad(rows, [(0, 0), (1, 0)], constant_values=value)


@dataclass(frozen=True, eq=False)
class WorkingCovariance(Forgetful):
    """Arrays have the used samples, or their whitened rows, on the last axis."""

    weights: Weights
    has_intercept: bool = True
    n_effective: int | None = None  # For a mean, if the samples are in units.
    random: RandomEffects | None = None
    is_whitened: bool = False  # Whether `random` weights the samples.

    @property
    def effective_size(self) -> int:
        return self.n_effective or self.weights.size

    @property
    def size(self) -> int:
        """The sample size of every criterion."""
        return self.weights.size if self.is_whitened else self.effective_size

    @property
    def total_weight(self) -> float:
        return float(self.weights.values.sum())

    @cached_property
    def roots(self) -> Floats:
        return np.sqrt(self.weights.values[self.weights.used])

    def whiten(self, values: Floats) -> Floats:
        """The errors keep their variance: that within and between groups together."""
        if not self.is_whitened:
            return values * self.roots
        whitening, gain = self._whitening
        rows = whitening(values.reshape(1, -1, values.shape[-1]))
        return gain * rows.reshape(*values.shape[:-1], rows.shape[2])

    def restore(self, values: Floats) -> Floats:
        """Undo `whiten`."""
        if not self.is_whitened:
            return values / self.roots
        whitening, gain = self._whitening
        rows = (
            whitening.undone(values.reshape(1, -1, values.shape[-1])) / whitening.roots
        )
        return rows.reshape(*values.shape[:-1], -1) / gain

    def columns(self, rows: Floats) -> Floats:
        """Return the used samples' standard rows, after the intercept."""
        return with_intercept(rows[self.weights.used], self.has_intercept)

    def design(self, rows: Floats, maps: Maps) -> PenalisedDesign:
        free, penalised = map(sparse.csr_array, maps)
        return PenalisedDesign(
            self.whiten(self.columns(rows).T).T,
            sparse.block_diag([sparse.eye_array(1), free], "csr"),
            sparse.vstack(
                [sparse.csr_array((1, penalised.shape[1])), penalised], "csr"
            ),
            self.size,
        )

    @property
    def together(self) -> Ints | None:
        """Labels of the whitened rows that are left out together, if any are."""
        if (labels := self.weights.together) is None:
            return None
        return self._with_added(Units.labelled(labels[self.weights.used])).labels

    def units(self, errors: Floats) -> Units:
        """Return the whitened rows' independent units, given (samples, any) errors."""
        return self._with_added(Units.of(self.weights.take(self.weights.used), errors))

    def _with_added(self, units: Units) -> Units:
        if not self.is_whitened:
            return units
        return units.with_added(self._whitening[0].n_added, self._whitening[0].crossed)

    @cached_property
    def _whitening(self) -> tuple[Whitening, float]:
        assert self.random is not None
        mean_weight = float(np.mean(self.roots**2))
        whitening = self.random.whitening(self.roots[None, None] / np.sqrt(mean_weight))
        return whitening, float(np.sqrt(mean_weight * self.random.total))
