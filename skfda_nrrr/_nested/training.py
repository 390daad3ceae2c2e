"""From arrays to a chosen and fitted model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core.deferred import Deferred
from .._core.memory import require_memory
from .._core.messages import progress_bar
from .._core.threads import threads, workers
from .._core.typing import Bools, Floats
from .._data.folds import FoldData
from .._data.moments import Data
from .select.grid import Grid
from .select.scoring import (
    Criteria,
    CrossValidation,
    Fold,
    InformationCriterion,
    Scorer,
)
from .select.search import Search
from .settings import Settings
from .solve import loadings
from .solve.fit import Candidate, Fit
from .solve.layout import Layout, Ranks
from .solve.loadings import Factors
from .solve.problem import LinearMap
from .solve.solver import Solver


@dataclass(frozen=True, eq=False)
class NestedFit:
    """A fitted model, in coordinates."""

    grid: Grid
    candidate: Candidate
    tried: dict[Candidate, float]  # With their scores.
    x_ranks: Ranks  # The candidate's, as far as each domain's kept predictors go.
    x_support: Bools
    linear_map: LinearMap
    x_loadings: Floats
    y_loadings: Floats
    x_shares: Floats  # Of the fitted variation.
    y_shares: Floats
    components: Factors
    x_scale: Floats  # For each variable.
    y_scale: Floats
    sse: float
    total: float  # The squared error of the mean.
    df: float
    criteria: dict[str, float]
    n_samples: int
    n_iter: int
    converged: bool
    selection: pd.DataFrame
    unsmoothed: LinearMap  # Before the covariates' curves were smoothed.


def use_rows(layout: Layout, n_samples: int) -> bool:
    """Tell whether the samples take less room than their moments."""
    return layout.n_x > max(n_samples, 256)


def check_memory(layout: Layout, n_sets: int, n_rows: int | None) -> None:
    """Refuse a fit that keeps `n_sets` sets of moments, or of rows, if too large."""
    height = layout.n_x if n_rows is None else n_rows
    per_set = height * (layout.n_x + layout.n_y) + layout.n_predictors**2
    require_memory(
        3 * (n_sets + 2) * per_set,
        f"A fit of {layout.n_y:,} response coefficients on {layout.n_x:,} predictor "
        f"coefficients, with {n_sets} folds,",
        "Reduce the bases (n_basis), the variables or the folds (cv).",
    )


class Adjustment(NamedTuple):
    """Of the covariates' effects, after the fit."""

    shift: Floats | float  # From least squares to the groups' weights.
    smoothers: Floats | None  # (y's columns, covariates, covariates)

    def smoothed(self, fit: LinearMap) -> LinearMap:
        if self.smoothers is None:
            return fit
        coef = np.einsum("cij,jc->ic", self.smoothers, fit.covariate_coef)
        return replace(fit, covariate_coef=coef)


def train(
    whole: Data,
    n_samples: int,
    fold_data: Sequence[FoldData],
    settings: Settings,
    adjust: Callable[[LinearMap, bool], Adjustment],
) -> tuple[NestedFit, Callable[[], list[LinearMap]]]:
    """Choose a candidate and fit it. Also returns what gives its fit in each fold."""
    if settings.cross_validates and not fold_data:
        raise ValueError(
            "Cross-validation needs at least two different samples (or groups) of "
            "positive weight. Give more, or fix the ranks and penalties."
        )
    layout = settings.grid.layout
    solver = Solver.of(whole, layout, settings.grid.most_kept)
    criteria = Criteria(solver, n_samples)
    grid = settings.grid.scaled_to(solver.standardiser.x_size)

    with (
        workers(settings.n_jobs) as run_all,
        progress_bar(settings.verbose, "Selecting", "candidates") as bar,
    ):
        scorer: Scorer
        if settings.criterion == "cv" and fold_data:
            folds = _folds(fold_data, grid, settings)
            scorer = CrossValidation(folds, settings.max_iter, run_all)
        else:
            name = "bic" if settings.criterion == "cv" else settings.criterion
            directions = solver.directions(grid.first())
            scorer = InformationCriterion(name, criteria, directions, settings.max_iter)
        search = Search(grid, scorer, bar.update)
        search.run(
            settings.is_wary, settings.one_standard_error, settings.may_find_no_effect
        )
        fit = solver.best_fit(
            search.chosen, settings.tol, settings.max_iter, settings.starts, run_all
        )
        in_folds = Deferred(
            partial(_fit_folds, fold_data, grid, search.chosen, settings)
        )
        if isinstance(scorer, CrossValidation) and search.leader:
            fits = scorer.unflattered(search.scores, search.leader)
            in_folds = Deferred(partial(_restored, folds, fits))
            in_folds()  # It frees the folds.

    rough = solver.standardiser.restore(fit.x_factor, fit.y_factor)
    adjustment = Adjustment(0.0, None)
    if len(rough.covariate_coef) and layout.y.roughness.any():
        adjustment = adjust(rough, "y_smoothing" in grid.automatic)
    model = _describe(whole, criteria, search, fit, adjustment)
    if isinstance(scorer, InformationCriterion):
        final = model.criteria.get(settings.criterion, np.nan)
        model.selection.loc[model.selection["selected"], "score"] = final
    return model, lambda: list(map(adjustment.smoothed, in_folds()))


