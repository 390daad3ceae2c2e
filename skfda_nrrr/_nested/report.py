"""The sections of a fitted model's summary."""

from typing import Any

from skfda.representation.basis import Basis

from .._curves.quadrature import describe, domain_of
from .._summary import Section, Summary
from .options import PENALTIES, RANKS, is_word

_MOST_NAMES = 8


def summarise(estimator: Any, data: dict[str, str], bases: dict[str, Basis]) -> Summary:
    """Report on a fitted estimator, given its own lines about the data."""
    model, results = estimator._model, estimator.selection_results_
    sections: dict[str, Section] = {"Data": {"Samples": f"{model.n_samples:g}"} | data}
    if bases:
        sections["Bases"] = {
            label: f"{type(basis).__name__}, {basis.n_basis} functions on "
            f"{describe(domain_of(basis))}"
            for label, basis in bases.items()
        }
    for heading, names in [("Ranks", RANKS), ("Penalties", PENALTIES)]:
        sections[heading] = {
            name: _choice(estimator, name) for name in names if name in results
        }

    fit = {"Degrees of freedom": f"{model.df:.1f}"}
    if model.total > 0:
        share = model.sse / model.total
        fit["Training error"] = (
            f"{share:.1%} of the mean curve's (R² = {1 - share:.3f})"
        )
    if model.held_out_share is not None:
        fit["Held-out error"] = (
            f"{model.held_out_share:.1%} of the error without the predictor curves"
        )
    if len(results) > 1:
        rule = ", smallest within one standard error" * bool(
            estimator.one_standard_error
        )
        fit["Selection"] = (
            f"{len(results)} candidates by {estimator.criterion.upper()}{rule}"
        )
    state = "Converged" if model.converged else "NOT converged"
    fit["Convergence"] = f"{state} after {model.n_iter} iterations"
    return Summary(type(estimator).__name__, sections | {"Fit": fit})


def listing(names: list[str]) -> str:
    """Count and name some variables."""
    more = ", ..." * (len(names) > _MOST_NAMES)
    return f"{len(names)}: {', '.join(names[:_MOST_NAMES])}{more}"


def _choice(estimator: Any, name: str) -> str:
    given, tried = (
        getattr(estimator, name),
        estimator.selection_results_[name].nunique(),
    )
    how = "full" if is_word(given, "full") else "selected" if tried > 1 else "fixed"
    return f"{getattr(estimator, f'{name}_'):.4g} ({how})"
