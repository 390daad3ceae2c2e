"""The solver on the observed points. For one response it minimises

    Σ_t |y(t) - θ(t) X(t) - b(t) F|² + ridge |b(t)|²  +  Σ_j θ_j' P_j θ_j

over whitened rows, with working independence along t (Liang and Zeger, 1986). The
surfaces' features F are profiled out. P_j penalises the size and the second differences
of a column's coefficients (Eilers and Marx, 1996), so the normal equations
are banded.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special
from scipy.linalg import solveh_banded

from .._core.scaling import reciprocal
from .._core.spectrum import ROUNDED_EIGENVALUE, stacked_product
from .._core.typing import Floats, Ints
from .._stats.sandwich import PartialRidge, Projected, Sandwich
from .._stats.units import Units
from .sections import PointDesign
from .smoothing import STRENGTHS, Choice, Curvature, PenalisedColumns, PenaltySearch
from .summarised import Summarised

_MOST_UNITS = 4096  # So many sums of units give the noise's covariance to 2%.
_SETTLED = 0.9  # Residuals are renewed while their size falls below this share.


@dataclass(frozen=True, eq=False)
class NormalEquations:
    information: Floats  # (sections or 1, size, size)
    right: Floats  # (positions along t, columns)
    total: float  # The criterion at θ = 0.
    curvature: Curvature

    @classmethod
    def of(cls, design: PointDesign, response: int, ridge: float) -> Self:
        informations, rights, total = [], [], 0.0
        for sections in design.sections(response):
            x, y = sections.projected, Projected(sections.y[:, None], sections.nuisance)
            shrinkage = sections.nuisance.shrinkage(ridge)[:, None]
            unfitted = (x.overlap * shrinkage).mT
            informations.append(x.rest_products + x.overlap @ unfitted)
            right = stacked_product(y.values, x.rest.mT)
            rights.append(right + stacked_product(y.overlap, unfitted))
            total += float(np.vdot(y.values, y.values))
            total -= float(np.sum(y.overlap**2 * (1 - shrinkage)))
        is_shared = design.is_complete and not design.curves.size
        information = informations[0] if is_shared else np.concatenate(informations)
        return cls(
            information,
            np.concatenate(rights).reshape(design.coef_shape),
            total,
            design.observed.curvature,
        )

    def times(self, coef: Floats) -> Floats:
        rows = coef.reshape(-1, 1, self.information.shape[1])
        return stacked_product(rows, self.information).reshape(coef.shape)

    def misfit(self, coef: Floats) -> float:
        return self.total + float(np.vdot(coef, self.times(coef) - 2 * self.right))

    def at_each_frequency(self) -> Floats:
        """Return the information as if the frequencies along t did not interact."""
        n_positions, n_columns = self.right.shape
        if self.information.shape[1] == n_columns:
            return self.information.mean(axis=0, keepdims=True)
        blocks = self.information.reshape(n_positions, n_columns, n_positions, -1)
        return np.einsum(
            "kikj->kij",
            self.curvature.by_frequency(
                self.curvature.by_frequency(blocks).swapaxes(0, 2)
            ),
        )

    def lines(self) -> Floats:
        """Return a fit that is straight along t, unless one pass is exact anyway."""
        if self.is_separable:
            return np.zeros(self.right.shape)
        sizes = self.at_each_frequency()[0].diagonal()
        return self.solve(np.outer([1 / self.right.size, STRENGTHS[-1], 0], sizes))

    def slope(self, coef: Floats) -> Floats:
        """Return half the misfit's downward gradient."""
        return self.right - self.times(coef)

    def drawn_back(
        self, coef: Floats, odds: Sequence[tuple[Ints, Floats]], count: int
    ) -> Floats:
        """Move terms towards least squares, by a share with the given odds at each
        position. Correlated columns follow, so no point's misfit can rise.
        """
        places = np.flatnonzero(np.any([odd for _, odd in odds], axis=0))
        block = self.information[places % len(self.information), :count, :count]
        covariance, pull = _inverse(block), np.zeros_like(block)
        for columns, odd in odds:
            square = np.s_[:, columns[:, None], columns]
            pull[square] = odd[places, None, None] * _inverse(covariance[square])
        gains = reciprocal(np.sqrt(np.einsum("kii->ki", block + pull)))[..., None]
        inverse = gains * _inverse(gains * (block + pull) * gains.mT) * gains.mT
        removed = covariance @ self.slope(coef)[places, :count, None]
        moved = coef.copy()
        moved[places, :count] += (removed - inverse @ (block @ removed))[..., 0]
        return moved

    @property
    def is_separable(self) -> bool:
        return self.information.shape[:2] == (1, self.right.shape[1])

    def solve(self, weights: Floats, sides: Floats | None = None) -> Floats:
        """Return the coefficients under a `Choice`'s weights, or the solutions for a
        (positions, columns, any) stack of other right sides.
        """
        sides = self.right if sides is None else sides
        n_columns, size = self.right.shape[1], self.information.shape[1]
        bands = np.zeros((max(size, 4 * n_columns + 1), self.right.size))
        below, right = np.tril_indices(size)
        blocks = bands.reshape(len(bands), -1, size)
        blocks[below - right, :, right] = self.information[:, below, right].T
        floor = ROUNDED_EIGENVALUE * (bands[0].mean() or 1.0)
        penalties = np.einsum("wbk,wj->bkj", self.curvature.bands, weights)
        bands[: 5 * n_columns : n_columns] += penalties.reshape(5, -1)
        # The floor gives columns that repeat each other equal shares.
        bands[0] += floor + 16 * np.finfo(float).eps * bands[0]
        coef = solveh_banded(
            bands[: bands.shape[1]], sides.reshape(self.right.size, -1), lower=True
        )
        return np.reshape(coef, sides.shape)


