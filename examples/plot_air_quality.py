"""
Air quality
===========

Six hourly curves predict a day's NO2 in an Italian city. The data are those of De Vito
and others (2008), from the R package FRegSigCom.
"""

import matplotlib.pyplot as plt
import pandas as pd

from skfda_nrrr import (
    FunctionOnFunctionRegression,
    plotting,
    predictor_importance,
    tables,
)
from skfda_nrrr.datasets import fetch_air_quality

# %%
# The table has a row for each day, hour and variable.
table = pd.concat(map(tables.to_long, fetch_air_quality(return_X_y=True)))
table = table.rename(columns={"sample": "day", "point": "hour"})
table.head()

# %%
columns = {"sample": "day", "point": "hour", "value": "value", "variable": "variable"}
X = tables.from_long(table[table["variable"] != "NO2"], **columns)
y = tables.from_long(table[table["variable"] == "NO2"], **columns)
model = FunctionOnFunctionRegression().fit(X[:300], y[:300])
model.summary()

# %%
# Three days that the fit has not seen.
figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained", sharey=True)
for ax, day in zip(axes, (300, 320, 340), strict=True):
    plotting.plot_prediction(model, X, y, sample=day, ax=ax)
    ax.set_title(f"Day {day}")
for ax in axes[:2]:
    ax.get_legend().remove()

# %%
# Neighbouring days resemble each other, and the bands and tests allow for it.
plotting.plot_effects(model, predictors=["C6H6", "humidity", "temperature", "NOx"])

# %%
# Which predictors could not be replaced by the others?
plotting.plot_importance(predictor_importance(model, X, y))
plt.show()
