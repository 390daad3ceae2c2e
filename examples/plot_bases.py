"""
Fourier against splines
=======================

A basis should suit the curves. ``compare_bases`` tries several on the same folds, and
scores each on the observed curves.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from skfda import FDataGrid
from skfda.representation.basis import BSplineBasis, FourierBasis

from skfda_nrrr import NestedReducedRankRegression, compare_bases, plotting

rng = np.random.default_rng(0)
t = np.linspace(0, 1, 80)


def simulate(shapes, n_samples=120):
    """Return predictors and responses that are mixtures of the same shapes."""
    scores = rng.normal(size=(n_samples, len(shapes)))
    response = scores @ rng.normal(size=(len(shapes), len(shapes))) @ shapes
    noise = 0.3 * rng.normal(size=response.shape)
    return FDataGrid(scores @ shapes, t), FDataGrid(response + noise, t)


data = {
    "Periodic waves": simulate(np.sin(2 * np.pi * np.outer([1, 3, 5], t) + 1)),
    "Local bumps": simulate(
        np.exp(-((np.subtract.outer([0, 0.4, 0.9], t) / 0.1) ** 2))
    ),
}
bases = {
    f"{name}, {size}": basis(n_basis=size)
    for name, basis in [("Fourier", FourierBasis), ("B-splines", BSplineBasis)]
    for size in (7, 11, 17)
}

# %%
figure, axes = plt.subplots(2, 2, figsize=(10, 6), layout="constrained")
for (name, (X, y)), (left, right) in zip(data.items(), axes, strict=True):
    table = compare_bases(NestedReducedRankRegression(cv=5), X, y, bases)
    print(f"{name}\n{table.round(4)}\n")
    left.plot(t, y.data_matrix[:8, :, 0].T, linewidth=0.8)
    left.set(title=name, xlabel="t")
    plotting.plot_basis_comparison(table, ax=right)
plt.show()
