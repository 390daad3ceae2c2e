"""The designs of the filters: for all points together, and for each point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._core.memory import random_subset
from ..._core.scaling import reciprocal
from ..._core.spectrum import Spectrum
from ..._core.typing import Floats
from ..._data.blocks import Block
from ..._data.quadrature import same_domain
from ..._glm.bends import Hinges
from ..._kernels.features import KernelFeatures, Landmarks
from .values import ValueScale, Variables, basis_at, nodes_of

SURFACE, CONCURRENT = "surface", "concurrent"
KERNEL, HINGES = "surface and kernel", "concurrent with hinges"
# These bound the work of a step.
_MOST_COMPONENTS, _MOST_KERNEL_FEATURES, _MOST_LANDMARKS = 128, 128, 400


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
