"""From the user's rows to the series that EM sees."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._core.memory import require_memory
from .._core.typing import Floats
from .._core.weights import weighted_mean
from .column_map import ColumnMap
from .holes import Holes, with_stand_ins
from .inputs import RowReader, TimeRows
from .parameters import Parameters
from .state_space import Timeline

# Curves get a component for every ten rows, or for every three up to a dozen.
_COMPONENT_RULES = (10, 40), (3, 12)
# "auto" estimates a full Ω given this many spare rows for each response.
_ROWS_PER_RESPONSE = 2


@dataclass(frozen=True)
class Preparation:
    """The estimator's parameters that shape the series."""

    model: type[Parameters]
    fit_intercept: bool
    scale: bool
    noise_covariance: str
    x_components: int | str
    y_components: int | str
    least_components: int


@dataclass(frozen=True)
class FactorMaps:
    """Maps of the two factors from the model's columns to the user's, and back.

    Times `unit` squared, the drift and the prior are the covariances of the user's
    states with scaling off, and of the standardised ones with it on.
    """

    constant: Floats
    constant_inverse: Floats
    varying: Floats
    varying_inverse: Floats
    unit: float


@dataclass(frozen=True)
class Baseline:
    """The responses' least-squares fit on the extra regressors. It is taken out, so
    that the size of those effects changes nothing else.
    """

    means: tuple[Floats, Floats, Floats]  # Of x, y and exog.
    sizes: tuple[Floats, Floats]  # The root mean squares of x and exog.
    to_exog: Floats
    has_intercept: bool
    coef: Floats

    @classmethod
    def fit(cls, data: TimeRows, reader: RowReader, intercept: bool) -> Self:
        _require_rows(data.n_observed, 3 + intercept, "any fit", "Give more rows.")
        if np.isnan(data.y).all(axis=0).any():
            raise ValueError("A column of y has no value in these rows. Leave it out.")
        raw = _observed(data, intercept)
        require_memory(
            10.0 * max(part.shape[1] for part in raw) ** 2,
            "A fit with this many columns",
            "Reduce them first, with PCA for example.",
        )
        ones = np.ones(data.n_observed)
        x_mean, y_mean, exog_mean = (
            weighted_mean(part, ones) * intercept for part in raw
        )
        exog, to_exog = raw[2] - exog_mean, np.empty((0, 0))
        if reader.exog is not None:
            scaling = ColumnMap.of(exog, raw[2], reader.exog.blocks, scale=True)
            to_exog = scaling.whitened(exog).forward
        exog = _with_ones(exog @ to_exog, intercept)
        _require_rows(
            len(exog),
            exog.shape[1] + 3,
            "these extra regressors",
            "Give exog fewer columns.",
        )
        coef = np.asarray(np.linalg.lstsq(exog, raw[1] - y_mean)[0], dtype=np.float64)
        x_size, exog_size = (np.sqrt(np.mean(part**2, axis=0)) for part in raw[::2])
        means = x_mean, y_mean, exog_mean
        return cls(means, (x_size, exog_size), to_exog, intercept, coef)

    def regressors(self, exog: Floats) -> Floats:
        """Return the standardised extra regressors, and last the constant."""
        return _with_ones((exog - self.means[2]) @ self.to_exog, self.has_intercept)

    def extras(self, exog: Floats) -> Floats:
        """Return the effects of the extra regressors, without the responses' mean."""
        return (
            (exog - self.means[2]) @ self.to_exog @ self.coef[: self.to_exog.shape[1]]
        )

    def less_extras(self, data: TimeRows) -> Floats:
        return data.y - self.extras(data.exog)

    @staticmethod
    def constant_x() -> ValueError:
        return ValueError(
            "X is constant over the observed rows. Give a predictor that varies."
        )


