"""The updates of a covariance that a pass of the smoother suggests."""

from dataclasses import dataclass

import numpy as np

from .._core.typing import Floats
from .state_space import matrix_power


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
        supply, demand = root @ self.information @ root, root @ self.scores @ root
        # With this, a direction of which the data say nothing keeps its variance.
        inertia = np.eye(len(root)) * (1e-7 * (supply + demand).trace() + 1e-9)
        metric = matrix_power(supply + inertia, 0.5)
        middle = matrix_power(metric @ (demand + inertia) @ metric, 0.25)
        half = root @ np.linalg.solve(metric, middle)
        return half @ half.T

    def growth(self) -> float:
        """Return the multiple of the covariance that maximises the same bound."""
        supply = abs(np.vdot(self.covariance, self.information))
        demand = abs(np.vdot(self.covariance, self.scores))
        return float(np.sqrt((demand + 1e-9) / (supply + 1e-9)))
