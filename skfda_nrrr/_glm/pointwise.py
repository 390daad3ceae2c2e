"""The solver on the observed points. For one response it minimises

    Σ_t |y(t) - θ(t) X(t) - b(t) F|² + ridge |b(t)|²  +  Σ_j θ_j' P_j θ_j

over whitened rows, with working independence along t (Liang and Zeger, 1986). The
surfaces' features F are profiled out. P_j penalises the size and the second differences
of a column's coefficients (Eilers and Marx, 1996), so the normal equations
are banded.

The translation from least squares at each point is limited (Efron and Morris, 1971):
where it is r > 1 times the margin of a simultaneous band, only 1 / r² of it is made. So
a fit stays in its bands, and a point with little noise is not blurred.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special
from scipy.linalg import cho_solve_banded, cholesky_banded

from .._core.memory import random_subset
from .._core.scaling import reciprocal
from .._core.spectrum import ROUNDED_EIGENVALUE, Spectrum, stacked_product
from .._core.typing import Floats, Ints
from .._stats.bands import RandomField
from .._stats.sandwich import ESTIMABLE, PartialRidge, Projected, Sandwich
from .._stats.scores import pooled_scores
from .._stats.units import Units
from .confinement import Confinement
from .observed import OnGrid
from .sections import PointDesign
from .smoothing import STRENGTHS, Choice, Curvature, PenalisedColumns, PenaltySearch
from .summarised import Summarised

_MOST_UNITS = 4096  # So many units, or sums of them, give the noise's covariance to 2%.
_LEVEL = 0.9  # Below the bands' usual 95%, as the margins here are approximate.
_FEW_POINTS = 8  # They show which units a contrast rests on.
_SETTLED = 0.9  # Residuals are renewed while their size falls below this share.


@dataclass(frozen=True, eq=False)
class NormalEquations:
    information: Floats  # (sections or 1, size, size)
    right: Floats  # (positions along t, columns)
    total: float  # The criterion at θ = 0.
    curvature: Curvature
    confinement: Confinement | None = None

    @classmethod
    def of(cls, design: PointDesign, response: int, ridge: float) -> Self:
        parts = list(zip(*design.profiled(response, ridge), strict=True))
        information, right, squares = map(np.concatenate, parts[:3])
        confinement = None
        if design.basis is not None:
            confinement = Confinement.of(design, *map(np.concatenate, parts[3:]))
        if design.is_complete and not design.curves.size:
            information = information[:1]
        right, curvature = right.reshape(design.coef_shape), design.observed.curvature
        return cls(information, right, float(squares.sum()), curvature, confinement)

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

    @property
    def is_separable(self) -> bool:
        return self.information.shape[:2] == (1, self.right.shape[1])

    def solve(self, weights: Floats, sides: Floats | None = None) -> Floats:
        """Return the coefficients under a `Choice`'s weights, or the solutions for a
        (positions, columns, any) stack of other right sides.
        """
        sides = self.right if sides is None else sides
        if self.is_separable and self.curvature.is_exact:
            penalties = self.curvature.roughness[:, None] ** np.arange(3) @ weights
            penalties += ROUNDED_EIGENVALUE * (
                self.information[0].diagonal().mean() or 1
            )
            matrices = self.information + penalties[:, None] * np.eye(len(weights.T))
            by_frequency = self.curvature.by_frequency(np.atleast_3d(sides))
            coef = self.curvature.by_position(
                np.asarray(np.linalg.solve(matrices, by_frequency), float)
            )
            return coef.reshape(sides.shape)
        return self._solver(weights)(sides)

    def confined(self, weights: Floats, coef: Floats) -> Floats:
        """Return the coefficients beside surfaces that lie in the responses' basis."""
        if self.confinement is None:
            return coef
        return coef + self.confinement.change(coef, self._solver(weights))

    def _solver(self, weights: Floats) -> Callable[[Floats], Floats]:
        n_columns, size = self.right.shape[1], self.information.shape[1]
        reach = 4 if weights[2].any() else 2  # That of K², or of K.
        bands = np.zeros((max(size, reach * n_columns + 1), self.right.size))
        below, right = np.tril_indices(size)
        blocks = bands.reshape(len(bands), -1, size)
        blocks[below - right, :, right] = self.information[:, below, right].T
        floor = ROUNDED_EIGENVALUE * (bands[0].mean() or 1.0)
        penalties = np.einsum("wbk,wj->bkj", self.curvature.bands, weights)
        bands[::n_columns][: reach + 1] += penalties.reshape(5, -1)[: reach + 1]
        # The floor gives columns that repeat each other equal shares.
        bands[0] += floor + 16 * np.finfo(float).eps * bands[0]
        root = cholesky_banded(bands[: bands.shape[1]], lower=True), True
        return lambda sides: cho_solve_banded(
            root, sides.reshape(self.right.size, -1), check_finite=False
        ).reshape(sides.shape)


