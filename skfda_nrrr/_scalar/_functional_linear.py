"""What the models y = a + ∫ β(t) x(t) dt share: β, its bands and the F test."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from skfda import FDataBasis, FDataGrid
from skfda.representation.interpolation import SplineInterpolation
from sklearn.utils.validation import check_is_fitted

from .._curves import CurveSpace, Design, Predictors, read_predictors
from .._resources import require_memory
from .._typing import Floats
from ._base import LinearRegressor, check_level, labelled
from ._linear import Columns, LinearFit
from ._sample import Sample
from ._significance import Selection, f_test

# Standard errors are in no basis. On this grid, cubic interpolation gives 6 digits.
_POINTS_PER_FUNCTION, _LEAST_POINTS, _MOST_POINTS = 40, 1000, 8000
_BAND_DRAWS = 10_000
_BAND_POINTS = 500


class FunctionalLinearRegressor(LinearRegressor):
    """A regression with a coefficient function for each functional variable."""

    _design: Design

    def _read(
        self, X: Any, y: Any, sample_weight: ArrayLike | None
    ) -> tuple[Predictors, Sample]:
        predictors = read_predictors(X)
        sample = Sample.read(y, sample_weight, predictors.fingerprints())
        if len(sample.names) > 1:
            raise ValueError(
                f"y has {len(sample.names)} columns, but {type(self).__name__} takes "
                "one response. Fit a model to each column."
            )
        return predictors, replace(sample, is_table=False)

    def _standard_rows(
        self, predictors: Predictors, sample: Sample
    ) -> tuple[Columns, Floats]:
        """Return the training design in standard columns, with the map to them."""
        widths = [space.dim for space, _ in self._variables()]
        widths += [1] * len(self._design.covariates.names)
        require_memory(
            6 * sum(widths) * (sum(widths) + predictors.n_samples),
            f"A fit of {predictors.n_samples:,} samples on {sum(widths):,} terms",
            "Use a smaller basis, or fewer variables or categories.",
        )
        design = self._flat(predictors)
        columns = Columns.fit(design, widths, sample)
        return columns, columns(design)

    def _flat(self, predictors: Predictors) -> Floats:
        groups, covariates = self._design.transform(predictors)
        return np.hstack([*(g.reshape(len(g), -1) for g in groups), covariates])

    def _features(self, X: Any) -> Floats:
        return self._flat(read_predictors(X))

    def _variables(self) -> Iterator[tuple[CurveSpace, slice]]:
        """Yield each functional variable's space, and its columns in the design."""
        start = 0
        for group in self._design.groups:
            for _ in group.names:
                yield group.space, slice(start, start + group.space.dim)
                start += group.space.dim

    def _record_functional(
        self, sample: Sample, columns: Columns, rows: Floats, fit: LinearFit, loo: float
    ) -> None:
        names = self._design.covariates.names
        self._record_linear(sample, columns, rows, [fit], [loo], names)
        self.predictor_names_ = tuple(self._design.names)
        self.coef_ = self._in_basis(fit.coef / columns.sizes)
        root = self._covariance_root(bayesian=False)
        self.coef_se_ = self._on_grid(
            lambda values, own: np.linalg.norm(values @ root[own], axis=1)
        )

    def _record_test(self, selection: Selection) -> None:
        """Test the whole model against the mean alone."""
        sample = self._sample
        total = sample.weights @ (sample.responses[:, 0] - self._fits[0].level) ** 2
        statistic, p_value = f_test(total, self.sse_, self.df_, sample.size)
        self.f_statistic_ = float(statistic)
        self.p_value_ = selection.correct(float(p_value))

    def _covariance_root(self, bayesian: bool) -> Floats:
        """Return a root of the covariance of the coordinates of β, in user's units."""
        root = self._fits[0].covariance_root(bayesian) / self._columns.sizes[:, None]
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
            Allow for the bias that a penalty causes. If false, the band rests on
            ``coef_se_``, which does not. Without a penalty the two are the same.

        Returns
        -------
        lower, upper : FDataGrid
            Laid out like ``coef_``.
        """
        check_is_fitted(self)
        check_level(level)
        fit, root = self._fits[0], self._covariance_root(bayesian)
        coef = fit.coef / self._columns.sizes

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

        def build(space: CurveSpace, owns: list[slice], **names: Any) -> FDataBasis:
            stacked = np.array([coordinates[own] for own in owns])
            return space.to_fdata(stacked[:, None], **names)

        return self._by_domain(build)

    def _on_grid(self, function: Callable[[Floats, slice], Floats]) -> Any:
        """Return a function of the basis values and columns of each variable."""

        def build(space: CurveSpace, owns: list[slice], **names: Any) -> FDataGrid:
            steps = np.clip(
                _POINTS_PER_FUNCTION * space.dim, _LEAST_POINTS, _MOST_POINTS
            )
            points = np.linspace(*space.domain, steps + 1)
            values = space.evaluate(points)
            curves = [function(values, own) for own in owns]
            return FDataGrid(
                curves, points, interpolation=SplineInterpolation(3), **names
            )

        return self._by_domain(build)

    def _by_domain(self, build: Callable[..., Any]) -> Any:
        """Return one FData with a sample for each variable, or a dict of them."""
        variables = self._variables()
        parts = [
            build(
                group.space,
                [next(variables)[1] for _ in group.names],
                sample_names=group.names,
                argument_names=(group.argument_name,),
            )
            for group in self._design.groups
        ]
        if len(parts) == 1:
            return parts[0]
        return {curve.sample_names[0]: curve for part in parts for curve in part}

    def _summary_model(self) -> dict[str, str]:
        bases = [group.space.basis for group in self._design.groups]
        return {
            "Curves": ", ".join(labelled(self.predictor_names_, "x")),
            "Basis": ", ".join(f"{type(b).__name__} of {b.n_basis}" for b in bases),
        }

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
