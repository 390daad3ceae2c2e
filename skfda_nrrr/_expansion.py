"""Nonlinear effects, by expanding each value of a curve in splines."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skfda import FDataGrid, FDataIrregular
from skfda.representation import FData
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import SplineTransformer
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ._curves import (
    BasisCurves,
    Curves,
    SampledCurves,
    ScatteredCurves,
    read_predictors,
)
from ._curves.design import column_variable_names
from ._curves.projection import check_variables
from ._curves.quadrature import contains, describe, domain_of
from ._fitting import atomic_fit, read_weights
from ._nested import NestedReducedRankRegression
from ._nested.views import find, variable_names
from ._typing import Floats

_N_POINTS = 101  # Where curves in a basis, and effects, are evaluated.


@dataclass(frozen=True, eq=False)
class _Splines:
    """The splines of one variable's value."""

    name: str
    transformer: SplineTransformer
    extent: tuple[float, float]
    means: Floats  # Over the training values.

    @classmethod
    def fit(
        cls, name: str, values: Floats, weights: Floats, n_knots: int, degree: int
    ) -> Self:
        used = ~np.isnan(values) & (weights > 0)
        values, weights = values[used], weights[used]
        # Quantiles from 1% to 99%: a stray value must not get a spline to itself.
        low, high = np.quantile(
            values, [0.01, 0.99], weights=weights, method="inverted_cdf"
        )
        extent = float(values.min()), float(values.max())
        if low == high:
            low, high = extent[0], max(extent[1], extent[0] + max(1, abs(extent[0])))
        knots = np.linspace(low, high, n_knots)[:, None]
        transformer = SplineTransformer(
            degree=degree, knots=knots, extrapolation="linear"
        )
        means = np.average(transformer.fit_transform(values[:, None]), 0, weights)
        return cls(name, transformer, extent, means)

    @property
    def names(self) -> list[str]:
        return [f"{self.name}:{k}" for k in range(len(self.means))]

    def __call__(self, values: Floats) -> Floats:
        expanded = np.full((*values.shape, len(self.means)), np.nan)
        seen = ~np.isnan(values)
        expanded[seen] = self.transformer.transform(values[seen][:, None])
        return expanded


