"""The questions of a designed study: means, contrasts, tests and the groups' curves."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from skfda import FDataGrid

from .._core.names import find
from .._core.threads import single_blas_thread
from .._glm.families import Family
from .._glm.features import Regressors
from .contrasts import Contrasts
from .curve_estimate import CurveEstimate, Estimand
from .curve_test import CurveTest
from .report import POINTWISE_KINDS, pointwise_tests
from .results import GeneralResults

Settings = Mapping[Hashable, Any]
_MOST_LEVELS = 100  # 4,950 pairs.


class StudyResults(GeneralResults):
    @single_blas_thread()
    def mean_curve(
        self, at: Settings | None = None, *, weights: str = "proportional"
    ) -> CurveEstimate:
        """Return the population's mean curve, or its quantile, at some settings.

        Parameters
        ----------
        at : dict, default=None
            Values of predictors, by column: a level, a number or one curve. The others
            are averaged over the training samples: an estimated marginal mean.
        weights : {"proportional", "equal"}, default="proportional"
            Average the levels of the other factors as often as the samples have them,
            or equally, as emmeans does.

        Returns
        -------
        mean : CurveEstimate
        """
        mean = Contrasts(self._fitted, at, weights).of_mean()
        return self._curve_estimates([(_describe(at), mean)], True)[0]

    @single_blas_thread()
    def contrast(
        self, at: Settings, other: Settings, *, weights: str = "proportional"
    ) -> CurveEstimate:
        """Return the mean curve at some settings, less that at others.

        Parameters
        ----------
        at, other, weights
            As in :meth:`mean_curve`.

        Returns
        -------
        contrast : CurveEstimate
            For counts and events, a log ratio of rates or of odds.
        """
        first, second = (
            Contrasts(self._fitted, k, weights).of_mean() for k in (at, other)
        )
        return self._curve_estimates(
            [(describe_difference(at, other), first.less(second))]
        )[0]

    @single_blas_thread()
    def pairwise(
        self,
        factor: Hashable,
        at: Settings | None = None,
        *,
        weights: str = "proportional",
    ) -> dict[tuple[Any, Any], CurveEstimate]:
        """Compare each pair of levels or cells, post hoc, with Bonferroni's correction.

        Parameters
        ----------
        factor : str
            A column of levels, or of a few distinct numbers. ``"a:b"`` takes the cells
            of several, as tuples of levels. Those that need an empty cell are left out.
        at, weights
            As in :meth:`mean_curve`, for the other predictors.

        Returns
        -------
        pairs : dict
            From ``(a, b)`` to the :class:`CurveEstimate` of a less b. Bands, p-values
            and intervals hold for all pairs together.
        """
        model, factors = self._fitted, [factor]
        if isinstance(factor, str) and factor not in model.x.scalars:
            factors = [part.strip(" `") for part in factor.split(":")]
        levels = list(map(self._levels, factors))
        _check_count(factor, prod(map(len, levels)))
        settings, means = {}, {}
        for cell in product(*levels):
            key = cell if len(cell) > 1 else cell[0]
            settings[key] = {**(at or {}), **dict(zip(factors, cell, strict=True))}
            means[key] = Contrasts(model, settings[key], weights).of_mean()
        estimable = {k: v for k, v in means.items() if model.are_estimable(v).all()}
        means = estimable if len(estimable) > 1 else means
        pairs = list(combinations(means, 2))
        contrasts = [
            (describe_difference(settings[a], settings[b]), means[a].less(means[b]))
            for a, b in pairs
        ]
        return dict(zip(pairs, self._curve_estimates(contrasts), strict=True))

    @single_blas_thread()
    def term_test(self, term: str, *, weights: str = "proportional") -> CurveTest:
        """Return the test of a whole term at each point, as in an analysis of variance.

        Parameters
        ----------
        term : str
            A term of scalars or a concurrent one, named as in :meth:`terms`.
        weights : {"proportional", "equal"}, default="proportional"
            How it is averaged over the factors that it interacts with, as in
            :meth:`mean_curve`. "equal" gives the test of Type III.

        Returns
        -------
        test : CurveTest
            By default, its ``p_value`` is the one in :meth:`terms`.
        """
        self._check_band()
        terms = self._model.features.linear.terms
        terms = [candidate for candidate in terms if candidate.kind in POINTWISE_KINDS]
        names = [str(candidate.name) for candidate in terms]
        term = next((k for k in names if _parts(k) == _parts(term)), term)
        contrasts = Contrasts(self._model, weights=weights)
        return pointwise_tests(contrasts, [terms[find(term, names, "term")]])[0]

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
            values = found.effects[:, grouping.places[k]].swapaxes(0, 1) / term.scale
            return projection.on_grid(values, grid, _sample_names(term.levels))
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
            link's scale, where the residual's is the dispersion. A term with a level
            for each sample cannot be told from the residual, and both are NaN.
        """
        model, names = self._fitted, ["residual"]
        if model.grouping is None:
            variances = (model.residuals.variances() * model.residuals.mean_precisions)[
                :, None
            ]
        else:
            terms = model.grouping.terms
            names = [term.name for term in terms] + names
            scales = np.array([term.scale for term in terms] + [1.0])
            variances = model.group_effects.variances / scales[:, None] ** 2
        return self._reader.response.projection.on_grid(
            variances.swapaxes(0, 1), model.coefficients.grid, pd.Index(names)
        )

    def _levels(self, factor: Hashable) -> list[Any]:
        model, covariates = self._fitted, self._designs.x.covariates
        columns = model.x.scalars.columns
        column = columns[find(factor, columns, "factor")]
        if column in covariates.indicated:
            levels = covariates.levels[column].tolist()
        else:
            kind = bool if column in model.x.flags else float
            levels = np.unique(model.x.scalars[column]).astype(kind).tolist()
        _check_count(factor, len(levels))
        return list(levels)

    def _curve_estimates(
        self, named: Sequence[tuple[str, Regressors]], are_means: bool = False
    ) -> list[CurveEstimate]:
        """Return a family of estimates, whose error rate is held as a whole."""
        self._check_band()
        model, responses = self._model, range(len(self._reader.response.names))
        for name, contrast in named:
            model.check_estimable(contrast, repr(name))
        contrasts, inference = Regressors.join([k for _, k in named]), model.inference
        found = (inference.estimates(k, contrasts) for k in responses)
        link, curves = model.family if are_means else Family(), []
        for (name, contrast), *estimates in zip(named, *found, strict=True):
            estimand = Estimand(contrast, np.ones(1), link, are_means)
            estimates = [estimand.on_scale(estimate, link) for estimate in estimates]
            test = name, model, responses, [k.statistic for k in estimates], len(named)
            curves.append(CurveEstimate(*test, estimates, estimand))
        return curves


