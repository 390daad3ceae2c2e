"""From data to the standardised least-squares problem that the kernels solve."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..._core.scaling import reciprocal, spreads
from ..._core.typing import Floats, Ints
from ..._data.moments import Data, Moments

# Unpenalised fits lift smaller predictors to this share of the largest one's spread.
_LEAST_SPREAD = 1e-2


class Shape(NamedTuple):
    """Variables on one domain."""

    n_variables: int
    roughness: Floats  # Of each of a variable's coordinates.
    extent: float  # A variance is the sum over a variable's coordinates, over this.


@dataclass(frozen=True, eq=False)
class Layout:
    """The shape of a regression, and how its data are standardised.

    V can combine predictors only if they share a domain. Several domains each count as
    length 1, so that no unit of time outweighs another.
    """

    x: tuple[Shape, ...]
    y: Shape
    fit_intercept: bool
    scale: bool
    x_penalised: bool

    @property
    def shares_domain(self) -> bool:
        return len(self.x) == 1

    @cached_property
    def n_predictors(self) -> int:
        return sum(shape.n_variables for shape in self.x)

    @property
    def n_responses(self) -> int:
        return self.y.n_variables

    @property
    def x_dim(self) -> int:
        """Jx, of predictors that share a domain."""
        return len(self.x[0].roughness)

    @property
    def y_dim(self) -> int:
        return len(self.y.roughness)

    @cached_property
    def x_variables(self) -> Ints:
        """The predictor of each column."""
        dims = [len(s.roughness) for s in self.x for _ in range(s.n_variables)]
        return np.repeat(np.arange(len(dims)), dims)

    @cached_property
    def x_extents(self) -> Floats:
        """The extent of each column's domain."""
        widths = [shape.n_variables * len(shape.roughness) for shape in self.x]
        return np.repeat([float(shape.extent) for shape in self.x], widths)

    @cached_property
    def x_units(self) -> Floats:
        """What each column is multiplied by, for its domain's length to count as 1."""
        return np.ones(self.n_x) if self.shares_domain else self.x_extents**-0.5

    @cached_property
    def x_roughness(self) -> Floats:
        """That of one predictor's columns or, on several domains, of all."""
        if self.shares_domain:
            return self.x[0].roughness
        roughness = [np.tile(shape.roughness, shape.n_variables) for shape in self.x]
        return np.concatenate(roughness) * self.x_extents**4

    @property
    def n_x(self) -> int:
        return len(self.x_variables)

    @property
    def n_y(self) -> int:
        return self.n_responses * self.y_dim

    def n_latent_x(self, x_rank: int) -> int:
        """Return the number of the latent predictors' coordinates."""
        return self.n_x * x_rank // self.n_predictors

    def max_rank(self, x_rank: int, y_rank: int) -> int:
        return min(self.n_latent_x(x_rank), self.y_dim * y_rank)

    def is_unreduced(self, rank: int, x_rank: int, y_rank: int) -> bool:
        full = self.n_predictors, self.n_responses
        return (x_rank, y_rank) == full and rank == self.max_rank(*full)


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
    total: float  # |Y|²
    weight: float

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

    def mean_block(self) -> Floats:
        """Return the (Jx, Jx) diagonal block of X'X, averaged over the predictors."""
        if not self.layout.shares_domain:
            return np.zeros((1, 1))  # Only the search for V needs it.
        p, dim = self.layout.n_predictors, self.layout.x_dim
        if self.as_rows:
            x = self.x.reshape(p, dim, -1)
            return (x @ x.transpose(0, 2, 1)).mean(axis=0)
        return np.einsum("ljlk->jk", self.x.reshape(p, dim, p, dim)) / p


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
        return self.y_centre + self.change(x - self.x_centre)

    def change(self, x: Floats) -> Floats:
        n_x = self.x_factor.shape[1]
        return (
            x[:, :n_x] @ self.x_factor.T @ self.y_factor
            + x[:, n_x:] @ self.covariate_coef
        )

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
        x_centre, y_centre = (
            x_mean * layout.fit_intercept,
            y_mean * layout.fit_intercept,
        )
        if isinstance(data, Moments):
            xx, xy, y_squares = data.centred(x_centre, y_centre)
            x_squares, zx, zy = np.diag(xx), xx[n_x:], xy[n_x:]
        else:
            x, y = data.centred(x_centre, y_centre)
            x_squares, y_squares = (x**2).sum(axis=0), (y**2).sum(axis=0)
            zx, zy = x[:, n_x:].T @ x, x[:, n_x:].T @ y
        x_variances, y_variances = x_squares / data.weight, y_squares / data.weight

        y_variables = np.repeat(np.arange(layout.n_responses), layout.y_dim)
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
            total = float(np.vdot(y, y))
            return Problem(self.layout, True, x.T.copy(), y, total, data.weight)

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
        total = max(0.0, float(yy @ self.y_gain**2))
        return Problem(self.layout, False, xx, xy, total, data.weight)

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
