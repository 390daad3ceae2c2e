import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import is_math_text
from matplotlib.text import Text

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import NestedReducedRankTensorRegression as Tensor
from skfda_nrrr import plotting

from ..simulated import distance, thinned

NAME = r"$\oops <b> $"  # As a formula, it would fail to draw.
TABLE = pd.DataFrame({"error": [1.0, 2.0], "difference_se": [0, 0.1]}, [NAME, "other"])
PLOTS = [
    lambda m, X, y, ax: plotting.plot_surface(m, s_ticks={0.5: NAME}, ax=ax),
    lambda m, X, y, ax: plotting.plot_surface(
        m, 0, 0, "both", t_ticks=lambda t: NAME, ax=ax
    ),
    lambda m, X, y, ax: plotting.plot_surfaces(m, ax=ax),
    lambda m, X, y, ax: plotting.plot_loadings(m, ax=ax),
    lambda m, X, y, ax: plotting.plot_latent_curves(m, X, y, ax=ax),
    lambda m, X, y, ax: plotting.plot_prediction(m, X, y, 3, ax=ax),
    lambda m, X, y, ax: plotting.plot_residuals(
        m, X, thinned(y, np.random.default_rng(0), 3, 8), ax=ax
    ),
    lambda m, X, y, ax: plotting.plot_basis_comparison(TABLE, ax=ax),
]


@pytest.fixture(scope="module")
def named(problem):
    X, y = problem
    X = X.copy(coordinate_names=[NAME, "b", "c"], argument_names=[NAME])
    y = y.copy(coordinate_names=[NAME, "v"], argument_names=[NAME])
    return Nested().fit(X, y), X, y


@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("own_axes", [False, True])
@pytest.mark.slow
def test_names_stay_text(named, plot, own_axes):
    ax = plt.subplots()[1] if own_axes else None
    figure = plot(*named, ax)
    figure.canvas.draw()
    texts = [
        text.get_text() for text in figure.findobj(Text) if "oops" in text.get_text()
    ]
    assert texts
    assert not any(map(is_math_text, texts))
    assert ax is None or figure is ax.figure


def test_heatmaps_show_the_surfaces_on_a_centred_scale(model):
    image = plotting.plot_surface(model, "v", "a").axes[0].images[0]
    centres = (np.arange(150) + 0.5) / 150
    expected = model.surface("v", "a")((centres, centres), grid=True)[0, ..., 0]
    assert image.origin == "lower"
    assert distance(image.get_array(), expected.T) < 1e-9
    assert image.get_clim() == pytest.approx(np.abs(expected).max() * np.array([-1, 1]))

    panel = plotting.plot_surfaces(model, standardize=False).axes[5]
    centres = (np.arange(100) + 0.5) / 100
    expected = model.surface("v", "c")((centres, centres), grid=True)[0, ..., 0]
    assert distance(panel.images[0].get_array(), expected.T) < 1e-9


def test_residuals_are_observed_less_predicted(model, problem):
    X, y = problem
    line = (
        plotting.plot_residuals(model, X[:1], y[:1], responses=["v"]).axes[0].lines[0]
    )
    expected = (y[:1] - model.predict(X[:1])).data_matrix[0, :, 1]
    np.testing.assert_allclose(line.get_ydata(), expected)


@pytest.mark.slow
def test_the_selection_plot_marks_the_choice(model, problem):
    tensor = Tensor(criterion="bic").fit(*(c.data_matrix[:, ::8] for c in problem))
    for fit in (model, tensor):
        figure = plotting.plot_selection(fit)
        figure.canvas.draw()
        assert len(figure.axes) == (6 if fit is model else 4)
        for ax in figure.axes:
            marker = ax.containers[0].lines[0]
            assert marker.get_xdata()[0] == getattr(fit, f"{ax.get_xlabel()}_")
