"""The coefficient functions of a model that is linear in curves, and their bands."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from skfda import FDataBasis, FDataGrid
from skfda.representation.interpolation import SplineInterpolation
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from ..._core.memory import require_memory
from ..._core.parameters import check_level
from ..._core.threads import single_blas_thread
from ..._core.typing import Floats, Ints
from ..._data.bases import PREDICTOR_OF_NUMBER
from ..._data.blocks import Block, variable_names
from ..._data.design import Bases, Design
from ..._data.images import as_axes
from ..._data.inputs import Input
from ..._data.samples import Samples
from ..._data.surfaces import fdata_on
from ..._stats.bands import Estimate
from .base import LinearModel, LinearRegressor
from .fit import LinearFit, narrow_root, with_intercept
from .paths import PenaltyChoice
from .terms import LinearTerms

# Standard errors are in no basis. On this grid, cubic interpolation gives 6 digits.
_POINTS_PER_FUNCTION, _LEAST_POINTS, _MOST_POINTS = 40, 1000, 8000


class CoefficientFunctions(LinearModel):
    """Gives a model a function for each functional variable, with a coordinate for
    each of its linear predictors.
    """

    def _fit_terms(self, samples: Samples, basis: Bases) -> Floats:
        """Fit the design and the terms, and return the design's rows."""
        specification = self._specified()
        has_intercept, seen = specification.has_intercept(), samples
        if specification.formula is not None:  # A default basis may look at a subset.
            seen = samples.take(samples.canonical_order(samples.x.scalars.iloc[:, :0]))
        design = self._design = Design.fit(
            seen.x,
            seen.weights.relative,
            basis,
            intercept=has_intercept,
            role=PREDICTOR_OF_NUMBER,
        )
        require_memory(
            16 * design.n_columns * len(samples),
            f"A fit of {len(samples):,} samples on {design.n_columns:,} terms",
            "Use a smaller basis, or fewer variables or categories.",
        )
        rows = design.matrix(samples.x, samples.weights.values)
        self._bases = design.describe_bases(samples.x, samples.weights.values)
        plan = specification.plan(design, [("",)] * len(design.curve_names))
        if plan and (kinds := {term.kind for term in plan.curves} - {""}):
            raise ValueError(
                f"A {min(kinds)} effect needs a response that is a curve. Write the "
                "predictor's name alone, or use FunctionOnFunctionRegression."
            )
        self._terms = LinearTerms.of_design(
            design, rows, samples.weights, plan, has_intercept
        )
        return rows

    def _record_fits(
        self, features: Floats, choices: Sequence[PenaltyChoice], outputs: Any
    ) -> None:
        super()._record_fits(features, choices, outputs)
        self.predictor_names_ = tuple(
            name
            for column, projection in self._design.projections.items()
            for name in variable_names(column, projection.like.names)
        )
        coef = np.array([fit.coef[1:] * self._terms.scaler.gains for fit in self._fits])

        def build(block: Block, **names: Any) -> FDataBasis:
            return block.space.to_fdata(block.of(coef).swapaxes(0, 1), **names)

        self.coef_ = self._by_domain(build)

    @property
    def coef_se_(self) -> Any:
        """The sampling standard error of ``coef_``, laid out like it."""
        check_is_fitted(self)
        return self._on_grid(False, lambda estimate: [estimate.errors])[0]

    def _fits_for_errors(self, bayesian: bool) -> Sequence[LinearFit]:
        """Return the fits whose errors are those of each linear predictor."""
        return self._fits

    def coef_band(
        self, level: float = 0.95, *, simultaneous: bool = False, bayesian: bool = True
    ) -> tuple[Any, Any]:
        """Return a confidence band for each coefficient function.

        Parameters
        ----------
        {level}
        {simultaneous}
        bayesian : bool, default=True
            Allow for the bias of a penalty or of left-out components. If false, the
            band rests on ``coef_se_`` alone.

        Returns
        -------
        lower, upper : FDataGrid
            Laid out like ``coef_``.
        """
        check_is_fitted(self)
        check_level(level)
        self._findings.warn_if_widened()
        lower, upper = self._on_grid(
            bayesian, lambda estimate: estimate.band(level, simultaneous)
        )
        return lower, upper

    def _on_grid(
        self, bayesian: bool, results: Callable[[Estimate], Sequence[Floats]]
    ) -> list[Any]:
        """Return some results of each β's estimate, each laid out like ``coef_``."""
        fits, gains = self._fits_for_errors(bayesian), self._terms.scaler.gains
        found: dict[int, tuple[Any, Floats]] = {}

        def of_block(block: Block) -> tuple[Any, Floats]:
            steps = _POINTS_PER_FUNCTION * block.dim
            points = block.space.grid(np.clip(steps, _LEAST_POINTS, _MOST_POINTS) + 1)
            values, axes = block.space.evaluate(points), as_axes(points)
            shape, curves = tuple(map(len, axes)), []
            for single in block.by_variable():
                rows = with_intercept(
                    np.eye(single.dim, len(gains), single.start) * gains, 0
                )
                for fit, errors in zip(self._fits, fits, strict=True):
                    root = values @ narrow_root(errors.error_root(rows, bayesian))
                    df = errors.degrees_along(values, rows).reshape(shape)
                    centre = (values @ (rows @ fit.coef)).reshape(shape)
                    estimate = Estimate.of(centre, root.reshape(*shape, -1), df)
                    if not errors.source.is_robust:
                        estimate = replace(estimate, rank=np.linalg.matrix_rank(root))
                    curves.append(results(estimate))
            stacked = np.reshape(curves, (len(block.names), len(fits), -1, *shape))
            return axes, np.moveaxis(stacked, (2, 1), (0, -1))

        def build(place: int, block: Block, **names: Any) -> FDataGrid:
            if block.start not in found:
                found[block.start] = of_block(block)
            axes, curves = found[block.start]
            return fdata_on(
                curves[place], axes, interpolation=SplineInterpolation(3), **names
            )

        if not self._design.domains:
            raise ValueError(
                "The formula has no curve, and so no coefficient function."
            )
        first = self._by_domain(partial(build, 0))
        return [
            first,
            *(self._by_domain(partial(build, k)) for k in range(1, len(found[0][1]))),
        ]

    def _by_domain(self, build: Callable[..., Any]) -> Any:
        """Return one FData with a sample for each variable, or a dict of them."""
        is_one = len(self._design.domains) == 1

        def named(block: Block) -> Any:
            return build(
                block,
                sample_names=self.predictor_names_ if is_one else block.names,
                argument_names=block.projection.like.arguments,
                coordinate_names=self._outputs and list(map(str, self._outputs)),
            )

        return self._design.per_variable(named)


