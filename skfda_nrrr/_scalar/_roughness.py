"""The penalty ∫ (Lβ)² of a linear differential operator, as a ridge."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from skfda.misc.operators import LinearDifferentialOperator
from skfda.representation.basis import Basis, BSplineBasis

from .._curves import CurveSpace
from .._curves.quadrature import contains, describe
from .._typing import Floats

# An operator removes a function if it leaves less than this share of its terms' size.
_REMOVED = 1e-12


def read_operators(
    operator: Any, columns: Iterable[Hashable]
) -> dict[Hashable, LinearDifferentialOperator]:
    """Return the operator of each column of curves."""
    columns = list(columns)
    given = (
        operator if isinstance(operator, Mapping) else dict.fromkeys(columns, operator)
    )
    if odd := given.keys() - columns:
        raise ValueError(
            f"operator names {sorted(odd, key=str)}, which are not columns of curves "
            "in X. Use the names of such columns."
        )
    return {column: _read_operator(given.get(column)) for column in columns}


def _read_operator(operator: Any) -> LinearDifferentialOperator:
    if isinstance(operator, LinearDifferentialOperator):
        return operator
    if operator is None or (isinstance(operator, Integral) and int(operator) >= 0):
        return LinearDifferentialOperator(2 if operator is None else operator)
    raise ValueError(
        f"operator is {operator!r}. Give a LinearDifferentialOperator, or the order of "
        "a derivative."
    )


def order_of(operator: LinearDifferentialOperator) -> int:
    """Return the highest derivative that an operator takes."""
    weights = enumerate(operator.weights)
    return max((k for k, weight in weights if callable(weight) or weight), default=0)


def is_too_rough(basis: Basis, order: int) -> bool:
    """Tell whether a spline's derivative has spikes, which quadrature would miss."""
    is_piecewise = isinstance(basis, BSplineBasis) and basis.n_basis > basis.order
    return is_piecewise and basis.order <= order


def split_by_penalty(
    space: CurveSpace, operator: LinearDifferentialOperator
) -> tuple[Floats, Floats]:
    """Return coordinates F and P such that the penalty of F a + P b is |b|²."""
    order = order_of(operator)
    if is_too_rough(space.basis, order):
        raise ValueError(
            f"The operator takes derivative {order}, which splines of order "
            f"{space.basis.order} do not have. Use BSplineBasis(order={order + 2}), or "
            "a lower derivative as the operator."
        )
    nodes, node_weights = space.quadrature()
    terms = [
        (np.sqrt(node_weights) * _weight_values(weight, space, nodes))[:, None]
        * space.evaluate(nodes, derivative)
        for derivative, weight in enumerate(operator.weights[: order + 1])
    ]
    # Decomposing the root, not the penalty matrix, keeps the smallest values accurate.
    _, sizes, directions = np.linalg.svd(np.sum(terms, axis=0), full_matrices=False)
    scale = sum(np.linalg.norm(term) for term in terms)
    penalised = sizes > _REMOVED * scale
    return directions[~penalised].T, directions[penalised].T / sizes[penalised]


def penalise_all(free: Floats, penalised: Floats) -> tuple[Floats, Floats]:
    """Give the free functions a tenth of the least penalty that any other has."""
    if not penalised.size:
        return free, penalised
    length = np.sqrt(10) * np.linalg.norm(penalised, axis=0).max()
    return free[:, :0], np.hstack([length * free, penalised])


def _weight_values(weight: Any, space: CurveSpace, nodes: Floats) -> Floats:
    domain = getattr(weight, "domain_range", [space.domain])[0]
    if not contains(domain, space.domain):
        raise ValueError(
            f"A weight of the operator is on the domain {describe(domain)}, but the "
            f"curves are on {describe(space.domain)}. Define it on theirs."
        )
    values = np.ravel(weight(nodes) if callable(weight) else weight).astype(np.float64)
    if len(values) not in (1, len(nodes)) or not np.isfinite(values).all():
        raise ValueError(
            "Each weight of the operator must be a finite number, or one function "
            "that is finite on the domain."
        )
    return values
