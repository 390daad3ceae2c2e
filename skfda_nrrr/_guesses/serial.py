"""How much each sample resembles the one before it, measured on residuals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special, stats

from .._core.scaling import Scaler
from .._core.spectrum import Spectrum
from .._core.typing import Floats, Ints
from .profiles import Profile
from .wild import LEVEL

# Below this, a 5% test that ignores it rejects at most 7.5% (Bradley, 1978).
_LEAST_CORRELATED = 0.1
_MOST_CORRELATED = 0.98
_LEAST_BLOCKS = 8
_LEAST_SAMPLES = 12
_NEIGHBOURING_ROWS = 1000  # Only a run of rows shows their order. This bounds the work.


@dataclass(frozen=True)
class SerialDependence:
    """The residuals' correlation at lag 1, and the factor by which all lags together
    raise the variance of a mean.
    """

    correlation: float
    inflation: float
    n_samples: int

    @classmethod
    def of(cls, residuals: Floats, steps: Ints | None = None) -> Self:
        """Measure (samples, ...) residuals, in their order or as sums at each of their
        steps in time. Dependence within chance counts as none.
        """
        rows = residuals.reshape(len(residuals), -1)
        if steps is not None and (np.diff(steps) <= 0).any():
            rows = pd.DataFrame(rows).groupby(steps).sum().to_numpy()
        n = len(rows)
        if n < _LEAST_SAMPLES or not (size := np.ptp(rows, axis=0).max(initial=0)):
            return cls.none(n)
        rows = np.subtract(rows, rows.mean(axis=0), order="C")
        rows /= size
        products = np.einsum("ij,ij->i", rows[1:], rows[:-1])
        total = np.vdot(rows, rows)
        first, error = products.sum() / total + 1 / n, np.linalg.norm(products) / total
        if first <= max(-special.ndtri(LEVEL) * error, _LEAST_CORRELATED):
            return cls.none(n)
        # A sample's correlation falls short by about this much.
        first = min(first + 3 * first / n, _MOST_CORRELATED)
        inflation = 1.0
        for lag in range(1, n // 4):
            correlation = np.vdot(rows[lag:], rows[:-lag]) / total
            if correlation <= error or lag > 200:
                break
            inflation += 2 * correlation
        return cls(float(first), max(inflation, (1 + first) / (1 - first)), n)

    @classmethod
    def none(cls, n_samples: int) -> Self:
        return cls(0.0, 1.0, n_samples)

    @property
    def effective_size(self) -> float:
        """How many independent samples would give as precise a mean."""
        return self.n_samples / self.inflation

    @property
    def block_length(self) -> int:
        """How many consecutive samples are nearly independent of the next so many."""
        if not self.correlation:
            return 1
        wanted = int(np.ceil(2 * self.inflation))
        return max(1, min(wanted, self.n_samples // _LEAST_BLOCKS))

    def blocks(self, steps: Ints) -> Ints:
        """Return the block of each sample, given its step in time."""
        return np.unique(steps, return_inverse=True)[1] // self.block_length

    def or_stronger(self, steps: Ints, *predictors: Floats) -> Self:
        """Take a tested predictor's if it is higher. A test is valid once either side
        is white, and noise can hide its own dependence.
        """
        found = (self.of(values, steps) for values in predictors)
        return max([self, *found], key=lambda serial: serial.correlation)

    def prewhitened(self, values: Floats, steps: Ints) -> Floats:
        """Take from (..., samples) values what the step before predicts (Cochrane and
        Orcutt, 1949). No block is long enough for a test between two series that drift.
        """
        codes = np.unique(steps, return_inverse=True)[1]
        rows = values.reshape(-1, len(codes)).T
        before = pd.DataFrame(rows).groupby(codes).mean().to_numpy()[codes - 1]
        white = rows - self.correlation * before
        white[codes == 0] = rows[codes == 0] * np.sqrt(1 - self.correlation**2)
        return np.ascontiguousarray(white.T).reshape(values.shape)

    def describe(self) -> str:
        if not self.correlation:
            return "none found"
        return (
            f"correlation {self.correlation:.2f} between neighbours; block length "
            f"{self.block_length}, effective sample size {self.effective_size:.0f}"
        )


def is_sorted(x: Profile, y: Profile) -> bool:
    """Tell whether the rows follow some measure of the response, and are otherwise in
    no order. Neighbours' errors are then alike, but the samples are no time series.
    """
    used = x.used[:_NEIGHBOURING_ROWS]
    if len(used) < _LEAST_SAMPLES or (key := _sorting_key(y, used)) is None:
        return False
    levels = [codes[used, None] == np.unique(codes) for codes in x.factors]
    known = Spectrum.of(np.hstack([key, *levels]).T).vectors
    ones = np.ones(len(used))
    rows = np.hstack(
        [Scaler.fit(o.bins[used], o.variables, ones)(o.bins[used]) for o in (x, y)]
    )
    rest = rows - known.T @ (known @ rows)
    return not SerialDependence.of(rest.round(9)).correlation


def _sorting_key(y: Profile, used: np.ndarray) -> Floats | None:
    """Return functions of a measure that rises or falls with the rows, if any does."""
    bins = y.bins[used]
    starts = np.flatnonzero(np.append(True, np.diff(bins, axis=0).any(axis=1)))
    if len(starts) <= len(used) / 2:  # Classes or counts.
        codes = np.unique(bins, axis=0, return_inverse=True)[1].reshape(-1, 1)
        is_by_value = np.bincount(codes[starts, 0]).max() <= 2
        return 1.0 * (codes == np.unique(codes)) if is_by_value else None
    keys = []
    for table in y.tables:
        values = np.ascontiguousarray(table.values[used].mT)
        seen = ~np.isnan(values)
        counts = np.maximum(seen.sum(axis=2), 1)
        means = values.sum(axis=2, where=seen) / counts
        squares = np.sum((values - means[..., None]) ** 2, axis=2, where=seen)
        ends = (
            np.nan_to_num(extreme.reduce(values, axis=2))
            for extreme in (np.fmax, np.fmin)
        )
        keys += [means, *ends, np.sqrt(squares / counts)]
    keys_of_curves = np.hstack(keys)
    rows = np.arange(len(used)) - (len(used) - 1) / 2
    trends = np.abs(rows @ stats.rankdata(keys_of_curves, axis=0)) / (rows @ rows)
    keys += [
        np.nan_to_num(table.values[used].reshape(len(used), -1)) for table in y.tables
    ]
    signs = np.sign(np.diff(every := np.hstack(keys), axis=0))
    # A series steps up about as often as down (Moore and Wallis, 1943).
    shares = np.abs(signs.sum(axis=0)) / len(signs)
    if trends.max() <= _MOST_CORRELATED and shares.max() <= 0.5:
        return None
    key = every[:, shares.argmax() if shares.max() > 0.5 else trends.argmax()]
    return np.column_stack([np.vander(stats.zscore(key), 4), rows / len(rows)])