class FunctionalLinearRegressor(CoefficientFunctions, LinearRegressor):
    """A regression with a coefficient function for each functional variable."""

    def _read_samples(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Samples:
        samples = super()._read_samples(X, y, sample_weight, groups)
        is_table = len(self.response_names_) > 1
        if is_table and not get_tags(self).target_tags.multi_output:
            raise ValueError(
                f"y has {len(self.response_names_)} columns, but {type(self).__name__} "
                "takes one response. Fit a model to each column."
            )
        self._responses = replace(self._responses, is_table=is_table)
        return samples

    def _features(self, x: Input) -> Floats:
        return self._design.matrix(x)

    def _gap_moves(self, x: Input) -> Iterator[tuple[Ints, Floats]]:
        return self._design.perturbations(x)

    @property
    def f_statistic_(self) -> Any:
        """F for the whole model against the mean, for each response."""
        check_is_fitted(self)
        return self._per_response([_f_test(choice)[0] for choice in self._choices])

    @property
    def p_value_(self) -> Any:
        """The p-value of the whole model against the mean, for each response."""
        check_is_fitted(self)
        if self.covariance == "model" and len(self.selection_results_) == len(
            self._fits
        ):
            return self._per_response([_f_test(choice)[1] for choice in self._choices])
        given = self._terms.terms, self._rows, self._responses.weights
        robust = (replace(fit.source.working, is_robust=True) for fit in self._fits)
        with single_blas_thread():
            return self._per_response([self._terms.p_value(k, *given) for k in robust])

    def _summary_model(self) -> dict[str, str]:
        return self._design.describe() | self._bases

    def _summary_rows(self) -> dict[str, Any]:
        test = {"F": self.f_statistic_, "p-value": self.p_value_}
        return super()._summary_rows() | test


def _f_test(choice: PenaltyChoice) -> tuple[float, float]:
    """Return F and its p-value against the mean."""
    total, sse = choice.path.deviances(choice.alpha)
    df = choice.df
    size = choice.path.covariance.size
    if not (total > sse and df > 1 + 1e-9):
        return 0.0, 1.0
    statistic = (total - sse) / (df - 1) / (sse / (size - df)) if sse else np.inf
    return statistic, float(stats.f.sf(statistic, df - 1, size - df))
