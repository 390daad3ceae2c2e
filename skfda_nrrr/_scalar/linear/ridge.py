"""Ridge regression with unpenalised terms, for every penalty from one decomposition.

A roughness penalty and a ridge on principal coordinates are both of this form.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._core.typing import Bools, Floats
from ..._core.weights import Weights
from ..tuning import last_best, search_log_scale
from .left_out import left_out_residuals

CRITERIA = ("reml", "gcv", "loo")
# A rougher prior replaces the smooth one if it is 20 times as likely.
ROUGHER_MARGIN = 3.0
OVERRULING_DEVIANCE = 12.0

# Standard columns vary by less than this in a direction that the data do not have.
NEGLIGIBLE = 1e-7
# The automatic search reaches this factor beyond the squared singular values.
_MARGIN = 1e6
_ALPHA_TOLERANCE = 1e-7
_MOST_FLOATS = 2**22  # In one array of leave-one-out errors.


@dataclass(frozen=True, eq=False)
class Unseen:
    """The penalised directions that the data do not have, and so leave to the prior.

    With many variables they are nearly all, so their matrix is never formed.
    """

    penalised: Any
    free_directions: Floats
    overlap: Floats
    seen: Floats  # Orthonormal rows.

    def of(self, rows: Floats) -> Floats:
        """Return the rows' products with a root of the prior's covariance there."""
        if len(self.seen) == self.seen.shape[1]:
            return rows[:, :0]
        own = rows @ self.penalised - rows @ self.free_directions @ self.overlap
        return own - own @ self.seen.T @ self.seen


@dataclass(frozen=True, eq=False)
class LinearFit:
    """One response's fit on standard columns.

    The coefficients are `directions` times uncorrelated estimates, each with a
    standard error in units of the noise at weight 1.
    """

    level: float  # The prediction at the columns' means.
    coef: Floats
    directions: Floats  # (columns, estimates)
    sampling_errors: Floats
    posterior_errors: Floats  # These also cover the bias that the penalty causes.
    hat_errors: Floats  # The same at the fit's own penalty alone.
    unseen: Unseen
    prior_error: float  # That of each unseen direction.
    total_weight: float
    df: float
    residual_df: float
    unit_noise: float  # The standard deviation of an error of weight 1.
    held_out: Floats  # Each sample's residual when it is left out.
    noise: float  # That of an error of average weight.
    serial: float = 0.0  # The errors' correlation at lag 1, if the predictors have one.
    # A root of the covariance from the penalty's own error.
    doubt: Floats | None = None

    def predict(self, rows: Floats) -> Floats:
        return self.level + rows @ self.coef

    def error_root(self, rows: Floats, bayesian: bool = True) -> Floats:
        """Return R such that the covariance of rows @ coef is R R'."""
        errors = self.posterior_errors if bayesian else self.sampling_errors
        parts = [rows @ self.directions * (self.unit_noise * errors)]
        if bayesian:
            parts.append(self.unseen.of(rows) * (self.unit_noise * self.prior_error))
            parts += [] if self.doubt is None else [rows @ self.doubt]
        return np.hstack(parts)

    def standard_errors(self, rows: Floats) -> Floats:
        """Return the standard errors of the predicted means."""
        spread = np.linalg.norm(self.error_root(rows), axis=1)
        return np.hypot(spread, self.unit_noise / np.sqrt(self.total_weight))

    def hat_matrix(self, rows: Floats, weights: Floats) -> Floats:
        """Return the map from the training responses to their fitted values."""
        root = rows @ (self.directions * self.hat_errors)
        hat = root @ root.T
        hat += 1 / self.total_weight
        hat *= weights
        return hat


class RidgePath:
    """Minimises Σ w (y - mean - rows (free a + penalised b))² + alpha |b|².

    `rows` are standard columns; `free` and `penalised` map coefficients onto them, and
    may be sparse.
    """

    def __init__(
        self, rows: Floats, free: Any, penalised: Any, sample_weights: Weights
    ) -> None:
        self.weights, self.size = sample_weights, sample_weights.size
        self.used = sample_weights.values > 0
        weights = sample_weights.values[self.used]
        self.roots, self.total_weight = np.sqrt(weights), float(weights.sum())
        self.repeats = sample_weights.pooled[self.used] / weights
        weighted = self.roots[:, None] * rows[self.used]
        least = NEGLIGIBLE * np.sqrt(self.total_weight)

        left, sizes, right = np.linalg.svd(weighted @ free, full_matrices=False)
        seen = sizes > least
        self.free_vectors = left[:, seen]
        self.free_directions = free @ right[seen].T / sizes[seen]
        self.n_free = 1 + int(seen.sum())
        self.ones = self.roots / np.sqrt(self.total_weight)

        block = weighted @ penalised
        overlap = self.free_vectors.T @ block
        block -= self.free_vectors @ overlap
        left, sizes, right = np.linalg.svd(block, full_matrices=False)
        directions = penalised @ right.T
        lengths = np.linalg.norm(directions, axis=0)
        seen = np.flatnonzero(sizes > least * lengths)[: self.size - self.n_free]
        self.vectors, self.eigenvalues, right = (
            left[:, seen],
            sizes[seen] ** 2,
            right[seen],
        )
        self.directions = directions[:, seen] - self.free_directions @ (
            overlap @ right.T
        )
        self.unseen = Unseen(penalised, self.free_directions, overlap, right)

    def left_out(self, residuals: Floats, vectors: Floats, kept: Floats) -> Floats:
        """Leave each unit out of fits that keep shares of some further vectors."""
        vectors = np.column_stack([self.ones, self.free_vectors, vectors])
        kept = np.pad(kept, [(0, 0), (self.n_free, 0)], constant_values=1)
        labels = self.weights.labels
        units = None if labels is None else labels[self.used]
        return left_out_residuals(residuals, vectors, kept, self.repeats, units)

    @cached_property
    def is_predictable(self) -> Bools:
        leverages = self.ones**2 + np.sum(self.free_vectors**2, axis=1)
        return 1 - self.repeats * leverages > 1e-10


