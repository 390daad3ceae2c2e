"""The values that are missing from rows of y which are otherwise observed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.scaling import reciprocal
from .._core.typing import Bools, Floats, Ints
from .column_map import DEPENDENT, ColumnMap


@dataclass(frozen=True)
class Holes:
    """Row `times[k]` misses the columns ``columns[starts[k]:starts[k + 1]]``.

    Each missing value, in units of its variable's spread, moves the model's row along
    its entry in `directions`. `precision` is what the rest of the row says of those
    values through the combinations that the model leaves out, such as two columns that
    are always equal.
    """

    times: Ints
    starts: Ints
    columns: Ints
    directions: Floats
    precision: Floats
    deviance: float  # The part that no parameter changes.

    @classmethod
    def fill(cls, centred: Floats, scaling: ColumnMap) -> Self | None:
        """Put a first guess in each hole of some rows, in place."""
        missing = np.isnan(centred)
        missing[missing.all(axis=1)] = False
        if not missing.any():
            return None
        centred[missing] = 0
        spreads, identity = scaling.spreads, np.eye(len(scaling.spreads))
        forward, rest = scaling.forward * spreads[:, None], scaling.rest / spreads
        left_out = identity - forward @ (scaling.backward / spreads)
        precision = left_out @ np.linalg.solve(
            rest.T @ rest + DEPENDENT**2 * identity, left_out.T
        )
        times, deviance = np.flatnonzero(missing.any(axis=1)), 0.0
        for time in times:
            holes = np.flatnonzero(missing[time])
            steadied = precision[np.ix_(holes, holes)] + 2 * np.pi * np.eye(len(holes))
            inverse = np.linalg.inv(steadied)
            pull = precision[holes] @ (centred[time] / spreads)
            centred[time, holes] = -spreads[holes] * (inverse @ pull)
            # Only a value that the others leave open is integrated out.
            open_shares = 2 * np.pi * inverse.diagonal()
            deviance -= np.linalg.slogdet(steadied).logabsdet
            deviance -= 2 * open_shares @ np.log(spreads[holes])
        ever = np.flatnonzero(missing.any(axis=0))
        return cls(
            times,
            np.append(0, np.cumsum(missing[times].sum(axis=1))),
            np.nonzero(missing[np.ix_(times, ever)])[1].copy(),
            forward[ever],
            precision[np.ix_(ever, ever)],
            deviance,
        )


def with_stand_ins(y: Floats, regressors: Floats) -> Floats:
    """Fill holes by a static fit plus its own residuals, which keeps every spread.

    Only the scaling of y sees these values.
    """
    filled = y.copy()
    for column in np.flatnonzero(np.isnan(y).any(axis=0)):
        seen = ~np.isnan(y[:, column])
        columns = regressors[:, : (seen.sum() + 1) // 2]
        fitted = columns @ np.linalg.lstsq(columns[seen], y[seen, column])[0]
        residuals = np.resize(y[seen, column] - fitted[seen], np.count_nonzero(~seen))
        filled[~seen, column] = fitted[~seen] + residuals
    return _keeping_ties(filled, np.isnan(y))


def _keeping_ties(filled: Floats, missing: Bools) -> Floats:
    """Move stand-ins so that what is constant in all whole rows is so in every row."""
    is_whole = ~missing.any(axis=1)
    if is_whole.all() or is_whole.sum() <= filled.shape[1] + 1:
        return filled
    sizes = filled.std(axis=0)
    standard = (filled - filled[is_whole].mean(axis=0)) * reciprocal(sizes)
    _, spreads, axes = np.linalg.svd(standard[is_whole], full_matrices=False)
    ties = axes[spreads <= DEPENDENT * spreads[0]]
    for row in np.flatnonzero(~is_whole) if len(ties) else ():
        holes = missing[row]
        involved = np.where(np.abs(ties[:, holes]) > DEPENDENT, ties[:, holes], 0)
        excess = np.linalg.lstsq(involved, ties @ standard[row], DEPENDENT)[0]
        filled[row, holes] -= excess * sizes[holes]
    return filled
