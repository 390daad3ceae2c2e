"""Effects as contrasts: the mean change of the features when predictors change.

So an effect is what the model predicts, whether it is linear or not. In a nonlinear
model it is the average marginal effect over the training samples.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from .._core.parameters import check_choice
from .._core.scaling import reciprocal
from .._core.typing import Floats
from .._data.changes import Change
from .._glm.features import Features, Regressors
from .._glm.formula_terms import InteractionTerm, ModifiedTerm, SplineTerm
from .._glm.lagged import lag_values
from .._glm.predictors import Predictors, Reading
from .._glm.terms import HistoricalTerm, Term
from .model import Model

Result = TypeVar("Result")

_STEP = 1e-5  # Of a difference quotient, in standard deviations.
# Where each of many changes needs a mean over samples, so many stand for all.
_FEW_SAMPLES = 100
_BY_FORMULA = SplineTerm, InteractionTerm, ModifiedTerm


@dataclass(frozen=True, eq=False)
class Contrasts:
    model: Model
    at: Mapping[Hashable, Any] | None = None  # Predictors that are held at a value.
    weights: str = "proportional"  # Of the levels of the other factors.

    def __post_init__(self) -> None:
        check_choice(self.weights, "weights", ("proportional", "equal"))
        if self.weights == "equal" and self.model.share:
            raise ValueError(
                "weights='equal' is for a linear fit. Write the interactions in a "
                "formula, without nonlinear=True."
            )

    @property
    def features(self) -> Features:
        return self.model.features

    def linear_term(self, variable: int, kind: str) -> Term | None:
        """Return a predictor's main effect."""
        terms = [
            t for t in self.features.linear.terms if not isinstance(t, _BY_FORMULA)
        ]
        return next(
            (t for t in terms if variable in t.variables and t.kind == kind), None
        )

    def of_mean(self) -> Regressors:
        return self.mean(*self._base())

    def of_term(self, term: Term) -> Regressors:
        """Return contrasts that are all zero if a term of scalars, or a concurrent one,
        has no effect. A main effect is averaged over what it interacts with.
        """
        if not isinstance(term, _BY_FORMULA):
            return Regressors.join(
                [self.of_effect(k, term.kind) for k in term.variables]
            )
        result = self.features.zeros(len(self.model.coefficients.grid), term.size)
        getattr(result, term.block)[..., self.features.places[term], :] = np.eye(
            term.size
        )
        if term.block != "scalars" or self.weights != "equal":
            return result
        (base, shares), pieces = self._base(), getattr(term, "pieces", [[term]])
        for higher in self.features.terms:
            if isinstance(higher, InteractionTerm) and higher is not term:
                result.scalars[self.features.places[higher]] = np.hstack(
                    [
                        higher.margin(k, lambda t: t.features(base) @ shares[:, None])
                        for k in pieces
                    ]
                )
        return result

    def of_effect(self, variable: int, kind: str) -> Regressors:
        """Return one contrast for a curve; for a surface, one for each coordinate of
        the predictor; and for a historical effect, one for each function of the lag.
        """
        return self._once(getattr(self, f"_of_{kind}"), variable)

    def _once(self, method: Callable[..., Result], *arguments: Hashable) -> Result:
        """An effect and its band share their contrasts, which are dear if nonlinear."""
        if self.at is not None or self.weights == "equal" or self._is_linear:
            return method(*arguments)
        if (key := (method.__name__, arguments)) not in self.model.contrasts:
            self.model.contrasts[key] = method(*arguments)
        return self.model.contrasts[key]

    def along_s(self, variable: int, kind: str, s: Floats) -> Regressors:
        """Return the contrasts of a surface or a historical effect at some points."""
        effect, term = self.of_effect(variable, kind), self.linear_term(variable, kind)
        if not isinstance(term, HistoricalTerm):
            return effect.mixed(
                self.features.reader.variables[variable].space.evaluate(s).T
            )
        grid = self.model.coefficients.grid
        curves = effect.curves @ lag_values(term.lags, s, grid[:, None]).mT
        return self.features.zeros(len(grid), len(s))._replace(curves=curves)

    def of_change(self, change: Change) -> Regressors:
        base, shares = self._base()
        before = self.mean(base, shares)
        changed = (
            self.features.reader.changed(base, change, k)
            for k in range(change.n_samples)
        )
        return Regressors.join(
            [self.mean(moved, shares).less(before) for moved in changed]
        )

    def of_levels(self, variable: int, n_values: int) -> tuple[Floats, Regressors]:
        """Return some values of a predictor's mean over its domain, from its 1%
        quantile to its 99% one, and the mean features with all samples shifted to each.
        """
        return self._once(self._of_levels, variable, n_values)

    def _of_levels(self, variable: int, n_values: int) -> tuple[Floats, Regressors]:
        reader = self.features.reader
        unit = Change(reader.designs.x, {variable: np.ones(1)}, 1).rows()[0]
        levels = self.model.base.rows @ unit / (unit @ unit)
        low, high = np.quantile(levels, [0.01, 0.99])
        values = np.linspace(low, high, n_values)

        def at(value: float, most: int | None, terms: list[Term] | None) -> Regressors:
            base, shares = self._base(most)
            shifts = value - base.rows @ unit / (unit @ unit)
            change = Change(reader.designs.x, {variable: shifts}, len(base))
            return self.mean(reader.changed(base, change, slice(None)), shares, terms)

        # All samples give the level, so a few need give only the changes from it.
        means = [at(v, _FEW_SAMPLES, self._terms_of(variable)) for v in values]
        error = means[n_values // 2].less(at(values[n_values // 2], None, None))
        return values, Regressors.join(means).less(error)

    def of_intercept(self) -> Regressors:
        """Return the mean prediction, less the effects of the mean predictors."""
        base, shares = self._base()
        rows = shares @ base.rows * ~self._is_scalar
        values = {reading: shares @ curves for reading, curves in base.values.items()}
        slope = self._slope(base, shares, self._step, rows, values)
        result = self.mean(base, shares).less(slope)
        for column in np.flatnonzero(self._is_scalar):
            effect = self._of_scalar(self.features.reader.designs.x.variables[column])
            result = result.less(effect.mixed(shares @ base.rows[:, [[column]]]))
        return result

    def mean(
        self, predictors: Predictors, shares: Floats, terms: list[Term] | None = None
    ) -> Regressors:
        batches = self.features.in_batches(predictors, terms)
        sums = Regressors.join(
            [batch.mixed(shares[part, None]) for part, batch in batches]
        )
        return sums.mixed(np.ones((sums.count, 1)))

    def typical_change(self, variable: int) -> float:
        """Return a predictor's standard deviation, or 1 for a level or a flag."""
        block = self.features.reader.variables[variable]
        shares = self.model.averaged()[1]
        rows = self.model.base.rows[:, block.columns]
        variance = np.sum(shares @ (rows - shares @ rows) ** 2) / block.extent
        return (
            1.0 if self.is_flag(variable) or not variance else float(np.sqrt(variance))
        )

    def is_flag(self, variable: int) -> bool:
        block = self.features.reader.variables[variable]
        values = self.model.base.rows[:, block.start]
        return not block.projections and bool(np.isin(values, [0, 1]).all())

    @property
    def _is_scalar(self) -> np.ndarray:
        design = self.features.reader.designs.x
        return np.arange(design.n_columns) >= design.scalars.start

    @property
    def _step(self) -> float:
        return 1.0 if self._is_linear else _STEP

    @property
    def _is_linear(self) -> bool:
        terms = self.features.terms
        return not self.model.share and not any(
            isinstance(t, _BY_FORMULA) for t in terms
        )

    def _base(self, most: int | None = None) -> tuple[Predictors, Floats]:
        """Return the samples to average over. A linear model needs only their mean."""
        base, shares = self.model.averaged(most if self.model.share else None)
        if self._is_linear:
            values = {key: shares[None] @ curves for key, curves in base.values.items()}
            base = replace(base, rows=shares[None] @ base.rows, values=values)
            shares = np.ones(1)
        if self.weights == "equal":  # The features are linear in each factor's columns.
            design, rows = self.features.reader.designs.x, base.rows.copy()
            for column, places in design.covariates.places:
                if column in design.covariates.indicated:
                    rows[:, design.scalars.start + places] = 1 / len(
                        design.covariates.levels[column]
                    )
                elif column in self.model.x.flags:
                    rows[:, design.scalars.start + places] = 1 / 2
            base = replace(base, rows=rows)
        if self.at is not None:
            base = self.features.reader.held(base, self.model.x, self.at)
        return base, shares

    def _terms_of(self, variable: int) -> list[Term]:
        return [term for term in self.features.terms if variable in term.variables]

    def _slope(
        self,
        base: Predictors,
        shares: Floats,
        step: float,
        rows: Floats,
        values: Mapping[Reading, Floats],
        terms: list[Term] | None = None,
    ) -> Regressors:
        """Return the mean features' derivative along some rows and values."""
        moved = _moved(base, step * rows, {k: step * v for k, v in values.items()})
        change = self.mean(moved, shares, terms).less(self.mean(base, shares, terms))
        return change.mixed(np.full((1, 1), 1 / step))

    def _of_scalar(self, variable: int) -> Regressors:
        (base, shares), terms = self._base(), self._terms_of(variable)
        unit = 1.0 * (self.features.reader.designs.x.variables == variable)
        if not self.is_flag(variable):
            step = self._step * self.typical_change(variable)
            return self._slope(base, shares, step, unit, {}, terms)
        design, rows = self.features.reader.designs.x, base.rows.copy()
        for _, places in design.covariates.places:
            if unit[columns := design.scalars.start + places].any():
                rows[:, columns] = 0
        with_level, without = (
            self.mean(replace(base, rows=setting), shares, terms)
            for setting in (rows + unit, rows)
        )
        return with_level.less(without)

    def _of_concurrent(self, variable: int) -> Regressors:
        base, shares = self._base()
        unit = {(variable, "concurrent"): np.ones(1)}
        terms = [term for term in self._terms_of(variable) if term.block == "curves"]
        step = self._step * self.typical_change(variable)
        return self._slope(base, shares, step, np.zeros(1), unit, terms)

    def _of_surface(self, variable: int) -> Regressors:
        block, reading = self.features.reader.variables[variable], (variable, "surface")
        functions = block.space.evaluate(block.projection.points).T
        step = self._step * self.typical_change(variable) * np.sqrt(block.extent)
        terms = [term for term in self._terms_of(variable) if term.block == "surfaces"]
        units = np.eye(block.dim, self.model.base.rows.shape[1], block.start)
        moves, slopes = list(zip(step * units, step * functions, strict=True)), []
        # A level and a line have narrow bands, so they take all samples.
        for most, some in (None, moves[:2]), (_FEW_SAMPLES, moves[2:]):
            base, shares = self._base(most)
            before = self.mean(base, shares, terms)
            moved = (_moved(base, rows, {reading: values}) for rows, values in some)
            slopes += [self.mean(after, shares, terms).less(before) for after in moved]
        return Regressors.join(slopes).mixed(np.eye(block.dim) / step)

    def _of_historical(self, variable: int) -> Regressors:
        """A hinge counts with its mean slope over the samples and the domain."""
        linear, *bent = [
            t for t in self._terms_of(variable) if isinstance(t, HistoricalTerm)
        ]
        result = self.features.zeros(len(self.model.coefficients.grid), linear.lags.dim)
        result.curves[:, self.features.places[linear]] = linear.gain * np.eye(
            linear.lags.dim
        )
        for modified in self._terms_of(variable):
            if isinstance(modified, ModifiedTerm) and modified.curve is linear:
                base, shares = self._base()
                means = modified.by.features(base) @ shares[:, None]
                result.curves[:, self.features.places[modified]] = np.kron(
                    means, linear.gain * np.eye(linear.lags.dim)
                )
        for term in bent:
            assert term.hinges is not None
            (base, shares), step = self._base(), _STEP * term.hinges.spread
            values = base.values[variable, term.kind]
            rises = term.hinges(values + step) - term.hinges(values - step)
            slopes = (
                shares @ rises.mean(axis=2) * term.gain * reciprocal(np.array(2 * step))
            )
            overlap = term.lags.to_basis.T @ linear.lags.coordinates_of(term.lags.basis)
            result.curves[:, self.features.places[term]] = np.kron(
                slopes[:, None], overlap
            )
        return result


def _moved(
    base: Predictors, rows: Floats, values: Mapping[Reading, Floats]
) -> Predictors:
    moved = {
        key: curves + values[key]
        for key, curves in base.values.items()
        if key in values
    }
    return replace(base, rows=base.rows + rows, values=base.values | moved)
