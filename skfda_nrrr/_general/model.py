"""A fitted general model: the linear fit, and perhaps a nonlinear one."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np

from .._core.threads import RunAll, run_in_turn
from .._core.typing import Floats, Ints
from .._data.folds import Split
from .._data.inputs import Input
from .._data.samples import Samples
from .._linear.features import Features
from .._linear.fit import Coefficients, CurveFit
from .._linear.inference import Inference
from .._linear.penalised_terms import integrated_tests
from .._linear.predictors import PredictorReader, Predictors
from .._linear.sections import RandomEffects
from .._linear.terms import HistoricalTerm, Term
from .._linear.training import Training, WorkingModel
from .._stats.dependence import SerialDependence
from .._stats.joint import Integrated
from .._stats.units import Units

_LINEARITY_LEVEL = 0.05
_AVERAGED_SAMPLES = 2000  # A nonlinear effect is a mean over at most so many.


class ModelSettings(NamedTuple):
    reader: PredictorReader
    fit_intercept: bool
    max_lag: float | None
    in_basis: bool

    def training(self, samples: Samples, refinement: int) -> Training:
        given = self.reader, samples, self.fit_intercept, self.max_lag, refinement
        return replace(Training.of(*given), in_basis=self.in_basis)


@dataclass(frozen=True, eq=False)
class Model:
    training: Training  # With every term, also those that were only tested.
    fits: Sequence[CurveFit]  # The linear one, and perhaps the nonlinear one.
    share: float  # Of the latter.
    coefficients: Coefficients
    units: Units
    splits: Sequence[Split]
    averaged: tuple[Input, Floats]  # Samples that stand for all, with their shares.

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
        units = Units.of(training.labels, fit.residual_rows)
        few = np.arange(0, len(samples), -(-len(samples) // _AVERAGED_SAMPLES))
        averaged = (
            samples.x.take(few),
            training.weights[few] / training.weights[few].sum(),
        )
        model = cls(training, [fit], 0.0, fit.coefficients, units, splits, averaged)
        on_step()
        if model._is_nonlinear():
            on_step()
            bent = CurveFit.of(
                WorkingModel.of(training, fit.working.random), splits, run_all
            )
            if share := _nonlinear_share(fit, bent, units):
                coefficients = fit.coefficients.towards(bent.coefficients, share)
                model = replace(
                    model, fits=[fit, bent], share=share, coefficients=coefficients
                )
            on_step()
        return model

    @property
    def nonlinear_terms(self) -> list[Term]:
        return [term for term in self.training.features.terms if term.is_nonlinear]

    @cached_property
    def nonlinear_tests(self) -> list[Integrated]:
        return list(self.integrated_tests(self.nonlinear_terms))

    def linearity_p_value(self, tests: Sequence[Integrated]) -> float:
        """Half of the level goes to all nonlinear terms together, and half to the best
        one. Given the tests of only some terms, it is an upper bound.
        """
        count, p_values = len(self.nonlinear_terms), [np.nan]
        p_values += [count * test.p_value for test in tests]
        p_values += (
            [reduce(operator.add, tests).p_value] * (len(tests) == count)
            if tests
            else []
        )
        return float(np.minimum(2 * np.fmin.reduce(p_values), 1))

    def _is_nonlinear(self) -> bool:
        tests = []
        for test in self.integrated_tests(self.nonlinear_terms[::-1]):
            tests.append(test)
            if self.linearity_p_value(tests) < _LINEARITY_LEVEL:
                return True
        return False

    @property
    def features(self) -> Features:
        return self.fits[-1].training.features

    @property
    def group_share(self) -> float:
        random = self.fits[-1].working.random
        return 0.0 if random is None else float(1 - 1 / (1 + random.ratios.sum()))

    @property
    def inference(self) -> Inference:
        fit = self.fits[-1]
        return Inference(fit.working, self.units, fit.point_penalties)

    def integrated_tests(self, terms: Sequence[Term]) -> Iterator[Integrated]:
        """Most of a series' information is in what its past does not predict, so it
        is prewhitened and fitted again (Cochrane and Orcutt, 1949).
        """
        fit, units, whole = self.fits[0], self.units, self.training
        if terms and units.block_length and whole.coordinates.is_complete:
            whole = whole.prewhitened(SerialDependence.of(fit.residual_rows))
            fit = CurveFit.of(
                WorkingModel.of(whole.linear, None), self.splits, run_in_turn
            )
            units = Units.of(None, fit.residual_rows)
        return integrated_tests(fit, units, whole, terms)

    @cached_property
    def base(self) -> Predictors:
        """The samples that effects are averaged over, read on the effects' grid."""
        return self.features.reader.read(self.averaged[0], self.coefficients.grid)

    def predict(self, predictors: Predictors) -> Floats:
        """Return (samples, points, responses) values."""
        shape = len(predictors), len(predictors.points), len(self.training.scale)
        values = np.empty(shape)
        for part, regressors in self.features.in_batches(predictors):
            values[part] = self.coefficients.predict(regressors, predictors.points)
        return values

    def refitted(self, samples: Ints) -> Self:
        """Return the fit to some of the samples, under the same penalties."""
        parts = [fit.refitted(samples) for fit in self.fits]
        return replace(self, coefficients=parts[0].towards(parts[-1], self.share))


def _fit_linear(
    settings: ModelSettings, samples: Samples, splits: Sequence[Split], run_all: RunAll
) -> tuple[Training, CurveFit]:
    """Historical terms get twice as many splines for as long as the risk falls."""
    best, refinement = None, 1
    while True:
        training = settings.training(samples, refinement)
        if best is not None and _n_lags(training) == _n_lags(best[0]):
            return best
        random = None
        if samples.groups is not None and not training.clusters.are_rows:
            random = RandomEffects.intercepts(training.clusters)
        fit = CurveFit.of(WorkingModel.of(training.linear, random), splits, run_all)
        if best is not None and not fit.risk < best[1].risk - fit.price:
            return best
        best, refinement = (training, fit), 2 * refinement
        if not _n_lags(training):
            return best


def _n_lags(training: Training) -> int:
    terms = training.features.linear.terms
    return sum(term.size for term in terms if isinstance(term, HistoricalTerm))


def _nonlinear_share(linear: CurveFit, nonlinear: CurveFit, units: Units) -> float:
    """Return the mixture of least held-out error (Breiman, 1996), less its standard
    error: the nonlinear fit has more tuning parameters to flatter it.
    """
    change = linear.residual_rows - nonlinear.residual_rows
    gains, sizes = (
        np.bincount(units.labels, np.sum(own * change, axis=1))
        for own in (linear.residual_rows, change)
    )
    error = np.linalg.norm(gains - sizes * gains.sum() / (sizes.sum() or 1.0))
    gain = gains.sum() - (nonlinear.optimism - linear.optimism) / 2 - error
    return float(np.clip(gain / (sizes.sum() or 1.0), 0, 1))
