"""Roughness penalties on the coefficient functions, as maps of a design's columns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.sparse import block_diag, coo_array, eye_array
from skfda.representation.basis import BSplineBasis
from sklearn.utils import check_scalar

from ..._core.parameters import is_word, read_penalties
from ..._core.scaling import relative_sizes
from ..._core.typing import Floats
from ..._core.weights import Weights
from ..._data.bases import PREDICTOR, starting_basis
from ..._data.design import Bases, check_names_columns
from ..._data.inputs import Input
from ..._data.space import (
    SECOND_DERIVATIVE,
    CurveSpace,
    Operator,
    highest_derivative,
    read_operator,
)
from .fit import Maps, PenalisedDesign, WorkingCovariance
from .paths import require_spare_samples
from .terms import LinearTerms

ORDERS = (2.0, 1.0, 0.0)  # The preferred one first.
# Unpenalised terms for more than this share of the samples would fit mostly noise.
_MOST_FREE_SHARE = 0.5
_EVENTS_PER_TERM = 10  # What such a term needs of counts, or of the rarest class.


@dataclass(frozen=True, eq=False)
class Smoothing:
    """The parameters of a penalised model, checked against its predictors."""

    alphas: Floats | None  # None is automatic.
    orders: list[float]  # Those to try, the preferred one first.
    operators: dict[Hashable, Operator]  # Those that the user gave, by column.
    basis: Bases
    scale: bool

    @classmethod
    def read(cls, given: Mapping[str, Any], x: Input) -> Self:
        alphas, operator = read_penalties(given["alpha"], "alpha"), given["operator"]
        check_names_columns(operator, "operator", x)
        if not isinstance(operator, Mapping):
            operator = dict.fromkeys(x.curves, operator)
        operators = {
            c: read_operator(op) for c, op in operator.items() if op is not None
        }
        basis = given["basis"]
        if basis is None and x.curves and (alphas is None or alphas.any()):
            basis = _smooth_enough(x, operators)
        return cls(
            alphas, _orders(given, alphas), operators, basis, bool(given["scale"])
        )

    @property
    def is_penalised(self) -> bool:
        return self.alphas is None or bool(self.alphas.any())

    def maps(
        self,
        terms: LinearTerms,
        rows: Floats,
        weights: Weights,
        n_events: float = np.inf,
    ) -> list[Maps]:
        if not self.is_penalised:
            return [
                (eye_array(rows.shape[1], format="csr"), np.empty((rows.shape[1], 0)))
            ]
        # One variable's two terms stay free, and so do all at the user's own alpha.
        most_free = (
            max(2, n_events / _EVENTS_PER_TERM) if self.alphas is None else np.inf
        )
        penalty = Penalty(terms, rows, weights, self.operators, self.scale, most_free)
        return [penalty.maps(order) for order in self.orders]

    def designs(
        self, rows: Floats, maps: list[Maps], covariance: WorkingCovariance
    ) -> list[PenalisedDesign]:
        designs = [covariance.design(rows, directions) for directions in maps]
        cure = "Use operator=0, which penalises all of β, or fewer predictors."
        plain = "Use alpha='auto', or a smaller basis."
        require_spare_samples(designs[0], cure if self.is_penalised else plain)
        return designs


def describe_penalty(model: Any) -> dict[str, str]:
    alphas, criteria = np.atleast_1d(model.alpha_, model.criterion_)
    how = ", chosen by {}" if len(model.selection_results_) > len(alphas) else ""
    pairs = zip(alphas, criteria, strict=True)
    lines = {"alpha": "; ".join(f"{a:.4g}{how.format(c.upper())}" for a, c in pairs)}
    if model.operator is None:
        orders = np.atleast_1d(model.penalty_order_)
        lines["Order of the penalty"] = "; ".join(f"{order:g}" for order in orders)
    return lines


def _orders(given: Mapping[str, Any], alphas: Floats | None) -> list[float]:
    order, is_default = given["penalty_order"], given["operator"] is None
    if is_word(order, "auto"):
        is_open = alphas is None and is_default and given["criterion"] == "auto"
        return list(ORDERS) if is_open else [2.0]
    check_scalar(order, "penalty_order", Real, min_val=0, max_val=4)
    if not is_default and order != 2:
        raise ValueError("penalty_order is for the default operator. Give only one.")
    return [float(order)]


def _smooth_enough(x: Input, operators: Mapping[Hashable, Operator]) -> Bases:
    """Return splines of an order that the operators suit, if the default's is not."""
    order = max(len(operators.get(c, SECOND_DERIVATIVE)) - 1 for c in x.curves)
    bases = [starting_basis([curves], PREDICTOR) for curves in x.curves.values()]
    if all(highest_derivative(basis) >= order for basis in bases):
        return None
    n_basis = max(min(basis.n_basis for basis in bases), order + 2)
    return BSplineBasis(n_basis=n_basis, order=order + 2)