@dataclass(frozen=True, eq=False)
class PointwiseFit:
    coef: Floats
    choice: Choice
    risk: float
    # Some terms' columns, with the odds of the share put back at each position.
    restored: Sequence[tuple[Ints, Floats]] = ()
    n_unpenalised: int = 0

    def solve(self, equations: NormalEquations) -> Floats:
        """Return the coefficients for some equations, under the same choices."""
        coef = equations.solve(self.choice.weights)
        if not self.restored:
            return coef
        return equations.drawn_back(coef, self.restored, self.n_unpenalised)

    @classmethod
    def of(
        cls,
        design: PointDesign,
        response: int,
        ridge: float,
        terms: Sequence[PenalisedColumns],
        n_unpenalised: int,
        units: Units,
    ) -> Self:
        """Choose the penalties, and fit.

        The noise is measured about least squares on the first columns at each point.
        About a smoothed fit, an effect that was smoothed away would pass for noise.
        """
        equations = NormalEquations.of(design, response, ridge)
        start, coef, before = equations.lines(), np.zeros(design.coef_shape), np.inf
        while True:
            scores = unit_scores(design, response, ridge, coef, n_unpenalised, units)
            by_frequency = equations.curvature.by_frequency(scores)
            noise = by_frequency @ by_frequency.mT
            fit = cls._given(equations, noise, terms, start)
            size = np.einsum("kii->", noise)
            if n_unpenalised == design.n_columns or not size < _SETTLED * before:
                break
            start, coef, before = fit.coef, fit.coef, size
        observed = design.observed
        # Counts' weights already follow their variance. Splines have no single point.
        if observed.n_splines > 1 or observed.is_discrete:
            return fit
        counts = np.count_nonzero(observed.point_weights(response), axis=1)
        df = np.minimum(counts - n_unpenalised, units.count - 1)
        kept = [t.columns for t in terms if t.columns[-1] < n_unpenalised]
        return fit._restoring(equations, scores, kept, n_unpenalised, df)

    def _restoring(
        self,
        equations: NormalEquations,
        scores: Floats,
        terms: Sequence[Ints],
        count: int,
        df: Floats,
    ) -> Self:
        """One penalty serves all points, so it may blur those with little noise. Put
        back what it removed beyond the universal threshold, √(2 log T) standard errors,
        by the non-negative garrote (Gao, 1998).
        """
        inverse = _inverse(equations.information[:, :count, :count])
        removed = (inverse @ equations.slope(self.coef)[:, :count, None])[..., 0] ** 2
        variances = np.sum((inverse @ scores[:, :count]) ** 2, axis=2)
        tail = special.ndtr(-np.sqrt(2 * np.log(len(scores))))
        limits, restored = special.stdtrit(np.maximum(df, 1), tail) ** 2, []
        for columns in terms:
            sizes = removed[:, columns].sum(axis=1) * (df >= 1)
            chance = (
                limits * variances[:, columns].sum(axis=1) + ROUNDED_EIGENVALUE * sizes
            )
            if (odds := np.maximum(sizes * reciprocal(chance) - 1, 0)).any():
                restored.append((columns, odds))
        if not restored:
            return self
        fit = replace(self, restored=restored, n_unpenalised=count)
        return replace(fit, coef=fit.solve(equations))

    @classmethod
    def _given(
        cls,
        equations: NormalEquations,
        noise: Floats,
        terms: Sequence[PenalisedColumns],
        coef: Floats,
    ) -> Self:
        """Where the information varies along t, the search sees the equations to first
        order about the last fit. It goes on while the risk falls by a coefficient's
        worth.
        """
        information, best = equations.at_each_frequency(), None
        curvature = equations.curvature
        while True:
            right = curvature.by_frequency(equations.slope(coef))
            right += (information @ curvature.by_frequency(coef)[..., None])[..., 0]
            choice = PenaltySearch(information, right, noise, curvature.roughness).run(
                terms
            )
            coef = equations.solve(choice.weights)
            fit = cls(coef, choice, equations.misfit(coef) + choice.optimism)
            if best is not None and not fit.risk < best.risk - choice.price:
                return min(fit, best, key=lambda fit: fit.risk)
            if equations.is_separable:
                return fit
            best = fit


