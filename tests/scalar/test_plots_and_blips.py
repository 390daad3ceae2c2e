import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skfda import FDataGrid
from sklearn.exceptions import NotFittedError

from skfda_nrrr import (
    KernelRegressionCV,
    PrincipalComponentRegression,
    PrincipalCoordinateRidge,
    ScalarOnFunctionRegression,
)
from skfda_nrrr.datasets import make_blips
from skfda_nrrr.plotting import (
    plot_coefficient,
    plot_cv_curve,
    plot_distance_matrix,
    plot_fitted,
    plot_hat_matrix,
)

from .helpers import POINTS, linear_sample

NOT_A_FORMULA = r"$\nothing$"


@pytest.mark.parametrize("length", [1, 24])
def test_the_coefficient_of_a_named_predictor(length):
    X, y = linear_sample()
    other = FDataGrid(linear_sample(seed=1)[0].data_matrix, POINTS * length)
    model = ScalarOnFunctionRegression()
    model.fit(pd.DataFrame({"a": other, NOT_A_FORMULA: X}), y)
    figure, ax = plt.subplots()
    assert plot_coefficient(model, NOT_A_FORMULA, simultaneous=True, ax=ax) is figure
    figure.canvas.draw()
    points, values = ax.lines[1].get_data()
    coef = model.coef_[1 if length == 1 else NOT_A_FORMULA]
    assert_allclose(values, coef(points).ravel())


@pytest.mark.parametrize(
    ("estimator", "chosen"),
    [
        (ScalarOnFunctionRegression, "alpha_"),
        (PrincipalComponentRegression, "n_components_"),
        (KernelRegressionCV, "bandwidth_"),
        (PrincipalCoordinateRidge, "n_components_"),
    ],
)
def test_curve_fit_and_hat_matrix(estimator, chosen):
    X, y = linear_sample()
    model = estimator().fit(X, pd.Series(y, name=NOT_A_FORMULA))
    curve, mark = plot_cv_curve(model).axes[0].lines
    assert mark.get_xdata() == getattr(model, chosen)
    assert mark.get_ydata() == pytest.approx(curve.get_ydata().min())
    figure = plot_fitted(model, X[:9], y[:9])
    figure.canvas.draw()
    dots = figure.axes[0].collections[0].get_offsets()
    assert_allclose(dots, np.column_stack([y, model.fitted_values_])[:9], atol=1e-7)
    image = plot_hat_matrix(model).axes[0].images[0].get_array()
    assert_allclose(image.data @ np.sort(y), model.fitted_values_[np.argsort(y)])


@pytest.mark.parametrize("alpha", [0, np.inf])
def test_a_choice_off_the_logarithmic_axis(alpha):
    model = ScalarOnFunctionRegression(alpha=alpha).fit(*linear_sample())
    figure = plot_cv_curve(model, "loo")
    figure.canvas.draw()
    assert_allclose(figure.axes[0].lines[1].get_ydata(), model.loo_error_)


def test_distances_are_ordered_by_the_chosen_response(toy):
    distances, y = np.array(toy["D_dtw"]), np.array(toy["y"])
    model = PrincipalCoordinateRidge("precomputed")
    model.fit(distances, pd.DataFrame({"up": y, "down": -y}))
    image = plot_distance_matrix(model, distances, response="down").axes[0].images[0]
    order = np.argsort(-y)
    assert_allclose(image.get_array(), distances[np.ix_(order, order)])
    with pytest.raises(ValueError, match="Pass it again"):
        plot_distance_matrix(model)


def test_plots_refuse_the_wrong_model():
    with pytest.raises(NotFittedError):
        plot_fitted(KernelRegressionCV())
    model = KernelRegressionCV().fit(*linear_sample())
    with pytest.raises(TypeError, match="takes a ScalarOnFunctionRegression"):
        plot_coefficient(model)
    with pytest.raises(ValueError, match="'rain' is not one of the responses"):
        plot_hat_matrix(model, response="rain")


def test_a_blip_turns_at_its_response():
    X, y = make_blips(20, n_points=201, curve_noise=0, noise=0, random_state=0)
    values, points = X.data_matrix[..., 0], X.grid_points[0]
    assert_array_equal(values.sum(axis=1), 0)
    assert_allclose(points[values.argmax(axis=1)], y + 0.0025, atol=0.0025)
    assert_allclose(points[values.argmin(axis=1)], y - 0.0475, atol=0.0025)


def test_blips_are_seeded_and_checked():
    assert make_blips(random_state=1)[0].equals(make_blips(random_state=1)[0])
    with pytest.raises(ValueError, match="n_points is 5"):
        make_blips(n_points=5)
