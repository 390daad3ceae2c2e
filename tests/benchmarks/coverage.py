"""The coverage of bands and the size of tests, each to about 2 points."""

from functools import partial

import pandas as pd

from skfda_nrrr.datasets import fetch_dti

from .. import textbook
from .. import uncertainty_studies as studies

# A test gives one outcome in a draw, and a band many.
DRAWS = {
    studies.unrelated_series: 200,
    studies.unrelated_walks: 200,
    studies.weakly_related_series: 120,
    studies.weakly_related_independent_samples: 120,
    studies.unrelated_visits: 200,
    studies.triplicate_scans: 40,
    studies.plain_noise: 20,
    studies.predictor_with_a_gap: 20,
    studies.noisiest_fifth: 20,
    studies.sparse_response: 40,
    studies.coefficient_bands: 50,
    studies.papers_simulation: 40,
}


def show(name, results):
    print(f"\n{name}\n{results.round(3).to_string()}", flush=True)


def against_the_textbook(n_draws=48):
    """Each design gets so many draws with each of the four kinds of noise."""
    kinds = {
        "General": (textbook.curve_figures, textbook.General, n_draws),
        "Nested": (textbook.curve_figures, textbook.Nested, n_draws // 4),
        "Scalar": (textbook.number_figures, textbook.Scalar, n_draws),
    }
    for name, (figures, model, count) in kinds.items():
        rows = {}
        for design, n in [*textbook.DESIGNS, (textbook.beside_a_ripple, 200)]:
            if name == "General" or design not in textbook.ONLY_CURVES:
                table = textbook.by_noise(figures, design, n, count, model, first=1000)
                row = table.mean()
                row["width"] = table["width"].drop("white").mean()
                row["error"], row["error, white"] = (
                    table["error"][:3].mean(),
                    table["error"]["white"],
                )
                rows[design.__name__, n] = row
        show(f"{name}, {4 * count} draws", pd.DataFrame(rows).T)


def main():
    against_the_textbook()
    for study, n_draws in DRAWS.items():
        show(
            f"{study.__name__}, {n_draws} draws",
            studies.mean_of(study, range(1000, 1000 + n_draws)),
        )
    permuted = partial(studies.permuted_subjects, dti=fetch_dti())
    show("DTI with subjects permuted, 200 draws", studies.mean_of(permuted, range(200)))
    show("Day-ahead demand in Adelaide", studies.hot_days())
