"""
Walking at three paces
======================

Ten people each walked 20 times at a slow, a normal and a fast pace. Where in the stance
does the pace change the force on the ground?

The data are by Pataky and others, from the package spm1d.
"""

import matplotlib.pyplot as plt

from skfda_nrrr import FunctionOnFunctionRegression, plotting
from skfda_nrrr.datasets import fetch_walking

# %%
# Each person has a curve of their own, and reacts to the pace in their own way.
table, force = fetch_walking(return_X_y=True)
model = FunctionOnFunctionRegression(formula="pace + (1 + pace | subject)")
model.fit(table, force).summary()

# %%
# A faster pace raises the first peak, and deepens the valley after it.
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
faster = model.contrast({"pace": "fast"}, {"pace": "normal"})
plotting.plot_means(model, "pace", ax=left)
faster.plot(ax=right)
faster.intervals()

# %%
# People differ most at the heel's strike, and more than one person's trials do.
variances = model.variance_components()
figure, panel = plt.subplots(layout="constrained")
panel.plot(variances.data_matrix[..., 0].T, label=variances.sample_names)
panel.set(xlabel="% of stance", ylabel="variance")
figure.legend(loc="outside lower center", ncols=3, frameon=False)

# %%
plotting.plot_diagnostics(model)
plt.show()
