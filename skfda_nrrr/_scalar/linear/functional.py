"""What the models y = a + ∫ β(t) x(t) dt share: β, its bands and the F test."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats
from skfda import FDataBasis, FDataGrid
from skfda.representation.interpolation import SplineInterpolation
from sklearn.utils.validation import check_is_fitted

from ..._core.memory import require_memory
from ..._core.parameters import check_level
from ..._core.scaling import Scaler
from ..._core.typing import Floats, Ints
from ..._data.blocks import Block, variable_names
from ..._data.design import Bases, Design
from ..._data.inputs import Input
from ..._data.samples import Samples
from .base import LinearRegressor
from .correlation import Correlation
from .ridge import LinearFit
from .significance import Selection, f_test

# Standard errors are in no basis. On this grid, cubic interpolation gives 6 digits.
_POINTS_PER_FUNCTION, _LEAST_POINTS, _MOST_POINTS = 40, 1000, 8000
_BAND_DRAWS = 10_000
_BAND_POINTS = 500


class FunctionalLinearRegressor(LinearRegressor):
    """A regression with a coefficient function for each functional variable."""

    def _read_samples(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Samples:
        samples = super()._read_samples(X, y, sample_weight, groups)
        if len(self.response_names_) > 1:
            raise ValueError(
                f"y has {len(self.response_names_)} columns, but {type(self).__name__} "
                "takes one response. Fit a model to each column."
            )
        self._responses = replace(self._responses, is_table=False)
        return samples

    def _standard_rows(self, samples: Samples, basis: Bases) -> tuple[Scaler, Floats]:
        """Fit the design, and return its rows in standard columns, with the map."""
        design = self._design = Design.fit(samples.x, samples.weights.relative, basis)
        require_memory(
            6 * design.n_columns * (design.n_columns + len(samples)),
            f"A fit of {len(samples):,} samples on {design.n_columns:,} terms",
            "Use a smaller basis, or fewer variables or categories.",
        )
        rows = design.matrix(samples.x, samples.weights.values)
        self._bases = design.describe_bases(samples.x, samples.weights.values)
        scaler = Scaler.fit(rows, design.variables, samples.weights.values)
        self._find_near_copies((rows, design.variables))
        return scaler, scaler(rows)

    def _features(self, x: Input) -> Floats:
        return self._design.matrix(x)

    def _gap_moves(self, x: Input) -> Iterator[tuple[Ints, Floats]]:
        return self._design.perturbations(x)

    def _record_functional(
        self, scaler: Scaler, rows: Floats, fit: LinearFit, loo: float
    ) -> None:
        self._record_linear(scaler, rows, [fit], [loo], self._design.covariate_names)
        self.predictor_names_ = tuple(
            name
            for column, projection in self._design.projections.items()
            for name in variable_names(column, projection.like.names)
        )
        self.coef_ = self._in_basis(fit.coef * scaler.gains)
        root = self._covariance_root(bayesian=False)
        self.coef_se_ = self._on_grid(
            lambda values, own: np.linalg.norm(values @ root[own], axis=1)
        )

    def _record_test(self, selection: Selection) -> None:
        """Test the whole model against the mean alone."""
        weights = self._responses.weights
        total = weights.values @ self._responses.centred[:, 0] ** 2
        statistic, p_value = f_test(total, self.sse_, self.df_, weights.size)
        self.f_statistic_ = float(statistic)
        self._test = selection, float(p_value)

    @property
    def p_value_(self) -> float:
        """The p-value of the whole model. It is simulated when asked for."""
        check_is_fitted(self)
        selection, nominal = self._test
        weights, correlation = self._responses.weights, None
        if weights.labels is not None or self._fits[0].serial:
            # Under the null hypothesis, all of y but the covariates' part is noise.
            covariates = self._rows[:, self._design.scalars.columns]
            null = self._responses.centred[:, 0]
            null = null - covariates @ np.linalg.lstsq(covariates, null)[0]
            correlation = Correlation.of(null, weights)
        return selection.correct(nominal, correlation)

    def _covariance_root(self, bayesian: bool) -> Floats:
        """Return a root of the covariance of the coordinates of β, in user's units."""
        root = self._fits[0].covariance_root(bayesian) * self._scaler.gains[:, None]
        return root[:, root.any(axis=0)]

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
        fit, root = self._fits[0], self._covariance_root(bayesian)
        coef = fit.coef * self._scaler.gains

        def margin(values: Floats, own: slice) -> Floats:
            # A QR factor has the same covariance in no more columns than functions.
            curves = values @ np.linalg.qr(root[own].T).R.T
            quantile = stats.t.ppf((1 + level) / 2, fit.residual_df)
            if simultaneous:
                quantile = max(quantile, _largest_t(curves, level, fit.residual_df))
            return quantile * np.linalg.norm(curves, axis=1)

        return (
            self._on_grid(lambda values, own: values @ coef[own] - margin(values, own)),
            self._on_grid(lambda values, own: values @ coef[own] + margin(values, own)),
        )

    def _in_basis(self, coordinates: Floats) -> Any:
        """Return the functions that have these coordinates, one for each variable."""

        def build(block: Block, **names: Any) -> FDataBasis:
            return block.space.to_fdata(block.of(coordinates)[:, None], **names)

        return self._by_domain(build)

    def _on_grid(self, function: Callable[[Floats, slice], Floats]) -> Any:
        """Return a function of the basis values and columns of each variable."""

        def build(block: Block, **names: Any) -> FDataGrid:
            steps = np.clip(
                _POINTS_PER_FUNCTION * block.dim, _LEAST_POINTS, _MOST_POINTS
            )
            points = block.space.grid(steps + 1)
            values = block.space.evaluate(points)
            curves = [function(values, own.columns) for own in block.by_variable()]
            return FDataGrid(
                curves, points, interpolation=SplineInterpolation(3), **names
            )

        return self._by_domain(build)

    def _by_domain(self, build: Callable[..., Any]) -> Any:
        """Return one FData with a sample for each variable, or a dict of them."""
        domains = self._design.domains

        def named(block: Block) -> Any:
            names = self.predictor_names_ if len(domains) == 1 else block.names
            argument = block.projection.like.argument_name
            return build(block, sample_names=names, argument_names=(argument,))

        return self._design.per_variable(named)

    def _summary_model(self) -> dict[str, str]:
        return self._design.describe() | self._bases

    def _summary_rows(self) -> dict[str, Any]:
        test = {"F": self.f_statistic_, "p-value": self.p_value_}
        return super()._summary_rows() | test


def _largest_t(curves: Floats, level: float, df: float) -> float:
    """Return a quantile of the largest |t| along a curve with this covariance root."""
    curves = curves[:: max(1, len(curves) // _BAND_POINTS)]
    errors = np.linalg.norm(curves, axis=1, keepdims=True)
    curves = curves / np.where(errors > 0, errors, 1)
    random = np.random.default_rng(0)  # The same fit always gets the same band.
    draws = random.standard_normal((_BAND_DRAWS, curves.shape[1])) @ curves.T
    scales = np.sqrt(random.chisquare(df, _BAND_DRAWS) / df)
    return float(np.quantile(np.abs(draws).max(axis=1) / scales, level))
