"""What `summary()` says of a nested fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._core.names import listing
from .._core.parameters import is_word
from .._core.summary import Section
from .select.grid import KEPT, PENALTIES
from .training import NestedFit


def choice_sections(
    model: NestedFit, given: Mapping[str, Any], x_names: Sequence[str]
) -> dict[str, Section]:
    """Return the ranks, penalties and predictors, each with how it came about."""
    grid, tried = model.grid, model.selection[model.selection["rank"] > 0]
    chosen = grid.parameters(model.candidate)
    chosen |= dict(zip(grid.x_ranks, model.x_ranks, strict=True))

    def line(name: str) -> str:
        if name not in grid.automatic and len(grid.values[name]) == 1:
            is_full = name in grid.full or is_word(given.get(name), "full")
            how = "full" if is_full else "fixed"
        elif tried[name].nunique() > 1 or not chosen[name]:
            how = "selected"
        else:
            how = "the only one possible"
        return f"{chosen[name]:.4g} ({how})"

    sections: dict[str, Section] = {
        "Ranks": {name: line(name) for name in grid.ranks},
        "Penalties": {name: line(name) for name in PENALTIES if name in given},
    }
    if model.candidate.rank and (grid.most_kept or not model.x_support.all()):
        how = "selected" if len(grid.values[KEPT]) > 1 else "fixed"
        names = np.array(x_names, dtype=object)
        kept, dropped = names[model.x_support], names[~model.x_support]
        sections["Choice of predictors"] = {
            "x_sparsity": f"{chosen['x_sparsity']:.4g} ({how})",
            "Kept": listing(list(kept), most=30) if len(dropped) else "all",
            "Dropped": listing(list(dropped)) if len(dropped) else "none",
        }
    return sections


def fit_lines(model: NestedFit, given: Mapping[str, Any]) -> dict[str, str]:
    lines = {"Degrees of freedom": f"{model.df:.1f}"}
    if not model.candidate.rank:
        lines["Effect"] = "none: the predictor curves did not help"
    if (n_tried := len(model.selection)) > 1:
        rule = ", smallest within one standard error" * bool(
            given["one_standard_error"]
        )
        lines["Selection"] = (
            f"{n_tried} candidates by {given['criterion'].upper()}{rule}"
        )
    state = "Converged" if model.converged else "NOT converged"
    return lines | {"Convergence": f"{state} after {model.n_iter} iterations"}