class LeastSquares(NamedTuple):
    """The fit of the first columns at each point of a grid, given the others."""

    equations: NormalEquations
    n_columns: int
    inverse: Floats  # Of their information.

    @classmethod
    def of(cls, equations: NormalEquations, n_columns: int) -> Self:
        size, width = equations.information.shape[1], equations.right.shape[1]
        kept = np.arange(size) % width < n_columns
        block = equations.information[:, kept][..., kept]
        inverse = np.linalg.pinv(block, ROUNDED_EIGENVALUE, hermitian=True)
        return cls(equations, n_columns, np.asarray(inverse))

    def solved(self, sides: Floats) -> Floats:
        """Return the (points, first columns, any) fits to a stack of right sides."""
        sides = sides[:, : self.n_columns]
        stack = sides.reshape(-1, self.inverse.shape[1], sides.shape[2])
        return (self.inverse @ stack).reshape(sides.shape)

    def distance(self, coef: Floats) -> Floats:
        return self.solved(self.equations.slope(coef)[..., None])[..., 0]

    @property
    def covariances(self) -> Floats:
        """Those at each point, under the working model with noise of variance 1."""
        shape = (self.inverse.shape[1] // self.n_columns, self.n_columns) * 2
        blocks = np.einsum("skikj->skij", self.inverse.reshape(-1, *shape))
        return blocks.reshape(-1, self.n_columns, self.n_columns)


@dataclass(frozen=True, eq=False)
class PointwiseFit:
    coef: Floats
    choice: Choice
    risk: float
    withheld: Floats | None = (
        None  # (points, first columns): shares of the translation.
    )

    def solve(self, equations: NormalEquations) -> Floats:
        """Return the coefficients for some equations, under the same choices."""
        coef = equations.solve(self.choice.weights)
        if self.withheld is not None:
            least_squares = LeastSquares.of(equations, count := self.withheld.shape[1])
            coef[:, :count] += self.withheld * least_squares.distance(coef)
        return equations.confined(self.choice.weights, coef)

    @classmethod
    def of(
        cls,
        design: PointDesign,
        response: int,
        ridge: float,
        terms: Sequence[PenalisedColumns],
        reported: Floats,
        units: Units,
    ) -> Self:
        """Choose the penalties, and fit.

        The noise is measured about least squares on the first columns at each point.
        About a smoothed fit, an effect that was smoothed away would pass for noise.
        The `reported` contrasts of those columns stay in their bands.
        """
        equations = NormalEquations.of(design, response, ridge)
        coef, n_unpenalised, before = equations.lines(), len(reported.T), np.inf
        last = None
        while True:
            scores = unit_scores(design, response, ridge, coef, n_unpenalised, units)
            if not (size := float(np.vdot(scores, scores))) < _SETTLED * before:
                break
            by_frequency = equations.curvature.by_frequency(scores)
            noise = by_frequency @ by_frequency.mT
            fit = cls._given(equations, noise, terms, coef, last)
            if n_unpenalised == design.n_columns:
                break
            coef, before, last = fit.coef, size, fit.choice
        if design.observed.is_sparse:  # Their bands lie about the smoothed fit.
            return replace(fit, coef=equations.confined(fit.choice.weights, fit.coef))
        least_squares = LeastSquares.of(equations, n_unpenalised)
        margins = _margins(least_squares, scores, reported, design, units)
        moves = least_squares.distance(fit.coef)
        ratios = np.max((moves @ reported.T) ** 2 / margins, axis=1, keepdims=True)
        shares = (1 - 1 / np.maximum(ratios, 1)) * np.ones(n_unpenalised)
        fit.coef[:, :n_unpenalised] += shares * moves
        coef = equations.confined(fit.choice.weights, fit.coef)
        return replace(fit, coef=coef, withheld=shares if shares.any() else None)

    @classmethod
    def _given(
        cls,
        equations: NormalEquations,
        noise: Floats,
        terms: Sequence[PenalisedColumns],
        coef: Floats,
        last: Choice | None,
    ) -> Self:
        """Where the information varies along t, the search sees the equations to first
        order about the last fit. It goes on while the risk falls by a coefficient's
        worth. If a `last` choice gave `coef`, that is the fit to beat.
        """
        information, best = equations.at_each_frequency(), None
        curvature = equations.curvature
        while True:
            right = curvature.by_frequency(equations.slope(coef))
            right += (information @ curvature.by_frequency(coef)[..., None])[..., 0]
            search = PenaltySearch(information, right, noise, curvature.roughness)
            if best is None and last is not None:
                last = search.run([], last)
                best = cls(coef, last, equations.misfit(coef) + last.optimism)
            choice = search.run(terms, best.choice if best else None)
            coef = equations.solve(choice.weights)
            fit = cls(coef, choice, equations.misfit(coef) + choice.optimism)
            if best is not None and not fit.risk < best.risk - choice.price:
                return min(fit, best, key=lambda fit: fit.risk)
            if equations.is_separable:
                return fit
            best = fit


def _margins(
    least_squares: LeastSquares,
    scores: Floats,
    contrasts: Floats,
    design: PointDesign,
    units: Units,
) -> Floats:
    """Return the (points, contrasts) squared margins of simultaneous bands. They take
    the lesser of a contrast's own variance and one moderated along t, and the threshold
    of the smoothest contrast.
    """
    roots, covariances = least_squares.solved(scores), least_squares.covariances
    products = roots @ roots.mT, roots[1:] @ roots[:-1].mT, covariances
    variances, lagged, modelled = (
        np.vecdot(contrasts @ k, contrasts) for k in products
    )
    noise = np.einsum("kii->k", products[0]) * reciprocal(
        np.einsum("kii->k", covariances)
    )
    even, roots = modelled * noise[:, None], pooled_scores(roots)
    is_seen = variances.sum(axis=0) > ESTIMABLE * even.sum(axis=0)
    cosines = lagged * reciprocal(np.sqrt(np.abs(variances[1:] * variances[:-1])))
    angles = np.arccos(np.where(is_seen, cosines.clip(-1, 1), 0))
    field = RandomField(
        (angles[:, angles.sum(axis=0).argmin()],), max(units.count - 1, 1)
    )
    few = random_subset(roots * reciprocal(np.sqrt(noise))[:, None, None], _FEW_POINTS)
    sizes = np.sum((contrasts @ few) ** 2, axis=0)
    df = np.maximum(sizes.sum(axis=1) ** 2 * reciprocal(np.vecdot(sizes, sizes)), 1)
    tail, mean = (
        field.tail(_LEVEL) / 2,
        variances.sum(axis=0) * reciprocal(even.sum(axis=0)),
    )
    own = special.stdtrit(np.minimum(df, field.df), tail) ** 2 * variances
    limit = special.stdtrit(field.df, tail) ** 2
    margins = np.where(is_seen, np.minimum(own, limit * mean * even), limit * even)
    if (
        design.observed.is_discrete
    ):  # Where there is no event, no score shows the noise.
        margins = np.maximum(margins, limit * modelled * noise.mean())
    return np.abs(margins) + ROUNDED_EIGENVALUE**2


def unit_scores(
    design: PointDesign,
    response: int,
    ridge: float,
    coef: Floats,
    n_unpenalised: int,
    units: Units,
) -> Floats:
    """Return a (positions, columns, units) root of the right side's covariance."""
    observed, scores, chances = design.observed, [], np.ones(1)
    if units.count > _MOST_UNITS and type(observed) is OnGrid and not design.random:
        samples, chances = _drawn(design, units)
        design, units = design.take(samples), units.take(samples)
        ridge *= len(samples) / len(observed.samples)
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
        own_scores = sums.sums(partial.partialled, residuals / np.sqrt(chances))
        scores.append(own_scores * np.sqrt(gains)[..., None])
    correction = 1 if units.are_rows else units.count / (units.count - 1)
    return np.concatenate(scores).reshape(*coef.shape, -1) * np.sqrt(correction)


def _drawn(design: PointDesign, units: Units) -> tuple[Ints, Floats]:
    """Return the samples of some random units, with their chances. Those follow the
    leverages, so a rare level is kept whole (Horvitz and Thompson, 1952).
    """
    vectors = Spectrum.of(design.scalars * np.sqrt(design.weights)).vectors
    leverages = np.sum(vectors**2, axis=0) + 1 / len(design.weights)
    chances = np.bincount(units.labels, leverages) * (_MOST_UNITS / leverages.sum())
    is_drawn = np.random.default_rng(0).random(units.count) < chances
    samples = np.flatnonzero(is_drawn[units.labels] & (design.weights > 0))
    return samples, np.minimum(chances, 1)[units.labels[samples]]
