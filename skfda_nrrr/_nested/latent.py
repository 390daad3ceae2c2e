"""Curves and effects in terms of the latent variables."""

from dataclasses import dataclass, replace

import pandas as pd
from skfda.representation import FData

from .._core.typing import Floats
from .._data.blocks import Block


@dataclass(frozen=True, eq=False)
class LatentView:
    """The latent variables of one domain: `loadings` times its scaled variables."""

    block: Block
    loadings: Floats
    scale: Floats
    names: tuple[str, ...]

    def of_data(self, rows: Floats) -> tuple[Block, Floats]:
        """Return the latent variables' block, and rows of curves in its terms."""
        return self._mixed(rows, self.loadings.T / self.scale)

    def of_effect(self, rows: Floats) -> tuple[Block, Floats]:
        """The same for rows that multiply the curves."""
        return self._mixed(rows, self.loadings.T * self.scale)

    def curves(self, rows: Floats, labels: pd.Index | None) -> FData:
        latent, rows = self.of_data(rows)
        return self.block.projection.to_fdata(
            latent.of(rows), labels, coordinate_names=self.names
        )

    def _mixed(self, rows: Floats, mixing: Floats) -> tuple[Block, Floats]:
        mixed = (mixing @ self.block.of(rows)).reshape(len(rows), -1)
        return replace(self.block, names=self.names, start=0), mixed
