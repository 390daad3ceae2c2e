"""
Temperature and electricity demand in Adelaide
==============================================

Each of 508 weeks has seven daily curves of temperature and seven of demand. Which
part of the weather moves which part of the demand?
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from skfda.representation.basis import BSplineBasis
from sklearn.base import clone
from sklearn.linear_model import RidgeCV

from skfda_nrrr import (
    NestedReducedRankRegression,
    bootstrap_surfaces,
    permutation_test,
    plotting,
)
from skfda_nrrr.datasets import fetch_adelaide
from skfda_nrrr.metrics import relative_prediction_error

X, y = fetch_adelaide(return_X_y=True)
X_train, y_train, X_test, y_test = X[:400], y[:400], X[400:], y[400:]
clock = {6: "6:00", 12: "12:00", 18: "18:00", 24: "24:00"}

# %%
# Prediction
# ----------
# Fit the first 400 weeks with every default.

model = NestedReducedRankRegression().fit(X_train, y_train)
model.summary()

# %%
# Compare it on the last 108 weeks with the smallest model within one standard error,
# the published estimator (no intercept, scaling or penalty), plain reduced-rank
# regression, ridge regression on the flattened curves, and the mean curve.

small = NestedReducedRankRegression(one_standard_error=True).fit(X_train, y_train)
published = NestedReducedRankRegression(
    x_basis=BSplineBasis(n_basis=30),
    y_basis=BSplineBasis(n_basis=30),
    alpha=0,
    x_smoothing=0,
    y_smoothing=0,
    fit_intercept=False,
    scale=False,
).fit(X_train, y_train)
plain = clone(published).set_params(x_rank="full", y_rank="full").fit(X_train, y_train)


def flat(curves):
    return curves.data_matrix.reshape(len(curves), -1)


def as_test_curves(rows):
    return y_test.copy(data_matrix=rows.reshape(y_test.data_matrix.shape))


ridge = RidgeCV(np.logspace(0, 6, 25)).fit(flat(X_train), flat(y_train))
predictions = {
    "Default": model.predict(X_test),
    "Within one standard error": small.predict(X_test),
    "Published estimator": published.predict(X_test),
    "Plain reduced rank, no penalty": plain.predict(X_test),
    "RidgeCV": as_test_curves(ridge.predict(flat(X_test))),
    "Mean curve": as_test_curves(np.tile(flat(y_train).mean(axis=0), len(y_test))),
}
errors = {name: relative_prediction_error(y_test, p) for name, p in predictions.items()}
print(pd.Series(errors, name="Test error").round(3).to_string())

# %%
# Without a penalty, the nested ranks do much better than a plain reduced rank, yet no
# better than the mean curve. The intercept and the ridge bring the real gain.

plotting.plot_prediction(model, X_test, y_test, sample=50, t_ticks=clock)

# %%
# With a ridge the score is nearly level in the ranks, so a much smaller model predicts
# almost as well. That is the one to read.

plotting.plot_selection(small)

# %%
# Loadings
# --------
# Each column combines the days into one latent curve.

plotting.plot_loadings(small)

# %%
plotting.plot_latent_curves(small, X_train, y_train, s_ticks=clock, t_ticks=clock)

# %%
# Latent surfaces
# ---------------
# Red at (s, t): latent temperature that is high at hour s goes with latent demand that
# is high at hour t.

plotting.plot_surfaces(small, latent="both")

# %%
# The same model in the original variables:

plotting.plot_surface(small, "Tuesday", "Tuesday", s_ticks=clock, t_ticks=clock)

# %%
# The directions that U leaves out
# --------------------------------
# The published analysis fits all weeks with one latent temperature, a weighted mean of
# the days, and five latent demands. That leaves two combinations of the days' demand
# on which this temperature has no effect: contrasts between working days.

paper = clone(published).set_params(rank=4, x_rank=1, y_rank=5).fit(X, y)
print(pd.Series(paper.x_loadings_[:, 0], paper.x_names_, name="V").round(2).to_string())

left_out = np.linalg.svd(paper.y_loadings_).U[:, paper.y_rank_ :]
figure, ax = plt.subplots(figsize=(7, 3.2), layout="constrained")
pd.DataFrame(left_out, paper.y_names_, ["First", "Second"]).plot.bar(ax=ax, rot=0)
ax.set(title="Combinations of demand that U leaves out", ylabel="Weight")

# %%
# How sure is this?
# -----------------
# Neighbouring weeks are alike, which the bootstrap and the test measure and allow for.

result = bootstrap_surfaces(small, X_train, y_train)
print("Congruence of V's columns:", result.x_loadings.congruence.round(2))
print("Congruence of U's columns:", result.y_loadings.congruence.round(2))
print("p-value:", permutation_test(small, X_train, y_train).p_value)

# %%
# The loadings are stable and the association is certain. But temperatures at nearby
# hours are so alike that the data cannot say which hour matters, and hardly any point
# of a surface is clear of zero.

plotting.plot_bootstrap(result, "Tuesday", "Tuesday")

# %%
# What the data do determine is the answer to a change that they have seen: here, days
# that swing further between night and afternoon than the mean day does, by a quarter.

estimate, lower, upper = result.response_to(0.25 * X_train.mean())
hours, tuesday = estimate.grid_points[0], (0, slice(None), 1)
figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
limits = lower.data_matrix[tuesday], upper.data_matrix[tuesday]
ax.fill_between(hours, *limits, alpha=0.3, label="95% pointwise band")
ax.plot(hours, estimate.data_matrix[tuesday], label="Estimate")
ax.axhline(0, color="k", linewidth=0.8)
ax.set(xlabel="Hour", ylabel="Change in Tuesday's demand (MW)")
ax.legend()

# %%
# In one picture
# --------------

figure, axes = plt.subplots(
    1, 4, figsize=(13, 3.6), layout="constrained", width_ratios=[1, 1, 2.2, 2.6]
)
plotting.plot_loadings(small, ax=axes[:2])
plotting.plot_surface(small, 0, 0, "both", s_ticks=clock, t_ticks=clock, ax=axes[2])
plotting.plot_prediction(
    small, X_test, y_test, sample=50, responses=["Monday"], t_ticks=clock, ax=axes[3]
)
axes[3].set(title="A new Monday's demand", ylabel="MW about the day's mean")
plt.show()
