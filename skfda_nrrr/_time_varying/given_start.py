"""Starting values that the user gives."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.numbers import as_floats
from .._core.typing import Floats
from .conditioning import Conditioning
from .parameters import Parameters
from .start import Starts
from .state_space import Noise


def read_start(
    init: Mapping[str, Any],
    rank: int,
    starts: Starts,
    conditioning: Conditioning,
) -> Parameters:
    """Return the user's starting values, with the static fit for those not given."""
    units, y = conditioning.factor_maps, conditioning.y
    n_responses = len(y.forward)
    shapes = {
        "constant_factor": (len(units.constant), rank),
        "initial_state": (len(units.varying), rank),
        "initial_covariance": (rank, rank),
        "drift_covariance": (rank, rank),
        "noise_covariance": (n_responses, n_responses),
        "exog_coef": (n_responses, len(conditioning.baseline.to_exog)),
    }
    if unknown := init.keys() - shapes.keys():
        raise ValueError(
            f"init has the unknown keys {sorted(unknown)}. Use any of {list(shapes)}."
        )
    given = {key: _read(key, value, shapes[key]) for key, value in init.items()}

    start = starts.static(rank)
    if "constant_factor" in given:
        factor = units.constant_inverse @ given["constant_factor"]
        if np.linalg.matrix_rank(factor) < rank:
            raise ValueError(
                f"init['constant_factor'] must have {rank} independent columns."
            )
        start = starts.around(factor)
    if "initial_state" in given:
        state = units.varying_inverse @ given["initial_state"]
        start = replace(start, initial_state=state)
    if "noise_covariance" in given:
        noise = y.forward.T @ given["noise_covariance"] @ y.forward
        noise = noise.diagonal() if conditioning.diagonal else noise
        start = replace(start, noise=Noise.nearest(noise))
    if "exog_coef" in given:
        effects = np.zeros_like(conditioning.baseline.coef)
        to_exog = conditioning.baseline.to_exog
        effects[: to_exog.shape[1]] = np.linalg.lstsq(to_exog, given["exog_coef"].T)[0]
        exog_coef = ((effects - conditioning.baseline.coef) @ y.forward).T
        start = replace(start, exog_coef=exog_coef)
    drift, prior = (
        given[key] / units.unit**2 if key in given else None
        for key in ("drift_covariance", "initial_covariance")
    )
    return start.with_walk(drift, prior)


def _read(key: str, value: Any, shape: tuple[int, int]) -> Floats:
    matrix = as_floats(value, f"init[{key!r}]")
    is_covariance = key.endswith("covariance")
    if is_covariance and matrix.ndim == 0:
        matrix = np.diag(np.full(shape[0], matrix))
    if matrix.shape != shape:
        raise ValueError(f"init[{key!r}] must have shape {shape}, not {matrix.shape}.")
    if not np.isfinite(matrix).all():
        raise ValueError(f"init[{key!r}] has NaN or infinite values.")
    if is_covariance:
        slack = 1e-8 * np.abs(matrix).max()
        symmetric = np.abs(matrix - matrix.T).max() <= slack
        if not symmetric or np.linalg.eigvalsh(matrix)[0] <= -slack:
            raise ValueError(f"init[{key!r}] must be symmetric and positive definite.")
    return matrix
