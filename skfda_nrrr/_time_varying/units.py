"""Parameters in the user's units: fitted values out, starting values in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._typing import Floats
from .standardiser import Standardiser
from .start import Starts
from .state_space import Noise, Parameters


@dataclass(frozen=True)
class Units:
    """Maps of the two factors from the model's columns to the user's, and back.

    Times `unit` squared, the drift and the prior are the covariances of the user's
    states with scaling off, and of the standardised ones with it on.
    """

    constant: Floats
    constant_inverse: Floats
    varying: Floats
    varying_inverse: Floats
    unit: float


def units_of(standardiser: Standardiser, model: str) -> Units:
    x, y = standardiser.x, standardiser.y
    alpha, beta = (y.backward.T, y.forward.T), (x.forward, x.backward)
    if model == "A":
        return Units(*beta, *alpha, unit=y.unit)
    return Units(*alpha, *beta, unit=1 / x.unit)


def read_start(
    init: Mapping[str, Any],
    rank: int,
    model: str,
    starts: Starts,
    standardiser: Standardiser,
) -> Parameters:
    """Return the user's starting values, with the static fit for those not given."""
    units, y = units_of(standardiser, model), standardiser.y
    n_responses = len(y.forward)
    shapes = {
        "constant_factor": (len(units.constant), rank),
        "initial_state": (len(units.varying), rank),
        "initial_covariance": (rank, rank),
        "drift_covariance": (rank, rank),
        "noise_covariance": (n_responses, n_responses),
        "exog_coef": (n_responses, len(standardiser.exog)),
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
        noise = noise.diagonal() if standardiser.diagonal else noise
        start = replace(start, noise=Noise.nearest(noise))
    if "exog_coef" in given:
        effects = np.zeros_like(standardiser.baseline)
        to_exog = standardiser.exog
        effects[: to_exog.shape[1]] = np.linalg.lstsq(to_exog, given["exog_coef"].T)[0]
        exog_coef = ((effects - standardiser.baseline) @ y.forward).T
        start = replace(start, exog_coef=exog_coef)
    return _with_walk(start, given, units.unit)


def _with_walk(start: Parameters, given: dict[str, Floats], unit: float) -> Parameters:
    drift, prior = (
        given[key] / unit**2 if key in given else None
        for key in ("drift_covariance", "initial_covariance")
    )
    if start.model == "B" and drift is not None and prior is not None:
        if not np.allclose(drift / drift.trace(), prior / prior.trace(), atol=1e-6):
            raise ValueError(
                "In model B, init['initial_covariance'] must be a multiple of "
                "init['drift_covariance']. Give one of them, or scale one to the other."
            )
    elif start.model == "B":
        shape = next(c for c in (drift, prior, start.prior) if c is not None)
        start = replace(
            start,
            drift=shape * start.drift.trace() / shape.trace(),
            prior=shape * start.prior.trace() / shape.trace(),
        )
    return replace(
        start,
        drift=start.drift if drift is None else drift,
        prior=start.prior if prior is None else prior,
    )


def _read(key: str, value: Any, shape: tuple[int, int]) -> Floats:
    matrix = np.array(value, dtype=np.float64)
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
