"""The posterior mean of all terms, given their priors.

Each response is rotated to components that are taken as independent. Component c has
noise of variance v_c, and free effects of prior variance (v_c / ridge_c) times that of
their features. So one eigendecomposition serves all components and responses.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from .._core.scaling import reciprocal
from .._core.typing import Floats
from .table import Table
from .terms import Terms

_RIDGE_DECADES = np.arange(-8, 3.1, 0.25)
# Noise counts as at least this share of the largest component's. Quiet components would
# otherwise decide the tied effects, and they are where the model is least exact.
_LEAST_NOISE = 1e-2


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A compressed table, turned so that the free features' kernel is diagonal."""

    table: Table
    variances: Floats  # The prior's, of each free feature.
    sizes: Floats  # The kernel's eigenvalue in each row.
    turn: Floats

    @classmethod
    def of(cls, table: Table, variances: Floats) -> Self:
        scaled = table.free[: table.n_free] * np.sqrt(variances)
        sizes, vectors = np.linalg.eigh(scaled @ scaled.T)
        sizes = np.where(sizes > 1e-13 * sizes.max(initial=0), sizes, 0)
        return cls(
            table,
            variances,
            np.pad(sizes, (0, len(table.rows) - len(sizes))),
            vectors.T,
        )

    def turned(self, rows: Floats) -> Floats:
        first = np.tensordot(self.turn, rows[: len(self.turn)], 1)
        return np.concatenate([first, rows[len(self.turn) :]])

    @cached_property
    def free(self) -> Floats:
        return self.turn @ self.table.free[: len(self.turn)]

    @cached_property
    def axes(self) -> Floats:
        """The (rows, features) principal axes of the features under their prior."""
        gains = reciprocal(np.sqrt(self.sizes[: len(self.turn)]))
        return gains[:, None] * self.free * np.sqrt(self.variances)

    @cached_property
    def tied(self) -> Floats:
        return self.turned(self.table.tied)

    @cached_property
    def y(self) -> Floats:
        return self.turned(self.table.y)

    @property
    def ridges(self) -> Floats:
        """The candidates for a ridge."""
        return (self.sizes.max(initial=0) or 1.0) * 10**_RIDGE_DECADES

    def left(self, ridges: Floats) -> Floats:
        """Return the (rows, ridges) shares that the free terms leave unfitted."""
        return ridges / (ridges + self.sizes[:, None])

    def likeliest(self, components: Floats, n_spare: int) -> tuple[Floats, Floats]:
        """Return the likeliest ridge of each turned column, and its deviance."""
        left = self.left(self.ridges)
        deviances = n_spare * np.log(left.T @ components**2 + 1e-200)
        deviances -= np.log(left).sum(axis=0)[:, None]
        return self.ridges[deviances.argmin(axis=0)], deviances.min(axis=0)

    def scores(self, free: Floats) -> Floats:
        """Return any rows of free features on the kernel's principal axes."""
        axes = self.axes[self.sizes[: len(self.axes)] > 0]
        return free @ (axes * np.sqrt(self.variances)).T


class Components(NamedTuple):
    """One response's orthonormal (dim, dim) axes, and the noise and ridge of each."""

    axes: Floats
    noise: Floats
    ridges: Floats

    @classmethod
    def of(
        cls,
        spectrum: Spectrum,
        rest: Floats,
        axes: Floats,
        ridges: Floats,
        n_spare: int,
    ) -> Self:
        """`rest` holds the turned components, less their tied effects."""
        residuals = rest * np.sqrt(spectrum.left(ridges))
        noise = np.sum(residuals**2, axis=0) / n_spare
        trust = _trust(len(axes), n_spare)
        plain = np.sum((residuals @ axes.T) ** 2, axis=0) / n_spare
        noise = trust * noise + (1 - trust) * (plain @ axes**2)
        return cls(axes, noise + _LEAST_NOISE * noise.max() + 1e-14, ridges)


def principal_axes(rows: Floats, n_spare: int) -> Floats:
    """Return principal axes in columns, largest first. With few samples they lean on
    the coordinates' own, which run from smooth to rough.
    """
    products, trust = rows.T @ rows, _trust(rows.shape[1], n_spare)
    shrunk = trust * products + (1 - trust) * np.diag(products.diagonal())
    return np.linalg.eigh(shrunk).eigenvectors[:, ::-1]


def _trust(dim: int, n_spare: int) -> float:
    return n_spare / (n_spare + 2 * dim)


class TiedDesign:
    """The tied terms' features in a spectrum's rows, which all responses share."""

    def __init__(self, terms: Terms, spectrum: Spectrum) -> None:
        self.terms, self.spectrum, values = terms, spectrum, spectrum.tied
        self.scalars, dim = values[:, : terms.n_scalars], spectrum.table.dim
        self.curves = terms.pointwise(values, dim).swapaxes(0, 1).copy()

    def rest(self, response: int, parameters: Floats) -> Floats:
        """Return a turned response, less its tied effects."""
        matrix = self.terms.matrix(parameters, len(self.curves))
        return self.spectrum.y[:, response] - self.spectrum.tied @ matrix

    def free_effects(
        self, response: int, parameters: Floats, components: Components
    ) -> Floats:
        """Return the (features, dim) free effects that go with some tied ones."""
        spectrum, (axes, _, ridges) = self.spectrum, components
        weights = (
            self.rest(response, parameters) @ axes / (ridges + spectrum.sizes[:, None])
        )
        effects = spectrum.free.T @ weights[: len(spectrum.turn)] @ axes.T
        return spectrum.variances[:, None] * effects

    def equations(self, response: int, components: Components) -> tuple[Floats, Floats]:
        """Return the normal equations of the tied terms, with the free ones integrated
        out.
        """
        axes, z = components.axes, self.scalars
        weights = self.spectrum.left(components.ridges) / components.noise
        pull = ((self.spectrum.y[:, response] @ axes) * weights) @ axes.T
        right = self.terms.scores(self.spectrum.tied.T @ pull)

        roots = np.sqrt(weights.T)[:, :, None]
        curves, scalars = np.tensordot(axes.T, self.curves, 1), roots * z
        curves *= roots
        flat, size = curves.reshape(len(axes) * len(z), -1), z.shape[1] * len(axes)
        # A scalar's features are a Kronecker product, which is never formed.
        mixed = (
            np.tensordot(axes, scalars.mT @ curves, 1)
            .swapaxes(0, 1)
            .reshape(size, flat.shape[1])
        )
        own = np.tensordot(axes[:, None] * axes, scalars.mT @ scalars, 1)
        own = own.transpose(2, 0, 3, 1).reshape(size, size)
        return np.block([[own, mixed], [mixed.T, flat.T @ flat]]), right


def posterior_covariance(normal: Floats, variances: Floats) -> Floats:
    """Return the inverse of `normal` plus the prior's precision."""
    roots = np.sqrt(variances)
    if not roots.size:
        return normal
    factor = cho_factor(normal * roots * roots[:, None] + np.eye(len(roots)))
    return roots[:, None] * cho_solve(factor, np.diag(roots))
