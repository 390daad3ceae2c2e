"""Ridge regression with unpenalised terms, for every penalty from one decomposition.

A roughness penalty and a ridge on principal coordinates are both of this form.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ..._core.scaling import reciprocal
from ..._core.spectrum import Spectrum, restricted_deviance
from ..._core.typing import Bools, Floats
from ..._core.weights import Weights
from ..._stats.units import Units
from ..tuning import search_log_scale
from .choice import VERY_STRONG_DEVIANCE, PenalisedPath
from .fit import LinearFit, Sampling, Unseen, WorkingRegression
from .left_out import left_out_residuals

CRITERIA = ("reml", "gcv", "loo")

# Standard columns vary by less than this in a direction that the data do not have.
NEGLIGIBLE = 1e-7
# The automatic search reaches this factor beyond the squared singular values.
_MARGIN = 1e6
_ALPHA_TOLERANCE = 1e-7
_MOST_FLOATS = 2**22  # In one array of leave-one-out errors.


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

    @cached_property
    def spectrum(self) -> Spectrum:
        """That of the penalised terms."""
        return Spectrum(self.vectors.T, self.eigenvalues, np.eye(len(self.eigenvalues)))

    def units(self, errors: Floats) -> Units:
        """Return the used samples' independent units, given held-out errors."""
        weights = self.weights
        labels = None if weights.labels is None else weights.labels[weights.used]
        return Units.of(labels, errors, weights.in_order)

    def left_out(self, residuals: Floats, vectors: Floats, kept: Floats) -> Floats:
        """Leave each unit out of fits that keep shares of some further vectors."""
        vectors = np.column_stack([self.ones, self.free_vectors, vectors])
        kept = np.pad(kept, [(0, 0), (self.n_free, 0)], constant_values=1)
        labels = self.weights.together
        units = None if labels is None else labels[self.used]
        return left_out_residuals(residuals, vectors, kept, units)

    @cached_property
    def is_predictable(self) -> Bools:
        leverages = self.ones**2 + np.sum(self.free_vectors**2, axis=1)
        return 1 - leverages > 1e-10


