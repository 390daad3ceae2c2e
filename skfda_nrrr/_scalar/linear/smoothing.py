"""Roughness penalties on the coefficient functions, as maps of a design's columns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from ..._core.scaling import Scaler, relative_sizes
from ..._core.typing import Floats
from ..._core.weights import Weights
from ..._data.design import Design
from ..._data.roughness import Operator, diagonalise, highest_derivative, read_operator
from ..._data.space import CurveSpace

ORDERS = (2.0, 1.0, 0.0)  # The preferred one first.
# Unpenalised terms for more than this share of the samples would fit mostly noise.
_MOST_FREE_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Penalty:
    """`operators` has those that the user gave, by column."""

    design: Design
    scaler: Scaler
    rows: Floats
    weights: Weights
    operators: Mapping[Hashable, Operator]
    scale: bool

    def maps(self, order: float) -> tuple[Floats, Floats]:
        """Return the free and the penalised directions among the standard columns."""
        splits, owns = [], []
        for block in self.design.domains:
            for column, own in block.by_column():
                free, rest = _split(own.space, self.operators.get(column))
                rest = rest * np.linalg.norm(rest, axis=0) ** (order / 2 - 1)
                splits += [(free, rest)] * len(own.names)
                owns += [one.columns for one in own.by_variable()]
        n_free = sum(free.shape[1] for free, _ in splits)
        if not self.operators and n_free > _MOST_FREE_SHARE * self.weights.n_units:
            splits = [_penalise_all(*split) for split in splits]
        blocks, spreads = [], []
        for columns, (_, penalised) in zip(owns, splits, strict=True):
            blocks.append(penalised * self.scaler.sizes[columns.start])
            squares = (self.rows[:, columns] @ blocks[-1]) ** 2
            spreads.append(np.sqrt(self.weights.mean(squares).sum()))
        if self.scale:
            factors = relative_sizes(np.array(spreads))
            blocks = [b / factor for b, factor in zip(blocks, factors, strict=True)]
        covariates = np.eye(len(self.design.scalars.names))
        return (
            block_diag(*(free for free, _ in splits), covariates),
            block_diag(*blocks, covariates[:, :0]),
        )


def _split(space: CurveSpace, operator: Operator | None) -> tuple[Floats, Floats]:
    """Return coordinates F and P such that the penalty of F a + P b is |b|²."""
    highest = highest_derivative(space.basis)
    operator = read_operator(int(min(2, highest))) if operator is None else operator
    if (order := len(operator) - 1) > highest:
        raise ValueError(
            f"The operator takes derivative {order}, which this "
            f"{type(space.basis).__name__} does not have. Use "
            f"BSplineBasis(order={order + 2}), or a lower derivative as the operator."
        )
    sizes, directions = diagonalise(space.basis, space.to_basis, operator)
    return directions[:, sizes == 0], directions[:, sizes > 0] / sizes[sizes > 0]


def _penalise_all(free: Floats, penalised: Floats) -> tuple[Floats, Floats]:
    """Give the free functions a tenth of the least penalty that any other has."""
    if not penalised.size:
        return free, penalised
    length = np.sqrt(10) * np.linalg.norm(penalised, axis=0).max()
    return free[:, :0], np.hstack([length * free, penalised])
