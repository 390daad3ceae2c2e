"""A nested estimator's parameters, checked against its data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from .._core.parameters import as_floats, check_choice
from .._core.typing import Floats
from .._data.blocks import Block
from .._data.design import Designs
from .._guesses.screening import Guesses
from .select.grid import Grid
from .select.scoring import CRITERIA
from .solve.layout import Layout, Shape
from .solve.starts import Start


@dataclass(frozen=True, eq=False)
class Settings:
    grid: Grid
    criterion: str
    one_standard_error: bool
    may_find_no_effect: bool
    starts: Sequence[Start]
    tol: float
    max_iter: int
    n_jobs: int | None
    verbose: bool | int | None

    @classmethod
    def read(cls, given: Mapping[str, Any], designs: Designs, n_samples: int) -> Self:
        check_choice(given["criterion"], "criterion", ("cv", *CRITERIA))
        if given["one_standard_error"] and given["criterion"] != "cv":
            raise ValueError("one_standard_error needs criterion='cv'.")
        check_scalar(given["tol"], "tol", Real, min_val=0)
        check_scalar(given["max_iter"], "max_iter", Integral, min_val=1)
        check_scalar(given["n_random_starts"], "n_random_starts", Integral, min_val=0)
        x_penalties = given["alpha"], given.get("x_smoothing", 0.0)
        layout = layout_of(
            designs,
            fit_intercept=bool(given["fit_intercept"]),
            scale=bool(given["scale"]),
            x_penalised=not all(isinstance(w, Real) and w == 0 for w in x_penalties),
        )
        n_free = layout.fit_intercept + len(designs.x.scalars.names) * bool(
            designs.x.domains
        )
        grid = Grid.read(given, replace(layout, max_scores=max(n_samples - n_free, 1)))
        return cls(
            grid,
            given["criterion"],
            bool(given["one_standard_error"]),
            Guesses.read(given["guesses"]).no_effect,
            _starts(given, grid),
            float(given["tol"]),
            int(given["max_iter"]),
            given["n_jobs"],
            given["verbose"],
        )

    @property
    def is_wary(self) -> bool:
        """Under a ridge, the held-out error is nearly level in the ranks."""
        return self.criterion == "cv" and self.grid.layout.x_penalised

    @property
    def cross_validates(self) -> bool:
        return self.criterion == "cv" and self.grid.n_combinations > 1


def layout_of(designs: Designs, **standardising: bool) -> Layout:
    """Scalars beside curves are covariates. Alone, they are the predictors."""
    blocks = designs.x.domains or designs.x.blocks
    x = tuple(_shape(block, is_alone=len(blocks) == 1) for block in blocks)
    return Layout(x, _shape(designs.y.blocks[0], is_alone=True), **standardising)


def _shape(block: Block, is_alone: bool) -> Shape:
    """Several domains each count as size 1, so that their units do not matter."""
    shape = Shape(
        len(block.names), block.roughness, block.extent, tuple(block.projections)
    )
    if is_alone:
        return shape
    roughness = block.roughness * block.extent ** (4 / len(block.space.factors))
    return shape._replace(roughness=roughness, unit=block.extent**-0.5)


def _starts(given: Mapping[str, Any], grid: Grid) -> list[Start]:
    p, d = grid.layout.n_predictors, grid.layout.n_responses
    random = check_random_state(given["random_state"])
    starts: list[Start] = [
        (random.standard_normal((p, p)), random.standard_normal((d, d)))
        for _ in range(given["n_random_starts"])
    ]
    x_rank = max(grid.values[name][-1] for name in grid.x_ranks)
    v = _read_start(given["x_loadings_init"], "x", p, x_rank)
    u = _read_start(given["y_loadings_init"], "y", d, grid.values["y_rank"][-1])
    return starts if v is None and u is None else [(v, u), *starts]


def _read_start(given: Any, side: str, n_variables: int, rank: int) -> Floats | None:
    if given is None:
        return None
    start = as_floats(given, f"{side}_loadings_init")
    start = start[:, None] if start.ndim == 1 else start
    if start.ndim != 2 or len(start) != n_variables or start.shape[1] < rank:
        raise ValueError(
            f"{side}_loadings_init has shape {start.shape}, but needs {n_variables} "
            f"rows and at least {rank} columns, the largest {side}_rank that may be "
            f"used. Fix {side}_rank, or give more columns."
        )
    if not np.isfinite(start).all():
        raise ValueError(f"{side}_loadings_init must be finite.")
    return start
