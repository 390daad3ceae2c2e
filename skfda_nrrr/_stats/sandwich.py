"""Standard errors of a linear fit from its independent units.

This is the cluster-robust sandwich with the CR2 correction and Satterthwaite's degrees
of freedom (Bell and McCaffrey, 2002). An estimate is a weighted sum Σ a y of whitened
rows. Unit g's score is a_g' (I - H_gg)^(-1/2) e_g, for the hat matrix H and residuals
e, and the variance is the sum of the squared scores.

Arrays hold a stack of separate regressions, the sections: one for each point of a
curve, say. An array with one section serves them all.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._core.scaling import reciprocal
from .._core.spectrum import Spectrum, principal_axes, stacked_product
from .._core.typing import Bools, Floats
from .units import Units

_ROUNDING = 1e-12  # A residual below this share of the responses' size is no noise.
ESTIMABLE = 1e-8  # The share of a contrast's square that the design may leave open.


@dataclass(frozen=True, eq=False)
class Projected:
    """(sections, any, rows) values, split into their part in the nuisance's span and
    the rest. The split serves every ridge.
    """

    values: Floats
    nuisance: Spectrum

    @cached_property
    def overlap(self) -> Floats:
        return stacked_product(self.values, self.nuisance.vectors.mT)

    @cached_property
    def rest(self) -> Floats:
        if not self.nuisance.eigenvalues.size:
            return self.values
        return self.values - stacked_product(self.overlap, self.nuisance.vectors)


@dataclass(frozen=True, eq=False)
class PartialRidge:
    """The design of |y - θ X - b F|² + ridge |b|², with b profiled out."""

    projected: Projected  # X: (sections, columns, rows), with F's spectrum as a stack.
    ridge: float
    # Fit the ridge to its own residuals once more. The bias of θ is then of the second
    # order in that of the ridge (Speckman, 1988).
    twice: bool = False

    @property
    def columns(self) -> Floats:
        return self.projected.values

    @property
    def nuisance(self) -> Spectrum:
        return self.projected.nuisance

    @cached_property
    def shrinkage(self) -> Floats:
        return self.nuisance.shrinkage(self.ridge)[:, None] ** (1 + self.twice)

    @property
    def gains(self) -> Floats:
        """The factors from the products with F's vectors to b on its axes."""
        sizes = np.sqrt(self.nuisance.eigenvalues)[:, None]
        return (1 - self.shrinkage) * reciprocal(sizes)

    @property
    def overlap(self) -> Floats:
        return self.projected.overlap

    @cached_property
    def partialled(self) -> Floats:
        """The columns, less their ridge fit on F."""
        return self.partial(self.columns, self.overlap)

    @cached_property
    def information(self) -> Floats:
        shared = self.overlap * np.sqrt(self.shrinkage * (1 - self.shrinkage))
        return self.partialled @ self.partialled.mT + shared @ shared.mT

    @property
    def nuisance_root(self) -> Floats:
        """R such that R'R is the hat matrix of the ridge on F alone."""
        return np.sqrt(1 - self.shrinkage).mT * self.nuisance.vectors

    @cached_property
    def confounding(self) -> Floats:
        """What the `partialled` columns gain from a unit of each b."""
        return self.gained(self.overlap * self.shrinkage)

    def gained(self, overlap: Floats) -> Floats:
        """Return the same for any weights, given their overlap with F's vectors."""
        roots = np.sqrt(self.nuisance.eigenvalues)[:, None]
        return stacked_product(overlap * roots, self.nuisance.axes)

    def on_nuisance(self, values: Floats) -> Floats:
        return stacked_product(values, self.nuisance.vectors.mT)

    def partial(self, values: Floats, overlap: Floats | None = None) -> Floats:
        """Return (sections, any, rows) values, less their ridge fit on F."""
        if not self.nuisance.eigenvalues.size:
            return values
        overlap = self.on_nuisance(values) if overlap is None else overlap
        fitted = overlap * (1 - self.shrinkage)
        return values - stacked_product(fitted, self.nuisance.vectors)

    def inverse_root(self, information: Floats) -> Floats:
        """Return R such that R'R is the pseudo-inverse of some information."""
        size = np.einsum("spn,spn->s", self.columns, self.columns)[:, None]
        eigenvalues, axes = principal_axes(information, size)
        return axes * reciprocal(np.sqrt(eigenvalues))[..., None]


