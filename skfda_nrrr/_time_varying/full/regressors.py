"""The designs of the filters: for all points together, and for each point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import qr
from scipy.stats import median_abs_deviation

from ..._core.memory import random_subset
from ..._core.scaling import reciprocal, spreads
from ..._core.spectrum import Spectrum, principal_axes
from ..._core.typing import Bools, Floats
from ..._data.blocks import Block
from ..._data.design import Design
from ..._data.quadrature import same_domain
from ..._glm.terms import Hinges
from ..._kernels.features import KernelFeatures, Landmarks
from ..column_map import ColumnMap

SURFACE, CONCURRENT = "surface", "concurrent"
KERNEL, HINGES = "surface and kernel", "concurrent with hinges"
# These bound the work of a step.
_MOST_COMPONENTS, _MOST_KERNEL_FEATURES, _MOST_LANDMARKS = 128, 128, 400


def nodes_of(block: Block) -> Floats:
    """Return points that determine a block's curves: all, or about two a function."""
    points = block.projection.points
    if len(points) < block.dim:
        points = block.space.grid()
    needed = qr(block.space.evaluate(points).T, mode="r", pivoting=True)[1][: block.dim]
    even = np.linspace(0, len(points) - 1, 2 * block.dim).round().astype(np.intp)
    return points[np.union1d(needed, even)]


def basis_at(block: Block, nodes: Floats | None = None) -> Floats:
    """Return the (dim, nodes) map from coordinates to values. A number has one node."""
    if not block.projections:
        return np.ones((1, 1))
    return block.space.evaluate(nodes_of(block) if nodes is None else nodes).T


@dataclass(frozen=True, eq=False)
class ValueScale:
    """Gives each variable of (times, variables, nodes) values a variance of 1.

    Compressed ones first pass through the inverse hyperbolic sine, about their median
    and in robust standard deviations (Uniejewski, Weron and Ziel, 2018).
    """

    centres: Floats  # (variables, 1)
    widths: Floats
    is_compressed: Bools
    sizes: Floats
    means: Floats | float = 0.0  # At each node, on the new scale.

    @classmethod
    def fit(cls, values: Floats, centre: bool, is_compressed: Bools | bool) -> Self:
        flat = values.swapaxes(0, 1).reshape(values.shape[1], -1)
        centres = np.nanmedian(flat, axis=1, keepdims=True) * centre
        robust = median_abs_deviation(flat, 1, scale="normal", nan_policy="omit")
        # Mostly equal values, such as rain, have no robust spread.
        widths = np.where(robust > 0, robust, np.nanstd(flat, axis=1))[:, None]
        mask = (widths > 0) & np.reshape(is_compressed, (-1, 1))
        widths, ones = np.where(mask, widths, 1.0), np.ones_like(widths)
        scaled = cls(centres, widths, mask, ones)(values)
        variances = np.nanmean(
            (scaled - centre * np.nanmean(scaled, axis=0)) ** 2, (0, 2)
        )
        sizes = spreads(variances, (centres / widths)[:, 0], np.arange(len(ones)))
        return cls(centres, widths, mask, sizes[:, None])

    def centred(self, values: Floats) -> Self:
        return replace(self, means=np.nanmean(self(values), axis=0))

    def __call__(self, values: Floats) -> Floats:
        scaled = (values - self.centres) / self.widths
        return (
            np.arcsinh(scaled, where=self.is_compressed, out=scaled)
            * reciprocal(self.sizes)
            - self.means
        )

    def inverse(self, values: Floats) -> Floats:
        scaled = (values + self.means) * self.sizes
        if self.is_compressed.any():
            # A forecast beyond this is wrong, and must only stay finite.
            np.sinh(np.clip(scaled, -30, 30), where=self.is_compressed, out=scaled)
        return scaled * self.widths + self.centres


@dataclass(frozen=True, eq=False)
class Variables:
    """The distinct variables of one block of X that vary."""

    block: Block
    forward: Floats  # From the block's columns to theirs.
    is_number: Bools  # Not a combination of a factor's levels.

    @classmethod
    def of(cls, design: Design, x: Floats, centre: bool) -> Sequence[Self]:
        """A factor's indicators are whitened, so that no level is the reference."""
        found, centred = [], x - centre * x.mean(axis=0)
        for block in design.blocks:
            if block.projections:
                forward = ColumnMap.of(centred, x, [block], True).forward[block.columns]
                count = forward.shape[1] // block.dim
                found.append(cls(block, forward, np.ones(count, dtype=bool)))
                continue
            numbers, factors = centred.copy(), []
            for _, places in design.covariates.places:
                if len(places) > 1:
                    levels = centred[:, block.start + places]
                    sizes, axes = principal_axes(
                        levels.T @ levels * len(places) / len(x)
                    )
                    factors.append(
                        np.eye(len(block.names))[:, places] @ (axes.T / sizes**0.5)
                    )
                    numbers[:, block.start + places] = 0
            forward = ColumnMap.of(numbers, x, [block], True).forward[block.columns]
            both = np.hstack([forward, *factors])
            found.append(cls(block, both, np.arange(both.shape[1]) < forward.shape[1]))
        return [variables for variables in found if variables.forward.size]

    def coordinates(self, x: Floats) -> Floats:
        columns = x[:, self.block.columns] @ self.forward
        return columns.reshape(len(x), len(self.is_number), self.block.dim)


