"""EM with squared extrapolation (SQUAREM), kept only where the likelihood rises."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._core.typing import Floats
from .kernels import subtract_forecasts
from .parameters import Evidence, Parameters
from .state_space import (
    Noise,
    Timeline,
    complete,
    log_likelihood,
    matrix_power,
    run_filter,
    run_smoother,
)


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
        return self.regressed.plain_walk(self.drift, self.prior)

    def bold_update(self) -> Parameters:
        """Return the update with the walk's covariances from a tighter bound.

        EM crawls when the drift is small next to the noise, as it is in any long
        series. Bounding the likelihood's log-determinant by its tangent gives steps
        that do not shrink with the drift. Each half of the update is an ascent, but
        the two together need not be, so the caller checks.
        """
        return self.regressed.bold_walk(self.drift, self.prior)


def take_step(parameters: Parameters, rows: Timeline) -> Step:
    """Smooth the rows, whose extra regressors must have unit second moments."""
    bank = parameters.split()
    filtered = run_filter(
        bank, rows, keep_covariances=parameters.needs_state_covariances
    )
    likelihood = log_likelihood(bank, rows, filtered)
    smoothed = run_smoother(bank, rows, filtered)
    steps = parameters.drift, smoothed.scores[:, :-1], smoothed.drift_information
    first = parameters.prior, smoothed.scores[:, :1], smoothed.initial_information
    return Step(
        parameters,
        likelihood,
        parameters.regressed(bank, *complete(bank, rows, filtered, smoothed)),
        parameters.evidence(bank, *steps),
        parameters.evidence(bank, *first),
    )


def with_best_exog(parameters: Parameters, rows: Timeline) -> Parameters:
    """Return the parameters with Γ from generalised least squares.

    EM holds the states while it moves Γ, so it crawls where they can mimic each other,
    as the intercept and a drifting level do.
    """
    if not rows.exog.size:
        return parameters
    bank = parameters.split()
    filtered = run_filter(bank, rows)
    columns = np.repeat(rows.exog.T[None], len(bank.noise), axis=0)
    subtract_forecasts(filtered.design, np.ascontiguousarray(filtered.gains), columns)
    weighted = columns * (rows.observed / filtered.variances)[:, None]
    errors = (filtered.observations - filtered.forecasts)[:, :, None]
    change = np.linalg.solve(weighted @ columns.mT, weighted @ errors)[:, :, 0]
    return replace(parameters, exog_coef=parameters.exog_coef + bank.loadings @ change)


# Gains are uneven within a cycle of extrapolation, so convergence looks at two cycles.
_WINDOW = 6
_ROUGH_GAIN = 0.05
_REACH_GROWTH = 4.0


class Ascent:
    """A run of EM from one start, which can be paused and resumed.

    `path` holds the log-likelihood at the start and after each iteration.
    """

    def __init__(
        self,
        start: Parameters,
        rows: Timeline,
        tol: float,
        on_iteration: Callable[[], object],
    ) -> None:
        self._on_iteration = on_iteration
        self._threshold = tol * rows.n_observed * rows.y.shape[1]
        first = take_step(start, rows)
        self._steps = _climb(first, rows)
        self.parameters = start
        self._exhausted = self.converged = False
        self.path = [first.log_likelihood]

    def run(self, max_iter: int, roughly: bool = False) -> None:
        """Continue until convergence, or until `max_iter` iterations in all.

        A rough run ends once the likelihood is known well enough to compare models.
        """
        threshold = max(self._threshold, _ROUGH_GAIN if roughly else 0.0)
        while True:
            self.converged = self._exhausted or (
                len(self.path) > _WINDOW
                and self.path[-1] - self.path[-1 - _WINDOW] < threshold
            )
            if self.converged or len(self.path) > max_iter:
                return
            step = next(self._steps, None)
            self._exhausted = step is None
            if step is not None:
                self.parameters = step.parameters
                self.path.append(step.log_likelihood)
                self._on_iteration()


def _climb(step: Step, rows: Timeline) -> Iterator[Step]:
    """Yield ever likelier steps, until a plain one gains less than rounding loses."""
    reach = _REACH_GROWTH
    while True:
        points = []
        for _ in range(2):
            points.append(_flatten(step.parameters, len(rows.y)))
            better = take_step(step.bold_update(), rows)
            if not better.log_likelihood >= step.log_likelihood:
                better = take_step(step.plain_update(), rows)
            if not better.log_likelihood >= step.log_likelihood:
                return
            step = better
            yield step

        last = _flatten(step.parameters, len(rows.y))
        slope, bend = points[1] - points[0], last - 2 * points[1] + points[0]
        length = np.linalg.norm(slope) / max(float(np.linalg.norm(bend)), 1e-100)
        length, leap = min(length, reach), step
        if length > 1:
            point = points[0] + 2 * length * slope + length**2 * bend
            leap = take_step(_unflatten(point, step.parameters, len(rows.y)), rows)
            if leap.log_likelihood >= step.log_likelihood:
                step = leap
                yield step
        # A leap overshoots in the quick directions, and one more step mends that.
        leap = take_step(with_best_exog(leap.bold_update(), rows), rows)
        if leap.log_likelihood >= step.log_likelihood:
            step = leap
            yield step
            reach *= _REACH_GROWTH if length == reach else 1
        else:
            reach = max(length / _REACH_GROWTH, 2.0)


def _flatten(parameters: Parameters, n_steps: int) -> Floats:
    """Return the parameters as a vector, with square roots for the covariances."""
    parts = (
        parameters.factor,
        parameters.exog_coef,
        matrix_power(parameters.drift * n_steps, 0.5),
        matrix_power(parameters.prior, 0.5),
        parameters.noise.root(),
    )
    return np.concatenate([part.ravel() for part in parts])


def _unflatten(point: Floats, like: Parameters, n_steps: int) -> Parameters:
    models = like.factor, like.exog_coef, like.drift, like.prior
    *parts, noise = np.split(point, np.cumsum([model.size for model in models]))
    factor, exog_coef, travel, prior = (
        part.reshape(model.shape) for part, model in zip(parts, models, strict=True)
    )
    travel, prior = travel @ travel.T, prior @ prior.T
    if like.noise.diagonal:
        covariance = noise**2
    else:
        root = noise.reshape(like.noise.axes.shape)
        covariance = root @ root.T
    parameters = replace(
        like,
        factor=factor,
        exog_coef=exog_coef,
        drift=travel / n_steps,
        prior=prior,
        noise=Noise.nearest(covariance),
    )
    return parameters.rounded()
