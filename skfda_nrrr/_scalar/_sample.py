"""The responses and weights of a training sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from .._curves.curves import Hashes
from .._curves.reading import holds_curves
from .._fitting import read_weights
from .._typing import Floats, Ints

_LEAST_SAMPLES = 3


@dataclass(frozen=True, eq=False)
class Sample:
    """Checked responses with their weights.

    Rows that repeat both predictors and responses are one observation with their
    summed weight. They are left out together, so that none predicts its own copy.
    """

    responses: Floats  # (samples, responses)
    names: tuple[str | None, ...]
    is_table: bool  # Whether y had two dimensions.
    weights: Floats
    observations: Ints  # A number for each row, shared by its repeats.

    @classmethod
    def read(cls, y: Any, sample_weight: ArrayLike | None, keys: Hashes) -> Self:
        """Check y against the predictors, of which `keys` has one fingerprint each."""
        responses = _read_responses(y, len(keys))
        table = responses.reshape(len(keys), -1)
        bits = np.column_stack([keys, table.view(np.uint64)])
        names = [getattr(y, "name", None)] * table.shape[1]
        if isinstance(y, pd.DataFrame):
            names = list(y.columns)
        sample = cls(
            table,
            tuple(None if name is None else str(name) for name in names),
            responses.ndim == 2,
            read_weights(sample_weight, len(keys)),
            np.unique(bits, axis=0, return_inverse=True)[1].ravel(),
        )
        if sample.size < _LEAST_SAMPLES:
            raise ValueError(
                f"There are {sample.size} distinct samples with a positive weight "
                f"(n_samples={len(keys)}). Give at least {_LEAST_SAMPLES}."
            )
        return sample

    @cached_property
    def pooled_weights(self) -> Floats:
        """The weight of each row together with its repeats."""
        totals = np.bincount(self.observations, self.weights).astype(np.float64)
        return totals[self.observations]

    @cached_property
    def size(self) -> int:
        """The number of observations that have a positive weight."""
        return len(np.unique(self.observations[self.weights > 0]))

    def mean(self, values: Floats) -> Any:
        """Return the weighted mean of the rows: exactly their value if they agree."""
        origin = values[np.argmax(self.weights)]
        return origin + self.weights @ (values - origin) / self.weights.sum()


def _read_responses(y: Any, n_samples: int) -> Floats:
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    if holds_curves(y):
        raise ValueError(
            "y holds curves, but this estimator predicts numbers. Use "
            "NestedReducedRankRegression to predict curves."
        )
    try:
        if issparse(y) or np.iscomplexobj(y):
            raise TypeError
        responses = np.array(y, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise ValueError(
            "y must hold real numbers. Convert it, and remove the samples whose "
            "response is missing."
        ) from None
    if (
        responses.ndim not in (1, 2)
        or len(responses) != n_samples
        or not responses.size
    ):
        raise ValueError(
            f"X has {n_samples} samples and y has the shape {responses.shape}. Give "
            "one response for each sample of X."
        )
    faulty = np.argwhere(~np.isfinite(responses))
    if len(faulty):
        raise ValueError(
            f"y is NaN or infinite for sample {faulty[0, 0]}. Remove that sample from "
            "both X and y."
        )
    return responses
