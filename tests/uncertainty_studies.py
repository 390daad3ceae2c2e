"""Bands and tests on data that break the textbook's assumptions.

Each study takes a seed, and returns the figures of one draw by name.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import skfda_nrrr as nrrr
from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import PrincipalComponentRegression as Components
from skfda_nrrr import PrincipalCoordinateRidge as Coordinates
from skfda_nrrr import ScalarOnFunctionRegression as Scalar
from skfda_nrrr.datasets import make_nested_regression

from .nested.studies import holds
from .simulated import grid, waves

T = np.linspace(0, 1, 24)


def draw(rng, n, **options):
    return waves(rng, n, n_points=len(T), **options)


def within(interval, values):
    return (interval[0] <= values) & (values <= interval[1])


def rejections(X, y, **groups):
    numbers = y.data_matrix[:, 5, 0]
    p_values = {
        "permutation": nrrr.permutation_test(
            Nested(), X, y, n_permutations=199, **groups
        ).p_value,
        "scalar": Scalar().fit(X, numbers, **groups).p_value_,
        "components": Components().fit(X, numbers, **groups).p_value_,
    }
    return {name: value <= 0.05 for name, value in p_values.items()}


def unrelated_series(seed):
    rng = np.random.default_rng(seed)
    x, y = (lfilter([1], [1, -0.9], draw(rng, 300), axis=0)[100:] for _ in range(2))
    return rejections(grid(x), grid(y))


def unrelated_walks(seed):
    rng = np.random.default_rng(seed)
    X, y = (grid(draw(rng, 200).cumsum(axis=0)) for _ in range(2))
    general = nrrr.FunctionOnFunctionRegression("surface").fit(X, y).terms()
    numbers, weights = y.data_matrix[:, 5, 0], rng.uniform(0.5, 2, 200)
    counts = rng.poisson(np.exp(1 + (numbers - numbers.mean()) / numbers.std() / 2))
    p_values = {
        "general": general["p_value"].item(),
        "weighted": Scalar().fit(X, numbers, weights).p_value_,
        "counts": Scalar(family="poisson").fit(X, counts).terms()["p_value"].item(),
    }
    return rejections(X, y) | {name: p <= 0.05 for name, p in p_values.items()}


def weakly_related_series(seed):
    rng = np.random.default_rng(seed)
    x, noise = (lfilter([1], [1, -0.9], draw(rng, 200), axis=0) for _ in range(2))
    return rejections(grid(x), grid(0.3 * x + noise))


def weakly_related_independent_samples(seed):
    rng = np.random.default_rng(seed)
    x = draw(rng, 200)
    return rejections(grid(x), grid(0.3 * x + draw(rng, 200)))


def unrelated_visits(seed):
    rng, subjects = np.random.default_rng(seed), np.arange(100) // 5
    x, y = (draw(rng, 20)[subjects] + 0.4 * draw(rng, 100) for _ in range(2))
    return rejections(grid(x), grid(y), groups=subjects)


def triplicate_scans(seed):
    """Return each leave-one-out error over the true one."""
    rng, scans = np.random.default_rng(seed), np.arange(120) % 40
    x = draw(rng, 540, n_variables=2)
    y, X = (
        x[:, 8, 0] + rng.normal(size=540),
        grid(x[scans] + rng.normal(0, 0.02, (120, 24, 2))),
    )
    fits = [
        kind().fit(X, y[scans])
        for kind in (Scalar, Components, Coordinates, nrrr.KernelRegressionCV)
    ]
    return {
        type(f).__name__: f.loo_error_
        / np.mean((f.predict(grid(x[40:])) - y[40:]) ** 2)
        for f in fits
    }


def band_coverage(X, y, new, new_y, chosen=slice(None)):
    """Return how often 90% bands hold some new samples."""
    results = {}
    for name, model in ("nested", Nested(cv=5)), ("general", General(cv=5)):
        model.fit(X, grid(y))
        results[name] = (
            holds(model.predict_band(new), new_y)[chosen].all(axis=(1, 2)).mean()
        )
        results[f"{name}, pointwise"] = holds(
            model.predict_band(new, simultaneous=False), new_y
        )[chosen].mean()
    for name, model in ("scalar", Scalar()), ("coordinates", Coordinates()):
        interval = model.fit(X, y[:, 5, 0]).predict_interval(new, 0.9)
        results[name] = within(interval, new_y[:, 5, 0])[chosen].mean()
    return results


def plain_noise(seed):
    rng = np.random.default_rng(seed)
    x = draw(rng, 700)
    y = x[:, ::-1] + 0.5 * draw(rng, 700)
    return band_coverage(grid(x[:200]), y[:200], grid(x[200:]), y[200:])


def predictor_with_a_gap(seed):
    rng = np.random.default_rng(seed)
    x = draw(rng, 400, n_waves=12)
    y, gappy = x[:, ::-1] + 0.1 * draw(rng, 400), np.where(T[:, None] < 0.4, x, np.nan)
    return band_coverage(grid(x[:200]), y[:200], grid(gappy[200:]), y[200:])


def noisiest_fifth(seed):
    rng = np.random.default_rng(seed)
    x = draw(rng, 1400)
    noise = 0.3 * np.exp(0.5 * x.mean(axis=(1, 2)))
    y = x + noise[:, None, None] * draw(rng, 1400)
    return band_coverage(
        grid(x[:400]), y[:400], grid(x[400:]), y[400:], noise[400:].argsort()[-200:]
    )


def sparse_response(seed):
    """Return the slope of predictions on the truth, and the coverage of 95% bands."""
    rng = np.random.default_rng(seed)
    x, dose = draw(rng, 500, n_waves=5), rng.normal(size=500)
    effect = np.cos(np.pi * T)[:, None]
    signal = x[:, ::-1] + dose[:, None, None] * effect
    y = signal + 0.3 * draw(rng, 500, n_waves=5) + rng.normal(0, 0.5, x.shape)
    is_seen = rng.random(x.shape).argsort(axis=1) < rng.integers(3, 7, (500, 1, 1))
    X, y = (
        pd.DataFrame({"x": grid(x), "dose": dose}),
        grid(np.where(is_seen, y, np.nan)),
    )
    nested, general, results = Nested(cv=5).fit(X, y), General(cv=5).fit(X, y), {}
    for name, model in ("nested", nested), ("general", general):
        results[f"{name} slope"] = np.vdot(
            model.predict(X).data_matrix, signal
        ) / np.vdot(signal, signal)
    bootstrap = nrrr.bootstrap_surfaces(nested, X, y, n_resamples=60)
    change = {"x": grid(effect[None])}
    results["nested band"] = holds(
        bootstrap.response_to(change)[1:], effect[::-1]
    ).mean()
    results["general band"] = holds(
        general.response_to(change)[1:], effect[::-1]
    ).mean()
    results["covariate band"] = holds(nested.covariate_band(), effect).mean()
    return results


def coefficient_bands(seed):
    rng, t, results = np.random.default_rng(seed), np.linspace(0, 1, 50), {}
    beta = np.sin(2 * np.pi * t)
    for n in 100, 1000:
        x = rng.normal(size=(n, 50)).cumsum(axis=1)
        y = np.trapezoid(x * beta, t) + rng.normal(0, 0.3, n)
        for name, model in ("components", Components()), ("scalar", Scalar()):
            band = [limit(t).ravel() for limit in model.fit(grid(x), y).coef_band()]
            results[f"{name}, n = {n}"] = within(band, beta).mean()
    return results


def papers_simulation(seed):
    X, y, truth = make_nested_regression(n_points=None, random_state=seed)
    result = nrrr.bootstrap_surfaces(
        Nested().fit(X, y), X, y, n_resamples=200, n_points=12
    )
    true = truth.coef(result.estimate.grid_points, grid=True)
    whole = holds(result.simultaneous, true).all(axis=(1, 2, 3))
    return {
        "pointwise": holds(result.pointwise, true).mean(),
        "simultaneous": whole.mean(),
    }


def mean_of(study, seeds):
    return pd.DataFrame(map(study, seeds), dtype=float).mean()


def hot_days():
    """Return the coverage of 90% bands for day-ahead demand in Adelaide's last three
    years: on all days, and on those above 32 °C.
    """
    adelaide, sunday_first = (
        nrrr.datasets.fetch_adelaide(center=False),
        np.roll(np.arange(7), 1),
    )
    heat, demand = (
        grid(part.data_matrix[..., sunday_first].mT.reshape(-1, 48))
        for part in (adelaide.data, adelaide.target)
    )
    past, y = nrrr.tables.lag(demand, [1, 7])
    X = pd.DataFrame(
        {"heat": heat[7:], "past": past, "day": pd.Categorical(np.arange(len(y)) % 7)}
    )
    train, test, results = slice(-1095), slice(-1095, None), {}
    is_hot = heat[test].data_matrix.max(axis=(1, 2)) > 32
    for name, model in ("nested", Nested()), ("general", General()):
        model.fit(X[train], y[train])
        for kind, simultaneous in ("", True), (", pointwise", False):
            held = holds(
                model.predict_band(X[test], simultaneous=simultaneous),
                y[test].data_matrix,
            )
            held = held.all(axis=(1, 2)) if simultaneous else held.mean(axis=(1, 2))
            results |= {
                f"{name}{kind}, all": held.mean(),
                f"{name}{kind}, hot": held[is_hot].mean(),
            }
    return pd.Series(results)


def permuted_subjects(seed, dti):
    """Give each patient of the DTI study another's scores, who had as many visits.
    Their order is shuffled too, as scans and scores both drift over the visits.
    """
    rng, frame = np.random.default_rng(seed), dti.frame.query("case")
    visits, scores = frame.groupby("subject").indices, np.empty(len(frame))
    for size in {len(rows) for rows in visits.values()}:
        table = np.array([rows for rows in visits.values() if len(rows) == size])
        scores[table] = frame["pasat"].to_numpy()[
            rng.permuted(rng.permutation(table), axis=1)
        ]
    X = dti.data[frame.index.to_numpy()]
    return {"scalar": Scalar().fit(X, scores, groups=frame["subject"]).p_value_ <= 0.05}