def _observed(data: TimeRows, intercept: bool) -> tuple[Floats, Floats, Floats]:
    """Return the rows with any y, which has stand-ins for its holes."""
    observed = data.is_observed
    x, y, exog = data.x[observed], data.y[observed], data.exog[observed]
    return x, with_stand_ins(y, _with_ones(exog, intercept)), exog


@dataclass(frozen=True)
class Conditioning:
    """Centres and scales rows as the training rows were.

    `shift` is the standardised predictor at the mean of X, and `origin` names the
    choice that gave it.
    """

    model: type[Parameters]
    x: ColumnMap
    y: ColumnMap
    baseline: Baseline
    diagonal: bool
    origin: str
    shift: Floats

    @classmethod
    def fit(cls, data: TimeRows, reader: RowReader, options: Preparation) -> Self:
        baseline = Baseline.fit(data, reader, options.fit_intercept)
        raw, n = _observed(data, options.fit_intercept), data.n_observed
        missing = np.isnan(data.y[data.is_observed])
        x, exog = raw[0] - baseline.means[0], baseline.regressors(raw[2])
        y = raw[1] - baseline.means[1] - exog @ baseline.coef
        n_free = n - exog.shape[1]
        x_scaling = _scale_predictors(x, raw[0], y, reader, options, n_free)
        _require_rows(
            n,
            x_scaling.size + exog.shape[1] + 2,
            f"{x_scaling.size} or more predictors",
            "Give more rows, or fewer predictors (for curves, a lower x_components).",
        )
        x = x @ x_scaling.forward
        y = with_stand_ins(np.where(missing, np.nan, y), x)
        y_scaling, diagonal = _scale_responses(y, raw[1], x, reader, options, n_free)
        return cls(
            options.model,
            x_scaling,
            y_scaling,
            baseline,
            diagonal,
            "mean" if options.fit_intercept else "zero",
            np.zeros(x_scaling.size),
        )

    @property
    def factor_maps(self) -> FactorMaps:
        x, y = self.x, self.y
        beta = x.forward, x.backward, 1 / x.unit
        constant, varying = self.model.sides(beta, (y.backward.T, y.forward.T, y.unit))
        return FactorMaps(constant[0], constant[1], *varying)

    def at_origins(self, origin: str) -> list[Self]:
        """Return a variant for each origin of X that the user's choice leaves open.

        A coefficient that drifts moves the level of y too, except at the origin. "auto"
        leaves zero out, as no forecast may depend on where a scale has it.
        """
        x = self.x
        if not self.baseline.has_intercept:
            return [self]
        with_constant = replace(
            x,
            forward=np.pad(x.forward, ((0, 0), (0, 1))),
            backward=np.pad(x.backward, ((0, 1), (0, 0))),
        )
        variants = {
            "mean": self,
            "zero": replace(
                self, origin="zero", shift=self.baseline.means[0] @ x.forward
            ),
            "free": replace(
                self, origin="free", x=with_constant, shift=np.append(self.shift, 1.0)
            ),
        }
        names = ["mean", "free"] if origin == "auto" else [origin]
        return [variants[name] for name in names]

    def regressors(self, data: TimeRows) -> tuple[Floats, Floats]:
        """Return the standardised predictors and extra regressors."""
        x = (data.x - self.baseline.means[0]) @ self.x.forward + self.shift
        return x, self.baseline.regressors(data.exog)

    def timeline(self, data: TimeRows) -> Timeline:
        x, exog = self.regressors(data)
        observed = data.is_observed
        y = data.y - self.baseline.means[1] - exog @ self.baseline.coef
        holes = Holes.fill(y, self.y)
        y[~observed] = 0
        return Timeline(x, y @ self.y.forward, exog, observed, holes)

    def responses(self, y: Floats, exog: Floats) -> Floats:
        """Return standardised responses in the user's units."""
        return y @ self.y.backward + exog @ self.baseline.coef + self.baseline.means[1]


