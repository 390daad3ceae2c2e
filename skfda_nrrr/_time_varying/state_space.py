"""Models A and B as banks of small independent Kalman filters.

With p responses, q predictors and rank d, model A splits into p filters of d states
and model B into d filters of q states. Either way, the coefficient at time t is
``loadings @ states[:, t] @ directions.T``.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._typing import Floats
from .kernels import filter_forward, smooth_backward

# The least noise variance, for responses of unit variance. It bounds the likelihood of
# data without noise, and keeps rounding out of the smoothed covariances.
_NOISE_FLOOR = 1e-6
_SMALLEST_RATIO = 1e-14


@dataclass(frozen=True)
class Series:
    """Rows in time order. `y` is zero in the rows that were not observed."""

    x: Floats
    y: Floats
    exog: Floats
    observed: NDArray[np.bool_]

    @property
    def n_observed(self) -> int:
        return int(np.count_nonzero(self.observed))

    def without_gaps(self) -> Self:
        if self.observed.all():
            return self
        return type(self)(*(part[self.observed] for part in vars(self).values()))

    @classmethod
    def join(cls, parts: tuple[Self, ...]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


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

    def root(self) -> Floats:
        """Return the symmetric square root, as a vector if it is diagonal."""
        deviations = np.sqrt(self.variances)
        return deviations if self.diagonal else (self.axes * deviations) @ self.axes.T


@dataclass(frozen=True)
class Parameters:
    """One model of one rank.

    `factor` is the constant one: β in model A, α in model B. The rows of the other
    start at `initial_state` with covariance `prior`, and take steps with covariance
    `drift`. In model B the prior is a multiple of the drift, or it would not split.
    """

    model: str
    factor: Floats
    drift: Floats
    prior: Floats
    initial_state: Floats
    noise: Noise
    exog_coef: Floats

    @property
    def rank(self) -> int:
        return int(self.factor.shape[1])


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


def with_round_walk(parameters: Parameters) -> Parameters:
    """Return model B with the shape of its drift and prior moved into α.

    Only their product matters, and a shape left free grows ill-conditioned.
    """
    if parameters.model == "A":
        return parameters
    shape = parameters.drift + parameters.prior
    root, unit = matrix_power(shape, 0.5), np.eye(parameters.rank) / shape.trace()
    return replace(
        parameters,
        factor=parameters.factor @ root,
        drift=unit * parameters.drift.trace(),
        prior=unit * parameters.prior.trace(),
        initial_state=parameters.initial_state @ matrix_power(shape, -0.5),
    )


def split(parameters: Parameters) -> Bank:
    """Return the independent filters that together are exactly the model's filter."""
    return _split_a(parameters) if parameters.model == "A" else _split_b(parameters)


def _split_a(parameters: Parameters) -> Bank:
    axes = parameters.noise.axes
    return Bank(
        directions=parameters.factor,
        readout=axes,
        loadings=axes,
        mixing=axes,
        noise=parameters.noise.variances,
        drift=np.repeat(parameters.drift[None], len(axes), axis=0),
        start=(
            axes.T @ parameters.initial_state,
            np.repeat(parameters.prior[None], len(axes), axis=0),
        ),
        exog_coef=parameters.exog_coef,
    )


def _split_b(parameters: Parameters) -> Bank:
    noise = parameters.noise
    shape = parameters.drift + parameters.prior
    root = matrix_power(shape, 0.5)
    whitener = noise.axes / np.sqrt(noise.variances)
    left, strengths, right = np.linalg.svd(
        whitener.T @ (parameters.factor @ root), full_matrices=False
    )
    # A weaker signal changes no result, and the smoother would lose it in rounding.
    strengths = np.maximum(strengths, 1e-6)
    mixing = root @ right.T
    identity = np.eye(len(parameters.initial_state))
    unit = np.repeat(identity[None], parameters.rank, axis=0) / shape.trace()
    return Bank(
        directions=identity,
        readout=whitener @ left / strengths,
        loadings=noise.axes @ (np.sqrt(noise.variances)[:, None] * left * strengths),
        mixing=mixing,
        noise=strengths**-2.0,
        drift=unit * parameters.drift.trace(),
        start=(
            np.linalg.solve(mixing, parameters.initial_state.T),
            unit * parameters.prior.trace(),
        ),
        exog_coef=parameters.exog_coef,
    )


def run_filter(
    bank: Bank,
    series: Series,
    start: tuple[Floats, Floats] | None = None,
    keep_covariances: bool = False,
) -> Filtered:
    """Filter a series from time 0, or from where another pass ended."""
    design = series.x @ bank.directions
    observations = bank.readout.T @ (series.y - series.exog @ bank.exog_coef.T).T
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
        np.array(series.observed),
        np.array(bank.noise),
        np.array(bank.drift, order="C"),
        state,
        history,
        innovations,
    )
    return Filtered(design, observations, *innovations, *history, end=state)


def run_smoother(bank: Bank, series: Series, filtered: Filtered) -> Smoothed:
    """Smooth a forward pass. If that kept covariances, its states are overwritten."""
    precisions = series.observed / filtered.variances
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
        (filtered.observations - noise * surprises) * series.observed,
        np.maximum(noise * (1 - noise * precisions), 0) * series.observed,
        scores,
        *information,
        *history,
    )


def log_likelihood(
    parameters: Parameters, bank: Bank, series: Series, filtered: Filtered
) -> float:
    """Return the Gaussian log-likelihood of the observed rows."""
    noise = parameters.noise
    errors = filtered.observations - filtered.forecasts
    terms = errors**2 / filtered.variances
    terms += np.log(filtered.variances / bank.noise[:, None])
    deviance = terms.sum(axis=0)
    if len(bank.noise) < len(noise.variances):
        unseen = series.y - series.exog @ bank.exog_coef.T
        unseen -= filtered.observations.T @ bank.loadings.T
        deviance += np.square(unseen @ noise.axes) @ (1 / noise.variances)
    constant = series.n_observed * np.log(2 * np.pi * noise.variances).sum()
    return float(-0.5 * (deviance @ series.observed + constant))
