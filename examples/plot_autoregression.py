"""
A vector autoregression with the tensor estimator
=================================================

Twenty series depend on their last four values: 1,600 coefficients, from 300 steps.
Here all of that passes through two latent series, which the nested model finds.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import TimeSeriesSplit

from skfda_nrrr import NestedReducedRankTensorRegression, plotting

rng = np.random.default_rng(0)
n_series, n_lags = 20, 4
loadings = np.kron(np.eye(2), np.ones((10, 1))) / np.sqrt(10)  # Two groups of ten.
latent = np.array(  # Oldest lag first.
    [[[0, 0], [0, -0.2]], [[0, 0], [0, 0]], [[-0.7, 0], [0, 0]], [[1.5, 0], [0.3, 0.7]]]
)
series = rng.normal(size=(500, n_series))
for step in range(n_lags, len(series)):
    past = series[step - n_lags : step] @ loadings
    series[step] += loadings @ np.einsum("jab,jb->a", latent, past)

# %%
# A sample is a window of lags, of shape (lags, series), and the step that follows it.
# ``TimeSeriesSplit`` validates on the future only.

windows = sliding_window_view(series, n_lags + 1, axis=0).swapaxes(1, 2)
X, y = windows[:, :-1], windows[:, -1:]
model = NestedReducedRankTensorRegression(cv=TimeSeriesSplit(5)).fit(X[:300], y[:300])
model.summary()

# %%
# The noise has variance 1, so no forecast can do better than about that.

flat = X.reshape(len(X), -1)
forecasts = {"Nested": model.predict(X[300:])[:, 0]}
for peer in (RidgeCV(np.logspace(0, 4, 20)), LinearRegression()):
    forecasts[type(peer).__name__] = peer.fit(flat[:300], y[:300, 0]).predict(
        flat[300:]
    )
for name, forecast in forecasts.items():
    print(f"{name}: mean squared error {np.mean((y[300:, 0] - forecast) ** 2):.3f}")

# %%
plotting.plot_loadings(model)
plt.show()
