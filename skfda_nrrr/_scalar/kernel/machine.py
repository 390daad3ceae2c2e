"""Every kernel on every view: fitted, stacked, and applied to new samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..._core.memory import in_batches, random_subset
from ..._core.threads import RunAll
from ..._core.typing import Floats, Ints
from ..._data.moments import Moments, Rows
from ..._kernels.features import KERNELS, KernelFeatures, Landmarks
from ..._kernels.relevance import relevance
from ..._kernels.views import VIEWS, Measured, View
from .ridge import Dual, KernelFit, Nystrom, stack

# These bound the work: the samples that are fitted exactly, the kernels that are
# fitted again to more, and the samples that are then held out.
MOST_LANDMARKS, _MOST_REFITTED, _MOST_HELD_OUT = 1000, 8, 4000


class Targets(NamedTuple):
    values: Floats  # (samples, columns)
    weights: Floats
    units: Ints
    are_classes: bool  # Then all columns share their ridges and their stack.

    def take(self, samples: Ints) -> "Targets":
        taken = self.values[samples], self.weights[samples], self.units[samples]
        return Targets(*taken, self.are_classes)


@dataclass(frozen=True, eq=False)
class ViewFits:
    view: View
    landmarks: Landmarks
    fits: dict[str, KernelFit]  # By kernel.

    @classmethod
    def exact(cls, view: View, x: Measured, y: Targets) -> Self:
        landmarks = Landmarks.of(rows := view(x), x.scalars.shape[1])
        units = None if len(np.unique(y.units)) == len(y.units) else y.units
        fits = {
            name: KernelFit.exact(kernel, y.values, y.weights, units, y.are_classes)
            for name, kernel in zip(
                KERNELS, landmarks.kernels(rows, KERNELS), strict=True
            )
        }
        return cls(view, landmarks, fits)

    def kernels(self, x: Measured) -> Iterator[Floats]:
        return self.landmarks.kernels(self.view(x), list(self.fits))

    def refitted(self, measured: Measured, y: Targets, test: Ints) -> Self:
        """Return the fits to all samples. Their ridges are tuned on `test`, if any."""
        train = np.setdiff1d(np.arange(len(y.units)), test)
        shown = random_subset(test, _MOST_HELD_OUT)
        parts = [
            self._moments(measured, y, samples)
            for samples in (train, test)
            if samples.size
        ]
        maps = KernelFeatures.of(self.landmarks, dict.fromkeys(self.fits)).maps
        at_shown = self.kernels(measured.take(shown)) if test.size else iter(())
        fits = {}
        for (name, fit), root, *moments in zip(
            self.fits.items(), maps.values(), *parts, strict=True
        ):
            alphas, residuals = fit.alphas, fit.residuals
            if test.size:
                given = next(at_shown), y.values[shown], y.weights[shown], y.are_classes
                alphas, residuals = Nystrom.of(moments[0], root).tuned(*given)
            whole = Nystrom.of(Moments.pool(moments), root)
            fits[name] = KernelFit(
                whole.dual(alphas), alphas, whole.df(alphas), residuals
            )
        return replace(self, fits=fits)

    def _moments(self, measured: Measured, y: Targets, samples: Ints) -> list[Moments]:
        totals: list[Moments] = []
        for part in in_batches(len(samples), max(self.landmarks.rows.shape)):
            targets = y.take(samples[part])
            rows = (
                Rows(k, targets.values, targets.weights)
                for k in self.kernels(measured.take(samples[part]))
            )
            new = [one.moments() for one in rows]
            totals = (
                list(map(Moments.pool, zip(totals, new, strict=True)))
                if totals
                else new
            )
        return totals


@dataclass(frozen=True, eq=False)
class Machine:
    """The fits that have any weight, which their coefficients include."""

    parts: Sequence[tuple[View, Landmarks, dict[str, Dual]]]
    table: pd.DataFrame  # A row for each fit and stack.
    held_out: Ints  # The samples that have `residuals`.
    residuals: Floats
    relevance: Floats  # Each variable's share of the distances.

    @classmethod
    def fit(
        cls, measured: Measured, factors: Ints, y: Targets, run_all: RunAll
    ) -> Self:
        n_samples = len(y.units)
        shown = np.arange(n_samples)
        if n_samples > MOST_LANDMARKS:
            shown = _landmarks(y)
        x, few = measured.take(shown), y.take(shown)
        views = run_all(
            [partial(View.fit, name, x, factors, few.weights) for name in VIEWS]
        )
        fitted = run_all([partial(ViewFits.exact, view, x, few) for view in views])
        shares, residuals = _stacked(fitted, few)
        leader = fitted[int(shares.sum(axis=1).argmax()) // len(KERNELS)]
        firsts = np.unique(few.units, return_index=True)[1]
        given = leader.landmarks.rows[firsts], leader.view.variables, few.values[firsts]
        if (variances := relevance(*given)) is not None:
            views = [view.weighted(variances) for view in views]
            others = run_all([partial(ViewFits.exact, view, x, few) for view in views])
            if _loss((tried := _stacked(others, few))[1], residuals, few) < 1:
                fitted, (shares, residuals) = others, tried
        if n_samples > MOST_LANDMARKS:
            test = _held_out(y.units)
            jobs = [
                partial(leading.refitted, measured, y, test)
                for leading in _leading(fitted, shares)
            ]
            fitted = run_all(jobs)
            shown = random_subset(test, _MOST_HELD_OUT) if test.size else shown
            shares, residuals = _stacked(fitted, y.take(shown))
        return cls._of(fitted, shares, shown, residuals, y.take(shown))

    @classmethod
    def _of(
        cls,
        fitted: Sequence[ViewFits],
        shares: Floats,
        shown: Ints,
        residuals: Floats,
        y: Targets,
    ) -> Self:
        parts, records, rows = [], [], iter(shares)
        for of_view in fitted:
            duals = {}
            for (name, fit), weights in zip(of_view.fits.items(), rows, strict=False):
                if weights.any():
                    duals[name] = Dual(*(weights * part for part in fit.dual))
                scores = np.average(fit.residuals**2, axis=0, weights=y.weights)
                scores = scores.sum(keepdims=True) if y.are_classes else scores
                records += [
                    (
                        k,
                        of_view.view.name,
                        name,
                        fit.alphas[k],
                        fit.df[k],
                        weights[k],
                        score,
                    )
                    for k, score in enumerate(scores)
                ]
            parts += [(of_view.view, of_view.landmarks, duals)] * bool(duals)
        columns = "response", "view", "kernel", "alpha", "df", "weight", "score"
        table = pd.DataFrame(records, columns=columns).sort_values(
            "response", kind="stable", ignore_index=True
        )
        return cls(parts, table, shown, residuals, fitted[0].view.gains ** 2)

    def predict(self, x: Measured) -> Floats:
        total = np.zeros((len(x), self.residuals.shape[1]))
        for view, landmarks, duals in self.parts:
            for part in in_batches(len(x), max(landmarks.rows.shape)):
                kernels = landmarks.kernels(view(x.take(part)), list(duals))
                for kernel, dual in zip(kernels, duals.values(), strict=True):
                    total[part] += kernel @ dual.coef + dual.intercept
        return total


def _stacked(fitted: Sequence[ViewFits], y: Targets) -> tuple[Floats, Floats]:
    """Return the (fits, columns) weights, and the stack's residuals."""
    residuals = np.array(
        [fit.residuals for of_view in fitted for fit in of_view.fits.values()]
    )
    parts = np.split(residuals, 1 if y.are_classes else residuals.shape[2], axis=2)
    shares, stacks = zip(
        *(stack(part, y.weights, y.units) for part in parts), strict=True
    )
    return np.broadcast_to(np.transpose(shares), residuals.shape[::2]), np.hstack(
        stacks
    )


