"""Coefficient surfaces as scikit-fda objects, from their low-rank factors."""

from collections.abc import Callable, Hashable, Sequence
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from skfda import FDataBasis

from .._curves import CurveSpace, surfaces
from .._resources import require_memory
from .._typing import Floats
from .encoding import CurveEncoder
from .training import Model

Surfaces = TypeVar("Surfaces")
_LATENT = (None, "x", "y", "both")


def variable_names(names: Sequence[str | None], prefix: str) -> list[str]:
    return [f"{prefix}{k}" if name is None else name for k, name in enumerate(names)]


def latent_names(kind: str, count: int) -> list[str]:
    return [f"latent {kind} {k}" for k in range(count)]


def one_surface(
    encoder: CurveEncoder,
    model: Model,
    response: int | str,
    predictor: int | str,
    latent: str | None,
) -> FDataBasis:
    if latent not in _LATENT:
        raise ValueError(f"latent must be one of {_LATENT}, not {latent!r}.")
    x_factors, y_factor = _factors(encoder, model)
    x_names, y_names = _names(encoder)
    if latent in ("x", "both"):
        require_shared_domain(encoder)
        x_factors = [(model.x_loadings.T * model.x_scale) @ x_factors[0]]
        x_names = latent_names("predictor", model.candidate.x_rank)
    if latent in ("y", "both"):
        y_factor = (model.y_loadings.T / model.y_scale) @ y_factor
        y_names = latent_names("response", model.candidate.y_rank)
    k, j = find(response, y_names, "response"), find(predictor, x_names, "predictor")
    places = [(g, own) for g, x in enumerate(x_factors) for own in range(x.shape[1])]
    group, own = places[j]
    return _surfaces(
        encoder.design.groups[group].space,
        encoder.response.space,
        x_factors[group][:, [own]],
        y_factor[:, [k]],
        _labels(encoder, group, [x_names[j]], [y_names[k]]),
    )


def all_surfaces(
    encoder: CurveEncoder, model: Model
) -> FDataBasis | dict[Hashable, FDataBasis]:
    x_factors, y_factor = _factors(encoder, model)
    singles = [x[:, own] for x in x_factors for own in range(x.shape[1])]

    def make(group: int, own: slice, labels: dict[str, Any]) -> FDataBasis:
        spaces = encoder.design.groups[group].space, encoder.response.space
        return _surfaces(*spaces, np.stack(singles[own], axis=1), y_factor, labels)

    return by_column(encoder, make)


def by_column(
    encoder: CurveEncoder, make: Callable[[int, slice, dict[str, Any]], Surfaces]
) -> Surfaces | dict[Hashable, Surfaces]:
    """Make the surfaces of all predictors or, on several domains, of each column.

    `make` takes the predictors' group, their place among all, and FData's names.
    """
    x_names, y_names = _names(encoder)
    if encoder.shares_domain:
        return make(0, slice(None), _labels(encoder, 0, x_names, y_names))
    made, start = {}, 0
    for index, group in enumerate(encoder.design.groups):
        for column, projection in group.projections.items():
            own = slice(start, start + len(projection.names))
            made[column] = make(
                index, own, _labels(encoder, index, x_names[own], y_names)
            )
            start = own.stop
    return made


def _factors(encoder: CurveEncoder, model: Model) -> tuple[list[Floats], Floats]:
    """Return the (rank, variables, dim) factors: one for each domain of X, and y's."""
    fit = model.linear_map
    return encoder.x_blocks(fit.x_factor), encoder.y_coordinates(fit.y_factor)


def _names(encoder: CurveEncoder) -> tuple[list[str], list[str]]:
    x_names, y_names = encoder.design.names, encoder.response.names
    return variable_names(x_names, "x"), variable_names(y_names, "y")


def _labels(
    encoder: CurveEncoder, group: int, x_names: Sequence[str], y_names: Sequence[str]
) -> dict[str, Any]:
    s, t = encoder.design.groups[group].argument_name, encoder.response.argument_name
    return {
        "sample_names": [f"{k} ~ {j}" for k in y_names for j in x_names],
        "argument_names": (s or "s", t or "t"),
    }


def _surfaces(
    s_space: CurveSpace,
    t_space: CurveSpace,
    x: Floats,
    y: Floats,
    labels: dict[str, Any],
) -> FDataBasis:
    require_memory(
        3 * x[0].size * y[0].size,
        f"Making {x.shape[1] * y.shape[1]:,} surfaces",
        "Take them one at a time, with surface().",
    )
    coordinates = x.transpose(1, 2, 0) @ y.transpose(1, 0, 2)[:, None]
    return surfaces(
        s_space, t_space, coordinates.reshape(-1, s_space.dim, t_space.dim), **labels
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
            "The predictors are on different domains, so there are no latent "
            "predictors. Use the original ones."
        )
