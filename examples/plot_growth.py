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
# Each child has one curve. Few were seen after day 500, so the bands widen there.
table, length = fetch_growth(return_X_y=True)
table["child"] = table.index
model = FunctionOnFunctionRegression(formula="sex + (1 | child)").fit(table, length)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
plotting.plot_means(model, "sex", ax=left)
children = model.group_curves("child")
for k in range(6):
    (line,) = right.plot(children.grid_points[0], children.data_matrix[k])
    right.plot(length[k].points, length[k].values, ".", color=line.get_color())
right.set(title="Six children, and their predicted curves", xlabel="day")
model.contrast({"sex": "boy"}, {"sex": "girl"}).average(0, 365)

# %%
# Length goes with weight at the same age.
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
