"""The tables and lines that describe a general model."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._core.scaling import reciprocal
from .._data.design import Designs
from .._data.samples import Samples, missing_line
from .._glm.families import Family
from .._glm.fit import CurveFit
from .._glm.terms import Term
from .._guesses.screening import Findings
from .contrasts import Contrasts
from .curve_test import CurveTest
from .model import Model

POINTWISE_KINDS = ("scalar", "concurrent")
_STEPS = np.arange(-4, 5)  # Along the ridges, which are half a decade apart.


def describe_data(
    samples: Samples, findings: Findings, designs: Designs, model: Model, formula: Any
) -> dict[str, str]:
    lines = {} if formula is None else {"Formula": str(formula)}
    lines |= findings.describe() | designs.x.describe() | designs.y.describe()
    lines |= missing_line(samples.x, samples.y, treatments=["filled in", "allowed for"])
    if known := references(designs):
        lines["Reference levels"] = ", ".join(
            f"{c}={level}" for c, level in known.items()
        )
    if type(model.family) is not Family:
        lines["Family"] = model.family.describe()
    if model.grouping is not None and model.settings.plan is not None:
        terms = model.grouping.terms
        sizes = {t.grouping: len(model.grouping.groups(t)[1]) for t in terms}
        return lines | {
            "Random terms": " + ".join(f"({term.name})" for term in terms),
            "Groups": ", ".join(
                f"{count:,} of {name}" for name, count in sizes.items()
            ),
        }
    return lines


def selection_table(model: Model) -> pd.DataFrame:
    """Return the held-out error as each response's best ridge is scaled."""
    tables, fits = [], model.fits_by_sample
    for fit in fits:
        steps = np.zeros(1, np.intp)
        scores = [np.mean(np.sum(fit.residual_rows**2, axis=1))]
        if fit.surfaces is not None:
            errors, steps = fit.surfaces.errors, _STEPS
            places = np.clip(
                errors.argmin(axis=1)[:, None] + steps, 0, errors.shape[1] - 1
            )
            scores = np.take_along_axis(errors, places, axis=1).sum(axis=0)
        columns = {"nonlinear": fit is not fits[0], "shrinkage": 10 ** (steps / 2)}
        selected = (steps == 0) & (fit is fits[-1])
        tables.append(pd.DataFrame(columns | {"score": scores, "selected": selected}))
    return pd.concat(tables, ignore_index=True)


def term_table(model: Model) -> pd.DataFrame:
    """Return each term's share of the fit, degrees of freedom and p-value."""
    terms = [term for term in model.training.features.terms if term.variables]
    if model.settings.plan is None:
        terms.sort(
            key=lambda t: (t.kind == "interaction", t.variables[0], t.is_nonlinear)
        )
    sizes = np.array([_variance(model, term) for term in terms])
    tests = np.reshape([*map(_tests(model).get, terms)], (-1, 4)).T
    shares = 1 - model.share, model.share
    table = {
        "predictor": [str(term.name) for term in terms],
        "kind": ["nonlinear " * (t.hinges is not None) + t.kind for t in terms],
        "share": sizes * reciprocal(sizes.sum()),
        "df": [
            sum(
                share * _df(fit, term)
                for share, fit in zip(shares, model.fits, strict=False)
            )
            for term in terms
        ],
    }
    table |= zip(
        ["statistic", "numerator_df", "denominator_df", "p_value"], tests, strict=True
    )
    if model.settings.plan is not None:
        design = model.features.reader.designs.x
        known = references(model.features.reader.designs)
        firsts = {
            design.places(c, "predictor")[0]: f"{c}={level}"
            for c, level in known.items()
        }
        table["reference"] = [
            ", ".join(firsts[k] for k in term.variables if k in firsts)
            for term in terms
        ]
    return pd.DataFrame(table).set_index(["predictor", "kind"])


def _variance(model: Model, term: Term) -> float:
    """Return that of the term's part of the fit, each response in its own scale."""
    if term not in model.features.places:
        return 0.0
    base, shares = model.averaged()
    mean, square = np.zeros(1), 0.0
    for part, regressors in model.features.in_batches(base, [term]):
        regressors.offsets[:] = 0
        values = (
            model.coefficients.predict(regressors, base.points) / model.training.scale
        )
        mean = mean + np.tensordot(shares[part], values, 1)
        square += np.einsum("i,ijk,ijk->", shares[part], values, values)
    return max(square - float(np.sum(mean**2)), 0.0)


def _df(fit: CurveFit, term: Term) -> float:
    features = fit.training.features
    if term not in features.places:
        return 0.0
    if term.block != "surfaces":
        is_projected = fit.training.in_basis and term.block == "scalars"
        most = fit.coefficients.space.dim if is_projected else np.inf
        columns = features.columns(term)
        return sum(
            np.minimum(response.choice.df[columns], most).sum()
            for response in fit.pointwise
        )
    return fit.surfaces.df[features.places[term]].sum() if fit.surfaces else 0.0


def pointwise_tests(contrasts: Contrasts, terms: Sequence[Term]) -> list[CurveTest]:
    """Return each term's test along t."""
    model, sets = contrasts.model, list(map(contrasts.of_term, terms))
    inference, responses = model.inference, range(len(model.training.scale))
    found = zip(terms, *(inference.tests(k, sets) for k in responses), strict=True)
    return [
        CurveTest(str(term.name), model, responses, tests, 1) for term, *tests in found
    ]


def _tests(model: Model) -> dict[Term, tuple[float, ...]]:
    """Return F, its degrees of freedom and the p-value. Curves are tested as their
    simultaneous bands are, with Bonferroni's correction for the responses. Surfaces are
    tested over all points and responses together.
    """
    linear = [term for term in model.features.linear.terms if term.variables]
    curves = [term for term in linear if term.kind in POINTWISE_KINDS]
    others = [term for term in linear if term not in curves]
    tests = *model.integrated_tests(others), *model.nonlinear_tests
    pairs = zip([*others, *model.nonlinear_terms], tests, strict=True)
    rows: dict[Term, Any] = {
        term: (*test.statistic, test.p_value) for term, test in pairs
    }
    for term, test in zip(
        curves, pointwise_tests(Contrasts(model), curves), strict=True
    ):
        peaks = sorted(
            (k.peak for k in test._statistics), key=lambda k: np.nan_to_num(k[0], nan=2)
        )
        rows[term] = *peaks[0][1:], test.p_value
    return rows


def references(designs: Designs) -> dict[Hashable, Any]:
    """Return the level of each factor that its effects are differences from."""
    covariates = designs.x.covariates
    return {
        column: covariates.levels[column][0]
        for column, coded in covariates.indicated.items()
        if len(coded) < len(covariates.levels[column])
    }
