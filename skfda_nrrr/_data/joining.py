"""Curves from loose observations and from other curves, and as FData again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from skfda import FDataBasis, FDataGrid, FDataIrregular
from skfda.representation import FData
from skfda.representation.basis import VectorValuedBasis

from .._core.typing import Floats, Ints
from .curves import BasisCurves, Curves, GridCurves, SampledCurves, ScatteredCurves
from .images import OnPlane, join_images
from .quadrature import hull, same_basis

# Irregular curves that fill this share of their common points are a grid with gaps.
_GRID_SHARE = 0.25
# Irregular points are merged into at most this many distinct places.
_N_PLACES = 10**6


def join_curves(parts: Sequence[Curves]) -> Curves:
    """Return the samples of all parts, which may differ in their points and form."""
    first = parts[0]
    for part in parts:
        part.check_variables(first.names)
    common: dict[str, Any] = first.common() | {
        "domain": hull(part.domain for part in parts),
        "sample_names": tuple(name for part in parts for name in part.sample_names),
    }
    if isinstance(first, BasisCurves):
        alike = [
            part.coefficients
            for part in parts
            if isinstance(part, BasisCurves)
            and all(map(same_basis, part.bases, first.bases))
        ]
        if len(alike) == len(parts):
            joined = tuple(map(np.concatenate, zip(*alike, strict=True)))
            return replace(first, **common, coefficients=joined)
    if any(isinstance(part, OnPlane) for part in parts):
        return join_images(parts, common)
    sampled = [part.sampled() for part in parts]
    points = sampled[0].points
    if all(
        isinstance(part, GridCurves) and np.array_equal(part.points, points)
        for part in sampled
    ):
        values = np.concatenate([part.values for part in sampled])
        return GridCurves(**common, points=points, values=values)
    pieces, start = [], 0
    for part in sampled:
        samples, index, values = part.flat()
        pieces.append((samples + start, part.points[index], values))
        start += part.n_samples
    samples, seen, values = map(np.concatenate, zip(*pieces, strict=True))
    return gather(common, samples, *merge_points(seen), values)


def merge_points(seen: Floats, n_places: int = _N_PLACES) -> tuple[Floats, Ints]:
    """Return the distinct points, but for rounding, and each one's place among them."""
    places = np.rint((seen - seen.min()) / (np.ptp(seen) or 1) * n_places)
    _, first, index = np.unique(places, return_index=True, return_inverse=True)
    return seen[first], index


def gather(
    common: dict[str, Any], samples: Ints, points: Floats, index: Ints, values: Floats
) -> SampledCurves:
    """Sort observations, average those at one point, and choose the smaller form."""
    n_samples, n_points = len(common["sample_names"]), len(points)
    cells, cell = np.unique(samples * n_points + index, return_inverse=True)
    sums, counts = np.zeros((2, len(cells), values.shape[1]))
    np.add.at(sums, cell, np.nan_to_num(values))
    np.add.at(counts, cell, ~np.isnan(values))
    means = sums / np.where(counts > 0, counts, np.nan)
    if len(cells) >= _GRID_SHARE * n_samples * n_points:
        grid = np.full((n_samples, n_points, values.shape[1]), np.nan)
        is_sampled = np.zeros((n_samples, n_points), dtype=bool)
        is_sampled.flat[cells] = True
        grid[is_sampled] = means
        return GridCurves(**common, points=points, values=grid, is_sampled=is_sampled)
    starts = np.searchsorted(cells, np.arange(n_samples + 1) * n_points)
    return ScatteredCurves(
        **common, points=points, values=means, starts=starts, index=cells % n_points
    )


def as_fdata(curves: SampledCurves) -> FDataGrid | FDataIrregular:
    keywords = curves.keywords() | {
        "domain_range": curves.domain,
        "interpolation": curves.interpolation,
        "sample_names": curves.sample_names,
    }
    if isinstance(curves, ScatteredCurves):
        points = curves.points[curves.index]
        return FDataIrregular(curves.starts[:-1], points, curves.values, **keywords)
    return FDataGrid(curves.values, curves.points, **keywords)


def side_by_side(parts: list[Any], common: dict[str, Any]) -> FData:
    """Return curves of the same samples and width as the coordinates of one FData."""
    first, width = parts[0], parts[0].n_variables
    if isinstance(first, BasisCurves):
        bases = [basis for part in parts for basis in part.bases]
        keywords = first.keywords() | {"coordinate_names": common["names"]}
        return FDataBasis(
            VectorValuedBasis(bases) if len(bases) > 1 else bases[0],
            np.hstack([matrix for part in parts for matrix in part.coefficients]),
            sample_names=common["sample_names"],
            **keywords,
        )
    if all(
        isinstance(part, GridCurves) and np.array_equal(part.points, first.points)
        for part in parts
    ):
        values = np.concatenate([part.values for part in parts], axis=2)
        return as_fdata(GridCurves(**common, points=first.points, values=values))
    pieces = []
    for k, part in enumerate(parts):
        samples, index, values = part.flat()
        padding = [(0, 0), (k * width, (len(parts) - 1 - k) * width)]
        wide = np.pad(values, padding, constant_values=np.nan)
        pieces.append((samples, part.points[index], wide))
    samples, seen, values = map(np.concatenate, zip(*pieces, strict=True))
    points, index = np.unique(seen, return_inverse=True)
    return as_fdata(gather(common, samples, points, index, values))
