"""Where EM starts: at reduced-rank regressions, or at the user's values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.parameters import as_floats
from .._core.typing import Floats
from .conditioning import Conditioning
from .parameters import Parameters
from .state_space import Noise, Timeline, whitening

_MAX_STRETCHES = 32


class Starts:
    """Starting parameters for any rank.

    The static fit cannot see a direction whose coefficient averages to zero, as one
    that changes sign does. The local start pools the fits of short stretches.
    """

    def __init__(
        self, timeline: Timeline, model: type[Parameters], diagonal: bool
    ) -> None:
        self._model, self._diagonal, self._n_steps = model, diagonal, len(timeline.y)
        rows = timeline.without_gaps()
        self._rows, n = rows, len(rows.y)
        x, y = (
            part - rows.exog @ (rows.exog.T @ part / n) for part in (rows.x, rows.y)
        )
        self._x_whitener = whitening(x.T @ x / n)
        total = Noise.of_errors(y, n, diagonal)
        self._y_root = total.axes * np.sqrt(total.variances)
        x, y = x @ self._x_whitener, y @ total.whitener
        self._static = y.T @ x / n

        # Unlike the static fit, a stretch can use what X shares with the intercept.
        local_whitener = whitening(rows.x.T @ rows.x / n)
        n_stretches = int(np.clip(np.sqrt(n) / 2, 2, _MAX_STRETCHES))
        stretches = zip(
            np.array_split(y, n_stretches),
            np.array_split(rows.x @ local_whitener, n_stretches),
            strict=True,
        )
        local = np.array([left.T @ right / len(left) for left, right in stretches])
        self._static_factor = self._leading(self._static[None], self._x_whitener)
        self._local_factor = self._leading(local, local_whitener)

    def static(self, rank: int) -> Parameters:
        return self.around(self._static_factor[:, :rank])

    def local(self, rank: int) -> Parameters:
        return self.around(self._local_factor[:, :rank])

    def _leading(self, coefficients: Floats, x_whitener: Floats) -> Floats:
        """Return the constant factor that whitened coefficients share, best first."""
        sides = (coefficients, x_whitener), (coefficients.mT, self._y_root)
        coefficients, to_factor = self._model.sides(*sides)[0]
        stacked = coefficients.reshape(-1, coefficients.shape[2])
        return to_factor @ np.linalg.svd(stacked, full_matrices=False)[2].T

    def around(self, factor: Floats) -> Parameters:
        """Return the start that the static fit with this constant factor gives."""
        rows, rank = self._rows, factor.shape[1]
        n, model = len(rows.y), self._model
        white = np.linalg.solve(model.sides(self._x_whitener, self._y_root)[0], factor)
        span = np.linalg.qr(white).Q
        kept = model.sides(self._static, self._static.T)[0] @ span @ span.T
        static = model.sides(kept, kept.T)[0]
        coefficient = self._y_root @ static @ self._x_whitener
        residuals = rows.y - rows.x @ coefficient.T
        exog_coef = residuals.T @ rows.exog / n
        residuals -= rows.exog @ exog_coef.T
        prior = np.eye(rank) * model.prior_size(factor, white, rows) / 2
        return model(
            factor,
            drift=prior / self._n_steps,
            prior=prior,
            initial_state=np.zeros((len(kept), rank)),
            noise=Noise.of_errors(residuals, n, self._diagonal),
            exog_coef=exog_coef,
        )


def read_start(
    init: Mapping[str, Any], rank: int, starts: Starts, conditioning: Conditioning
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