def _with_ones(exog: Floats, intercept: bool) -> Floats:
    return np.column_stack([exog, np.ones(len(exog))]) if intercept else exog


def _require_rows(n_rows: int, needed: int, job: str, cure: str) -> None:
    if n_rows < needed:
        raise ValueError(
            f"Too few rows: y is observed in {n_rows} (n_samples={n_rows}), and at "
            f"least {needed} are needed for {job}. {cure}"
        )


def _n_components(asked: int | str, least: int, n_free: int) -> int:
    if isinstance(asked, str):
        counts = (min(round(n_free / rows), most) for rows, most in _COMPONENT_RULES)
        return max(least, *counts)
    return asked


def _n_useful(scores: Floats, y: Floats) -> int:
    """Return how many leading components a static regression needs, by BIC.

    It is at least a third of them, for effects that average to zero over time.
    """
    n, counts = len(y), np.arange(1, scores.shape[1] + 1)
    explained = np.cumsum(np.square(scores.T @ y).sum(axis=1)) / n
    left = np.maximum(1 - explained / max(np.sum(y**2), 1e-300), 1e-12)
    bic = n * np.log(left) + counts * np.log(n)
    return int(max(counts[bic.argmin()], np.ceil(counts[-1] / 3)))


def _scale_predictors(
    x: Floats,
    raw: Floats,
    y: Floats,
    reader: RowReader,
    options: Preparation,
    n_free: int,
) -> ColumnMap:
    # Any linear map of its own side leaves the constant factor's model as it is.
    any_map = options.model.sides(True, False)[0]
    curves = ColumnMap.of(x, raw, reader.x.domains, options.scale)
    scalars = [reader.x.scalars] if reader.x.scalars.names else []
    numbers = ColumnMap.of(x, raw, scalars, options.scale or any_map)
    if not (curves.size or numbers.size):
        raise Baseline.constant_x()
    count = _n_components(options.x_components, options.least_components, n_free)
    if numbers.size + 2 > n_free:
        numbers = numbers.leading(x, count, any_map)
    # The prior shrinks a varying factor, but nothing shrinks a constant one.
    if curves.size and any_map and options.x_components == "auto":
        scores = x @ curves.leading(x, count, whiten=True).forward
        y = y @ ColumnMap.of(y, y, reader.y.blocks, options.scale).forward
        count = max(_n_useful(scores, y), options.least_components)
    both = curves.leading(x, count, any_map).beside(numbers)
    return both.whitened(x) if any_map and numbers.size else both


def _scale_responses(
    y: Floats,
    raw: Floats,
    x: Floats,
    reader: RowReader,
    options: Preparation,
    n_free: int,
) -> tuple[ColumnMap, bool]:
    """Return the scaling of the responses, and whether Ω is diagonal."""
    any_map = options.model.sides(False, True)[0]
    curves = ColumnMap.of(y, raw, reader.y.domains, options.scale)
    scalars = [reader.y.scalars] if reader.y.scalars.names else []
    numbers = ColumnMap.of(y, raw, scalars, options.scale or any_map)
    if not (curves.size or numbers.size):
        raise ValueError(
            "y is constant, or fully explained by exog, so X has nothing to explain. "
            "Give a response that varies."
        )
    count = _n_components(options.y_components, options.least_components, n_free)
    numbers = numbers.by_misfit(y, x) if options.scale else numbers
    scaling = curves.leading(y, count, whiten=True).beside(numbers)
    n_spare = n_free - x.shape[1]
    if options.noise_covariance == "full":
        _require_rows(
            len(y),
            len(y) - n_spare + scaling.size + 1,
            f"the full noise covariance of {scaling.size} responses",
            "Use noise_covariance='diagonal' or 'auto'.",
        )
    elif (
        options.noise_covariance == "diagonal"
        or n_spare < _ROWS_PER_RESPONSE * scaling.size + options.model.extra_rows
    ):
        return scaling, True
    return scaling.independent(y), False
