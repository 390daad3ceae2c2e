"""
Tomorrow's air, through latent curves
=====================================

Hourly curves of five pollutants, the temperature and the humidity predict the same
seven on the next recorded day. That makes 49 surfaces, which the leading latent curves
sum up. The data are those of De Vito and others (2008), from the R package FRegSigCom
by Luo and Qi, which leaves out days with gaps.
"""

# %%
import matplotlib.pyplot as plt

from skfda_nrrr import NestedReducedRankRegression, bootstrap_surfaces, plotting
from skfda_nrrr.datasets import fetch_air_quality

others, no2 = fetch_air_quality(return_X_y=True)
days = others.concatenate(no2, as_coordinates=True)
X, y = days[:-1], days[1:]

model = NestedReducedRankRegression().fit(X, y)
model.summary()

# %%
# The variables have different units, so the loadings refer to standardised ones. The
# leading latent responses mix pollutants and weather, and hold most of the fit.

plotting.plot_loadings(model)

# %%
# Days are coloured by the level of the first latent predictor. A latent response that
# follows it shows the same gradient.

plotting.plot_latent_curves(model, X, y)

# %%
# The components add the hours. Their weights (left) tend to grow towards midnight,
# and what they add (right) lasts through the next day.

plotting.plot_components(model)

# %%
# Latent curves with similar shares trade places between resamples, and should be read
# together. ``overlap`` says how stable the span of all of them is.

result = bootstrap_surfaces(model, X, y)
for name, side in [("Predictors", result.x_loadings), ("Responses", result.y_loadings)]:
    print(f"{name}: same place {side.same_place.round(2)}, overlap {side.overlap:.2f}")
plt.show()
