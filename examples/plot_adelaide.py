"""
Temperature and electricity demand in Adelaide
==============================================

Each of 508 weeks has seven daily curves of temperature and seven of demand. Which
part of the weather moves which part of the demand? The data are from the R package
fds, by Shang and Hyndman.
"""

# %%
import matplotlib.pyplot as plt
from skfda.representation.basis import BSplineBasis

from skfda_nrrr import NestedReducedRankRegression, bootstrap_surfaces, plotting
from skfda_nrrr.datasets import fetch_adelaide
from skfda_nrrr.metrics import relative_prediction_error

X, y = fetch_adelaide(return_X_y=True)
X, y, X_test, y_test = X[:400], y[:400], X[400:], y[400:]
clock = {6: "6:00", 12: "12:00", 18: "18:00", 24: "24:00"}

model = NestedReducedRankRegression().fit(X, y)
model.summary()

# %%
# How many latent curves?
# -----------------------
# The held-out error levels off as the ranks grow. The default takes the fewest latent
# curves that predict practically as well as the best.

plotting.plot_ranks(model)

# %%
# Each has a share of the fitted variation, and the first has most of it.

print("Latent temperatures:", model.x_shares_.round(2))
print("Latent demands:     ", model.y_shares_.round(2))

# %%
# Which days?
# -----------
# Each column combines the days into one latent curve. On both sides, the first is a
# weighted mean of the week, and the others are contrasts between days.

plotting.plot_loadings(model)

# %%
# Which hours?
# ------------
# A component weighs the temperatures into one score (left), and adds that multiple of
# its curves to the demand (right).

plotting.plot_components(model, s_ticks=clock, t_ticks=clock)

# %%
# How sure is this?
# -----------------
# ``same_place`` is the share of resamples in which a latent curve keeps its place in
# the order. Where it is low, read neighbouring curves together. The bootstrap allows
# for the dependence between weeks.

result = bootstrap_surfaces(model, X, y)
print("Latent temperatures:", result.x_loadings.same_place.round(2))
print("Latent demands:     ", result.y_loadings.same_place.round(2))

# %%
# Temperatures at nearby hours are so alike that the data cannot say which hour matters.
# They do determine the response to a change of a kind that they contain: here, days
# that swing a quarter further between night and afternoon than the mean day does.

estimate, lower, upper = result.response_to(0.25 * X.mean())
hours, tuesday = estimate.grid_points[0], (0, slice(None), 1)
figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
limits = lower.data_matrix[tuesday], upper.data_matrix[tuesday]
ax.fill_between(hours, *limits, alpha=0.3, label="95% pointwise band")
ax.plot(hours, estimate.data_matrix[tuesday], label="Estimate")
ax.axhline(0, color="k", linewidth=0.8)
ax.set(xlabel="Hour", ylabel="Change in Tuesday's demand (MW)")
ax.legend()

# %%
# Prediction
# ----------
# The last 108 weeks were kept out of the fit. The published estimator has no intercept,
# scaling or penalty, and predicts them about as well as the mean curve does.

published = NestedReducedRankRegression(
    x_basis=BSplineBasis(n_basis=30),
    y_basis=BSplineBasis(n_basis=30),
    alpha=0,
    x_smoothing=0,
    y_smoothing=0,
    fit_intercept=False,
    scale=False,
).fit(X, y)
for name, predicted in [
    ("Default", model.predict(X_test)),
    ("Published", published.predict(X_test)),
    ("Mean curve", y.mean()[[0] * len(y_test)]),
]:
    print(f"{name:<12}test error {relative_prediction_error(y_test, predicted):.3f}")

# %%
# In one picture
# --------------

figure, axes = plt.subplots(
    1, 4, figsize=(14, 3.6), layout="constrained", width_ratios=[1, 1, 1.1, 1.3]
)
plotting.plot_loadings(model, ax=axes[:2])
plotting.plot_surface(model, 0, 0, "both", s_ticks=clock, t_ticks=clock, ax=axes[2])
plotting.plot_prediction(
    model, X_test, y_test, sample=50, responses=["Monday"], t_ticks=clock, ax=axes[3]
)
axes[3].set(title="A new Monday's demand", ylabel="MW about the day's mean")
plt.show()
