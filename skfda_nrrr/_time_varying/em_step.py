"""One step of EM: the smoother, then closed-form updates of the parameters."""

from dataclasses import dataclass, replace

import numpy as np

from .evidence import Evidence
from .kernels import subtract_forecasts
from .parameters import Parameters
from .state_space import Timeline, complete, log_likelihood, run_filter, run_smoother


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
