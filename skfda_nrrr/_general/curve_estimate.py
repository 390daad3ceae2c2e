"""An estimated curve, as users get it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.interpolate import BSpline
from skfda import FDataGrid

from .._core.canvas import band_label, keep_in_view, legend_below, literal
from .._core.memory import in_batches
from .._core.parameters import check_level
from .._core.scaling import reciprocal
from .._core.threads import single_blas_thread
from .._core.typing import Floats
from .._data.quadrature import cell_weights, contains, describe
from .._glm.families import Family, Poisson, SquareRoot
from .._glm.features import Regressors
from .._stats.bands import Estimate
from .._stats.scores import Scores, hotelling
from .curve_test import CurveTest
from .model import Model

_KERNEL_REACH = 4  # In standard deviations.


class Estimand(NamedTuple):
    """A sum of multiples of some contrasts' inverse links, smoothed along t."""

    contrasts: Regressors
    factors: Floats
    link: Family
    n_means: float  # The sum of the factors of mean curves: 0 for a contrast.
    widths: tuple[float, ...] = ()

    @property
    def scale(self) -> Family:
        """That on which its band is symmetric."""
        if self.factors.tolist() != [1]:
            return Family()
        return SquareRoot() if isinstance(self.link, Poisson) else self.link

    def smooth(self, grid: Floats, values: Floats) -> Floats:
        for width in self.widths:
            cells, parts = cell_weights(grid, (grid[0], grid[-1])), []
            for part in in_batches(len(grid), len(grid)):
                lags = (grid[part, None] - grid) / width
                kernel = cells * np.exp(-(lags**2) / 2) * (abs(lags) <= _KERNEL_REACH)
                parts.append(np.tensordot(kernel / kernel.sum(1)[:, None], values, 1))
            values = np.concatenate(parts)
        return values

    def scores(self, model: Model, response: int) -> Scores:
        scores = model.inference.combined(response, *self[:3])
        smooth = partial(self.smooth, model.coefficients.grid)
        return scores.averaged(smooth) if self.widths else scores

    def on_scale(self, estimate: Estimate, link: Family) -> Estimate:
        """Move an estimate from a link's scale to this one's."""
        if link.link == self.scale.link:
            return estimate
        values = self.scale.linear(link.mean(estimate.values))
        gains = link.slope(estimate.values) / self.scale.slope(values)
        return replace(estimate, values=values, errors=estimate.errors * gains)


