"""
The whole workflow with scikit-fda
==================================

Four sensors follow a cycle, each with its own timing error, and three outputs depend on
one mixture of their shapes. We smooth, register, fit, compare two bases, and read the
latent curves. scikit-fda's smoother and registration take one variable, so
``ForEachVariable`` gives each sensor its own.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from skfda import FDataGrid
from skfda.preprocessing.registration import LeastSquaresShiftRegistration
from skfda.preprocessing.smoothing import BasisSmoother
from skfda.representation.basis import BSplineBasis, FourierBasis
from sklearn.pipeline import make_pipeline

import skfda_nrrr as nrrr
from skfda_nrrr import ForEachVariable, NestedReducedRankRegression, plotting

rng, t = np.random.default_rng(0), np.linspace(0, 1, 60)
sizes = rng.normal(0, 0.4, (2, 200, 1, 4))
phase = 2 * np.pi * (t[:, None] + rng.normal(0, 0.06, (200, 1, 4)))
shapes = 3 * np.sin(phase) + sizes[0] * np.cos(2 * phase) + sizes[1] * np.sin(3 * phase)
first, second = sizes @ [1, -1, 0.5, 0]
latent = first * np.sin(2 * np.pi * t) + second * np.cos(4 * np.pi * t)
X = FDataGrid(
    shapes + rng.normal(0, 0.3, shapes.shape),
    t,
    coordinate_names=[f"sensor {k}" for k in "ABCD"],
)
y = FDataGrid(
    latent[..., None] * [1, 0.6, -0.8] + rng.normal(0, 0.2, (200, 60, 3)),
    t,
    coordinate_names=["flow", "heat", "noise"],
)

# %%
# Smooth and register
# -------------------

preparation = make_pipeline(
    ForEachVariable(BasisSmoother(FourierBasis(n_basis=9))),
    ForEachVariable(
        LeastSquaresShiftRegistration(extrapolation="periodic", max_iter=20)
    ),
)
registered = preparation.fit_transform(X)
figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained", sharey=True)
for ax, curves, title in zip(axes, (X, registered), ("Raw", "Registered"), strict=True):
    ax.plot(t, curves.data_matrix[:25, :, 0].T, linewidth=0.7)
    ax.set(title=f"{title}: sensor A", xlabel="t")

# %%
# Fit
# ---
# In a pipeline, new curves are registered to the training curves' template.

plain = NestedReducedRankRegression().fit(X[:150], y[:150])
pipeline = make_pipeline(preparation, NestedReducedRankRegression())
pipeline.fit(X[:150], y[:150])
for name, model in ("raw", plain), ("registered", pipeline):
    print(f"R² of new samples from {name} curves: {model.score(X[150:], y[150:]):.2f}")
lower, upper = nrrr.predict_band(pipeline, X[150:])

# %%
# Compare Fourier with spline bases
# ---------------------------------

bases = {
    f"{name}, {size}": kind(n_basis=size)
    for name, kind in [("Fourier", FourierBasis), ("B-splines", BSplineBasis)]
    for size in (7, 13)
}
table = nrrr.compare_bases(NestedReducedRankRegression(cv=5), registered, y, bases)
plotting.plot_basis_comparison(table)

# %%
# Read the latent curves
# ----------------------
# The first latent predictor is about A − B + C / 2; sensor D has no part. A surface
# is an FData, so it can be integrated and differentiated.

plotting.plot_loadings(pipeline)
plotting.plot_latent_curves(pipeline, X, y)
surface = pipeline[-1].surface(0, 0, latent="both")
print(f"Integral over the first quarters: {surface.integrate(domain=[(0, 0.25)] * 2)}")
plt.show()
