"""Statistical experiments, whose results the tests bound and a benchmark prints."""

import numpy as np
import pandas as pd
from skfda import FDataGrid
from skfda.representation.basis import BSplineBasis

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import bootstrap_surfaces, permutation_test
from skfda_nrrr.datasets import make_nested_regression
from skfda_nrrr.metrics import relative_prediction_error

from ..simulated import U, V, smooth_problem, smooth_surface, thinned, with_values

SIMULATIONS = {
    "Simulation 1": {},
    "Simulation 2": {"n_predictors": 20, "n_responses": 20, "rank": 3},
}
NULL_KINDS = ("independent", "groups", "confounded")


def adelaide_error(model, X, y, observed=None):
    model.fit(X[:400], (y if observed is None else observed)[:400])
    return relative_prediction_error(y[400:], model.predict(X[400:]))


def adelaide_with_gaps(X, y, kind):
    """Remove a tenth of the points, or three hours from a fifth of the curves."""
    rng = np.random.default_rng(0)

    def gaps():
        if kind == "scattered":
            return rng.random((508, 48, 7)) < 0.1
        since = np.arange(48)[:, None] - rng.integers(43, size=(508, 1, 7))
        return (since >= 0) & (since < 6) & (rng.random((508, 1, 7)) < 0.2)

    return [with_values(c, np.where(gaps(), np.nan, c.data_matrix)) for c in (X, y)]


def with_trend_and_season(temperature):
    angle = 2 * np.pi * np.arange(508) * 7 / 365.25
    columns = {"trend": angle, "sin": np.sin(angle), "cos": np.cos(angle)}
    return pd.DataFrame({"temperature": temperature, **columns})


def recovery(size):
    """Return the relative squared error of the signal on the 100 training samples and
    on 500 new ones, and in how many of 12 draws both global ranks are right.
    """
    errors, n_right, t = [], 0, np.linspace(0, 1, 101)
    for seed in range(12):
        X, y, truth = make_nested_regression(
            600, n_points=None, random_state=seed, **size
        )
        model, signal = Nested().fit(X[:100], y[:100]), truth.signal(t)
        squares = (model.predict(X)(t) - signal) ** 2
        parts = slice(100), slice(100, None)
        errors.append(
            [squares[part].sum() / (signal[part] ** 2).sum() for part in parts]
        )
        n_right += (model.x_rank_, model.y_rank_) == (3, 3)
    return *np.mean(errors, axis=0), n_right


def smoothing_gain():
    basis, t = BSplineBasis(n_basis=30), np.linspace(0, 1, 41)
    truth = np.einsum("k,l,st->klst", U, V, smooth_surface(t, t)).reshape(6, 41, 41, 1)
    errors = np.zeros(2)
    for seed in range(3):
        X, y, _ = smooth_problem(100, seed, noise=1, n_points=60, n_waves=30)
        for k, settings in enumerate([{}, {"x_smoothing": 0, "y_smoothing": 0}]):
            model = Nested(x_basis=basis, y_basis=basis, **settings).fit(X, y)
            errors[k] += ((model.coef_((t, t), grid=True) - truth) ** 2).sum()
    return errors[0] / errors[1]


def sparse_scores():
    """Return the R² of a dense fit, and of a sparse one on dense and on sparse y."""
    X, y, _ = smooth_problem(400, n_points=300)
    rng = np.random.default_rng(0)
    sparse_x, sparse_y = thinned(X, rng), thinned(y, rng)
    dense = Nested().fit(X[:200], y[:200]).score(X[200:], y[200:])
    model = Nested().fit(sparse_x[:200], sparse_y[:200])
    return dense, *(model.score(sparse_x[200:], c[200:]) for c in (y, sparse_y))


def holds(band, values):
    return (band[0].data_matrix <= values) & (values <= band[1].data_matrix)


def surface_coverage(settings, size, n_draws, n_resamples):
    shares = []
    for seed in range(n_draws):
        X, y, truth = make_nested_regression(n_points=None, random_state=seed, **size)
        model = Nested(**settings).fit(X, y)
        result = bootstrap_surfaces(model, X, y, n_resamples=n_resamples)
        true = truth.coef(result.estimate.grid_points, grid=True)
        whole = holds(result.simultaneous, true).all(axis=(1, 2, 3))
        shares.append([holds(result.pointwise, true).mean(), whole.mean()])
    return np.mean(shares, axis=0)


def prediction_coverage(level, tails):
    """Return the share of new samples held, and how the width follows the noise."""
    results = []
    for seed in range(8):
        X, _, signal = smooth_problem(700, seed)
        spread = 0.1 + X.grid_points[0][:, None] * [1, 3]
        rng, shape = np.random.default_rng(seed), signal.data_matrix.shape
        noise = (
            rng.standard_t(tails, shape) if tails < np.inf else rng.normal(size=shape)
        )
        y = with_values(signal, signal.data_matrix + spread * noise)
        band = Nested(cv=5).fit(X[:200], y[:200]).predict_band(X[200:], level)
        width = (band[1] - band[0]).data_matrix[0]
        held = holds(band, y.data_matrix[200:]).all(axis=(1, 2))
        results.append([held.mean(), np.corrcoef(width.ravel(), spread.ravel())[0, 1]])
    return np.mean(results, axis=0)


def null_p_values(kind):
    rng, t, p_values = np.random.default_rng(0), np.linspace(0, 1, 8), []
    for seed in range(300):
        x, y = rng.normal(size=(2, 40, 8))
        groups, z = None, rng.normal(size=(40, 1))
        if kind == "groups":
            groups = np.arange(40) // 4
            x, y = (part + 2 * rng.normal(size=(10, 8))[groups] for part in (x, y))
        X = FDataGrid(x, t)
        if kind == "confounded":
            X, y = pd.DataFrame({"x": FDataGrid(x + 3 * z, t), "z": z[:, 0]}), y + 3 * z
        test = permutation_test(
            Nested(),
            X,
            FDataGrid(y, t),
            n_permutations=39,
            groups=groups,
            random_state=seed,
        )
        p_values.append(test.p_value)
    return np.array(p_values)
