"""
Four ways to predict a number from a curve
==========================================

Basis expansion, a roughness penalty, principal components and kernel regression, on
simulated yearly curves whose true coefficient function is known.
"""

# %%
# Each curve is a seasonal cycle with its own level and slower and faster swings. The
# response is the integral of the curve times β, plus noise: autumn raises it, and
# spring lowers it a little.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from skfda import FDataGrid
from skfda.misc.operators import LinearDifferentialOperator
from skfda.representation.basis import FourierBasis
from sklearn.model_selection import KFold, cross_val_predict

from skfda_nrrr import (
    KernelRegressionCV,
    PrincipalComponentRegression,
    ScalarOnFunctionRegression,
)
from skfda_nrrr.plotting import plot_coefficient, plot_cv_curve

rng = np.random.default_rng(0)
days = np.arange(365) + 0.5
omega = 2 * np.pi / 365
waves = FourierBasis((0, 365), n_basis=25)(days)[..., 0]
swings = rng.normal(size=(80, 25)) * 80 / np.arange(1, 26)
values = -12 * np.cos(omega * days) + swings @ waves + rng.normal(0, 1, (80, 365))
X = FDataGrid(values, days, domain_range=(0, 365), argument_names=["Day"])


def bump(centre):
    return np.exp(4 * (np.cos(omega * (days - centre)) - 1))


beta = (bump(280) - bump(110) / 2) / 100
y = values @ beta + rng.normal(0, 0.6, 80)

# %%
# The year is periodic, so Fourier functions suit β. The harmonic acceleration penalty
# leaves a shifted sine wave free, and shrinks the rest. Each model makes its choices
# again inside every fold, so the errors are those to expect on new curves.

harmonic_acceleration = LinearDifferentialOperator([0, omega**2, 0, 1])
models = {
    "Basis expansion": ScalarOnFunctionRegression(FourierBasis(n_basis=5), alpha=0),
    "Roughness penalty": ScalarOnFunctionRegression(
        FourierBasis(n_basis=35), operator=harmonic_acceleration
    ),
    "Principal components": PrincipalComponentRegression(),
    "Kernel regression": KernelRegressionCV(),
}
folds = KFold(10, shuffle=True, random_state=0)
predictions, rows = {}, {}
for name, model in models.items():
    predictions[name] = cross_val_predict(model, X, y, cv=folds)
    error = np.sqrt(np.mean((y - predictions[name]) ** 2))
    model.fit(X, y)
    rows[name] = {"df": model.df_, "R²": model.r2_, "cross-validated RMSE": error}
print(pd.DataFrame(rows).T.round(3))

# %%
# The three linear models estimate β. Only the penalty's band allows for bias: the
# others hold the part of β that five functions, or a few components, can follow. Kernel
# regression has no β, and pays for its freedom when the truth is linear.

figure, axes = plt.subplots(2, 4, figsize=(14, 6.5), layout="constrained")
for (name, model), (top, bottom) in zip(models.items(), axes.T, strict=True):
    if hasattr(model, "coef_"):
        top.plot(days, beta, "k--", label="Truth")
        plot_coefficient(model, ax=top)
        top.set_ylim(-0.012, 0.021)
    else:
        plot_cv_curve(model, ax=top)
    top.set_title(name)
    bottom.axline((y.mean(), y.mean()), slope=1, color="0.5", linewidth=0.8)
    bottom.scatter(y, predictions[name], s=14)
    bottom.set(
        xlabel="Observed",
        ylabel="Cross-validated prediction",
        title=f"RMSE {rows[name]['cross-validated RMSE']:.2f}",
    )
plt.show()

# %%
# The penalty's weight was chosen by restricted likelihood. The leave-one-out errors of
# the same candidates come with the fit.

penalised = models["Roughness penalty"]
print(penalised.summary())
plot_cv_curve(penalised, "loo")
plt.show()
