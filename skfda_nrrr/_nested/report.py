"""What `summary()` says of a nested fit."""

from collections.abc import Mapping
from typing import Any

from .._core.parameters import is_word, listed
from .._core.summary import Section
from .select.grid import PENALTIES, RANKS
from .training import Model


def choice_sections(model: Model, given: Mapping[str, Any]) -> dict[str, Section]:
    """Return the ranks and penalties, each with how it came about."""

    def line(name: str) -> str:
        if is_word(given[name], "full"):
            how = "full"
        elif not is_word(given[name], "auto") and len(listed(given[name])) == 1:
            how = "fixed"
        elif model.selection.loc[model.selection["rank"] > 0, name].nunique() > 1:
            how = "selected"
        else:
            how = (
                "the only one possible"
                if getattr(model.candidate, name)
                else "selected"
            )
        return f"{getattr(model.candidate, name):.4g} ({how})"

    return {
        heading: {name: line(name) for name in names if name in given}
        for heading, names in [("Ranks", RANKS), ("Penalties", PENALTIES)]
    }


def fit_lines(model: Model, given: Mapping[str, Any]) -> dict[str, str]:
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
