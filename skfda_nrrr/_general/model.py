"""A fitted model with its training samples, in coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from .._core.memory import require_memory
from .._core.scaling import Scaler, reciprocal
from .._core.threads import RunAll, run_in_turn
from .._core.typing import Floats, Ints
from .._data.filling import interpolate
from .._data.folds import Split
from .._stats.dependence import SerialDependence, dependence_of
from .features import Features, Predictors
from .lagged import LaggedSpace
from .posterior import Effects, Posterior
from .table import Sampling, Table, in_batches
from .terms import Term
from .training import Estimate, Trainer, nonlinear_share


@dataclass(frozen=True, eq=False)
class Training:
    """Distinct training samples."""

    features: Features
    predictors: Predictors
    y: Floats  # (samples, responses, dim), over `scale`.
    scale: Floats
    sampling: Sampling

    @classmethod
    def of(
        cls, features: Features, predictors: Predictors, y: Floats, sampling: Sampling
    ) -> Self:
        n, n_responses, dim = y.shape
        variables = np.repeat(np.arange(n_responses), dim)
        scale = Scaler.fit(y.reshape(n, -1), variables, sampling.weights).sizes[::dim]
        scale = np.where(scale > 0, scale, np.abs(y).max(axis=(0, 2)))
        width = features.free.size + features.tied.n_columns + y[0].size
        require_memory(
            2 * n * width
            + min(n, width) * dim * 3 * features.tied.n_pointwise
            + 6 * features.tied.size**2,
            f"A fit of {features.free.size + features.tied.size:,} parameters for each "
            "response",
            "Use fewer predictors, levels or effects, or smaller bases.",
        )
        return cls(
            features, predictors, y * reciprocal(scale)[:, None], scale, sampling
        )

    def take(self, samples: Ints) -> Self:
        predictors, sampling = (
            self.predictors.take(samples),
            self.sampling.take(samples),
        )
        return replace(
            self, predictors=predictors, y=self.y[samples], sampling=sampling
        )

    def table(self, is_linear: bool = False) -> tuple[Table, Floats]:
        """Return the whitened table of all terms or the linear ones, and its means."""
        features, (free, tied) = self.features, self.features.terms(is_linear)
        n, width = len(self.y), free.size + tied.n_columns + self.y[0].size
        table = Table(np.empty((n, width)), free.size, tied.n_columns, self.y.shape[2])
        for part in in_batches(n, width):
            own = self.predictors.take(part)
            table.free[part] = features.free_features(own, free)
            table.tied[part] = features.tied_values(own, tied)
        table.rows[:, width - self.y[0].size :] = self.y.reshape(n, -1)
        return table, self.sampling.whiten(table.rows)

    def with_group_variance(self) -> Self:
        """Learn how much of the noise the samples of a group share."""
        if self.sampling.groups is None:
            return self
        training = replace(
            self, sampling=self.sampling.learnt_from(self.y.reshape(len(self.y), -1))
        )
        table = training.table(is_linear=True)[0]
        free, tied = self.features.terms(True)
        residuals = Trainer(table, free, tied, training.sampling).residuals()
        residuals = training.sampling.colour(residuals.reshape(len(residuals), -1))
        return replace(self, sampling=self.sampling.learnt_from(residuals))


@dataclass(frozen=True, eq=False)
class Model:
    """A linear estimate and, if asked for, a nonlinear one that has `share`."""

    training: Training
    estimates: Sequence[Estimate]
    share: float
    effects: Effects
    means: Floats  # Of the table's columns.
    dependence: SerialDependence  # Of the held-out residuals.
    splits: Sequence[Split]

    @classmethod
    def fit(
        cls,
        training: Training,
        splits: Sequence[Split],
        run_all: RunAll,
        on_step: Callable[[], object],
    ) -> Self:
        training, estimates = training.with_group_variance(), []
        features, sampling = training.features, training.sampling
        for is_linear in [True, False][: 1 + features.nonlinear]:
            table, means = training.table(is_linear)
            trainer = Trainer(table, *features.terms(is_linear), sampling)
            estimates.append(trainer.finish(splits, run_all, on_step))
            del table, trainer
        first, last, share = estimates[0], estimates[-1], 0.0
        held_out = last.held_out[~np.isnan(last.held_out[:, 0, 0])]
        dependence = dependence_of(held_out, sampling.groups)
        if features.nonlinear:
            share = nonlinear_share(
                first.held_out, last.held_out, splits, dependence.correlation > 0
            )
        estimates = [replace(own, held_out=np.empty(0)) for own in estimates]
        effects = first.effects.towards(last.effects, share)
        return cls(training, estimates, share, effects, means, dependence, splits)

    @cached_property
    def reference(self) -> "Model":
        """The fit that bands and tests rest on: with serial dependence taken out.

        Predictions do not use it, as it is no longer the best predictor where X holds
        the response's own past.
        """
        model, serial = self, self.dependence
        for _ in range(2):
            if not serial.correlation:
                break
            sampling = replace(self.training.sampling, serial=serial)
            training = replace(self.training, sampling=sampling)
            model = Model.fit(training, self.splits, run_in_turn, lambda: None)
            # The first fit absorbs some of the dependence, so measure it again.
            table = self.training.table()[0]
            again = SerialDependence.of(
                table.y - model.effects.fitted(table, self.features.tied)
            )
            if 1 - again.correlation > 0.8 * (1 - serial.correlation):
                break
            serial = again
        return model

    def refitted(self, samples: Ints) -> Self:
        """Return the fit to some of the samples, under the same priors."""
        training, effects = self.training.take(samples), []
        for k, estimate in enumerate(self.estimates):
            table, means = training.table(is_linear=k == 0)
            effects.append(Posterior(table.compressed(), estimate.priors).effects)
        return replace(
            self, effects=effects[0].towards(effects[-1], self.share), means=means
        )

    def linear_part(self) -> Self:
        """Return the model with its nonlinear terms at their training means."""
        return replace(self, effects=self.effects.leading(*self.features.terms(True)))

    @property
    def features(self) -> Features:
        return self.training.features

    @property
    def selection(self) -> pd.DataFrame:
        chosen = (self.share > 0) * (len(self.estimates) - 1)
        tables = [
            own.selection.assign(
                nonlinear=k > 0, selected=own.selection["selected"] & (k == chosen)
            )
            for k, own in enumerate(self.estimates)
        ]
        return pd.concat(tables, ignore_index=True)[
            ["nonlinear", "shrinkage", "score", "selected"]
        ]

    def coordinates(self, predictors: Predictors) -> Floats:
        """Return the (samples, responses, dim) prediction, in the responses' space."""
        return self._coordinates(predictors, self.features.tied.n_columns)

    def values(self, predictors: Predictors, points: Floats) -> Floats:
        """Return the (samples, points, responses) prediction. Concurrent effects must
        have been read at these points.
        """
        features = self.features
        smooth = self._coordinates(predictors, features.tied.n_scalars)
        values = features.response.space.values(smooth, points)
        integrals: dict[tuple[int, bytes], Floats] = {}
        for term in features.tied.terms[features.tied.n_scalars :]:
            own = features.values(term, predictors) - self._value_means(term, points)
            effect = self.effects.tied[:, features.tied.places[term]]
            values += (
                self.acting(term, own, effect, points, integrals) * self.training.scale
            )
        return values

    def acting(
        self,
        term: Term,
        values: Floats,
        parameters: Floats,
        points: Floats,
        integrals: dict[tuple[int, bytes], Floats],
    ) -> Floats:
        """Return the (samples, points, rows) effect of a concurrent or historical term,
        for rows of its parameters. `integrals` keeps weights that terms share.
        """
        space, shape = (
            self.features.spaces[term],
            (len(parameters), values.shape[1], -1),
        )
        if not isinstance(space, LaggedSpace):
            curves = parameters.reshape(shape) @ space.evaluate(points).T
            return np.einsum("nht,kht->ntk", values, curves)
        assert term.variable is not None
        s = self.features.points((term.variable, term.kind))
        if (key := (id(space), s.tobytes())) not in integrals:
            integrals[key] = space.integrals(s, points)
        by_lag = space.times.evaluate(points) @ parameters.reshape(
            *shape, space.lags.dim
        )
        past = np.tensordot(values, integrals[key], (2, 1))
        return np.einsum("nhtl,khtl->ntk", past, by_lag, optimize=True)

    def _value_means(self, term: Term, points: Floats) -> Floats:
        assert term.variable is not None
        own = self.features.points((term.variable, term.kind))
        means = self.means[self.features.free.size :][term.columns].reshape(
            -1, len(own)
        )
        return (
            interpolate(own, means, points, axis=1)
            if term.kind == "concurrent"
            else means
        )

    def _coordinates(self, predictors: Predictors, n_tied: int) -> Floats:
        """Count the free terms, and the first tied values."""
        features, dim = self.features, self.training.y.shape[2]
        tied = features.tied.matrix(self.effects.tied, dim)[:, :n_tied]
        matrix = np.concatenate([self.effects.free, tied], axis=1)
        terms = features.tied.leading(n_tied)
        result = np.empty((len(predictors.rows), len(matrix), dim))
        for part in in_batches(len(result), matrix.shape[1]):
            own = predictors.take(part)
            rows = np.hstack(
                [
                    features.free_features(own, features.free),
                    features.tied_values(own, terms),
                ]
            )
            result[part] = np.tensordot(
                rows - self.means[: rows.shape[1]], matrix, (1, 1)
            )
        result += self.means[-result[0].size :].reshape(-1, dim)
        return result * self.training.scale[:, None]