class Influence(NamedTuple):
    """Some estimates as weighted sums of the rows: (sections, estimates, ...)."""

    weights: Floats
    on_nuisance: Floats  # What each estimate gains from a unit of each b.
    shortfall: Floats  # What it lacks of a unit of each θ, because of their penalty.


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The fit of a design to (sections, rows) responses, with Σ penalty θ² added."""

    design: PartialRidge
    penalty: Floats
    y: Floats
    n_rows: Floats  # Those with a weight, in each section.
    units: Units
    # Take the residuals of each unit when it is left out (CR3), which never understate
    # the variance (Hansen, 2022). Blocks always do: a fit follows serially dependent
    # noise more closely than CR2 allows for.
    jackknife: bool = False
    # From an estimate's weights to the variance of its pseudo-observations.
    pseudo_variance: Callable[[Floats], Floats] | None = None
    scale_df: Floats | None = None  # (sections,), if the responses' scale is estimated.
    equal_variances: bool = False  # For the degrees of freedom. Else they are learnt.
    # Lower the degrees of freedom where a few units' scores make up the variance: to
    # those of a variance with the scores' own kurtosis (Pan and Wall, 2002).
    heavy_tails: bool = False
    absorbed: Floats | None = None  # As in `Whitening`.
    extended: Floats | None = None  # The `basis` after `adding`. Only errors follow it.

    @cached_property
    def root(self) -> Floats:
        return self.design.inverse_root(self.design.information + np.diag(self.penalty))

    @cached_property
    def basis(self) -> Floats:
        known = self.extended
        return self.root @ self.design.partialled if known is None else known

    @cached_property
    def coef(self) -> Floats:
        """θ, as (sections, 1, columns)."""
        return stacked_product(self._projected, self.root)

    @cached_property
    def nuisance_coef(self) -> Floats:
        """b, as (sections, 1, features)."""
        design, nuisance = self.design, self.design.nuisance
        rest = design.on_nuisance(self.y[:, None]) - self.coef @ design.overlap
        return stacked_product(rest * design.gains, nuisance.axes)

    @cached_property
    def residuals(self) -> Floats:
        fitted = stacked_product(self._projected, self.basis)
        return (self.design.partial(self.y[:, None]) - fitted)[:, 0]

    @cached_property
    def residual_df(self) -> Floats:
        fitted = np.einsum("spn,spn->s", self.basis, self.basis) + self._nuisance_df
        return np.maximum(self.n_rows - fitted, _ROUNDING)

    @property
    def has_residuals(self) -> Bools:
        """Whether each section has more rows than the fit takes up."""
        return self.residual_df > ESTIMABLE * self.n_rows

    @cached_property
    def noise_variance(self) -> Floats:
        return np.einsum("sn,sn->s", self.residuals, self.residuals) / self.residual_df

    @property
    def rounding(self) -> Floats:
        """The variance that rounding alone may give each section's residuals."""
        return np.asarray(_ROUNDING**2 * np.mean(self.y**2, axis=1))

    @property
    def corrected_residuals(self) -> Floats:
        """Those whose size the fit has not drawn in."""
        return self._adjust(self.basis[:, :0])[0]

    def influence(self, on_columns: Floats, on_nuisance: Floats) -> Influence:
        """Return that of the contrasts `on_columns θ + on_nuisance b`."""
        nuisance = self.design.nuisance
        overlap = stacked_product(on_nuisance, nuisance.axes.mT) * self.design.gains
        weights = stacked_product(overlap, nuisance.vectors)
        return self._completed(on_columns, weights, overlap)

    def influence_of(self, features: Floats, are_fitted: bool) -> Influence:
        """Return that of the scores of (sections, any, rows) features, which are zero
        without an effect of theirs. Those that are among F get its own estimates.
        """
        design, split = self.design, Projected(features, self.design.nuisance)
        shrinkage = design.shrinkage
        if are_fitted:
            shrinkage = (
                shrinkage + design.nuisance.shrinkage(design.ridge)[:, None]
            ) / 2
        overlap = split.overlap * shrinkage
        weights = split.rest * _is_left(split.rest, features)
        weights = weights + stacked_product(overlap, design.nuisance.vectors)
        influence = self._completed(np.zeros(1), weights, overlap)
        is_new = _is_left(influence.weights, weights)
        return (
            influence if is_new.all() else Influence(*(k * is_new for k in influence))
        )

    def adding(self, features: Floats, influence: Influence) -> Self:
        """Return the fit with these features as further columns, for its errors."""
        sizes, axes = principal_axes(stacked_product(influence.weights, features.mT))
        added = axes * reciprocal(np.sqrt(sizes))[..., None] @ influence.weights
        basis = np.broadcast_to(self.basis, (len(added), *self.basis.shape[1:]))
        return replace(self, extended=np.hstack([basis, added]))

    def _completed(
        self, on_columns: Floats, weights: Floats, overlap: Floats
    ) -> Influence:
        """Add to weights, given their overlap with F, what makes them gain just
        `on_columns` from θ.
        """
        design = self.design
        factors = on_columns - stacked_product(weights, design.columns.mT)
        factors = stacked_product(stacked_product(factors, self.root.mT), self.root)
        weights = weights + stacked_product(factors, design.partialled)
        gained = stacked_product(factors, design.confounding)
        gained += design.gained(overlap)
        return Influence(weights, gained, factors * self.penalty)

    def is_estimable(self, on_columns: Floats) -> Bools:
        """Tell, for (sections, contrasts), whether the design determines them
        and their errors.
        """
        open_part = np.sum(self._undetermined(on_columns) ** 2, axis=2)
        is_spanned = open_part <= ESTIMABLE * np.sum(on_columns**2, axis=2)
        return is_spanned & self.has_residuals[:, None]

    def estimable_mixtures(self, on_columns: Floats) -> Floats:
        """Return (sections, mixtures, contrasts) that span the estimable mixtures."""
        gains = reciprocal(np.linalg.norm(on_columns, axis=2, keepdims=True))
        open_part = self._undetermined(gains * on_columns)
        sizes, axes = np.linalg.eigh(open_part @ open_part.mT)
        return axes.mT * (sizes <= ESTIMABLE)[..., None] * gains.mT

    def _undetermined(self, on_columns: Floats) -> Floats:
        spanned = self.root * reciprocal(np.linalg.norm(self.root, axis=2))[..., None]
        seen = stacked_product(stacked_product(on_columns, spanned.mT), spanned)
        return on_columns - seen

    def estimates(self, weights: Floats) -> Floats:
        if len(weights) == 1:
            return self.y @ weights[0].T
        return (weights @ self.y[..., None])[..., 0]

    def scores(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the (sections, estimates, units) scores, and the variances that they
        cannot show. A level with a single unit leaves no residual, so its part of an
        estimate gets the pooled variance of the noise.
        """
        residuals, _, is_singular = self._adjusted
        shape = max(len(weights), len(residuals)), residuals.shape[1]
        scores = self.units.sums(weights, np.broadcast_to(residuals, shape))
        unseen = self.rounding[:, None] * np.einsum("sqn,sqn->sq", weights, weights)
        unseen = unseen + self.crossed_variances(weights)
        if is_singular:
            lost = np.sum((weights - self._seen(weights)) ** 2, axis=2)
            unseen = unseen + self.noise_variance[:, None] * lost
        if self.pseudo_variance:
            unseen = unseen + self.pseudo_variance(weights)
        return scores, unseen

    def covariance_root(self, weights: Floats) -> Floats:
        """Return the scores, beside a root of the covariance that they cannot show."""
        parts = [self.scores(weights)[0]]
        if self._adjusted[2]:
            deviations = np.sqrt(self.noise_variance)[:, None, None]
            parts.append(deviations * (weights - self._seen(weights)))
        return np.dstack(parts)

    def crossed_variances(self, weights: Floats) -> Floats:
        """Return what the rows' products within crossed groups add, as under a slope
        that the formula lacks (Cameron, Gelbach and Miller, 2011).
        """
        if (crossing := self.units.crossing) is None:
            return np.zeros(1)
        rows = weights * self._adjusted[0][:, None]
        return np.maximum(
            np.sum((rows @ crossing.T) ** 2, axis=2) - rows**2 @ crossing.sum(axis=0), 0
        )

    def degrees_of_freedom(self, weights: Floats, jointly: bool = False) -> Floats:
        """Return those of each estimate's variance, or of their sum."""
        (_, basis, is_singular), given = self._adjusted, weights
        if not self.equal_variances:
            weights = weights * np.sqrt(self._relative_variances)
        whole = np.sum(weights**2, axis=2, keepdims=True)
        weights = self._seen(weights) if is_singular else weights
        sets = weights[:, None] if jointly else weights[:, :, None]
        whole = whole.sum(axis=1) if jointly else whole[..., 0]
        seen = np.sum(sets**2, axis=(2, 3))
        df = seen**2 * reciprocal(self.units.variance_of_squares(sets, basis))
        # The ties between units through F are taken as evenly spread.
        spare = self.residual_df / (self.residual_df + self._nuisance_df)
        pooled = self.residual_df[:, None] * sets.shape[2]
        df = np.where(seen > ESTIMABLE * whole, df * spare[:, None], pooled)
        if self.units.crossing is not None:
            scores, unseen = self.scores(given)
            parts = np.array(
                [self.crossed_variances(given), np.sum(scores**2, axis=2) + unseen]
            )
            crossed, total = parts.sum(axis=2, keepdims=True) if jointly else parts
            share, n_groups = crossed * reciprocal(total), len(self.units.crossing)
            df = df / (
                (1 - share) ** 2
                + df * share**2 / (max(n_groups - 1, 1) * sets.shape[2])
            )
        if self.heavy_tails:
            squares = self.scores(given)[0] ** 2
            squares = squares.sum(axis=1, keepdims=True) if jointly else squares
            fourths = np.maximum(np.sum(squares**2, axis=2), 1e-150)
            by_kurtosis = 3 * np.sum(squares, axis=2) ** 2 / fourths - 1
            df = np.minimum(
                df, np.where(fourths > 1e-150, by_kurtosis * sets.shape[2], np.inf)
            )
        if self.scale_df is not None:
            df = df / (1 + df / (self.scale_df[:, None] * sets.shape[2]))
        return np.maximum(df, 1)  # Any sum of squares has at least one.

    @cached_property
    def _projected(self) -> Floats:
        return stacked_product(self.y[:, None], self.basis.mT)

    @cached_property
    def _nuisance_df(self) -> Floats:
        return np.sum(1 - self.design.shrinkage, axis=(1, 2))

    @cached_property
    def _hat_root(self) -> Floats:
        design = self.design
        if self.units.are_rows:  # Only the leverages count.
            root = np.sqrt((1 - design.shrinkage) @ design.nuisance.squared_vectors)
        else:
            root = design.nuisance_root
        parts = [k for k in (root, self.basis, self.absorbed) if k is not None]
        count = max(map(len, parts))
        return np.hstack([np.broadcast_to(k, (count, *k.shape[1:])) for k in parts])

    @cached_property
    def _adjusted(self) -> tuple[Floats, Floats, bool]:
        return self._adjust(self.basis)

    def _adjust(self, basis: Floats) -> tuple[Floats, Floats, bool]:
        """Return the corrected residuals and basis, and whether any leverage is 1."""
        root, n_columns = self._hat_root, basis.shape[1]
        residuals = self.residuals.reshape(len(root), -1, self.y.shape[1])
        both = np.concatenate([basis, residuals], axis=1)
        both, log_determinants = self.units.power(root, -1, -0.5, both)
        residuals = both[:, n_columns:]
        if self.jackknife or (self.units.block_length or 1) > 1:
            residuals = self.units.power(root, -1, -0.5, residuals)[0]
        is_singular = bool(np.isinf(log_determinants).any())
        return residuals.reshape(self.y.shape), both[:, :n_columns], is_singular

    @cached_property
    def _relative_variances(self) -> Floats:
        """The rows' variances, as far as the columns predict them.

        With them the degrees of freedom are Welch's. The regression on the columns is
        shrunk by James and Stein's rule, so equal variances cost next to nothing.
        """
        precisions, middle = reciprocal(self.noise_variance), len(self.basis) // 2
        counts = np.count_nonzero(residuals := self._adjusted[0], axis=0)
        used = np.flatnonzero(counts)
        squares = (precisions @ residuals**2)[used] / counts[used]
        variances, columns = np.ones(len(counts)), self.basis[middle][:, used]
        if len(used) > len(columns) + 1:
            squares = squares / squares.mean() - 1
            axes = Spectrum.of(columns - columns.mean(axis=1, keepdims=True)).vectors
            fitted = axes @ squares @ axes
            noise = np.sum((squares - fitted) ** 2) / (len(used) - len(axes) - 1)
            trust = 1 - len(axes) * noise / max(fitted @ fitted, 1e-300)
            variances[used] = np.maximum(1 + max(trust, 0) * fitted, 1 + squares.min())
        return variances

    def _seen(self, weights: Floats) -> Floats:
        return self.units.power(self._hat_root, -1, 0, weights)[0]


def _is_left(rest: Floats, whole: Floats) -> Bools:
    """Tell which rows of a projection are more than rounding."""
    return (np.vecdot(rest, rest) > ESTIMABLE * np.vecdot(whole, whole))[..., None]
