"""
Forecasting Adelaide a week at a time
=====================================

Does the effect of temperature on electricity demand drift enough to be worth
following? Each model learns from 400 weeks, then predicts the other 108 from their
temperatures. The time-varying ones also see each week's demand once it has passed.
"""

import matplotlib.pyplot as plt
import pandas as pd

from skfda_nrrr import NestedReducedRankRegression, TimeVaryingReducedRankRegression
from skfda_nrrr.datasets import fetch_adelaide
from skfda_nrrr.metrics import relative_prediction_error
from skfda_nrrr.plotting import plot_cumulative_errors

X, y = fetch_adelaide(return_X_y=True)
X_new, y_new = X[400:], y[400:]

static = NestedReducedRankRegression().fit(X[:400], y[:400])
forecasts = {"Static": static.predict(X_new)}
models = {}
for side in "AB":
    models[side] = TimeVaryingReducedRankRegression(model=side).fit(X[:400], y[:400])
    forecasts[f"Model {side}"] = models[side].predict_one_step(X_new, y_new)

errors = pd.Series(
    {k: relative_prediction_error(y_new, v) for k, v in forecasts.items()}
)
print(errors.round(3).to_string())
print(f"Lowest relative error: {errors.idxmin()}")

# %%
# The running totals show in which weeks the models part.

others = {name: forecasts[name] for name in ["Static", "Model B"]}
ax = plot_cumulative_errors(models["A"], X_new, y_new, others=others).axes[0]
ax.legend(["Model A", *others])
ax.set_xlabel("Weeks since training")
plt.show()

# %%
# The first Tuesday's forecast from model A, with its 90% interval.

curves = models["A"].predict_one_step(X_new, y_new, return_interval=True)
week, tuesday, hours = 0, y.coordinate_names.index("Tuesday"), y.grid_points[0]
forecast, lower, upper, actual = (
    part.data_matrix[week, :, tuesday] for part in (*curves, y_new)
)
figure, ax = plt.subplots(layout="constrained")
ax.fill_between(hours, lower, upper, alpha=0.2)
ax.plot(hours, forecast, label="Forecast")
ax.plot(hours, actual, "k.", label="Observed")
ax.set(xlabel="Hour", ylabel="Demand about the day's mean (MW)")
ax.legend()
plt.show()
