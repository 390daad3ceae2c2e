"""One rule for each thing, on every estimator that the package exports."""

import inspect
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from skfda import FDataGrid
from skfda.representation.basis import FiniteElementBasis, FourierBasis
from skfda.representation.interpolation import SplineInterpolation
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import skfda_nrrr
from skfda_nrrr import plotting
from skfda_nrrr._scalar.base import ScalarRegressor

from .simulated import smooth_problem

N, T = 48, np.linspace(0, 1, 12)
X, Y = (part.data_matrix for part in smooth_problem(N, n_points=len(T))[:2])
NAMES = [f"s{k}" for k in range(N)]
QUICK = {"cv": 3, "rank": 2}
ESTIMATORS = [
    kind
    for kind in map(skfda_nrrr.__dict__.get, skfda_nrrr.__all__)
    if inspect.isclass(kind) and issubclass(kind, BaseEstimator)
    if hasattr(kind, "predict")
]


@dataclass
class Case:
    """An estimator, and how it takes the same arrays."""

    model: BaseEstimator

    @property
    def takes_arrays(self):
        return get_tags(self.model).input_tags.three_d_array

    @property
    def is_scalar(self):
        return isinstance(self.model, ScalarRegressor) or is_classifier(self.model)

    def x(self, values=X, points=T, **options):
        return values if self.takes_arrays else FDataGrid(values, points, **options)

    def y(self, values=Y, **options):
        if is_classifier(self.model):
            return 1.0 * (values[:, 1, 0] > np.median(Y[:, 1, 0]))
        return values[:, 1, 0] if self.is_scalar else self.x(values, **options)

    def fit(self, x=None, y=None, **extras):
        x, y = self.x() if x is None else x, self.y() if y is None else y
        return clone(self.model).fit(x, y, **extras)

    def predictions(self, x=None, y=None, new=None, **extras):
        fit = self.fit(x, y, **extras)
        new = next(one for one in (new, x, self.x()) if one is not None)
        predicted = getattr(fit, "predict_proba", fit.predict)(new)
        return getattr(predicted, "data_matrix", predicted)


def cases(condition=lambda case: True):
    made = [
        Case(kind(**{k: v for k, v in QUICK.items() if k in kind().get_params()}))
        for kind in ESTIMATORS
    ]
    return pytest.mark.parametrize(
        "case", [*filter(condition, made)], ids=lambda case: type(case.model).__name__
    )


every, on_curves = cases(), cases(lambda case: not case.takes_arrays)
weighted = cases(lambda case: has_fit_parameter(case.model, "sample_weight"))


def outcome(call):
    try:
        return call()
    except ValueError as error:
        return str(error)


@every
@pytest.mark.parametrize("side", "xy")
def test_nan_na_and_masks_mean_the_same(case, side):
    if side == "y" and is_classifier(case.model):
        return
    values = X if side == "x" else Y
    hole = np.zeros(values.shape, dtype=bool)
    hole[3, 1, 0] = True
    forms = [
        np.where(hole, np.nan, values),
        np.ma.array(np.where(hole, -9999, values), mask=hole),
    ]
    forms += [np.where(hole, pd.NA, values)] * (side == "y" and case.is_scalar)
    expected, *others = (
        outcome(lambda v=v: case.predictions(**{side: getattr(case, side)(v)}))
        for v in forms
    )
    assert isinstance(expected, np.ndarray) or "Sample 3" in expected
    for other in others:
        np.testing.assert_array_equal(other, expected)


