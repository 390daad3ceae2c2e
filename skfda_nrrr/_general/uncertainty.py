"""Draws of the error of any linear function of a model's effects."""

from collections.abc import Callable

import numpy as np

from .._core.typing import Floats, Ints
from .._stats.bands import ErrorDraws
from .._stats.dependence import dependence_of, pooled_units
from .model import Model
from .posterior import Posterior
from .table import Sampling

_DRAWS = 1000
_MOST_UNITS = 500

# Takes (draws, features, dim) free effects and (draws, parameters) tied ones.
Functional = Callable[[Floats, Floats], Floats]


class EffectErrors:
    """The errors of a relaxed fit, and its distance from the model's own.

    Noise comes from the residuals themselves, with a random sign for each sample, group
    or block. So it has their correlation along t, and their unequal sizes.
    """

    def __init__(self, model: Model) -> None:
        self._effects, model = model.effects, model.reference
        self._sampling = model.training.sampling
        self._table = model.training.table()[0]
        compact = self._table.compressed()
        self._posterior = Posterior(
            compact, Posterior(compact, model.estimates[-1].priors).relaxed()
        )

    def of(self, response: int, functional: Functional) -> ErrorDraws:
        table, posterior, effects = self._table, self._posterior, self._effects
        tied, (axes, noise, ridges) = (
            posterior.priors.tied,
            posterior.priors.components[response],
        )
        own = posterior.mean(response)
        residuals = table.y[:, response] - table.free @ own[0]
        residuals = (residuals - table.tied @ tied.matrix(own[1], table.dim)) @ axes
        # A fit draws the residuals of its own samples in, the more so the more it
        # bends.
        spectrum = posterior.spectrum
        sizes = spectrum.sizes[spectrum.sizes > 0, None]
        leverages = spectrum.scores(table.free) ** 2 @ (1 / (sizes + ridges))
        residuals /= np.sqrt(np.maximum(1 - leverages, 1e-6))

        units = independent_units(residuals, self._sampling)
        residuals *= unshrinking(
            table.tied[:, : tied.n_scalars], self._sampling, units
        )[units, None]
        free, values = table.free, table.tied
        members = np.split(
            np.argsort(units, kind="stable"), np.cumsum(np.bincount(units))[:-1]
        )
        weighted = (residuals / noise) @ axes.T
        free_scores = np.array([free[rows].T @ residuals[rows] for rows in members])
        tied_scores = np.array(
            [tied.scores(values[rows].T @ weighted[rows]) for rows in members]
        )

        estimate = functional(effects.free[[response]], effects.tied[[response]])[0]
        offset = functional(own[0][None], own[1][None])[0] - estimate
        batches = posterior.errors(response, free_scores, tied_scores, _DRAWS)
        draws = np.concatenate([functional(*batch) + offset for batch in batches])
        return ErrorDraws(estimate, draws, max(len(members) - 1, 1))


def independent_units(residuals: Floats, sampling: Sampling) -> Ints:
    """Return each sample's group, or block of neighbours, in a few hundred at most."""
    labels = sampling.groups
    labels = dependence_of(residuals, None).blocks() if labels is None else labels
    return pooled_units(labels, _MOST_UNITS)


def scalar_span(scalars: Floats, sampling: Sampling) -> Floats:
    """Return orthonormal columns that span the intercept and some whitened scalars."""
    vectors, sizes, _ = np.linalg.svd(np.column_stack([sampling.ones, scalars]), False)
    return vectors[:, sizes > 1e-8 * sizes[0]]


def unshrinking(scalars: Floats, sampling: Sampling, units: Ints) -> Floats:
    """Return the factor that restores what fitting the scalars took from each unit."""
    leverages = np.bincount(units, np.sum(scalar_span(scalars, sampling) ** 2, axis=1))
    return 1 / np.sqrt(np.maximum(1 - leverages, 0.25))
