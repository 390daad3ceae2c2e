"""A test of each term, given all others.

A score test: the residuals of the fit without the term are multiplied with its
features, and the sum is compared with sums in which each independent unit has a random
sign. That holds whatever the residuals' covariance along t. The weights within a term
are fixed, as learnt ones would favour the data over their sign flips.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from .._core.typing import Floats, Ints
from .model import Training
from .posterior import Posterior, Priors
from .system import posterior_covariance
from .terms import Term
from .uncertainty import independent_units, scalar_span

_FLIPS = 1999
_MOST_SAMPLES = 5000
_MOST_DIRECTIONS = 16
# Directions down to this share of the largest one's variance count about equally.
_LEVELLED = 0.05


class TermTests:
    def __init__(self, training: Training, priors: Priors, is_linear: bool) -> None:
        training = training.take(training.sampling.leading(_MOST_SAMPLES))
        self._table, self._sampling = training.table(is_linear)[0], training.sampling
        self._compact, self._priors = self._table.compressed(), priors
        self._posterior = Posterior(self._compact, priors)
        self._pointwise: dict[int, tuple[Floats, Floats, Floats]] = {}

    def p_value(self, term: Term) -> float:
        scalars = self._table.tied[:, : self._priors.tied.n_scalars]
        is_scalar = term in self._priors.tied.places and term.operator is None
        others = np.delete(scalars, term.columns, axis=1) if is_scalar else scalars
        span, responses = (
            scalar_span(others, self._sampling),
            range(self._table.y.shape[1]),
        )
        if term.operator is None:
            null, features = self._without(term)
            span = scalar_span(
                np.hstack([others, self._strongest(null)]), self._sampling
            )
            pairs = [self._whole(null, features, span, k) for k in responses]
        else:
            pairs = [self._tied(term, span, k) for k in responses]
        residuals = np.hstack([own for _, own in pairs])
        units = independent_units(residuals, self._sampling)
        subscripts = "ncj,nc->ncj" if term.operator is None else "ncj,nc->nj"
        products = [
            np.einsum(subscripts, *pair).reshape(len(units), -1) for pair in pairs
        ]
        sums = csr_array(
            (np.ones(len(units)), (units, np.arange(len(units))))
        ) @ np.hstack(products)
        restored = sums / np.sqrt(_kept_share(pairs[0][0], span, units))
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (_FLIPS, len(sums)))
        null_values = np.sum(signs @ (restored @ restored.T) * signs, axis=1)
        observed = np.sum(sums.sum(axis=0) ** 2)
        return float(1 + np.sum(null_values >= observed * (1 - 1e-9))) / (1 + _FLIPS)

    def _without(self, term: Term) -> tuple[Posterior, Floats]:
        """Return the fit without a free term or a scalar, and that term's features."""
        priors, table = self._priors, self._table
        if term in priors.free.places:
            variances, features = (
                priors.free_variances.copy(),
                table.free[:, term.columns],
            )
            variances[term.columns] = 0
            even = priors.free.even_profiles(np.sum(table.free**2, axis=0)).sum(axis=0)
            null = Posterior(self._compact, replace(priors, free_variances=variances))
            return null, features * np.sqrt(even[term.columns])
        variances = priors.tied_variances.copy()
        variances[:, priors.tied.places[term]] = 0
        return self._posterior.under(variances), table.tied[:, term.columns]

    def _strongest(self, null: Posterior) -> Floats:
        """Return the free directions that a fit follows most. They are taken out
        wholly, as their prior may be far from the truth, and the test would inherit
        that.
        """
        spectrum, groups = null.spectrum, self._sampling.groups
        sizes, ridge = (
            spectrum.sizes[spectrum.sizes > 0],
            min(c.ridges.min() for c in null.priors.components),
        )
        n_units = len(self._table.rows) if groups is None else groups.max() + 1
        strong = np.flatnonzero(sizes > ridge / 4)[::-1][: n_units // 2]
        return spectrum.scores(self._table.free)[:, strong] / np.sqrt(sizes[strong])

    def _whole(
        self, null: Posterior, features: Floats, span: Floats, response: int
    ) -> tuple[Floats, Floats]:
        """Return whitened (samples, components, directions) features, and residuals."""
        table, (axes, noise, ridges) = self._table, null.priors.components[response]
        axes, noise, ridges = (
            axes[:, :_MOST_DIRECTIONS],
            noise[:_MOST_DIRECTIONS],
            ridges[:_MOST_DIRECTIONS],
        )
        matrix = null.priors.tied.matrix(null.mean(response)[1], table.dim)
        rest = (table.y[:, response] - table.tied @ matrix) @ axes
        first = _whitened(null, table.free, features[:, None], ridges[:1], span)[:, 0]
        _, sizes, directions = np.linalg.svd(first, full_matrices=False)
        levelled = directions.T / np.sqrt(sizes**2 + _LEVELLED * sizes[0] ** 2 + 1e-200)
        chosen = np.repeat(
            (features @ levelled[:, :_MOST_DIRECTIONS])[:, None], len(ridges), 1
        )
        both = _whitened(null, table.free, np.dstack([chosen, rest]), ridges, span)
        return both[..., :-1], both[..., -1] / np.sqrt(noise + _LEVELLED * noise.max())

    def _tied(self, term: Term, span: Floats, response: int) -> tuple[Floats, Floats]:
        """Return the same for a concurrent or historical term, less the other such."""
        tied, first = (
            self._priors.tied,
            self._priors.tied.size - self._priors.tied.n_pointwise,
        )
        features, y, normal = self._pointwise_design(span, response)
        own = np.arange(tied.size)[tied.places[term]] - first
        variances = self._priors.tied_variances[response, first:].copy()
        variances[own] = 0
        covariance = posterior_covariance(normal, variances)
        residuals = y - features @ (covariance @ np.tensordot(y, features, 2))
        effective = np.eye(len(normal))[:, own] - covariance @ normal[:, own]
        roots = np.sqrt(term.profiles[0])
        sizes, axes = np.linalg.eigh(roots[:, None] * (normal[own] @ effective) * roots)
        levelled = axes / np.sqrt(np.abs(sizes) + _LEVELLED * abs(sizes[-1]) + 1e-200)
        return features @ (
            effective * roots @ levelled[:, -_MOST_DIRECTIONS:]
        ), residuals

    def _pointwise_design(
        self, span: Floats, response: int
    ) -> tuple[Floats, Floats, Floats]:
        if response not in self._pointwise:
            table, (axes, noise, ridges) = (
                self._table,
                self._priors.components[response],
            )
            both = np.dstack(
                [
                    self._priors.tied.pointwise(table.tied, table.dim),
                    table.y[:, response],
                ]
            )
            both = (axes / np.sqrt(noise)).T @ both
            both = _whitened(self._posterior, table.free, both, ridges, span)
            flat = both[..., :-1].reshape(-1, both.shape[2] - 1)
            self._pointwise[response] = both[..., :-1], both[..., -1], flat.T @ flat
        return self._pointwise[response]


def _whitened(
    posterior: Posterior, free: Floats, columns: Floats, ridges: Floats, span: Floats
) -> Floats:
    """Take from (samples, components, ...) columns what the scalars explain, and make
    them white under the free terms' prior.
    """
    spectrum = posterior.spectrum
    sizes = spectrum.sizes[spectrum.sizes > 0]
    vectors = spectrum.scores(free) / np.sqrt(sizes)
    taken = 1 - np.sqrt(ridges / (sizes[:, None] + ridges))
    columns = columns - np.tensordot(span, np.tensordot(span.T, columns, 1), 1)
    turned = np.tensordot(vectors.T, columns, 1) * taken[:, :, None]
    return columns - np.tensordot(vectors, turned, 1)


def _kept_share(features: Floats, span: Floats, units: Ints) -> float:
    """Return the share of the noise's scores that is left in the units' own sums, once
    a span is taken from the residuals.
    """
    flat = features[:, 0]
    overlaps = (
        span[units == unit].T @ flat[units == unit] for unit in range(units.max() + 1)
    )
    lost = sum(np.sum(own**2) for own in overlaps)
    return max(1 - lost / max(np.sum(flat**2), 1e-300), 0.1)
