"""One step of EM: the smoother, then closed-form updates of the parameters."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from .._typing import Floats
from .kernels import subtract_forecasts
from .state_space import (
    Bank,
    Filtered,
    Noise,
    Parameters,
    Series,
    Smoothed,
    log_likelihood,
    matrix_power,
    run_filter,
    run_smoother,
    split,
    with_round_walk,
)

# Pulls a factor towards its last value, so that a vanishing column leaves it defined.
_DAMPING = 1e-12


@dataclass(frozen=True)
class Evidence:
    """What the data say of the covariance of `count` independent Gaussian vectors.

    Half of ``scores - information`` is the gradient of the log-likelihood.
    """

    covariance: Floats
    scores: Floats
    information: Floats
    count: int

    def expected_square(self) -> Floats:
        """Return the mean outer product of the vectors, given the data."""
        change = self.covariance @ (self.scores - self.information) @ self.covariance
        return self.covariance + (change + change.T) / (2 * self.count)

    def balanced(self) -> Floats:
        """Return the covariance that maximises a tangent bound on the likelihood.

        It is R G R, for the present covariance's root R and the solution G of
        ``G (R information R) G = R scores R``.
        """
        root = matrix_power(self.covariance, 0.5)
        supply, demand = root @ self.information @ root, root @ self.scores @ root
        # With this, a direction of which the data say nothing keeps its variance.
        inertia = np.eye(len(root)) * (1e-7 * (supply + demand).trace() + 1e-9)
        metric = matrix_power(supply + inertia, 0.5)
        middle = matrix_power(metric @ (demand + inertia) @ metric, 0.25)
        half = root @ np.linalg.solve(metric, middle)
        return half @ half.T

    def growth(self) -> float:
        """Return the multiple of the covariance that maximises the same bound."""
        supply = abs(np.vdot(self.covariance, self.information))
        demand = abs(np.vdot(self.covariance, self.scores))
        return float(np.sqrt((demand + 1e-9) / (supply + 1e-9)))


@dataclass(frozen=True)
class Step:
    """The likelihood of some parameters, and all that is needed to improve them.

    `regressed` has the factor, Γ and Ω updated, and the walk's covariances as before.
    """

    parameters: Parameters
    log_likelihood: float
    regressed: Parameters
    drift: Evidence
    prior: Evidence

    def plain_update(self) -> Parameters:
        """Return the EM update, which cannot lower the likelihood."""
        drift, prior = self.drift.expected_square(), self.prior.expected_square()
        if self.parameters.model == "B":
            ratio = self.prior.covariance.trace() / self.drift.covariance.trace()
            share = self.prior.count / (self.prior.count + self.drift.count)
            drift = (1 - share) * drift + share * prior / ratio
            prior = drift * np.mean(np.diag(matrix_power(drift, -1) @ prior))
        return with_round_walk(replace(self.regressed, drift=drift, prior=prior))

    def bold_update(self) -> Parameters:
        """Return the update with the walk's covariances from a tighter bound.

        EM crawls when the drift is small next to the noise, as it is in any long
        series. Bounding the likelihood's log-determinant by its tangent gives steps
        that do not shrink with the drift. Each half of the update is an ascent, but
        the two together need not be, so the caller checks.
        """
        drift, prior = self.drift, self.prior
        if self.parameters.model == "A":
            return replace(
                self.regressed, drift=drift.balanced(), prior=prior.balanced()
            )

        # The two share a shape, so they share the evidence on it.
        ratio = prior.covariance.trace() / drift.covariance.trace()
        both = replace(
            drift,
            scores=drift.scores + ratio * prior.scores,
            information=drift.information + ratio * prior.information,
        )
        shape = both.balanced() / both.growth()
        steps, first = shape * drift.growth(), shape * ratio * prior.growth()
        return with_round_walk(replace(self.regressed, drift=steps, prior=first))


def take_step(parameters: Parameters, series: Series) -> Step:
    """Smooth the series, whose extra regressors must have unit second moments."""
    bank = split(parameters)
    is_a = parameters.model == "A"
    filtered = run_filter(bank, series, keep_covariances=is_a)
    likelihood = log_likelihood(parameters, bank, series, filtered)
    smoothed = run_smoother(bank, series, filtered)
    regress = _regress_a if is_a else _regress_b
    return Step(
        parameters,
        likelihood,
        regress(parameters, series, bank, filtered, smoothed),
        *_evidence(parameters, bank, smoothed),
    )


def with_best_exog(parameters: Parameters, series: Series) -> Parameters:
    """Return the parameters with Γ from generalised least squares.

    EM holds the states while it moves Γ, so it crawls where they can mimic each other,
    as the intercept and a drifting level do.
    """
    if not series.exog.size:
        return parameters
    bank = split(parameters)
    filtered = run_filter(bank, series)
    columns = np.repeat(series.exog.T[None], len(bank.noise), axis=0)
    subtract_forecasts(filtered.design, filtered.gains, columns)
    weighted = columns * (series.observed / filtered.variances)[:, None]
    errors = (filtered.observations - filtered.forecasts)[:, :, None]
    change = np.linalg.solve(weighted @ columns.mT, weighted @ errors)[:, :, 0]
    return replace(parameters, exog_coef=parameters.exog_coef + bank.loadings @ change)


def _evidence(
    parameters: Parameters, bank: Bank, smoothed: Smoothed
) -> tuple[Evidence, Evidence]:
    """Return the evidence on the drift and on the prior."""
    n_rows, rank = parameters.initial_state.shape

    def pool(covariance: Floats, scores: Floats, information: Floats) -> Evidence:
        count = scores.shape[1] * n_rows
        if parameters.model == "A":
            flat = scores.reshape(-1, rank)
            return Evidence(covariance, flat.T @ flat, information.sum(axis=0), count)
        unmix, flat = np.linalg.inv(bank.mixing), scores.reshape(rank, -1)
        return Evidence(
            covariance,
            unmix.T @ (flat @ flat.T) @ unmix,
            unmix.T * np.einsum("ijj->i", information) @ unmix,
            count,
        )

    return (
        pool(parameters.drift, smoothed.scores[:, :-1], smoothed.drift_information),
        pool(parameters.prior, smoothed.scores[:, :1], smoothed.initial_information),
    )


def _regress_a(
    parameters: Parameters,
    series: Series,
    bank: Bank,
    filtered: Filtered,
    smoothed: Smoothed,
) -> Parameters:
    """Update β and Γ together given Ω, then Ω."""
    x, exog = (part * series.observed[:, None] for part in (series.x, series.exog))
    n_observed, (n, q), rank = series.n_observed, x.shape, parameters.rank
    deviations = np.sqrt(bank.noise)
    states = smoothed.means[:, 1:] / deviations[:, None, None]
    covariances = smoothed.covariances.reshape(len(states), -1)[:, rank**2 :]
    uncertainty = ((1 / bank.noise) @ covariances).reshape(n, rank, rank)
    moments = uncertainty + states.transpose(1, 2, 0) @ states.transpose(1, 0, 2)

    errors = (filtered.observations - smoothed.signals) / deviations[:, None]
    errors -= (errors @ exog / n_observed) @ exog.T
    pull = np.einsum("it,itj->tj", errors, states)
    pull -= np.einsum("tjk,tk->tj", uncertainty, filtered.design)

    # Only the upper triangle of the normal equations is filled and read.
    normal = np.zeros((rank * q, rank * q))
    for j in range(rank):
        weighted = moments[:, j, j:, None] * x[:, None, :]
        normal[j * q : (j + 1) * q, j * q :] = x.T @ weighted.reshape(n, -1)
    diagonal = normal.diagonal().copy()
    for column in exog.T:
        cross = states.transpose(0, 2, 1) @ (x * column[:, None])
        cross = cross.reshape(len(states), -1)
        normal -= cross.T @ cross / n_observed
    normal[np.diag_indices(rank * q)] += _DAMPING * diagonal.max() + 1e-100
    try:
        triangle = cho_factor(normal, check_finite=False)
    except np.linalg.LinAlgError:
        # Without noise, rounding can outweigh the states' variance. EM may skip β.
        factor = parameters.factor
    else:
        change = cho_solve(triangle, (pull.T @ x).ravel(), check_finite=False)
        factor = parameters.factor + change.reshape(rank, q).T

    design = x @ factor
    signals = np.einsum("itj,tj->ti", smoothed.means[:, 1:], design)
    residuals = series.y - signals @ bank.loadings.T
    exog_coef = residuals.T @ exog / n_observed
    residuals -= exog @ exog_coef.T
    variances = covariances @ (design[:, :, None] * design[:, None, :]).ravel()
    noise = _noise(parameters, residuals, bank.loadings, variances, n_observed)
    return replace(parameters, factor=factor, exog_coef=exog_coef, noise=noise)


def _regress_b(
    parameters: Parameters,
    series: Series,
    bank: Bank,
    filtered: Filtered,
    smoothed: Smoothed,
) -> Parameters:
    """Update α, Γ and Ω together."""
    exog, n_observed = series.exog * series.observed[:, None], series.n_observed
    signals = smoothed.signals.T
    variances = smoothed.signal_variances.sum(axis=1)
    partialled = signals - exog @ (exog.T @ signals / n_observed)
    normal = partialled.T @ partialled + np.diag(variances)
    damping = np.diag(_DAMPING * normal.diagonal() + 1e-100)
    loadings = np.linalg.solve(
        normal + damping, partialled.T @ series.y + damping @ bank.loadings.T
    ).T
    residuals = series.y - signals @ loadings.T
    exog_coef = residuals.T @ exog / n_observed
    residuals -= exog @ exog_coef.T
    return replace(
        parameters,
        factor=loadings @ np.linalg.inv(bank.mixing),
        exog_coef=exog_coef,
        noise=_noise(parameters, residuals, loadings, variances, n_observed),
    )


def _noise(
    parameters: Parameters,
    residuals: Floats,
    loadings: Floats,
    signal_variances: Floats,
    n_observed: int,
) -> Noise:
    """Return Ω from the residuals and what remains unknown of the signals."""
    unknown = (loadings * np.sqrt(np.maximum(signal_variances, 0))).T
    errors = np.concatenate([residuals, unknown])
    return Noise.of_errors(errors, n_observed, parameters.noise.diagonal)
