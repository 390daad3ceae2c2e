"""The surfaces, by the spectral solver. For one response it minimises

    |R - C F|² + Σ_c ridge_c Σ_j |C_cj|² / weight_j,

where R holds the curves less their pointwise terms, c runs through R's principal
components and j through the terms. One decomposition of F serves every component.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from .._core.memory import in_batches
from .._core.messages import warn
from .._core.ridge import RidgePath, RidgeValidation
from .._core.scaling import reciprocal
from .._core.spectrum import Spectrum, principal_axes
from .._core.threads import RunAll
from .._core.typing import Floats, Ints
from .._data.folds import Split
from .._data.projection import Projection
from .._data.quadrature import length
from .._stats.whitening import Whitening
from .observed import Observed, OnGrid

_TOLERANCE = 1e-8  # Of conjugate gradients.
_SETTLED = (
    0.9  # Working responses are renewed while their error falls below this share.
)


@dataclass(frozen=True, eq=False)
class ResponseCoordinates:
    """Arrays of coordinates are (responses, dim, samples)."""

    observed: Observed
    projection: Projection
    weights: Floats

    @cached_property
    def is_complete(self) -> bool:
        return isinstance(self.observed, OnGrid) and self.observed.is_complete

    def reduced(self, residuals: Floats) -> Floats:
        """Return what is kept of (sections, rows) values: whole curves' coordinates."""
        return self.solver.T @ residuals if self.is_complete else residuals

    def working(self, residuals: Floats, pilot: Floats | None = None) -> Floats:
        """Return coordinates whose regression on any features is unbiased.

        For whole curves they are those of least squares. For others they are a step of
        Fisher scoring from `pilot`, with the average curve's information. Both are in
        coordinates that make that information the identity.
        """
        if self.is_complete:
            return residuals
        parts = []
        for k, values in enumerate(residuals):
            inverse_root = self._inverse_root(k)
            start = 0.0 if pilot is None else pilot[k]
            if pilot is not None:
                values = values - self.values(inverse_root @ pilot[k])
            parts.append(start + inverse_root @ self.products(k, values))
        return np.array(parts)

    def plain(self, axes: Floats) -> Floats:
        """Turn working coordinates' ordered axes into those of the space."""
        if self.is_complete:
            return axes
        functions = [self._inverse_root(k) @ rows.T for k, rows in enumerate(axes)]
        return np.linalg.qr(functions).Q.mT

    def _inverse_root(self, response: int) -> Floats:
        sizes, axes = principal_axes(self.information(response))
        return axes.T / np.sqrt(sizes) @ axes

    def values(self, coordinates: Floats) -> Floats:
        """Return one response's curves at the observed (sections, rows)."""
        return self.observed.curves_at_rows(coordinates, self._design)

    def products(self, response: int, values: Floats) -> Floats:
        """Return each sample's sums of its observed values times the functions."""
        seen = self._seen(response)
        values = np.where(seen > 0, values, 0) * seen
        return self.observed.sample_sums(values, self._design, len(self.weights))

    def information(self, response: int) -> Floats:
        shares = self.observed.by_row(self.weights / self.weights.sum())
        counts = self.observed.point_sums(self._seen(response) * shares)
        return (self._design.T * counts) @ self._design

    def _seen(self, response: int) -> Floats:
        """Return each observation's share of the domain, and 0 for gaps."""
        seen = self.observed.point_weights(response)
        count = np.sum(seen * self.observed.by_row(self.weights)) / self.weights.sum()
        return seen * (length(self.projection.space.domain) / count)

    @cached_property
    def _design(self) -> Floats:
        return self.projection.space.evaluate(self.observed.points)

    @cached_property
    def solver(self) -> Floats:
        """The (grid, dim) map from values to coordinates."""
        grid, usual = self.observed.grid, self.projection.points
        return self.projection.least_squares(
            usual if np.array_equal(grid, usual) else grid
        )[1]


@dataclass(frozen=True, eq=False)
class SurfaceProblem:
    features: Callable[[], Floats]  # F: (features, samples)
    unpenalised: Floats  # The scalars, whose fit was taken from F and from R.
    residuals: Floats  # R, as each response's are `reduced`.
    coordinates: ResponseCoordinates
    whitening: Whitening  # Of the samples.
    n_independent: int  # Once whitened.
    known: Spectrum | None  # That of the whitened features, if it is at hand.

    def whitened(self, values: Floats) -> Floats:
        rows = values.reshape(1, -1, values.shape[-1])
        return self.whitening(rows).reshape(*values.shape[:-1], -1)

    def working(self, pilot: Floats | None = None) -> Floats:
        return self.whitened(self.coordinates.working(self.residuals, pilot))