class ResponsePath:
    """The fits of one response along a ridge path."""

    def __init__(self, path: RidgePath, y: Floats) -> None:
        self.path, self.level = path, float(path.weights.mean(y))
        centred = path.roots * (y[path.used] - self.level)
        self.free_effects = path.free_vectors.T @ centred
        self.free_residuals = centred - path.free_vectors @ self.free_effects
        self.effects = path.vectors.T @ self.free_residuals
        self.least_residuals = self.free_residuals - path.vectors @ self.effects
        # An exact fit leaves rounding errors, which must not decide between fits.
        self.floor = max(1e-24 * float(centred @ centred), 1e-300)
        self.least_sse = float(self.least_residuals @ self.least_residuals)

    def shrinkage(self, alphas: Floats) -> Floats:
        """Return the (alphas, directions) shares of the effects that are not fitted."""
        with np.errstate(divide="ignore"):
            return 1 / (1 + self.path.eigenvalues / alphas[:, None])

    def residual_df(self, alphas: Floats) -> Floats:
        path = self.path
        spare = path.size - path.n_free - len(path.eigenvalues)
        return spare + self.shrinkage(alphas).sum(axis=1)

    def sse(self, alphas: Floats) -> Floats:
        return self.least_sse + self.shrinkage(alphas) ** 2 @ self.effects**2

    def score(self, criterion: str, alphas: Floats) -> Floats:
        """Return a criterion at each penalty: lower is better, infinite is no fit."""
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = getattr(self, f"_{criterion}")(alphas)
        return np.where(np.isnan(scores), np.inf, scores)

    def _gcv(self, alphas: Floats) -> Floats:
        mean_square = (self.sse(alphas) + self.floor) / self.path.total_weight
        return mean_square * (self.path.size / self.residual_df(alphas)) ** 2

    def _reml(self, alphas: Floats) -> Floats:
        path, shrinkage = self.path, self.shrinkage(alphas)
        n_contrasts = path.size - path.n_free
        penalised_sse = self.least_sse + shrinkage @ self.effects**2 + self.floor
        variance = penalised_sse / n_contrasts * path.size / path.total_weight
        deviance = n_contrasts * (1 + np.log(2 * np.pi * variance))
        return (deviance - np.log(shrinkage).sum(axis=1) + np.log(path.size)) / 2

    def _loo(self, alphas: Floats) -> Floats:
        n_parts = 1 + len(alphas) * len(self.path.roots) // _MOST_FLOATS
        parts = np.array_split(alphas, n_parts)
        return np.concatenate([self.mean_square(self.left_out(part)) for part in parts])

    def left_out(self, alphas: Floats) -> Floats:
        """Return the (alphas, samples) weighted residuals of left-out samples."""
        shrinkage, vectors = self.shrinkage(alphas), self.path.vectors
        residuals = self.least_residuals + (shrinkage * self.effects) @ vectors.T
        return self.path.left_out(residuals, vectors, 1 - shrinkage)

    def mean_square(self, left_out: Floats) -> Floats:
        # The only sample of a category has no prediction once it is left out.
        kept = self.path.is_predictable
        errors = np.sum(left_out[:, kept] ** 2, axis=1)
        return (errors + self.floor) / (self.path.roots[kept] ** 2).sum()

    def candidates(self, criterion: str) -> Floats:
        """Return penalties from next to none up to infinity, with the best one."""
        eigenvalues = self.path.eigenvalues
        if not len(eigenvalues):
            return np.array([np.inf])
        low, high = eigenvalues.min() / _MARGIN, eigenvalues.max() * _MARGIN
        alphas = search_log_scale(
            lambda alphas: self.score(criterion, alphas), low, high, _ALPHA_TOLERANCE
        )
        alphas = np.append(alphas, np.inf)
        # Near interpolation every criterion is 0 / 0, and says nothing of new data.
        return alphas[self.residual_df(alphas) >= 1]

    def best(self, criterion: str, alphas: Floats) -> float:
        """Return the best of some sorted penalties: the largest, if several tie."""
        return float(alphas[last_best(self.score(criterion, alphas))])

    def doubts_reml(self, alphas: Floats) -> bool:
        scores = self.score("gcv", alphas)
        own, best = last_best(self.score("reml", alphas)), last_best(scores)
        size, df = self.path.size, self.path.size - self.residual_df(alphas)[best]
        if own == best:
            return False
        left_out = self.score("loo", alphas[[own, best]])
        ratio = min(scores[own] / scores[best], left_out[0] / left_out[1])
        return bool(gcv_overrules(ratio, df, size))

    def table(self, alphas: Floats) -> dict[str, Floats]:
        """Return the degrees of freedom and every criterion at each penalty."""
        columns = {"alpha": alphas, "df": self.path.size - self.residual_df(alphas)}
        return columns | {name: self.score(name, alphas) for name in CRITERIA}

    def held_out(self, alpha: float) -> Floats:
        """Return each sample's residual when left out, or 0 if it has none."""
        own, result = self.left_out(np.array([alpha]))[0], np.zeros(len(self.path.used))
        result[self.path.used] = np.where(np.isfinite(own), own, 0) / self.path.roots
        return result

    def fit(self, alpha: float) -> LinearFit:
        path, alphas = self.path, np.array([alpha])
        residual_df = float(self.residual_df(alphas)[0])
        if residual_df < 1e-6:
            raise ValueError(
                f"With alpha={alpha:g} the fit passes through all {path.size} distinct "
                "samples, and says nothing of new ones. Use alpha='auto', or fewer "
                "basis functions or components."
            )
        gains = np.sqrt(path.eigenvalues) / (path.eigenvalues + alpha)
        spreads = 1 / np.sqrt(path.eigenvalues + alpha)
        free = np.ones(path.n_free - 1)
        unit_noise = float(np.sqrt(self.sse(alphas)[0] / residual_df))
        return LinearFit(
            level=self.level,
            coef=path.free_directions @ self.free_effects
            + path.directions @ (gains * self.effects),
            directions=np.hstack([path.free_directions, path.directions]),
            sampling_errors=np.concatenate([free, gains]),
            posterior_errors=np.concatenate([free, spreads]),
            hat_errors=np.concatenate([free, spreads]),
            unseen=path.unseen,
            prior_error=alpha**-0.5 if alpha else 0.0,
            total_weight=path.total_weight,
            df=path.n_free + float(path.eigenvalues @ spreads**2),
            residual_df=residual_df,
            unit_noise=unit_noise,
            held_out=self.held_out(alpha),
            noise=unit_noise * (path.size / path.total_weight) ** 0.5,
        )

    def fit_in_doubt(self, alpha: float, plausible: Floats) -> LinearFit:
        """Return a fit whose posterior is averaged over some plausible penalties."""
        fit, others = self.fit(alpha), [self.fit(other) for other in plausible]
        variances = np.mean([other.posterior_errors**2 for other in others], axis=0)
        distances = np.column_stack([other.coef - fit.coef for other in others])
        doubt = distances / np.sqrt(len(others))
        prior = float(np.sqrt(np.mean([other.prior_error**2 for other in others])))
        errors = np.sqrt(variances)
        return replace(fit, posterior_errors=errors, prior_error=prior, doubt=doubt)


