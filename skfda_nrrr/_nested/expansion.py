"""Nonlinear effects, by expanding each value of a curve in splines."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skfda import FDataGrid
from skfda.representation import FData
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import SplineTransformer
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from .._core.estimators import atomic_fit, last_step
from .._core.names import find, with_defaults
from .._core.parameters import as_floats
from .._core.typing import Floats
from .._core.weights import weighted_quantile
from .._data.blocks import variable_names
from .._data.curves import Curves
from .._data.inputs import read_predictors
from .._data.joining import as_fdata
from .._data.quadrature import even_grid
from .._data.samples import paired_weights
from .._data.surfaces import fdata_on
from .estimator import NestedReducedRankRegression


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
        low, high = weighted_quantile(values, weights, [0.01, 0.99])
        extent = float(values.min()), float(values.max())
        if low == high:
            low, high = extent[0], max(extent[1], extent[0] + max(1, abs(extent[0])))
        knots = np.linspace(low, high, n_knots)[:, None]
        transformer = SplineTransformer(
            degree=degree, knots=knots, extrapolation="linear"
        ).set_output(transform="default")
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


@dataclass(eq=False, repr=False, kw_only=True)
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
    >>> X, y = FDataGrid(level + 0 * t, t), fdata_on(level**2 * t, t)
    >>> model = make_pipeline(AdditiveExpansion(), NestedReducedRankRegression())
    >>> model.fit(X, y).score(X, y) > 0.99
    True
    """

    n_knots: int = 3
    degree: int = 2

    @atomic_fit
    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Place the knots.

        Parameters
        ----------
        {X}
        y : ignored
            Accepted for use in a Pipeline.
        {weights}

        Returns
        -------
        self
        """
        check_scalar(self.n_knots, "n_knots", Integral, min_val=2)
        check_scalar(self.degree, "degree", Integral, min_val=1)
        x = read_predictors(X)
        x.check_not_tiny()
        weights = paired_weights(x, sample_weight=sample_weight)
        self._outline = x.outline
        self._columns = list(X.columns) if x.form == "frame" else ["curves"]
        self.splines_: dict[Hashable, list[_Splines]] = {}
        for column, curves in x.curves.items():
            samples, _, values = curves.sampled().flat()
            self.splines_[column] = [
                _Splines.fit(name, part, weights[samples], self.n_knots, self.degree)
                for name, part in zip(
                    with_defaults(curves.names, "x"), values.T, strict=True
                )
            ]
        return self

    def transform(self, X: Any) -> FData | pd.DataFrame:
        """Expand the curves.

        Parameters
        ----------
        {X}

        Returns
        -------
        expanded : FData or DataFrame
            Curves at the same points, with coordinates named ``"variable:k"``. Curves
            in a basis are evaluated on a grid.
        """
        check_is_fitted(self)
        x = read_predictors(X)
        x.check_columns(self._outline)
        expanded = {
            name: self._expand(name, column) for name, column in x.curves.items()
        }
        if x.form != "frame":
            return expanded[None]
        return pd.DataFrame(
            {name: expanded.get(name, X[name].array) for name in self._columns}, X.index
        )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns. ``set_output`` makes an FData one column."""
        check_is_fitted(self)
        return pd.Index(self._columns, object, tupleize_cols=False).to_numpy()

    def _expand(self, column: Hashable, curves: Curves) -> FData:
        curves.check_variables(self._outline.curves[column].names)
        sampled, splines = curves.sampled(), self.splines_[column]
        values = np.concatenate(
            [spline(sampled.values[..., k]) for k, spline in enumerate(splines)],
            axis=-1,
        )
        names = tuple(name for spline in splines for name in spline.names)
        return as_fdata(replace(sampled, values=values, names=names))

    def effect(
        self,
        model: Any,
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
        model : NestedReducedRankRegression, or a Pipeline that ends in one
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
        model = last_step(model, NestedReducedRankRegression)
        given = self._outline.curves.items()
        originals = with_defaults(
            [name for c, column in given for name in variable_names(c, column.names)],
            "x",
        )
        index = find(predictor, originals, "predictor")
        column, spline = [
            (c, one) for c, all_ in self.splines_.items() for one in all_
        ][index]
        x, y = model._designs
        if column is None and None not in x.projections:
            column = self._columns[0]  # set_output made a table of the curves.
        names = variable_names(column, spline.names)
        surfaces = [model.surface(response, str(name)) for name in names]
        at_s = x.projections[column].read_points(s, "s")
        response_curves = y.projections[None]
        at_t = (
            response_curves.space.grid()
            if t is None
            else response_curves.read_points(t, "t")
        )
        at_values = (
            even_grid(spline.extent)
            if values is None
            else as_floats(values, "values").ravel()
        )
        weights = np.stack(
            [one((at_s, at_t), grid=True)[0, ..., 0] for one in surfaces]
        )
        return fdata_on(
            (spline(at_values) - spline.means) @ weights.swapaxes(0, 1),
            axes=(at_values, at_t),
            argument_names=(originals[index], surfaces[0].argument_names[1]),
            sample_names=[f"s = {point:g}" for point in at_s],
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags
