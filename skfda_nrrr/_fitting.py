"""What the `fit` of every estimator shares."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from ._typing import Floats

Fit = TypeVar("Fit", bound=Callable[..., Any])


def atomic_fit(fit: Fit) -> Fit:
    """Make a fit all or nothing: if it fails, the estimator stays as it was."""

    @functools.wraps(fit)
    def fit_on_draft(self: Any, *args: Any, **kwargs: Any) -> Any:
        draft = copy.copy(self)
        for name in [name for name in vars(draft) if name.endswith("_")]:
            delattr(draft, name)
        fit(draft, *args, **kwargs)
        self.__dict__ = draft.__dict__
        return self

    return cast(Fit, fit_on_draft)


def read_weights(sample_weight: ArrayLike | None, n_samples: int) -> Floats:
    """Return one finite, non-negative weight for each sample."""
    if sample_weight is None:
        return np.ones(n_samples)
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_samples, weights)
    if weights.shape != (n_samples,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but there are {n_samples} "
            "samples. Give one weight for each."
        )
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if bad.size:
        raise ValueError(
            f"sample_weight is {weights[bad[0]]} for sample {bad[0]}. Weights must be "
            "finite and not negative."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Give some a positive weight.")
    return weights


def are_counts(weights: Floats) -> bool:
    """Tell whether all weights are whole numbers, and so count repeated samples."""
    return bool((weights == np.rint(weights)).all())


def as_frequencies(weights: Floats) -> Floats:
    """Return weights that sum to the sample size.

    Whole numbers count repeated samples. Other weights are only relative.
    """
    if are_counts(weights):
        return weights
    return weights * (np.count_nonzero(weights) / weights.sum())
