"""Dynamic time warping against dtaidistance's C code, and its scaling."""

import os

import numpy as np
from dtaidistance import dtw
from skfda import FDataGrid
from skfda.misc.metrics import PairwiseMetric

from skfda_nrrr import DTWDistance

from .timing import best_time, report

N_CURVES, N_POINTS, WINDOW = 500, 200, 20


def random_walks(n_points):
    return np.random.default_rng(0).normal(size=(N_CURVES, n_points)).cumsum(axis=1)


def time_all_pairs(values, window=WINDOW, **options):
    pairwise, curves = PairwiseMetric(DTWDistance(window, **options)), FDataGrid(values)
    pairwise(curves[:3])
    return best_time(lambda: pairwise(curves))


def against_dtaidistance(values):
    # Its window counts the diagonal, and its one step pattern is symmetric1.
    seconds, theirs = best_time(
        lambda: dtw.distance_matrix_fast(
            values, window=WINDOW + 1, inner_dist="euclidean", parallel=False
        )
    )
    own_seconds, ours = time_all_pairs(values, step_pattern="symmetric1")
    difference = np.abs(ours - theirs).max() / theirs.max()
    report(
        f"DTW, all pairs of {N_CURVES} curves of {N_POINTS} points, window {WINDOW}",
        [
            ("DTWDistance, symmetric1", own_seconds, ""),
            ("DTWDistance, symmetric2", time_all_pairs(values)[0], ""),
            ("dtaidistance (C)", seconds, f"relative difference {difference:.0e}"),
        ],
    )


def scaling(values):
    threads = os.cpu_count()
    runs = {
        "As above, one thread": time_all_pairs(values),
        f"{threads} threads": time_all_pairs(values, n_jobs=threads),
        "4 times the length": time_all_pairs(random_walks(4 * N_POINTS)),
        "Twice the window": time_all_pairs(values, 2 * WINDOW),
    }
    report("DTW, scaling", [(name, run[0], "") for name, run in runs.items()])


def main():
    values = random_walks(N_POINTS)
    against_dtaidistance(values)
    scaling(values)