def _folds(fold_data: Sequence[FoldData], grid: Grid, settings: Settings) -> list[Fold]:
    with threads(settings.n_jobs) as run_here:  # Only finished folds may travel.
        return run_here([partial(Fold.of, data, grid) for data in fold_data])


def _fit_folds(
    fold_data: Sequence[FoldData], grid: Grid, candidate: Candidate, settings: Settings
) -> list[LinearMap]:
    if not (folds := _folds(fold_data, grid, settings)):
        return []
    with threads(settings.n_jobs) as run_all:
        validation = CrossValidation(folds, settings.max_iter, run_all)
        return _restored(folds, validation(candidate, None).fits)


def _restored(folds: Sequence[Fold], fits: Sequence[Fit]) -> list[LinearMap]:
    """Return each fold's fit in the data's units."""
    return [fold.restore(fit) for fold, fit in zip(folds, fits, strict=True)]


def _describe(
    whole: Data, criteria: Criteria, search: Search, fit: Fit, adjustment: Adjustment
) -> NestedFit:
    solver, candidate = criteria.solver, search.chosen
    standardiser, layout = solver.standardiser, solver.problem.layout
    rough = standardiser.restore(fit.x_factor, fit.y_factor)
    linear_map = adjustment.smoothed(
        replace(rough, covariate_coef=rough.covariate_coef + adjustment.shift)
    )
    taken = rough.covariate_coef - linear_map.covariate_coef
    unscaled = replace(
        standardiser,
        y_gain=np.ones(layout.n_y),
        y_on_covariates=standardiser.y_on_covariates - taken,
    )
    about_mean = replace(
        unscaled,
        y_centre=whole.y_mean,
        y_on_covariates=0 * standardiser.y_on_covariates,
    )
    x_gain = (standardiser.x_gain / layout.x_units)[layout.x_firsts]
    y_gain = standardiser.y_gain[:: layout.y.dim]
    x_scale, y_scale = (
        1 / np.where(layout.scale & (gain > 0), gain, 1) for gain in (x_gain, y_gain)
    )
    (v, x_shares), (u, y_shares) = (
        loadings.x_loadings(solver, fit, candidate),
        loadings.y_loadings(solver, fit),
    )
    return NestedFit(
        grid=search.grid,
        candidate=candidate,
        tried={c: score.value for c, score in search.scores.items()},
        x_ranks=fit.latents.x_ranks,
        x_support=fit.kept(layout.n_predictors),
        linear_map=linear_map,
        x_loadings=v,
        y_loadings=u,
        x_shares=x_shares,
        y_shares=y_shares,
        components=loadings.components(solver, fit, candidate.rank),
        x_scale=x_scale,
        y_scale=y_scale,
        sse=unscaled.apply(whole).squared_error(fit.x_factor, linear_map.y_factor),
        total=about_mean.apply(whole).total,
        df=criteria.degrees_of_freedom(candidate, fit),
        criteria=criteria.values(candidate, fit),
        n_samples=criteria.n_samples,
        n_iter=fit.n_iter,
        converged=fit.converged,
        selection=search.results(),
        unsmoothed=rough,
    )
