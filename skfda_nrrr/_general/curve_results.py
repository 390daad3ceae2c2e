"""An estimated curve, and a test along t, as users get them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from skfda import FDataGrid

from .._core.canvas import band_label, keep_in_view, literal, panels
from .._core.names import find
from .._core.parameters import check_level
from .._core.scaling import reciprocal
from .._core.threads import single_blas_thread
from .._core.typing import Floats
from .._data.filling import interpolate
from .._glm.families import Family
from .._stats.bands import Estimate, Statistic
from .model import Model


@dataclass(frozen=True, eq=False, repr=False)
class CurveTest:
    """A test at each point t that allows for there being many points.

    With several responses it is their joint test, by Bonferroni's correction, and
    ``test[response]`` gives that of one.

    Attributes
    ----------
    name : str
    """

    name: str
    _model: Model
    _responses: Sequence[int]
    _statistics: Sequence[Statistic]
    _n_comparisons: int  # In the family whose error rate is held, for each response.

    def __getitem__(self, response: Hashable) -> Self:
        return self._only(find(response, self._names, "response"))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, p_value={self.p_value:.3g})"

    @property
    def p_value(self) -> float:
        """That of the hypothesis that the curve is zero everywhere."""
        least = np.fmin.reduce([test.p_value for test in self._statistics])
        return float(np.minimum(self._n_tests * least, 1))

    @property
    def statistic(self) -> FDataGrid:
        """F at each point. For one contrast it is the square of t."""
        return self._curves(np.column_stack([test.ratios for test in self._statistics]))

    @property
    def df(self) -> pd.DataFrame:
        """F's degrees of freedom for each response: their medians along t."""
        rows = [(test.field.numerator_df, test.field.df) for test in self._statistics]
        return pd.DataFrame(rows, self._names, ["numerator", "denominator"])

    def threshold(self, level: float = 0.95) -> FDataGrid:
        """Return the value beyond which :attr:`statistic` is significant.

        Parameters
        ----------
        level : float, default=0.95
            As in :meth:`intervals`.

        Returns
        -------
        threshold : FDataGrid
            It varies along t where the degrees of freedom do.
        """
        limits = [test.thresholds(self._adjusted(level)) for test in self._statistics]
        return self._curves(np.column_stack(limits))

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Return where the curve differs from zero.

        Parameters
        ----------
        level : float, default=0.95
            The chance that no point is wrongly included.

        Returns
        -------
        table : DataFrame
            The ``start`` and ``end`` of each interval, and the adjusted ``p_value`` of
            its peak. With several responses, also the ``response``.
        """
        rows = [
            (name, start, end, min(self._n_tests * p_value, 1.0))
            for name, test in zip(self._names, self._statistics, strict=True)
            for start, end, p_value in test.intervals(self._grid, self._adjusted(level))
        ]
        table = pd.DataFrame(rows, columns=["response", "start", "end", "p_value"])
        table = table.astype(dict.fromkeys(table.columns[1:], float))
        return table if len(self._responses) > 1 else table.drop(columns="response")

    def plot(
        self, level: float = 0.95, *, ax: Axes | Sequence[Axes] | None = None
    ) -> Figure:
        """Draw the statistic, its threshold, and the intervals beyond it.

        Parameters
        ----------
        level : float, default=0.95
            As in :meth:`intervals`.
        {axes}

        Returns
        -------
        figure : Figure
        """
        figure, axes = self._panels(level, ax)
        for panel, test in zip(axes, self._statistics, strict=True):
            limits = test.thresholds(self._adjusted(level))
            panel.plot(self._grid, test.ratios)
            panel.plot(self._grid, limits, "--", color="0.3", label="threshold")
            keep_in_view(panel, [np.nan_to_num(test.ratios)], [limits])
            name = f"F({test.field.numerator_df:.3g}, {test.field.df:.3g})"
            panel.set(ylabel=name, ylim=(0, None))
            panel.legend(fontsize="small")
        return figure

    def _panels(self, level: float, ax: Any) -> tuple[Figure, list[Axes]]:
        """Return a panel for each response, with its intervals marked."""
        figure, axes = panels(ax, len(self._responses), (4.5, 3.4))
        argument = self._model.features.reader.response.projection.like.argument_name
        for panel, name, test in zip(axes, self._names, self._statistics, strict=True):
            found = test.intervals(self._grid, self._adjusted(level))
            for k, (start, end, _) in enumerate(found):
                label = None if k else f"p < {1 - level:.2g}"
                panel.axvspan(start, end, color="0.88", zorder=0, label=label)
            title = self.name + f", {name}" * (len(axes) > 1)
            panel.set(title=literal(title), xlabel=literal(argument or "t"))
            panel.margins(x=0)
        return figure, axes

    def _only(self, k: int) -> Self:
        return replace(
            self, _responses=[self._responses[k]], _statistics=[self._statistics[k]]
        )

    def _curves(self, values: Floats) -> FDataGrid:
        projection = self._model.features.reader.response.projection
        names = [projection.like.names[k] for k in self._responses]
        return projection.on_grid(
            values[None], self._grid, pd.Index([self.name]), coordinate_names=names
        )

    def _adjusted(self, level: float) -> float:
        check_level(level)
        return 1 - (1 - level) / self._n_tests

    @property
    def _n_tests(self) -> int:
        return self._n_comparisons * len(self._responses)

    @property
    def _names(self) -> list[Hashable]:
        return [self._model.features.reader.response.names[k] for k in self._responses]

    @property
    def _grid(self) -> Floats:
        return self._model.coefficients.grid


@dataclass(frozen=True, eq=False, repr=False)
class CurveEstimate(CurveTest):
    """A mean curve or a contrast, with its uncertainty.

    A contrast is on the link's scale. A mean curve is averaged and tested there, and
    given on the response's. With several responses the results have a coordinate for
    each and hold jointly, and ``estimate[response]`` gives one on its own.

    Attributes
    ----------
    name : str
    """

    _estimates: Sequence[Estimate]
    _scale: Family  # Whose inverse link shows the values.

    @property
    def _values(self) -> Floats:
        return np.column_stack([estimate.values for estimate in self._estimates])

    @property
    def estimate(self) -> FDataGrid:
        """The curve that is tested: on a grid, least squares at each point."""
        return self._curves(self._scale.mean(self._values))

    @property
    def standard_error(self) -> FDataGrid:
        """That of the estimate at each point."""
        errors = np.column_stack([estimate.errors for estimate in self._estimates])
        return self._curves(errors * self._scale.slope(self._values))

    @property
    def effect_size(self) -> FDataGrid:
        """Cohen's d: the estimate over the standard deviation of one sample's curve
        about its population's, within and between groups.
        """
        with single_blas_thread():
            residuals = self._model.residuals
            deviations = np.nan_to_num(residuals.deviations[:, self._responses])
        deviations = interpolate(residuals.nodes, deviations, self._grid)
        return self._curves(self._values * reciprocal(deviations))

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
        limits = np.array(
            [estimate.band(level, simultaneous) for estimate in self._estimates]
        )
        with np.errstate(over="ignore"):
            lower, upper = self._scale.mean(limits.transpose(1, 2, 0))
        return self._curves(lower), self._curves(upper)

    def plot(
        self,
        level: float = 0.95,
        *,
        simultaneous: bool = True,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Figure:
        """Draw the curve with its band, and mark where it differs from zero.

        Parameters
        ----------
        level, simultaneous
            As in :meth:`band`.
        {axes}

        Returns
        -------
        figure : Figure
        """
        figure, axes = self._panels(level, ax)
        curves = [
            curve.data_matrix[0].T
            for curve in (self.estimate, *self.band(level, simultaneous))
        ]
        on_link = self._scale.link == "identity" != self._model.family.link
        for panel, name, centre, *limits in zip(
            axes, self._names, *curves, strict=True
        ):
            label = band_label(level, simultaneous)
            panel.fill_between(self._grid, *limits, alpha=0.3, linewidth=0, label=label)
            panel.plot(self._grid, centre)
            keep_in_view(panel, [centre], limits)
            panel.axhline(self._scale.mean(np.zeros(1))[0], color="0.4", linewidth=0.8)
            scale = f" ({self._model.family.link} scale)" * on_link
            panel.set(ylabel=literal(name) + scale)
            panel.legend(fontsize="small")
        return figure

    def _only(self, k: int) -> Self:
        return replace(super()._only(k), _estimates=[self._estimates[k]])
