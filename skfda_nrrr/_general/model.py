"""A fitted general model: the linear fit, and perhaps a nonlinear one."""

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from .._core.deferred import Forgetful
from .._core.memory import random_subset
from .._core.scaling import reciprocal
from .._core.spectrum import Spectrum
from .._core.threads import RunAll, run_in_turn
from .._core.typing import Bools, Floats, Ints
from .._data.filling import interpolate
from .._data.folds import Split
from .._data.grouping import Grouping
from .._data.inputs import Input
from .._data.samples import Samples
from .._glm.families import Family, Iterated, Poisson, Quantile
from .._glm.features import Features, Regressors
from .._glm.fit import Coefficients, CurveFit
from .._glm.formula_terms import TermPlan
from .._glm.inference import Inference
from .._glm.irls import Reweighting, reweighting
from .._glm.mixed import GroupEffects, PointResiduals
from .._glm.observed import OnGrid
from .._glm.penalised_terms import integrated_tests
from .._glm.predictors import PredictorReader, Predictors
from .._glm.random_effects import RandomEffects
from .._glm.summarised import Summarised
from .._glm.terms import HistoricalTerm, Term
from .._glm.training import Training, WorkingModel
from .._guesses.serial import SerialDependence
from .._stats.held_out import mixture_share
from .._stats.joint import Integrated
from .._stats.sandwich import ESTIMABLE
from .._stats.units import Units

_LINEARITY_LEVEL = 0.05


class ModelSettings(NamedTuple):
    reader: PredictorReader
    fit_intercept: bool
    max_lag: float | None
    in_basis: bool
    plan: TermPlan | None
    family: Family
    grouping: Grouping | None
    value_weights: Floats | None

    def training(self, samples: Samples, refined: Sequence[int] = ()) -> Training:
        given = self.reader, samples, self.fit_intercept, self.max_lag, refined
        training = Training.of(
            *given, self.plan, self.family.link == "identity", self.value_weights
        )
        if self.grouping is not None and self.plan is not None:
            self.grouping.check_apart_from(training.regressors.scalars)
        return replace(training, in_basis=self.in_basis)

    def fit(
        self, training: Training, splits: Sequence[Split], run_all: RunAll
    ) -> CurveFit:
        if isinstance(self.family, Quantile):
            self.family.check(training.rows_per_curve / max(training.n_unpenalised, 1))
        random = RandomEffects.weighting(self.grouping, training.clusters)
        if isinstance(self.family, Iterated):
            return reweighting(self.family, training, random).fit(splits, run_all)
        return CurveFit.of(WorkingModel.of(training, random), splits, run_all)


