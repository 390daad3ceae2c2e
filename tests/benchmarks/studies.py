"""Designed studies beside spm1d, lmer and pffr; their scale, and their coverage."""

import importlib.util
from functools import partial

import numpy as np
import pandas as pd
from scipy import special
from skfda import FDataGrid

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import datasets

from ..general import designed
from . import r_peer
from .nested_scale import in_new_process
from .timing import best_time, report


def against_spm1d():
    import spm1d

    table, force = datasets.fetch_walking(return_X_y=True)
    model = General(formula="pace + (1 + pace | subject)").fit(table, force)
    trials = pd.DataFrame(force.data_matrix[..., 0])
    means = trials.groupby([table["pace"].cat.codes, table["subject"]]).mean()
    codes = (means.index.get_level_values(k).to_numpy() for k in (0, 1))
    paired = spm1d.stats.ttest_paired(means.loc[2].to_numpy(), means.loc[1].to_numpy())
    repeated = spm1d.stats.anova1rm(means.to_numpy(), *codes, equal_var=True)
    for ours, theirs in [
        (model.contrast({"pace": "fast"}, {"pace": "normal"}), paired),
        (model.term_test("pace"), repeated),
    ]:
        found = [own.endpoints for own in theirs.inference(0.05).clusters]
        print(f"\n{ours.name}")
        print(
            "  ours ", ours.intervals()[["start", "end"]].round(1).to_numpy().tolist()
        )
        print("  spm1d", np.round(sorted(found), 1).tolist())


def against_r(package, response, mode="default", **options):
    table, dopamine = datasets.fetch_licking(return_X_y=True)
    y = {"dopamine": dopamine, "lick": table["lick"].array}[response]

    def ours():
        model = General(**options).fit(table, y)
        model.effect_band("rate", simultaneous=True)
        return model

    seconds, model = best_time(ours)
    X = np.c_[table["rate"], pd.factorize(table["mouse"])[0], table["session"]]
    given = {"X": X, "Y": y.data_matrix[..., 0]}
    theirs, *found = r_peer.run_script("studies.R", given, package, mode)
    (effect, error), own = np.reshape(found, (2, -1)), model.effect("rate")
    gaps = np.abs(own(y.grid_points[0]).ravel() - effect) / error
    quality = f"apart by {np.median(gaps):.2f} of its errors, at most {gaps.max():.2f}"
    rows = [("skfda-nrrr", seconds, ""), (f"R {package}, {mode}", theirs, quality)]
    report(f"{response} on {options['formula']}", rows)


def against_mgcv():
    """Pointwise bands on the growth data, beside a mixed model with random smooths."""
    table, length = datasets.fetch_growth(return_X_y=True)
    visits = np.diff(length.start_indices, append=len(length.points))
    child, days = np.arange(len(table)).repeat(visits), np.linspace(10, 500, 50)
    X = np.c_[child, (table["sex"] == "boy").to_numpy()[child], length.points]
    given = {"X": X, "Y": length.values, "days": days}
    theirs, *errors = r_peer.run_script("growth.R", given)

    def ours():
        model, girls = General(formula="sex").fit(table, length), {"sex": "girl"}
        found = model.mean_curve(girls), model.contrast({"sex": "boy"}, girls)
        return [estimate.band(simultaneous=False) for estimate in found]

    seconds, bands = best_time(ours)
    widths = np.ravel([(upper - lower)(days) for lower, upper in bands])
    ratios = widths / (2 * special.ndtri(0.975) * np.array(errors))
    quality = f"{ratios.mean():.2f} times as wide, at most {ratios.max():.2f}"
    report("Growth", [("skfda-nrrr", seconds, quality), ("R mgcv", theirs, "")])


def gaps():
    """A fit, a contrast and the terms' tests, for whole curves and after dropout."""
    rng = np.random.default_rng(0)
    for n, n_points, n_levels in (
        (200, 10, 2),
        (2000, 12, 3),
        (600, 100, 3),
        (1500, 50, 300),
    ):
        table = pd.DataFrame({"a": (np.arange(n) % n_levels).astype(str)})
        y = rng.normal(size=(n, n_points)).cumsum(axis=1) + rng.normal(
            size=(n, n_points)
        )
        ends = rng.integers(n_points // 3, 2 * n_points, (n, 1))

        def study(values, table=table):
            model = General(formula="a").fit(table, FDataGrid(values))
            return model.contrast({"a": "0"}, {"a": "1"}), model.terms()

        cases = {"whole": y, "dropout": np.where(np.arange(n_points) < ends, y, np.nan)}
        rows = [(k, best_time(partial(study, v), 2)[0], "") for k, v in cases.items()]
        report(f"{n} curves of {n_points} points, {n_levels} levels", rows)


def binary_curves(n_samples, n_groups=500, n_points=120):
    rng, t = np.random.default_rng(0), np.linspace(0, 1, n_points)
    table = pd.DataFrame({"z": rng.normal(size=n_samples)})
    table["g"] = np.arange(n_samples) * n_groups // n_samples
    own = 0.5 * rng.normal(size=(n_groups, 1)) * np.cos(3 * t) + np.sin(4 * t) - 1
    y = np.empty((n_samples, n_points))
    for g, rows in table.groupby("g").indices.items():
        chances = special.expit(own[g] + np.outer(table["z"].iloc[rows], t))
        y[rows] = rng.random(chances.shape) < chances
    y, model = FDataGrid(y, t), General(formula="z + (1 | g)", family="binomial")
    seconds, _ = best_time(lambda: model.fit(table, y).effect_band("z"), 1)
    return seconds, f"effect at the end {model.effect('z')(1).item():.2f}"


def scale():
    sizes = (
        (15_000, 500, 120),
        (150_000, 500, 120),
        (150_000, 5000, 120),
        (150_000, 500, 12),
    )
    rows = [(f"{own}", *in_new_process(binary_curves, *own)) for own in sizes]
    report("Binary curves: samples, groups and points", rows)


def calibration(n_draws=300):
    seeds = range(1000, 1000 + n_draws)
    rows = {own.__name__: designed.coverage(own, seeds) for own in designed.STUDIES}
    print(f"\n95% bands, in {n_draws} draws\n{pd.DataFrame(rows).T.round(3)}")
    print(
        pd.DataFrame(
            {k: designed.power(*v, seeds) for k, v in designed.SMALL.items()}
        ).T
    )
    print(f"Some pair of six differs: {designed.pairwise_error_rate(seeds):.3f}")


def peers():
    if importlib.util.find_spec("spm1d"):
        against_spm1d()
    if r_peer.has_package("mgcv"):
        against_mgcv()
    if r_peer.has_package("lme4"):
        formula = "rate + (1 + rate | mouse) + (1 | mouse:session)"
        against_r("lme4", "dopamine", formula=formula)
    if r_peer.has_package("refund"):
        for mode in "default", "discrete":
            options = {"formula": "rate + (1 | mouse)", "family": "binomial"}
            against_r("refund", "lick", mode, **options)


def main():
    peers()
    scale()
    gaps()
    calibration()
