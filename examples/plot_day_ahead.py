"""
Tomorrow's demand for electricity
=================================

A day's demand in Adelaide is predicted from that day's temperature, the demand one day
and one week earlier, and the weekday. The data come from the R package fds, by Shang
and Hyndman.
"""

import matplotlib.pyplot as plt
import pandas as pd

from skfda_nrrr import FunctionOnFunctionRegression, plotting, tables
from skfda_nrrr.datasets import fetch_adelaide

# %%
# A meter gives a long table, with a row for each half hour.
adelaide = fetch_adelaide(center=False)
table = tables.to_long(adelaide.target).rename(columns={"value": "demand"})
table["temperature"] = tables.to_long(adelaide.data)["value"]
weekdays = {name: (k + 1) % 7 for k, name in enumerate(adelaide.data.coordinate_names)}
offsets = pd.to_timedelta(table["variable"].map(weekdays), "D")
table["day"] = adelaide.dates[table["sample"]] + offsets
table = table.rename(columns={"point": "hour"}).query("day >= '2004-01-01'")
table[["day", "hour", "temperature", "demand"]].head()

# %%
heat, demand = (
    tables.from_long(table, sample="day", point="hour", value=name)
    for name in ("temperature", "demand")
)
earlier, y = tables.lag(demand, [1, 7])
days = pd.DatetimeIndex(y.sample_names)
X = pd.DataFrame({"temperature": heat[7:], "past": earlier, "weekday": days.day_name()})

train, test = slice(-365), slice(-365, None)
for nonlinear in False, True:
    model = FunctionOnFunctionRegression(nonlinear=nonlinear).fit(X[train], y[train])
    print(
        f"nonlinear={nonlinear}: R² = {model.score(X[test], y[test]):.3f} in the last "
        "year"
    )

# %%
# Demand rises in the cold and, far more steeply, in the heat.
plotting.plot_effects(model, predictors=["temperature"])

# %%
# The band is wider on a hot day than on a mild one.
warmest = heat[test].data_matrix.max(axis=(1, 2)).argsort()
_, axes = plt.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
for ax, day in zip(axes, warmest[[180, -10]], strict=True):
    plotting.plot_prediction(model, X[test], y[test], day, ax=ax)
    ax.set(title=f"{days[test][day]:%d %B %Y}", ylabel="Demand (MW)")
plt.show()
