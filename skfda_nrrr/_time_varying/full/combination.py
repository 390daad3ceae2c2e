"""The weights of several forecasts, from their discounted past errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.jit import kernel
from ..._core.typing import Floats
from ..volatility import DECAY

# The weights remember long enough to compare the filters, which takes some 100 rows.
WEIGHT_DECAY = 1 - 0.5 ** (1 / 60)
_MOST_EXCHANGES = 1000


@dataclass(frozen=True, eq=False)
class Combination:
    state: tuple[Floats, Floats, Floats]  # As in `combine`.

    @classmethod
    def even(cls, n_variables: int, count: int) -> Self:
        weights = np.full((n_variables, count), 1 / count)
        return cls(
            (np.zeros((n_variables, count, count)), weights, np.ones(n_variables))
        )

    def run(self, errors: Floats) -> tuple[Self, Floats]:
        """Take (filters, times, variables, nodes) errors, and return the (times + 1,
        variables, filters) weights too.
        """
        state = (
            np.array(self.state[0]),
            np.array(self.state[1]),
            np.array(self.state[2]),
        )
        path = np.empty((errors.shape[1] + 1, *state[1].shape))
        errors = np.array(errors.transpose(1, 2, 3, 0), order="C")
        combine(errors, np.array([WEIGHT_DECAY, DECAY]), state, path)
        return type(self)(state), path


@kernel
def combine(
    errors: Floats, decays: Floats, state: tuple[Floats, Floats, Floats], path: Floats
) -> None:
    """Fill `path` with the filters' weights before each time, and after the last.

    `errors` is (times, variables, points, filters). The state holds each variable's
    discounted products of them, its weights, and its recent absolute error. The
    products fade by the first of the `decays`, and that error by the second.
    """
    products, weights, sizes = state
    n_steps, n_variables, n_points, count = errors.shape
    pooled, matrix = np.empty((count, count)), np.empty((count, count))
    slopes = np.empty(count)
    for t in range(n_steps + 1):
        for v in range(n_variables):
            for a in range(count):
                path[t, v, a] = weights[v, a]
        if t == n_steps:
            break
        for a in range(count):
            for b in range(count):
                pooled[a, b] = 0.0
        n_seen = 0
        for v in range(n_variables):
            discounted, size = products[v], 0.0
            is_seen = errors[t, v, 0, 0] == errors[t, v, 0, 0]
            for j in range(n_points if is_seen else 0):
                row, error = errors[t, v, j], 0.0
                for a in range(count):
                    error += weights[v, a] * row[a]
                size += abs(error) / n_points
                # Squares count by one over the error, as when absolute errors are
                # minimised by reweighting. Then a wild day decides little.
                precision = 1 / ((abs(error) + sizes[v]) * n_points)
                for a in range(count):
                    factor = precision * row[a]
                    for b in range(count):
                        discounted[a, b] += factor * row[b]
            if is_seen:
                n_seen += 1
                sizes[v] += decays[1] * (size - sizes[v])
            for a in range(count):
                for b in range(count):
                    discounted[a, b] *= 1 - decays[0] * is_seen
                    pooled[a, b] += discounted[a, b] / (sizes[v] * n_variables)

        for v in range(n_variables if n_seen else 0):
            # Half of the evidence is the variable's own. One pseudo-observation, with
            # uncorrelated errors as small as the best filter's, keeps it steady.
            w, least = weights[v], np.inf
            for a in range(count):
                for b in range(count):
                    matrix[a, b] = pooled[a, b] + products[v, a, b] / sizes[v]
                least = matrix[a, a] if matrix[a, a] < least else least
            for a in range(count):
                matrix[a, a] += decays[0] * least
                slopes[a] = 0.0
                for b in range(count):
                    slopes[a] += matrix[a, b] * w[b]
            # Move weight from the worst filter that has any to the one that gains most
            # by it (Fan, Chen and Lin, 2005).
            for _ in range(_MOST_EXCHANGES):
                best, worst, improvement, step = -1, -1, 1e-18 * least, 0.0
                for a in range(count):
                    if w[a] > 0 and (worst < 0 or slopes[a] > slopes[worst]):
                        worst = a
                for a in range(count):
                    gap = slopes[worst] - slopes[a]
                    bend = matrix[a, a] + matrix[worst, worst] - 2 * matrix[worst, a]
                    if gap > 0 and bend > 0 and gap * gap > improvement * bend:
                        best, improvement, step = a, gap * gap / bend, gap / bend
                if best < 0:
                    break
                step = step if step < w[worst] else w[worst]
                w[best] += step
                w[worst] -= step
                for a in range(count):
                    slopes[a] += step * (matrix[best, a] - matrix[worst, a])
