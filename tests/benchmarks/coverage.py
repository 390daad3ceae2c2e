"""The coverage of bands and the size of tests, each to about 2 points."""

from functools import partial

from skfda_nrrr.datasets import fetch_dti

from .. import uncertainty_studies as studies

# A test gives one outcome in a draw, and a band many.
DRAWS = {
    studies.unrelated_series: 200,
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


def main():
    for study, n_draws in DRAWS.items():
        show(
            f"{study.__name__}, {n_draws} draws",
            studies.mean_of(study, range(1000, 1000 + n_draws)),
        )
    permuted = partial(studies.permuted_subjects, dti=fetch_dti())
    show("DTI with subjects permuted, 200 draws", studies.mean_of(permuted, range(200)))
    show("Day-ahead demand in Adelaide", studies.hot_days())
