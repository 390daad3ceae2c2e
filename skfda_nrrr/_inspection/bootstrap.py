"""Standard errors and bands for the surfaces, and the stability of the loadings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from scipy import stats
from skfda import FDataGrid
from skfda.representation import FData
from sklearn.utils import check_random_state, check_scalar

from .._core.estimators import last_input, last_step
from .._core.memory import require_memory
from .._core.messages import progress_bar
from .._core.parameters import check_level
from .._core.threads import single_blas_thread, workers
from .._core.typing import Bools, Floats
from .._data.blocks import Block, surface_names
from .._data.design import Designs
from .._data.folds import compact
from .._data.moments import Rows
from .._data.quadrature import domain_of
from .._data.samples import Samples
from .._data.surfaces import fdata_on
from .._guesses.screening import screen
from .._nested.estimator import NestedReducedRankRegression
from .._nested.solve import loadings
from .._nested.solve.fit import Candidate, Fit
from .._nested.solve.layout import Layout
from .._nested.solve.problem import LinearMap
from .._nested.solve.solver import Solver
from .._nested.training import NestedFit, use_rows
from .._stats.units import Units
from .bootstrap_results import LoadingStability, Resamples, SurfaceBootstrap
from .resampling import bootstrap_weights, resampled_units

_TOL = 1e-6  # A fit that stopped early would stay too near its start.


def bootstrap_surfaces(
    model: Any,
    X: Any,
    y: FData,
    *,
    n_resamples: int = 500,
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    block_length: int | None = None,
    n_points: int = 25,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
) -> SurfaceBootstrap:
    """Refit on resamples, for standard errors and bands of the surfaces.

    A resample gives each sample, group or block a random exponential weight: the
    Bayesian bootstrap.

    Penalties and selection bias a fit, and its own resamples cannot show that. So the
    bands come from a relaxed model, with ``rank`` one higher and penalties that give
    twice the degrees of freedom along s and along t. Their squared standard error is
    its variance, plus an unbiased estimate of its squared distance from the fit. With
    fixed ranks and no penalty, the
    relaxed model is the model itself. If the model drops predictors, each resample
    chooses as many afresh, and twice as many for the relaxed model.

    Parameters
    ----------
    model : NestedReducedRankRegression, or a Pipeline that ends in one
        A fitted model.
    X, y, sample_weight
        The data that it was fitted on.
    n_resamples : int, default=500
        The number of resamples.
    level : float, default=0.95
        The confidence level of the bands.
    groups : array-like of shape (n_samples,), default=None
        Reweight whole groups, for repeated measures.
    block_length : int, default=None
        Reweight blocks of this many consecutive samples. By default, serial dependence
        in the residuals sets it.
    n_points : int, default=25
        The size of the results' grid along s and along t.
    n_jobs : int, default=None
        How many resamples are fitted at once.
    random_state : int, RandomState or None, default=0
        The seed of the resamples.

    Returns
    -------
    result : SurfaceBootstrap

    Examples
    --------
    >>> from skfda_nrrr.datasets import make_nested_regression
    >>> X, y, _ = make_nested_regression(n_points=None, random_state=0)
    >>> model = NestedReducedRankRegression(rank=5, x_rank=3, y_rank=3).fit(X, y)
    >>> result = bootstrap_surfaces(model, X, y, n_resamples=50)
    >>> lower, upper = result.pointwise
    >>> lower.data_matrix.shape
    (100, 25, 25, 1)
    """
    model, X = last_step(model, NestedReducedRankRegression), last_input(model, X)
    check_scalar(n_resamples, "n_resamples", Integral, min_val=2)
    check_scalar(n_points, "n_points", Integral, min_val=2)
    check_level(level)
    designs, fitted = model._designs, model._model
    if not designs.x.domains:
        raise ValueError(
            "The model has no predictor curves, and so no surfaces. For the bands of "
            "scalars' effects, use FunctionOnFunctionRegression."
        )
    grid = _SurfaceGrid(designs, n_points)
    x, responses = model._read(X, y)
    samples = screen(Samples.of(x, responses, sample_weight, groups), model.guesses)[0]
    rows = designs.rows(samples)
    residuals = rows.y - fitted.linear_map.predict(rows.x)
    _check_fitted_on(residuals, rows.weights, fitted)
    scaled = designs.y.domains[0].of(residuals) / fitted.y_scale[:, None]
    units = resampled_units(samples, block_length, scaled)
    seeds = check_random_state(random_state).randint(2**31 - 1, size=n_resamples)

    with single_blas_thread():
        refitter = _Refitter.of(model, rows, units)
        parts = np.array_split(seeds, -(-n_resamples // 10))
        jobs = [partial(refitter, p.tolist()) for p in parts]
        step = 4 * effective_n_jobs(n_jobs)
        refits: list[_Refit] = []
        with (
            workers(n_jobs) as run_all,
            progress_bar(model.verbose, "Resampling", "fits", n_resamples) as bar,
        ):
            for first in range(0, len(jobs), step):
                for part in run_all(jobs[first : first + step]):
                    refits += part
                    bar.update(len(part))
        estimate = grid.values(fitted.linear_map)
        _, variance = _mean_and_variance(grid.values(r.plain) for r in refits)
        mean, spread = _mean_and_variance(grid.values(r.relaxed) for r in refits)
        # Part of the two models' distance is noise, which the spread already holds.
        _, noise = _mean_and_variance(
            grid.values(r.relaxed) - grid.values(r.plain) for r in refits
        )
        error = np.sqrt(spread + np.maximum((mean - estimate) ** 2 - noise, 0))
        scale = np.where(error > 0, error, np.inf)
        maxima = [
            grid.largest(np.abs(grid.values(refit.relaxed) - estimate) / scale)
            for refit in refits
        ]
    quantile = stats.t.ppf((1 + level) / 2, units.count - 1)
    largest = grid.filled(np.maximum(quantile, np.quantile(maxima, level, axis=0)))

    def band(width: Floats) -> tuple[FDataGrid, FDataGrid]:
        return grid.to_fdata(estimate - width), grid.to_fdata(estimate + width)

    return SurfaceBootstrap(
        level,
        grid.to_fdata(estimate),
        grid.to_fdata(np.sqrt(variance)),
        band(quantile * error),
        band(largest * error),
        LoadingStability._of(model.x_loadings_, [refit.v for refit in refits]),
        LoadingStability._of(model.y_loadings_, [refit.u for refit in refits]),
        pd.Series(np.mean([refit.kept for refit in refits], axis=0), model.x_names_),
        units.block_length,
        Resamples(
            designs,
            fitted.linear_map,
            [refit.relaxed for refit in refits],
            units.count - 1,
        ),
    )


def _check_fitted_on(residuals: Floats, weights: Floats, fitted: NestedFit) -> None:
    sse = weights @ (residuals**2).sum(axis=1)
    if abs(sse - fitted.sse) > 1e-6 * max(fitted.total, fitted.sse, 1e-300):
        raise ValueError(
            "X, y and sample_weight are not the data that the model was fitted on. "
            "Pass those, or fit the model on these."
        )


class _Refit(NamedTuple):
    plain: LinearMap
    relaxed: LinearMap
    v: Floats
    u: Floats
    kept: Bools


@dataclass(frozen=True, eq=False)
class _Refitter:
    """Fits the model and its relaxed form to resamples, from warm starts."""

    rows: Rows
    units: Units
    layout: Layout
    starts: dict[Candidate, Fit]
    max_iter: int

    @classmethod
    def of(cls, model: NestedReducedRankRegression, rows: Rows, units: Units) -> Self:
        fitted = model._model
        layout = fitted.grid.layout
        candidates = [fitted.candidate, _relaxed(fitted, _solver(rows, layout, []))]
        solver = _solver(rows, layout, candidates)
        starts = {c: solver.best_fit(c, 1e-8, model.max_iter) for c in candidates}
        return cls(rows, units, layout, starts, model.max_iter)

    def __call__(self, seeds: Sequence[int]) -> list[_Refit]:
        with single_blas_thread():
            return [self._refit(np.random.RandomState(seed)) for seed in seeds]

    def _refit(self, random: np.random.RandomState) -> _Refit:
        rows = Rows(
            self.rows.x,
            self.rows.y,
            self.rows.weights * bootstrap_weights(self.units, random),
        )
        solver = _solver(rows, self.layout, self.starts)
        # A start that has a support would pass its choice on.
        fits = [
            solver.fit(
                c, near.point.a, self.max_iter, None if near.support else near, _TOL
            )
            for c, near in self.starts.items()
        ]
        maps = [solver.standardiser.restore(f.x_factor, f.y_factor) for f in fits]
        v = loadings.x_loadings(solver, fits[0], next(iter(self.starts)))[0]
        u = loadings.y_loadings(solver, fits[0])[0]
        return _Refit(maps[0], maps[-1], v, u, fits[0].kept(len(v)))


def _solver(rows: Rows, layout: Layout, candidates: Iterable[Candidate]) -> Solver:
    most_kept = (
        max(c.n_kept % layout.n_predictors for c in candidates) if candidates else 0
    )
    return Solver.of(compact(rows, use_rows(layout, len(rows.x))), layout, most_kept)


def _relaxed(model: NestedFit, solver: Solver) -> Candidate:
    """Return the model with one more rank, if that was searched, and undersmoothed."""
    fitted, tried, layout = model.candidate, model.tried, model.grid.layout
    with_effect = [candidate for candidate in tried if candidate.rank]
    if not with_effect:
        return fitted
    # The best score's ranks, which are mostly larger than the choice.
    best = min(with_effect, key=tried.__getitem__)
    fitted = fitted if fitted.rank else best  # The bands must allow for an effect.
    rank, y_rank = max(best.rank, fitted.rank), max(best.y_rank, fitted.y_rank)
    x_ranks = tuple(map(max, best.x_ranks, fitted.x_ranks))
    rank += any(candidate.rank > rank for candidate in tried)
    roots = solver.penalty(fitted) ** -0.5
    sizes = np.linalg.eigvalsh(solver.block * roots * roots[:, None])
    along_s = _doubling(1 / sizes[sizes > 0])
    return Candidate(
        min(rank, layout.max_rank(x_ranks, y_rank)),
        x_ranks,
        y_rank,
        along_s * fitted.alpha,
        along_s * fitted.x_smoothing,
        _doubling(fitted.y_smoothing * layout.y.roughness) * fitted.y_smoothing,
        min(max(2 * fitted.n_kept, best.n_kept), layout.n_predictors),
    )


def _doubling(penalties: Floats) -> float:
    """Return the factor on some penalties, each relative to its direction's data, that
    doubles the degrees of freedom, or fits half of those that are left.

    A fixed share would not do: a penalty that leaves only a line may be of any size.
    """
    factors = np.logspace(0, -20, 401)
    df = np.sum(1 / (1 + factors[:, None] * penalties), axis=1)
    return float(factors[np.argmax(df >= min(2 * df[0], (df[0] + df[-1]) / 2))])


class _SurfaceGrid:
    """Surfaces as (responses, s, t) values, where s runs through all predictors."""

    def __init__(self, designs: Designs, n_points: int) -> None:
        self._x, self._y, self._n_points = designs.x, designs.y.domains[0], n_points
        blocks = *self._x.domains, self._y
        self._sizes = [
            n_points ** len(x.space.factors) for x in self._x.domains for _ in x.names
        ]
        self._starts = np.cumsum([0, *self._sizes])
        n_t = len(self._y.names) * n_points ** len(self._y.space.factors)
        require_memory(12 * n_t * sum(self._sizes), "The bootstrap", "Reduce n_points.")
        self._values = {}
        for block in blocks:
            axes: Any = self._axes(block)
            self._values[block] = block.space.evaluate(axes if axes[1:] else axes[0]).T

    def _axes(self, block: Block) -> tuple[Floats, ...]:
        domains = map(domain_of, block.space.factors)
        return tuple(np.linspace(*domain, self._n_points) for domain in domains)

    def values(self, fit: LinearMap) -> Floats:
        parts = [
            (x.of(fit.x_factor) @ self._values[x]).reshape(
                len(fit.x_factor), len(x.names) * self._values[x].shape[1]
            )
            for x in self._x.domains
        ]
        y = self._y.of(fit.y_factor) @ self._values[self._y]
        return np.hstack(parts).T @ y.swapaxes(0, 1)

    def largest(self, values: Floats) -> Floats:
        """Return the (responses, predictors) maxima of the surfaces."""
        return np.maximum.reduceat(values.max(axis=2), self._starts[:-1], axis=1)

    def filled(self, numbers: Floats) -> Floats:
        """Return a value for each surface at all of its points."""
        return np.repeat(numbers, self._sizes, axis=1)[..., None]

    def to_fdata(self, values: Floats) -> Any:
        def make(x: Block) -> FDataGrid:
            first = self._x.variables[x.start]
            part = values[:, self._starts[first] : self._starts[first + len(x.names)]]
            axes = self._axes(x) + self._axes(self._y)
            part = part.reshape(-1, *map(len, axes))
            return fdata_on(part, axes, **surface_names(x, self._y))

        return self._x.per_column(make, curves_only=True)


def _mean_and_variance(draws: Iterator[Floats]) -> tuple[Floats, Floats]:
    """Sum as they come, about the first draw: all of them may not fit in memory."""
    first = next(draws)
    total, squares, count = np.zeros_like(first), np.zeros_like(first), 1
    for draw in draws:
        change = draw - first
        total += change
        squares += change**2
        count += 1
    return first + total / count, np.maximum(squares - total**2 / count, 0) / (
        count - 1
    )
