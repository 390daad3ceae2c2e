"""
Following a structural break
============================

A vector autoregression changes its coefficient half-way through the training rows. The
time-varying model is not told when.
"""

# %%
# Five series depend on two combinations of their last values. BIC chooses the rank.

import matplotlib.pyplot as plt
from sklearn.linear_model import LinearRegression

from skfda_nrrr import TimeVaryingReducedRankRegression
from skfda_nrrr.datasets import make_time_varying_regression
from skfda_nrrr.plotting import (
    plot_coefficient_paths,
    plot_cumulative_errors,
    plot_log_likelihood,
)

X, y, truth = make_time_varying_regression(
    400, drift="break", break_at=150, autoregressive=True, random_state=0
)
model = TimeVaryingReducedRankRegression(model="A").fit(X[:300], y[:300])
print(model.summary())

# %%
# No iteration of EM lowers the likelihood.

plot_log_likelihood(model)
plt.show()

# %%
# Here is the entry that jumps most. The filter uses only the past, so it lags the
# break. The smoother uses all rows, and spreads the jump to both sides.

jumps = abs(truth.coefficients[-1] - truth.coefficients[0])
response, predictor = divmod(jumps.argmax(), jumps.shape[1])
figure, axes = plt.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
for kind, ax in zip(["filtered", "smoothed"], axes, strict=True):
    plot_coefficient_paths(model, [(response, predictor)], kind=kind, ax=ax)
    ax.plot(truth.coefficients[:300, response, predictor], "k--", label="Truth")
    ax.legend()
plt.show()

# %%
# A constant coefficient mixes the two regimes, and forecasts the last 100 rows worse.

others = {
    "Least squares": LinearRegression().fit(X[:300], y[:300]).predict(X[300:]),
    "True coefficient": truth.signal[300:],
}
plot_cumulative_errors(model, X[300:], y[300:], others=others)
plt.show()
