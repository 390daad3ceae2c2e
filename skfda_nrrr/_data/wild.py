"""Values so far from all others that they would decide a fit, such as a -9999."""

import contextlib
import os
import sys
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._core.typing import Floats, Ints
from .checks import Locator
from .inputs import Input

_TAIL = 20  # So many of the next largest values tell how heavy the tail is.
_KEPT = 64
_FALSE_ALARM = 1e-3  # How often a heavy tail leaves as wide a gap by chance.
# The ratio to the next largest deviation that is always tame, and always wild.
_TAME, _WILD = 4.0, 50.0
_LEAST_SHARE = 0.25  # Of the variable's variance.
_MOST_WILD = 0.05  # Of the samples. More are a population, not a fault.
_CENTRE_SAMPLES = 101

Key = tuple[str, Hashable]  # An input's label, and a column of it.
Centres = Mapping[Key, tuple[Floats | None, Floats]]  # Points, and medians at them.


@dataclass(frozen=True, eq=False)
class Extremes:
    """Each variable's most deviant samples. Arrays are (samples, variables)."""

    locator: Locator
    samples: Ints
    sizes: Floats  # A sample's largest deviation from the median curve.
    squares: Floats  # The sum of its squared deviations.
    values: Floats
    points: Floats  # NaN where the value has none.
    total: Floats  # Of all samples' squares.

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        names = "samples", "sizes", "squares", "values", "points"
        arrays = [np.concatenate([getattr(p, name) for p in parts]) for name in names]
        order = np.argsort(-arrays[1], axis=0, kind="stable")[:_KEPT]
        kept: Any = (np.take_along_axis(array, order, axis=0) for array in arrays)
        total = np.sum([part.total for part in parts], axis=0)
        return replace(parts[0], **dict(zip(names, kept, strict=True)), total=total)

    def wild(self, n_samples: int) -> Iterator[tuple[Ints, Floats, str]]:
        """Yield wild samples, the factors that tame their weights, and a report."""
        if len(self.sizes) < 5:
            return
        for k in np.flatnonzero(self.sizes[0] > _TAME * self.sizes[-1]).tolist():
            sizes = self.sizes[:, k]
            limit = _limit(np.unique(sizes[sizes > 0])[::-1], n_samples)
            is_wild = sizes > limit
            if self.squares[is_wild, k].sum() > _LEAST_SHARE * self.total[k]:
                samples, point = self.samples[is_wild, k], self.points[0, k]
                at = "" if np.isnan(point) else f" at the point {point:.6g}"
                fault = f"has the value {self.values[0, k]:.6g}{at}"
                report = self.locator.describe(samples[0], k, fault, len(samples) - 1)
                # A square would still let it count as much as the largest tame value.
                yield samples, (limit / sizes[is_wild]) ** 4, report


def centres(inputs: Sequence[Input], used: Ints) -> Centres:
    few = used[:: -(-len(used) // _CENTRE_SAMPLES)]
    found = {}
    for one in inputs:
        for key, _, points, values in _tables(one.take(few)):
            shared = points is not None and points.ndim == 1
            if points is not None and not shared:
                values = values.reshape(-1, 1, values.shape[2])
            found[key] = points if shared else None, _median(values)
    return found


def extremes(
    inputs: Sequence[Input], weights: Floats, centres: Centres, start: int | None = None
) -> dict[Key, Extremes]:
    """Measure all samples, or a chunk of them that begins at `start`."""
    found = {}
    for one in inputs:
        for key, locator, points, values in _tables(one):
            known, centre = centres[key]
            if known is not None and points is not None:
                centre = centre[np.searchsorted((known[1:] + known[:-1]) / 2, points)]
            sizes = np.abs(values - centre)
            np.fmax(sizes, 0, out=sizes)
            sizes[weights == 0] = 0
            largest, squares = sizes.max(axis=1), np.einsum("ijk,ijk->ik", sizes, sizes)
            top = np.argsort(-largest, axis=0, kind="stable")[:_KEPT]
            variables = np.arange(top.shape[1])
            places = sizes[top, :, variables].argmax(axis=2)
            at = np.broadcast_to(np.nan if points is None else points, values.shape[:2])
            found[key] = Extremes(
                locator if start is None else replace(locator, samples=None),
                top + (start or 0),
                largest[top, variables],
                squares[top, variables],
                values[top, places, variables],
                at[top, places],
                squares.sum(axis=0),
            )
    return found


def taming_factors(
    found: Mapping[Key, Extremes], n_samples: int, n_used: int
) -> Floats:
    """Return what each weight is multiplied by, and warn of those that are not 1."""
    factors = np.ones(n_samples)
    for own in found.values():
        for samples, shares, report in own.wild(n_used):
            factors[samples] = np.minimum(factors[samples], shares)
            _warn(
                f"{report}. That is so far from all other values that it would decide "
                f"the fit, so the sample counts for next to nothing. If it is a fault "
                "or a code for 'missing', replace it with NaN. If it is real, "
                "transform the variable."
            )
    return factors


def _limit(sizes: Floats, n_samples: int) -> float:
    """Return the largest tame one of some falling sizes."""
    gaps = -np.diff(np.log(sizes))
    most = min(max(1, int(_MOST_WILD * n_samples)), len(gaps) - 3)
    if (wide := np.flatnonzero(gaps[: max(most, 0)] > np.log(_WILD))).size:
        return float(sizes[wide[-1] + 1])
    # In a power-law tail, gap j times j is exponential, and its mean is the index.
    tail = (gaps * np.arange(1, len(sizes)))[1 : 1 + min(_TAIL, n_samples // 2)]
    if len(tail) < 3:
        return np.inf
    usual = tail.sum() * (_FALSE_ALARM ** (-1 / len(tail)) - 1)
    return float(sizes[1]) if gaps[0] > max(usual, np.log(_TAME)) else np.inf


_NUMBERS = object  # Stands for an input's scalar columns, and survives a pickle.


def _tables(one: Input) -> Iterator[tuple[Key, Locator, Floats | None, Floats]]:
    """Yield points, and the (samples, points, variables) values at them."""
    values, locator = one.located_numbers()
    if values.size:
        yield (one.label, _NUMBERS), locator, None, values
    for column, curves in one.curves.items():
        sampled = curves.sampled(0)
        points, values = sampled.padded(sampled.values)
        is_curve = len(curves.arguments) == 1
        yield (one.label, column), curves.locator, points if is_curve else None, values


def _median(values: Floats) -> Floats:
    """Return the lower median over the first axis, or NaN where there is no value."""
    middle = (np.count_nonzero(~np.isnan(values), axis=0, keepdims=True) - 1) // 2
    return np.take_along_axis(np.sort(values, axis=0), middle, axis=0)[0]


def _warn(message: str) -> None:
    """Warn at the first line outside this package."""
    frame, level = sys._getframe(), 1
    inside = str(Path(__file__).parents[1]) + os.sep, contextlib.__file__
    while frame.f_back and frame.f_code.co_filename.startswith(inside):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
