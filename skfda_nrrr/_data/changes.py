"""Predictors that a user changes, as in "two degrees warmer", or holds at a value."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from .._core.names import find, listing
from .._core.parameters import as_floats
from .._core.typing import Floats
from .blocks import Block
from .curves import BasisCurves, Curves
from .design import Design
from .filling import interpolate
from .images import OnPlane, n_points
from .inputs import Input
from .quadrature import contains, describe
from .reading import holds_curves, read_curves


@dataclass(frozen=True, eq=False)
class Change:
    """What is added to some variables: numbers, or one coordinate of some curves."""

    design: Design
    parts: dict[int, Floats | tuple[Curves, int]]
    n_samples: int

    @classmethod
    def read(cls, change: Any, design: Design) -> Self:
        """Take curves like X's, a number for all curves, or either by name."""
        given: list[tuple[list[int], Any]]
        if isinstance(change, Mapping | pd.DataFrame):
            given = [(design.places(key, "predictor"), v) for key, v in change.items()]
        elif holds_curves(change) or isinstance(change, Real):
            given = [(list(range(len(design.curve_names or design.names))), change)]
        else:
            raise TypeError(
                "change must be curves like those of X, a number, or a dict or "
                f"DataFrame of either by predictor, not {type(change).__name__}."
            )
        parts: dict[int, Any] = {}
        for places, value in given:
            parts |= _read_part(value, places, design)
        sizes = {
            p[0].n_samples if isinstance(p, tuple) else len(p) for p in parts.values()
        }
        if len(sizes - {1}) > 1 or not sizes:
            raise ValueError(
                "Give each predictor in change one sample, or equally many."
            )
        return cls(design, parts, max(sizes))

    def at(self, variable: int, points: Floats) -> Floats:
        """Return the (samples, points) change of one variable."""
        part = self.parts.get(variable, np.zeros(1))
        if not isinstance(part, tuple):
            values = part[:, None]
        elif isinstance(curves := part[0], OnPlane):
            values = curves.on_axes(tuple(points)).values[..., part[1]]
        elif isinstance(curves, BasisCurves):
            values = curves.on_grid(points).values[..., part[1]]
        else:
            sampled = curves.sampled()
            values = interpolate(
                sampled.points, sampled.values[..., part[1]], points, axis=1
            )
        return np.broadcast_to(values, (self.n_samples, n_points(points)))

    def rows(self) -> Floats:
        """Return the change of the design's matrix."""
        singles = [
            single for block in self.design.blocks for single in block.by_variable()
        ]
        return np.hstack(
            [self._coordinates(k, single) for k, single in enumerate(singles)]
        )

    def _coordinates(self, variable: int, block: Block) -> Floats:
        if not block.projections:
            return self.at(variable, np.zeros(1))
        points, solver = block.projection.least_squares()
        return self.at(variable, points) @ solver


def _read_part(value: Any, places: list[int], design: Design) -> dict[int, Any]:
    if not holds_curves(value):
        numbers = as_floats(value, "change").ravel()
        if not np.isfinite(numbers).all():
            raise ValueError("change must be finite.")
        return dict.fromkeys(places, numbers)
    curves = read_curves(value, "change", images=True)
    names = [design.names[k] for k in places]
    if curves.n_variables != len(places):
        raise ValueError(
            f"change has {curves.n_variables} variables (coordinates) for the "
            f"predictors {names}. Give one for each, or a dict by predictor."
        )
    if len(places) > 1 and set(curves.names) == set(names):
        places = [places[find(name, names, "predictor")] for name in curves.names]
    for place in places:
        block, name = design.variable(place, "predictor"), design.names[place]
        if not block.projections:
            raise ValueError(f"{name!r} is a scalar, so its change must be a number.")
        if len(curves.arguments) > 1 or len(block.space.factors) > 1:
            like = block.projection.like
            block.projection.check(replace(curves, names=(None,) * like.n_variables))
            continue
        whole = curves.sampled().values
        if (
            whole.ndim < 3
            or np.isnan(whole).any()
            or not contains(curves.span, block.space.domain)
        ):
            raise ValueError(
                f"The change of {name!r} must be on a grid or in a basis, without "
                f"gaps, and cover {describe(block.space.domain)}."
            )
    return {place: (curves, k) for k, place in enumerate(places)}


def at_settings(
    design: Design, sample: Input, settings: Mapping[Hashable, Any]
) -> tuple[Input, list[int]]:
    """Return one sample with some columns replaced, and the variables of those."""
    if not isinstance(settings, Mapping):
        raise TypeError(
            f"Settings are a dict such as {{'pace': 'fast'}}, not {settings!r}."
        )
    scalars, curves = sample.scalars.copy(), dict(sample.curves)
    variables: list[int] = []
    columns = {c: c for c in (*curves, *scalars)}
    if sample.form != "frame":  # The predictors go by their default names.
        columns = dict(zip(design.names, columns, strict=False))
    for key, value in settings.items():
        if key not in columns:
            raise ValueError(
                f"{key!r} is not among the fixed terms' predictors "
                f"({listing(list(columns))}). For a level of a random term, use "
                "predict or group_curves."
            )
        if (column := columns[key]) in curves:
            curves[column] = _one_curve(design, column, value)
        elif column in sample.categorical:
            scalars[column] = pd.Categorical([_level(design, column, value)])
        elif isinstance(value, Real | np.bool_) and np.isfinite(float(value)):
            scalars[column] = float(value)
        else:
            raise ValueError(f"{key!r} holds numbers. Set it to one, not to {value!r}.")
        variables += (
            range(len(design.names))
            if column is None
            else design.places(key, "predictor")
        )
    return replace(sample, scalars=scalars, curves=curves), variables


def _level(design: Design, column: Hashable, value: Any) -> Any:
    levels = design.covariates.levels[column]
    if not pd.api.types.is_scalar(value) or value not in levels:
        raise ValueError(
            f"{column!r} has no level {value!r}. Use one of {levels.tolist()}."
        )
    return value


def _one_curve(design: Design, column: Hashable, value: Any) -> Any:
    if isinstance(value, Real):
        projection = design.projections[column]
        shape = 1, len(projection.points), len(projection.like.names)
        value = projection.on_grid(
            np.full(shape, float(value)), projection.points, None
        )
    curves = read_curves(value, f"The setting of {column!r}", False, False)
    if curves.n_samples != 1:
        raise ValueError(f"Set {column!r} to one curve, not to {curves.n_samples}.")
    return curves
