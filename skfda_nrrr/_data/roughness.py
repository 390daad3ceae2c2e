"""The roughness ∫ (Lf)² under a linear differential operator L, as a sum of squares."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from skfda.misc.operators import LinearDifferentialOperator
from skfda.representation.basis import Basis, BSplineBasis, FiniteElementBasis

from .._core.typing import Floats
from .quadrature import Domain, basis_values, contains, describe, domain_of, gauss_rule

# An operator, as the weight of each derivative: a number or a function.
Operator = Sequence[Any]
SECOND_DERIVATIVE = (0, 0, 1)

# An operator removes a function if it leaves less than this share of its terms' size.
_REMOVED = 1e-12


def read_operator(operator: Any) -> Operator:
    if isinstance(operator, Integral) and int(operator) >= 0:
        operator = LinearDifferentialOperator(operator)
    if not isinstance(operator, LinearDifferentialOperator):
        raise ValueError(
            f"operator is {operator!r}. Give a LinearDifferentialOperator, or the "
            "order of a derivative."
        )
    used = [
        k for k, weight in enumerate(operator.weights) if callable(weight) or weight
    ]
    return operator.weights[: max(used, default=0) + 1]


def highest_derivative(basis: Basis) -> float:
    """Return the last derivative without spikes, which quadrature would miss."""
    if isinstance(basis, BSplineBasis) and basis.n_basis > basis.order:
        return basis.order - 1
    return 1 if isinstance(basis, FiniteElementBasis) else np.inf


def diagonalise(
    basis: Basis, functions: Floats, operator: Operator
) -> tuple[Floats, Floats]:
    """Rotate orthonormal functions so that their images under L are orthogonal too.

    Returns the images' norms, smallest first, and the rotation. `functions` has their
    coefficients in the basis as its columns.
    """
    domain = domain_of(basis)
    nodes, node_weights = gauss_rule([basis], domain)
    terms = [
        (np.sqrt(node_weights) * _weight_values(weight, domain, nodes))[:, None]
        * basis_values(basis, nodes, derivative)
        @ functions
        for derivative, weight in enumerate(operator)
        if callable(weight) or weight or derivative == len(operator) - 1
    ]
    # Decomposing the root, not the penalty matrix, keeps the smallest values accurate.
    _, sizes, rotation = np.linalg.svd(np.sum(terms, axis=0), full_matrices=False)
    sizes[sizes <= _REMOVED * sum(np.linalg.norm(term) for term in terms)] = 0
    return sizes[::-1], rotation[::-1].T


def _weight_values(weight: Any, fitted: Domain, nodes: Floats) -> Floats:
    domain = getattr(weight, "domain_range", [fitted])[0]
    if not contains(domain, fitted):
        raise ValueError(
            f"A weight of the operator is on the domain {describe(domain)}, but the "
            f"curves are on {describe(fitted)}. Define it on theirs."
        )
    values = np.ravel(weight(nodes) if callable(weight) else weight).astype(np.float64)
    if len(values) not in (1, len(nodes)) or not np.isfinite(values).all():
        raise ValueError(
            "Each weight of the operator must be a finite number, or one function "
            "that is finite on the domain."
        )
    return values
