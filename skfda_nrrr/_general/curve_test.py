"""A test along t, as users get it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from skfda import FDataGrid

from .._core.canvas import keep_in_view, legend_below, literal, panels
from .._core.names import find
from .._core.parameters import check_level
from .._core.typing import Floats
from .._stats.bands import Statistic
from .model import Model


@dataclass(frozen=True, eq=False, repr=False)
class CurveTest:
    """A test at each point t that allows for there being many points.

    With several responses it holds for all, by Bonferroni's correction, and
    ``test[response]`` gives that of one.

    Attributes
    ----------
    name : str
    """

    name: str
    _model: Model
    _responses: Sequence[int]  # None of them, for a test of all together.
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
        """F at each point: for one contrast the square of t, and for a joint test
        T².
        """
        return self._curves(
            np.column_stack([k.ratios * k.scale for k in self._statistics])
        )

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
            The ``start`` and ``end`` of each interval, the place of its ``peak``, where
            the evidence is strongest, and the adjusted ``p_value`` there. An estimate
            adds its ``estimate``, simultaneous ``lower`` and ``upper`` limits and
            ``effect_size`` there. With several responses, also the ``response``.
        """
        curves, rows = self._at_peaks(level), []
        for k, (name, test) in enumerate(
            zip(self._names, self._statistics, strict=True)
        ):
            for *ends, peak, p_value in test.intervals(
                self._grid, self._adjusted(level)
            ):
                at_peak = (curve.data_matrix[0, peak, k] for curve in curves.values())
                p_value = min(self._n_tests * p_value, 1.0)
                rows.append((name, *ends, self._grid[peak], *at_peak, p_value))
        columns = ["start", "end", "peak", *curves, "p_value"]
        table = pd.DataFrame(rows, columns=["response", *columns])
        table = table.astype(dict.fromkeys(columns, float))
        return table if len(self._responses) > 1 else table[columns]

    def _at_peaks(self, level: float) -> dict[str, FDataGrid]:
        return {}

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
        figure, axes = self._panels(level, ax, True)
        for panel, test in zip(axes, self._statistics, strict=True):
            values, limits = (
                test.ratios * test.scale,
                test.thresholds(self._adjusted(level)),
            )
            panel.plot(self._grid, values)
            panel.plot(self._grid, limits, "--", color="0.3", label="threshold")
            keep_in_view(panel, [values], [limits])
            name = f"F({test.field.numerator_df:.3g}, {test.field.df:.3g})"
            panel.set(
                ylabel=name if self._responses else "Hotelling's T²", ylim=(0, None)
            )
        legend_below(axes, ax is None)
        return figure

    def _panels(self, level: float, ax: Any, shade: bool) -> tuple[Figure, list[Axes]]:
        """Return a panel for each response, perhaps with its intervals marked."""
        figure, axes = panels(ax, len(self._statistics), (4.5, 3.6))
        argument = self._model.features.reader.response.projection.like.argument_name
        for panel, name, test in zip(axes, self._names, self._statistics, strict=True):
            found = test.intervals(self._grid, self._adjusted(level)) if shade else []
            for start, end, *_ in found:
                label = f"p < {1 - level:.2g}"
                panel.axvspan(start, end, color="0.88", zorder=0, label=label)
            title = self.name + f", {name}" * (len(axes) > 1)
            panel.set(
                title=literal(title),
                xlabel=literal(argument or "t"),
                xlim=self._grid[[0, -1]],
            )
        return figure, axes

    def _only(self, k: int) -> Self:
        return replace(
            self,
            _responses=self._responses[k : k + 1],
            _statistics=[self._statistics[k]],
        )

    def _curves(self, values: Floats) -> FDataGrid:
        projection = self._model.features.reader.response.projection
        names = [projection.like.names[k] for k in self._responses] or [None]
        return projection.on_grid(
            values[None], self._grid, pd.Index([self.name]), coordinate_names=names
        )

    def _adjusted(self, level: float) -> float:
        check_level(level)
        return 1 - (1 - level) / self._n_tests

    @property
    def _n_tests(self) -> int:
        return self._n_comparisons * len(self._statistics)

    @property
    def _names(self) -> list[Hashable]:
        names = self._model.features.reader.response.names
        return [names[k] for k in self._responses] or ["all"]

    @property
    def _grid(self) -> Floats:
        return self._model.coefficients.grid