def _loss(residuals: Floats, others: Floats, y: Targets) -> float:
    """Return the mean ratio of two stacks' squared errors."""
    first, second = (y.weights @ errors**2 + 1e-300 for errors in (residuals, others))
    return float(np.mean(first / second))


def _leading(fitted: Sequence[ViewFits], shares: Floats) -> Iterator[ViewFits]:
    """Yield the fits with most weight. Each comes with its view's Matérn kernel, which
    gains most from more samples.
    """
    weights = shares.max(axis=1).reshape(len(fitted), -1).copy()
    rough = KERNELS.index("Matérn")
    weights[:, rough] = weights.max(axis=1)
    least = np.sort(weights, axis=None)[-_MOST_REFITTED]
    for of_view, is_kept in zip(
        fitted, (weights >= least) & (weights > 0), strict=True
    ):
        if names := np.compress(is_kept, KERNELS).tolist():
            yield replace(of_view, fits={name: of_view.fits[name] for name in names})


def _landmarks(y: Targets) -> Ints:
    """Return random samples, among which no class is rare."""
    order = np.random.default_rng(0).permutation(len(y.units))
    classes = y.values[order].argmax(axis=1) * y.are_classes
    ranks = pd.Series(classes).groupby(classes).cumcount().to_numpy()
    is_early = ranks < MOST_LANDMARKS // (4 * y.values.shape[1])
    return np.sort(np.append(order[is_early], order[~is_early])[:MOST_LANDMARKS])


def _held_out(units: Ints) -> Ints:
    """Return a fifth of the units, if that is more samples than the landmarks."""
    codes = pd.factorize(units)[0]
    is_held = np.random.default_rng(0).permutation(codes.max() + 1) % 5 == 0
    test = np.flatnonzero(is_held[codes])
    return test[: len(test) * (len(test) > MOST_LANDMARKS)]
