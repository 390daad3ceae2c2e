"""Choosing predictors, several domains, images, classes and many scalar variables."""

import numpy as np
from skfda import FDataGrid
from skfda.representation.basis import BSplineBasis, TensorBasis
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedGroupKFold

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import ScalarOnFunctionClassifier as Classifier
from skfda_nrrr import ScalarOnFunctionRegression as Scalar
from skfda_nrrr.datasets import fetch_dti

from ..simulated import few_of_many, grid, two_domains, waves
from . import r_peer
from .nested_scale import in_new_process
from .timing import best_time, report


def missed(model, X, signal):
    return 1 - model.score(X, signal)


def choice_of_predictors(n_predictors, n_draws):
    results = []
    for seed in range(100, 100 + n_draws):
        x, y, signal = few_of_many(seed, n_predictors)
        for p, sparsity in (4, 0), (n_predictors, "auto"), (n_predictors, 0):
            model, X = Nested(x_sparsity=sparsity), grid(x[..., :p])
            seconds = best_time(
                lambda m=model, X=X, y=y: m.fit(X[:100], grid(y[:100])), 1
            )[0]
            is_right = model.x_support_[:4].all() and model.x_support_.sum() <= 8
            results.append(
                (seconds, missed(model, X[100:], grid(signal[100:])), is_right)
            )
    seconds, errors, right = np.reshape(results, (n_draws, 3, 3)).T
    close = np.sum(errors <= 1.5 * errors[0], axis=1)
    report(
        f"Four useful predictors of {n_predictors}, n = 100, {n_draws} draws",
        [
            (
                name,
                seconds[k].mean(),
                f"error {errors[k].mean():.3f}; support right in {right[k].sum():.0f}, "
                f"error within 1.5 times the told fit's in {close[k]}",
            )
            for k, name in enumerate(
                ["Told which", "x_sparsity='auto'", "x_sparsity=0"]
            )
        ],
    )


def domains():
    rows, draws = [], [two_domains(seed) for seed in range(100, 110)]
    for x_rank in "auto", "full":
        seconds, fits = best_time(
            lambda r=x_rank: [
                Nested(x_rank=r).fit(X[:100], y[:100]) for X, y, *_ in draws
            ],
            1,
        )
        errors = [
            missed(m, d[0][100:], d[2][100:]) for m, d in zip(fits, draws, strict=True)
        ]
        rows.append(
            (f"x_rank={x_rank!r}", seconds / 10, f"error {np.mean(errors):.3f}")
        )
    report("Two domains, 10 draws", rows)


def image_fit(side):
    rng, u = np.random.default_rng(0), np.linspace(0, 1, 100)
    values = waves(rng, 1000, 6, 4, 100) @ waves(rng, 1000, 6, 4, 100).mT
    scores = np.tensordot(values, np.outer(u, 1 - u)) / 1e4
    images = FDataGrid(values, (u, u))
    basis = TensorBasis([BSplineBasis(n_basis=12)] * 2)
    curves = grid(
        np.outer(scores, np.sin(3 * u))[..., None] + waves(rng, 1000, n_points=100) / 10
    )
    model, X, y = {
        "X, nested": (Nested(x_basis=basis), images, curves),
        "y, nested": (Nested(y_basis=basis), curves, images),
        "X, scalar": (Scalar(basis), images, scores + rng.normal(0, 0.1, 1000)),
    }[side]
    seconds = best_time(lambda: model.fit(X, y), 1)[0]
    return seconds, f"R² {model.score(X[:100], y[:100]):.3f}"


def images():
    sides = "X, scalar", "X, nested", "y, nested"
    rows = [(f"As {side}", *in_new_process(image_fit, side)) for side in sides]
    report("1,000 images of 100 × 100 pixels, 12 × 12 B-splines", rows)


def classes():
    dti, results = fetch_dti(), {"skfda-nrrr": [], "R pfr": []}
    whole = ~np.isnan(dti.data.data_matrix).any(axis=(1, 2))
    x, frame = dti.data.data_matrix[whole, :, 0], dti.frame[whole]
    y, groups = frame["case"].to_numpy(int), frame["subject"].to_numpy()
    shares = 1 / frame.groupby("subject")["case"].transform("size").to_numpy()

    def losses(test, chances):
        return [
            log_loss(y[test], chances, sample_weight=w) for w in (None, shares[test])
        ]

    for seed in range(3):
        folds = StratifiedGroupKFold(5, shuffle=True, random_state=seed)
        for train, test in folds.split(x, y, groups):
            data = grid(x[train]), y[train], None, groups[train]
            seconds, model = best_time(lambda data=data: Classifier().fit(*data), 1)
            chances = model.predict_proba(grid(x[test]))
            results["skfda-nrrr"].append((seconds, *losses(test, chances)))
            if r_peer.has_package("refund"):
                matrices = {"X": x[train], "y": y[train], "new": x[test]}
                seconds, *chances = r_peer.run_script("classes.R", matrices)
                results["R pfr"].append((seconds, *losses(test, chances)))
    means = {name: np.mean(own, axis=0) for name, own in results.items() if own}
    report(
        "Cases and controls in DTI, 3 × 5 folds of subjects",
        [
            (name, seconds, f"log loss {scan:.3f} by scan, {subject:.3f} by subject")
            for name, (seconds, scan, subject) in means.items()
        ],
    )


def many_variables():
    rows = []
    for p in 100, 300:
        x, _, signal = few_of_many(0, p)
        truth = signal[..., 1].mean(axis=1)
        y = truth + np.random.default_rng(0).normal(0, 0.5, 400)
        seconds, model = best_time(
            lambda x=x, y=y: Scalar().fit(grid(x[:100]), y[:100])
        )
        rows.append(
            (
                f"{p} variables",
                seconds,
                f"R² {model.score(grid(x[100:]), truth[100:]):.3f}",
            )
        )
    report("A scalar model on 100 samples", rows)


def main():
    choice_of_predictors(50, 10)
    choice_of_predictors(300, 1)
    domains()
    images()
    classes()
    many_variables()
