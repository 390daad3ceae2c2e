"""A smooth function of several predictors together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._core.memory import random_subset
from .._core.typing import Floats, Ints
from .._data.covariates import Covariates
from .._data.design import Design
from .._kernels.features import KernelFeatures, Landmarks
from .._kernels.views import ROUGH, SMOOTH, Measured, View
from .predictors import Predictors
from .terms import RidgeTerm

# The most features of each kernel, which bound the work.
_RANKS = {
    name: {"Matérn": 100}
    for name in ("smoothed slope", "scatter-corrected", ROUGH, SMOOTH)
} | {"values": {"Matérn": 300, "Gaussian": 60}}
_MOST_LANDMARKS, _THINNING = 400, 4


@dataclass(frozen=True, eq=False)
class _Measure:
    """From the rows of a design to curves at even points, and scalars."""

    curves: Sequence[tuple[Ints, Floats]]  # (variables, dim) columns, and the basis.
    first_scalar: int
    covariates: Covariates
    kept: Ints  # Of their columns, with the reference levels'.
    factors: Ints  # The variable of each of those.

    @classmethod
    def of(cls, design: Design, variables: Sequence[int]) -> Self:
        is_used, curves = np.isin(design.variables, variables), []
        for block in design.domains:
            if (columns := block.start + np.flatnonzero(is_used[block.columns])).size:
                points = np.linspace(*block.space.domain, 2 * block.dim)
                curves.append(
                    (columns.reshape(-1, block.dim), block.space.evaluate(points))
                )
        covariates, first = design.covariates, design.scalars.start
        factors = np.append(covariates.factors, covariates.referred)
        kept = np.flatnonzero(np.isin(factors, covariates.factors[is_used[first:]]))
        factors = np.unique(factors[kept], return_inverse=True)[1]
        return cls(curves, first, covariates, kept, factors)

    def __call__(self, rows: Floats) -> Measured:
        curves = [(rows[:, columns] @ basis.T).mT for columns, basis in self.curves]
        scalars = self.covariates.with_references(rows[:, self.first_scalar :])
        return Measured(curves, scalars[:, self.kept])


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelTerm(RidgeTerm):
    measure: _Measure
    kernels: Sequence[tuple[View, KernelFeatures]]

    kind = "interaction"

    @classmethod
    def of(
        cls,
        design: Design,
        variables: Sequence[int],
        predictors: Predictors,
        weights: Floats,
        centre: bool,
    ) -> Self:
        measure = _Measure.of(design, variables)
        x = measure(predictors.rows)
        kernels = []
        for name in _RANKS if x.curves else ["values"]:
            count = min(_MOST_LANDMARKS, 2 * max(_RANKS[name].values()))
            few = x.take(rows := random_subset(np.arange(len(x)), count))
            view = View.fit(name, few, measure.factors, weights[rows], _THINNING)
            kernels.append(
                (view, KernelFeatures.of(Landmarks.of(view(few)), _RANKS[name]))
            )
        term = cls.fit(
            predictors,
            weights,
            centre,
            name="all",
            variables=tuple(variables),
            measure=measure,
            kernels=kernels,
        )
        # It starts with the prior variance of all its variables' own terms together.
        return replace(term, gains=term.gains * np.sqrt(len(variables)))

    @property
    def is_nonlinear(self) -> bool:
        return True

    def unscaled(self, predictors: Predictors) -> Floats:
        x = self.measure(predictors.rows)
        return np.hstack([features(view(x)) for view, features in self.kernels])

    def spectra(self) -> Floats:
        sizes = [len(k) for _, features in self.kernels for k in features.maps.values()]
        return np.repeat(np.eye(len(sizes)), sizes, axis=1)
