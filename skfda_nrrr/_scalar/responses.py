"""What a scalar model keeps of its training samples."""

from dataclasses import dataclass
from typing import Self

from .._core.typing import Floats
from .._core.weights import Weights
from .._data.samples import Samples

_LEAST_SAMPLES = 3


@dataclass(frozen=True, eq=False)
class Responses:
    values: Floats  # (samples, responses)
    names: tuple[str | None, ...]
    is_table: bool  # Whether y had two dimensions.
    weights: Weights

    @classmethod
    def of(cls, samples: Samples) -> Self:
        y, weights = samples.y, samples.weights
        if samples.groups is not None:
            weights = weights.in_units(samples.groups)
        if weights.n_units < _LEAST_SAMPLES:
            raise ValueError(
                "The number of samples or groups with a positive weight is "
                f"{weights.n_units} (n_samples={len(y)}). Give at least "
                f"{_LEAST_SAMPLES}."
            )
        names = tuple(None if name is None else str(name) for name in y.scalar_names)
        return cls(y.numbers.copy(), names, y.form in ("frame", "array"), weights)

    @property
    def centred(self) -> Floats:
        return self.values - self.weights.mean(self.values)


def effective_line(weights: Weights) -> dict[str, str]:
    """Return the line of a summary on what samples in units count for."""
    size = weights.effective
    return {"Effective sample size": f"{size:,}"} if size else {}
