"""Ways to look at curves: their values, slopes, bends and local shapes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.signal import savgol_filter

from .._core.scaling import Scaler, reciprocal
from .._core.typing import Floats, Ints
from .filters import FilterBank

# Savitzky-Golay windows, as shares of the domain: half a decade apart.
_NARROW, _WIDE = 0.03, 0.1
_ROUNDING = 1e-10  # Of a view of curves with a variance of 1.


def _derivative(values: Floats, order: int, share: float) -> Floats:
    n_points = values.shape[1]
    if n_points < 3:
        return np.diff(values, axis=1, append=values[:, -1:])
    window = min(max(int(share * n_points) | 1, 5), n_points - 1 | 1)
    return np.asarray(
        savgol_filter(values, window - 2 * (window > n_points), 2, order, axis=1)
    )


def _corrected(values: Floats, least: Floats, has_slope: bool) -> Floats:
    """The standard normal variate (Barnes, Dhanoa and Lister, 1989), or its slope."""
    centred = values - values.mean(axis=1, keepdims=True)
    centred *= reciprocal(np.maximum(centred.std(axis=1, keepdims=True), least))
    return _derivative(centred, 1, _NARROW) if has_slope else centred


def _transform(name: str, values: Floats, thinning: int) -> Callable[[Floats], Floats]:
    if name in _CORRECTED:
        # A flatter curve, such as a dry day's rain, has less than one usual deviation.
        least = np.sqrt(values.var(axis=1).mean(axis=0) / values.shape[1]).round(12)
        return partial(_corrected, least=least, has_slope=name == _CORRECTED[1])
    return _TRANSFORMS.get(name) or FilterBank.fit(values, name == ROUGH, thinning)


_TRANSFORMS: dict[str, Callable[[Floats], Floats]] = {
    "values": np.asarray,
    "slope": partial(_derivative, order=1, share=_NARROW),
    "smoothed slope": partial(_derivative, order=1, share=_WIDE),
    "curvature": partial(_derivative, order=2, share=_NARROW),
}
_CORRECTED = "scatter-corrected", "scatter-corrected slope"
ROUGH, SMOOTH = "local shapes", "local levels"
VIEWS = *_TRANSFORMS, *_CORRECTED, ROUGH, SMOOTH


@dataclass(frozen=True, eq=False)
class Measured:
    """Predictors as arrays."""

    curves: Sequence[Floats]  # For each column, (samples, even points, variables).
    scalars: Floats  # (samples, columns)

    def __len__(self) -> int:
        return len(self.scalars)

    def take(self, samples: Ints | slice) -> Self:
        return type(self)(
            [column[samples] for column in self.curves], self.scalars[samples]
        )


@dataclass(frozen=True, eq=False)
class _OfColumn:
    """One view of one column of curves, in which each variable has a variance of 1."""

    standard: Scaler  # Of the values, for each variable.
    transform: Callable[[Floats], Floats]
    tails: Scaler | None  # Beyond its spread, a feature grows only as a logarithm.
    scaler: Scaler

    @classmethod
    def fit(cls, name: str, values: Floats, weights: Floats, thinning: int) -> Self:
        _, n_points, n_variables = values.shape
        flat, each = values.reshape(-1, n_variables), np.arange(n_variables)
        standard = Scaler.fit(flat, each, weights.repeat(n_points))
        transform = _transform(name, standard(values), thinning)
        view, tails = transform(standard(values)), None
        if name == ROUGH:  # A spike in a few curves would decide their distances.
            low, middle, high = np.quantile(view, [0.25, 0.5, 0.75], axis=0)
            tails = Scaler(
                middle, np.maximum(high - low, view.std(axis=0) / 10).round(10)
            )
            view = np.arcsinh(tails(view))
        means = np.tensordot(weights / weights.sum(), view, 1)
        variances = np.tensordot(weights / weights.sum(), (view - means) ** 2, 1)
        if name not in (ROUGH, SMOOTH):
            sizes = np.sqrt(variances.sum(axis=0))
        else:  # Pooled outputs have no common unit.
            varies = variances > _ROUNDING**2
            sizes = np.sqrt(variances * varies * varies.sum(axis=0))
        return cls(
            standard, transform, tails, Scaler(means, sizes * (sizes > _ROUNDING))
        )

    def __call__(self, values: Floats) -> Floats:
        view = self.transform(self.standard(values))
        view = view if self.tails is None else np.arcsinh(self.tails(view))
        return self.scaler(view).reshape(len(values), -1)


@dataclass(frozen=True, eq=False)
class View:
    """Turns predictors into rows with a total variance of 1. Scalars come last."""

    name: str
    columns: Sequence[_OfColumn]
    scalars: Scaler
    variables: Ints  # That of each feature.
    gains: Floats  # Of each variable.

    @classmethod
    def fit(
        cls, name: str, x: Measured, factors: Ints, weights: Floats, thinning: int = 1
    ) -> Self:
        """`factors` has the variable, from 0, of each scalar column, and `thinning`
        divides the number of filters.
        """
        columns = [
            _OfColumn.fit(name, values, weights, thinning) for values in x.curves
        ]
        variables, first = [], 0
        for column in columns:
            n_features, n_variables = column.scaler.means.shape
            variables.append(first + np.tile(np.arange(n_variables), n_features))
            first += n_variables
        every = np.concatenate([*variables, first + factors])
        scalars = Scaler.fit(x.scalars, factors, weights)
        return cls(name, columns, scalars, every, np.empty(0)).weighted(
            np.ones(every.max() + 1)
        )

    def weighted(self, relevance: Floats) -> Self:
        """Return the view in which the variables' variances are in this proportion."""
        return replace(self, gains=np.sqrt(relevance / relevance.sum()))

    def __call__(self, x: Measured) -> Floats:
        parts = [
            column(values)
            for column, values in zip(self.columns, x.curves, strict=True)
        ]
        rows = np.hstack([*parts, self.scalars(x.scalars)])
        rows *= self.gains[self.variables]
        return rows
