"""What the bootstrap of a nested model returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from skfda import FDataGrid

from .._core.parameters import check_level
from .._core.typing import Floats
from .._data.changes import Change
from .._data.design import Designs
from .._nested.solve.problem import LinearMap
from .._stats.bands import Estimate


class Resamples(NamedTuple):
    designs: Designs
    fit: LinearMap
    relaxed: Sequence[LinearMap]
    df: int


@dataclass(frozen=True, eq=False)
class LoadingStability:
    """How loadings vary over resamples, each column matched and signed to the fit's.

    Attributes
    ----------
    resamples : ndarray of shape (n_resamples, n_variables, rank)
        The aligned loadings.
    standard_error : ndarray of shape (n_variables, rank)
        Their standard deviation.
    congruence : ndarray of shape (rank,)
        The mean cosine between each column and its resamples. 1 is perfectly stable.
        It says nothing of their order.
    same_place : ndarray of shape (rank,)
        The share of the resamples in which each latent curve keeps its place in the
        order of importance.
    overlap : float
        The mean share of the fitted span that lies in a resample's span. It stays
        high when columns of similar importance merely mix.
    """

    resamples: Floats = field(repr=False)
    standard_error: Floats = field(repr=False)
    congruence: Floats
    same_place: Floats
    overlap: float

    @classmethod
    def _of(cls, fitted: Floats, resamples: Sequence[Floats]) -> Self:
        aligned, n_same = [], np.zeros(fitted.shape[1])
        for resample in resamples:
            cosines = fitted.T @ resample
            places, matched = linear_sum_assignment(np.abs(cosines), maximize=True)
            # A resample that drops a domain's predictors may have fewer columns.
            aligned.append(np.zeros_like(fitted))
            n_same[places] += places == matched
            signs = np.copysign(1, cosines[places, matched])
            aligned[-1][:, places] = resample[:, matched] * signs
        stack = np.array(aligned)
        cosines = fitted.T @ stack
        return cls(
            stack,
            stack.std(axis=0, ddof=1),
            np.diagonal(cosines, axis1=1, axis2=2).mean(axis=0),
            n_same / len(resamples),
            float((cosines**2).sum(axis=1).mean() if fitted.size else np.nan),
        )


@dataclass(frozen=True, eq=False)
class SurfaceBootstrap:
    """What :func:`bootstrap_surfaces` returns.

    Surfaces are FDataGrid on (s, t), with the samples of the model's ``coef_``. Like
    it, each is a dict by column if the predictors are on several domains.

    Attributes
    ----------
    level : float
        The confidence level.
    estimate, standard_error : FDataGrid
        The fitted surfaces, and their standard deviation over the resamples.
    pointwise : tuple of FDataGrid
        ``(lower, upper)``: holds the true surface at any one point.
    simultaneous : tuple of FDataGrid
        ``(lower, upper)``: holds any one true surface at all points together.
    x_loadings, y_loadings : LoadingStability
        The stability of V and of U.
    x_support_frequency : Series
        The share of the resamples that kept each predictor. One that none kept may
        have a band of no width.
    block_length : int or None
        The length of the blocks that were reweighted, if any were.
    """

    level: float
    estimate: FDataGrid = field(repr=False)
    standard_error: FDataGrid = field(repr=False)
    pointwise: tuple[FDataGrid, FDataGrid] = field(repr=False)
    simultaneous: tuple[FDataGrid, FDataGrid] = field(repr=False)
    x_loadings: LoadingStability
    y_loadings: LoadingStability
    x_support_frequency: pd.Series = field(repr=False)
    block_length: int | None
    _resamples: Resamples = field(repr=False)

    def response_to(
        self, change: Any, level: float = 0.95, *, simultaneous: bool = False
    ) -> tuple[FDataGrid, FDataGrid, FDataGrid]:
        """Return how the responses change when the predictors do, with a band.

        Where predictors are nearly collinear, this is well determined though no point
        of a surface is.

        Parameters
        ----------
        change : FData, number, dict or DataFrame
            What is added: curves like those of X, one number for all curves, or either
            by predictor. Other predictors stay as they are.
        {level}
        {simultaneous}

        Returns
        -------
        estimate, lower, upper : FDataGrid
            With a sample for each of `change`, and the responses as coordinates.
        """
        check_level(level)
        designs, fit, relaxed, df = self._resamples
        rows, y = Change.read(change, designs.x).rows(), designs.y.domains[0]
        design = y.space.evaluate(y.projection.points).T
        estimate, *draws = (
            y.of(linear_map.change(rows)) @ design for linear_map in (fit, *relaxed)
        )
        errors, results = np.array(draws) - estimate, np.empty((3, *estimate.shape))
        for sample, k in np.ndindex(estimate.shape[:2]):
            root = errors[:, sample, k].T / np.sqrt(len(errors))
            band = Estimate.of(estimate[sample, k], root, df)
            results[:, sample, k] = band.values, *band.band(level, simultaneous)
        centre, lower, upper = (
            y.projection.on_grid(values.mT, y.projection.points, None)
            for values in results
        )
        return centre, lower, upper
