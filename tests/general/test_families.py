"""Curves of events, counts and quantiles, against tables and known truths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr._glm import irls, smoothing

from ..simulated import grid

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
T = np.linspace(0, 1, 30)
ARMS = pd.DataFrame({"arm": np.repeat(["a", "b"], 40)})
KINDS = {
    "binomial": (
        {"family": "binomial"},
        lambda rng, link: rng.binomial(1, special.expit(link)),
    ),
    "poisson": ({"family": "poisson"}, lambda rng, link: rng.poisson(np.exp(link))),
    "median": (
        {"quantile": 0.5},
        lambda rng, link: link + rng.standard_t(2, link.shape),
    ),
}


def centre(estimate):
    lower, upper = estimate.band()
    return (lower.data_matrix + upper.data_matrix).ravel() / 2


def test_two_arms_have_haldanes_odds_ratio_even_under_separation():
    y = 1.0 * (np.random.default_rng(0).random((80, 30)) < 0.4)
    y[:40, :10], y[40:, 5:12] = 0, 1
    model = General(family="binomial").fit(ARMS, grid(y))
    contrast = model.contrast({"arm": "a"}, {"arm": "b"})
    events = y.reshape(2, 40, 30).sum(axis=1) + 0.5
    woolf = np.sqrt(np.sum(1 / events + 1 / (41 - events), axis=0))
    haldane = -np.diff(np.log(events / (41 - events)), axis=0)[0]
    # One Newton step comes within a small part of a standard error of those.
    assert np.median(np.abs(centre(contrast) - haldane) / woolf) < 0.02
    assert np.max(np.abs(centre(contrast) - haldane) / woolf) < 1
    assert np.median(
        contrast.standard_error.data_matrix.ravel() / woolf
    ) == pytest.approx(1, abs=0.05)
    assert np.abs(contrast.estimate.data_matrix).max() < 15


def test_errors_of_counts_allow_for_overdispersion():
    y = np.random.default_rng(0).negative_binomial(1, 1 / 21, (80, 30)) * 1.0
    contrast = (
        General(family="poisson")
        .fit(ARMS, grid(y))
        .contrast({"arm": "a"}, {"arm": "b"})
    )
    arms = y.reshape(2, 40, 30)
    delta = np.sqrt(np.sum(arms.var(axis=1, ddof=1) / 40, axis=0)) / 20
    ratios = contrast.standard_error.data_matrix.ravel() / delta
    assert_allclose(np.quantile(ratios, [0.1, 0.9]), 1, atol=0.03)


def test_rare_events_keep_their_rate():
    y = 1.0 * (np.random.default_rng(0).random((80, 200)) < 0.005)
    predicted = General(family="binomial").fit(ARMS, grid(y)).predict(ARMS)
    assert predicted.data_matrix.mean() == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.parametrize("sampling", ["whole", "gaps", "sparse"])
@pytest.mark.parametrize("kind", KINDS)
def test_scalars_and_curves_act_through_the_link(kind, sampling):
    rng, (options, draw) = np.random.default_rng(0), KINDS[kind]
    t = np.linspace(0, 1, 150 if sampling == "sparse" else 30)
    x, u = 0.5 * rng.normal(size=(2, 500, 4)) @ np.cos(np.pi * np.outer(range(4), t))
    z = rng.normal(size=500)
    link = np.outer(z, np.sin(3 * t)) / 2 + x * t + np.outer(np.trapezoid(u, t), 1 - t)
    y = 1.0 * draw(rng, link)
    y[rng.random(y.shape) < {"whole": 0, "gaps": 0.2, "sparse": 0.9}[sampling]] = np.nan
    X = pd.DataFrame({"z": z, "x": grid(x), "u": grid(u)})
    model = General(formula="z + concurrent(x) + surface(u)", **options)
    model.fit(X, grid(y), rng.uniform(0.5, 1.5, 500))
    means = model.predict(X, t).data_matrix[..., 0]
    fitted = {"binomial": special.logit, "poisson": np.log}.get(kind, np.array)(means)
    assert np.mean((fitted - link) ** 2) < 0.15 * link.var()
    for name, truth in ("z", np.sin(3 * t) / 2), ("x", t):
        lower, upper = (own(t).ravel() for own in model.effect_band(name))
        assert np.mean((lower < truth) & (truth < upper)) > 0.8 - 0.15 * (
            sampling == "sparse"
        )
    assert (model.terms()["p_value"] < 0.01).sum() >= 3 - (sampling == "sparse")
    lower, upper = (own.data_matrix for own in model.predict_band(X[:20]))
    assert lower.min() >= (-np.inf if kind == "median" else 0)
    assert upper.max() <= (1 if kind == "binomial" else np.inf)


@pytest.mark.parametrize("level", [0.1, 0.5, 0.75])
def test_a_quantile_is_near_the_samples_own_in_any_unit(level):
    y = np.random.default_rng(0).lognormal(size=(4000, 3))
    table = pd.DataFrame(index=range(4000))
    for unit in 1e-6, 1e6:
        mean = (
            General(formula="1", quantile=level).fit(table, grid(y * unit)).mean_curve()
        )
        assert_allclose(centre(mean) / unit, np.quantile(y, level, axis=0), rtol=0.03)


@pytest.mark.parametrize("level", [0.5, 0.8])
def test_a_quantile_minimises_the_pinball_loss_where_its_line_is_wrong(level):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=500)})
    y = np.abs(table.to_numpy()) + 0.3 * rng.normal(size=(500, 4))
    fitted = General(quantile=level).fit(table, grid(y)).predict(table).data_matrix
    peer = QuantileRegressor(quantile=level, alpha=0)
    exact = np.transpose([peer.fit(table, k).predict(table) for k in y.T])
    loss, least = (
        mean_pinball_loss(y, k, alpha=level) for k in (fitted[..., 0], exact)
    )
    assert least <= loss < 1.01 * least


def test_a_known_subjects_quantile_holds_its_share():
    rng, groups = np.random.default_rng(0), np.arange(1200) // 60
    y = 3 * rng.normal(size=(20, 8))[groups] + rng.normal(size=(1200, 8))
    table = pd.DataFrame({"subject": groups})
    model = General(formula="(1 | subject)", quantile=0.8).fit(table[::2], grid(y[::2]))
    below = y[1::2] < model.predict(table[1::2]).data_matrix[..., 0]
    assert below.mean() == pytest.approx(0.8, abs=0.03)


def test_a_known_subject_gets_their_own_rate():
    rng, groups = np.random.default_rng(0), np.arange(600) // 50
    rates = rng.gamma(2, size=(12, 1)) * (1 + T)
    table = pd.DataFrame({"subject": groups})
    model = General(formula="(1 | subject)", family="poisson")
    curves = model.fit(table, grid(1.0 * rng.poisson(rates[groups]))).group_curves(
        "subject"
    )
    assert np.sqrt(np.mean((curves.data_matrix[..., 0] - rates) ** 2 / rates)) < 0.16


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "binomial"}, r"Sample 3 of y has a value outside \[0, 1\]"),
        ({"family": "poisson"}, r"Sample 7 of y has a value outside \[0, inf\]"),
        ({"family": "gamma"}, "family"),
        ({"quantile": 0.99}, "needs 100 samples for each coefficient"),
        ({"quantile": 90}, "between 0 and 1"),
        ({"quantile": 0.5, "family": "poisson"}, "takes no family"),
        ({"quantile": 0.5, "nonlinear": True}, "in a formula"),
    ],
)
def test_errors_name_the_cure(options, message):
    y = np.zeros((80, 30))
    y[:, 0], y[3, 4], y[7, 2] = np.linspace(0, 1, 80), 2, -1
    with pytest.raises(ValueError, match=message):
        General(**options).fit(ARMS, grid(y))


def large_groups(kind, seed):
    rng, (options, draw) = np.random.default_rng(seed), KINDS[kind]
    table = pd.DataFrame({"g": rng.integers(8, size=400), "z": rng.normal(size=400)})
    table["arm"] = table["g"] % 2
    link = np.outer(table["z"], T) + rng.normal(0, 0.5, (8, 30))[table["g"]]
    y, weights = 1.0 * draw(rng, link), rng.uniform(0.5, 2, 400)
    y[rng.random(y.shape) < 0.02] = np.nan
    return General(formula="z + arm + (1 + z | g)", **options), table, y, weights


@pytest.mark.parametrize("seed", range(2, 6))
@pytest.mark.parametrize("kind", ["binomial", "poisson"])
def test_an_arm_without_events_has_a_useful_band(kind, seed):
    """Half a count among some 200 curves is a log ratio of about -6."""
    model, table, y, weights = large_groups(kind, seed)
    y[table["arm"] == 1, :3] *= 0
    lower, upper = model.fit(table, grid(y), weights).effect_band("arm")
    assert lower(T[:3]).min() > -13
    assert upper(T[:3]).max() < 1


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["binomial", "poisson"])
def test_summarised_groups_give_what_their_rows_give(kind, seed, monkeypatch):
    """One strength of penalty rules out a near tie between two."""
    model, table, y, weights = large_groups(kind, seed)
    monkeypatch.setattr(smoothing, "STRENGTHS", np.array([10.0]))

    def results(is_summarised):
        model.fit(table, grid(y), weights)
        observed = model._model.fits[0].training.observed
        assert isinstance(observed, irls.Summarised) == is_summarised
        bands = [own.data_matrix for k in (0, 1) for own in model.effect_band(k)]
        return (
            bands,
            model.predict(table).data_matrix,
            model.predict_band(table)[1].data_matrix,
        )

    fast = results(True)
    monkeypatch.setattr(irls, "GroupReweighting", irls.Reweighting)
    for own, other in zip(fast, results(False), strict=True):
        assert_allclose(own, other, rtol=0.01, atol=0.01)


def test_a_few_bursts_in_one_arm_are_no_evidence():
    y = np.zeros((80, 30))
    y[:3] = np.random.default_rng(0).integers(500, 2000, (3, 30))
    assert General(family="poisson").fit(ARMS, grid(y)).terms()["p_value"].item() > 0.2


def test_ties_at_the_quantile_are_no_evidence():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(5):
        y = np.round(rng.lognormal(4, 1.5, (80, 30))) * (rng.random((80, 30)) < 0.3)
        model = General(quantile=0.5).fit(ARMS, grid(y))
        p_values.append(model.terms()["p_value"].item())
        medians = model.predict(ARMS).data_matrix
        assert np.abs(medians).max() < np.quantile(y[y > 0], 0.05)
    assert min(p_values) > 0.02
