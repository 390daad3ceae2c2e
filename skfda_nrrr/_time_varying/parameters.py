"""The parameters of one model of one rank, and what models A and B each supply."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self, TypeVar

import numpy as np

from .._core.typing import Floats
from .state_space import Bank, Noise, Smoothed, Timeline, matrix_power

Thing = TypeVar("Thing")

# Pulls a factor towards its last value, so that a vanishing column leaves it defined.
DAMPING = 1e-12


@dataclass(frozen=True)
class Evidence:
    """What the data say of the covariance of `count` independent Gaussian vectors.

    Half of ``scores - information`` is the gradient of the log-likelihood.
    """

    covariance: Floats
    scores: Floats
    information: Floats
    count: int

    def expected_square(self) -> Floats:
        """Return the mean outer product of the vectors, given the data."""
        change = self.covariance @ (self.scores - self.information) @ self.covariance
        return self.covariance + (change + change.T) / (2 * self.count)

    def balanced(self) -> Floats:
        """Return the covariance that maximises a tangent bound on the likelihood.

        It is R G R, for the present covariance's root R and the solution G of
        ``G (R information R) G = R scores R``.
        """
        root = matrix_power(self.covariance, 0.5)
        information, score = root @ self.information @ root, root @ self.scores @ root
        # With this, a direction of which the data say nothing keeps its variance.
        inertia = np.eye(len(root)) * (1e-7 * (information + score).trace() + 1e-9)
        metric = matrix_power(information + inertia, 0.5)
        middle = matrix_power(metric @ (score + inertia) @ metric, 0.25)
        half = root @ np.linalg.solve(metric, middle)
        return half @ half.T

    def growth(self) -> float:
        """Return the multiple of the covariance that maximises the same bound."""
        information = abs(np.vdot(self.covariance, self.information))
        score = abs(np.vdot(self.covariance, self.scores))
        return float(np.sqrt((score + 1e-9) / (information + 1e-9)))


@dataclass(frozen=True)
class Parameters(ABC):
    """`factor` is the constant one: β in model A, α in model B. The rows of the other
    start at `initial_state` with covariance `prior`, and take steps with covariance
    `drift`.
    """

    name: ClassVar[str]
    extra_rows: ClassVar[int]  # What a full Ω needs, beyond two for each response.
    needs_state_covariances: ClassVar[bool]  # For `regressed`.

    factor: Floats
    drift: Floats
    prior: Floats
    initial_state: Floats
    noise: Noise
    exog_coef: Floats

    @property
    def rank(self) -> int:
        return int(self.factor.shape[1])

    @staticmethod
    @abstractmethod
    def sides(of_x: Thing, of_y: Thing) -> tuple[Thing, Thing]:
        """Return what belongs to the constant factor, then to the varying one."""

    @staticmethod
    @abstractmethod
    def n_floats(rank: int, rows: Timeline) -> float:
        """Return the memory that a step of EM takes."""

    @staticmethod
    @abstractmethod
    def prior_size(factor: Floats, white: Floats, rows: Timeline) -> float:
        """Return the states' variance at which they would explain all of y."""

    @property
    @abstractmethod
    def n_prior_parameters(self) -> int: ...

    @abstractmethod
    def split(self) -> Bank:
        """Return the independent filters that together are exactly the model's."""

    @abstractmethod
    def as_factor(self, bank: Bank, means: Floats) -> Floats:
        """Return (m, n, k) states as the (n, rows, rank) varying factor."""

    @abstractmethod
    def factor_covariances(
        self, bank: Bank, to_user: Floats, covariances: Floats
    ) -> Floats:
        """Return the (n, rows, rank, rows, rank) covariances of that factor."""

    @abstractmethod
    def factor_regression(self, x: Floats, states: Floats) -> tuple[Floats, Floats]:
        """Return the regressors whose coefficient the constant factor is, and the
        root of the covariance of its rows' errors.
        """

    @abstractmethod
    def evidence(
        self, bank: Bank, covariance: Floats, scores: Floats, information: Floats
    ) -> Evidence:
        """Pool the filters' evidence on the drift, or on the prior."""

    @abstractmethod
    def regressed(self, bank: Bank, rows: Timeline, smoothed: Smoothed) -> Self:
        """Update the constant factor, Γ and Ω."""

    @abstractmethod
    def plain_walk(self, drift: Evidence, prior: Evidence) -> Self:
        """Give the walk's covariances their EM update."""

    @abstractmethod
    def bold_walk(self, drift: Evidence, prior: Evidence) -> Self:
        """Update them from a tighter bound, the log-determinant's tangent."""

    @abstractmethod
    def with_walk(self, drift: Floats | None, prior: Floats | None) -> Self:
        """Take the user's covariances, where given."""

    def rounded(self) -> Self:
        """Return the same model, in its best-conditioned form."""
        return self
