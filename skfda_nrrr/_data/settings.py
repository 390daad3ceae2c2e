"""Predictors that a user holds at chosen values."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._core.names import listing
from .design import Design
from .inputs import Input
from .reading import read_curves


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
