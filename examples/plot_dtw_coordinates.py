"""
Regression on dynamic time warping
==================================

When a feature moves along the domain, principal components describe it badly. The
principal coordinates of a warping distance need far fewer curves.
"""

# %%
# Each curve has one blip, and the response is its place. There are 40 curves to learn
# from.

import matplotlib.pyplot as plt

from skfda_nrrr import (
    DTWDistance,
    PrincipalComponentRegression,
    PrincipalCoordinateRidge,
)
from skfda_nrrr.datasets import make_blips
from skfda_nrrr.plotting import (
    plot_cv_curve,
    plot_distance_matrix,
    plot_fitted,
    plot_hat_matrix,
)

X, y = make_blips(40, random_state=0)
X_new, y_new = make_blips(200, random_state=1)
X[y.argsort()[2::12]].plot()
plt.show()

# %%
# The window lets a point match any other within 5 steps. With no window, every blip
# would match every other perfectly, and the distance would say nothing of the place.

models = {
    "Principal components": PrincipalComponentRegression(),
    "L2 coordinates": PrincipalCoordinateRidge(),
    "DTW coordinates": PrincipalCoordinateRidge(DTWDistance(window=5)),
}
figure, axes = plt.subplots(1, 3, figsize=(12, 4), sharey=True, layout="constrained")
for (name, model), ax in zip(models.items(), axes, strict=True):
    model.fit(X, y)
    plot_fitted(model, X_new, y_new, ax=ax)
    ax.set_title(f"{name}: R² {model.score(X_new, y_new):.2f} on new curves")
plt.show()

# %%
# In the L2 distance, two blips that are half a width apart look less alike than two
# that do not overlap at all. Warping makes neighbours close, so that each fitted value
# draws on the curves with a similar response.

figure, axes = plt.subplots(2, 2, figsize=(10, 8), layout="constrained")
for name, (top, bottom) in zip(list(models)[1:], axes.T, strict=True):
    plot_distance_matrix(models[name], ax=top)
    plot_hat_matrix(models[name], ax=bottom)
    top.set_title(name)
plt.show()

# %%
# Restricted likelihood chose both the number of coordinates and the ridge.

print(models["DTW coordinates"].summary())
plot_cv_curve(models["DTW coordinates"])
plt.show()
