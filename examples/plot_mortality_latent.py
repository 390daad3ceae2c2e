"""
Ten populations, through a few latent curves
============================================

The log death rates of women and men in five Australian states, by age, predict the same
ten curves five years later. That makes 100 surfaces, from 78 samples. The data are from
the R package fds, by Shang and Hyndman.
"""

# %%
import matplotlib.pyplot as plt

from skfda_nrrr import NestedReducedRankRegression, bootstrap_surfaces, plotting
from skfda_nrrr.datasets import fetch_mortality

women, men = fetch_mortality(return_X_y=True)
rates = women.concatenate(men, as_coordinates=True)[20:].restrict((30, 85))
X, y = rates[:-5], rates[5:]

model = NestedReducedRankRegression().fit(X, y)
model.summary()

# %%
# One latent response holds nearly all of the fit, and all ten populations share in it.

plotting.plot_loadings(model)

# %%
# Years are coloured by their leading score on the first latent predictor, which follows
# the long fall in mortality. The first latent response shows the same gradient.

plotting.plot_latent_curves(model, X, y)

# %%
# The components add the ages: which ones the model reads (left), and at which ones the
# rates then change (right).

plotting.plot_components(model, 2)

# %%
# Latent curves with similar shares trade places between resamples, and should be read
# together. ``overlap`` says how stable the span of all of them is.

result = bootstrap_surfaces(model, X, y)
for name, side in [("Predictors", result.x_loadings), ("Responses", result.y_loadings)]:
    print(f"{name}: same place {side.same_place.round(2)}, overlap {side.overlap:.2f}")
plt.show()
