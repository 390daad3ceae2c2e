"""A fit's errors on the observed responses, as `summary()` reports them."""

from collections.abc import Mapping

import numpy as np

from .._core.typing import Floats
from .._data.differences import Comparison, explained_share
from .._data.quadrature import length


def error_lines(
    cases: Mapping[str, tuple[Comparison | tuple[Floats, Floats], Floats]],
) -> dict[str, str]:
    """Describe, under each label, weighted curves or (observed, predicted) rows.

    All have one baseline, the mean curve, as `score` has.
    """
    lines = {}
    for label, (compared, weights) in cases.items():
        if isinstance(compared, Comparison):
            share = 1 - explained_share([compared], weights)
            squares = compared.integrate(compared.errors**2).mean(axis=1)
            square = np.average(squares, weights=weights) / length(
                compared.observed.span
            )
        else:
            values, predicted = compared
            square, total = (
                np.average(np.mean((values - own) ** 2, axis=1), weights=weights)
                for own in (predicted, np.average(values, 0, weights))
            )
            share = square / total if total else float(square > 0)
        lines[label] = (
            f"RMSE {np.sqrt(square):.4g}, {share:.1%} of the mean curve's squared "
            f"error (R² = {1 - share:.3f})"
        )
    return lines
