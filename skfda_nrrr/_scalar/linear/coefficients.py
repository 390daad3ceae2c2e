"""The coefficient functions of a model that is linear in curves, and their bands."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import stats
from skfda import FDataBasis, FDataGrid
from skfda.representation.interpolation import SplineInterpolation
from sklearn.utils.validation import check_is_fitted

from ..._core.memory import require_memory
from ..._core.parameters import check_level
from ..._core.scaling import Scaler
from ..._core.typing import Floats
from ..._data.blocks import Block, variable_names
from ..._data.design import Bases, Design
from ..._data.images import as_axes
from ..._data.samples import Samples

# Standard errors are in no basis. On this grid, cubic interpolation gives 6 digits.
_POINTS_PER_FUNCTION, _LEAST_POINTS, _MOST_POINTS = 40, 1000, 8000
_BAND_DRAWS = 10_000
_BAND_POINTS = 500


class LinearPredictor(Protocol):
    """A fit on standard columns."""

    @property
    def coef(self) -> Floats: ...

    @property
    def residual_df(self) -> float: ...

    def predict(self, rows: Floats) -> Floats: ...

    def error_root(self, rows: Floats, bayesian: bool = True) -> Floats: ...

    def standard_errors(self, rows: Floats) -> Floats: ...


def scalar_terms(
    fit: LinearPredictor, scaler: Scaler, names: Sequence[str]
) -> pd.DataFrame:
    """Return the intercept and the coefficients of the last columns, with tests."""
    origin = scaler(np.zeros((1, len(fit.coef))))
    last = slice(len(fit.coef) - len(names), len(fit.coef))
    gains = scaler.gains[last]
    spreads = np.linalg.norm(fit.error_root(_selector(last, len(fit.coef))), axis=1)
    estimates = np.append(fit.predict(origin), fit.coef[last] * gains)
    errors = np.append(fit.standard_errors(origin), spreads * gains)
    ratios = estimates / np.where(errors > 0, errors, np.nan)
    return pd.DataFrame(
        {
            "estimate": estimates,
            "std. error": errors,
            "t": ratios,
            "p-value": 2 * stats.t.sf(np.abs(ratios), fit.residual_df),
        },
        index=["intercept", *names],
    )


class CoefficientFunctions:
    """Gives a model a function for each functional variable, with a coordinate for
    each of its linear predictors.
    """

    _scaler: Scaler
    _fits: Sequence[Any]

    def _standard_rows(self, samples: Samples, basis: Bases) -> tuple[Scaler, Floats]:
        """Fit the design, and return its rows in standard columns, with the map."""
        design = self._design = Design.fit(samples.x, samples.weights.relative, basis)
        require_memory(
            16 * design.n_columns * len(samples),
            f"A fit of {len(samples):,} samples on {design.n_columns:,} terms",
            "Use a smaller basis, or fewer variables or categories.",
        )
        rows = design.matrix(samples.x, samples.weights.values)
        self._bases = design.describe_bases(samples.x, samples.weights.values)
        scaler = Scaler.fit(rows, design.variables, samples.weights.values)
        return scaler, scaler(rows)

    def _record_coefficients(self, outputs: Sequence[str] | None = None) -> None:
        self._outputs = outputs
        self.predictor_names_ = tuple(
            name
            for column, projection in self._design.projections.items()
            for name in variable_names(column, projection.like.names)
        )
        coef = np.array([fit.coef * self._scaler.gains for fit in self._fits])

        def build(block: Block, **names: Any) -> FDataBasis:
            return block.space.to_fdata(block.of(coef).swapaxes(0, 1), **names)

        self.coef_ = self._by_domain(build)

    @property
    def coef_se_(self) -> Any:
        """The sampling standard error of ``coef_``, laid out like it."""
        check_is_fitted(self)
        roots = self._variable_roots(bayesian=False)
        return self._on_grid(
            lambda values, own, k: np.linalg.norm(values @ roots(own, k), axis=1)
        )

    def _error_roots(self, bayesian: bool) -> list[Callable[[Floats], Floats]]:
        """Return each linear predictor's `error_root`."""
        return [partial(fit.error_root, bayesian=bayesian) for fit in self._fits]

    def _variable_roots(self, bayesian: bool) -> Callable[[slice, int], Floats]:
        """Return what gives a root of the covariance of one β, in the user's units."""
        roots, gains = self._error_roots(bayesian), self._scaler.gains
        return lambda own, k: narrow_root(roots[k](_selector(own, len(gains)) * gains))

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
            Allow for the bias of a penalty or of left-out components, and for serial
            dependence. If false, the band rests on ``coef_se_``, which does not.

        Returns
        -------
        lower, upper : FDataGrid
            Laid out like ``coef_``.
        """
        check_is_fitted(self)
        check_level(level)
        roots, df = self._variable_roots(bayesian), self._fits[0].residual_df

        def limit(values: Floats, own: slice, k: int, sign: int) -> Floats:
            curves = values @ roots(own, k)
            quantile = stats.t.ppf((1 + level) / 2, df)
            if simultaneous:
                quantile = max(quantile, _largest_t(curves, level, df))
            centre = values @ (self._fits[k].coef * self._scaler.gains)[own]
            return centre + sign * quantile * np.linalg.norm(curves, axis=1)

        lower, upper = (self._on_grid(partial(limit, sign=sign)) for sign in (-1, 1))
        return lower, upper

    def _on_grid(self, function: Callable[[Floats, slice, int], Floats]) -> Any:
        """Return a function of the basis values, a variable's columns and an output."""

        def build(block: Block, **names: Any) -> FDataGrid:
            steps = _POINTS_PER_FUNCTION * block.dim
            points = block.space.grid(np.clip(steps, _LEAST_POINTS, _MOST_POINTS) + 1)
            values, axes = block.space.evaluate(points), as_axes(points)
            curves = np.array(
                [
                    [function(values, own.columns, k) for k in range(len(self._fits))]
                    for own in block.by_variable()
                ]
            )
            curves = curves.mT.reshape(len(curves), *map(len, axes), -1)
            return FDataGrid(
                curves, axes, interpolation=SplineInterpolation(3), **names
            )

        return self._by_domain(build)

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


def narrow_root(root: Floats) -> Floats:
    """Return a root of the same covariance, with no more columns than rows."""
    return np.linalg.qr(root.T).R.T


def _largest_t(curves: Floats, level: float, df: float) -> float:
    """Return a quantile of the largest |t| along a curve with this covariance root."""
    curves = curves[:: max(1, len(curves) // _BAND_POINTS)]
    errors = np.linalg.norm(curves, axis=1, keepdims=True)
    curves = curves / np.where(errors > 0, errors, 1)
    random = np.random.default_rng(0)  # The same fit always gets the same band.
    draws = random.standard_normal((_BAND_DRAWS, curves.shape[1])) @ curves.T
    scales = np.sqrt(random.chisquare(df, _BAND_DRAWS) / df)
    return float(np.quantile(np.abs(draws).max(axis=1) / scales, level))