class AdditiveExpansion(TransformerMixin, BaseEstimator):
    """Replace each coordinate x(s) by a few spline functions of its value.

    A linear regression on the result fits y(t) = μ(t) + Σ ∫ f(x(s), s, t) ds, with a
    smooth nonlinear f for each pair of variables. Gaps stay gaps, and the scalar
    columns of a DataFrame pass through.

    Parameters
    ----------
    n_knots : int, default=3
        The number of knots, evenly spaced over the bulk of each variable's training
        values. Beyond them the effect continues as a straight line.
    degree : int, default=2
        The degree of the splines. A coordinate becomes ``n_knots + degree - 1``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> t = np.linspace(0, 1, 10)
    >>> level = np.random.default_rng(0).normal(size=(80, 1))
    >>> X, y = FDataGrid(level + 0 * t, t), FDataGrid(level**2 * t, t)
    >>> model = make_pipeline(AdditiveExpansion(), NestedReducedRankRegression())
    >>> model.fit(X, y).score(X, y) > 0.99
    True
    """

    def __init__(self, *, n_knots: int = 3, degree: int = 2) -> None:
        self.n_knots = n_knots
        self.degree = degree

    @atomic_fit
    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Place the knots.

        Parameters
        ----------
        X : FData or DataFrame
            The predictors.
        y : ignored
            Accepted for use in a Pipeline.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the samples.

        Returns
        -------
        self
        """
        check_scalar(self.n_knots, "n_knots", Integral, min_val=2)
        check_scalar(self.degree, "degree", Integral, min_val=1)
        predictors = read_predictors(X)
        weights = read_weights(sample_weight, predictors.n_samples)
        self._names = {c: curves.names for c, curves in predictors.columns.items()}
        self.splines_: dict[Hashable, list[_Splines]] = {}
        for column, curves in predictors.columns.items():
            samples, _, values = _sampled(curves).flat()
            self.splines_[column] = [
                _Splines.fit(name, part, weights[samples], self.n_knots, self.degree)
                for name, part in zip(
                    variable_names(curves.names, "x"), values.T, strict=True
                )
            ]
        return self

    def transform(self, X: Any) -> FData | pd.DataFrame:
        """Expand the curves.

        Parameters
        ----------
        X : FData or DataFrame
            The predictors.

        Returns
        -------
        expanded : FData or DataFrame
            Curves at the same points, with coordinates named ``"variable:k"``. Curves
            in a basis are evaluated on a grid.
        """
        check_is_fitted(self)
        columns = read_predictors(X).columns
        if columns.keys() != self.splines_.keys():
            raise ValueError(
                "X does not have the columns of curves that it had at fit. Pass the "
                "same kind of X, with the same columns."
            )
        expanded = {
            name: self._expand(name, curves) for name, curves in columns.items()
        }
        if not isinstance(X, pd.DataFrame):
            return expanded[None]
        return pd.DataFrame(
            {name: expanded.get(name, column) for name, column in X.items()}, X.index
        )

    def _expand(self, column: Hashable, curves: Curves) -> FData:
        check_variables(curves, self._names[column])
        sampled, splines = _sampled(curves), self.splines_[column]
        values = np.concatenate(
            [spline(sampled.values[..., k]) for k, spline in enumerate(splines)],
            axis=-1,
        )
        description = {
            "domain_range": curves.domain,
            "dataset_name": curves.dataset_name,
            "argument_names": (curves.argument_name,),
            "coordinate_names": [name for spline in splines for name in spline.names],
            "sample_names": curves.sample_names,
        }
        if isinstance(sampled, ScatteredCurves):
            points = sampled.points[sampled.index]
            return FDataIrregular(sampled.starts[:-1], points, values, **description)
        return FDataGrid(values, sampled.points, **description)

    def effect(
        self,
        model: NestedReducedRankRegression,
        response: int | str,
        predictor: int | str,
        s: ArrayLike,
        values: ArrayLike | None = None,
        t: ArrayLike | None = None,
    ) -> FDataGrid:
        """Return the fitted effect f(value, s, t) of a predictor on a response.

        The effect is relative to the predictor's usual values: its mean over the
        training values is zero. Its integral over s is added to the response.

        Parameters
        ----------
        model : NestedReducedRankRegression
            A model that was fitted on this transformer's output.
        response, predictor : int or str
            The variables, by index or by their names before the expansion.
        s : float or array-like
            Where the predictor takes the value. Each gives a sample of the result.
        values : array-like, default=None
            The predictor's values; by default, its training range.
        t : array-like, default=None
            Where the response is taken; by default, its whole domain.

        Returns
        -------
        effect : FDataGrid
            A surface on (value, t) for each ``s``.
        """
        check_is_fitted(self)
        given = [
            name
            for column, names in self._names.items()
            for name in column_variable_names(column, names)
        ]
        originals = variable_names(given, "x")
        index = find(predictor, originals, "predictor")
        column, spline = [
            (c, one) for c, all_ in self.splines_.items() for one in all_
        ][index]
        surfaces = [
            model.surface(response, str(name))
            for name in column_variable_names(column, spline.names)
        ]
        s_domain, t_domain = map(domain_of, surfaces[0].basis.basis_list)
        at_s, at_t = _points(s, s_domain, "s"), _points(t, t_domain, "t")
        at_values = _points(values, spline.extent, None)
        weights = np.stack(
            [one((at_s, at_t), grid=True)[0, ..., 0] for one in surfaces]
        )
        return FDataGrid(
            (spline(at_values) - spline.means) @ weights.swapaxes(0, 1),
            grid_points=(at_values, at_t),
            argument_names=(originals[index], surfaces[0].argument_names[1]),
            sample_names=[f"s = {point:g}" for point in at_s],
        )


def _sampled(curves: Curves) -> SampledCurves:
    if isinstance(curves, BasisCurves):
        n_points = max(_N_POINTS, 4 * max(basis.n_basis for basis in curves.bases))
        return curves.on_grid(np.linspace(*curves.domain, n_points))
    assert isinstance(curves, SampledCurves)
    return curves


def _points(
    given: ArrayLike | None, domain: tuple[float, float], bounded: str | None
) -> Floats:
    """Return the user's points or a grid; `bounded` names points that must fit."""
    if given is None:
        return np.linspace(*domain, _N_POINTS)
    points = np.array(given, dtype=np.float64, ndmin=1)
    if bounded and not contains(domain, (points.min(), points.max())):
        raise ValueError(f"{bounded} must be in the fitted domain {describe(domain)}.")
    return points
