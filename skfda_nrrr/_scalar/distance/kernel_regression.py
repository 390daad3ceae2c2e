"""Nadaraya-Watson regression with a bandwidth chosen by leave-one-out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from skfda.misc import kernels

from ..._core.parameters import read_candidates
from ..._core.typing import Floats
from ..._data.inputs import Input
from ..._data.samples import Samples
from ..._guesses.screening import GuessSetting
from ..._stats.held_out import HeldOutSizes
from ..base import Responses
from ..tuning import last_best, search_log_scale
from .base import ROUNDING, DistanceRegressor

Kernel = Callable[[Floats], Floats]

_BLOCK_FLOATS = 2**16  # A block of weights stays in the processor's cache.
_LEAST_LOG = -300.0  # Smaller weights count for nothing, and underflow is slow.
_BANDWIDTHS_PER_DECADE = 8
_BANDWIDTH_TOLERANCE = 1e-3
# The search starts at these shares of the usual nearest distance and of the largest.
_NARROWEST, _WIDEST = 0.02, 10.0


@dataclass(eq=False, repr=False)
class KernelRegressionCV(DistanceRegressor):
    """Predict by averaging the training responses, with weights K(distance / h).

    A curve beyond the kernel's reach from every training curve gets the response of
    the nearest one, which is where the average tends as a curve moves away.

    Parameters
    ----------
    {metric}
    kernel : callable, default=skfda.misc.kernels.normal
        K: one of ``skfda.misc.kernels``, or any function of an array that gives
        weights that are not negative.
    bandwidth : float, sequence of float or "auto", default="auto"
        h, in the units of the distance, or candidates for it. The leave-one-out error
        chooses.
    {guesses}

    Attributes
    ----------
    bandwidth_ : float
    df_ : float
        The trace of the hat matrix.
    r2_, sse_ : float
        R² and the weighted sum of squared residuals. Each sample is in its own average,
        so these flatter a narrow kernel.
    loo_error_ : float
        The mean squared leave-one-out error.
    fitted_values_, residuals_ : ndarray of shape (n_samples,)
    selection_results_ : DataFrame
        ``bandwidth``, ``loo``, ``score`` (the same) and ``selected`` for each
        candidate.
    response_names_ : tuple

    Notes
    -----
    If y has columns, each gets its own bandwidth, and the numbers above are arrays with
    an entry for each. The scalar columns of a DataFrame join the distance.

    Examples
    --------
    >>> import numpy as np
    >>> from skfda import FDataGrid
    >>> t, phases = np.linspace(0, 1, 50), np.linspace(0, 3, 61)
    >>> X = FDataGrid(np.sin(6 * t + phases[:, None]), t)
    >>> model = KernelRegressionCV().fit(X[::2], phases[::2])
    >>> model.predict(X[31]).round(2)
    array([1.55])
    """

    metric: Any = None
    kernel: Kernel = kernels.normal
    bandwidth: float | Sequence[float] | str = "auto"
    _: KW_ONLY
    guesses: GuessSetting = True

    def _fit(self, samples: Samples) -> None:
        bandwidths = read_candidates(
            self.bandwidth,
            "bandwidth",
            "a positive number",
            lambda h: (h > 0) & (h < 1e150),
        )
        if not callable(self.kernel):
            raise ValueError(
                f"kernel is {self.kernel!r}. Give a function, such as "
                "skfda.misc.kernels.epanechnikov."
            )
        distances, _ = self._fit_distances(samples, join=True)
        smoother = self._smoother = _Smoother(self.kernel, self._responses)
        search = _LeaveOneOut(smoother, distances)
        tables = [search.table(k, bandwidths) for k in range(len(self.response_names_))]
        chosen = [last_best(table["loo"].to_numpy()) for table in tables]
        best = [table.iloc[row] for table, row in zip(tables, chosen, strict=True)]
        self._bandwidths = [float(row["bandwidth"]) for row in best]
        # Nothing else could rebuild the hat matrix of a precomputed metric.
        self._matrix = distances if self._geometry is None else None

        self._record_selection(tables, ["loo"] * len(tables), chosen)
        fitted = smoother.predict(distances, self._bandwidths)
        df = [smoother.trace(distances, bandwidth) for bandwidth in self._bandwidths]
        weights = self._responses.weights
        held_out = smoother.predict(distances, self._bandwidths, True)
        residuals = (self._responses.values - held_out)[weights.used]
        self._name_outliers(residuals, weights.used)  # A narrow kernel fits any sample.
        self._record_fit(fitted, df, [row["loo"] for row in best])
        self._held_out = HeldOutSizes(residuals, weights.take(weights.used))
        self.bandwidth_ = self._per_response(self._bandwidths)

    def _means(self, x: Input) -> Floats:
        return self._in_batches(
            x, lambda distances, _: self._smoother.predict(distances, self._bandwidths)
        )

    def _limits(self, x: Input, level: float) -> tuple[Floats, Floats]:
        means, margins = self._means(x), self._held_out.margins(level)
        return means - margins, means + margins

    def _hat_matrix(self, response: int) -> Floats:
        distances = self.distances() if self._matrix is None else self._matrix
        blocks = self._smoother.shares(distances, self._bandwidths[response])
        return np.vstack([shares for _, shares in blocks])

    def _summary_model(self) -> dict[str, str]:
        kernel = getattr(self.kernel, "__name__", repr(self.kernel))
        return {"Metric": self._metric_name(), "Kernel": kernel}

    def _summary_rows(self) -> dict[str, Any]:
        return {"Bandwidth": self.bandwidth_} | super()._summary_rows()


@dataclass(frozen=True, eq=False)
class _Smoother:
    """Weighted averages of a sample's responses."""

    kernel: Kernel
    responses: Responses

    def blocks(
        self, distances: Floats, held_out: bool
    ) -> Iterator[tuple[slice, Floats]]:
        """Yield copies of a few rows, in which samples of no weight are infinitely far
        away. If `held_out`, so are the samples of each row's unit.
        """
        weights = self.responses.weights
        step = max(1, _BLOCK_FLOATS // distances.shape[1])
        for start in range(0, len(distances), step):
            rows = slice(start, start + step)
            block = np.where(weights.values > 0, distances[rows], np.inf)
            if held_out:
                block[weights.fold_units[rows, None] == weights.fold_units] = np.inf
            yield rows, block

    def closeness(self, distances: Floats) -> Callable[[float], Floats]:
        """Return the kernel's values as a function of the bandwidth.

        They are right up to a factor in each row, and no row is all zero.
        """
        nearest = distances.min(axis=1, keepdims=True)
        if self.kernel is kernels.normal:
            # Relative to the nearest sample, the weights cannot all underflow.
            excess = (nearest - distances) * (nearest + distances) / 2

            def normal(bandwidth: float) -> Floats:
                with np.errstate(over="ignore"):
                    logs = excess * min(1 / bandwidth, 1e150) ** 2
                return np.exp(np.maximum(logs, _LEAST_LOG, out=logs), out=logs)

            return normal
        reachable = np.isfinite(distances)
        finite = np.where(reachable, distances, 0)

        def other(bandwidth: float) -> Floats:
            values = self._evaluate(finite / bandwidth) * reachable
            empty = values.max(axis=1) < np.exp(_LEAST_LOG)
            values[empty] = distances[empty] <= nearest[empty] * (1 + 1e-12)
            return values

        return other

    def _evaluate(self, ratios: Floats) -> Floats:
        if self.kernel is kernels.cosine:  # scikit-fda's fails on arrays.
            return np.where(ratios < 1, np.cos(np.pi / 2 * ratios), 0)
        values = np.asarray(self.kernel(ratios), dtype=np.float64)
        if (
            values.shape != ratios.shape
            or not 0 <= values.min() <= values.max() < np.inf
        ):
            raise ValueError(
                "kernel must turn an array into as many weights, each finite and not "
                "negative. Use one of skfda.misc.kernels."
            )
        return values

    def shares(
        self, distances: Floats, bandwidth: float, held_out: bool = False
    ) -> Iterator[tuple[slice, Floats]]:
        """Yield each training sample's share in the averages of a few rows."""
        for rows, block in self.blocks(distances, held_out):
            weights = self.closeness(block)(bandwidth) * self.responses.weights.values
            yield rows, weights / weights.sum(axis=1, keepdims=True)

    def predict(
        self, distances: Floats, bandwidths: list[float], held_out: bool = False
    ) -> Floats:
        levels = self.responses.weights.mean(self.responses.values)
        centred = self.responses.centred
        predictions = np.empty((len(distances), len(bandwidths)))
        for response, bandwidth in enumerate(bandwidths):
            for rows, shares in self.shares(distances, bandwidth, held_out):
                predictions[rows, response] = shares @ centred[:, response]
        return levels + predictions

    def trace(self, distances: Floats, bandwidth: float) -> float:
        blocks = self.shares(distances, bandwidth)
        return float(sum(np.trace(shares[:, rows]) for rows, shares in blocks))


class _LeaveOneOut:
    """The leave-one-out errors of all responses, computed once for each bandwidth."""

    def __init__(self, smoother: _Smoother, distances: Floats) -> None:
        self.smoother, self.distances = smoother, distances
        self.known: dict[float, Floats] = {}

    def errors(self, bandwidths: Floats) -> Floats:
        """Return the (bandwidths, responses) mean squared errors."""
        responses = self.smoother.responses
        centred, weights = responses.centred, responses.weights.values
        weighted = weights[:, None] * centred
        new = {h: np.zeros(centred.shape[1]) for h in bandwidths if h not in self.known}
        for rows, block in self.smoother.blocks(self.distances, True) if new else ():
            closeness_at = self.smoother.closeness(block)
            for bandwidth, total in new.items():
                closeness = closeness_at(bandwidth)
                means = closeness @ weighted / (closeness @ weights)[:, None]
                total += weights[rows] @ (centred[rows] - means) ** 2
        self.known |= new
        return np.array([self.known[h] for h in bandwidths]) / weights.sum()

    def table(self, response: int, bandwidths: Floats | None) -> pd.DataFrame:
        """Return one response's errors at given bandwidths, or along a search."""
        if bandwidths is None:
            bandwidths = search_log_scale(
                lambda candidates: self.errors(candidates)[:, response],
                *self._range(),
                _BANDWIDTH_TOLERANCE,
                _BANDWIDTHS_PER_DECADE,
            )
        errors = self.errors(bandwidths)[:, response]
        return pd.DataFrame({"bandwidth": bandwidths, "loo": errors})

    def _range(self) -> tuple[float, float]:
        """Return bandwidths that give the nearest neighbour, and the plain mean."""
        used = self.smoother.responses.weights.used
        distances = self.distances[np.ix_(used, used)]
        largest = float(distances.max())
        if largest == 0:
            return _NARROWEST, _WIDEST
        distances[distances <= ROUNDING * largest] = largest
        return _NARROWEST * float(np.median(distances.min(axis=1))), _WIDEST * largest
