"""Learning the priors of all terms from a whitened table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._core.threads import RunAll
from .._core.typing import Floats
from .._data.folds import Split
from .._stats.dependence import dependence_of
from . import likelihood
from .posterior import Effects, Priors
from .system import (
    Components,
    Spectrum,
    TiedDesign,
    posterior_covariance,
    principal_axes,
)
from .table import Sampling, Table
from .terms import Terms
from .validation import cross_validate


@dataclass(frozen=True, eq=False)
class Estimate:
    priors: Priors
    effects: Effects
    held_out: (
        Floats  # Whitened residuals, with the tied terms as fitted to all samples.
    )
    selection: pd.DataFrame


class Trainer:
    """Fits the free and the tied terms in turn, each given the other."""

    def __init__(
        self, table: Table, free: Terms, tied: Terms, sampling: Sampling
    ) -> None:
        self._table, self._compact = table, table.compressed()
        self._free, self._tied, self._sampling = free, tied, sampling
        self._responses = range(table.y.shape[1])
        self._shapes = free.even_profiles(np.sum(self._compact.free**2, axis=0))
        self._tied_logs = np.zeros((len(self._responses), len(tied.profiles)))
        self._parameters, self._variances = np.zeros(
            (2, len(self._responses), tied.size)
        )
        # With dependent samples, the likelihood overstates the evidence by this factor.
        self._inflation = 1.0
        self._set_free_weights(np.zeros(len(self._shapes)))
        self._fit_tied(self._axes())

    def residuals(self) -> Floats:
        return self._table.y - self._effects().fitted(self._table, self._tied)

    def finish(
        self, splits: Sequence[Split], run_all: RunAll, on_step: Callable[[], object]
    ) -> Estimate:
        n_spare, axes = self._sampling.n_spare, self._axes()
        self._inflation = dependence_of(
            self.residuals(), self._sampling.groups
        ).inflation
        if self._free.size:
            turned = self._rotated(self._compact, axes).reshape(
                len(self._compact.rows), -1
            )
            self._set_free_weights(
                likelihood.free_weights(
                    self._compact, self._shapes, turned, n_spare, self._inflation
                )
            )
        on_step()
        self._fit_tied(axes)
        on_step()
        axes, spectrum = self._axes(), self._design.spectrum
        ridges, held_out, selection = cross_validate(
            spectrum.scores(self._table.free),
            self._rotated(self._table, axes),
            self._sampling.ones,
            splits,
            spectrum.ridges[::2] if self._free.size else np.ones(1),
            run_all,
        )
        self._fit_tied(axes, ridges)
        on_step()
        priors = Priors(
            self._free,
            self._tied,
            spectrum.variances,
            self._variances,
            self._components,
        )
        held_out = (held_out.swapaxes(0, 1) @ axes.mT).swapaxes(0, 1)
        return Estimate(priors, self._effects(), held_out, selection)

    def _set_free_weights(self, logs: Floats) -> None:
        spectrum = Spectrum.of(self._compact, np.exp(logs) @ self._shapes)
        self._design = TiedDesign(self._tied, spectrum)

    def _rest(self, table: Table) -> Floats:
        """Return the (responses, rows, dim) coordinates, less the tied effects."""
        matrix = self._tied.matrix(self._parameters, table.dim)
        return table.y.swapaxes(0, 1) - table.tied @ matrix

    def _rotated(self, table: Table, axes: Floats) -> Floats:
        return np.ascontiguousarray((self._rest(table) @ axes).swapaxes(0, 1))

    def _axes(self) -> Floats:
        rests = self._rest(self._compact)
        return np.array([principal_axes(own, self._sampling.n_spare) for own in rests])

    def _fit_tied(self, axes: Floats, ridges: Floats | None = None) -> None:
        design, n_spare = self._design, self._sampling.n_spare
        self._components: list[Components] = []
        for k in self._responses:
            rest = design.rest(k, self._parameters[k]) @ axes[k]
            own = (
                design.spectrum.likeliest(rest, n_spare)[0]
                if ridges is None
                else ridges[k]
            )
            self._components.append(
                Components.of(design.spectrum, rest, axes[k], own, n_spare)
            )
            if not self._tied.size:
                continue
            normal, right = design.equations(k, self._components[k])
            shapes = self._tied.even_profiles(normal.diagonal())
            self._tied_logs[k] = likelihood.tied_weights(
                normal, right / np.sqrt(self._inflation), shapes, self._tied_logs[k]
            )
            self._variances[k] = np.exp(self._tied_logs[k]) @ shapes
            self._parameters[k] = (
                posterior_covariance(normal, self._variances[k]) @ right
            )

    def _effects(self) -> Effects:
        pairs = enumerate(zip(self._parameters, self._components, strict=True))
        free = [self._design.free_effects(k, *pair) for k, pair in pairs]
        return Effects(np.array(free), self._parameters.copy())


def nonlinear_share(
    linear: Floats, nonlinear: Floats, splits: Sequence[Split], are_dependent: bool
) -> float:
    """Return how much of the nonlinear fit to mix in, given both held-out residuals.

    It is the best share, less its standard error. New samples of a series come from
    another period, so there the whole spread between the folds is taken off.
    """
    change = linear - nonlinear
    gains, sizes = np.array(
        [
            (np.vdot(linear[test], change[test]), np.sum(change[test] ** 2))
            for _, test in splits
        ]
    ).T
    if not sizes.all():
        return 0.0
    best = gains.sum() / sizes.sum()
    spread = np.sqrt(np.average((gains / sizes - best) ** 2, weights=sizes))
    return float(
        np.clip(best - spread / (1 if are_dependent else np.sqrt(len(splits))), 0, 1)
    )
