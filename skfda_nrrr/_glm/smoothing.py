"""How much to smooth each coefficient curve: by an unbiased estimate of the risk.

For normal equations M θ = r, a penalty P and the covariance J of r, the fit is
θ = (M + P)⁻¹ r. Its squared error of prediction is, up to a constant, estimated without
bias by θ'Mθ - 2 θ'r + 2 tr((M + P)⁻¹ J), which is Mallows's Cp with the sandwich in
place of σ² M (Takeuchi, 1976; Pan, 2001). J comes from the independent units. So noise
that is smooth along t, which no smoothing can remove, gets none, and white noise much.

The equations are taken frequency by frequency. A column's penalty at a frequency of
roughness μ is w₀ + w₁ μ + w₂ μ². Here μ is the squared curvature, so w₁ alone gives the
cubic smoothing spline, and w₂ a sharper cut.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct
from scipy.sparse import csr_array, eye_array

from .._core.spectrum import ROUNDED_EIGENVALUE
from .._core.typing import Floats, Ints

# For more positions, cosines stand in for K's eigenvectors. They take the positions as
# even, and a slope at either end for roughness, so they smooth less than they might.
_MOST_EXACT = 1000
_LEAST_STEP = 0.1  # Of the mean one. Closer positions would cost the equations digits.
# The roughest frequency's penalty over its information. The least still bridges a point
# without data, and the greatest leaves the equations six digits.
STRENGTHS = 10 ** np.arange(-6, 10.1, 0.5)


@dataclass(frozen=True, eq=False)
class Curvature:
    steps: Floats  # Between the positions, in units of their mean.

    @classmethod
    def along(cls, positions: Floats) -> "Curvature":
        steps = np.diff(positions) * (len(positions) - 1) / (np.ptp(positions) or 1.0)
        if len(positions) > _MOST_EXACT:
            steps[:] = 1
        return _shared(tuple(np.maximum(steps, _LEAST_STEP).round(9).tolist()))

    @property
    def size(self) -> int:
        return len(self.steps) + 1

    @property
    def is_exact(self) -> bool:
        return self.size <= _MOST_EXACT

    @cached_property
    def differences(self) -> csr_array:
        identity = eye_array(self.size, format="csr")
        slopes = (
            (identity[1:] - identity[:-1]).multiply(1 / self.steps[:, None]).tocsr()
        )
        widths = (self.steps[1:] + self.steps[:-1]) / 2
        return (slopes[1:] - slopes[:-1]).multiply(widths[:, None] ** -0.5).tocsr()

    @cached_property
    def bands(self) -> Floats:
        """The (3, bands, positions) lower bands of I, K and K²."""
        penalty = self.differences.T @ self.differences
        bands = np.zeros((3, 5, self.size))
        powers = eye_array(self.size), penalty, penalty @ penalty
        for band, power in zip(bands, powers, strict=True):
            for k in range(min(5, self.size)):
                band[k, : self.size - k] = power.diagonal(-k)
        return bands

    @property
    def roughness(self) -> Floats:
        """K's rising eigenvalues."""
        if not self.is_exact:
            return (2 - 2 * np.cos(np.pi * np.arange(self.size) / self.size)) ** 2
        return self._eigenpairs[0]

    def by_frequency(self, values: Floats) -> Floats:
        """Return the coordinates in K's eigenvectors, along the first axis."""
        if not self.is_exact:
            return np.asarray(dct(values, axis=0, norm="ortho"))
        return np.tensordot(self._eigenpairs[1], values, 1)

    def by_position(self, values: Floats) -> Floats:
        if not self.is_exact:
            return np.asarray(idct(values, axis=0, norm="ortho"))
        return np.tensordot(self._eigenpairs[1].T, values, 1)

    def prior_root(self, weights: Floats, n_draws: int) -> Floats:
        """Return a random (positions, columns, draws) root of w₀ I + w₁ K + w₂ K²."""
        random = np.random.default_rng(0)  # The same fit always gets the same band.
        roots = np.sqrt(self.roughness[:, None] ** np.arange(3) @ weights / n_draws)
        return self.by_position(
            roots[..., None] * random.normal(size=(*roots.shape, n_draws))
        )

    @cached_property
    def _eigenpairs(self) -> tuple[Floats, Floats]:
        penalty = (self.differences.T @ self.differences).toarray()
        eigenvalues, vectors = np.linalg.eigh(penalty)
        # The constant and the line, which rounding would mix.
        lines = np.vander(np.append(0, self.steps.cumsum()), 2, True)
        eigenvalues[:2], vectors[:, :2] = 0, np.linalg.qr(lines).Q
        return np.abs(eigenvalues), vectors.T.copy()


@lru_cache(maxsize=8)
def _shared(steps: tuple[float, ...]) -> Curvature:
    return Curvature(np.array(steps))


class PenalisedColumns(NamedTuple):
    """Columns that share a penalty."""

    columns: Ints
    profiles: Floats  # (options, columns): the columns' relative penalties.
    # Terms in a pool may shrink to zero, and start from a common penalty. The others
    # keep their level, and start from none.
    pool: Hashable = None


class Choice(NamedTuple):
    weights: Floats  # w: (3, columns)
    df: Floats  # Of each column.
    optimism: float  # 2 tr((M + P)⁻¹ J)
    penalties: Floats  # (frequencies, columns)
    sizes: Floats  # The same shape: the diagonal of M.

    @property
    def price(self) -> float:
        """What a coefficient adds to the risk, on average."""
        return self.optimism / max(float(self.df.sum()), 1)