def likeliest(responses: Sequence[ResponsePath], alphas: Sequence[Floats]) -> int:
    """Return the place of the likeliest prior, of which the first is preferred."""
    lowest = [
        r.score("reml", own).min() for r, own in zip(responses, alphas, strict=True)
    ]
    return preferred(lowest)


def preferred(lowest: Sequence[float]) -> int:
    """Return the place of the lowest REML, where the others must beat the first."""
    return int(np.argmin(lowest + ROUGHER_MARGIN * np.sign(range(len(lowest)))))


def gcv_overrules(ratio: Any, df: Any, size: int) -> Any:
    """Tell whether REML's fit predicts too badly to keep. `ratio` is its error over
    that of GCV's fit, which has `df`: by GCV or by leave-one-out, whichever is less.

    REML is the steadier of the two, but trusts its prior. If the effect lies in the
    faint directions of the curves, as on spectra, it prefers an empty model.
    """
    chance = np.sqrt(2 / np.maximum(size - df, 1e-9))  # The error of a log variance.
    return np.log(ratio) > np.maximum(OVERRULING_DEVIANCE / size, chance)


def require_spare_samples(path: RidgePath, cure: str) -> None:
    """Refuse a model whose unpenalised terms alone fit every sample."""
    if path.n_free >= path.size:
        raise ValueError(
            f"The terms that have no penalty pass through all {path.size} distinct "
            f"samples, so the fit would say nothing of new ones. {cure}"
        )