@on_curves
def test_the_summary_says_how_much_is_missing(case):
    values = X.copy()
    values[: N // 2, 6:] = np.nan
    for x, text in (X, "none"), (values, "25% of X"):
        lines = repr(case.fit(case.x(x)).summary()).splitlines()
        assert text in next(line for line in lines if "Missing" in line)


@every
def test_labels_in_another_order_are_refused(case):
    if case.takes_arrays:
        x, y = case.x(), case.y()
    else:
        x, y = case.x(sample_names=NAMES), case.y(sample_names=NAMES)
        wrong = case.y(sample_names=NAMES[::-1])
        with pytest.raises(ValueError, match="different orders"):
            case.fit(x, pd.Series(wrong, NAMES[::-1]) if case.is_scalar else wrong)
    extras = {"groups": pd.Series(np.arange(N) // 4, NAMES[::-1])}
    extras["sample_weight"] = pd.Series(
        1.0, NAMES if case.takes_arrays else NAMES[::-1]
    )
    extras = {k: v for k, v in extras.items() if has_fit_parameter(case.model, k)}
    for given in [extras] if case.takes_arrays else ({k: extras[k]} for k in extras):
        with pytest.raises(ValueError, match="different orders"):
            case.fit(x, y, **given)


@weighted
def test_weights_are_continuous_and_their_scale_does_not_matter(case):
    counts = np.arange(N) % 3 + 1
    expected = case.predictions(sample_weight=counts)
    for weights in counts + 1e-7, 1000 * counts:
        assert_allclose(case.predictions(sample_weight=weights), expected, atol=1e-3)
    if hasattr(case.model, "predict_interval"):
        fits = case.fit(sample_weight=counts), case.fit(sample_weight=1000 * counts)
        assert_allclose(*(fit.predict_interval(case.x()) for fit in fits), atol=1e-3)


@on_curves
@pytest.mark.parametrize("levels", [["a", "b", "c"], pd.Categorical(["a", "b", "c"])])
def test_a_level_without_training_samples_is_refused(case, levels):
    table = pd.DataFrame(
        {"x": case.x(), "site": pd.Series(levels).array.take(np.arange(N) % 3)}
    )
    known = np.flatnonzero(table["site"] != "c")
    fit = case.fit(table.iloc[known], case.y(Y[known]))
    with pytest.raises(ValueError, match=r"Sample 2.*site"):
        fit.predict(table)


@every
@pytest.mark.parametrize(
    ("unit", "zero"), [([1e3, 1, 1e-4], 273.15), (1e-99, 0), (1e99, 0)]
)
def test_no_prediction_depends_on_a_unit_or_a_zero(case, unit, zero):
    actual = case.predictions(case.x((X + zero) * unit))
    assert_allclose(actual, case.predictions(), atol=2e-3)


@every
@pytest.mark.parametrize(
    ("unit", "message"), [(1e-170, "smaller unit"), (1e170, "Sample 0")]
)
def test_numbers_whose_squares_leave_float64_are_refused(case, unit, message):
    with pytest.raises(ValueError, match=message):
        case.fit(case.x(X * unit))


@on_curves
def test_neither_a_wider_domain_nor_its_unit_changes_a_score(case):
    expected = case.fit().score(case.x(), case.y())
    for x, y in [
        (case.x(domain_range=(-1, 3)), case.y(domain_range=(0, 2))),
        (case.x(points=1e4 * T + 2000), case.y(points=1e4 * T + 2000)),
    ]:
        assert case.fit(x, y).score(x, y) == pytest.approx(expected, abs=5e-4)


@every
def test_more_variables_than_samples_are_valid(case):
    values = np.random.default_rng(0).normal(size=(2, 15, len(T), 30))
    values = values[..., : 12 if hasattr(case.model, "effects") else None]  # For time.
    values[1, :, 1, 0] = np.median(Y[:, 1, 0]) + np.cos(np.pi * np.arange(15)) * (
        2 + values[0, :, 0, 0] / 9
    )
    model = clone(case.model)
    sizes = {"x_rank": 2, "y_rank": 2}
    model.set_params(**{k: v for k, v in sizes.items() if k in model.get_params()})
    scores = cross_val_score(model, case.x(values[0]), case.y(values[1]), cv=3)
    assert np.isfinite(scores).all()


@cases(lambda case: not (case.takes_arrays or case.is_scalar))
def test_results_are_described_as_the_response_is(case):
    y = case.y(
        coordinate_names=["u", "v"],
        argument_names=["hour"],
        interpolation=SplineInterpolation(3),
        extrapolation="periodic",
    )
    predicted = case.fit(y=y).predict(case.x(sample_names=NAMES))
    for name in "coordinate_names", "argument_names", "interpolation", "extrapolation":
        assert getattr(predicted, name) == getattr(y, name)
    assert list(predicted.sample_names) == NAMES


@every
def test_the_selection_is_a_table_and_a_plot(case):
    pipeline = make_pipeline(FunctionTransformer(), clone(case.model))
    with pytest.raises(NotFittedError):
        plotting.plot_selection(pipeline)
    table = pipeline.fit(case.x(), case.y())[-1].selection_results_
    assert table["selected"].sum() == 1
    is_nested = "x_rank" in table  # It gives up some error for fewer latent curves.
    assert table["score"][table["selected"]].item() == pytest.approx(
        table["score"].min(), rel=0.03 if is_nested else 1e-3
    )
    if len(table) > 1:
        assert plotting.plot_selection(pipeline).axes


TOOLS = [getattr(plotting, name) for name in plotting.__all__]
TOOLS += [getattr(skfda_nrrr, n) for n in skfda_nrrr.__all__ if n.islower()]
TOOLS = [
    tool
    for tool in filter(inspect.isfunction, TOOLS)
    if next(iter(inspect.signature(tool).parameters)) in ("model", "estimator")
    and tool is not skfda_nrrr.rolling_forecast  # It takes any estimator.
]


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_names_the_models_that_it_takes(tool):
    needed = [
        p
        for p in inspect.signature(tool).parameters.values()
        if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD
    ]
    with pytest.raises(TypeError, match=r"takes a \w+(Regression|CV|Ridge|Forecaster)"):
        tool(FunctionTransformer(), *[None] * (len(needed) - 1))


def with_basis(case, basis):
    names = {"basis", "x_basis"} & case.model.get_params().keys()
    return Case(clone(case.model).set_params(**dict.fromkeys(names, basis)))


takes_basis = cases(lambda case: {"basis", "x_basis"} & case.model.get_params().keys())


@takes_basis
@pytest.mark.parametrize("n_hours", [24, 25])
def test_a_fourier_basis_finds_the_period(case, n_hours):
    hours = np.arange(n_hours)
    angles = np.pi * hours / 12
    x = X[:, [0, 5, 11], 0] @ [np.sin(angles), np.cos(angles), np.sin(2 * angles)]
    fit = with_basis(case, FourierBasis(n_basis=5)).fit(case.x(x, hours))
    assert "period 24;" in repr(fit.summary())


@takes_basis
def test_finite_elements_are_a_basis(case):
    cells = np.column_stack([np.arange(7), np.arange(1, 8)])
    basis = FiniteElementBasis(
        np.linspace(0, 1, 8)[:, None], cells, domain_range=(0, 1)
    )
    assert with_basis(case, basis).fit().score(case.x(), case.y()) > 0.5
