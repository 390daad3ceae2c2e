"""
Quickstart
==========

Ten curves predict ten curves, through three latent curves on each side. The model
finds its ranks and penalties by itself.
"""

# %%
import matplotlib.pyplot as plt

from skfda_nrrr import NestedReducedRankRegression, plotting
from skfda_nrrr.datasets import make_nested_regression

X, y, truth = make_nested_regression(300, rank=3, signal_to_noise=3, random_state=0)
model = NestedReducedRankRegression().fit(X[:200], y[:200])
print(model.summary())

# %%
# A tenth of the variance is noise, so an R² near 0.9 is the most that a model can
# reach.

print(f"\nTrue ranks: {truth.rank}, {truth.x_rank}, {truth.y_rank}")
print(f"R² on new samples: {model.score(X[200:], y[200:]):.3f}")
print(
    f"R² against their noiseless curves: {model.score(X[200:], truth.signal[200:]):.3f}"
)

# %%
# The strongest latent surface, and the new curve that it expects to vary most, with a
# band that holds each point.

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plotting.plot_surface(model, 0, 0, latent="both", ax=left)
sizes = model.predict(X[200:]).data_matrix.std(axis=1)
sample, response = divmod(int(sizes.argmax()), sizes.shape[1])
plotting.plot_prediction(model, X, y, 200 + sample, responses=[response], ax=right)
figure.savefig("quickstart.png", dpi=120)
print("Saved quickstart.png")
