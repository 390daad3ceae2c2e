"""All filters for one block of responses, and their weighted mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..._core.memory import in_batches
from ..._core.scaling import reciprocal
from ..._core.typing import Floats
from ..._data.blocks import Block
from .combination import Combination
from .family import LEVEL_RATE, FilterFamily, by_variable
from .regressors import (
    CONCURRENT,
    SURFACE,
    DesignMaker,
    ValueScale,
    Variables,
    basis_at,
)

# A rate q remembers about 1 / √q rows. Bends, which have more coefficients, get fewer.
_RATES, _RATES_OF_BENDS = (0, 1e-3, 1e-2, 1e-1, 1), (1e-4, 1e-2)
_BEND_ERRORS = 2.0  # Bends must gain so many standard errors.
PLAIN, COMPRESSED = "plain", "asinh"


class Steps(NamedTuple):
    """Rows as a forecaster sees them."""

    x: Floats
    fixed: Floats  # The standardised extra regressors, and last the constant.
    y: Floats  # (times, variables, nodes), less the baseline fit on the former.


class Forecasts(NamedTuple):
    values: Floats  # (times, variables, nodes)
    growth: Floats  # (times, variables): the variance, over that of a usual step.


@dataclass(frozen=True, eq=False)
class Forecaster:
    block: Block
    basis: Floats  # (dim, nodes)
    solver: Floats  # Its inverse.
    scales: dict[str, tuple[DesignMaker, ValueScale]]
    families: dict[tuple[str, str], FilterFamily]  # The linear ones come first.
    combination: Combination

    @classmethod
    def fit(
        cls, block: Block, variables: Sequence[Variables], rows: Steps, has_level: bool
    ) -> tuple[Self, Forecasts, pd.DataFrame]:
        """Return it after the rows, with their forecasts and a table of the filters."""
        seen = ~np.isnan(rows.y).all(axis=(1, 2))
        x, fixed, y = (part[seen] for part in rows)
        scales, families = {}, {}
        for name in (PLAIN, COMPRESSED)[: 1 + has_level]:
            maker = DesignMaker.fit(variables, block, x, has_level, name != PLAIN)
            maker = maker.with_bends(x) if has_level and name == PLAIN else maker
            scale = ValueScale.fit(y, has_level, name != PLAIN)
            scales[name] = maker, (scale := scale.centred(y) if has_level else scale)
            for effects, design in maker(x).items():
                rates = [*(_RATES if _is_linear((name, effects)) else _RATES_OF_BENDS)]
                rates += [LEVEL_RATE] * (
                    has_level and (name, effects) == (PLAIN, SURFACE)
                )
                fitted = FilterFamily.fit(design, fixed, scale(y), rates, has_level)
                families[name, effects] = fitted
        families = dict(
            sorted(families.items(), key=lambda item: not _is_linear(item[0]))
        )
        basis, blank = basis_at(block), Combination.even(0, 1)
        start = cls(
            block, basis, np.linalg.pinv(basis).astype(float), scales, families, blank
        )
        return start._chosen(rows)

    def _chosen(self, rows: Steps) -> tuple[Self, Forecasts, pd.DataFrame]:
        """Keep the bends only if the one-step errors are clearly smaller with them."""
        bent, values, growth = self._members(rows)
        linear = replace(
            bent,
            scales={
                PLAIN: (self.scales[PLAIN][0].without_bends, self.scales[PLAIN][1])
            },
            families={
                k: filters for k, filters in bent.families.items() if _is_linear(k)
            },
        )
        results, losses, later = [], [], slice(burn_in(len(rows.y)), None)
        for rival in linear, bent:
            count = sum(len(family.rates) for family in rival.families.values())
            rival = replace(rival, combination=Combination.even(rows.y.shape[1], count))
            results.append(rival._combined(values[:count], growth[:count], rows.y))
            errors = self._standard(rows.y - results[-1][1].values)[later]
            losses.append(np.nansum(np.abs(errors), axis=(1, 2)))
        saved = losses[0] - losses[1]
        helps = saved.sum() > _BEND_ERRORS * np.linalg.norm(saved - saved.mean())
        best, forecasts = results[int(helps)]
        squares = self._standard(rows.y - values)[:, later] ** 2
        weights = best.combination.state[1].mean(axis=0)
        table = pd.DataFrame(
            [
                (name, "level" if rate == LEVEL_RATE else effects, rate)
                for (name, effects), family in self.families.items()
                for rate in family.rates
            ],
            columns=["scale", "effects", "drift"],
        ).assign(
            score=np.nansum(squares, (1, 2, 3)) / max(np.isfinite(squares[0]).sum(), 1),
            weight=np.pad(weights, (0, len(values) - len(weights))),
        )
        return best, forecasts, table

    def at_start(self) -> Self:
        families = {key: family.at_start() for key, family in self.families.items()}
        even = Combination.even(*self.combination.state[1].shape)
        return replace(self, families=families, combination=even)

    def run(self, rows: Steps) -> tuple[Self, Forecasts]:
        """Return the forecaster after some rows, and their one-step forecasts."""
        after, values, growth = self._members(rows)
        return after._combined(values, growth, rows.y)

    def predict(self, x: Floats, fixed: Floats) -> Floats:
        """Return the values that the last state gives."""
        parts, weights = [], self.combination.state[1]
        for part in in_batches(len(x), self._width):
            designs = {name: maker(x[part]) for name, (maker, _) in self.scales.items()}
            values = [
                self.scales[name][1].inverse(
                    family.predict(
                        family.features(designs[name][kind], fixed[part]), len(weights)
                    )
                )
                for (name, kind), family in self.families.items()
            ]
            parts.append(np.einsum("ktvj,vk->tvj", np.concatenate(values), weights))
        return np.concatenate(parts)

    @property
    def _width(self) -> int:
        return sum(
            family.means.size + family.state[0][..., 0].size
            for family in self.families.values()
        )

    def _members(self, rows: Steps) -> tuple[Self, Floats, Floats]:
        """Return the filters after the rows, and each one's `Forecasts`."""
        families, values, growth = dict(self.families), [], []
        for part in in_batches(len(rows.x), self._width):
            read = {
                name: (maker(rows.x[part]), scale(rows.y[part]))
                for name, (maker, scale) in self.scales.items()
            }
            forecasts, variances = [], []
            for (name, effects), family in families.items():
                features = family.features(read[name][0][effects], rows.fixed[part])
                families[name, effects], made = family.run(features, read[name][1])
                forecasts.append(
                    self.scales[name][1].inverse(by_variable(made.forecasts))
                )
                usual = 1 + family.rates[:, None, None]
                variances.append((1 + made.signals.mean(axis=2)) / usual)
            values.append(np.concatenate(forecasts))
            growth.append(np.concatenate(variances))
        return replace(self, families=families), np.hstack(values), np.hstack(growth)

    def _combined(
        self, values: Floats, growth: Floats, y: Floats
    ) -> tuple[Self, Forecasts]:
        combination, weights = self.combination.run(self._standard(y - values))
        return replace(self, combination=combination), Forecasts(
            np.einsum("ktvj,tvk->tvj", values, weights[:-1]),
            np.einsum("ktv,tvk->tv", growth, weights[:-1]),
        )

    def _standard(self, errors: Floats) -> Floats:
        return errors * reciprocal(self.scales[PLAIN][1].sizes)


def burn_in(n_steps: int) -> int:
    """Return how many first rows say more of a filter's start than of its forecasts."""
    return n_steps // 3


def _is_linear(key: tuple[str, str]) -> bool:
    return key[0] == PLAIN and key[1] in (SURFACE, CONCURRENT)
