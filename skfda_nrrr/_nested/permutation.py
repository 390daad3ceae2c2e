"""A test of whether the predictor curves matter at all."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike
from skfda.representation import FData
from sklearn.utils import check_random_state, check_scalar

from .._resources import progress_bar, single_blas_thread
from .._typing import Floats
from .encoding import CurveEncoder, read_curve_batch
from .functional import NestedReducedRankRegression
from .problem import Standardiser
from .resampling import Units

# The ridge weights that are tried, as shares of X'X's largest eigenvalue.
_RIDGES = np.array([10, 1e-1, 1e-2, 1e-3])


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """What :func:`permutation_test` returns.

    Attributes
    ----------
    statistic : float
        How many standard deviations more than a permutation the data explain.
    p_value : float
        The share of permutations, the data among them, with at least that statistic.
    null_distribution : ndarray of shape (n_permutations,)
        The statistic of each permutation.
    """

    statistic: float
    p_value: float
    null_distribution: Floats = field(repr=False)


def permutation_test(
    estimator: NestedReducedRankRegression,
    X: Any,
    y: FData,
    *,
    n_permutations: int = 999,
    groups: ArrayLike | None = None,
    block_length: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
) -> PermutationTest:
    """Test whether the predictor curves explain anything beyond the mean curve and
    the scalar covariates.

    The statistic is the share of the response that ridge regression explains, at the
    most telling of four fixed ridge weights. It uses no rank or penalty that was
    selected on these data, as that would favour them over their permutations.

    Parameters
    ----------
    estimator : NestedReducedRankRegression
        Gives the bases and ``scale``. It need not be fitted.
    X, y
        The predictors and the responses.
    n_permutations : int, default=999
        The number of permutations.
    groups : array-like of shape (n_samples,), default=None
        Exchange whole groups, each with those of its size, for repeated measures.
    block_length : int, default=None
        Exchange blocks of this many consecutive samples, for time series.
    random_state : int, RandomState or None, default=0
        The seed of the permutations.

    Returns
    -------
    result : PermutationTest

    Examples
    --------
    >>> from skfda_nrrr.datasets import make_nested_regression
    >>> X, y, _ = make_nested_regression(n_points=None, random_state=0)
    >>> permutation_test(NestedReducedRankRegression(), X, y, n_permutations=99).p_value
    0.01
    """
    check_scalar(n_permutations, "n_permutations", Integral, min_val=1)
    batch, random = read_curve_batch(X, y), check_random_state(random_state)
    tables = Units(len(batch.weights), groups, block_length).exchangeable()
    with single_blas_thread():
        encoder = CurveEncoder.fit(batch, estimator.x_basis, estimator.y_basis, True)
        layout = encoder.layout(
            fit_intercept=True, scale=estimator.scale, x_penalised=True
        )
        rows = encoder.rows(batch)
        standardiser = Standardiser.fit(rows, layout)
        problem = standardiser.apply(rows)
        _, sizes, scores = np.linalg.svd(problem.x, full_matrices=False)
        if not (sizes[0] and problem.total):
            return PermutationTest(0.0, 1.0, np.zeros(n_permutations))
        shrinkage = sizes**2 / (sizes**2 + _RIDGES[:, None] * sizes[0] ** 2)
        # Residuals are permuted, so what the covariates explain is taken out again.
        z = (rows.x - standardiser.x_centre)[:, layout.n_x :]
        covariates = scipy.linalg.orth(
            z / np.maximum(np.linalg.norm(z, axis=0), 1e-300)
        )

        order, shares = np.arange(len(rows.x)), []
        with progress_bar(
            estimator.verbose, "Permuting", "fits", n_permutations + 1
        ) as bar:
            for _ in range(n_permutations + 1):
                permuted = problem.y[order]
                explained = shrinkage @ ((scores @ permuted) ** 2).sum(axis=1)
                shares.append(
                    explained / (problem.total - ((covariates.T @ permuted) ** 2).sum())
                )
                for table in tables:
                    order[table] = table[random.permutation(len(table))]
                bar.update()

    spread = np.maximum(np.std(shares, axis=0), 1e-6 * np.mean(shares, axis=0) + 1e-300)
    statistics = ((shares - np.mean(shares, axis=0)) / spread).max(axis=1)
    p_value = np.mean(statistics >= statistics[0] - 1e-7)
    return PermutationTest(float(statistics[0]), float(p_value), statistics[1:])
