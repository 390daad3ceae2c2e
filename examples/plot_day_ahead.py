"""
Next week's demand for electricity
==================================

From a table of zoned timestamps to a back-test and next week's forecast in Adelaide.
The measured temperature stands in for a weather forecast. The data come from the R
package fds, by Shang and Hyndman.
"""

import matplotlib.pyplot as plt
import pandas as pd

from skfda_nrrr import (
    CurveForecaster,
    TimeVaryingReducedRankRegression,
    plotting,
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
# Each day becomes a curve.
table["day"] = table["time"].dt.date
heat, demand = (
    tables.from_long(
        table, sample="day", point="time", origin="day", unit="h", value=name
    )
    for name in ("temperature", "demand")
)

# %%
# The back-test covers the last year, up to a week ahead.
result = CurveForecaster().backtest(demand, heat, start=-365, horizon=7)
result.plot()
result.errors.round(2)

# %%
# The last week plays the next one. Its band follows the recent errors.
model = CurveForecaster().fit(demand[:-7], heat[:-7])
plotting.plot_forecast(model, 7, heat[-7:])
model.summary()

# %%
# To read how the relation drifts, give the time-varying model lags of your own. A day
# that is one degree warmer has a higher demand at 3 pm in summer, and hardly so in
# winter.
earlier, y = tables.lag(demand, [1, 7])
weekday = pd.DatetimeIndex(earlier.sample_names).day_name()
X = pd.DataFrame({"past": earlier, "temperature": heat[7:], "weekday": weekday})
drifting = TimeVaryingReducedRankRegression().fit(X, y)
plotting.plot_coefficient_paths(
    drifting, [("demand", "temperature")], x_point="total", y_point=15
)
plt.show()
