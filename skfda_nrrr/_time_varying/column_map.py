"""Linear maps between the user's columns and well-conditioned ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._core.scaling import reciprocal, spreads
from .._core.typing import Floats
from .._data.blocks import Block

# Columns are dependent if they agree to this, a little above float32's rounding.
DEPENDENT = 1e-6
# A column that a static fit explains almost wholly must not swamp the others.
_LEAST_MISFIT = 0.1


@dataclass(frozen=True)
class ColumnMap:
    """``values @ forward`` are the model's columns, and ``@ backward`` undoes that.

    A unit of the model's is `unit` in the data that the model is stated for, which is
    the standardised data unless scaling is off. ``rest.T @ rest`` is the covariance of
    what `forward` leaves out.
    """

    forward: Floats
    backward: Floats
    spreads: Floats
    unit: float
    rest: Floats

    @classmethod
    def of(
        cls, centred: Floats, raw: Floats, blocks: Sequence[Block], scale: bool
    ) -> Self:
        """Scale each variable of some blocks, drop the constant ones and merge those
        that repeat. The other blocks' columns are left out.
        """
        width = centred.shape[1]
        sizes, parts = np.ones(width), [np.empty((0, width))]
        for block in blocks:
            values, variables = block.of(centred), np.arange(len(block.names))
            variances = np.mean(values**2, axis=0)
            levels = np.abs(block.of(raw)).max(axis=0)
            deviations = spreads(
                variances.ravel(), levels.ravel(), variables.repeat(block.dim)
            )
            sizes[block.columns] = np.where(deviations > 0, deviations, 1)
            gains = reciprocal(deviations[:: block.dim])
            values = values * gains[:, None]
            products = np.tensordot(values, values, ((0, 2), (0, 2))) / len(values)
            copies = np.abs(products) > 1 - DEPENDENT**2
            is_first = (gains > 0) & (copies.argmax(axis=1) == variables)
            merged = np.kron((np.sign(products) * copies)[is_first], np.eye(block.dim))
            parts.append(
                np.pad(merged, [(0, 0), (block.start, width - block.columns.stop)])
            )
        members = np.concatenate(parts)
        backward, unit = members * sizes, 1.0
        if scale or not len(members):
            forward = members / sizes / np.abs(members).sum(axis=1, keepdims=True)
        else:
            unit = float(sizes[members.any(axis=0)].min())
            backward *= unit / np.linalg.norm(backward, axis=1, keepdims=True)
            forward = backward / unit**2
        return cls(forward.T, backward, sizes, unit, np.empty((0, width)))

    def beside(self, other: Self) -> Self:
        """Join the maps of different blocks."""
        if not (self.size and other.size):
            return self if self.size else other
        return type(self)(
            np.hstack([self.forward, other.forward]),
            np.vstack([self.backward, other.backward]),
            self.spreads * other.spreads,
            1.0,
            np.vstack([self.rest, other.rest]),
        )

    @property
    def size(self) -> int:
        return len(self.backward)

    def independent(self, centred: Floats) -> Self:
        """Drop the combinations of columns that are always zero."""
        columns = centred @ self.forward
        norms = np.linalg.norm(columns, axis=0)
        _, axes = _principal_axes(columns / norms)
        if len(axes) == self.size:
            return self
        span = np.linalg.qr((axes * norms).T).Q
        return self._then(span, span.T)

    def by_misfit(self, centred: Floats, predictors: Floats) -> Self:
        """Scale each column by the standard deviation that a static fit leaves."""
        columns = centred @ self.forward
        columns -= predictors @ np.linalg.lstsq(predictors, columns, DEPENDENT)[0]
        sizes = np.maximum(np.sqrt(np.mean(columns**2, axis=0)), _LEAST_MISFIT)
        return self._then(np.diag(1 / sizes), np.diag(sizes))

    def whitened(self, centred: Floats) -> Self:
        """Make the columns uncorrelated, with unit variance."""
        if not self.size:
            return self
        sizes, axes = _principal_axes(centred @ self.forward)
        return self._then(axes.T / sizes, sizes[:, None] * axes)

    def leading(self, centred: Floats, count: int, whiten: bool) -> Self:
        """Keep at most `count` principal components."""
        if not self.size:
            return self
        sizes, axes = _principal_axes(centred @ self.forward)
        rest = sizes[count:, None] * axes[count:]
        # New curves leave more outside these components than the curves that chose
        # them do, and in directions that no curve has taken yet.
        excess = 2 * count / max(len(centred) - count, 1) * np.sum(rest**2)
        level = max(np.sqrt(excess / self.size), DEPENDENT * sizes[0])
        rest = np.concatenate([rest, level * np.eye(self.size)])
        sizes, axes = sizes[:count], axes[:count]
        if not whiten:
            sizes = np.full_like(sizes, np.sqrt(np.mean(sizes**2)))
        reduced = self._then(axes.T / sizes, sizes[:, None] * axes)
        return replace(reduced, rest=rest @ self.backward, unit=1.0)

    def log_volume(self) -> float:
        """Return the logarithm of the volume that a unit cube of the model's fills."""
        triangle = np.linalg.qr(self.backward.T).R
        return float(np.log(np.abs(triangle.diagonal())).sum())

    def _then(self, forward: Floats, backward: Floats) -> Self:
        return replace(
            self, forward=self.forward @ forward, backward=backward @ self.backward
        )


def _principal_axes(columns: Floats) -> tuple[Floats, Floats]:
    """Return the principal components' standard deviations, and their axes as rows."""
    _, sizes, axes = np.linalg.svd(columns, full_matrices=False)
    kept = sizes > DEPENDENT * sizes[0]
    return sizes[kept] / np.sqrt(len(columns)), axes[kept]