def _check_count(factor: Hashable, count: int) -> None:
    if not 2 <= count <= _MOST_LEVELS:
        raise ValueError(
            f"{factor!r} has {count} values, not 2 to {_MOST_LEVELS}. Compare values "
            "of your choice with contrast()."
        )


def _parts(term: object) -> list[str]:
    return sorted(part.strip() for part in str(term).split(":"))


def _describe(settings: Settings | None) -> str:
    """A level's name speaks for itself, unless it is a letter or a number."""
    parts = []
    for key, value in (settings or {}).items():
        is_word = isinstance(value, str) and len(value) > 1 and value[0].isalpha()
        shown = (
            f"{value:g}"
            if isinstance(value, float)
            else value
            if np.isscalar(value)
            else "a curve"
        )
        parts.append(f"{key} " * (not is_word) + str(shown))
    return ", ".join(parts) or "mean"


def describe_difference(first: Settings, second: Settings) -> str:
    shared = {
        key: value
        for key, value in first.items()
        if np.isscalar(value) and np.isscalar(second.get(key)) and second[key] == value
    }
    sides = [
        {k: v for k, v in side.items() if k not in shared} for side in (first, second)
    ]
    names = (f"({_describe(k)})" if len(k) > 1 else _describe(k) for k in sides)
    return " − ".join(names) + f", {_describe(shared)}" * bool(shared)


def _sample_names(labels: pd.MultiIndex) -> pd.Index:
    return pd.Index([":".join(map(str, label)) for label in labels])