def unit_scores(
    design: PointDesign,
    response: int,
    ridge: float,
    coef: Floats,
    n_unpenalised: int,
    units: Units,
) -> Floats:
    """Return a (positions, columns, units) root of the right side's covariance."""
    observed, scores = design.observed, []
    is_unpenalised = np.arange(design.n_columns) < n_unpenalised
    kept = np.tile(is_unpenalised, observed.n_splines)
    others = (coef * ~is_unpenalised).reshape(observed.n_sections, 1, -1)
    for sections in design.sections(response):
        rows = Units(np.arange(sections.y.shape[1]))
        sums = design.row_units(units.pooled(_MOST_UNITS), sections)
        pilot = partial = PartialRidge(sections.projected, ridge)
        y = sections.y
        if not kept.all():
            pilot = PartialRidge(
                Projected(sections.columns[:, kept], sections.nuisance), ridge
            )
            y = y - stacked_product(others[sections.part], sections.columns)[:, 0]
        fit = Sandwich(pilot, np.zeros(kept.sum()), y, sections.n_rows, rows)
        # What the ridge leaves of the surfaces' effects is noise too.
        squares = np.einsum("spn,spn->sp", partial.partialled, partial.partialled)
        gains = np.abs(np.einsum("spp->sp", partial.information)) * reciprocal(squares)
        # The rows that a summary stands for are many, and have next to no leverage.
        is_summarised = isinstance(observed, Summarised)
        residuals = fit.residuals if is_summarised else fit.corrected_residuals
        own_scores = sums.sums(partial.partialled, residuals)
        scores.append(own_scores * np.sqrt(gains)[..., None])
    correction = 1 if units.are_rows else units.count / (units.count - 1)
    return np.concatenate(scores).reshape(*coef.shape, -1) * np.sqrt(correction)


def _inverse(products: Floats) -> Floats:
    return np.asarray(np.linalg.pinv(products, ROUNDED_EIGENVALUE, hermitian=True))
