"""Coefficient surfaces as scikit-fda objects, from their low-rank factors."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from skfda import FDataBasis

from .._curves import surfaces
from .._curves.design import Group
from .._resources import require_memory
from .._typing import Floats
from .encoding import CurveEncoder
from .problem import LinearMap
from .training import Model

_LATENT = (None, "x", "y", "both")


@dataclass(frozen=True, eq=False)
class Side:
    """One side's factor, (rank, variables, dim), and the names of its variables."""

    factor: Floats
    names: Sequence[str]

    def latent(self, loadings: Floats, scale: Floats, kind: str) -> "Side":
        names = latent_names(kind, loadings.shape[1])
        return Side((loadings.T * scale) @ self.factor, names)

    def only(self, index: int) -> "Side":
        return Side(self.factor[:, [index]], [self.names[index]])


def variable_names(names: Sequence[str | None], prefix: str) -> list[str]:
    return [f"{prefix}{k}" if name is None else name for k, name in enumerate(names)]


def latent_names(kind: str, count: int) -> list[str]:
    return [f"latent {kind} {k}" for k in range(count)]


def sides(encoder: CurveEncoder, fit: LinearMap) -> tuple[list[Side], Side]:
    """Return the predictors' side for each domain, and the responses' side."""
    names = iter(variable_names(encoder.design.names, "x"))
    x_sides = [
        Side(block, [next(names) for _ in range(block.shape[1])])
        for block in encoder.x_blocks(fit.x_factor)
    ]
    y_names = variable_names(encoder.response.names, "y")
    return x_sides, Side(encoder.y_coordinates(fit.y_factor), y_names)


def view(
    encoder: CurveEncoder, model: Model, latent: str | None
) -> tuple[list[Side], Side]:
    """Return the sides, with the loadings applied to those that are latent."""
    if latent not in _LATENT:
        raise ValueError(f"latent must be one of {_LATENT}, not {latent!r}.")
    x_sides, y_side = sides(encoder, model.linear_map)
    if latent in ("x", "both"):
        require_shared_domain(encoder)
        x_sides = [x_sides[0].latent(model.x_loadings, model.x_scale, "predictor")]
    if latent in ("y", "both"):
        y_side = y_side.latent(model.y_loadings, 1 / model.y_scale, "response")
    return x_sides, y_side


def one_surface(
    encoder: CurveEncoder,
    model: Model,
    response: int | str,
    predictor: int | str,
    latent: str | None,
) -> FDataBasis:
    x_sides, y_side = view(encoder, model, latent)
    y_side = y_side.only(find(response, y_side.names, "response"))
    places = [(g, k) for g, side in enumerate(x_sides) for k in range(len(side.names))]
    names = [name for side in x_sides for name in side.names]
    group, index = places[find(predictor, names, "predictor")]
    return _surfaces(
        encoder, encoder.design.groups[group], x_sides[group].only(index), y_side
    )


def all_surfaces(
    encoder: CurveEncoder, model: Model
) -> FDataBasis | dict[Hashable, FDataBasis]:
    """Return every surface; for several domains, those of each column apart."""
    x_sides, y_side = view(encoder, model, None)
    if encoder.shares_domain:
        return _surfaces(encoder, encoder.design.groups[0], x_sides[0], y_side)
    by_column = {}
    for group, side in zip(encoder.design.groups, x_sides, strict=True):
        start = 0
        for column, projection in group.projections.items():
            own = slice(start, start + len(projection.names))
            part = Side(side.factor[:, own], side.names[own])
            by_column[column], start = _surfaces(encoder, group, part, y_side), own.stop
    return by_column


def _surfaces(encoder: CurveEncoder, group: Group, x: Side, y: Side) -> FDataBasis:
    require_memory(
        3 * x.factor[0].size * y.factor[0].size,
        f"Making {len(x.names) * len(y.names):,} surfaces",
        "Take them one at a time, with surface().",
    )
    coordinates = x.factor.transpose(1, 2, 0) @ y.factor.transpose(1, 0, 2)[:, None]
    return surfaces(
        group.space,
        encoder.response.space,
        coordinates.reshape(-1, *coordinates.shape[2:]),
        sample_names=[f"{k} ~ {j}" for k in y.names for j in x.names],
        argument_names=(
            group.argument_name or "s",
            encoder.response.argument_name or "t",
        ),
    )


def find(key: object, names: Sequence[str], kind: str) -> int:
    """Return the index of a variable that is given by index or by name."""
    if isinstance(key, Integral) and -len(names) <= int(key) < len(names):
        return int(key) % len(names)
    matches = np.flatnonzero([isinstance(key, str) and name == key for name in names])
    if len(matches) == 1:
        return int(matches[0])
    fault = "names several" if len(matches) else "is not one of the"
    raise ValueError(
        f"{key!r} {fault} {kind}s {list(names)}. Give a name that stands once, or an "
        f"index below {len(names)}."
    )


def require_shared_domain(encoder: CurveEncoder) -> None:
    if not encoder.shares_domain:
        raise ValueError(
            "The predictors are on different domains, so they have no latent "
            "predictors and no common surfaces. Use surface() for each one."
        )
