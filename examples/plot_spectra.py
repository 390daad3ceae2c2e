"""
Fat from spectra
================

Near-infrared spectra of meat predict its fat, water and protein. The relation bends,
and scattered light shifts each spectrum, so a chemometrician would first try
derivatives and corrections by hand. :class:`~skfda_nrrr.MultiKernelRegression` tries
them itself.
"""

import numpy as np
import pandas as pd

from skfda_nrrr import MultiKernelRegression, ScalarOnFunctionRegression, plotting
from skfda_nrrr.datasets import fetch_tecator

X, y = fetch_tecator(return_X_y=True)
train, test = slice(172), slice(172, None)
model = MultiKernelRegression().fit(X[train], y[train])
linear = ScalarOnFunctionRegression().fit(X[train], y[train])

# %%
# The root mean squared errors on the last 43 samples, in percentage points:

pd.DataFrame(
    {
        name: np.sqrt(((own.predict(X[test]) - y[test]) ** 2).mean())
        for name, own in [("Linear", linear), ("Multi-kernel", model)]
    }
).round(2)

# %%
# Which views carry the fit of the fat?

figure = plotting.plot_selection(model, response="Fat")

# %%
# Fat absorbs near 930 nm.

figure = plotting.plot_sensitivity(model, response="Fat")

# %%

figure = plotting.plot_fitted(model, X[test], y[test], response="Fat")
