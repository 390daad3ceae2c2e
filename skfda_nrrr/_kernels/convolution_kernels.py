"""Random filters along a curve, pooled so that a shape may lie anywhere."""

import numpy as np

from .._core.jit import kernel
from .._core.typing import Floats, Ints


@kernel
def pooled_convolutions(
    values: Floats, filters: Floats, variables: Ints, levels: Floats, pooled: Floats
) -> None:
    """Set the (samples, filters, 3 + levels) maximum, minimum and spread of each
    filter's output, and its soft shares above that filter's levels.

    `values` is (samples, variables, points), and `levels` (filters, any) with a
    reciprocal width last. The filters take every second point, and do not overhang.
    """
    n_taps, n_levels = filters.shape[1], levels.shape[1] - 1
    size = values.shape[2] - 2 * (n_taps - 1)
    output = np.empty(size)
    for sample in range(len(values)):
        for k in range(len(filters)):
            curve, own = values[sample, variables[k]], pooled[sample, k]
            for t in range(size):
                output[t] = 0.0
            for tap in range(n_taps):
                weight, shifted = filters[k, tap], curve[2 * tap :]
                for t in range(size):
                    output[t] += weight * shifted[t]
            highest, lowest, total, squares = output[0], output[0], 0.0, 0.0
            for t in range(size):
                highest = output[t] if output[t] > highest else highest
                lowest = output[t] if output[t] < lowest else lowest
            for t in range(size):
                total += output[t]
            for t in range(size):
                squares += (output[t] - total / size) ** 2
            own[0], own[1], own[2] = highest, lowest, np.sqrt(squares / size)
            for j in range(n_levels):
                level, gain, share = levels[k, j], levels[k, n_levels], 0.0
                for t in range(size):
                    excess = (output[t] - level) * gain
                    excess = 1.0 if excess > 1.0 else excess
                    share += -1.0 if excess < -1.0 else excess
                own[3 + j] = share / size
