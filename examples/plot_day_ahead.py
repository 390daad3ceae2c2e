"""
Tomorrow's demand for electricity
=================================

From a table of zoned timestamps to a back-test, a saved model and tomorrow's forecast.
A day's demand in Adelaide is predicted from the demand one day and one week earlier,
the temperature, and the weekday. The day's measured temperature stands in for a weather
forecast. The data come from the R package fds, by Shang and Hyndman.
"""

import pickle

import matplotlib.pyplot as plt
import pandas as pd

from skfda_nrrr import (
    FunctionOnFunctionRegression,
    TimeVaryingReducedRankRegression,
    metrics,
    plotting,
    rolling_forecast,
    tables,
)
from skfda_nrrr.datasets import fetch_adelaide

# %%
# A meter gives a long table, with a row for each half hour of standard time.
adelaide = fetch_adelaide(center=False)
table = tables.to_long(adelaide.target).rename(columns={"value": "demand"})
table["temperature"] = tables.to_long(adelaide.data)["value"]
weekdays = {name: (k + 1) % 7 for k, name in enumerate(adelaide.data.coordinate_names)}
hours = 24 * table["variable"].map(weekdays) + table["point"] - table["point"].min()
time = adelaide.dates[table["sample"]] + pd.to_timedelta(hours, "h")
table["time"] = time.dt.tz_localize("+09:30")
table = table.loc[time >= "2004-01-01", ["time", "temperature", "demand"]]
table.head()

# %%
# Each day becomes a curve. The last day's demand is set aside, to play tomorrow's.
table["day"] = table["time"].dt.date
heat, demand = (
    tables.from_long(
        table, sample="day", point="time", origin="day", unit="h", value=name
    )
    for name in ("temperature", "demand")
)


def predictors(earlier, temperature):
    weekday = pd.DatetimeIndex(earlier.sample_names).day_name()
    return pd.DataFrame(
        {"past": earlier, "temperature": temperature, "weekday": weekday}
    )


earlier, y = tables.lag(demand[:-1], [1, 7])
X = predictors(earlier, heat[7:-1])

# %%
# The back-test covers the last year. The rival is a constant linear model, which is
# fitted again every quarter.
model = TimeVaryingReducedRankRegression()
forecasts = {
    "Time-varying": rolling_forecast(model, X, y, start=-365),
    "Constant": rolling_forecast(
        FunctionOnFunctionRegression(), X, y, -365, refit_every=92
    ),
}
for name, own in forecasts.items():
    print(f"{name}: {metrics.mean_absolute_error(y[-365:], own):.0f} MW")

# %%
# A day that is one degree warmer has a higher demand at 3 pm in summer, and hardly so
# in winter.
model.fit(X, y)
figure = plotting.plot_coefficient_paths(
    model, [("demand", "temperature")], x_point="total", y_point=15
)

# %%
# A saved model forecasts the next day, with bands that follow its recent errors.
model = pickle.loads(pickle.dumps(model))
tomorrow = predictors(tables.next_lags(demand[:-1], [1, 7]), heat[-1])
forecast, t = model.predict(tomorrow), y.grid_points[0]

_, ax = plt.subplots(layout="constrained")
for level, band in model.predict_band(tomorrow, level=[0.9, 0.5]).items():
    limits = (own.data_matrix[0, :, 0] for own in band)
    ax.fill_between(
        t, *limits, color="C0", alpha=0.55 - level / 2.5, lw=0, label=f"{level:.0%}"
    )
ax.plot(t, forecast.data_matrix[0], label="Forecast")
ax.plot(t, demand.data_matrix[-1], "k.", label="Observed")
ax.set(
    title=f"{forecast.sample_names[0]:%d %B %Y}", xlabel="Hour", ylabel="Demand (MW)"
)
ax.legend()
plt.show()
