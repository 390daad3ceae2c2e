"""Time-varying regression against statsmodels and, where installed, R's tvRRR."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from statsmodels.tsa.statespace import kalman_smoother

from skfda_nrrr import TimeVaryingReducedRankRegression
from skfda_nrrr._core.threads import single_blas_thread
from skfda_nrrr._time_varying.fitting import LOW_RANK
from skfda_nrrr._time_varying.start import Starts
from skfda_nrrr._time_varying.state_space import Timeline, run_filter, run_smoother
from skfda_nrrr.datasets import make_time_varying_regression

from ..time_varying import references
from . import r_peer
from .timing import best_time, report

N_STEPS, WIDTH, RANK = 500, 10, 3


def run_tvrrr(X, y, model, rank):
    seconds, result = r_peer.run_script("time_varying.R", {"X": X, "y": y}, model, rank)
    return seconds, int(result)


def simulate(model):
    return make_time_varying_regression(
        N_STEPS,
        n_predictors=WIDTH,
        n_responses=WIDTH,
        rank=RANK,
        model=model,
        drift="random_walk",
        random_state=0,
    )[:2]


def dense_smoother(parameters, X, y):
    """Return statsmodels' smoother for the varying factor, row after row."""
    identity, factor = np.eye(WIDTH), parameters.factor
    designs = [
        np.kron(identity, x @ factor) if parameters.name == "A" else np.kron(x, factor)
        for x in X
    ]
    smoother = kalman_smoother.KalmanSmoother(WIDTH, WIDTH * RANK)
    smoother.bind(y)
    smoother["design"] = np.stack(designs, axis=-1)
    smoother["obs_cov"] = parameters.noise.root() @ parameters.noise.root()
    smoother["transition"] = smoother["selection"] = np.eye(WIDTH * RANK)
    smoother["state_cov"] = np.kron(identity, parameters.drift)
    first = np.kron(identity, parameters.prior + parameters.drift)
    smoother.initialize_known(np.zeros(WIDTH * RANK), first)
    smoother.set_smoother_output(
        kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV
    )
    return smoother


def smoother_pass(model):
    X, y = simulate(model)
    series = Timeline(X, y, X[:, :0], np.ones(N_STEPS, dtype=bool))
    parameters = Starts(series, LOW_RANK[model], diagonal=False).static(RANK)

    def smooth():
        bank = parameters.split()
        filtered = run_filter(bank, series, keep_covariances=True)
        return bank, run_smoother(bank, series, filtered)

    ours, (bank, smoothed) = best_time(smooth, repeats=20)
    theirs, dense = best_time(dense_smoother(parameters, X, y).smooth, repeats=20)
    order = "ri,itd->trd" if model == "A" else "di,itr->trd"
    states = np.einsum(order, bank.mixing, smoothed.means[:, 1:]).reshape(N_STEPS, -1)
    difference = np.abs(states - dense.smoothed_state.T).max()
    report(
        f"Smoothed states and covariances, model {model}",
        [
            ("skfda-nrrr", ours, ""),
            ("statsmodels", theirs, f"differs by {difference:.0e}"),
        ],
    )


def em_iteration(model, with_r):
    X, y = simulate(model)
    # One start, so that no other run of EM is counted.
    estimator = TimeVaryingReducedRankRegression(
        RANK, model, fit_intercept=False, init={"drift_covariance": 1e-3}, tol=0
    )
    seconds = []
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for max_iter in 2, 14:
            estimator.set_params(max_iter=max_iter)
            seconds.append(best_time(lambda: estimator.fit(X, y), repeats=5)[0])
    extra = estimator.n_iter_ - 2
    rows = [("skfda-nrrr", (seconds[1] - seconds[0]) / extra, f"mean of {extra}")]
    if with_r:
        theirs, extra = run_tvrrr(X, y, model, RANK)
        rows.append(("R tvRRR", theirs, f"mean of {extra}"))
    report(f"One EM iteration, model {model}", rows)


def choice_of_rank(with_r):
    X, y, _ = references.rows(references.load("A"))
    seconds, fit = best_time(
        lambda: TimeVaryingReducedRankRegression(model="A").fit(X, y)
    )
    rows = [("skfda-nrrr", seconds, f"rank {fit.rank_}")]
    every_rank = TimeVaryingReducedRankRegression(range(1, 6), "A")
    seconds, fit = best_time(lambda: every_rank.fit(X, y))
    rows.append(("skfda-nrrr, all five ranks", seconds, f"rank {fit.rank_}"))
    if with_r:
        seconds, rank = run_tvrrr(X, y, "A", "auto")
        rows.append(("R tvRRR", seconds, f"rank {rank}"))
    report("Choosing the rank of a 100 × 5 autoregression with a break", rows)


def main():
    with_r = r_peer.has_package("tvRRR")
    print(f"\nTime-varying regression: p = q = {WIDTH}, rank {RANK}, {N_STEPS} steps")
    if not with_r:
        print("R with the package tvRRR was not found, so it is left out.")
    with single_blas_thread():
        for model in "AB":
            smoother_pass(model)
            em_iteration(model, with_r)
        choice_of_rank(with_r)
