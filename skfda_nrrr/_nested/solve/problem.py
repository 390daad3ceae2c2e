"""From data to the standardised least-squares problem that the kernels solve."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..._core.scaling import reciprocal, spreads
from ..._core.typing import Floats, Ints
from ..._data.moments import Data, Moments
from .layout import Layout

# Unpenalised fits lift smaller predictors to this share of the largest one's spread.
_LEAST_SPREAD = 1e-2


@dataclass(frozen=True, eq=False)
class Problem:
    """Standardised data, with the covariates partialled out.

    As moments, `x` is X'X and `y` is X'Y. As rows, `x` is X' and `y` is Y, which is
    smaller when there are fewer samples than columns.
    """

    layout: Layout
    as_rows: bool
    x: Floats
    y: Floats
    squares: Floats  # Of each column of Y.
    weight: float

    @cached_property
    def total(self) -> float:
        return max(0.0, float(self.squares.sum()))

    def score_products(self, x_factor: Floats) -> Floats:
        """Return the products of the scores X x_factor' with each other."""
        if self.as_rows:
            scores = x_factor @ self.x
            return scores @ scores.T
        return x_factor @ self.x @ x_factor.T

    def squared_error(self, x_factor: Floats, y_factor: Floats) -> float:
        """Return |Y − X x_factor' y_factor|²."""
        if self.as_rows:
            residuals = self.y - (x_factor @ self.x).T @ y_factor
            return float(np.vdot(residuals, residuals))
        fitted = np.vdot(self.score_products(x_factor), y_factor @ y_factor.T)
        cross = np.vdot(x_factor @ self.y, y_factor)
        return max(0.0, float(self.total - 2 * cross + fitted))

    def gains(self, x_factor: Floats, y_factor: Floats) -> Floats:
        """Return how much a fit takes off each response's sum of squares."""
        cross = x_factor @ self.x @ self.y if self.as_rows else x_factor @ self.y
        gains = (2 * cross - self.score_products(x_factor) @ y_factor) * y_factor
        return gains.sum(axis=0).reshape(self.layout.n_responses, -1).sum(axis=1)

    @cached_property
    def blocks(self) -> list[Floats]:
        """For each domain, its predictors' (p, Jx, Jx) diagonal blocks of X'X."""
        blocks = []
        for part in self.layout.latents().parts:
            (p, _, dim), x = part.sizes, self.x[part.columns]
            if self.as_rows:
                x = x.reshape(p, dim, x.shape[1])
                blocks.append(x @ x.mT)
            else:
                x = x[:, part.columns].reshape(p, dim, p, dim)
                blocks.append(x[np.arange(p), :, np.arange(p)])
        return blocks

    @cached_property
    def gram(self) -> Floats:
        """As rows, the samples' products with each other."""
        return self.x.T @ self.x

    def restricted(self, variables: Ints, columns: Ints) -> Self:
        """Return the problem of some predictors."""
        layout, x = self.layout.restricted(variables), self.x[columns]
        if self.as_rows:
            return replace(self, layout=layout, x=x)
        return replace(self, layout=layout, x=x.take(columns, 1), y=self.y[columns])


@dataclass(frozen=True, eq=False)
class LinearMap:
    """y = intercept + x x_factor' y_factor + covariates covariate_coef, in the data's
    units.
    """

    x_factor: Floats
    y_factor: Floats
    covariate_coef: Floats
    # Predictions are made about the centres, so that large means cost no digits.
    x_centre: Floats
    y_centre: Floats

    def predict(self, x: Floats) -> Floats:
        predicted = self.change(x - self.x_centre)
        predicted += self.y_centre
        return predicted

    def change(self, x: Floats) -> Floats:
        n_x = self.x_factor.shape[1]
        scores = np.hstack([x[:, :n_x] @ self.x_factor.T, x[:, n_x:]])
        return scores @ np.vstack([self.y_factor, self.covariate_coef])

    @property
    def intercept(self) -> Floats:
        return self.predict(np.zeros((1, len(self.x_centre))))[0]


