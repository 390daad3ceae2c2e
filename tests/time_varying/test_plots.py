import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from skfda import FDataGrid

from skfda_nrrr import TimeVaryingReducedRankRegression
from skfda_nrrr.datasets import make_time_varying_regression
from skfda_nrrr.plotting import (
    plot_coefficient_paths,
    plot_cumulative_errors,
    plot_log_likelihood,
)

X, Y, _ = make_time_varying_regression(120, n_responses=2, random_state=0)
Y[110] = np.nan
FRAME = pd.DataFrame(Y, pd.period_range("2001-01", periods=120), ["_a", r"$\b$"])


@pytest.fixture(scope="module")
def fit():
    return TimeVaryingReducedRankRegression(2).fit(X[:100], FRAME[:100])


def test_paths_are_drawn_under_their_literal_names(fit):
    figure, ax = plt.subplots()
    assert plot_coefficient_paths(fit, [("_a", 3), (1, "x0")], ax=ax) is figure
    figure.canvas.draw()

    assert_allclose(ax.lines[0].get_ydata(), fit.coefficients()[:, 0, 3])
    assert [text.get_text() for text in ax.get_legend().texts] == [
        "_a on x3",
        r"\$\b\$ on x0",
    ]
    assert len(ax.collections) == 2
    assert not plot_coefficient_paths(fit, level=None).axes[0].collections


def test_the_likelihood_path_is_drawn(fit):
    line = plot_log_likelihood(fit).axes[0].lines[0]
    assert_allclose(line.get_ydata(), fit.log_likelihood_path_)


def test_errors_add_up_past_a_missing_row(fit):
    frozen = fit.predict(X[100:])
    others = {"frozen": frozen.iloc[:, ::-1]}
    ax = plot_cumulative_errors(fit, X[100:], FRAME[100:], others=others).axes[0]
    squares = np.nansum((Y[100:] - frozen.to_numpy()) ** 2, axis=1)
    assert_allclose(ax.lines[1].get_ydata(), squares.cumsum())
    with pytest.raises(ValueError, match="'short' has 3"):
        plot_cumulative_errors(fit, X[100:], FRAME[100:], others={"short": frozen[:3]})


def test_errors_of_curves_are_integrated():
    points = np.linspace(0, 2, 9)
    y = FDataGrid(Y @ [np.ones(9), points], points)
    fit = TimeVaryingReducedRankRegression(2).fit(X[:100], y[:100])
    off_by_three = y[100:] + 3
    figure = plot_cumulative_errors(fit, X[100:], y[100:], others={"": off_by_three})
    assert figure.axes[0].lines[1].get_ydata()[-1] == pytest.approx(19 * 9 * 2)
    axes = plot_coefficient_paths(fit, [(0, 1), (0, 2)], y_point=0.5).axes
    assert [ax.get_title() for ax in axes] == [
        f"y0 at t = 0.5\non x{k}" for k in (1, 2)
    ]