@dataclass(frozen=True, eq=False)
class SurfacePrior:
    """Each component's fit is an average over the ridges."""

    feature_weights: Floats
    axes: Floats  # (responses, components, dim)
    ridges: Floats
    ridge_weights: Floats  # (responses, components, ridges)

    def spectrum(self, problem: SurfaceProblem) -> Spectrum:
        roots = np.sqrt(self.feature_weights)[:, None]
        return Spectrum.of(roots * problem.whitened(problem.features()))

    def kept(self, spectrum: Spectrum) -> Floats:
        """Return the (responses, components, directions) shares that are fitted."""
        return self.ridge_weights @ (
            1 / (1 + self.ridges[:, None] / spectrum.eigenvalues)
        )

    def solve(
        self, problem: SurfaceProblem, spectrum: Spectrum | None = None
    ) -> Floats:
        """Return the (responses, dim, features) coefficients."""
        spectrum = spectrum or self.spectrum(problem)
        kept = self.kept(spectrum)
        if problem.coordinates.is_complete:
            effects = kept * (self.axes @ (problem.working() @ spectrum.vectors.T))
        else:
            effects = np.array(
                [
                    self._with_gaps(problem, spectrum, k, shares)
                    for k, shares in enumerate(kept)
                ]
            )
        on_axes = self.axes.mT @ effects / np.sqrt(spectrum.eigenvalues)
        return on_axes @ spectrum.axes * np.sqrt(self.feature_weights)

    def _with_gaps(
        self, problem: SurfaceProblem, spectrum: Spectrum, response: int, kept: Floats
    ) -> Floats:
        """Minimise over the observed values alone, by conjugate gradients. The solution
        for whole curves is the preconditioner.
        """
        coordinates, axes = problem.coordinates, self.axes[response]
        weighted = spectrum.vectors * problem.whitening.roots[0]
        plain = spectrum.vectors * reciprocal(problem.whitening.roots[0])
        penalty = 1 / kept - 1
        information = np.sum(axes @ coordinates.information(response) * axes, axis=1)
        # In these units the equations have a diagonal near 1.
        roots = (information[:, None] + penalty + _TOLERANCE) ** -0.5

        def scores(values: Floats) -> Floats:
            return axes @ coordinates.products(response, values) @ weighted.T

        def times(scaled: Floats) -> Floats:
            effects = roots * scaled.reshape(kept.shape)
            fitted = coordinates.values(axes.T @ effects @ plain)
            return (roots * (scores(fitted) + penalty * effects)).ravel()

        right = (roots * scores(problem.residuals[response])).ravel()
        operator = LinearOperator((kept.size, kept.size), times, dtype=np.float64)
        scaled, n_failed = cg(operator, right, rtol=_TOLERANCE)
        if n_failed:
            warn(
                "The surfaces did not converge, as the responses' points barely "
                "determine them. Give a smaller y_basis.",
                ConvergenceWarning,
            )
        return roots * np.reshape(scaled, kept.shape)


@dataclass(frozen=True, eq=False)
class SurfaceFit:
    prior: SurfacePrior
    coef: Floats  # (responses, dim, features)
    df: Floats  # Of each feature, over all responses.
    held_out: (
        Floats  # (responses, dim, samples) weighted residuals; NaN if never tested.
    )
    errors: Floats  # (responses, ridges): held-out, with one ridge for all components.

    @classmethod
    def of(
        cls,
        problem: SurfaceProblem,
        parts: Floats,
        splits: Sequence[Split],
        run_all: RunAll,
    ) -> Self:
        """`parts` has the (parts, features) shares of the prior variances."""
        y = problem.working()
        n_spare = max(problem.n_independent - len(problem.unpenalised), 1)
        spectrum = problem.known or Spectrum.of(problem.whitened(problem.features()))
        weights, spectrum = _feature_weights(spectrum, y, parts, n_spare)
        added = np.arange(y.shape[2] - problem.whitening.n_added, y.shape[2])
        splits = [(np.append(train, added), test) for train, test in splits]
        validation = RidgeValidation(
            problem.whitened(problem.unpenalised), spectrum.scores, splits, run_all
        )
        ridges, before = spectrum.ridges, np.inf
        while True:
            axes = np.linalg.eigh(y @ y.mT).eigenvectors.mT[:, ::-1]
            errors, shares, rest = _validated(validation, axes, y, ridges)
            error = sum(np.nansum(of_response**2) for of_response in rest)
            if error < before:
                prior = SurfacePrior(
                    weights, problem.coordinates.plain(axes), ridges, shares
                )
                held_out, totals = rest, errors.sum(axis=1) / validation.n_tested
            if problem.coordinates.is_complete or not error < _SETTLED * before:
                break
            # A pilot that has not seen a sample leaves its noise as it is.
            pilot = np.nan_to_num(y - rest) * reciprocal(problem.whitening.roots)
            y, before = problem.working(pilot), error
        held_out = problem.whitening.undone(held_out)
        df = prior.kept(spectrum).sum(axis=(0, 1)) @ spectrum.axes**2
        return cls(prior, prior.solve(problem, spectrum), df, held_out, totals)


