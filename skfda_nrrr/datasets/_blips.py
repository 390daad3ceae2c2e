"""Curves whose one feature moves along the domain."""

from numbers import Integral
from typing import Any

import numpy as np
from skfda import FDataGrid
from sklearn.utils import check_random_state

from .._core.typing import Floats

_HALF_WIDTH = 0.05


def make_blips(
    n_samples: int = 100,
    *,
    n_points: int = 101,
    curve_noise: float = 0.05,
    noise: float = 0.01,
    random_state: Any = None,
) -> tuple[FDataGrid, Floats]:
    """Simulate curves with one blip each, and the blip's place as the response.

    A curve on [0, 1] is -1 for 0.05 before its place, 1 for 0.05 after it, and 0
    elsewhere. Places are uniform on [0.05, 0.95]. A blip integrates to zero and most
    pairs do not overlap, so the leading principal components say little of the place.
    This is the toy problem of Reiss, Miller, Wu and Hua.

    Parameters
    ----------
    n_samples : int, default=100
    n_points : int, default=101
        The number of even grid points; at least 21, so that no blip falls between them.
    curve_noise, noise : float, default=0.05 and 0.01
        The standard deviations of the Gaussian noise on the curves and the responses.
    random_state : int, RandomState, Generator or None, default=None

    Returns
    -------
    X : FDataGrid
    y : ndarray of shape (n_samples,)

    Examples
    --------
    >>> X, y = make_blips(30, random_state=0)
    >>> X.data_matrix.shape, y.shape
    ((30, 101, 1), (30,))
    """
    for name, count, least in ("n_samples", n_samples, 1), ("n_points", n_points, 21):
        if not isinstance(count, Integral) or count < least:
            raise ValueError(
                f"{name} is {count!r}. Give a whole number from {least} up."
            )
    for name, spread in ("curve_noise", curve_noise), ("noise", noise):
        if not 0 <= spread < np.inf:
            raise ValueError(f"{name} is {spread!r}. Give a number that is 0 or more.")
    random = random_state
    if not isinstance(random, np.random.Generator):
        random = check_random_state(random)
    places = random.uniform(_HALF_WIDTH, 1 - _HALF_WIDTH, n_samples)
    points = np.linspace(0, 1, n_points)
    offsets = points - places[:, None]
    values = np.sign(offsets) * (np.abs(offsets) <= _HALF_WIDTH)
    values += random.normal(0, curve_noise, values.shape)
    X = FDataGrid(values, points, dataset_name="Shifted blips", argument_names=("t",))
    return X, places + random.normal(0, noise, n_samples)
