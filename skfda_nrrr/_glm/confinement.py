"""What it costs the pointwise terms that the surfaces lie in the responses' basis.

Profiled out at each point, the surfaces' coefficients b(t) are free. A smooth curve's
concurrent term may then be huge, as b(t) takes most of it back. In a basis it cannot.
For the projection Q on all that the basis lacks, the joint criterion therefore adds

    Σ_j information_j |Q b_j|²

over the features j, and b is linear in the pointwise terms.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import eye_array
from scipy.sparse.linalg import LinearOperator, cg

from .._core.typing import Floats
from .sections import PointDesign

_TOLERANCE = 1e-4  # Of conjugate gradients.


class Confinement(NamedTuple):
    basis: Floats  # (grid, dim), orthonormal.
    splines: Any  # (grid, positions along t): from coefficients to values.
    y: Floats  # (positions, features): the root of the information times b, at θ = 0.
    x: Floats  # (sections, size, their size): what a unit of each θ takes from that.

    @classmethod
    def of(cls, design: PointDesign, on_nuisance: Floats, information: Floats) -> Self:
        """Take those of `Profiled`. Each point gets the mean information."""
        assert design.basis is not None
        observed, n_positions = design.observed, design.coef_shape[0]
        splines = eye_array(n_positions)
        if observed.n_splines > 1:
            splines = observed.splines_on_grid(slice(None))
        sizes = information.reshape(n_positions, -1).sum(axis=0) / (splines**2).sum()
        on_nuisance *= np.tile(np.sqrt(sizes), observed.n_splines)
        y = on_nuisance[:, 0].reshape(n_positions, -1)
        return cls(design.basis, splines, y, on_nuisance[:, 1:])

    def change(self, coef: Floats, solve: Callable[[Floats], Floats]) -> Floats:
        """Return the step from the profiled minimum to the joint one, given a solver of
        the profiled equations. It solves for what the step leaves of Q b.
        """

        def beyond(b: Floats) -> Floats:
            values = self.splines @ b
            return np.ravel(values - self.basis @ (self.basis.T @ values))

        def taken(coef: Floats) -> Floats:
            return (coef.reshape(len(self.x), 1, -1) @ self.x).reshape(self.y.shape)

        def step(rest: Floats) -> Floats:
            b = self.splines.T @ rest.reshape(len(self.basis), -1)
            return solve((self.x @ b.reshape(len(self.x), -1, 1)).reshape(coef.shape))

        right = beyond(self.y - taken(coef))
        operator = LinearOperator(
            (right.size,) * 2, lambda v: v + beyond(taken(step(v))), dtype=np.float64
        )
        return step(cg(operator, right, rtol=_TOLERANCE)[0])
