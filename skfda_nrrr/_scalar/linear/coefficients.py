"""The coefficient functions of a model that is linear in curves, and their bands."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from skfda import FDataBasis, FDataGrid
from skfda.representation.interpolation import SplineInterpolation
from sklearn.utils.validation import check_is_fitted

from ..._core.memory import require_memory
from ..._core.parameters import check_level
from ..._core.scaling import Scaler
from ..._core.spectrum import Spectrum
from ..._core.typing import Bools, Floats
from ..._data.bases import PREDICTOR_OF_NUMBER
from ..._data.blocks import Block, variable_names
from ..._data.design import Bases, Design
from ..._data.images import as_axes
from ..._data.samples import Samples
from ..._data.surfaces import fdata_on
from ..._guesses.screening import Findings
from ..._stats.bands import Estimate
from .fit import LinearFit, LinearPredictor, narrow_root

# Standard errors are in no basis. On this grid, cubic interpolation gives 6 digits.
_POINTS_PER_FUNCTION, _LEAST_POINTS, _MOST_POINTS = 40, 1000, 8000


def scalar_estimates(
    fit: LinearPredictor, scaler: Scaler, names: Sequence[str]
) -> pd.Series:
    """Return the intercept and the coefficients of the last columns."""
    coef = (fit.coef * scaler.gains)[len(fit.coef) - len(names) :]
    intercept = fit.predict(scaler(np.zeros(len(fit.coef))))
    return pd.Series(np.append(intercept, coef), ["intercept", *names], name="estimate")


def aliased(rows: Floats, weights: Floats, count: int) -> Bools:
    """Tell which of the last standard columns are constant or repeat the others."""
    columns = rows[weights > 0, rows.shape[1] - count :].T
    return ~np.isclose(np.sum(Spectrum.of(columns).axes ** 2, axis=0), 1)


def scalar_terms(
    fit: LinearFit, scaler: Scaler, names: Sequence[str], is_aliased: Bools
) -> pd.DataFrame:
    """Return those with their errors, intervals and tests."""
    last = slice(len(fit.coef) - len(names), len(fit.coef))
    sets = [
        (scaler(np.zeros((1, last.stop))), 1),
        (_selector(last, last.stop) * scaler.gains, 0),
    ]
    errors = np.hstack(
        [np.linalg.norm(fit.error_root(rows, True, k), axis=1) for rows, k in sets]
    )
    errors[1:][is_aliased] = np.inf
    df = np.hstack([fit.degrees_of_freedom(rows, k) for rows, k in sets])
    table = scalar_estimates(fit, scaler, names).to_frame()
    ratios, margins = (
        table["estimate"] / np.where((errors > 0) & (errors < np.inf), errors, np.nan),
        stats.t.ppf(0.975, df) * errors,
    )
    columns = {
        "std. error": errors,
        "lower 95%": table["estimate"] - margins,
        "upper 95%": table["estimate"] + margins,
        "t": ratios,
        "df": df,
        "p-value": 2 * stats.t.sf(np.abs(ratios), df),
    }
    return table.assign(**columns)


class CoefficientFunctions:
    """Gives a model a function for each functional variable, with a coordinate for
    each of its linear predictors.
    """

    _findings: Findings
    _scaler: Scaler
    _fits: Sequence[LinearFit]

    def _standard_rows(self, samples: Samples, basis: Bases) -> tuple[Scaler, Floats]:
        """Fit the design, and return its rows in standard columns, with the map."""
        design = self._design = Design.fit(
            samples.x, samples.weights.relative, basis, role=PREDICTOR_OF_NUMBER
        )
        require_memory(
            16 * design.n_columns * len(samples),
            f"A fit of {len(samples):,} samples on {design.n_columns:,} terms",
            "Use a smaller basis, or fewer variables or categories.",
        )
        rows = design.matrix(samples.x, samples.weights.values)
        self._bases = design.describe_bases(samples.x, samples.weights.values)
        scaler = Scaler.fit(rows, design.variables, samples.weights.values)
        return scaler, scaler(rows)

    def _record_coefficients(
        self, fits: Sequence[LinearPredictor], outputs: Sequence[str] | None
    ) -> None:
        self._outputs = outputs
        self.predictor_names_ = tuple(
            name
            for column, projection in self._design.projections.items()
            for name in variable_names(column, projection.like.names)
        )
        coef = np.array([fit.coef * self._scaler.gains for fit in fits])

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
        level : float, default=0.95
            The coverage.
        simultaneous : bool, default=False
            Cover the whole function at once, instead of each point on its own.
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
            bayesian, lambda own: own.band(level, simultaneous)
        )
        return lower, upper

    def _on_grid(
        self, bayesian: bool, results: Callable[[Estimate], Sequence[Floats]]
    ) -> list[Any]:
        """Return some results of each β's estimate, each laid out like ``coef_``."""
        fits, gains = self._fits_for_errors(bayesian), self._scaler.gains
        found: dict[int, tuple[Any, Floats]] = {}

        def of_block(block: Block) -> tuple[Any, Floats]:
            steps = _POINTS_PER_FUNCTION * block.dim
            points = block.space.grid(np.clip(steps, _LEAST_POINTS, _MOST_POINTS) + 1)
            values, axes = block.space.evaluate(points), as_axes(points)
            shape, curves = tuple(map(len, axes)), []
            for own in block.by_variable():
                rows = _selector(own.columns, len(gains)) * gains
                for fit, errors in zip(self._fits, fits, strict=True):
                    root = values @ narrow_root(errors.error_root(rows, bayesian))
                    df = errors.degrees_along(values, rows).reshape(shape)
                    centre = (values @ (rows @ fit.coef)).reshape(shape)
                    estimate = Estimate.of(centre, root.reshape(*shape, -1), df)
                    if not errors.sampling.is_robust:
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
                coordinate_names=self._outputs,
            )

        return self._design.per_variable(named)


def _selector(columns: slice, n_columns: int) -> Floats:
    return np.eye(columns.stop - columns.start, n_columns, columns.start)
