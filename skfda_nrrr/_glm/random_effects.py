"""The working covariance of samples in groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import minimize, minimize_scalar

from .._core.memory import require_memory
from .._core.typing import Floats, Ints
from .._data.grouping import Grouping, lies_within
from .._stats.held_out import mixture_share
from .._stats.units import Units
from .._stats.whitening import Whitening

_LOG_RATIOS = (-4, 8)  # Beyond these powers of ten, a ratio changes no weight.
_LOG_TOLERANCE = 0.05
_SPECIFICATION_LEVEL = 0.05
# A term with more levels in a cluster is whitened level by level, which is quicker.
_FEW_LEVELS = 16
UNWEIGHTED = {"Weights by group": "none, as differences within groups would mislead"}


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """W⁻¹ + Σ ratio u'u, for the weights W and each effect's column u.

    It is the same at every t. It only weights the samples, so a wrong ratio costs
    efficiency, and does not bias the estimates.
    """

    clusters: Units
    design: Floats  # u: (effects, samples). The first rows serve every cluster anew.
    inner: Sequence[Units]  # Of the very first rows, each within the next.
    n_nested: int  # The rows after these are effects that cross the clusters.
    terms: Ints  # The term of each row.
    ratios: Floats  # Each term's variance over that of the noise.

    @classmethod
    def of(cls, grouping: Grouping, clusters: Units) -> Self:
        inner: dict[int, Floats] = {}
        nested: dict[int, Floats] = {}
        crossed: dict[int, Floats] = {}
        n_samples, units = len(clusters.labels), list[Units]()
        finest_first = sorted(
            enumerate(grouping.terms), key=lambda k: -len(k[1].levels)
        )
        for place, term in finest_first:
            rows = codes = term.codes(grouping.table)
            designs = crossed
            if lies_within(codes, clusters.labels):
                owners = clusters.labels[np.unique(codes, return_index=True)[1]]
                rows = pd.Series(owners).groupby(owners).cumcount().to_numpy()[codes]
                designs = nested
                if rows.max() >= _FEW_LEVELS and all(
                    lies_within(finer.labels, codes) for finer in units
                ):
                    designs, rows = inner, 0 * rows
                    units.append(Units(codes))
            require_memory(
                4 * rows.max() * n_samples,
                f"The random term ({term.name})",
                "Leave it out, or fit fewer of its levels.",
            )
            designs[place] = np.zeros((rows.max() + 1, n_samples))
            designs[place][rows, np.arange(n_samples)] = term.values(grouping.table)
        designs = inner | nested | crossed
        return cls(
            clusters,
            np.vstack(list(designs.values())),
            units,
            len(inner) + sum(map(len, nested.values())),
            np.repeat(list(designs), list(map(len, designs.values()))),
            np.ones(len(designs)),
        )

    @classmethod
    def weighting(cls, grouping: Grouping | None, clusters: Units) -> Self | None:
        """Return None where no two samples share an effect."""
        random = grouping and cls.of(grouping, clusters)
        return (
            random if random and (random.is_crossed or not clusters.are_rows) else None
        )

    @property
    def is_crossed(self) -> bool:
        return self.n_nested < len(self.design)

    @property
    def root(self) -> Floats:
        return self.design * np.sqrt(self.ratios[self.terms])[:, None]

    @property
    def total(self) -> float:
        """A sample's mean variance, over that of its noise."""
        return 1 + float(np.sum(self.root**2, axis=0).mean())

    def whitening(
        self,
        roots: Floats,
        rows: Ints | slice = slice(None),
        expand: Callable[[Floats], Floats] = np.asarray,
    ) -> Whitening:
        """`rows` has each row's sample, and `expand` gives a column its shapes."""
        ends = [*range(1, len(self.inner) + 1), self.n_nested]
        *nested, crossed = (
            roots * expand(part[:, rows][None]) for part in np.split(self.root, ends)
        )
        units = (units.take(rows) for units in (*self.inner, self.clusters))
        levels = list(zip(units, nested, strict=True))
        return Whitening(roots, levels, crossed if self.is_crossed else None)

    def likeliest(
        self, deviance: Callable[["RandomEffects"], float]
    ) -> "RandomEffects":
        """Return those with the ratios of least restricted deviance for each point."""

        def at(logs: Floats) -> RandomEffects:
            return replace(self, ratios=10 ** np.atleast_1d(logs))

        def objective(logs: Floats) -> float:
            return deviance(at(logs))

        if (count := len(self.ratios)) == 1:
            options = {"xatol": _LOG_TOLERANCE}
            return at(minimize_scalar(objective, bounds=_LOG_RATIOS, options=options).x)
        # It ends when no point's deviance falls by 1 over a decade of any ratio.
        options = {"gtol": 1, "ftol": 0, "eps": 1e-3}
        bounds = [_LOG_RATIOS] * count
        return at(
            minimize(objective, np.zeros(count), bounds=bounds, options=options).x
        )


def weighting_misleads(weighted: Floats, plain: Floats, groups: Units) -> bool:
    """Tell from their (..., samples) held-out errors whether a fit without weights for
    the groups predicts new groups better than one with them.

    Weighting trusts the differences within a group. If a predictor's are errors of
    measurement, as between scans of one specimen, that flattens its effect (Hausman,
    1978). The plain fit's error is lower just if its share in the best mixture is over
    one half, which is tested (Diebold and Mariano, 1995).
    """
    share, error = mixture_share(weighted, plain, groups.labels)
    return share > 0.5 + stats.t.isf(_SPECIFICATION_LEVEL, groups.count - 1) * error