class ResponsePath(PenalisedPath):
    """The least-squares fits of one response along a ridge path."""

    def __init__(self, path: RidgePath, y: Floats) -> None:
        self.path, self.level = path, float(path.weights.mean(y))
        self.rival = rival_of(path.weights)
        centred = path.roots * (y[path.used] - self.level)
        self.centred, self.free_effects = centred, path.free_vectors.T @ centred
        self.free_residuals = centred - path.free_vectors @ self.free_effects
        self.effects = path.vectors.T @ self.free_residuals
        self.least_residuals = self.free_residuals - path.vectors @ self.effects
        # An exact fit leaves rounding errors, which must not decide between fits.
        self.floor = max(1e-24 * float(centred @ centred), 1e-300)
        self.least_sse = float(self.least_residuals @ self.least_residuals)

    def shrinkage(self, alphas: Floats) -> Floats:
        """Return the (alphas, directions) shares of the effects that are not fitted."""
        return self.path.spectrum.shrinkage(alphas[:, None])

    def residual_df(self, alphas: Floats) -> Floats:
        path = self.path
        spare = path.size - path.n_free - len(path.eigenvalues)
        return spare + self.shrinkage(alphas).sum(axis=1)

    def sse(self, alphas: Floats) -> Floats:
        return self.least_sse + self.shrinkage(alphas) ** 2 @ self.effects**2

    def score(self, criterion: str, alphas: Floats) -> Floats:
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
        logs = np.log(path.size) - np.log(shrinkage).sum(axis=1)
        return restricted_deviance(2 * np.pi * np.e * variance, logs, n_contrasts) / 2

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

    def doubts_reml(self, alphas: Floats) -> bool:
        own, best = (
            self.table(np.array([self.best(name, alphas)]))
            for name in ("reml", self.rival)
        )
        return rival_overrules(own, best, self.path.weights)

    def table(self, alphas: Floats) -> dict[str, Floats]:
        columns = {"alpha": alphas, "df": self.path.size - self.residual_df(alphas)}
        return columns | {name: self.score(name, alphas) for name in CRITERIA}

    def held_out(self, alpha: float) -> Floats:
        """Return each sample's residual when left out, or 0 if it has none."""
        own, result = self.left_out(np.array([alpha]))[0], np.zeros(len(self.path.used))
        result[self.path.used] = np.where(np.isfinite(own), own, 0) / self.path.roots
        return result

    def held_out_errors(self, alpha: float) -> Floats:
        return self.held_out(alpha)[self.path.weights.used]

    def independent_units(self, alpha: float) -> Units:
        return self.path.units(self.held_out_errors(alpha))

    def noise_variance(self, alpha: float) -> float:
        """Return that of an error of weight 1."""
        alphas = np.array([alpha])
        if (residual_df := float(self.residual_df(alphas)[0])) < 1e-6:
            raise ValueError(
                f"With alpha={alpha:g} the fit passes through all {self.path.size} "
                "samples, and says nothing of new ones. Use alpha='auto', or "
                "fewer basis functions or components."
            )
        return float(self.sse(alphas)[0] / residual_df)

    def mean_variance(self, alpha: float) -> float:
        """Return that of an error of average weight."""
        return self.noise_variance(alpha) * self.path.size / self.path.total_weight

    def held_out_error(self, alpha: float) -> float:
        return float(self.score("loo", np.array([alpha]))[0])

    def deviances(self, alpha: float) -> tuple[float, float]:
        return float(self.centred @ self.centred), float(self.sse(np.array([alpha]))[0])

    def hat_matrix(self, alpha: float, rows: Floats) -> Floats:
        """Return the map from the training responses to their fitted values."""
        path = self.path
        directions = path.directions / np.sqrt(path.eigenvalues + alpha)
        root = rows @ np.hstack([path.free_directions, directions])
        hat = root @ root.T
        hat += 1 / path.total_weight
        hat *= path.weights.values
        return hat

    def working(self, alpha: float) -> WorkingRegression:
        path = self.path
        free = np.vstack([path.ones, path.free_vectors.T])
        return WorkingRegression(
            free, np.zeros(len(free)), path.spectrum, alpha, self.centred
        )

    def fits(self, alpha: float, plausible: Floats, is_robust: bool) -> list[LinearFit]:
        path, deviation = self.path, np.sqrt(self.noise_variance(alpha))
        units = self.independent_units(alpha)
        residual_df = float(self.residual_df(np.array([alpha]))[0])
        sampling = Sampling(
            self.working(alpha), units, deviation, residual_df, is_robust
        )
        effects = (
            path.spectrum.gains(np.append(alpha, plausible)[:, None]) * self.effects
        )
        variances = self.shrinkage(plausible) / (path.eigenvalues + plausible[:, None])
        bias = np.hstack(
            [
                path.directions * (deviation * np.sqrt(variances.mean(axis=0))),
                path.directions
                @ (effects[1:] - effects[0]).T
                / np.sqrt(len(plausible)),
            ]
        )
        directions = np.hstack([path.free_directions, path.directions])
        fit = LinearFit(
            level=self.level,
            coef=directions @ np.append(self.free_effects, effects[0]),
            directions=block_diag(path.total_weight**-0.5, directions),
            sampling=sampling,
            bias=np.pad(bias, [(1, 0), (0, 0)]),
            unseen=path.unseen,
            prior_error=deviation * np.sqrt(np.mean(reciprocal(plausible))),
        )
        return [fit]


def rival_of(weights: Weights) -> str:
    """Return the criterion that may overrule REML. GCV knows no groups."""
    return "gcv" if weights.together is None else "loo"


def rival_overrules(
    own: Mapping[str, Any], rival: Mapping[str, Any], weights: Weights
) -> bool:
    """Tell from their criteria whether REML's fit predicts too badly to keep.

    REML is the steadier of the two, but trusts its prior. If the effect lies in the
    faint directions of the curves, as on spectra, it prefers an empty model. It also
    counts a group for few samples, even where the effect shows within groups.
    """
    ratio = np.min([own[name] / rival[name] for name in (rival_of(weights), "loo")])
    size = len(weights.used)
    chance = np.sqrt(2 / np.maximum(size - rival["df"], 1e-9))  # Of a log variance.
    return bool(np.log(max(ratio, 1)) > np.maximum(VERY_STRONG_DEVIANCE / size, chance))


def require_spare_samples(path: RidgePath, cure: str) -> None:
    """Refuse a model whose unpenalised terms alone fit every sample."""
    if path.n_free >= path.size:
        raise ValueError(
            f"The terms that have no penalty pass through all {path.size} "
            f"samples, so the fit would say nothing of new ones. {cure}"
        )
