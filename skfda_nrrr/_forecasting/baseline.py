"""What the calendar and X explain. The rest is forecast from its own past."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._core.ridge import RidgePath
from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints
from .._data.blocks import Block
from .._time_varying.full.regressors import DesignMaker, Variables, basis_at


@dataclass(frozen=True, eq=False)
class Nodes:
    """Maps between a curve's values at its points, and at the filters' nodes."""

    block: Block
    to_coordinates: Floats
    to_nodes: Floats
    to_points: Floats  # From the nodes.

    @classmethod
    def of(cls, block: Block) -> Self:
        at_points, at_nodes = basis_at(block, block.projection.points), basis_at(block)
        solver: Floats = np.linalg.pinv(at_points).astype(float)
        return cls(
            block, solver, solver @ at_nodes, np.linalg.pinv(at_nodes) @ at_points
        )


@dataclass(frozen=True, eq=False)
class UsualCurves:
    """A mean curve for each phase of the season, plus the effect of X.

    Both are fitted to the changes from one step to the next, where a wandering level
    cannot pass for an effect. Each variable takes the design with the least GCV.
    """

    profile: Floats  # (season, variables, points)
    maker: DesignMaker | None
    effects: Sequence[tuple[str, Floats]]  # A design and its coefficients.
    nodes: Nodes

    @classmethod
    def fit(
        cls,
        x: Floats,
        y: Floats,
        variables: Sequence[Variables],
        nodes: Nodes,
        season: int,
    ) -> Self:
        places, changes = np.arange(len(y)), np.diff(y, axis=0)
        phases = np.eye(season)[places[1:] % season]
        seen, maker, effects = ~np.isnan(changes[..., 0]).T, None, []
        if variables:
            maker = DesignMaker.fit(variables, nodes.block, x, True, False).with_bends(
                x
            )
            designs = {name: np.diff(one, axis=1) for name, one in maker(x).items()}
            for k, rows in enumerate(seen):
                values = changes[rows, k] @ nodes.to_nodes
                fits = {
                    name: _ridge(design[:, rows], phases[rows], values)
                    for name, design in designs.items()
                }
                best = min(fits, key=lambda name: fits[name][0])
                effects.append((best, fits[best][1]))
        plain = cls(np.zeros((season, *y.shape[1:])), maker, effects, nodes)
        changes = np.diff(y - plain(x, places), axis=0)
        counts = np.maximum(seen @ phases, 1).T[..., None]
        steps = np.tensordot(phases, np.nan_to_num(changes), (0, 0)) / counts
        plain = replace(plain, profile=np.cumsum(steps - steps.mean(axis=0), axis=0))
        mean = np.nanmean(y - plain(x, places), axis=0)
        return replace(plain, profile=plain.profile + mean)

    def __call__(self, x: Floats, places: Ints) -> Floats:
        values = self.profile[places % len(self.profile)]
        designs = self.maker(x) if self.maker else {}
        for k, (name, coef) in enumerate(self.effects):
            at_nodes = (designs[name] @ coef.mT).swapaxes(0, 1).reshape(len(x), -1)
            values[:, k] += at_nodes @ self.nodes.to_points
        return values


def _ridge(design: Floats, phases: Floats, y: Floats) -> tuple[float, Floats]:
    """Return GCV, and the (1 or nodes, nodes or 1, features) coefficients."""
    means = np.linalg.pinv(phases)
    rows, columns = ((part - phases @ (means @ part)).mT for part in (design, y))
    spectrum = Spectrum.of(rows)
    columns = columns.reshape(len(design), y.shape[1] // len(design), len(y))
    path = RidgePath(spectrum, columns, len(y) - phases.shape[1])
    scores = path.gcv(spectrum.ridges).sum(axis=1)
    return float(scores.min()), path.coef(spectrum.ridges[scores.argmin()])
