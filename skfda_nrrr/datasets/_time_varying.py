"""Series whose reduced-rank coefficient changes over time."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch, check_array, check_random_state

from .._core.typing import Floats

_DRIFTS = ("constant", "smooth", "random_walk", "break")
# An autoregression's coefficient is held to this spectral norm, so it cannot explode.
_LARGEST_GAIN = 0.99


def make_time_varying_regression(
    n_samples: int = 100,
    *,
    n_predictors: int = 5,
    n_responses: int = 5,
    rank: int = 2,
    model: Literal["A", "B"] = "A",
    drift: Literal["constant", "smooth", "random_walk", "break"] = "break",
    break_at: int | None = None,
    X: ArrayLike | None = None,
    autoregressive: bool = False,
    signal: float = 1.0,
    noise: float | ArrayLike = 1.0,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[Floats, Floats, Bunch]:
    """Simulate ``y[t] = C[t] @ X[t] + noise`` with a changing coefficient of low rank.

    The constant factor and the first value of the varying one are random matrices
    with orthonormal columns.

    Parameters
    ----------
    n_samples : int, default=100
        The number of times.
    n_predictors, n_responses : int, default=5
        The numbers of columns of X and y.
    rank : int, default=2
        The rank of the coefficient.
    model : {"A", "B"}, default="A"
        ``C[t] = α[t] @ β.T`` or ``C[t] = α @ β[t].T``.
    drift : {"constant", "smooth", "random_walk", "break"}, default="break"
        The varying factor stays, moves in a straight line to a second random value,
        walks at random about as far, or jumps to that value.
    break_at : int, optional
        The first row after the break. The default is the middle one.
    X : array-like of shape (n_samples, n_predictors), optional
        The predictors, whose shape replaces those two numbers. The default is
        standard normal.
    autoregressive : bool, default=False
        Make ``X[t] = y[t - 1]``, with `n_responses` columns. Wherever the coefficient's
        spectral norm would pass 0.99, it is scaled down to that.
    signal : float, default=1.0
        The multiplier of the varying factor.
    noise : float or array-like of shape (n_responses, n_responses), default=1.0
        The standard deviation of the Gaussian errors, or their covariance.
    random_state : int, RandomState or None, default=None
        The seed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_predictors)
    y : ndarray of shape (n_samples, n_responses)
    truth : Bunch
        ``coefficients`` (n_samples, n_responses, n_predictors), ``states``,
        ``constant_factor``, ``noise_covariance`` and ``rank`` are laid out as a fitted
        model's. ``signal`` is ``y`` without its errors.

    Examples
    --------
    >>> X, y, truth = make_time_varying_regression(autoregressive=True, random_state=0)
    >>> bool((X[1:] == y[:-1]).all()), truth.coefficients.shape
    (True, (100, 5, 5))
    """
    if X is not None and autoregressive:
        raise ValueError("An autoregression makes its own predictors. Leave out X.")
    x = None if X is None else check_array(X, dtype=np.float64, copy=True)
    if x is not None:
        n_samples, n_predictors = x.shape
    elif autoregressive:
        n_predictors = n_responses
    break_at = n_samples // 2 if break_at is None else break_at
    if model not in ("A", "B"):
        raise ValueError(f"model must be 'A' or 'B', not {model!r}.")
    if drift not in _DRIFTS:
        raise ValueError(f"drift must be one of {list(_DRIFTS)}, not {drift!r}.")
    if not 1 <= rank <= (limit := min(n_predictors, n_responses)):
        raise ValueError(f"rank must be from 1 to {limit}, not {rank}.")
    if not 0 <= break_at < n_samples:
        raise ValueError(
            f"break_at must be one of the {n_samples} rows, not {break_at}."
        )
    root = _noise_root(noise, n_responses)

    random = check_random_state(random_state)
    n_varying, n_constant = (n_responses, n_predictors)[:: 1 if model == "A" else -1]
    constant = _orthonormal(random, n_constant, rank)
    states = signal * _path(random, drift, (n_samples, n_varying, rank), break_at)
    if autoregressive:
        gains = np.linalg.norm(states, ord=2, axis=(1, 2), keepdims=True)
        states *= _LARGEST_GAIN / np.maximum(gains, _LARGEST_GAIN)
    coefficients = states @ constant.T
    if model == "B":
        coefficients = np.ascontiguousarray(coefficients.transpose(0, 2, 1))

    errors = random.standard_normal((n_samples, n_responses)) @ root.T
    if autoregressive:
        series = np.concatenate([[root @ random.standard_normal(n_responses)], errors])
        for t, coefficient in enumerate(coefficients):
            series[t + 1] += coefficient @ series[t]
        x, y = series[:-1].copy(), series[1:]
    else:
        x = random.standard_normal((n_samples, n_predictors)) if x is None else x
        y = np.einsum("tpq,tq->tp", coefficients, x) + errors
    truth = Bunch(
        coefficients=coefficients,
        states=states,
        constant_factor=constant,
        noise_covariance=root @ root.T,
        rank=rank,
        signal=y - errors,
    )
    return x, y, truth


def _noise_root(noise: float | ArrayLike, n_responses: int) -> Floats:
    values = np.asarray(noise, dtype=np.float64)
    if values.ndim == 0 and values >= 0:
        return values * np.eye(n_responses)
    if values.shape != (n_responses, n_responses):
        raise ValueError(
            f"noise must be a standard deviation, or a {n_responses} by {n_responses} "
            "covariance matrix."
        )
    return np.asarray(np.linalg.cholesky(values), dtype=np.float64)


def _orthonormal(random: np.random.RandomState, n_rows: int, rank: int) -> Floats:
    """Return uniformly distributed orthonormal columns."""
    columns, triangle = np.linalg.qr(random.standard_normal((n_rows, rank)))
    return columns * np.sign(triangle.diagonal())


def _path(
    random: np.random.RandomState,
    drift: str,
    shape: tuple[int, int, int],
    break_at: int,
) -> Floats:
    n_samples, n_rows, rank = shape
    first, last = (_orthonormal(random, n_rows, rank) for _ in range(2))
    if drift == "random_walk":
        steps = random.normal(0, np.sqrt(2 / (n_samples * n_rows)), shape)
        return first + np.cumsum(steps, axis=0)
    progress = {
        "constant": np.zeros(n_samples),
        "smooth": np.linspace(0, 1, n_samples),
        "break": np.arange(n_samples) >= break_at,
    }[drift]
    return first + np.multiply.outer(progress, last - first)
