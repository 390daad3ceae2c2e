"""The errors of a linear smoother when each sample, or each whole unit, is left out."""

import numpy as np
import pandas as pd

from ..._core.typing import Floats, Ints

_MOST_FLOATS = 2**22
_NO_SLACK = 1e-11


def left_out_residuals(
    residuals: Floats,
    vectors: Floats,
    kept: Floats,
    units: Ints | None,
) -> Floats:
    """Return (fits, ..., samples) residuals, from those of the fits to all samples.

    A fit's hat matrix is ``vectors @ diag(kept[fit]) @ vectors.T``. A sample that
    no other could predict gets infinity.
    """
    if residuals.ndim == 2:
        return left_out_residuals(residuals[:, None], vectors, kept, units)[:, 0]
    if units is None:
        slack = 1 - (kept @ (vectors**2).T)[:, None]
        return np.where(
            slack > _NO_SLACK, residuals / np.maximum(slack, _NO_SLACK), np.inf
        )
    codes = pd.factorize(units)[0]
    sizes, order = np.bincount(codes)[codes], np.argsort(codes, kind="stable")
    result = np.empty_like(residuals)
    for size in np.unique(sizes).tolist():
        members = order[sizes[order] == size].reshape(-1, size)
        basis, own = np.linalg.qr(vectors[members])
        identity = (1 + _NO_SLACK) * np.eye(own.shape[1])
        for fits in np.array_split(
            np.arange(len(kept)), 1 + len(kept) * own.size // _MOST_FLOATS
        ):
            given = residuals.mT[fits][:, members]
            turned = basis.mT @ given
            slack = identity - (own * kept[fits, None, None]) @ own.mT
            change = np.linalg.solve(slack, turned) - turned
            result.mT[fits[:, None, None], members] = given + basis @ change
    return result
