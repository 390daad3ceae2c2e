"""Banks of small independent Kalman filters, into which both models split.

The coefficient at time t is ``loadings @ states[:, t] @ directions.T``.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg.lapack import dsyevd

from .._core.typing import Bools, Floats
from .holes import Holes, Unknowns, expected_holes, filter_with_holes
from .kernels import filter_forward, smooth_backward

# The least noise variance, for responses of unit variance. It bounds the likelihood of
# data without noise, and keeps rounding out of the smoothed covariances.
_NOISE_FLOOR = 1e-6
_SMALLEST_RATIO = 1e-14


@dataclass(frozen=True)
class Timeline:
    """Rows in time order. `y` is zero in the rows that were not observed, and
    holds a first guess at each of the `holes` in the others.
    """

    x: Floats
    y: Floats
    exog: Floats
    observed: Bools
    holes: Holes | None = None
    hidden: Floats | None = None  # A root of the scatter that filled holes lack.

    @property
    def n_observed(self) -> int:
        return int(np.count_nonzero(self.observed))

    def without_gaps(self) -> Self:
        if self.observed.all():
            return self
        seen = self.observed
        return type(self)(self.x[seen], self.y[seen], self.exog[seen], seen[seen])


@dataclass(frozen=True)
class Noise:
    """The covariance Ω, by its eigenvalues and eigenvectors."""

    variances: Floats
    axes: Floats
    diagonal: bool

    @classmethod
    def nearest(cls, covariance: Floats) -> Self:
        """Return the likeliest Ω above the floor; a vector stands for a diagonal."""
        if covariance.ndim == 1:
            return cls(
                np.maximum(covariance, _NOISE_FLOOR), np.eye(len(covariance)), True
            )
        variances, axes, _ = dsyevd(covariance)
        return cls(np.maximum(variances, _NOISE_FLOOR), axes, False)

    @classmethod
    def of_errors(cls, errors: Floats, n_rows: int, diagonal: bool) -> Self:
        squares = np.square(errors).sum(axis=0) if diagonal else errors.T @ errors
        return cls.nearest(squares / n_rows)

    def updated(
        self,
        residuals: Floats,
        loadings: Floats,
        signal_variances: Floats,
        rows: Timeline,
    ) -> Self:
        """Return Ω from the residuals and what remains unknown of them."""
        parts = [residuals, (loadings * np.sqrt(np.maximum(signal_variances, 0))).T]
        parts += [] if rows.hidden is None else [rows.hidden]
        return self.of_errors(np.concatenate(parts), rows.n_observed, self.diagonal)

    @property
    def whitener(self) -> Floats:
        return self.axes / np.sqrt(self.variances)

    def root(self) -> Floats:
        """Return the symmetric square root, as a vector if it is diagonal."""
        deviations = np.sqrt(self.variances)
        return deviations if self.diagonal else (self.axes * deviations) @ self.axes.T


@dataclass(frozen=True)
class Bank:
    """The m filters of k states that a model splits into.

    ``y @ readout`` is what they observe, and ``x @ directions`` their design.
    `mixing` (m, m) recombines them into the rows of α in model A, or the columns of β
    in model B. `start` holds their means (m, k) and covariances (m, k, k) at time 0.
    """

    directions: Floats
    readout: Floats
    loadings: Floats
    mixing: Floats
    noise: Floats
    drift: Floats
    start: tuple[Floats, Floats]
    exog_coef: Floats
    covariance: Noise

    def observe(self, rows: Timeline) -> Floats:
        """Return the filters' (m, n) observations."""
        return (self.less_exog(rows) @ self.readout).T

    def less_exog(self, rows: Timeline) -> Floats:
        return rows.y - np.dot(rows.exog, self.exog_coef.T)

    def unseen(self, y: Floats) -> Floats:
        """Return the whitened part of rows of y that no filter observes."""
        if len(self.noise) == len(self.readout):
            return y[:, :0]
        return (y - y @ self.readout @ self.loadings.T) @ self.covariance.whitener

    def unknowns(self, rows: Timeline, holes: Holes) -> Unknowns:
        unseen, times = self.unseen(holes.directions), holes.times
        known = self.unseen(rows.y[times] - rows.exog[times] @ self.exog_coef.T)
        return Unknowns(
            times,
            holes.starts,
            holes.columns,
            holes.directions @ self.readout,
            holes.precision + unseen @ unseen.T,
            known @ unseen.T,
        )


@dataclass(frozen=True)
class Filtered:
    """A forward pass. Every array has the filter on its first axis, then the time."""

    design: Floats
    observations: Floats
    noise: Floats  # The bank's, but larger at a row with holes.
    forecasts: Floats
    variances: Floats
    gains: Floats
    means: Floats
    covariances: Floats
    end: tuple[Floats, Floats]
    hole_deviance: float


