"""
Growth at irregular visits
==========================

Children in Lima were measured on days of their own, less often as they grew. Nothing is
filled in: the models fit the visits that were made.

The data are from the CONTENT study, through the R package refund.
"""

import matplotlib.pyplot as plt
import numpy as np

from skfda_nrrr import FunctionOnFunctionRegression, plotting
from skfda_nrrr.datasets import fetch_growth

# %%
# Length goes with weight at the same age. Few children were seen after day 500.
table, length = fetch_growth(return_X_y=True)
model = FunctionOnFunctionRegression(formula="sex + concurrent(weight)")
figure = plotting.plot_effects(model.fit(table, length), standardize=False)
for panel in figure.axes:
    panel.set(xlim=(0, 500), ylim=(-1.5, 1.5))
model.terms()

# %%
# A growth chart is a few quantile curves.
figure, panel = plt.subplots(layout="constrained")
panel.plot(length.points, length.values, ".", color="0.7", markersize=2)
days = np.arange(501)
for share in 0.9, 0.5, 0.1:
    chart = FunctionOnFunctionRegression(formula="1", quantile=share).fit(table, length)
    panel.plot(days, chart.mean_curve().estimate(days).ravel(), label=f"{share:.0%}")
panel.set(xlabel="day", ylabel="length for age (z-score)", xlim=(0, 500))
panel.legend()
plt.show()