@dataclass(frozen=True, eq=False)
class Model(Forgetful):
    training: Training  # With every term, also those that were only tested.
    fits: Sequence[CurveFit]  # The linear one, and perhaps the nonlinear one.
    share: float  # Of the latter.
    coefficients: Coefficients
    splits: Sequence[Split]
    x: Input  # The training samples'.
    settings: ModelSettings

    @classmethod
    def fit(
        cls,
        settings: ModelSettings,
        samples: Samples,
        splits: Sequence[Split],
        run_all: RunAll,
        on_step: Callable[[], object],
    ) -> Self:
        training, fit = _fit_linear(settings, samples, splits, run_all)
        model = cls(training, [fit], 0.0, fit.coefficients, splits, samples.x, settings)
        on_step()
        if model.nonlinear_terms and model._is_nonlinear():
            bent = CurveFit.of(
                WorkingModel.of(training, fit.working.random), splits, run_all
            )
            on_step()
            if share := _nonlinear_share(fit, bent, training.clusters):
                coefficients = fit.coefficients.towards(bent.coefficients, share)
                model = replace(
                    model, fits=[fit, bent], share=share, coefficients=coefficients
                )
            on_step()
        return model

    @cached_property
    def units(self) -> Units:
        if self.training.given.labels is not None:
            return self.training.clusters
        return Units.of(self.training.given, self.fits[0].residual_rows)

    @property
    def family(self) -> Family:
        return self.settings.family

    @property
    def grouping(self) -> Grouping | None:
        return self.settings.grouping

    def checked_grouping(self) -> Grouping:
        if self.grouping is None:
            raise ValueError(
                "The model has no random term. Add one such as (1 | subject) to the "
                "formula, or give groups to fit."
            )
        return self.grouping

    @property
    def nonlinear_terms(self) -> list[Term]:
        return [term for term in self.training.features.terms if term.is_nonlinear]

    @cached_property
    def nonlinear_tests(self) -> list[Integrated]:
        return self.integrated_tests(self.nonlinear_terms)

    def linearity_p_value(self, tests: Sequence[Integrated]) -> float:
        """Half of the level goes to all nonlinear terms together, and half to the best
        one. Given the tests of only some terms, it is an upper bound.
        """
        count, p_values = len(self.nonlinear_terms), [np.nan]
        p_values += [count * test.p_value for test in tests]
        if 0 < len(tests) == count:
            p_values.append(reduce(operator.add, tests).p_value)
        return float(np.minimum(2 * np.fmin.reduce(p_values), 1))

    def _is_nonlinear(self) -> bool:
        """A mixture of two fits often predicts a little better than either, so held-out
        errors alone would find bends in a third of all linear data. Guessed blocks in
        time must change no estimate, so they are not the units here.
        """
        tests = []
        units = self.training.clusters if self.units.block_length else self.units
        # The last term is that of all predictors together, which often settles it.
        for terms in self.nonlinear_terms[-1:], self.nonlinear_terms[:-1]:
            tests += integrated_tests(self.fits[0], units, self.training, terms)
            if self.linearity_p_value(tests) < _LINEARITY_LEVEL:
                return True
        return False

    @property
    def features(self) -> Features:
        return self.fits[-1].training.features

    @property
    def group_share(self) -> float:
        if self.grouping is None:
            return 0.0
        by_point = self.group_effects.variances / self.training.scale**2
        if np.isnan(by_point[:, -1]).all():
            return np.nan
        variances = np.nansum(by_point, (0, 2))
        return float(variances[:-1].sum() * reciprocal(variances.sum()))

    @cached_property
    def inference(self) -> Inference:
        given = self._unsmoothed, self.units, self.fits[-1].point_penalties
        return Inference(*given, heavy_tails=isinstance(self.family, Poisson))

    @cached_property
    def _unsmoothed(self) -> WorkingModel:
        fit = self.fits[-1]
        if not isinstance(self.family, Iterated):
            return fit.working
        return reweighting(self.family, self.training, fit.working.random).unsmoothed(
            fit
        )

    @cached_property
    def fits_by_sample(self) -> Sequence[CurveFit]:
        """The fits, with a row for each sample where groups were summarised."""
        fit = self.fits[0]
        if not isinstance(fit.training.observed, Summarised):
            return self.fits
        assert isinstance(self.family, Iterated)
        return [Reweighting(self.family, self.training, None).about(fit)]

    @cached_property
    def residuals(self) -> PointResiduals:
        """About the population's curves."""
        training = self.training if self.share else self.training.linear
        return PointResiduals.of(training, self.coefficients, self.family)

    @cached_property
    def group_effects(self) -> GroupEffects:
        grouping, working = self.checked_grouping(), self.fits[-1].working
        random = working.random or RandomEffects.of(grouping, self.training.clusters)
        quantile = self.family.level if isinstance(self.family, Quantile) else None
        return GroupEffects.of(self.residuals, grouping, random, quantile)

    @cached_property
    def _spanned(self) -> Floats:
        return Spectrum.of(self.training.regressors.scalars).axes

    def are_estimable(self, contrasts: Regressors) -> Bools:
        """Tell which do not depend on a formula's empty cells."""
        values = contrasts.scalars
        if self.settings.plan is None or len(self._spanned) == len(values):
            return np.ones(contrasts.count, dtype=bool)
        rest = values - self._spanned.T @ (self._spanned @ values)
        return np.asarray(
            np.sum(rest**2, axis=0) <= ESTIMABLE * np.sum(values**2, axis=0)
        )

    def check_estimable(self, contrasts: Regressors, name: str) -> None:
        if not self.are_estimable(contrasts).all():
            raise ValueError(
                f"{name} depends on a combination of levels that the training samples "
                "do not determine. Set the factors to combinations that they have, or "
                "take the interaction out of the formula."
            )

    def integrated_tests(self, terms: Sequence[Term]) -> list[Integrated]:
        """A series is prewhitened, and fitted again."""
        fit, units, whole = self.fits[0], self.units, self.training
        observed, steps = fit.training.observed, whole.given.steps
        if terms and units.block_length and isinstance(observed, OnGrid):
            assert steps is not None
            linear = (whole.features_of(k).T for k in terms if not k.is_nonlinear)
            serial = SerialDependence.of(fit.residual_rows, steps).or_stronger(
                steps, *linear
            )
            values, *regressors = (
                serial.prewhitened(k, steps)
                for k in (observed.values, *whole.regressors)
            )
            observed = replace(observed, values=values)
            whole = replace(
                whole, observed=observed, regressors=Regressors(*regressors)
            )
            fit = CurveFit.of(
                WorkingModel.of(whole.linear, None), self.splits, run_in_turn
            )
            units = Units.prewhitened(whole.given, serial, fit.residual_rows)
        return integrated_tests(fit, units, whole, terms)

    @cached_property
    def contrasts(self) -> dict[Hashable, Any]:
        """Those that were worked out, by what was asked."""
        return {}

    @cached_property
    def base(self) -> Predictors:
        """The training samples, read on the effects' grid."""
        return self.features.reader.read(self.x, self.coefficients.grid)

    def averaged(self, most: int | None = None) -> tuple[Predictors, Floats]:
        """Return the samples with their shares, or a random few that stand for all.

        Those are reweighted to have the means of all in the features' leading
        components (Deville and Särndal, 1992).
        """
        base, shares = self.base, self.training.weights / self.training.weights.sum()
        if most is None or len(base) <= most:
            return base, shares
        few, working = random_subset(np.arange(len(base)), most), self.fits[-1].working
        scalars, _, surfaces, _ = working.training.regressors
        leading = working.partialled.spectrum.axes[: most // 4] @ surfaces
        known = np.vstack([np.ones(len(base)), scalars[: most // 4], leading])
        start = shares[few] / shares[few].sum()
        missed, roots = known @ shares - known[:, few] @ start, np.sqrt(start)
        change = np.linalg.lstsq(known[:, few] * roots, missed)[0]
        return base.take(few), start + roots * change

    def means(
        self, predictors: Predictors, table: pd.DataFrame | None = None
    ) -> Floats:
        """Return the responses' predictions: for the groups in `table` that are known,
        the best linear predictor about the population's mean.
        """
        linear = self.predict(predictors)
        means = self.family.mean(linear)
        if table is None or self.grouping is None:
            return means
        if not (design := self.grouping.matrix(table)).nnz:
            return means
        found, grid, points = (
            self.group_effects,
            self.coefficients.grid,
            predictors.points,
        )
        effects = interpolate(grid, found.effects, points).swapaxes(0, 1)
        shifts = (design @ effects.reshape(len(effects), -1)).reshape(means.shape)
        shifts[np.diff(design.indptr) > 0] += interpolate(grid, found.narrowing, points)
        # A linear predictor may pass a bound. Half a count in all samples is the least.
        least = 0.5 / len(self.training.weights)
        limits = (least * means + (1 - least) * bound for bound in self.family.bounds)
        return np.clip(means + self.family.slope(linear) * shifts, *limits)

    def predict(self, predictors: Predictors) -> Floats:
        """Return the population's (samples, points, responses) values of the link."""
        shape = len(predictors), len(predictors.points), len(self.training.scale)
        values = np.empty(shape)
        for part, regressors in self.features.in_batches(predictors):
            self.check_estimable(regressors, "A prediction")
            values[part] = self.coefficients.predict(regressors, predictors.points)
        return values

    def refitted(self, samples: Ints) -> Self:
        """Return the fit to some of the samples, under the same penalties."""
        parts = [fit.refitted(samples) for fit in self.fits_by_sample]
        return replace(self, coefficients=parts[0].towards(parts[-1], self.share))


def _fit_linear(
    settings: ModelSettings, samples: Samples, splits: Sequence[Split], run_all: RunAll
) -> tuple[Training, CurveFit]:
    """Historical terms get twice as many splines for as long as the risk falls by a
    coefficient's worth for each. Risks compare only on the same working responses, so
    those are the first fit's.
    """
    training, refined = settings.training(samples), list[int]()
    best = first = settings.fit(training.linear, splits, run_all)
    while rough := _with_rough_lags(best):
        finer = settings.training(samples, refined := refined + rough)
        if not (n_added := _n_lags(finer) - _n_lags(training)):
            break
        same = replace(finer.linear, observed=first.training.observed)
        fit = CurveFit.of(replace(first.working, training=same), splits, run_all)
        if not fit.risk < best.risk - n_added * fit.price:
            break
        training, best = finer, fit
    if best is not first and isinstance(settings.family, Iterated):
        best = settings.fit(training.linear, splits, run_all)
    return training, best


def _with_rough_lags(fit: CurveFit) -> list[int]:
    """Return the variables that finer splines may help: those whose rougher half gets a
    degree of freedom.
    """
    features, df = fit.training.features, np.array([k.choice.df for k in fit.pointwise])
    return list(
        {
            term.variables[0]
            for term in features.terms
            if term.kind == "historical"
            and df[:, features.columns(term)[term.size // 2 :]].sum(axis=1).max() >= 1
        }
    )


def _n_lags(training: Training) -> int:
    terms = training.features.linear.terms
    return sum(term.size for term in terms if isinstance(term, HistoricalTerm))


def _nonlinear_share(linear: CurveFit, nonlinear: CurveFit, units: Units) -> float:
    """Return the mixture of least held-out error (Breiman, 1996), less its standard
    error: the nonlinear fit has more tuning parameters to flatter it.
    """
    share, error = mixture_share(linear.held_out, nonlinear.held_out, units.labels)
    return float(np.clip(share - error, 0, 1))
