"""What a model of drift can be asked. Rows and results are in the user's units."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from scipy.special import stdtrit

from .._core.parameters import check_level
from .._core.typing import Floats
from .inputs import TimeRows, ValueProbe

KINDS = ("predicted", "filtered", "smoothed")


class OneStep(NamedTuple):
    forecasts: Floats
    # Gives the (times, values) standard deviations of the errors, up to a factor for
    # each value. It is told whether the rows are new to the estimated parameters.
    deviations: Callable[[ValueProbe, bool], Floats]


class Follower(ABC):
    """Fitted parameters, with the state after the rows that were `seen`."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def n_spare(self) -> float:
        """The degrees of freedom that the parameters leave."""

    @abstractmethod
    def after(self, data: TimeRows) -> tuple[Self, OneStep]:
        """Return the model after further rows, and each one's forecast."""

    @abstractmethod
    def predict(self, data: TimeRows) -> Floats:
        """Return the responses that the last state gives."""

    @abstractmethod
    def coefficients(
        self,
        seen: TimeRows,
        kind: str,
        probes: Sequence[Floats],
        time: int | None = None,
    ) -> Floats:
        """Return ``y_probe @ C @ x_probe.T`` for each time, or for one."""

    @abstractmethod
    def coefficient_margins(
        self, seen: TimeRows, kind: str, probes: Sequence[Floats], level: float
    ) -> Floats:
        """Return the half-widths of intervals for `coefficients`."""

    @abstractmethod
    def intercepts(self, seen: TimeRows, kind: str) -> Floats:
        """Return y where all regressors are zero, at each time."""

    @abstractmethod
    def fitted_values(self, seen: TimeRows, kind: str) -> Floats: ...

    @abstractmethod
    def exog_coef(self, seen: TimeRows) -> Floats: ...

    @abstractmethod
    def noise_covariance(self) -> Floats: ...

    def quantile(self, level: float) -> float:
        """Return the number of standard errors in each half of a central interval."""
        check_level(level)
        return float(stdtrit(self.n_spare, (1 + level) / 2))