@dataclass(frozen=True, eq=False)
class Penalty:
    """`operators` has those that the user gave, by column."""

    terms: LinearTerms
    rows: Floats
    weights: Weights
    operators: Mapping[Hashable, Operator]
    scale: bool
    most_free: float = np.inf

    def maps(self, order: float) -> Maps:
        """Return the free and the penalised directions among the standard columns."""
        splits, places, known = [], [], {}
        for term in self.terms.terms:
            if (curve := term.curve) is not None:
                (column,) = curve.projections
                if column not in known:
                    free, rest = _split(curve.space, self.operators.get(column))
                    known[column] = (
                        free,
                        rest * np.linalg.norm(rest, axis=0) ** (order / 2 - 1),
                    )
                places += np.split(term.places, len(term.places) // curve.dim)
                splits += [known[column]] * (len(term.places) // curve.dim)
        n_free = sum(free.shape[1] for free, _ in splits)
        most_free = min(self.most_free, _MOST_FREE_SHARE * self.weights.n_units)
        if not self.operators and n_free > most_free:
            splits = [_penalise_all(*split) for split in splits]
        blocks, spreads = [], []
        for columns, (_, penalised) in zip(places, splits, strict=True):
            blocks.append(penalised * self.terms.scaler.sizes[columns[0]])
            squares = (self.rows[:, columns] @ blocks[-1]) ** 2
            spreads.append(np.sqrt(self.weights.mean(squares).sum()))
        if self.scale:
            factors = relative_sizes(np.array(spreads))
            blocks = [b / factor for b, factor in zip(blocks, factors, strict=True)]
        covariates = np.eye(self.rows.shape[1] - sum(map(len, places)))
        return (
            block_diag(
                list(map(coo_array, [*(free for free, _ in splits), covariates])), "csr"
            ),
            block_diag(list(map(coo_array, [*blocks, covariates[:, :0]])), "csr"),
        )


def _split(space: CurveSpace, operator: Operator | None) -> tuple[Floats, Floats]:
    """Return coordinates F and P such that the penalty of F a + P b is |b|²."""
    basis = min(space.factors, key=highest_derivative)
    highest = highest_derivative(basis)
    operator = read_operator(int(min(2, highest))) if operator is None else operator
    if (order := len(operator) - 1) > highest:
        raise ValueError(
            f"The operator takes derivative {order}, which this "
            f"{type(basis).__name__} does not have. Use "
            f"BSplineBasis(order={order + 2}), or a lower derivative as the operator."
        )
    sizes, directions = space.diagonalise(operator)
    return directions[:, sizes == 0], directions[:, sizes > 0] / sizes[sizes > 0]


def _penalise_all(free: Floats, penalised: Floats) -> tuple[Floats, Floats]:
    """Give the free functions a tenth of the least penalty that any other has."""
    if not penalised.size:
        return free, penalised
    length = np.sqrt(10) * np.linalg.norm(penalised, axis=0).max()
    return free[:, :0], np.hstack([length * free, penalised])