@dataclass(frozen=True, eq=False)
class Standardiser:
    """The centres, scales and covariate effects of a training set."""

    layout: Layout
    x_centre: Floats
    y_centre: Floats
    # For each column, one over its variable's scale; 0 if the variable is constant.
    x_gain: Floats
    y_gain: Floats
    x_on_covariates: Floats
    y_on_covariates: Floats
    x_size: float  # |X|² once scaled, before the covariates are taken out.
    x_bulk: float  # The same, plus the terms that cancel when they are taken out.

    @classmethod
    def fit(cls, data: Data, layout: Layout) -> Self:
        n_x, x_mean, y_mean = layout.n_x, data.x_mean, data.y_mean
        x_centre = x_mean * layout.fit_intercept
        y_centre = y_mean * layout.fit_intercept
        if isinstance(data, Moments):
            xx, xy, y_squares = data.centred(x_centre, y_centre)
            x_squares, zx, zy = np.diag(xx), xx[n_x:], xy[n_x:]
        else:
            x, y = data.centred(x_centre, y_centre)
            x_squares, y_squares = (x**2).sum(axis=0), (y**2).sum(axis=0)
            zx, zy = x[:, n_x:].T @ x, x[:, n_x:].T @ y
        x_variances, y_variances = x_squares / data.weight, y_squares / data.weight

        y_variables = np.repeat(np.arange(layout.n_responses), layout.y.dim)
        x_spread = spreads(x_variances[:n_x], x_mean[:n_x], layout.x_variables)
        y_spread = spreads(y_variances, y_mean, y_variables)
        units = layout.x_units
        x_gain, y_gain = units * np.sign(x_spread), np.sign(y_spread)
        if layout.scale:
            x_gain = units * np.sqrt(layout.x_extents) * reciprocal(x_spread)
            y_gain = np.sqrt(layout.y.extent) * reciprocal(y_spread)
        elif not layout.x_penalised:
            # This changes no fit, and keeps small predictors clear of rounding.
            lift = _LEAST_SPREAD * (units * x_spread).max() * reciprocal(x_spread)
            x_gain = np.maximum(x_gain, lift)

        z_gain = reciprocal(
            spreads(x_variances[n_x:], x_mean[n_x:], np.arange(len(zx)))
        )
        balance = np.outer(z_gain, z_gain)
        inverse = balance
        if len(zx):
            inverse = balance * np.linalg.pinv(
                balance * zx[:, n_x:], rtol=1e-12, hermitian=True
            )
        on_x, x_size = inverse @ zx[:, :n_x], float(x_squares[:n_x] @ x_gain**2)
        return cls(
            layout,
            x_centre,
            y_centre,
            x_gain,
            y_gain,
            on_x,
            inverse @ zy,
            x_size,
            x_size + float(x_squares[n_x:] @ on_x**2 @ x_gain**2),
        )

    def apply(self, data: Data) -> Problem:
        """Standardise the training set, or held-out data in the same way."""
        n_x, on_x, on_y = self.layout.n_x, self.x_on_covariates, self.y_on_covariates
        if not isinstance(data, Moments):
            x, y = data.centred(self.x_centre, self.y_centre)
            z = x[:, n_x:]
            x, y = (x[:, :n_x] - z @ on_x) * self.x_gain, (y - z @ on_y) * self.y_gain
            squares = np.einsum("ij,ij->j", y, y)
            return Problem(self.layout, True, x.T.copy(), y, squares, data.weight)

        xx, xy, yy = data.centred(self.x_centre, self.y_centre)
        if len(on_x):
            zz, zx, zy = xx[n_x:, n_x:], xx[n_x:, :n_x], xy[n_x:]
            rest_x, rest_y = zx - zz @ on_x, zy - zz @ on_y
            xx = xx[:n_x, :n_x] - on_x.T @ rest_x - zx.T @ on_x
            xy = xy[:n_x] - on_x.T @ rest_y - zx.T @ on_y
            yy = yy - (on_y * (rest_y + zy)).sum(axis=0)
        xx, xy = xx * self.x_gain, xy * self.y_gain
        xx *= self.x_gain[:, None]
        xy *= self.x_gain[:, None]
        return Problem(self.layout, False, xx, xy, yy * self.y_gain**2, data.weight)

    def restore(self, x_factor: Floats, y_factor: Floats) -> LinearMap:
        """Return a standardised fit in the data's units."""
        x_factor, y_factor = x_factor * self.x_gain, y_factor * reciprocal(self.y_gain)
        through_x = self.x_on_covariates @ x_factor.T @ y_factor
        return LinearMap(
            x_factor,
            y_factor,
            self.y_on_covariates - through_x,
            self.x_centre,
            self.y_centre,
        )
