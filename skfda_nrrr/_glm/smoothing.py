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
# A penalty changes less within such a band than from one strength to the next.
_BANDS_PER_OCTAVE = 8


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


class PenaltySearch:
    """Chooses each term's penalty, given the others', among all candidates.

    It takes M as (frequencies or 1, columns, columns), r as (frequencies, columns), J
    at each frequency, and μ. The risk is linear in r r' and J, so neighbouring
    frequencies are summed into bands.
    """

    def __init__(
        self, information: Floats, right: Floats, noise: Floats, roughness: Floats
    ) -> None:
        octaves = np.log2(np.arange(1, len(right) + 1))
        _, firsts, self._counts = np.unique(
            np.floor(_BANDS_PER_OCTAVE * octaves), return_index=True, return_counts=True
        )
        self._information, self._roughness = information, roughness
        self._of_bands = information
        if len(information) > 1:
            sums = np.add.reduceat(information, firsts)
            self._of_bands = sums / self._counts[:, None, None]
        self._products = np.array([r.T @ r for r in np.split(right, firsts[1:])])
        self._noise = np.add.reduceat(noise, firsts)
        means = np.add.reduceat(roughness, firsts) / self._counts
        self._powers = means[:, None] ** np.arange(3)
        sizes = information.diagonal(axis1=1, axis2=2).mean(axis=0)
        self._floor = ROUNDED_EIGENVALUE * (sizes.sum() or 1.0)
        self._sizes = np.maximum(sizes, self._floor)
        self._weights = np.zeros((3, len(sizes)))
        self._candidates = [self._weightings(shrinks) for shrinks in (False, True)]

    def run(
        self, terms: Sequence[PenalisedColumns], last: Choice | None = None
    ) -> Choice:
        """Start from the last choice, or else from a common penalty in each pool."""
        pools: dict[Hashable, list[PenalisedColumns]] = {}
        for term in terms:
            start = self._candidates[False][0]
            if term.pool is not None:
                start = np.array([1 / (len(self._roughness) * len(self._sizes)), 0, 0])
                pools.setdefault(term.pool, []).append(term)
            self._weights[:, term.columns] = np.outer(start, self._scaled(term)[0])
        if last is not None:
            self._weights[:] = last.weights
        self._inverse = self._inverted(self._of_bands, self._powers)
        for members in pools.values() if last is None else ():
            columns = np.concatenate([term.columns for term in members])
            options = slice(1 if len(members) > 1 else None)
            profiles = np.hstack([self._scaled(term)[options] for term in members])
            self._improve(columns, profiles, True)
        # The strongest go first, so the order of the columns does not matter.
        strengths = np.einsum("kii->i", self._products) / self._sizes
        for term in sorted(terms, key=lambda term: -strengths[term.columns].sum()):
            if last or term.pool is None or len(pools[term.pool]) > 1:
                self._improve(term.columns, self._scaled(term), term.pool is not None)
        inverse = self._inverted(self._of_bands, self._powers)
        powers = self._roughness[:, None] ** np.arange(3)
        penalties = powers @ self._weights + self._floor
        return Choice(
            self._weights,
            self._counts @ np.vecdot(inverse, self._of_bands),
            2 * float(np.vdot(inverse, self._noise)),
            penalties,
            self._information.diagonal(axis1=1, axis2=2) + 0 * penalties,
        )

    def smoother(self) -> Floats:
        """Return the (frequencies, columns, columns) map from M⁻¹ r to the fit."""
        powers = self._roughness[:, None] ** np.arange(3)
        return self._inverted(self._information, powers) @ self._information

    def _scaled(self, term: PenalisedColumns) -> Floats:
        """Scale profiles so that a penalty of 1 is as strong as the data."""
        return term.profiles * np.mean(
            self._sizes[term.columns] / term.profiles, axis=1, keepdims=True
        )

    def _weightings(self, shrinks: bool) -> Floats:
        """Return rows of w. Those that shrink give a line a prior variance like that
        of the first wave, or far more, for a curve that is nearly straight.
        """
        rough = self._roughness[self._roughness > 0]
        first, last = (rough.min(), rough.max()) if rough.size else (1.0, 1.0)
        shapes = np.eye(3)[1:]
        if shrinks:
            shapes = np.array([[first / 16, 1, 0], [first / 16**4, 1, 0]])
        shapes /= (shapes @ last ** np.arange(3))[:, None]
        return (STRENGTHS[:, None, None] * shapes).reshape(-1, 3)

    def _inverted(self, information: Floats, powers: Floats) -> Floats:
        penalties = (powers @ self._weights + self._floor)[:, None]
        matrices = information + penalties * np.eye(len(self._sizes))
        return np.asarray(np.linalg.inv(matrices), float)

    def _improve(self, columns: Ints, profiles: Floats, shrinks: bool) -> None:
        """Give some columns their best penalty.

        For their block G of (M + P)⁻¹, the risk is tr(G C G S) + 2 tr(G L), up to a
        constant: C, S and L are the curvature, the squares and the linear part.
        """
        inverse, towards = self._inverse, self._inverse[:, :, columns]
        block = towards[:, columns]
        response = towards @ np.linalg.inv(block)  # How all columns move with these.
        images, weighted = self._of_bands @ response, self._products @ response
        curvature, squares = response.mT @ images, response.mT @ weighted
        linear = weighted.mT @ (inverse @ images - towards @ curvature) - squares
        linear += response.mT @ (self._noise @ response)
        lowest = np.vdot(block, curvature @ block @ squares + 2 * linear)
        candidates, best = self._candidates[shrinks], None
        penalties = (self._powers @ candidates.T)[..., None]
        partial = images[:, columns] + self._floor * np.eye(len(columns))
        if np.ptp(partial, axis=0).max() <= self._floor:  # Orthogonal to the rest.
            partial = partial[:1]
        for profile in profiles:
            roots = profile**-0.5
            sizes, axes = np.linalg.eigh(partial * roots * roots[:, None])
            sizes, axes = np.maximum(sizes, ROUNDED_EIGENVALUE), roots[:, None] * axes
            gains = 1 / (sizes[:, None] + penalties)
            slopes = gains @ ((axes.mT @ curvature @ axes) * (axes.mT @ squares @ axes))
            slopes += 2 * np.sum(axes * (linear @ axes), axis=1, keepdims=True)
            risks = np.einsum("kcq,kcq->c", gains, slopes)
            if risks.min() < lowest:
                lowest, place = risks.min(), risks.argmin()
                best = axes * gains[:, place, None] @ axes.mT
                self._weights[:, columns] = np.outer(candidates[place], profile)
        if best is not None:
            inverse += response @ (best - block) @ response.mT
