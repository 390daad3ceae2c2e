"""The questions of a designed study: means, contrasts, tests and the groups' curves."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from skfda import FDataGrid

from .._core.memory import require_memory
from .._core.names import find
from .._core.threads import single_blas_thread
from .._data.filling import interpolate
from .._glm.families import Family, Poisson, SquareRoot
from .._glm.features import Regressors
from .._stats.bands import Estimate
from .contrasts import Contrasts
from .curve_results import CurveEstimate, CurveTest
from .report import POINTWISE_KINDS, pointwise_tests
from .results import GeneralResults

Settings = Mapping[Hashable, Any]
_MOST_LEVELS = 100  # 4,950 pairs.


class StudyResults(GeneralResults):
    @single_blas_thread()
    def mean_curve(self, at: Settings | None = None) -> CurveEstimate:
        """Return the population's mean curve, or its quantile, at some settings.

        Parameters
        ----------
        at : dict, default=None
            Values of predictors, by column: a level, a number or one curve. The others
            are averaged over the training samples.

        Returns
        -------
        mean : CurveEstimate
        """
        contrast, family = Contrasts(self._fitted, at).of_mean(), self._model.family
        return self._curve_estimates([_describe(at)], contrast, family)[0]

    @single_blas_thread()
    def contrast(self, at: Settings, other: Settings) -> CurveEstimate:
        """Return the mean curve at some settings, less that at others.

        Parameters
        ----------
        at, other : dict
            As in :meth:`mean_curve`.

        Returns
        -------
        contrast : CurveEstimate
            For counts and events, a log ratio of rates or of odds.
        """
        first, second = (
            Contrasts(self._fitted, settings).of_mean() for settings in (at, other)
        )
        name = _describe_difference(at, other)
        return self._curve_estimates([name], first.less(second), Family())[0]

    @single_blas_thread()
    def pairwise(
        self, factor: Hashable, at: Settings | None = None
    ) -> dict[tuple[Any, Any], CurveEstimate]:
        """Compare each pair of a factor's levels, with Bonferroni's correction.

        Parameters
        ----------
        factor : str
            A column of levels, or of a few distinct numbers.
        at : dict, default=None
            Settings of other predictors, as in :meth:`mean_curve`.

        Returns
        -------
        pairs : dict
            From ``(a, b)`` to the :class:`CurveEstimate` of a less b. Bands, p-values
            and intervals hold for all pairs together.
        """
        settings = {
            level: {**(at or {}), factor: level} for level in self._levels(factor)
        }
        means = {
            k: Contrasts(self._model, setting).of_mean()
            for k, setting in settings.items()
        }
        pairs = list(combinations(settings, 2))
        names = [_describe_difference(settings[a], settings[b]) for a, b in pairs]
        contrasts = Regressors.join([means[a].less(means[b]) for a, b in pairs])
        estimates = self._curve_estimates(names, contrasts, Family())
        return dict(zip(pairs, estimates, strict=True))

    @single_blas_thread()
    def term_test(self, term: str) -> CurveTest:
        """Return the test of a whole term at each point, as in an analysis of variance.

        Parameters
        ----------
        term : str
            A term of scalars or a concurrent one, named as in :meth:`terms`.

        Returns
        -------
        test : CurveTest
            Its ``p_value`` is the one in :meth:`terms`.
        """
        self._check_band()
        terms = self._model.features.linear.terms
        terms = [candidate for candidate in terms if candidate.kind in POINTWISE_KINDS]
        names = [str(candidate.name) for candidate in terms]
        term = next((k for k in names if _parts(k) == _parts(term)), term)
        (statistics,) = pointwise_tests(self._model, [terms[find(term, names, "term")]])
        return CurveTest(term, self._model, range(len(statistics)), statistics, 1)

    @single_blas_thread()
    def group_curves(
        self, name: str = "groups", effect: str | None = None
    ) -> FDataGrid:
        """Return the predicted curve of each level of a grouping.

        Parameters
        ----------
        name : str, default="groups"
            What stands after a bar in the formula, or "groups" for those of ``fit``.
        effect : str, default=None
            By default, a level's curve is the mean prediction for its own samples. Name
            what stands before the bar, such as "1" or "speed", for that random effect
            alone, on the link's scale.

        Returns
        -------
        curves : FDataGrid
            A named sample for each level.
        """
        model, grouping = self._fitted, self._fitted.checked_grouping()
        known = list(dict.fromkeys(term.grouping for term in grouping.terms))
        name = known[find(name, known, "grouping")]
        places = [k for k, term in enumerate(grouping.terms) if term.grouping == name]
        projection, grid = self._reader.response.projection, model.coefficients.grid
        if effect is not None:
            k = places[
                find(effect, [grouping.terms[k].effect for k in places], "effect")
            ]
            term, found = grouping.terms[k], model.group_effects
            values = interpolate(
                found.nodes, found.effects[:, grouping.places[k]], grid
            )
            return projection.on_grid(
                values.swapaxes(0, 1) / term.scale, grid, _sample_names(term.levels)
            )
        codes, labels = grouping.groups(grouping.terms[places[0]])
        values = model.means(model.base, grouping.table)
        weights = model.training.weights
        sums = np.zeros((len(labels), *values.shape[1:]))
        np.add.at(sums, codes, values * weights[:, None, None])
        sums /= np.bincount(codes, weights)[:, None, None]
        return projection.on_grid(sums, grid, _sample_names(labels))

    @single_blas_thread()
    def variance_components(self) -> FDataGrid:
        """Return each random term's variance along t, and the residual's.

        Returns
        -------
        variances : FDataGrid
            Its ``sample_names`` are such as "1 | subject", and last "residual". A
            slope's is for one unit of its number. For counts and events they are on the
            link's scale, where the residual's is the dispersion.
        """
        model = self._fitted
        names, nodes = ["residual"], model.residuals.nodes
        if model.grouping is None:
            variances = model.residuals.deviations[:, None] ** 2
            variances = variances * model.residuals.mean_precisions[:, None]
        else:
            terms = model.grouping.terms
            names = [term.name for term in terms] + names
            scales = np.array([term.scale for term in terms] + [1.0])
            variances = model.group_effects.variances / scales[:, None] ** 2
        grid = model.coefficients.grid
        values = interpolate(nodes, variances, grid).swapaxes(0, 1)
        return self._reader.response.projection.on_grid(values, grid, pd.Index(names))

    def _levels(self, factor: Hashable) -> list[Any]:
        model, covariates = self._fitted, self._designs.x.covariates
        columns = model.x.scalars.columns
        column = columns[find(factor, columns, "factor")]
        if column in covariates.indicated:
            levels = covariates.levels[column].tolist()
        else:
            kind = bool if column in model.x.flags else float
            levels = np.unique(model.x.scalars[column]).astype(kind).tolist()
        if not 2 <= len(levels) <= _MOST_LEVELS:
            raise ValueError(
                f"{factor!r} has {len(levels)} values, not 2 to {_MOST_LEVELS}. "
                "Compare values of your choice with contrast()."
            )
        return list(levels)

    def _curve_estimates(
        self, names: Sequence[str], contrasts: Regressors, scale: Family
    ) -> list[CurveEstimate]:
        """Return a family of estimates, whose error rate is held as a whole."""
        self._check_band()
        model, responses = self._model, range(len(self._reader.response.names))
        require_memory(
            4 * len(names) * len(model.training.weights),
            f"Making {len(names):,} comparisons",
            "Take them one at a time, with contrast().",
        )
        found = [model.inference.estimates(k, contrasts) for k in responses]
        if isinstance(scale, Poisson):
            found = [list(map(_on_roots, estimates)) for estimates in found]
            scale = SquareRoot()
        curves = []
        for name, *estimates in zip(names, *found, strict=True):
            test = name, model, responses, [k.statistic for k in estimates], len(names)
            curves.append(CurveEstimate(*test, estimates, scale))
        return curves


def _on_roots(logs: Estimate) -> Estimate:
    roots = np.exp(logs.values / 2)
    return replace(logs, values=2 * (roots - 1), errors=logs.errors * roots)


def _parts(term: object) -> list[str]:
    return sorted(part.strip() for part in str(term).split(":"))


def _describe(settings: Settings | None) -> str:
    parts = [
        f"{key}={value!s}" if np.isscalar(value) else f"{key}=a curve"
        for key, value in (settings or {}).items()
    ]
    return ", ".join(parts) or "mean"


def _describe_difference(first: Settings, second: Settings) -> str:
    shared = {
        key: value
        for key, value in first.items()
        if np.isscalar(value) and np.isscalar(second.get(key)) and second[key] == value
    }
    sides = (
        {k: v for k, v in settings.items() if k not in shared}
        for settings in (first, second)
    )
    return " − ".join(map(_describe, sides)) + f", at {_describe(shared)}" * bool(
        shared
    )


def _sample_names(labels: pd.MultiIndex) -> pd.Index:
    return pd.Index([":".join(map(str, label)) for label in labels])
