"""
Mortality in ten years
======================

The log death rates of women and men in New South Wales, by age, from 1921 to 2003. The
data are from the R package fds, by Shang and Hyndman.
"""

# %%
import matplotlib.pyplot as plt

from skfda_nrrr import CurveForecaster
from skfda_nrrr.datasets import fetch_mortality

women, men = (sex.coordinates[0] for sex in fetch_mortality(return_X_y=True))
rates = women.concatenate(men, as_coordinates=True)[20:].restrict((30, 85))

result = CurveForecaster().backtest(rates, start="1979", horizon=10)
result.plot()
result.errors.round(2)

# %%
# A forecast from 1993, beside what happened.
model = CurveForecaster().fit(rates[:-10])
forecast, band = model.forecast(10), model.forecast_band(10)
ages = rates.grid_points[0]
_, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
for k, ax in enumerate(axes):
    lower, upper = (limit.data_matrix[-1, :, k] for limit in band)
    ax.fill_between(ages, lower, upper, alpha=0.25, label="90% pointwise band")
    ax.plot(ages, forecast.data_matrix[-1, :, k], label="Forecast for 2003")
    ax.plot(ages, rates.data_matrix[-1, :, k], "k.", label="2003")
    ax.plot(ages, rates.data_matrix[-11, :, k], color="0.5", lw=0.8, label="1993")
    ax.set(title=rates.coordinate_names[k], xlabel="Age")
axes[0].set_ylabel("Log death rate")
axes[0].legend()
plt.show()
