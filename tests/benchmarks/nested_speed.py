"""Nested reduced-rank regression against its peers."""

import warnings
from functools import partial

import numpy as np
from scipy.linalg import sqrtm
from skfda import FDataGrid
from skfda.ml.regression import FPLSRegression
from skfda.representation.basis import BSplineBasis
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline

from skfda_nrrr import (
    AdditiveExpansion,
    TimeVaryingReducedRankRegression,
    bootstrap_surfaces,
)
from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import NestedReducedRankTensorRegression as Tensor
from skfda_nrrr.datasets import fetch_adelaide, make_nested_regression
from skfda_nrrr.metrics import relative_prediction_error

from ..nested import naive
from ..nested.references import PUBLISHED_ADELAIDE, adelaide_splits
from ..nested.studies import adelaide_with_gaps
from ..simulated import PUBLISHED, grid, waves
from . import r_peer
from .timing import best_time, median_time, report


def ranks_of(model):
    return model.rank_, model.x_rank_, model.y_rank_


def chosen(model):
    """Return the ranks of a nested model, or of a pipeline's, to end a row."""
    model = model[-1] if isinstance(model, Pipeline) else model
    return f", ranks {ranks_of(model)}" if isinstance(model, Nested) else ""


def with_ranks(ranks, **settings):
    return Nested(
        **dict(zip(("rank", "x_rank", "y_rank"), ranks, strict=True)), **settings
    )


def orthonormal_rows(curves, basis):
    """Return the curves' coordinates as the peers take them, basis function slowest."""
    t = np.linspace(*curves.domain_range[0], 48)
    basis = basis.copy(domain_range=curves.domain_range)
    to_coordinates = sqrtm(basis.gram_matrix()) @ np.linalg.pinv(basis(t)[..., 0].T)
    return (to_coordinates @ curves(t)).reshape(len(curves), -1)


def median_of_r(*arguments):
    return np.median(
        [r_peer.run_script("nested.R", *arguments) for _ in range(3)], axis=0
    )


def published_selection(X, y):
    splits, basis = adelaide_splits(), PUBLISHED_ADELAIDE["x_basis"]
    x_rows, y_rows = orthonormal_rows(X, basis), orthonormal_rows(y, basis)

    def row(name, seconds, ranks):
        model = with_ranks(ranks, cv=splits, **PUBLISHED_ADELAIDE).fit(X, y)
        score = model.selection_results_["score"].item()
        return name, seconds, f"ranks {ranks}, CV error {score:.0f}"

    seconds, model = median_time(
        lambda: Nested(cv=splits, **PUBLISHED_ADELAIDE).fit(X, y), 11
    )
    rows = [row("skfda-nrrr", seconds, ranks_of(model))]
    plain = best_time(lambda: naive.select(x_rows, y_rows, 7, 7, splits), 1)
    rows.append(row("Published algorithm in NumPy", *plain))
    if r_peer.has_package("NRRR"):
        order = np.concatenate([test for _, test in splits]) + 1
        matrices = {"X": x_rows, "Y": y_rows, "order": order}
        seconds, *ranks = median_of_r(matrices, "cv", 7, 7)
        rows.append(row("R NRRR", seconds, tuple(map(int, ranks))))
    report("Adelaide, published selection of three ranks", rows)


def simulation_with_bic():
    size = {"n_predictors": 20, "n_responses": 20, "rank": 3}
    X, y, _ = make_nested_regression(n_points=None, random_state=0, **size)
    settings = PUBLISHED | {"criterion": "bic"}
    x_rows, y_rows = (orthonormal_rows(c, BSplineBasis(n_basis=8)) for c in (X, y))

    def row(name, seconds, ranks):
        bic = with_ranks(ranks, **settings).fit(X, y).criteria_["bic"]
        score = with_ranks(ranks, **PUBLISHED).fit(X, y).selection_results_["score"]
        return name, seconds, f"ranks {ranks}, BIC {bic:.4f}, CV error {score[0]:.4g}"

    tensor = Tensor(criterion="bic", alpha=0, fit_intercept=False, scale=False)
    arrays = x_rows.reshape(100, 8, 20), y_rows.reshape(100, 8, 20)
    seconds, model = best_time(lambda: tensor.fit(*arrays), 5)
    rows = [row("skfda-nrrr, on the matrices that R gets", seconds, ranks_of(model))]
    seconds, model = median_time(lambda: Nested(**settings).fit(X, y), 11)
    rows.insert(0, row("skfda-nrrr, from curves", seconds, ranks_of(model)))
    seconds, _ = best_time(lambda: Nested(**settings).fit(X, y).predict_band(X[:1]), 5)
    rows.append(row("skfda-nrrr, from curves, with a band", seconds, ranks_of(model)))
    if r_peer.has_package("NRRR"):
        matrices = {"X": x_rows, "Y": y_rows}
        seconds, *ranks = median_of_r(matrices, "bic", 20, 20)
        rows.append(row("R NRRR", seconds, tuple(map(int, ranks))))
    report("Simulation 2, selection by BIC", rows)


