"""A contrast's band, p-value, intervals and figures say the same."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from skfda import FDataGrid

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import plotting

T = np.linspace(0, 10, 60)
LEVELS = ["$a$", "_b", "c"]


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": LEVELS * 15})
    y = np.einsum(
        "nkr,kt->ntr", rng.normal(size=(45, 9, 2)), np.cos(np.outer(range(9), T) / 3)
    )
    y[::3, :, 0] += 7 * np.sin(0.63 * T)
    curves = FDataGrid(y, T, coordinate_names=["knee", "hip"])
    return General(formula="site").fit(table, curves), y


def test_intervals_are_where_the_band_leaves_zero(study):
    for estimate in study[0].pairwise("site").values():
        found = estimate.intervals()
        lower, upper = (own.data_matrix[0] for own in estimate.band())
        for k, name in enumerate(["knee", "hip"]):
            own = found[found["response"] == name]
            inside = (own[["start"]].to_numpy() <= T) & (own[["end"]].to_numpy() >= T)
            assert (inside.any(axis=0) == ((lower > 0) | (upper < 0))[:, k]).all()
        assert (estimate.p_value < 0.05) == (len(found) > 0)
        assert not len(found) or found["p_value"].min() == pytest.approx(
            estimate.p_value
        )


def test_pairs_and_responses_are_allowed_for(study):
    model, first, second = study[0], {"site": "$a$"}, {"site": "c"}
    single = model.contrast(first, second)["knee"]
    assert len(single.intervals()) == 2
    assert single.estimate.coordinate_names == ("knee",)
    assert model.pairwise("site")["$a$", "c"].p_value == pytest.approx(
        6 * single.p_value
    )
    assert model.term_test("site").p_value == model.terms()["p_value"].item()
    assert model.term_test("site")["hip"].p_value > 0.05


def test_the_statistic_is_that_of_the_analysis_of_variance(study):
    model, y = study
    test = model.term_test("site")
    expected = stats.f_oneway(y[::3], y[1::3], y[2::3]).statistic
    assert_allclose(test.statistic.data_matrix[0], expected, rtol=1e-6)
    assert (test.df["numerator"] <= 2).all()
    beyond = test.statistic.data_matrix > test.threshold().data_matrix
    found = test.intervals()
    inside = (found[["start"]].to_numpy() <= T) & (found[["end"]].to_numpy() >= T)
    assert inside.any()
    assert (inside.any(axis=0) == beyond[0, :, 0]).all()


def test_an_interaction_is_drawn_and_a_repeated_factor_refused(study):
    table = pd.DataFrame({"site": LEVELS * 15, "z": np.arange(45.0)})
    y = FDataGrid(study[1], T)
    figure = plotting.plot_effects(General(formula="site * z").fit(table, y))
    title = figure.axes[-1].get_title().replace("\n", " ")
    assert title == r"(site c − site \$a\$) × (z, per SD)"
    slopes = [np.polyfit(table["z"][k::3], study[1][k::3, :, 0], 1)[0] for k in (2, 0)]
    expected = np.subtract(*slopes) * table["z"].std(ddof=0)
    assert_allclose(figure.axes[-1].lines[0].get_ydata(), expected, atol=1e-8)
    plt.close(figure)
    with pytest.raises(ValueError, match=r"\(1 \| site\) repeats fixed terms"):
        General(formula="site + (1 | site)").fit(table, y)


def test_the_effect_size_is_cohens_d(study):
    model, y = study
    contrast = model.contrast({"site": "$a$"}, {"site": "c"})
    pooled = np.sqrt(y.reshape(15, 3, 60, 2).var(axis=0, ddof=1).mean(axis=0))
    assert_allclose(
        contrast.effect_size.data_matrix,
        contrast.estimate.data_matrix / pooled,
        rtol=1e-6,
    )


def test_unknown_settings_are_refused(study):
    with pytest.raises(ValueError, match="'site' has no level 'd'"):
        study[0].mean_curve({"site": "d"})
    with pytest.raises(ValueError, match="'age' is not among"):
        study[0].mean_curve({"age": 3})
    with pytest.raises(ValueError, match="no random term"):
        study[0].group_curves()


def test_figures_show_the_results_and_keep_names_as_text(study):
    model = study[0]
    means = plotting.plot_means(model, "site", "hip").axes[0]
    assert [t.get_text() for t in means.figure.legends[0].texts] == [
        r"\$a\$",
        "_b",
        "c",
    ]
    expected = model.mean_curve({"site": "c"}).estimate.data_matrix[0, :, 1]
    assert_allclose(means.lines[2].get_ydata(), expected)
    contrast = model.contrast({"site": "$a$"}, {"site": "c"})
    assert [len(own.patches) for own in contrast.plot().axes] == [2, 0]
    assert len(model.term_test("site").plot().axes[0].patches) == 2
    assert len(plotting.plot_diagnostics(model).axes[0].lines) == 45 + 1
    titles = [own.get_title() for own in plotting.plot_effects(model).axes]
    assert titles == [r"site _b − site \$a\$", r"site c − site \$a\$"]
    assert len(contrast.plot().legends) == 1
    mean = model.mean_curve({"site": "$a$"})["knee"]
    assert [len(mean.plot(shade=k).axes[0].patches) for k in (None, True)] == [0, 2]
    plt.close("all")


def test_a_plot_draws_a_flags_step_and_nothing_that_is_undetermined():
    rng, flag = np.random.default_rng(0), np.arange(40) % 2
    x = rng.normal(size=(40, 60)) * (T > 3)
    y = x + 5 * flag[:, None] + 0.01 * rng.normal(size=x.shape)
    X = pd.DataFrame({"x": FDataGrid(x, T), "flag": flag})
    figure = plotting.plot_effects(General("concurrent").fit(X, FDataGrid(y, T)))
    slope, step = (panel.lines[0].get_ydata() for panel in figure.axes)
    assert (np.isnan(slope) == (T <= 3)).all()
    assert_allclose(step, 5, atol=0.02)
    plt.close(figure)


def test_a_peak_is_described_by_the_curves_there(study):
    contrast = study[0].contrast({"site": "$a$"}, {"site": "c"})["knee"]
    for _, row in contrast.intervals().iterrows():
        inside = (row["start"] <= T) & (row["end"] >= T)
        assert row["peak"] == T[np.argmax(contrast.statistic(T).ravel() * inside)]
        curves = contrast.estimate, *contrast.band(), contrast.effect_size
        expected = [curve(row["peak"]).item() for curve in curves]
        assert_allclose(row[["estimate", "lower", "upper", "effect_size"]], expected)


def test_the_table_of_terms_has_the_strongest_points_test(study):
    row, test = study[0].terms().iloc[0], study[0].term_test("site")
    assert row["statistic"] == pytest.approx(test.statistic.data_matrix.max())
    assert row["numerator_df"] == test.df["numerator"].iloc[0]
    assert row["denominator_df"] == pytest.approx(21 * row["numerator_df"], rel=0.1)
