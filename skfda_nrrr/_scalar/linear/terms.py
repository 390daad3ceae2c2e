"""A scalar linear model's terms: from the rows of a design to its standard columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import block_diag

from ..._core.deferred import Forgetful
from ..._core.scaling import Scaler, reciprocal
from ..._core.spectrum import Spectrum
from ..._core.typing import Bools, Floats, Ints
from ..._core.weights import Weights, weighted_mean
from ..._data.blocks import Block
from ..._data.covariates import Covariates
from ..._data.design import Design
from ..._glm.formula_terms import FormulaCoder, TermPlan
from ..._glm.predictors import Predictors
from ..._glm.terms import Term
from ..._stats.noise_scale import NoisePredictors
from .fit import LinearFit, WorkingRegression, with_intercept

_STEP = 1e-5  # Of a difference quotient, in standard deviations.


class Columns(NamedTuple):
    """One term's."""

    name: str
    places: Ints
    curve: Block | None = None  # The variable, if the term is an effect of a curve.


@dataclass(eq=False)
class LinearTerms(Forgetful):
    """The curves' coordinates come first, then their products with scalars, and last
    the scalars: as they are or, with a formula, as its terms code them.
    """

    n_coordinates: int
    products: Sequence[tuple[Block, Term]]
    scalars: Sequence[Term] | None
    offsets: Ints  # Among the design's columns.
    terms: Sequence[Columns]
    has_intercept: bool
    names: Sequence[str] = field(init=False)  # Of the covariates.
    centre: Floats = field(init=False)  # Of the curves, in their products.
    scaler: Scaler = field(init=False)
    # The contrasts that give the intercept, and each covariate's effect.
    effects: Floats = field(init=False)
    whitener: Floats = field(init=False)  # Of the scalars' standard columns.
    is_aliased: Bools = field(init=False)  # Constant covariates, and repeated ones.

    @classmethod
    def of_design(
        cls,
        design: Design,
        rows: Floats,
        weights: Weights,
        plan: TermPlan | None,
        has_intercept: bool,
    ) -> Self:
        columns = (part for block in design.domains for _, part in block.by_column())
        curves = [one for column in columns for one in column.by_variable()]
        terms = [Columns(str(k.names[0]), np.r_[k.columns], k) for k in curves]
        if plan is None:
            return cls.plain(terms, design.covariates, rows, weights)
        used = weights.take(weights.used)
        predictors = Predictors(rows[weights.used], {}, np.empty(0))
        coder = FormulaCoder(
            design, predictors, used.relative, pd.factorize(used.units)[0]
        )
        products, start = [], design.scalars.start
        for k, curve in enumerate(curves):
            for name, by in coder.modifiers(
                [p for p in plan.curves if p.variable == k]
            ):
                products.append((curve, by))
                terms.append(
                    Columns(name, start + np.arange(by.size * curve.dim), curve)
                )
                start += by.size * curve.dim
        scalars = list(coder.scalars(plan.scalars, has_intercept))
        for term in scalars:
            terms.append(Columns(str(term.name), start + np.arange(term.size)))
            start += term.size
        model = cls(
            design.scalars.start,
            products,
            scalars,
            coder.offsets(plan),
            terms,
            has_intercept,
        )
        return model._fit(design.covariates, rows, weights)

    @classmethod
    def plain(
        cls,
        curves: Sequence[Columns],
        covariates: Covariates | None,
        rows: Floats,
        weights: Weights,
    ) -> Self:
        """Give each covariate a term of its own."""
        first = sum(len(term.places) for term in curves)
        places = covariates.places if covariates else []
        terms = [*curves, *(Columns(str(name), first + k) for name, k in places)]
        model = cls(first, (), None, np.arange(0), terms, True)
        return model._fit(covariates, rows, weights)

    def _fit(
        self, covariates: Covariates | None, rows: Floats, weights: Weights
    ) -> Self:
        self.names = list(map(str, covariates.names if covariates else ()))
        rows, shares = rows[weights.used], weights.values[weights.used]
        means = weighted_mean(rows, shares)
        self.centre = means * self.has_intercept
        variables = np.arange((columns := self._unscaled(rows)).shape[1])
        for term in self.terms:  # A curve's columns share one scale.
            if term.places[0] < self._first_scalar:
                variables[term.places] = term.places[0]
        scale = Scaler.fit if self.has_intercept else Scaler.fit_about_zero
        self.scaler = scale(columns, variables, shares)
        standard, first = self.scaler(columns), self.n_coordinates
        slopes = [*self._marginal_effects(covariates, rows, shares)]
        effects = np.reshape(slopes, (len(self.names), len(variables)))
        # The intercept is the mean prediction, less the effects of the mean predictors.
        rest = weighted_mean(standard, shares) - means[first:] @ effects
        rest[:first] -= means[:first] * self.scaler.gains[:first]
        intercept = np.append(1, rest) * self.has_intercept
        self.effects = np.vstack([intercept, with_intercept(effects, 0)])
        spectrum = Spectrum.of(standard[:, self._first_scalar :].T)
        self.whitener = spectrum.axes.T * np.sqrt(len(rows) / spectrum.eigenvalues)
        self.is_aliased = ~np.asarray(effects.any(axis=1))
        if self.scalars is None:
            self.is_aliased |= ~np.isclose(np.sum(spectrum.axes**2, axis=0), 1)
        return self

    def __call__(self, rows: Floats) -> Floats:
        return self.scaler(self._unscaled(rows))

    def coded_scalars(self, rows: Floats) -> Floats:
        return self(rows)[:, self._first_scalar :]

    def offset(self, rows: Floats) -> Floats:
        return rows[:, self.offsets].sum(axis=1)

    def for_noise(self, rows: Floats) -> NoisePredictors:
        """Take standard rows. The scalars are made uncorrelated, so that their coding
        does not matter.
        """
        curves, scalars = np.split(rows, [self._first_scalar], axis=1)
        return NoisePredictors(
            curves, np.zeros(curves.shape[1], np.intp), scalars @ self.whitener
        )

    def estimates(self, fit: LinearFit) -> pd.Series:
        """Return the intercept and the covariates' effects."""
        values = self.effects @ fit.coef
        values[1 + self.offsets - self.n_coordinates] += 1
        return pd.Series(values, ["intercept", *self.names], name="estimate")

    def estimate_table(self, fit: LinearFit) -> pd.DataFrame:
        """Return those with their errors, intervals and tests."""
        moves = fit.mixture @ self._confounding(fit.source.working)
        errors = np.hypot(
            np.linalg.norm(fit.error_root(self.effects), axis=1), self.effects @ moves
        )
        errors[1:][self.is_aliased] = np.inf
        errors[1 + self.offsets - self.n_coordinates] = 0
        df, estimates = fit.degrees_of_freedom(self.effects), self.estimates(fit)
        ratios = estimates / np.where((errors > 0) & (errors < np.inf), errors, np.nan)
        margins = stats.t.ppf(0.975, df) * errors
        columns = {
            "std. error": errors,
            "lower 95%": estimates - margins,
            "upper 95%": estimates + margins,
            "t": ratios,
            "df": df,
            "p-value": 2 * stats.t.sf(np.abs(ratios), df),
        }
        return estimates.to_frame().assign(**columns)

    def term_table(
        self, fits: Sequence[LinearFit], rows: Floats, weights: Weights
    ) -> pd.DataFrame:
        """Return each term's share of the fit, df and p-value, given the standard rows
        and the linear predictors of one response.
        """
        working, coef = fits[0].source.working, np.array([fit.coef[1:] for fit in fits])
        df = working.column_df.reshape(-1, 1 + rows.shape[1]).sum(axis=0)[1:]
        records = []
        for term in self.terms:
            part = rows[:, term.places] @ coef[:, term.places].T
            variance = weights.mean((part - weights.mean(part)) ** 2).sum()
            kind = "scalar" if term.curve is None else "curve"
            p_value = self.p_value(working, [term], rows, weights)
            records.append((term.name, kind, variance, df[term.places].sum(), p_value))
        table = pd.DataFrame(
            records, columns=["predictor", "kind", "share", "df", "p_value"]
        )
        table["share"] *= reciprocal(table["share"].sum())
        return table.set_index(["predictor", "kind"])

    def p_value(
        self,
        working: WorkingRegression,
        terms: Sequence[Columns],
        rows: Floats,
        weights: Weights,
    ) -> float:
        """Test that some terms have no effect, given the others.

        Curves are tested by their √units leading principal components. Those do not
        depend on y, so the choice of a penalty cannot flatter the test. The rest of
        their fit only lowers the noise.
        """
        is_tested = np.zeros(1 + rows.shape[1], dtype=bool)
        is_tested[1 + np.array([k for term in terms for k in term.places], int)] = True
        is_curve = is_tested & (np.arange(len(is_tested)) <= self._first_scalar)
        places = np.flatnonzero(is_tested & ~is_curve)
        contrasts = 1.0 * (places[:, None] == np.arange(len(is_tested)))
        count = working.design.columns.shape[1] // len(is_tested)
        is_plain = self.scalars is None and len(terms) == 1
        if not terms or (
            is_plain and self.is_aliased[is_tested[1 + self._first_scalar :]].any()
        ):
            return np.nan
        moves = self._confounding(working).ravel() * (not is_curve.any())
        if is_curve.any():
            used = weights.used
            working = working.prewhitened(weights.take(used), is_tested, rows[used])
            # They leave at least half of the residual degrees of freedom.
            most = max(
                (weights.size - working.design.n_free // count) // 2 - 1,
                not len(places),
            )
            roots = np.sqrt(weights.values)
            leading = Spectrum.of(rows[:, is_curve[1:]].T * roots).axes
            leading = leading[: min(int(np.ceil(np.sqrt(working.units.count))), most)]
            axes = np.zeros((len(leading), len(is_curve)))
            axes[:, is_curve] = leading
            working = working.freed(
                np.tile(is_curve, count), block_diag(*[axes] * count)
            )
            contrasts = np.vstack([contrasts, axes])
        return working.p_value(block_diag(*[contrasts] * count), moves)

    def _confounding(self, working: WorkingRegression) -> Floats:
        """Return a row for each linear predictor."""
        if working not in self._moves:
            is_scalar = np.arange(1 + len(self.scaler.gains)) > self._first_scalar
            count = working.design.columns.shape[1] // len(is_scalar)
            self._moves[working] = working.confounding(
                np.tile(is_scalar, count)
            ).reshape(count, -1)
        return self._moves[working]

    @cached_property
    def _moves(self) -> dict[WorkingRegression, Floats]:
        return {}

    @property
    def _first_scalar(self) -> int:
        return self.n_coordinates + sum(
            curve.dim * by.size for curve, by in self.products
        )

    def _unscaled(self, rows: Floats) -> Floats:
        if self.scalars is None:
            return rows
        predictors = Predictors(rows, {}, np.empty(0))
        centred = rows - self.centre
        products = [
            (
                by.features(predictors).T[..., None] * centred[:, None, curve.columns]
            ).reshape(len(rows), -1)
            for curve, by in self.products
        ]
        scalars = [term.features(predictors).T for term in self.scalars]
        return np.hstack([rows[:, : self.n_coordinates], *products, *scalars])

    def _marginal_effects(
        self, covariates: Covariates | None, rows: Floats, weights: Floats
    ) -> Iterator[Floats]:
        """Yield each covariate's mean slope, or its mean step from the reference
        level.
        """
        first = self.n_coordinates
        if self.scalars is None:  # Every sample has the same.
            yield from (
                np.eye(rows.shape[1] - first, rows.shape[1], first) * self.scaler.gains
            )
            return
        for name, places in covariates.places if covariates else ():
            for column in first + places:
                before, step = rows.copy(), 1.0
                if covariates and name in covariates.indicated:
                    before[:, first + places] = 0
                else:
                    step = _STEP * (rows[:, column].std() or 1.0)
                    before[:, column] -= step / 2
                after = before + step * (np.arange(rows.shape[1]) == column)
                yield weighted_mean(self(after) - self(before), weights) / step
