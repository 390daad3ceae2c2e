"""Numbers and classes from curves, by a stack of kernel ridges."""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, ndtri, softmax
from sklearn.utils.validation import check_is_fitted

from ..._core.names import with_defaults
from ..._core.summary import Summary
from ..._core.typing import Bools, Floats
from ..._data.inputs import Input, read_predictors
from ..._data.samples import Samples
from ..._kernels.views import Measured
from ..._stats.held_out import HeldOutSizes
from ..._stats.noise_scale import NoisePredictors, NoiseScale
from ..base import CurveClassifier, ScalarRegressor
from .base import MultiKernel


class MultiKernelRegression(MultiKernel, ScalarRegressor):
    """Predict numbers that depend on curves in no known way, with nothing to tune.

    The curves are seen in eight ways: as values, as derivatives, corrected for scatter,
    and through random filters that find a shape wherever it lies. Each view gets a
    linear and two nonlinear kernel ridges, and these are averaged with weights from
    their leave-one-out errors. See :doc:`/calibration`.

    Parameters
    ----------
    n_jobs : int, default=None
        How many views are fitted at once, in threads.
    {guesses}

    Attributes
    ----------
    variable_weights_ : Series
        Each variable's share in the distances between samples.
    loo_error_, r2_ : float or ndarray of shape (n_responses,)
        The mean squared error of held-out samples, and their R².
    selection_results_ : DataFrame
        For each ``view`` and ``kernel``: its ``alpha``, ``df`` and held-out ``score``,
        and its ``weight``. The best single one is marked as ``selected``.
    response_names_ : tuple

    Examples
    --------
    >>> from skfda import FDataGrid
    >>> rng, t = np.random.default_rng(0), np.linspace(0, 1, 100)
    >>> height, place = rng.uniform(1, 2, 150), rng.uniform(0.1, 0.9, (150, 1))
    >>> X = FDataGrid(height[:, None] * np.exp(-(((t - place) / 0.03) ** 2)), t)
    >>> model = MultiKernelRegression().fit(X[:100], height[:100])
    >>> model.score(X[100:], height[100:]) > 0.99
    True
    """

    def _fit(self, samples: Samples) -> None:
        held_x, held = self._fit_machine(samples, self._responses.values, False)
        residuals, weights = self._machine.residuals, held.weights
        self._name_outliers(residuals, samples.weights.used[self._machine.held_out])
        self._held_out = held.values, held.values - residuals
        errors = np.average(residuals**2, axis=0, weights=weights)
        totals = samples.weights.mean(self._responses.centred**2)
        self.loo_error_ = self._per_response(errors)
        self.r2_ = self._per_response(1 - errors / np.where(totals > 0, totals, np.inf))
        rows, self._noise = _coarse(held_x, self._reader.covariates.is_level), []
        given = samples.weights.take(samples.weights.used[self._machine.held_out])
        for fitted, errors in zip(self._held_out[1].T, residuals.T, strict=True):
            model, scale = NoiseScale.fit(
                rows, fitted[:, None], weights * errors**2, given.units
            )
            self._noise.append((model, HeldOutSizes((errors / scale)[:, None], given)))

    def _means(self, x: Input) -> Floats:
        return self._outputs(self._reader(x))

    def _limits(self, x: Input, level: float) -> tuple[Floats, Floats]:
        means = self._outputs(measured := self._reader(x))
        rows = _coarse(measured, self._reader.covariates.is_level)
        margins = np.empty_like(means)
        for k, (model, sizes) in enumerate(self._noise):
            scale = 1.0 if model is None else model(rows, means[:, [k]])
            margins[:, k] = sizes.margins(level) * scale
        if draws := [
            self._outputs(completed) for completed in self._reader.completions(x)
        ]:
            variances = np.mean((draws - means) ** 2, axis=0)
            margins = np.sqrt(margins**2 + ndtri((1 + level) / 2) ** 2 * variances)
        return means - margins, means + margins

    def summary(self) -> Summary:
        """Return a report of the fit, which prints as text and shows as HTML."""
        check_is_fitted(self)
        rows = {"Held-out RMSE": np.sqrt(self.loo_error_), "Held-out R²": self.r2_}
        return Summary(
            type(self).__name__, self._sections(self._missing, self._fit_section(rows))
        )

    @property
    def _output_names(self) -> list[str]:
        return with_defaults(self.response_names_, "y")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class MultiKernelClassifier(MultiKernel, CurveClassifier):
    """Predict classes that depend on curves in no known way, with nothing to tune.

    It is :class:`MultiKernelRegression` on the classes' indicators. Their predictions
    become probabilities by a softmax, whose temperature is fitted to held-out samples.

    Parameters
    ----------
    n_jobs, guesses
        As in :class:`MultiKernelRegression`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    loo_error_ : float
        The log loss of held-out samples.
    variable_weights_, selection_results_
        As in :class:`MultiKernelRegression`.

    Examples
    --------
    >>> from skfda import FDataGrid
    >>> rng, t = np.random.default_rng(0), np.linspace(0, 1, 100)
    >>> speed = rng.choice([20, 30], 100)
    >>> X = FDataGrid(np.sin(speed[:, None] * t + rng.uniform(0, 7, (100, 1))), t)
    >>> MultiKernelClassifier().fit(X[:30], speed[:30]).score(X[30:], speed[30:])
    1.0
    """

    def _fit(self, samples: Samples) -> None:
        values = self._responses.values
        _, held = self._fit_machine(samples, values, True)
        scores = held.values - self._machine.residuals
        # Platt's (1999) targets keep it finite where no held-out sample is wrong.
        doubt = 1 / (len(np.unique(held.units)) + len(self.classes_))
        targets = held.values * (1 - doubt * len(self.classes_)) + doubt

        def loss(log_sharpness: float, targets: Floats = targets) -> float:
            logs = log_softmax(np.exp(log_sharpness) * scores, axis=1)
            return float(
                np.average(-np.sum(targets * logs, axis=1), weights=held.weights)
            )

        log_sharpness = minimize_scalar(
            loss, bounds=(-5, 10), options={"xatol": 1e-6}
        ).x
        self._sharpness = np.exp(log_sharpness)
        self.loo_error_ = loss(log_sharpness, held.values)
        self._held_out = held.values, softmax(self._sharpness * scores, axis=1)
        is_right = scores.argmax(axis=1) == held.values.argmax(axis=1)
        self._accuracy = np.average(is_right, weights=held.weights)

    def _scores(self, X: Any) -> Floats:
        return self._sharpness * super()._outputs(self._reader(read_predictors(X)))

    def summary(self) -> Summary:
        """Return a report of the fit, which prints as text and shows as HTML."""
        check_is_fitted(self)
        fit = {
            "Held-out log loss": f"{self.loo_error_:.4g}",
            "Held-out accuracy": f"{self._accuracy:.4g}",
        }
        return Summary(type(self).__name__, self._sections(self._lines, fit))

    def _outputs(self, x: Measured) -> Floats:
        return np.asarray(softmax(self._sharpness * super()._outputs(x), axis=1))

    @property
    def _output_names(self) -> list[str]:
        return list(map(str, self.classes_))


def _coarse(x: Measured, is_level: Bools) -> NoisePredictors:
    """Return a few values of each variable."""
    variables = (values for curves in x.curves for values in np.moveaxis(curves, 2, 0))
    parts = [values[:, :: -(-values.shape[1] // 32)] for values in variables]
    parts += list(x.scalars.T[~is_level, :, None])
    widths = [part.shape[1] for part in parts]
    return NoisePredictors(
        np.hstack(parts), np.arange(len(parts)).repeat(widths), x.scalars[:, is_level]
    )