@dataclass(frozen=True, eq=False, repr=False)
class CurveEstimate(CurveTest):
    """A mean curve or a contrast, with its uncertainty.

    A contrast is on the link's scale. A mean curve is averaged and tested there, and
    given on the response's. With several responses the results have a coordinate for
    each and hold jointly, and ``estimate[response]`` gives one on its own.

    Estimates of one fit can be added, subtracted and multiplied by numbers. That acts
    on the curves as they are given, so a difference of two probabilities is one of
    risks. A sum counts as a single comparison, also if its parts are from ``pairwise``.

    Attributes
    ----------
    name : str
    """

    _estimates: Sequence[Estimate]  # On the estimand's scale.
    _estimand: Estimand

    __array_ufunc__ = None  # NumPy's numbers then leave products to this class.

    def __add__(self, other: Any) -> Self:
        return self._plus(other, 1)

    def __sub__(self, other: Any) -> Self:
        return self._plus(other, -1)

    def __mul__(self, factor: Any) -> Self:
        if not isinstance(factor, Real):
            return NotImplemented
        factor, estimand = float(factor), self._estimand
        if not np.isfinite(factor):
            raise ValueError(f"An estimate needs a finite factor, not {factor}.")
        scaled = estimand._replace(
            factors=factor * estimand.factors, n_means=factor * estimand.n_means
        )
        return self._of(f"{factor:g} × {_bracketed(self.name)}", scaled)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Self:
        return (
            self * (1 / float(divisor)) if isinstance(divisor, Real) else NotImplemented
        )

    def __neg__(self) -> Self:
        return self * -1

    @property
    def estimate(self) -> FDataGrid:
        """The curve that is tested: on a full grid, least squares at each point. It is
        NaN where the data do not determine it.
        """
        return self._curves(self._estimand.scale.mean(self._values))

    @property
    def standard_error(self) -> FDataGrid:
        """That of the estimate at each point."""
        errors = np.column_stack([estimate.errors for estimate in self._estimates])
        return self._curves(
            errors * self._estimand.scale.slope(np.nan_to_num(self._values))
        )

    @property
    def effect_size(self) -> FDataGrid:
        """Cohen's d: the estimate over the standard deviation of one sample's curve
        about its population's, within and between groups. For counts and events, both
        are on the link's scale.
        """
        estimand, values = self._estimand, self._values
        with single_blas_thread():
            if estimand.link.link != "identity":
                on_link = self._of("", estimand._replace(link=Family()))
                values = on_link._values
            smooth = partial(estimand.smooth, self._grid) if estimand.widths else None
            variances = self._model.residuals.variances(smooth)[:, self._responses]
        return self._curves(values * reciprocal(np.sqrt(np.nan_to_num(variances))))

    def band(
        self, level: float = 0.95, simultaneous: bool = True
    ) -> tuple[FDataGrid, FDataGrid]:
        """Return a confidence band about the estimate.

        Parameters
        ----------
        level : float, default=0.95
            The coverage. For pairwise comparisons, that of all pairs together.
        simultaneous : bool, default=True
            Hold all points and responses at once. It then leaves zero exactly where
            :meth:`intervals` says.

        Returns
        -------
        lower, upper : FDataGrid
        """
        check_level(level)
        level = 1 - (1 - level) / (
            self._n_tests if simultaneous else self._n_comparisons
        )
        limits = np.array([k.band(level, simultaneous) for k in self._estimates])
        with np.errstate(over="ignore"):
            lower, upper = self._estimand.scale.mean(limits.transpose(1, 2, 0))
        return self._curves(lower), self._curves(upper)

    def smoothed(self, width: float) -> Self:
        """Return the estimate of the curve after a Gaussian kernel.

        Under rough noise its band is narrower, and its test finds more. Choose the
        width beforehand, near that of the effect that you expect.

        Parameters
        ----------
        width : float
            The kernel's standard deviation, in the domain's units.

        Returns
        -------
        smoothed : CurveEstimate
        """
        if not (isinstance(width, Real) and 0 < width < np.inf):
            raise ValueError(f"width must be a positive number, not {width!r}.")
        widths = *self._estimand.widths, float(width)
        return self._of(self.name, self._estimand._replace(widths=widths))

    def average(
        self,
        start: float | None = None,
        end: float | None = None,
        *,
        level: float = 0.95,
    ) -> pd.Series | pd.DataFrame:
        """Return the curve's mean over a span, by the trapezoidal rule.

        Parameters
        ----------
        start, end : float, default=None
            By default, the first and the last point. If they are equal, the result is
            the value there.
        level : float, default=0.95
            The coverage of the limits.

        Returns
        -------
        average : Series
            The ``estimate``, its ``standard_error``, ``lower`` and ``upper`` limits,
            and ``p_value``. Several responses give a DataFrame with a row for each,
            whose limits and p-values hold jointly.
        """
        grid, estimand, rows = self._grid, self._estimand, []
        domain = grid[0], grid[-1]
        span = grid[0] if start is None else start, grid[-1] if end is None else end
        if not (span[0] <= span[1] and contains(domain, span)):
            raise ValueError(
                f"start and end must be in rising order within {describe(domain)}, "
                f"not {describe(span)}."
            )
        points = np.unique(np.clip(grid, *span)).clip(*domain)
        widths = np.convolve(np.diff(points), [1, 1]) if len(points) > 1 else np.ones(1)
        weights = (
            widths
            / widths.sum()
            @ BSpline.design_matrix(points, np.pad(grid, 1, "edge"), 1)
        )
        for scores in self._scores(estimand):
            (mean,) = scores.averaged(
                partial(np.tensordot, weights[None], axes=1)
            ).estimates()
            scaled = estimand.on_scale(mean, Family())
            limits = estimand.scale.mean(
                np.ravel(scaled.band(self._adjusted(level), False))
            )
            p_value = np.minimum(self._n_tests * scaled.statistic.tails[0], 1)
            rows.append([mean.known[0], mean.errors[0], *limits, p_value])
        columns = ["estimate", "standard_error", "lower", "upper", "p_value"]
        table = pd.DataFrame(rows, self._names, columns)
        return table if len(rows) > 1 else table.iloc[0].rename(self.name)

    def joint_test(self) -> CurveTest:
        """Return the test of all responses together: Hotelling's T² along t.

        It does not depend on the axes of a vector, such as a force. With random terms
        its covariance is that of the groups, so it also serves repeated measures.

        Returns
        -------
        test : CurveTest
        """
        estimand = self._estimand
        if estimand.scale.link != "identity":  # A mean is tested on the link's scale.
            estimand = estimand._replace(link=Family())
        statistic, *others = self._statistics
        statistic = hotelling(self._scores(estimand)) if others else statistic
        return CurveTest(self.name, self._model, [], [statistic], self._n_comparisons)

    def plot(
        self,
        level: float = 0.95,
        *,
        simultaneous: bool = True,
        shade: bool | None = None,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Figure:
        """Draw the curve with its band.

        Parameters
        ----------
        level, simultaneous
            As in :meth:`band`.
        shade : bool, default=None
            Whether to mark zero, and where the curve differs from it. By default a
            contrast is marked, and a mean is not.
        {axes}

        Returns
        -------
        figure : Figure
        """
        estimand, link = self._estimand, self._model.family.link
        shade = abs(estimand.n_means) < 1e-9 if shade is None else shade
        figure, axes = self._panels(level, ax, shade)
        curves = self.estimate, *self.band(level, simultaneous)
        values = (curve.data_matrix[0].T for curve in curves)
        for panel, name, centre, *limits in zip(
            axes, self._names, *values, strict=True
        ):
            label = band_label(level, simultaneous)
            panel.fill_between(self._grid, *limits, alpha=0.3, linewidth=0, label=label)
            panel.plot(self._grid, centre)
            keep_in_view(panel, [centre], limits)
            if shade:
                panel.axhline(
                    estimand.scale.mean(np.zeros(1))[0], color="0.4", linewidth=0.8
                )
            panel.set(
                ylabel=literal(name) + f" ({link} scale)" * (estimand.link.link != link)
            )
        legend_below(axes, ax is None)
        return figure

    @property
    def _values(self) -> Floats:
        return np.column_stack([estimate.known for estimate in self._estimates])

    def _at_peaks(self, level: float) -> dict[str, FDataGrid]:
        lower, upper = self.band(level)
        limits = {"lower": lower, "upper": upper}
        return {"estimate": self.estimate, **limits, "effect_size": self.effect_size}

    def _only(self, k: int) -> Self:
        return replace(super()._only(k), _estimates=[self._estimates[k]])

    def _scores(self, estimand: Estimand) -> list[Scores]:
        with single_blas_thread():
            return [estimand.scores(self._model, k) for k in self._responses]

    def _of(self, name: str, estimand: Estimand) -> Self:
        found = [
            estimand.on_scale(k.estimates()[0], Family())
            for k in self._scores(estimand)
        ]
        tests = [estimate.statistic for estimate in found]
        return replace(
            self, name=name, _statistics=tests, _estimates=found, _estimand=estimand
        )

    def _plus(self, other: Any, sign: int) -> Self:
        if not isinstance(other, CurveEstimate):
            return NotImplemented
        first, second = self._estimand, other._estimand
        differences = {
            "are of different fits": self._model is not other._model,
            "have different responses": list(self._responses) != list(other._responses),
            "are a mean and a contrast on the link's scale": first.link.link
            != second.link.link,
            "are smoothed differently": first.widths != second.widths,
        }
        if reason := next((k for k, is_so in differences.items() if is_so), None):
            raise ValueError(
                f"{self.name!r} and {other.name!r} {reason}. Combine estimates of one "
                "fit and one kind, before you smooth them or take a response."
            )
        total = first._replace(
            contrasts=Regressors.join([first.contrasts, second.contrasts]),
            factors=np.append(first.factors, sign * second.factors),
            n_means=first.n_means + sign * second.n_means,
        )
        name = (" + " if sign > 0 else " − ").join(
            map(_bracketed, [self.name, other.name])
        )
        return replace(self, _n_comparisons=1)._of(name, total)


def _bracketed(name: str) -> str:
    return f"({name})" if any(sign in name for sign in (" − ", " + ", ", ")) else name