def joined(curves):
    """Return each week as one curve, day after day."""
    return FDataGrid(curves.data_matrix.swapaxes(1, 2).reshape(len(curves), -1))


def cross_validated_fpls(X, y):
    def error(n_components):
        total = 0
        for train, test in KFold(10).split(range(len(X))):
            model = FPLSRegression(n_components).fit(X[train], y[train])
            total += ((model.predict(X[test]) - y[test]).data_matrix ** 2).sum()
        return total

    with warnings.catch_warnings(action="ignore"):
        return FPLSRegression(min((2, 4, 8, 12, 16, 24), key=error)).fit(X, y)


def wide_fit():
    size = {"n_predictors": 25, "n_responses": 25, "rank": 3}
    X, y, truth = make_nested_regression(300, random_state=0, **size)
    seconds, model = median_time(partial(Nested().fit, X[:100], y[:100]), 3)
    error = relative_prediction_error(truth.signal[100:], model.predict(X[100:]))
    quality = f"test error {error:.3f}{chosen(model)}, of a signal with ranks (3, 3, 3)"
    return "Simulated: 100 samples, 25 on 25 curves", seconds, quality


def default_fit(X, y, X_test, y_test):
    def row(name, seconds, predicted, model=None):
        error = relative_prediction_error(joined(y_test), predicted)
        return name, seconds, f"test error {error:.3f}{chosen(model)}"

    x_rows, y_rows, new_rows = (joined(c).data_matrix[..., 0] for c in (X, y, X_test))
    ridge = RidgeCV(np.logspace(0, 6, 25))
    seconds, _ = median_time(lambda: ridge.fit(x_rows, y_rows), 5)
    rows = [row("RidgeCV", seconds, FDataGrid(ridge.predict(new_rows)))]
    gappy = [
        c[:400]
        for c in adelaide_with_gaps(*fetch_adelaide(return_X_y=True), "scattered")
    ]
    raw = fetch_adelaide(center=False).data
    expanded = make_pipeline(AdditiveExpansion(), Nested())
    for name, model, data, new in [
        ("Nested", Nested(), (X, y), X_test),
        ("Nested, a tenth missing", Nested(), gappy, X_test),
        ("AdditiveExpansion and nested", expanded, (X, y), X_test),
        ("The same, uncentred temperatures", expanded, (raw[:400], y), raw[400:]),
        ("General", General(), (X, y), X_test),
        ("General, nonlinear", General(nonlinear=True), (X, y), X_test),
        ("Time-varying", TimeVaryingReducedRankRegression(), (X, y), X_test),
    ]:
        seconds, _ = median_time(partial(model.fit, *data), 3)
        rows.append(row(name, seconds, joined(model.predict(new)), model))
    seconds, fpls = best_time(lambda: cross_validated_fpls(joined(X), joined(y)), 1)
    predicted = fpls.predict(joined(X_test))
    rows.append(row("FPLSRegression, 6 sizes in 10 folds", seconds, predicted))
    model = Nested().fit(X, y)
    seconds, _ = best_time(lambda: bootstrap_surfaces(model, X, y), 1)
    predicted = joined(model.predict(X_test))
    rows.append(row("Nested, 500 bootstrap resamples", seconds, predicted, model))
    report("Adelaide, defaults", [*rows, wide_fit()])


def large_bases():
    rng, rows = np.random.default_rng(0), []
    x = waves(rng, 300, 3, 30, 101) + rng.normal(0, 0.05, (300, 101, 3))
    signal = (x[:, ::-1] @ [1, -1, 1])[..., None] * [1, 2]
    X, y = grid(x), grid(signal + waves(rng, 300, 2, 30, 101) / 2)
    for size in 90, 60, 99:
        basis = BSplineBasis(n_basis=size)
        model = Nested(x_basis=basis, y_basis=basis)
        seconds, _ = best_time(partial(model.fit, X[:200], y[:200]), 2)
        error = 1 - model.score(X[200:], grid(signal[200:]))
        rows.append((f"{size} B-splines", seconds, f"error {error:.4f}{chosen(model)}"))
    report("Bases nearly as large as a grid of 101 points", rows)


def main():
    X, y = fetch_adelaide(return_X_y=True)
    published_selection(X[:400], y[:400])
    simulation_with_bic()
    default_fit(X[:400], y[:400], X[400:], y[400:])
    large_bases()