@dataclass(eq=False)
class PenaltySearch:
    """Chooses each term's penalty, given the others', among all candidates."""

    information: Floats  # M: (frequencies or 1, columns, columns)
    right: Floats  # r: (frequencies, columns)
    noise: Floats  # J: (frequencies, columns, columns)
    roughness: Floats  # μ

    def run(self, terms: Sequence[PenalisedColumns]) -> Choice:
        sizes = self.information.diagonal(axis1=1, axis2=2).mean(axis=0)
        self._floor = ROUNDED_EIGENVALUE * (sizes.sum() or 1.0)
        self._sizes = np.maximum(sizes, self._floor)
        self._powers = self.roughness[:, None] ** np.arange(3)
        self._weights = np.zeros((3, len(sizes)))
        pools: dict[Hashable, list[PenalisedColumns]] = {}
        for term in terms:
            profile = self._scaled(term)[0]
            if term.pool is None:
                start = STRENGTHS[0] * self._shapes(False)[0]
            else:
                start = np.array([1 / self.right.size, 0, 0])
                pools.setdefault(term.pool, []).append(term)
            self._weights[:, term.columns] = np.outer(start, profile)
        self._invert()
        for members in pools.values():
            columns = np.concatenate([term.columns for term in members])
            profiles = np.hstack([self._scaled(term) for term in members[:1]])
            if len(members) > 1:
                profiles = np.hstack([self._scaled(term)[:1] for term in members])
            self._improve(columns, profiles, True)
        # The strongest go first, so the order of the columns does not matter.
        strengths = np.sum(self.right**2, axis=0) / self._sizes
        for term in sorted(terms, key=lambda term: -strengths[term.columns].sum()):
            if term.pool is None or len(pools[term.pool]) > 1:
                shrinks = term.pool is not None
                self._improve(term.columns, self._scaled(term), shrinks)
        self._invert()
        penalties = self._powers @ self._weights + self._floor
        return Choice(
            self._weights,
            np.einsum(
                "kij,kij->i", *np.broadcast_arrays(self._inverse, self.information)
            ),
            2 * float(np.vdot(self._inverse, self.noise)),
            penalties,
            self.information.diagonal(axis1=1, axis2=2) + 0 * penalties,
        )

    def smoother(self) -> Floats:
        """Return the (frequencies, columns, columns) map from M⁻¹ r to the fit."""
        return self._inverse @ self.information

    def _scaled(self, term: PenalisedColumns) -> Floats:
        """Scale profiles so that a penalty of 1 is as strong as the data."""
        return term.profiles * np.mean(
            self._sizes[term.columns] / term.profiles, axis=1, keepdims=True
        )

    def _shapes(self, shrinks: bool) -> Floats:
        """Return rows of w. Those that shrink give a line a prior variance like that
        of the first wave, or far more, for a curve that is nearly straight.
        """
        rough = self.roughness[self.roughness > 0]
        first, last = (rough.min(), rough.max()) if rough.size else (1.0, 1.0)
        shapes = np.array(
            [[first / 16, 1, 0], [first / 16**4, 1, 0]]
            if shrinks
            else [[0, 1, 0], [0, 0, 1]]
        )
        return shapes / (shapes @ last ** np.arange(3))[:, None]

    def _invert(self) -> None:
        penalties = self._powers @ self._weights + self._floor
        identity = np.eye(penalties.shape[1])
        self._inverse = np.linalg.inv(self.information + penalties[:, None] * identity)

    def _improve(self, columns: Ints, profiles: Floats, shrinks: bool) -> None:
        """Give some columns their best penalty."""
        inverse, information = self._inverse, self.information
        block = inverse[:, columns[:, None], columns]
        precision = np.linalg.inv(block)
        # How all coefficients move with these: θ = rest + response b.
        response = inverse[:, :, columns] @ precision
        coef = inverse @ self.right[..., None]
        rest = coef - response @ coef[:, columns]
        images = information @ response
        partial, curvature = images[:, columns], response.mT @ images
        noise = response.mT @ self.noise @ response
        right = self.right[:, None] @ response
        slope = rest.mT @ images - right

        def risk(b: Floats, curvature: Floats, slope: Floats) -> Floats:
            return np.einsum("kcq,kcq->c", b @ curvature + 2 * slope, b)

        lowest = risk(coef[:, columns].mT, curvature, slope)[0] + 2 * np.vdot(
            block, noise
        )
        candidates = (STRENGTHS[:, None, None] * self._shapes(shrinks)).reshape(-1, 3)
        penalties, best = (self._powers @ candidates.T)[..., None], None
        # Then they are orthogonal to the rest.
        if np.ptp(partial, axis=0).max() <= self._floor:
            partial = partial[:1]
        for profile in profiles:
            roots = profile**-0.5
            floored = partial + self._floor * np.eye(len(columns))
            sizes, axes = np.linalg.eigh(floored * roots * roots[:, None])
            sizes, axes = np.maximum(sizes, ROUNDED_EIGENVALUE), roots[:, None] * axes
            variances = np.sum(axes * (noise @ axes), axis=1)
            gains = 1 / (sizes[:, None] + penalties)
            risks = risk(
                gains * (right @ axes), axes.mT @ curvature @ axes, slope @ axes
            )
            risks += 2 * np.einsum("kcq,kq->c", gains, variances)
            if risks.min() < lowest:
                lowest, place = risks.min(), risks.argmin()
                best = axes * gains[:, place, None] @ axes.mT
                self._weights[:, columns] = np.outer(candidates[place], profile)
        if best is not None:
            self._inverse = inverse + response @ (best - block) @ response.mT