@dataclass(frozen=True)
class Smoothed:
    """A backward pass.

    For the steps of the walk, half of ``scores' scores - information`` is the gradient
    of the log-likelihood in their covariance; likewise for the initial state.
    """

    signals: Floats
    signal_variances: Floats
    scores: Floats
    initial_information: Floats
    drift_information: Floats
    means: Floats
    covariances: Floats


def matrix_power(matrix: Floats, exponent: float) -> Floats:
    """Return a power of a covariance matrix, with zero eigenvalues lifted slightly."""
    # NumPy's wrapper costs more than a tiny matrix.
    values, vectors, _ = dsyevd(matrix)
    values = np.maximum(values, max(values[-1] * _SMALLEST_RATIO, 1e-100))
    return (vectors * values**exponent) @ vectors.T


def whitening(covariance: Floats) -> Floats:
    """Return the whitening matrix, kept moderate along directions without variance."""
    return matrix_power(covariance + 1e-8 * np.eye(len(covariance)), -0.5)


def run_filter(
    bank: Bank,
    rows: Timeline,
    start: tuple[Floats, Floats] | None = None,
    keep_covariances: bool = False,
) -> Filtered:
    """Filter rows from time 0, or from where another pass ended."""
    design = rows.x @ bank.directions
    m, (n, k) = len(bank.noise), design.shape
    observations = np.ascontiguousarray(bank.observe(rows))
    # The copies are writable even if the model was loaded as a read-only memory map.
    mean, covariance, drift = (
        np.array(k, order="C") for k in (*(start or bank.start), bank.drift)
    )
    noise, state = bank.noise[:, None].repeat(n, axis=1), (mean, covariance)
    history = np.empty((m, n + 1, k)), np.empty((m, (n + 1) * keep_covariances, k, k))
    innovations = np.empty((m, n)), np.empty((m, n)), np.empty((m, n, k))
    given = design, observations, np.array(rows.observed), noise, drift
    if rows.holes is None:
        filter_forward(*given, state, history, innovations)
        deviance = 0.0
    else:
        unknowns = bank.unknowns(rows, rows.holes)
        deviance = filter_with_holes(*given, state, history, innovations, unknowns)
        deviance += rows.holes.deviance
    return Filtered(
        design, observations, noise, *innovations, *history, state, deviance
    )


def run_smoother(bank: Bank, rows: Timeline, filtered: Filtered) -> Smoothed:
    """Smooth a forward pass. If that kept covariances, its states are overwritten."""
    precisions = rows.observed / filtered.variances
    surprises = (filtered.observations - filtered.forecasts) * precisions
    scores = np.empty_like(filtered.means)
    information = np.zeros_like(filtered.end[1]), np.zeros_like(filtered.end[1])
    history = filtered.means, filtered.covariances
    smooth_backward(
        filtered.design,
        surprises,
        precisions,
        filtered.gains,
        history,
        scores,
        information,
    )
    noise = filtered.noise
    return Smoothed(
        (filtered.observations - noise * surprises) * rows.observed,
        np.maximum(noise * (1 - noise * precisions), 0) * rows.observed,
        scores,
        *information,
        *history,
    )


def complete(
    bank: Bank, rows: Timeline, filtered: Filtered, smoothed: Smoothed
) -> tuple[Timeline, Smoothed]:
    """Fill the holes with their expected values, as EM's regressions need them.

    A state's error moves the values that were filled from it too. So its variance
    counts only by the share of the row that was seen.
    """
    if (holes := rows.holes) is None:
        return rows, smoothed
    errors = (bank.observe(rows) - smoothed.signals).T[holes.times]
    means, scatter = expected_holes(
        bank.unknowns(rows, holes), np.ascontiguousarray(errors), np.array(bank.noise)
    )
    y, shares = rows.y.copy(), bank.noise[:, None] / filtered.noise
    y[holes.times] += means @ holes.directions
    if smoothed.covariances.size:
        smoothed.covariances[:, 1:] *= shares[:, :, None, None]
    hidden = matrix_power(scatter, 0.5) @ holes.directions
    return (
        replace(rows, y=y, holes=None, hidden=hidden),
        replace(smoothed, signal_variances=smoothed.signal_variances * shares),
    )


def log_likelihood(bank: Bank, rows: Timeline, filtered: Filtered) -> float:
    """Return the Gaussian log-likelihood of the observed values."""
    errors = filtered.observations - filtered.forecasts
    terms = errors**2 / filtered.variances
    terms += np.log(filtered.variances / bank.noise[:, None])
    deviance = (terms @ rows.observed.astype(np.float64)).sum()
    if len(bank.noise) < len(bank.readout):
        unseen = bank.unseen(bank.less_exog(rows)) * rows.observed[:, None]
        deviance += np.vdot(unseen, unseen)
    constant = rows.n_observed * np.log(2 * np.pi * bank.covariance.variances).sum()
    return float(-0.5 * (deviance + constant + filtered.hole_deviance))
