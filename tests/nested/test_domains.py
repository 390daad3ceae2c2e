"""A V for each domain, against the truth and against a general optimiser."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, subspace_angles
from scipy.optimize import minimize
from skfda import FDataGrid
from skfda.representation.basis import FourierBasis

from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr import bootstrap_surfaces, plotting
from skfda_nrrr._nested import base

from ..simulated import PUBLISHED, distance, grid, two_domains
from . import naive


@pytest.fixture(scope="module")
def fitted():
    X, y, signal, v = two_domains(0)
    return Nested().fit(X[:100], y[:100]), X, y, signal, v


def test_both_spans_are_recovered_and_that_pays(fitted):
    model, X, y, signal, (first, second) = fitted
    assert model.x_ranks_ == {"a": 2, "b": 1}
    assert not model.x_loadings_[:6, 2:].any()
    assert not model.x_loadings_[6:, :2].any()
    assert subspace_angles(model.x_loadings_, block_diag(first, second)).max() < 0.25
    unreduced = Nested(x_rank="full").fit(X[:100], y[:100])
    own, other = (
        distance(m.predict(X[100:]), signal[100:]) for m in (model, unreduced)
    )
    assert own**2 < 0.7 * other**2


def test_latent_curves_and_surfaces_reproduce_the_prediction(fitted):
    model, X, *_ = fitted
    latent, t = model.transform(X[:3]), np.linspace(0, 1, 5)
    total, place = model.intercept_(t)[..., 1], 0
    for column in "ab":
        curves = latent[column].array
        for values in curves.data_matrix.transpose(2, 0, 1):
            s = curves.grid_points[0]
            surface = model.surface(1, place, "x")((s, t), grid=True)[0, ..., 0]
            total, place = (
                total + np.trapezoid(values[..., None] * surface, s, axis=1),
                place + 1,
            )
    assert distance(total, model.predict(X[:3], t).data_matrix[..., 1]) < 0.05
    assert model.surface(0, "latent predictor 2", "both").domain_range[0] == (0, 24)


def test_plots_and_the_bootstrap(fitted):
    model, X, y, *_ = fitted
    titles = [ax.get_title() for ax in plotting.plot_latent_curves(model, X).axes]
    shares = enumerate(model.x_shares_)
    assert titles[:3] == [f"latent predictor {k} ({share:.0%})" for k, share in shares]
    assert plotting.plot_surfaces(model, "both").axes[2].get_xlim() == (0, 24)
    assert len(plotting.plot_loadings(model).axes[0].texts) == 6 * 2 + 5
    assert "x_rank[b]" in [
        ax.get_xlabel() for ax in plotting.plot_selection(model).axes
    ]
    result = bootstrap_surfaces(model, X[:100], y[:100], n_resamples=20)
    assert result.x_loadings.overlap > 0.9


@pytest.mark.parametrize("as_rows", [False, True])
def test_the_fit_is_the_optimum(as_rows, monkeypatch):
    monkeypatch.setattr(base, "use_rows", lambda *_: as_rows)
    rng = np.random.default_rng(0)
    a, b, y = (rng.normal(size=(60, *shape)) for shape in [(3, 3), (5, 2), (3, 2)])
    y += (a @ [1, 2, 0] + (b @ [1, -1])[:, :3])[..., None]

    def curves(coefficients, start):
        t = np.linspace(start, start + 1, 30)
        basis = FourierBasis((start, start + 1), coefficients.shape[1], 1)
        return FDataGrid(basis(t)[..., 0].T @ coefficients, t), basis

    (first, one), (second, other) = curves(a, 0), curves(b, 2)
    model = Nested(
        x_basis={"a": one, "b": other},
        y_basis=one,
        rank=2,
        x_rank=1,
        y_rank=2,
        **PUBLISHED,
    ).fit(pd.DataFrame({"a": first, "b": second}), curves(y, 0)[0])

    def sse(v):
        x, rows = np.hstack([a @ v[:3], b @ v[3:]]), y.reshape(60, -1)
        left, right = naive.reduced_rank(x, rows, 2)
        return np.sum((rows - x @ left @ right.T) ** 2)

    best = min(minimize(sse, rng.normal(size=5)).fun for _ in range(3))
    assert_allclose([model.sse_, sse(model.x_loadings_.sum(axis=1))], best, rtol=1e-7)


def test_ranks_by_column():
    X, y, *_ = two_domains(1)
    quick = {"rank": 3, "y_rank": 1, "cv": 3}
    X["c"] = grid(X["a"].array.data_matrix[::-1, :, :1])
    model = Nested(x_rank={"c": 3, "b": [1, 2]}, **quick).fit(X, y)
    assert model.x_ranks_ == {"a": 3, "c": 3, "b": 1}
    assert Nested(x_rank=6, **quick).fit(X, y).x_rank_ == 6 + 5
    for x_rank, message in [
        ({"d": 1}, "not columns"),
        ({"a": 1, "c": 2}, "share V"),
        ({"b": 6}, "from 0 to 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            Nested(x_rank=x_rank).fit(X, y)
