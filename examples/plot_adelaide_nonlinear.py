"""
Nonlinear effects and scalar covariates
=======================================

Demand rises in both heat and cold, which no linear model of the temperature can
follow. It also grows over the years and changes with the season.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from skfda.representation.basis import BSplineBasis
from sklearn.pipeline import make_pipeline

from skfda_nrrr import AdditiveExpansion, NestedReducedRankRegression
from skfda_nrrr.datasets import fetch_adelaide
from skfda_nrrr.metrics import relative_prediction_error

temperature = fetch_adelaide(center=False).data  # Its level matters here.
adelaide = fetch_adelaide()
demand = adelaide.target


def report(name, model, X):
    model.fit(X[:400], demand[:400])
    error = relative_prediction_error(demand[400:], model.predict(X[400:]))
    print(f"{name}: test error {error:.3f}")


report("Linear", NestedReducedRankRegression(), temperature)

# %%
# A nonlinear effect
# ------------------
# ``AdditiveExpansion`` turns each day's temperature into four spline functions of its
# value. That makes 28 predictors, so a smaller basis keeps the fit quick.


def nonlinear():
    regression = NestedReducedRankRegression(x_basis=BSplineBasis(n_basis=10))
    return make_pipeline(AdditiveExpansion(), regression)


report("With the expansion", nonlinear(), temperature)

# %%
# Scalar covariates
# -----------------
# A DataFrame holds curves and numbers together. Each number gets a coefficient curve.

years = (adelaide.dates - adelaide.dates[0]).days / 365.25
table = pd.DataFrame({"temperature": temperature, "years": years})
for k in (1, 2):
    table[f"sin {k}"] = np.sin(2 * np.pi * k * years)
    table[f"cos {k}"] = np.cos(2 * np.pi * k * years)
pipeline = nonlinear()
report("With a trend and seasons", pipeline, table)

# %%
# Left: what Tuesday's temperature at 15:00 adds to its demand. The demand curves are
# centred, so what one hour gains, others lose. Right: the yearly drift of their shape.

expansion, model = pipeline
hours = [4, 16, 19]
effect = expansion.effect(model, "Tuesday", "temperature[Tuesday]", s=15, t=hours)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.plot(effect.grid_points[0], effect.data_matrix[0, :, :, 0])
left.legend([f"Demand at {hour}:00" for hour in hours])
left.set(xlabel="Temperature at 15:00 (°C)", ylabel="MW per hour at that temperature")

t = demand.grid_points[0]
right.plot(t, model.covariate_coef_[0](t)[0])
right.legend(model.y_names_, ncols=2, fontsize="small")
right.set(xlabel="Hour", ylabel="MW per year")
plt.show()
