"""Random filters at every scale (Dempster, Petitjean and Webb, 2020).

Each level of a pyramid halves the last, so a scale is a share of the domain, and the
work is that of twice the points.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._core.jit import kernel
from .._core.memory import random_subset
from .._core.scaling import reciprocal
from .._core.typing import Floats, Ints

_TAPS = 9  # As in MiniRocket.
_QUANTILES = np.array([1, 3, 5, 7]) / 8
# These bound the work: filters at a level, and the curves that set their quantiles.
_FILTERS_EACH, _MOST_FILTERS, _FEW_CURVES = 48, 144, 32


@dataclass(frozen=True, eq=False)
class FilterBank:
    """For each level: the taps, and the values that the output is compared with."""

    filters: Sequence[Floats]
    levels: Sequence[Floats]
    inputs: Ints  # The variable of each filter.

    @classmethod
    def fit(cls, values: Floats, is_rough: bool, thinning: int = 1) -> Self:
        """Rough filters ignore a curve's level; smooth ones are sums over stretches.
        `thinning` divides their number.
        """
        n_variables, random = values.shape[2], np.random.default_rng(int(is_rough))
        each = -(-min(_FILTERS_EACH, -(-_MOST_FILTERS // n_variables)) // thinning)
        inputs, filters, levels = np.arange(n_variables).repeat(each), [], []
        for level in _pyramid(random_subset(values, _FEW_CURVES)):
            taps = random.normal(size=(len(inputs), _TAPS))
            if is_rough:
                taps[::2] -= taps[::2].mean(axis=1, keepdims=True)
                taps[1::2] = np.diff(taps[1::2, 1:], prepend=0, append=0)
            else:
                taps[1::2] = taps[1::2].cumsum(axis=1)
            windows = sliding_window_view(level, 2 * _TAPS - 1, axis=2)[..., ::2]
            windows = windows.swapaxes(0, 1).reshape(n_variables, -1, _TAPS)
            windows = windows[:, :: -(-windows.shape[1] // _FEW_CURVES**2)]
            outputs = taps.reshape(n_variables, each, _TAPS) @ windows.mT
            outputs = np.sort(outputs.reshape(len(inputs), -1))
            quantiles = outputs[:, (_QUANTILES * outputs.shape[1]).astype(np.intp)]
            # A share is soft over half a quantile's step, so that it has a slope. Flat
            # curves tie the quantiles, and then about the normal law's step stands in.
            widths = np.maximum(np.ptp(quantiles, axis=1) / 8, outputs.std(axis=1) / 4)
            filters.append(taps)
            levels.append(np.column_stack([quantiles, reciprocal(widths.round(12))]))
        return cls(filters, levels, inputs)

    def __call__(self, values: Floats) -> Floats:
        """Return the (samples, features, variables) pooled outputs."""
        shape = len(self.filters), len(values), len(self.inputs), 3 + len(_QUANTILES)
        pooled, banks = np.empty(shape), (self.filters, self.levels)
        for level, taps, levels, out in zip(
            _pyramid(values), *banks, pooled, strict=True
        ):
            pooled_convolutions(level, taps, self.inputs, levels, out)
        by_variable = pooled.reshape(*shape[:2], values.shape[2], -1)
        return by_variable.transpose(1, 0, 3, 2).reshape(
            len(values), -1, values.shape[2]
        )


def _pyramid(values: Floats) -> Iterator[Floats]:
    """Yield (samples, variables, points) curves, ever smoother and coarser, and held
    level beyond their ends. The first has twice the points, for the filters' stride.
    """
    level = np.repeat(values.mT, 2, axis=2)
    level, margin = (level[..., 1:] + level[..., :-1]) / 2, _TAPS // 2
    while True:
        reach = max(margin, _TAPS - level.shape[2] // 2)
        yield np.ascontiguousarray(
            np.pad(level, [(0, 0), (0, 0), (reach, reach)], "edge")
        )
        if level.shape[2] < 3 * (_TAPS - 1):
            return
        wide = np.pad(level, [(0, 0), (0, 0), (1, 1)], "edge")
        level = ((wide[..., :-2] + wide[..., 2:]) / 4 + level / 2)[..., ::2]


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
            curve, features = values[sample, variables[k]], pooled[sample, k]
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
            features[0] = highest
            features[1] = lowest
            features[2] = np.sqrt(squares / size)
            for j in range(n_levels):
                level, gain, share = levels[k, j], levels[k, n_levels], 0.0
                for t in range(size):
                    excess = (output[t] - level) * gain
                    excess = 1.0 if excess > 1.0 else excess
                    share += -1.0 if excess < -1.0 else excess
                features[3 + j] = share / size
