"""What `summary()` says of a nested fit, and its prediction band."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._core.memory import random_subset
from .._core.names import latent_names, listing
from .._core.parameters import is_word
from .._core.summary import Section
from .._core.typing import Floats, Ints
from .._data.blocks import Block
from .._data.design import Designs
from .._data.inputs import Input
from .._data.moments import Rows
from .._data.samples import Samples, missing_line
from .._guesses.screening import Findings
from .._stats.held_out import HeldOutSizes, error_lines
from .._stats.prediction_band import MOST_SAMPLES, PredictionBand, learn_band
from .select.grid import KEPT, PENALTIES
from .solve.problem import LinearMap
from .training import NestedFit

# Large responses are assessed on fewer samples, down to the least.
_MOST_VALUES, _LEAST_SAMPLES = 3 * 10**6, 300
_MOST_LATENT, _MOST_LEADING = 8, 4  # The curves and variables that a summary names.


class Assessment(NamedTuple):
    """Lines of the summary, and the band of a model of curves."""

    data: dict[str, str]
    bases: dict[str, str]
    errors: dict[str, str]
    band: PredictionBand | None
    sizes: HeldOutSizes | None  # In its place, for arrays.


def assess(
    designs: Designs,
    model: NestedFit,
    samples: Samples,
    findings: Findings,
    rows: Rows,
    fold_of: Ints,
    fold_fits: Callable[[], Sequence[LinearMap]],
) -> Assessment:
    """`fold_of` has the fold that holds each sample out, or -1."""
    fit, chosen, y = model.linear_map, samples.weights.used, designs.y.blocks[0]
    band, sizes = None, None
    data = findings.describe() | missing_line(samples.x, samples.y)

    def compare(observed: Input, rows: Floats) -> Any:
        if y.projections:
            return designs.y.compare(observed, rows)[0]
        return observed.numbers, rows

    most = _MOST_VALUES * len(samples) // samples.y.n_values
    chosen = random_subset(chosen, np.clip(most, _LEAST_SAMPLES, MOST_SAMPLES))
    few = samples.take(chosen)
    weights = samples.weights.values[chosen]
    x = rows.x[chosen]
    cases = {"Training error": (compare(few.y, fit.predict(x)), weights)}
    if len(used := np.flatnonzero((fold_of := fold_of[chosen]) >= 0)) > 1:
        predicted = np.empty((len(x), designs.y.n_columns))
        for fold, fold_fit in enumerate(fold_fits()):
            predicted[fold_of == fold] = fold_fit.predict(x[fold_of == fold])
        few, predicted = few.take(used), predicted[used]
        held_out = cases["Held-out error"] = compare(few.y, predicted), weights[used]
        if y.projections:
            values = y.space.values(y.of(predicted), y.projection.points)
            errors = partial(gap_errors, fit, y)
            band = learn_band(
                designs.x,
                errors,
                few.x,
                held_out[0],
                few.weights,
                values,
                y.projection.points,
            )
        else:
            sizes = HeldOutSizes(few.y.numbers - predicted, few.weights)
    bases = designs.describe_bases(samples)
    return Assessment(data, bases, error_lines(cases), band, sizes)


def gap_errors(
    fit: LinearMap, y: Block, x: Input, perturbations: Floats, points: Floats
) -> Floats:
    """Return the predictions' mean squared change, as the rows of X are moved."""
    scores = perturbations[..., : fit.x_factor.shape[1]] @ fit.x_factor.T
    design = y.space.evaluate(points)
    curves = (design @ y.of(fit.y_factor).mT).reshape(-1, len(design) * len(y.names))
    squares = np.zeros((len(x), curves.shape[1]))
    for draw in scores:
        squares += (draw @ curves) ** 2 / len(scores)
    return squares.reshape(len(x), len(design), -1)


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


def latent_sections(
    model: NestedFit, x_names: Sequence[str], y_names: Sequence[str]
) -> dict[str, Section]:
    """Return each latent curve's share, and the variables with its largest loadings."""
    sides = {
        "predictor": (model.x_loadings, model.x_shares, x_names),
        "response": (model.y_loadings, model.y_shares, y_names),
    }
    sections: dict[str, Section] = {}
    for kind, (loadings, shares, names) in (
        sides.items() if model.candidate.rank else ()
    ):
        lines = sections[f"Latent {kind}s"] = {}
        for k in np.sort(np.argsort(-shares, kind="stable")[:_MOST_LATENT]):
            column = loadings[:, k]
            leading = np.argsort(-abs(column), kind="stable")[
                : min(_MOST_LEADING, np.count_nonzero(column))
            ]
            terms = ", ".join(f"{names[j]} {column[j]:+.2f}" for j in leading)
            lines[latent_names(kind, k + 1)[k]] = f"{shares[k]:.1%} of the fit: {terms}"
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
