"""The table of a general model's terms."""

import numpy as np
import pandas as pd

from .._core.scaling import reciprocal
from .model import Model
from .posterior import Posterior
from .significance import TermTests


def term_table(model: Model) -> pd.DataFrame:
    """Return each term's share of the fit, degrees of freedom and p-value."""
    training, (free, tied) = model.training, model.features.terms(False)
    terms, p_values = [*free.terms, *tied.terms], {}
    free_df, tied_df = np.zeros(free.size), np.zeros(tied.size)
    for k, estimate in enumerate(model.estimates):
        priors, table = estimate.priors, training.table(k == 0)[0].compressed()
        share = model.share if k else 1 - model.share
        own = Posterior(table, priors).degrees_of_freedom()
        free_df[: priors.free.size] += share * own[0]
        tied_df[: priors.tied.size] += share * own[1]
        # Nonlinear terms can mimic linear ones, so each sort is tested in its own fit.
        tests = TermTests(
            model.reference.training, model.reference.estimates[k].priors, k == 0
        )
        for term in *priors.free.terms, *priors.tied.terms:
            if term not in p_values:
                p_values[term] = tests.p_value(term)

    matrix = tied.matrix(model.effects.tied, table.dim)
    sizes = np.array(
        [
            np.sum((table.free[:, t.columns] @ model.effects.free[:, t.columns]) ** 2)
            for t in free.terms
        ]
        + [
            np.sum((table.tied[:, t.columns] @ matrix[:, t.columns]) ** 2)
            for t in tied.terms
        ]
    )
    df = [free_df[place].sum() for place in free.places.values()]
    df += [tied_df[place].sum() for place in tied.places.values()]
    result = pd.DataFrame(
        {
            "predictor": [str(term.name) for term in terms],
            "kind": [
                "nonlinear " * (t.is_nonlinear and t.variable is not None) + t.kind
                for t in terms
            ],
            "share": sizes * reciprocal(sizes.sum()),
            "df": df,
            "p_value": [p_values[term] for term in terms],
        }
    )
    order = np.argsort(
        [
            np.inf if t.variable is None else t.variable + t.is_nonlinear / 2
            for t in terms
        ],
        kind="stable",
    )
    return result.iloc[order].set_index(["predictor", "kind"])