def _validated(
    validation: RidgeValidation, axes: Floats, y: Floats, ridges: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return (responses, components, ridges) held-out errors and weights, and y's
    held-out residuals under those weights.
    """
    (errors, shares), rest = np.empty((2, *y.shape[:2], len(ridges))), np.empty(y.shape)

    def weigh(flat: Floats) -> Floats:
        by_response = flat.reshape(-1, *errors.shape[1:])
        return np.concatenate(_ridge_weights(by_response, validation.n_tested))

    for part in in_batches(len(y), y[0].size):
        rows = np.concatenate(axes[part] @ y[part])
        errors[part].flat, shares[part].flat, predicted = validation.validated(
            rows, ridges, weigh
        )
        rows -= predicted
        rest[part] = axes[part].mT @ rows.reshape(y[part].shape)
    return errors, shares, rest


def _feature_weights(
    spectrum: Spectrum, y: Floats, parts: Floats, n_spare: int
) -> tuple[Floats, Spectrum]:
    """Return the features' prior variances, and their spectrum once they have those.

    They come from MacKay's (1992) fixed-point steps on the restricted likelihood. A
    step is taken only if it gains AIC's price of a parameter. They would crawl, so the
    k-th in one direction is taken k times.
    """
    features = spectrum.axes.T * np.sqrt(spectrum.eigenvalues)
    projected = y @ spectrum.vectors.T
    products = y @ y.mT
    totals = np.einsum("kii->k", products)
    # Each response counts for as many independent components as its noise has.
    counts = totals**2 * reciprocal(np.sum(products**2, axis=(1, 2)))
    beyond = np.maximum(totals - np.sum(projected**2, axis=(1, 2)), 0)
    weights, lowest, last, rates = np.ones(len(parts)), np.inf, 0.0, np.ones(1)
    while True:
        variances = weights @ parts
        scaled = Spectrum.of(np.sqrt(variances)[:, None] * features)
        path = RidgePath(scaled, projected, n_spare, beyond)
        deviances = path.reml(scaled.ridges)
        if not (deviance := counts @ deviances.min(axis=0)) < lowest - 2:
            break
        best, turned, lowest = variances, scaled, deviance
        ridges = scaled.ridges[deviances.argmin(axis=0)]
        noise = path.rss(ridges, penalised=True).diagonal() / n_spare
        roots = np.sqrt(counts * ridges * reciprocal(noise))[:, None]
        coef = np.vstack(
            path.effects * (roots * scaled.gains(ridges[:, None]))[:, None]
        )
        if len(coef) > coef.shape[1]:  # Only the sums of squares are needed.
            coef = np.asarray(np.linalg.qr(coef, "r"))
        sizes = np.sum((coef @ scaled.axes) ** 2, axis=0)
        df = counts @ (1 - scaled.shrinkage(ridges[:, None])) @ scaled.axes**2
        shares = weights[:, None] * parts * reciprocal(variances)
        # One added degree of freedom at the present weight damps the step.
        step = np.log((shares @ sizes + 1) / (shares @ df + 1))
        rates, last = np.where(step * last > 0, rates + 1, 1), step
        weights = weights * np.exp(rates * step)
    return best, replace(turned, vectors=turned.vectors @ spectrum.vectors)


def _ridge_weights(errors: Floats, n_tested: int) -> Floats:
    """Weigh the ridges, given (responses, components, ridges) held-out errors.

    Half of the weight follows all of a response's components together, which is steady.
    Half follows bands of 1, 1, 2, 4, ... of them, which smooths along t.
    """
    bands = np.ceil(np.log2(np.arange(1, errors.shape[1] + 1))).astype(np.intp)
    return (
        _exponential_weights(errors, n_tested, bands)
        + _exponential_weights(errors, n_tested, 0 * bands)
    ) / 2


def _exponential_weights(errors: Floats, n_tested: int, bands: Ints) -> Floats:
    """Return exp(-error / 4σ²), normalised in each band (Leung and Barron, 2006)."""
    members = 1.0 * (np.unique(bands)[:, None] == bands)
    variances = errors.min(axis=2, keepdims=True) / n_tested
    noise = members @ variances**2 * reciprocal(members @ variances)
    return np.asarray(softmax(-members @ errors * reciprocal(4 * noise), axis=2))[
        :, bands
    ]
