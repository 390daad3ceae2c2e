"""A test of whether the predictor curves matter at all."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_random_state, check_scalar

from .._core.estimators import last_input, last_step
from .._core.messages import progress_bar, warn
from .._core.spectrum import Spectrum
from .._core.threads import single_blas_thread
from .._core.typing import Floats
from .._data.design import Designs
from .._data.moments import Rows
from .._data.samples import Samples
from .._general.estimator import FunctionOnFunctionRegression
from .._guesses.serial import SerialDependence
from .._nested.estimator import NestedReducedRankRegression
from .._nested.settings import layout_of
from .._nested.solve.problem import Standardiser
from .._nested.tensor import NestedReducedRankTensorRegression
from .._scalar.linear.classifier import ScalarOnFunctionClassifier
from .._scalar.linear.components import PrincipalComponentRegression
from .._scalar.linear.penalised import ScalarOnFunctionRegression
from .._scalar.linear.terms import LinearTerms
from .held_out import in_fitted_order, screened_as_by
from .resampling import exchangeable, resampled_units

# The ridge weights that are tried, as shares of X'X's largest eigenvalue. The best
# of them is calibrated too, so they affect the power and not the level.
_RIDGES = np.array([10, 1e-1, 1e-2, 1e-3])


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """What :func:`permutation_test` returns.

    Attributes
    ----------
    statistic : float
        The share of the response's variance that the most telling ridge explains,
        beyond the covariates.
    p_value : float
        The share of permutations, the data among them, with at least that statistic.
    null_distribution : ndarray of shape (n_permutations,)
        Each permutation's best result, in standard deviations, put on that ridge's
        scale.
    """

    statistic: float
    p_value: float
    null_distribution: Floats = field(repr=False)


def permutation_test(
    estimator: Any,
    X: Any,
    y: Any,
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
    estimator : estimator, or a Pipeline that ends in one
        A nested or general model, or a linear one for a number or a class. It
        gives the bases and ``scale``, and need not be fitted. Earlier steps are fitted
        without y.
    X, y
        The predictors and the responses.
    n_permutations : int, default=999
        The number of permutations.
    groups : array-like of shape (n_samples,), default=None
        Exchange whole groups, each with those of its size, for repeated measures.
    block_length : int, default=None
        Exchange blocks of this many consecutive samples. By default, their length
        follows the response's serial dependence.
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
    model = last_step(
        estimator,
        NestedReducedRankRegression,
        NestedReducedRankTensorRegression,
        FunctionOnFunctionRegression,
        ScalarOnFunctionRegression,
        ScalarOnFunctionClassifier,
        PrincipalComponentRegression,
        fitted=False,
    )
    X = last_input(clone(estimator), X, refit=True)
    x, responses = model._read(X, y)
    if getattr(model, "formula", None) is not None:
        groups = model._specified().outer_groups(X, groups)
    samples = screened_as_by(model, Samples.of(x, responses, groups=groups))
    samples = samples.take(in_fitted_order(model, samples))
    given, random = model.get_params(), check_random_state(random_state)
    with single_blas_thread():
        x_basis = given.get("x_basis", given.get("basis"))
        designs = Designs.fit(samples, x_basis, given.get("y_basis"))
        layout = layout_of(
            designs,
            fit_intercept=True,
            scale=given.get("scale", True),
            x_penalised=True,
        )
        rows = designs.rows(samples)
        if designs.x.domains and getattr(model, "formula", None) is not None:
            kinds = [("surface",)] * len(designs.x.curve_names)
            plan = model._specified().plan(designs.x, kinds)
            plan = plan._replace(curves=()) if plan else None
            terms = LinearTerms.of_design(
                designs.x, rows.x, samples.weights, plan, True
            )
            rows = Rows(
                np.hstack([rows.x, terms.coded_scalars(rows.x)]), rows.y, rows.weights
            )
        # Under the null hypothesis, all of y but the covariates' part is noise.
        standardiser, steps = Standardiser.fit(rows, layout), samples.weights.steps
        problem = standardiser.apply(rows)
        units = resampled_units(samples, block_length, problem.y)
        if units.block_length and block_length is None and steps is not None:
            serial = SerialDependence.of(problem.y, steps).or_stronger(
                steps, problem.x.T
            )
            centred = (side - side.mean(axis=0) for side in (rows.x, rows.y))
            white_x, white_y = (serial.prewhitened(k.T, steps).T for k in centred)
            rows = Rows(white_x, white_y, rows.weights)
            standardiser = Standardiser.fit(rows, layout)
            problem = standardiser.apply(rows)
            units = units.prewhitened(samples.weights, serial, problem.y)
        tables = exchangeable(units)
        fixed = sum(
            k.size * np.sum(problem.y[k].mean(axis=(0, 1)) ** 2) for k in tables
        )
        if len(tables) > 1 and fixed > problem.total / 2:
            warn(
                "The groups' sizes explain most of the response, and only groups of "
                "equal size are exchanged. So this test has little power. Use terms()."
            )
        spectrum = Spectrum.of(problem.x)
        if not (spectrum.eigenvalues.size and problem.total):
            return PermutationTest(0.0, 1.0, np.zeros(n_permutations))
        kept = 1 - spectrum.shrinkage(_RIDGES[:, None] * spectrum.eigenvalues[0])
        # Residuals are permuted, so what the covariates explain is taken out again.
        z = (rows.x - standardiser.x_centre)[:, layout.n_x :]
        covariates = scipy.linalg.orth(
            z / np.maximum(np.linalg.norm(z, axis=0), 1e-300)
        )

        order, shares = np.arange(len(rows.x)), []
        with progress_bar(
            given.get("verbose"), "Permuting", "fits", n_permutations + 1
        ) as bar:
            for _ in range(n_permutations + 1):
                permuted = problem.y[order]
                explained = kept @ ((spectrum.vectors @ permuted) ** 2).sum(axis=1)
                shares.append(
                    explained / (problem.total - ((covariates.T @ permuted) ** 2).sum())
                )
                for table in tables:
                    order[table] = table[random.permutation(len(table))]
                bar.update()

    spread = np.maximum(np.std(shares, axis=0), 1e-6 * np.mean(shares, axis=0) + 1e-300)
    means = np.mean(shares, axis=0)
    standard = (shares - means) / spread
    best, statistics = standard[0].argmax(), standard.max(axis=1)
    p_value = np.mean(statistics >= statistics[0] - 1e-7)
    statistics = means[best] + spread[best] * statistics
    return PermutationTest(float(statistics[0]), float(p_value), statistics[1:])