@dataclass(frozen=True, eq=False)
class _Reading:
    """Some variables at their own nodes and, on the response's domain, at its nodes."""

    variables: Variables
    basis: Floats
    at_response: Floats | None
    scale: ValueScale

    @classmethod
    def fit(
        cls, variables: Variables, y: Block, x: Floats, centre: bool, compress: bool
    ) -> Self:
        basis, at_response = basis_at(variables.block), None
        are_curves = variables.block.projections and y.projections
        if are_curves and same_domain(variables.block.space.domain, y.space.domain):
            at_response = basis_at(variables.block, nodes_of(y))
        scale = ValueScale.fit(
            variables.coordinates(x) @ basis, centre, variables.is_number & compress
        )
        return cls(variables, basis, at_response, scale)


@dataclass(frozen=True, eq=False)
class DesignMaker:
    """Makes (1 or nodes, times, features) designs from rows of X, on one scale."""

    readings: Sequence[_Reading]
    axes: Floats  # The leading principal axes of all values.
    kernel: tuple[KernelFeatures, float] | None = None
    hinges: Sequence[Hinges | None] = ()

    @classmethod
    def fit(
        cls,
        variables: Sequence[Variables],
        y: Block,
        x: Floats,
        centre: bool,
        compress: bool,
    ) -> Self:
        readings = [_Reading.fit(group, y, x, centre, compress) for group in variables]
        whole = cls(readings, np.empty(0))._read(x)[0]
        axes = Spectrum.of((whole - centre * whole.mean(axis=0)).T).axes
        return cls(readings, np.ascontiguousarray(axes[:_MOST_COMPONENTS].T))

    def with_bends(self, x: Floats) -> Self:
        """Add a Matérn kernel on all values, and hinges of the concurrent ones."""
        whole, concurrent, _ = self._read(x)
        landmarks = Landmarks.of(random_subset(whole, _MOST_LANDMARKS) @ self.axes)
        features = KernelFeatures.of(landmarks, {"Matérn": _MOST_KERNEL_FEATURES})
        ratio = landmarks.rows.var(axis=0).sum() * reciprocal(
            features(landmarks.rows).var(axis=0).sum()
        )
        weights = np.ones(len(x))
        hinges = [
            Hinges.fit(v, weights)
            for values in concurrent
            for v in values.swapaxes(0, 1)
        ]
        return replace(self, kernel=(features, float(np.sqrt(ratio))), hinges=hinges)

    @property
    def without_bends(self) -> Self:
        return replace(self, kernel=None, hinges=())

    def __call__(self, x: Floats) -> dict[str, Floats]:
        whole, concurrent, summaries = self._read(x)
        designs = {SURFACE: (scores := whole @ self.axes)[None]}
        if self.kernel is not None:
            features, gain = self.kernel
            designs[KERNEL] = np.hstack([scores, gain * features(scores)])[None]
        if concurrent:
            at_nodes = np.hstack(concurrent)
            shared = np.hstack(summaries)[..., None].repeat(at_nodes.shape[2], axis=2)
            designs[CONCURRENT] = np.hstack([at_nodes, shared]).transpose(2, 0, 1)
            if bent := [
                hinge(at_nodes[:, k]) for k, hinge in enumerate(self.hinges) if hinge
            ]:
                designs[HINGES] = np.hstack([at_nodes, shared, *bent]).transpose(
                    2, 0, 1
                )
        return designs

    def _read(self, x: Floats) -> tuple[Floats, list[Floats], list[Floats]]:
        """Return all values; those at the response's nodes; and the scalars, with each
        curve's mean and last value.
        """
        whole, concurrent, summaries = [], [], []
        for reading in self.readings:
            coordinates = reading.variables.coordinates(x)
            values = reading.scale(coordinates @ reading.basis)
            whole.append(values.reshape(len(x), -1) / np.sqrt(values.shape[2]))
            summaries += [values[..., -1]] + [values.mean(axis=2)] * (
                values.shape[2] > 1
            )
            if reading.at_response is not None:
                concurrent.append(reading.scale(coordinates @ reading.at_response))
        return np.hstack(whole), concurrent, summaries
