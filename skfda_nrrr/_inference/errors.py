"""A fit's errors on the observed curves, as `summary()` reports them."""

from collections.abc import Mapping

import numpy as np

from .._core.typing import Floats
from .._data.design import Design
from .._data.differences import explained_share
from .._data.inputs import Input
from .._data.quadrature import length


def error_lines(
    design: Design, cases: Mapping[str, tuple[Input, Floats, Floats]]
) -> dict[str, str]:
    """Describe, under each label, how rows predict responses that have some weights.

    All have one baseline, the mean curve, as `score` has.
    """
    lines = {}
    for label, (y, rows, weights) in cases.items():
        if design.domains:
            (comparison,) = design.compare(y, rows)
            share = 1 - explained_share([comparison], weights)
            squares = comparison.integrate(comparison.errors**2)
            square = np.average(squares.mean(axis=1), weights=weights)
            square /= length(comparison.observed.span)
        else:
            values = y.numbers
            deviations = values - np.average(values, 0, weights)
            square, total = (
                np.average(np.mean(part**2, axis=1), weights=weights)
                for part in (values - rows, deviations)
            )
            share = square / total if total else float(square > 0)
        lines[label] = (
            f"RMSE {np.sqrt(square):.4g}, {share:.1%} of the mean curve's squared "
            f"error (R² = {1 - share:.3f})"
        )
    return lines
