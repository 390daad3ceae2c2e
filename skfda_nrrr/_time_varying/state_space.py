"""Banks of small independent Kalman filters, into which both models split.

The coefficient at time t is ``loadings @ states[:, t] @ directions.T``.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.typing import Bools, Floats
from .kernels import filter_forward, smooth_backward

# The least noise variance, for responses of unit variance. It bounds the likelihood of
# data without noise, and keeps rounding out of the smoothed covariances.
_NOISE_FLOOR = 1e-6
_SMALLEST_RATIO = 1e-14


@dataclass(frozen=True)
class Timeline:
    """Rows in time order. `y` is zero in the rows that were not observed."""

    x: Floats
    y: Floats
    exog: Floats
    observed: Bools

    @property
    def n_observed(self) -> int:
        return int(np.count_nonzero(self.observed))

    def without_gaps(self) -> Self:
        if self.observed.all():
            return self
        return type(self)(*(part[self.observed] for part in vars(self).values()))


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
        variances, axes = np.linalg.eigh(covariance)
        return cls(np.maximum(variances, _NOISE_FLOOR), axes, False)

    @classmethod
    def of_errors(cls, errors: Floats, n_rows: int, diagonal: bool) -> Self:
        squares = np.square(errors).sum(axis=0) if diagonal else errors.T @ errors
        return cls.nearest(squares / n_rows)

    def updated(
        self, residuals: Floats, loadings: Floats, signal_variances: Floats, n_rows: int
    ) -> Self:
        """Return Ω from the residuals and what remains unknown of the signals."""
        unknown = (loadings * np.sqrt(np.maximum(signal_variances, 0))).T
        return self.of_errors(
            np.concatenate([residuals, unknown]), n_rows, self.diagonal
        )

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


@dataclass(frozen=True)
class Filtered:
    """A forward pass. Every array has the filter on its first axis, then the time."""

    design: Floats
    observations: Floats
    forecasts: Floats
    variances: Floats
    gains: Floats
    means: Floats
    covariances: Floats
    end: tuple[Floats, Floats]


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
    values, vectors = np.linalg.eigh(matrix)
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
    observations = bank.readout.T @ (rows.y - rows.exog @ bank.exog_coef.T).T
    (m, n), k = observations.shape, design.shape[1]
    mean, covariance = start or bank.start
    state = mean.copy(), covariance.copy()
    history = (
        np.empty((m, n + 1, k)),
        np.empty((m, n + 1 if keep_covariances else 0, k, k)),
    )
    innovations = np.empty((m, n)), np.empty((m, n)), np.empty((m, n, k))
    # The copies are writable even if the model was loaded as a read-only memory map.
    filter_forward(
        design,
        observations,
        np.array(rows.observed),
        np.array(bank.noise),
        np.array(bank.drift, order="C"),
        state,
        history,
        innovations,
    )
    return Filtered(design, observations, *innovations, *history, end=state)


def run_smoother(bank: Bank, rows: Timeline, filtered: Filtered) -> Smoothed:
    """Smooth a forward pass. If that kept covariances, its states are overwritten."""
    precisions = rows.observed / filtered.variances
    surprises = (filtered.observations - filtered.forecasts) * precisions
    scores = np.empty_like(filtered.means)
    information = np.zeros(bank.drift.shape), np.zeros(bank.drift.shape)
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
    noise = bank.noise[:, None]
    return Smoothed(
        (filtered.observations - noise * surprises) * rows.observed,
        np.maximum(noise * (1 - noise * precisions), 0) * rows.observed,
        scores,
        *information,
        *history,
    )


def log_likelihood(
    noise: Noise, bank: Bank, rows: Timeline, filtered: Filtered
) -> float:
    """Return the Gaussian log-likelihood of the observed rows."""
    errors = filtered.observations - filtered.forecasts
    terms = errors**2 / filtered.variances
    terms += np.log(filtered.variances / bank.noise[:, None])
    deviance = terms.sum(axis=0)
    if len(bank.noise) < len(noise.variances):
        unseen = rows.y - rows.exog @ bank.exog_coef.T
        unseen -= filtered.observations.T @ bank.loadings.T
        deviance += np.square(unseen @ noise.axes) @ (1 / noise.variances)
    constant = rows.n_observed * np.log(2 * np.pi * noise.variances).sum()
    return float(-0.5 * (deviance @ rows.observed + constant))
