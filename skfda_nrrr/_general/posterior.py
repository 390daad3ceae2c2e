"""The effects of all terms given their priors, and draws of those effects' errors."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._core.typing import Floats
from .system import Components, Spectrum, TiedDesign, posterior_covariance
from .table import Table
from .terms import Terms

_BATCH = 100


class Effects(NamedTuple):
    """Each term's effect on the scaled responses."""

    free: Floats  # (responses, features, dim)
    tied: Floats  # (responses, parameters)

    def fitted(self, table: Table, tied: Terms) -> Floats:
        """Return the (rows, responses, dim) fit of a table."""
        matrix = np.concatenate([self.free, tied.matrix(self.tied, table.dim)], axis=1)
        return np.tensordot(table.rows[:, : matrix.shape[1]], matrix, (1, 1))

    def leading(self, free: Terms, tied: Terms) -> Self:
        """Return the effects of some leading terms, and zero for the others."""
        kept = type(self)(self.free.copy(), self.tied.copy())
        kept.free[:, free.size :], kept.tied[:, tied.size :] = 0, 0
        return kept

    def towards(self, other: Self, share: float) -> Self:
        """Return a mixture with effects that may have further terms."""
        free, tied = share * other.free, share * other.tied
        free[:, : self.free.shape[1]] += (1 - share) * self.free
        tied[:, : self.tied.shape[1]] += (1 - share) * self.tied
        return type(self)(free, tied)


@dataclass(frozen=True, eq=False)
class Priors:
    """Some terms, their parameters' prior variances, and each response's noise."""

    free: Terms
    tied: Terms
    free_variances: Floats
    tied_variances: Floats  # (responses, parameters)
    components: Sequence[Components]


class Posterior:
    """Solves a compressed table that has just the priors' terms."""

    def __init__(self, table: Table, priors: Priors) -> None:
        self.priors, self.spectrum = priors, Spectrum.of(table, priors.free_variances)
        self.design = TiedDesign(priors.tied, self.spectrum)
        self._equations: dict[int, tuple[Floats, Floats]] = {}

    def under(self, tied_variances: Floats) -> Self:
        """Return the posterior under other priors of the tied terms."""
        other = copy.copy(self)
        other.priors = replace(self.priors, tied_variances=tied_variances)
        return other

    def equations(self, response: int) -> tuple[Floats, Floats]:
        if response not in self._equations:
            components = self.priors.components[response]
            self._equations[response] = self.design.equations(response, components)
        return self._equations[response]

    def covariance(self, response: int) -> Floats:
        """Return the posterior covariance of the tied terms' parameters."""
        variances = self.priors.tied_variances[response]
        return posterior_covariance(self.equations(response)[0], variances)

    def mean(self, response: int) -> tuple[Floats, Floats]:
        """Return one response's free and tied effects."""
        tied = self.covariance(response) @ self.equations(response)[1]
        return self.design.free_effects(
            response, tied, self.priors.components[response]
        ), tied

    @property
    def effects(self) -> Effects:
        means = map(self.mean, range(len(self.priors.components)))
        return Effects(*map(np.array, zip(*means, strict=True)))

    def degrees_of_freedom(self) -> tuple[Floats, Floats]:
        """Return each free feature's and each tied parameter's, over all responses."""
        spectrum, free, tied = self.spectrum, 0.0, 0.0
        for k, components in enumerate(self.priors.components):
            fitted = (1 - spectrum.left(components.ridges)).sum(axis=1)
            free += fitted[: len(spectrum.axes)] @ spectrum.axes**2
            tied += np.einsum("ij,ij->i", self.covariance(k), self.equations(k)[0])
        return np.asarray(free), np.asarray(tied)

    def relaxed(self) -> Priors:
        """Return priors under which each term may be as large as could just be seen.

        A term that has faded out would otherwise get a band of no width.
        """
        priors, spectrum = self.priors, self.spectrum
        top = spectrum.sizes.max(initial=0) or 1.0
        components = [
            c._replace(ridges=np.minimum(c.ridges, 3 * top)) for c in priors.components
        ]
        ridge = np.median([c.ridges[0] for c in components])
        free = ridge * priors.free.even_profiles(np.sum(spectrum.free**2, axis=0)).sum(
            axis=0
        )
        tied = [
            priors.tied.even_profiles(self.equations(k)[0].diagonal()).sum(axis=0)
            for k in range(len(components))
        ]
        return replace(
            priors,
            free_variances=priors.free_variances + free,
            tied_variances=priors.tied_variances + 3 * np.array(tied),
            components=components,
        )

    def errors(
        self, response: int, free_scores: Floats, tied_scores: Floats, n_draws: int
    ) -> Iterator[tuple[Floats, Floats]]:
        """Yield batches of errors of the free and the tied effects.

        A draw has the bias that effects from the prior would suffer, and the noise of
        independent units with random signs. The scores are the units' products of
        residuals with the (units, features, components) and (units, parameters) design.
        """
        spectrum, tied = self.spectrum, self.priors.tied
        axes, noise, ridges = self.priors.components[response]
        roots, covariance = (
            np.sqrt(spectrum.variances)[:, None],
            self.covariance(response),
        )
        sizes, values = (
            spectrum.sizes[: len(spectrum.axes), None],
            spectrum.tied[: len(spectrum.axes)],
        )
        gains, left = np.sqrt(sizes) / (sizes + ridges), ridges / (sizes + ridges)
        precisions = (self.priors.tied_variances[response] + 1e-200) ** -0.5
        random = np.random.default_rng(0)  # The same fit always gets the same band.
        for _ in range(n_draws // _BATCH):
            signs = random.choice([-1.0, 1.0], (_BATCH, len(free_scores)))
            pull = roots * np.tensordot(signs, free_scores, 1)
            pull += np.sqrt(noise * ridges) * random.standard_normal(pull.shape)
            turned = spectrum.axes @ pull
            right = signs @ tied_scores + precisions * random.standard_normal(
                (_BATCH, tied.size)
            )
            right -= tied.scores(values.T @ ((turned * gains / noise) @ axes.T))
            parameters = right @ covariance
            taken = turned * (1 - left) / ridges
            taken += gains * (values @ (tied.matrix(parameters, len(axes)) @ axes))
            yield roots * (pull / ridges - spectrum.axes.T @ taken) @ axes.T, parameters
